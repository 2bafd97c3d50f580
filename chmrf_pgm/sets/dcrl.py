"""Discriminative Covariance oriented Representation Learning (Wang, Wang, Shan and Chen, CVPR 2017)."""

from typing import ClassVar, Self

import numpy as np

from chmrf_pgm.sets.base import SetEmbedding
from chmrf_pgm.sets.inputs import Sets, check_choice, check_counts, check_positive
from chmrf_pgm.sets.labels import Labels
from chmrf_pgm.sets.linear import centred
from chmrf_pgm.sets.network import Network
from chmrf_pgm.sets.projections import Affine, pca, pls
from chmrf_pgm.sets.spd import RIDGE

# Steps and learning rate. The graph loss has no lower bound, so it is followed only a short way.
SCHEDULES = {"softmax": (60, 1e-3), "graph": (50, 1e-4)}


class DCRL(SetEmbedding):
    """Train a network on images so that the covariances of its outputs tell the classes apart.

    The network is our variant: one tanh layer and one linear layer, started from PCA, so no seed is needed.
    `transform` gives the flattened log-covariance of a set's outputs.

    Args:
        loss: ``"softmax"`` classifies the log-covariances. ``"graph"`` pulls neighbours of one class
            together, and pushes those of different classes apart.
        classifier: How the trained log-covariances are classified: ``"pls"`` or ``"nearest"``.
        hidden: The hidden units. There are fewer if the images span fewer directions.
        outputs: The features whose covariance models a set; at most ``hidden``.
        steps: Steps of Adam: by default 60 for softmax and 50 for the graph. 0 leaves the network untrained.
        learning_rate: By default 0.001 for softmax and 0.0001 for the graph.
        ridge: The share of a covariance's trace that is added to its diagonal.

    Attributes:
        objective_: The loss at the start and after each step. Empty if there are no steps.
    """

    _kind = "DCRL"
    _state: ClassVar[dict[str, type]] = SetEmbedding._state | {
        "centre_": np.ndarray,
        "scale_": float,
        "network_": Network,
        "regression_": Affine,
        "objective_": np.ndarray,
    }

    def __init__(
        self,
        *,
        loss: str = "softmax",
        classifier: str = "pls",
        hidden: int = 128,
        outputs: int = 48,
        steps: int | None = None,
        learning_rate: float | None = None,
        ridge: float = RIDGE,
    ) -> None:
        self.loss = loss
        self.classifier = classifier
        self.hidden = hidden
        self.outputs = outputs
        self.steps = steps
        self.learning_rate = learning_rate
        self.ridge = ridge

    def fit(self, sets: Sets, labels: Labels) -> Self:
        """Learn from sets, each an array with a row for each image, and one label for each set."""
        check_choice("loss", self.loss, SCHEDULES)
        check_choice("classifier", self.classifier, ("pls", "nearest"))
        steps = SCHEDULES[self.loss][0] if self.steps is None else self.steps
        rate = SCHEDULES[self.loss][1] if self.learning_rate is None else self.learning_rate
        check_counts(hidden=self.hidden, outputs=self.outputs)
        check_counts(0, steps=steps)
        check_positive(learning_rate=rate, ridge=self.ridge)
        sets = self._start_fit(sets, labels)
        images = np.concatenate(sets)
        self.centre_ = images.mean(axis=0)
        self.scale_ = float(np.sqrt(centred(images).var(axis=0).sum())) or 1.0
        inputs = self._inputs(sets)
        network, history = Network.from_pca(np.concatenate(inputs), self.hidden, self.outputs), np.zeros(0)
        if steps:
            from chmrf_pgm.sets.dcrl_training import train

            network, history = train(network, inputs, self.codes_, self.loss, steps, rate, self.ridge)
        self.network_, self.objective_ = network, history
        self.embedding_ = self._embed(sets)
        coordinates = pca(self.embedding_, len(sets))
        self.regression_ = coordinates.then(pls(coordinates(self.embedding_), self.codes_))
        return self

    def _inputs(self, sets: list[np.ndarray]) -> list[np.ndarray]:
        """Images of about unit length, so that one learning rate suits features in any units."""
        return [(images - self.centre_) / self.scale_ for images in sets]

    def _embed(self, sets: list[np.ndarray]) -> np.ndarray:
        return self.network_.describe(self._inputs(sets), self.ridge)

    def _class_scores(self, sets: Sets) -> np.ndarray:
        if self.classifier == "nearest":
            return super()._class_scores(sets)
        vectors = self.transform(sets)
        return self.regression_(vectors)
