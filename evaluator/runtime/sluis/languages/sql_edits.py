"""Finds where string functions edit a doubtful column, and judges the text that they give.

replace(n, ',', '') is still text, which sorts '999' after '1247' and which SQLite takes for greater than any
number. And if it leaves a currency sign, SQLite casts that cell to 0.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

from sluis.languages.sql_statement import Span, Statement
from sluis.tables.cell_types import COMPARE, ORDER, Doubt, Rules, Tally
from sluis.tables.columns import packed_batch

_EDITING = {"replace", "substr", "substring", "trim", "ltrim", "rtrim", "left", "right", "translate"}
_EDITING |= {"regexp_replace", "regexp_extract", "split_part"}
# An edit may have these around it or among its arguments.
_ENCLOSING = _EDITING | {"nullif", "coalesce", "ifnull", "lower", "upper"}
_HARMLESS = _ENCLOSING | {"instr", "strpos", "length", "char", "chr"}
_PATTERN_TESTS = {"like", "ilike", "glob", "regexp", "similar", "~"}
_PLAIN = re.compile(r" *[-+]?[0-9]*\.?[0-9]+ *")
# The engine takes no word for missing, and a point for the decimal mark.
_AS_THE_ENGINE_READS = Rules(decimal=".", markers=frozenset())
_HINT = (
    "CAST the result AS DOUBLE before you sort or compare it. Before that, take every sign and thousands "
    "mark out with replace(), and leave out the cells that are no numbers, as with nullif(column, '..')."
)

# The cells of a query's one column, some at a time. There are none if it fails.
Fetcher = Callable[[str], Iterable[list[Any]]]


class Edit(NamedTuple):
    """A call whose result depends on one column alone."""

    first: int
    last: int
    # The tokens that name the column.
    mentions: list[int]


class Verdict(NamedTuple):
    doubt: Doubt | None
    # Whether all that isn't a plain number has no digit, and so adds nothing to a sum.
    adds_up: bool


def find(statement: Statement, names: Collection[str]) -> list[Edit]:
    """Those of a query come before those of the queries that can read from it."""
    found: dict[int, Edit] = {}
    for call in (at for function in _EDITING for at in statement.calls(function)):
        edit = None
        while statement.text(call) in _ENCLOSING and (wider := _edit_at(statement, call, names)):
            edit, call = wider, statement.parent(call) - 1
        if edit:
            found[edit.first] = edit
    outermost = [
        each
        for each in found.values()
        if not any(other.first < each.first < other.last for other in found.values())
    ]
    return sorted(outermost, key=lambda each: (statement.end(_query_of(statement, each.first)), each.first))


def _edit_at(statement: Statement, call: int, names: Collection[str]) -> Edit | None:
    inside = range(*statement.inside(call + 1))
    calls = {statement.text(at) for at in inside if statement.text(at + 1) == "(" and statement.is_name(at)}
    mentions = [at for at in inside if statement.is_column(at)]
    columns = {statement.tokens[at].text for at in mentions}
    is_alone = len(columns) == 1 and columns <= set(names) and calls <= _HARMLESS
    return Edit(call, inside.stop, mentions) if is_alone and inside.stop < len(statement.tokens) else None


def _query_of(statement: Statement, at: int) -> int:
    """The bracket around the query that the token is part of, or -1."""
    while not statement.clause(at) and statement.parent(at) >= 0:
        at = statement.parent(at)
    return statement.parent(at)


def before_ordering(statement: Statement, edit: Edit) -> Span:
    """The part of the edit's query in which a name means a table's column, and not that of its result."""
    query = statement.inside(_query_of(statement, edit.first))
    later = (at for at in statement.children(query) if at > edit.last and statement.text(at) == "order")
    return Span(query.start, next(later, query.stop))


def applied_to(statement: Statement, edit: Edit, value: str) -> str:
    """The edit's SQL, with `value` for the column."""
    parts, start = [], edit.first
    for at in edit.mentions:
        parts += [statement.source(Span(start, at - 2 * (statement.text(at - 1) == "."))), value]
        start = at + 1
    return " ".join([*parts, statement.source(Span(start, edit.last)), ")"])


def uses(statement: Statement, edit: Edit) -> Iterator[tuple[str, bool]]:
    """Each thing that is done with the edit's result, and whether that is only to add it up."""
    for first, last in statement.spans_around(edit.first, edit.last):
        if "||" in (statement.text(first - 1), statement.text(last + 1)):
            return
        call = statement.parent(first) - 1
        if statement.text(call) == "cast" and statement.text(call - 1) == "(":
            is_summed = (
                statement.text(call - 2) in ("sum", "total")
                and statement.text(statement.end(call + 1) + 1) == ")"
            )
        else:
            is_summed = statement.text(call) in ("sum", "total") and (first, last) == (
                call + 2,
                statement.end(call + 1) - 1,
            )
        yield from ((use, is_summed) for use in statement.uses_of(first, last))
        if statement.is_sorted_by_position(first, last):
            yield ORDER, False


def sorted_out(statement: Statement, edits: list[Edit], names: Collection[str]) -> Iterator[str]:
    """The columns of which an edit may see only some cells, as when each currency has its own branch."""
    for at, name in statement.mentions(names):
        if statement.text(at + 1 + (statement.text(at + 1) == "not")) in _PATTERN_TESTS:
            yield name
    for edit in edits:
        around = edit.first
        while (
            around >= 0
            and statement.text(around) != "case"
            and statement.text(around - 1) not in ("iif", "if")
        ):
            around = statement.parent(around)
        if around >= 0 or statement.text(edit.last + 1) in (*_PATTERN_TESTS, "=", "<>", "!=", "in", "not"):
            yield statement.tokens[edit.mentions[0]].text


def judge(batches: Iterable[list[Any]], casts_are_checked: bool) -> Verdict:
    """What the rules for a file's columns say of an edit's results."""
    tally, numeral, word = Tally(_AS_THE_ENGINE_READS), None, None
    for batch in batches:
        cells = [cell for cell in batch if type(cell) is str]
        if cells:
            tally.add(packed_batch(cells), len(cells))
        if numeral is None and not all(map(_PLAIN.fullmatch, tally.shapes)):
            odd = [cell for cell in cells if not _PLAIN.fullmatch(cell)]
            numeral = next((cell for cell in odd if re.search("[0-9]", cell)), None)
            word = next(iter(odd), None) if word is None else word
    if not tally.shapes:
        return Verdict(None, True)
    doubt = tally.kind(set(), False).doubt
    if not doubt or doubt.is_surprising:
        example = word if numeral is None else numeral
        cause = "holds numbers as text" if example is None else f"has cells such as {example[:40]!r}"
        doubt = tally.doubt("")._replace(cause=cause, sql_hint=_HINT)
    # DuckDB makes text a number to compare it with one, or fails.
    if casts_are_checked:
        doubt = doubt._replace(wrong_in_sql=doubt.wrong_in_sql - {COMPARE})
    return Verdict(doubt, numeral is None)
