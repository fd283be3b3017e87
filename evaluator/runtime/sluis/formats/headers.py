"""Finds the header among the first rows of delimited text or a sheet.

Lines above it are left out only where the file shows that they are no part of the table.
"""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from sluis.tables import numerals
from sluis.tables.cell_types import MARKERS

SAMPLE_ROWS = 100
_ROWS_BENEATH = 8
# Fewer could be in order by chance.
_SORTED_ROWS = 10
# Names that can look just like the cells beneath them.
_USUAL_NAMES = {
    *("id", "key", "code", "abbr", "name", "type", "city", "state", "country", "region", "category"),
    *("iso", "sku", "cc", "ccy", "cur", "iata", "icao", "st", "uf", "tld"),
}

Rows = Sequence[Sequence[str]]


class Header(NamedTuple):
    row: int
    # Why the file can also be read in another way. It has places for {line}, {above} and {skip}.
    problem: str | None = None
    # Whether what stands above it is more than a title.
    has_notes: bool = False


_NO_HEADER = (
    "{line} has values where a header would have names. Pass header=None or names= if the file has no "
    "header, header={row} if that is the header, or skiprows= if it is further down."
)
_TWO_ROWS = (
    "{above} and {line} both look like headers. Pass skiprows={skip_above}, header=[0, 1] to use both; "
    "skiprows={skip} to use the second; or header={row_above} if the second is data."
)
_MAYBE_NOTES = (
    "{line} looks like a header, but the lines above it may be data or another table. Pass "
    "skiprows={skip} to start there, nrows= to read only what is above, or header=0 to read all as one table."
)
_MAYBE_ONE_COLUMN = (
    "{line} may be a header beneath a title, or a row of a table whose header is above it. Pass "
    "skiprows={skip} to start there, skiprows=0 to start at the top, or sep='\\n' if each line is one cell."
)


class _Row:
    def __init__(self, at: int, cells: Sequence[str], follows_gap: bool) -> None:
        self.at, self.follows_gap, self.width = at, follows_gap, len(cells)
        self.cells = {column: text for column, cell in enumerate(cells) if (text := cell.strip())}

    @functools.cached_property
    def classes(self) -> dict[int, str | None]:
        return {column: numerals.class_of(cell) for column, cell in self.cells.items() if cell not in MARKERS}

    @property
    def is_comment(self) -> bool:
        return next(iter(self.cells.values())).startswith("#")

    def has_fields(self) -> bool:
        return len(self.cells) > 1 and not self.is_comment

    @property
    def is_note(self) -> bool:
        first, *others = self.cells.values()
        return not others or self.is_comment or first.endswith(":") and not others[-1].endswith(":")


