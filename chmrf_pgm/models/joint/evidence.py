"""The cues that the graph is built from. None has a unit, and each has one learned weight.

A link's cues add up to the log odds that one tracklet continues another. Sure links join tracklets into
tracks. The cues of two tracks then add up to the log odds that they show one person.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from chmrf_pgm.models.joint import appearance
from chmrf_pgm.models.joint.appearance import Faces, Looks, dot_products, group_means, in_batches
from chmrf_pgm.models.links import END, Candidates, best_links, components, find_candidates, tracks_of
from chmrf_pgm.models.review.hints import Knowledge
from chmrf_pgm.sets.distances import SetMetric, paired_set_distances
from chmrf_pgm.tracks.tracklets import Tracklets

Cues = dict[str, np.ndarray]

# Links of these log odds join tracklets into the tracks that are compared. The others are left to the graph.
SURE = 2.0
HOPELESS = -6.0
# The log odds of one unit of link similarity, M in Eq. 3.
LINK_UNIT = 5.0
# A track is compared with this many over the number of tracks, nearest first, and with a sample of the rest.
PAIR_BUDGET, FEWEST_NEAREST = 60_000, 12
# Evidence is propagated from each track's nearest few.
NEIGHBOURS = 5
# The cues are not carried beyond what the weights were learned on.
MOST_VARIETY, MOST_CONFUSION, WIDEST_SIZE_GAP, LONGEST_ABSENCE = 0.3, 2.0, 3.0, 60.0


class Settings(NamedTuple):
    """What the evidence depends on, besides the tracklets, the weights and the hints."""

    set_metric: SetMetric = "nearest"
    metric_learning: str = "whitening"
    several_people: bool = False


@dataclass(frozen=True, eq=False)
class Linking:
    """The evidence on links.

    Attributes:
        cues: For each weight's name, one value for each candidate.
        faces: ``None`` without features.
    """

    tracklets: Tracklets
    settings: Settings
    candidates: Candidates
    cues: Cues
    faces: Faces | None


@dataclass(frozen=True, eq=False)
class Evidence:
    """The evidence on people, for a sparse sample of the pairs of tracks.

    Attributes:
        tracks: Each tracklet's track, or -1 if it has no features.
        mass: How much each track counts: the log of its number of faces, since they are much alike.
        pairs: Sorted pairs of tracks.
        stands_for: How many pairs each one represents.
        cues: For each weight's name, one value for each pair. The likeness comes apart, to be propagated.
        affinity: A in section 5.2. Each track's row has its few nearest, and how surely they are the same.
        likeness_paths: S, A S + S A' and A S A' at each pair, where S is the likeness.
    """

    tracks: np.ndarray
    mass: np.ndarray
    looks: Looks
    pairs: np.ndarray
    stands_for: np.ndarray
    cues: Cues
    affinity: csr_array
    likeness_paths: np.ndarray


def weighed(cues: Cues, weights: Mapping[str, Any]) -> Any:
    """The log odds: each cue times the weight of its name."""
    return sum(weights[name] * cue for name, cue in cues.items())


def measure_links(tracklets: Tracklets, settings: Settings) -> Linking:
    """Eq. 22's three distances, for every link that Eq. 23 allows."""
    candidates, faces = find_candidates(tracklets), appearance.sample_faces(tracklets)
    likeness = np.full(len(candidates), np.nan)
    if faces is not None:
        seen, owner = np.unique(faces.owner, return_inverse=True)
        number = np.full(len(tracklets), -1)
        number[seen] = np.arange(len(seen))
        if (known := (number[candidates.pairs] >= 0).all(axis=1)).any():
            apart = among(number, tracklets.overlaps)
            learning = settings.metric_learning.replace("itml", "whitening")
            looks = appearance.measure_looks(
                faces, owner, apart, learning, several_people=settings.several_people
            )
            # Two tracklets that meet have their nearest faces at the join, where an occlusion spoils them.
            metric = "mean" if settings.set_metric == "nearest" else settings.set_metric
            likeness[known] = _likeness(looks, number[candidates.pairs[known]], metric)
    if _are_photos(tracklets, candidates, likeness):
        candidates, likeness = candidates.keep(np.zeros(len(candidates), bool)), likeness[:0]

    blind = np.isnan(likeness)
    cues = {
        "link_bias": np.ones(len(candidates)),
        "link_likeness": np.where(blind, 0.0, likeness),
        "link_motion": candidates.forgiven_motion,
        "link_gap": candidates.gap,
        "link_blind": blind * 1.0,
        # A few faces predict a path poorly, and are seldom a whole visit.
        "link_brief": blind / tracklets.lengths[candidates.pairs].min(axis=1).clip(3),
    }
    return Linking(tracklets, settings, candidates, cues, faces)


