"""The default model on inputs that once went wrong, on real films, and against plain forms of its parts."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster.hierarchy import linkage
from scipy.spatial.distance import pdist

import chmrf_pgm as pgm
from chmrf_pgm.cli.learn import learn
from chmrf_pgm.models.joint import evidence
from chmrf_pgm.models.joint.appearance import dot_products, unit_rows
from chmrf_pgm.models.joint.model import Ties
from chmrf_pgm.models.joint.start import agglomerate

pytestmark = pytest.mark.filterwarnings("ignore:.*(share a (person|frame)|One frame has|number is a guess)")


def accuracy(truth, fit):
    return pgm.score_tracks(truth, fit.labels[fit.tracklets.index])["accuracy"]


def case(shared, name):
    return pgm.read_tracklets(shared / f"{name}.npz"), np.loadtxt(shared / f"{name}.truth.txt", dtype=int)


def changed(tracklets, rows=slice(None), **new):
    names = ("frame", "tracklet", "box", "feature", "shot")
    return pgm.Tracklets(**{name: getattr(tracklets, name)[rows] for name in names} | new, fps=tracklets.fps)


def staged(shots, centres, noise, faces=10):
    """Each shot shows these people side by side. Returns the tracklets, and each face's identity."""
    rows = [
        (s, seat, p, f) for s, cast in enumerate(shots) for seat, p in enumerate(cast) for f in range(faces)
    ]
    shot, seat, person, step = np.array(rows).T
    box = np.column_stack([100.0 * seat + 7 * shot, np.full((len(rows), 3), 50)])
    feature = centres[person] + np.random.default_rng(0).normal(0, noise, (len(rows), centres.shape[1]))
    return pgm.Tracklets(shot * faces + step, shot * 10 + seat, box, feature, shot=shot), person


@pytest.fixture(scope="module")
def easy():
    return pgm.simulate(people=4, difficulty=0.3, seed=1)


@settings(max_examples=20)
@given(st.integers(0, 1000), st.integers(2, 20))
def test_the_start_is_scipys_average_linkage(seed, size):
    distances = pdist(np.random.default_rng(seed).normal(size=(size, 3)))
    ties = Ties(np.column_stack(np.triu_indices(size, 1)), -distances, np.ones(len(distances)))
    assert np.sort(-agglomerate(size, ties)[1]) == pytest.approx(linkage(distances, "average")[:, 2])


def test_sampled_pairs_add_up_like_all_pairs():
    rng = np.random.default_rng(0)
    points = unit_rows(
        rng.normal(size=(30, 16))[rng.integers(30, size=1500)] + rng.normal(0, 0.5, (1500, 16))
    )
    pairs, stands_for = evidence._choose_pairs(points)
    every = (points @ points.T)[np.triu_indices(1500, 1)]
    assert len(pairs) < len(every) / 3
    assert stands_for.sum() == pytest.approx(len(every), rel=0.03)
    assert stands_for @ (dot_products(points, pairs) > 0.6) == pytest.approx((every > 0.6).sum(), rel=0.03)


def test_twice_the_photos_do_not_bring_four_times_the_pairs():
    points = unit_rows(np.random.default_rng(0).normal(size=(2400, 16)))
    few, many = (len(evidence._choose_pairs(points[:count])[0]) for count in (1200, 2400))
    assert many < 2.5 * few


def test_seated_people_with_a_tracklet_for_each_face_need_a_graph_that_grows_linearly():
    sizes = []
    for frames in (50, 200):
        tracklets, truth = staged([range(5)], np.eye(5, 16), 0.05, faces=frames)
        fit = pgm.CHMRF().fit(changed(tracklets, tracklet=np.arange(5 * frames)))
        assert accuracy(truth, fit) == 1
        sizes.append(sum(len(factor) for factor in fit.graph.factors))
    assert sizes[1] < 5 * sizes[0]


@pytest.mark.parametrize("blank", [0.0, np.nan])
def test_rows_without_features_are_counted_and_change_nobody_else(easy, blank):
    tracklets, feature = easy.tracklets, easy.tracklets.feature.copy()
    feature[np.random.default_rng(0).choice(len(feature), 15, replace=False)] = blank
    feature[tracklets.rows(9)] = blank
    with pytest.warns(
        UserWarning, match=f"{(feature[:, 0] != tracklets.feature[:, 0]).sum()} of the 1,920 rows"
    ):
        fit = pgm.CHMRF().fit(changed(tracklets, feature=feature))
    assert np.array_equal(np.delete(fit.labels, 9), np.delete(pgm.CHMRF().fit(tracklets).labels, 9))
    assert fit.n_people == 4


