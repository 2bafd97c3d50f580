"""The evidence that two tracks show one person: the set-level form of example-level smoothness (section 5.3).

A track is a set of faces. The video labels pairs of sets by itself: tracks that overlap are different people,
and the beginning and end of one track are the same person. Those two set the scale for every other pair.
"""

from dataclasses import dataclass, replace

import numpy as np

from chmrf_pgm.models.joint.appearance import dot_products, group_means, unit_rows
from chmrf_pgm.sets.distances import SetMetric, paired_set_distances

NEIGHBOURS = 48
# Long-range pairs for each track, without which no two large groups could repel each other.
RANDOM_NEIGHBOURS = 4
FEWEST_STRANGERS = 10
# The even-odds similarity lies this far from the most alike strangers toward a track's likeness to itself.
TOWARD_SAME = 0.15
# And it is at least this share of that likeness, since a few people show little of how alike strangers can
# be.
LEAST_SHARE = 0.5
# Among n people, the most alike strangers lie TAIL log n spreads out, for n within these limits.
TAIL = 0.78
FEWEST_PEOPLE, MOST_PEOPLE = 12, 128


@dataclass(frozen=True)
class Scale:
    """Turns a set distance into evidence: positive for one person, and negative for two.

    Similarity is 1 for identical sets and 0 for usual strangers, and evidence is counted in ``spread``s of
    it.

    Attributes:
        stranger_distance: The median squared distance between different people.
        spread: The standard deviation of their similarity, on its upper side.
        same: The usual similarity between the beginning and the end of one track.
        people: A rough count of them.
        is_measured: Whether enough tracks overlap to have measured the first two.
    """

    stranger_distance: float
    spread: float
    same: float
    people: float
    is_measured: bool

    def evidence(self, squared_distance: np.ndarray) -> np.ndarray:
        similarity = np.maximum(1 - squared_distance / self.stranger_distance, -1.0)
        # The more people there are, the more alike two of them can be by chance.
        luckiest = min(TAIL * self.spread * np.log(np.clip(self.people, FEWEST_PEOPLE, MOST_PEOPLE)), 0.9)
        even_odds = luckiest + TOWARD_SAME * max(self.same - luckiest, 0.0)
        return (similarity - max(even_odds, LEAST_SHARE * self.same)) / self.spread

    @property
    def evidence_within_a_track(self) -> float:
        return float(self.evidence(np.array((1 - self.same) * self.stranger_distance)))


@dataclass(frozen=True, eq=False)
class Resemblance:
    """Evidence on a sparse graph of tracks.

    Attributes:
        centres: Each track's mean direction.
        line: Slope and intercept that predict the evidence of an unlisted pair from its centres' dot product.
    """

    pairs: np.ndarray
    evidence: np.ndarray
    centres: np.ndarray
    line: tuple[float, float]
    scale: Scale


def measure_resemblance(
    sets: list[np.ndarray], strangers: np.ndarray, metric: SetMetric, rng: np.random.Generator
) -> Resemblance:
    """Compare each track with its likeliest matches. ``strangers`` are the pairs of tracks that overlap."""
    count = len(sets)
    centres = _centres(sets)
    chance = np.column_stack(
        [np.repeat(np.arange(count), RANDOM_NEIGHBOURS), rng.integers(count, size=count * RANDOM_NEIGHBOURS)]
    )
    pairs = distinct_pairs(np.concatenate([nearest_neighbours(centres, NEIGHBOURS), chance]), count)
    squared = squared_distances(sets, pairs, metric)
    scale = _calibrate(sets, distinct_pairs(strangers, count), distinct_pairs(chance, count), metric)
    for _ in range(5):
        # A track with n matches is about 1 / (n + 1) of a person. The count raises the bar, and the bar the
        # count, so this starts from one person and stops at the fewest that agree with the evidence.
        matches = np.bincount(pairs[scale.evidence(squared) > 0].ravel(), minlength=count)
        scale = replace(scale, people=float((1 / (1 + matches)).sum()))
    evidence = scale.evidence(squared)
    alignment = dot_products(centres, pairs)
    slope, intercept = np.linalg.lstsq(np.column_stack([alignment, np.ones(len(pairs))]), evidence)[0]
    return Resemblance(pairs, evidence, centres, (float(slope), float(intercept)), scale)


def squared_distances(sets: list[np.ndarray], pairs: np.ndarray, metric: SetMetric) -> np.ndarray:
    if not len(pairs):
        return np.empty(0)
    return paired_set_distances(sets, pairs, metric=metric) ** 2


def nearest_neighbours(points: np.ndarray, count: int) -> np.ndarray:
    """Pairs of each point and the ``count`` others of largest dot product, found a few rows at a time."""
    size, points = len(points), points.astype(np.float32)
    if size <= count + 1:
        return np.column_stack(np.triu_indices(size, 1))
    batches = np.array_split(points, 1 + size * size // 2**22)
    nearest = np.concatenate(
        [np.argpartition(-batch @ points.T, count)[:, : count + 1].copy() for batch in batches]
    )
    return np.column_stack([np.repeat(np.arange(size), count + 1), nearest.ravel()])


def distinct_pairs(pairs: np.ndarray, size: int) -> np.ndarray:
    low, high = pairs.min(axis=1), pairs.max(axis=1)
    return np.column_stack(np.divmod(np.unique((low * size + high)[low != high]), size))


def _centres(sets: list[np.ndarray]) -> np.ndarray:
    return unit_rows(
        group_means(np.concatenate(sets), np.repeat(np.arange(len(sets)), [len(s) for s in sets]))
    )


def _calibrate(sets: list[np.ndarray], strangers: np.ndarray, chance: np.ndarray, metric: SetMetric) -> Scale:
    thirds = [
        part
        for faces in sets[:: 1 + len(sets) // 500]
        if len(faces) >= 3
        for part in (faces[: len(faces) // 3], faces[-(len(faces) // 3) :])
    ]
    within = squared_distances(thirds, np.arange(len(thirds)).reshape(-1, 2), metric)
    same_distance = float(np.median(within)) if len(within) else 0.0

    apart = squared_distances(sets, strangers[:: 1 + len(strangers) // 5000], metric)
    is_measured = len(apart) >= FEWEST_STRANGERS
    if not is_measured:
        # Too few overlaps: the less alike half of random pairs stands in, unless they are as alike as one
        # track.
        guessed = np.sort(squared_distances(sets, chance[:: 1 + len(chance) // 5000], metric))
        apart = np.concatenate([apart, np.maximum(guessed[len(guessed) // 2 :], 2 * same_distance)])
    stranger_distance = max(float(np.median(apart)) if len(apart) else 1.0, 1e-9)
    similarity = 1 - apart / stranger_distance if len(apart) else np.zeros(1)
    same = float(np.clip(1 - same_distance / stranger_distance, 0.2, 1.0))
    upper_half = similarity[similarity >= 0]
    spread = float(np.clip(np.sqrt((upper_half**2).sum() / max(len(upper_half), 1)), 0.1, 0.3))
    return Scale(stranger_distance, spread, same, people=1.0, is_measured=is_measured)
