"""The one set of rules that decides which columns of text are numbers, and which words mean missing."""

import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from sluis.tables import numerals
from sluis.tables.cells import Packed, count_shapes, pack, unpack
from sluis.tables.numerals import Numeral

MARKERS = frozenset(("NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NULL", "null", "None"))
INT64 = range(-(2**63), 2**63)
# What SQL can do with a column of text, and may get wrong without a word.
ADD, CAST, ORDER, COMPARE, DATE = "add", "cast", "order", "compare", "date"
# Two sorts of ADD, for a column that only they get wrong: sum(), and + and its like.
SUM, OPERATE = "sum", "operate"
# Comparing with the text 'Infinity', which to SQLite is no number.
SPELL_INFINITY = "spell infinity"

HAS_WORDS = "has cells that aren't plain numbers, such as {word}"
NAME_THE_MARK = "Pass decimal='.' or decimal=','."
_HUGE_HINT = (
    "In DuckDB, CAST it AS HUGEINT. In SQLite, printf('%40s', column) sorts rightly if none is negative. "
    "Or read it in Python."
)

_BOOLEANS = {"True": True, "TRUE": True, "true": True, "False": False, "FALSE": False, "false": False}
_EXACT_DIGITS = 15
# Stands for a cell that is missing whatever the markers are.
GAP = "\x02"
_PLAIN = re.compile(r" *[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)? *")
_YEAR_LAST = re.compile(r"\s*[09]{1,2}([-/. ])(?:[09]{1,2}|[^\W\d]{3})\1(?:[09]{2}){1,2}(?:\s|\Z)")
_LONG_POWER = re.compile(r"[eE][-+]?[09]{3}")
_TRAILING_MINUS = re.compile(r"([0-9.]+)-")


class Rules(NamedTuple):
    """What the file's separator suggests, and what the caller has settled."""

    separator: str = ""
    decimal: str | None = None
    thousands: str | None = None
    markers: frozenset[str] = MARKERS | {""}
    markers_need_proof: bool = True
    booleans: dict[str, bool] = _BOOLEANS
    na_values: Any = None

    def blank(self, label: Any, position: int, cells: Sequence[Any]) -> Sequence[Any]:
        """The cells of one column, with None for the caller's `na_values`."""
        given = self.na_values
        if isinstance(given, dict):
            given = given.get(label, given.get(position))
        if given is None:
            return cells
        words = {given} if isinstance(given, (str, int, float)) else set(given)
        words = {word.strip() if isinstance(word, str) else word for word in words}
        numbers = [
            float(word) for word in words if numerals.class_of(str(word)) and _PLAIN.fullmatch(str(word))
        ]
        words |= {*numbers, *map(str, numbers), *(f"{number:.15g}" for number in numbers)}
        return [None if (cell.strip() if type(cell) is str else cell) in words else cell for cell in cells]


class Doubt(NamedTuple):
    cause: str
    wrong_in_sql: frozenset[str]
    # False where text is what a reader expects, as for names and codes.
    is_surprising: bool = True
    remedy: str = "Convert it before you compute with it, or pass dtype= with str for it."
    # For dates that don't start with their year: how they are written, as date_form() gives it.
    forms: frozenset[str] = frozenset()
    sql_hint: str | None = None


def date_form(text: str) -> str:
    """25 Apr 2026 is 99 aaa 9999."""
    return re.sub(r"[^\W\d_]", "a", re.sub("[0-9]", "9", text))


def _date_forms(shapes: Iterable[str]) -> frozenset[str]:
    """Where days or months have no 0 in front, each can have one digit or two, whichever the tally saw."""
    forms = set(map(date_form, shapes))
    if any(re.search("(?<!9)9(?!9)", form) for form in forms):
        for form in list(forms):
            parts = re.split("(?<![9:])99?(?!9)", form, maxsplit=3)
            for digits in itertools.product(("9", "99"), repeat=len(parts) - 1):
                forms.add("".join(map(str.__add__, parts, [*digits, ""])))
    return frozenset(forms)


class Kind(NamedTuple):
    """How to read one column. Its type is int, float, bool or str, or None if it has no values."""

    type: type | None
    missing: frozenset[str]
    doubt: Doubt | None = None
    # From the column's way of writing numbers to Python's, for cells that are joined by NULs.
    rewrite: Callable[[str], str] = str
    # Whether a float may not hold each number, for its many digits or its exponent.
    is_long: bool = False

    def rewritten_missing(self) -> set[str]:
        return set(map(self.rewrite, self.missing))


