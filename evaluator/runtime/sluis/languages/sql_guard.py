"""Stops SQL that computes on a column of text, where the engine would give a wrong number without a word.

SQLite adds "1,234" up as 1, and both engines sort '10' before '9'. Selecting, grouping, matching and string
functions stay free, so a query can repair such a column itself. What a repair gives is judged in its turn.
"""

import functools
from collections.abc import Collection, Iterable
from typing import NamedTuple

from sluis.base.names import distinct_to_sql
from sluis.languages import sql_dates, sql_edits, sql_probe, sql_renames
from sluis.languages.sql_statement import Span, Statement, is_within
from sluis.tables.cell_types import ADD, CAST, COMPARE, DATE, ORDER, SPELL_INFINITY, Doubt
from sluis.tables.columns import Table
from sluis.tables.lookalikes import MAY_BE_A_CODE

_NUMBER_HINT = (
    "Make it a number first: with replace(), take out its thousands marks and make its decimal mark a point, "
    "then CAST it AS DOUBLE; leave out the cells that are none, as with nullif(column, '..'). Or compare it "
    "with text in quotes, or read it in Python."
)
_DATE_HINT = (
    "Make it a date first: in DuckDB with strptime(column, '%d/%m/%Y') or the format that fits, in SQLite by "
    "joining its substr() parts as YYYY-MM-DD. Or read it in Python, with parse_dates=."
)


class Refusal(NamedTuple):
    message: str
    hint: str
    start: int


class _Guarded(NamedTuple):
    table: str
    column: str
    doubt: Doubt


class _Renamed(NamedTuple):
    """A doubtful column under a name that a statement gave it, which a sound column may have had too."""

    guarded: _Guarded
    statement: Statement
    sources: tuple[Span, ...]
    # The table or view that the statement writes, through which later ones see it.
    holder: str | None


# DuckDB takes every value out of JSON as text, and SQLite those in quotes.
_JSON = _Guarded("", "", Doubt("comes out of JSON", frozenset({ADD, CAST, ORDER, COMPARE})))


def _hint(doubt: Doubt) -> str:
    return doubt.sql_hint or (_DATE_HINT if DATE in doubt.wrong_in_sql else _NUMBER_HINT)


def _refusal(guarded: _Guarded, action: str, start: int) -> Refusal:
    table, column, doubt = guarded
    state = "" if SPELL_INFINITY in doubt.wrong_in_sql else "is text, since it "
    return Refusal(
        f"the column {column!r} of the input {table!r} {state}{doubt.cause}. "
        f"{action} would give a wrong answer.",
        _hint(doubt),
        start,
    )


