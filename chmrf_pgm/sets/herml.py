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
# The Gaussian holds the mean too, so the mean on its own counts for less.
PRIOR_WEIGHTS = np.array([0.3, 1.0, 1.0])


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
        weights: The weights of the mean, the covariance and the Gaussian in that sum. By default 0.3, 1 and
            1, each times the odds that its model alone names a left-out training set correctly.
        slack: As in `ITML`.
        max_iter: The most steps of descent for each metric.
        ridge: The share of a covariance's trace that is added to its diagonal.
        random_state: The seed for sampling pairs, when there are many sets.

    Attributes:
        weights_: The three weights, scaled to a sum of 1.
        objective_: The sum of the three ITML objectives, at the start and after each step.
    """

    _kind = "HERML"
    _state: ClassVar[dict[str, type]] = SetEmbedding._state | {
        "centre_": np.ndarray,
        "scale_": np.ndarray,
        "statistics_": Statistics,
        "projection_": Affine,
        "weights_": np.ndarray,
        "objective_": np.ndarray,
    }

    def __init__(
        self,
        *,
        weights: tuple[float, float, float] | None = None,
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
        given = np.ones(3) if self.weights is None else np.asarray(self.weights, dtype=float)
        if given.shape != (3,) or not (given.min() >= 0 and 0 < given.sum() < np.inf):
            raise InputError(f"weights must be three numbers, none negative, not all 0: got {self.weights}.")
        sets = self._start_fit(sets, labels)
        self.centre_ = np.mean([images.mean(axis=0) for images in sets], axis=0)
        self.scale_ = feature_scale(sets)
        self.statistics_ = self._statistics(sets)
        kernels = self.statistics_.kernels(self.statistics_)
        spaces = [kernel_pca(kernel) for kernel in kernels]
        points = [space(kernel) for space, kernel in zip(spaces, kernels, strict=True)]
        if self.weights is None:
            given = PRIOR_WEIGHTS * np.array(
                [_left_out_odds(coordinates, self.codes_) for coordinates in points]
            )
        self.weights_ = given / given.sum()
        maps, histories = [], []
        for space, coordinates, weight in zip(spaces, points, self.weights_, strict=True):
            metric = ITML(
                bounds=BOUNDS, slack=self.slack, max_iter=self.max_iter, random_state=self.random_state
            )
            metric.fit(coordinates, self.codes_)
            maps.append(space.times(np.sqrt(weight) * metric.components_.T))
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


def _left_out_odds(points: np.ndarray, codes: np.ndarray) -> float:
    """Right against wrong answers of ridge regression on uncorrelated coordinates, leaving each set out.

    ITML can part the training sets in any of the spaces, so its own fit does not show which to trust.
    """
    indicators, scatter = np.eye(codes.max() + 1)[codes], np.sum(points**2, axis=0)
    shrunk = points / (scatter + 0.1)  # the mean scatter of a set is 1
    fitted, leverage = shrunk @ (points.T @ indicators), np.vecdot(shrunk, points)
    fitted, leverage = fitted + indicators.mean(axis=0), leverage + 1 / len(codes)  # the intercept
    # Taking away a set's own vote gives its left-out scores, up to a positive factor.
    right = np.sum((fitted - leverage[:, None] * indicators).argmax(axis=1) == codes)
    return float((right + 1) / (len(codes) - right + 1))
