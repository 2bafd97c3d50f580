"""The face in a photo, described as the faces of an index were."""

from collections import Counter
from dataclasses import replace

import numpy as np

from chmrf_pgm.retrieval.catalogue import Catalogue
from chmrf_pgm.support.checks import check_count
from chmrf_pgm.support.errors import InputError
from chmrf_pgm.support.files import PathLike
from chmrf_pgm.video.faces import Faces
from chmrf_pgm.video.photos import describe_photo, read_photo
from chmrf_pgm.video.settings import Settings
from chmrf_pgm.video.weights import lasting_name

MOST_LISTED = 12


def photo_features(
    catalogue: Catalogue,
    photo: PathLike,
    face: int | None,
    cropped: bool,
    detector_model: PathLike | None,
    feature_model: PathLike | None,
) -> np.ndarray:
    """One row. It stops after the face's own features if the photo does not show hair and clothing."""
    if face is not None:
        check_count("face", face)
    settings = _usual_settings(catalogue)
    if detector_model:
        settings = replace(settings, detector="yunet", detector_model=lasting_name(detector_model))
    if feature_model:
        settings = replace(settings, feature_model=lasting_name(feature_model))

    image = read_photo(photo)
    try:
        embedder, detector = settings.build_embedder(), None if cropped else settings.build_detector()
    except InputError as error:
        raise InputError(
            f"{error} If the index's weights have moved, give --detector-model or --feature-model."
        ) from error
    if embedder.identity != catalogue.features.embedder:
        raise InputError(
            f"The index was built with another embedder, '{catalogue.features.embedder}', and the photo "
            f"would be described by '{embedder.identity}'. Give the index's own weights with "
            "--feature-model, or run the videos again and make a new index."
        )
    if detector is None:
        whole = Faces.from_boxes(np.array([[0.0, 0.0, *image.shape[1::-1]]]), np.ones(1))
        return embedder.embed(image, whole)[:, : embedder.face_dimensions]
    found = describe_photo(image, detector, embedder)
    chosen = _choose(photo, found.box, face)
    return found.feature[[chosen], : None if found.has_context[chosen] else embedder.face_dimensions]


def _usual_settings(catalogue: Catalogue) -> Settings:
    """Those of most episodes, since each detector frames a face a little differently."""
    recorded = (Settings(**episode.settings) for episode in catalogue.episodes if episode.settings)
    used = Counter(replace(settings, detections=None) for settings in recorded)
    if not used:
        raise InputError(
            f"The index has {catalogue.features}, which were made elsewhere, so a photo cannot be described "
            "in the same way. Search by track or by name."
        )
    return used.most_common(1)[0][0]


def _choose(photo: PathLike, boxes: np.ndarray, face: int | None) -> int:
    """Faces are numbered from 1, from left to right."""
    if not len(boxes):
        raise InputError(
            f"No face was found in {photo}. Use a clear photo from the front, or cut the picture to the face "
            "alone, from hairline to chin, and add --cropped."
        )
    from_left = np.argsort(boxes[:, 0] + boxes[:, 2] / 2, kind="stable")
    if (face is None and len(boxes) > 1) or (face or 1) > len(boxes):
        listed = "".join(
            f"\n  --face {number}: {width:.0f} x {height:.0f} pixels, at x={x:.0f}, y={y:.0f}"
            for number, (x, y, width, height) in enumerate(boxes[from_left[:MOST_LISTED]], 1)
        )
        count = f"{len(boxes)} faces" if len(boxes) > 1 else "only one face"
        more = "\n  ..." * (len(boxes) > MOST_LISTED)
        raise InputError(
            f"{photo} shows {count}. Choose with --face N, counting from the left:{listed}{more}"
        )
    return int(from_left[(face or 1) - 1])
