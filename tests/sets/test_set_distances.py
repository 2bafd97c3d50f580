"""Set distances against SciPy, pyRiemann and worked examples, and their invariances."""

import subprocess
import sys
from itertools import product

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.spatial.distance import cdist, squareform
from scipy.stats import ortho_group

from chmrf_pgm import sets as sm
from chmrf_pgm.sets import METRICS, paired_set_distances, set_distances, stacks
from chmrf_pgm.support.errors import InputError

seeds = st.integers(0, 2**32 - 1)


def random_sets(seed, width=6, sizes=(1, 2, 5, 9, 20)):
    random = np.random.default_rng(seed)
    return [random.normal(size=(size, width)) + random.normal(size=width) for size in sizes]


def distance(a, b, metric):
    return set_distances([a], [b], metric=metric)[0, 0]


def textbook_covariance(images):
    plain = np.cov(images.T)
    return plain + 1e-3 * np.trace(plain) * np.eye(len(plain))


def textbook_gaussian(images):
    C, m = textbook_covariance(images), images.mean(axis=0)[:, None]
    return np.linalg.det(C) ** (-1 / (len(C) + 1)) * np.block([[C + m @ m.T, m], [m.T, np.ones((1, 1))]])


@pytest.mark.parametrize("width", [3, 12, 40])
def test_spd_models_and_distances_agree_with_pyriemann(width):
    peer = pytest.importorskip("pyriemann.geometry.distance")
    sets = random_sets(0, width, (2, 5, 9, 30, 30, 7))
    C = np.array([textbook_covariance(images) for images in sets])
    P = np.array([textbook_gaussian(images) for images in sets])
    assert_allclose([sm.covariance(images) for images in sets], C, atol=1e-10)
    assert_allclose([sm.gaussian_matrix(images) for images in sets], P, atol=1e-8)
    cases = [
        ("log-euclidean", C, "logeuclid"),
        ("affine-invariant", C, "riemann"),
        ("gaussian", P, "logeuclid"),
    ]
    for metric, matrices, theirs in cases:
        expected = peer.pairwise_distance(matrices, metric=theirs)
        assert_allclose(set_distances(sets, metric=metric), expected, atol=1e-5)


@pytest.mark.parametrize("width", [3, 40])
def test_log_kernel_is_the_trace_of_a_product_of_logarithms(width):
    sets = random_sets(1, width, (2, 5, 9, 12))
    logs = [scipy.linalg.logm(textbook_covariance(images)) for images in sets]
    expected = np.einsum("aij,bji->ab", logs, logs)
    assert_allclose(sm.log_kernel(sets), expected, atol=1e-8)
    assert_allclose(sm.log_kernel(sets[:1], sets[1:]), expected[:1, 1:], atol=1e-8)


@given(seeds)
def test_angles_means_and_nearest_faces_agree_with_scipy(seed):
    a, b = random_sets(seed, 10, (3, 4))
    angles = scipy.linalg.subspace_angles(a.T, b.T)[::-1]
    assert_allclose(sm.principal_angles(a, b), angles, atol=1e-7)
    assert distance(a, b, "subspace") == pytest.approx(np.sqrt(np.mean(np.sin(angles) ** 2)))
    assert distance(a, b, "nearest") == pytest.approx(cdist(a, b).min())
    assert distance(a, b, "mean") == pytest.approx(np.linalg.norm(a.mean(axis=0) - b.mean(axis=0)))


def test_a_tiny_principal_angle_keeps_its_digits():
    assert sm.principal_angles([[1, 0]], [[1, 1e-9]]) == pytest.approx([1e-9], rel=1e-6, abs=0)


def test_hulls_of_two_skew_segments():
    along_x, along_y = [[0, 0, 0], [2, 0, 0]], [[1, 4, 3], [1, 6, 3]]
    assert distance(along_x, along_y, "affine-hull") == pytest.approx(3)
    assert distance(along_x, along_y, "convex-hull") == pytest.approx(5)
    assert distance(along_x, along_y, "nearest") == pytest.approx(np.sqrt(26))
    assert distance([[0, 0], [4, 0], [0, 4]], [[1, 1]], "convex-hull") == pytest.approx(0, abs=1e-8)