def sure_tracks(linking: Linking, weights: Mapping[str, float], knowledge: Knowledge | None) -> np.ndarray:
    """Each tracklet's track, by sure links that no hint speaks against, or -1 if it has no features.

    Tracks are numbered by time and place, so that nothing later depends on the tracklets' ids.
    """
    tracklets, candidates, odds = linking.tracklets, linking.candidates, weighed(linking.cues, weights)
    made = best_links(candidates, odds * worth_offering(linking, odds))
    # A link that hardly ties its two labels joins nothing, so that no coupling means no tracks.
    is_sure = made & (odds > SURE) & (link_ties(odds, weights) > 1) & (linking.cues["link_blind"] == 0)
    successors, strength = np.full(len(tracklets), END), np.zeros(len(tracklets))
    successors[candidates.source[is_sure]] = candidates.target[is_sure]
    strength[candidates.source[is_sure]] = odds[is_sure]
    if knowledge is not None:
        successors[knowledge.nobody] = successors[np.isin(successors, knowledge.nobody)] = END
        _cut_between_different_people(successors, strength, knowledge)

    assert linking.faces is not None
    seen = np.unique(linking.faces.owner)
    corner = tracklets.box[tracklets.order[tracklets.starts[seen]]]
    seen = seen[np.lexsort((*corner.T, tracklets.first_frame[seen]))]
    _, first, track = np.unique(tracks_of(successors)[seen], return_index=True, return_inverse=True)
    tracks = np.full(len(tracklets), -1)
    tracks[seen] = np.argsort(np.argsort(first))[track]
    return tracks


def worth_offering(linking: Linking, odds: np.ndarray) -> np.ndarray:
    """The links that are not hopeless, and do not leap over a tracklet that surely follows their source."""
    tracklets, source, target = linking.tracklets, linking.candidates.source, linking.candidates.target
    latest, is_clear = np.full(len(tracklets), np.iinfo(np.int64).max), odds > 2 * SURE
    np.minimum.at(latest, source[is_clear], tracklets.last_frame[target[is_clear]])
    return (odds > HOPELESS) & (tracklets.first_frame[target] <= latest[source])


def link_ties(odds: np.ndarray, weights: Mapping[str, float]) -> np.ndarray:
    """What a link holds its two labels together by: it can be broken, or pay for their difference."""
    return np.minimum(weights["link"] * odds / LINK_UNIT, weights["coupling"])


