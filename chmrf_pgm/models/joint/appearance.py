"""The video's own metric, in which strangers are at right angles and twins point the same way.

Nothing here depends on the features' units or on the network that made them. The faces of one track show how
one person varies. A rough grouping of the tracks shows where the video's people lie, and how far apart.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from chmrf_pgm.models.joint.scale import (
    SEVERAL_PEOPLE,
    Scale,
    cast_size,
    first_grouping,
    half_squared_distances,
    measure_scale,
    rough_grouping,
)
from chmrf_pgm.support.ragged import starts_of
from chmrf_pgm.tracks.tracklets import Tracklets

METRIC_LEARNING = ("whitening", "itml", "none")

# Limits on the work.
FACES_PER_TRACKLET = 16
VIEWS_PER_TRACK = 8
MOST_DIMENSIONS = 256
MOST_FITTED_FACES = 20_000
MOST_GROUPED = 2000  # tracks

# Shrinkage of the covariance, as a share of its mean variance, and of the quality's effect, in tracks.
RIDGE, QUALITY_RIDGE = 0.2, 30.0
# Until a video shows otherwise, two people differ this many times as much as two faces of one track.
STRANGER_RATIO = 4.0


@dataclass(frozen=True, eq=False)
class Faces:
    """A few distinct faces of each tracklet that has features, in at most `MOST_DIMENSIONS`.

    Attributes:
        owner: Each one's tracklet. They are sorted by this, and then by frame.
        basis: Takes a row of the input's features to a row of ``features``.
        quality: The log of the box's size, and the detector's score, as far as each is known.
    """

    owner: np.ndarray
    frame: np.ndarray
    features: np.ndarray
    basis: np.ndarray
    quality: np.ndarray


@dataclass(frozen=True, eq=False)
class Metric:
    """Whiten, centre, and add one constant coordinate, the height. Two faces' likeness is their cosine.

    Seen from their own mean, two people are opposite, and many are at right angles. From the right height
    above it, strangers are at right angles however few they are.
    """

    projection: np.ndarray
    centre: np.ndarray
    height: float

    def embed(self, features: np.ndarray) -> np.ndarray:
        """Faces from elsewhere, such as a gallery's, as unit vectors."""
        return _lifted(features @ self.projection - self.centre, self.height)


@dataclass(frozen=True, eq=False)
class Looks:
    """Each track's faces in the video's own metric, as unit vectors.

    Attributes:
        means: Each track's mean face.
        views: The means of a few stretches of each track.
        view_starts: Track ``i`` has ``views[view_starts[i]:view_starts[i + 1]]``.
    """

    means: np.ndarray
    views: np.ndarray
    view_starts: np.ndarray
    metric: Metric
    scale: Scale

    @property
    def sets(self) -> list[np.ndarray]:
        return np.split(self.views, self.view_starts[1:-1])


def sample_faces(tracklets: Tracklets) -> Faces | None:
    """Evenly spaced faces of each tracklet. Rows without features are left out, and so are repeats."""
    if tracklets.feature is None or not tracklets.has_feature.any():
        return None
    rows = tracklets.order[tracklets.has_feature[tracklets.order]]
    rows = rows[np.diff(_stretches(tracklets.index[rows], FACES_PER_TRACKLET), prepend=-1) > 0]
    features, owner = tracklets.feature[rows], tracklets.index[rows]
    is_new = np.append(True, (features[1:] != features[:-1]).any(axis=1) | (np.diff(owner) > 0))
    rows, features = rows[is_new], features[is_new].astype(float)

    # Rescaling changes no angle, and keeps the squares of very large or small features within range.
    size = np.abs(features).max()
    features /= size
    basis = _principal_axes(features)
    quality = [np.log(tracklets.box[rows, 2:]).sum(axis=1)]
    if tracklets.confidence is not None:
        quality.append(tracklets.confidence[rows] / (tracklets.confidence[rows].std() or 1.0))
    owner, frame = tracklets.index[rows], tracklets.frame[rows]
    return Faces(owner, frame, features @ basis, basis / size, np.column_stack(quality))


