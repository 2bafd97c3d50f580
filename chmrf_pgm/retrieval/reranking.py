"""The second stage of a search: the tracks with the nearest codes, ordered by their faces."""

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.spatial.distance import cdist


def track_distances(query: np.ndarray, faces: np.ndarray, person: np.ndarray) -> np.ndarray:
    """The distance from the query's faces to each track's, which are (tracks, faces, dimensions).

    It is the distance of the nearest two faces, in a metric that discounts what varies within a track, such
    as pose and light. A photo resembles only the tracks with its pose, so each track's distance is then
    averaged with that of the nearest track of the same ``person``.
    """
    count, each, dimensions = faces.shape
    rows = np.vstack([faces.reshape(-1, dimensions), query], dtype=np.float32)
    rows -= rows[-1].copy()
    rows /= (
        max(rows.max(), -rows.min()) or 1.0
    )  # keeps the squares of very large or small features within range
    tracks = rows[: count * each].reshape(faces.shape)
    residuals = (tracks - tracks.mean(axis=1, keepdims=True)).reshape(-1, dimensions)
    within = residuals.T @ residuals / len(residuals)
    # The ridge is the mean variance. Its floor serves where no track varies, as when each has one face.
    within[np.diag_indices(dimensions)] += max(np.trace(within) / dimensions, 1e-5)
    root = cholesky(within.T, lower=True, overwrite_a=True, check_finite=False)
    white = solve_triangular(root, rows.T, lower=True, overwrite_b=True, check_finite=False).T

    squares = cdist(white[: count * each], white[count * each :], "sqeuclidean")
    own = np.sqrt(squares.reshape(count, -1).min(axis=1) / dimensions)
    return (own + _least_in_group(own, person)) / 2


def _least_in_group(values: np.ndarray, group: np.ndarray) -> np.ndarray:
    least: dict[int, float] = {}
    for member, value in zip(group.tolist(), values.tolist(), strict=True):
        least[member] = min(value, least.get(member, value))
    return np.array([least[member] for member in group.tolist()])
