"""Constraint propagation (section 5.2): a constraint spreads to the faces that look like its two ends.

Setting the gradient of Eq. 25's Lagrangian to zero gives

    gamma (L W + W L) + nu W = W_c.

With L = U diag(l) U', that is one division for each entry of C = U' W_c U:

    W = U [C_ab / (gamma (l_a + l_b) + nu)] U'.

So one eigendecomposition replaces the paper's projected gradient descent, and W is smooth in gamma.
"""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.spatial.distance import cdist

from chmrf_pgm.graph.params import namespace
from chmrf_pgm.support.checks import check_count, check_number
from chmrf_pgm.support.errors import InputError

MOST_FACES = 4000  # matrices over faces are dense
TINY = 1e-12
LEAST_NU = 1e-9


class Spectrum(NamedTuple):
    """The eigenvalues l of the Laplacian, and its eigenvectors as the columns of U."""

    values: np.ndarray
    vectors: np.ndarray


def affinity(features: ArrayLike, *, neighbour: int = 7) -> np.ndarray:
    """How alike each pair of points is: A_ij = exp(-|x_i - x_j|² / (σ_i σ_j)), and 0 on the diagonal.

    Args:
        features: One row for each point, and at most 4,000 rows.
        neighbour: σ_i is the distance from x_i to this nearest neighbour, so A does not depend on units.
    """
    check_count("neighbour", neighbour)
    points = _matrix("features", features)
    distance = cdist(points, points)
    rank = min(neighbour, len(points) - 1)
    # Repeated points have a σ of zero.
    sigma = np.maximum(np.partition(distance, rank, axis=1)[:, rank], 1e-3 * distance.mean() or 1.0)
    alike = np.exp(-(distance / sigma) * (distance / sigma[:, None]))
    np.fill_diagonal(alike, 0.0)
    return alike


def propagate(
    constraints: ArrayLike,
    affinity: ArrayLike,
    *,
    gamma: float = 1.0,
    form: Literal["anchored", "printed"] = "anchored",
    normalise: bool = True,
) -> np.ndarray:
    """Spread pairwise constraints over a similarity graph, and return the dense matrix W_pc.

    Args:
        constraints: The symmetric matrix W_c: positive for a must-link, negative for a cannot-link, else 0.
        affinity: A symmetric matrix of the same size with no negative entry, as from `affinity`.
        gamma: The weight of smoothness against staying close to the constraints.
        form: ``"anchored"`` solves W + γ (LW + WL) = W_c. ``"printed"`` is the exact optimum of Eq. 25, whose
            Frobenius norm is n. Where constraints are sparse, it is nearly constant, and clusters collapse.
        normalise: Whether to zero the diagonal of the anchored form, centre it, and scale it so that a row's
            absolute values sum to 1 on average. The printed form has a norm of its own.

    Example:
        ```python
        alike = pgm.models.paper.affinity(features)
        graph.add(pgm.Potts(x, matrix=pgm.models.paper.propagate(constraints, alike)))
        ```
    """
    check_number("gamma", gamma, most=1e12)
    if form not in ("anchored", "printed"):
        raise InputError(f"form must be 'anchored' or 'printed', but is {form!r}.")
    wanted, alike = _symmetric("constraints", constraints), _symmetric("affinity", affinity)
    if alike.shape != wanted.shape or alike.min() < 0:
        raise InputError(f"affinity must have the constraints' shape, {wanted.shape}, and no negative entry.")
    spectrum = laplacian_spectrum(smoothness(alike))
    rotated = spectrum.vectors.T @ wanted @ spectrum.vectors
    if form == "printed":
        spread = printed(spectrum, rotated, gamma, multiplier(spectrum, rotated, gamma))
    else:
        spread = anchored(spectrum, rotated, gamma)
        spread = normalised(spread) if normalise else spread
    return (spread + spread.T) / 2


