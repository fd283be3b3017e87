"""Puts the tables of several files beneath each other, by the names of their columns.

Types are decided once more over all rows, as they would be in one file. Only files that write numbers
differently are judged apart, since 1.234 may mean a thousand times more in one than in the other.
"""

import contextlib
import datetime
import itertools
from collections.abc import Collection, Iterable, Iterator, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from sluis.formats.parquet import ArrowColumn
from sluis.tables.cell_types import GAP, NAME_THE_MARK, Kind, Rules
from sluis.tables.cells import Packed
from sluis.tables.columns import Batch, Column, Table, TextColumn, batched, settle_text, settle_values
from sluis.tables.decoding import InputError, library

_BATCH_ROWS = 512
_FAMILIES = {int: "numbers", float: "numbers", Decimal: "numbers", str: "text", bool: "booleans"}
_TIMES = (datetime.datetime, datetime.timedelta)
_TEXT = frozenset({"text"})


class Piece(NamedTuple):
    """One file's table. It keeps no tallies, which for short files take many times the cells' memory."""

    path: str
    length: int
    reader: str  # "text", "sheet", "json" or "typed"
    rules: Rules | None
    marks: frozenset[str]  # the decimal marks that its cells prove
    cells: dict[Any, Any]  # by column: batches of text, a list of values, or a column
    families: dict[Any, frozenset[str]]  # by column, for text: what it clearly holds
    currencies: dict[Any, frozenset[str]]
    index_col: Sequence[Any]


def piece_of(path: str, table: Table) -> Piece:
    texts = [each for each in table.columns if isinstance(each, TextColumn)]
    cells: dict[Any, Any]
    rules: Rules | None
    if texts and len(texts) == len(table.columns):
        tallies = {each.name: each.tally for each in texts}
        reader, rules, cells = "text", texts[0].tally.rules, {each.name: each.batches for each in texts}
    elif origins := {each.name: each.origin for each in table.columns if each.origin}:
        tallies = {name: origin.tally for name, origin in origins.items()}
        rules, cells = (
            next(iter(origins.values())).rules,
            {name: each.cells for name, each in origins.items()},
        )
        reader = "sheet" if rules else "json"
    else:
        tallies, reader, rules, cells = {}, "typed", None, {each.name: each for each in table.columns}
    counted = {name: tally for name, tally in tallies.items() if rules and not tally.is_text}
    return Piece(
        path,
        _length(table),
        reader,
        rules,
        frozenset(filter(None, (tally.shown_mark() for tally in counted.values()))),
        cells,
        {each.name: _clear_family(each) for each in texts},
        {name: found for name, tally in counted.items() if (found := tally.currencies())},
        table.index_col,
    )


def _length(table: Table) -> int:
    if not table.columns:
        return table.length or 0
    first = table.columns[0]
    if isinstance(first, TextColumn):
        return sum(first.counts)
    return len(first.array) if isinstance(first, ArrowColumn) else sum(1 for _ in first.as_written())


def _clear_family(column: TextColumn) -> frozenset[str]:
    """Empty for codes and doubtful numbers, which other files' cells may yet explain."""
    if column.kind.type is str:
        return _TEXT if column.tally.has_only_words() else frozenset()
    return frozenset({_FAMILIES[column.kind.type]} if column.kind.type else ())


def check_names(first_path: str, first: Collection[Any], path: str, names: Collection[Any]) -> None:
    lacks, adds = [name for name in first if name not in names], [name for name in names if name not in first]
    if lacks or adds:
        differences = [f"{verb} {some[:20]}" for verb, some in (("lacks", lacks), ("adds", adds)) if some]
        raise InputError(
            f"the columns of {path!r} differ from those of {first_path!r}: it {' and '.join(differences)}. "
            "Narrow the glob, or pass union_by_name=True to leave such cells empty."
        )


def _check_families(name: Any, found: Iterable[tuple[str, frozenset[str]]]) -> None:
    seen: dict[frozenset[str], str] = {}
    for path, families in found:
        for other, other_path in seen.items() if families else ():
            if families.isdisjoint(other):
                is_dated = any("date" in family for family in families | other)
                raise InputError(
                    f"the column {name!r} holds {' and '.join(sorted(families))} in {path!r}, but "
                    f"{' and '.join(sorted(other))} in {other_path!r}. Narrow the glob, pass na_values= for "
                    f"words that mean missing, or give .df() {'parse_dates=' if is_dated else 'a dtype='} "
                    "for the column."
                )
        if families:
            seen.setdefault(families, path)


