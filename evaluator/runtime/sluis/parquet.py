"""Reads Parquet, where the evaluator has pyarrow."""

from typing import Any

from sluis.decoding import InputError
from sluis.names import distinct


def _table(path: str) -> Any:
    try:
        import pyarrow.parquet
    except ImportError:
        raise InputError("reading Parquet needs pyarrow, which this evaluator lacks. Ask for CSV.") from None
    # No threads, which would count towards the run's processes.
    table = pyarrow.parquet.ParquetFile(path, pre_buffer=False).read(use_threads=False)
    names = distinct(table.column_names)
    return table if names == table.column_names else table.rename_columns(names)


def columns(path: str) -> tuple[list[str], list[list[Any]]]:
    table = _table(path)
    return table.column_names, [column.to_pylist() for column in table.columns]


def frame(path: str) -> Any:
    import pandas as pd

    table = _table(path)
    result = table.to_pandas(use_threads=False, integer_object_nulls=True)
    for name, column in zip(table.column_names, table.columns, strict=True):
        kind = str(column.type)
        if column.null_count and name in result and kind.startswith(("int", "uint")):
            result[name] = pd.array(column.to_pylist(), kind.replace("uint", "UInt").replace("int", "Int"))
    return result
