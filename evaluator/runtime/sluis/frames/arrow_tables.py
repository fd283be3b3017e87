"""Turns an input's columns into an Arrow table, with types under which no value changes."""

import contextlib
import datetime
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from sluis.formats.parquet import ArrowColumn
from sluis.frames import stored_arrays, text_arrays
from sluis.tables.columns import Column, Table, TextColumn, as_text
from sluis.tables.decoding import library, warn
from sluis.tables.table import UNDECODABLE, StoredColumn

_NAMES: dict[type | None, str] = {
    **{int: "int64", float: "float64", Decimal: "float64", bool: "bool", str: "string", bytes: "binary"},
    **{datetime.date: "date32", datetime.datetime: "timestamp[us]", datetime.timedelta: "duration[us]"},
}


def convert(table: Table, mend: Callable[[str], str] | None = None) -> Any:
    """A column with text that isn't Unicode is binary, unless `mend` makes that Unicode."""
    pa = library("pyarrow", "pyarrow", "Arrow")
    return pa.table([_array(pa, column, mend) for column in table.columns], names=table.names())


def _array(pa: Any, column: Column, mend: Callable[[str], str] | None) -> Any:
    if isinstance(column, ArrowColumn):
        return column.array
    if isinstance(column, StoredColumn) and (stored := stored_arrays.convert(pa, column)) is not None:
        return stored
    if isinstance(column, TextColumn) and (delimited := text_arrays.convert(pa, column)) is not None:
        return delimited
    values = list(column.values())
    types = set(map(type, values)) - {type(None)}
    if not types:
        return pa.nulls(len(values), pa.type_for_alias(_NAMES.get(column.empty_type, "null")))
    if types == {int}:
        with contextlib.suppress(OverflowError):
            return pa.array(values, pa.int64())
    # Arrow's times have no zone, and it would take any two kinds of date, or text and bytes, for one.
    has_zoned_times = datetime.time in types and any(value and value.tzinfo for value in values)
    if len(types) == 1 and not has_zoned_times or types <= {int, float, Decimal}:
        with contextlib.suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
            is_decimal = Decimal in types or any(type(each) is int and abs(each) > 2**53 for each in values)
            array = pa.array(
                [None if each is None else Decimal(str(each)) for each in values] if is_decimal else values
            )
            if "struct<>" not in str(array.type):
                return array
    texts = [None if value is None else as_text(value) for value in values]
    try:
        return pa.array(texts, pa.string())
    except UnicodeEncodeError:
        if mend:
            return pa.array([None if text is None else mend(text) for text in texts], pa.string())
    warn(f"the column {column.name!r} is binary, since some of its text isn't UTF-8.")
    return pa.array(
        [None if text is None else text.encode(errors=UNDECODABLE) for text in texts], pa.binary()
    )
