"""Which input owns which folder. A claim in each folder keeps the answer the same from run to run."""

import itertools
import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from chmrf_pgm.pipeline.earlier import read_json
from chmrf_pgm.support.archives import check_version
from chmrf_pgm.support.errors import InputError
from chmrf_pgm.support.files import whole_file
from chmrf_pgm.video.weights import digest

CLAIM_FILE, FORMAT_VERSION = "batch.json", 1


def assign_folders(sources: Sequence[Path], out: Path) -> dict[Path, Path]:
    """Give each source ``out/STEM`` or, where another input has that, ``out/STEM-2`` and so on.

    The sources are absolute and distinct.
    """
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file, but a folder is needed there. Choose another name.")
    out.mkdir(parents=True, exist_ok=True)
    owners = {entry: _owner(entry) for entry in sorted(out.iterdir())}
    earlier = {owner: folder for folder, owner in reversed(owners.items()) if owner}
    folders = {source: earlier[source.resolve()] for source in sources if source.resolve() in earlier}
    # Some file systems ignore letter case, so names that differ only in that are one name.
    taken = {entry.name.casefold() for entry, owner in owners.items() if owner}

    def claim(source: Path, name: str) -> bool:
        folder = out / name
        if name.casefold() in taken:
            if folder in folders.values() or not _has_moved(folder, source):
                return False
        elif folder.exists() and _owner(folder):  # Another batch has just taken it.
            return False
        taken.add(name.casefold())
        folders[source] = folder
        write_claim(folder, source)
        return True

    # Plain stems go first, so that a second "clip" does not take the folder of a file named "clip-2".
    for source in [source for source in sources if source not in folders]:
        claim(source, _stem(source))
    for source in [source for source in sources if source not in folders]:
        next(number for number in itertools.count(2) if claim(source, f"{_stem(source)}-{number}"))
    return folders


def write_claim(folder: Path, source: Path, content: str | None = None, finished: str | None = None) -> None:
    """``content`` is the digest of the source, and ``finished`` that of all that went into the results."""
    claim = {
        "format_version": FORMAT_VERSION,
        "source": str(source),
        "content": content,
        "finished": finished,
    }
    with whole_file(folder / CLAIM_FILE) as scratch:
        scratch.write_text(json.dumps(claim, indent=2) + "\n", encoding="utf-8")


def read_claim(folder: Path) -> dict[str, Any]:
    if claim := read_json(folder / CLAIM_FILE):
        check_version(folder / CLAIM_FILE, claim.get("format_version"), FORMAT_VERSION)
    return claim


def release_if_unused(folder: Path) -> None:
    """An input that gave nothing leaves nothing behind."""
    with suppress(OSError):
        if [entry.name for entry in folder.iterdir()] == [CLAIM_FILE]:
            (folder / CLAIM_FILE).unlink()
            folder.rmdir()


def _stem(source: Path) -> str:
    return (
        source.stem if source.stem.strip(".") else "input"
    )  # The stem of "...csv" would lead out of the folder.


def _owner(entry: Path) -> Path | None:
    """The input whose results lie there. A file, or results of unknown origin, are their own owner."""
    if not entry.is_dir():
        return entry / "itself"
    source = read_claim(entry).get("source") or read_json(entry / "result.json").get("source")
    if isinstance(source, str):
        return Path(source).resolve()
    return entry / "itself" if (entry / "faces.csv").exists() else None


def _has_moved(folder: Path, source: Path) -> bool:
    """Whether the folder's input has gone from where it was, and this is the same file."""
    claim = read_claim(folder)
    if not claim.get("content") or Path(claim.get("source", "")).exists():
        return False
    with suppress(OSError):
        return digest(source) == claim["content"]
    return False
