"""Has pandas find the cells, for the options of read_csv that the csv module has nothing for.

The cells come back as text, so the usual rules still give them their types, and judge the table's foot.
"""

import itertools
from collections.abc import Sequence
from typing import Any

import pandas as pd

from sluis.formats import footers, headers
from sluis.formats.delimited import Text, TextOpener
from sluis.formats.grid import Placing
from sluis.tables.cell_types import Rules
from sluis.tables.columns import Column, Table, TextColumn, batched, settle_text
from sluis.tables.decoding import InputError


def read(
    name: str, opener: TextOpener, text: Text, placing: Placing, rules: Rules, options: dict[str, Any]
) -> Table:
    found: dict[str, Any] = {"skiprows": text.skipped}
    if not options.keys() & {"dialect", "delim_whitespace"}:
        found |= {"sep": text.separator, **text.dialect}
    if (
        len(text.separator) > 1
        and text.separator != r"\s+"
        or placing.skipfooter
        or callable(options.get("on_bad_lines"))
    ):
        found["engine"] = "python"
    is_plain = len(text.separator) == 1 and not options.keys() & {"skiprows", "comment", "lineterminator"}
    if is_plain and placing[:3] == Placing()[:3]:
        sample = list(itertools.islice(text.rows(strict=False), headers.SAMPLE_ROWS))
        if not (header := headers.find(sample)).problem:
            found["skiprows"] = text.lines_above(header.row)
    found |= {key: value for key, value in placing._asdict().items() if value is not None or key == "header"}
    try:
        with opener() as file:
            frame = pd.read_csv(file, dtype=object, na_filter=False, **(found | options))
    except pd.errors.EmptyDataError:
        return Table([])
    except pd.errors.ParserError as error:
        raise InputError(f"the input is malformed: {error}") from None
    # Of rows that are wider than the header, pandas makes the first cells an index.
    levels = 0 if isinstance(frame.index, pd.RangeIndex) else frame.index.nlevels
    frame = frame.reset_index(names=[f"Unnamed: {at}" for at in range(levels)]) if levels else frame
    rules = rules._replace(separator=text.separator)
    names = list(frame.columns[:levels])
    if placing.skipfooter is not None or len(frame) == placing.nrows:
        return Table(_columns(frame, rules), index_col=names)
    tail = _texts(frame.iloc[-footers.NOTE_ROWS :])
    notes = footers.count_notes(list(frame.columns), tail)
    has_notes = notes < len(frame) and not all(map(headers.is_empty, tail[len(tail) - notes :]))
    if has_notes:
        footers.warn_of_notes(name)
    # Empty rows at the end stay, as in pandas, unless they follow notes or a total.
    body = frame.iloc[: len(frame) - notes]
    columns = _columns(body, rules)
    places = sorted(
        {*range(min(footers.END_ROWS, len(body))), *range(max(len(body) - footers.END_ROWS, 0), len(body))}
    )
    ends = dict(zip(places, _texts(body.iloc[places]), strict=True))
    may_lack_rows = options.get("on_bad_lines", "error") != "error" or "skiprows" in options
    if len(body) > 1 and (end := footers.find_total(name, columns, ends, may_lack_rows)) is not None:
        columns = _columns(body.iloc[:-1] if end else body.iloc[1:], rules)
    elif notes and not has_notes:
        columns = _columns(frame, rules)
    return Table(columns, index_col=names)


def _texts(frame: Any) -> list[Sequence[str]]:
    return [
        [cell if isinstance(cell, str) else "" for cell in row] for row in frame.to_numpy(object).tolist()
    ]


def _columns(frame: Any, rules: Rules) -> list[Column]:
    columns = [_column(name, at, cells, rules) for at, (name, cells) in enumerate(frame.items())]
    settle_text([column for column in columns if isinstance(column, TextColumn)])
    return columns


def _column(name: Any, position: int, series: Any, rules: Rules) -> Column:
    cells = series.astype(object).where(series.notna(), None).tolist()
    if not set(map(type, cells)) <= {str, type(None)}:
        return Column(name, cells)
    column = TextColumn(name, rules)
    for batch in batched(cells, 2048):
        column.add(rules.blank(name, position, batch))
    return column
