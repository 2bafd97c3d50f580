"""The frames of a video file, upright and in colour, each with its true time."""

import itertools
import os
import re
from array import array
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from chmrf_pgm.support.errors import InputError
from chmrf_pgm.support.files import PathLike
from chmrf_pgm.video.opencv import cv2, quiet

MOST_PIXELS = 8192 * 8192
MOST_FAILED_READS = 500  # In a row. Past a damaged stretch the decoder recovers; at the end it never does.
USUAL_FPS = 25.0


def local_video(video: PathLike) -> Path:
    """The absolute path of a video file. Being absolute, FFmpeg cannot mistake it for an address."""
    path = Path(video)
    if re.match(r"[A-Za-z][\w+.-]+:/", os.fspath(video)) and not path.exists():
        raise InputError(f"{video} is an address, and only local files are read. Save the video first.")
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"{video} {problem}. Give the path of a video file.")
    return path.absolute()


class Video:
    """One pass over a video file, as a context manager that yields BGR images when iterated.

    Attributes:
        stated_frames: The count in the file's header, which may be an estimate; 0 if there is none.
        times: The second at which each frame read so far is shown, from 0.
    """

    def __init__(self, video: PathLike) -> None:
        self.path = local_video(video)
        self.times = array("d")
        self._failed_midway = False
        # OpenCV takes bytes too, and only they can spell a name that is not valid Unicode.
        name = os.fsencode(self.path)
        with quiet():
            self._capture = cv2.VideoCapture(name, cv2.CAP_FFMPEG)
        self._capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        fps = self._capture.get(cv2.CAP_PROP_FPS)
        self.stated_fps = fps if 0 < fps < np.inf else USUAL_FPS
        self.stated_frames = max(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        width, height = (self._capture.get(p) for p in (cv2.CAP_PROP_FRAME_WIDTH, cv2.CAP_PROP_FRAME_HEIGHT))
        if width * height > MOST_PIXELS:
            raise InputError(
                f"{video} has frames of {width:.0f} x {height:.0f}, past the limit of 8192 x 8192. "
                "Scale it down."
            )

        # FFmpeg plays a text file as a film of its characters, and a photo as a film of one frame.
        is_text = self._capture.get(cv2.CAP_PROP_FOURCC) == cv2.VideoWriter.fourcc(*"ansi")
        self._rest = self._read()
        self._opening = [] if is_text else list(itertools.islice(self._rest, 2))
        if not self._opening:
            raise InputError(
                f"{video} is not a video, or has no frame that can be decoded. If it plays elsewhere, "
                "convert it to H.264 in MP4; if it was cut short, copy it again."
            )
        if len(self._opening) == 1 and cv2.haveImageReader(name):
            raise InputError(f"{video} is a still picture, not a video. Give a video file.")
        self.height, self.width = self._opening[0].shape[:2]

    def __enter__(self) -> "Video":
        return self

    def __exit__(self, *_: object) -> None:
        self._capture.release()

    def __iter__(self) -> Iterator[np.ndarray]:
        while self._opening:
            yield self._opening.pop(0)
        yield from self._rest

    def _read(self) -> Iterator[np.ndarray]:
        failures, origin = 0, 0.0
        while failures < MOST_FAILED_READS:
            decoded, image = self._capture.read()
            if not decoded:
                failures += 1
                continue
            self._failed_midway |= failures > 0
            failures = 0
            stamp = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            if not self.times:
                origin, second = stamp, 0.0
            elif (second := stamp - origin) <= self.times[-1]:
                # The frame has no stamp, or the clock restarted where two recordings were joined.
                second = self.times[-1] + 1 / self.stated_fps
            self.times.append(second)
            yield image

    @property
    def fps(self) -> float:
        """The mean rate of the frames read, since the header's can be far off when the rate varies."""
        measured = (len(self.times) - 1) / self.times[-1] if len(self.times) > 1 else self.stated_fps
        return self.stated_fps if abs(measured / self.stated_fps - 1) < 0.01 else measured

    @property
    def duration(self) -> float:
        """Seconds read, the last frame's own included."""
        return self.times[-1] + 1 / self.fps

    def damage(self) -> str | None:
        """After the last frame: what was wrong with the file, or None."""
        read, stated_seconds = len(self.times), self.stated_frames / self.stated_fps
        is_whole = has_stated_length(self.path)
        if is_whole is False:
            return f"is cut short: {read} frames could be read"
        # A file may be shorter than it says and still be sound, if it was trimmed or its audio runs on.
        slack = max(min(stated_seconds / 4, 10) if is_whole else 0, 0.15, 1.5 / self.fps)
        # Some formats only estimate their count from their length, so both must fall short.
        if read < self.stated_frames - 1 and stated_seconds - self.duration > slack:
            return f"is cut short or damaged: {read} of about {self.stated_frames} frames could be read"
        if self._failed_midway:
            return f"is damaged: some frames could not be decoded, and {read} were read"
        return None


def has_stated_length(path: Path) -> bool | None:
    """Whether an MP4 or Matroska file has all the bytes that it announces. None where it does not say."""
    size = path.stat().st_size
    with path.open("rb") as stream:
        head = stream.read(256)
        if head[4:8] == b"ftyp":  # A row of boxes, each opening with its length and a name of four letters.
            end = 0
            while stream.seek(min(end, size)) < size and (box := stream.read(16))[4:8].isalpha():
                length = int.from_bytes(box[:4])
                length = int.from_bytes(box[8:]) if length == 1 else length
                if length < 8:
                    return None
                end += length
                if end > size and box[4:8] in (b"mdat", b"moov", b"moof"):
                    return False
            return True
    # One segment, whose length fills eight bytes after a marker, and is all ones in a live recording.
    if segment := re.match(rb"(?s)\x1a\x45\xdf\xa3.*?\x18\x53\x80\x67\x01([^\xff].{6})", head):
        return segment.end() + int.from_bytes(segment[1]) <= size
    return None
