"""Runs a statement's query once more, to see the text that reaches the places that sql_edits.py has found."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from sluis.base.names import quoted
from sluis.languages.sql_edits import MATCH, Place
from sluis.languages.sql_statement import Span, Statement
from sluis.tables.cell_types import ADD, CAST, COMPARE, DATE, ORDER, Doubt, Rules, Tally, date_form
from sluis.tables.cells import count_shapes
from sluis.tables.columns import packed_batch

# The SQL function TAP(number, value) gives the value, and passes it on to a Listener.
TAP = "sluis_tap"
BATCH_CELLS = 20000
Listener = Callable[[int, Sequence[Any]], None]
# Runs a query that calls TAP, and drops its rows. If it fails, the statement itself will say why.
Prober = Callable[[str, Listener], None]

_COMPUTING = {"select", "with", "from", "(", "create", "insert", "update", "delete", "copy"}
_WRITING = {"insert", "update", "delete", "merge", "into"}
# SQLite casts a word to 0, which changes no sum.
_SPOILT_BY_ZEROS = {"avg", "mean", "median", "min"}
# The engine takes no word for missing, and a point for the decimal mark.
_AS_THE_ENGINE_READS = Rules(decimal=".", markers=frozenset())
# SQLite reads the number that a text starts with. A unit may follow it, but no more digits and no sign.
_READABLE = re.compile(r"\s*[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?[^-0-9]*")
_NUMBER_TYPE = re.compile(
    r"\w*int(?:eger|[0-9]*)|float[48]?|double|real|dec(?:imal)?|numeric|long|short|signed"
)
_DIGIT = re.compile("[0-9]")
_MONTH_AND_YEAR = re.compile(r"[0-9]{1,2}[-/. ]([0-9]{4})")
_CAST_HINT = "CAST it AS DOUBLE before you sort it or compare it with a number."
_REST_HINT = "Take the other signs and thousands marks out with replace() too, or skip those rows with CASE."
_WORD_HINT = "Leave those rows out with WHERE, or make such a result NULL with nullif()."


class Finding(NamedTuple):
    place: Place
    cause: str
    # None for the usual one about dates.
    hint: str | None


def find_wrong(
    statement: Statement, doubts: dict[Place, Doubt], casts_are_checked: bool, probe: Prober
) -> Finding | None:
    """`doubts` has, for each place, that of the column which its text is made of."""
    by_value: dict[Span, list[_Witness]] = defaultdict(list)
    for place, doubt in doubts.items():
        if (witness := _Witness(statement, place, doubt, casts_are_checked)).is_needed():
            by_value[place.value].append(witness)
    tapped = list(by_value.values())

    def listen(number: int, values: Sequence[Any]) -> None:
        if cells := [each for each in values if type(each) is str]:
            for witness in tapped[number]:
                witness.see(cells)

    names = {value: max(each.place.name for each in witnesses) for value, witnesses in by_value.items()}
    if names and (query := _as_query(statement, _writer_with_taps(statement, names))):
        probe(query, listen)
    return next(filter(None, map(_Witness.finding, itertools.chain(*tapped))), None)


class _Witness:
    """Judges the text that reaches one place."""

    def __init__(self, statement: Statement, place: Place, doubt: Doubt, casts_are_checked: bool) -> None:
        self.place, self._doubt, self._casts_are_checked = place, doubt, casts_are_checked
        self._is_date = DATE in doubt.wrong_in_sql
        call = _call_around(statement, place.value.start)
        self._function = statement.text(call)
        # DuckDB computes an aggregate's argument also for the rows that its FILTER leaves out.
        self._is_tried = _is_tried_as_number(statement, place.value) and not statement.has_filter(call)
        self._tally = Tally(_AS_THE_ENGINE_READS)
        self._example: str | None = None
        self._years: set[str] = set()
        self._has_match = False

    def is_needed(self) -> bool:
        """DuckDB fails by itself where it can't make text a number, unless it is told to try."""
        if self.place.use in (ADD, CAST):
            hides_nulls = self._is_tried and self._function in (*_SPOILT_BY_ZEROS, "sum", "max")
            return not self._is_date and (hides_nulls or not self._casts_are_checked)
        if self.place.use in (DATE, MATCH):
            return self._is_date
        if self.place.use == COMPARE:
            return not self._casts_are_checked
        return self.place.use == ORDER and ORDER in self._doubt.wrong_in_sql

    def see(self, cells: list[str]) -> None:
        telling: Iterable[str] = filter(_DIGIT.search, cells)
        if self.place.use in (ADD, CAST):
            # Many cells have few shapes.
            if all(map(_READABLE.fullmatch, count_shapes(packed_batch(cells), len(cells)))):
                return
            minds_words = self._function in _SPOILT_BY_ZEROS and not self._casts_are_checked
            telling = itertools.filterfalse(_READABLE.fullmatch, cells if minds_words else telling)
        elif self.place.literal:
            self._has_match = self._has_match or date_form(self.place.literal) in map(date_form, set(cells))
        elif self.place.use != COMPARE:
            self._tally.add(packed_batch(cells), len(cells))
            if self._is_date and self.place.use == ORDER:
                self._years.update(match[1] for match in map(_MONTH_AND_YEAR.fullmatch, cells) if match)
        if self._example is None:
            self._example = next(iter(telling), None)

    def finding(self) -> Finding | None:
        place, example = self.place, self._example
        if example is None or self._has_match:
            return None
        if place.use in (ADD, CAST):
            hint = _REST_HINT if _DIGIT.search(example) else _WORD_HINT
            return Finding(place, f"still has cells such as {example[:40]!r}", hint)
        cause = f"is still text, such as {example[:40]!r}"
        if place.use == COMPARE:
            return Finding(place, cause, _CAST_HINT)
        doubt = self._tally.kind(set(), False).doubt
        if place.literal or len(self._years) > 1 or doubt and DATE in doubt.wrong_in_sql:
            return Finding(place, cause, None)
        # Numbers with a 0 in front are codes, unless they were made of amounts.
        are_numbers = (
            not doubt or doubt.is_surprising or COMPARE in doubt.wrong_in_sql and self._doubt.is_surprising
        )
        is_missorted = place.use == ORDER and are_numbers and not self._tally.numbers_sort_as_text()
        return Finding(place, cause, _CAST_HINT) if is_missorted else None


