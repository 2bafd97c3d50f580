"""Features kept in a text file of their own, with or without a header.

Such tables often carry row numbers or ids too. Read as a feature, one would outweigh all the others.
"""

import itertools
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from chmrf_pgm.support.errors import InputError
from chmrf_pgm.tracks import columns, tables
from chmrf_pgm.tracks.numerals import looks_numeric

# What pandas calls its row labels, once they have become a column.
ROW_LABELS = re.compile(r"|index|level_[0-9]+|unnamed: [0-9.]+")
# A run 0, 1, 2 and so on of this length is numbering, and no chance.
LONG_RUN = 8


def read_feature_table(path: Path, count: int) -> pd.DataFrame:
    """The features of ``count`` faces, indexed by line. Columns named as features exclude all others."""
    layout, heads = _first_row_and_header(path)
    named = tables.find_header(path, columns.FIRST_FEATURES)
    # R's write.table gives its row numbers no header cell, so each name stands one place too far left.
    if layout and heads and len(heads) == len(layout.names) - 1 and _opens_with_row_numbers(path, layout):
        heads, named = ["", *heads], replace(named, names=["", *named.names])
    if names := columns.feature_names(named.names):
        return columns.read_faces(path, named, (), names)[names]
    if layout is None:
        raise InputError(f"{path} has no rows of numbers. It needs one row of features for each face.")

    wanted = list(layout.names)
    if len(heads) == len(wanted):
        wanted = list(itertools.compress(wanted, _may_be_features(heads)))
    if not wanted:
        raise InputError(f"{path} has no column of features. Name them f0, f1 and so on.")
    table = columns.read_faces(path, layout, (), wanted)
    # A short header of numbers shows only by being one row too many.
    if len(table) == count + 1 and np.array_equal(table.iloc[0], np.arange(table.shape[1])):
        table = table.iloc[1:]
    return _without_numbering(path, table)


def _first_row_and_header(path: Path) -> tuple[tables.Layout | None, list[str]]:
    """The layout of the rows, and the cells of the line above them, which may be a title."""
    layout = tables.find_numbers(path, 2) or tables.find_numbers(path, 1)
    if layout is None:
        return None, []
    rows = tables.opening_rows(path, layout.separator)
    first = layout.skip + 1
    if _numbers_the_columns(rows[first]):
        return tables.find_numbers(path, 1, after=first), rows[first]
    above = [cells for line, cells in rows.items() if line < first]
    return layout, above[-1] if above else []


def _numbers_the_columns(cells: list[str]) -> bool:
    """pandas heads columns that have no names with their numbers, after any that have names."""
    numbers = list(itertools.dropwhile(lambda cell: not looks_numeric(cell), cells))
    return _counts(numbers) and (len(numbers) < len(cells) or len(numbers) >= LONG_RUN)


def _opens_with_row_numbers(path: Path, layout: tables.Layout) -> bool:
    rows = tables.opening_rows(path, layout.separator)
    return _counts([cells[0] for line, cells in rows.items() if line > layout.skip])


def _counts(cells: list[str]) -> bool:
    """Whether the cells count up from 0 or from 1."""
    return any(cells == [str(first + place) for place in range(len(cells))] for first in (0, 1))


def _may_be_features(heads: list[str]) -> list[bool]:
    """Whether each name is neither that of row labels nor that of a tracks file's column."""
    names = columns.standard_names(heads, columns.TRACK_SPELLINGS)
    box = columns.BOX if set(columns.BOX) <= set(names) else []
    others = {"frame", "tracklet", *box, *columns.OPTIONAL}
    return [name not in others and not ROW_LABELS.fullmatch(name) for name in names]


def _without_numbering(path: Path, table: pd.DataFrame) -> pd.DataFrame:
    """Drop a first column that counts the rows, and refuse one that looks like ids."""
    first = table.iloc[:, 0].to_numpy()
    if len(first) >= LONG_RUN and table.shape[1] > 1 and first[0] in (0, 1) and (np.diff(first) == 1).all():
        table = table.iloc[:, 1:]
    values = table.to_numpy()
    first = values[:, 0]
    if len(first) >= LONG_RUN and _are_whole(first) and first.max() > 1 and not _are_whole(values):
        raise InputError(
            f"{path}: {table.columns[0]} has only whole numbers, unlike the features, so it may hold row "
            "numbers, frames or ids. Remove it, or add a header that names the features f0, f1 and so on."
        )
    return table


def _are_whole(values: np.ndarray) -> bool:
    return np.array_equal(values, values.round())
