import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import multivariate_normal

import chmrf_pgm as pgm


def accuracy(scene, fit):
    return pgm.score_tracks(scene.identity, fit.labels[fit.tracklets.index])["accuracy"]


def changed(tracklets, rows=slice(None), **new):
    columns = {
        name: getattr(tracklets, name)[rows] for name in ("frame", "tracklet", "box", "feature", "shot")
    }
    return pgm.Tracklets(**{**columns, **new})


@pytest.fixture(scope="module")
def easy():
    return pgm.simulate(people=4, difficulty=0.3, seed=1)


def test_the_graph_scores_equation_8_up_to_a_constant():
    tracklets = pgm.simulate(people=2, shots=1, tracklets=4, faces=24, dimensions=3, seed=2).tracklets
    w = pgm.Weights(beta=0.7, link=3.0, coupling=0.9, appearance=2.0, link_motion=-0.1)
    fit = pgm.CHMRF(2, weights=w).fit(tracklets)
    graph, model = fit.graph, fit._solution.model
    candidates = model.candidates
    assert len(candidates) >= 2

    # The paper's matrices, written out.
    x, means, variance = model.points, graph.params["means"], model.variance(fit.labels)
    m_matrix, v_matrix = np.zeros((4, 4)), np.zeros((4, 4))
    m_matrix[candidates.source, candidates.target] = model.link_odds / 5
    edges, pair, unit = model.edges
    similarity = (model.same_odds(w.gamma)[pair] - fit._solution.level) * unit
    np.add.at(v_matrix, tuple(np.sort(edges).T), w.beta * similarity)
    v_matrix[tuple(tracklets.overlaps.T)] -= 1000

    def equation_8(y, o):
        if (o.sum(axis=1) != 1).any() or (o.sum(axis=0) - o.diagonal() > 1).any():  # Eq. 5
            return -np.inf
        same = (y[:, None] == y).astype(float)
        eq2 = sum(
            w.appearance
            * model.mass[i]
            / x.shape[1]
            * multivariate_normal(means[y[i]], variance).logpdf(x[i])
            for i in range(4)
        )
        eq3 = w.link * (o * m_matrix).sum()
        eq6 = np.where(v_matrix >= 0, v_matrix * (same - 1), v_matrix * same).sum()
        eq7 = w.coupling * (o * (same - 1)).sum()
        return eq2 + eq3 + eq6 + eq7

    ours, theirs = [], []
    for y, link in itertools.product(
        itertools.product(range(2), repeat=4), itertools.product(*map(range, graph["link"].states))
    ):
        successors = candidates.successors(np.array(link))
        ours.append(graph.score({"y": y, "link": link}))
        theirs.append(equation_8(np.array(y), np.eye(4)[np.where(successors < 0, np.arange(4), successors)]))
    ours, theirs = np.array(ours), np.array(theirs)
    allowed = np.isfinite(theirs)
    assert np.array_equal(np.isfinite(ours), allowed)
    assert not allowed.all()
    assert np.ptp(ours[allowed] - theirs[allowed]) < 1e-8


@settings(max_examples=10)
@given(st.integers(0, 1000))
def test_small_fits_reach_the_exact_optimum_of_their_graph(seed):
    fit = pgm.CHMRF(3).fit(pgm.simulate(people=3, shots=2, tracklets=8, seed=seed).tracklets)
    assert fit.score == pytest.approx(pgm.infer(fit.graph, pgm.JunctionTree(), task="map").score)


@pytest.mark.filterwarnings("ignore:.*share a person")
@pytest.mark.parametrize(
    "engine", [None, "icm", "gibbs", "mean-field", "simulated-field", "belief-propagation", "annealing"]
)
def test_no_step_lowers_the_score_under_any_label_engine(engine):
    fit = pgm.CHMRF(5, engine=engine).fit(pgm.simulate(seed=3, difficulty=1.4).tracklets)
    (scores,) = fit.diagnostics["scores"]
    assert (np.diff(scores) >= -1e-8).all()
    assert fit.graph.score({"y": fit.labels, "link": fit.assignment["link"]}) == pytest.approx(scores[-1])
    links = fit.link_matrix().toarray()
    assert (links.sum(axis=1) == 1).all()
    assert (links.sum(axis=0) - links.diagonal() <= 1).all()


