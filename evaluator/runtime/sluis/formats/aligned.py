"""Notices text whose columns are set apart by spaces, which would otherwise pass for one column."""

import collections
import re
from collections.abc import Sequence

from sluis.tables import numerals
from sluis.tables.decoding import InputError

# Words that have single spaces between them.
_PHRASE = re.compile(r"\S+(?: \S+)*")


def refuse(sample: Sequence[str]) -> None:
    lines = [line.rstrip() for line in sample if line.strip() and not line.startswith("#")]
    if len(lines) < 2 or not (_are_aligned(lines) or _have_a_column_of_numbers(lines)):
        return
    if len({len(line.split()) for line in lines}) == 1:
        remedy = r"Pass sep=r'\s+' to split them"
    elif len({len(_PHRASE.findall(line.strip())) for line in lines}) == 1:
        remedy = r"Pass sep=r'\s{2,}' to split them"
    else:
        remedy = "Read it with pandas.read_fwf(inputs[name].path)"
    raise InputError(
        f"the input seems to have columns with spaces between them. {remedy}, or pass sep='\\n' if each line "
        "is one cell."
    )


def _are_aligned(lines: Sequence[str]) -> bool:
    """Whether most lines have a wide gap before a phrase that starts, or ends, at one and the same place."""
    edges = collections.Counter(
        edge for line in lines for phrase in list(_PHRASE.finditer(line))[1:] for edge in phrase.span()
    )
    return max(edges.values(), default=0) > max(len(lines) / 2, 1)


def _have_a_column_of_numbers(lines: Sequence[str]) -> bool:
    """Whether each word of the first line heads a column, and one of those is all numbers."""
    header, *rows = (line.split() for line in lines)
    if len(header) < 2 or any(len(row) != len(header) for row in rows):
        return False
    columns = list(zip(*rows, strict=True))
    are_numbers = [all(numerals.class_of(cell) == "number" for cell in column) for column in columns]
    # "12 kg", "Room 4" and "1 500" are each one value.
    has_label = any(
        len(set(each)) == 1 for each, is_number in zip(columns, are_numbers, strict=True) if not is_number
    )
    is_grouped = all(numerals.class_of(line) == "number" for line in lines[1:])
    return any(are_numbers) and not (len(header) == 2 and (has_label or is_grouped))
