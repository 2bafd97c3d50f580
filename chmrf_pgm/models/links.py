"""The linking half of the CHMRF.

The paper's link matrix O is stored as one successor variable for each tracklet. State 0 ends the track, and
state s picks the tracklet's s-th candidate. Each row of O then sums to 1 by construction, and single changes
stay feasible.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from chmrf_pgm.factors.cardinality import Cardinality
from chmrf_pgm.factors.gated_potts import GatedPotts
from chmrf_pgm.factors.unary import Unary
from chmrf_pgm.graph.factor_graph import FactorGraph
from chmrf_pgm.graph.params import Formula
from chmrf_pgm.models.motion import motion_error, tracklet_ends
from chmrf_pgm.tracks.tracklets import Tracklets

END = -1
LONGEST_GAP = 2.0  # seconds: t_0 of Eq. 23
MOST_CONSIDERED = 512  # for each tracklet, the soonest
MOST_CANDIDATES = 24  # of those, the smoothest
TRACKLETS_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class Candidates:
    """The links that Eq. 23 allows among ``size`` tracklets, sorted by source.

    Attributes:
        gap: Seconds from the end of the source to the beginning of the target.
        motion: Eq. 24's mean error, in box sizes.
    """

    size: int
    source: np.ndarray
    target: np.ndarray
    gap: np.ndarray
    motion: np.ndarray

    def __len__(self) -> int:
        return len(self.source)

    @property
    def pairs(self) -> np.ndarray:
        return np.column_stack([self.source, self.target])

    @cached_property
    def state(self) -> np.ndarray:
        """The state of its source's link variable that makes each link."""
        return np.arange(len(self)) - np.searchsorted(self.source, self.source) + 1

    @property
    def state_counts(self) -> np.ndarray:
        return 1 + np.bincount(self.source, minlength=self.size)

    def keep(self, chosen: np.ndarray) -> "Candidates":
        return replace(
            self, **{name: getattr(self, name)[chosen] for name in ("source", "target", "gap", "motion")}
        )

    def made(self, link_states: np.ndarray) -> np.ndarray:
        """Which candidates an assignment of the link variables makes."""
        return link_states[self.source] == self.state

    def successors(self, link_states: np.ndarray) -> np.ndarray:
        """Each tracklet's successor, or `END`."""
        successor, made = np.full(self.size, END), self.made(link_states)
        successor[self.source[made]] = self.target[made]
        return successor

    def link_states(self, successors: np.ndarray) -> np.ndarray:
        """The reverse of `successors`. A link that is no candidate is left out."""
        states, made = np.zeros(self.size, dtype=np.int64), successors[self.source] == self.target
        states[self.source[made]] = self.state[made]
        return states


def find_candidates(tracklets: Tracklets) -> Candidates:
    """Pairs in which the target begins soon after the source ends, in the same shot."""
    began = tracklets.seconds[tracklets.order[tracklets.starts[:-1]]]
    ended = tracklets.seconds[tracklets.order[tracklets.starts[1:] - 1]]
    by_beginning = np.argsort(tracklets.first_frame, kind="stable")
    soonest = np.searchsorted(tracklets.first_frame[by_beginning], tracklets.last_frame, side="right")
    latest = np.searchsorted(
        np.maximum.accumulate(began[by_beginning]), ended + LONGEST_GAP + 1e-9, side="right"
    )
    counts = (latest - soonest).clip(0, MOST_CONSIDERED)

    ends, parts = tracklet_ends(tracklets), []
    for sources in np.array_split(np.arange(len(tracklets)), 1 + len(tracklets) // TRACKLETS_AT_ONCE):
        source = np.repeat(sources, counts[sources])
        target = by_beginning[soonest[source] + _rank_within(source)]
        same_shot = tracklets.last_shot[source] == tracklets.first_shot[target]
        source, target = source[same_shot], target[same_shot]
        gap, motion = (began[target] - ended[source]).clip(0), motion_error(*ends, source, target)
        order = np.lexsort((motion_cost(motion, gap), source))
        order = order[_rank_within(source) < MOST_CANDIDATES]
        parts.append((source[order], target[order], gap[order], motion[order]))
    return Candidates(len(tracklets), *map(np.concatenate, zip(*parts, strict=True)))


def forgiven_motion(motion: np.ndarray, gap: np.ndarray) -> np.ndarray:
    """The motion error, against what a true link usually misses by after this gap."""
    return motion / (0.25 + 1.5 * gap)


def motion_cost(motion: np.ndarray, gap: np.ndarray) -> np.ndarray:
    """What a link pays, on motion alone, for its error and for the gap itself."""
    return 0.5 * forgiven_motion(motion, gap) + 0.5 * gap


def add_links(graph: FactorGraph, candidates: Candidates, similarity: Any, end_score: float = 0.0) -> None:
    """Add the block "link", its unary scores lambda_1 M_ij (Eq. 3), and psi_p1 (Eq. 5).

    ``similarity`` has one score for each candidate, and may be a formula of parameters. ``end_score`` is
    lambda_1 xi, the score for ending a track.
    """
    link = graph.variables("link", candidates.size, candidates.state_counts)
    if not len(candidates):
        return
    candidate_of = np.zeros((candidates.size, link.states.max()), dtype=np.int64)
    candidate_of[candidates.source, candidates.state] = np.arange(len(candidates))
    is_end = np.arange(link.states.max()) == 0
    similarity = similarity if isinstance(similarity, Formula) else np.asarray(similarity)
    graph.add(Unary(link, similarity[candidate_of] * ~is_end + end_score * is_end, name="link similarity"))
    graph.add(
        Cardinality(
            link[candidates.source], candidates.state, groups=candidates.target, at_most=1, name="psi_p1"
        )
    )


def add_coupling(graph: FactorGraph, candidates: Candidates, penalty: Any) -> None:
    """Add psi_p3 (Eq. 7): a link between different labels of the block "y" costs ``penalty``."""
    if len(candidates):
        gates = graph["link"][candidates.source]
        graph.add(
            GatedPotts(
                graph["y"],
                candidates.pairs,
                gates=gates,
                open_states=candidates.state,
                disagreement=-penalty,
                name="psi_p3",
            )
        )


def tracks_of(successors: np.ndarray) -> np.ndarray:
    """Each tracklet's track number: the links, closed transitively."""
    source = np.flatnonzero(successors != END)
    return components(len(successors), np.column_stack([source, successors[source]]))


def components(size: int, pairs: np.ndarray) -> np.ndarray:
    """A group number for each of ``size`` items, shared by those that ``pairs`` connect."""
    joined = coo_array((np.ones(len(pairs)), pairs.T), shape=(size, size))
    return connected_components(joined, directed=False)[1].astype(np.int64)


def _rank_within(sorted_keys: np.ndarray) -> np.ndarray:
    return np.arange(len(sorted_keys)) - np.searchsorted(sorted_keys, sorted_keys)