@given(seeds)
def test_convex_hull_agrees_with_a_general_solver(seed):
    a, b = random_sets(seed, 8, (4, 6))
    sums = {"type": "eq", "fun": lambda w: [w[:4].sum() - 1, w[4:].sum() - 1]}
    best = minimize(
        lambda w: np.sum((w[:4] @ a - w[4:] @ b) ** 2),
        np.full(10, 0.2),
        bounds=[(0, 1)] * 10,
        constraints=sums,
        tol=1e-12,
    )
    assert distance(a, b, "convex-hull") ** 2 == pytest.approx(best.fun, abs=1e-6)


def test_patches_follow_a_curve_and_leave_a_line_whole():
    angle = np.linspace(0, 1.9 * np.pi, 80)
    arc = np.column_stack([np.cos(angle), np.sin(angle)]) + 3
    patches = sm.linear_patches(arc)
    assert len(patches) > 1
    assert sorted(np.concatenate(patches)) == list(range(80))
    assert distance(arc, arc[patches[0]], "manifold") == pytest.approx(0, abs=1e-9)
    assert len(sm.linear_patches(np.outer(angle, [1, 2]))) == 1
    # Two single images at a right angle: half a chord of √2, and a sine of 1.
    assert distance([[2, 0]], [[0, 5]], "manifold") == pytest.approx((np.sqrt(2) / 2 + 1) / 2)


@pytest.mark.parametrize("metric", METRICS)
@settings(max_examples=8)
@given(seed=seeds)
def test_symmetry_and_invariance_to_order_and_rotation(metric, seed):
    sets, random = random_sets(seed), np.random.default_rng(seed)
    matrix = set_distances(sets, metric=metric)
    assert (squareform(matrix) >= 0).all()  # squareform insists on symmetry and a zero diagonal
    rotation = ortho_group.rvs(6, random_state=random)
    moved = [random.permutation(images) @ rotation for images in sets]
    assert_allclose(set_distances(moved, moved, metric=metric), matrix, atol=1e-6)
    pairs = list(product(range(1, 5), repeat=2))
    assert_allclose(paired_set_distances(sets, pairs, metric=metric), matrix[1:, 1:].ravel(), atol=1e-6)


@pytest.mark.parametrize("metric", [name for name in METRICS if name != "gaussian"])
@settings(max_examples=8)
@given(seed=seeds, scale=st.sampled_from([1e-9, 0.3, 1e9]))
def test_change_of_units_and_of_origin(metric, seed, scale):
    sets = random_sets(seed, sizes=(2, 5, 9, 20))
    matrix = set_distances(sets, metric=metric)
    unit = scale if metric in ("mean", "nearest", "affine-hull", "convex-hull") else 1
    assert_allclose(set_distances([scale * s for s in sets], metric=metric) / unit, matrix, atol=1e-6)
    if metric not in ("subspace", "manifold"):
        assert_allclose(set_distances([s + 1e6 for s in sets], metric=metric), matrix, atol=1e-6)


@given(seeds)
def test_affine_invariant_distance_ignores_any_linear_map_once_the_ridge_is_gone(seed):
    from chmrf_pgm.sets.spd import affine_invariant_distance, log_covariances

    a, b, mixing = random_sets(seed, 3, (20, 30, 3))
    mixing = mixing / np.linalg.norm(mixing) + 1.2 * np.eye(3)
    before, after = (
        affine_invariant_distance(*log_covariances([a @ m, b @ m], 1e-12)) for m in (np.eye(3), mixing)
    )
    assert after == pytest.approx(before, rel=1e-6)


