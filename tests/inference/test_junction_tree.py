"""Exact inference against enumeration, closed forms and published answers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from random_graphs import marginal_error, random_graph

import chmrf_pgm as pgm
from chmrf_pgm.inference.driver import solve

seeds = st.integers(0, 10**6)


def assert_matches_enumeration(graph):
    found, exact = pgm.infer(graph, pgm.JunctionTree()), pgm.infer(graph, pgm.Enumeration())
    assert found.exact
    assert found.log_z == pytest.approx(exact.log_z, abs=1e-9)
    assert found.score == pytest.approx(exact.score, abs=1e-9)
    assert marginal_error(found, exact) < 1e-9


@settings(max_examples=200)
@given(seeds, st.booleans(), st.booleans(), st.sampled_from([1.0, 100.0, 800.0]))
def test_it_matches_enumeration(seed, hard, evidence, strength):
    assert_matches_enumeration(random_graph(seed, hard=hard, evidence=evidence, strength=strength)[0])


@settings(max_examples=60)
@given(seeds, st.booleans(), st.booleans(), st.sampled_from([0.0, 1.0]))
def test_statistics_match_enumeration(seed, hard, evidence, strength):
    graph, _ = random_graph(seed, hard=hard, evidence=evidence, strength=strength)
    found = solve(graph, pgm.JunctionTree(), task="log_z", wants_statistics=True)
    exact = solve(graph, pgm.Enumeration(), wants_statistics=True)
    for terms in graph._free_terms():
        np.testing.assert_allclose(found._statistics(terms), exact._statistics(terms), atol=1e-10)
