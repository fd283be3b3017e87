"""Finds the table in the rows of delimited text or a sheet, and gives its columns."""

import collections
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

from sluis.base.names import distinct
from sluis.formats import footers, headers
from sluis.tables.cell_types import Rules
from sluis.tables.cells import Block, unpack
from sluis.tables.columns import Column, Table
from sluis.tables.decoding import InputError, warn

_BATCH_ROWS = 512
# Rows that follow a shorter block are read one by one for a while, since each block has a cost of its own.
_WORTHWHILE_ROWS = 128

Row = list[Any]


class Placing(NamedTuple):
    """What the caller says about where the table is. The names are those of pandas."""

    skiprows: int | None = None
    header: Any = "infer"
    names: Sequence[Any] | None = None
    skipfooter: int | None = None
    nrows: int | None = None


class Grid(Protocol):
    """Rows of cells, from the first one after `skiprows`."""

    # "line" or "row", and whether an empty column without a name keeps its place between others.
    unit: str
    keeps_inner_gaps: bool
    rules: Rules

    def rows(self) -> Iterator[Row]: ...
    def texts(self, row: Row) -> Sequence[str]: ...
    def lines_above(self, index: int) -> int: ...
    def add(self, cells: Sequence[Sequence[Any]]) -> None: ...
    def drop(self, end: int) -> None: ...
    def columns(self, labels: Sequence[Any]) -> list[Column]: ...


@runtime_checkable
class BlockGrid(Protocol):
    """A grid that can also give its regular rows in bulk."""

    def take_block(self, header: Sequence[str]) -> Block | None:
        """The rows that rows() would give next, up to the first that needs a closer look."""

    def add_block(self, block: Block) -> None: ...


def read(name: str, grid: Grid, placing: Placing) -> Table:
    body: _Body | None = None
    rows = _without_last(grid.rows(), placing.skipfooter) if placing.skipfooter else grid.rows()
    batches = _batches(_parts(rows, lambda: body.take_block() if body else None))
    first, is_last = next(batches)
    assert isinstance(first, list)
    labels, start = _header(name, grid, [grid.texts(row) for row in first[: headers.SAMPLE_ROWS]], placing)
    body = _Body(name, grid, labels, start, placing)
    for batch, is_last in itertools.chain([(first[start:], is_last)], batches):  # noqa: B020
        if isinstance(batch, Block):
            body.add_block(batch)
        elif not body.add(batch, is_last):
            break
    columns = body.finish()
    if placing.header is not None and placing.names is None:
        columns, labels = _without_unused(columns, labels, grid.keeps_inner_gaps)
    for column, label in zip(columns, _names(labels) if placing.names is None else labels, strict=True):
        column.name = label
    return Table(columns)


def _without_last(rows: Iterator[Row], count: int) -> Iterator[Row]:
    held = collections.deque(itertools.islice(rows, count))
    for row in rows:
        held.append(row)
        yield held.popleft()


def _parts(rows: Iterator[Row], take_block: Callable[[], Block | None]) -> Iterator[list[Row] | Block]:
    """An error comes after the rows above it, for `nrows`."""
    while True:
        wanted = _BATCH_ROWS
        while block := take_block():
            wanted = 1 if len(block) >= _WORTHWHILE_ROWS else _BATCH_ROWS
            yield block
        part: list[Row] = []
        try:
            part.extend(itertools.islice(rows, wanted))
        except (InputError, UnicodeError):
            yield part
            raise
        yield part
        if len(part) < wanted:
            return


def _batches(parts: Iterator[list[Row] | Block]) -> Iterator[tuple[list[Row] | Block, bool]]:
    """Holds back the last rows, so that the last batch has the table's foot whole."""
    held = collections.deque[list[Row] | Block]()
    count, is_short = 0, True
    try:
        for part in parts:
            held.append(part)
            count += len(part)
            while count - len(held[0]) >= footers.END_ROWS:
                count, is_short = count - len(held[0]), False
                yield held.popleft(), False
    except (InputError, UnicodeError):
        if count > 1:
            yield from ((part, False) for part in held)
        raise
    first = held.popleft()
    tail = _pop_rows(first, len(first) if is_short else len(first) - (count - footers.END_ROWS))
    if first:
        yield first, False
    yield tail + [row for part in held for row in _pop_rows(part, len(part))], True


