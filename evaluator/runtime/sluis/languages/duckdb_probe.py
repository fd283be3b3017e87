"""Runs the guard's own queries in DuckDB, without changing what the script itself sees."""

import collections
import contextlib
import re
from collections.abc import Iterator, Set
from typing import Any

from sluis.languages import sql_probe
from sluis.languages.sql_renames import Output

_EAR = f"{sql_probe.TAP}_text"
# A function in Python has fixed types, and a macro takes any.
_TEXT = "CASE typeof(value) WHEN 'VARCHAR' THEN value::VARCHAR WHEN 'JSON' THEN (value::VARCHAR ->> '$') END"
_TAP = f"(n, value) AS CASE WHEN {_EAR}(n, {_TEXT}) = n THEN value END"


class Prober:
    def __init__(self, duckdb: Any, db: Any, words: Set[str]) -> None:
        self._duckdb, self._db = duckdb, db
        self._listen: sql_probe.Listener | None = None
        # The stand-ins keep a second query from using up a sequence's or a seed's numbers.
        self._stand_ins: dict[str, str] = {}
        if "nextval" in words:
            self._stand_ins["nextval"] = "(name) AS 1::BIGINT"
        if "setseed" in words:
            self._stand_ins["random"] = "() AS 0::DOUBLE"
        # Adding a function would cancel an open transaction.
        if words & {"begin", "transaction"}:
            self._add_ear()

    def outputs(self, query: str) -> list[Output]:
        with contextlib.suppress(self._duckdb.Error), self._aside(query, {}):
            relation = self._db.sql(query)
            return [
                Output(name, bool(re.search("int\\Z|integer|float|double|decimal", kind.id)))
                for name, kind in zip(relation.columns, relation.types, strict=True)
            ]
        return []

    def probe(self, query: str, listen: sql_probe.Listener) -> None:
        if not self._listen:
            self._add_ear()
        self._listen = listen
        failure = None
        with contextlib.suppress(self._duckdb.Error), self._aside(query, {sql_probe.TAP: _TAP}):
            try:
                run_to_the_end(self._db.sql(query))
            except self._duckdb.Error as error:
                failure = error
        # The statement itself could now say only that the transaction is aborted.
        if failure and self._is_aborted():
            raise failure

    @contextlib.contextmanager
    def _aside(self, query: str, macros: dict[str, str]) -> Iterator[None]:
        # Anywhere else, a syntax error would abort a transaction.
        self._db.extract_statements(query)
        with contextlib.ExitStack() as undo:
            for name, definition in (macros | self._stand_ins).items():
                self._db.sql(f"CREATE TEMP MACRO {name}{definition}")
                undo.callback(self._db.sql, f"DROP MACRO {name}")
            yield

    def _add_ear(self) -> None:
        def hear(numbers: Any, texts: Any) -> Any:
            assert self._listen
            self._listen(numbers[0].as_py(), texts.to_pylist())
            return numbers

        self._listen = lambda *_: None
        self._db.create_function(
            _EAR, hear, ["INTEGER", "VARCHAR"], "INTEGER", type="arrow", null_handling="special"
        )

    def _is_aborted(self) -> bool:
        try:
            self._db.sql("SELECT 1").fetchall()
        except self._duckdb.TransactionException:
            return True
        return False


def run_to_the_end(relation: Any) -> None:
    """A query runs only as far as its rows are read, and may have an effect, as setseed() has."""
    collections.deque(relation.to_arrow_reader(sql_probe.BATCH_CELLS), maxlen=0)
