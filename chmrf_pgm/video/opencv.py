"""OpenCV, imported in one place, so that a missing extra gives one message."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from chmrf_pgm.support.extras import require

# FFmpeg would print a line for every damaged block. The reader gives one warning instead.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
cv2 = require("cv2", "video")


@contextmanager
def quiet() -> Iterator[None]:
    """Hold back OpenCV's own log while trying a file, since a failure gets a clearer message from us."""
    level = cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    try:
        yield
    finally:
        cv2.utils.logging.setLogLevel(level)