def measure_people(linking: Linking, tracks: np.ndarray) -> Evidence:
    """Compare the tracks as sets of faces, and note what size, time and place add."""
    tracklets, faces, settings = linking.tracklets, linking.faces, linking.settings
    assert faces is not None
    apart, track = among(tracks, tracklets.overlaps), tracks[faces.owner]
    looks = appearance.measure_looks(
        faces, track, apart, settings.metric_learning, several_people=settings.several_people
    )
    count, scale = len(looks.means), looks.scale
    pairs, stands_for = _choose_pairs(looks.means)
    likeness, everywhere = _likeness(looks, pairs, settings.set_metric), np.ones(len(pairs))
    mass = np.log2(1 + np.bincount(tracks[tracks >= 0], tracklets.lengths[tracks >= 0]))
    log_area = group_means(faces.quality, track)[:, 0]
    crowd = np.log1p(2 * len(apart) / count) ** 2 * min(scale.confusion, MOST_CONFUSION)
    cues = {
        "same_bias": everywhere,
        # The more alike one person looks in this video, the more alike two tracks must be.
        "same_level": everywhere * scale.level,
        # A person with many looks has some that are far apart.
        "same_variety": everywhere * min(scale.variety, MOST_VARIETY),
        # A small face is weak evidence: it is unlike a close-up, even of the same person.
        "same_size_gap": np.ptp(log_area[pairs], axis=1).clip(max=WIDEST_SIZE_GAP) * (1 - scale.level),
        # So is a brief one. The few faces of a glimpse resemble its own person less than a whole track does.
        "same_brief": np.log(np.median(mass) / mass[pairs].min(axis=1, initial=np.inf)).clip(0),
        # In a crowd of lookalikes that passes one camera, whoever appears much later is someone else.
        "same_absence": crowd * _absence(tracklets, tracks, pairs),
    }
    may_match = ~np.isin(pairs @ [count, 1], apart @ [count, 1])
    affinity = _affinity(pairs[may_match], likeness[may_match] / scale.level, count)
    paths = np.array([likeness, *_borrowed_likeness(looks.means, affinity, pairs)])
    return Evidence(tracks, mass, looks, pairs, stands_for, cues, affinity, paths)


