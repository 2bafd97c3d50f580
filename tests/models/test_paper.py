import json
import os
import signal

import jax
import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal

import chmrf_pgm as pgm
from chmrf_pgm import PaperOptions
from chmrf_pgm.models.paper import affinity, propagate, tuning
from chmrf_pgm.models.paper import neighbourhoods as hoods
from chmrf_pgm.models.paper.gaussians import principal_components
from chmrf_pgm.models.paper.method import fit_paper
from chmrf_pgm.models.paper.similarity import link_gains

SCENE = pgm.simulate(people=3, tracklets=16, difficulty=0.3, seed=1)
BOX = [0, 0, 10, 10]


def fit(tracklets=SCENE.tracklets, people=3, *, engine=None, extend=lambda graph: None, seed=0, **options):
    rng = np.random.default_rng(seed)
    return fit_paper(tracklets, people, PaperOptions(**options), engine=engine, extend=extend, rng=rng)


def accuracy(solution):
    return pgm.score_tracks(SCENE.identity, solution.assignment["y"][SCENE.tracklets.index])["accuracy"]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"neighbourhood": "s"},
        {"neighbourhood": "c", "linking": False},
        {"neighbourhood": "pc", "tuning": "grid"},
        {"tuning": "none", "engine": pgm.ICM()},
        {"tuning": "none", "engine": pgm.MeanField()},
    ],
    ids=str,
)
def test_an_easy_scene_is_solved(options):
    solution = fit(**options)
    assert accuracy(solution) == 1
    assert np.isfinite(solution.graph.score(solution.assignment))
    assert ("coupling" in solution.graph.params) == options.get("linking", True)
    assert json.loads(json.dumps(solution.diagnostics))["converged"]


