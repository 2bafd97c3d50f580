"""The user's own detections, in place of a detector."""

import warnings

import numpy as np

from chmrf_pgm.video.faces import Faces
from chmrf_pgm.video.weights import digest


class GivenDetections:
    """Boxes from a table with the columns ``frame,x,y,w,h`` and perhaps ``confidence``, or a MOTChallenge file."""

    convincing = 0.0
    follows = False

    def __init__(self, path: str) -> None:
        self._path = path
        frame, box, score = _read(path)
        order = np.argsort(frame, kind="stable")
        self._frame, self._box, self._confidence = frame[order], box[order], _as_confidence(score)[order]
        self.identity = f"given/1/{digest(path)}"

    def detect(self, image: np.ndarray, frame: int = 1, recent: np.ndarray | None = None) -> Faces:
        rows = slice(*np.searchsorted(self._frame, [frame, frame + 1]))
        faces = Faces.from_boxes(self._box[rows], self._confidence[rows])
        return faces[_in_view(faces.box, image.shape[1], image.shape[0])]

    def warn_of_unused(self, frames: int, width: int, height: int) -> None:
        """Say so if detections fit no part of the video, since they may have been made for another one."""
        if unused := np.count_nonzero((self._frame > frames) | ~_in_view(self._box, width, height)):
            warnings.warn(
                f"{unused} of the {len(self._box)} detections in {self._path} were left out: they lie outside "
                f"the video's {frames} frames of {width} x {height} pixels.",
                stacklevel=3,
            )


def _in_view(box: np.ndarray, width: int, height: int) -> np.ndarray:
    return ((box[:, :2] < (width, height)) & (box[:, :2] + box[:, 2:] > 0)).all(axis=1)


def _as_confidence(score: np.ndarray) -> np.ndarray:
    """Scores from 0 to 1 as they are, and any others stretched to that range."""
    if ((score >= 0) & (score <= 1)).all():
        return score
    low = min(score.min(), 0)
    return (score - low) / (score.max() - low) if np.ptp(score) else np.ones_like(score)


def _read(path: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    import pandas as pd

    table = pd.read_csv(path)
    return table["frame"].to_numpy(), table[list("xywh")].to_numpy(float), np.ones(len(table))
