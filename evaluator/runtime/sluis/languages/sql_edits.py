"""Finds where a statement computes on what string functions make of a doubtful column, or on JSON.

replace(n, ',', '') is still text, which sorts '999' after '1247' and which SQLite takes for greater than any
number. And if it leaves a currency sign, SQLite casts that cell to 0. Only the values that reach such a place
can tell, so sql_probe.py looks at those. A place that is found needlessly thus costs time, and no answer.
"""

import bisect
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

from sluis.languages import sql_dates, sql_operands, sql_renames
from sluis.languages.sql_renames import Item
from sluis.languages.sql_statement import Span, Statement
from sluis.tables.cell_types import ORDER, Doubt

# Being tested for equality with a text that has digits, or with a column that has no dates like 25/04/2026.
MATCH = "match"
_EDITING = {"replace", "substr", "substring", "trim", "ltrim", "rtrim", "left", "right", "translate"}
_EDITING |= {"regexp_replace", "regexp_extract", "split_part", "printf", "format", "concat", "concat_ws"}
_EXTRACTING = {
    "json_extract",
    "json_extract_string",
    "json_extract_path",
    "json_extract_path_text",
    "json_value",
}
_AFTER_TERM = {",", "asc", "desc", "nulls", "limit", "offset", ")", ";", "'"}


class _Doubted(Protocol):
    @property
    def doubt(self) -> Doubt: ...


Origin = TypeVar("Origin", bound=_Doubted)


class Place(NamedTuple):
    """An expression that may be edited text, and one thing that is done with it."""

    value: Span
    use: str
    # For MATCH, the text. For a column of a result that has no alias, the name that it must keep.
    literal: str = ""
    name: str = ""


class Edits(Generic[Origin]):
    """For one script. A name that may stand for edited text goes on doing so in its later statements."""

    def __init__(self, describe: sql_renames.Describer, json: Origin) -> None:
        self._describe, self._json = describe, json
        self._names: dict[str, Origin] = {}

    def may_have_json(self, statement: Statement) -> bool:
        return self._json in self._names.values() or bool(_extracts(statement))

    def places(
        self,
        statement: Statement,
        renames: Sequence[sql_renames.Rename],
        origin_at: Callable[[int], Origin | None],
        forms_of: sql_dates.FormsOf,
    ) -> dict[Place, Origin]:
        """`origin_at` gives the doubtful column that a token names."""
        values = self._values(statement, origin_at)
        if not values:
            return {}
        selections = list(sql_renames.selections(statement, self._describe))
        named = [(item.name, item) for _, items in selections for item in items]
        named += [(rename.to.name.lower(), rename.item) for rename in renames]
        # Until nothing is new, since an outer query comes before the one whose alias it passes on.
        while new := {
            name: origin
            for name, item in named
            if name not in self._names and (origin := self._origin_of(item, values))
        }:
            self._names |= new
            values = self._values(statement, origin_at)
        sorted_items, references = _sorted_items(statement, selections)
        places = {place: values[place.value] for place in sorted_items if place.value in values}
        for value, origin in values.items():
            if value.start not in references:
                places |= dict.fromkeys(_places_at(statement, value, forms_of), origin)
        return places

    def _origin_of(self, item: Item, values: dict[Span, Origin]) -> Origin | None:
        if item.value:
            return values.get(item.value)
        return next((self._names[name] for _, name in item.origins if name in self._names), None)

    def _values(self, statement: Statement, origin_at: Callable[[int], Origin | None]) -> dict[Span, Origin]:
        """Each expression that may have edited text for its value."""
        edits = [call for name in sorted(_EDITING) for call in sql_operands.calls(statement, name)]
        edits += sql_operands.concatenations(statement)
        columns = list(filter(statement.is_column, range(len(statement.tokens))))
        names = {at: origin for at in columns if (origin := self._names.get(statement.tokens[at].text))}
        extracts = _extracts(statement)
        origins = {extract.start: self._json for extract in extracts}
        origins |= {at: origin for at in columns if edits and (origin := names.get(at) or origin_at(at))}
        made = dict.fromkeys(extracts, self._json)
        # Of several columns in one edit, one that can't be sorted counts, since it gets the most checks.
        unsortable = [at for at, origin in origins.items() if ORDER in origin.doubt.wrong_in_sql]
        for starts in (sorted(origins), sorted(unsortable)):
            for edit in edits:
                if (at := bisect.bisect_left(starts, edit.start)) < len(starts) and starts[at] < edit.stop:
                    made[edit] = origins[starts[at]]
        spans = [(statement.spans(at), origin) for at, origin in names.items()]
        spans += [(statement.spans_around(span.start, span.stop - 1), each) for span, each in made.items()]
        return {Span(first, last + 1): origin for around, origin in spans for first, last in around}


def _extracts(statement: Statement) -> list[Span]:
    calls = [call for name in sorted(_EXTRACTING) for call in sql_operands.calls(statement, name)]
    return [*calls, *sql_operands.arrows(statement)]


def _places_at(statement: Statement, value: Span, forms_of: sql_dates.FormsOf) -> Iterator[Place]:
    first, last = value.start, value.stop - 1
    if "||" in (statement.text(first - 1), statement.text(last + 1)) or _follows_its_length(statement, first):
        return
    yield from (Place(value, use) for use in statement.uses_of(first, last))
    for operator, at in sql_dates.operands(statement, first, last):
        other = statement.tokens[at]
        if operator == "=" and other.kind == "text" and re.search("[0-9]", other.text):
            yield Place(value, MATCH, literal=other.text[1:-1])
        elif (
            operator == "=" and statement.is_column(at) and (forms := forms_of(at)) is not None and not forms
        ):
            yield Place(value, MATCH)


def _follows_its_length(statement: Statement, at: int) -> bool:
    """ORDER BY length(n), n sorts whole numbers rightly."""
    end = at - 2 - (statement.text(at - 2) in ("asc", "desc"))
    is_later_term = statement.clause(at) == "order" and statement.text(at - 1) == ","
    return is_later_term and statement.text(statement.opening(end) - 1) == "length"


def _sorted_items(
    statement: Statement, selections: list[tuple[Span, list[Item]]]
) -> tuple[list[Place], set[int]]:
    """The columns of a result to which ORDER BY refers by name or position, and the tokens that do so."""
    places, references = [], set()
    for query, items in selections:
        terms = _sorting_terms(statement, query)
        for position, item in enumerate(items, 1):
            found = [at for at in terms if statement.tokens[at].text in (item.name, str(position), "all")]
            if item.value and found:
                references.update(found)
                is_bare = statement.is_column(item.value.stop - 1) and statement.text(item.value.stop) in (
                    ",",
                    "from",
                )
                places.append(Place(item.value, ORDER, name=item.name if is_bare else ""))
    return places, references


def _sorting_terms(statement: Statement, query: Span) -> list[int]:
    """Those of its ORDER BY that are a single token."""
    return [
        at
        for at in statement.children(query)
        if statement.clause(at) == "order"
        and statement.text(at - 1) in ("by", ",")
        and statement.text(at + 1) in _AFTER_TERM
        and not _follows_its_length(statement, at)
    ]