@pytest.mark.parametrize("method", ["joint", "paper"])
def test_a_lone_tracklet_without_features_is_nobody(method):
    tracklets, truth = staged([[0, 1], [1, 2], [0, 2], [0, 1], [2]], np.eye(3, 16), 0.05)
    feature = tracklets.feature * (tracklets.shot < 4)[:, None]
    with pytest.warns(UserWarning, match="10 of the 90 rows"):
        fit = pgm.CHMRF(method=method).fit(changed(tracklets, feature=feature))
    assert (accuracy(np.where(tracklets.shot < 4, truth, -1), fit), fit.labels[-1]) == (1, -1)


@pytest.mark.parametrize("count", [None, 4])
def test_lookalikes_who_share_some_shots_are_apart_in_all(count):
    rng = np.random.default_rng(1)
    centres = rng.normal(size=(4, 32))
    centres[1] = centres[0] + 0.3 * rng.choice([-1, 1], 32)
    tracklets, truth = staged(
        [[0, 1]] * 3 + [[0, 2], [1, 3], [2, 3], [0], [1], [1, 2], [0, 3]] * 3, centres, 0.1
    )
    assert accuracy(truth, pgm.CHMRF(count).fit(tracklets)) == 1


@pytest.mark.parametrize(
    "shots", [[[0], [1]] * 8, [[0]] * 20 + [[0, 1], [1], [1]]], ids=["dialogue", "lecture"]
)
def test_most_pairs_need_not_be_strangers(shots):
    rng = np.random.default_rng(3)
    tracklets, truth = staged(shots, rng.normal(size=(2, 64)), 0.5)
    light = rng.normal(0, 0.6, (len(shots), 64))[tracklets.shot]
    assert accuracy(truth, pgm.CHMRF().fit(changed(tracklets, feature=tracklets.feature + light))) == 1


def test_extras_do_not_force_two_leads_together():
    centres = np.random.default_rng(2).normal(size=(8, 32))
    centres[1] = 0.5 * centres[0] + 0.87 * centres[1]
    shots = [[0, 2], [1, 2], [0], [1]] * 6 + [[0, 3, 4, 5], [2, 6, 7]]
    tracklets, truth = staged(shots, centres, 0.4)
    fit = pgm.CHMRF(3).fit(tracklets)
    assert accuracy(np.where(truth < 3, truth, -1), fit) == 1
    assert fit.diagnostics["overlap_violations"] == 0
    assert (fit.labels[tracklets.index][np.isin(truth, [3, 4, 5])] == -1).any()


def test_identical_features_are_as_few_people_as_the_frames_allow(easy):
    fit = pgm.CHMRF().fit(changed(easy.tracklets, feature=np.ones((easy.tracklets.n_faces, 8))))
    assert (fit.n_people, fit.diagnostics["overlap_violations"]) == (easy.tracklets.most_in_frame, 0)


def test_a_wide_factor_that_says_nothing_changes_nothing():
    tracklets = pgm.simulate(seed=4, difficulty=1.2).tracklets
    silent = pgm.factor(lambda *labels: 0.0)
    model = pgm.CHMRF(5, factors=[lambda graph, _: graph.add(silent(*(graph["y"][i] for i in range(12))))])
    assert accuracy(pgm.CHMRF(5).fit(tracklets).labels[tracklets.index], model.fit(tracklets)) == 1


@pytest.mark.parametrize("penalty", [1000.0, np.inf])
def test_a_wide_limit_on_the_number_of_people_is_obeyed(penalty):
    tracklets, _ = staged([[p % 5, (p + 1) % 5] for p in range(10)] + [[0]], np.eye(5, 16), 0.05)
    at_most_3 = pgm.factor(lambda *labels: -penalty if len(set(labels)) > 3 else 0.0)
    model = pgm.CHMRF(factors=[lambda graph, _: graph.add(at_most_3(*(graph["y"][i] for i in range(21))))])
    fit = model.fit(tracklets)
    assert (fit.n_people, fit.diagnostics["overlap_violations"]) == (3, 0)
    assert np.isfinite(fit.probabilities).all()


def test_a_start_of_labels_is_used_or_refused_clearly(easy):
    labels = 10 - 2 * pgm.CHMRF().fit(easy.tracklets).labels
    assert np.array_equal(pgm.CHMRF().fit(easy.tracklets, start={"y": labels}).labels, labels)
    for start in ({"y": labels[1:]}, {"link": labels}, labels):
        with pytest.raises(pgm.InputError, match="start"):
            pgm.CHMRF().fit(easy.tracklets, start=start)


