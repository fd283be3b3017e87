"""What the languages `sqlite` and `duckdb` share: a script's tokens, and its inputs as tables."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sluis.base.names import distinct_to_sql, quoted
from sluis.bundle import Input
from sluis.formats import readers

COMMENT = r"--[^\n]*|/\*.*?(?:\*/|\Z)"
_TOKEN = re.compile(
    rf"""(?P<comment>{COMMENT})|(?P<text>(?:'[^']*'?)+)|(?P<quoted>(?:"[^"]*"?)+|`[^`]*`?|\[[^\]\[',]*\])"""
    r"|(?P<number>\.?[0-9][\w.]*)|(?P<word>\w+)|(?P<symbol>->>?|[<>!=]=|<>|::|\|\||\S)",
    re.DOTALL,
)
# Enough to find a header.
_DESCRIBED_ROWS = 200


class Token(NamedTuple):
    kind: str
    # In lower case, and a name without its quotes.
    text: str
    start: int


def tokens(sql: str) -> Iterator[Token]:
    for match in _TOKEN.finditer(sql):
        if match.lastgroup != "comment":
            text = match[0][1:-1].replace('""', '"') if match.lastgroup == "quoted" else match[0]
            yield Token(str(match.lastgroup), text.lower(), match.start())


def literal_at(sql: str, start: int) -> str:
    """The value of the text in single quotes that starts there."""
    match = _TOKEN.match(sql, start)
    assert match
    return match[0][1:-1].replace("''", "'")


def describe_input(source: Input) -> str:
    import warnings

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return describe_columns(
                distinct_to_sql(readers.read(source.source, {"nrows": _DESCRIBED_ROWS}).names())
            )
    except ValueError:
        return " (not readable as a table)"


def describe_columns(names: list[str]) -> str:
    return f"({', '.join(name if name.isidentifier() else quoted(name) for name in names)})"


def describe_tables(tables: dict[str, str]) -> str:
    if not tables:
        return "There are no tables. Each of the request's inputs becomes one, under its name."
    return f"Tables: {'; '.join(name + columns for name, columns in tables.items())}."


def unreadable(name: str, error: Exception) -> tuple[str, str]:
    """The message and the hint."""
    return (
        f"the input {name!r} can't be read as a table: {error}",
        "SQL takes no options for reading an input. Read it in Python, with inputs[name].df(...).",
    )
