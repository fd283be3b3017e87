"""Wraps the buffers of a SQL result as Arrow arrays."""

from typing import Any

from sluis.tables.table import INTEGER, REAL, StoredColumn


def convert(pa: Any, column: StoredColumn) -> Any:
    """None unless the column is all integers or all floats, with no NULL."""
    for tag, kind in ((INTEGER, pa.int64()), (REAL, pa.float64())):
        is_uniform = all(chunk.tags.count(tag) == len(chunk.tags) for chunk in column.chunks)
        if column.chunks and is_uniform and not column.is_converted:
            buffers = [(len(chunk.tags), [None, pa.py_buffer(chunk.values)]) for chunk in column.chunks]
            return pa.chunked_array([pa.Array.from_buffers(kind, *each) for each in buffers])
    return None
