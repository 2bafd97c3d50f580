"""What time and place add to the evidence that two tracks are one person, before their looks are compared."""

import numpy as np

from chmrf_pgm.models.links import Candidates
from chmrf_pgm.tracks.tracklets import Tracklets

# The weights are in the units of the set evidence: spreads of the similarity between strangers.
RETURN_WEIGHT = 0.3
RETURN_REACH = 16  # tracks
NEAR_MISS_WEIGHT = 0.7
NEAR_MISS_LOSS = 0.7  # a link that loses this much was no near miss


def return_prior(tracklets: Tracklets, tracks: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Within a shot, whoever has just gone is likelier to appear next than someone seen long ago.

    The prior falls with the number of tracks that began in between, so it needs no time scale.
    """
    by_time = np.argsort(tracklets.first_frame, kind="stable")
    first = by_time[np.unique(tracks[by_time], return_index=True)[1]]
    last = by_time[::-1][np.unique(tracks[by_time[::-1]], return_index=True)[1]]
    began, ended = tracklets.first_frame[first], tracklets.last_frame[last]
    gone, back = np.searchsorted(np.sort(began), [ended[pairs].min(axis=1), began[pairs].max(axis=1)])
    same_shot = np.equal(*tracklets.first_shot[first][pairs].T)
    return RETURN_WEIGHT * same_shot * np.log(RETURN_REACH / (1 + back - gone).clip(1, RETURN_REACH))


def near_miss_prior(
    candidates: Candidates, gains: np.ndarray, tracks: np.ndarray, pairs: np.ndarray
) -> np.ndarray:
    """Two tracks that were almost linked are likelier to be one person than two that were not."""
    source, target = candidates.source, candidates.target
    # Only the last tracklet of one track and the first of another could still be linked.
    inside = tracks[source] == tracks[target]
    free = ~np.isin(source, source[inside]) & ~np.isin(target, target[inside])
    nearness = (1 + gains[free] / NEAR_MISS_LOSS).clip(0, 1)

    as_key = [tracks.max() + 1, 1]
    keys, sorted_keys = np.sort(tracks[candidates.pairs[free]], axis=1) @ as_key, pairs @ as_key
    listed, prior = np.isin(keys, sorted_keys), np.zeros(len(pairs))
    np.maximum.at(prior, np.searchsorted(sorted_keys, keys[listed]), nearness[listed])
    return NEAR_MISS_WEIGHT * prior
