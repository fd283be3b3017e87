"""Decides which columns of text are numbers, and which words mean missing. Needs no numpy.

A column is judged by the forms that its cells have, so it can be seen a batch at a time.
"""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

INTEGER, REAL, BOOLEAN, TEXT, EMPTY = "INTEGER", "REAL", "BOOLEAN", "TEXT", "EMPTY"
MARKERS = frozenset(("NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NULL", "null", "None"))
INT64 = range(-(2**63), 2**63)

_BATCH_CELLS = 2048
# A shape is a cell with each digit but 0 made a 1. A column of a million numbers has few.
_TO_SHAPE = str.maketrans("23456789\u2212", "11111111-")
# As ledgers write a negative amount: (17.50) and 17.50-.
_LEDGER_NEGATIVE = re.compile(r"\(([0-9][^-eE]*)\)|([0-9][^-eE]*)-")
_WHOLE = "(?:0|1[01]{0,14})"
_LEAD = "1[01]{0,2}"
_SPACES = " \u00a0\u202f'\u2019"
# The first match counts. No plus sign, leading zero or bare exponent: +31, 007 and 12E3 are codes.
_FORMS = {
    "integer": _WHOLE,
    "long": "1[01]{15,18}",
    "point_or_group": rf"{_LEAD}\.[01]{{3}}",
    "comma_or_group": rf"{_LEAD},[01]{{3}}",
    "point": rf"{_WHOLE}?\.[01]+(?:[eE][-+]?[01]{{1,3}})?",
    "comma": rf"{_WHOLE},[01]+(?:[eE][-+]?[01]{{1,3}})?",
    "power": rf"{_WHOLE}[eE][-+][01]{{1,3}}|[iI]nf(?:inity)?",
    "comma_groups": rf"{_LEAD}(?:,[01]{{3}}){{2,4}}",
    "point_groups": rf"{_LEAD}(?:\.[01]{{3}}){{2,4}}",
    "space_groups": rf"{_LEAD}(?:[{_SPACES}][01]{{3}}){{1,4}}",
    "grouped_point": rf"{_LEAD}(?:[,{_SPACES}][01]{{3}}){{1,4}}\.[01]+",
    "grouped_comma": rf"{_LEAD}(?:[.{_SPACES}][01]{{3}}){{1,4}},[01]+",
}
_PLAIN = {"integer", "power", "point", "point_or_group"}
_WITH_POINT = _PLAIN | {"grouped_point", "comma_or_group", "comma_groups", "space_groups"}
_WITH_COMMA = {"integer", "power", "comma", "comma_or_group", "grouped_comma"}
_WITH_COMMA |= {"point_or_group", "point_groups", "space_groups"}
_BOOLEANS = {"True": True, "TRUE": True, "true": True, "False": False, "FALSE": False, "false": False}
_FROM_POINT = str.maketrans("\u2212", "-", "," + _SPACES)
_FROM_COMMA = str.maketrans("\u2212,", "-.", "." + _SPACES)


class Kind(NamedTuple):
    """How to read one column."""

    type: str
    missing: frozenset[str]
    decimal: str = "."
    # From the column's way of writing numbers to Python's.
    translation: dict[int, Any] | None = None

    def values(self, cells: Sequence[str]) -> Sequence[Any]:
        """None for each missing cell."""
        missing = self.missing
        if self.type == TEXT:
            return cells if missing.isdisjoint(cells) else [None if c in missing else c for c in cells]
        if self.type == EMPTY:
            return [None] * len(cells)
        if self.type == BOOLEAN:
            return [_BOOLEANS.get(cell.strip()) for cell in cells]
        convert: Callable[[str], Any] = int if self.type == INTEGER else float
        if self.translation and cells:
            cells = "\0".join(cells).translate(self.translation).split("\0")
        try:
            return [None if cell in missing else convert(cell) for cell in map(str.strip, cells)]
        except ValueError:
            return [None if c in missing else convert(_with_leading_minus(c)) for c in map(str.strip, cells)]


class Rules(NamedTuple):
    """What the file's separator suggests, and what the caller has settled."""

    separator: str = ","
    decimal: str | None = None
    thousands: str | None = None
    finds_missing: bool = True

    def translation(self) -> dict[int, Any] | None:
        if not (self.decimal or self.thousands):
            return None
        changes = {"\u2212": "-", ".": "?", self.decimal or ("," if self.thousands == "." else "."): "."}
        return str.maketrans(changes | ({self.thousands: ""} if self.thousands else {}))


def _with_leading_minus(cell: str) -> str:
    match = _LEDGER_NEGATIVE.fullmatch(cell)
    return f"-{match[1] or match[2]}" if match else cell


