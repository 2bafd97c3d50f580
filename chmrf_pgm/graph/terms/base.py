"""What all primitives share: a score that is linear in an array of weights."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

MOST_TABLE_ENTRIES = 2**26

# Takes variable ids and a width, and gives each variable's marginal, padded with zeros to that width.
Beliefs = Callable[[np.ndarray, int], np.ndarray]


@dataclass(frozen=True, eq=False)
class Terms(ABC):
    """A group of terms of one kind, held as arrays. Its members are numbered from 0.

    An assignment switches on some entries of ``weights``, and scores their sum. The derivative of log Z with
    respect to ``weights`` is therefore how often each entry is on: the *statistics* that learning needs.

    ``weights`` is a NumPy array, except while JAX takes a derivative. Everything else is always NumPy.
    """

    name: str
    scopes: np.ndarray
    weights: Any

    def __len__(self) -> int:
        return len(self.scopes)

    def scope(self, member: int) -> np.ndarray:
        """The ids of one member's variables."""
        return self.scopes[member]

    def incidence(self) -> tuple[np.ndarray, np.ndarray]:
        """The factor graph's edges, as the member and the variable at the ends of each."""
        return np.repeat(np.arange(len(self)), self.scopes.shape[1]), self.scopes.ravel()

    @abstractmethod
    def entries(self, assignments: np.ndarray) -> tuple[np.ndarray, Any]:
        """For assignments of shape (..., variables): each member's place in the flat weights, and if it is
        on.
        """

    @abstractmethod
    def table(self, member: int, shape: Sequence[int]) -> np.ndarray:
        """One member's plain table, given the state counts of its scope."""

    @abstractmethod
    def given(self, fixed: np.ndarray, states: np.ndarray) -> list["Terms"]:
        """The same scores as terms over the free variables alone, which have -1 in ``fixed``."""

    @abstractmethod
    def independent_statistics(self, beliefs: Beliefs, states: np.ndarray) -> np.ndarray:
        """The probability that each weight is on, if the variables were independent."""

    def member_scores(self, assignments: np.ndarray) -> np.ndarray:
        places, on = self.entries(assignments)
        return np.where(on, self.weights.ravel()[places], 0.0)

    def statistics(self, assignments: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """How often each weight is on, over rows of ``assignments`` that count by their ``shares``."""
        total = np.zeros(self.weights.size)
        rows_at_once = max(1, 2**22 // max(self.scopes.size, 1))
        for first in range(0, len(assignments), rows_at_once):
            rows = slice(first, first + rows_at_once)
            places, on = self.entries(assignments[rows])
            places, mass = np.broadcast_arrays(places, on * shares[rows, None])
            total += np.bincount(places.ravel(), mass.ravel(), minlength=total.size)
        return total.reshape(self.weights.shape)

    def reweighted(self, change: Callable[[Any], Any]) -> "Terms":
        """The same structure, with ``change`` applied to every weight."""
        return replace(self, weights=change(self.weights))

    @property
    def is_hard(self) -> bool:
        return bool(np.isneginf(self.weights).any())


def all_assignments(shape: Sequence[int], which: np.ndarray | None = None) -> np.ndarray:
    """Every joint state, one a row, with the last variable changing fastest; or only the rows ``which``."""
    numbers = np.arange(math.prod(map(int, shape))) if which is None else which
    rows = np.empty((len(numbers), len(shape)), dtype=np.int64)
    for axis in reversed(range(len(shape))):
        numbers, rows[:, axis] = np.divmod(numbers, shape[axis])
    return rows


def weighted_sum(probabilities: np.ndarray, scores: np.ndarray) -> float:
    """An expected score, in which a forbidden state that has no probability costs nothing."""
    return float((probabilities * np.where(probabilities > 0, scores, 0.0)).sum())
