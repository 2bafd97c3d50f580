import shutil

import numpy as np
import pytest
from cast.seasons import episode, hints_file, run, table
from hypothesis import given
from hypothesis import strategies as st
from video import clips

import chmrf_pgm as pgm
from chmrf_pgm.cast.numbering import NEW, kept_apart, lasting_ids


def cast(*arguments):
    return run("cast", *arguments, "--out", "cast", "--embedder", "axes")


def partition(labels):
    return np.unique(labels, return_index=True)[1][np.unique(labels, return_inverse=True)[1]].tolist()


def test_people_become_characters_and_a_name_given_once_holds_everywhere(home, fitted):
    assert "Their people: 11. Characters: 5." in cast("one", "two", "three")
    rows, truth = table(home / "cast"), np.concatenate(list(fitted[1].values()))
    assert rows[["folder", "tracklet"]].values.tolist() == [
        [f"../{name}", number] for name, people in fitted[1].items() for number in range(len(people))
    ]
    assert partition(rows["character"]) == partition(truth)
    assert rows["name"].tolist() == np.where(truth == 1, "'=Bo <b>", "").tolist()
    times = table(home / "cast", "screen_time.csv").query("name != ''")
    assert times[["episode", "seconds"]].values.tolist() == [["one", 6], ["two", 6], ["three", 4]]
    for file in (home / "cast").iterdir():
        assert str(home).encode() not in file.read_bytes()
    assert "=Bo <b>" not in (home / "cast" / "report.html").read_text(encoding="utf-8")


def test_a_doubtful_name_stays_doubtful_in_the_cast_until_a_hint_settles_it(home):
    (home / "stills").mkdir()
    for twin in ("Cy", "Di"):
        np.save(home / "stills" / f"{twin}.npy", np.eye(16)[[2]])
    run("fit", "one.npz", "--out", "unsure", "--gallery", "stills")
    named = table(home / "unsure", "faces.csv").query("name != ''")
    assert 0 < named["person_probability"].max() <= 0.5

    cast("unsure", "two")
    assert (
        table(home / "cast").query("episode == 'unsure' and name in ['Cy', 'Di']")["probability"].max() <= 0.5
    )
    one = named["tracklet"].iloc[0]
    cast("unsure", "--hints", hints_file(home / "h.csv", f"name,unsure/{one},Cy"))
    assert table(home / "cast")["probability"][one] == 1


def test_people_who_share_a_frame_stay_apart_however_alike(home):
    episode(home / "twins", [(0, 0), (0, 1), (1, 2)])
    cast("one", "twins")
    assert table(home / "cast").query("episode == 'twins' and tracklet < 2")["character"].nunique() == 2


def test_adding_an_episode_keeps_ids_names_and_hints(home, fitted):
    (home / "stills").mkdir()
    np.save(home / "stills" / "Cy.npy", np.eye(16)[[2]])
    hints = hints_file(home / "h.csv", "name,two/0,Di\nnobody,one/0,")
    cast("one", "two", "--gallery", "stills", "--hints", hints)
    before = table(home / "cast")
    assert (before["character"][0], set(before["name"])) == (-1, {"", "'=Bo <b>", "Cy", "Di"})
    shutil.move(home / "one", home / "moved")
    with pytest.raises(pgm.InputError, match="one, which is gone"):
        cast("three")
    for _ in ("added", "again"):
        cast("three", "moved")
        after = table(home / "cast")
        assert after[["character", "name"]][: len(before)].equals(before[["character", "name"]])
    added = dict(
        zip(fitted[1]["three"], after[len(before) :][["character", "name"]].values.tolist(), strict=True)
    )
    assert (added[2][1], added[3][1], added[4]) == ("Cy", "Di", [4, ""])

    cast("three", "--hints", hints_file(home / "h.csv", "different,one/4,one/6"))
    assert table(home / "cast")["character"][[4, 6]].nunique() == 2
    cast("two", "--replace")
    assert set(table(home / "cast")["episode"]) == {"two"}


