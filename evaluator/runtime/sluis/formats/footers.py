"""What stands at a table's ends and isn't part of it: notes, and a row of totals."""

import functools
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sluis.formats import headers
from sluis.tables import numerals
from sluis.tables.columns import Column, TextColumn
from sluis.tables.decoding import InputError, warn

_NOTE = re.compile(
    r"(?i)```|[*†#©]\s*\S.*\s|(?:sources?|notes?|quellen?|bron|fuente|källa|remarks?)\s*:|(?:_{5,}|\x1a)\Z"
)
_TOTAL = re.compile(
    r"(?i)\W*(?:(?:grand|overall|net) |sub-?)?(?:totaa?l(?:[est]|es)?|sum|summ[ae]|somme"
    r"|(?:ins)?gesamt(?:summe)?|i alt|razem|итого|合[计計])\b|.* totals?\W*\Z"
)
# Names of the whole, which prove nothing alone, but make a sum no coincidence.
_WHOLE = re.compile(
    r"(?i)\W*(?:world(?:wide)?|global|all(?: \w+)?|overall|combined|national|nationwide|eu-? ?[0-9]*"
    r"|welt|wereld|monde|mundo|alle|tous|todos)\W*\Z"
)
# A total may have this many rows beneath it, such as a mean, or tax and a grand total.
_SUMMARY_ROWS = 3
_COMPARED_ROWS = 64
# More terms than these seldom add up to another row by chance.
_FEW_TERMS = 5
_BATCH_CELLS = 8192
_NO_DIGITS = bytes(set(range(256)) - set(b"\x000123456789"))
# How many rows at each end are searched for a total, and how many at the foot for notes.
END_ROWS, NOTE_ROWS = 512, 64


def warn_of_notes(name: str) -> None:
    warn(f"the notes beneath the table of the input {name!r} were left out. skipfooter=0 keeps them.")


def count_notes(above: Sequence[str], rows: headers.Rows) -> int:
    """How many of the last rows are notes or empty. `above` is the header."""
    count = 0
    has_gaps = sum(map(headers.is_empty, rows)) * 3 > len(rows) + 3
    for at in reversed(range(len(rows))):
        first, *others = [cell.strip() for cell in rows[at] if cell.strip()] or [""]
        if (
            first
            and _NOTE.match(first)
            and not (others and numerals.class_of(others[-1]) and ":" not in first)
        ):
            count = len(rows) - at
        elif others or len(above) < 2 or first and (numerals.class_of(first) or " " not in first):
            break
        elif not (first or has_gaps) or at and first.count(" ") > 2 and _says_total(rows[at - 1]):
            count = len(rows) - at
    return count if len(above) > 1 else 0


def _says_total(row: Sequence[str]) -> bool:
    return any(map(_TOTAL.match, row))


def find_total(
    name: str, columns: Sequence[Column], ends: dict[int, Sequence[str]], may_lack_rows: bool = False
) -> int | None:
    """0 or -1 if that row is the sum of the others. `ends` has the first and last rows, by position."""
    count = max(ends) + 1
    if count > 2 and _may_be_first_total(columns, list(ends.values())[:_COMPARED_ROWS]):
        raise InputError(
            "the first row may be a total of the others, or data. Pass skiprows= and names= to start beneath "
            "it, or skipfooter=0 to keep it."
        )
    at = next((at for at, row in ends.items() if _says_total(row)), count)
    if _is_last_total(name, columns, list(ends.values())[-_COMPARED_ROWS:], count, may_lack_rows):
        at = -1
    elif at >= count - 1 or count < 3 or at == 1 or not _adds_up(columns, at, ends[at]):
        return None
    if at < 1:
        warn(
            f"the {'last' if at else 'first'} row of the input {name!r} is the sum of the others, and was "
            "left out. skipfooter=0 keeps it."
        )
        return at
    if at >= count - 1 - _SUMMARY_ROWS:
        raise InputError(
            f"a total of the rows above it stands near the table's end. Pass nrows={at} to stop before it, "
            "or skipfooter=0 to keep every row."
        )
    label = next(filter(_TOTAL.match, ends[at]))
    warn(f"the input {name!r} has subtotals, such as {label!r}. Leave them out before you add up its rows.")
    return None


