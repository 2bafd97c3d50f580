import signal

import numpy as np
import pytest
from random_graphs import random_graph

import chmrf_pgm as pgm


class Counter(pgm.Engine):
    """Counts without end, and presses Ctrl-C in the middle of one step."""

    def __init__(self, interrupt_at=None):
        self.interrupt_at = interrupt_at

    def run(self, problem):
        for step in range(1, 10**9):
            if step == self.interrupt_at:
                signal.raise_signal(signal.SIGINT)
            yield pgm.Estimate(log_z=step, watch={"step": step})


@pytest.fixture
def graph():
    return random_graph(3)[0]


@pytest.mark.parametrize("engine", [pgm.Gibbs(sweeps=30), pgm.SimulatedField(sweeps=6)])
def test_seeds_reproduce_and_differ(graph, engine):
    first, again, other = (pgm.infer(graph, engine, seed=seed).marginals["x"] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_ctrl_c_lets_the_step_finish_and_restores_the_handler(graph):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.warns(UserWarning, match="interrupted"):
            result = pgm.infer(graph, Counter(interrupt_at=3))
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert (result.stopped, result.log_z, result.trace["step"].tolist()) == ("interrupt", 3, [1, 2, 3])


def test_a_time_limit_ends_an_endless_engine(graph):
    assert pgm.infer(graph, Counter(), seconds=0).stopped == "time"


def test_steps_by_hand_end_where_infer_does(graph):
    results = list(pgm.steps(graph, pgm.MeanField(), seed=4))
    assert np.array_equal(
        results[-1].marginals["x"], pgm.infer(graph, pgm.MeanField(), seed=4).marginals["x"]
    )
    assert not np.array_equal(results[0].marginals["x"], results[-1].marginals["x"])


def test_mean_field_resumes_from_an_earlier_result(graph):
    assert pgm.infer(graph, pgm.MeanField(), start=pgm.infer(graph, pgm.MeanField(tolerance=1e-9))).steps == 1


def test_progress_goes_to_standard_error(graph, capsys):
    pgm.infer(graph, "mean_field", progress=True)
    printed = capsys.readouterr()
    assert not printed.out
    assert "MeanField" in printed.err


def test_a_task_that_an_engine_lacks_names_one_that_has_it(graph):
    with pytest.raises(pgm.Refusal, match="JunctionTree"):
        pgm.infer(graph, pgm.ICM(), task="log_z")


@pytest.mark.parametrize(("engine", "message"), [(pgm.ICM, "brackets"), ("gibs", "one of")])
def test_what_is_no_engine_is_named(graph, engine, message):
    with pytest.raises(pgm.InputError, match=message):
        pgm.infer(graph, engine)
