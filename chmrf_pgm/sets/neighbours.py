"""Neighbour graphs within and between classes, as graph embedding uses them."""

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors


def nearest_by_class(points: np.ndarray, codes: np.ndarray, most: int, *, like: bool) -> np.ndarray:
    """For each point, its ``most`` nearest points of the same class, or of other classes. Padded with -1."""
    nearest = np.full((len(points), min(most, len(points))), -1)
    for code in np.unique(codes):
        members = np.flatnonzero(codes == code)
        candidates = members if like else np.flatnonzero(codes != code)
        if count := min(most, len(candidates) - like):
            search = NearestNeighbors(n_neighbors=count).fit(points[candidates])
            # With no query given, a point is not counted as its own neighbour.
            found = search.kneighbors(None if like else points[members], return_distance=False)
            nearest[members, :count] = candidates[found]
    return nearest


def neighbour_graph(points: np.ndarray, codes: np.ndarray, most: int, *, like: bool) -> sparse.csr_array:
    """A symmetric matrix with 1 where either point is among the other's `nearest_by_class`."""
    nearest = nearest_by_class(points, codes, most, like=like)
    rows, ranks = np.nonzero(nearest >= 0)
    graph = sparse.csr_array((np.ones(len(rows)), (rows, nearest[rows, ranks])), shape=(len(points),) * 2)
    return graph.maximum(graph.T)