def _adds_up(columns: Sequence[Column], at: int, row: Sequence[str]) -> bool:
    """Whether a row is the sum of those above it, or the first row that of those beneath."""
    numeric = [each for each, cell in zip(columns, row, strict=True) if numerals.class_of(cell) == "number"]
    verdicts = set()
    for column in numeric:
        if at:
            verdicts.add(_compare(itertools.islice(column.values(exact=False), at + 1), len(numeric) > 1))
        else:
            verdicts.add(_compare_end(column, 0, len(numeric) > 1))
    return "sure" in verdicts or verdicts - {None} == {"weak"}


def _labels(row: Sequence[str]) -> list[str]:
    return [cell for cell in row if cell.strip() and not numerals.class_of(cell)]


def _names_whole(rows: headers.Rows) -> bool:
    """Whether the last row has a name such as World, in a column where the row before it hasn't."""
    return any(_WHOLE.match(own) and own != other for own, other in zip(rows[-1], rows[-2], strict=True))


def _may_be_first_total(columns: Sequence[Column], head: headers.Rows) -> bool:
    """For a row that doesn't say Total. In a sorted table, a small number is often the sum by chance."""
    row, rising = head[0], head[::-1]
    if _says_total(row) or not (_labels(row) or _labels(head[1])):
        return False
    numeric = [
        at for at, cell in enumerate(row) if numerals.class_of(cell) == "number" and _may_be_sum(rising, at)
    ]
    names_whole, verdicts = _names_whole(rising), {}
    for at in numeric:
        if verdict := _compare_end(columns[at], 0, len(numeric) > 1):
            if verdict not in ("sure", "weak") and not names_whole:
                return False
            verdicts[at] = verdict
    if names_whole:
        return bool(set(verdicts.values()) - {"differs"})
    return "sure" in verdicts.values() and (len(verdicts) > 1 or not _may_be_chance(head, *verdicts))


def _may_be_chance(head: headers.Rows, at: int) -> bool:
    """A few round numbers under a label count in their common step: 1500, 700, 500 and 300 are small."""
    first, *others = (int(re.sub("[^0-9]", "", row[at])[:30] or 0) for row in head)
    is_few = len(others) <= _FEW_TERMS and bool(_labels(head[0]))
    return first < 100 * (math.gcd(first, *others) if is_few else 1)


def _is_last_total(
    name: str, columns: Sequence[Column], tail: headers.Rows, count: int, may_lack_rows: bool
) -> bool:
    labels = _labels(tail[-1])
    says_total, names_whole = _says_total(labels), _names_whole(tail)
    is_unlabelled = not labels and bool(_labels(tail[0]))
    numeric = [at for at, cell in enumerate(tail[-1]) if numerals.class_of(cell) == "number"]
    if not says_total:
        # Adding up is the slow part, and a sum is no shorter than its terms.
        numeric = [at for at in numeric if _may_be_sum(tail, at)]
    verdicts = []
    for verdict in filter(None, (_compare_end(columns[at], -1, len(numeric) > 1) for at in numeric)):
        if not (says_total or names_whole) and verdict not in ("sure", "weak"):
            return False
        verdicts.append(verdict)
    sure, weak = verdicts.count("sure"), verdicts.count("weak")
    if (
        says_total
        and (sure or weak and weak == len(verdicts))
        or is_unlabelled
        and sure + weak == len(verdicts) > 0
    ):
        return True
    if (
        says_total
        and (weak or "subtotals" in verdicts or may_lack_rows and numeric)
        or names_whole
        and set(verdicts) - {"differs"}
        or sure
        and sure + weak == len(verdicts)
    ):
        raise InputError(
            f"the last row may be a total of the others, or data. Pass nrows={count - 1} to leave it out, "
            "or skipfooter=0 to keep it."
            + " The table seems to have subtotals too."
            * ("subtotals" in verdicts)
        )
    if says_total and numeric and len(labels) == 1:
        warn(
            f"the last row of the input {name!r} says {labels[0]!r}, but isn't the sum of the "
            "others. It was kept."
        )
    return False