class Guard:
    """For one script. A name that stands for a doubtful column goes on doing so in its later statements."""

    def __init__(
        self, casts_are_checked: bool, describe: sql_renames.Describer, probe: sql_probe.Prober
    ) -> None:
        self._casts_are_checked, self._describe, self._probe = casts_are_checked, describe, probe
        self._edits: sql_edits.Edits[_Guarded] = sql_edits.Edits(describe, _JSON)
        self._tested: set[str] = set()
        self._guarded: dict[str, list[_Guarded]] = {}
        self._renamed: dict[str, list[_Renamed]] = {}
        self._sound: dict[str, set[str]] = {}

    def add_table(self, name: str, table: Table) -> None:
        self._sound[name.lower()] = set()
        for label, column in zip(distinct_to_sql(table.names()), table.columns, strict=True):
            if doubt := column.doubt:
                self._guarded.setdefault(label.lower(), []).append(_Guarded(name, label, doubt))
            else:
                self._sound[name.lower()].add(label.lower())
            # No refusal can tell of this doubt, since the column is text under either reading.
            if doubt == MAY_BE_A_CODE:
                column.warn_if_doubtful(name)

    def check(self, statement: Statement) -> Refusal | None:
        if not self._guarded and not self._edits.may_have_json(statement):
            return None
        if statement.text(0) == "drop":
            self._forget(statement.written_table())
        # Both before and after: a cast on the way needs the tests, and a test may be of a new name.
        self._tested.update(statement.tested(self._guarded))
        renames = sql_renames.find(statement, self._describe)
        self._follow_names(statement, renames)
        self._tested.update(statement.tested(self._guarded))
        return (
            self._judge(statement, statement.uses(self._guarded))
            or self._judge_dates(statement)
            or self._judge_edits(statement, renames)
        )

    def check_ordinals(self, statement: Statement, result_names: list[str]) -> Refusal | None:
        """For ORDER BY 2, after check()."""
        return self._judge(statement, statement.ordinals(result_names))

    def check_unseen(self, start: int) -> Refusal | None:
        """For a query that is computed, and so may do anything with any column."""
        for guarded in (each for named in self._guarded.values() for each in named):
            if ORDER in guarded.doubt.wrong_in_sql:
                refusal = _refusal(guarded, "A computed query that sorts it", start)
                return refusal._replace(hint="Give query() or query_table() one text in single quotes.")
        return None

    def _judge(self, statement: Statement, uses: Iterable[tuple[int, str, str]]) -> Refusal | None:
        for at, name, use in uses:
            for guarded in self._meant(statement, at, name):
                if use in guarded.doubt.wrong_in_sql or use == CAST and self._casts_words(name, guarded):
                    action = "Comparing it with text" if use == SPELL_INFINITY else "Computing on it"
                    return _refusal(guarded, action, statement.tokens[at].start)
        return None

    def _casts_words(self, name: str, guarded: _Guarded) -> bool:
        """SQLite casts a word to 0, so the script must show that it sets the words apart."""
        is_safe = self._casts_are_checked or not self._tested.isdisjoint((name, guarded.column.lower()))
        return guarded.doubt.is_surprising and ADD in guarded.doubt.wrong_in_sql and not is_safe

    def _forms_of(self, statement: Statement, at: int) -> Collection[str] | None:
        name = statement.tokens[at].text
        if meant := self._meant(statement, at, name):
            return [form for each in meant for form in each.doubt.forms]
        tables = statement.tables_for(at, set(self._sound))
        is_sound = any(name in self._sound[table] for table in tables)
        return () if is_sound and not statement.is_redefined(at, name, [name]) else None

    def _judge_dates(self, statement: Statement) -> Refusal | None:
        forms_of = functools.partial(self._forms_of, statement)
        for at, name in statement.mentions(self._guarded):
            meant = self._meant(statement, at, name)
            for guarded in (each for each in meant if each.doubt.forms):
                is_key = statement.text(statement.parent(at) - 1) == "using"
                if sql_dates.is_mismatched(statement, at, guarded.doubt.forms, forms_of) or (
                    is_key and any(each.doubt.forms.isdisjoint(guarded.doubt.forms) for each in meant)
                ):
                    return _refusal(guarded, "Matching it with another form", statement.tokens[at].start)
        return None

    def _judge_edits(self, statement: Statement, renames: list[sql_renames.Rename]) -> Refusal | None:
        def origin_at(at: int) -> _Guarded | None:
            """What is made of plain words is SQL's own business."""
            meant = self._meant(statement, at, statement.tokens[at].text)
            return next((each for each in meant if each.doubt.wrong_in_sql & {ORDER, COMPARE}), None)

        places = self._edits.places(
            statement, renames, origin_at, functools.partial(self._forms_of, statement)
        )
        doubts = {place: origin.doubt for place, origin in places.items()}
        if not (finding := sql_probe.find_wrong(statement, doubts, self._casts_are_checked, self._probe)):
            return None
        place, cause, hint = finding
        origin = places[place]
        made = f"the string functions make of the column {origin.column!r} of the input {origin.table!r}"
        subject = "comes out of JSON" if origin is _JSON else made
        action = "Matching it with another form" if place.use == sql_edits.MATCH else "Computing on it"
        return Refusal(
            f"what {subject} {cause}. {action} would give a wrong answer.",
            hint or _DATE_HINT,
            statement.tokens[place.value.start].start,
        )

    def _meant(self, statement: Statement, at: int, name: str, query: Span | None = None) -> list[_Guarded]:
        """The doubtful columns that a name can mean there."""
        if name not in self._guarded:
            return []
        renamed = [
            each.guarded for each in self._renamed.get(name, ()) if self._holds(each, statement, at, name)
        ]
        if statement.is_redefined(at, name, self._guarded):
            return renamed
        tables = statement.tables_for(at, set(self._sound), query)
        has_sound_twin = any(name in self._sound[table] for table in tables)
        return renamed + [
            each
            for each in self._guarded[name]
            if each.table.lower() in tables and (each.doubt.is_surprising or not has_sound_twin)
        ]

    def _holds(self, renamed: _Renamed, statement: Statement, at: int, name: str) -> bool:
        is_own = renamed.statement is statement
        sources = renamed.sources if is_own else ()
        if is_within(at, sources) or not (is_own or renamed.holder in statement.names()):
            return False
        others = self._sound.keys() - {renamed.holder}
        return not (
            statement.qualifying(at, others) or statement.is_redefined(at, name, self._guarded, sources)
        )

    def _count(self) -> int:
        return sum(map(len, self._guarded.values())) + sum(map(len, self._renamed.values()))

    def _rename(self, name: str, renamed: _Renamed) -> None:
        self._guarded.setdefault(name, [])
        if renamed not in self._renamed.setdefault(name, []):
            self._renamed[name].append(renamed)

    def _follow_names(self, statement: Statement, renames: list[sql_renames.Rename]) -> None:
        holder = statement.written_table()
        # Until nothing is new, since an outer query comes before the one whose alias it passes on.
        known = 0
        while known < (known := self._count()):
            self._follow_aliases(statement)
            for rename in renames:
                self._follow_rename(statement, rename, holder if rename.is_stored else None)
        is_column_change = any(rename.is_stored for rename in renames)
        if holder and statement.text(0) in ("create", "alter") and not is_column_change:
            self._pass_on(statement, holder, [span for rename in renames for span in rename.sources])

    def _follow_aliases(self, statement: Statement) -> None:
        tables = statement.tables_for(0, set(self._sound))
        for at, name, alias in list(statement.aliases(self._guarded)):
            for guarded in self._meant(statement, at, name):
                if guarded.table.lower() not in tables:
                    self._rename(alias, _Renamed(guarded, statement, (), None))
                elif guarded not in self._guarded.setdefault(alias, []):
                    self._guarded[alias].append(guarded)

    def _follow_rename(self, statement: Statement, rename: sql_renames.Rename, holder: str | None) -> None:
        for at, name in rename.item.origins:
            for guarded in self._meant(statement, at, name, rename.item.query):
                # A numeric column casts what is put into it.
                is_cast_wrongly = CAST in guarded.doubt.wrong_in_sql or self._casts_words(name, guarded)
                if is_cast_wrongly or not rename.to.is_numeric:
                    self._rename(
                        rename.to.name.lower(), _Renamed(guarded, statement, tuple(rename.sources), holder)
                    )

    def _pass_on(self, statement: Statement, holder: str, sources: list[Span]) -> None:
        """A table that is made from others has their columns, unless it gives their names to new values."""
        places = statement.definitions(self._guarded)
        defined = {statement.tokens[at].text for at in places if not is_within(at, sources)}
        kept = [name for name in self._guarded if name not in defined and statement.may_use(name)]
        passed = [(name, guarded) for name in kept for guarded in self._meant(statement, 0, name)]
        if statement.text(2) == "replace":
            self._forget(holder)
        for name, guarded in passed:
            self._rename(name, _Renamed(guarded, statement, (Span(0, len(statement.tokens)),), holder))

    def _forget(self, holder: str | None) -> None:
        for renamed in self._renamed.values():
            renamed[:] = [each for each in renamed if each.holder != holder]
