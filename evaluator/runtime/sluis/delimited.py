"""Finds how a CSV or TSV file is laid out, and reads its cells as text. Needs no pandas."""

import contextlib
import csv
import itertools
import os
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TextIO

from sluis import cell_types, headers
from sluis.decoding import InputError

_SEPARATORS = ",;\t|"
_SAMPLE_CHARACTERS = 1 << 16
_BATCH_ROWS = 512


class Layout(NamedTuple):
    path: str
    encoding: str
    # Arguments for csv.reader.
    dialect: dict[str, Any]
    has_sep_line: bool
    lines_above_header: int
    lines_above_data: int
    header: headers.Header
    columns: slice
    names: list[str]
    sample: list[list[str]]

    @property
    def separator(self) -> str:
        return str(self.dialect["delimiter"])


@contextlib.contextmanager
def _opened(path: str, encoding: str, errors: str = "strict") -> Iterator[TextIO]:
    usual_limit = csv.field_size_limit(sys.maxsize)
    try:
        with open(path, encoding=encoding, errors=errors, newline="") as file:
            yield file
    finally:
        csv.field_size_limit(usual_limit)


def find_layout(
    path: str,
    encoding: str,
    usual_separator: str,
    sep: str | None = None,
    skiprows: int | None = None,
    quoting: int = csv.QUOTE_MINIMAL,
) -> Layout:
    with _opened(path, encoding, "replace") as file:
        lines = [file.readline().removeprefix("\ufeff")]
        stated = re.fullmatch(r'"?sep=(.)"?[,;\t ]*\s*', lines[0], re.IGNORECASE)
        skipped = int(bool(stated)) if skiprows is None else skiprows
        rest = itertools.islice(itertools.chain(lines, file), skipped, None)
        lines = _sample_lines(rest)
        separator = sep or (stated[1] if stated else _find_separator(lines, usual_separator))
        dialect: dict[str, Any] = {
            "delimiter": separator,
            "quoting": quoting,
            "skipinitialspace": _is_spaced(lines, separator),
        }
        reader = csv.reader(lines, **dialect)
        rows, ends = [], [0]
        for row in reader:
            rows.append(row)
            ends.append(reader.line_num)
    if skiprows is None:
        header = headers.find(rows)
    else:
        header = headers.Header(sum(1 for _ in itertools.takewhile(headers.is_empty, rows)))
    table = rows[header.row :] or [[]]
    columns = headers.used_columns(table)
    above, below = skipped + ends[header.row], skipped + ends[min(header.row + 1, len(rows))]
    names = headers.names(table[0][columns])
    sample = [row[columns] for row in table[1:] if len(row) >= columns.stop]
    return Layout(path, encoding, dialect, bool(stated), above, below, header, columns, names, sample)


def _sample_lines(lines: Iterator[str]) -> list[str]:
    sample, filled, size = [], 0, 0
    for line in lines:
        sample.append(line)
        if line.strip(_SEPARATORS + ' "\r\n'):
            filled += 1
            size += len(line)
        if filled >= headers.SAMPLE_ROWS and (size > _SAMPLE_CHARACTERS or not _ends_in_quotes(sample)):
            break
    return sample


def _ends_in_quotes(lines: list[str]) -> bool:
    return "".join(lines).count('"') % 2 == 1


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
    rows = list(csv.reader(lines, delimiter=separator))
    table = [row for row in rows[headers.find(rows).row :] if not headers.is_empty(row)]
    if not table or len(table[0]) < 2:
        return (0, separator == usual)
    width = len(table[0])
    fitting = sum(1 if len(row) == width else 0.5 if _nearly_fits(row, width) else 0 for row in table)
    cells = [cell for row in table[:12] for cell in row]
    holds_another = re.compile(f"[{_SEPARATORS.replace(separator, '')}]").search
    unsplit = sum(1 for cell in cells if holds_another(cell) and not cell_types.is_number(cell))
    return (fitting / len(table), -unsplit / len(cells), separator == usual)


def _nearly_fits(row: list[str], width: int) -> bool:
    return len(row) > 1 and headers.is_empty(row[width:])


def lines(layout: Layout, filler: str | None = "") -> Iterator[Sequence[Any]]:
    """Each data row, as wide as the header."""
    start, stop, width = layout.columns.start, layout.columns.stop, len(layout.names)
    with _opened(layout.path, layout.encoding) as file:
        reader = csv.reader(
            itertools.islice(file, layout.lines_above_data, None), strict=True, **layout.dialect
        )
        done = 0
        try:
            for cells in reader:
                if len(cells) == width and not start and (width == 1 or cells[0].strip()):
                    yield cells
                elif not headers.is_empty(cells):
                    if not headers.is_empty(cells[:start] + cells[stop:]):
                        raise _too_wide(layout, layout.lines_above_data + done + 1, len(cells))
                    yield cells[start:stop] + [filler] * min(stop - len(cells), width)
                done = reader.line_num
        except csv.Error as error:
            raise InputError(
                f"the row at line {layout.lines_above_data + done + 1} is malformed: {error}. "
                "If quotation marks in this file are ordinary text, pass quoting=3."
            ) from None


def _too_wide(layout: Layout, line: int, count: int) -> InputError:
    return InputError(
        f"line {line} has {count} cells, but the header on line {layout.lines_above_header + 1} names "
        f"{len(layout.names)}. Pass sep= if the separator is not {layout.separator!r}, skiprows= if the "
        "header is further down, or names= to .df() to name every column."
    )


def last_line(layout: Layout) -> str:
    with open(layout.path, "rb", buffering=0) as file:
        # A multiple of 4, to stay between the characters of UTF-16 and UTF-32.
        file.seek(max(os.fstat(file.fileno()).st_size // 4 * 4 - 1024, 0))
        tail = file.read().decode(layout.encoding, "ignore")
    _, has_several, last = tail.rstrip(_SEPARATORS + " \r\n").rpartition("\n")
    return last if has_several and layout.sample else ""


def rows(layout: Layout) -> list[dict[str, Any]]:
    """A short row's missing cells are None."""
    return list(map(dict, map(zip, itertools.repeat(layout.names), lines(layout, None))))


def column_batches(layout: Layout) -> Iterator[list[tuple[str, ...]]]:
    remaining = lines(layout)
    while batch := list(itertools.islice(remaining, _BATCH_ROWS)):
        yield list(zip(*batch, strict=True))


def column_kinds(layout: Layout) -> list[cell_types.Kind]:
    tallies = [cell_types.Tally(cell_types.Rules(layout.separator)) for _ in layout.names]
    for batch in column_batches(layout):
        for tally, cells in zip(tallies, batch, strict=True):
            tally.add(cells)
    return cell_types.decide(tallies)
