"""Reads one sheet of a workbook, with python-calamine or, for what that can't tell, with openpyxl."""

import datetime
import importlib.util
import itertools
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import IO, Any

from sluis.formats import grid, headers
from sluis.formats.workbook_markup import Markup, Merge
from sluis.tables import numerals
from sluis.tables.cell_types import Rules
from sluis.tables.columns import Column, Table, settle_values
from sluis.tables.decoding import InputError, library

_LARGEST_EXACT_FLOAT = 2**53

# For each sheet, a function that gives its rows and, if the library knows them, its merged ranges.
Sheets = dict[str, Callable[[], tuple[Iterator[list[Any]], list[Merge]]]]


def read(
    name: str,
    file: IO[bytes],
    format: str,
    placing: grid.Placing,
    rules: Rules,
    sheet_name: str | int | None = None,
    formulas: bool = False,
) -> Table:
    if not isinstance(placing.skiprows or 0, int):
        raise InputError("for a sheet, skiprows= is a count of rows. header=[0, 1] reads two header rows.")
    try:
        markup = Markup(file, format)
        has_calamine = importlib.util.find_spec("python_calamine") is not None
        by_openpyxl = format == "xlsx" and (formulas or not has_calamine)
        sheets = _by_openpyxl(file, formulas) if by_openpyxl else _by_calamine(file, format)
        title = _choose(sheets, sheet_name)
        merges, has_codes = markup.inspect(name, title, formulas)
        if has_codes and not by_openpyxl:
            sheets = _by_openpyxl(file, formulas)
        rows, known_merges = sheets[title]()
        sheet = _Sheet(_unmerged(rows, merges or known_merges), placing.skiprows or 0, rules)
        return grid.read(name, sheet, placing)
    except (InputError, MemoryError, Warning):
        raise
    except Exception as error:
        remedy = "" if format != "xlsx" or importlib.util.find_spec("python_calamine") else _INSTALL_CALAMINE
        raise InputError(f"the input can't be read as a workbook: {error or repr(error)}.{remedy}") from None


_INSTALL_CALAMINE = " The package python-calamine reads more workbooks, but this evaluator lacks it."


def _by_calamine(file: IO[bytes], format: str) -> Sheets:
    calamine = library("python_calamine", "python-calamine", f"reading {format}")
    file.seek(0)
    book = calamine.CalamineWorkbook.from_filelike(file)
    last: dict[str, Any] = {}

    def load(title: str) -> tuple[Iterator[list[Any]], list[Merge]]:
        if title not in last:
            last.clear()
            last[title] = book.get_sheet_by_name(title)
        sheet = last[title]
        margin = [None] * (sheet.start or (0, 0))[1]
        rows = (margin + list(map(_plain, row)) for row in (sheet.iter_rows() if sheet.start else ()))
        return rows, [(*start, *end) for start, end in sheet.merged_cell_ranges or ()]

    titles = [each.name for each in book.sheets_metadata if each.typ == calamine.SheetTypeEnum.WorkSheet]
    return {title: lambda title=title: load(title) for title in titles}  # type: ignore[misc]


def _by_openpyxl(file: IO[bytes], formulas: bool) -> Sheets:
    openpyxl = library("openpyxl", "openpyxl" if formulas else "python-calamine or openpyxl", "reading xlsx")
    warnings.filterwarnings("ignore", "(?i).*(extension|default style|header or footer)", module="openpyxl")
    book = openpyxl.load_workbook(file, read_only=True, data_only=not formulas, keep_links=False)

    def load(sheet: Any) -> tuple[Iterator[list[Any]], list[Merge]]:
        # Some programs state too small a size, and openpyxl would stop there.
        sheet.reset_dimensions()
        width = max(map(len, sheet.values), default=0)
        return (list(map(_shown, row)) for row in sheet.iter_rows(max_col=width or 1)), []

    if not book.worksheets:
        raise ValueError("it has no sheet that openpyxl knows")
    return {sheet.title: lambda sheet=sheet: load(sheet) for sheet in book.worksheets}  # type: ignore[misc]


