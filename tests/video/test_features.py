import sys
import types
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper
from scipy.spatial.distance import pdist
from video import clips
from video.clips import mean_colour_model

from chmrf_pgm import InputError
from chmrf_pgm.support.errors import MissingExtra
from chmrf_pgm.video import assembly, extract, journal, read_record
from chmrf_pgm.video.appearance import Appearance, edge_histograms
from chmrf_pgm.video.decoding import Video
from chmrf_pgm.video.embedders import ARCFACE_LANDMARKS, OnnxEmbedder, Pixels, aligned
from chmrf_pgm.video.faces import Faces, square_crop


def one_face(box):
    return Faces.from_boxes(np.array([box], dtype=float), np.ones(1))


def test_a_crop_at_full_scale_is_the_pixels_themselves():
    crop = square_crop(clips.PORTRAIT, np.array([100, 50, 60, 60]), 60)
    assert np.array_equal(crop, clips.PORTRAIT[50:110, 100:160])


def test_appearance_ignores_size_and_sees_clothes_apart_from_the_face():
    def described(image, box):
        return Appearance().embed(image, one_face(box))[0]

    large = described(clips.PORTRAIT, clips.FACE * 6)
    changed = clips.PORTRAIT.copy()
    changed[370:] = (30, 30, 220)
    in_red, face = described(changed, clips.FACE * 6), Appearance.face_dimensions
    assert np.array_equal(in_red[:face], large[:face])
    assert np.linalg.norm(described(clips.SMALL, clips.FACE) - large) < 0.3 * np.linalg.norm(in_red - large)


@given(st.integers(0, 2**32 - 1))
def test_edges_ignore_mirroring_and_contrast(seed):
    patch = np.random.default_rng(seed).integers(0, 100, (32, 32))
    first, *others = edge_histograms(np.array([patch, patch[:, ::-1], 2 * patch + 20]))
    assert np.linalg.norm(first) == pytest.approx(1, abs=1e-4)
    np.testing.assert_allclose(others, [first, first], atol=1e-4)


@given(st.tuples(*[st.floats(-300, 300)] * 2, *[st.floats(1, 900)] * 2))
def test_appearance_is_finite_for_any_box(box):
    assert np.isfinite(Appearance().embed(clips.scene(5), one_face(box))).all()


def test_pixels_keep_the_distances_of_the_raw_crops(clip, boxes, tmp_path):
    tracklets = extract(clip, tmp_path, detections=boxes, features="pixels")
    with Video(clip) as source:
        raw = np.vstack(
            [Pixels().embed(frame.image, one_face(tracklets.box[frame.number - 1])) for frame in source]
        )
    assert (raw.shape, tracklets.feature.shape) == ((24, 10800), (24, 32))
    assert pdist(tracklets.feature) == pytest.approx(pdist(raw / 255), abs=1e-2)
    assert not read_record(tmp_path).comparable


def test_pca_is_fitted_to_a_bounded_sample(clip, boxes, tmp_path, monkeypatch):
    monkeypatch.setattr(assembly, "PCA_SAMPLE", 6)
    monkeypatch.setattr(journal, "SAVE_FACES", 5)
    feature = extract(clip, tmp_path, detections=boxes, features="pixels").feature
    assert np.count_nonzero(feature.any(axis=0)) == 5
    assert feature[::4].mean(axis=0) == pytest.approx(0, abs=1e-3)


def test_alignment_undoes_a_turn_and_a_scaling():
    upright = cv2.GaussianBlur(clips.PORTRAIT[150:262, 200:312], None, 2)
    turn = cv2.getRotationMatrix2D((0, 0), -25, 1.4) + np.array([[0, 0, 100], [0, 0, 20]])
    landmarks = cv2.transform((ARCFACE_LANDMARKS * 112 - 0.5)[None], turn)[0] + 0.5
    crop = aligned(cv2.warpAffine(upright, turn, (300, 300)), landmarks, ARCFACE_LANDMARKS, (112, 112))
    assert cv2.absdiff(crop, upright[..., ::-1])[4:-4, 4:-4].mean() < 1


