"""Tracks files."""

from typing import Any

import numpy as np

from chmrf_pgm.support.archives import read_npz
from chmrf_pgm.support.files import PathLike, whole_file
from chmrf_pgm.tracks.tracklets import Tracklets

NAMES = ("frame", "tracklet", "box", "feature", "shot", "fps", "seconds", "confidence")


def read_tracklets(source: Any, *, features: Any = None, fps: float | None = None) -> Tracklets:
    if isinstance(source, Tracklets):
        return source
    arrays: dict[str, Any] = read_npz(source)
    return Tracklets(**{name: arrays[name] for name in NAMES if name in arrays})


def write_tracklets(path: PathLike, tracklets: Tracklets) -> None:
    with whole_file(path) as scratch, scratch.open("wb") as stream:
        np.savez(stream, allow_pickle=False, format_version=1, **tracklets._arguments())
