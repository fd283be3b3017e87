"""The language `sqlite`: statements over the inputs, each of which becomes a table when first needed."""

import bisect
import collections
import contextlib
import re
import sqlite3
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from sluis.base.failures import SQLiteError
from sluis.base.names import distinct, distinct_to_sql, folded, quoted
from sluis.bundle import inputs
from sluis.formats import readers
from sluis.languages import sql_doubts, sql_probe, sql_script, sqlite_sums, sqlite_tables
from sluis.languages.sql_guard import Guard, Refusal
from sluis.languages.sql_renames import Output
from sluis.languages.sql_script import COMMENT
from sluis.languages.sql_statement import Statement
from sluis.tables import table

_STEPS_BETWEEN_SIGNAL_CHECKS = 20000
_TOKEN = re.compile(rf"""{COMMENT}|'[^']*'?|(?:"[^"]*"?)+|`[^`]*`?|\[[^\]]*\]?|;""", re.DOTALL)
_FILLER = re.compile(rf"(?:[\s;\ufeff]+|{COMMENT})*", re.DOTALL)
# These don't fail for want of a table, so they can't ask for one.
_LISTS_TABLES = re.compile(r"sqlite_(?:master|schema)|table_list|^vacuum\b", re.IGNORECASE)
_ASKS_ABOUT_TABLES = re.compile(r"pragma|\b(?:view|trigger)\b|\bif\s+(?:not\s+)?exists\b", re.IGNORECASE)


class _Statement(NamedTuple):
    text: str
    line: int


def run(source: bytes) -> list[dict[str, Any]]:
    sql = source.decode(errors="replace")
    statements = list(_split(sql))
    with contextlib.closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
        database = _Database(db, Statement(sql))
        if not statements:
            raise SQLiteError("the code holds no statement", database.describe())
        for statement in statements[:-1]:
            database.execute(statement, keep_rows=False)
        return database.execute(statements[-1], keep_rows=True)


def _split(sql: str) -> Iterator[_Statement]:
    ends = [token.end() for token in _TOKEN.finditer(sql) if token[0] == ";"]
    start, counted, line = 0, 0, 1
    for end in [*ends, len(sql)]:
        filler = _FILLER.match(sql, start, end)
        start = filler.end() if filler else start
        text = sql[start:end]
        # A trigger has semicolons inside.
        if text and (end == len(sql) or "\0" in text or sqlite3.complete_statement(text)):
            line += sql.count("\n", counted, start)
            yield _Statement(text, line)
            counted, start = start, end


