"""Builds DataFrames whose values are the input's own, where pandas' guesses would round or merge them."""

import contextlib
import datetime
import re
from typing import Any

import numpy as np
import pandas as pd

from sluis import postgres_types
from sluis.decoding import InputError
from sluis.table import BLOB, INTEGER, NULL, REAL, TEXT, Chunk, Column

_LARGEST_EXACT_FLOAT = 2**53
_OPTIONS = ("usecols", "nrows", "dtype", "parse_dates", "dayfirst", "date_format", "index_col")
_DAY_AND_MONTH = r"\n *([0-9]{1,2})[-/.] ?([0-9]{1,2})[-/.] ?[0-9]{2}"


def from_table(columns: list[Column]) -> Any:
    return pd.DataFrame({column.name: _table_column(column) for column in columns}, copy=False)


def from_rows(rows: list[dict[str, Any]]) -> Any:
    names = dict.fromkeys(name for row in rows for name in row)
    columns = {name: _json_column([row.get(name) for row in rows]) for name in names}
    return pd.DataFrame(columns, index=pd.RangeIndex(len(rows)), copy=False)


def from_columns(names: list[str], columns: list[list[Any]]) -> Any:
    return pd.DataFrame(dict(zip(names, map(_json_column, columns), strict=True)), copy=False)


def apply_options(frame: Any, options: dict[str, Any]) -> Any:
    """Gives those options of read_csv that aren't about parsing their usual meaning."""
    for name in options:
        if name not in _OPTIONS:
            raise TypeError(f"df() has no option {name!r} for this input; it takes {', '.join(_OPTIONS)}")
    if options.get("usecols") is not None:
        frame = frame[labels(frame, options["usecols"])].copy()
    if options.get("nrows") is not None:
        frame = frame.head(options["nrows"]).copy()
    if options.get("dtype") is not None:
        frame = frame.astype(options["dtype"])
    index = labels(frame, options.get("index_col"))
    dates = options.get("parse_dates")
    for label in index if dates is True else labels(frame, dates):
        frame[label] = to_dates(frame[label], options.get("dayfirst"), options.get("date_format"))
    return frame.set_index(index) if index else frame


def to_dates(
    column: Any, dayfirst: bool | None = None, date_format: str | None = None, keep_unreadable: bool = False
) -> Any:
    if dayfirst is None and date_format is None:
        dayfirst = _has_day_first(column)
    try:
        return pd.to_datetime(column, dayfirst=bool(dayfirst), format=date_format)
    except (ValueError, OverflowError):
        if keep_unreadable:
            return column
        raise


def _has_day_first(column: Any) -> bool:
    """One date with a day past the 12th settles the whole column."""
    text = "\n" + "\n".join([cell for cell in column.tolist() if isinstance(cell, str)])
    pairs = {(int(first), int(second)) for first, second in set(re.findall(_DAY_AND_MONTH, text))}
    day_first, month_first = (any(pair[at] > 12 for pair in pairs) for at in (0, 1))
    if day_first != month_first or all(first == second for first, second in pairs):
        return day_first
    example = re.findall(_DAY_AND_MONTH.replace("(", "(?:") + ".*", text)[0].strip()
    cause = "mixes day-first and month-first dates" if day_first else "could have the day or the month first"
    raise InputError(
        f"the column {column.name!r} {cause}, as in {example!r}. Pass dayfirst=True or dayfirst=False."
    )


def labels(frame: Any, wanted: Any) -> list[str]:
    """One column or several, by name or by position."""
    if wanted is None or wanted is False:
        return []
    if callable(wanted):
        return list(filter(wanted, frame.columns))
    several = [wanted] if isinstance(wanted, (str, int)) else wanted
    return [frame.columns[item] if isinstance(item, int) else item for item in several]


def _table_column(column: Column) -> Any:
    if column.postgres_type and postgres_types.to_python(column.postgres_type):
        return _postgres_column(column.postgres_type, list(column.converted(postgres_types.to_python)))
    tags = b"".join(chunk.tags for chunk in column.chunks)
    kinds = {kind for kind in (INTEGER, REAL, TEXT, BLOB) if kind in tags}
    kinds = kinds or {_declared_kind(column.declared_type)}
    if kinds <= {INTEGER, REAL}:
        numbers = _numbers(column.chunks, np.frombuffer(tags, np.uint8), kinds)
        if numbers is not None:
            return numbers
    cells = np.empty(len(tags), object)
    start = 0
    for chunk in column.chunks:
        _fill(cells[start : start + len(chunk.tags)], chunk)
        start += len(chunk.tags)
    return _strings(cells) if kinds == {TEXT} else pd.Series(cells, dtype=object, copy=False)


