import numpy as np
import pytest

import chmrf_pgm as pgm


@pytest.fixture
def chain():
    graph = pgm.FactorGraph()
    x = graph.variables("x", 3, states=[2, 3, 3])
    graph.add(pgm.Potts(x, edges=[[1, 0], [1, 2]], weights=pgm.Param("beta", 2.0) * np.array([1.0, -np.inf])))
    return graph


def test_conditioning_keeps_names_shapes_and_scores(chain):
    given = chain.condition(x={1: 1})
    result = pgm.infer(given, pgm.Enumeration())
    assert result.marginals["x"] == pytest.approx(
        np.array([[1, np.e**2, 0] / (1 + np.exp(2)), [0, 1, 0], [0.5, 0, 0.5]])
    )
    assert given.score({"x": [1, 1, 0]}) == chain.score({"x": [1, 1, 0]}) == 2.0
    assert given.score({"x": [0, 0, 1]}) == -np.inf
    assert (given.evidence, chain.evidence) == ({"x": {1: 1}}, {})


def test_new_parameter_values_keep_hard_constraints_and_leave_the_old_graph(chain):
    off = chain.with_params(beta=0.0)
    assert (off.score({"x": [1, 1, 0]}), off.score({"x": [0, 1, 1]})) == (0.0, -np.inf)
    assert chain.params == {"beta": 2.0}


def test_a_conditioned_graph_grows_on_its_own(chain):
    given = chain.condition(x={0: 0})
    given.add(pgm.Unary(given.variables("z", 1, 2), [0.0, 5.0]))
    assert given.score({"x": [0, 0, 1], "z": [1]}) == 7.0
    assert "z" not in chain


def test_states_may_be_named():
    graph = pgm.FactorGraph()
    graph.add(pgm.Unary(graph.variables("rain", states=["no", "yes"]), [0.0, 3.0]))
    assert graph.condition(rain="yes").score({}) == 3.0
    with pytest.raises(pgm.InputError, match="no state 'maybe'"):
        graph.condition(rain="maybe")


def test_later_changes_to_an_array_do_not_reach_the_graph():
    graph, scores = pgm.FactorGraph(), np.array([[0.0, 2.0]])
    graph.add(pgm.Unary(graph.variables("x"), scores))
    scores[:] = 9
    assert graph.score({"x": [1]}) == 2.0


def test_repr_lists_variables_factors_and_parameters(chain):
    assert repr(chain.condition(x={0: 1})).splitlines() == [
        "FactorGraph: 3 variables, 2 factors",
        "  variables",
        "    x: 3 with 2 to 3 states, 1 observed",
        "  factors",
        "    Potts: 2 factors on x, with beta",
        "  parameters",
        "    beta = 2",
    ]


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda g: g.score({"x": [0, 0]}), "3 variables"),
        (lambda g: g.score({"x": [2, 0, 0]}), r"x\[0\] has states 0 to 1"),
        (lambda g: g.score({}), r"x\[0\] no state"),
        (lambda g: g.score({"x": [0.5, 0, 0]}), "whole numbers"),
        (lambda g: g.condition(y={0: 0}), "no variables named 'y'"),
        (lambda g: g.condition(x={3: 0}), "does not exist"),
        (lambda g: g.condition(x={0: 0}).condition(x={0: 1}), "probability zero"),
        (lambda g: g.with_params(gamma=1.0), "no parameter"),
        (lambda g: g.variables("x"), "name of its own"),
        (lambda g: g.variables("huge", 10**9, 10**3), "limit"),
        (lambda g: g.add(pgm.Unary(g["x"], pgm.Param("beta", 1.0) * np.ones(3))), "Two parameters"),
    ],
)
def test_mistakes_are_named(chain, act, message):
    with pytest.raises(pgm.InputError, match=message):
        act(chain)


def test_true_and_false_may_name_states():
    graph = pgm.FactorGraph()
    graph.add(pgm.Unary(graph.variables("b", states=[True, False, "unsure"]), [1.0, 2.0, 3.0]))
    assert graph.condition(b=True).score({}) == 1.0


def test_a_huge_constant_does_not_round_the_marginals_away():
    graph = pgm.FactorGraph()
    graph.add(pgm.Unary(graph.variables("x"), np.log([1, 3])), pgm.Unary(graph.variables("y"), [0, -1e20]))
    assert pgm.infer(graph.condition(y=[1]), pgm.Enumeration()).marginals["x"][0] == pytest.approx(
        [0.25, 0.75]
    )