@pytest.mark.parametrize(("preprocessing", "rgb"), [("sface", [250, 100, 20]), ("arcface", [245, -55, -215])])
@pytest.mark.parametrize(
    ("shape", "axes", "kind"),
    [
        ([1, 3, 112, 112], [2, 3], TensorProto.FLOAT),
        (["batch", 128, 96, 3], [1, 2], TensorProto.FLOAT),
        (["batch", 3, "height", "width"], [2, 3], TensorProto.FLOAT16),
    ],
)
def test_onnx_preprocessing(tmp_path, preprocessing, rgb, shape, axes, kind):
    embedder = OnnxEmbedder(mean_colour_model(tmp_path / "m.onnx", shape, axes, kind), preprocessing)
    vector = embedder.embed(np.full((90, 90, 3), (20, 100, 250), np.uint8), one_face([20, 20, 40, 50]))[0]
    assert vector == pytest.approx(rgb / np.linalg.norm(rgb), abs=2e-3)


def test_a_run_with_onnx_records_which_weights_it_used(clip, boxes, tmp_path):
    identities = []
    for side in (112, 64):
        model = mean_colour_model(tmp_path / "m.onnx", [1, 3, side, side], [2, 3])
        tracklets = extract(clip, tmp_path, detections=boxes, features="arcface", feature_model=model)
        assert tracklets.feature.shape == (24, 3)
        identities.append(read_record(tmp_path).embedder)
    assert identities[0] != identities[1] == read_record(tmp_path).settings.build_embedder().identity


@pytest.mark.parametrize(
    ("shape", "axes", "message"),
    [([1, 10], [1], "not one colour image"), ([1, 3, 8, 8], [1], "not one vector")],
)
def test_another_kind_of_network_is_refused(clip, tmp_path, shape, axes, message):
    model = mean_colour_model(tmp_path / "m.onnx", shape, axes)
    with pytest.raises(InputError, match=message):
        extract(clip, tmp_path, features="sface", feature_model=model)
    with pytest.raises(InputError, match="not a YuNet model"):
        extract(clip, tmp_path, detector="yunet", detector_model=model)


@pytest.mark.parametrize(("axes", "is_embedder"), [([1, 2, 3], True), ([1], False)])
def test_a_second_output_may_only_be_one_number(tmp_path, axes, is_embedder):
    model = onnx.load(path := mean_colour_model(tmp_path / "m.onnx", [1, 3, 8, 8], [2, 3]))
    model.graph.node.append(helper.make_node("ReduceMean", ["image"], ["more"], axes=axes, keepdims=0))
    model.graph.output.append(helper.make_tensor_value_info("more", TensorProto.FLOAT, None))
    onnx.save(model, path)
    if is_embedder:
        assert OnnxEmbedder(path, "sface").dimensions == 3
    else:
        with pytest.raises(InputError, match="gives 2 arrays, not one vector"):
            OnnxEmbedder(path, "sface")


def test_a_detector_is_refused_as_an_embedder_before_decoding(clip, yunet, tmp_path, monkeypatch):
    monkeypatch.setattr("chmrf_pgm.video.extraction.scan", None)
    with pytest.raises(InputError, match="not a face embedder"):
        extract(clip, tmp_path, features="sface", feature_model=yunet)


def test_a_network_describes_a_few_faces_and_the_others_take_the_nearest(clip, boxes, tmp_path, monkeypatch):
    described, embed = [], OnnxEmbedder.embed
    monkeypatch.setattr(
        OnnxEmbedder, "embed", lambda *given: described.append(embed(*given)) or described[-1]
    )
    model = mean_colour_model(tmp_path / "m.onnx")
    tracklets = extract(clip, tmp_path, detections=boxes, features="sface", feature_model=model)
    assert (tracklets.n_faces, len(described)) == (24, 8)
    vectors = np.vstack(described)
    for own, faces in zip(np.split(vectors, 2), np.split(tracklets.feature, 2), strict=True):
        assert np.array_equal(np.unique(faces, axis=0), np.unique(own, axis=0))
        assert np.array_equal(faces[[0, -1]], own[[0, -1]])


