"""The tracks files that the CHMRF's benchmarks share, and fresh simulated scenes."""

import sys
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

import chmrf_pgm as pgm

FOLDER = Path(__file__).resolve().parents[2] / "shared" / "data" / "tracks"
FAMILIES = ("notting_hill_pixels", "notting_hill_deep", "umist_pixels", "mot17_09", "mot17_05")
# No default was chosen on these seeds.
FRESH_SEEDS = range(1000, 1012)

Case = tuple[pgm.Tracklets, np.ndarray]


def load_families() -> dict[str, list[Case]]:
    warnings.filterwarnings("ignore", ".*share a (person|frame)")
    if not FOLDER.is_dir():
        print(f"{FOLDER} is absent, so only simulated scenes are run.", file=sys.stderr)
    families = {
        family: [
            (pgm.read_tracklets(path), np.loadtxt(path.with_suffix(".truth.txt"), dtype=int))
            for path in sorted(FOLDER.glob(f"{family}*.npz"))
        ]
        for family in FAMILIES
    }
    scenes = [pgm.simulate(seed=seed) for seed in FRESH_SEEDS]
    families["simulated"] = [(scene.tracklets, scene.identity) for scene in scenes]
    return {family: cases for family, cases in families.items() if cases}


def people_in(truth: np.ndarray) -> int:
    return len(np.unique(truth[truth >= 0]))


def accuracy(case: Case, labels: np.ndarray) -> float:
    """In percent, for one label a tracklet."""
    return 100 * pgm.score_tracks(case[1], labels[case[0].index])["accuracy"]


def print_head(title: str, columns: Iterable[str]) -> None:
    names = list(columns)
    print(f"\n| {title} | {' | '.join(names)} |\n|---|{'---:|' * len(names)}")


def print_row(title: str, families: dict[str, list[Case]], measure: Callable[[Case], float]) -> None:
    """One row of a Markdown table: the mean of a measure over each family."""
    means = [np.mean([measure(case) for case in cases]) for cases in families.values()]
    print(f"| {title} | {' | '.join(f'{mean:.1f}' for mean in means)} |", flush=True)
