import json
import warnings

import cv2
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner
from video import clips

import chmrf_pgm as pgm
from chmrf_pgm.cli.app import app
from chmrf_pgm.models.review.hints import stamp
from chmrf_pgm.pipeline.from_video import fit_video
from chmrf_pgm.tracks.truth import score_files
from chmrf_pgm.video.decoding import Video

pytestmark = pytest.mark.filterwarnings("ignore:There are no features")


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def stored(folder):
    return json.loads((folder / "result.json").read_text(encoding="utf-8"))


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_a_video_becomes_a_cast_list_and_a_rerun_only_fits(tmp_path, monkeypatch):
    video, out = (
        clips.write(tmp_path / "clip.avi", clips.two_shots()).rename(tmp_path / "épi.avi"),
        tmp_path / "o",
    )
    run("video", video, "--out", out, "--people", 1, "--annotate", "--mot")
    assert set(contents(out)) == {*stored(out)["files"], "tracks.npz", "video.npz"}
    assert stored(out)["source"] == "../épi.avi"
    faces = pd.read_csv(out / "faces.csv")
    assert len(faces) >= 20 and set(faces["person"]) == {0}
    assert np.allclose(faces["seconds"], (faces["frame"] - 1) / 24, atol=2e-3)

    monkeypatch.setattr("chmrf_pgm.video.extraction.Video", None)
    fit_video(video, out, hints=pgm.Hints(names={0: "=Grace"}))
    assert pd.read_csv(out / "faces.csv")["name"][0] == "'=Grace"
    run("fit", out / "tracks.npz", "--out", tmp_path / "refit")
    assert "data:image/jpeg" in (tmp_path / "refit" / "report.html").read_text(encoding="utf-8")

    def press_ctrl_c(*_, **__):
        raise KeyboardInterrupt

    before = contents(out)
    monkeypatch.setattr("chmrf_pgm.pipeline.results.write_report", press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        fit_video(video, out)
    assert contents(out) == before


def test_hints_do_not_pass_silently_to_new_tracklets(tmp_path):
    video, out = clips.write(tmp_path / "clip.avi", clips.two_shots()), tmp_path / "out"
    tracklets = fit_video(video, out, features="pixels").tracklets
    (hints := tmp_path / "hints.csv").write_text(
        f"hint,tracklet,value\nstamp,,{stamp(tracklets)}\nname,0,Anna\n"
    )
    before = contents(out)
    with pytest.raises(pgm.InputError, match="found with the detector viola-jones and the features pixels"):
        fit_video(video, out, hints=hints, features="appearance")
    assert contents(out) == before
    assert "Named: Anna" in run("video", video, "--out", out, "--hints", hints)
    with pytest.warns(UserWarning, match="ids may now mean other faces"):
        boxes = clips.write_detections(tmp_path / "boxes.csv", clips.LEFTS[:20])
        fit_video(video, out, detections=boxes, hints=pgm.Hints(names={0: "Anna"}))


def test_the_version_is_printed():
    assert run("--version").split() == ["chmrf", pgm.__version__]


def test_no_faces_give_an_empty_result(tmp_path):
    fit = fit_video(
        clips.write(tmp_path / "wall.avi", [clips.scene()] * 6), tmp_path, mot=True, annotate=True
    )
    assert fit.n_people == 0 and pd.read_csv(tmp_path / "faces.csv").empty
    assert "No faces were found" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_fit_removes_its_stale_mot_file_but_never_the_users(tmp_path):
    (source := tmp_path / "det.txt").write_text("1,4,10,20,30,40,1\n2,4,11,20,30,40,1\n")
    mot = tmp_path / "mot.txt"
    run("fit", source, "--out", tmp_path)
    run("fit", source, "--out", tmp_path, "--no-mot")
    assert not mot.exists()
    mot.write_text("mine")
    run("fit", source, "--out", tmp_path, "--no-mot")
    assert mot.read_text() == "mine"
    run("fit", source, "--out", tmp_path, "--replace")
    run("fit", mot, "--out", tmp_path, "--no-mot", "--replace")
    assert mot.exists()


def test_a_video_given_for_tracks_points_to_the_right_command(tmp_path):
    video = clips.write(tmp_path / "clip.avi", [clips.scene()] * 2)
    with pytest.raises(pgm.InputError, match="chmrf video"):
        run("fit", video, "--out", tmp_path)
    with pytest.raises(pgm.InputError, match="fit_video"):
        pgm.read_tracklets(video)


def test_mot_in_gives_mot_out_at_the_sequence_rate(tmp_path):
    rows = [f"{frame},-1,{10 + frame},20,30,60,0.9,-1,-1,-1" for frame in [*range(1, 11), *range(17, 27)]]
    (tmp_path / "det").mkdir()
    (source := tmp_path / "det" / "det.txt").write_text("\n".join(rows))
    (tmp_path / "seqinfo.ini").write_text("[Sequence]\nframeRate=20\n", encoding="utf-8-sig")
    run("fit", source, "--out", tmp_path)
    assert np.loadtxt(tmp_path / "mot.txt", delimiter=",")[:, 1].tolist() == [1] * 20
    faces = pd.read_csv(tmp_path / "faces.csv")
    assert faces["tracklet"].nunique() == 2 and faces["seconds"].max() == 1.25
    with pytest.raises(pgm.InputError, match="replace the input"):
        run("fit", tmp_path / "mot.txt", "--out", tmp_path)


def test_a_gallery_of_features_names_only_those_who_are_there(tmp_path):
    scene = pgm.simulate(people=4, seed=1, difficulty=0.3)
    scene.tracklets.save(tracks := tmp_path / "scene.npz")
    feature = scene.tracklets.feature
    for name, rows in {"Anna": feature[scene.identity == 0][:3], "Away": -3 * feature[0]}.items():
        (tmp_path / "cast" / name).mkdir(parents=True)
        np.save(tmp_path / "cast" / name / "stills.npy", rows)
    run("fit", tracks, "--out", tmp_path, "--gallery", tmp_path / "cast")
    names = pd.read_csv(tmp_path / "faces.csv")["name"].fillna("")
    assert names.tolist() == np.where(scene.identity == 0, "Anna", "").tolist()

    cv2.imwrite(str(tmp_path / "cast" / "Grace.png"), clips.SMALL)
    with pytest.raises(pgm.InputError, match="is a photo"):
        run("fit", tracks, "--out", tmp_path, "--gallery", tmp_path / "cast")


@pytest.fixture(scope="module")
def animation(shared, tmp_path_factory):
    video = shared / "video" / "Megamind.avi"
    return video, video.with_suffix(".labels.csv"), tmp_path_factory.mktemp("animation")


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_the_default_detector_on_real_video(animation):
    video, labels, out = animation
    fit_video(video, out)
    assert score_files(out, labels)["found"] >= 0.8


@pytest.mark.parametrize("people", [None, 3])
def test_the_three_people_of_a_real_video_are_told_apart(animation, people):
    video, labels, out = animation
    fit_video(video, out, model=pgm.CHMRF(people))
    assert score_files(out, labels)["accuracy"] >= 0.95


@pytest.fixture(scope="module", params=[0.0, 0.7])
def named_faces(request, animation, tmp_path_factory):
    """The faces, named from one photo of each lead, cropped with this margin."""
    margin, tmp_path = request.param, tmp_path_factory.mktemp("gallery")
    video, labels, out = animation
    boxes = pd.read_csv(labels).query("identity >= 0").set_index(["frame", "identity"])[list("xywh")]
    wanted = {60: (0, "Her"), 140: (1, "Him")}
    with Video(video) as source:
        for frame, shown in zip(range(1, 141), source, strict=False):
            if frame in wanted:
                image = shown.image
                x, y, w, h = boxes.loc[frame, wanted[frame][0]]
                left, top = max(int(x - margin * w), 0), max(int(y - margin * h), 0)
                crop = image[top : int(y + h + margin * h), left : int(x + w + margin * w)]
                cv2.imwrite(str(tmp_path / f"{wanted[frame][1]}.png"), crop)
    cv2.imwrite(str(tmp_path / "Not in the film.png"), clips.PORTRAIT)
    with warnings.catch_warnings(action="ignore"):
        return fit_video(video, out, gallery=tmp_path).to_frame()


def test_a_photo_names_a_lead_in_other_shots(named_faces):
    assert set(named_faces.query("frame == 180")["name"]) == {"Her"}
    assert "Her" in set(named_faces.query("frame == 40")["name"])
    assert "Not in the film" not in set(named_faces["name"])


def test_photos_name_the_cast_and_leave_a_stranger_alone(named_faces):
    assert set(named_faces.query("frame == 240")["name"]) == {"Him"}  # This is not the shot of the photo.
    assert set(named_faces.query("frame == 40")["name"]) == {"Her", ""}
