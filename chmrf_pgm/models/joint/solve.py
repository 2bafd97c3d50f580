"""Algorithm 1 on the default graph: labels given links, links given labels, and the Gaussians given both."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.sparse import coo_array

from chmrf_pgm.factors.unary import Unary
from chmrf_pgm.graph.factor_graph import FactorGraph
from chmrf_pgm.inference.driver import Run, solve
from chmrf_pgm.inference.engine import Engine
from chmrf_pgm.inference.moves.block_ascent import BlockAscent
from chmrf_pgm.inference.moves.group_moves import GroupMoves
from chmrf_pgm.models.joint.evidence import Settings, measure_links, measure_people, sure_tracks
from chmrf_pgm.models.joint.gallery import Cast, find_cast
from chmrf_pgm.models.joint.model import Model, Ties
from chmrf_pgm.models.joint.scale import SEVERAL_PEOPLE
from chmrf_pgm.models.joint.start import NOBODY, Start, by_appearance, colour, cost_of_nobody, first_labels
from chmrf_pgm.models.links import END, components, tracks_of
from chmrf_pgm.models.review.hints import Knowledge
from chmrf_pgm.models.solution import Solution
from chmrf_pgm.support.progress import deferred_interrupt
from chmrf_pgm.tracks.tracklets import Tracklets

INITS = ("merge", "random")
MOST_ROUNDS = 8
# From average linkage there is little left to mend, so each loop of the search visits at most this many ties.
MOST_VISITS = 1_500_000
# Past this many people, labels are shared (see `colour`).
MOST_LABELS = 400
# From random labels, the weights of Eq. 4's pairwise terms rise through these multiples of their values.
# They end far above 1, so that an engine that samples settles on the best labels.
COOLING = np.geomspace(0.03, 16.0, 21)
STEPS_AT_EACH_TEMPERATURE = 6

States = Mapping[str, np.ndarray]


@dataclass(frozen=True, kw_only=True)
class JointOptions:
    n_people: int | None
    engine: Engine | None
    init: str
    nobody: bool | None
    tune: bool
    has_own_factors: bool
    gallery: Mapping[str, Any] | None


@dataclass(frozen=True, eq=False)
class Climb:
    graph: FactorGraph
    assignment: dict[str, np.ndarray]
    scores: list[float]
    converged: bool


def model_of(
    tracklets: Tracklets,
    settings: Settings,
    weights: Mapping[str, float],
    knowledge: Knowledge,
    earlier: Model | None = None,
) -> Model:
    """Measure the evidence, or take it from ``earlier`` as far as it still holds."""
    if earlier and (earlier.linking.tracklets is not tracklets or earlier.linking.settings != settings):
        earlier = None
    linking = earlier.linking if earlier else measure_links(tracklets, settings)
    if linking.faces is None:
        return Model(linking, None, weights, knowledge)
    tracks = sure_tracks(linking, weights, knowledge)
    if earlier and earlier.evidence and np.array_equal(earlier.evidence.tracks, tracks):
        return Model(linking, earlier.evidence, weights, knowledge)
    return Model(linking, measure_people(linking, tracks), weights, knowledge)


def fit_joint(
    model: Model,
    options: JointOptions,
    *,
    extend: Callable[[FactorGraph], None],
    rng: np.random.Generator,
    earlier: np.ndarray | None = None,
) -> Solution:
    """``earlier`` holds each tracklet's person in another answer, to try as a second start."""
    solution = _solve(model, options, extend, rng, earlier)
    if options.tune and model.evidence:
        from chmrf_pgm.models.joint.tuning import tuned

        # Twice, since the labels that the first tuning learns from were found with the untuned values.
        for _ in range(2):
            model = replace(model, weights={**model.weights, **tuned(model, solution.assignment["y"])})
            scores = solution.diagnostics["scores"]
            solution = _solve(model, options, extend, rng, earlier)
            solution.diagnostics["scores"][:0] = scores
    return solution


