"""What an index holds, and its one file. Nothing reaches FAISS but an array of checked codes."""

import json
import struct
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from chmrf_pgm.retrieval.quantiser import FixedQuantiser, TrainedQuantiser
from chmrf_pgm.support.archives import load_archive, save_archive
from chmrf_pgm.support.errors import InputError

INDEX_FILE = "index.npz"
KIND, VERSION = "character index", 1
MODEL_PREFIX = "model."
FACES_A_TRACK = 6

LABELS = ("track", "person", "start_frame", "end_frame", "start_ms", "end_ms")
# After a track's labels: the rows of a few of its faces in the tracks file, and the CRC-32 of their features.
ENTRY = np.dtype([*((name, "<i4") for name in LABELS), ("rows", "<u4", FACES_A_TRACK), ("crc", "<u4")])


@dataclass(frozen=True)
class Features:
    """The kind of feature that every episode of one index must have."""

    embedder: str
    dimensions: int
    face_dimensions: int

    def __str__(self) -> str:
        return f"'{self.embedder}' features of length {self.dimensions}"


@dataclass(frozen=True, kw_only=True)
class Episode:
    """One video of an index.

    Attributes:
        video: Its file name.
        path: Where the video lay, or its tracks file if the video is not known.
        content: A digest of what the faces were found in, and how.
        timing: A digest of the video's length and cuts, which tells videos apart that had one path.
        names: The name of each named person, by number.
        settings: The front end's options, or None if the features were made elsewhere.
        tracks_file: Where the faces' features are.
        tracks_from_index: The same, as seen from the index, for when both are moved together.
        tracks_digest: That file's digest.
        offset: The byte at which its features begin, or None if single rows cannot be read from it.
        dtype: Their number type.
    """

    video: str
    path: str
    content: str
    timing: str
    names: dict[str, str]
    settings: dict[str, Any] | None
    tracks_file: str
    tracks_from_index: str
    tracks_digest: str
    offset: int | None
    dtype: str

    def is_same_video(self, other: "Episode") -> bool:
        """True of a refit, of a folder that has moved, and of a new run with another detector."""
        return self.content == other.content or (self.path, self.timing) == (other.path, other.timing)


@dataclass(frozen=True, eq=False)
class Part:
    """An episode with an `ENTRY` and a code for each of its tracks."""

    episode: Episode
    entries: np.ndarray
    codes: np.ndarray

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Part)
            and self.episode == other.episode
            and np.array_equal(self.entries, other.entries)
            and np.array_equal(self.codes, other.codes)
        )


@dataclass(frozen=True, eq=False)
class Catalogue:
    """A whole index. Tracks are numbered through all episodes: episode ``e`` begins at row ``starts[e]``."""

    features: Features
    model: TrainedQuantiser | None
    episodes: list[Episode] = field(default_factory=list)
    starts: np.ndarray = field(default_factory=lambda: np.zeros(1, np.int64))
    entries: np.ndarray = field(default_factory=lambda: np.empty(0, ENTRY))
    codes: np.ndarray = field(default_factory=lambda: np.empty((0, 0), np.uint8))

    @property
    def quantiser(self) -> FixedQuantiser | TrainedQuantiser:
        return self.model or FixedQuantiser(self.features.dimensions, self.features.face_dimensions)

    def rows_of(self, episode: int) -> slice:
        return slice(*self.starts[episode : episode + 2])

    def episode_of(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.starts, rows, side="right") - 1

    def parts(self) -> list[Part]:
        return [
            Part(episode, self.entries[self.rows_of(number)], self.codes[self.rows_of(number)])
            for number, episode in enumerate(self.episodes)
        ]

    def with_parts(self, parts: list[Part]) -> "Catalogue":
        no_codes = np.empty((0, self.quantiser.code_bytes), np.uint8)
        return replace(
            self,
            episodes=[part.episode for part in parts],
            starts=np.cumsum([0, *(len(part.entries) for part in parts)], dtype=np.int64),
            entries=np.concatenate([np.empty(0, ENTRY), *(part.entries for part in parts)]),
            codes=np.concatenate([no_codes, *(part.codes for part in parts)]),
        )

    @cached_property
    def titles(self) -> list[str]:
        """What each episode is called: its file name, with as many folders as it takes to be unique."""
        groups: dict[str, list[int]] = {}
        for number, episode in enumerate(self.episodes):
            groups.setdefault(episode.video, []).append(number)
        titles = [episode.video for episode in self.episodes]
        for group in (group for group in groups.values() if len(group) > 1):
            paths = [PurePath(self.episodes[number].path).parts for number in group]
            for depth in range(2, max(map(len, paths)) + 1):
                if len(set(longer := [PurePath(*path[-depth:]).as_posix() for path in paths])) == len(group):
                    break
            else:
                longer = [f"{self.episodes[n].video}#{self.episodes[n].content[:6]}" for n in group]
            for number, title in zip(group, longer, strict=True):
                titles[number] = title
        return titles


