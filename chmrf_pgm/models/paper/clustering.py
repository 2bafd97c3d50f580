"""Algorithm 2: constrained clustering of the sampled faces, by EM with an engine for its E step."""

import threading
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from chmrf_pgm.factors.gaussian import log_densities
from chmrf_pgm.graph.factor_graph import FactorGraph
from chmrf_pgm.inference.driver import solve
from chmrf_pgm.inference.engine import Engine
from chmrf_pgm.models.paper import tuning
from chmrf_pgm.models.paper.gaussians import Gaussians, fit_gaussians
from chmrf_pgm.models.paper.model import Model
from chmrf_pgm.models.paper.neighbourhoods import Ingredients, Knobs, multiplier_of, neighbourhood
from chmrf_pgm.models.paper.options import PaperOptions

SETTLED = 0.001  # the share of faces that may still change label
RETUNE_AT = 2  # the iteration whose M step moves gamma and epsilon too


class Clustering(NamedTuple):
    """Algorithm 2's answer.

    Attributes:
        states: The last states of all blocks, with each face at its most probable label (line 9).
        objective: Eq. 15, for one face on average.
    """

    states: dict[str, np.ndarray]
    gaussians: Gaussians
    knobs: Knobs
    neighbourhood: np.ndarray
    objective: float
    iterations: int


@dataclass(frozen=True, eq=False)
class Clusterer:
    """Runs Algorithm 2, always from the k-means labels ``start``."""

    model: Model
    options: PaperOptions
    engine: Engine
    start: np.ndarray
    rng: np.random.Generator
    interrupt: threading.Event

    def best(self, parts: Ingredients, knobs: Knobs, links: np.ndarray) -> Clustering:
        """One run, or under grid search the best of a run for each gamma and epsilon."""
        is_grid = self.options.tuning == "grid"
        first, *others = tuning.grid_of(knobs, self.options.neighbourhood) if is_grid else [knobs]
        best = self.run(parts, first, links)
        for setting in others:
            if not self.interrupt.is_set():
                best = max(best, self.run(parts, setting, links), key=lambda run: run.objective)
        return best

    def run(self, parts: Ingredients, knobs: Knobs, links: np.ndarray) -> Clustering:
        features, options = self.model.features, self.options
        labels, states = self.start, {"face": self.start}
        gaussians = fit_gaussians(features, self._one_hot(labels))
        weights, graph = self._graph(parts, gaussians, knobs, links)
        retunes = options.tuning == "gradient" and parts.spectrum is not None

        for iteration in range(1, options.iterations + 1):
            states, posterior = self._e_step(graph, states)
            field = self._one_hot(states["face"])
            changed, labels = np.mean(posterior.argmax(axis=1) != labels), posterior.argmax(axis=1)
            gaussians = fit_gaussians(features, posterior)
            if retunes and iteration == min(RETUNE_AT, options.iterations):
                knobs = tuning.knobs_by_gradient(knobs, parts, options, field, posterior)
                weights, graph = self._graph(parts, gaussians, knobs, links)
            elif options.tuning != "none":
                best_beta = tuning.beta_by_grid if options.tuning == "grid" else tuning.beta_by_gradient
                knobs = knobs._replace(beta=best_beta(weights @ field, posterior))
            if self.interrupt.is_set() or (changed <= SETTLED and iteration > RETUNE_AT):
                break
            graph = graph.with_params(gaussians._asdict(), beta=knobs.beta)

        objective = _objective(log_densities(features, *gaussians), knobs.beta, weights @ field)
        return Clustering({**states, "face": labels}, gaussians, knobs, weights, objective, iteration)

    def _graph(
        self, parts: Ingredients, gaussians: Gaussians, knobs: Knobs, links: np.ndarray
    ) -> tuple[np.ndarray, FactorGraph]:
        weights = neighbourhood(parts, knobs, multiplier_of(parts, knobs.gamma, self.options))
        return weights, self.model.graph(gaussians, knobs.beta, weights).condition(link=links)

    def _e_step(
        self, graph: FactorGraph, states: dict[str, np.ndarray]
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Lines 3 and 4: a new field, and each face's posterior (Eq. 13). A MAP engine gives indicators."""
        result = solve(graph, self.engine, seed=self.rng, start=states)
        modes = {name: rows.argmax(axis=1) for name, rows in (result.marginals or {}).items()}
        field = result.diagnostics.get("field") or result.assignment or modes
        return field, result.marginals["face"] if result.marginals else self._one_hot(field["face"])

    def _one_hot(self, labels: np.ndarray) -> np.ndarray:
        return (labels[:, None] == np.arange(self.model.people)).astype(float)


def _objective(log_density: np.ndarray, beta: float, pull: np.ndarray) -> float:
    """Eq. 15 is the sum of Eq. 16 and Eq. 17."""
    posterior = softmax(log_density + beta * pull, axis=1)
    return float((posterior * log_density).sum() / len(pull) + tuning.agreement(beta, pull, posterior))
