"""How sure the evidence is of each tracklet's person and link.

Mistakes come in groups: all of someone's profiles may be filed under another person, or be a person of their
own. So each person is taken apart again by average linkage. Each part, and each whole person, chooses between
staying, joining another person and being someone new. The chances are the softmax of its mean log odds, which
is the very choice that the weights were learned on. A tracklet is as sure as the least sure group that
holds it, since nested groups repeat much the same mistake.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import softmax

from chmrf_pgm.graph.assignments import flatten
from chmrf_pgm.graph.factor_graph import FactorGraph
from chmrf_pgm.inference.local.chain import Chain
from chmrf_pgm.inference.problem import Problem
from chmrf_pgm.models.joint.evidence import LINK_UNIT
from chmrf_pgm.models.joint.model import CLEAR, Model, Ties
from chmrf_pgm.models.joint.start import NOBODY, agglomerate, contracted
from chmrf_pgm.models.review.hints import CERTAINTY
from chmrf_pgm.models.solution import Solution
from chmrf_pgm.support.ragged import owners, starts_of

RIVALS = 6
# The weights are learned on close calls, and are timid about the rest. On films, odds come true squared.
SHARPNESS = 2.0


@dataclass(frozen=True, eq=False)
class Doubt:
    """What `measure_doubt` finds.

    Attributes:
        person: For each tracklet, the probability that its person is right.
        link: The same for its successor.
        hold: For each tracklet, how strongly the rest of its person attracts it.
        members: A row for each group, and a column for each tracklet.
        is_whole: Whether each group is a whole person.
        leaves: The chance that each group is misplaced.
        rivals: The other people whom each group is likeliest to be, or -1.
        chances: The chance of each of those.
    """

    person: np.ndarray
    link: np.ndarray
    hold: np.ndarray
    members: csr_array
    is_whole: np.ndarray
    leaves: np.ndarray
    rivals: np.ndarray
    chances: np.ndarray


def chain_at(graph: FactorGraph, assignment: dict[str, np.ndarray]) -> Chain:
    return Problem(graph, rng=np.random.default_rng(0)).chain(flatten(graph.flat.blocks, assignment))


def measure_doubt(solution: Solution, model: Model, people: np.ndarray, is_bounded: bool) -> Doubt:
    """``is_bounded`` says that a given number of people is used up, so that there is no room for more."""
    ties, faces, size = model.ties(), model.linking.tracklets.lengths, len(people)
    ties = ties._replace(score=ties.score - solution.level * ties.unit)
    # Each of those left as nobody is a group apart, which no one else can join.
    count = int(people.max(initial=0)) + 1
    cluster = np.where(people == NOBODY, count + np.arange(size), people)
    inside = np.equal(*cluster[ties.pairs].T)
    members, internal, is_whole = _groups(
        contracted(Ties(*(c[inside] for c in ties)), np.arange(size)), cluster, faces
    )
    own = cluster[members.indices[members.indptr[:-1]]]
    mass = (members @ model.mass).clip(1.0)

    # A group's ties to each person, less those to itself. Their score over their unit is the mean log odds.
    # Scores and units go through the same sums, as the two parts of complex numbers.
    ends, others = np.concatenate([ties.pairs, ties.pairs[:, ::-1]]).T
    both = np.tile(ties.score + 1j * ties.unit, 2)
    pulls = csr_array((both, (ends, cluster[others].clip(max=count))), (size, count + 1))[:, :count]
    hold = csr_array((both * np.tile(inside, 2), (ends, np.zeros_like(ends))), (size, 1)).toarray()[:, 0]
    stay = _mean_odds(members @ hold - 2 * internal, mass)
    pulls = members @ pulls
    # Two people whose looks were hardly compared are far apart, and not at even odds.
    pulls.data = _mean_odds(pulls.data, mass[owners(pulls.indptr)], unmeasured=-CLEAR)
    rivals, scores = _best_rivals(pulls, own, members @ faces, np.bincount(cluster, faces), is_whole)
    alone = np.where(is_bounded & (own < count), -CLEAR, 0.0)
    stay, new = np.where(is_whole, 0.0, stay), np.where(is_whole, -np.inf, alone)
    if solution.own_graph is not None:
        wishes = members @ _users_wishes(solution, people, count, model) / mass[:, None]
        scores, new = scores + np.take_along_axis(wishes, rivals, axis=1), new + wishes[:, count]

    odds = np.column_stack([stay, new, scores])
    # What beats the answer was passed over for a reason, such as the number of people, so it is at most even.
    chances = softmax(SHARPNESS * np.minimum(odds, odds[:, :1]), axis=1)
    leaves = chances[:, 1:].sum(axis=1)  # One less the chance of staying would round a tiny chance to 0.
    person = _sure_of_each(members, leaves, is_whole, cluster, list(model.knowledge.names))
    if solution.name_chances:
        hinted = people[list(model.knowledge.names)]
        person *= [1.0 if one in hinted else solution.name_chances.get(one, 1.0) for one in people.tolist()]
    person[~model.is_judged & (people == NOBODY)] = 0.0
    person[model.knowledge.told] = 1.0
    link = _link_probabilities(solution)
    return Doubt(person, link, hold.real, members, is_whole, leaves, rivals, chances[:, 2:])


def _mean_odds(sums: np.ndarray, mass: np.ndarray, unmeasured: float = 0.0) -> np.ndarray:
    """Links, overlaps and hints have no unit of their own. Where they stand alone, the group's mass is it."""
    is_measured = sums.imag > 0.01 * mass
    return sums.real / np.where(is_measured, sums.imag, mass) + unmeasured * ~is_measured


