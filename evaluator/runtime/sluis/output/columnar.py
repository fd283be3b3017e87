"""The values in polars', Arrow's and DuckDB's objects, as Python's own lists and dicts."""

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from typing import Any

from sluis.base.names import distinct
from sluis.bundle import Input
from sluis.output import iso8601, relations


def unpack(value: Any) -> Any:
    """Records for a table, a list for one column, and NotImplemented for what is neither."""
    if pl := sys.modules.get("polars"):
        if isinstance(value, pl.LazyFrame):
            value = value.collect()
        if isinstance(value, pl.DataFrame):
            return _records(value.columns, [_polars_values(pl, column) for column in value.get_columns()])
        if isinstance(value, pl.Series):
            return _polars_values(pl, value)
    if duckdb := sys.modules.get("duckdb"):
        if isinstance(value, duckdb.DuckDBPyRelation):
            return relations.rows(value)
        # execute() returns its connection, so that is the value of a script which ends with a query.
        if isinstance(value, duckdb.DuckDBPyConnection):
            return relations.pending_rows(value) if value.description else NotImplemented
    if (pa := sys.modules.get("pyarrow")) and isinstance(value, pa.Scalar):
        return value.as_py()
    is_arrow = hasattr(type(value), "__arrow_c_stream__") or hasattr(type(value), "__arrow_c_array__")
    return _from_arrow(value) if is_arrow and not isinstance(value, Input) else NotImplemented


def _records(names: Sequence[str], columns: list[list[Any]]) -> list[dict[str, Any]]:
    names = distinct(names)
    return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]


def _polars_values(pl: Any, column: Any) -> list[Any]:
    """to_list() drops nanoseconds."""
    values: list[Any] = column.to_list()
    if column.dtype != pl.Time and getattr(column.dtype, "time_unit", None) != "ns":
        return values
    for row, count in enumerate(column.to_physical().to_list()):
        if count is None or count % 1000 == 0:
            continue
        if column.dtype == pl.Duration:
            values[row] = iso8601.duration(count)
        else:
            whole, _, rest = values[row].isoformat(timespec="microseconds").partition(".")
            values[row] = f"{whole}.{count % 10**9:09}{rest[6:]}"
    return values


def _from_arrow(value: Any) -> Any:
    if importlib.util.find_spec("pyarrow"):
        pa = importlib.import_module("pyarrow")
        is_stream = hasattr(type(value), "__arrow_c_stream__")
        # A table arrives as one column of structs.
        column = pa.chunked_array(value if is_stream else [pa.array(value)])
        if not pa.types.is_struct(column.type) or column.null_count or not column.type.num_fields:
            return column.to_pylist()
        return _records(
            [field.name for field in column.type], [each.to_pylist() for each in column.flatten()]
        )
    if importlib.util.find_spec("polars"):
        return importlib.import_module("polars").Series(value)
    raise ModuleNotFoundError(f"a result of type {type(value).__name__} needs pyarrow", name="pyarrow")