def _shown(cell: Any) -> Any:
    value = None if cell.data_type == "e" else _plain(getattr(cell.value, "text", cell.value))
    if isinstance(value, str):
        return re.sub("_x(00[0-9A-Fa-f]{2})_", lambda escape: chr(int(escape[1], 16)), value)
    if isinstance(value, datetime.datetime) and "[" in cell.number_format.partition(":")[0][-4:]:
        # A duration, which the read-only mode takes for a date in 1900.
        return value - datetime.datetime(1899, 12, 31 if value < datetime.datetime(1900, 3, 1) else 30)
    if isinstance(value, datetime.time) and "[" in cell.number_format.partition(":")[0][-4:]:
        return datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    # A code that is stored as a number, and shown with its zeros.
    if type(value) is int and value >= 0 and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))
    return value


def _plain(value: Any) -> Any:
    if type(value) is float:
        return int(value) if value.is_integer() and abs(value) <= _LARGEST_EXACT_FLOAT else value
    if type(value) is datetime.date:
        return datetime.datetime(value.year, value.month, value.day)
    return None if value == "" else value


def _choose(sheets: Sheets, wanted: str | int | None) -> str:
    titles = list(sheets)
    if wanted is None and len(titles) > 1:
        filled = [title for title in titles if any(any(map(_text, row)) for row in sheets[title]()[0])]
        if len(filled) > 1:
            raise InputError(f"several sheets hold data: {', '.join(map(repr, filled))}. Pass sheet_name=.")
        return (filled or titles)[0]
    for position, title in enumerate(titles):
        if wanted in (None, position, title):
            return title
    raise InputError(f"there is no sheet {wanted!r}. sheet_name= takes one of {titles}.")


def _unmerged(rows: Iterator[list[Any]], merges: list[Merge]) -> Iterator[list[Any]]:
    """A label counts for each row that it spans, and a number once. A year that starts a row is a label."""
    starts: dict[int, list[Merge]] = {}
    for merge in merges:
        starts.setdefault(merge[0], []).append(merge)
    spans: list[tuple[Merge, Any]] = []
    for index, row in enumerate(rows):
        spans = [span for span in spans if span[0][2] >= index]
        spans += [(merge, row[merge[1]]) for merge in starts.get(index, ()) if merge[1] < len(row)]
        for (top, left, _, right), value in spans:
            # Some programs keep values in the cells that a merge hides.
            row[left : right + 1] = [None] * len(row[left : right + 1])
            text = _text(value)
            is_label = numerals.class_of(text) != "number" or headers.is_year(text) and not any(row[:left])
            row[left] = value if index == top or is_label and any(cell is not None for cell in row) else None
        yield row


def _text(cell: Any) -> str:
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        cell = cell.date()
    return "" if cell is None else str(cell).strip()


class _Sheet:
    """A grid.Grid."""

    unit, keeps_inner_gaps = "row", False

    def __init__(self, rows: Iterator[list[Any]], skipped: int, rules: Rules) -> None:
        self._rows, self._skipped, self.rules = rows, skipped, rules
        self._lists: list[list[Any]] = []

    def rows(self) -> Iterator[list[Any]]:
        return itertools.islice(self._rows, self._skipped, None)

    def texts(self, row: list[Any]) -> Sequence[str]:
        return list(map(_text, row))

    def lines_above(self, index: int) -> int:
        return self._skipped + index

    def add(self, cells: Sequence[Sequence[Any]]) -> None:
        self._lists = self._lists or [[] for _ in cells]
        for column, batch in zip(self._lists, cells, strict=True):
            column += batch

    def drop(self, end: int) -> None:
        for column in self._lists:
            column.pop(end)

    def columns(self, labels: Sequence[Any]) -> list[Column]:
        return settle_values(labels, self._lists or [[] for _ in labels], self.rules)