@pytest.mark.parametrize("metric", ["mean", "affine-invariant", "log-euclidean", "gaussian"])
@settings(max_examples=8)
@given(seed=seeds)
def test_triangle_inequality(metric, seed):
    d = set_distances(random_sets(seed), metric=metric)
    assert (d[:, None, :] <= d[:, :, None] + d[None] + 1e-9).all()


@pytest.mark.parametrize("metric", ["nearest", "log-euclidean"])
def test_sets_that_straddle_blocks(metric, monkeypatch):
    sets = random_sets(2, 300)
    whole = set_distances(sets, metric=metric)
    monkeypatch.setattr(stacks, "BLOCK_ROWS", 4)
    assert_allclose(set_distances(sets, metric=metric), whole)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("width", [1, 2, 50])
def test_degenerate_sets_give_finite_answers(metric, width):
    one, few = random_sets(3, width, (1, 3))
    sets = [one, few, np.repeat(one, 10, axis=0), np.zeros((4, width)), np.full((2, width), 255, np.uint8)]
    with np.errstate(all="raise", under="ignore"):
        matrix = set_distances(sets, sets, metric=metric)
    assert np.isfinite(matrix).all()
    assert_allclose([matrix[0, 2], *np.diag(matrix)], 0, atol=1e-6)


def test_a_callable_is_asked_for_each_pair_in_order_and_cannot_change_the_sets():
    def lopsided(a, b):
        a[:] = 0
        return len(a) - len(b)

    sets = random_sets(0, sizes=(1, 4))
    assert set_distances(sets, metric=lopsided).tolist() == [[0, -3], [3, 0]]
    assert paired_set_distances(sets, [(1, 0)], metric=lopsided).tolist() == [3]
    assert sets[0].all()


def test_nothing_to_compare():
    assert set_distances([], random_sets(0)).shape == (0, 5)
    assert paired_set_distances(random_sets(0), []).shape == (0,)


GOOD = np.ones((2, 3))


@pytest.mark.parametrize(
    ("sets", "metric", "message"),
    [
        ([GOOD, np.ones((2, 4))], "mean", r"sets\[1\] has 4 features an image, but 3"),
        ([GOOD, [[1, 2, np.nan]]], "mean", r"sets\[1\] has nan in row 0, column 2"),
        ([GOOD, np.empty((0, 3))], "mean", r"sets\[1\] is empty"),
        ([np.ones((2, 4, 4))], "mean", "reshape"),
        ([[[1, 2], [3]]], "mean", "rows of one length"),
        ([GOOD * 1j], "mean", "complex"),
        (GOOD, "mean", "list of arrays"),
        ([GOOD], "cosine", "Choose one of: mean, nearest, .*gaussian"),
        ([GOOD], lambda a, b: np.nan, "returned nan for sets 0 and 0"),
        ([GOOD], lambda a, b: None, "returned None"),
        ([GOOD], lambda a, b: a - b, "an array of shape"),
        ([GOOD], lambda a, b: 1 / 0, "failed on sets 0 and 0.*ZeroDivisionError"),
    ],
)
def test_bad_sets_and_metrics(sets, metric, message):
    with pytest.raises(InputError, match=message):
        set_distances(sets, metric=metric)
    with pytest.raises(InputError, match=message):
        paired_set_distances(sets, [(0, 0)], metric=metric)


def test_bad_pairs_and_sizes():
    for pairs, message in [
        ([(0, 1)], "from 0 to 0"),
        ([(0, -1)], "from 0 to 0"),
        ([0.5, 1], "whole numbers"),
    ]:
        with pytest.raises(InputError, match=message):
            paired_set_distances([GOOD], pairs)
    with pytest.raises(InputError, match=r"others\[0\] has 1 features"):
        set_distances([GOOD], [[[1]]])
    with pytest.raises(InputError, match="paired_set_distances"):
        set_distances([GOOD] * 32_000)


def test_distances_load_no_learning_library():
    code = "import sys, chmrf_pgm.sets.distances; print({'jax', 'sklearn', 'pyriemann'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