def test_coupling_beats_both_halves_on_fresh_scenes():
    scenes = [pgm.simulate(seed=seed) for seed in range(500, 506)]
    coupled = [accuracy(s, pgm.CHMRF(5).fit(s.tracklets)) for s in scenes]
    apart = [pgm.CHMRF(5, weights=pgm.Weights(coupling=0)).fit(s.tracklets) for s in scenes]
    clustering = [accuracy(s, fit) for s, fit in zip(scenes, apart, strict=True)]
    linking = [
        pgm.score_tracks(s.identity, fit.tracks[s.tracklets.index])["accuracy"]
        for s, fit in zip(scenes, apart, strict=True)
    ]
    assert np.mean(coupled) > max(np.mean(clustering), np.mean(linking)) + 0.05


def test_far_fewer_people_than_were_given_gets_a_warning(easy):
    with pytest.warns(UserWarning, match="You gave 20 people, but the faces suggest 4"):
        pgm.CHMRF(20).fit(easy.tracklets)


@pytest.mark.filterwarnings("ignore:You gave")
@pytest.mark.parametrize("given_number", [None, 4, 9])
def test_the_number_of_people_is_found_within_any_bound(easy, given_number):
    fit = pgm.CHMRF(given_number).fit(easy.tracklets)
    assert (fit.n_people, accuracy(easy, fit)) == (4, 1.0)
    assert [choice["people"] for choice in fit.diagnostics["next_choices"] if choice["margin"] > 0] == [3, 5]


@pytest.mark.filterwarnings("ignore:.*share a person")
@pytest.mark.parametrize("name", ["joint", "paper"])
def test_an_extra_factor_changes_the_answer(easy, name):
    before = pgm.CHMRF(4, method=name).fit(easy.tracklets)
    a, b = np.flatnonzero(before.labels == before.labels[0])[[0, -1]]

    def extend(graph, tracklets):
        graph.add(pgm.factor(lambda p, q: -1e4 if p == q else 0.0)(graph["y"][a], graph["y"][b]))

    after = pgm.CHMRF(4, method=name, factors=[extend]).fit(easy.tracklets)
    assert after.labels[a] != after.labels[b]


def test_a_factor_on_links_and_a_new_block_are_solved_too(easy):
    def extend(graph, tracklets):
        link, mood = graph["link"], graph.variables("mood", 1, 3)
        graph.add(pgm.factor(lambda s, m: 500.0 * (s == 0 and m == 2))(link[0], mood))
        graph.add(pgm.factor(lambda s, t: -500.0 * (s > 0) - (t < 0))(link[0], link[1]))

    assert pgm.CHMRF(4).fit(easy.tracklets).successors[0] >= 0
    fit = pgm.CHMRF(4, factors=[extend]).fit(easy.tracklets)
    assert (fit.successors[0], fit.assignment["mood"][0]) == (-1, 2)


def test_row_order_ids_and_units_do_not_matter(easy):
    tracklets = easy.tracklets
    rows = np.random.default_rng(0).permutation(tracklets.n_faces)
    names = np.char.add("t", tracklets.tracklet[rows].astype(str))
    other = changed(
        tracklets,
        rows,
        tracklet=names,
        feature=tracklets.feature[rows] * 1e12 + 1e12,
        box=tracklets.box[rows] * 3,
    )
    first, second = (pgm.CHMRF(4).fit(t).to_frame(doubt=False) for t in (tracklets, other))
    assert pgm.score_tracks(first["person"].to_numpy()[rows], second["person"])["accuracy"] == 1
    assert pgm.score_tracks(first["track"].to_numpy()[rows], second["track"])["accuracy"] == 1


