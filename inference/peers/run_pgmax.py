"""PGMax's sum-product, compiled as one program."""

from collections.abc import Callable

import jax
import jax.extend
import numpy as np
from racecourse import DAMPING, Model, run

# PGMax 0.6.1 looks for this where older JAX kept it.
jax.lib.xla_bridge = jax.extend.backend


def belief_propagation(model: Model, iterations: int | None = None) -> Callable[[], np.ndarray]:
    from pgmax import fgraph, fgroup, infer, vgroup

    x = vgroup.NDVarArray(num_states=model.cost.shape[1], shape=(len(model.cost),))
    graph, variables = fgraph.FactorGraph(variable_groups=x), x[:]
    pairs = [[variables[left], variables[right]] for left, right in model.edges.tolist()]
    tables = model.tables() if model.side is None else model.tables()[0]
    graph.add_factors(fgroup.PairwiseFactorGroup(variables_for_factors=pairs, log_potential_matrix=tables))
    engine = infer.build_inferer(graph.bp_state, backend="bp")
    start = engine.init(evidence_updates={x: -model.cost})

    @jax.jit
    def marginals(arrays: object) -> jax.Array:
        arrays = engine.run(
            arrays, num_iters=iterations or model.iterations, damping=DAMPING, temperature=1.0
        )
        return infer.get_marginals(engine.get_beliefs(arrays))[x]

    return lambda: np.asarray(marginals(start))


if __name__ == "__main__":
    run({"bp": belief_propagation, "start": lambda model: belief_propagation(model, iterations=10)})
