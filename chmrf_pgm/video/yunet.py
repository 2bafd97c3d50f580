"""The YuNet face detector, through OpenCV."""

from pathlib import Path

import numpy as np

from chmrf_pgm.support.errors import InputError
from chmrf_pgm.video.faces import Faces, distinct, shrink
from chmrf_pgm.video.opencv import cv2, quiet
from chmrf_pgm.video.weights import digest

LEAST_SCORE = 0.5
FINE_SIDE = 1920  # Frames up to this long are searched as they are, so that small faces survive.
COARSE_SIDE = 384  # A close-up in a large frame outgrows the network, and is found in a small copy.


class YuNet:
    """A small network that finds small, dark and turned faces, with five landmarks each."""

    convincing = 0.7
    follows = False

    def __init__(self, weights: Path) -> None:
        self.identity = f"yunet/1/{digest(weights)}"
        content = np.fromfile(weights, dtype=np.uint8)
        try:
            with quiet():
                # One network for each size, because a change of size makes it lay out its memory again.
                self._fine, self._coarse = (
                    cv2.FaceDetectorYN.create("onnx", content, content[:0], (64, 64), LEAST_SCORE)
                    for _ in range(2)
                )
                self.detect(np.zeros((64, 64, 3), dtype=np.uint8))
        except cv2.error as error:
            raise InputError(
                f"{weights} is not a YuNet model that OpenCV can run. Give its ONNX file, such as "
                "face_detection_yunet_2023mar.onnx, and check that the download is whole."
            ) from error

    def detect(self, image: np.ndarray, frame: int = 1, recent: np.ndarray | None = None) -> Faces:
        passes = [(self._fine, FINE_SIDE)]
        if max(image.shape[:2]) > 2 * COARSE_SIDE:
            passes.append((self._coarse, COARSE_SIDE))
        found = [np.empty((0, 15))]  # A row is a box, five points and a score.
        for network, side in passes:
            image_copy, scale = shrink(image, side)
            # The network halves its input five times, which leaves nothing of a sliver.
            bottom, right = (max(64 - length, 0) for length in image_copy.shape[:2])
            if bottom or right:
                image_copy = cv2.copyMakeBorder(image_copy, 0, bottom, 0, right, cv2.BORDER_CONSTANT)
            network.setInputSize(image_copy.shape[1::-1])
            if (rows := network.detect(image_copy)[1]) is not None:
                found.append(np.column_stack([rows[:, :14] / scale, rows[:, 14]]))
        rows = np.vstack(found)
        rows = rows[np.isfinite(rows).all(axis=1) & (rows[:, 2:4] >= 1).all(axis=1)]
        rows = rows[distinct(rows[:, :4], rows[:, 14])]
        return Faces(rows[:, :4], rows[:, 14], rows[:, 4:14].reshape(-1, 5, 2))