def _pop_rows(part: list[Row] | Block, count: int) -> list[Row]:
    if isinstance(part, Block):
        return part.pop_rows(count)
    rows = part[len(part) - count :]
    del part[len(part) - count :]
    return rows


def _header(name: str, grid: Grid, sample: headers.Rows, placing: Placing) -> tuple[list[Any], int]:
    """The labels, and the index of the first row of data."""
    lines = [at for at, row in enumerate(sample) if row]
    given = list(placing.names) if placing.names is not None else None
    if placing.header is None or given is not None and placing.header == "infer":
        return given or list(range(max(map(len, sample), default=0))), 0
    if placing.header == "infer":
        found = headers.find(sample, placing.skiprows is None, placing.nrows)
        if found.problem:
            raise InputError(found.problem.format(**_places(grid, sample, found.row)))
        if found.has_notes:
            skip = grid.lines_above(found.row)
            warn(
                f"the input {name!r} has its header on {grid.unit} {skip + 1}, and the notes above were left "
                f"out. skiprows={skip} confirms that."
            )
        chosen = [found.row] if found.row < len(sample) else []
    else:
        wanted = [placing.header] if isinstance(placing.header, int) else list(placing.header)
        if lines and max(wanted) >= len(lines):
            raise InputError(f"header={placing.header} is too far down. Pass skiprows= to get there.")
        chosen = [lines[at] for at in wanted if lines]
    levels = [[cell.replace("\ufeff", "").strip() for cell in sample[at]] for at in chosen] or [[]]
    return given or (levels[0] if len(levels) == 1 else _stacked(levels)), max(chosen, default=-1) + 1


def _places(grid: Grid, sample: headers.Rows, row: int) -> dict[str, object]:
    """What a message needs to name the row, and the one above, in the terms of each option."""
    above = max((at for at in range(row) if not headers.is_empty(sample[at])), default=row)
    skip, skip_above = grid.lines_above(row), grid.lines_above(above)
    return {
        **{"skip": skip, "line": f"{grid.unit} {skip + 1}", "row": sum(map(bool, sample[:row]))},
        **{"skip_above": skip_above, "above": f"{grid.unit} {skip_above + 1}"},
        "row_above": sum(map(bool, sample[:above])),
    }


def _stacked(levels: list[list[str]]) -> list[Any]:
    """A group's name stands once, above its first column."""
    labels: list[tuple[str, ...]] = []
    for own in itertools.zip_longest(*levels, fillvalue=""):
        inherited = next((depth for depth, cell in enumerate(own) if cell), 0) if labels else 0
        labels.append((*labels[-1][:inherited], *own[inherited:]) if inherited else own)
    return list(labels)


def _without_unused(
    columns: list[Column], labels: list[Any], keeps_inner: bool
) -> tuple[list[Column], list[Any]]:
    used = [at for at, label in enumerate(labels) if any(label) or not _is_blank(columns[at].as_written())]
    kept = range(used[0], used[-1] + 1) if used and keeps_inner else used
    return [columns[at] for at in kept], [labels[at] for at in kept]


def _is_blank(cells: Iterable[Any]) -> bool:
    return all(cell is None or isinstance(cell, str) and not cell.strip() for cell in cells)


def _names(labels: list[Any]) -> Sequence[Any]:
    """A column with no name is called as pandas would."""
    if all(isinstance(label, str) for label in labels):
        return distinct([label or f"Unnamed: {at}" for at, label in enumerate(labels)])
    if all(isinstance(label, int) for label in labels):
        return labels
    leaves = distinct(["\0".join(label) for label in labels])
    return [tuple(leaf.split("\0")) for leaf in leaves]