def test_a_tiny_coupling_is_like_none():
    tracklets = pgm.simulate(seed=2).tracklets
    none, tiny = (pgm.CHMRF(5, weights=pgm.Weights(coupling=c)).fit(tracklets).labels for c in (0.0, 1e-9))
    assert np.array_equal(none, tiny)


@pytest.mark.parametrize("engine", [None, "simulated-field", "mean-field", "gibbs"])
def test_the_engine_does_the_work_from_random_labels(easy, engine):
    assert accuracy(easy.identity, pgm.CHMRF(init="random", engine=engine).fit(easy.tracklets)) > 0.9


def test_an_idle_engine_leaves_random_labels_random(easy):
    class Idle(pgm.Engine):
        def run(self, problem):
            yield pgm.Estimate(assignment=problem.chain().assignment)

    assert accuracy(easy.identity, pgm.CHMRF(init="random", engine=Idle()).fit(easy.tracklets)) < 0.5


def test_gamma_is_a_parameter_of_the_graph():
    fit = pgm.CHMRF().fit(pgm.simulate(seed=0).tracklets)
    assert fit.graph.with_params(gamma=0.0).score(fit.assignment) != pytest.approx(fit.score)


def test_the_learn_command_writes_weights_that_serve_another_scene(tmp_path):
    # Learning from nothing takes several scenes of different kinds.
    for seed, (people, difficulty) in enumerate([(4, 0.3), (3, 0.6), (6, 0.9)], start=10):
        scene = pgm.simulate(people=people, shots=6, difficulty=difficulty, seed=seed)
        scene.tracklets.save(tmp_path / f"{seed}.npz")
        np.savetxt(tmp_path / f"{seed}.truth.txt", scene.identity, fmt="%d")
    learn(sorted(tmp_path.glob("*.npz")), tmp_path / "weights.json", fresh=True)
    weights = pgm.Weights.load(tmp_path / "weights.json")
    assert weights.same_likeness > 0 < weights.link_likeness
    other = pgm.simulate(people=4, difficulty=0.3, seed=2)
    assert accuracy(other.identity, pgm.CHMRF(weights=weights).fit(other.tracklets)) > 0.95


@pytest.mark.parametrize(
    ("name", "baseline"),
    [
        ("episode_part", 87),
        ("friends_scene", 88),
        ("bbt_clip", 96),
        ("star_trek_clip", 85),
        ("friends_clip", 84),
    ],
)
def test_real_films_with_no_count(shared, name, baseline):
    tracklets, truth = case(shared, f"films/{name}")
    fit = pgm.CHMRF().fit(tracklets)
    assert 100 * accuracy(truth, fit) >= baseline - 6
    assert 0.5 <= len(set(fit.labels[tracklets.index][truth >= 0])) / len(set(truth) - {-1}) <= 1.7


def test_one_real_person_alone_is_one_person(shared):
    tracklets, truth = case(shared, "tracks/notting_hill_deep_0")
    assert pgm.CHMRF().fit(changed(tracklets, np.flatnonzero(truth == 0)[:300])).n_people == 1


def test_photos_of_one_person_are_one_person_but_for_the_least_like_him(shared):
    tracklets, truth = case(shared, "films/lfw_photos")
    photos = changed(tracklets, np.flatnonzero(truth == np.bincount(truth).argmax())[:300])
    # Two of these faces are at right angles to all the rest, as a bystander's would be.
    least_first = np.argsort(unit_rows(photos.feature) @ photos.feature.mean(axis=0))
    assert len(set(pgm.CHMRF().fit(photos).labels[photos.index][least_first[10:]])) == 1


def test_a_lead_who_fills_the_photos_is_one_person_beside_another(shared):
    tracklets, truth = case(shared, "films/lfw_photos")
    rows = np.isin(truth, np.argsort(-np.bincount(truth[truth >= 0]))[:2]) & (tracklets.index < 1200)
    assert accuracy(truth[rows], pgm.CHMRF().fit(changed(tracklets, rows))) > 0.9


def test_two_leads_without_detector_scores_are_two_people(shared):
    tracklets, truth = case(shared, "films/episode_part")
    rows = np.isin(truth, np.argsort(-np.bincount(truth[truth >= 0]))[:2])
    assert accuracy(truth[rows], pgm.CHMRF().fit(changed(tracklets, rows))) > 0.9


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_photos_without_shots_are_not_linked_into_one_person(shared, is_shuffled):
    faces = np.load(shared / "faces" / "notting_hill.npz")
    rows = np.random.default_rng(0).choice(len(faces["identity"]), 500, replace=False)
    rows, number = rows if is_shuffled else np.sort(rows), np.arange(500)
    photos = pgm.Tracklets(number, number, np.full((500, 4), 60.0), faces["embedding"][rows])
    assert accuracy(faces["identity"][rows], pgm.CHMRF(5).fit(photos)) >= 0.99