def save_catalogue(catalogue: Catalogue, folder: Path) -> None:
    model = catalogue.model
    episodes = json.dumps([asdict(episode) for episode in catalogue.episodes], separators=(",", ":"))
    arrays = {
        "codes": catalogue.codes,
        "entries": catalogue.entries,
        "starts": catalogue.starts,
        "episodes": np.frombuffer(episodes.encode(), np.uint8),
        **{MODEL_PREFIX + name: array for name, array in (model.arrays if model else {}).items()},
    }
    details = {
        "features": asdict(catalogue.features),
        "model": model and model.details,
        "arrays": len(arrays),
    }
    save_archive(folder / INDEX_FILE, KIND, VERSION, arrays, details)


def load_catalogue(folder: Path) -> Catalogue:
    """Each array has a checksum in the archive, and their shapes must agree."""
    path = folder / INDEX_FILE
    if not path.is_file():
        problem = "holds no index" if folder.is_dir() else "is not a folder"
        raise InputError(
            f"{folder} {problem if folder.exists() else 'does not exist'}, so there is nothing to search. "
            f"Make an index with: chmrf index RESULT_DIR... --out {folder}"
        )
    advice = "Restore a copy of the index, or delete it and add the result folders again."
    try:
        return _checked(*load_archive(path, KIND, VERSION))
    except InputError as error:
        if error.__cause__ is None:  # A whole file of another kind or version.
            raise
        raise InputError(f"{path} is damaged ({error.__cause__}). {advice}") from error
    except PermissionError:
        raise
    # A damaged zip directory can ask for a password, another compression or a place before the file's start.
    except (KeyError, TypeError, ValueError, RuntimeError, OSError, struct.error) as error:
        raise InputError(f"{path} is damaged ({error}). {advice}") from error


def _checked(arrays: dict[str, np.ndarray], details: dict[str, Any]) -> Catalogue:
    if len(arrays) != details["arrays"]:
        raise ValueError("some of its arrays are missing")
    weights = {name.removeprefix(MODEL_PREFIX): arrays[name] for name in arrays if MODEL_PREFIX in name}
    catalogue = Catalogue(
        Features(**details["features"]),
        TrainedQuantiser(weights, details["model"]) if details["model"] else None,
        [Episode(**episode) for episode in json.loads(arrays["episodes"].tobytes())],
        arrays["starts"],
        arrays["entries"],
        arrays["codes"],
    )
    starts, entries, codes = catalogue.starts, catalogue.entries, catalogue.codes
    agree = (
        (starts.dtype.kind, starts.shape) == ("i", (len(catalogue.episodes) + 1,))
        and starts[0] == 0
        and (np.diff(starts) >= 0).all()
        and (entries.dtype, entries.shape) == (ENTRY, (starts[-1],))
        and (codes.dtype, codes.shape) == (np.uint8, (starts[-1], catalogue.quantiser.code_bytes))
    )
    if not agree:
        raise ValueError("its codes, labels and episodes do not agree")
    return catalogue