class _Body:
    """The rows beneath the header, each made as wide as it."""

    def __init__(self, name: str, grid: Grid, labels: list[Any], start: int, placing: Placing) -> None:
        self._name, self._grid, self._labels, self._index = name, grid, labels, start
        self._room = placing.nrows
        self._judges_foot = placing.skipfooter is None
        self._header_cells = [str(label) for label in labels] if len(labels) > 1 else None
        # The first and the last rows by position, among which a total is looked for.
        self._ends: dict[int, Row] = {}
        self._count, self._is_whole = 0, False
        is_open_ended = placing.nrows is None and not placing.skipfooter
        self._blocks = grid if is_open_ended and labels and isinstance(grid, BlockGrid) else None

    def take_block(self) -> Block | None:
        # The first row of data has to come as a row, for it may be a total.
        if not (self._blocks and self._count):
            return None
        return self._blocks.take_block(self._header_cells or [""])

    def add_block(self, block: Block) -> None:
        assert self._blocks
        self._index += len(block)
        self._count += len(block)
        if self._grid.rules.na_values is None:
            self._blocks.add_block(block)
        else:
            self._add_cells(unpack(column).split("\0") for column in block.columns)

    def _add_cells(self, columns: Iterable[Sequence[Any]]) -> None:
        self._grid.add(list(map(self._grid.rules.blank, self._labels, itertools.count(), columns)))

    def add(self, batch: list[Row], is_last: bool) -> bool:
        """Gives whether more rows are wanted."""
        notes = self._notes(batch) if is_last and self._judges_foot else 0
        rows = batch[: len(batch) - notes]
        fitted = (
            rows[: self._room]
            if self._are_regular(rows)
            else list(itertools.islice(self._fit(rows), self._room))
        )
        self._index += len(batch)
        if self._room is not None:
            self._room -= len(fitted)
        if is_last and self._judges_foot and self._room != 0 and fitted:
            if not all(map(_is_blank, batch[len(rows) :])):
                footers.warn_of_notes(self._name)
            self._is_whole = True
        if is_last or not self._count:
            self._ends.update(enumerate(fitted, self._count))
        # The first and the last row are batches of their own, so that a total can be taken off again.
        cuts = sorted({0, int(not self._count), len(fitted) - self._is_whole, len(fitted)})
        self._count += len(fitted)
        for start, end in itertools.pairwise(cuts):
            if part := fitted[start:end]:
                self._add_cells(zip(*part, strict=True))
        return self._room != 0

    def _notes(self, batch: list[Row]) -> int:
        return footers.count_notes(
            self._labels, [self._grid.texts(row) for row in batch[-footers.NOTE_ROWS :]]
        )

    def _are_regular(self, rows: list[Row]) -> bool:
        """True of nearly every batch of delimited text, and quick to tell."""
        if set(map(len, rows)) != {len(self._labels)} or not self._labels or self._header_cells in rows:
            return False
        firsts = [row[0] for row in rows]
        return set(map(type, firsts)) == {str} and all(map(str.strip, firsts))

    def _fit(self, rows: list[Row]) -> Iterator[Row]:
        width = len(self._labels)
        for index, row in enumerate(rows, self._index):
            # Between separators, a line of nothing is empty. In a file of one column, "" is a cell.
            is_cell = len(row) == width == 1 and self._grid.keeps_inner_gaps and row[0] == ""
            if _is_blank(row) and not is_cell or row == self._header_cells:
                continue
            if not _is_blank(row[width:]):
                raise InputError(
                    f"{self._grid.unit} {self._grid.lines_above(index) + 1} has {len(row)} cells, but the "
                    f"header names {width}. Pass sep= if the separator is another, sep='\\n' if each line is "
                    "one cell, skiprows= if the header is further down, or names= to name every column."
                )
            yield row[:width] + [None] * (width - len(row))

    def finish(self) -> list[Column]:
        columns = self._grid.columns(self._labels)
        if not self._is_whole or self._count < 2:
            return columns
        ends = {at: self._grid.texts(row) for at, row in self._ends.items()}
        if (end := footers.find_total(self._name, columns, ends)) is None:
            return columns
        self._grid.drop(end)
        return self._grid.columns(self._labels)
