"""Accuracy of every set distance and learned metric on ETH-80, and of stills against sets on UMIST too.

    python benchmarks/eth80.py [--splits 20]

Each split trains on a random half of the sets of each class. Every method runs with its default settings.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import pairwise_distances_argmin
from sklearn.pipeline import make_pipeline

from chmrf_pgm.sets import CDL, DCRL, HERML, ITML, LERM, LMNN, METRICS, PerImage, set_distances, verification
from chmrf_pgm.support.progress import progress_bar

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

Labelled = tuple[list[np.ndarray], np.ndarray]
# A method's name, its accuracy, and its verification rate if it has one.
Rows = Iterator[tuple[str, *tuple[float, ...]]]


def load(name: str) -> dict[str, np.ndarray]:
    if not (DATA / name).is_file():
        sys.exit(f"This benchmark needs {name} in ../shared/data, beside the checkout. It is not there.")
    with np.load(DATA / name) as arrays:
        return dict(arrays)


def eth80() -> Labelled:
    """80 objects in 8 categories. An object is a set of 41 views of 20 by 20 pixels."""
    data = load("sets/eth80.npz")
    members = [np.flatnonzero(data["set_id"] == index) for index in np.unique(data["set_id"])]
    sets = [data["gray20"][rows].reshape(len(rows), -1) / 255 for rows in members]
    return sets, np.array([data["category"][rows[0]] for rows in members])


def umist() -> Labelled:
    """20 people. Each person's views are dealt at random into two or more sets of about 10."""
    data, random = load("faces/umist.npz"), np.random.default_rng(0)
    sets, labels = [], []
    for person in np.unique(data["identity"]):
        faces = random.permutation(data["gray32"][data["identity"] == person]).reshape(-1, 32 * 32) / 255
        dealt = np.array_split(faces, max(len(faces) // 10, 2))
        sets += dealt
        labels += [person] * len(dealt)
    return sets, np.array(labels)


def split(labels: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the training sets and of the test sets."""
    random = np.random.default_rng(seed)
    classes = [random.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
    train = np.concatenate([members[: len(members) // 2] for members in classes])
    return train, np.setdiff1d(np.arange(len(labels)), train)


def take(data: Labelled, indices: np.ndarray) -> Labelled:
    return [data[0][index] for index in indices], data[1][indices]


def by_distance(distances: np.ndarray, probes: np.ndarray, gallery: np.ndarray) -> tuple[float, float]:
    """Nearest-neighbour accuracy, and the verification rate at 1% false accepts."""
    accuracy = float(np.mean(gallery[distances.argmin(axis=1)] == probes))
    return accuracy, verification(distances, probes[:, None] == gallery).rate_at(0.01)


def sets_against_sets(train: Labelled, test: Labelled) -> Rows:
    for learner in (LMNN(), ITML()):
        mapping = PerImage(make_pipeline(PCA(32, svd_solver="covariance_eigh"), learner)).fit(*train)
        distances = set_distances(mapping.transform(test[0]), mapping.transform(train[0]), metric="mean")
        yield (
            f"{learner!r} on 32 principal components, then `mean`",
            *by_distance(distances, test[1], train[1]),
        )
    models = [CDL(), CDL(kernel="log"), CDL(method="lda"), HERML(), DCRL(), DCRL(loss="graph"), DCRL(steps=0)]
    for model in models:
        name = f"`{model!r}`" + (", the untrained network" if getattr(model, "steps", None) == 0 else "")
        nearest, verified = by_distance(model.fit(*train).distances(test[0]), test[1], train[1])
        yield name, model.score(*test), verified
        if isinstance(model, DCRL):
            yield f"{name}, by nearest neighbour", nearest, verified


def stills_against_sets(train: Labelled, test: Labelled) -> Rows:
    """Every image of a test set is a still, to be named after one of the training sets."""
    known, unknown = (
        (np.concatenate(s), np.repeat(y, [len(images) for images in s])) for s, y in (train, test)
    )
    means = np.array([images.mean(axis=0) for images in train[0]])
    nearest = pairwise_distances_argmin(unknown[0], means)
    yield "nearest set mean", float(np.mean(train[1][nearest] == unknown[1]))
    lda = make_pipeline(PCA(0.95), LinearDiscriminantAnalysis()).fit(*known)
    yield "LDA on the images, after PCA to 95%", lda.score(*unknown)
    yield "`LERM()`", LERM().fit(*train).score(*unknown)
    yield "`LERM(max_iter=0)`, its start", LERM(max_iter=0).fit(*train).score(*unknown)


def tabulate(title: str, columns: list[str], splits: int, run: Callable[[int], Rows]) -> None:
    results = defaultdict(list)
    with progress_bar(title, splits) as report:
        for seed in range(splits):
            for name, *scores in run(seed):
                results[name].append(scores)
            report(seed + 1)
    print(f"\n| {title} | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for name, scores in results.items():
        cells = (f"{column.mean():.1f} ± {column.std():.1f}" for column in 100 * np.transpose(scores))
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--splits", type=int, default=20)
    splits = parser.parse_args().splits
    objects, faces = eth80(), umist()
    sets, labels = objects
    print(f"Percent: the mean and standard deviation over {splits} splits.")
    # These learn nothing, so one matrix serves every split.
    matrices = {metric: set_distances(sets, metric=metric) for metric in METRICS}

    def every_method(seed: int) -> Rows:
        train, test = split(labels, seed)
        for metric, matrix in matrices.items():
            yield f"`{metric}`", *by_distance(matrix[np.ix_(test, train)], labels[test], labels[train])
        yield from sets_against_sets(take(objects, train), take(objects, test))

    def stills(data: Labelled) -> Callable[[int], Rows]:
        return lambda seed: stills_against_sets(*(take(data, part) for part in split(data[1], seed)))

    tabulate("ETH-80, sets against sets", ["Accuracy", "Verified at 1% false accepts"], splits, every_method)
    tabulate("ETH-80, stills against sets", ["Accuracy"], splits, stills(objects))
    tabulate("UMIST, stills against sets", ["Accuracy"], splits, stills(faces))


if __name__ == "__main__":
    main()
