"""Identification and verification scores, on worked examples and against counting."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chmrf_pgm.sets import identification, verification
from chmrf_pgm.support.errors import InputError


def test_a_worked_roc():
    roc = verification([1, 2, 3, 4, 5, 6, 7, 8], [1, 1, 0, 1, 0, 1, 0, 0])
    assert [roc.rate_at(rate) for rate in (0, 0.24, 0.25, 0.5)] == [0.5, 0.5, 0.75, 1]
    assert roc.threshold_at(0.25) == 4
    assert roc.auc == 13 / 16
    assert roc.equal_error_rate == 0.25


@given(st.integers(0, 10**6), st.floats(0, 1))
def test_roc_agrees_with_counting_even_with_ties(seed, allowed):
    like, unlike = np.random.default_rng(seed).integers(0, 8, size=(2, 15))
    roc = verification([like, unlike], [[True] * 15, [False] * 15])
    rates = [np.mean(like <= cut) for cut in range(-1, 8) if np.mean(unlike <= cut) <= allowed]
    assert roc.rate_at(allowed) == pytest.approx(max(rates))
    assert roc.auc == pytest.approx(np.mean(like[:, None] < unlike) + np.mean(like[:, None] == unlike) / 2)


def test_a_worked_watch_list():
    distances = [[1, 9, 5, 5], [9, 4, 5, 5], [1, 2, 3, 9], [2, 9, 9, 2], [3, 9, 9, 9], [9, 9, 9, 8]]
    result = identification(distances, ["a", "a", "b", "c", "x", "y"], ["a", "a", "b", "c"])
    assert result.match_curve.tolist() == [0.5, 1, 1]  # the tie of the fourth probe is a miss
    assert (result.rate(), result.rate(2), result.rate(50)) == (0.5, 1, 1)
    assert (result.rate_at(0), result.rate_at(0.5)) == (0.25, 0.5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: verification([1, 2], [True, True]), "both like and unlike"),
        (lambda: verification([1, 2], [True]), "shape"),
        (lambda: verification([1, np.nan], [True, False]), "has nan"),
        (lambda: verification([1, 2], [1, 2]), "True or False"),
        (lambda: verification([1, 2], [1, 0]).rate_at(5), "between 0 and 1"),
        (lambda: identification([[1, 2]], ["a"], ["a"]), "2 columns of distances but 1 gallery_labels"),
        (lambda: identification([[1, 2]], ["1"], [1, 2]), "No probe's class"),
        (lambda: identification([[1, 2]], [1], [1, 2]).rate_at(0.1), "needs strangers"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(InputError, match=message):
        call()
