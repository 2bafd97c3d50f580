"""The CHMRF's accuracy. Each file is fitted with weights that were learned without its production.

python benchmarks/accuracy.py [films] [families] [ablation] [engines] [tuning] [metrics]
"""

import sys
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from baselines import basic_tracks, link_then_merge
from learn_weights import weights_without
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.spatial.distance import pdist, squareform
from tracks_data import Case, accuracy, load_families, load_films, people_in, print_head

import chmrf_pgm as pgm
from chmrf_pgm.models.joint.appearance import group_means
from chmrf_pgm.sets import METRICS

Families = dict[str, list[Case]]
Labeller = Callable[[str, Case], np.ndarray]
BASELINE_CUT = 0.75  # chosen on these very films, for their face network


def fitted(family: str, case: Case, given: bool, changes: Any = (), **options: Any) -> pgm.Fit:
    weights = replace(weights_without(family), **dict(changes))
    return pgm.CHMRF(people_in(case[1]) if given else None, weights=weights, **options).fit(case[0])


def ours(given: bool, changes: Any = (), **options: Any) -> Labeller:
    return lambda family, case: fitted(family, case, given, changes, **options).labels


def average_linkage(given: bool) -> Labeller:
    """Link, then merge the tracks by the cosine of their means, keeping overlaps apart."""

    def labels(_: str, case: Case) -> np.ndarray:
        tracklets, tracks = case[0], basic_tracks(case[0])
        assert tracklets.feature is not None
        distances = squareform(pdist(group_means(tracklets.feature, tracks[tracklets.index]), "cosine"))
        first, second = tracks[tracklets.overlaps].T
        distances[first, second] = distances[second, first] = 1e6
        tree = linkage(squareform(distances, checks=False), "average")
        cut = (people_in(case[1]), "maxclust") if given else (BASELINE_CUT, "distance")
        return fcluster(tree, *cut)[tracks]

    return labels


def row(title: str, families: Families, labeller: Labeller, *, counts: bool = False) -> None:
    """Each family's mean accuracy, with the number of people found who have an identified face."""
    cells, means = [], []
    for family, cases in families.items():
        answers = [(case, labeller(family, case)) for case in cases]
        means.append(np.mean([accuracy(*answer) for answer in answers]))
        found = np.mean([len(set(labels[t.index][truth >= 0]) - {-1}) for (t, truth), labels in answers])
        cells.append(f"{means[-1]:.1f}" + f" ({found:.0f})" * counts)
    print(f"| {title} | {' | '.join(cells)} | {np.mean(means):.1f} |", flush=True)


def films() -> None:
    loaded = load_films()
    print_head("Accuracy, % (people found)", [*loaded, "mean"])
    row("CHMRF, no count", loaded, ours(False), counts=True)
    row("average linkage, no count", loaded, average_linkage(False), counts=True)
    row("CHMRF, count given", loaded, ours(True))
    row("average linkage, count given", loaded, average_linkage(True))


def families() -> None:
    def baseline(_: str, case: Case) -> np.ndarray:
        return link_then_merge(case[0], people_in(case[1]), basic_tracks(case[0]), np.random.default_rng(0))

    loaded = load_families()
    print_head("Accuracy, % (people found)", [*loaded, "mean"])
    row("CHMRF, no count", loaded, ours(False), counts=True)
    row("CHMRF, count given", loaded, ours(True))
    row("link, then merge, count given", loaded, baseline)


def videos() -> Families:
    loaded = load_films() | load_families()
    return {name: cases for name, cases in loaded.items() if len(cases) == 1 and name != "lfw_photos"}


def ablation() -> None:
    """Every row starts from random labels, on fresh evidence, so no start has seen what is missing."""
    loaded = videos()
    print_head("Accuracy, %, count given", [*loaded, "mean"])
    for title, changes in {
        "the whole model": {},
        "without the similarity in ψp2": {"beta": 0.0, "appearance": 1.0},
        "without ψp3": {"coupling": 0.0},
        "without the Gaussians": {"appearance": 0.0},
        "without propagation (γ = 0)": {"gamma": 0.0},
        "without the constraints' part of it": {"same_constraints": 0.0},
        "without allowance for small and brief faces": {"same_size_gap": 0.0, "same_brief": 0.0},
        "without absence from a crowd": {"same_absence": 0.0},
    }.items():
        row(title, loaded, ours(True, changes, init="random", nobody=False))


def engines() -> None:
    loaded = {name: load_films()[name] for name in ("episode_part", "friends_scene")}
    print_head("Accuracy, %, no count", [*loaded, "mean"])
    row("the default start", loaded, ours(False))
    for engine in ("group-moves", "simulated-field", "mean-field", "gibbs", "icm"):
        row(f"`{engine}`, from random labels", loaded, ours(False, init="random", engine=engine))


def tuning() -> None:
    print_head("Film, first β", ["β", "γ", "accuracy, %", "processor seconds"])
    for name in ("episode_part", "star_trek_clip"):
        for beta in (0.1, 10.0):
            (case,), began = load_films()[name], time.process_time()
            fit = fitted(name, case, False, {"beta": beta}, tune=True)
            found = " | ".join(f"{fit.graph.params[key]:.2f}" for key in ("beta", "gamma"))
            seconds = time.process_time() - began
            print(f"| {name}, {beta:g} | {found} | {accuracy(case, fit.labels):.1f} | {seconds:.0f} |")


def metrics() -> None:
    loaded = {name: cases for name, cases in videos().items() if len(cases[0][0]) < 100}
    print_head("Accuracy, %, count given", [*loaded, "mean"])
    for metric in METRICS:
        row(f"`{metric}`", loaded, ours(True, set_metric=metric))
    for learning in ("itml", "none"):
        row(f"`nearest`, metric learning `{learning}`", loaded, ours(True, metric_learning=learning))


if __name__ == "__main__":
    tables = {table.__name__: table for table in (films, families, ablation, engines, tuning, metrics)}
    if unknown := set(sys.argv[1:]) - set(tables):
        sys.exit(f"Unknown table {unknown.pop()}. Choose among: {', '.join(tables)}")
    for chosen in sys.argv[1:] or ["films"]:
        tables[chosen]()
