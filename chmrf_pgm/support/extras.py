"""Imports of optional packages."""

import importlib
from typing import Any

from chmrf_pgm.support.errors import MissingExtra


def require(module: str, extra: str) -> Any:
    """Import ``module``, or say which extra installs it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtra(
            f'This needs "{module}" ({error}). In the project\'s folder, run: pip install ".[{extra}]"'
        ) from error