def _solve(
    model: Model,
    options: JointOptions,
    extend: Callable[[FactorGraph], None],
    rng: np.random.Generator,
    earlier: np.ndarray | None,
) -> Solution:
    n_people, ties = options.n_people, model.ties()
    cost = cost_of_nobody(model, n_people, options.nobody)
    start = first_labels(model, ties, n_people, cost)
    labels, cast, extras, is_shared = _labels_for(start, model, ties, options)
    weighted_cost = np.where(np.abs(cost) < 1e4, model.weights["beta"] * cost, cost)
    graph = model.graph(
        labels, cast + extras, level=start.level, extras=extras, cost=weighted_cost, gaussians=not is_shared
    )
    named = Cast({}, {}, np.zeros((len(labels), cast)))
    if options.gallery:
        named = find_cast(options.gallery, model, labels, cast)
        graph.add(Unary(graph["y"], np.pad(named.scores, ((0, 0), (0, extras))), name="gallery"))
    own_graph = graph.with_params() if options.has_own_factors else None
    extend(graph)

    trace: dict[str, list[float]] = {"seconds": [], "score": []}
    if options.init == "random":
        starts = [_annealed(graph, model, rng.integers(cast, size=len(labels)), options.engine, rng, trace)]
    else:
        starts = [_with_links(model, labels)]
    if earlier is not None and not is_shared and (warm := _in_labels(earlier, labels, cast)) is not None:
        starts.insert(0, _with_links(model, warm))
    is_near_the_top = options.init == "merge" and not options.has_own_factors
    passes = max(MOST_VISITS // (len(ties.pairs) + 1), 1) if is_near_the_top else MOST_VISITS
    best = max(
        (_climb(graph, model, states, options.engine, passes, rng) for states in starts),
        key=lambda climb: round(climb.scores[-1], 6),
    )

    y = best.assignment["y"]
    people = _people(model, ties, best.assignment, cast, is_shared, n_people)
    is_symmetric = not options.has_own_factors and not named.names
    if earlier is not None:
        people = _numbered_as(people, earlier, model.linking.tracklets, n_people)
    elif is_symmetric or is_shared:
        people = by_appearance(people, model.linking.tracklets.first_frame)
    person_of = {
        label: int(np.bincount(own).argmax())
        for label in named.names
        if len(own := people[(y == label) & (people >= 0)])
    }
    if is_symmetric and not is_shared and people.max() < cast:
        best = _relabelled(best, people, cast)

    diagnostics = {
        **start.choices(len(np.unique(people[people != NOBODY]))),
        "strangers_measured": not model.evidence or model.evidence.looks.scale.people >= SEVERAL_PEOPLE,
        "scores": [best.scores],
        **({"annealing": trace} if trace["score"] else {}),
        "converged": best.converged,
        "weights": {name: value for name, value in best.graph.params.items() if not np.ndim(value)},
    }
    return Solution(
        best.graph,
        best.assignment,
        model.candidates,
        diagnostics,
        people=people,
        names={person: named.names[label] for label, person in person_of.items()},
        name_chances={person: named.chances[label] for label, person in person_of.items()},
        level=start.level,
        own_graph=own_graph,
        model=model,
    )


def _labels_for(
    start: Start, model: Model, ties: Ties, options: JointOptions
) -> tuple[np.ndarray, int, int, bool]:
    """The first labels, how many are for the cast and for extras, and whether people share them."""
    n_people, aside, first_frame = options.n_people, start.is_extra, model.linking.tracklets.first_frame
    labels = np.empty(len(aside), np.int64)
    for side in (aside, ~aside):
        labels[side] = by_appearance(start.groups[side], first_frame[side])
    is_shared = not model.evidence or labels[~aside].max(initial=0) >= MOST_LABELS
    for side, most in ((aside, None), (~aside, n_people)):
        if side.any() and (is_shared or labels[side].max() >= MOST_LABELS):
            neighbours = np.concatenate([ties.pairs, model.candidates.pairs[model.link_odds > 0]])
            among = (np.cumsum(side) - 1)[neighbours[side[neighbours].all(axis=1)]]
            labels[side] = colour(labels[side], among, min(most or MOST_LABELS, MOST_LABELS))

    # Spare labels let the engine split people.
    used = int(labels[~aside].max(initial=-1)) + 1
    cast = used + 1 + used // 8 if n_people is None else min(n_people, max(used + 1, MOST_LABELS))
    extras = max(int(labels[aside].max(initial=-1)) + 1, int(bool(options.nobody)))
    return labels + cast * aside, cast, extras, is_shared


def _with_links(model: Model, labels: np.ndarray) -> States:
    """These labels, and the best links that stay within one."""
    candidates = model.candidates
    kept = model.made & (labels[candidates.source] == labels[candidates.target])
    links = np.zeros(len(labels), np.int64)
    links[candidates.source[kept]] = candidates.state[kept]
    return {"y": labels, "link": links}


def _fitted(graph: FactorGraph, model: Model, labels: np.ndarray) -> FactorGraph:
    if "means" not in graph.flat.params:
        return graph
    return graph.with_params(means=model.fitted_means(labels, int(graph["y"].states[0])))


def _climb(
    graph: FactorGraph,
    model: Model,
    states: States,
    engine: Engine | None,
    passes: int,
    rng: np.random.Generator,
) -> Climb:
    """Repeat Algorithm 1's steps until no label changes. None of them lowers the score."""
    # GroupMoves makes and breaks links as it relabels, so it is given both blocks. The links get Hungarian,
    # unless a user's factor spoils the assignment problem.
    engine = engine or GroupMoves(rounds=min(passes, GroupMoves.rounds))
    blocks = {("y", "link") if isinstance(engine, GroupMoves) else "y": engine, "link": None}
    ascent = BlockAscent(blocks, rounds=min(passes, BlockAscent.rounds))
    scores: list[float] = []
    with deferred_interrupt() as interrupt:
        for _ in range(min(passes, MOST_ROUNDS)):
            labels, graph = states["y"], _fitted(graph, model, states["y"])
            result = solve(graph, ascent, seed=rng, start=states)
            states = result.assignment or {}
            scores += result.trace["score"].tolist()
            if (converged := np.array_equal(labels, states["y"])) or interrupt.is_set():
                break
    return Climb(graph, dict(states), scores, converged and not interrupt.is_set())


def _annealed(
    graph: FactorGraph,
    model: Model,
    labels: np.ndarray,
    engine: Engine | None,
    rng: np.random.Generator,
    trace: dict[str, list[float]],
) -> States:
    """From these labels and no links, run the engine while the pairwise terms grow, as in section 4.2.

    At full strength, one variable at a time, the first clumps would freeze wherever they fell. Overlaps come
    last, or they would decide everything. ``trace`` gets the full graph's score as time passes.
    """
    states: States = {"y": labels, "link": np.zeros(len(labels), np.int64)}
    engine, full, result = engine or GroupMoves(), graph.params, None
    began = time.perf_counter()

    def look() -> FactorGraph:
        fitted = _fitted(graph, model, states["y"])
        trace["seconds"].append(time.perf_counter() - began)
        trace["score"].append(
            fitted.score(
                {name: np.zeros(len(block), int) for name, block in graph.blocks.items()} | dict(states)
            )
        )
        return fitted

    with deferred_interrupt() as interrupt:
        for multiple in COOLING[:: 5 if isinstance(engine, GroupMoves) else 1]:
            multiples = dict.fromkeys(("beta", "appearance", "coupling"), multiple)
            multiples["overlap"] = multiple * min(multiple, 1.0)
            cooled = look().with_params(
                {name: full[name] * multiples[name] for name in multiples.keys() & full}
            )
            run = Run(
                cooled.condition(link=states["link"]), engine, task="map", seed=rng, start=result or states
            )
            for _ in islice(run, STEPS_AT_EACH_TEMPERATURE):
                pass
            result = run.result()
            states = result.assignment or {}
            linking = solve(cooled.condition(y=states["y"]), BlockAscent(), seed=rng, start=states)
            states = linking.assignment or {}
            result = replace(result, assignment=dict(states))
            if interrupt.is_set():
                break
    look()
    return states


def _people(
    model: Model, ties: Ties, states: States, cast: int, is_shared: bool, n_people: int | None
) -> np.ndarray:
    """Each tracklet's person, or `NOBODY`, from the graph's states."""
    labels, successors = states["y"], model.candidates.successors(states["link"])
    people = np.where(labels < cast, labels, NOBODY)
    linked = np.flatnonzero(successors != END)
    links = np.column_stack([linked, successors[linked]])
    if is_shared and (n_people is None or model.evidence):
        # A person is the tracklets of one label that links or attraction hold together.
        pairs = np.concatenate([links, ties.pairs[ties.score > 0]])
        apart = components(len(labels), pairs[np.equal(*labels[pairs].T)])
        if n_people is None or len(np.unique(apart[people != NOBODY])) <= n_people:
            people = np.where(people == NOBODY, NOBODY, apart)
    return with_unknown(model, people, successors)


def with_unknown(model: Model, people: np.ndarray, successors: np.ndarray) -> np.ndarray:
    """A tracklet without features is somebody only by a link or a hint, and never someone who is in view."""
    if not model.evidence or not (blind := model.evidence.tracks < 0).any():
        return people
    overlaps, knowledge, tracks = model.linking.tracklets.overlaps, model.knowledge, tracks_of(successors)
    joined = components(len(people), tracks[knowledge.same])[tracks]
    is_known = np.isin(joined, joined[~blind])
    clashes = overlaps[np.equal(*people[overlaps].T) & is_known[overlaps].all(axis=1)]
    is_known[clashes[blind[clashes]]] = False
    is_known[knowledge.told] = is_known[knowledge.same] = True
    return np.where(is_known, people, NOBODY)


def _matched(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> dict[int, int]:
    """The one-to-one naming of ``first``'s people by ``second``'s under which the most agree."""
    both = (first != NOBODY) & (second != NOBODY)
    if not both.any():
        return {}
    (ours, row), (theirs, column) = (np.unique(side[both], return_inverse=True) for side in (first, second))
    shared = coo_array((weights[both], (row, column))).tocsr()
    if len(ours) * len(theirs) > 2**24:  # too many to match, so each of theirs goes to its largest part
        return dict(zip(ours[shared.argmax(axis=0)].tolist(), theirs.tolist(), strict=True))
    table = shared.toarray()
    pairs = zip(*linear_sum_assignment(table, maximize=True), strict=True)
    return {int(ours[i]): int(theirs[j]) for i, j in pairs if table[i, j]}


def _in_labels(earlier: np.ndarray, labels: np.ndarray, cast: int) -> np.ndarray | None:
    """An earlier answer in this graph's labels, or ``None`` if it has too many people."""
    people = np.unique(earlier[earlier != NOBODY]).tolist()
    if not 0 < len(people) <= cast:
        return None
    label_of = _matched(earlier, np.where(labels < cast, labels, NOBODY), np.ones(len(labels)))
    free = iter(sorted(set(range(cast)) - set(label_of.values())))
    numbers = np.array([label_of[person] if person in label_of else next(free) for person in people])
    return np.where(earlier == NOBODY, labels, numbers[np.searchsorted(people, earlier)])


def _numbered_as(
    people: np.ndarray, earlier: np.ndarray, tracklets: Tracklets, most: int | None
) -> np.ndarray:
    """People keep their earlier numbers. A new one gets a fresh number, if ``most`` leaves one."""
    people = by_appearance(people, tracklets.first_frame)
    number_of = _matched(people, earlier, tracklets.lengths.astype(float))
    fresh = range(earlier.max() + 1, earlier.max() + people.max() + 2)
    unused = sorted(set(range(min(most or 0, earlier.max() + 1))) - set(number_of.values()))
    free = iter(
        [*fresh[: max((most or 0) - fresh.start, 0)], *unused, *fresh[max((most or 0) - fresh.start, 0) :]]
    )
    numbers = [number_of[person] if person in number_of else next(free) for person in range(people.max() + 1)]
    return np.array([*numbers, NOBODY])[people]


def _relabelled(climb: Climb, people: np.ndarray, cast: int) -> Climb:
    """The same answer, with each person's number as their label. Only the Gaussians tell labels apart."""
    labels, means = climb.assignment["y"], climb.graph.params["means"]
    new, somebody = np.arange(len(means)), people != NOBODY
    unused = [np.setdiff1d(new[:cast], side[somebody]) for side in (labels, people)]
    new[labels[somebody]], new[unused[0]] = people[somebody], unused[1]
    graph = climb.graph.with_params(means=means[np.argsort(new)])
    return replace(climb, graph=graph, assignment={**climb.assignment, "y": new[labels]})