def _may_be_sum(tail: headers.Rows, at: int) -> bool:
    digits = [re.sub(r"\D", "", re.sub(r"[.,]\d\d?\D*$", "", row[at])) or "0" for row in tail]
    is_signed = any(re.search(r"[-(−]|[.,]\d{3}", row[at]) for row in tail)
    return len(tail) > 2 and (
        is_signed or sum(int(each[:30]) for each in digits[:-1]) <= int(digits[-1][:30])
    )


def _compare_end(column: Column, end: int, has_others: bool) -> str | None:
    """Compares the first or the last cell with the sum of the others."""
    # A summary settles nearly every long column, without a Python object for each of its cells.
    if (
        isinstance(column, TextColumn)
        and sum(column.counts) > _COMPARED_ROWS
        and (summary := column.summary())
    ):
        amount = next(_amounts([list(column.convert(column.batches[end], exact=False))[end]]), None)
        is_constant = summary.least == summary.greatest
        if amount == 0 or amount and is_constant and abs(summary.total) > 2.5 * abs(amount):
            return None
        if amount and not is_constant:
            # More than the slack that _compare allows for subtotals, and than the error of a sum of floats.
            slack = abs(amount) / 100 + summary.magnitude * sum(column.counts) * 2**-50
            if min(abs(summary.total - times * amount) for times in (2, 3)) > slack:
                return "differs"
    cells = column.values(exact=False)
    return _compare(cells if end else reversed(list(cells)), has_others)


def _compare(cells: Iterable[Any], has_others: bool) -> str | None:
    """None for a column that says nothing, such as row numbers or a year that every row has."""
    *terms, last = list(_amounts(cells)) or [0]
    is_constant = len(terms) > 1 and all(term == last for term in terms)
    if not (terms and last) or is_constant or has_others and [*terms, last] == [1, 2, 3]:
        return None
    total, unit = math.fsum(terms), _unit(last)
    # Each published figure is rounded by itself.
    slack = min(unit * math.sqrt(len(terms)), abs(last) / 500) + abs(last) * 1e-12
    if abs(total - last) > slack:
        return "subtotals" if len(terms) > 3 and abs(total - 2 * last) <= 2 * slack else "differs"
    is_rare = abs(last) >= 1000 * unit and len(terms) > 2 or len(terms) > _FEW_TERMS
    return "sure" if is_rare and sum(map(bool, terms)) > 2 else "weak"


def _amounts(cells: Iterable[Any]) -> Iterator[Any]:
    """Those of the cells that have one. In a column that stays text, a total still shows in the digits."""
    rest = iter(cells)
    while batch := list(itertools.islice(rest, _BATCH_CELLS)):
        # One pass over all of the text is several times as quick as one for each cell.
        joined = "\0".join([cell.replace("\0", "?") for cell in batch if type(cell) is str])
        signs = map(_sign_of, numerals.shapes(joined).split("\0"))
        texts = zip(
            signs, joined.encode(errors="replace").translate(None, _NO_DIGITS).split(b"\0"), strict=True
        )
        for cell in batch:
            if type(cell) is str:
                sign, digits = next(texts)
                if sign and digits:
                    yield sign * int(digits[:30])
            elif type(cell) in (int, float) and math.isfinite(cell):
                yield cell


@functools.lru_cache(maxsize=4096)
def _sign_of(shape: str) -> int:
    """0 for what is no amount."""
    if numerals.class_of(shape) != "number" or re.match(r"0\d|.*[a-zA-Z%]", shape):
        return 0
    return -1 if re.search("[-(−]", shape) else 1


def _unit(number: Any) -> float:
    return float(10.0 ** -len(f"{number:.6f}".rstrip("0").partition(".")[2]))
