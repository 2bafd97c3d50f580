"""Class labels and attributes as users hold them, turned into numbers."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from chmrf_pgm.support.errors import InputError

UNKNOWN = -1


def class_numbers(
    labels: Any, count: int, name: str, *, per: str = "sample", partial: bool = False
) -> np.ndarray:
    """Classes numbered from 0. With ``partial``, None, NaN, "" and -1 become ``UNKNOWN``."""
    values = np.asarray(labels, dtype=object)  # so that a NaN among names does not become the name "nan"
    if values.shape not in [(count,), (count, 1)]:
        raise InputError(
            f"'{name}' has shape {values.shape}, but needs one value for each of {count} {per}s."
        )
    column = pd.Series(values.ravel())
    missing = column.isna() | column.isin(["", UNKNOWN, str(UNKNOWN)] if partial else [""])
    if missing.any() and not partial:
        raise InputError(f"'{name}' is empty for {per} {missing.argmax()} (counting from 0). Fill it in.")
    try:
        numbers, distinct = pd.factorize(column.mask(missing))
    except TypeError as error:
        raise InputError(f"'{name}' must hold one number or text for each {per} ({error}).") from error
    if len(distinct) < 2:
        raise InputError(f"'{name}' has {len(distinct)} distinct value(s), but training needs at least 2.")
    return numbers


def attribute_table(attributes: Any, count: int) -> tuple[list[str], np.ndarray]:
    """The attributes' names, and a (count, attributes) array of 1, 0 and NaN for unknown."""
    try:
        table = pd.DataFrame(dict(attributes) if isinstance(attributes, Mapping) else attributes)
    except (TypeError, ValueError) as error:
        raise InputError(f"'attributes' must be a table with one row for each sample ({error}).") from error
    names = [str(name) for name in table.columns]
    if len(table) != count or not names:
        raise InputError(
            f"'attributes' has shape {table.shape}, but needs {count} rows and a column or more."
        )
    if len(set(names)) < len(names):
        raise InputError(f"Two attributes have the same name, among {names}. Rename one.")
    values = np.full(table.shape, np.nan, np.float32)
    for place, (name, column) in enumerate(table.items()):
        known = column.notna().to_numpy()
        given = column.to_numpy(dtype=object)[known]
        if (bad := (given != 0) & (given != 1)).any():
            row = np.flatnonzero(known)[bad.argmax()]
            raise InputError(
                f"Attribute '{name}' is {given[bad.argmax()]!r} for sample {row} "
                "(counting from 0). Use 1 or True, 0 or False, and NaN or None for unknown. An attribute "
                "with several values needs a column for each."
            )
        values[known, place] = given
        if not 0 < given.sum() < len(given):
            raise InputError(f"Attribute '{name}' needs a sample that has it and one that has not.")
    return names, values
