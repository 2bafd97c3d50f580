"""Objectives against their definitions, and gradients against finite differences, for every factor kind."""

import itertools
import math

import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import logsumexp

import chmrf_pgm as pgm
from chmrf_pgm.learning.likelihood import Likelihood
from chmrf_pgm.learning.posterior import Posterior
from chmrf_pgm.learning.pseudo_likelihood import PseudoLikelihood
from chmrf_pgm.learning.samples import read_samples

STATES = [3, 3, 2, 2, 2]
EDGES = [[0, 1], [1, 2]]


@pgm.factor
def with_if(a, b, c, *, strength):
    if a <= b <= c:
        return strength**2
    return -math.inf if (a, b, c) == (2, 1, 1) else 0.0


@pgm.factor
def with_if_on_the_parameter(a, b, *, width):
    return -abs(a - b) / width if abs(a - b) < width else -1.0


@pgm.factor
def with_jax(a, b, *, scores, data):
    return jnp.tanh(scores[a] * data) * (a != b)


class ByParts(pgm.Factor):
    def score(self, a, b, *, pull):
        return 2 * pull * (a == b)

    def parts(self):
        return [pgm.Potts(self.scope[0].__class__(self.scope[0].block), [[0, 1]], 2 * self.settings["pull"])]


def kinds(x, z):
    rng = np.random.default_rng(0)

    def param(name, *shape):
        return pgm.Param(name, rng.normal(size=shape), prior=lambda value: -jnp.sum(value**2))

    hard = np.array([[0.5, -np.inf], [1.0, 0.3]])
    spread = pgm.Formula(lambda root: root @ root.T + jnp.eye(2), param("root", 2, 2))
    return {
        "tables": [pgm.Unary(x, param("u", 3, 3)), pgm.Table([z[0], z[1]], param("b") * hard)],
        "potts": [pgm.Potts(x, EDGES, param("w", 2)), pgm.Potts(x, matrix=param("m") * np.ones((3, 3)))],
        "gated": [pgm.GatedPotts(x, EDGES, gates=z, disagreement=param("g", 2))],
        "count": [pgm.Cardinality([x, z], 1, scores=param("c", 3), groups=[0, 0, 1, 0, 1])],
        "gaussian": [pgm.Gaussian(x, rng.normal(size=(3, 2)), param("mean", 3, 2), spread)],
        "if": [with_if(x[0], x[1], x[2], strength=param("s"))],
        "if on a parameter": [with_if_on_the_parameter(x[0], x[1], width=pgm.Param("width", 1.5))],
        "jax": [with_jax(x[:2], z, scores=param("t", 3), data=[0.5, 2.0])],
        "parts": [ByParts(x[0], x[1], pull=param("p"))],
    }


def model(kind):
    graph = pgm.FactorGraph()
    x, z = graph.variables("x", 3, STATES[:3]), graph.variables("z", 2)
    graph.add(pgm.Table([x[2], z[0]], [[0.4, 0.0], [-1.0, 0.2]]), *kinds(x, z)[kind])
    return graph


def score(graph, states):
    return graph.score({"x": states[:3], "z": states[3:]})


def log_likelihood(graph, row):
    every = np.array(list(itertools.product(*map(range, STATES))))
    scores = np.array([score(graph, states) for states in every])
    return logsumexp(scores[((every == row) | (row < 0)).all(axis=1)]) - logsumexp(scores)


def log_pseudo_likelihood(graph, row):
    varied = [[score(graph, np.where(np.arange(5) == v, k, row)) for k in range(STATES[v])] for v in range(5)]
    return sum(score(graph, row) - logsumexp(scores) for scores in varied)


def check_gradient(posterior, objective):
    point = posterior.start
    direction = np.random.default_rng(1).normal(size=len(point))
    up, down = (posterior.evaluate(objective, point + h * direction)[0] for h in (1e-6, -1e-6))
    slope = posterior.evaluate(objective, point)[1] @ direction
    assert abs(slope) > 1e-4
    assert slope == pytest.approx((up - down) / 2e-6, rel=1e-5, abs=1e-7)


@pytest.mark.parametrize("kind", list(kinds(*model("potts").blocks.values())))
def test_values_and_gradients(kind, monkeypatch):
    whole = model(kind)
    posterior = Posterior(whole, list(whole.params), 4)
    for evidence in ({}, {"x": {1: 1}}, {"z": {0: 1}}):
        graph = posterior.weights.graph = whole.condition(evidence)  # one compiled gradient serves all three
        drawn = pgm.infer(graph, pgm.Enumeration(samples=4)).samples
        samples = read_samples(graph, drawn)
        pseudo = PseudoLikelihood(posterior.weights, samples)
        expected = [log_pseudo_likelihood(graph, row) for row in samples.rows]
        assert pseudo(graph)[0] == pytest.approx(samples.shares @ expected)
        check_gradient(posterior, pseudo)

        drawn["x"][1:3, 0] = drawn["z"][2:] = -1
        samples = read_samples(graph, drawn)
        expected = [log_likelihood(graph, row) for row in samples.rows]
        for few in (0, 1024):  # hidden states by the engine, and by enumeration
            monkeypatch.setattr("chmrf_pgm.learning.likelihood.FEW_COMPLETIONS", few)
            exact = Likelihood(posterior.weights, samples, pgm.Enumeration(), np.random.default_rng(0))
            assert exact(graph)[0] == pytest.approx(samples.shares @ expected)
            check_gradient(posterior, exact)


def test_a_function_too_wide_to_tabulate_has_a_pseudo_likelihood_gradient():
    @pgm.factor
    def majority(*states, strength):
        return strength * abs(sum(states) - 11)

    graph = pgm.FactorGraph()
    graph.add(majority(*graph.variables("x", 22), strength=pgm.Param("strength", 0.3)))
    observed = {"x": np.random.default_rng(0).integers(2, size=(3, 22))}
    posterior = Posterior(graph, ["strength"], 3)
    check_gradient(posterior, PseudoLikelihood(posterior.weights, read_samples(graph, observed)))
    with pytest.raises(pgm.Refusal, match="pseudo-likelihood"):
        pgm.learn(graph, observed, engine="gibbs")
