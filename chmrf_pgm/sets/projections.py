"""Linear maps that the learners are built from: PCA, kernel PCA, PLS and LDA. Each is an `Affine`."""

import warnings
from typing import NamedTuple

import numpy as np
import scipy.linalg
from sklearn.cross_decomposition import PLSRegression

from chmrf_pgm.sets.linear import centred, principal_axes

MOST_KERNEL_COMPONENTS = 512


class Affine(NamedTuple):
    """The map ``rows @ matrix + offset``."""

    matrix: np.ndarray
    offset: np.ndarray

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return rows @ self.matrix + self.offset

    def then(self, after: "Affine") -> "Affine":
        return Affine(self.matrix @ after.matrix, after(self.offset))

    def times(self, matrix: np.ndarray) -> "Affine":
        return Affine(self.matrix @ matrix, self.offset @ matrix)


def around_mean(rows: np.ndarray, matrix: np.ndarray) -> Affine:
    """The map that subtracts the mean of ``rows``, then applies ``matrix``."""
    return Affine(matrix, -rows.mean(axis=0) @ matrix)


def pca(rows: np.ndarray, most: int) -> Affine:
    """The map to at most ``most`` principal components, scaled to a total variance of 1."""
    scatter, axes = principal_axes(centred(rows))
    kept = np.arange(len(scatter))[::-1][: np.clip(np.count_nonzero(scatter), 1, most)]
    return around_mean(rows, axes[kept].T * np.sqrt(len(rows) / (scatter[kept].sum() or 1.0)))


def kernel_pca(kernel: np.ndarray, most: int = MOST_KERNEL_COMPONENTS) -> Affine:
    """The map from a row of kernel values to coordinates of total variance 1.

    Distances there are those of the kernel's own space, which is not true of the raw rows.
    """
    values, vectors = np.linalg.eigh(centred(centred(kernel).T))
    kept = np.flatnonzero(values > max(1e-10 * values[-1], 1e-14 * np.trace(kernel)))[::-1][:most]
    if len(kept) == 0:  # the sets are all alike
        return Affine(np.zeros((len(kernel), 1)), np.zeros(1))
    # The vectors sum to zero, which centres a new row for free. Make that exact.
    values, vectors = values[kept], centred(vectors[:, kept])
    return around_mean(kernel, vectors / np.sqrt(values) * np.sqrt(len(kernel) / values.sum()))


def pls(points: np.ndarray, codes: np.ndarray, components: int | None = None) -> Affine:
    """Partial least squares from points to class indicators: the map gives one score for each class."""
    indicators = np.eye(codes.max() + 1)[codes]
    if not centred(points).any():
        return Affine(np.zeros((points.shape[1], indicators.shape[1])), indicators.mean(axis=0))
    wanted = components or max(20, 2 * indicators.shape[1])
    with warnings.catch_warnings():
        # Both warnings are harmless: the labels are already fitted, or two directions are equally good.
        warnings.filterwarnings("ignore", "y residual is constant|Maximum number of iterations")
        model = PLSRegression(min(wanted, points.shape[1]), scale=False).fit(points, indicators)
    return Affine(model.coef_.T, indicators.mean(axis=0) - points.mean(axis=0) @ model.coef_.T)


def lda(
    points: np.ndarray, codes: np.ndarray, components: int | None = None, shrinkage: float = 0.01
) -> Affine:
    """Fisher's directions: the generalised eigenvectors of between-class against within-class scatter.

    ``shrinkage`` times the mean variance is added within classes, since few points leave it singular.
    """
    spread, members = centred(points), np.eye(codes.max() + 1)[codes]
    means = (members.T @ spread / members.sum(axis=0).clip(1)[:, None])[codes]
    ridge = shrinkage * (np.vdot(spread, spread) / points.shape[1] or 1.0)
    within = (spread - means).T @ (spread - means) + ridge * np.eye(points.shape[1])
    _, directions = scipy.linalg.eigh(means.T @ means / len(points), within / len(points))
    return around_mean(points, directions[:, ::-1][:, : min(components or codes.max(), codes.max())])
