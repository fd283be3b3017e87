"""Finds the header among the first rows of a CSV file or a sheet."""

import re
import warnings
from collections.abc import Sequence
from typing import NamedTuple

from sluis.cell_types import is_number
from sluis.decoding import InputWarning
from sluis.names import distinct

SAMPLE_ROWS = 64
_MOST_TITLE_ROWS = 20

Rows = Sequence[Sequence[str]]


class Header(NamedTuple):
    row: int
    # Whether what stands above it may have been more than a title.
    is_doubtful: bool = False


def is_empty(cells: Sequence[str]) -> bool:
    return not "".join(cells).strip()


def find(rows: Rows) -> Header:
    """The first row that isn't empty, unless it is narrower than a row of labels below it."""
    first = next((at for at, row in enumerate(rows) if not is_empty(row)), len(rows))
    counts = [sum(map(bool, map(str.strip, row))) for row in rows[first : first + _MOST_TITLE_ROWS]]
    widest = 0
    for at, count in enumerate(counts, first):
        if widest and count > widest and _is_labels(rows[at]):
            header = _below_title(rows, first, at, widest, count)
            if header and count >= max(counts) - 1:
                return header
        widest = max(widest, count)
    return Header(first)


def _below_title(rows: Rows, first: int, at: int, title_width: int, width: int) -> Header | None:
    has_gap = is_empty(rows[at - 1])
    heads_values = any(_is_value(cell) for row in rows[at + 1 : at + 6] for cell in row)
    if title_width > 1:
        is_apart = has_gap or title_width * 2 <= width
        return Header(at, is_doubtful=True) if is_apart and heads_values else None
    if has_gap:
        return Header(at)
    # ",name" heads an index and one column.
    if width == 2 and not rows[first][0].strip():
        return None
    if heads_values:
        return Header(at, is_doubtful=at - first > 3)
    return Header(at, is_doubtful=True) if width > 2 or len(rows[first]) > 1 else None


def _is_value(cell: str) -> bool:
    return is_number(cell) or bool(re.fullmatch(r"\s*[0-9][-0-9/.:T ]*", cell))


def _is_labels(row: Sequence[str]) -> bool:
    """Years and months can head columns too, if there are several."""
    cells = [cell.strip() for cell in row if cell.strip()]
    values = list(filter(_is_value, cells))
    if not values:
        return True
    is_period = re.compile(r"(?:19|20)[0-9]{2}(?:-[0-9]{2}.*)?").fullmatch
    return len(set(values)) == len(values) > 1 and not _is_value(cells[0]) and all(map(is_period, values))


def warn_if_doubtful(header: Header, name: str, line: int) -> None:
    if header.is_doubtful:
        message = (
            f"the input {name!r} has its header on line {line}, it seems, and the lines above were left out. "
            f"Pass skiprows={line - 1} to confirm that, or skiprows=0 to keep them."
        )
        warnings.warn(message, InputWarning, stacklevel=2)


def warn_if_total(last_row: str, name: str) -> None:
    """It is kept, since it may be data, but it would double every sum."""
    if re.match(r"""(?i)[\s,;|"]*(grand total|totaa?l[es]?|sum|summe|gesamt):?"?[,;|\t].*[0-9]""", last_row):
        message = f"the last row of the input {name!r} looks like a total. It was kept: leave it out of sums."
        warnings.warn(message, InputWarning, stacklevel=2)


def used_columns(rows: Rows) -> slice:
    """Leaves out the empty columns on either side of a table. The first row is its header."""
    start, stop = 0, len(rows[0])

    def is_unused(column: int) -> bool:
        return not any(column < len(row) and row[column].strip() for row in rows)

    while stop > start and is_unused(stop - 1):
        stop -= 1
    while start < stop and is_unused(start):
        start += 1
    return slice(start, stop)


def names(cells: Sequence[str]) -> list[str]:
    """A column with no name is called as pandas would."""
    return distinct([cell.replace("\ufeff", "").strip() or f"Unnamed: {at}" for at, cell in enumerate(cells)])
