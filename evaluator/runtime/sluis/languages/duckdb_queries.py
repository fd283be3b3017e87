"""Shows the loader and the guard what DuckDB's query() and query_table() read."""

from sluis.languages import sql_script
from sluis.languages.sql_statement import Statement

_FUNCTIONS = ("query", "query_table")


def calls(statement: Statement) -> list[int]:
    return [at for function in _FUNCTIONS for at in statement.calls(function) if _is_source(statement, at)]


def _is_source(statement: Statement, at: int) -> bool:
    """A table may be called query too, and have a list of columns."""
    return statement.text(at - 1) in ("from", "join") or statement.clause(at) in ("from", "on", "using")


def written_out(sql: str) -> Statement:
    """Each call with one literal gives way to its table or subquery. What follows keeps its offset."""
    statement = Statement(sql)
    for at in calls(statement):
        if statement.text(at + 3) == ")" and statement.tokens[at + 2].kind == "text":
            start, literal, end = (statement.tokens[at + step].start for step in (0, 2, 3))
            inner = sql_script.literal_at(sql, literal)
            inner = f"({inner}\n)" if statement.tokens[at].text == "query" else inner
            return written_out(sql[:start] + inner.ljust(end + 1 - start) + sql[end + 1 :])
    return statement
