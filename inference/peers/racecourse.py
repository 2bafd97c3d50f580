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

DAMPING = 0.5
SECONDS_FOR_REPEATS = 4.0
MOST_REPEATS = 9


@dataclass(frozen=True)
class Model:
    """Each variable pays ``cost[variable, label]``, and each edge its ``penalty`` if its ends differ."""

    cost: np.ndarray
    edges: np.ndarray
    penalty: np.ndarray
    side: int | None = None

    @property
    def iterations(self) -> int:
        """Fewer on the large models, where the peers would take minutes. So are the sweeps."""
        return 300 if len(self.edges) < 100_000 else 20

    @property
    def sweeps(self) -> int:
        """Burn-in included, which is a tenth of them."""
        return 1000 if len(self.edges) < 100_000 else 200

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

    A work returns marginals or labels. Times are pairs: by the clock, and of the processor over all threads.
    """
    work, name = sys.argv[1:]
    model = model_named(name)
    call = works[work](model)
    answer = call()  # compiles, so it is not the one that is timed
    report: dict[str, Any] = {"first_result": [time.time(), time.process_time()]}
    times: list[np.ndarray] = []
    stop = time.perf_counter() + SECONDS_FOR_REPEATS
    while not times or (len(times) < MOST_REPEATS and time.perf_counter() < stop):
        began = np.array([time.perf_counter(), time.process_time()])
        call()
        times.append([time.perf_counter(), time.process_time()] - began)
    count = {"bp": model.iterations, "gibbs": model.sweeps}.get(work, 1)
    report |= {"seconds": (np.min(times, axis=0) / count).tolist(), "peak_bytes": [peak_bytes()]}
    report |= {"energy": model.energy(answer)} if answer.ndim == 1 else {"marginals": answer[:500].tolist()}
    print(json.dumps(report))


def peak_bytes() -> int:
    """The most memory that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
