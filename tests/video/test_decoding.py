import os

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from video import clips

from chmrf_pgm import InputError
from chmrf_pgm.video import decoding, extract, read_record
from chmrf_pgm.video.shots import mark_cuts

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def test_a_rotated_phone_video_is_turned_upright(tmp_path):
    sideways = [cv2.rotate(clips.scene(20), cv2.ROTATE_90_COUNTERCLOCKWISE)] * 6
    video = clips.write(tmp_path / "phone.mp4", sideways)
    clips.mark_as_rotated(video)
    tracklets = extract(video, tmp_path)
    assert tracklets.n_faces == 6
    assert tracklets.box[0] == pytest.approx(clips.face_box(20), abs=6)
    assert (read_record(tmp_path).width, read_record(tmp_path).height) == clips.SIZE


def test_grey_video(tmp_path):
    grey = [cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for image in clips.two_shots()]
    assert extract(clips.write(tmp_path / "grey.avi", grey), tmp_path).lengths.tolist() == [12, 12]


def test_a_variable_frame_rate_gives_true_seconds(boxes, tmp_path):
    video = clips.write(tmp_path / "v.mp4", clips.two_shots())
    clips.slow_down(video, after=12, factor=3)
    tracklets = extract(video, tmp_path, detections=boxes)
    assert tracklets.seconds == pytest.approx(np.cumsum([0] + [1] * 12 + [3] * 11) / 24, abs=1e-3)


@pytest.mark.parametrize("name", ["é 日本 %02d.avi", "concat:a.avi", os.fsdecode(b"latin \xe9.avi")])
def test_any_file_name(clip, boxes, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).write_bytes(clip.read_bytes())
    assert extract(name, "résultat", detections=boxes).n_faces == 24
    assert read_record("résultat").path == str(tmp_path / name)


@pytest.mark.parametrize("suffix", [".avi", ".mkv"])
def test_a_video_cut_short_keeps_what_was_read_and_warns_each_time(tmp_path, suffix, capfd):
    video = clips.write(tmp_path / f"v{suffix}", clips.two_shots())
    video.write_bytes(video.read_bytes()[: video.stat().st_size * 2 // 3])
    for _ in ("made", "read back"):
        with pytest.warns(UserWarning, match="cut short"):
            tracklets = extract(video, tmp_path)
    assert 10 <= tracklets.n_faces <= read_record(tmp_path).frames < 24
    assert capfd.readouterr() == ("", "")


def test_reading_goes_on_past_damage(tmp_path):
    video = clips.write(tmp_path / "v.mp4", [clips.scene(left) for left in range(60)])
    content = bytearray(video.read_bytes())
    middle = len(content) // 2
    content[middle : middle + 2000] = bytes(2000)
    video.write_bytes(content)
    with decoding.Video(video) as source:
        assert 40 < len(list(source)) < 60
    assert source.times[-1] == pytest.approx(59 / 24)
    assert "damaged" in source.damage()


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_container_tells_whether_it_is_whole(tmp_path, suffix):
    video = clips.write(tmp_path / f"v{suffix}", clips.two_shots())
    assert decoding.has_stated_length(video) is True
    video.write_bytes(video.read_bytes()[:-20])
    assert decoding.has_stated_length(video) is False


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("empty.mp4", b"", "not a video"),
        ("noise.avi", np.random.default_rng(0).bytes(5000), "not a video"),
        ("notes.txt", b"Not a video at all.\n" * 500, "not a video"),
        ("photo.png", cv2.imencode(".png", clips.scene(5))[1].tobytes(), "still picture"),
    ],
    ids=["empty", "noise", "text", "photo"],
)
def test_what_is_no_video_gets_one_error_and_leaves_nothing(tmp_path, capfd, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        extract(tmp_path / name, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    assert capfd.readouterr() == ("", "")


def test_wrong_paths_are_refused_before_anything_is_opened(clip, tmp_path, monkeypatch):
    monkeypatch.delattr(cv2, "VideoCapture")
    for video, message in [
        ("https://videos.invalid/a.mp4", "only local files"),
        (tmp_path / "absent.mp4", "does not exist"),
        (tmp_path, "not a file"),
    ]:
        with pytest.raises(InputError, match=message):
            extract(video, tmp_path / "out")
    with pytest.raises(InputError, match="a folder is needed"):
        extract(clip, clip)


def test_oversized_frames_are_refused(clip, tmp_path, monkeypatch):
    monkeypatch.setattr(decoding, "MOST_PIXELS", 1000)
    with pytest.raises(InputError, match="192 x 128, past the limit"):
        extract(clip, tmp_path)


@given(st.integers(1, 15), st.integers(0, 15), st.integers(1, 3))
def test_a_cut_is_found_anywhere_and_every_frame_passes_through(before, after, repeats):
    pictures = [clips.scene(i) for i in range(before)] + [clips.scene(90 - i, 190) for i in range(after)]
    images = [picture for picture in pictures for _ in range(repeats)]
    marked = list(mark_cuts(images))
    assert [id(image) for image, _ in marked] == [id(image) for image in images]
    assert [i for i, (_, is_cut) in enumerate(marked) if is_cut] == ([before * repeats] if after else [])


def test_fast_motion_with_repeated_frames_is_no_cut():
    images = [clips.scene(left) for left in range(0, 100, 10) for _ in range(3)]
    assert not any(is_cut for _, is_cut in mark_cuts(images))
