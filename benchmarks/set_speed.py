"""Speed of the set distances, beside pyRiemann, and the time and memory of the learners on one ETH-80 split.

python benchmarks/set_speed.py
"""

import multiprocessing
import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from chmrf_pgm import sets as library
from chmrf_pgm.support.extras import require

SHAPES = [(40, 10), (16, 32), (200, 32), (41, 100), (41, 400)]
LEARNERS = [("CDL", {}), ("HERML", {}), ("DCRL", {}), ("DCRL", {"loss": "graph"})]


def timed(job: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The best time of a job, and its result."""
    times = []
    for _ in range(repeats):
        time.sleep(0.3)  # BLAS's threads spin for a while after a call, and would take a core from the next
        start = time.perf_counter()
        result = job()
        times.append(time.perf_counter() - start)
    return min(times), result


def covariances(sets: np.ndarray) -> np.ndarray:
    """What pyRiemann starts from, made in one batch."""
    spread = sets - sets.mean(axis=1, keepdims=True)
    matrices = spread.mT @ spread / (sets.shape[1] - 1)
    diagonals = np.einsum("nii->ni", matrices)
    diagonals += 1e-3 * diagonals.sum(axis=1, keepdims=True)
    return matrices


def against_pyriemann() -> None:
    peer = require("pyriemann.geometry.distance", "dev")
    print(
        "\n| All pairs of 500 sets | Ours, s | Covariances + pyRiemann, s | Speed-up | Largest difference |"
    )
    print("|---|---|---|---|---|")
    for images, features in SHAPES:
        sets, repeats = (
            np.random.default_rng(0).normal(size=(500, images, features)),
            9 if features < 400 else 1,
        )
        ours, found = timed(partial(library.set_distances, sets, metric="log-euclidean"), repeats)
        setup, matrices = timed(partial(covariances, sets), repeats)
        theirs, expected = timed(partial(peer.pairwise_distance, matrices, metric="logeuclid"), repeats)
        cells = f"{ours:.3f} | {setup:.3f} + {theirs:.3f} | {(setup + theirs) / ours:.1f}"
        print(f"| {images} images of {features} features | {cells} | {np.abs(found - expected).max():.0e} |")


def listed_pairs() -> None:
    """The slow metrics get a hundredth of the job, since their time is in proportion to it."""
    random = np.random.default_rng(0)
    sets = [random.normal(size=(size, 32)) for size in random.integers(1, 17, size=20_000)]
    print("\n| Listed pairs; up to 16 images of 32 features | Sets | Pairs | Seconds |\n|---|---|---|---|")
    for metric in library.METRICS:
        count = 20_000 if metric in ("mean", "nearest", "log-euclidean", "gaussian") else 200
        library.paired_set_distances(sets[:2], [(0, 1)], metric=metric)  # compile
        pairs = random.integers(count, size=(15 * count, 2))
        seconds, _ = timed(partial(library.paired_set_distances, sets[:count], pairs, metric=metric))
        print(f"| `{metric}` | {count:,} | {len(pairs):,} | {seconds:.2f} |")


def one_split(name: str, settings: dict[str, str]) -> str:
    from eth80 import eth80, split, take

    data = eth80()
    train, test = (take(data, part) for part in split(data[1], seed=0))
    model = getattr(library, name)(**settings)
    before = time.process_time()
    seconds, _ = timed(lambda: model.fit(*train).predict(test[0]))
    busy = time.process_time() - before
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return f"| `{model!r}` | {seconds:.1f} | {busy:.1f} | {peak / 1e9:.2f} |"


def learners() -> None:
    """Each runs in a new process, so that loading JAX and compiling are counted."""
    from eth80 import DATA

    if not (DATA / "sets" / "eth80.npz").is_file():
        print("The learners are skipped: they need sets/eth80.npz in ../shared/data, beside the checkout.")
        return
    print("| Fit and predict one ETH-80 split | Seconds | CPU seconds | Peak memory, GB |\n|---|---|---|---|")
    for learner in LEARNERS:
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(pool.apply(one_split, learner), flush=True)


if __name__ == "__main__":
    learners()  # first, because a new process inherits its parent's peak memory
    against_pyriemann()
    listed_pairs()