@pytest.mark.parametrize("swap", [9, 20])
def test_a_face_that_replaces_another_in_its_place_ends_the_tracklet(tmp_path, swap):
    images = [clips.scene(4) for _ in range(40)]
    for frame, image in enumerate(images):
        image[20:80, 25:70] = (0, 0, 255) if frame < swap else (255, 0, 0)
    video, boxes = (
        clips.write(tmp_path / "v.avi", images),
        clips.write_detections(tmp_path / "b.csv", [4] * 40),
    )
    options = {"features": "arcface", "feature_model": mean_colour_model(tmp_path / "m.onnx")}
    with mock.patch(
        "chmrf_pgm.video.passages.mark_cuts", lambda frames: ((frame, False) for frame in frames)
    ):
        assert extract(video, tmp_path, detections=boxes, **options).lengths.tolist() == [swap, 40 - swap]


def test_dlib_aligns_by_its_own_landmarks(clip, boxes, tmp_path, monkeypatch):
    def opened(path, content):
        if not Path(path).is_file() or Path(path).read_bytes() != content:
            raise RuntimeError("Error deserializing")

    def predictor(path):
        opened(path, b"landmarks")
        return lambda rgb, square: {"found in": square}

    def network(path):
        def describe(rgb, shape):
            left, top, right, bottom = shape["found in"]
            return np.resize(rgb[top:bottom, left:right].mean(axis=(0, 1)) / 255, 128)

        opened(path, b"weights")
        return types.SimpleNamespace(compute_face_descriptor=describe)

    (weights := tmp_path / "resnet.dat").write_bytes(b"weights")
    options = {"detections": boxes, "features": "dlib", "feature_model": weights}
    monkeypatch.setitem(sys.modules, "dlib", None)
    with pytest.raises(MissingExtra, match=r"\[dlib\]"):
        extract(clip, tmp_path, **options)
    dlib = {
        "face_recognition_model_v1": network,
        "shape_predictor": predictor,
        "rectangle": lambda *sides: sides,
    }
    monkeypatch.setitem(sys.modules, "dlib", types.SimpleNamespace(**dlib))
    with pytest.raises(InputError, match="not dlib's face embedder"):
        extract(clip, tmp_path, features="dlib", feature_model=boxes)
    with pytest.raises(InputError, match=r"shape_predictor_5_face_landmarks\.dat, which is missing"):
        extract(clip, tmp_path, **options)
    (tmp_path / "shape_predictor_5_face_landmarks.dat").write_bytes(b"landmarks")
    feature = extract(clip, tmp_path, **options).feature
    assert feature.shape == (24, 128)
    assert (feature[:, 0] > feature[:, 2]).all()  # Skin is more red than blue, so the picture was RGB.


@pytest.mark.parametrize(
    ("angles", "lengths"),
    [
        ([0, 0, 0, 90, 90, 90], [28, 32]),
        ([0, 0, 0, 90, 0, 0], [60]),
        ([0, 40, 70, 150, 150, 150], [28, 32]),
        ([0, 80, 0, 80, 80, 80], [60]),
    ],
)
def test_between_described_faces_only_a_complete_and_lasting_change_splits(angles, lengths):
    vectors = np.column_stack([np.cos(np.radians(angles)), np.sin(np.radians(angles))])
    is_described = np.arange(60) % 10 == 3
    parts = assembly._split(np.arange(60), is_described, vectors, np.cumsum(is_described) - 1, 1.24)
    assert [len(part) for part in parts] == lengths
