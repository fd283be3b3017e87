"""Turns an input into a table, with column types under which no value changes its meaning."""

import contextlib
import datetime
import itertools
import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any

from sluis.base.names import distinct_to_sql, quoted
from sluis.tables import cell_types, postgres_types, table
from sluis.tables.columns import Column, Table, TextColumn, as_text

_MAX_PARAMETERS = 999
_SHORT_DECIMAL = re.compile(r"-?(?=[0-9.]{1,15}\Z)(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")
_NUMBER_TO_SQLITE = re.compile(r"\s*[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?\s*")
# Text that compares as a number, for decimals that a double would round.
_LONG_DECIMAL = "long decimal"
_TYPE_OF_TAG = {table.INTEGER: "INTEGER", table.REAL: "REAL", table.TEXT: "TEXT", table.BLOB: "BLOB"}
_AFFINITIES: dict[type | None, str] = {int: "INTEGER", bool: "INTEGER", float: "REAL", bytes: "BLOB"}


def load(db: sqlite3.Connection, name: str, found: Table) -> None:
    # A table needs a column, even if it is empty.
    typed = [_typed(column) for column in found.columns] or [("", [None] * (found.length or 0))]
    columns = zip(distinct_to_sql(found.names() or ["value"]), typed, strict=True)
    listed = ", ".join(f"{quoted(column)} {_type_clause(db, kind)}" for column, (kind, _) in columns)
    db.execute("SAVEPOINT loading")
    try:
        db.execute(f"CREATE TABLE main.{quoted(name)} ({listed})")
        rows = zip(*(cells for _, cells in typed), strict=True)
        _insert(db, f"INSERT INTO main.{quoted(name)} VALUES ", len(typed), rows)
    except Exception:
        if db.in_transaction:
            db.execute("ROLLBACK TO loading")
        raise
    finally:
        if db.in_transaction:
            db.execute("RELEASE loading")


def _type_clause(db: sqlite3.Connection, kind: str) -> str:
    if kind != _LONG_DECIMAL:
        return kind and quoted(kind)
    # A collation can't be replaced while a statement runs, and the one that is there is the same.
    with contextlib.suppress(sqlite3.OperationalError):
        db.create_collation("decimal", postgres_types.compare_decimals)
    return "TEXT COLLATE decimal"


def _insert(db: sqlite3.Connection, insert: str, width: int, rows: Iterable[Sequence[Any]]) -> None:
    """Many rows to a statement, which takes half the time of executemany()."""
    one_row = f"({','.join('?' * width)})"
    cells = itertools.chain.from_iterable(rows)
    while group := list(itertools.islice(cells, width * max(_MAX_PARAMETERS // width, 1))):
        try:
            db.execute(insert + ",".join([one_row] * (len(group) // width)), group)
        except UnicodeEncodeError:
            for start in range(0, len(group), width):
                _insert_ill_formed(db, insert, group[start : start + width])


def _insert_ill_formed(db: sqlite3.Connection, insert: str, row: list[Any]) -> None:
    """Text that isn't UTF-8 can be bound only as bytes."""
    places = ",".join("CAST(? AS TEXT)" if isinstance(cell, str) else "?" for cell in row)
    db.execute(f"{insert}({places})", [_raw(cell) if isinstance(cell, str) else cell for cell in row])


def _raw(text: str) -> bytes:
    try:
        return text.encode(errors=table.UNDECODABLE)
    except UnicodeEncodeError:
        return text.encode(errors="surrogatepass")


def _typed(column: Column) -> tuple[str, Iterable[Any]]:
    """The column's type and its cells, as SQLite takes them."""
    if isinstance(column, table.StoredColumn):
        kind, stored = _type_of(column), column.converted(postgres_types.to_sqlite)
        if kind == _LONG_DECIMAL and holds_infinities(column):
            return "NUMERIC", (postgres_types.INFINITIES.get(cell, cell) for cell in stored)
        return kind, stored
    if isinstance(column, TextColumn):
        return _AFFINITIES.get(column.kind.type, "TEXT"), column.values(exact=False)
    cells = list(column.values())
    if Decimal in map(type, cells) and set(map(type, cells)) <= {Decimal, int, float, type(None)}:
        texts = [None if cell is None else f"{Decimal(str(cell)):f}" for cell in cells]
        return _decimal_type(filter(None, texts)), texts
    cells = list(map(_cell, cells))
    types = set(map(type, cells)) - {type(None)}
    if len(types) == 1:
        return _AFFINITIES.get(types.pop(), "TEXT"), cells
    return "NUMERIC" if types == {int, float} else "", cells


def holds_infinities(column: table.StoredColumn) -> bool:
    """Whether any infinities of a PostgreSQL column are numbers. Beside long decimals they are text."""
    if column.postgres_type != "numeric":
        return column.postgres_type in postgres_types.FLOATS
    finite = (cell for cell in column.cells() if cell not in (None, "NaN", *postgres_types.INFINITIES))
    return all(map(postgres_types.fits_a_double, finite))


def _cell(value: Any) -> Any:
    if isinstance(value, int):
        return int(value) if value in cell_types.INT64 else str(value)
    if value is None or isinstance(value, (str, float, bytes)):
        return value
    # A sheet has no dates without a time, and '2026-03-04 00:00:00' wouldn't equal '2026-03-04'.
    if isinstance(value, datetime.datetime):
        return str(value).removesuffix(" 00:00:00")
    # As text, a duration would add up by its first digits.
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    return float(value) if isinstance(value, Decimal) else as_text(value)


def _decimal_type(texts: Iterable[str]) -> str:
    return "NUMERIC" if all(map(postgres_types.fits_a_double, texts)) else _LONG_DECIMAL


def _type_of(column: table.StoredColumn) -> str:
    if column.empty_type is Decimal:
        return _decimal_type(filter(None, column.converted(postgres_types.to_sqlite)))
    # INTEGER would round the digits of a number past int64.
    if column.postgres_type == "uint8" and str in map(type, column.converted(postgres_types.to_sqlite)):
        return _LONG_DECIMAL
    if column.postgres_type == "duration":
        return "REAL"
    if column.postgres_type:
        return _AFFINITIES.get(column.empty_type, "TEXT")
    tags = column.tags()
    if column.declared_type and _keeps_values(column, tags):
        return column.declared_type
    return _TYPE_OF_TAG[tags.pop()] if len(tags) == 1 else ""


def _keeps_values(column: table.StoredColumn, tags: set[int]) -> bool:
    """Whether the affinity that SQLite gives the declared type leaves every cell as it is."""
    declared = column.declared_type.upper()
    is_real = False
    if "INT" not in declared:
        if re.search("CHAR|CLOB|TEXT", declared):
            return not tags & {table.INTEGER, table.REAL}
        if "BLOB" in declared:
            return True
        is_real = bool(re.search("REAL|FLOA|DOUB", declared))
    if is_real and table.INTEGER in tags:
        return False
    if not is_real and table.REAL in tags and any(map(float.is_integer, _cells_of(column, float))):
        return False
    if table.TEXT not in tags:
        return True
    numbers = filter(_NUMBER_TO_SQLITE.fullmatch, _cells_of(column, str))
    if declared.startswith(("NUMERIC", "DECIMAL")):
        # Decimals arrive as text. They must compare as numbers, and a double holds 15 digits.
        return all(map(_SHORT_DECIMAL.fullmatch, numbers))
    return not any(numbers)


def _cells_of(column: table.StoredColumn, kind: type) -> Iterator[Any]:
    return (cell for cell in column.cells() if type(cell) is kind)