def _groups(ties: Ties, cluster: np.ndarray, faces: np.ndarray) -> tuple[csr_array, np.ndarray, np.ndarray]:
    """The lesser side of each merge, and each whole cluster: members, inner ties, and which are whole."""
    members = [[tracklet] for tracklet in range(len(cluster))]
    inner, weight = [0j] * len(cluster), faces.tolist()
    groups, scores = [], []

    def merge(kept: int, gone: int, score: complex) -> None:
        lesser, greater = (gone, kept) if weight[gone] <= weight[kept] else (kept, gone)
        groups.append(members[lesser])
        scores.append(inner[lesser])
        members[greater].extend(members[lesser])
        members[kept], members[gone] = members[greater], []
        inner[kept], weight[kept] = inner[kept] + inner[gone] + score, weight[kept] + weight[gone]

    merges, heights, units = agglomerate(len(cluster), ties)
    for (kept, gone), score in zip(merges.tolist(), ((heights + 1j) * units).tolist(), strict=True):
        merge(kept, gone, score)
    # Pieces of one person that no tie connects.
    root_of: dict[int, int] = {}
    for root, name in enumerate(cluster.tolist()):
        if members[root] and root_of.setdefault(name, root) != root:
            merge(root_of[name], root, 0j)
    is_whole = np.arange(len(groups) + len(root_of)) >= len(groups)
    groups += [members[root] for root in root_of.values()]
    scores += [inner[root] for root in root_of.values()]
    starts = starts_of(np.array([len(group) for group in groups]))
    matrix = csr_array((np.ones(starts[-1]), np.concatenate(groups), starts), (len(groups), len(cluster)))
    return matrix, np.array(scores), is_whole


def _best_rivals(
    pulls: csr_array,
    own: np.ndarray,
    faces: np.ndarray,
    sizes: np.ndarray,
    is_whole: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each group's best other people, and its score for each. A person who joins a lesser one stays right."""
    group, person, score = owners(pulls.indptr), pulls.indices, pulls.data
    kept = (person != own[group]) & (~is_whole[group] | (sizes[person] >= faces[group]))
    order = np.flatnonzero(kept & (score > -5 * CLEAR))
    order = order[np.lexsort((-score[order], group[order]))]
    rank = np.arange(len(order)) - np.searchsorted(group[order], group[order])
    order, rank = order[rank < RIVALS], rank[rank < RIVALS]
    rivals, scores = np.full((len(own), RIVALS), NOBODY), np.full((len(own), RIVALS), -np.inf)
    rivals[group[order], rank], scores[group[order], rank] = person[order], score[order]
    return rivals, scores


def _sure_of_each(
    members: csr_array, leaves: np.ndarray, is_whole: np.ndarray, cluster: np.ndarray, named: list[int]
) -> np.ndarray:
    """The chance that no group takes a tracklet away, or takes its person's name away from it."""
    group, risk = owners(members.indptr), np.zeros(len(cluster))
    has_name = members[:, named].sum(axis=1) > 0
    np.maximum.at(risk, members.indices, (leaves * ~has_name)[group])
    # A group with the named tracklet keeps the name wherever it goes. Those left behind are misnamed.
    for bearer in np.flatnonzero(has_name & ~is_whole):
        inside = members.indices[members.indptr[bearer] : members.indptr[bearer + 1]]
        behind = np.setdiff1d(np.flatnonzero(cluster == cluster[inside[0]]), inside)
        risk[behind] = np.maximum(risk[behind], leaves[bearer])
    return 1 - risk.clip(0, 1)


def _users_wishes(solution: Solution, people: np.ndarray, count: int, model: Model) -> np.ndarray:
    """What a user's factors gain if one tracklet moves to each person, or (last) to any other label."""
    assert solution.own_graph is not None
    own = solution.own_graph.with_params(
        {n: v for n, v in solution.graph.params.items() if n in solution.own_graph.params}
    )
    labels, states = solution.assignment["y"], int(own["y"].states[0])
    scores = [
        chain_at(graph, {name: solution.assignment[name] for name in graph.blocks}).all_local_scores()
        for graph in (solution.graph, own)
    ]
    with_theirs, without = (
        side[: len(labels) * states].reshape(-1, states).clip(-CERTAINTY) for side in scores
    )
    gains = with_theirs - without
    gains -= gains[np.arange(len(labels)), labels, None]
    label_of = np.zeros(count, np.int64)
    label_of[people[people != NOBODY]] = labels[people != NOBODY]
    elsewhere = np.where(np.arange(states) == labels[:, None], -CERTAINTY, gains).max(axis=1)
    return np.column_stack([gains[:, label_of], elsewhere]) / max(model.weights["beta"], 1e-6)


def _link_probabilities(solution: Solution) -> np.ndarray:
    """Each link against its tracklet's other choices, with the labels and the other links as they are."""
    graph, states = solution.graph, solution.assignment
    if not len(solution.candidates):
        return np.ones(len(states["link"]))
    chain = chain_at(graph.condition({name: states[name] for name in states if name != "link"}), states)
    problem, link = chain.problem, graph["link"].ids
    # The graph weighs links against labels. Among themselves, they count by their log odds.
    in_log_odds = LINK_UNIT / max(graph.params.get("link", 1.0), 1e-6)
    scores = chain.all_local_scores()
    with np.errstate(invalid="ignore"):
        gains = np.nan_to_num(scores - scores[problem.offsets[:-1] + chain.position.state][problem.owner])
    return 1 / np.bincount(problem.owner, np.exp(gains.clip(-1e6, 0) * in_log_odds))[link].clip(1)
