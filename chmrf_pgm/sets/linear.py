"""Sets as flat shapes: a linear subspace, an affine or convex hull, or a manifold of linear patches."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from chmrf_pgm.sets.inputs import as_rows, check_counts

MOST_DIRECTIONS = 10
PATCH_DIRECTIONS = 3
PATCH_ENERGY = 0.9
SMALLEST_SPLIT = 8


class AffineHull(NamedTuple):
    centre: np.ndarray
    directions: np.ndarray


class Patch(NamedTuple):
    heading: np.ndarray  # the unit vector toward the patch's mean
    basis: np.ndarray


def centred(images: np.ndarray) -> np.ndarray:
    """The images less their mean. Identical images give exact zeros, not rounding noise."""
    shifted = images - images[..., :1, :]
    shifted -= np.full((1, images.shape[-2]), 1 / images.shape[-2]) @ shifted
    return shifted


def principal_axes(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues of rowsᵀ rows, rising, and an eigenvector in each row; for one array or a batch.

    With fewer rows than columns they come from the smaller matrix rows rowsᵀ. An eigenvalue that is mere
    rounding is made zero, and so is its vector.
    """
    wide = rows.shape[-2] < rows.shape[-1]
    values, vectors = np.linalg.eigh(rows @ rows.mT if wide else rows.mT @ rows)
    real = values > 1e-11 * values[..., -1:]
    vectors *= (real / np.sqrt(np.where(real, values, 1)) if wide else real)[..., None, :]
    return values * real, vectors.mT @ rows if wide else vectors.mT


def leading_directions(rows: np.ndarray, most: int) -> np.ndarray:
    """Up to ``most`` orthonormal rows that span as much of ``rows`` as they can."""
    _, strengths, directions = np.linalg.svd(rows, full_matrices=False)
    return directions[strengths > 1e-10 * strengths[0]][:most]


def subspace(images: ArrayLike, *, dimension: int | None = None) -> np.ndarray:
    """The linear subspace, through the origin, that lies closest to a set's images.

    Args:
        images: One row for each image.
        dimension: The most directions to keep. By default 10, or half the features if that is fewer,
            since subspaces that fill the space are all alike.

    Returns:
        An orthonormal basis, one row for each direction. It has fewer rows if the images span fewer.
    """
    images = as_rows(images, "images")
    if dimension is None:
        dimension = min(MOST_DIRECTIONS, max(images.shape[1] // 2, 1))
    check_counts(dimension=dimension)
    return leading_directions(images, dimension)


def principal_angles(a: ArrayLike, b: ArrayLike) -> np.ndarray:
    """The principal angles between the spans of the rows of ``a`` and of ``b``: radians, smallest first."""
    a = as_rows(a, "a")
    b = as_rows(b, "b", a.shape[1])
    small, large = sorted((leading_directions(a, len(a)), leading_directions(b, len(b))), key=len)
    overlap = small @ large.T
    # A cosine near 1 says little about a small angle, so take the sine as well.
    cosines, sines = np.linalg.svdvals(overlap), np.linalg.svdvals(small - overlap @ large)
    return np.arctan2(sines[::-1], cosines)


def subspace_distance(a: np.ndarray, b: np.ndarray) -> float:
    """The root mean square sine of the principal angles between two orthonormal bases, from 0 to 1.

    This is the projection metric, divided by √(number of angles) so that short and long sets compare fairly.
    """
    small, large = (a, b) if len(a) <= len(b) else (b, a)
    if len(small) == 0:  # images of zeros span nothing
        return float(len(large) > 0)
    outside = small - (small @ large.T) @ large
    return float(np.sqrt(np.vdot(outside, outside) / len(small)))


def affine_hull(images: np.ndarray) -> AffineHull:
    """The mean and main directions of a set: at most a third of the features, or any two hulls would meet."""
    most = min(MOST_DIRECTIONS, images.shape[1] // 3)
    return AffineHull(images.mean(axis=0), leading_directions(centred(images), most))


def affine_hull_distance(a: AffineHull, b: AffineHull) -> float:
    """The part of the gap between the centres that no move within either hull can close."""
    gap = a.centre - b.centre
    moves = np.concatenate([a.directions, b.directions]).T
    return float(np.linalg.norm(gap - moves @ np.linalg.lstsq(moves, gap, rcond=1e-10)[0]))


def convex_hull_distance(a: np.ndarray, b: np.ndarray) -> float:
    """The least |αA - βB| over weights α, β ≥ 0 that each sum to 1.

    Scaling both weights by t scales the gap by t. So it is enough to ask firmly for Σα = Σβ and gently for
    Σα = 1, which is non-negative least squares, and to rescale the answer.
    """
    from scipy.optimize import nnls

    points = centred(np.concatenate([a, b]))
    size = np.abs(points).max()
    if size == 0:
        return 0.0
    in_a = np.arange(len(points)) < len(a)
    signs = np.where(in_a, 1.0, -1.0)
    system = np.vstack([points.T * (signs / size), 1e5 * signs, in_a])
    target = np.zeros(len(system))
    target[-1] = 1
    weights, _ = nnls(system, target, maxiter=50 * len(points))
    weights /= np.where(in_a, weights[in_a].sum(), weights[~in_a].sum())
    return float(np.linalg.norm((signs * weights) @ points))


def linear_patches(images: ArrayLike) -> list[np.ndarray]:
    """Cut a curved set into nearly flat pieces (our variant), and give the row numbers of each.

    A piece of 8 images or more is cut across its main direction, until 3 directions (fewer with under 6
    features) hold 90% of its variance.
    """
    images = as_rows(images, "images")
    flat = _patch_dimension(images)
    patches, waiting = [], [np.arange(len(images))]
    while waiting:
        members = waiting.pop()
        scores, strengths, _ = np.linalg.svd(centred(images[members]), full_matrices=False)
        variance = strengths**2
        if len(members) < SMALLEST_SPLIT or variance[:flat].sum() >= PATCH_ENERGY * variance.sum():
            patches.append(members)
        else:
            # Cut at the median: a patch of one stray image would lie close to every subspace.
            along, middle = scores[:, 0], np.median(scores[:, 0])
            above = along >= middle if middle > 0 else along > middle
            waiting += [members[above], members[~above]]
    return sorted(patches, key=lambda members: members[0])


def _patch_dimension(images: np.ndarray) -> int:
    return min(PATCH_DIRECTIONS, max(images.shape[1] // 2, 1))


def manifold(images: np.ndarray) -> list[Patch]:
    """Where each linear patch of a set lies, and how it is tilted."""
    patches = []
    for members in linear_patches(images):
        mean = images[members].mean(axis=0)
        basis = leading_directions(images[members], _patch_dimension(images))
        patches.append(Patch(mean / (np.linalg.norm(mean) or 1.0), basis))
    return patches


def manifold_distance(a: list[Patch], b: list[Patch]) -> float:
    """Our variant: the closest two patches, from 0 to 1, counting half for place and half for tilt."""
    return min(
        (float(np.linalg.norm(p.heading - q.heading)) / 2 + subspace_distance(p.basis, q.basis)) / 2
        for p in a
        for q in b
    )
