"""Cutset conditioning: Z is the sum, over the states c of a few held variables, of an exact Z(c).

There are usually too many c to visit, so they are drawn from proposals, and each distinct one is solved once.
Dividing Z(c) by the chance that c was ever drawn makes up for those that were not (the estimator of Horvitz
and Thompson). The answer becomes exact as the draws cover the cutset.
"""

import math

import numpy as np

from chmrf_pgm.inference.budget import Budget, value_of
from chmrf_pgm.inference.subsets import Subsets
from chmrf_pgm.support.errors import ImpossibleError

TRIES = 6
BATCH, MOST_DRAWS = 64, 2**15
FLOOR = 0.02  # the share of each proposal that is spread evenly, so that every allowed state can be drawn
MOST_KEPT_ENTRIES = 2**24


class CutsetSampler:
    """Estimates of log Z and the marginals, with their variances, from the cutset states solved so far."""

    def __init__(self, subsets: Subsets, bits: float, proposals: list[np.ndarray]) -> None:
        self.subsets, self.bits = subsets, bits
        self.problem = problem = subsets.problem
        allowed = np.bincount(problem.owner, problem.unary > -np.inf)
        narrow = (subsets.narrow(problem.free, bits, spread=0.1) for _ in range(TRIES))
        self.free = max(narrow, key=lambda free: np.log(allowed[free]).sum())
        self.cutset = np.setdiff1d(problem.free, self.free)
        self._states_in_all = math.prod(int(count) for count in allowed[self.cutset])
        self._even = self._rows((problem.unary > -np.inf) / allowed[problem.owner])

        self._first = np.mean(proposals, axis=0)
        self._waiting = [*proposals, self._first]
        self._drawn_from: list[tuple[np.ndarray, int]] = []
        self._seen: set[bytes] = set()
        # For each possible state that is solved: itself, log Z(c), `_log_exposures` and the marginals given c.
        self._states = np.empty((0, len(self.cutset)), np.int64)
        self._log_zs, self._exposures = np.empty(0), np.empty(0)
        self._marginals = np.empty((0, len(problem.unary)))
        self._draws, self._is_dry = BATCH, False
        self.log_z, self.variance = -np.inf, np.inf
        self.marginals, self.marginal_variance = self._first, np.inf

    @property
    def solved(self) -> int:
        return len(self._seen)

    @property
    def is_exact(self) -> bool:
        return self.solved == self._states_in_all

    @property
    def is_finished(self) -> bool:
        return self.is_exact or self._is_dry or self._marginals.size > MOST_KEPT_ENTRIES

    def step(self, budget: Budget) -> None:
        """Draw a batch, solve its new states, and renew the estimates, from which later batches are drawn."""
        proposal = self._waiting.pop() if self._waiting else self._next_proposal()
        rows = (1 - FLOOR) * self._rows(proposal) + FLOOR * self._even
        known, draws, found = self.solved, 0, []
        for state in self._draw(rows):
            if self.solved - known == BATCH or (draws and not budget.left) or self.is_exact:
                break
            draws += 1
            if state.tobytes() not in self._seen:
                found += self._solve(state)
        self._is_dry = self.solved == known and draws >= MOST_DRAWS
        self._draws = min(MOST_DRAWS, 2 * draws)

        with np.errstate(divide="ignore"):
            self._drawn_from.append((np.log(rows), draws))
        self._exposures = np.logaddexp(
            self._exposures, self._log_exposures(self._states, self._drawn_from[-1:])
        )
        if found:
            states, log_zs, marginals = map(np.array, zip(*found, strict=True))
            self._exposures = np.append(self._exposures, self._log_exposures(states, self._drawn_from))
            self._states, self._log_zs = np.vstack([self._states, states]), np.append(self._log_zs, log_zs)
            self._marginals = np.vstack([self._marginals, marginals])
        if len(self._log_zs):
            self._estimate()
        elif self.is_exact:
            raise self.problem.impossible()

    def _next_proposal(self) -> np.ndarray:
        """The present estimate, blurred by the first proposal the more, the less it can be trusted."""
        rng, doubt = self.problem.rng, min(1.0, 3 * math.sqrt(self.variance))
        share = max(doubt, rng.uniform(0.0, 0.3))
        return (1 - share) * self.marginals + share * self._first

    def _rows(self, flat: np.ndarray) -> np.ndarray:
        return self.problem.rows(flat, self.cutset, self.problem.states[self.cutset].max(initial=1))

    def _draw(self, rows: np.ndarray) -> np.ndarray:
        uniforms = self.problem.rng.random((len(rows), self._draws))
        states = np.empty((self._draws, len(rows)), np.int64)
        for place, totals in enumerate(rows.cumsum(axis=1)):
            states[:, place] = np.searchsorted(totals, uniforms[place] * totals[-1], side="right")
        return states

    def _solve(self, state: np.ndarray) -> list[tuple[np.ndarray, float, np.ndarray]]:
        assignment = self.problem.fixed.copy()
        assignment[self.cutset] = state
        try:
            exact = self.subsets.solve(assignment, self.free, self.bits, "marginals")
            found = [(state, value_of(exact.log_z), value_of(exact.marginals))]
        except ImpossibleError:
            found = []
        self._seen.add(state.tobytes())
        return found

    def _log_exposures(self, states: np.ndarray, proposals: list[tuple[np.ndarray, int]]) -> np.ndarray:
        """The log of how often each state was expected among these draws."""
        places = np.arange(len(self.cutset))
        each = [logs[places, states].sum(axis=1) + math.log(draws) for logs, draws in proposals]
        return np.logaddexp.reduce(each, axis=0)

    def _estimate(self) -> None:
        # A state that is expected n times is missed with a chance of about exp(-n).
        expected = np.full(len(self._log_zs), np.inf) if self.is_exact else np.exp(self._exposures.clip(-30))
        log_weights = self._log_zs - np.log(-np.expm1(-expected))
        # Below exp(-30), the chance of being drawn is n itself, which may be too small for a float.
        log_weights -= 0.0 if self.is_exact else (self._exposures + 30).clip(max=0.0)
        self.log_z = float(np.logaddexp.reduce(log_weights))
        shares = np.exp(log_weights - self.log_z)
        self.marginals = shares @ self._marginals / shares.sum()
        doubts = shares**2 * np.exp(-expected)
        self.variance = float(doubts.sum())
        self.marginal_variance = float(np.mean(doubts @ (self._marginals - self.marginals) ** 2))
