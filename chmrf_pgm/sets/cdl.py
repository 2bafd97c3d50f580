"""Covariance Discriminative Learning (Wang, Guo, Davis and Dai, CVPR 2012)."""

from typing import ClassVar, Self

import numpy as np

from chmrf_pgm.sets import spd
from chmrf_pgm.sets.base import SetEmbedding
from chmrf_pgm.sets.inputs import Sets, check_choice, check_counts, check_positive
from chmrf_pgm.sets.labels import Labels
from chmrf_pgm.sets.linear import centred
from chmrf_pgm.sets.projections import Affine, kernel_pca, lda, pls


class CDL(SetEmbedding):
    """Model each set by its covariance, flatten that with the matrix logarithm, and learn linearly there.

    A covariance ignores where its set lies. If the mean matters, or sets are very small, use `HERML`.

    Args:
        method: ``"pls"`` regresses class indicators and picks the largest. ``"lda"`` projects on Fisher's
            directions and picks the nearest training set.
        n_components: By default 20, or twice the classes if that is more, for PLS; and one fewer than the
            classes for LDA.
        kernel: ``"log"`` is trace(log C₁ · log C₂). ``"balanced"``, our variant, first gives the features
            similar variances, and counts a set's overall size once, not once for every feature.
        ridge: The share of a covariance's trace that is added to its diagonal.
    """

    _kind = "CDL"
    _state: ClassVar[dict[str, type]] = SetEmbedding._state | {
        "scale_": np.ndarray,
        "logs_": spd.Logs,
        "projection_": Affine,
    }

    def __init__(
        self,
        *,
        method: str = "pls",
        n_components: int | None = None,
        kernel: str = "balanced",
        ridge: float = spd.RIDGE,
    ) -> None:
        self.method = method
        self.n_components = n_components
        self.kernel = kernel
        self.ridge = ridge

    def fit(self, sets: Sets, labels: Labels) -> Self:
        """Learn from sets, each an array with a row for each image, and one label for each set."""
        check_choice("method", self.method, ("pls", "lda"))
        check_choice("kernel", self.kernel, ("balanced", "log"))
        check_positive(ridge=self.ridge)
        if self.n_components is not None:
            check_counts(n_components=self.n_components)
        sets = self._start_fit(sets, labels)
        self.scale_ = feature_scale(sets) if self.kernel == "balanced" else np.ones(self.n_features_in_)
        self.logs_ = self._logs(sets)
        kernel = self._kernel(self.logs_)
        coordinates = kernel_pca(kernel, len(kernel))
        learn = pls if self.method == "pls" else lda
        self.projection_ = coordinates.then(learn(coordinates(kernel), self.codes_, self.n_components))
        self.embedding_ = self.projection_(kernel)
        return self

    def _logs(self, sets: list[np.ndarray]) -> spd.Logs:
        return spd.Logs.of(spd.log_covariances([images / self.scale_ for images in sets], self.ridge))

    def _kernel(self, logs: spd.Logs) -> np.ndarray:
        return (spd.balanced_kernel if self.kernel == "balanced" else spd.kernel_matrix)(logs, self.logs_)

    def _embed(self, sets: list[np.ndarray]) -> np.ndarray:
        return self.projection_(self._kernel(self._logs(sets)))

    def _class_scores(self, sets: Sets) -> np.ndarray:
        return self.transform(sets) if self.method == "pls" else super()._class_scores(sets)


def feature_scale(sets: list[np.ndarray]) -> np.ndarray:
    """Each feature's deviation, raised a little so that an almost constant one is not blown up."""
    deviation = centred(np.concatenate(sets)).std(axis=0)
    return deviation + (0.05 * deviation.mean() or 1.0)