@pytest.mark.filterwarnings("ignore:.*share a (person|frame)", "error::RuntimeWarning")
@pytest.mark.parametrize(
    "options", [{}, {"n_people": 4}, {"n_people": 4, "method": "paper"}, {"nobody": True}], ids=str
)
@pytest.mark.parametrize(
    "case", ["no faces", "one face", "one tracklet", "one-frame", "constant", "no overlaps", "one feature"]
)
def test_awkward_inputs_just_work(easy, case, options):
    t = easy.tracklets
    tracklets = {
        "no faces": lambda: changed(t, slice(0)),
        "one face": lambda: changed(t, slice(1)),
        "one tracklet": lambda: changed(t, t.rows(0)),
        "one-frame": lambda: changed(t, slice(60), tracklet=np.arange(60)),
        "constant": lambda: changed(t, slice(400), feature=np.ones((400, 5))),
        "no overlaps": lambda: changed(t, t.order[:400], frame=np.arange(400)),
        "one feature": lambda: changed(t, slice(400), feature=t.feature[:400, :1]),
    }[case]()
    fit = pgm.CHMRF(**options).fit(tracklets)
    table = fit.to_frame()
    assert len(table) == tracklets.n_faces
    assert np.isfinite(fit.score)
    assert fit.n_people <= options.get("n_people", len(tracklets))
    assert table[["person_probability", "link_probability"]].stack().between(0, 1).all()
    assert len(fit.questions(3)) <= 3


