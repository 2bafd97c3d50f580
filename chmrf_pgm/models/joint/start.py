"""The first labels, and with them the number of people, which is chosen outside the graph."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from chmrf_pgm.models.hints import Knowledge
from chmrf_pgm.models.joint.agglomeration import Dendrogram, agglomerate
from chmrf_pgm.models.joint.evidence import Evidence
from chmrf_pgm.models.joint.resemblance import Resemblance, Scale
from chmrf_pgm.models.weights import Weights

NOBODY = -1
# Large but finite: a mirror or a poster shows one person twice, and K labels may be too few for the overlaps.
OVERLAP_PENALTY = 1e3
# A given number of people is an upper bound. Merges below it need this much evidence, unless the evidence's
# own count is at least `AGREEMENT` of it. Only a hint reaches `CERTAIN`.
CLEARLY_SAME = 1.5
CERTAIN = 50.0
AGREEMENT = 0.88
CLEAR_CUT = 0.6
# Limits on the level, so that a merge which overlaps forbid, or a hint demands, does not set it.
LOWEST_LEVEL = -3.0
LEVEL_ROOM = 2.0


@dataclass(frozen=True, eq=False)
class Start:
    """Where the search begins.

    Attributes:
        people: A person for each tracklet, numbered in order of appearance, or `NOBODY`.
        choice: How close the next choices for the number of people were.
        level: The evidence at which merging stopped.
    """

    people: np.ndarray
    choice: dict[str, Any] = field(default_factory=dict)
    level: float = 0.0


def first_people(
    evidence: Evidence,
    knowledge: Knowledge,
    n_people: int | None,
    weights: Weights,
    nobody_scores: np.ndarray | None,
    rng: np.random.Generator,
) -> Start:
    tracks, candidates = evidence.tracks, evidence.candidates
    made = evidence.successors[candidates.source] == candidates.target
    overlaps = evidence.tracklets.overlaps
    ties = tracks[np.concatenate([candidates.pairs[made], overlaps, knowledge.pairs])]
    link_scores = np.minimum(weights.link * evidence.gains[made], weights.coupling)
    scores = np.concatenate([link_scores, np.full(len(overlaps), -OVERLAP_PENALTY), knowledge.scores])
    scores /= max(weights.beta, 1e-3)

    def merge(kept: np.ndarray) -> Dendrogram:
        assert evidence.looks is not None
        renumber, among = np.cumsum(kept) - 1, kept[ties].all(axis=1)
        resemblance = _among(evidence.looks.resemblance, kept)
        return agglomerate(resemblance, evidence.reliability[kept], renumber[ties[among]], scores[among], rng)

    real = np.ones(len(evidence.reliability), dtype=bool)
    if evidence.looks is None:
        groups = components(len(real), tracks[knowledge.same])
    else:
        tree = merge(real)
        groups = tree.cut(tree.count_above(0.0))
    if nobody_scores is not None:
        # False detections must not use up the people's labels, so they are set aside first.
        real = (np.bincount(groups[tracks], nobody_scores) <= 0)[groups]
    if evidence.looks is None or not real.any():
        return Start(by_appearance(np.where(real, groups, NOBODY)[tracks], evidence.tracklets.first_frame))

    tree = tree if real.all() else merge(real)
    count = _how_many(tree, n_people, evidence.looks.resemblance.scale)
    groups = np.full(len(real), NOBODY)
    groups[real] = tree.cut(count)
    # The graph must agree with that choice: evidence is counted from between the last merge and the next.
    made = len(tree.merges) + 1 - count
    around = np.concatenate([[np.inf], tree.evidence, [-np.inf]])[[made + 1, made]]
    level = (
        0.0
        if n_people is None
        else float(np.clip(around, LOWEST_LEVEL, max(around[0], 0.0) + LEVEL_ROOM).mean())
    )
    return Start(
        by_appearance(groups[tracks], evidence.tracklets.first_frame), _next_choices(tree, count), level
    )


def _how_many(tree: Dendrogram, n_people: int | None, scale: Scale) -> int:
    """The evidence's own count, within the bound. A bound is usually exact, so it is not lightly left."""
    own = tree.count_above(0.0)
    if n_people is None or AGREEMENT * n_people <= own <= n_people:
        return own
    # The bound is plainly loose if it leaves room to spare, and every merge is about as good as a track's
    # own.
    is_clear_cut = tree.count_above(CLEAR_CUT * scale.evidence_within_a_track) == own
    if is_clear_cut and own + 2 <= n_people:
        return own
    # Where too few overlaps show how alike strangers can be, only a hint is surer than the number given.
    return min(n_people, tree.count_above(CLEARLY_SAME if scale.is_measured else CERTAIN))


def components(size: int, pairs: np.ndarray) -> np.ndarray:
    return connected_components(coo_array((np.ones(len(pairs)), pairs.T), (size, size)), directed=False)[1]


def by_appearance(people: np.ndarray, first_frame: np.ndarray) -> np.ndarray:
    """The same grouping, numbered from 0 in order of first appearance."""
    in_order = people[np.argsort(first_frame, kind="stable")]
    labels, first = np.unique(in_order[in_order != NOBODY], return_index=True)
    numbers = np.full(people.max(initial=0) + 2, NOBODY)
    numbers[labels[np.argsort(first)]] = np.arange(len(labels))
    return numbers[people]


def _among(resemblance: Resemblance, kept: np.ndarray) -> Resemblance:
    both = kept[resemblance.pairs].all(axis=1)
    pairs = (np.cumsum(kept) - 1)[resemblance.pairs[both]]
    return replace(
        resemblance, pairs=pairs, evidence=resemblance.evidence[both], centres=resemblance.centres[kept]
    )


def _next_choices(tree: Dendrogram, count: int) -> dict[str, Any]:
    """How much evidence speaks against one person fewer, and against one more. Near 0 it was a close call."""
    made = len(tree.merges) + 1 - count
    margins = {}
    if made < len(tree.merges):
        margins[count - 1] = -tree.evidence[made]
    if made > 0:
        margins[count + 1] = tree.evidence[made - 1]
    return {"next_choices": [{"people": k, "margin": round(float(m), 3)} for k, m in margins.items()]}
