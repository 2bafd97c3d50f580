"""Hybrid Euclidean-and-Riemannian Metric Learning (Huang, Wang, Shan and Chen, ACCV 2014), our variant."""

from typing import ClassVar, NamedTuple, Self

import numpy as np
from scipy.linalg import block_diag

from chmrf_pgm.sets import spd
from chmrf_pgm.sets.base import SetEmbedding
from chmrf_pgm.sets.cdl import feature_scale
from chmrf_pgm.sets.inputs import Sets, check_counts, check_positive
from chmrf_pgm.sets.itml import ITML
from chmrf_pgm.sets.labels import Labels
from chmrf_pgm.sets.projections import Affine, kernel_pca
from chmrf_pgm.support.errors import InputError

BOUNDS = (0.01, 2.0)


class Statistics(NamedTuple):
    """Three models of each set."""

    means: np.ndarray
    covariances: spd.Logs
    gaussians: spd.Logs

    def kernels(self, other: "Statistics") -> list[np.ndarray]:
        return [
            self.means @ other.means.T,
            spd.balanced_kernel(self.covariances, other.covariances),
            spd.balanced_kernel(self.gaussians, other.gaussians),
        ]


class HERML(SetEmbedding):
    """Model each set by its mean, covariance and Gaussian, learn a metric for each, and add them up.

    In our variant each model's kernel gives kernel-PCA coordinates, `ITML` learns a metric on those, and a
    set is named after the training set with the least sum of squared distances.

    Args:
        weights: The weights of the mean, the covariance and the Gaussian in that sum.
        slack: As in `ITML`.
        max_iter: The most steps of descent for each metric.
        ridge: The share of a covariance's trace that is added to its diagonal.
        random_state: The seed for sampling pairs, when there are many sets.

    Attributes:
        objective_: The sum of the three ITML objectives, at the start and after each step.
    """

    _kind = "HERML"
    _state: ClassVar[dict[str, type]] = SetEmbedding._state | {
        "centre_": np.ndarray,
        "scale_": np.ndarray,
        "statistics_": Statistics,
        "projection_": Affine,
        "objective_": np.ndarray,
    }

    def __init__(
        self,
        *,
        weights: tuple[float, float, float] = (0.1, 1.0, 1.0),
        slack: float = 3.0,
        max_iter: int = 100,
        ridge: float = spd.RIDGE,
        random_state: int | None = 0,
    ) -> None:
        self.weights = weights
        self.slack = slack
        self.max_iter = max_iter
        self.ridge = ridge
        self.random_state = random_state

    def fit(self, sets: Sets, labels: Labels) -> Self:
        """Learn from sets, each an array with a row for each image, and one label for each set."""
        check_positive(slack=self.slack, ridge=self.ridge)
        check_counts(max_iter=self.max_iter)
        if np.shape(self.weights) != (3,) or not (min(self.weights) >= 0 and 0 < sum(self.weights) < np.inf):
            raise InputError(
                f"weights must be three numbers, none negative, not all 0: got {self.weights!r}."
            )
        sets = self._start_fit(sets, labels)
        self.centre_ = np.mean([images.mean(axis=0) for images in sets], axis=0)
        self.scale_ = feature_scale(sets)
        self.statistics_ = self._statistics(sets)
        kernels = self.statistics_.kernels(self.statistics_)
        maps, histories = [], []
        for kernel, weight in zip(kernels, self.weights, strict=True):
            coordinates = kernel_pca(kernel)
            metric = ITML(
                bounds=BOUNDS, slack=self.slack, max_iter=self.max_iter, random_state=self.random_state
            )
            metric.fit(coordinates(kernel), self.codes_)
            maps.append(coordinates.times(np.sqrt(weight) * metric.components_.T))
            histories.append(metric.objective_)
        # Side by side, the three spaces add their squared distances.
        matrices, offsets = zip(*maps, strict=True)
        self.projection_ = Affine(block_diag(*matrices), np.concatenate(offsets))
        self.embedding_ = self.projection_(np.hstack(kernels))
        steps = np.arange(max(map(len, histories)))
        self.objective_ = np.sum([history.take(steps, mode="clip") for history in histories], axis=0)
        return self

    def _statistics(self, sets: list[np.ndarray]) -> Statistics:
        sets = [(images - self.centre_) / self.scale_ for images in sets]
        return Statistics(
            np.array([images.mean(axis=0) for images in sets]),
            spd.Logs.of(spd.log_covariances(sets, self.ridge)),
            spd.Logs.of(spd.log_gaussians(sets, self.ridge)),
        )

    def _embed(self, sets: list[np.ndarray]) -> np.ndarray:
        return self.projection_(np.hstack(self._statistics(sets).kernels(self.statistics_)))
