"""The mistakes that students make, and whether the message says how to mend them."""

import warnings

import numpy as np
import pytest

import chmrf_pgm as pgm


@pytest.fixture
def graph():
    graph = pgm.FactorGraph()
    graph.variables("a", states=2)
    graph.variables("b", states=3)
    graph.variables("x", 4, states=3)
    return graph


@pgm.factor
def agree(a, b, *, strength=0.5):
    return strength * (a == b)


@pgm.factor
def forgets_to_return(a):
    if a:
        return 1.0
    return None


def stranger():
    return pgm.FactorGraph().variables("a")


MISTAKES = {
    "transposed table": (
        lambda g: pgm.Table([g["a"], g["b"]], np.zeros((3, 2))),
        r"transposed: try scores\.T",
    ),
    "transposed unary": (lambda g: pgm.Unary(g["x"], np.zeros((3, 4))), r"transposed: try scores\.T"),
    "transposed edges": (lambda g: pgm.Potts(g["x"], [[0, 1, 2], [1, 2, 3]], 1.0), r"edges\.T"),
    "flat table": (lambda g: pgm.Table([g["a"], g["b"]], np.zeros(6)), r"shape \(2, 3\)"),
    "edges counted from 1": (lambda g: pgm.Potts(g["x"], [[3, 4]], 1.0), "indices 0 to 3"),
    "another graph": (lambda g: g.add(agree(stranger(), g["b"])), r'another graph.*graph\["a"\]'),
    "zoom on another graph": (lambda g: g.draw(around=stranger()), "variables of this graph"),
    "too few variables": (lambda g: agree(g["a"]), "one selection for each state"),
    "too many variables": (lambda g: agree(*g["x"]), "was given 4 variable"),
    "a setting by position": (lambda g: agree(g["a"], g["b"], 2.0), "by keyword"),
    "names for variables": (lambda g: pgm.Table(["a", "b"], np.zeros((2, 3))), r"graph\.variables"),
    "function never called": (lambda g: g.add(agree), "call a @pgm.factor on variables"),
    "no score returned": (lambda g: g.add(forgets_to_return(g["a"])), r"states \(0,\).*returned None"),
    "infinity to forbid": (lambda g: pgm.Unary(g["a"], [0, np.inf]), "-inf to forbid"),
    "engine without brackets": (lambda g: pgm.infer(g, pgm.Gibbs), r"Gibbs\(\)"),
    "states counted from 1": (lambda g: g.condition(a=2), "states 0 to 1"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_message_says_how_to_mend_it(graph, mistake):
    make, advice = MISTAKES[mistake]
    with pytest.raises(pgm.InputError, match=advice):
        make(graph)


@pytest.mark.parametrize(
    "make",
    [
        lambda g: pgm.Unary(g["a"], [0.9, 0.1]),
        lambda g: pgm.Table([g["a"], g["b"]], [[0.2, 0.3, 0.5], [0.1, 0.1, 0.8]]),
        lambda g: pgm.factor(lambda a, b: 0.8 if a == b else 0.1)(g["x"][0], g["x"][1]),
    ],
)
def test_probabilities_where_logs_belong_get_a_warning_at_the_students_line(graph, make):
    with pytest.warns(UserWarning, match=r"np\.log") as caught:
        graph.add(make(graph))
    assert [warning.filename for warning in caught] == [__file__]


def test_ordinary_scores_get_no_warning(graph):
    with warnings.catch_warnings(record=True, action="always") as caught:
        graph.add(pgm.Unary(graph["a"], np.log([0.9, 0.1])), agree(graph["a"], graph["b"]))
    assert not caught
