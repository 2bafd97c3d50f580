"""The small network of DCRL. It is plain arrays, so only training needs JAX."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from chmrf_pgm.sets.projections import Affine, pca
from chmrf_pgm.sets.spd import log_covariances

# Outputs start with a total variance near 1. This is the spread that a set of identical images is given.
LEAST_TRACE = 1e-3


class Network(NamedTuple):
    """h = output(tanh(hidden(x)))."""

    hidden: Affine
    output: Affine

    @classmethod
    def from_pca(cls, images: np.ndarray, hidden: int, outputs: int) -> "Network":
        """A network that starts by passing on the leading principal components, gently squashed.

        They are whitened halfway, so that the first few do not drown the rest, nor the noisy ones take over.
        """
        principal = pca(images, hidden)
        deviations = principal(images).std(axis=0)
        first = principal.times(np.diag((deviations * deviations.sum()).clip(1e-12) ** -0.5))
        passing = np.eye(len(first.offset))[:, :outputs]
        return cls(first, Affine(passing, np.zeros(passing.shape[1])))

    def __call__(self, images: Any, tanh: Callable[[Any], Any] = np.tanh) -> Any:
        return self.output(tanh(self.hidden(images)))

    def describe(self, sets: list[np.ndarray], ridge: float) -> np.ndarray:
        """v = vec(log C) for each set, where C is the covariance of the outputs."""
        logs = log_covariances([self(images) for images in sets], ridge, LEAST_TRACE)
        identity = np.eye(len(self.output.offset))
        return np.array(
            [(shift * identity + (basis.T * weights) @ basis).ravel() for shift, weights, basis in logs]
        )
