"""One reader for every form in which tracklets come, and the writer of tracks files."""

import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from chmrf_pgm.support.archives import DAMAGE, MOST_BYTES, check_version, read_npz
from chmrf_pgm.support.errors import InputError
from chmrf_pgm.support.files import PathLike, whole_file
from chmrf_pgm.tracks import checks
from chmrf_pgm.tracks.tracklets import Tracklets

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1
REQUIRED_ARRAYS = ("frame", "tracklet", "box")
OPTIONAL_ARRAYS = ("feature", "shot", "fps", "seconds", "confidence")
VIDEO_ENDINGS = (
    ".mp4",
    ".m4v",
    ".mov",
    ".mkv",
    ".avi",
    ".webm",
    ".mpg",
    ".mpeg",
    ".ts",
    ".mts",
    ".wmv",
    ".flv",
)


def read_tracklets(
    source: "PathLike | pd.DataFrame | Tracklets",
    *,
    features: PathLike | np.ndarray | None = None,
    fps: float | None = None,
) -> Tracklets:
    """Read tracklets, keeping every row and their order.

    Args:
        source: A tracks file (``.npz``, or CSV with a header), a MOTChallenge file (text or ``.npy``), a
            DataFrame with the columns of the CSV, or `Tracklets`. Detections, whose id is -1, are joined
            into tracklets.
        features: One row for each face, in place of the source's own: an array, a ``.npy`` file, an
            ``.npz`` file with ``feature``, or a text table of numbers.
        fps: Frames a second, in place of the source's own. Without either, 25.

    Raises:
        InputError: Naming the file and its first row or line that cannot be used.
    """
    if isinstance(source, Tracklets):
        if features is None and fps is None:
            return source
        name, arguments, lines, is_mot = "the tracklets", source._arguments(), None, False
    elif isinstance(source, str | os.PathLike):
        name = str(source)
        arguments, lines, is_mot = _read_file(Path(source))
    else:
        name, arguments, lines, is_mot = "the DataFrame", _read_frame(source), None, False
    if features is not None:
        arguments["feature"] = _read_features(features, np.size(arguments["frame"]))
    if fps is not None:
        arguments["fps"] = fps
    with checks.located(name, lines):
        ids = arguments["tracklet"]
        is_detection = ids == -1 if ids.dtype.kind in "if" and ids.ndim == 1 else np.array(False)
        # Only MOTChallenge reserves -1. Elsewhere it is an id like any other, unless it is the only one.
        if is_detection.any() and (is_mot or is_detection.all()):
            from chmrf_pgm.tracks.mot import join_detections

            arguments["tracklet"] = join_detections(arguments)
        return Tracklets(**arguments)


def write_tracklets(path: PathLike, tracklets: Tracklets) -> None:
    suffix = Path(path).suffix.lower()
    if suffix == ".npz":
        with whole_file(path) as scratch, scratch.open("wb") as stream:
            np.savez(stream, format_version=FORMAT_VERSION, **tracklets._arguments())
    elif suffix == ".csv":
        from chmrf_pgm.tracks.tables import write_table

        write_table(tracklets.to_frame(), path)
    else:
        raise InputError(f"Tracklets cannot be saved as {path}. End the name in .npz or .csv.")


def refuse_video(path: Path) -> None:
    if path.suffix.lower() in VIDEO_ENDINGS:
        raise InputError(f"{path} is a video, not a tracks file. Use chmrf video, or fit_video in Python.")