def is_empty(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip()


def find(rows: Rows, has_title: bool = True, nrows: int | None = None) -> Header:
    filled = [
        _Row(at, cells, at > 0 and is_empty(rows[at - 1]))
        for at, cells in enumerate(rows)
        if not is_empty(cells)
    ]
    if not filled:
        return Header(len(rows))
    # In a file with an empty line after every row, gaps say nothing.
    if len(filled) > 3 and all(row.follows_gap for row in filled[1:]):
        for row in filled:
            row.follows_gap = False
    top, widest, header = 0, len(filled[0].cells), Header(filled[0].at)
    for at, row in enumerate(filled[1:] if has_title else (), 1):
        if (
            nrows is not None
            and at > top + nrows
            and widest > 1
            and _headed(filled[top], filled[top + 1 : at])
        ):
            break
        # A comma in a block of comments makes no header. The block's last line may be one.
        if all(each.is_comment for each in filled[: at + 2]):
            continue
        may_start = len(row.cells) > widest or row.follows_gap or at == top + 1 or filled[at - 1].is_note
        # A row of units may have one cell.
        has_cells = len(row.cells) > 1 or at == top + 1 and widest > 1 and 0 not in row.cells
        if may_start and has_cells and (later := _later_header(filled, top, at, widest)):
            top, header = at, later
            if header.problem:
                return header
        widest = max(widest, len(row.cells))
    return header if _is_header(filled[top], filled[top + 1 :]) else Header(header.row, _NO_HEADER)


def _later_header(filled: list[_Row], top: int, at: int, widest: int) -> Header | None:
    """Judges whether the row `at` is the header, and not the row `top` that seemed so until now."""
    row, previous, above, beneath = filled[at], filled[at - 1], filled[top:at], filled[at + 1 :]
    if not _is_labels(row, beneath) or row.cells == filled[top].cells:
        return None
    headed, is_wider = _headed(row, beneath), len(row.cells) > widest
    body = [each for each in beneath[:_ROWS_BENEATH] if len(each.cells) > 1 or not each.follows_gap]
    has_body = sum(len(each.cells) > 1 for each in body) * 2 > len(body)
    if not (has_body or row.follows_gap and is_wider and not beneath):
        return None
    are_notes = all(each.is_note for each in above)
    is_set_apart = row.follows_gap and (is_wider or bool(headed))
    # Group names stand apart from each other, or beside an empty corner. A note starts at the left.
    is_upper_row = not row.follows_gap and max(previous.cells) >= min(row.cells) + len(previous.cells)
    if are_notes and (is_set_apart or headed and not is_upper_row):
        return Header(row.at, has_notes=at > 3 or any(map(_Row.has_fields, above)))
    if widest == 1 and not is_upper_row:
        is_padded = previous.width >= row.width
        is_even = len(beneath) > 1 and all(each.width == row.width for each in beneath)
        is_sure = len(row.cells) > 2 and (is_padded or is_even and " " in "".join(previous.cells.values()))
        return Header(row.at, None if is_sure else _MAYBE_ONE_COLUMN, has_notes=True)
    if is_set_apart or headed and is_wider and not is_upper_row and previous.width < row.width:
        is_table = len(above) > 2 and _is_labels(above[0], above[1:]) and _headed(above[0], above[1:])
        is_sure = bool(headed) and is_wider and widest <= max(2, len(row.cells) // 2) and not is_table
        return Header(row.at, None if is_sure else _MAYBE_NOTES, has_notes=True)
    # One word above numbers may be a row that says "unknown".
    is_second_row = (
        len({row.cells[column] for column in headed}) > 1
        or headed
        and (is_wider or min(row.cells) > min(previous.cells))
    )
    if is_second_row and at == top + 1:
        return Header(row.at, _TWO_ROWS)
    return Header(row.at, _MAYBE_NOTES) if headed and is_wider else None


def _headed(row: _Row, beneath: list[_Row]) -> list[int]:
    """The columns in which the row has a word or a period above values of another sort."""
    found = []
    for column, own in row.classes.items():
        lower = [each for each in beneath[:_ROWS_BENEATH] if column in each.classes and len(each.cells) > 1]
        lower = lower or [each for each in beneath[:_ROWS_BENEATH] if column in each.classes]
        classes = [each.classes[column] for each in lower]
        if is_year(row.cells[column]):
            is_head = not all(is_year(each.cells[column]) for each in lower)
        else:
            is_head = (
                own in (None, "date") and own not in classes[:2] and classes.count(None) * 4 <= len(classes)
            )
        if is_head and any(classes):
            found.append(column)
    return found


def is_year(cell: str) -> bool:
    return bool(re.fullmatch("(?:19|20)[0-9]{2}", cell))


def _is_labels(row: _Row, beneath: list[_Row]) -> bool:
    """Years and dates can head columns too."""
    values = {column: row.cells[column] for column, kind in row.classes.items() if kind}
    if not values:
        return bool(row.classes)
    periods = [cell for column, cell in values.items() if is_year(cell) or row.classes[column] == "date"]
    if len(periods) < len(values) or 0 in values and len(set(periods)) < 2:
        return False
    return (
        len(set(periods)) > 1
        and not beneath
        or (
            # Alone, a round year may be an amount.
            any(not cell.endswith("00") for cell in periods)
            and not values.keys().isdisjoint(_headed(row, beneath))
        )
    )


def _style(cell: str) -> tuple[bool, bool, bool]:
    return cell.isupper(), cell[0].isupper(), bool(re.search("[0-9]", cell))


def _is_like_rows(row: _Row, beneath: list[_Row]) -> bool:
    """Whether a row of words goes on a pattern of those beneath it, and stands out in no column."""
    columns = {at: [each.cells[at] for each in beneath if at in each.cells] for at in row.cells}
    if len(beneath) < 2 or not all(
        _style(row.cells[at]) in map(_style, cells) and row.cells[at].lower() not in _USUAL_NAMES
        for at, cells in columns.items()
    ):
        return False
    has_mixed_case = not all(cell.isupper() for cell in row.cells.values())
    for at, cells in columns.items():
        own = row.cells[at]
        # Such as INV-1001 above INV-1002, DE above FR, and Albania above Algeria.
        is_serial = (
            bool(re.search("[0-9]", own))
            and len({re.sub("[0-9]+", "9", cell) for cell in [own, *cells]}) == 1
        )
        is_code = has_mixed_case and all(cell.isupper() and len(cell) == len(own) for cell in [own, *cells])
        is_sorted = (
            len(cells) >= _SORTED_ROWS and own[0] == cells[0][0] and [own, *cells] == sorted({own, *cells})
        )
        if is_serial or is_code or is_sorted:
            return True
    return False


def _recurs(row: _Row, beneath: list[_Row]) -> bool:
    """A name doesn't come again in its own column, but for one usual name beside another: ID is Idaho too."""
    again = [cell.lower() for each in beneath for _, cell in each.cells.items() & row.cells.items()]
    usual = _USUAL_NAMES.intersection(map(str.lower, row.cells.values()))
    return bool(again) and not (len(again) == 1 and again[0] in usual and len(usual) > 1)


def _is_header(row: _Row, beneath: list[_Row]) -> bool:
    unnamed = {column for each in beneath[:_ROWS_BENEATH] for column in each.cells if column < row.width}
    if len(unnamed - row.cells.keys()) > max(len(row.cells), 1):
        return False
    headed, values = _headed(row, beneath), [row.cells[at] for at, kind in row.classes.items() if kind]
    if _is_labels(row, beneath) or not row.classes:
        others = [each for each in beneath if each.cells != row.cells]
        return bool(headed) or not (_recurs(row, others) or _is_like_rows(row, others))
    words = [column for column in headed if not row.classes[column]]
    is_numbered = all(map(str.isdigit, values)) and len(set(values)) == len(values)
    return len(words) >= len(values) or is_numbered and (bool(words) or 0 not in row.cells and 0 in unnamed)
