"""Fitting beta and gamma to one video, by gradient and without labels.

Given its neighbours' labels, psi_p2 gives each track a prior over people, and the Gaussians a likelihood. The
probability of its looks is then

    sum_k N(x_i | mu_k) softmax_k(beta sum_j V_ij(gamma) [y_j = k]),

a ratio of two partition functions. The gradient of its log is that of the paper's Eq. 17. Each mean is fitted
without the track itself, or the Gaussians would only repeat the labels, and beta would grow without end.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import minimize

from chmrf_pgm.diff.functions import log_z
from chmrf_pgm.factors.unary import Unary
from chmrf_pgm.graph.factor_graph import FactorGraph
from chmrf_pgm.graph.params import Param
from chmrf_pgm.inference.local.mean_field import MeanField
from chmrf_pgm.models.joint.model import LARGEST_GAMMA, Model

BOUNDS = {"beta": (1e-2, 1e2), "gamma": (1e-2, LARGEST_GAMMA)}


def tuned(model: Model, labels: np.ndarray) -> dict[str, float]:
    """The best beta and gamma for these labels, climbing from the model's own."""
    evidence = model.evidence
    assert evidence is not None
    person = np.zeros(len(evidence.mass), np.int64)
    person[evidence.tracks[evidence.tracks >= 0]] = labels[evidence.tracks >= 0]
    people, person = np.unique(person, return_inverse=True)
    shape, (first, second) = (len(person), len(people)), evidence.pairs.T
    likelihood = _held_out_gaussians(evidence.looks.means, evidence.mass, person)

    # With the field fixed the tracks are independent, so one pass of mean field is exact.
    graph, engine = FactorGraph(), MeanField(iterations=1)
    graph.add(Unary(graph.variables("y", *shape), Param("scores", np.zeros(shape))))
    units = model.pair_units

    @jax.jit
    @jax.value_and_grad
    def loss(logs: Any) -> Any:
        beta, gamma = jnp.exp(logs)
        v = beta * model.same_odds(gamma) * units
        prior = jnp.zeros(shape).at[first, person[second]].add(v).at[second, person[first]].add(v)
        fit = log_z(graph, {"scores": prior + likelihood}, engine) - log_z(graph, {"scores": prior}, engine)
        # Where nothing disagrees the data set no limit, so each has a standard normal prior on its log.
        return (logs @ logs / 2 - fit) / len(person)

    bounds = np.log(list(BOUNDS.values()))
    start = np.log([np.clip(model.weights[name], *ends) for name, ends in BOUNDS.items()])
    with jax.enable_x64(True):
        best = minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"maxfun": 60}).x
    return {name: float(np.clip(np.exp(log), *BOUNDS[name])) for name, log in zip(BOUNDS, best, strict=True)}


def _held_out_gaussians(points: np.ndarray, mass: np.ndarray, person: np.ndarray) -> np.ndarray:
    """log N(x_i | mu_k) up to a constant, with each mean shrunk by one track toward the video's mean face."""
    own = person[:, None] == np.arange(person.max() + 1)
    sums, masses = own.T * mass @ points, mass @ own + mass.mean()
    means = sums / masses[:, None]
    squared = (points**2).sum(axis=1)[:, None] - 2 * points @ means.T + (means**2).sum(axis=1)
    squared[own] *= (masses[person] / (masses[person] - mass)) ** 2
    variance = (squared[own].mean() + 1e-9) / points.shape[1]
    return (squared.min(axis=1, keepdims=True) - squared) / (2 * variance)
