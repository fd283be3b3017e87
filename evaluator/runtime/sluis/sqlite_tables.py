"""Turns an input into a table, with column types under which no value changes its meaning."""

import csv
import itertools
import json
import re
import sqlite3
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sluis import table
from sluis.bundle import Input

_BATCH_ROWS = 512
_MAX_PARAMETERS = 999
_INT64 = range(-(2**63), 2**63)
# No plus sign, leading zero or bare exponent: +31, 007 and 12E3 are codes.
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_REAL = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+(?:[eE][-+]?[0-9]{1,3})?|[eE][-+][0-9]{1,3})?")
_SHORT_DECIMAL = re.compile(r"-?(?=[0-9.]{1,15}\Z)(?:0|[1-9][0-9]*)(?:\.[0-9]+)?")
_NUMBER_TO_SQLITE = re.compile(r"\s*[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?\s*")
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
    if source.format == "table":
        return distinct_to_sqlite(column.name for column in table.load(source.path))
    if source.format in ("json", "jsonl"):
        return distinct_to_sqlite(_keys(source.rows()))
    return distinct_to_sqlite(next(_delimited_lines(source), []))


def load(db: sqlite3.Connection, name: str, source: Input) -> None:
    read = {"table": _from_sql_result, "json": _from_json, "jsonl": _from_json}.get(source.format, _from_text)
    usual_limit = csv.field_size_limit(sys.maxsize)
    db.execute("SAVEPOINT loading")
    try:
        names, types, rows = read(source)
        # A table needs a column, even if it is empty.
        columns = zip(distinct_to_sqlite(names or ["value"]), types or [""], strict=True)
        listed = ", ".join(f"{quoted(column)} {kind and quoted(kind)}" for column, kind in columns)
        db.execute(f"CREATE TABLE main.{quoted(name)} ({listed})")
        _insert(db, f"INSERT INTO main.{quoted(name)} VALUES ", len(names) or 1, rows)
    except Exception:
        if db.in_transaction:
            db.execute("ROLLBACK TO loading")
        raise
    finally:
        csv.field_size_limit(usual_limit)
        if db.in_transaction:
            db.execute("RELEASE loading")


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
    return _Contents([column.name for column in columns], list(map(_type_of, columns)), table.tuples(columns))


def _type_of(column: table.Column) -> str:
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
    columns = [[_json_cell(row.get(name)) for row in rows] for name in names]
    types = [_json_type(set(map(type, column)) - {type(None)}) for column in columns]
    return _Contents(names, types, zip(*columns, strict=True) if names else [[None]] * len(rows))


def _json_cell(value: Any) -> Any:
    if isinstance(value, (dict, list)):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    if isinstance(value, int):
        return int(value) if value in _INT64 else str(value)
    return value


def _json_type(kinds: set[type]) -> str:
    if kinds == {int, float}:
        return "NUMERIC"
    return {int: "INTEGER", float: "REAL", str: "TEXT"}[kinds.pop()] if len(kinds) == 1 else ""


def _delimited_lines(source: Input) -> Iterator[list[str]]:
    with open(source.path, encoding=source.charset, newline="") as file:
        first = file.readline().removeprefix("\ufeff")
        yield from filter(None, csv.reader(itertools.chain([first], file), delimiter=source.delimiter))


def _column_batches(source: Input) -> Iterator[list[tuple[str, ...]]]:
    lines = _delimited_lines(source)
    width = len(next(lines, []))
    while batch := list(itertools.islice(lines, _BATCH_ROWS)):
        if (longest := max(map(len, batch))) > width:
            raise ValueError(f"a row has {longest} cells, but the header names {width}")
        columns = list(itertools.zip_longest(*batch, fillvalue=""))
        yield columns + [("",) * len(batch)] * (width - longest)


def _from_text(source: Input) -> _Contents:
    """Read twice, a batch at a time: first for the types, then for the values."""
    names = next(_delimited_lines(source), [])
    possible = [{"INTEGER", "REAL", "EMPTY"} for _ in names]
    for batch in _column_batches(source):
        for kinds, cells in zip(possible, batch, strict=True):
            if kinds:
                _rule_out(kinds, list(filter(None, cells)))
    types = ["TEXT" if not kinds or "EMPTY" in kinds else min(kinds) for kinds in possible]
    return _Contents(names, types, itertools.chain.from_iterable(_typed_batches(source, types)))


def _rule_out(kinds: set[str], cells: list[str]) -> None:
    if not cells:
        return
    kinds.discard("EMPTY")
    if not _all_match(_INTEGER, cells):
        kinds.discard("INTEGER")
    elif max(map(len, cells)) <= 15:
        return
    elif not all(int(cell) in _INT64 for cell in cells):
        kinds.discard("INTEGER")
    if not _all_match(_REAL, cells):
        kinds.discard("REAL")


def _all_match(pattern: re.Pattern[str], cells: list[str]) -> bool:
    """In one match, which is several times quicker than one for each cell."""
    text = ",".join(cells) + ","
    return text.count(",") == len(cells) and bool(re.fullmatch(f"(?:(?:{pattern.pattern}),)*", text))


def _typed_batches(source: Input, types: list[str]) -> Iterator[Iterable[Sequence[Any]]]:
    # SQLite converts integers itself, but may round a real differently.
    converters = [float if kind == "REAL" else str for kind in types]
    for batch in _column_batches(source):
        columns = [
            [convert(cell) if cell else None for cell in cells] if convert is float or "" in cells else cells
            for convert, cells in zip(converters, batch, strict=True)
        ]
        yield zip(*columns, strict=True)