def measure_looks(
    faces: Faces, track: np.ndarray, apart: np.ndarray, learning: str, *, several_people: bool
) -> Looks:
    """Learn a metric from the video, and put each track's faces in it.

    Args:
        faces: The sample.
        track: Each sampled face's track, counted from 0 without gaps.
        apart: The pairs of tracks that share a frame.
        learning: One of `METRIC_LEARNING`.
        several_people: Whether the video is known to show more than one person.
    """
    linear_map = np.eye(faces.features.shape[1]) if learning == "none" else _whitening(faces.features, track)
    if learning == "itml" and len(apart):
        linear_map = linear_map @ _itml_map(faces.features @ linear_map, track, apart)
    points = faces.features @ linear_map

    count = track.max() + 1
    chosen = np.sort(np.random.default_rng(0).permutation(count)[:MOST_GROUPED])
    meet = csr_array((np.ones(len(apart), bool), apart.T), (count, count))
    meet = (meet + meet.T)[chosen][:, chosen].toarray()
    means, quality = (group_means(rows, track)[chosen] for rows in (points, faces.quality))
    expected = _expected_distance(faces.features, track, chosen, means)
    same = first_grouping(means, meet, expected)
    if several_people and cast_size(same) < SEVERAL_PEOPLE:
        same = first_grouping(means, meet, expected := 0.0)

    # The grouping gives a better metric, and that gives a better grouping.
    for _ in range(2):
        # Each person counts once, so that a lead does not become the centre.
        weight = 1 / same.sum(axis=1)
        weight /= weight.sum()
        centre, usual_quality = weight @ means, weight @ quality
        # Small and doubtful faces resemble each other, whoever they are. Regression takes that part out.
        cause = quality - usual_quality
        ridge = QUALITY_RIDGE / len(chosen) * np.eye(cause.shape[1])
        effect = np.linalg.solve(cause.T * weight @ cause + ridge, cause.T * weight @ means)
        centred = means - centre - cause @ effect
        height = _height(centred, weight, same, expected) + 1e-6 * np.abs(means).max()
        directions = _lifted(centred, height)
        cosines = directions @ directions.T
        same = rough_grouping(cosines, meet)

    points -= centre + (faces.quality - usual_quality) @ effect
    order = np.lexsort((faces.frame, track))
    view = np.empty_like(track)
    view[order] = _stretches(track[order], VIEWS_PER_TRACK)
    return Looks(
        means=_lifted(group_means(points, track), height),
        views=_lifted(group_means(points, view), height),
        view_starts=starts_of(np.bincount(track).clip(max=VIEWS_PER_TRACK)),
        metric=Metric(faces.basis @ linear_map, centre, height),
        scale=measure_scale(cosines, same, meet),
    )


def _expected_distance(
    features: np.ndarray, track: np.ndarray, chosen: np.ndarray, means: np.ndarray
) -> float:
    """Half the squared distance at which to expect strangers, among the chosen tracks' whitened ``means``.

    It is `STRANGER_RATIO` times what varies within a track, or among photos, between nearest neighbours. That
    is measured before whitening, which would flatter it. It is at most a right angle, as under most networks.
    """
    plain, freedom = group_means(features, track), len(track) - track.max() - 1
    if freedom >= len(plain) / 2:
        within = ((features - plain[track]) ** 2).sum() / freedom
    else:
        distances = half_squared_distances(plain[chosen])
        np.fill_diagonal(distances, np.inf)
        within = np.median(distances.min(axis=1))
    right_angle = float((means**2).sum(axis=1).mean())
    if STRANGER_RATIO * within >= (plain**2).sum(axis=1).mean():
        return right_angle
    stretch = means.var(axis=0).sum() / (plain[chosen].var(axis=0).sum() + 1e-300)
    return float(min(STRANGER_RATIO * within * stretch, right_angle))