@functools.cache
def _form_pattern() -> re.Pattern[str]:
    return re.compile("-?(?:" + "|".join(f"(?P<{name}>{form})" for name, form in _FORMS.items()) + ")")


@functools.lru_cache(maxsize=4096)
def _form(shape: str) -> str:
    # A bare (1) may be a footnote.
    is_amount = "." in shape or "," in shape
    match = _form_pattern().fullmatch(_with_leading_minus(shape) if is_amount else shape)
    return str(match.lastgroup) if match else "boolean" if shape in _BOOLEANS else "text"


def is_number(cell: str) -> bool:
    return len(cell) < 64 and _form(cell.strip().translate(_TO_SHAPE)) in _FORMS


class Tally:
    """The forms and the words for missing that one column has shown so far."""

    def __init__(self, rules: Rules, cells: Sequence[str] = ()) -> None:
        self.forms: set[str] = set()
        self.markers: set[str] = set()
        self._rules = rules
        self.add(cells)

    @property
    def is_text(self) -> bool:
        """No later cell can change this."""
        return "text" in self.forms

    def add(self, cells: Sequence[str]) -> None:
        for start in range(0, len(cells), _BATCH_CELLS):
            if not self.is_text:
                self._add_batch(cells[start : start + _BATCH_CELLS])

    def _add_batch(self, cells: Sequence[str]) -> None:
        text = "\0".join(cells)
        if translation := self._rules.translation():
            text = text.translate(translation)
        shapes = text.translate(_TO_SHAPE).split("\0")
        if len(shapes) != len(cells):
            self.forms.add("text")
            return
        for shape in map(str.strip, set(shapes)):
            if self._rules.finds_missing and (not shape or shape in MARKERS):
                self.markers.add(shape)
                continue
            form = _form(shape) if len(shape) < 400 else "text"
            if form == "long" and len(shape) > 18 and not _fit_64_bits(text):
                form = "text"
            self.forms.add(form)
            if form == "text":
                return

    def shown_decimal(self) -> str | None:
        """The decimal mark, if the column's own cells leave no doubt."""
        if self.forms <= _WITH_POINT and self.forms & {"point", "grouped_point", "comma_groups"}:
            return "."
        # Between commas, "1,2" is as likely a list.
        proof = {"grouped_comma"} if self._rules.separator == "," else {"grouped_comma", "comma"}
        return "," if self.forms <= _WITH_COMMA and self.forms & proof else None

    def as_numbers(self, file_decimals: set[str | None]) -> Kind | None:
        forms, missing = self.forms, frozenset(self.markers | {""})
        settled = self._rules.translation()
        if not forms:
            return None
        if forms <= {"integer", "long"}:
            return Kind(INTEGER, missing, ".", settled or _FROM_POINT)
        if settled:
            return Kind(REAL, missing, ".", settled) if forms <= _PLAIN else None
        decimal = self.shown_decimal() or self._decimal_by_context(file_decimals)
        if decimal == ",":
            return Kind(REAL, missing, ",", _FROM_COMMA)
        if decimal == ".":
            has_fractions = forms & {"point", "point_or_group", "grouped_point", "power"}
            return Kind(REAL if has_fractions else INTEGER, missing, ".", _FROM_POINT)
        return None

    def _decimal_by_context(self, file_decimals: set[str | None]) -> str | None:
        """Other columns can show that 1.234 or 1,234 is a fraction, but never make it a thousand."""
        # With no shorter number beside them, groups of three may be telephone numbers.
        if self.forms <= {"integer", "power"} or self.forms == {"integer", "space_groups"}:
            return "."
        if self.forms <= _PLAIN:
            is_usual = self._rules.separator != ";" or "." in file_decimals
            return "." if is_usual and "," not in file_decimals else None
        if self.forms <= {"integer", "power", "comma", "comma_or_group"} and file_decimals == {","}:
            return ","
        return None


def _fit_64_bits(text: str) -> bool:
    return all(int(digits) in INT64 for digits in re.findall(r"-?[0-9]{19}", text))


def decide(tallies: Sequence[Tally]) -> list[Kind]:
    """The columns of one file are judged together."""
    decimals = {tally.shown_decimal() for tally in tallies} - {None}
    numbers = [tally.as_numbers(decimals) for tally in tallies]
    missing = frozenset({""}).union(*(kind.missing for kind in numbers if kind))
    return [kind or _other_kind(tally, missing) for tally, kind in zip(tallies, numbers, strict=True)]


def _other_kind(tally: Tally, missing: frozenset[str]) -> Kind:
    if tally.forms <= {"boolean"} and tally.markers <= missing:
        return Kind(BOOLEAN if tally.forms else EMPTY, missing)
    return Kind(TEXT, missing)
