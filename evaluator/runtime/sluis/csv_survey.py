"""One quick pass over a large CSV file's bytes, to learn where pandas can be trusted with it.

pandas is several times quicker than the rules in cell_types, but it reads 007, +31 and 12E3 as numbers, and
doesn't say so. It also lets rows of the wrong width and stray quotation marks through.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

_BLOCK_BYTES = 1 << 18
_QUOTE, _CR, _LF, _MINUS, _ZERO = b'"\r\n-0'
# Up to here, pandas' quick conversion is exact.
_SHORT_CELL = 15


@dataclass
class Findings:
    """About one column, on the assumption that pandas can read it as numbers."""

    has_codes: bool = False
    has_fractions: bool = False
    has_long_cells: bool = False


def _byte_set(members: bytes) -> Any:
    table = np.zeros(256, bool)
    table[list(members)] = True
    return table


_DIGITS = _byte_set(b"0123456789")
_SIGNS = _byte_set(b"+-")
# Spaces of every script start with one of these, or with a byte that isn't ASCII.
_MAYBE_BLANK = _byte_set(bytes([*range(33), _QUOTE, 0x85, 0xA0, 0xC2, 0xE1, 0xE2, 0xE3]))
_ODD_START = _byte_set(bytes(range(33)) + b'+"iI')


def survey(
    file: BinaryIO, separator: str, decimal: str, width: int, columns: Iterable[int]
) -> dict[int, Findings] | None:
    """None unless every row is well formed, has the given width and isn't empty."""
    found = {column: Findings() for column in columns}
    rest = b""
    while True:
        more = file.read(max(_BLOCK_BYTES, len(rest)))
        block = rest + more
        # Empty lines at the end of the file do no harm.
        body = block.rstrip(b"\r\n")
        if not more and not body:
            return found
        used = _survey_block(body if more else body + b"\n", ord(separator), ord(decimal), width, found)
        if used is None or not more:
            return found if used == len(body) + 1 else None
        rest = block[used:]


def _survey_block(
    block: bytes, separator: int, decimal: int, width: int, found: dict[int, Findings]
) -> int | None:
    """The length of the whole rows that the block starts with."""
    data = np.frombuffer(block, np.uint8)
    ends = np.flatnonzero((data == separator) | (data == _LF))
    quotes = np.flatnonzero(data == _QUOTE) if _QUOTE in block else ends[:0]
    if len(quotes):
        ends = ends[np.searchsorted(quotes, ends) % 2 == 0]
    row_ends = np.flatnonzero(data[ends] == _LF)
    if not len(row_ends):
        return 0
    if not np.array_equal(row_ends, np.arange(1, len(row_ends) + 1) * width - 1) or 0 in block:
        return None
    ends = ends[: row_ends[-1] + 1]
    data = data[: ends[-1] + 1]
    starts = np.concatenate(([0], ends[:-1] + 1))
    if not _quotes_enclose_cells(data, quotes[quotes < len(data)], separator):
        return None
    if _CR in block:
        if (data[np.flatnonzero(data == _CR) + 1] != _LF).any():
            return None
        ends[row_ends] -= data[ends[row_ends] - 1] == _CR
    if _has_empty_row(block, data, starts.reshape(-1, width), ends[row_ends], separator):
        return None
    for column, findings in found.items():
        _examine(data, starts[column::width], ends[column::width], decimal, findings)
    if found:
        _examine_marks(data, ends, decimal, width, found)
    return len(data)


def _quotes_enclose_cells(data: Any, quotes: Any, separator: int) -> bool:
    if not len(quotes):
        return True
    borders = _byte_set(bytes([separator, _QUOTE, _CR, _LF]))
    return bool(borders[data[quotes[::2] - 1]].all() and borders[data[quotes[1::2] + 1]].all())


def _has_empty_row(block: bytes, data: Any, starts: Any, row_ends: Any, separator: int) -> bool:
    doubtful = np.arange(len(starts))
    for column in starts.T:
        at = column[doubtful]
        first = data[at + (data[at] == _QUOTE)]
        doubtful = doubtful[_MAYBE_BLANK[first] | (first == separator)]
        if not len(doubtful):
            return False
    texts = (block[starts[row, 0] : row_ends[row]].decode(errors="ignore") for row in doubtful)
    return any(not text.replace(chr(separator), "").replace('"', "").strip() for text in texts)


def _examine(data: Any, starts: Any, ends: Any, decimal: int, findings: Findings) -> None:
    if findings.has_codes:
        return
    filled = ends > starts
    if not filled.all():
        starts, ends = starts[filled], ends[filled]
    if not len(starts):
        return
    starts = starts + (data[starts] == _MINUS)
    first, last = data[starts], data[ends - 1]
    findings.has_long_cells |= bool((ends - starts).max() > _SHORT_CELL)
    findings.has_codes = bool(
        (_ODD_START[first] | (first == decimal) | (last == decimal) | (last <= 32)).any()
        or _DIGITS[data[starts[first == _ZERO] + 1]].any()
    )


def _examine_marks(data: Any, ends: Any, decimal: int, width: int, found: dict[int, Findings]) -> None:
    def columns_of(places: Any) -> set[int]:
        return set(np.flatnonzero(np.bincount(np.searchsorted(ends, places) % width)).tolist())

    letters = np.flatnonzero(data | 32 == ord("e"))
    before = data[letters - 1]
    exponents = letters[_DIGITS[before] | (before == decimal)]
    is_usual = _SIGNS[data[exponents + 1]] & _DIGITS[data[exponents - 1]]
    for column in columns_of(exponents) & found.keys():
        found[column].has_fractions = found[column].has_long_cells = True
    for column in columns_of(exponents[~is_usual]) & found.keys():
        found[column].has_codes = True
    for column in columns_of(np.flatnonzero(data == decimal)) & found.keys():
        found[column].has_fractions = True
