"""The similarity M of two tracklets (Eq. 22), kept in logs, where it cannot underflow."""

import numpy as np

from chmrf_pgm.models.links import Candidates, motion_cost
from chmrf_pgm.tracks.tracklets import Tracklets

LOG_XI = -1.5  # a link less similar than this is worse than ending the track
ETA_1 = 1.5
FEWEST_OVERLAPS = 10
MOST_REFERENCE_TRACKLETS = 256


def link_gains(tracklets: Tracklets, candidates: Candidates) -> np.ndarray:
    """log M_ij - log xi for each candidate. Eq. 23 has already left out the pairs that are too far apart."""
    log_similarity = -motion_cost(candidates.motion, candidates.gap)
    if (means := tracklets.mean_features) is not None and len(candidates):
        distance = _distances(means, candidates.pairs) / _distance_of_strangers(means, tracklets.overlaps)
        log_similarity -= ETA_1 * distance**2
    return log_similarity - LOG_XI


def _distance_of_strangers(means: np.ndarray, overlaps: np.ndarray) -> float:
    """The unit of appearance distance. Tracklets that share a frame are known to show different people."""
    if len(overlaps) < FEWEST_OVERLAPS:
        some = np.unique(np.linspace(0, len(means) - 1, MOST_REFERENCE_TRACKLETS).astype(np.int64))
        overlaps = some[np.column_stack(np.triu_indices(len(some), 1))]
    some_pairs = overlaps[:: 1 + len(overlaps) // MOST_REFERENCE_TRACKLETS**2]
    # Distances that are mere rounding error must not become the unit.
    return max(float(np.median(_distances(means, some_pairs))), 1e-9 * float(np.abs(means).max())) or 1.0


def _distances(means: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return np.linalg.norm(means[pairs[:, 0]] - means[pairs[:, 1]], axis=1)
