"""Finding an assignment that breaks no hard constraint, from which the local engines can start."""

import copy

import numpy as np

from chmrf_pgm.graph.terms import CountTerms, Terms
from chmrf_pgm.inference.chain import Chain
from chmrf_pgm.inference.problem import Problem
from chmrf_pgm.support.errors import Refusal

MOST_ROUNDS = 60


def feasible(problem: Problem, guess: np.ndarray) -> np.ndarray:
    """``guess`` if it is allowed, or else an allowed assignment near it."""
    if not problem.is_hard or problem.score(guess) > -np.inf:
        return guess
    if (repaired := fewest_conflicts(problem, guess)) is not None:
        return repaired
    raise Refusal(
        "Local search found no assignment that satisfies the hard constraints, so the evidence may have "
        "probability zero. Pass one as start=, or use JunctionTree, which can decide."
    )


def fewest_conflicts(problem: Problem, guess: np.ndarray) -> np.ndarray | None:
    """Sample from a copy of the graph that scores -1 for each broken constraint, until none is."""
    conflicts = copy.copy(problem)
    conflicts.constant = 0.0
    conflicts.unary = np.where(problem.unary == -np.inf, -np.inf, 0.0)
    conflicts.terms = [
        _as_conflicts(terms) for terms in problem.terms if terms.is_hard or not terms.weights.size
    ]
    chain = Chain(conflicts, guess)
    for round_ in range(MOST_ROUNDS):
        # Greedy sweeps come first, since they change no more of the guess than they must.
        chain.sweep(0.25 if round_ else 0.0, repeats=1 + round_)
        chain.sweep(0.0, repeats=2)
        if chain.score() == 0:
            return chain.assignment
    return None


def _as_conflicts(terms: Terms) -> Terms:
    if not isinstance(terms, CountTerms):
        return terms.reweighted(lambda weights: np.where(weights == -np.inf, -1.0, 0.0))

    def distance_to_allowed(weights: np.ndarray) -> np.ndarray:
        """A count is as wrong as it is far from an allowed one, so that each step toward that shows."""
        counts = np.arange(max(np.diff(terms.starts).max(), terms.top) + 1.0)
        allowed = weights[:, np.minimum(counts.astype(int), terms.top)] > -np.inf
        below = np.maximum.accumulate(np.where(allowed, counts, -len(counts)), axis=1)
        above = np.minimum.accumulate(np.where(allowed, counts, 2 * len(counts))[:, ::-1], axis=1)[:, ::-1]
        return -np.minimum(counts - below, above - counts)

    return terms.reweighted(distance_to_allowed)
