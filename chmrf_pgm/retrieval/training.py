"""The training loop of DSH and DPH, and its checkpoints."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import optax

from chmrf_pgm.retrieval.network import Arrays, forward
from chmrf_pgm.support.archives import load_archive, save_archive
from chmrf_pgm.support.errors import InputError
from chmrf_pgm.support.files import PathLike
from chmrf_pgm.support.progress import deferred_interrupt, progress_bar

CHECKPOINT_KIND, CHECKPOINT_VERSION = "hashing checkpoint", 1
CHECKPOINT_SECONDS = 30.0
WARM_UP = 0.05
HIDDEN_MATRICES = ("conv1.matrix", "conv2.matrix", "conv3.matrix", "dense.matrix")

# loss(weights, relaxed codes, *targets)
Loss = Callable[..., jax.Array]

# Muon orthogonalises the update of each hidden matrix, and so learns in far fewer passes than Adam alone.
# These are the peak rates: `_step` scales them.
OPTIMISER = optax.multi_transform(
    {
        "hidden": optax.contrib.muon(0.1, beta=0.9, weight_decay=0.03),
        "rest": optax.adamw(0.005, weight_decay=0.05),
    },
    lambda weights: {name: "hidden" if name in HIDDEN_MATRICES else "rest" for name in weights},
)


class State(NamedTuple):
    weights: Arrays
    statistics: Arrays
    optimiser: optax.OptState


class Checkpoint(NamedTuple):
    """Where a run is stored, and a digest of its data and settings, so that no other run takes it up."""

    path: PathLike
    fingerprint: str

    def save(self, state: State, done: int) -> None:
        details = {"fingerprint": self.fingerprint, "steps_done": done}
        save_archive(self.path, CHECKPOINT_KIND, CHECKPOINT_VERSION, _by_name(state), details)

    def resume(self, fresh: State) -> tuple[State, int]:
        if not Path(self.path).exists():
            self.save(fresh, 0)  # so that a path that cannot be written fails before any work is done
            return fresh, 0
        arrays, details = load_archive(self.path, CHECKPOINT_KIND, CHECKPOINT_VERSION)
        names = _by_name(fresh)
        if details.get("fingerprint") != self.fingerprint or arrays.keys() != names.keys():
            raise InputError(
                f"{self.path} is the checkpoint of a run with other data or settings. "
                "Give the same ones to resume it, or choose another file."
            )
        leaves = [arrays[name] for name in names]
        return jax.tree.unflatten(jax.tree.structure(fresh), leaves), details["steps_done"]


def _by_name(state: State) -> dict[str, Any]:
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): leaf
        for path, leaf in jax.tree.leaves_with_path(state)
    }


@partial(jax.jit, static_argnames="loss")
def _step(loss: Loss, state: State, rate: float, x: jax.Array, targets: tuple[Any, ...]) -> State:
    def objective(weights: Arrays) -> tuple[jax.Array, Arrays]:
        codes, statistics = forward(weights, x)
        return loss(weights, codes, *targets), statistics

    gradient, seen = jax.grad(objective, has_aux=True)(state.weights)
    updates, optimiser = OPTIMISER.update(gradient, state.optimiser, state.weights)
    return State(
        jax.tree.map(lambda weight, update: weight + rate * update, state.weights, updates),
        jax.tree.map(lambda old, new: 0.9 * old + 0.1 * new, state.statistics, seen),
        optimiser,
    )


def train(
    weights: Arrays,
    statistics: Arrays,
    loss: Loss,
    batch: Callable[[int], tuple[np.ndarray, tuple[Any, ...]]],
    *,
    steps: int,
    peak_rate: float,
    checkpoint: Checkpoint | None,
    title: str,
    progress: bool | None,
) -> tuple[Arrays, Arrays]:
    """Descend ``loss`` on JAX's default device. ``batch(step)`` gives a step's inputs and targets."""
    state, done = State(weights, statistics, OPTIMISER.init(weights)), 0
    if checkpoint:
        state, done = checkpoint.resume(state)
    saved_at = time.monotonic()
    with progress_bar(title, steps, progress) as report, deferred_interrupt() as interrupt:
        for step in range(done, steps):
            # The rate climbs for a short while, then falls in a line to zero.
            rate = peak_rate * min((step + 1) / (WARM_UP * steps), 1 - step / steps)
            x, targets = batch(step)  # made while the device works on the last one
            state = _step(loss, jax.block_until_ready(state), rate, x, targets)
            report(step + 1)
            stopped = interrupt.is_set()
            is_due = stopped or step + 1 == steps or time.monotonic() - saved_at >= CHECKPOINT_SECONDS
            if checkpoint and is_due:
                checkpoint.save(state, step + 1)
                saved_at = time.monotonic()
            if stopped:
                raise KeyboardInterrupt
    return jax.device_get((state.weights, state.statistics))
