"""The language `duckdb`: statements over the inputs, each of which becomes a table when first needed."""

import contextlib
import re
from typing import Any

from sluis.base.failures import DuckDBError, NotInstalledError
from sluis.base.names import distinct_to_sql, quoted
from sluis.bundle import inputs
from sluis.formats import readers
from sluis.frames import arrow_tables
from sluis.languages import duckdb_probe, duckdb_queries, duckdb_text, duckdb_views, sql_doubts, sql_script
from sluis.languages.sql_guard import Guard, Refusal
from sluis.output import results
from sluis.tables.columns import Column, Table

_LISTS_TABLES = {"show", "information_schema", "duckdb_tables", "duckdb_columns", "sqlite_master"}
_CHANGES_TABLES = {"insert", "update", "delete", "alter", "drop", "truncate", "merge", "index"}


def run(source: bytes) -> list[dict[str, Any]]:
    try:
        import duckdb
        import pyarrow  # noqa: F401
    except ImportError as error:
        raise NotInstalledError(
            f"the language duckdb needs the package {error.name}, which this evaluator lacks",
            "Use the language sqlite, or Python.",
        ) from None
    with contextlib.closing(duckdb.connect()) as db:
        return _Script(duckdb, db, source.decode(errors="replace").removeprefix("\ufeff")).run()


class _Script:
    def __init__(self, duckdb: Any, db: Any, sql: str) -> None:
        self._duckdb, self._db, self._sql = duckdb, db, sql
        self._waiting = dict(zip(distinct_to_sql(inputs), inputs.values(), strict=True))
        self._words = {token.text for token in sql_script.tokens(sql) if token.kind in ("word", "quoted")}
        prober = duckdb_probe.Prober(duckdb, db, self._words)
        self._guard = Guard(casts_are_checked=True, describe=prober.outputs, probe=prober.probe)
        self._disguise = duckdb_text.Disguise()
        self._start = 0
        self._may_use = duckdb_queries.written_out(sql).may_use

    def run(self) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = []
        try:
            statements = self._db.extract_statements(self._sql)
            if not statements:
                raise DuckDBError("the code holds no statement", self._describe())
            for statement in statements:
                self._start = max(self._sql.find(statement.query, self._start), self._start)
                rows = self._execute(statement, statement is statements[-1])
        except self._duckdb.Error as error:
            message, _, place = self._disguise.show(str(error)).partition("\n\nLINE ")
            raise DuckDBError(message, self._describe(), self._line_of(message, place)) from None
        return list(map(self._disguise.show, rows))

    def _execute(self, statement: Any, is_last: bool) -> list[dict[str, Any]]:
        parsed = duckdb_queries.written_out(statement.query)
        tokens, computed = parsed.tokens, duckdb_queries.calls(parsed)
        named = {token.text for token in tokens if token.kind in ("word", "quoted")}
        for name in list(self._waiting):
            if name.lower() in named or named & _LISTS_TABLES or computed:
                self._load(name, is_needed=_is_read(name.lower(), [token.text for token in tokens]))
        if computed:
            self._refuse(self._guard.check_unseen(tokens[computed[0]].start))
        self._refuse(self._guard.check(parsed))
        relation = self._db.sql(statement.query)
        if relation is None:
            return []
        self._refuse(self._guard.check_ordinals(parsed, relation.columns))
        if is_last:
            return results.relation_rows(relation)
        duckdb_probe.run_to_the_end(relation)
        return []

    def _load(self, name: str, is_needed: bool) -> None:
        # A view needs no copy, but can't be changed.
        is_view = not self._words & _CHANGES_TABLES
        try:
            table = readers.read(self._waiting[name].source, {})
            ready, deferred = duckdb_views.defer(table, self._may_use) if is_view else (table, {})
            # A table needs a column, even if it is empty.
            arrow = arrow_tables.convert(
                ready if ready.columns else Table([Column("value", [None] * (table.length or 0))]),
                mend=self._disguise.hide,
            )
        except ValueError as error:
            if is_needed:
                raise DuckDBError(
                    *sql_script.unreadable(name, error), self._line_of(quoted(name), "")
                ) from None
            return
        del self._waiting[name]
        casts = {}
        for at, (column, kind) in enumerate(zip(table.columns, map(str, arrow.schema.types), strict=False)):
            if kind.startswith("decimal256"):
                arrow = arrow.set_column(at, arrow.column_names[at], arrow.column(at).cast("string"))
                column.set_doubt(sql_doubts.TOO_WIDE)
            elif kind in ("string", "large_string"):
                if date_type := sql_doubts.duckdb_date_type(column):
                    casts[at] = date_type
                elif doubt := sql_doubts.in_duckdb(column):
                    column.set_doubt(doubt)
        self._guard.add_table(name, table)
        arrow = arrow.rename_columns(distinct_to_sql(arrow.column_names))
        if is_view:
            duckdb_views.register(self._db, name, arrow, deferred, casts)
        else:
            duckdb_views.relation(self._db, arrow, casts).create(quoted(name))

    def _refuse(self, refusal: Refusal | None) -> None:
        if refusal:
            raise DuckDBError(refusal.message, refusal.hint, self._line(refusal.start))

    def _line(self, offset: int) -> int:
        return self._sql.count("\n", 0, self._start + offset) + 1

    def _line_of(self, message: str, place: str) -> int:
        """The line that DuckDB gives, else that of the name that it quotes, else the statement's first."""
        if number := re.match(r"\d+", place):
            return self._line(0) + int(number[0]) - 1
        named = re.findall(r'"([^"]+)"', message.lower())[:1]
        tokens = list(sql_script.tokens(self._sql[self._start :]))
        return self._line(
            next((token.start for token in (*(each for each in tokens if each.text in named), *tokens)), 0)
        )

    def _describe(self) -> str:
        tables = {name: sql_script.describe_input(source) for name, source in self._waiting.items()}
        with contextlib.suppress(self._duckdb.Error):
            made = self._db.sql("SELECT name, column_names FROM (SHOW ALL TABLES)").fetchall()
            tables |= {name: sql_script.describe_columns(columns) for name, columns in made}
        return sql_script.describe_tables(tables)


def _is_read(name: str, words: list[str]) -> bool:
    """An input that is no table may share its name with a column."""
    before = {previous for previous, word in zip(words, words[1:], strict=False) if word == name}
    return bool(
        before & {"from", "join", "into", "update", "table", "describe", "summarize", "pivot", "unpivot"}
    )