def smoothness(alike: np.ndarray) -> np.ndarray:
    """W_s = D^-1/2 A D^-1/2 (section 5.3)."""
    root_degree = np.sqrt(np.maximum(alike.sum(axis=1), TINY))
    return alike / root_degree / root_degree[:, None]


def laplacian_spectrum(smooth: np.ndarray) -> Spectrum:
    """Of L = I - W_s."""
    values, vectors = np.linalg.eigh(np.eye(len(smooth)) - smooth)
    return Spectrum(np.where(values > TINY, values, 0.0), vectors)


# JAX differentiates the next three by gamma.


def anchored(spectrum: Spectrum, rotated: np.ndarray, gamma: Any) -> Any:
    """W for nu = 1, given C."""
    return spectrum.vectors @ (rotated / _divisors(spectrum, gamma, 1.0)) @ spectrum.vectors.T


def printed(spectrum: Spectrum, rotated: np.ndarray, gamma: Any, nu: float) -> Any:
    """W for the `multiplier` nu, given C."""
    xp, size = namespace(gamma), len(rotated)
    # At the root, a Newton step leaves nu where it is, but gives it its derivative by gamma.
    divisors = _divisors(spectrum, gamma, nu)
    squares = (rotated / divisors) ** 2
    step = (squares.sum() - size**2) / (2 * (squares / divisors).sum() + TINY)
    solved = rotated / _divisors(spectrum, gamma, nu + xp.where(nu > LEAST_NU, step, 0.0))
    norm = xp.sqrt((solved**2).sum() + TINY**2)
    return spectrum.vectors @ (solved * size / norm) @ spectrum.vectors.T  # Eq. 32


def normalised(spread: Any) -> Any:
    """Without its diagonal and its mean, which say nothing of pairs, and with rows of mean L1 norm 1."""
    xp, size = namespace(spread), len(spread)
    off_diagonal = 1.0 - xp.eye(size)
    centred = (spread - (spread * off_diagonal).sum() / max(size * (size - 1), 1)) * off_diagonal
    # What is left of a constant is rounding error, which must not be scaled up.
    return centred / (xp.abs(centred).sum() / size + 1e-9 * xp.abs(spread).sum() / size + TINY**2)


def multiplier(spectrum: Spectrum, rotated: np.ndarray, gamma: float) -> float:
    """The nu > 0 at which |W| = n. There may be none if C has no part in L's null space: then nearly 0."""

    def excess(log_nu: float) -> float:
        return float(np.linalg.norm(rotated / _divisors(spectrum, gamma, np.exp(log_nu)))) - len(rotated)

    if excess(np.log(LEAST_NU)) <= 0:
        return LEAST_NU
    too_large = 2 * np.linalg.norm(rotated) / len(rotated)
    return float(np.exp(brentq(excess, np.log(LEAST_NU), np.log(too_large))))


def _divisors(spectrum: Spectrum, gamma: Any, nu: Any) -> Any:
    return gamma * (spectrum.values[:, None] + spectrum.values) + nu


def _matrix(name: str, given: Any) -> np.ndarray:
    try:
        shape = np.shape(given)
    except ValueError:
        shape = ()
    if len(shape) != 2 or not 1 <= shape[0] <= MOST_FACES:
        raise InputError(f"{name} must be a matrix of 1 to {MOST_FACES:,} rows, but has shape {shape}.")
    matrix = given.toarray() if hasattr(given, "toarray") else np.asarray(given)
    if matrix.dtype.kind not in "biuf" or not np.isfinite(matrix).all():
        raise InputError(f"{name} must hold finite numbers only. Mend or drop the other rows.")
    return matrix.astype(float)


def _symmetric(name: str, given: Any) -> np.ndarray:
    matrix = _matrix(name, given)
    if matrix.shape != matrix.T.shape or not np.allclose(matrix, matrix.T):
        raise InputError(f"{name} must be square and symmetric. Give each pair at both [i, j] and [j, i].")
    return matrix
