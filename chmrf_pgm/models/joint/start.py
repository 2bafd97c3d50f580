"""First labels, by average linkage on the graph's own ties, and how many labels the graph needs.

Groups are merged for as long as that raises the score. A given number of people then moves the point at which
merging stops, or sets the least groups aside as extras.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from chmrf_pgm.inference.moves.coarsening import merged_edges
from chmrf_pgm.models.joint.model import CLEAR, Model, Ties
from chmrf_pgm.models.links import components
from chmrf_pgm.models.review.hints import CERTAINTY
from chmrf_pgm.support.kernels import kernel

NOBODY = -1
FLICKER_SECONDS = 0.3


@dataclass(frozen=True, eq=False)
class Start:
    """Where the search begins.

    Attributes:
        groups: A number for each tracklet.
        is_extra: Whether each tracklet is set aside as nobody.
        level: The log odds at which merging stopped.
        heights: The mean log odds of every merge, made or not, best first.
        size: How many groups there were before any merge.
    """

    groups: np.ndarray
    is_extra: np.ndarray
    level: float
    heights: np.ndarray
    size: int

    def choices(self, count: int) -> dict[str, Any]:
        """The log odds against one person fewer than ``count``, and one more. Near 0 it was a close call."""
        # The merge that leaves k people is number size - k - 1.
        margins = [(count - 1, -1, self.size - count), (count + 1, 1, self.size - count - 1)]
        return {
            "people_by_evidence": self.size - int((self.heights > 0).sum()),
            "next_choices": [
                {"people": people, "margin": round(sign * float(self.heights[merge].clip(-99, 99)), 3)}
                for people, sign, merge in margins
                if 0 <= merge < len(self.heights)
            ],
        }


def first_labels(model: Model, ties: Ties, n_people: int | None, cost: np.ndarray) -> Start:
    """``cost`` is what each tracklet pays for being nobody."""
    judged = model.is_judged
    node = np.unique(model.evidence.tracks[judged], return_inverse=True)[1] if model.evidence else None
    if node is None:
        node = np.arange(judged.sum())
    size, of_tracklet = int(node.max(initial=-1)) + 1, np.full(len(judged), -1)
    of_tracklet[judged] = node
    among = contracted(ties, of_tracklet)
    merges, heights, _ = agglomerate(size, among)
    order = np.argsort(-heights, kind="stable")
    merges, heights = merges[order], heights[order]

    made, level = int((heights > 0).sum()), 0.0
    # A given number is usually exact, so merges are undone to reach it, unless it is plainly too high.
    wanted = size - n_people if model.evidence and n_people is not None else made
    is_plausible = size - wanted <= 2 * (size - made)
    if 0 <= wanted < made and heights[wanted] < (2 * CLEAR if is_plausible else CLEAR / 2):
        made = wanted
        level = float(np.append(np.inf, heights)[made : made + 2].clip(max=heights[made] + 2).mean())
    groups = components(size, merges[:made])
    price = np.bincount(groups[node], cost[judged], groups.max(initial=-1) + 1)
    is_extra = price < 0
    if model.evidence and n_people is not None:
        groups, is_extra = _fewer(among, groups, np.bincount(node, model.mass[judged]), price, n_people)

    labels, aside = np.zeros(len(judged), np.int64), np.zeros(len(judged), bool)
    labels[judged], aside[judged] = groups[node], is_extra[groups[node]]
    _follow_ties(labels, aside, judged, ties)
    labels[model.knowledge.nobody], aside[model.knowledge.nobody] = labels.max() + 1, True
    return Start(labels, aside, level, heights, size)


def cost_of_nobody(model: Model, n_people: int | None, nobody: bool | None) -> np.ndarray:
    """What each tracklet pays for being nobody, in units of beta. It is negative for a false detection."""
    tracklets, knowledge = model.linking.tracklets, model.knowledge
    odds = np.full(len(tracklets), np.inf)
    if model.evidence and n_people is not None and nobody is not False:
        odds[:] = CLEAR  # An extra is clearly unlike each of the cast.
    if nobody:
        # False detections flicker, and the detector is less sure of them than of most faces.
        real = np.log2(tracklets.lengths / tracklets.fps / FLICKER_SECONDS)
        if (score := tracklets.confidence) is not None:
            usual = np.bincount(tracklets.index, score) / tracklets.lengths - np.median(score)
            real += (1 + usual / (score.std() or 1.0)).clip(-2, 1)
        odds = np.where(real < 0, real, np.minimum(odds, CLEAR + real))
    cost = np.minimum(odds * model.mass.clip(1e-3), CERTAINTY / 100)
    cost[list(knowledge.names)], cost[knowledge.nobody] = CERTAINTY, -2 * CERTAINTY
    return cost


def contracted(ties: Ties, group: np.ndarray) -> Ties:
    """The ties between groups. What has the group -1 is left out."""
    ends = group[ties.pairs]
    kept = (ends[:, 0] != ends[:, 1]) & (ends[:, 0] >= 0) & (ends[:, 1] >= 0)
    ends, size = ends[kept], int(group.max(initial=0)) + 1
    keys, slot = np.unique(np.minimum(*ends.T) * size + np.maximum(*ends.T), return_inverse=True)
    sums = (np.bincount(slot, column[kept], len(keys)).astype(float) for column in ties[1:])
    return Ties(np.column_stack(np.divmod(keys, size)), *sums)


def agglomerate(size: int, ties: Ties) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Average linkage: each merge's two groups, its mean log odds and its unit, in the order made.

    A group is named by one of its members, and keeps the first name of the two.
    """
    return _nearest_neighbour_chain(size, np.ascontiguousarray(ties.pairs), ties.score, ties.unit)


