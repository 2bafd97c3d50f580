import hashlib

import numpy as np
import pytest

import chmrf_pgm as pgm

pytestmark = pytest.mark.filterwarnings("ignore:.*share a (person|frame)")


@pytest.fixture(scope="module")
def scene():
    return pgm.simulate(seed=11, shots=12, difficulty=1.2)


@pytest.fixture(scope="module")
def fit(scene):
    return pgm.CHMRF(5).fit(scene.tracklets)


def truth_of(scene):
    return scene.identity[scene.tracklets.order[scene.tracklets.starts[:-1]]]


def accuracy(scene, fit):
    return pgm.score_tracks(scene.identity, fit.labels[fit.tracklets.index])["accuracy"]


def test_each_kind_of_hint_is_obeyed_and_spreads_along_the_track(fit):
    a = int(np.flatnonzero(fit.successors >= 0)[0])
    last_shot = np.flatnonzero(fit.tracklets.first_shot > fit.tracklets.first_shot[a] + 2)
    b = int(next(i for i in last_shot if fit.labels[i] != fit.labels[a]))
    c = int(next(i for i in last_shot if fit.labels[i] == fit.labels[a]))
    gone = len(fit.labels) - 1
    again = fit.refit(pgm.Hints(same=[(a, b)], different=[(a, c)])).refit(
        pgm.Hints(names={b: "Anna"}, nobody=[gone])
    )
    assert again.labels[a] == again.labels[fit.successors[a]] == again.labels[b] != again.labels[c]
    assert again.names == {again.labels[a]: "Anna"}
    assert np.flatnonzero(again.labels == -1).tolist() == [gone]


def test_a_name_is_certain_along_a_chain_of_same(fit):
    a, b, c = 0, *np.flatnonzero(fit.labels != fit.labels[0])[[-1, -9]].tolist()
    again = fit.refit(pgm.Hints(same=[(b, a), (c, b)], names={a: "Anna"}))
    assert [again.names[label] for label in again.labels[[a, b, c]]] == ["Anna"] * 3
    assert again.probabilities[[a, b, c]].tolist() == [1, 1, 1]
    assert again.probabilities.min() < 1


def test_a_name_is_no_surer_than_the_join_that_it_spreads_across(fit):
    shaky = int(fit.probabilities.argmin())
    others = (fit.labels == fit.labels[shaky]) & (fit.probabilities > 0.95)
    assert fit.probabilities[shaky] < 0.8
    assert others.any()
    again = fit.refit(pgm.Hints(names={shaky: "Anna"}))
    assert {again.names[label] for label in again.labels[others]} == {"Anna"}
    assert again.probabilities[shaky] == 1
    assert again.probabilities[others].max() < 0.8

    sure = int(np.argmax(fit.probabilities * others))
    assert fit.refit(pgm.Hints(names={sure: "Anna"})).probabilities[others].min() > 0.9


def test_names_cut_a_track_and_are_certain():
    tracklets = pgm.simulate(seed=0).tracklets
    fit = pgm.CHMRF().fit(tracklets, hints=pgm.Hints(names={i: f"name {i}" for i in range(10)}))
    assert [fit.names[label] for label in fit.labels[:10]] == [f"name {i}" for i in range(10)]
    assert (fit.probabilities[:10] == 1).all()
    assert sorted(set(fit.labels)) == list(range(fit.n_people))
    assert [choice["people"] - fit.n_people for choice in fit.diagnostics["next_choices"]] == [-1, 1]


def test_one_false_detection_leaves_the_rest_of_its_person():
    tracklets = pgm.simulate(people=4, difficulty=0.3, seed=1).tracklets
    before = pgm.CHMRF(4).fit(tracklets)
    after = before.refit(pgm.Hints(nobody=[5]))
    assert np.array_equal(np.delete(after.labels, 5), np.delete(before.labels, 5))
    assert after.labels[5] == -1


