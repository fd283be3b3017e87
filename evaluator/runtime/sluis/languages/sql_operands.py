"""Finds where an expression without brackets starts and ends, such as a || b, a ->> 'key' or a.trim()."""

from collections.abc import Iterator

from sluis.languages.sql_statement import Span, Statement

_LINKS = {".", "::", "->", "->>", "over", "filter", "collate"}


def calls(statement: Statement, function: str) -> Iterator[Span]:
    """With the value in front, where DuckDB calls the function as a method."""
    for at in statement.calls(function):
        start = _start(statement, at) if statement.text(at - 1) == "." else at
        yield Span(start, statement.end(at + 1) + 1)


def concatenations(statement: Statement) -> Iterator[Span]:
    joined: set[int] = set()
    for operator in range(1, len(statement.tokens)):
        if statement.text(operator) == "||" and operator not in joined:
            stop = operator
            while statement.text(stop) == "||":
                joined.add(stop)
                stop = _stop(statement, stop + 1)
            yield Span(_start(statement, operator - 1), stop)


def arrows(statement: Statement) -> Iterator[Span]:
    """The last of each row of JSON operators. Before anything but text, -> may start a lambda."""
    for at, key in enumerate(statement.tokens[2:], 2):
        operator = statement.text(at - 1)
        is_arrow = operator == "->>" or operator == "->" and key.kind == "text"
        stop = statement.end(at) + 1 if statement.text(at) == "(" else at + 1
        if is_arrow and statement.text(stop) not in ("->", "->>"):
            yield Span(_start(statement, at - 2), stop)


def _start(statement: Statement, last: int) -> int:
    """Of the operand that ends at the token."""
    while True:
        first = statement.opening(last)
        first -= statement.text(first) == "(" and statement.is_name(first - 1)
        if statement.text(first) == "filter":
            last = first - 1
        elif statement.text(first - 1) in _LINKS:
            last = first - 2
        else:
            return max(first, 0)


def _stop(statement: Statement, first: int) -> int:
    """Of the operand that starts at the token."""
    while True:
        first += statement.is_name(first) and statement.text(first + 1) == "("
        stop = (statement.end(first) if statement.text(first) in ("(", "case") else first) + 1
        if statement.text(stop) not in _LINKS:
            return min(stop, len(statement.tokens))
        first = stop + 1
