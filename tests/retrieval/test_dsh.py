import itertools
import signal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from chmrf_pgm.retrieval import DPH, DSH
from chmrf_pgm.retrieval.batches import BATCH, ClassBatches, TrackBatches
from chmrf_pgm.retrieval.dsh import pair_loss
from chmrf_pgm.retrieval.samples import Intake
from chmrf_pgm.support.archives import load_archive, save_archive
from chmrf_pgm.support.errors import InputError
from chmrf_pgm.tracks.tracklets import Tracklets


def clouds(seed, count=200):
    """Four classes that differ in two features, beside six features of louder noise."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 4
    features = rng.normal(size=(count, 8)) * [0.2, 0.2, 2, 2, 2, 2, 2, 2]
    features[:, :2] += 4 * np.column_stack([labels % 2, labels // 2])
    return features, labels


def stripes(seed, count=40, side=32):
    """Noisy colour images of horizontal or vertical stripes."""
    rng = np.random.default_rng(seed)
    labels = np.arange(count) % 2
    wave = np.sin(np.linspace(0, 8 * np.pi, side) + rng.uniform(0, 7, (count, 1)))
    pattern = np.where(labels[:, None, None], wave[:, :, None], wave[:, None, :])
    return (128 + 80 * pattern[..., None] + rng.uniform(-40, 40, (count, side, side, 3))).astype(
        "uint8"
    ), labels


def separation(codes, labels):
    """The chance that a pair of one class is nearer than a pair of two."""
    first, second = np.triu_indices(len(codes), 1)
    distances = np.unpackbits(codes[first] ^ codes[second], axis=1).sum(axis=1)
    return roc_auc_score(labels[first] != labels[second], distances)


@pytest.fixture(scope="module")
def head():
    return DSH(bits=12).fit(*clouds(0))


@pytest.fixture(scope="module")
def convolutional():
    return DSH(bits=16, steps=30).fit(*stripes(0))


@given(st.integers(0, 1000))
def test_the_loss_is_the_formula_summed_over_known_pairs(seed):
    rng = np.random.default_rng(seed)
    codes, labels = rng.normal(size=(6, 3)).astype("float32"), np.array([0, 0, 1, 1, 2, 2])
    similar = labels[:, None] == labels
    dissimilar = labels[:, None] + labels == 1  # class 2 has no known relation to the others
    weight, total = np.sqrt(8 / 6), 0.0
    for i, j in itertools.permutations(range(6), 2):
        distance = ((codes[i] - codes[j]) ** 2).sum()
        total += weight * similar[i, j] * distance / 2 + dissimilar[i, j] * max(6 - distance, 0) / 2
    expected = total / (weight * 6 + 8) + 0.1 * 2 * abs(abs(codes) - 1).sum() / 6
    assert pair_loss({}, codes, similar, dissimilar, 6.0, 0.1) == pytest.approx(expected, rel=1e-4)


def test_codes_of_unseen_features_separate_the_classes(head):
    features, labels = clouds(1)
    codes = head.encode(features)
    assert (codes.dtype, codes.shape) == (np.uint8, (200, 2))
    assert not np.unpackbits(codes, axis=1)[:, 12:].any()
    assert separation(codes, labels) > 0.97


def test_a_code_does_not_depend_on_its_neighbours(head):
    features = clouds(1, 230)[0]
    np.testing.assert_array_equal(head.encode(features[205:206]), head.encode(features)[205:206])
    assert head.encode(features[:0]).shape == (0, 2)


@pytest.mark.parametrize(
    "change",
    [
        lambda images: images,
        lambda images: images[..., 0],
        lambda images: images[..., :1],
        lambda images: images[..., [0, 1, 2, 0]],
        lambda images: images.repeat(2, axis=1).repeat(3, axis=2),
        lambda images: [image.repeat(1 + row % 3, axis=0) for row, image in enumerate(images)],
    ],
    ids=["same", "grey", "one channel", "alpha", "larger", "mixed sizes"],
)
def test_images_of_any_form_are_told_apart(convolutional, change):
    images, labels = stripes(1)
    assert separation(convolutional.encode(change(images)), labels) > 0.97


def test_mirror_images_share_a_code(convolutional):
    images = np.random.default_rng(0).integers(256, size=(20, 32, 32, 3), dtype="uint8")
    np.testing.assert_array_equal(convolutional.encode(images), convolutional.encode(images[:, :, ::-1]))


def test_fine_tuning_keeps_the_hidden_layers_and_leaves_its_start_alone(convolutional):
    images, labels = stripes(1)
    before = convolutional.encode(images)
    tuned = DSH(bits=16, steps=1, seed=5).fit(images, labels, start=convolutional)
    kernels = [model._weights["conv2.matrix"].ravel() for model in (tuned, convolutional)]
    assert np.corrcoef(kernels)[0, 1] > 0.99
    np.testing.assert_array_equal(convolutional.encode(images), before)


def test_fine_tuning_to_another_length(head):
    features, labels = clouds(1)
    codes = DSH(bits=24).fit(*clouds(0), start=head).encode(features)
    assert codes.shape == (200, 3)
    assert separation(codes, labels) > 0.97


def test_the_seed_decides_the_codes_and_label_names_do_not():
    features, labels = clouds(0)
    first, named, reseeded = (
        DSH(bits=12, steps=10, seed=seed).fit(features, y).encode(features)
        for seed, y in [(0, labels), (0, [f"class {9 - label}" for label in labels]), (1, labels)]
    )
    np.testing.assert_array_equal(first, named)
    assert (first != reseeded).any()


def test_a_run_stopped_by_ctrl_c_resumes_to_the_same_weights(tmp_path, monkeypatch):
    data, file, batches = clouds(0), tmp_path / "run.npz", []
    unbroken = DSH(bits=12, steps=20).fit(*data)
    varied = Intake.varied

    def press_ctrl_c_once(*arguments):
        batches.append(None)
        if len(batches) == 7:
            signal.raise_signal(signal.SIGINT)
        return varied(*arguments)

    monkeypatch.setattr(Intake, "varied", press_ctrl_c_once)
    model = DSH(bits=12, steps=20)
    with pytest.raises(KeyboardInterrupt):
        model.fit(*data, checkpoint=file)
    with pytest.raises(InputError, match="not trained"):
        model.encode(data[0])
    model.fit(*data, checkpoint=file)
    assert len(batches) == 20
    np.testing.assert_equal(model._stored(), unbroken._stored())


def test_the_checkpoint_of_another_run_is_refused_and_kept(tmp_path):
    file = tmp_path / "run.npz"
    features, labels = clouds(0)
    DSH(bits=12, steps=2).fit(features, labels, checkpoint=file)
    kept = file.read_bytes()
    for steps, x, y in [(3, features, labels), (2, features + 1, labels), (2, features, labels // 2)]:
        with pytest.raises(InputError, match="other data or settings"):
            DSH(bits=12, steps=steps).fit(x, y, checkpoint=file)
    assert file.read_bytes() == kept


def test_progress_goes_to_standard_error(capsys):
    DSH(bits=12, steps=2, progress=True).fit(*clouds(0))
    shown = capsys.readouterr()
    assert "Training DSH" in shown.err
    assert not shown.out


def test_saved_models_give_the_same_codes(head, convolutional, tmp_path):
    for model, samples in [(head, clouds(1)[0]), (convolutional, stripes(1)[0])]:
        model.save(tmp_path / "model.npz")
        loaded = DSH.load(tmp_path / "model.npz")
        assert repr(loaded) == repr(model)
        np.testing.assert_array_equal(loaded.encode(samples), model.encode(samples))


def test_format_one_keeps_its_meaning(tmp_path):
    """A file written by hand: bit 0 is x > 12, and bit 1 is x < 14."""
    code = np.zeros((256, 2), "float32")
    code[0] = [1, -1]
    arrays = {"centre": np.array([10.0]), "code.matrix": code, "code.bias": np.array([-1.0, 2.0])}
    arrays |= {"dense.matrix": np.ones((1, 256)), "dense.variance": np.ones(256)}
    arrays |= {"dense.bias": np.zeros(256), "dense.mean": np.zeros(256)}
    settings = {"bits": 2, "steps": None, "flip": True, "seed": 0, "alpha": 0.01, "margin": 4.0}
    details = {"settings": settings, "takes_images": False, "scale": 2.0}
    save_archive(tmp_path / "model.npz", "DSH model", 1, arrays, details)
    codes = DSH.load(tmp_path / "model.npz").encode([[11.0], [13.0], [15.0]])
    assert codes.ravel().tolist() == [0b0100_0000, 0b1100_0000, 0b1000_0000]


def test_wrong_and_damaged_files_are_named(head, tmp_path):
    file = tmp_path / "model.npz"
    head.save(file)
    with pytest.raises(InputError, match="holds a DSH model"):
        DPH.load(file)
    arrays, details = load_archive(file, "DSH model", 1)
    save_archive(file, "DSH model", 1, arrays | {"code.bias": np.zeros(3)}, details)
    with pytest.raises(InputError, match="not a whole DSH model"):
        DSH.load(file)
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(InputError, match="cut short"):
        DSH.load(file)


@pytest.mark.parametrize(
    ("samples", "labels", "message"),
    [
        (np.zeros((2, 8, 8, 3)), [0, 1], "astype"),
        (np.zeros((2, 3, 8, 8), "uint8"), [0, 1], "channels last"),
        (np.zeros((8, 8, 3), "uint8"), [0, 1], r"image\[None\]"),
        (np.zeros(2), [0, 1], "have shape"),
        ([[0.0], [1.0, 2.0]], [0, 1], "differ in length"),
        ([[0.0], [np.nan]], [0, 1], "vector 1 "),
        (np.zeros((2, 70_000)), [0, 1], "PCA"),
        (np.eye(3), [0, 1], "each of 3 samples"),
        (np.eye(3), ["a", np.nan, "b"], "empty for sample 1"),
        (np.eye(3), [5, 5, 5], "at least 2"),
        (np.zeros((0, 3)), [], "at least 2"),
    ],
)
def test_bad_training_data(samples, labels, message):
    with pytest.raises(InputError, match=message):
        DSH().fit(samples, labels)


@pytest.mark.parametrize(
    "setting", [{"bits": 0}, {"bits": 10**9}, {"alpha": -1}, {"steps": 0}, {"margin": 0}]
)
def test_bad_settings(setting):
    with pytest.raises(InputError, match=next(iter(setting))):
        DSH(**setting)


def test_samples_of_another_kind_are_refused(head, convolutional):
    for model, samples in [(head, np.eye(3)), (head, stripes(0)[0]), (convolutional, np.eye(3))]:
        with pytest.raises(InputError, match="was trained on"):
            model.encode(samples)


@given(st.lists(st.integers(0, 60), min_size=2, max_size=300))
def test_each_pass_takes_every_sample_once(classes):
    batches = ClassBatches(np.array(classes), seed=0)
    rows = np.concatenate([batches.rows(step) for step in range(6)])
    for one_pass in rows[: 2 * len(classes)].reshape(2, -1):
        assert sorted(one_pass) == list(range(len(classes)))


def test_batches_hold_similar_pairs_however_many_classes_there_are():
    classes = np.arange(50_000) % 10_000
    assert len(set(classes[ClassBatches(classes, seed=0).rows(3)])) <= BATCH / 2


def test_only_overlapping_tracks_are_known_to_differ():
    batches = TrackBatches(np.array([0, 0, 1, 2]), np.array([[1, 0]]))
    similar, dissimilar = batches.pairs(np.arange(4))
    assert np.argwhere(np.triu(similar, 1)).tolist() == [[0, 1]]
    assert np.argwhere(dissimilar).tolist() == [[0, 2], [1, 2], [2, 0], [2, 1]]


def scene(together=True):
    """Twelve shots of two among four people. Each person's stay is one track of two tracklets."""
    features = clouds(0, 2000)[0]
    people = np.ravel(2 * list(itertools.combinations(range(4), 2)))
    track, moment = np.divmod(np.arange(24 * 20), 20)
    frame = 20 * (track // 2 if together else track) + moment + 1
    feature = features[4 * np.arange(len(track)) + people[track]]
    tracklets = Tracklets(frame, 2 * track + moment // 10, np.ones((len(track), 4)), feature)
    return tracklets, np.arange(48) // 2


def test_tracks_and_overlaps_teach_identity_with_no_labels():
    features, labels = clouds(1)
    assert separation(DSH(bits=12).fit_tracks(*scene()).encode(features), labels) > 0.97


def test_tracks_that_teach_nothing_or_contradict_themselves():
    tracklets, tracks = scene()
    with pytest.raises(InputError, match="No two tracks share a frame"):
        DSH().fit_tracks(*scene(together=False))
    with pytest.raises(InputError, match="'0' and '2' share a frame"):
        DSH().fit_tracks(tracklets, tracks // 2)
    with pytest.raises(InputError, match="each of 48 tracklets"):
        DSH().fit_tracks(tracklets, tracks[tracklets.index])
    with pytest.raises(InputError, match="no features"):
        DSH().fit_tracks(Tracklets(tracklets.frame, tracklets.tracklet, tracklets.box), tracks)
