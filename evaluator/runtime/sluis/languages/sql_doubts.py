"""Finds the columns that an engine holds as text for want of a type, so that the guard knows of them."""

import math
import re
from typing import Any

from sluis.formats.parquet import ArrowColumn
from sluis.languages import sqlite_tables
from sluis.tables import postgres_types
from sluis.tables.cell_types import ADD, COMPARE, DATE, ORDER, SPELL_INFINITY, Doubt, date_form
from sluis.tables.columns import Column, as_text
from sluis.tables.table import TEXT, StoredColumn

_COMPUTING = frozenset({ADD, ORDER, COMPARE})
_DATE_TYPES = {"date": "DATE", "timestamp": "TIMESTAMP", "timestamptz": "TIMESTAMPTZ"}
# As text, 44 BC sorts after 1 AD, and the year 10000 before 2000.
_ODD_YEAR = re.compile(rb" BC|(?:\A|\0)[0-9]{5}")

TOO_WIDE = Doubt("has more digits than DuckDB's decimals hold", _COMPUTING)
# As text, P10D sorts before P9D and adds up to 0.
_INTERVALS = Doubt(
    "holds PostgreSQL intervals",
    _COMPUTING,
    sql_hint="Select extract(epoch FROM column) in the source's query, to get seconds.",
)
_MIXED = Doubt(
    "has values that no one type holds",
    _COMPUTING,
    sql_hint="CAST it to the type that you mean, such as DOUBLE, or use TRY_CAST, which gives NULL for a "
    "cell that doesn't fit. CAST it AS VARCHAR to sort it as text. Or read it in Python.",
)
_ODD_DATES = Doubt(
    "has dates outside the years 1 to 9999",
    _COMPUTING,
    sql_hint="Leave those out in the source's query, or make them NULL there.",
)
_NOT_FINITE = Doubt(
    "has NaN or Infinity where SQLite has no number for it",
    frozenset({ADD, SPELL_INFINITY}),
    sql_hint="Leave those cells out, as with CAST(nullif(column, 'NaN') AS REAL), or use the language "
    "duckdb. An infinity is 9e999, but beside decimals of over 15 digits it is the text 'Infinity'.",
)
_INFINITE = Doubt(
    "has infinities",
    frozenset({SPELL_INFINITY}),
    sql_hint="In SQLite, write an infinity as 9e999 or -9e999.",
)


def in_sqlite(column: Column) -> Doubt | None:
    if not isinstance(column, StoredColumn):
        return None
    if column.postgres_type == "interval":
        return _INTERVALS
    if column.postgres_type in _DATE_TYPES and any(_ODD_YEAR.search(chunk.heap) for chunk in column.chunks):
        return _ODD_DATES._replace(wrong_in_sql=_COMPUTING | {DATE})
    if not (found := _non_finite(column)):
        return None
    if not sqlite_tables.holds_infinities(column):
        return _NOT_FINITE._replace(wrong_in_sql=frozenset({ADD}))
    return _NOT_FINITE if any(map(math.isnan, found)) else _INFINITE


def _non_finite(column: StoredColumn) -> list[float]:
    """A search of the bytes spares a clean column a look at each cell."""
    if column.postgres_type == "numeric":
        # NaN and Infinity are its only words.
        parts, signs = (bytes(chunk.heap) for chunk in column.chunks), b"NI"
    elif column.postgres_type in postgres_types.FLOATS:
        # The last byte of such a float is all ones, but for the sign.
        parts, signs = (bytes(chunk.values)[7::8] for chunk in column.chunks), b"\x7f\xff"
    else:
        return []
    if not any(sign in part for part in parts for sign in signs):
        return []
    reals = (float(cell) for cell in column.cells() if cell is not None)
    return [real for real in reals if not math.isfinite(real)]


def duckdb_date_type(column: Column) -> str | None:
    """For dates that are text in Arrow only because of infinities, which DuckDB's own types hold."""
    if not isinstance(column, StoredColumn) or column.postgres_type not in _DATE_TYPES:
        return None
    texts = {value for value in column.values() if type(value) is str}
    return _DATE_TYPES[column.postgres_type] if texts <= {"infinity", "-infinity"} else None


def in_duckdb(column: Column) -> Doubt | None:
    """For a column that is text in Arrow."""
    if isinstance(column, StoredColumn):
        if column.postgres_type == "interval":
            return _INTERVALS
        if column.postgres_type in _DATE_TYPES:
            return _ODD_DATES._replace(forms=_forms(column))
        if not column.is_converted:
            return None if column.tags() <= {TEXT} else _MIXED
    is_known = column.doubt and {ORDER, COMPARE} <= column.doubt.wrong_in_sql
    return None if is_known or isinstance(column, ArrowColumn) or column.types() <= {str} else _MIXED


def _forms(column: Column) -> frozenset[str]:
    values: set[Any] = set(column.values()) - {None}
    return frozenset(date_form(as_text(value)) for value in values)
