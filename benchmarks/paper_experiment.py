"""The paper's experiment (its Tables 3 and 4), on the tracks in ../shared/data and on simulated scenes.

Run s uses seed s and the s-th file of its family, cycling. The number of people is given.

    python benchmarks/paper_experiment.py [--rows baselines paper joint] [--seeds 10] [--families NAME ...]
"""

import argparse
import functools
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from baselines import BASELINES, Baseline, basic_tracks

import chmrf_pgm as pgm
from chmrf_pgm import PaperOptions

TRACKS = Path(__file__).resolve().parents[2] / "shared" / "data" / "tracks"
FAMILIES = (
    "notting_hill_pixels",
    "notting_hill_deep",
    "umist_pixels",
    "mot17_09",
    "mot17_05",
    "simulated",
    "tara_boxes",
)
GROUPS = ("baselines", "paper", "joint")
ENGINES = ("group-moves", "icm", "annealing", "gibbs", "simulated-field", "mean-field", "belief-propagation")
LINKING_ROWS = {"CH-com, case 1": "basic", "CH-com, case 2": "unified", "joint, group-moves": "joint"}
LINKING_SCORES = ("PT", "MT", "Frag", "IDS")

# Takes tracklets, the number of people and a seed, and gives each tracklet's label and track.
Method = Callable[[pgm.Tracklets, int, int], tuple[np.ndarray, np.ndarray]]
Runs = dict[str, dict[str, list[dict[str, float]]]]


def methods(groups: list[str]) -> Iterator[tuple[str, Method]]:
    """Case 1 has no help from links, and case 2 has."""
    if "baselines" in groups:
        for name, baseline in BASELINES.items():
            for case in {"elliptical k-means": [1], "link, then merge": [2]}.get(name, [1, 2]):
                yield f"{name}, case {case}", functools.partial(run_baseline, baseline, case == 2)
    if "paper" in groups:
        for kind in ("s", "c", "pc", "com"):
            for case in (1, 2):
                options = PaperOptions(neighbourhood=kind, linking=case == 2)
                yield f"CH-{kind}, case {case}", functools.partial(run_model, method="paper", paper=options)
        options = PaperOptions(neighbourhood="pc", propagation="printed")
        yield "CH-pc as printed, case 2", functools.partial(run_model, method="paper", paper=options)
    if "joint" in groups:
        for engine in ENGINES:
            yield f"joint, {engine}", functools.partial(run_model, engine=engine)


def run_baseline(
    baseline: Baseline, linked: bool, tracklets: pgm.Tracklets, people: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    tracks = basic_tracks(tracklets) if linked else np.arange(len(tracklets))
    return baseline(tracklets, people, tracks, np.random.default_rng(seed)), tracks


def run_model(
    tracklets: pgm.Tracklets, people: int, seed: int, **settings: object
) -> tuple[np.ndarray, np.ndarray]:
    fit = pgm.CHMRF(people, **settings).fit(tracklets, seed=seed, progress=False)
    return fit.labels, fit.tracks


@functools.cache
def case_of(family: str, seed: int) -> tuple[pgm.Tracklets, np.ndarray]:
    """Tracklets, and each face's true identity."""
    if family == "simulated":
        scene = pgm.simulate(seed=100 + seed, tracklets=64)
        return scene.tracklets, scene.identity
    files = sorted(TRACKS.glob(f"{family}*.npz"))
    path = files[seed % len(files)]
    return pgm.read_tracklets(path), np.loadtxt(path.with_suffix(".truth.txt"), dtype=int)


def measure(name: str, method: Method, family: str, seeds: int) -> list[dict[str, float]]:
    scores = []
    for seed in range(seeds):
        tracklets, truth = case_of(family, seed)
        if tracklets.feature is None:  # there are only links to score, and chance plays no part in them
            if seed or name not in LINKING_ROWS:
                break
            if LINKING_ROWS[name] != "joint":  # with no looks to cluster, unified linking is basic linking
                method = functools.partial(run_baseline, lambda _, __, tracks, ___: tracks, True)
        try:
            labels, tracks = method(tracklets, len(np.unique(truth[truth >= 0])), seed)
        except pgm.Refusal:
            return []
        person, track = labels[tracklets.index], tracks[tracklets.index]
        scores.append(
            pgm.score_tracks(truth, person, track=track, frame=tracklets.frame, shot=tracklets.shot)
        )
    return scores


def print_table(title: str, header: list[str], rows: list[list[str]]) -> None:
    if rows and len(header) > 1:
        print(f"\n{title}\n")
        for row in (header, ["---"] * len(header), *rows):
            print("| " + " | ".join(row) + " |")


def print_tables(runs: Runs, families: list[str]) -> None:
    def percent(scores: list[dict[str, float]], key: str) -> str:
        values = [100 * score[key] for score in scores]
        return f"{np.mean(values):.1f} ± {np.std(values):.1f}" if values else "refuses"

    def counts(scores: list[dict[str, float]]) -> str:
        return " / ".join(
            f"{round(np.mean([score[key] for score in scores]), 1):g}" for key in LINKING_SCORES
        )

    with_features = [family for family in families if case_of(family, 0)[0].feature is not None]
    for key, title in (("accuracy", "Accuracy"), ("nmi", "NMI")):
        rows = [
            [name, *(percent(row[family], key) for family in with_features)] for name, row in runs.items()
        ]
        print_table(f"{title}, %: mean ± standard deviation", ["Method", *with_features], rows)
    linkers = [name for name in LINKING_ROWS if name in runs]
    rows = [[family, *(counts(runs[name][family]) for name in linkers)] for family in families]
    print_table(
        f"Linking: mean {' / '.join(LINKING_SCORES)}", ["Family", *map(LINKING_ROWS.get, linkers)], rows
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--seeds", type=int, choices=range(1, 101), metavar="N", default=10)
    arguments = parser.parse_args()
    if not TRACKS.is_dir():
        print(f"The third-party tracks are not in {TRACKS}, so only simulated scenes are run.")
        arguments.families = ["simulated"]
    warnings.simplefilter("ignore", UserWarning)  # a fit's cautions, hundreds of times over

    runs: Runs = defaultdict(dict)
    for name, method in methods(arguments.rows):
        began = time.process_time()
        for family in arguments.families:
            runs[name][family] = measure(name, method, family, arguments.seeds)
        print(f"{name}: {time.process_time() - began:.0f} s", file=sys.stderr, flush=True)
    print_tables(runs, arguments.families)


if __name__ == "__main__":
    main()
