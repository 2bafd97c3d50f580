import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import solve_sylvester
from scipy.sparse import csr_array
from scipy.sparse.csgraph import laplacian

import chmrf_pgm as pgm
from chmrf_pgm.models.paper import affinity, propagate

TRIANGLE = 1 - np.eye(3)
ONE_APART = np.array([[0, 1, -1], [1, 0, -1], [-1, -1, 0]])


def random_problem(seed, size=9):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.integers(-1, 2, size=(size, size)), 1)
    return upper + upper.T, affinity(rng.normal(size=(size, 2)))


def test_a_cannot_link_spreads_to_the_neighbours_of_its_ends():
    alike, constraints = np.kron(np.eye(2), [[0, 1], [1, 0]]), np.zeros((4, 4))
    constraints[0, 2] = constraints[2, 0] = -1
    expected = np.kron([[0, 1], [1, 0]], -np.array([[7, 3], [3, 2]]) / 15)
    assert propagate(constraints, alike, normalise=False) == pytest.approx(expected)
    assert propagate(csr_array(constraints), csr_array(alike), normalise=False) == pytest.approx(expected)


def test_the_printed_form_reverses_a_must_link_and_the_anchored_form_keeps_it():
    printed = propagate(ONE_APART, TRIANGLE, gamma=2 / 3, form="printed")
    assert printed[0, 1:] == pytest.approx([-0.187911, -1.313893], abs=1e-6)
    anchored = propagate(ONE_APART, TRIANGLE, gamma=2 / 3, normalise=False)
    assert anchored == pytest.approx(np.array([[-2, 7, -14], [7, -2, -14], [-14, -14, -8]]) / 27)


@given(st.integers(0, 10**6), st.floats(0.05, 20))
def test_the_anchored_form_solves_its_sylvester_equation(seed, gamma):
    constraints, alike = random_problem(seed)
    half = gamma * laplacian(alike, normed=True) + np.eye(9) / 2
    expected = solve_sylvester(half, half, constraints)
    assert propagate(constraints, alike, gamma=gamma, normalise=False) == pytest.approx(expected, abs=1e-9)

    scaled = propagate(constraints, alike, gamma=gamma)
    assert (np.trace(scaled), scaled.sum(), np.abs(scaled).sum() / 9) == pytest.approx((0, 0, 1), abs=1e-6)


@given(st.integers(0, 10**6))
def test_projected_gradient_descent_never_beats_the_printed_form(seed):
    constraints, alike = random_problem(seed)
    smooth = laplacian(alike, normed=True)

    def eq_25(w):
        return np.trace(w.T @ smooth @ w + w @ smooth @ w.T) / 2 - np.sum(constraints * w)

    descended = constraints.astype(float)
    for _ in range(300):  # Eq. 28, 29 and 32
        descended -= 0.2 * (descended @ smooth + smooth @ descended - constraints)
        descended *= 9 / np.linalg.norm(descended)
    best = propagate(constraints, alike, form="printed")
    assert np.linalg.norm(best) == pytest.approx(9)
    assert eq_25(best) <= eq_25(descended) + 1e-8


@pytest.mark.parametrize("form", ["anchored", "printed"])
def test_no_constraints_spread_to_none(form):
    assert not propagate(np.zeros((3, 3)), TRIANGLE, form=form).any()


def test_affinity_ignores_units_and_survives_repeats():
    points = np.random.default_rng(0).normal(size=(20, 3))
    assert affinity(points * 1e6 + 5) == pytest.approx(affinity(points))
    assert affinity(np.ones((3, 2))) == pytest.approx(TRIANGLE)
    assert affinity([[0], [1], [3]], neighbour=1)[0] == pytest.approx([0, np.exp(-1), np.exp(-9 / 2)])


@pytest.mark.parametrize(
    ("constraints", "alike", "message"),
    [
        (np.triu(ONE_APART), TRIANGLE, "symmetric"),
        (ONE_APART, -TRIANGLE, "no negative entry"),
        (ONE_APART, np.eye(2), "shape"),
        (ONE_APART * np.nan, TRIANGLE, "finite"),
        (csr_array((10**6, 10**6)), TRIANGLE, "4,000 rows"),
    ],
)
def test_bad_input_is_named(constraints, alike, message):
    with pytest.raises(pgm.InputError, match=message):
        propagate(constraints, alike)
