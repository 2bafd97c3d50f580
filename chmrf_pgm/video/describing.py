"""Features and thumbnails for a few faces of each tracklet in a passage."""

import itertools
import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from chmrf_pgm.tracks.association import LEAST_OVERLAP, associate, overlaps
from chmrf_pgm.video.assembly import THUMBNAILS, longest_gap, rows_of_each
from chmrf_pgm.video.decoding import Frame
from chmrf_pgm.video.embedders import Embedder
from chmrf_pgm.video.faces import Faces, Sightings, square_crop
from chmrf_pgm.video.journal import Entry
from chmrf_pgm.video.opencv import cv2

# The faces chosen where a tracklet begins, and in each later passage, and the least time between them.
BEST_AT_FIRST, BEST_LATER, SECONDS_APART = 10, 2, 0.15
THUMBNAIL_SIDE, THUMBNAIL_MARGIN = 96, 1.4


def describe_faces(
    embedder: Embedder,
    frames: Sequence[Frame],
    found: Sightings,
    before: Faces | None,
    convincing: float,
    fps: float,
) -> Entry:
    """What the journal keeps of a passage.

    Args:
        embedder: Computes the features.
        frames: The passage.
        found: Its faces.
        before: The faces of the frame before, or None if the passage opens a shot.
        convincing: A tracklet that never reaches this confidence will be dropped, and is not described.
        fps: The rate of the frames.
    """
    place, faces = found.place, found.faces
    features: dict[int, np.ndarray] = {}
    pictured: list[int] = []

    @cache
    def feature(row: int) -> np.ndarray:
        return embedder.embed(frames[place[row]].image, faces[row : row + 1])[0]

    def sudden_change(rows: np.ndarray, apart: float) -> list[int]:
        """Two faces in a row that look like two people, found by halving. A gradual change has none."""
        if np.linalg.norm(feature(int(rows[0])) - feature(int(rows[-1]))) <= apart:
            return []
        if len(rows) == 2:
            return rows.tolist()
        return sudden_change(rows[: len(rows) // 2 + 1], apart) or sudden_change(
            rows[len(rows) // 2 :], apart
        )

    def clearest(rows: np.ndarray, count: int) -> list[int]:
        """The surest face of each of ``count`` stretches."""
        stretches = np.array_split(rows, min(count, len(rows)))
        return [int(part[faces.confidence[part].argmax()]) for part in stretches]

    for rows in rows_of_each(associate(place, faces.box, shortest=1, longest_gap=longest_gap(fps))):
        measured = rows[found.is_measured[rows]]
        if not len(measured) or faces.confidence[measured].max() < convincing:
            continue
        goes_on = before is not None and (overlaps(faces.box[rows[:1]], before.box) >= LEAST_OVERLAP).any()
        pictured += clearest(rows, 1 if goes_on else THUMBNAILS)
        if embedder.apart is not None:
            count = min(BEST_LATER if goes_on else BEST_AT_FIRST, math.ceil(len(rows) / fps / SECONDS_APART))
            best = _evenly_spaced(measured, count)
            for first, second in itertools.pairwise(list(best)):
                best += sudden_change(rows[(rows >= first) & (rows <= second)], embedder.apart)
            features |= {row: feature(row) for row in best}

    jpegs = [b""] * len(faces)
    for row in {*pictured, *features}:
        jpegs[row] = _thumbnail(frames[place[row]].image, faces.box[row])
    if embedder.apart is None:
        for rows in rows_of_each(place):
            features.update(zip(rows, embedder.embed(frames[place[rows[0]]].image, faces[rows]), strict=True))
    described = sorted(features)
    vectors = np.array([features[row] for row in described] or np.empty((0, embedder.dimensions), np.uint8))
    is_described = np.isin(np.arange(len(faces)), described)
    return Entry(place + frames[0].number, faces.box, faces.confidence, is_described, vectors, jpegs)


def _evenly_spaced(rows: np.ndarray, count: int) -> list[int]:
    """The middle face of each of ``count`` stretches.

    The clearest faces would all be frontal. The model learns from a tracklet's faces how one person varies.
    """
    return [int(part[len(part) // 2]) for part in np.array_split(rows, min(count, len(rows)))]


def _thumbnail(image: np.ndarray, box: np.ndarray) -> bytes:
    crop = square_crop(image, box, THUMBNAIL_SIDE, THUMBNAIL_MARGIN)
    return cv2.imencode(".jpg", crop, [cv2.IMWRITE_JPEG_QUALITY, 82])[1].tobytes()