def stack(pieces: Sequence[Piece], untyped: Collection[Any] | None) -> Table:
    """The files may disagree on the types of the `untyped` columns, or with None on those of all."""
    names = list(dict.fromkeys(name for piece in pieces for name in piece.cells))
    groups = _groups(pieces)
    settled = {key: _settle(names, group) for key, group in _members(pieces, groups).items()}
    columns = []
    for at, name in enumerate(names):
        parts = _without_markers({key: each[at] for key, each in settled.items()})
        is_strict = untyped is not None and name not in untyped
        if is_strict:
            _check_families(name, ((piece.path, piece.families.get(name, frozenset())) for piece in pieces))
        columns.append(_joined(name, pieces, groups, parts, is_strict))
    index = pieces[0].index_col if pieces else ()
    is_shared = all(piece.index_col == index for piece in pieces)
    return Table(columns, sum(piece.length for piece in pieces), index if is_shared else ())


def _groups(pieces: Sequence[Piece]) -> list[Any]:
    """For each piece, what it shares with those that are judged with it."""
    dialects = [(piece.reader, piece.rules and piece.rules.separator) for piece in pieces]
    marks: dict[Any, set[str]] = {}
    for dialect, piece in zip(dialects, pieces, strict=True):
        marks.setdefault(dialect, set()).update(piece.marks)
    return [
        (dialect, piece.marks if len(marks[dialect]) > 1 else None)
        for dialect, piece in zip(dialects, pieces, strict=True)
    ]


def _members(pieces: Sequence[Piece], groups: Sequence[Any]) -> dict[Any, list[Piece]]:
    members: dict[Any, list[Piece]] = {}
    for key, piece in zip(groups, pieces, strict=True):
        members.setdefault(key, []).append(piece)
    return members


def _cells(name: Any, pieces: Iterable[Piece]) -> Iterator[Any]:
    for piece in pieces:
        cells = piece.cells.get(name)
        if cells is None:
            yield from itertools.repeat(None, piece.length)
        elif piece.reader == "text":
            yield from TextColumn.cells_in(cells)
        else:
            yield from cells.values() if piece.reader == "typed" else cells


def _settle(names: Sequence[Any], pieces: Sequence[Piece]) -> list[Column]:
    reader, rules = pieces[0].reader, pieces[0].rules
    if reader == "typed":
        return [_stacked_arrays(name, pieces) or Column(name, list(_cells(name, pieces))) for name in names]
    if reader != "text" or not rules:
        return settle_values(names, [list(_cells(name, pieces)) for name in names], rules)
    columns = [TextColumn(name, rules) for name in names]
    for column in columns:
        _add_cells(column, pieces)
    return settle_text(columns)


def _add_cells(column: TextColumn, pieces: Sequence[Piece]) -> None:
    """A long file's batches are taken as they are. Those of short files are joined, since each has a cost."""
    runs = itertools.groupby(pieces, lambda piece: piece.length > _BATCH_ROWS and column.name in piece.cells)
    for is_long, run in runs:
        batches: Iterable[Batch] = (
            (batch for piece in run for batch in piece.cells[column.name])
            if is_long
            else batched(_cells(column.name, run), _BATCH_ROWS)
        )
        for batch in batches:
            if isinstance(batch, Packed):
                column.add_packed(batch, bytes(batch).count(0))
            else:
                column.add(batch)


def _stacked_arrays(name: Any, pieces: Sequence[Piece]) -> Column | None:
    """None unless one Arrow type holds every value as it is."""
    columns = [piece.cells.get(name) for piece in pieces]
    if not all(column is None or isinstance(column, ArrowColumn) for column in columns):
        return None
    pa = library("pyarrow", "pyarrow", "reading Parquet")
    arrays = [
        column.array if column and column.array.null_count < piece.length else pa.nulls(piece.length)
        for column, piece in zip(columns, pieces, strict=True)
    ]
    kinds = {str(each.type).removeprefix("large_") for each in arrays} - {"null"}
    if not kinds:
        kind = next((column.array.type for column in columns if column), pa.null())
        return ArrowColumn(name, pa.chunked_array([pa.nulls(sum(map(len, arrays)), kind)]))
    # Arrow would round decimals to floats, and take text for bytes.
    if len({kind.startswith("decimal") for kind in kinds}) > 1 or len(kinds) > 1 and "binary" in kinds:
        return None
    with contextlib.suppress(pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError):
        tables = [pa.table([array], names=["cells"]) for array in arrays]
        return ArrowColumn(name, pa.concat_tables(tables, promote_options="permissive")[0])
    return None


