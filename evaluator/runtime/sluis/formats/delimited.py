"""Reads CSV, TSV and the like, with the csv module. Needs no pandas.

In a long file, the module sees only the first rows and the irregular ones. The rest are split in bulk.
"""

import csv
import itertools
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

from sluis.formats import aligned, grid, headers
from sluis.tables import numerals
from sluis.tables.cell_types import Rules
from sluis.tables.cells import Block, RowSplitter
from sluis.tables.columns import Column, Table, TextColumn, settle_text
from sluis.tables.decoding import InputError

DIALECT = ("sep", "quoting", "quotechar", "doublequote", "escapechar", "skipinitialspace")
_SEPARATORS = ",;\t|"
_SAMPLE_CHARACTERS = 1 << 16
# A block stays within the processor's cache, unless a wide table needs more to get enough rows.
_BLOCK_CHARACTERS, _BLOCK_CELLS, _LEAST_BLOCK_ROWS = 1 << 18, 1 << 16, 512

TextOpener = Callable[[], IO[str]]


class _StrayQuote(InputError):
    pass


class Text:
    """A file whose separator is known. It is a grid.Grid and a grid.BlockGrid."""

    unit, keeps_inner_gaps = "line", True

    def __init__(self, opener: TextOpener, usual: str, skiprows: int | None, dialect: dict[str, Any]) -> None:
        self._opener, self._columns = opener, list[TextColumn]()
        with opener() as file:
            stated = re.fullmatch(r'"?sep=(.)"?[,;\t ]*\s*', first := file.readline(), re.IGNORECASE)
            self.skipped = int(bool(stated)) if skiprows is None else skiprows
            lines = _sample(itertools.islice(itertools.chain([first], file), self.skipped, None))
        self.dialect = dict(dialect)
        self.separator = self.dialect.pop("sep", None) or (
            stated[1] if stated else _find_separator(lines, usual)
        )
        self.dialect.setdefault("skipinitialspace", _is_spaced(lines, self.separator))
        self.rules = Rules(self.separator)
        is_split = (
            stated or dialect.get("sep") or sum(self.separator in line for line in lines) * 2 > len(lines)
        )
        self._unsplit = [] if is_split else lines
        # What rows() reads. The splitter holds lines that come before the rest of the file.
        self._file: IO[str]
        self._splitter: RowSplitter | None = None
        self._index = 0

    def _reader(self, lines: Iterator[str], strict: bool) -> Any:
        # No text has this character, so each line is one cell.
        delimiter = "\uffff" if self.separator == "\n" else self.separator
        return csv.reader(
            itertools.islice(lines, self.skipped, None), delimiter=delimiter, strict=strict, **self.dialect
        )

    def rows(self, strict: bool = True) -> Iterator[list[str]]:
        with self._opener() as file:
            self._file, self._splitter, self._index = file, None, 0
            reader, done = self._reader(self._lines(), strict), 0
            try:
                for row in reader:
                    if reader.line_num > done + 1 and "quoting" not in self.dialect and self._holds_rows(row):
                        raise csv.Error(
                            "a quoted cell takes in lines that look like rows; quoting=0 confirms it"
                        )
                    done = reader.line_num
                    self._index += 1
                    yield row
            except csv.Error as error:
                problem = f"the row at line {self.lines_above(self._index) + 1} is malformed: {error}."
                raise _StrayQuote(
                    f"{problem} If quotation marks in this file are ordinary text, pass quoting=3. If a "
                    "backslash escapes them, pass escapechar='\\\\'."
                ) from None

    def _lines(self) -> Iterator[str]:
        while True:
            if self._splitter and not self._splitter.is_empty():
                yield self._splitter.take_line()
            elif line := self._file.readline():
                yield line
            else:
                return

    def take_block(self, header: Sequence[str]) -> Block | None:
        self._splitter = self._splitter or _splitter_for(self.separator, self.dialect, header)
        if not self._splitter:
            return None
        most_rows = max(_BLOCK_CELLS // len(header), _LEAST_BLOCK_ROWS)
        if self._splitter.is_empty():
            size = max(_BLOCK_CHARACTERS, 4 * most_rows * len(header))
            self._splitter.fill(self._file.read(size), self._file.readline())
        block = self._splitter.take_block(most_rows)
        self._index += len(block or ())
        return block

    def add_block(self, block: Block) -> None:
        for column, cells in zip(self._columns, block.columns, strict=True):
            column.add_packed(cells, len(block))

    def _holds_rows(self, row: list[str]) -> bool:
        """Whether two stray quotation marks have made one row of several."""
        cells = (cell if "\n" in cell or "\r" in cell else cell.replace(self.separator, " ") for cell in row)
        lines = [line.split(self.separator) for line in self.separator.join(cells).splitlines()]
        if len(row) < 2 or any(len(line) != len(lines[0]) for line in lines) or len(lines[0]) < len(row):
            return False
        # An address has commas and line breaks of its own, but no tabs, and no id in front of each line.
        pairs = zip(*([numerals.class_of(cell) for cell in line] for line in lines), strict=True)
        return self.separator == "\t" or any(each[0] and len(set(each)) == 1 for each in pairs)

    def texts(self, row: list[Any]) -> Sequence[str]:
        return [cell or "" for cell in row]

    def lines_above(self, index: int) -> int:
        with self._opener() as file:
            reader = self._reader(file, strict=False)
            next(itertools.islice(reader, index, index), None)
            return self.skipped + int(reader.line_num)

    def add(self, cells: Sequence[Sequence[Any]]) -> None:
        self._columns = self._columns or [TextColumn(None, self.rules) for _ in cells]
        for column, batch in zip(self._columns, cells, strict=True):
            column.add(batch)

    def drop(self, end: int) -> None:
        for column in self._columns:
            column.drop_batch(end)

    def columns(self, labels: Sequence[Any]) -> list[Column]:
        columns = self._columns or [TextColumn(None, self.rules) for _ in labels]
        for column, label in zip(columns, labels, strict=True):
            column.name = label
        return settle_text(columns)

    def refuse_aligned(self) -> None:
        """Raises InputError if no separator was found, and spaces seem to be one."""
        if self._unsplit:
            aligned.refuse(self._unsplit)

    def read(self, name: str, placing: grid.Placing, rules: Rules) -> Table:
        self.rules = rules._replace(separator=self.separator)
        usual_limit = csv.field_size_limit(sys.maxsize)
        try:
            return grid.read(name, self, placing)
        except _StrayQuote as error:
            if self.separator != "\t" or "quoting" in self.dialect:
                raise InputError(*error.args) from None
            # TSV proper has no quoting. Every row must then still fit the header.
            self.dialect["quoting"], self._columns = csv.QUOTE_NONE, []
            return grid.read(name, self, placing)
        finally:
            csv.field_size_limit(usual_limit)


def _splitter_for(separator: str, dialect: dict[str, Any], header: Sequence[str]) -> RowSplitter | None:
    """None for a dialect that only the csv module knows."""
    usual = {"quotechar": '"', "doublequote": True, "escapechar": None}
    quoting = dialect.get("quoting", csv.QUOTE_MINIMAL)
    if (
        not separator.isascii()
        or separator in '\0\r\n "'
        or quoting not in (csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONE)
        or any(dialect.get(name, value) != value for name, value in usual.items())
    ):
        return None
    return RowSplitter(separator, quoting != csv.QUOTE_NONE, bool(dialect["skipinitialspace"]), header)


def _sample(lines: Iterator[str]) -> list[str]:
    sample, size = [], 0
    try:
        for line in itertools.islice(lines, headers.SAMPLE_ROWS):
            sample.append(line[:_SAMPLE_CHARACTERS])
            if (size := size + len(line)) > _SAMPLE_CHARACTERS and len(sample) > 2:
                break
    except UnicodeError:
        # The parser says so, if it gets this far.
        pass
    return sample


def _is_spaced(lines: list[str], separator: str) -> bool:
    """Typed by hand, with a space after every separator."""
    text = "".join(lines)
    return separator != "\t" and 0 < text.count(separator + " ") == text.count(separator)


def _find_separator(lines: list[str], usual: str) -> str:
    text = "".join(lines)
    others = [each for each in _SEPARATORS if each != usual and each in text]
    return max([usual, *others], key=lambda each: _fit(lines, each, usual)) if others else usual


def _fit(lines: list[str], separator: str, usual: str) -> tuple[float, ...]:
    """Higher if more rows are as wide as the header, then if fewer cells hold another separator."""
    rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=separator != "\t"))
    table = [row for row in rows[headers.find(rows).row :] if not headers.is_empty(row)]
    if not table or len(table[0]) < 2:
        return (0, separator == usual)
    width = len(table[0])
    nearly = sum(1 for row in table if 1 < len(row) != width and headers.is_empty(row[width:]))
    fitting = sum(len(row) == width for row in table) + nearly / 2
    cells = [cell for row in table[:12] for cell in row]
    holds_another = re.compile(f"[{_SEPARATORS.replace(separator, '')}]").search
    unsplit = sum(1 for cell in cells if holds_another(cell) and numerals.class_of(cell) != "number")
    return (fitting / len(table) - unsplit / len(cells) / 2, separator == usual)