class _Database:
    def __init__(self, db: sqlite3.Connection, script: Statement) -> None:
        self._db = db
        names = distinct_to_sql(inputs)
        self._inputs = dict(zip(names, inputs.values(), strict=True))
        self._loaded: set[str] = set()
        self._guard = Guard(casts_are_checked=False, describe=self._outputs, probe=self._probe)
        self._sums = sqlite_sums.Sums(db, script)
        db.text_factory = lambda text: text.decode(errors=table.UNDECODABLE)
        # A function can't be replaced while a statement runs.
        self._tap: Callable[[int, Any], Any] = lambda _, value: value
        db.create_function(sql_probe.TAP, 2, lambda number, value: self._tap(number, value))
        db.execute("PRAGMA temp_store = MEMORY")
        # Python handles the deadline's signal only while it runs Python code.
        db.set_progress_handler(lambda: 0, _STEPS_BETWEEN_SIGNAL_CHECKS)

    def execute(self, statement: _Statement, keep_rows: bool) -> list[dict[str, Any]]:
        self._load_for_inspection(statement)
        tried = set()
        while True:
            try:
                return self._rows(statement, keep_rows)
            except (sqlite3.Error, sqlite3.Warning, ValueError) as error:
                message = str(error)
            if self._sums.refused:
                raise SQLiteError(self._sums.refused, sqlite_sums.HINT, statement.line)
            if message == "interrupted":
                raise SQLiteError(message, "The run's time was up.", statement.line)
            name = self._missing_input(message)
            if name is None or name in tried:
                raise SQLiteError(message, self.describe(), self._line_of(message, statement))
            tried.add(name)
            self._load(name, statement)

    def describe(self) -> str:
        try:
            made = self._db.execute(
                "SELECT name FROM sqlite_master WHERE type IN ('table', 'view') UNION "
                "SELECT name FROM sqlite_temp_master WHERE type IN ('table', 'view')"
            ).fetchall()
        except sqlite3.Error:
            made = []
        names = dict.fromkeys([*self._waiting(), *(name for (name,) in made)])
        return sql_script.describe_tables({name: self._columns(name) for name in names})

    def _columns(self, name: str) -> str:
        with contextlib.suppress(sqlite3.Error):
            if columns := [row[1] for row in self._db.execute(f"PRAGMA table_info({quoted(name)})")]:
                return sql_script.describe_columns(columns)
        return sql_script.describe_input(self._inputs[name]) if name in self._inputs else ""

    def _rows(self, statement: _Statement, keep_rows: bool) -> list[dict[str, Any]]:
        self._refuse_unknown_names(statement)
        self._sums.begin(parsed := Statement(statement.text))
        # The guard needs every input that the statement reads, which only SQLite can tell. And it has to see
        # the rows before they change. Any other statement may go first, since the tables go with the error.
        may_change_rows = parsed.text(0) in ("update", "delete", "insert", "with")
        if may_change_rows:
            self._db.execute("EXPLAIN " + statement.text).close()
            self._refuse(statement, self._guard.check(parsed))
        cursor = self._db.execute(statement.text)
        names = [column[0] for column in cursor.description or ()]
        if not may_change_rows:
            self._refuse(statement, self._guard.check(parsed))
        self._refuse(statement, self._guard.check_ordinals(parsed, names))
        names = distinct(names)
        return [dict(zip(names, row, strict=True)) for row in cursor if keep_rows]

    def _outputs(self, query: str) -> list[Output]:
        try:
            names = [column[0] for column in self._db.execute(f"{query} LIMIT 0").description]
            # Only a table has types to go by.
            table = query.removeprefix("SELECT * FROM ").strip().strip('"`[]')
            types = dict(self._db.execute("SELECT name, type FROM pragma_table_info(?)", [table]))
        except sqlite3.Error:
            return []
        return [
            Output(name, bool(re.search("(?i)INT|REAL|FLOA|DOUB|NUM|DEC", types.get(name, ""))))
            for name in names
        ]

    def _probe(self, query: str, listen: sql_probe.Listener) -> None:
        heard: dict[int, list[Any]] = collections.defaultdict(list)

        def tap(number: int, value: Any) -> Any:
            heard[number].append(value)
            if len(heard[number]) == sql_probe.BATCH_CELLS:
                listen(number, heard.pop(number))
            return value

        self._tap = tap
        with contextlib.suppress(sqlite3.Error):
            collections.deque(self._db.execute(query), maxlen=0)
        for number, values in heard.items():
            listen(number, values)

    def _refuse_unknown_names(self, statement: _Statement) -> None:
        """SQLite takes a misspelt "name" for text, which adds up to 0. In backticks it must be a column."""
        if (strict := _TOKEN.sub(_in_backticks, statement.text)) == statement.text:
            return
        try:
            self._db.execute("EXPLAIN " + strict).close()
        except sqlite3.Error as error:
            if (message := str(error)).startswith("no such column"):
                hint = f"{self.describe()} Double quotes are for names, and single quotes for text."
                raise SQLiteError(message, hint, self._line_of(message, statement)) from None

    def _refuse(self, statement: _Statement, refusal: Refusal | None) -> None:
        if refusal:
            line = statement.line + statement.text.count("\n", 0, refusal.start)
            raise SQLiteError(refusal.message, refusal.hint, line)

    def _waiting(self) -> list[str]:
        return [name for name in self._inputs if name not in self._loaded]

    def _missing_input(self, message: str) -> str | None:
        missing = re.search(r"no such table: (?:main\.)?(\w+)\Z", message, re.IGNORECASE)
        return next(
            (name for name in self._waiting() if missing and folded(name) == folded(missing[1])), None
        )

    def _load_for_inspection(self, statement: _Statement) -> None:
        wants_all = _LISTS_TABLES.search(statement.text)
        if wants_all or _ASKS_ABOUT_TABLES.search(statement.text):
            words = set(map(folded, re.findall(r"\w+", statement.text)))
            for name in self._waiting():
                if wants_all or folded(name) in words:
                    with contextlib.suppress(SQLiteError):
                        self._load(name, statement)

    def _load(self, name: str, statement: _Statement) -> None:
        try:
            found = readers.read(self._inputs[name].source, {})
            sqlite_tables.load(self._db, name, found)
        except (ValueError, sqlite3.Error) as error:
            if str(error) == "interrupted":
                raise TimeoutError from None
            raise SQLiteError(*sql_script.unreadable(name, error), statement.line) from None
        for column in found.columns:
            if doubt := sql_doubts.in_sqlite(column):
                column.set_doubt(doubt)
        self._sums.prepare(found, distinct_to_sql(found.names()))
        self._guard.add_table(name, found)
        # The caller's ROLLBACK would take the table with it.
        if not self._db.in_transaction:
            self._loaded.add(name)

    def _line_of(self, message: str, statement: _Statement) -> int:
        """Python doesn't pass on SQLite's offset, so the line is found from the message."""
        lines = statement.text.split("\n")
        if message.endswith("syntax error") or message.startswith("unrecognized token"):
            counts = range(1, len(lines) + 1)
            at = bisect.bisect_left(counts, True, key=lambda n: self._parse_error(lines[:n]) == message)
            return statement.line + (at if at < len(lines) else 0)
        if message == "incomplete input":
            return statement.line + statement.text.rstrip().count("\n")
        if named := re.match(r"(?:no such \w+|ambiguous column name): (?:main\.)?(.+)", message):
            code = _TOKEN.sub(_blank_unless_name, statement.text)
            if found := re.search(rf"(?<![\w.]){re.escape(named[1])}(?!\w)", code, re.IGNORECASE):
                return statement.line + code.count("\n", 0, found.start())
        return statement.line

    def _parse_error(self, lines: list[str]) -> str | None:
        try:
            self._db.execute("EXPLAIN " + "\n".join(lines))
        except (sqlite3.Error, sqlite3.Warning) as error:
            return str(error)
        return None


def _in_backticks(token: re.Match[str]) -> str:
    name = token[0][1:-1].replace('""', '"').replace("`", "``")
    return f"`{name}`" if token[0][0] == '"' else token[0]


def _blank_unless_name(token: re.Match[str]) -> str:
    return token[0][1:-1] if token[0][0] in '"`[' else "\n" * token[0].count("\n")