def test_answers_to_the_top_questions_mend_the_fit():
    gains = []
    for scene in (pgm.simulate(seed=seed, shots=12, difficulty=1.3) for seed in range(10)):
        fit, truth = pgm.CHMRF(5).fit(scene.tracklets), truth_of(scene)
        pairs = fit.questions(10)[["tracklet", "other"]].to_numpy()
        same = np.equal(*truth[pairs].T)
        assert not {tuple(sorted(pair)) for pair in pairs} & set(map(tuple, scene.tracklets.overlaps))
        gains.append(
            accuracy(scene, fit.refit(pgm.Hints(same=pairs[same], different=pairs[~same])))
            - accuracy(scene, fit)
        )
    assert np.mean(gains) > 0.03


@pytest.mark.parametrize(
    ("hints", "message"),
    [
        (
            {"same": [(1, 2), (2, 3)], "different": [(1, 3)]},
            "1 and 2 are the same.*2 and 3 are the same.*1 and 3 are different",
        ),
        ({"same": [(1, 2)], "names": {1: "Anna", 2: "Max"}}, "1 is Anna.*2 is Max"),
        ({"different": [(1, 2)], "names": {1: "Anna", 2: "Anna"}}, "1 is Anna.*2 is Anna.*different"),
        ({"names": {1: "Anna"}, "nobody": [1]}, "nobody.*Anna"),
        ({"same": [(1, 9999)]}, "'9999'"),
        ({"names": {i: f"name {i}" for i in range(6)}}, "at most 5"),
    ],
)
def test_contradictions_are_named(scene, hints, message):
    with pytest.raises(pgm.InputError, match=message):
        pgm.CHMRF(5).fit(scene.tracklets, hints=pgm.Hints(**hints))


def test_a_hints_file_survives_a_round_trip_and_a_spreadsheet(tmp_path, scene):
    pgm.Hints(same=[(1, 40)], names={1: "=Zoë, Jr."}).save(tmp_path / "clean.csv")
    messy = "\ufeffMy corrections\r\n\r\nHint;Tracklet;Value\r\nSame;1.0; 40\r\n;;\r\nNAME;1;=Zoë, Jr.\r\n"
    (tmp_path / "messy.csv").write_text(messy, encoding="utf-8", newline="")
    clean, other = (
        pgm.CHMRF(5).fit(scene.tracklets, hints=tmp_path / name) for name in ("clean.csv", "messy.csv")
    )
    assert clean.names == other.names == {clean.labels[40]: "=Zoë, Jr."}
    (tmp_path / "bad.csv").write_text("hint,tracklet,value\nsame,1,2\nalike,1,3\n")
    with pytest.raises(pgm.InputError, match="line 3"):
        pgm.read_hints(tmp_path / "bad.csv")


def test_a_name_is_one_person_in_any_letter_case(scene, fit):
    a, b = np.flatnonzero(fit.labels == 0)[[0, -1]].tolist()
    named = fit.refit(pgm.Hints(names={a: "Zoë Ray", b: "ZOË  ray"}))
    assert named.labels[a] == named.labels[b] and list(named.names.values()) == ["Zoë Ray"]


def test_a_stored_stamp_keeps_its_meaning(tmp_path):
    def pair(ids):
        boxes = np.array([[0.1, 0, 9, 9], [50.7, 0, 9, 9]], np.float32)
        return pgm.Tracklets([1, 1], ids, boxes, np.eye(2))

    # Each row has an id, its first and last frame, and an entry of the order of appearance from the left.
    mark = "t" + hashlib.sha256(b"3,1,1,0\n7,1,1,1").hexdigest()[:12]
    (tmp_path / "hints.csv").write_text(f"hint,tracklet,value\nSTAMP,,{mark.upper()}\nname,3,Anna\n")
    pgm.read_hints(tmp_path / "hints.csv").save(tmp_path / "again.csv")
    pair([3, 7]).save(tmp_path / "tracks.csv")
    assert pgm.CHMRF(2).fit(tmp_path / "tracks.csv", hints=tmp_path / "again.csv").names == {0: "Anna"}
    with pytest.raises(pgm.InputError, match="made for other tracklets"):
        pgm.CHMRF(2).fit(pair([7, 3]), hints=tmp_path / "again.csv")


