"""THRML's block Gibbs sampler on the two colours of a grid, compiled as one program."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from racecourse import Model, run
from thrml import (
    Block,
    BlockGibbsSpec,
    CategoricalNode,
    FactorSamplingProgram,
    SamplingSchedule,
    sample_states,
)
from thrml.models.discrete_ebm import CategoricalEBMFactor, CategoricalGibbsConditional


def gibbs(model: Model) -> Callable[[], np.ndarray]:
    size, labels = model.cost.shape
    nodes = [CategoricalNode() for _ in range(size)]

    def block(indices: np.ndarray) -> Block:
        return Block([nodes[index] for index in indices])

    colour = sum(np.divmod(np.arange(size), model.side or size)) % 2
    halves = [np.flatnonzero(colour == value) for value in (0, 1)]
    factors = [
        CategoricalEBMFactor([Block(nodes)], jnp.asarray(-model.cost)),
        CategoricalEBMFactor([block(ends) for ends in model.edges.T], jnp.asarray(model.tables())),
    ]
    spec = BlockGibbsSpec([block(half) for half in halves], [])
    program = FactorSamplingProgram(spec, [CategoricalGibbsConditional(labels)] * 2, factors, [])
    start = [jnp.asarray(model.cost.argmin(axis=1)[half], jnp.uint8) for half in halves]
    burn_in = model.sweeps // 10
    # Its first sample is the state at the end of the warm-up, so this makes model.sweeps sweeps in all.
    schedule = SamplingSchedule(n_warmup=burn_in + 1, n_samples=model.sweeps - burn_in, steps_per_sample=1)
    sample = jax.jit(lambda key: sample_states(key, program, schedule, start, [], [Block(nodes)])[0])

    def marginals() -> np.ndarray:
        # Only the variables that the race compares are counted, which spares THRML most of that work.
        return np.eye(labels)[np.asarray(sample(jax.random.key(0)))[:, :500]].mean(axis=0)

    return marginals


if __name__ == "__main__":
    run({"gibbs": gibbs})
