"""Small videos of a real face: the portrait of Grace Hopper among Matplotlib's sample data."""

import struct

import cv2
import numpy as np
from matplotlib import cbook

SIZE = (192, 128)
PORTRAIT = cv2.imread(str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))
FACE = np.array([172, 115, 182, 222]) / 6  # In the portrait at a sixth of its size.
SMALL = cv2.resize(PORTRAIT, None, fx=1 / 6, fy=1 / 6, interpolation=cv2.INTER_AREA)


def scene(left=None, background=90):
    image = np.full((SIZE[1], SIZE[0], 3), background, dtype=np.uint8)
    if left is not None:
        image[14 : 14 + SMALL.shape[0], left : left + SMALL.shape[1]] = SMALL
    return image


def face_box(left):
    return FACE + np.array([left, 14, 0, 0])


# The face drifts right, and a cut at frame 13 moves it across the picture.
LEFTS = [*range(4, 16), *range(90, 102)]


def two_shots():
    return [scene(left, 90 if left < 50 else 190) for left in LEFTS]


def write(path, images, fps=24):
    codec = cv2.VideoWriter.fourcc(*("MJPG" if path.suffix == ".avi" else "mp4v"))
    writer = cv2.VideoWriter(str(path), codec, fps, images[0].shape[1::-1], images[0].ndim == 3)
    for image in images:
        writer.write(image)
    writer.release()
    return path


def write_detections(path, lefts=LEFTS):
    rows = [f"{frame},{','.join(map(str, face_box(left).round(2)))}" for frame, left in enumerate(lefts, 1)]
    path.write_text("\n".join(["frame,x,y,w,h", *rows]))
    return path


def mark_as_rotated(path):
    """Set the MP4's display matrix to a quarter turn clockwise, as a phone held upright does."""
    content = bytearray(path.read_bytes())
    at = content.rindex(b"tkhd") + 44
    content[at : at + 36] = struct.pack(">9i", 0, 1 << 16, 0, -1 << 16, 0, 0, 0, 0, 1 << 30)
    path.write_bytes(content)


def slow_down(path, after, factor):
    """Lengthen the MP4's frames past the first ``after``, by a second entry in its table of durations."""
    content = bytearray(path.read_bytes())
    at = content.rindex(b"stts")
    count, tick = struct.unpack_from(">2I", content, at + 12)
    content[at + 8 : at + 20] = struct.pack(">5I", 2, after, tick, count - after, tick * factor)
    for box in (b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stts"):
        start = content.rindex(box) - 4
        struct.pack_into(">I", content, start, struct.unpack_from(">I", content, start)[0] + 8)
    at = content.rindex(b"edts")  # The edit list would end the film at its old length.
    content[at : at + 4] = b"free"
    path.write_bytes(content)
