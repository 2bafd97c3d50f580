"""A metric for faces, learned from the video itself: the faces of one track show how one person varies."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from chmrf_pgm.tracks.tracklets import Tracklets

METRIC_LEARNING = ("whitening", "itml", "none")
FACES_PER_TRACKLET = 16
FACES_PER_TRACK = 32
# A tracklet ends because something went wrong, often another face in front. So one in this many of its faces,
# at each end, is left out of the sets.
TRIM = 8
MOST_DIMENSIONS = 128
MOST_FITTED_FACES = 20_000
# Added to the within-track covariance, as a share of its mean variance, so that quiet directions do not
# dominate.
RIDGE = 0.1


@dataclass(frozen=True, eq=False)
class Metric:
    """A linear map of features, followed by scaling to unit length, so that distance is angle."""

    centre: np.ndarray
    projection: np.ndarray

    def __call__(self, features: np.ndarray) -> np.ndarray:
        return unit_rows((features - self.centre) @ self.projection)


@dataclass(frozen=True, eq=False)
class FaceSample:
    """A bounded number of faces from each tracklet, in order of time, and in at most `MOST_DIMENSIONS`."""

    features: np.ndarray
    owner: np.ndarray
    frame: np.ndarray
    is_inner: np.ndarray
    reduction: Metric

    @staticmethod
    def of(tracklets: Tracklets, features: np.ndarray, rng: np.random.Generator) -> "FaceSample":
        rows, starts = tracklets.sample_rows(FACES_PER_TRACKLET)
        owner = tracklets.index[rows]
        from_end = np.minimum(
            np.arange(len(rows)) - starts[owner], starts[owner + 1] - 1 - np.arange(len(rows))
        )
        is_inner = from_end >= np.diff(starts)[owner] // TRIM
        centred = features[rows].astype(float)
        centre = centred.mean(axis=0)
        centred -= centre
        # Rescaling changes no angle, and keeps the squares of very large or small features within range.
        scale = np.abs(centred).max() or 1.0
        centred /= scale
        basis = _principal_axes(centred, rng)
        return FaceSample(
            centred @ basis,
            tracklets.index[rows],
            tracklets.frame[rows],
            is_inner,
            Metric(centre, basis / scale),
        )

    def metric(self, linear_map: np.ndarray) -> Metric:
        """The metric on raw features that applies this map after the reduction."""
        return Metric(self.reduction.centre, self.reduction.projection @ linear_map)

    def by_group(self, group_of_tracklet: np.ndarray) -> list[np.ndarray]:
        """For each group of tracklets, at most `FACES_PER_TRACK` evenly spaced rows, in order of time."""
        group = group_of_tracklet[self.owner]
        order = np.lexsort((self.frame, group))
        parts = np.split(order[self.is_inner[order]], np.cumsum(np.bincount(group[self.is_inner]))[:-1])
        return [
            rows
            if len(rows) <= FACES_PER_TRACK
            else rows[np.linspace(0, len(rows) - 1, FACES_PER_TRACK).round().astype(int)]
            for rows in parts
        ]


def learn_map(
    sample: FaceSample, tracks: np.ndarray, overlaps: np.ndarray, kind: str, rng: np.random.Generator
) -> np.ndarray:
    """The matrix that shrinks what varies within a track, such as pose and light."""
    dimensions, track = sample.features.shape[1], tracks[sample.owner]
    if kind == "none":
        return np.eye(dimensions)
    residuals = sample.features - group_means(sample.features, track)[track]
    within = residuals.T @ residuals / len(residuals)
    ridge = RIDGE * np.trace(within) / dimensions + 1e-6 * sample.features.var(axis=0).mean() + 1e-30
    variances, axes = np.linalg.eigh(within + ridge * np.eye(dimensions))
    whitening = axes / np.sqrt(variances)
    if kind == "whitening" or not len(overlaps):
        return whitening
    return whitening @ _itml_map(sample.features @ whitening, track, tracks[overlaps], rng)


def group_means(
    rows: np.ndarray, group: np.ndarray, weights: np.ndarray | None = None, count: int = 0
) -> np.ndarray:
    """The weighted mean row of each group, and zeros for a group with no rows."""
    weights = np.ones(len(rows)) if weights is None else weights
    totals = np.bincount(group, weights, count)
    return (
        csr_array((weights / totals[group], (group, np.arange(len(rows)))), (len(totals), len(rows))) @ rows
    )


def in_batches(function: Callable[[np.ndarray, np.ndarray], np.ndarray], pairs: np.ndarray) -> np.ndarray:
    """``function(first, second)`` for all pairs, few enough at a time that their gathered rows stay small."""
    return np.concatenate([function(*batch.T) for batch in np.array_split(pairs, 1 + len(pairs) // 50_000)])


def dot_products(rows: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return in_batches(lambda a, b: np.vecdot(rows[a], rows[b]), pairs)


def unit_rows(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)


def _principal_axes(centred: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if centred.shape[1] <= MOST_DIMENSIONS:
        return np.eye(centred.shape[1])
    from sklearn.utils.extmath import randomized_svd

    fitted = centred[:: 1 + len(centred) // MOST_FITTED_FACES]
    return randomized_svd(fitted, min(MOST_DIMENSIONS, len(fitted)), random_state=int(rng.integers(2**31)))[
        2
    ].T


def _itml_map(
    faces: np.ndarray, track: np.ndarray, apart: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Also use the overlaps: pull faces of one track together, and push those of overlapping tracks apart."""
    from chmrf_pgm.sets.itml import ITML

    # Loose bounds and little slack: a video has few people, and overlaps show only some pairs of them.
    learner = ITML(bounds=(0.3, 0.8), slack=0.05, random_state=int(rng.integers(2**31)))
    sizes = np.bincount(track)
    order, first = np.argsort(track, kind="stable"), np.cumsum(sizes) - sizes
    same = np.tile(rng.integers(len(sizes), size=(1000, 1)), 2)
    different = apart[rng.integers(len(apart), size=1000)]
    same, different = (order[first[pairs] + rng.integers(sizes[pairs])] for pairs in (same, different))
    return learner.fit_pairs(faces, same, different).components_.T
