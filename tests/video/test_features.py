import sys
import types

import cv2
import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto, helper
from scipy.spatial.distance import pdist
from video import clips

from chmrf_pgm import InputError
from chmrf_pgm.support.errors import MissingExtra
from chmrf_pgm.video import assembly, extract, journal, read_record
from chmrf_pgm.video.appearance import Appearance, edge_histograms
from chmrf_pgm.video.embedders import ARCFACE_LANDMARKS, OnnxEmbedder, Pixels, aligned
from chmrf_pgm.video.faces import Faces, square_crop


def one_face(box):
    return Faces.from_boxes(np.array([box], dtype=float), np.ones(1))


def mean_colour_model(path, shape, axes, kind=TensorProto.FLOAT):
    """A network that averages its input over ``axes``, so that its output shows the preprocessing."""
    graph = helper.make_graph(
        [helper.make_node("ReduceMean", ["image"], ["vector"], axes=axes, keepdims=0)],
        "mean colour",
        [helper.make_tensor_value_info("image", kind, shape)],
        [helper.make_tensor_value_info("vector", kind, None)],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return path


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
    capture = cv2.VideoCapture(str(clip))
    raw = np.vstack([Pixels().embed(capture.read()[1], one_face(box)) for box in tracklets.box])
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
    monkeypatch.setattr("chmrf_pgm.video.extraction.Video", None)
    with pytest.raises(InputError, match="not a face embedder"):
        extract(clip, tmp_path, features="sface", feature_model=yunet)


def test_dlib_through_a_mock(clip, boxes, tmp_path, monkeypatch):
    class Network:
        def __init__(self, path):
            if not path.endswith(".dat"):
                raise RuntimeError("Error deserializing")

        def compute_face_descriptor(self, chip):
            assert (chip.shape, chip.dtype, chip.flags.c_contiguous) == ((150, 150, 3), np.uint8, True)
            return list(np.resize(chip[50:100, 50:100].mean(axis=(0, 1)), 128))

    weights = tmp_path / "resnet.dat"
    weights.write_bytes(b"weights")
    monkeypatch.setitem(sys.modules, "dlib", None)
    with pytest.raises(MissingExtra, match=r"\[dlib\]"):
        extract(clip, tmp_path, features="dlib", feature_model=weights)
    monkeypatch.setitem(sys.modules, "dlib", types.SimpleNamespace(face_recognition_model_v1=Network))
    with pytest.raises(InputError, match="not dlib's face embedder"):
        extract(clip, tmp_path, features="dlib", feature_model=boxes)
    feature = extract(clip, tmp_path, detections=boxes, features="dlib", feature_model=weights).feature
    assert feature.shape == (24, 128)
    assert (feature[:, 0] > feature[:, 2]).all()  # Skin is more red than blue, so the chip was RGB.
