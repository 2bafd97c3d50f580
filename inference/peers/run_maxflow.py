"""PyMaxflow's expansion moves on a grid."""

from collections.abc import Callable

import numpy as np
from maxflow.fastmin import aexpansion_grid
from racecourse import Model, run


def expansion(model: Model) -> Callable[[], np.ndarray]:
    labels = model.cost.shape[1]
    cost = model.cost.reshape(model.side or 1, -1, labels)
    return lambda: aexpansion_grid(cost, 1.0 - np.eye(labels)).ravel()


if __name__ == "__main__":
    run({"cut": expansion})