def test_a_folder_of_results_stands_for_them_and_equal_names_are_told_apart(home):
    for season, name in (("s1", "one"), ("s2", "two")):
        run("fit", f"{name}.npz", "--out", f"{season}/pilot", "--no-doubt")
    cast("s1", "s2", "s1/pilot", "--no-doubt")
    assert table(home / "cast")["episode"].unique().tolist() == ["pilot", "s2-pilot"]


def test_what_cannot_be_joined_is_refused_and_nothing_is_written(home):
    episode(home / "longer", [(0, 1), (1, 2)], dimensions=20)
    video = clips.write(home / "v.avi", clips.two_shots())
    for features in ("appearance", "pixels"):
        pgm.fit_video(
            video, features, detections=clips.write_detections(home / "b.csv"), features=features, doubt=False
        )
    (home / "three.npz").write_bytes((home / "two.npz").read_bytes())
    for arguments, message in [
        (["one", "two"], "not known.*--embedder"),
        (["one", "longer", "--embedder", "axes"], "length 20.*different embedders"),
        (["one", "appearance", "--embedder", "axes"], "'appearance/1'.*different embedders"),
        (["pixels"], "fitted to v.avi alone"),
        (["one", "three", "--embedder", "axes"], "has changed since"),
        (["absent"], "is not a folder"),
        (["one", "--embedder", "axes", "--hints", hints_file(home / "h.csv", "name,0,Al")], "tracklet '0'"),
    ]:
        with pytest.raises(pgm.InputError, match=message):
            run("cast", *arguments, "--out", "cast")
        assert not (home / "cast").exists()
    for out, message in [("one", "one of the episodes"), ("two", "result of another input")]:
        with pytest.raises(pgm.InputError, match=message):
            run("cast", "one", "--out", out, "--embedder", "axes")
    cast("one", "--no-doubt")
    with pytest.raises(pgm.InputError, match="has 'axes' features, not 'other'"):
        run("cast", "two", "--out", "cast", "--embedder", "other")


def test_a_tracks_file_joins_a_video_under_the_name_that_the_refusal_gives(home):
    video = clips.write(home / "v.avi", clips.two_shots())
    fit = pgm.fit_video(video, "filmed", detections=clips.write_detections(home / "b.csv"), doubt=False)
    fit.tracklets.save("copy.npz")
    run("fit", "copy.npz", "--out", "copied", "--no-doubt")
    with pytest.raises(pgm.InputError, match=r"give --embedder appearance/1\.$"):
        cast("filmed", "copied")
    said = run("cast", "filmed", "copied", "--out", "cast", "--embedder", "appearance/1", "--no-doubt")
    assert "Episodes: 2." in said


def test_earlier_characters_are_not_joined_unless_a_hint_says_so():
    labels, anchored, faces = np.zeros(5, int), np.arange(5) < 4, np.array([1, 1, 5, 5, 1])
    assert partition(kept_apart(labels, anchored, np.array([[0, 1], [2, 3]]), faces)) == [0, 0, 2, 2, 2]
    assert not kept_apart(labels, anchored, np.array([[0, 1], [2, 3], [1, 2]]), faces).any()


@given(
    st.lists(st.integers(-1, 5), max_size=20),
    st.permutations(range(8)),
    st.lists(st.integers(0, 7), max_size=9),
)
def test_ids_survive_any_renumbering_and_are_never_used_again(earlier, renumbered, added):
    labels = np.array([who if who < 0 else renumbered[who] for who in earlier] + added, int)
    ids = lasting_ids(labels, np.array(earlier + [NEW] * len(added), int), np.ones(len(labels)), 6)
    assert ids[: len(earlier)].tolist() == earlier
    assert partition(ids) == partition(labels)
    assert all(who in earlier or who >= 6 for who in ids)
