import numpy as np
import pytest
from video import clips

from chmrf_pgm import InputError, Tracklets
from chmrf_pgm.video.annotate import PALETTE, annotate
from chmrf_pgm.video.decoding import Video


@pytest.mark.parametrize("suffix", [".mp4", ".avi", ".webm"])
def test_boxes_and_captions_appear_in_their_frames_only(tmp_path, suffix, capfd):
    video = clips.write(tmp_path / "v.avi", [clips.scene()] * 4)
    faces = Tracklets([3, 2], [0, 1], [[100, 60, 50, 50], [-10, 0, 50, 50]], fps=24)
    annotate(video, faces, ["Zoë", "a very long caption\n" * 9], [1, -1], tmp_path / f"é{suffix}")
    with Video(tmp_path / f"é{suffix}") as written:
        images = np.array(list(written), dtype=int)
    assert (images.shape, written.fps) == ((4, 128, 192, 3), 24)
    assert [bool((abs(image - 90) > 30).mean() > 0.005) for image in images] == [False, True, True, False]
    label = images[2, 46:58, 102:124].reshape(-1, 3)
    assert np.median(label, axis=0) == pytest.approx(PALETTE[1], abs=30)
    assert label[:, 2].min() < 150  # The letters.
    assert capfd.readouterr().out == ""


def test_a_failure_leaves_the_old_file(clip, tmp_path):
    out = tmp_path / "old.mp4"
    out.write_bytes(b"old")
    late = Tracklets([99], [0], [[1, 1, 9, 9]])
    for captions, path, message in [
        (["a"], out, "has 24 frames"),
        ([], out, "one caption"),
        (["a"], tmp_path / "a.txt", "must end in"),
        (["a"], clip, "the video itself"),
    ]:
        with pytest.raises(InputError, match=message):
            annotate(clip, late, captions, [0], path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]
