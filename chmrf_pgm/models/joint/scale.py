"""How alike one person looks in this video, from a rough grouping of its tracks.

One network gives a person a likeness of 0.4, and another 0.9, so no fixed threshold serves both. The grouping
only sets the scale of the evidence. It gives no tracklet its label.
"""

from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import cophenet, linkage
from scipy.spatial.distance import squareform

# As shares of the likeness seen so far: a merge joins strangers below the first, one person above the second.
DOUBTFUL, SURE = 0.5, 0.7
# Every video is taken to have shown this many more pairs of one person, at this likeness.
PRIOR_PAIRS, PRIOR_LIKENESS = 1.5, 0.55
# Pairs this far up the ranking of distances are strangers, even where one person fills most of the video.
FAR = 0.95
# A rough count below this is one person, and such a video shows no strangers.
SEVERAL_PEOPLE = 1.5


class Scale(NamedTuple):
    """What the video says of its own likenesses.

    Attributes:
        level: The mean likeness of two tracks of one person.
        variety: How much more alike a track's best match is. It is high where a person has many looks.
        confusion: How alike the tracks that share a frame are, against all pairs. At 1, looks say little.
        people: A rough count.
    """

    level: float
    variety: float
    confusion: float
    people: float


def first_grouping(points: np.ndarray, meet: np.ndarray, expected: float) -> np.ndarray:
    """The `rough_grouping` before there is a metric. Likeness falls to 0 at the strangers' distance."""
    distances = half_squared_distances(points)
    return rough_grouping(1 - distances / max(np.quantile(distances, FAR), expected, 1e-12), meet)


def rough_grouping(likeness: np.ndarray, meet: np.ndarray) -> np.ndarray:
    """For each pair of tracks, the chance that they are one person. Those that ``meet`` in a frame are not.

    Average linkage merges the most alike first. Belief in a merge fades as it falls short of those before.
    """
    count = len(likeness)
    if count < 2:
        return np.ones((count, count))
    tree = linkage(squareform(np.where(meet, 1e9, 1 - likeness.clip(max=1)), checks=False), "average")
    sizes = np.append(np.ones(count), tree[:, 3])
    pairs, height = sizes[tree[:, :2].astype(int)].prod(axis=1), 1 - tree[:, 2]
    total = np.cumsum(np.append(PRIOR_PAIRS * PRIOR_LIKENESS, pairs * height.clip(0)))
    # Where few people return, as in a trailer, each false merge would otherwise lower the bar for the next.
    so_far = (total / np.cumsum(np.append(PRIOR_PAIRS, pairs)))[:-1].clip(PRIOR_LIKENESS)
    belief = np.minimum.accumulate(np.interp(height / so_far, [DOUBTFUL, SURE], [0, 1]))
    tree[:, 2] = 1 - belief
    return 1 - squareform(cophenet(tree))


def cast_size(same: np.ndarray) -> float:
    """A track with n matches is 1 / (n + 1) of a person."""
    return float((1 / same.sum(axis=1)).sum())


def measure_scale(likeness: np.ndarray, same: np.ndarray, meet: np.ndarray) -> Scale:
    others = ~np.eye(len(same), dtype=bool)
    pairs = same * others / 2
    level = (np.vdot(pairs, likeness) + PRIOR_PAIRS * PRIOR_LIKENESS) / (pairs.sum() + PRIOR_PAIRS)
    best_match = np.median(likeness.max(axis=1, where=others & ~meet, initial=0))
    # Squares count only the pairs that look much alike. One more stranger keeps a lone overlap from deciding.
    alike = likeness.clip(0) ** 2 * others
    confusion = alike[meet].sum() / (meet.sum() * alike.sum() / max(others.sum(), 1) + 1)
    return Scale(float(level), float(best_match - level), float(confusion), cast_size(same))


def half_squared_distances(points: np.ndarray) -> np.ndarray:
    """Between unit vectors, this is one less their cosine."""
    centred = points - points.mean(axis=0)
    squares = (centred**2).sum(axis=1) / 2
    return (squares[:, None] + squares - centred @ centred.T).clip(0)