def _height(centred: np.ndarray, weight: np.ndarray, same: np.ndarray, expected: float) -> float:
    """The height that makes the strangers' mean dot product 0. Among few, the expected distance counts."""
    strangers = (1 - same) * np.outer(weight, weight)
    measured = max(-np.vdot(strangers @ centred, centred) / (strangers.sum() + 1e-12), 0.0)
    assumed = max(expected - weight @ (centred**2).sum(axis=1), measured)
    others = (cast_size(same) - 1) ** 2
    return float(np.sqrt((others * measured + assumed) / (others + 1)))


def _lifted(rows: np.ndarray, height: float) -> np.ndarray:
    return unit_rows(np.column_stack([rows, np.full(len(rows), height)]))


def group_means(rows: np.ndarray, group: np.ndarray, weights: Any = None, count: int = 0) -> np.ndarray:
    """The weighted mean row of each group, and zeros for a group with no rows or no weight."""
    weights = np.ones(len(rows)) if weights is None else weights
    totals = np.bincount(group, weights, count).clip(1e-300)
    shares = csr_array((weights / totals[group], (group, np.arange(len(rows)))), (len(totals), len(rows)))
    return shares @ rows


def in_batches(function: Callable[[np.ndarray, np.ndarray], np.ndarray], pairs: np.ndarray) -> np.ndarray:
    """``function(first, second)`` for all pairs, few enough at a time that their gathered rows stay small."""
    return np.concatenate([function(*batch.T) for batch in np.array_split(pairs, 1 + len(pairs) // 2048)])


def dot_products(rows: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return in_batches(lambda a, b: np.vecdot(rows[a], rows[b]), pairs)


def unit_rows(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)


def _stretches(sorted_groups: np.ndarray, most: int) -> np.ndarray:
    """Cut each group into at most ``most`` even stretches, and number them all from 0."""
    sizes = np.bincount(sorted_groups)
    place = np.arange(len(sorted_groups)) - starts_of(sizes)[sorted_groups]
    counts = sizes.clip(max=most)
    return starts_of(counts)[sorted_groups] + place * counts[sorted_groups] // sizes[sorted_groups]


def _whitening(features: np.ndarray, track: np.ndarray) -> np.ndarray:
    """The matrix that shrinks what varies within a track, such as pose and light."""
    residuals, dimensions = features - group_means(features, track)[track], features.shape[1]
    within, freedom = residuals.T @ residuals, len(track) - track.max() - 1
    if np.trace(within) < 1e-24:
        return np.eye(dimensions)
    # Few residuals give a poor covariance, and get a higher ridge.
    ridge = RIDGE + dimensions / (4 * freedom)
    variances, axes = np.linalg.eigh(within * dimensions / np.trace(within) + ridge * np.eye(dimensions))
    return axes / np.sqrt(variances)


def _principal_axes(features: np.ndarray) -> np.ndarray:
    if features.shape[1] <= MOST_DIMENSIONS:
        return np.eye(features.shape[1])
    from sklearn.utils.extmath import randomized_svd

    fitted = features[:: 1 + len(features) // MOST_FITTED_FACES]
    return randomized_svd(fitted, min(MOST_DIMENSIONS, len(fitted)), n_iter=2, random_state=0)[2].T


def _itml_map(faces: np.ndarray, track: np.ndarray, apart: np.ndarray) -> np.ndarray:
    """Also use the overlaps: pull faces of one track together, and push those of overlapping tracks apart."""
    from chmrf_pgm.sets.itml import ITML

    rng, sizes, order = np.random.default_rng(0), np.bincount(track), np.argsort(track, kind="stable")
    same = np.tile(rng.integers(len(sizes), size=(1000, 1)), 2)
    different = apart[rng.integers(len(apart), size=1000)]
    same, different = (
        order[starts_of(sizes)[ends] + rng.integers(sizes[ends])] for ends in (same, different)
    )
    # Loose bounds and little slack: a video has few people, and overlaps show only some pairs of them.
    return ITML(bounds=(0.3, 0.8), slack=0.05, random_state=0).fit_pairs(faces, same, different).components_.T