def _is_tried_as_number(statement: Statement, value: Span) -> bool:
    kind, after = statement.text(value.stop + 1), statement.text(value.stop + 2)
    is_number = bool(_NUMBER_TYPE.fullmatch(kind)) and after in (")", "(", "precision")
    return is_number and statement.text(value.start - 2) == "try_cast"


def _call_around(statement: Statement, at: int) -> int:
    """The nearest one that isn't a cast, or -1."""
    while (at := statement.parent(at)) > 0:
        if statement.is_name(at - 1) and statement.text(at - 1) not in ("cast", "try_cast"):
            return at - 1
    return -1


def _writer_with_taps(statement: Statement, names: dict[Span, str]) -> Callable[[Span], str]:
    """Writes a part of the statement with TAP around each expression, and its name if it has one."""
    before: dict[int, str] = defaultdict(str)
    after: dict[int, str] = defaultdict(str)
    # The inner of two expressions comes first, and so gets the inner brackets.
    for number, value in sorted(enumerate(names), key=lambda each: each[1].stop - each[1].start):
        before[value.start] = f"{TAP}({number}, {before[value.start]}"
        after[value.stop] += f") AS {quoted(names[value])} " if names[value] else ") "
    edges = sorted({*before, *after})

    def write(span: Span) -> str:
        cuts = [span.start, *(at for at in edges if span.start < at < span.stop), span.stop]
        parts = map(Span, cuts, cuts[1:]) if span.start < span.stop else ()
        return "".join(before[part.start] + statement.source(part) + after[part.stop] for part in parts)

    return write


def _as_query(statement: Statement, write: Callable[[Span], str]) -> str | None:
    """A query that computes what the statement does, and changes nothing."""
    text, whole = statement.text, Span(0, len(statement.tokens))
    top = statement.children(whole)
    # A view's rows may never end, if only some are read.
    if text(0) not in _COMPUTING or "view" in map(text, top) and "recursive" in statement.names():
        return None
    verb = next((at for at in top if text(at) in ("insert", "update", "delete")), 0)
    if text(0) != "with" or not verb:
        return _rows_of(statement, whole, write)
    query = _rows_of(statement, Span(verb, whole.stop), write)
    is_writing = any(text(at) in _WRITING for at in range(verb))
    return f"{write(Span(0, verb))} SELECT * FROM ({query})" if query and not is_writing else None


def _rows_of(statement: Statement, whole: Span, write: Callable[[Span], str]) -> str | None:
    text, top, verb = statement.text, statement.children(whole), statement.text(whole.start)
    first = {text(at): at for at in reversed(top)}
    ends = (
        at for at in top if text(at) in (";", "returning") or (text(at), text(at + 1)) == ("on", "conflict")
    )
    stop = next(ends, whole.stop)
    if verb == "update" and "set" in first:
        start, where = first["set"] + 1, first.get("where", stop)
        others = first.get("from", where)
        signs = [at for at in top if start < at < others and text(at) == "=" and text(at - 2) in ("set", ",")]
        values = map(write, map(Span, [at + 1 for at in signs], [*(at - 2 for at in signs[1:]), others]))
        target = Span(whole.start + (3 if text(whole.start + 1) == "or" else 1), start - 1)
        tables = filter(None, map(write, (target, Span(others + 1, where))))
        query = f"SELECT {', '.join(values)} FROM {', '.join(tables)} {write(Span(where, stop))}"
    elif verb == "delete":
        start, using = whole.start + 1, first.get("using", stop)
        query = "SELECT 1 " + ", ".join(filter(None, map(write, (Span(start, using), Span(using + 1, stop)))))
    else:
        start = min(first.get(word, stop) for word in ("with", "select", "from"))
        if start == stop:
            bracketed = (at for at in top if text(at) == "(" and text(at + 1) in ("with", "select", "from"))
            start, stop = next(map(statement.inside, bracketed), (stop, stop))
        query = write(Span(start, stop))
    writes = any(text(at) in _WRITING for at in range(start, stop))
    return query if start < stop and not writes else None