@kernel
def _nearest_neighbour_chain(
    size: int, pairs: np.ndarray, scores: np.ndarray, units: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Go from each group to its best neighbour, until two are each other's best. Those can be merged at once.

    Each group has a linked list of its ties. Merging joins two lists, and reading one adds up its repeats.
    """
    other, score, unit = (
        np.empty(2 * len(pairs), np.int64),
        np.empty(2 * len(pairs)),
        np.empty(2 * len(pairs)),
    )
    starts = np.zeros(size + 1, np.int64)
    for node in pairs.ravel():
        starts[node + 1] += 1
    starts = np.cumsum(starts)
    head, tail, following = starts[:-1].copy(), starts[:-1] - 1, np.arange(1, len(other) + 1)
    for tie in range(len(pairs)):
        for side in range(2):
            tail[pairs[tie, side]] += 1
            entry = tail[pairs[tie, side]]
            other[entry], score[entry], unit[entry] = pairs[tie, 1 - side], scores[tie], units[tie]
    for node in range(size):
        if tail[node] < head[node]:
            head[node] = -1
        else:
            following[tail[node]] = -1

    parent, entry_of, chain = np.arange(size), np.full(size, -1), np.empty(size + 1, np.int64)
    merges, heights, weights = np.empty((size, 2), np.int64), np.empty(size), np.empty(size)
    count = length = seed = 0
    while length or seed < size:
        if not length:
            if parent[seed] != seed or head[seed] < 0:
                seed += 1
                continue
            chain[0], length = seed, 1
        group = chain[length - 1]
        entry, last = head[group], -1
        head[group] = -1
        while entry >= 0:
            root, after = other[entry], following[entry]
            while parent[root] != root:
                parent[root] = parent[parent[root]]
                root = parent[root]
            if root != group and entry_of[root] >= 0:
                score[entry_of[root]] += score[entry]
                unit[entry_of[root]] += unit[entry]
            elif root != group:
                other[entry], entry_of[root], following[entry] = root, entry, -1
                if last < 0:
                    head[group] = entry
                else:
                    following[last] = entry
                last = entry
            entry = after
        tail[group] = last

        # The group that we came from wins a tie, or the chain could go round in a circle.
        came_from = entry_of[chain[length - 2]] if length > 1 else -1
        best, entry = came_from, head[group]
        height = score[best] / unit[best] if best >= 0 else -np.inf
        height += 1e-9 * (1 + abs(height)) if best >= 0 else 0.0
        while entry >= 0:
            entry_of[other[entry]] = -1
            if score[entry] / unit[entry] > height:
                best, height = entry, score[entry] / unit[entry]
            entry = following[entry]
        if best < 0:
            length -= 1
        elif best != came_from:
            chain[length] = other[best]
            length += 1
        else:
            kept = other[best]
            merges[count, 0], merges[count, 1] = kept, group
            heights[count], weights[count] = score[best] / unit[best], unit[best]
            following[tail[kept]], tail[kept], parent[group] = head[group], tail[group], kept
            count, length = count + 1, length - 2
    return merges[:count], heights[:count], weights[:count]


def _fewer(
    ties: Ties, groups: np.ndarray, mass: np.ndarray, price: np.ndarray, n_people: int
) -> tuple[np.ndarray, np.ndarray]:
    """Merge groups or set them aside, whichever loses the least, until ``n_people`` are left."""
    ties, mass, price = contracted(ties, groups), np.bincount(groups, mass), price.copy()
    is_extra, into = price < 0, np.arange(len(price))
    while (surplus := int((is_cast := ~is_extra & (into == np.arange(len(into)))).sum()) - n_people) > 0:
        pairs, score, unit = contracted(ties, np.where(is_extra[into], -1, into))
        # The lesser of two groups joins the greater, and loses its mass times -log P(they are one person).
        rank = np.argsort(np.argsort(mass, kind="stable"))
        lesser, greater = np.where((rank[pairs[:, :1]] < rank[pairs[:, 1:]]), pairs, pairs[:, ::-1]).T
        best, surprise = np.argsort(score / unit, kind="stable"), np.logaddexp(0, -score / unit)
        loss, target = CERTAINTY / 1e3 * mass, np.full(len(mass), np.argmax(np.where(is_cast, rank, -1)))
        loss[lesser[best]], target[lesser[best]] = (mass[lesser] * surprise)[best], greater[best]
        least = np.where(is_cast & (target != np.arange(len(mass))), np.minimum(loss, price), np.inf)
        for group in np.argsort(least, kind="stable")[: max(1, surplus // 8)]:
            if price[group] < loss[group] and price[group] < CERTAINTY / 100:
                is_extra[group] = True
            elif not is_extra[host := into[target[group]]]:
                into[into == group] = host
                mass[host], price[host] = mass[host] + mass[group], price[host] + price[group]
    return into[groups], is_extra


def _follow_ties(labels: np.ndarray, aside: np.ndarray, judged: np.ndarray, ties: Ties) -> None:
    """Give each tracklet that has no features the label of one that a link or a hint joins it to."""
    if judged.all() or not judged.any():
        return
    joined = components(len(labels), ties.pairs[(ties.score > 0) & ~judged[ties.pairs].all(axis=1)])
    guide = np.full(len(labels), np.argmax(judged & ~aside))
    guide[joined[judged]] = np.flatnonzero(judged)
    labels[~judged], aside[~judged] = labels[guide[joined[~judged]]], aside[guide[joined[~judged]]]


def colour(groups: np.ndarray, neighbours: np.ndarray, most: int | None) -> np.ndarray:
    """A label for each group that differs between neighbours, as far as ``most`` labels allow.

    With no features, or thousands of passers-by, a label for each person would make the graph as large as
    tracklets times tracklets. But factors compare only neighbours, so others can share a label.
    """
    count = groups.max(initial=-1) + 1
    edges, _ = merged_edges(groups[neighbours], np.ones(len(neighbours)), count)
    edges = edges[np.argsort(edges[:, 1], kind="stable")]
    colours = np.zeros(count, np.int64)
    for group, earlier in enumerate(np.split(edges[:, 0], np.searchsorted(edges[:, 1], np.arange(1, count)))):
        colours[group] = np.bincount(colours[earlier], minlength=len(earlier) + 1)[:most].argmin()
    return colours[groups]


def by_appearance(people: np.ndarray, first_frame: np.ndarray) -> np.ndarray:
    """The same grouping, numbered from 0 in order of first appearance."""
    in_order = people[np.argsort(first_frame, kind="stable")]
    labels, first = np.unique(in_order[in_order != NOBODY], return_index=True)
    numbers = np.full(people.max(initial=0) + 2, NOBODY)
    numbers[labels[np.argsort(first)]] = np.arange(len(labels))
    return numbers[people]