def test_rows_of_zeros_among_real_faces_change_nobody(shared):
    tracklets, truth = case(shared, "tracks/notting_hill_deep_0")
    feature = tracklets.feature.copy()
    feature[np.random.default_rng(0).choice(len(feature), 15, replace=False)] = 0
    with pytest.warns(UserWarning, match="15 of the"):
        fit = pgm.CHMRF().fit(changed(tracklets, feature=feature))
    assert (fit.n_people, accuracy(truth, fit)) == (5, 1)


def test_a_wide_factor_that_says_nothing_changes_nothing_on_real_faces(shared):
    tracklets, _ = case(shared, "tracks/notting_hill_pixels_1")
    silent = pgm.factor(lambda *labels: 0.0)
    model = pgm.CHMRF(5, factors=[lambda graph, _: graph.add(silent(*(graph["y"][i] for i in range(12))))])
    assert accuracy(pgm.CHMRF(5).fit(tracklets).labels[tracklets.index], model.fit(tracklets)) == 1


def test_a_tiny_coupling_is_like_none_on_real_faces(shared):
    tracklets, _ = case(shared, "tracks/umist_pixels_0")
    none, tiny = (pgm.CHMRF(5, weights=pgm.Weights(coupling=c)).fit(tracklets).labels for c in (0.0, 1e-9))
    assert np.array_equal(none, tiny)


def test_the_answer_depends_on_no_seed_and_no_ids(shared):
    tracklets, _ = case(shared, "tracks/umist_pixels_0")
    first = pgm.CHMRF().fit(tracklets).labels[tracklets.index]
    for seed in range(1, 4):
        ids = np.random.default_rng(seed).permutation(len(tracklets))[tracklets.index]
        assert accuracy(first, pgm.CHMRF().fit(changed(tracklets, tracklet=ids), seed=seed)) == 1


def test_a_gallery_does_not_pull_a_lookalike_into_a_named_person():
    scene = pgm.simulate(people=5, shots=16, seed=0, difficulty=0.5)
    early, rng = scene.tracklets.shot < 8, np.random.default_rng(0)
    gallery = {"Ann": rng.choice(scene.tracklets.feature[~early & (scene.identity == 0)], 8)}
    fit = pgm.CHMRF(5).fit(changed(scene.tracklets, early), gallery=gallery)
    assert (accuracy(scene.identity[early], fit), len(fit.names)) == (1, 1)


def test_learning_afresh_from_one_scene_warns(easy):
    with pytest.warns(UserWarning, match="one or two scenes"):
        pgm.Weights.learn([easy], fresh=True)


def test_a_gallery_of_internet_photos_names_a_real_cast(shared):
    tracklets, truth = case(shared, "films/friends_clip")
    names = ["Ross", "Rachel", "Joey", "Monica", "Phoebe", "Chandler"]
    gallery = {name: np.load(shared / "films" / "friends_gallery" / f"{name}.npy") for name in names}
    named = pgm.CHMRF().fit(tracklets, gallery=gallery).to_frame(doubt=False)["name"]
    assert (named == np.array(names)[truth]).mean() > 0.85
    for other in ("star_trek_clip", "bbt_clip", "episode_part"):
        with pytest.warns(UserWarning, match="Nobody resembles the gallery"):
            assert not pgm.CHMRF().fit(case(shared, f"films/{other}")[0], gallery=gallery).names


@pytest.mark.parametrize("is_count_given", [False, True])
@pytest.mark.parametrize("appearances", [1, 2])
def test_a_trailer_where_few_return_does_not_collapse_into_a_few_people(shared, appearances, is_count_given):
    tracklets, truth = case(shared, "films/episode_part")
    rng, scores = np.random.default_rng(0), []
    people = [np.unique(tracklets.index[truth == person]) for person in set(truth) - {-1}]
    for _ in range(5):
        rows = np.isin(tracklets.index, np.concatenate([rng.permutation(p)[:appearances] for p in people]))
        fit = pgm.CHMRF(len(people) if is_count_given else None).fit(changed(tracklets, rows))
        assert fit.n_people >= len(people) / 2
        scores.append(accuracy(truth[rows], fit))
    assert np.mean(scores) > 0.8
