"""What a finished run keeps beside its tracks file: facts about the video, and thumbnails."""

from dataclasses import asdict, dataclass, field, fields
from pathlib import Path

import numpy as np

from chmrf_pgm.support.archives import load_archive, save_archive
from chmrf_pgm.support.errors import InputError
from chmrf_pgm.support.files import PathLike
from chmrf_pgm.video.settings import Settings

TRACKS_FILE, RECORD_FILE = "tracks.npz", "video.npz"
KIND, VERSION = "video record", 1


@dataclass(frozen=True, kw_only=True)
class VideoRecord:
    """The video behind a tracks file, and how its faces were found.

    Attributes:
        name: The video's file name.
        path: Its absolute path when it was last seen.
        width: The width of an upright frame, in pixels.
        height: Its height.
        frames: The number of frames read.
        duration: Their length in seconds.
        fps: Their mean rate.
        cuts: The frames that open a new shot, counted from 1.
        damage: What was wrong with the file, or None.
        settings: The options that `extract` was given, as attributes of the same names.
        embedder: A name that is equal for two runs only if they used the same features and weights.
        comparable: Whether the features can be compared with another video's of the same ``embedder``.
        face_dimensions: This many leading features describe the face alone, without hair or clothing.
        thumbnails: For each tracklet id, a few square JPEG files as bytes, the clearest first.
    """

    name: str
    path: str
    width: int
    height: int
    frames: int
    duration: float
    fps: float
    cuts: list[int] = field(repr=False)
    damage: str | None
    settings: Settings
    embedder: str
    comparable: bool
    face_dimensions: int
    thumbnails: dict[int, list[bytes]] = field(repr=False)
    # Digests of everything that went in and of the tracks file that came out, to tell a run that is done.
    _input_digest: str = field(repr=False)
    _tracks_digest: str = field(repr=False)


def read_record(folder: PathLike) -> VideoRecord:
    """The record that `extract` left in ``folder``. Reading it needs neither the video nor OpenCV."""
    path = Path(folder) / RECORD_FILE
    if not path.is_file():
        raise InputError(f"{folder} has no {RECORD_FILE}. Give the output folder of a finished video run.")
    arrays, details = load_archive(path, KIND, VERSION)
    try:
        thumbnails: dict[int, list[bytes]] = {}
        for tracklet, jpeg in zip(
            arrays["tracklet"], unpack(arrays["jpeg"], arrays["jpeg_size"]), strict=True
        ):
            thumbnails.setdefault(int(tracklet), []).append(jpeg)
        details["settings"] = Settings(**details["settings"])
        return VideoRecord(**details, thumbnails=thumbnails)
    except (KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is damaged ({error}). Run the video again.") from error


def write_record(folder: PathLike, record: VideoRecord) -> None:
    details = {item.name: getattr(record, item.name) for item in fields(record)}
    details["settings"] = asdict(record.settings)
    thumbnails = details.pop("thumbnails")
    owners = [tracklet for tracklet, jpegs in thumbnails.items() for _ in jpegs]
    arrays = pack([jpeg for jpegs in thumbnails.values() for jpeg in jpegs])
    save_archive(
        Path(folder) / RECORD_FILE, KIND, VERSION, {"tracklet": np.array(owners, int), **arrays}, details
    )


def pack(jpegs: list[bytes]) -> dict[str, np.ndarray]:
    """Files of different lengths as two plain arrays, which need no pickle."""
    sizes = np.array([len(jpeg) for jpeg in jpegs], dtype=np.int64)
    return {"jpeg": np.frombuffer(b"".join(jpegs), dtype=np.uint8), "jpeg_size": sizes}


def unpack(content: np.ndarray, sizes: np.ndarray) -> list[bytes]:
    return [content[end - size : end].tobytes() for size, end in zip(sizes, np.cumsum(sizes), strict=True)]
