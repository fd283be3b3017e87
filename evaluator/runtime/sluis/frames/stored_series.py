"""Makes a pandas column straight from the buffers of a SQL result."""

from typing import Any

import numpy as np

from sluis.frames.dtypes import fit_floats, texts, with_gaps
from sluis.tables.table import INTEGER, NULL, REAL, TEXT, StoredColumn


def convert(column: StoredColumn, exact: bool) -> Any:
    """None unless the column is all numbers or all text."""
    if column.empty_type not in (int, float, str):
        return None
    kinds = column.tags()
    tags = np.frombuffer(b"".join(chunk.tags for chunk in column.chunks), np.uint8)
    if kinds == {TEXT} and not column.is_converted:
        cells, start = np.empty(len(tags), object), 0
        for chunk in column.chunks:
            cells[start : (start := start + len(chunk.tags))] = np.array(chunk.cells(), object)
        return texts(cells)
    if not kinds or not kinds <= {INTEGER, REAL}:
        return None
    # A bytearray, because the frame must be writable.
    integers = np.frombuffer(bytearray().join(chunk.values for chunk in column.chunks), "<i8")
    if kinds == {INTEGER}:
        return with_gaps(integers, tags == NULL, exact)
    reals = integers.view("<f8")
    if INTEGER in kinds:
        if not fit_floats(whole := integers[tags == INTEGER]):
            return None
        reals[tags == INTEGER] = whole
    reals[tags == NULL] = np.nan
    return reals
