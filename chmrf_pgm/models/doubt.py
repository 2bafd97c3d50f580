"""How sure the graph is of each label and link.

Sampling the posterior would mix slowly and swap labels. Instead the answer is weighed against its neighbours: the
assignments that one group move reaches. Each has odds exp(gain / T) against the answer, and a variable's
probability is the answer's share among those that change it. No label is ever renamed, so none can switch.
"""

from dataclasses import dataclass

import numpy as np

from chmrf_pgm.graph.assignments import flatten
from chmrf_pgm.inference.chain import Chain
from chmrf_pgm.inference.group_moves import label_edges
from chmrf_pgm.inference.problem import Problem
from chmrf_pgm.models.alternatives import Alternatives, alternatives
from chmrf_pgm.models.solution import Solution
from chmrf_pgm.tracks.tracklets import Tracklets

# The many edges of a group repeat much the same evidence, so T grows as the root of their total weight.
TEMPERATURE = 0.5
POWER = 0.5
LINK_TEMPERATURE = 1.0
# Edges this strong are constraints, and no noisy evidence.
CONSTRAINT = 100.0
MOST_ODDS = 1.0
SOMEONE_ELSE = -1


@dataclass(frozen=True, eq=False)
class Suspect:
    """Tracklets that may belong to another label, or to `SOMEONE_ELSE` who has none."""

    members: np.ndarray
    label: int
    odds: float


@dataclass(frozen=True, eq=False)
class Doubt:
    """Attributes:
    person: For each tracklet, the probability that its person is right.
    link: The same for its successor.
    suspects: The likeliest mistakes.
    labels: The graph's state for each tracklet.
    """

    person: np.ndarray
    link: np.ndarray
    suspects: list[Suspect]
    labels: np.ndarray


def chain_at(solution: Solution, seed: int) -> Chain:
    problem = Problem(solution.graph, rng=np.random.default_rng(seed))
    return problem.chain(flatten(solution.graph._blocks, solution.assignment))


def measure_doubt(solution: Solution, tracklets: Tracklets, seed: int) -> Doubt:
    labels = solution.assignment["y"]
    if not len(labels):
        return Doubt(np.empty(0), np.empty(0), [], labels)
    chain = chain_at(solution, seed)
    problem, state = chain.problem, chain.position.state
    y, link = solution.graph["y"].ids, solution.graph["link"].ids
    faces = np.zeros(problem.size)
    faces[y] = tracklets.lengths

    # Each link variable on its own, with the labels as they are.
    local = chain.all_local_scores()
    gains = local - local[problem.offsets[:-1] + state][problem.owner]
    link_odds = np.bincount(problem.owner, _odds(gains / LINK_TEMPERATURE))[link] - 1

    person_odds, suspects = np.zeros(problem.size), []
    levels = alternatives(chain)
    for level in levels:
        group, label, odds, move_odds = _weigh(level, chain, faces, solution)
        groups = level.groups
        person_odds[groups.members] += np.bincount(group, odds, len(groups.start))[
            groups.group_of[groups.members]
        ]
        moves, changed = np.unique(level.changed, axis=0).T
        link_odds += np.bincount(changed, move_odds[moves], problem.size)[link]
        for at in np.argsort(-odds * np.add.reduceat(faces[groups.members], groups.start[:-1])[group])[:200]:
            members = groups.members[groups.start[group[at]] : groups.start[group[at] + 1]]
            suspects.append(Suspect(members[faces[members] > 0] - y[0], int(label[at]), float(odds[at])))

    # A tracklet that no pairwise factor touches is in no group, and has only its own scores.
    alone = levels[0].groups.group_of < 0 if levels else np.ones(problem.size, dtype=bool)
    in_use = np.isin(np.arange(len(gains)) - problem.offsets[problem.owner], labels)
    person_odds[alone] = (np.bincount(problem.owner, _odds(gains) * in_use) - 1)[alone]
    return Doubt(1 / (1 + person_odds[y]), 1 / (1 + link_odds.clip(0)), suspects, labels)


def _odds(log_odds: np.ndarray) -> np.ndarray:
    """An alternative that beats the answer was passed over for a reason, such as the number of people."""
    return np.exp(np.minimum(log_odds, np.log(MOST_ODDS)))


def _weigh(
    level: Alternatives, chain: Chain, faces: np.ndarray, solution: Solution
) -> tuple[np.ndarray, ...]:
    """The group, label and odds of each way for this level's groups to be wrong; and the odds of each move."""
    groups, state = level.groups, chain.position.state
    count = len(groups.start) - 1
    own = state[groups.members[groups.start[:-1]]]
    size = np.add.reduceat(faces[groups.members], groups.start[:-1])
    label_size = np.bincount(state[groups.members], faces[groups.members], len(chain.scratch))
    hold, weight = _ties(level, chain, solution)
    temperature = TEMPERATURE * (1 + weight) ** POWER
    move_odds = _odds(level.gain / temperature[level.group])

    # Leaving for a person who has no label loses the ties to the rest of its own.
    leaving = groups.fresh[size[groups.fresh] < label_size[own[groups.fresh]]]
    group = np.concatenate([level.group, leaving])
    label = np.concatenate([level.label, np.full(len(leaving), SOMEONE_ELSE)])
    odds = np.concatenate(
        [move_odds * (label_size[level.label] > 0), _odds(-hold[leaving] / temperature[leaving])]
    )

    # A name goes with the majority. So a group is misnamed only if it is outnumbered where it is or where it goes;
    # otherwise the same split or merge is counted from its other side.
    rest = label_size[own[group]] - size[group]
    others = np.maximum(rest, np.where(label == SOMEONE_ELSE, 0, label_size[label]))
    wrong = (size[group] <= others) & (group < count)
    return group[wrong], label[wrong], odds[wrong], move_odds * (label_size[level.label] > 0)


def _ties(level: Alternatives, chain: Chain, solution: Solution) -> tuple[np.ndarray, np.ndarray]:
    """For each group: the net score that holds it to the rest of its label, and the total weight of its evidence."""
    graph, state, groups = chain.adjacency, chain.position.state, level.groups
    edges, weights = label_edges(graph, state)
    # A link that would cross labels is dropped if that is cheaper than paying psi_p3.
    gated = graph.gated.terms[state[graph.gated.terms[:, 0]] == graph.gated.terms[:, 3]]
    first = graph.offsets[gated[:, 0]]
    links = slice(len(weights) - len(gated), len(weights))
    weights[links] = np.minimum(weights[links], graph.unary[first + gated[:, 3]] - graph.unary[first])

    ends = groups.group_of[edges]
    crossing = (ends[:, 0] != ends[:, 1]) & np.equal(*state[edges].T) & (weights > -CONSTRAINT)
    evidence = np.where(np.abs(weights) < CONSTRAINT, np.abs(weights), 0.0)
    ends, count = ends[crossing].ravel(), len(groups.start) - 1
    return np.bincount(ends, weights[crossing].repeat(2), count), np.bincount(
        ends, evidence[crossing].repeat(2), count
    )