class Tally:
    """The shapes that one column has shown."""

    def __init__(self, rules: Rules, numbers: int = 0, sample: int = 1536) -> None:
        """`numbers` counts the cells that aren't text. After `sample` cells, words can end the tally."""
        self.rules, self.numbers = rules, numbers
        self.shapes: Counter[str] = Counter()
        self.is_text = self.has_huge_integers = False
        self._count, self._checkpoint = 0, sample
        odd = {rules.thousands: " ", rules.decimal: "."}
        self._respelling = {ord(mark): usual for mark, usual in odd.items() if mark and mark not in ".,"}

    def add(self, cells: Packed, count: int) -> None:
        # Ever less often, and not for a short file. Once a column is text, its other cells cost nothing.
        while not self.is_text and count >= (room := self._checkpoint - self._count):
            rest = bytes(cells).split(b"\0", room)[-1]
            self._count_shapes(cells[: len(cells) - len(rest)], room)
            has_words = any(word.strip() not in self.rules.booleans for word in self._sorted()[1])
            self.is_text = has_words and not self._is_mostly_numbers()
            cells, count, self._checkpoint = rest, count - room, 2 * self._checkpoint
        if count and not self.is_text:
            self._count_shapes(cells, count)

    def _count_shapes(self, cells: Packed, count: int) -> None:
        shapes = count_shapes(
            pack(unpack(cells).translate(self._respelling)) if self._respelling else cells, count
        )
        self.shapes.update(shapes)
        self._count += count
        if any("9" * 17 in shape and re.search("[09]{19}", shape) for shape in shapes):
            digits = re.findall(r"(?<![0-9.,])-?[0-9]{19,}", unpack(cells))
            self.has_huge_integers |= any(len(each) > 20 or int(each) not in INT64 for each in digits)

    def _sorted(self) -> tuple[dict[str, Numeral], list[str], frozenset[str]]:
        """The numbers, the words, and the cells that are missing."""
        missing = frozenset(
            shape for shape in self.shapes if shape.strip() in self.rules.markers or shape == GAP
        )
        parsed = {shape: numerals.parse(shape) for shape in self.shapes if shape not in missing}
        numbers = {shape: numeral for shape, numeral in parsed.items() if numeral}
        return numbers, [shape for shape in parsed if shape not in numbers], missing

    def _is_mostly_numbers(self) -> bool:
        numbers, words, _ = self._sorted()
        # A dash or two dots stand for a number that isn't there, and may do so in most rows.
        others = [word for word in words if re.search(r"\w", word) and not numerals.qualified(word)]
        counts = [
            self.shapes[shape] for shape in {*numbers, *words}.difference(others) if re.search("[09]", shape)
        ]
        return self.numbers + sum(counts) >= max(sum(self.shapes[word] for word in others), 1)

    def has_only_words(self) -> bool:
        """Whether it has words and no number, not even one with a unit. A dash may stand for either."""
        numbers, words, _ = self._sorted()
        has_words = any(re.search(r"\w", word) for word in words)
        return has_words and not numbers and not any(map(numerals.qualified, words))

    def currencies(self) -> frozenset[str]:
        return frozenset(each.currency for each in self._sorted()[0].values()) - {""}

    def shown_mark(self) -> str | None:
        """The decimal mark, if the column's own cells leave no doubt."""
        numbers, words, _ = self._sorted()
        forms = [each for each in numbers.values() if not each.is_code and each.digits[-1] != "."]
        marks = {each.marks for each in forms} - {".,"}
        return marks.pop() if len(marks) == 1 and not words and not self._may_be_codes(forms) else None

    def hints_at_commas(self) -> bool:
        """Whether some numbers need a decimal comma, though beside words, with units or like lists."""
        numbers, words, _ = self._sorted()
        forms = [*numbers.values(), *filter(None, map(numerals.qualified, words))]
        # Four groups of digits are an address.
        has_commas = any(each.marks == "," and each.digits.count(".") < 3 for each in forms)
        return has_commas and self._is_mostly_numbers()

    def _may_be_codes(self, forms: list[Numeral]) -> bool:
        """Lists such as "1,2" between commas, and telephone numbers or addresses in groups of three."""
        if any(each.currency or each.sign not in ("none", "plus") for each in forms):
            return False
        digits = [each.digits for each in forms]
        if all(re.fullmatch(r"[09]{1,3}(?:[. ][09]{3}){2,}", each) for each in digits):
            return len({len(each) // 4 for each in digits}) == 1
        pairs = [each for each in digits if not each.isdigit()]
        is_list = self.rules.separator == "," and all(re.fullmatch(r"9[09]?,9[09]?", each) for each in pairs)
        return is_list and any(each[-2] == "," for each in pairs)

    def _mark(self, forms: list[Numeral], shown: set[str], suspects_commas: bool) -> str | None:
        """The decimal mark, given those that the file's other columns show, or only hint at."""
        fitting = {mark for mark in ".," if all(mark in each.marks for each in forms)}
        if given := self.rules.decimal or self.rules.thousands:
            mark = "," if self.rules.decimal == "," or given == self.rules.thousands == "." else "."
            return mark if mark in fitting else None
        if self._may_be_codes(forms):
            return "," if shown == {","} and any("," in each.digits for each in forms) else None
        used = {mark for mark in ".," if any(mark in each.digits for each in forms)}
        if len(fitting) < 2 or not used:
            return max(fitting, default=None)
        if len(used) == 2 or shown == used:
            return None if len(used) == 2 else used.pop()
        # Only the likes of 1,234 are left. Written as fractions, they would all have three decimals, or none
        # would end in 0. So a short whole number beside them speaks for thousands, and a long one against.
        wholes = [len(each.digits) for each in forms if each.digits.isdigit() and each.digits != "0"]
        has_short, has_long = any(size <= 3 for size in wholes), any(size > 3 for size in wholes)
        is_padded = has_short and any(len(each.digits) > 4 and each.digits[-1] == "0" for each in forms)
        currencies, separator = {each.currency for each in forms}, self.rules.separator
        if used == {"."} and "," in shown:
            return "," if has_short and not has_long and shown == {","} else None
        if suspects_commas and not currencies & {"$", "£"}:
            return None
        if used == {"."}:
            may_be_grouped = not has_long and (is_padded or has_short and separator != ",")
            return None if separator == ";" or currencies - {"", "$", "£"} or may_be_grouped else "."
        is_english = shown or currencies & {"$", "£", "¥"} or has_short and separator == ","
        return (
            "."
            if "," not in shown and not has_long and (is_english or is_padded and separator != ";")
            else None
        )

    def kind(self, shown: set[str], suspects_commas: bool) -> Kind:
        numbers, words, missing = self._sorted()
        forms = list(numbers.values())
        if not forms and all(word.strip() in self.rules.booleans for word in words):
            return Kind(bool if words else None, missing)
        if self.is_text or words and not self._is_mostly_numbers():
            if sum(self.shapes[word] * (1 if _YEAR_LAST.match(word) else -1) for word in words) > 0:
                cause = "holds dates that don't start with their year"
                doubt = Doubt(cause, frozenset({ADD, CAST, ORDER, COMPARE, DATE}), False)
                return Kind(str, missing, doubt._replace(forms=_date_forms(filter(_YEAR_LAST.match, words))))
            return Kind(str, missing, Doubt("holds text", frozenset({ADD}), False))
        has_signs = {each.sign for each in forms} & {"plus", "ledger", "trailing"}
        is_dialled = has_signs and all(each.is_bare and each.sign != "minus" for each in forms)
        if (
            is_dialled
            or self.has_huge_integers
            and all(each.is_bare for each in forms)
            or any(each.is_code for each in forms)
        ):
            is_plain = not words and self.is_plain()
            wrong = {COMPARE} if is_plain else {ADD, COMPARE} if self.is_plain() else {ADD, CAST, COMPARE}
            doubt = Doubt("holds codes, such as 007 or +31", frozenset(wrong), False)
            if self.has_huge_integers and not _sort_as_text(numbers):
                cause = "holds integers past 64 bits"
                doubt = Doubt(cause, frozenset({*wrong, ORDER}), False, sql_hint=_HUGE_HINT)
            return Kind(str, missing, doubt)
        currencies = sorted({each.currency for each in forms} - {""})
        if len(currencies) > 1:
            return Kind(str, missing, self.doubt(f"mixes the currencies {' and '.join(currencies)}"))
        if words:
            return Kind(str, missing, self.doubt(HAS_WORDS))
        if not (mark := self._mark(forms, shown, suspects_commas)):
            return Kind(
                str, missing, self.doubt("has numbers that can be read in two ways, such as {number}")
            )
        has_fractions = any(re.search(rf"[{mark}a-zA-Z]", each.digits) for each in forms)
        parts = [
            re.split(rf"[{mark}eE]", each.digits)[0] for each in forms if has_fractions or not each.is_bare
        ]
        # A float that prints in full has a fraction, and an identifier has none.
        if any(part.count("9") + part.count("0") > _EXACT_DIGITS + 3 * (not has_fractions) for part in parts):
            return Kind(str, missing, self.doubt("has numbers with more digits than a float holds"))
        is_long = any(len(each.digits) > _EXACT_DIGITS or _LONG_POWER.search(each.digits) for each in forms)
        rewrite = (
            str
            if mark == "." and self.is_plain() and not self._respelling
            else self._rewriter(mark, currencies)
        )
        return Kind(float if has_fractions else int, missing, None, rewrite, is_long)

    def is_plain(self) -> bool:
        """Whether Python and SQLite read each number as it stands."""
        return all(map(_PLAIN.fullmatch, self._sorted()[0]))

    def numbers_sort_as_text(self) -> bool:
        return _sort_as_text(self._sorted()[0])

    def doubt(self, cause: str, has_words: bool = False) -> Doubt:
        numbers, words, _ = self._sorted()
        wrong = {ADD, CAST, ORDER, COMPARE}
        if (
            self.is_plain()
            and "{number}" not in cause
            and not any(re.search("[09][, ]9", word) for word in words)
        ):
            wrong -= {CAST} if words or has_words else {ADD, CAST}
        if not (words or has_words or self.numbers) and _sort_as_text(numbers):
            wrong -= {ORDER}
        doubt = Doubt(cause, frozenset(wrong))
        if cause == HAS_WORDS and not any(re.search("[09]", word) for word in words):
            return doubt._replace(remedy="If those mean missing, list them in na_values=.")
        return doubt._replace(remedy=NAME_THE_MARK) if "{number}" in cause else doubt

    def _rewriter(self, mark: str, currencies: list[str]) -> Callable[[str], str]:
        noise = numerals.SPACES + ".,".replace(mark, "") + ")\t" + (self.rules.thousands or "")
        changes = str.maketrans("\u2212(" + (self.rules.decimal or mark), "--.", noise)
        has_trailing = any(each.sign == "trailing" for each in self._sorted()[0].values())

        def rewrite(cells: str) -> str:
            cells = (cells.replace(currencies[0], "") if currencies else cells).translate(changes)
            return _TRAILING_MINUS.sub(r"-\1", cells) if has_trailing else cells

        return rewrite


def _sort_as_text(numbers: dict[str, Numeral]) -> bool:
    """Whether numbers of these shapes have the same order as their text."""
    is_even = len({shape.replace("0", "9") for shape in numbers}) == 1
    return is_even and all(each.sign == "none" for each in numbers.values())


def decide(tallies: Sequence[Tally]) -> list[Kind]:
    """A file's columns are judged together. NA is Namibia, unless it also stands among the file's numbers."""
    shown = {mark for tally in tallies if not tally.is_text and (mark := tally.shown_mark())}
    suspects_commas = not shown and any(tally.hints_at_commas() for tally in tallies if not tally.is_text)
    kinds = [tally.kind(shown, suspects_commas) for tally in tallies]
    pairs = list(zip(tallies, kinds, strict=True))
    proven = {"", GAP}.union(
        *(kind.missing for tally, kind in pairs if kind.type in (int, float) or tally.numbers)
    )
    proven = proven.union(*(tally.rules.markers for tally in tallies if not tally.rules.markers_need_proof))
    for at, (tally, kind) in enumerate(pairs):
        if (
            kind.type is str
            and not (kind.doubt and kind.doubt.is_surprising)
            or (
                kind.type in (bool, None)
                and any(word.strip() and word not in proven for word in kind.missing)
            )
        ):
            missing = frozenset(word for word in proven if word.strip() in tally.rules.markers)
            kinds[at] = Kind(str, missing, kind.doubt)
    return kinds


def convert(kind: Kind, rules: Rules, joined: str, exact: bool) -> list[Any]:
    """The values of cells that are joined by NULs, in a column that isn't text."""
    cells = kind.rewrite(joined).split("\0")
    if kind.type in (bool, None):
        truths = {cell: rules.booleans.get(cell.strip()) for cell in set(cells)}
        return list(map(truths.get, cells))
    number: Callable[[str], Any] = int if kind.type is int else Decimal if exact else float
    if not kind.missing:
        return list(map(number, cells))
    missing = kind.rewritten_missing()
    return [None if cell in missing else number(cell) for cell in cells]
