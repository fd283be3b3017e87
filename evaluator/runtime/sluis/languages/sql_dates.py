"""Tells whether a test of a column of dates like 25/04/2026 is written as its cells are.

`day = '2026-04-25'` and `day LIKE '2026%'` match no such cell, and neither engine says so.
"""

import fnmatch
import re
from collections.abc import Callable, Collection

from sluis.languages.sql_statement import Statement
from sluis.tables.cell_types import date_form

_EQUALITIES = {"=", "==", "!=", "<>", "is"}
_DATE_MAKERS = {"date", "datetime", "timestamp", "current_date", "current_timestamp", "now", "today"}
_DATE_MAKERS |= {"make_date", "strptime", "date_trunc"}
_WILDCARDS = str.maketrans({"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"})

# The forms of the column that a token names: none if it has no such dates, and None if that is unknown.
FormsOf = Callable[[int], Collection[str] | None]


def is_mismatched(statement: Statement, at: int, forms: Collection[str], forms_of: FormsOf) -> bool:
    """Whether the column at the token is matched with something of another form."""
    return any(
        _differs(statement, other, operator, forms, forms_of)
        for first, last in statement.spans(at)
        for operator, other in operands(statement, first, last)
    )


def operands(statement: Statement, first: int, last: int) -> list[tuple[str, int]]:
    """Each operator that tests the expression, with the token that tells what its other side is."""
    text, found = statement.text, []
    if text(first - 1) in _EQUALITIES and text(first - 3) != "||":
        other = statement.opening(first - 2) - 1 if text(first - 2) == ")" else first - 2
        found.append(("=", other - (text(other - 1) in _DATE_MAKERS)))
    operator = last + 1 + (text(last + 1) == "not")
    other = operator + 1 + (text(operator + 1) == "not")
    if text(operator) in (*_EQUALITIES, "like", "ilike", "glob") and text(other + 1) != "||":
        found.append((text(operator), other))
    elif text(operator) == "in" and text(other + 1) == "select":
        found.append(("=", other + 2 + (text(other + 2) == "distinct")))
    elif text(operator) == "in" and text(other) == "(":
        found += [("=", at) for at in statement.children(statement.inside(other))]
    elif text(first - 1) == "case":
        branches = statement.children(statement.inside(first - 1))
        found += [("=", at + 1) for at in branches if text(at) == "when"]
    return [
        (operator, at + 2 * (text(at + 1) == ".")) for operator, at in found if at < len(statement.tokens)
    ]


def _differs(statement: Statement, at: int, operator: str, forms: Collection[str], forms_of: FormsOf) -> bool:
    token = statement.tokens[at]
    if token.kind != "text":
        if statement.is_column(at) and (others := forms_of(at)) is not None:
            return not any(form in forms for form in others)
        return statement.text(at) in _DATE_MAKERS
    literal = token.text[1:-1]
    if not re.search("[0-9]", literal):
        return False
    if operator == "glob":
        pattern = date_form(re.sub(r"\[.*?\]", "?", literal))
    elif operator in ("like", "ilike"):
        pattern = date_form(literal).translate(_WILDCARDS)
    else:
        return date_form(literal) not in forms
    return not any(fnmatch.fnmatchcase(form, pattern) for form in forms)