def test_labels_are_votes_and_a_seed_repeats_them():
    noise = np.random.default_rng(0).normal(size=(48, 2))
    hard = pgm.Tracklets(np.arange(48), np.arange(48) // 3, [BOX] * 48, noise)
    first, again = (fit(hard, tuning="none", beta=1.0).assignment for _ in range(2))
    assert all(np.array_equal(first[name], again[name]) for name in first)
    votes = np.array([np.bincount(faces, minlength=3) for faces in first["face"].reshape(16, 3)])
    assert (votes.max(axis=1) < 3).any()
    assert np.array_equal(votes[np.arange(16), first["y"]], votes.max(axis=1))


def test_the_graph_scores_the_papers_equations():
    tracklets, solution = SCENE.tracklets, fit(neighbourhood="c", tuning="none", rounds=1, beta=2.0)
    params, candidates = solution.graph.params, solution.candidates
    rows, owner = tracklets.sample_rows(3)[0], np.repeat(np.arange(16), 3)
    features = principal_components(tracklets.feature[rows].astype(float), 10)
    made = candidates.made(solution.assignment["link"])
    track = np.arange(16)
    for source, target in sorted(candidates.pairs[made].tolist(), key=lambda p: tracklets.first_frame[p[0]]):
        track[target] = track[source]

    def by_the_paper(face, y):
        total = sum(
            multivariate_normal.logpdf(x, params["means"][k], params["covariances"][k])  # Eq. 12
            for x, k in zip(features, face, strict=True)
        )
        for i, j in zip(*np.triu_indices(48, 1), strict=True):  # Eq. 11
            if track[owner[i]] == track[owner[j]]:
                total += 2.0 * ((face[i] == face[j]) - 1.0)
            elif [owner[i], owner[j]] in tracklets.overlaps.tolist():
                total -= 2.0 * (face[i] == face[j])
        apart = y[candidates.source] != y[candidates.target]
        links = made @ (link_gains(tracklets, candidates) - params["coupling"] * apart)  # Eq. 21
        return total + links + 0.5 * (face == y[owner]).sum()

    rng = np.random.default_rng(0)
    draws = [{"face": rng.integers(3, size=48), "y": rng.integers(3, size=16)} for _ in range(3)]
    gaps = [solution.graph.score({**solution.assignment, **at}) - by_the_paper(**at) for at in draws]
    assert made.any()
    assert np.ptp(gaps) < 1e-6


@pytest.mark.parametrize("form", ["anchored", "printed"])
def test_the_gradient_through_propagation_matches_finite_differences(form):
    rng = np.random.default_rng(0)
    features, field = rng.normal(size=(12, 2)), np.eye(3)[rng.integers(3, size=12)]
    posterior = softmax(3 * field + rng.normal(size=(12, 3)), axis=1)
    constraints = hoods.initial_constraints(
        np.arange(12) // 2, np.array([[0, 1]]), np.array([0, 1, 2, 2, 3, 4])
    )
    parts = hoods.with_constraints(hoods.ingredients_of_looks(features, "com"), constraints)

    def eq_17(beta, gamma, epsilon):
        spread = propagate(constraints, affinity(features), gamma=gamma, form=form) * (1 - np.eye(12))
        return tuning.agreement(beta, (spread + epsilon * parts.smoothness) @ field, posterior)

    knobs = hoods.Knobs(2.0, 0.7, 0.3)
    nu = hoods.multiplier_of(parts, knobs.gamma, PaperOptions(propagation=form))
    with jax.enable_x64(True):
        value, gradient = jax.tree.map(
            float, tuning.agreement_and_gradient(knobs, parts, nu, field, posterior)
        )
    assert value == pytest.approx(eq_17(*knobs))
    differences = [(eq_17(*(knobs + step)) - eq_17(*(knobs - step))) / 2e-5 for step in 1e-5 * np.eye(3)]
    assert list(gradient) == pytest.approx(differences, rel=1e-4)


def test_beta_is_recovered_and_stops_at_its_bounds():
    pull = np.random.default_rng(0).normal(size=(48, 3)) / 10
    assert tuning.beta_by_gradient(pull, softmax(7 * pull, axis=1)) == pytest.approx(7, abs=1e-3)
    assert tuning.beta_by_grid(pull, softmax(10 * pull, axis=1)) == pytest.approx(10)
    assert tuning.beta_by_gradient(pull, np.eye(3)[pull.argmax(axis=1)]) == tuning.BETAS[-1]
    assert tuning.beta_by_gradient(pull, np.eye(3)[pull.argmin(axis=1)]) == tuning.BETAS[0]


def test_users_factors_change_labels_and_links():
    plain = fit(tuning="none")
    source = np.flatnonzero(plain.assignment["link"])[0]
    one, other = np.flatnonzero(plain.assignment["y"] == 0)[:2]

    def extend(graph):
        graph.add(pgm.Potts(graph["y"], [[one, other]], -np.inf))
        graph.add(pgm.Cardinality(graph["link"][source], 0, exactly=1))

    changed = fit(tuning="none", extend=extend)
    assert changed.assignment["y"][one] != changed.assignment["y"][other]
    assert changed.assignment["link"][source] == 0
    assert np.isfinite(changed.graph.score(changed.assignment))


@pytest.mark.parametrize(
    ("frames", "ids", "feature", "people"),
    [
        ([1], [0], [[1.0, 2.0]], 1),
        ([1], [0], [[1.0, 2.0]], 4),
        ([1, 2, 3, 4], [0, 0, 1, 1], np.full((4, 3), 0.1), 2),
        ([1, 1, 1, 2], [0, 1, 2, 3], np.eye(4) * 1e14, 2),
    ],
    ids=["one face", "more people than faces", "constant features", "a crowd"],
)
@pytest.mark.filterwarnings("error")
def test_tiny_scenes_work(frames, ids, feature, people):
    tracklets = pgm.Tracklets(frames, ids, [BOX] * len(ids), feature)
    solution = fit(tracklets, people)
    assert solution.assignment["y"].shape == (len(tracklets),)
    assert np.isfinite([solution.graph.score(solution.assignment), solution.diagnostics["objective"]]).all()


def test_too_many_faces_are_refused():
    count = 4001
    with pytest.raises(pgm.InputError, match=r"4,000.*4,001.*joint"):
        fit(pgm.Tracklets(np.arange(count), np.arange(count), [BOX] * count, np.zeros((count, 1))))


@pytest.mark.parametrize("option", [{"neighbourhood": "CH-s"}, {"faces": 0}, {"gamma": -1.0}])
def test_bad_options_are_named(option):
    with pytest.raises(pgm.InputError, match=next(iter(option))):
        PaperOptions(**option)


def test_ctrl_c_ends_with_a_whole_answer():
    class Interrupting(pgm.ICM):
        def run(self, problem):
            os.kill(os.getpid(), signal.SIGINT)
            yield from super().run(problem)

    solution = fit(tuning="grid", engine=Interrupting())
    assert solution.diagnostics["interrupted"]
    assert np.isfinite(solution.graph.score(solution.assignment))
