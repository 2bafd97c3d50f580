"""The models of the race, and how one runner is timed. Both environments import this, so it needs only NumPy.

A runner is started as ``python SCRIPT WORK MODEL``, and prints one line of JSON.
"""

import json
import resource
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

ITERATIONS = 300
DAMPING = 0.5
SWEEPS = 1000  # burn-in included
SECONDS_FOR_REPEATS = 4.0
MOST_REPEATS = 9


@dataclass(frozen=True)
class Model:
    """Each variable pays ``cost[variable, label]``, and each edge pays its ``penalty`` if its ends disagree."""

    cost: np.ndarray
    edges: np.ndarray
    penalty: np.ndarray
    side: int | None = None

    def energy(self, labels: np.ndarray) -> float:
        differ = labels[self.edges[:, 0]] != labels[self.edges[:, 1]]
        return float(self.cost[np.arange(len(labels)), labels].sum() + self.penalty @ differ)

    def tables(self) -> np.ndarray:
        """The edges' log scores, of shape (edges, labels, labels)."""
        return -self.penalty[:, None, None] * (1 - np.eye(self.cost.shape[1]))


def model_named(name: str) -> Model:
    """``dense``, or the side of a grid of four-neighbours."""
    rng = np.random.default_rng(0)
    if name == "dense":
        cost, edges = rng.normal(size=(831, 7)), np.column_stack(np.triu_indices(831, 1))
        return Model(cost, edges, rng.normal(0, 0.05, len(edges)))
    side = int(name)
    cell = np.arange(side * side).reshape(side, side)
    across, down = np.stack([cell[:, :-1], cell[:, 1:]], -1), np.stack([cell[:-1], cell[1:]], -1)
    edges = np.concatenate([across.reshape(-1, 2), down.reshape(-1, 2)])
    return Model(rng.normal(size=(side * side, 3 if side <= 10 else 5)), edges, np.ones(len(edges)), side)


def run(works: dict[str, Callable[[Model], Callable[[], np.ndarray]]]) -> None:
    """Set up the work named on the command line, then report its first result and its best later time.

    A work returns marginals or labels. A first call that compiles is never the one that is timed, unless it
    takes so long that compiling is lost in it.
    """
    work, name = sys.argv[1:]
    model = model_named(name)
    call = works[work](model)
    began = time.perf_counter()
    answer = call()
    report: dict[str, Any] = {"first_result_at": time.time()}
    times = [time.perf_counter() - began]
    while len(times) <= MOST_REPEATS and sum(times[1:]) < SECONDS_FOR_REPEATS and times[0] < 60:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    report |= {"seconds": min(times), "peak_bytes": peak_bytes()}
    report |= {"energy": model.energy(answer)} if answer.ndim == 1 else {"marginals": answer[:500].tolist()}
    print(json.dumps(report))


def peak_bytes() -> int:
    """The most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
