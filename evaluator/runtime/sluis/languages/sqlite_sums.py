"""Exact sums in SQLite, whose own sum() makes a float of any number that a 64-bit integer can't hold."""

import decimal
import re
import sqlite3
from collections.abc import Iterable
from decimal import Decimal
from typing import Any

from sluis.languages.sql_statement import Statement
from sluis.tables import cell_types, postgres_types
from sluis.tables.cell_types import ADD, OPERATE, ORDER, Doubt
from sluis.tables.columns import Column, Table, TextColumn
from sluis.tables.table import TEXT, StoredColumn

_FLOAT_DIGITS = 15
_LONG_NUMBER = re.compile(r"\s*[-+]?(?=(?:\.?[0-9]){16})([0-9]*)\.?[0-9]*\s*")
# What SQLite takes for the number in any text.
_LEADING_NUMBER = re.compile(r"\s*([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,3})?)")
_EXACT = decimal.Context(prec=decimal.MAX_PREC)

HINT = (
    "Select the sum by itself, outside any window, and it comes as exact text. Or use the language duckdb, "
    "or Python. For a result that may round, use total(), or CAST the column AS REAL."
)
TOO_LONG = "has more digits than SQLite's numbers hold"


class Sums:
    """For one script. Python's sum() is slower, so it comes in only once a column needs it."""

    def __init__(self, db: sqlite3.Connection, script: Statement) -> None:
        self._db, self._script = db, script
        self._is_installed = self._may_give_text = self._has_stored_sums = False
        # A sum that no statement could be given, since it was neither an integer nor a float.
        self.refused: str | None = None

    def prepare(self, table: Table, names: Iterable[str]) -> None:
        """Gives a column of long numbers the doubt that the guard has to see."""
        for name, column in zip(names, table.columns, strict=False):
            if not self._script.may_use(name.lower()) or (whole_digits := _whole_digits(column)) is None:
                continue
            wrong = {OPERATE} if whole_digits >= _FLOAT_DIGITS else set()
            if _has_huge_integers(column):
                wrong.add(ORDER)
            # Python's sqlite3 crashes if a window function of its own meets an empty frame.
            if any(map(self._script.has_window, self._script.calls("sum"))):
                wrong.add(cell_types.SUM)
            elif not self._is_installed:
                self._db.create_aggregate("sum", 1, lambda: _Sum(self))  # type: ignore[arg-type, return-value]
                self._is_installed = True
            if wrong and not (column.doubt and ADD in column.doubt.wrong_in_sql):
                known = column.doubt or Doubt(TOO_LONG, frozenset())
                hint = " ".join(filter(None, (known.sql_hint, HINT)))
                column.set_doubt(known._replace(wrong_in_sql=known.wrong_in_sql | wrong, sql_hint=hint))

    def begin(self, statement: Statement) -> None:
        """SQLite would compare and sort text wrongly, so a sum can be text only if it is just shown."""
        self.refused = None
        calls = statement.calls("sum")
        # Those of a view or a trigger run within later statements.
        self._has_stored_sums |= bool(calls) and statement.text(0) == "create"
        self._may_give_text = (
            self._is_installed
            and bool(calls)
            and not self._has_stored_sums
            and all(map(statement.is_only_shown, calls))
        )

    def as_text(self, total: Decimal) -> str:
        if not self._may_give_text:
            self.refused = f"the sum {total:f} {TOO_LONG}. Computing on it would give a wrong answer."
            raise OverflowError
        return f"{total:f}"


def _has_huge_integers(column: Column) -> bool:
    """Those of JSON become plain text, unless decimals beside them make all of it compare as numbers."""
    if isinstance(column, (TextColumn, StoredColumn)) or Decimal in column.types():
        return False
    return any(type(cell) is int and cell not in cell_types.INT64 for cell in column.values())


def _whole_digits(column: Column) -> int | None:
    """How many digits stand before the point, if a float may round the column's numbers or their sum."""
    cells: Iterable[Any]
    if isinstance(column, TextColumn):
        cells = column.tally.shapes if column.kind.type is str else ()
    elif isinstance(column, StoredColumn):
        cells = column.converted(postgres_types.to_sqlite) if TEXT in column.tags() else ()
    else:
        cells = column.values()
    is_decimal = column.empty_type is Decimal
    longest, total = -1, Decimal()
    for cell in cells:
        if type(cell) is Decimal or is_decimal and cell is not None:
            number = _number(f"{cell:f}" if type(cell) is Decimal else str(cell))
            total, cell = _EXACT.add(total, number.copy_abs()), f"{number:f}"
        elif type(cell) is int and cell not in cell_types.INT64:
            cell = str(cell)
        if type(cell) is str and len(cell) > _FLOAT_DIGITS and (match := _LONG_NUMBER.fullmatch(cell)):
            longest = max(longest, len(match[1]))
    return max(longest, 0) if longest >= 0 or len(total.as_tuple().digits) > _FLOAT_DIGITS else None


def _number(text: str) -> Decimal:
    return Decimal(match[1] if (match := _LEADING_NUMBER.match(text)) else 0)


class _Sum:
    def __init__(self, sums: Sums) -> None:
        self._sums = sums
        self._integers, self._fractions = 0, Decimal()
        self._is_null = self._is_integer = True
        self._is_approximate = False

    def step(self, value: int | float | str | bytes | None) -> None:
        if value is None:
            return
        self._is_null = False
        if isinstance(value, int):
            self._integers += value
            return
        if isinstance(value, float):
            number = Decimal(repr(value))
            # Such a float is no decimal that someone wrote, and has been rounded already.
            self._is_approximate |= float(f"{value:.{_FLOAT_DIGITS}g}") != value or not number.is_finite()
        else:
            number = _number(value if isinstance(value, str) else value.decode(errors="replace"))
        self._is_integer &= isinstance(value, str) and value.strip().lstrip("+-").isdigit()
        self._fractions = _EXACT.add(self._fractions, number)

    def finalize(self) -> int | float | str | None:
        total = _EXACT.add(self._fractions, self._integers)
        if self._is_null:
            return None
        if self._is_integer:
            return int(total) if int(total) in cell_types.INT64 else self._sums.as_text(total)
        real = float(total)
        return real if self._is_approximate or Decimal(repr(real)) == total else self._sums.as_text(total)
