import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from random_graphs import random_graph

import chmrf_pgm as pgm


def spin_glass(scale=1.0):
    rng = np.random.default_rng(0)
    graph, edges = pgm.FactorGraph(), pgm.grid_edges(12, 12)
    x = graph.variables("x", 144)
    graph.add(pgm.Potts(x, edges=edges, weights=scale * rng.normal(size=len(edges))))
    return graph


@given(st.integers(0, 10**6), st.booleans())
def test_small_graphs_are_solved(seed, evidence):
    graph, _ = random_graph(seed, evidence=evidence)
    result = pgm.infer(graph, pgm.Annealing(), seed=seed)
    assert not result.exact
    assert result.score == pytest.approx(pgm.infer(graph, pgm.Enumeration()).score)


@given(st.integers(0, 10**6))
def test_the_best_seen_is_kept_under_hard_constraints(seed):
    graph, _ = random_graph(seed, hard=True, strength=3.0)
    result = pgm.infer(graph, pgm.Annealing(sweeps=20), seed=seed)
    assert result.score >= result.trace["score"].max() > -np.inf
    best = pgm.infer(graph, pgm.Enumeration())
    assert pgm.infer(graph, pgm.Annealing(sweeps=3), start=best).score == pytest.approx(best.score)


def test_it_escapes_the_optima_that_hold_icm():
    graph = spin_glass()
    best = pgm.infer(graph, pgm.JunctionTree(), task="map").score
    assert pgm.infer(graph, pgm.ICM()).score < 0.9 * best
    assert pgm.infer(graph, pgm.Annealing(sweeps=20_000)).score > 0.97 * best


@pytest.mark.parametrize("scale", [2.0**-20, 2.0**20])
def test_temperatures_follow_the_scale_of_the_scores(scale):
    plain, scaled = (pgm.infer(spin_glass(s), pgm.Annealing(sweeps=100)) for s in (1.0, scale))
    assert scaled.trace["temperature"] == pytest.approx(scale * plain.trace["temperature"])
    assert (scaled.assignment["x"] == plain.assignment["x"]).all()


def test_a_time_limit_is_filled_by_restarts_or_met_by_cooling_faster():
    assert pgm.infer(spin_glass(), pgm.Annealing(sweeps=2), seconds=0.3).seconds > 0.25
    assert pgm.infer(spin_glass(), pgm.Annealing(sweeps=10**12), seconds=0.3).score > 0


def test_a_function_too_wide_for_a_table_is_searched():
    graph = pgm.FactorGraph()
    graph.add(pgm.factor(lambda *states: -abs(sum(states) - 7.0))(*graph.variables("x", 24)))
    assert pgm.infer(graph, pgm.Annealing(sweeps=10)).assignment["x"].sum() == 7