def _postgres_column(type_name: str, values: list[Any]) -> Any:
    if type_name == "bool":
        return pd.array(values, "boolean") if None in values else np.array(values, bool)
    cells = pd.Series(np.fromiter(values, object, len(values)), dtype=object, copy=False)
    if type_name not in ("timestamp", "timestamptz", "interval") or str in map(type, values):
        return cells
    # Before version 2, pandas has only nanoseconds, which span 584 years.
    try:
        if type_name == "interval":
            return pd.to_timedelta(cells)
        return pd.to_datetime(cells, utc=type_name == "timestamptz")
    except (OverflowError, ValueError):
        return cells


def _declared_kind(declared_type: str) -> int:
    """For a column with no values to go by, so that sums and joins work on an empty result too."""
    if type_name := postgres_types.name_in(declared_type):
        return INTEGER if type_name in postgres_types.INTEGERS else REAL if "float" in type_name else TEXT
    declared = declared_type.upper()
    if "INT" in declared and "INTERVAL" not in declared and "POINT" not in declared:
        return INTEGER
    if any(word in declared for word in ("REAL", "FLOA", "DOUB", "NUMERIC", "DECIMAL")):
        return REAL
    return TEXT


def _numbers(chunks: list[Chunk], tags: Any, kinds: set[int]) -> Any:
    """None if the column mixes reals with integers that a float would round."""
    # A bytearray, because the frame must be writable.
    integers = np.frombuffer(bytearray().join(chunk.values for chunk in chunks), "<i8")
    missing = tags == NULL
    if kinds == {INTEGER}:
        return pd.arrays.IntegerArray(integers, missing) if missing.any() else integers
    reals = integers.view("<f8")
    if INTEGER in kinds:
        is_integer = tags == INTEGER
        whole = integers[is_integer]
        if whole.min() < -_LARGEST_EXACT_FLOAT or whole.max() > _LARGEST_EXACT_FLOAT:
            return None
        reals[is_integer] = whole
    reals[missing] = np.nan
    return reals


def _fill(cells: Any, chunk: Chunk) -> None:
    texts = chunk.texts()
    if texts is None:
        cells[:] = np.array(chunk.cells(), object)
    elif len(texts) == len(cells):
        cells[:] = np.array(texts, object)
    else:
        cells[np.frombuffer(chunk.tags, np.uint8) == TEXT] = np.array(texts, object)


def _strings(cells: Any) -> Any:
    """Text in the dtype that this version of pandas gives to text."""
    dtype = pd.Series([""]).dtype
    try:
        return pd.Series(cells, dtype=dtype, copy=False)
    except UnicodeEncodeError:
        # Arrow's strings can't hold what wasn't UTF-8.
        return pd.Series(cells, dtype=object, copy=False)


def _json_column(values: list[Any]) -> Any:
    types = set(map(type, values))
    has_nulls = type(None) in types
    types.discard(type(None))
    if types == {str}:
        return _strings(np.array(values, object))
    if types == {datetime.datetime}:
        # Before pandas 2, a date such as 9999-12-31 doesn't fit.
        with contextlib.suppress(ValueError):
            return pd.to_datetime(pd.Series(values, dtype=object))
    if types == {bool}:
        return pd.array(values, "boolean") if has_nulls else np.array(values, bool)
    if types and types <= {int, float}:
        largest = max((abs(value) for value in values if type(value) is int), default=0)
        if float in types and largest <= _LARGEST_EXACT_FLOAT:
            return np.array(values, np.float64)
        if float not in types and largest < 2**63:
            integers = np.array([value or 0 for value in values], np.int64)
            missing = np.array([value is None for value in values], bool)
            return pd.arrays.IntegerArray(integers, missing) if has_nulls else integers
    return pd.Series(values, dtype=object)
