"""Checks of single arguments, with messages that name them."""

import math
import numbers
from typing import Any

import numpy as np

from chmrf_pgm.support.errors import InputError


def check_count(name: str, value: Any, least: int = 1) -> None:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, but is {value!r}.")


def check_number(name: str, value: Any, least: float = 0.0, most: float = math.inf) -> None:
    if not isinstance(value, numbers.Real) or not least <= float(value) <= most:
        span = f"of at least {least:g}" if most == math.inf else f"from {least:g} to {most:g}"
        raise InputError(f"{name} must be a number {span}, but is {value!r}.")


def whole_numbers(name: str, values: Any) -> np.ndarray:
    """``values`` as a new integer array. Floats pass only if they are whole."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(
            f"{name} must be whole numbers in rows of one length. Give indices, such as 0, and not x[0]."
        ) from error
    whole = array.dtype.kind in "iub" or (
        array.dtype.kind == "f" and np.isfinite(array).all() and (array == array.round()).all()
    )
    if not whole:
        raise InputError(f"{name} must be whole numbers, but holds {array.ravel()[:4].tolist()}.")
    return array.astype(np.int64)
