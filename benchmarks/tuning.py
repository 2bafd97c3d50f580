"""Tuning the paper's beta, gamma and epsilon by gradient, against its grid search, on simulated scenes.

The objective is Eq. 15 for one face, and higher is better. Times are CPU seconds for a whole fit. The first
gradient fit of a scene includes JAX's compiling, and the second does not.

    python benchmarks/tuning.py
"""

import time
import warnings

import chmrf_pgm as pgm
from chmrf_pgm import PaperOptions

SCENES = {
    "64 tracklets": {"people": 5, "tracklets": 64},
    "110 tracklets": {"people": 5, "tracklets": 110},
    "182 tracklets": {"people": 5, "tracklets": 182, "faces": 11_525},
    "277 tracklets": {"people": 7, "tracklets": 277, "faces": 19_278},
}


def timed_fit(tracklets: pgm.Tracklets, people: int, tuning: str) -> tuple[float, float]:
    began = time.process_time()
    fit = pgm.CHMRF(people, method="paper", paper=PaperOptions(tuning=tuning)).fit(tracklets, progress=False)
    return fit.diagnostics["objective"], time.process_time() - began


def main() -> None:
    warnings.simplefilter("ignore", UserWarning)  # cautions about the answers, which are not judged here
    timed_fit(pgm.simulate(shots=2).tracklets, 5, "gradient")  # loads the libraries and the kernels
    print("| Scene | Untuned | Grid | Gradient | Grid, s | Gradient, s | Ratio | Ratio once compiled |")
    print("|---" * 8 + "|")
    for name, size in SCENES.items():
        scene = pgm.simulate(seed=100, **size)
        untuned, grid, first, second = (
            timed_fit(scene.tracklets, size["people"], tuning)
            for tuning in ("none", "grid", "gradient", "gradient")
        )
        print(
            f"| {name} | {untuned[0]:.3f} | {grid[0]:.3f} | {first[0]:.3f} | {grid[1]:.1f} | {first[1]:.1f} "
            f"| {first[1] / grid[1]:.2f} | {second[1] / grid[1]:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
