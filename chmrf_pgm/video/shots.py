"""Shot cuts, by PySceneDetect's adaptive detector: a change far larger than those just around it."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from chmrf_pgm.support.extras import require
from chmrf_pgm.video.opencv import cv2

WINDOW = 3  # Frames on each side that a change is compared with.
SMALL = (64, 36)


def mark_cuts(images: Iterable[np.ndarray]) -> Iterator[tuple[np.ndarray, bool]]:
    """Yield each image, and whether it opens a new shot. Only a window of images is held."""
    scenedetect = require("scenedetect", "video")
    detector = scenedetect.AdaptiveDetector(
        window_width=WINDOW,
        min_scene_len=WINDOW,
        min_content_val=9.0,
        # Brightness counts most: hue is noise in a dark scene, and grey video has nothing else.
        weights=scenedetect.ContentDetector.Components(delta_hue=0.15, delta_sat=0.25, delta_lum=1.0),
    )
    waiting: deque[np.ndarray] = deque()
    clock = itertools.count()
    for index, image in enumerate(images):
        waiting.append(image)
        # Sampling and then averaging costs the same at any frame size.
        small = cv2.resize(image, (2 * SMALL[0], 2 * SMALL[1]), interpolation=cv2.INTER_LINEAR)
        small = cv2.resize(small, SMALL, interpolation=cv2.INTER_AREA)
        # The first frame is repeated to fill the window, or a cut just after it would be missed.
        for _ in range(1 if index else 1 + WINDOW):
            # The verdict is on the frame WINDOW back. The rate is a formality: lengths are in frames.
            cuts = detector.process_frame(scenedetect.FrameTimecode(next(clock), 25.0), small)
        if len(waiting) > WINDOW:
            yield waiting.popleft(), bool(cuts)
    for image in waiting:
        yield image, False
