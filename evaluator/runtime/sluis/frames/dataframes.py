"""Gives a column the dtype that pandas' own readers would, wherever that keeps its values."""

import contextlib
import datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from sluis.formats.parquet import ArrowColumn
from sluis.frames import stored_series, text_arrays
from sluis.frames.dtypes import LARGEST_EXACT_FLOAT, TEXT_DTYPE, texts, with_gaps
from sluis.tables.columns import Column, TextColumn
from sluis.tables.table import StoredColumn


def series(column: Column, exact: bool) -> Any:
    cells = None
    if isinstance(column, StoredColumn):
        cells = stored_series.convert(column, exact)
    elif isinstance(column, ArrowColumn):
        cells = _arrow(column.array, exact)
    elif isinstance(column, TextColumn):
        cells = _delimited(column, exact)
    if cells is None:
        cells = from_values(list(column.values(exact)), exact, column.empty_type)
    return cells if isinstance(cells, pd.Series) else pd.Series(cells, copy=False)


def from_values(values: list[Any], exact: bool, empty_type: type | None = None) -> Any:
    types = set(map(type, values))
    has_gaps = type(None) in types
    types = types - {type(None)} or {empty_type or object}
    if types == {str}:
        return texts(np.array(values, object))
    if types == {bool} and (exact or not has_gaps):
        return pd.array(values, "boolean") if has_gaps else np.array(values, bool)
    if types <= {int, float, Decimal} and not (exact and Decimal in types):
        return _numbers(values, types, exact)
    cells = _objects(values)
    # Before version 2, pandas has only nanoseconds, which span 584 years.
    with contextlib.suppress(OverflowError, ValueError):
        if types == {datetime.datetime} or types == {datetime.date} and not exact:
            is_zoned = any(getattr(value, "tzinfo", None) for value in values[:1000])
            return pd.to_datetime(cells, utc=is_zoned)
        if types == {datetime.timedelta}:
            return pd.to_timedelta(cells)
    return cells


def _objects(values: list[Any]) -> Any:
    return pd.Series(np.fromiter(values, object, len(values)), dtype=object, copy=False)


def _numbers(values: list[Any], types: set[type], exact: bool) -> Any:
    if types == {float}:
        return np.array(values, np.float64)
    present = [value for value in values if value is not None]
    decimals = [value for value in present if type(value) is Decimal] if Decimal in types else []
    is_whole = all(value.is_finite() and value == value.to_integral_value() for value in decimals)
    if float not in types and is_whole and (present or types == {int}):
        try:
            whole = values if len(present) == len(values) else [value or 0 for value in values]
            integers = np.array(list(map(int, whole)) if decimals else whole, np.int64)
        except OverflowError:
            return _objects(values)
        return with_gaps(integers, np.array([value is None for value in values], bool), exact)
    # Past this, a float has no room for cents, or even for the units.
    long: Any = (
        value for value in present if type(value) is int or type(value) is Decimal and value.is_finite()
    )
    if any(abs(value) > (LARGEST_EXACT_FLOAT if type(value) is int else 10**14) for value in long):
        return _objects(values)
    return np.array(values, np.float64)


def _delimited(column: TextColumn, exact: bool) -> Any:
    """With NaN for a missing cell, as read_csv has."""
    kind = column.kind
    if not column.batches or exact and kind.type in (float, bool):
        return None
    if kind.type in (int, float):
        return _delimited_numbers(column, exact)
    if kind.type is None:
        return np.full(sum(column.counts), np.nan)
    if kind.type is str and getattr(TEXT_DTYPE, "storage", None) == "pyarrow":
        import pyarrow as pa

        with contextlib.suppress(UnicodeEncodeError):
            array = text_arrays.texts(pa, column)
            return pd.array(array.combine_chunks() if array.num_chunks > 1 else array, TEXT_DTYPE, copy=False)
    if kind.type is bool and not kind.missing:
        return np.fromiter(column.values(), bool, sum(column.counts))
    cells = np.fromiter(column.values(), object, sum(column.counts))
    cells[pd.isna(cells)] = np.nan
    return texts(cells) if kind.type is str else pd.Series(cells, dtype=object)


def _delimited_numbers(column: TextColumn, exact: bool) -> Any:
    kind = column.kind
    if not (array := column.numbers()):
        return None
    validity, values = (np.frombuffer(each, np.uint8) for each in array.buffers)
    if kind.type is float or not kind.missing:
        return values.view(np.float64 if kind.type is float else np.int64)
    missing = np.unpackbits(validity, count=array.length, bitorder="little") == 0
    if exact or kind.is_long:
        return with_gaps(values.view(np.int64), missing, exact)
    # Also for a chunk that has no gap, since every chunk has the same types.
    return np.where(missing, np.nan, values.view(np.int64))


def _arrow(array: Any, exact: bool) -> Any:
    """None where pyarrow's own conversion would round, or would differ from that of a SQL result."""
    name = str(array.type)
    if name.startswith("uint64") and array.null_count:
        return pd.array(array.to_pylist(), "UInt64")
    if name.startswith(("decimal", "list", "large_list", "struct", "map")) or (
        array.null_count and name.startswith(("int", "uint", "bool"))
    ):
        return None
    try:
        return array.to_pandas(use_threads=False, date_as_object=exact)
    except ValueError:
        return None