def test_one_person_alone_is_one_person_with_a_warning():
    frame = np.concatenate([np.arange(20) + 200 * piece for piece in range(6)])
    feature = 5 + np.random.default_rng(0).normal(size=(120, 16))
    tracklets = pgm.Tracklets(frame, frame // 200, np.full((120, 4), 50.0), feature)
    with pytest.warns(UserWarning, match="number is a guess"):
        assert pgm.CHMRF().fit(tracklets).n_people == 1


def test_too_few_people_for_a_frame_gives_a_result_and_a_warning(easy):
    with pytest.warns(UserWarning, match="more than the number of people, 1"):
        everyone, lead = (pgm.CHMRF(1, nobody=nobody).fit(easy.tracklets) for nobody in (False, None))
    assert everyone.diagnostics["overlap_violations"] == len(easy.tracklets.overlaps)
    assert (lead.n_people, lead.diagnostics["overlap_violations"]) == (1, 0)


@pytest.mark.filterwarnings("ignore:.*share a person")
def test_without_features_motion_links_whatever_the_number_of_people(easy):
    blind = changed(easy.tracklets, feature=None)
    with pytest.warns(UserWarning, match="motion alone"):
        free, bounded = pgm.CHMRF().fit(blind), pgm.CHMRF(2).fit(blind)
    assert free.n_people == len(set(free.tracks)) < 0.7 * len(blind)
    assert np.array_equal(free.successors, bounded.successors)
    assert bounded.n_people <= 2


def test_a_crowd_shares_labels_and_is_still_told_apart():
    scene = pgm.simulate(people=450, shots=170, difficulty=0.2, dimensions=64, seed=0)
    fit = pgm.CHMRF().fit(scene.tracklets)
    assert fit.graph["y"].states[0] < fit.n_people / 2
    assert fit.n_people == pytest.approx(450, abs=4)
    assert accuracy(scene, fit) > 0.98


def test_false_detections_are_left_as_nobody():
    scene = pgm.simulate(people=4, difficulty=0.3, false_tracklets=15, seed=1)
    fit = pgm.CHMRF(4, nobody=True).fit(scene.tracklets)
    assert np.array_equal(fit.labels[scene.tracklets.index] == -1, scene.identity == -1)
    assert accuracy(scene, fit) == 1


@pytest.mark.parametrize(
    "options",
    [
        {"set_metric": "mean"},
        {"set_metric": "affine-hull"},
        {"metric_learning": "itml"},
        {"metric_learning": "none"},
    ],
    ids=str,
)
def test_other_metrics_solve_an_easy_scene(easy, options):
    assert accuracy(easy, pgm.CHMRF(4, **options).fit(easy.tracklets)) > 0.9


def test_a_callable_metric_drives_both_similarities(easy):
    plain, own = (
        pgm.CHMRF(4, set_metric=m).fit(easy.tracklets)
        for m in ("nearest", lambda a, b: np.abs(a[0] - b[0]).max())
    )
    for name in ("psi_p2 similarity", "link similarity"):
        ours, theirs = (
            next(t.weights.sum() for t in fit.graph.flat.terms() if t.name == name) for fit in (plain, own)
        )
        assert ours != pytest.approx(theirs)


def test_a_gallery_names_who_is_in_it_and_no_one_else(easy):
    stills = {f"person {p}": easy.tracklets.feature[easy.identity == p][:1] for p in (0, 2)}
    fit = pgm.CHMRF().fit(
        easy.tracklets, gallery={**stills, "absent": np.random.default_rng(0).normal(size=(2, 16)) / 4}
    )
    assert fit.to_frame(doubt=False)["name"].tolist() == [
        f"person {p}" if p in (0, 2) else "" for p in easy.identity
    ]


def test_tuning_ends_at_one_beta_from_far_below_and_far_above():
    tracklets = pgm.simulate(seed=0).tracklets
    low, high = (pgm.CHMRF(5, tune=True, weights=pgm.Weights(beta=b)).fit(tracklets) for b in (0.1, 10.0))
    assert 0.5 < low.graph.params["beta"] / high.graph.params["beta"] < 2
    assert low.graph.params["gamma"] != 1.0
    assert all((np.diff(scores) >= -1e-8).all() for scores in low.diagnostics["scores"])


def test_learned_weights_are_saved_and_used(tmp_path):
    weights = pgm.Weights.learn([pgm.simulate(seed=7)])
    weights.save(tmp_path / "weights.json")
    assert pgm.Weights.load(tmp_path / "weights.json") == weights != pgm.Weights()
    assert (
        pgm.CHMRF(5, weights=weights).fit(pgm.simulate(seed=8).tracklets).graph.params["link"] == weights.link
    )
    (tmp_path / "weights.json").write_text('{"format_version": 3, "weights": {}}')
    with pytest.raises(pgm.InputError, match="Upgrade"):
        pgm.Weights.load(tmp_path / "weights.json")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_people": 0}, "at least 1"),
        ({"method": "both"}, "joint, paper"),
        ({"engine": "best"}, "not an engine"),
        ({"factors": print}, "list of functions"),
        ({"method": "paper", "nobody": True}, "joint method"),
    ],
)
def test_bad_settings_are_named(options, message):
    with pytest.raises(pgm.InputError, match=message):
        pgm.CHMRF(**options)


@pytest.mark.parametrize(
    ("family", "given_number", "unknown"),
    [
        ("notting_hill_pixels", 68, 60),
        ("notting_hill_deep", 99, 98),
        ("umist_pixels", 94, 70),
        ("mot17_09", 92, 91),
        ("mot17_05", 94, 93),
    ],
)
def test_accuracy_on_real_tracklets(shared, family, given_number, unknown):
    scores = []
    for path in sorted((shared / "tracks").glob(f"{family}*.npz")):
        tracklets, truth = pgm.read_tracklets(path), np.loadtxt(path.with_suffix(".truth.txt"), dtype=int)
        fits = [pgm.CHMRF(k).fit(tracklets) for k in (len(set(truth) - {-1}), None)]
        scores.append([pgm.score_tracks(truth, fit.labels[tracklets.index])["accuracy"] for fit in fits])
    assert (100 * np.mean(scores, axis=0) >= [given_number, unknown]).all()
