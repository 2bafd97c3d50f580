import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chmrf_pgm.support.errors import InputError
from chmrf_pgm.tracks.association import associate, overlaps


def walk(frames, x, speed=1.0, size=40.0):
    """Rows of frame and box."""
    return np.array([[frame, x + speed * frame, 50, size, size] for frame in frames], dtype=float)


def joined(*walks, **options):
    rows = np.vstack(walks)
    return associate(rows[:, 0], rows[:, 1:], **options)


def test_overlap_of_a_worked_example():
    boxes = np.array([[0, 0, 2, 2], [1, 1, 2, 2], [5, 5, 1, 1.0]])
    assert overlaps(boxes[:1], boxes)[0] == pytest.approx([1, 1 / 7, 0])


def test_people_apart_get_one_tracklet_each():
    assert joined(walk(range(10), 0), walk(range(3, 10), 200)).tolist() == [0] * 10 + [1] * 7


def test_no_tracklet_runs_through_a_crossing():
    tracklet = joined(walk(range(60), 0, 3), walk(range(60), 180, -3)).reshape(2, 60)
    assert not set(tracklet[0]) & set(tracklet[1]) - {-1}
    assert len({tracklet[0, 0], tracklet[0, -1], tracklet[1, 0], tracklet[1, -1]} - {-1}) == 4


@pytest.mark.parametrize(("gap", "count"), [(4, 1), (5, 2)])
def test_only_short_gaps_are_crossed(gap, count):
    assert joined(walk(range(5), 0, 0), walk(range(5 + gap, 20), 0, 0)).max() + 1 == count


def test_a_cut_or_a_jump_in_size_ends_a_tracklet():
    halves = [0] * 5 + [1] * 5
    assert joined(walk(range(10), 0), shot=halves).tolist() == halves
    assert joined(walk(range(5), 0, 0), walk(range(5, 10), 0, 0, size=62)).tolist() == halves


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_a_jump_in_appearance_ends_a_tracklet_in_any_units(unit):
    person = np.repeat([0, 1, 2], [10, 10, 20])
    feature = unit * (np.eye(16)[person] + np.random.default_rng(0).normal(0, 0.03, (40, 16)))
    tracklet = joined(walk(range(20), 0), walk(range(20), 200), feature=feature)
    assert tracklet.tolist() == np.repeat([0, 2, 1], [10, 10, 20]).tolist()


def test_flickers_and_boxes_without_area_are_dropped():
    assert joined(walk([1, 2], 0), walk(range(4), 200), walk(range(4), 400, size=0)).tolist() == (
        [-1] * 2 + [0] * 4 + [-1] * 4
    )
    assert associate([], []).shape == (0,)


def test_bad_input_is_named():
    with pytest.raises(InputError, match="as many boxes"):
        associate([1, 2], [[0, 0, 1, 1]])
    with pytest.raises(InputError, match="Frame 0 has 6000 detections"):
        associate(np.zeros(6000), np.ones((6000, 4)))


@given(st.integers(0, 2**32 - 1))
def test_row_order_changes_nothing_and_no_frame_repeats(seed):
    random = np.random.default_rng(seed)
    frame, box = random.integers(0, 25, 60), random.uniform((0, 0, 30, 30), (90, 20, 45, 45), (60, 4))
    feature, order = random.normal(size=(60, 3)), random.permutation(60)
    tracklet = associate(frame, box, feature, shortest=1)
    assert np.array_equal(associate(frame[order], box[order], feature[order], shortest=1), tracklet[order])
    assert len(set(zip(frame, tracklet, strict=True))) == 60
    assert set(tracklet) == set(range(tracklet.max() + 1))


@pytest.mark.parametrize("name", ["pets09_s2l1", "tud/TUD-Stadtmitte"])
def test_pedestrian_tracklets_are_pure(shared, name):
    from chmrf_pgm.tracks.scores import match_boxes

    found, true = (np.loadtxt(shared / "mot" / name / f, delimiter=",") for f in ("det.txt", "gt.txt"))
    tracklet = associate(found[:, 0], found[:, 2:6])
    match = match_boxes(true[:, 0], true[:, 2:6], found[:, 0], found[:, 2:6])
    known = (match >= 0) & (tracklet >= 0)
    counts = np.zeros((tracklet.max() + 1, int(true[:, 1].max()) + 1))
    np.add.at(counts, (tracklet[known], true[match[known], 1].astype(int)), 1)
    assert counts.max(axis=1).sum() > 0.98 * known.sum()
    assert known.sum() > 0.9 * (match >= 0).sum()
    assert np.bincount(tracklet[tracklet >= 0]).mean() > 10
