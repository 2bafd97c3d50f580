"""What each candidate link gains over ending the track: Eq. 22 in logs, on scales that the video sets itself."""

import numpy as np

from chmrf_pgm.graph.factor_graph import FactorGraph
from chmrf_pgm.inference.driver import solve
from chmrf_pgm.inference.hungarian import Hungarian
from chmrf_pgm.models.joint.appearance import FaceSample, Metric, group_means, unit_rows
from chmrf_pgm.models.links import Candidates, add_links, motion_cost
from chmrf_pgm.tracks.tracklets import Tracklets

# A perfect link gains this much, and looking as unlike as two people usually do costs the same.
BEST_GAIN = 1.7
# Without features, every link is charged what a true one usually pays for appearance.
BLIND_COST = 0.6
UNLIKENESS_COST = 1.5
MOTION = 1.0
END_FACES = 4
END_SHARE = 0.25
FEWEST_OVERLAPS = 10


def blind_gains(candidates: Candidates) -> np.ndarray:
    return BEST_GAIN - BLIND_COST - motion_cost(candidates.motion, candidates.gap)


def link_gains(
    tracklets: Tracklets,
    features: np.ndarray,
    sample: FaceSample,
    metric: Metric,
    candidates: Candidates,
    rng: np.random.Generator,
) -> np.ndarray:
    """Appearance is compared twice: the whole tracklets, as in the paper, and the two ends that would be joined.

    The ends share a pose, so they tell apart two people who cross; but an occlusion spoils them first.
    """
    strangers = tracklets.overlaps
    if len(strangers) < FEWEST_OVERLAPS:
        strangers = np.concatenate([strangers, rng.integers(len(tracklets), size=(500, 2))])
    means = group_means(sample.features, sample.owner)
    jitter = ((sample.features - means[sample.owner]) ** 2).sum(axis=1).mean()
    whole = _relative_distances(means, means, candidates, strangers, least=jitter)

    step = np.minimum(np.arange(END_FACES), tracklets.lengths[:, None] - 1)
    last, first = (
        unit_rows(sum(metric(features[tracklets.order[column]]) for column in places.T))
        for places in (tracklets.starts[1:, None] - 1 - step, tracklets.starts[:-1, None] + step)
    )
    ends = _relative_distances(last, first, candidates, strangers, least=1.0)
    # Two ends alone cannot be said to differ if the whole tracklets are closer than one tracklet's own faces.
    unlikeness = (1 - END_SHARE) * whole + END_SHARE * np.minimum(ends, 10 * whole)
    return BEST_GAIN - UNLIKENESS_COST * unlikeness - MOTION * motion_cost(candidates.motion, candidates.gap)


def best_links(candidates: Candidates, gains: np.ndarray) -> np.ndarray:
    """Linking alone (Algorithm 1, line 1): each tracklet's successor."""
    graph = FactorGraph()
    add_links(graph, candidates, gains)
    return candidates.successors((solve(graph, Hungarian()).assignment or {})["link"])


def _relative_distances(
    sources: np.ndarray, targets: np.ndarray, candidates: Candidates, strangers: np.ndarray, least: float
) -> np.ndarray:
    """Squared distances of the candidates, in units of the median between different people."""

    def squared(pairs: np.ndarray) -> np.ndarray:
        batches = np.array_split(pairs, 1 + len(pairs) // 50_000)
        return np.concatenate([((sources[b[:, 0]] - targets[b[:, 1]]) ** 2).sum(axis=1) for b in batches])

    return squared(candidates.pairs) / max(float(np.median(squared(strangers))), least, 1e-30)
