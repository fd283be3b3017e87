"""Reads one sheet of an xlsx workbook, with openpyxl."""

import contextlib
import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any

from sluis import headers
from sluis.cell_types import MARKERS
from sluis.decoding import InputError, InputWarning

Grid = list[list[Any]]
_LARGEST_EXACT_FLOAT = 2**53


def read(
    name: str,
    path: str,
    sheet_name: str | int | None = None,
    skiprows: int | None = None,
    formulas: bool = False,
) -> tuple[list[str], Grid]:
    """The columns' names, and their values."""
    with _opened(path, formulas=True) as written:
        sheet = _choose(written, sheet_name)
        grid, has_formula = _cells(sheet)
    if has_formula and not formulas:
        with _opened(path, formulas=False) as computed:
            _put_results(computed[sheet.title], grid, has_formula)
    top = skiprows or 0
    while top < len(grid) and _is_empty(grid[top]):
        top += 1
    if skiprows is None:
        header = headers.find([_texts(row) for row in grid[top : top + headers.SAMPLE_ROWS]])
        top += header.row
        headers.warn_if_doubtful(header, name, top + 1)
    table = [row for row in grid[top:] if not _is_empty(row)]
    if len(table) > 1:
        headers.warn_if_total(",".join(_texts(table[-1])), name)
    width = max(map(len, table), default=0)
    columns = [[row[at] if at < len(row) else None for row in table] for at in range(width)]
    columns = [column for column in columns if not _is_empty(column)]
    return headers.names(_texts([column[0] for column in columns])), _settled([each[1:] for each in columns])


@contextlib.contextmanager
def _opened(path: str, formulas: bool) -> Iterator[Any]:
    try:
        import openpyxl
    except ImportError:
        raise InputError("reading xlsx needs openpyxl, which this evaluator lacks. Ask for CSV.") from None
    # A file object, because openpyxl judges a path by its extension.
    with open(path, "rb") as file, warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "(?i).*(extension|default style|header or footer)", module="openpyxl"
        )
        try:
            book = openpyxl.load_workbook(file, read_only=True, data_only=not formulas, keep_links=False)
        except (zipfile.BadZipFile, KeyError, OSError) as error:
            raise InputError(f"the input isn't an xlsx workbook: {error}") from None
        for sheet in book.worksheets:
            # Some programs state too small a size, and openpyxl would stop there.
            sheet.reset_dimensions()
        yield book


def _choose(book: Any, wanted: str | int | None) -> Any:
    sheets = book.worksheets
    if wanted is None:
        filled = [sheet for sheet in sheets if not all(map(_is_empty, sheet.values))]
        if len(filled) > 1:
            titles = ", ".join(repr(sheet.title) for sheet in filled)
            raise InputError(f"several sheets hold data: {titles}. Pass sheet_name= to .df() or .rows().")
        return (filled or sheets)[0]
    for position, sheet in enumerate(sheets):
        if wanted in (position, sheet.title):
            return sheet
    raise InputError(f"there is no sheet {wanted!r}. sheet_name= takes one of {[s.title for s in sheets]}.")


def _cells(sheet: Any) -> tuple[Grid, set[tuple[int, int]]]:
    grid: Grid = []
    has_formula = set()
    for row in sheet.iter_rows():
        has_formula.update([(len(grid), at) for at, cell in enumerate(row) if cell.data_type == "f"])
        grid.append(list(map(_value, row)))
    return grid, has_formula


def _put_results(sheet: Any, grid: Grid, has_formula: set[tuple[int, int]]) -> None:
    results = set()
    for number, row in enumerate(sheet.iter_rows()):
        for at, cell in enumerate(row):
            if (number, at) not in has_formula:
                continue
            # A formula whose result is the empty text has the type str.
            if cell.value is None and cell.data_type not in ("str", "s"):
                raise InputError(
                    f"the formula in {sheet.title}!{cell.coordinate} was saved without its result. Save the "
                    "workbook from a spreadsheet program, or pass formulas=True to get formulas as text."
                )
            grid[number][at] = _value(cell)
            results.add(cell.value)
    if results == {0}:
        message = (
            f"every formula in {sheet.title!r} gives 0, as they do if the workbook was never calculated."
        )
        warnings.warn(message, InputWarning, stacklevel=2)


def _value(cell: Any) -> Any:
    value = cell.value
    if cell.data_type == "f":
        return getattr(value, "text", value)
    if type(value) is float and value.is_integer() and abs(value) < _LARGEST_EXACT_FLOAT:
        value = int(value)
    # A code that is stored as a number, and shown with its zeros.
    if type(value) is int and value >= 0 and re.fullmatch("00+", cell.number_format or ""):
        return str(value).zfill(len(cell.number_format))
    return None if value == "" else value


def _is_empty(cells: Any) -> bool:
    return all(cell is None or (isinstance(cell, str) and not cell.strip()) for cell in cells)


def _texts(cells: list[Any]) -> list[str]:
    return ["" if cell is None else str(_without_midnight(cell)) for cell in cells]


def _without_midnight(cell: Any) -> Any:
    return cell.date() if isinstance(cell, datetime.datetime) and cell.time() == datetime.time() else cell


def _settled(columns: Grid) -> Grid:
    """As in CSV, a word means missing if it stands among numbers, and a column with codes is all text."""
    missing: set[str] = set()
    for column in columns:
        words = {cell for cell in column if isinstance(cell, str)}
        if {word.strip() for word in words} <= MARKERS | {""} and {int, float} & set(map(type, column)):
            missing |= words
    columns = [[None if cell in missing else cell for cell in column] for column in columns]
    return [_codes_as_text(column) for column in columns]


def _codes_as_text(column: list[Any]) -> list[Any]:
    if set(map(type, column)) - {type(None)} != {int, str}:
        return column
    if not any(isinstance(cell, str) and cell.isdecimal() for cell in column):
        return column
    return [None if cell is None else str(cell) for cell in column]