def _without_markers(parts: dict[Any, Column]) -> dict[Any, Column]:
    """Where a group has only words such as N/A, another group's numbers prove that they mean missing."""
    marked = [key for key, part in parts.items() if len(parts) > 1 and _has_only_markers(part)]
    if not marked or not any(part.types() & {int, float, Decimal} for part in parts.values()):
        return parts
    emptied = {}
    for key in marked:
        name, gaps = parts[key].name, [None for _ in parts[key].as_written()]
        is_text = isinstance(parts[key], TextColumn)
        emptied[key] = _clean_text(name, gaps, Kind(None, frozenset())) if is_text else Column(name, gaps)
    return parts | emptied


def _has_only_markers(column: Column) -> bool:
    rules = column.tally.rules if isinstance(column, TextColumn) else column.origin and column.origin.rules
    if not rules or column.types() != {str}:
        return False
    return all(cell is None or cell.strip() in rules.markers for cell in column.values())


def _family(value: Any) -> str:
    zoned = "zoned " if getattr(value, "tzinfo", None) else ""
    # Arrow gives times in nanoseconds as pandas' subclasses.
    kind = next((each for each in _TIMES if isinstance(value, each)), type(value))
    return _FAMILIES.get(kind) or f"{zoned}{kind.__name__} values"


def _joined(
    name: Any, pieces: Sequence[Piece], groups: Sequence[Any], parts: dict[Any, Column], is_strict: bool
) -> Column:
    first = next(iter(parts.values()))
    if len(parts) == 1 and (isinstance(first, TextColumn | ArrowColumn) or not is_strict):
        return first
    texts = [part for part in parts.values() if isinstance(part, TextColumn)]
    types = {part.kind.type for part in texts} - {None}
    is_text = len(texts) == len(parts)
    # Digits in one group's file are codes too, if those in another's are.
    as_written = is_text and (str in types or bool in types and len(types) > 1)
    # A converter has to see currencies that differ, and a numeric dtype must not drop them.
    signs = {sign for piece in pieces for sign in piece.currencies.get(name, ())}
    as_written = as_written or not is_strict and len(signs) > 1
    remaining = {key: iter(_values(part, is_text, as_written)) for key, part in parts.items()}
    lists = [
        list(itertools.islice(remaining[key], piece.length))
        for key, piece in zip(groups, pieces, strict=True)
    ]
    if is_strict:
        families = [frozenset(_family(cell) for cell in cells if cell is not None) for cells in lists]
        _check_families(name, zip((piece.path for piece in pieces), families, strict=True))
    if len(parts) == 1:
        return first
    if is_strict and not as_written:
        found = (
            (each.path, frozenset(f"amounts in {sign}" for sign in each.currencies.get(name, ())))
            for each in pieces
        )
        _check_families(name, found)
    cells = itertools.chain.from_iterable(lists)
    doubt = next((part._doubt for part in parts.values() if part._doubt), None)
    if not is_text:
        unmarked = [part._doubt for part in texts if part._doubt and part._doubt.remedy == NAME_THE_MARK]
        column = Column(name, list(cells), unmarked[0] if unmarked else doubt)
        column.has_delimited_cells = bool(unmarked)
        return column
    kind = str if as_written else float if float in types else next(iter(types), None)
    return _clean_text(
        name, cells, Kind(kind, frozenset(), doubt, is_long=any(each.kind.is_long for each in texts))
    )


def _values(column: Column, is_text: bool, as_written: bool) -> Iterable[Any]:
    if as_written:
        pairs = zip(column.as_written(), column.values(), strict=True)
        return (None if value is None else cell for cell, value in pairs)
    return column.values(exact=is_text or not isinstance(column, TextColumn) or column.kind.is_long)


def _clean_text(name: Any, values: Iterable[Any], kind: Kind) -> Column:
    """The column as one file would have it, with numbers written plainly."""
    column = TextColumn(name, Rules())
    has_gaps = False
    for batch in batched(values, _BATCH_ROWS):
        column.store([None if each is None else str(each) for each in batch])
        has_gaps = has_gaps or any(each is None for each in batch)
    column.settle(kind._replace(missing=frozenset({GAP} if has_gaps else ())))
    return column
