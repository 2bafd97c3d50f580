"""Each person's appearance as one Gaussian: the features, the k-means start and the M step."""

import warnings
from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

VARIANCE_FLOOR = 1e-4  # features have a mean variance of 1
K_MEANS_STARTS = 4


class Gaussians(NamedTuple):
    means: np.ndarray
    covariances: np.ndarray


def principal_components(features: np.ndarray, dimensions: int) -> np.ndarray:
    """The features on their first principal axes, scaled as a whole to a mean variance of 1."""
    centred = features - features[0]  # exactly zero if the features are constant
    centred = centred / (np.abs(centred).max() or 1.0)
    left, sizes, _ = np.linalg.svd(centred - centred.mean(axis=0), full_matrices=False)
    kept = max(1, min(dimensions, int((sizes > 1e-9 * sizes[0]).sum())))
    projected = left[:, :kept] * sizes[:kept]
    return projected / (projected.std() or 1.0)


def k_means_labels(features: np.ndarray, clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Algorithm 2, line 1."""
    k_means = KMeans(clusters, n_init=K_MEANS_STARTS, random_state=int(rng.integers(2**31)))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # fewer distinct faces than people is no fault
        return k_means.fit_predict(features).astype(np.int64)


def fit_gaussians(features: np.ndarray, posterior: np.ndarray) -> Gaussians:
    """Eq. 18 and 19, for a posterior of shape (faces, people).

    A person with few faces has a singular covariance. So each is shrunk toward the pooled one, which counts
    as two faces for each dimension.
    """
    faces, dimensions = posterior.sum(axis=0), features.shape[1]
    means = posterior.T @ features / np.maximum(faces, 1e-12)[:, None]
    scatters = np.stack(
        [(features - m).T * q @ (features - m) for m, q in zip(means, posterior.T, strict=True)]
    )
    pooled, prior_faces = scatters.sum(axis=0) / len(features), 2 * dimensions
    covariances = (scatters + prior_faces * pooled) / (faces + prior_faces)[:, None, None]
    return Gaussians(means, covariances + VARIANCE_FLOOR * np.eye(dimensions))