def among(numbers: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The distinct, sorted pairs of these tracklets' numbers, leaving out those that have none."""
    pairs = np.sort(numbers[pairs])
    keys = np.unique(pairs[pairs[:, 0] >= 0] @ [len(numbers), 1])
    return np.column_stack(np.divmod(keys, len(numbers)))


def _likeness(looks: Looks, pairs: np.ndarray, metric: SetMetric) -> np.ndarray:
    """Each pair's set similarity, as a cosine: 0 for the usual strangers, and 1 for twins."""
    if metric == "mean" or (metric == "nearest" and len(looks.views) == len(looks.means)):
        return dot_products(looks.means, pairs)
    distances = paired_set_distances(looks.sets, pairs, metric=metric)
    if metric == "nearest":
        return 1 - distances**2 / 2
    from scipy.stats import rankdata  # Slow to import, and the default metric has no need of it.

    # Another distance has units of its own. It ranks the pairs, and each takes the cosine of its rank.
    return np.sort(dot_products(looks.means, pairs))[rankdata(-distances).astype(int) - 1]


def _are_photos(tracklets: Tracklets, candidates: Candidates, likeness: np.ndarray) -> bool:
    """Single faces are photos, not frames, if all have one box, or the smoothest links seldom look right."""
    smoothest = likeness[(candidates.state == 1) & ~np.isnan(likeness)]
    if len(tracklets) < tracklets.n_faces or not len(smoothest):
        return False
    return bool(np.median(smoothest) < 0.5 or not np.ptp(tracklets.box, axis=0).any())


def _choose_pairs(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each point's k nearest, and its r-th nearest with chance k / r. Each pair stands for 1 / its chance.

    Sums over these pairs estimate sums over all pairs, so a sparse graph has the dense one's optimum.
    """
    count, nearest = len(points), max(PAIR_BUDGET // len(points), FEWEST_NEAREST)
    if count <= nearest + 1:
        return np.column_stack(np.triu_indices(count, 1)), np.ones(count * (count - 1) // 2)
    further = nearest * np.exp(np.arange(0.5, nearest * np.log((count - 1) / nearest)) / nearest)
    ranks = np.concatenate([np.arange(nearest + 1), np.ceil(further).astype(np.int64)])
    points = points.astype(np.float32)
    blocks = np.array_split(points, 1 + count * count // 2**21)
    partners = np.concatenate([np.argsort(-block @ points.T)[:, ranks] for block in blocks])
    directed = np.column_stack([np.repeat(np.arange(count), len(ranks)), partners.ravel()])
    keys, first = np.unique(np.sort(directed) @ [count, 1], return_index=True)
    pairs = np.column_stack(np.divmod(keys, count))

    # A pair may have been drawn from either end. Its rank at each is read off that end's sorted cosines.
    cosines = dot_products(points, directed).astype(float)
    ladder = np.maximum.accumulate(4 * directed[:, 0] - cosines)
    step = np.searchsorted(ladder, 4 * pairs - cosines[first, None]) - len(ranks) * pairs
    chance = (nearest / ranks.clip(nearest))[step.clip(0, len(ranks) - 1)]
    distinct = pairs[:, 0] != pairs[:, 1]
    return pairs[distinct], 1 / (1 - (1 - chance[distinct]).prod(axis=1))


def _absence(tracklets: Tracklets, tracks: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """The log of the seconds and box sizes from where the earlier track left, or 0 across a cut."""
    rows = np.argsort(tracklets.frame, kind="stable")
    rows = rows[tracks[tracklets.index[rows]] >= 0]
    first, last = (r[np.unique(tracks[tracklets.index[r]], return_index=True)[1]] for r in (rows, rows[::-1]))
    left, came = last[pairs[:, 0]], first[pairs[:, 1]]
    size = np.sqrt(tracklets.box[:, 2:].prod(axis=1))
    centre = tracklets.box[:, :2] + tracklets.box[:, 2:] / 2
    away = np.linalg.norm(centre[came] - centre[left], axis=1) / np.maximum(size[came], size[left])
    later = (tracklets.seconds[came] - tracklets.seconds[left]).clip(0)
    return np.log1p((later + away).clip(max=LONGEST_ABSENCE)) * (tracklets.shot[came] == tracklets.shot[left])


def _affinity(pairs: np.ndarray, closeness: np.ndarray, count: int) -> csr_array:
    """Each track's nearest few, weighted by how far they pass half of one person's usual likeness."""
    close = closeness > 0.5
    own, other = np.concatenate([pairs[close], pairs[close, ::-1]]).T
    closeness = np.tile(closeness[close], 2)
    order = np.lexsort((-closeness, own))
    order = order[np.arange(len(order)) - np.searchsorted(own[order], own[order]) < NEIGHBOURS]
    return csr_array(((closeness[order] - 0.5).clip(max=1), (own[order], other[order])), (count, count))


def _borrowed_likeness(means: np.ndarray, affinity: csr_array, pairs: np.ndarray) -> list[np.ndarray]:
    """A S + S A' and A S A' at each pair. S is the means' dot products, so it need never be formed."""
    own, borrowed = means.astype(np.float32), (affinity @ means).astype(np.float32)
    both, turned = np.hstack([own, borrowed]), np.hstack([borrowed, own])
    return [in_batches(lambda i, j: np.vecdot(both[i], turned[j]), pairs), dot_products(borrowed, pairs)]


def _cut_between_different_people(successors: np.ndarray, strength: np.ndarray, knowledge: Knowledge) -> None:
    """Walk on from each hinted tracklet, and on meeting someone else, cut the weakest link on the way."""
    person = components(len(successors), knowledge.same)
    apart = {frozenset(pair) for pair in person[knowledge.different].tolist()}
    for first in np.flatnonzero(np.isin(person, person[knowledge.different])).tolist():
        weakest = at = first
        while successors[at] != END:
            weakest = min(weakest, at, key=strength.__getitem__)
            at = successors[at]
            if person[at] == person[first]:  # its own walk takes over from here
                break
            if frozenset((person[first], person[at])) in apart:
                successors[weakest] = END
                break
