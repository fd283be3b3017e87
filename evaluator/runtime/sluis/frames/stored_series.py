"""Makes a pandas column straight from the buffers of a SQL result."""

import datetime
from typing import Any

import numpy as np
import pandas as pd

from sluis.frames import stored_arrays
from sluis.frames.dtypes import TEXT_DTYPE, fit_floats, texts, with_gaps
from sluis.tables.table import INTEGER, NULL, REAL, TEXT, StoredColumn

# From version 3, if pyarrow is installed.
_TEXT_IS_ARROW = getattr(TEXT_DTYPE, "storage", None) == "pyarrow"


def convert(column: StoredColumn, exact: bool) -> Any:
    """None if the cells are of several kinds, or if some need Python to read them."""
    kinds = column.tags()
    if kinds == {TEXT}:
        return _dates(column, exact) if column.is_converted else _texts(column)
    if kinds == {INTEGER} and column.empty_type is bool:
        return _booleans(column, exact)
    if kinds and kinds <= {INTEGER, REAL} and column.empty_type in (int, float, str):
        return _numbers(column, kinds, exact)
    return None


def _tags(column: StoredColumn) -> Any:
    return np.frombuffer(b"".join(chunk.tags for chunk in column.chunks), np.uint8)


def _values(column: StoredColumn) -> Any:
    """A copy, because the frame must be writable."""
    return np.concatenate([np.frombuffer(chunk.values, "<i8") for chunk in column.chunks])


def _numbers(column: StoredColumn, kinds: set[int], exact: bool) -> Any:
    tags, integers = _tags(column), _values(column)
    if kinds == {INTEGER}:
        return with_gaps(integers, tags == NULL, exact)
    reals = integers.view("<f8")
    if INTEGER in kinds:
        if not fit_floats(whole := integers[tags == INTEGER]):
            return None
        reals[tags == INTEGER] = whole
    reals[tags == NULL] = np.nan
    return reals


def _booleans(column: StoredColumn, exact: bool) -> Any:
    missing = _tags(column) == NULL
    if not missing.any():
        return _values(column) != 0
    return pd.arrays.BooleanArray(_values(column) != 0, missing) if exact else None


def _texts(column: StoredColumn) -> Any:
    if _TEXT_IS_ARROW:
        import pyarrow

        if (array := stored_arrays.texts(pyarrow, column)) is not None:
            return TEXT_DTYPE.__from_arrow__(array)
    cells, start = np.empty(sum(len(chunk.tags) for chunk in column.chunks), object), 0
    for chunk in column.chunks:
        cells[start : (start := start + len(chunk.tags))] = np.array(chunk.cells(), object)
    return texts(cells)


def _dates(column: StoredColumn, exact: bool) -> Any:
    """In the units that pandas 3 gives to Python's own dates and times."""
    is_date = column.empty_type is datetime.date
    if not _TEXT_IS_ARROW or is_date and exact:
        return None
    import pyarrow

    if (array := stored_arrays.dates(pyarrow, column)) is None:
        return None
    # A copy, because the frame must be writable.
    instants = pd.Series(
        array.to_numpy(zero_copy_only=False).astype("datetime64[s]" if is_date else "datetime64[us]"),
        copy=False,
    )
    return (
        instants.dt.tz_localize(datetime.timezone.utc) if column.postgres_type == "timestamptz" else instants
    )
