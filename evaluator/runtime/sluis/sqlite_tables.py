"""Turns an input into a table, with column types under which no value changes its meaning."""

import contextlib
import datetime
import decimal
import itertools
import json
import re
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sluis import cell_types, delimited, postgres_types, table
from sluis.bundle import Input

_MAX_PARAMETERS = 999
_SHORT_DECIMAL = re.compile(r"-?(?=[0-9.]{1,15}\Z)(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")
_NUMBER_TO_SQLITE = re.compile(r"\s*[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?\s*")
# Text that compares as a number, for decimals that a double would round.
_LONG_DECIMAL = "long decimal"
_TYPE_OF_TAG = {table.INTEGER: "INTEGER", table.REAL: "REAL", table.TEXT: "TEXT", table.BLOB: "BLOB"}


class _Contents(NamedTuple):
    names: list[str]
    types: list[str]
    rows: Iterable[Sequence[Any]]


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def folded(name: str) -> bytes:
    """SQLite ignores the case of ASCII letters alone."""
    return name.encode(errors="replace").lower()


def distinct_to_sqlite(names: Iterable[str]) -> list[str]:
    """Numbers the names that differ only in case, or not at all: id, ID_2."""
    wanted = [name.encode(errors="replace").decode().replace("\0", "") for name in names]
    reserved, taken, given = set(map(folded, wanted)), set(), []
    for name in wanted:
        if folded(name) in taken:
            numbered = (f"{name}_{number}" for number in itertools.count(2))
            name = next(each for each in numbered if folded(each) not in reserved)
        taken.add(folded(name))
        reserved.add(folded(name))
        given.append(name)
    return given


def column_names(source: Input) -> list[str]:
    reader = source.reader()
    if reader == "table":
        return distinct_to_sqlite(column.name for column in table.load(source.path))
    if reader == "json":
        return distinct_to_sqlite(_keys(source.rows()))
    return distinct_to_sqlite(
        source.layout(warn=False).names if reader == "delimited" else source.columns()[0]
    )


def load(db: sqlite3.Connection, name: str, source: Input) -> None:
    readers = {"table": _from_sql_result, "json": _from_json, "delimited": _from_text}
    read = readers.get(source.reader(), _from_columns)
    db.execute("SAVEPOINT loading")
    try:
        names, types, rows = read(source)
        # A table needs a column, even if it is empty.
        columns = zip(distinct_to_sqlite(names or ["value"]), types or [""], strict=True)
        listed = ", ".join(f"{quoted(column)} {_type_clause(db, kind)}" for column, kind in columns)
        db.execute(f"CREATE TABLE main.{quoted(name)} ({listed})")
        _insert(db, f"INSERT INTO main.{quoted(name)} VALUES ", len(names) or 1, rows)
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


def _from_sql_result(source: Input) -> _Contents:
    columns = table.load(source.path)
    return _Contents(
        [column.name for column in columns],
        list(map(_type_of, columns)),
        table.tuples(columns, postgres_types.to_sqlite),
    )


def _type_of(column: table.Column) -> str:
    if column.postgres_type == "numeric":
        fits = all(map(postgres_types.fits_a_double, _cells_of(column, str)))
        return "NUMERIC" if fits else _LONG_DECIMAL
    if column.postgres_type:
        return postgres_types.sqlite_type(column.postgres_type)
    tags = {tag for tag in _TYPE_OF_TAG if any(tag in chunk.tags for chunk in column.chunks)}
    if column.declared_type and _keeps_values(column, tags):
        return column.declared_type
    return _TYPE_OF_TAG[tags.pop()] if len(tags) == 1 else ""


def _keeps_values(column: table.Column, tags: set[int]) -> bool:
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


def _cells_of(column: table.Column, kind: type) -> Iterator[Any]:
    return (cell for cell in column.cells() if type(cell) is kind)


def _keys(rows: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(itertools.chain.from_iterable(rows)))


def _from_json(source: Input) -> _Contents:
    rows = source.rows()
    names = _keys(rows)
    if not names:
        return _Contents([], [], [[None]] * len(rows))
    return _from_values(names, ([row.get(name) for row in rows] for name in names))


def _from_columns(source: Input) -> _Contents:
    return _from_values(*source.columns())


def _from_values(names: list[str], values: Iterable[list[Any]]) -> _Contents:
    columns = [list(map(_json_cell, column)) for column in values]
    types = [_json_type(set(map(type, column)) - {type(None)}) for column in columns]
    return _Contents(names, types, zip(*columns, strict=True))


def _json_cell(value: Any) -> Any:
    if isinstance(value, (dict, list)):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
    if isinstance(value, int):
        return int(value) if value in cell_types.INT64 else str(value)
    if value is None or isinstance(value, (str, float, bytes)):
        return value
    if isinstance(value, decimal.Decimal) and _SHORT_DECIMAL.fullmatch(str(value)):
        return float(value)
    # A sheet has no dates without a time, and '2026-03-04 00:00:00' wouldn't equal '2026-03-04'.
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime.datetime) else str(value)


def _json_type(kinds: set[type]) -> str:
    if kinds == {int, float}:
        return "NUMERIC"
    return {int: "INTEGER", float: "REAL", str: "TEXT", bytes: "BLOB"}[kinds.pop()] if len(kinds) == 1 else ""


def _from_text(source: Input) -> _Contents:
    """Read twice, a batch at a time: first for the types, then for the values."""
    layout = source.layout()
    kinds = delimited.column_kinds(layout)
    affinities = {cell_types.BOOLEAN: "INTEGER", cell_types.EMPTY: "TEXT"}
    batches = (
        zip(*map(cell_types.Kind.values, kinds, batch), strict=True)
        for batch in delimited.column_batches(layout)
    )
    types = [affinities.get(kind.type, kind.type) for kind in kinds]
    return _Contents(layout.names, types, itertools.chain.from_iterable(batches))
