"""The baseline that learns nothing: name a set after the nearest training set."""

from typing import ClassVar, Self

import numpy as np

from chmrf_pgm.sets.base import SetClassifier
from chmrf_pgm.sets.distances import SetMetric, check_metric, set_distances
from chmrf_pgm.sets.inputs import Sets
from chmrf_pgm.sets.labels import Labels
from chmrf_pgm.sets.stacks import Stack


class NearestSet(SetClassifier):
    """Nearest neighbour under any set distance.

    Args:
        metric: A name in `METRICS`, or a function ``(set_a, set_b) -> float``. Only a name can be saved.
    """

    _kind = "NearestSet"
    _state: ClassVar[dict[str, type]] = SetClassifier._state | {"gallery_": Stack}

    def __init__(self, *, metric: SetMetric = "nearest") -> None:
        self.metric = metric

    def fit(self, sets: Sets, labels: Labels) -> Self:
        """Keep the sets, each an array with a row for each image, and their labels."""
        check_metric(self.metric)
        self.gallery_ = Stack.of(self._start_fit(sets, labels))
        return self

    def _class_scores(self, sets: Sets) -> np.ndarray:
        probes = self._checked(sets)
        gallery = np.split(self.gallery_.rows, self.gallery_.starts[1:-1])
        return self._nearest_of_each_class(set_distances(probes, gallery, metric=self.metric))
