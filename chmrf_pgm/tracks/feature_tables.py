"""Features kept in a text file of their own, with or without a header."""

from pathlib import Path

import numpy as np
import pandas as pd

from chmrf_pgm.support.errors import InputError
from chmrf_pgm.tracks import columns, tables


def read_feature_table(path: Path, count: int) -> pd.DataFrame:
    """The features of ``count`` faces, indexed by line. Columns named as features exclude all others."""
    header = tables.find_header(path, columns.FIRST_FEATURES)
    if names := columns.feature_names(header.names):
        return columns.read_faces(path, header, (), names)[names]
    layout = tables.find_numbers(path, 2) or tables.find_numbers(path, 1)
    if layout is None:
        raise InputError(f"{path} has no rows of numbers. It needs one row of features for each face.")
    layout = _without_row_labels(path, layout)
    table = tables.read_rows(path, layout, set(layout.names))
    # pandas heads columns that have no names with their numbers.
    is_numbered = len(table) == count + 1 and np.array_equal(table.iloc[0], np.arange(table.shape[1]))
    return table.iloc[1:] if is_numbered else table


def _without_row_labels(path: Path, layout: tables.Layout) -> tables.Layout:
    """pandas and R write each row's number in a first column, and leave its header cell empty."""
    for line, text in tables.filled_lines(path, tables.OPENING_LINES):
        cells = text.rstrip(layout.separator).split(layout.separator)
        corner, *names = (cell.strip('" ') for cell in cells)
        if line <= layout.skip + 1 and not corner and len(names) == len(layout.names) - 1 > 0 and all(names):
            return tables.Layout(layout.separator, line, ["", *layout.names[1:]])
    return layout
