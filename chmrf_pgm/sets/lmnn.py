"""Large Margin Nearest Neighbour metric learning (Weinberger, Blitzer and Saul, NIPS 2005)."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from chmrf_pgm.sets.inputs import check_counts, check_positive, check_size
from chmrf_pgm.sets.labels import Labels, number_labels
from chmrf_pgm.sets.linear import centred
from chmrf_pgm.sets.mahalanobis import Mahalanobis
from chmrf_pgm.sets.neighbours import nearest_by_class
from chmrf_pgm.sets.stacks import squared_distances
from chmrf_pgm.support.errors import InputError

BLOCK_ENTRIES = 2**18


class LMNN(Mahalanobis):
    """Pull each sample's nearest classmates in, and push other classes a margin beyond them.

    It minimises Σ d²(i, j) + push · Σ [1 + d²(i, j) - d²(i, l)]₊, where j is a target neighbour of i, and l
    is of another class. Descent on L by L-BFGS, in place of a semidefinite program, is our variant.

    Args:
        n_neighbors: The target neighbours of each sample, fixed at the start. A small class has fewer.
        n_components: The dimension of the learned space. By default, that of the samples.
        push: The weight of the margin against the pull.
        max_iter: The most steps of descent. Each compares all pairs of samples.

    Attributes:
        components_: The map L. The metric is M = LᵀL.
        objective_: The objective at the start and after each step.
    """

    _kind = "LMNN"

    def __init__(
        self, *, n_neighbors: int = 3, n_components: int | None = None, push: float = 1.0, max_iter: int = 50
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_components = n_components
        self.push = push
        self.max_iter = max_iter

    def fit(self, X: ArrayLike, y: Labels) -> Self:
        """Learn from samples, one in each row, and their labels."""
        samples = centred(self._samples(X))
        count, width = samples.shape
        components = width if self.n_components is None else self.n_components
        check_counts(n_neighbors=self.n_neighbors, n_components=components, max_iter=self.max_iter)
        check_positive(push=self.push)
        check_size(count, count, "The table of pairs", "Use a sample, or ITML.")
        codes = number_labels(y, count, "samples")[1]
        targets = nearest_by_class(samples, codes, self.n_neighbors, like=True)
        if (targets < 0).all():
            raise InputError("No class has two samples, so there is no neighbour to pull in. Add samples.")
        anchors, ranks = np.nonzero(targets >= 0)
        gaps = samples[anchors] - samples[targets[anchors, ranks]]
        # Start with the targets about one margin away.
        unit = np.sqrt(np.vdot(gaps, gaps) / len(gaps)) or samples.std() or 1.0
        samples, gaps = samples / unit, gaps / unit
        scatter = samples.T @ samples
        start = np.eye(width) if components >= width else np.linalg.eigh(scatter)[1].T[::-1][:components]

        def objective(L: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = _loss(samples @ L.T, codes, targets, self.push)
            return value, gradient.T @ samples

        # The ridge keeps early steps away from directions that few samples explore, which would overfit.
        curvature = gaps.T @ gaps + len(gaps) / width * np.eye(width)
        self._descend(objective, start, curvature, self.max_iter, unit)
        return self


def _loss(
    points: np.ndarray, codes: np.ndarray, targets: np.ndarray, push: float
) -> tuple[float, np.ndarray]:
    """The objective, and its gradient by the mapped points.

    Once the violated margins are known, it is a constant plus Σ weight(i, j) · d²(i, j).
    """
    value, gradient = 0.0, np.zeros_like(points)
    step = max(BLOCK_ENTRIES // len(points), 1)
    for first in range(0, len(points), step):
        block = slice(first, first + step)
        squares = squared_distances(points[block], points)
        rows, own = np.arange(len(squares)), targets[block]
        reach = np.where(own >= 0, 1 + squares[rows[:, None], own], -np.inf)
        # Few samples of other classes come within reach, so list those and leave the rest.
        near, other = np.nonzero((squares < reach.max(axis=1, keepdims=True)) & (codes[block, None] != codes))
        violated = squares[near, other, None] < reach[near]
        pulls = (own >= 0) + push * np.transpose([np.bincount(near, k, len(rows)) for k in violated.T])
        i, j = np.concatenate([near, rows.repeat(own.shape[1])]), np.concatenate([other, own.clip(0).ravel()])
        weights = np.concatenate([-push * violated.sum(axis=1), pulls.ravel()])
        value += push * violated.sum() + weights @ squares[i, j]
        W = sparse.csr_array((weights, (i, j)), shape=squares.shape)
        gradient[block] += 2 * (W.sum(axis=1)[:, None] * points[block] - W @ points)
        gradient += 2 * (W.sum(axis=0)[:, None] * points - W.T @ points[block])
    return value, gradient