def test_wrong_tracklets_are_less_sure_than_right_ones():
    right, wrong = [], []
    for scene in (pgm.simulate(seed=seed, difficulty=1.2) for seed in range(20, 28)):
        fit, truth = pgm.CHMRF(5).fit(scene.tracklets), truth_of(scene)
        usual = np.array([np.bincount(truth[fit.labels == label]).argmax() for label in fit.labels])
        right += fit.probabilities[usual == truth].tolist()
        wrong += fit.probabilities[usual != truth].tolist()
    assert np.mean(wrong) < np.mean(right) - 0.02


def test_two_people_who_could_trade_names_are_not_in_doubt():
    # One person here has two equal halves, which can swap labels with another person in three moves.
    scene = pgm.simulate(seed=1, difficulty=0.5)
    fit = pgm.CHMRF(5).fit(scene.tracklets)
    assert accuracy(scene, fit) == 1
    assert fit.probabilities.min() > 0.99


def test_a_whole_person_who_may_be_another_is_doubted_and_asked_about():
    scene = pgm.simulate(seed=1, difficulty=0.5)
    truth, tracklets = truth_of(scene), scene.tracklets
    # Raise the bar until the weakest tie within a person just gives way.
    margin = pgm.CHMRF().fit(tracklets).diagnostics["next_choices"][1]["margin"]
    fit = pgm.CHMRF(weights=pgm.Weights(same_bias=pgm.Weights().same_bias - margin - 0.3)).fit(tracklets)
    question = fit.questions(1).iloc[0]
    assert fit.n_people > 5
    assert truth[question["tracklet"]] == truth[question["other"]] and not question["same"]
    assert fit.probabilities[question["tracklet"]] < 0.7


def test_a_tracklet_unlike_its_person_is_usually_the_most_doubted_though_it_continues_a_path():
    stands_out = []
    for seed in range(10):
        given = pgm.simulate(seed=seed, difficulty=0.5).tracklets
        clean = pgm.CHMRF(5).fit(given)
        middle = next(i for i in np.flatnonzero(clean.successors >= 0) if i in clean.successors)
        feature = given.feature.copy()
        feature[given.rows(middle)] += np.random.default_rng(seed).normal(0, 0.5, feature.shape[1])
        spoiled = pgm.CHMRF(5).fit(
            pgm.Tracklets(given.frame, given.tracklet, given.box, feature, shot=given.shot)
        )
        before, after = (1 - fit.probabilities for fit in (clean, spoiled))
        stands_out.append(after.argmax() == middle and after[middle] > 20 * before[middle])
    assert np.mean(stands_out) > 0.5


def test_a_hint_removes_doubt_and_none_is_computed_unasked(scene, fit):
    unsure = int(fit.probabilities.argmin())
    peer = int(
        next(i for i in np.argsort(-fit.probabilities) if fit.labels[i] == fit.labels[unsure] and i != unsure)
    )
    again = fit.refit(pgm.Hints(same=[(unsure, peer)]))
    again.to_frame(doubt=False)
    assert "_doubt" not in vars(again)
    assert again.probabilities[unsure] > fit.probabilities[unsure]


@pytest.mark.parametrize("block", ["y", "link"])
def test_the_margins_of_an_explanation_add_up_to_the_score(fit, block):
    tracklet = int(np.flatnonzero(fit.successors >= 0)[0])
    state = (fit.labels[tracklet] + 1) % 5 if block == "y" else 0
    table = fit.explain(tracklet, link=block == "link", instead=state if block == "y" else "end")
    other = fit.assignment[block].copy()
    other[tracklet] = state
    assert table["margin"].sum() == pytest.approx(
        fit.score - fit.graph.score({**fit.assignment, block: other})
    )
    assert 0 <= fit.explain(tracklet, link=block == "link")["margin"].sum() <= table["margin"].sum() + 1e-9
    assert all(tracklet in joined for joined in table["tracklets"])
