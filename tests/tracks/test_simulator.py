import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from chmrf_pgm import InputError, simulate


def identities(scene):
    return scene.identity[scene.tracklets.sample_rows(1)[0]]


@given(st.integers(1, 9), st.integers(1, 60), st.integers(0, 300), st.integers(0, 99))
def test_scenes_have_the_size_asked_and_a_possible_truth(people, tracklets, spare, seed):
    scene = simulate(people=people, tracklets=tracklets, faces=tracklets + spare, dimensions=3, seed=seed)
    made, who = scene.tracklets, identities(scene)
    assert (len(made), made.feature.shape) == (tracklets, (tracklets + spare, 3))
    assert (who[made.index] == scene.identity).all()
    assert (who[made.overlaps[:, 0]] != who[made.overlaps[:, 1]]).all()
    assert (made.first_shot == made.last_shot).all()


def test_seeds_reproduce():
    first, again, other = (simulate(seed=seed).tracklets.to_frame() for seed in (1, 1, 2))
    assert first.equals(again)
    assert not first.equals(other)


def test_false_detections_are_short_and_doubtful():
    scene = simulate(false_tracklets=6)
    made, is_false = scene.tracklets, identities(scene) < 0
    assert is_false.sum() == 6
    assert made.lengths[is_false].max() <= 5
    assert made.confidence[scene.identity < 0].max() < made.confidence[scene.identity >= 0].min()


def nearest_look_is_right(scene):
    """The share of tracklets whose nearest one in appearance, overlaps aside, shows the same person."""
    means, who = scene.tracklets.mean_features, identities(scene)
    distance = np.linalg.norm(means[:, None] - means, axis=2) + np.diag(np.full(len(who), np.inf))
    i, j = scene.tracklets.overlaps.T
    distance[i, j] = distance[j, i] = np.inf
    return (who[distance.argmin(axis=1)] == who).mean()


def straight_line_is_right(scene):
    """The share of tracklets whose last motion points to the same person's next tracklet."""
    made, who, right = scene.tracklets, identities(scene), []
    entry = made.box[made.order[made.starts[:-1]], :2]
    for i in range(len(made)):
        gap, tail = made.first_frame - made.last_frame[i], made.rows(i)[-10:]
        later = np.flatnonzero((gap > 0) & (gap < 20) & (made.first_shot == made.last_shot[i]))
        speed, start = np.polyfit(made.frame[tail], made.box[tail, :2], 1)
        miss = np.linalg.norm(start + speed * made.first_frame[later, None] - entry[later], axis=1)
        right += [who[later[miss.argmin()]] == who[i]] if len(later) else []
    return np.mean(right)


def test_motion_and_appearance_each_help_and_each_err():
    scene = simulate()
    assert set(scene.identity) == set(range(5))
    assert 0.55 < straight_line_is_right(scene) < 0.95
    assert 0.55 < nearest_look_is_right(scene) < 1
    assert nearest_look_is_right(simulate(difficulty=0.3)) == 1


@pytest.mark.parametrize(
    "options",
    [{"people": 0}, {"faces": 5}, {"shots": 9, "tracklets": 3}, {"faces": 10**10}, {"difficulty": -1}],
)
def test_impossible_scenes_are_refused(options):
    with pytest.raises(InputError):
        simulate(**options)
