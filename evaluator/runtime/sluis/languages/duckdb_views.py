"""Makes a view of a long delimited file without converting the columns that a script seems not to use.

Each of those is a function of the row's number, which DuckDB calls only if it needs the column after all.
So a wrong guess costs time, and changes no answer.
"""

import functools
import importlib.util
from collections.abc import Callable
from typing import Any

from sluis.base.names import distinct_to_sql, quoted
from sluis.formats.parquet import ArrowColumn
from sluis.frames import arrow_tables
from sluis.tables.columns import Table, TextColumn

# With fewer, converting every column is quicker than setting this up.
_LEAST_ROWS = 50000
_SQL_TYPES: dict[type | None, str] = {int: "BIGINT", float: "DOUBLE", bool: "BOOLEAN", str: "VARCHAR"}

# By position.
Deferred = dict[int, TextColumn]


def defer(table: Table, may_use: Callable[[str], bool]) -> tuple[Table, Deferred]:
    """The table has nulls, which take no memory, in the place of each deferred column."""
    import pyarrow as pa

    columns, deferred = list(table.columns), {}
    for at, (column, label) in enumerate(zip(table.columns, distinct_to_sql(table.names()), strict=True)):
        if isinstance(column, TextColumn) and _can_wait(column) and not may_use(label.lower()):
            columns[at], deferred[at] = ArrowColumn(column.name, pa.nulls(sum(column.counts))), column
    # DuckDB's Python functions need numpy.
    if deferred and importlib.util.find_spec("numpy"):
        return table._replace(columns=columns), deferred
    return table, {}


def _can_wait(column: TextColumn) -> bool:
    """Only the values of long fractions tell whether they need decimals."""
    has_known_type = column.kind.type in _SQL_TYPES and not (
        column.kind.type is float and column.kind.is_long
    )
    return has_known_type and sum(column.counts) >= _LEAST_ROWS


def relation(db: Any, arrow: Any, casts: dict[int, str]) -> Any:
    """`casts` has the SQL types of some columns, by position."""
    selected = ", ".join(
        f"CAST({label} AS {casts[at]}) AS {label}" if at in casts else label
        for at, label in enumerate(map(quoted, arrow.column_names))
    )
    return db.from_arrow(arrow).project(selected) if casts else db.from_arrow(arrow)


def register(db: Any, name: str, arrow: Any, deferred: Deferred, casts: dict[int, str]) -> None:
    """Only delimited text is deferred, and only a SQL result has `casts`."""
    if not deferred:
        db.register(name, relation(db, arrow, casts) if casts else arrow)
        return
    import numpy as np
    import pyarrow as pa

    @functools.cache
    def array(at: int) -> Any:
        return arrow_tables.convert(Table([deferred[at]]))[0].combine_chunks()

    def cells(places: Any, rows: Any) -> Any:
        return array(places[0].as_py()).take(rows)

    kinds = {at: _SQL_TYPES[column.kind.type] for at, column in deferred.items()}
    functions = {kind: f"sluis_{name}_{kind}" for kind in kinds.values()}
    for kind, function in functions.items():
        db.create_function(
            function, cells, ["INTEGER", "BIGINT"], kind, type="arrow", null_handling="special"
        )
    ready = {f"c{at}": column for at, column in enumerate(arrow.columns) if at not in deferred}
    selected = ", ".join(
        f"{quoted(functions[kinds[at]])}({at}, n) AS {label}" if at in deferred else f"c{at} AS {label}"
        for at, label in enumerate(map(quoted, arrow.column_names))
    )
    db.register(name, db.from_arrow(pa.table(ready | {"n": np.arange(len(arrow))})).project(selected))