def _read_file(path: Path) -> tuple[dict[str, Any], np.ndarray | None, bool]:
    """The arguments of `Tracklets`, each row's line in a text file, and whether it is a MOTChallenge one."""
    if not path.exists() or path.is_dir():
        raise InputError(
            f"{path} {'is a folder' if path.is_dir() else 'does not exist'}. Give a tracks file."
        )
    refuse_video(path)
    if path.suffix.lower() == ".npz":
        return _read_archive(path), None, False

    from chmrf_pgm.tracks import columns, mot, tables

    if path.suffix.lower() == ".npy":
        rows, lines = _read_npy(path), None
    elif layout := columns.header_of(path, columns.TRACK_SPELLINGS):
        tables.require_columns(path, layout.names, columns.REQUIRED)
        columns.warn_of_unread_features(path, layout.names)
        features = columns.feature_names(layout.names) or ["feature"]
        numeric = ["frame", *columns.BOX, "seconds", "confidence", "fps", *features]
        table = columns.read_faces(path, layout, ["tracklet", "shot"], numeric)
        with checks.located(path, table.index):
            return columns.arguments_of(table), table.index.to_numpy(), False
    elif found := mot.read_mot(path):
        rows, lines = found
    else:
        raise InputError(
            f"{path} is not a tracks file. It needs the header {','.join(columns.REQUIRED)}, or "
            "MOTChallenge rows of numbers, or to be an .npz archive with that ending."
        )
    with checks.located(path, lines):
        return mot.mot_arguments(rows), lines, True


def _read_archive(path: Path) -> dict[str, Any]:
    arrays = read_npz(path)
    version = arrays.get("format_version", np.array(1))
    check_version(path, version.item() if version.size == 1 else version.shape, FORMAT_VERSION)
    if missing := [name for name in REQUIRED_ARRAYS if name not in arrays]:
        raise InputError(
            f"{path} has no array {', '.join(map(repr, missing))}. A tracks file needs frame, tracklet and "
            f"box, and this one has: {', '.join(arrays) or 'nothing'}"
        )
    if "feature" not in arrays and "features" in arrays:
        warnings.warn(f"{path} has 'features', which is not read. Name it 'feature'.", stacklevel=4)
    return {name: arrays[name] for name in REQUIRED_ARRAYS + OPTIONAL_ARRAYS if name in arrays}


def _read_frame(table: Any) -> dict[str, Any]:
    import pandas as pd

    from chmrf_pgm.tracks import columns, tables

    if not isinstance(table, pd.DataFrame):
        raise InputError(
            f"Tracklets cannot be read from a {type(table).__name__}. Give a path or a DataFrame, or build "
            "Tracklets(frame, tracklet, box, feature) from arrays."
        )
    names = columns.standard_names(list(table.columns), columns.TRACK_SPELLINGS)
    tables.require_columns("The DataFrame", names, columns.REQUIRED)
    columns.warn_of_unread_features("The DataFrame", names)
    table = table.set_axis(names, axis=1)
    if repeated := [name for name in table.columns[table.columns.duplicated()] if name]:
        raise InputError(f"The DataFrame has two columns named '{repeated[0]}'. Rename one.")
    return columns.arguments_of(table)


def _read_npy(path: Path) -> np.ndarray:
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is larger than {MOST_BYTES >> 30} GiB. Split it.")
    try:
        # Mapping the file checks the shape that it claims before memory is taken, and refuses pickles.
        return np.lib.format.open_memmap(path, mode="r")
    except DAMAGE as error:
        raise InputError(
            f"{path} is cut short, damaged or not a plain .npy array of numbers ({error}). Save it again."
        ) from error


def _read_features(features: Any, count: int) -> Any:
    if not isinstance(features, str | os.PathLike):
        return features
    path, lines = Path(features), None
    if path.suffix.lower() == ".npy":
        values = _read_npy(path)
    elif path.suffix.lower() == ".npz":
        arrays = read_npz(path)
        if "feature" not in arrays and len(arrays) != 1:
            raise InputError(f"{path} has {len(arrays)} arrays. Name the one with the features 'feature'.")
        values = arrays["feature"] if "feature" in arrays else next(iter(arrays.values()))
    else:
        from chmrf_pgm.tracks.feature_tables import read_feature_table

        table = read_feature_table(path, count)
        values, lines = table.to_numpy(), table.index
    with checks.located(path, lines):
        return checks.features(values, count)
