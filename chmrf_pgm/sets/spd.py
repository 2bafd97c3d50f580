"""Sets as symmetric positive definite (SPD) matrices: the covariance, the Gaussian, and their geometry.

A set of n images varies in fewer than n directions, and its matrix is a plain ridge in all the others. So
the logarithm is kept as ``shift · I + Σ_i weights_i u_i u_iᵀ``, and no d × d eigenproblem is solved for a
small set of large images.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import chain
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from chmrf_pgm.sets.inputs import as_rows, check_positive, check_size
from chmrf_pgm.sets.linear import centred, leading_directions, principal_axes
from chmrf_pgm.sets.stacks import Stack, overlap_matrix, overlap_pairs, squares_from_products
from chmrf_pgm.support.blas import one_blas_thread
from chmrf_pgm.support.threads import in_parallel

RIDGE = 1e-3
BATCH_ENTRIES = 2**15
MOST_FLAT_ENTRIES = 2**26
TINY = 1e-290


class LogSPD(NamedTuple):
    """The matrix ``shift · I + basisᵀ diag(weights) basis``. Basis rows are orthonormal, or zero."""

    shift: float
    weights: np.ndarray
    basis: np.ndarray

    def exp(self, power: float = 1.0) -> np.ndarray:
        """The SPD matrix whose logarithm this is, raised to ``power``."""
        width = self.basis.shape[1]
        check_size(width, width, "The matrix", "Reduce the features first, with PCA for example.")
        inner = (self.basis.T * np.expm1(power * self.weights)) @ self.basis
        return np.exp(power * self.shift) * (np.eye(width) + inner)


def log_covariances(sets: Sequence[np.ndarray], ridge: float = RIDGE, extra: float = 0.0) -> list[LogSPD]:
    """log C for each set, where C is the sample covariance plus ``ridge`` · (its trace + ``extra``) · I."""

    def logs_of(members: list[int]) -> list[LogSPD]:
        images = np.array([sets[index] for index in members])
        scatter, bases = principal_axes(centred(images))
        variances = scatter / max(images.shape[1] - 1, 1)
        traces = variances.sum(axis=1) + extra
        # A set with no spread borrows its scale from the image itself.
        traces = np.where(traces > TINY, traces, np.vecdot(images[:, 0], images[:, 0]))
        floors = ridge * np.where(traces > TINY, traces, 1)
        return list(map(LogSPD, np.log(floors), np.log1p(variances / floors[:, None]), bases))

    # BLAS cannot share out one small eigenproblem, so each core takes whole batches.
    batches = list(_batches(sets))
    with one_blas_thread() if len(batches) > 1 else nullcontext():
        found = in_parallel(logs_of, batches, work=sum(images.size * min(images.shape) for images in sets))
    logs = dict(zip(chain(*batches), chain(*found), strict=True))
    return [logs[index] for index in range(len(sets))]


def _batches(sets: Sequence[np.ndarray]) -> Iterator[list[int]]:
    """Indices of sets of one size, as many at a time as the cache holds. One by one, overhead would rule."""
    by_size = defaultdict(list)
    for index, images in enumerate(sets):
        by_size[images.size].append(index)
    for size, members in by_size.items():
        step = max(BATCH_ENTRIES // size, 1)
        yield from (members[first : first + step] for first in range(0, len(members), step))


def log_gaussians(sets: Sequence[np.ndarray], ridge: float = RIDGE) -> list[LogSPD]:
    """log P for each set, where P = det(C)^(-1/(d+1)) [[C + m mᵀ, m], [mᵀ, 1]]."""
    return list(map(_log_gaussian, log_covariances(sets, ridge), (images.mean(axis=0) for images in sets)))


def _log_gaussian(log_c: LogSPD, mean: np.ndarray) -> LogSPD:
    width = len(mean)
    # Outside the span of the images, P is still a multiple of I.
    span = np.linalg.qr(np.vstack([log_c.basis, mean]).T).Q.T
    # The bracket is R Rᵀ with R = [[√C, m], [0, 1]], and R gives its small eigenvalues more exactly.
    root = np.eye(len(span) + 1)
    root[:-1, :-1] = _within(log_c, span).exp(0.5)
    root[:-1, -1] = span @ mean
    vectors, values, _ = np.linalg.svd(root)
    log_det = width * log_c.shift + log_c.weights.sum()
    return LogSPD(
        log_c.shift - log_det / (width + 1),
        2 * np.log(values.clip(TINY)) - log_c.shift,
        np.column_stack([vectors[:-1].T @ span, vectors[-1]]),
    )


def _within(log: LogSPD, span: np.ndarray) -> LogSPD:
    """The same matrix in the coordinates of ``span``, which must contain its basis."""
    return log._replace(basis=log.basis @ span.T)


def covariance(images: ArrayLike, *, ridge: float = RIDGE) -> np.ndarray:
    """A set's covariance plus ``ridge`` times its trace times I, which makes it positive definite.

    For one image, or identical ones, the image's squared length stands in for the trace (1 if it is zero).
    """
    check_positive(ridge=ridge)
    return log_covariances([as_rows(images, "images")], ridge)[0].exp()


def gaussian_matrix(images: ArrayLike, *, ridge: float = RIDGE) -> np.ndarray:
    """A set's Gaussian as one SPD matrix of determinant 1: det(C)^(-1/(d+1)) [[C + m mᵀ, m], [mᵀ, 1]].

    Here m is the mean and C is the set's `covariance`.
    """
    check_positive(ridge=ridge)
    return log_gaussians([as_rows(images, "images")], ridge)[0].exp()


def affine_invariant_distance(a: LogSPD, b: LogSPD) -> float:
    """√(Σ ln² λ_i), where λ are the eigenvalues of A^(-1/2) B A^(-1/2)."""
    width, ratio = a.basis.shape[1], b.shift - a.shift
    if len(a.basis) + len(b.basis) < width:
        span = leading_directions(np.concatenate([a.basis, b.basis]), width)
        a, b = _within(a, span), _within(b, span)
    half = a._replace(shift=0.0).exp(-0.5) @ b._replace(shift=0.0).exp(0.5)
    logs = np.log(np.linalg.eigvalsh(half @ half.T).clip(TINY)) + ratio
    # In each direction where neither set varies, λ is the ratio of the two ridges.
    return float(np.sqrt(logs @ logs + (width - len(logs)) * ratio**2))


class Logs(NamedTuple):
    """Many `LogSPD`, stacked."""

    shifts: np.ndarray
    weights: np.ndarray
    bases: Stack

    @classmethod
    def of(cls, logs: Sequence[LogSPD]) -> "Logs":
        shifts, weights, bases = zip(*logs, strict=True)
        return cls(np.array(shifts), np.concatenate(weights), Stack.of(bases))

    @property
    def width(self) -> int:
        return self.bases.rows.shape[1]

    def sums(self, power: int = 1) -> np.ndarray:
        """Σ weights^power for each matrix."""
        return np.add.reduceat(self.weights**power, self.bases.starts[:-1])

    def flat(self) -> np.ndarray:
        """The upper triangles, without the shifts, scaled so that dot products are traces of products."""
        upper = np.flatnonzero(np.triu(np.ones((self.width, self.width), dtype=bool)))
        flat = np.empty((len(self.shifts), len(upper)))
        for index, rows in enumerate(map(slice, self.bases.starts, self.bases.starts[1:])):
            basis = self.bases.rows[rows]
            flat[index] = ((basis.T * self.weights[rows]) @ basis).take(upper)
        flat *= np.where(upper % (self.width + 1) == 0, 1.0, np.sqrt(2))  # an entry off the diagonal is two
        return flat


def _overlaps(a: Logs, b: Logs) -> np.ndarray:
    """trace(log A · log B) as if the shifts were zero, by whichever route takes less work."""
    count_a, count_b, rows_a, rows_b = len(a.shifts), len(b.shifts), len(a.weights), len(b.weights)
    flat_work = (count_a * count_b / 2 + rows_a + rows_b) * a.width
    if flat_work < rows_a * rows_b and max(count_a, count_b) * a.width**2 / 2 <= MOST_FLAT_ENTRIES:
        flat = a.flat()
        return flat @ (flat if b is a else b.flat()).T
    return overlap_matrix(a.bases, a.weights, b.bases, b.weights)


def kernel_matrix(a: Logs, b: Logs) -> np.ndarray:
    """The log kernel trace(log A · log B) of every A in ``a`` with every B in ``b``."""
    return _overlaps(a, b) + np.outer(a.shifts, a.width * b.shifts + b.sums()) + np.outer(a.sums(), b.shifts)


def balanced_kernel(a: Logs, b: Logs) -> np.ndarray:
    """The log kernel with a matrix's size, its shift, as one more coordinate beside its shape (our variant).

    The plain kernel counts the shift in each of the d directions, which drowns the shape when d is large.
    """
    return _overlaps(a, b) + np.outer(a.shifts, b.shifts)


def log_euclidean_matrix(a: Logs, b: Logs) -> np.ndarray:
    """|log A - log B| (Frobenius) of every A in ``a`` with every B in ``b``."""
    return _log_euclidean(a, b, _overlaps(a, b), *np.ogrid[: len(a.shifts), : len(b.shifts)])


def log_euclidean_pairs(logs: Logs, pairs: np.ndarray) -> np.ndarray:
    """The entries of `log_euclidean_matrix` for the listed pairs."""
    return _log_euclidean(logs, logs, overlap_pairs(*logs.bases, logs.weights, pairs), *pairs.T)


def _log_euclidean(a: Logs, b: Logs, overlaps: np.ndarray, i: np.ndarray, j: np.ndarray) -> np.ndarray:
    # |s I + M|² = |M|² + 2 s trace(M) + d s², with s and M the differences of the two parts.
    squares = squares_from_products(overlaps, a.sums(2)[i] + b.sums(2)[j])
    shifted = (2 * a.sums() + a.width * a.shifts)[i] - (2 * b.sums() + b.width * b.shifts)[j]
    shifted *= a.shifts[i] - b.shifts[j]
    squares += shifted
    return np.sqrt(squares.clip(0, out=squares), out=squares)
