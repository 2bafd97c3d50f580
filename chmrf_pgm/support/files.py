"""Outputs that appear whole or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from chmrf_pgm.support.errors import InputError

PathLike = str | os.PathLike[str]


@contextmanager
def whole_files(folder: PathLike) -> Iterator[Path]:
    """Yield a scratch folder whose files move into ``folder`` only if the block succeeds.

    Other files in ``folder`` are left alone.
    """
    folder = Path(folder)
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file, but a folder is needed there. Choose another name.")
    folder.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=folder))
    try:
        yield scratch
        finished = sorted(scratch.iterdir())
        for file in finished:
            if (folder / file.name).is_dir():
                raise InputError(f"{folder / file.name} is a folder, but a file goes there. Move it away.")
        for file in finished:
            file.replace(folder / file.name)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


@contextmanager
def whole_file(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path that replaces ``path`` only if the block succeeds."""
    path = Path(path)
    with whole_files(path.parent) as scratch:
        yield scratch / path.name
