"""Makes Arrow arrays from the buffers of a SQL result, with no Python object for a cell."""

import datetime
from typing import Any

from sluis.tables import cells
from sluis.tables.table import BLOB, INTEGER, NULL, REAL, TEXT, Chunk, StoredColumn

_LARGEST_SMALL_ARRAY_BYTES = 2**31 - 1


def convert(pa: Any, column: StoredColumn) -> Any:
    """None if the cells are of several kinds, or if some need Python to read them."""
    tags = column.tags()
    if tags == {INTEGER} and column.empty_type is bool:
        return _numbers(pa, column, pa.int64()).cast(pa.bool_())
    if tags == {INTEGER} and (column.empty_type is int or not column.is_converted):
        return _numbers(pa, column, pa.int64())
    if column.is_converted:
        return dates(pa, column) if tags == {TEXT} else None
    if tags == {REAL}:
        return _numbers(pa, column, pa.float64())
    if tags == {BLOB}:
        return _narrowed(_strings(pa, column, pa.large_binary()), pa.binary())
    array = texts(pa, column) if tags == {TEXT} else None
    return None if array is None else _narrowed(array, pa.string())


def texts(pa: Any, column: StoredColumn) -> Any:
    """A column of text as large_string. None if some of it isn't UTF-8."""
    is_utf8 = all(_is_utf8(pa, chunk.heap) for chunk in column.chunks)
    return _strings(pa, column, pa.large_string()) if is_utf8 else None


def dates(pa: Any, column: StoredColumn) -> Any:
    """A column of text as dates or timestamps. None for another type, or if Python's can't hold a cell."""
    kinds = {"date": pa.date32(), "timestamp": pa.timestamp("us"), "timestamptz": pa.timestamp("us", "UTC")}
    kind = kinds.get(column.postgres_type or "")
    if kind is None or (written := texts(pa, column)) is None:
        return None
    from pyarrow import compute

    # Arrow also reads MySQL's year 0000, which stays text.
    if compute.min(written).as_py() < datetime.date.min.isoformat():
        return None
    try:
        return written.cast(kind)
    except pa.ArrowInvalid:
        return None


def _numbers(pa: Any, column: StoredColumn, kind: Any) -> Any:
    """The values stay in the bundle."""
    return pa.chunked_array(
        pa.Array.from_buffers(kind, len(chunk.tags), [_validity(pa, chunk), pa.py_buffer(chunk.values)])
        for chunk in column.chunks
    )


def _validity(pa: Any, chunk: Chunk) -> Any:
    if NULL not in chunk.tags:
        return None
    tags = pa.Array.from_buffers(pa.uint8(), len(chunk.tags), [None, pa.py_buffer(chunk.tags)])
    return tags.cast(pa.bool_()).buffers()[1]


def _strings(pa: Any, column: StoredColumn, kind: Any) -> Any:
    """These are copied, since the heap has a NUL after each."""
    array = cells.stored_texts(
        [
            (
                chunk.tags,
                pa.py_buffer(chunk.values).address,
                pa.py_buffer(chunk.heap).address,
                len(chunk.heap),
            )
            for chunk in column.chunks
        ]
    )
    return pa.Array.from_buffers(kind, array.length, list(map(pa.py_buffer, array.buffers)), array.null_count)


def _narrowed(array: Any, kind: Any) -> Any:
    return array.cast(kind) if array.nbytes <= _LARGEST_SMALL_ARRAY_BYTES else array


def _is_utf8(pa: Any, heap: memoryview) -> bool:
    """No character spans two cells, since a NUL lies between them. So the heap is checked as one text."""
    offsets = pa.array([0, len(heap)], pa.int64()).buffers()[1]
    try:
        pa.Array.from_buffers(pa.large_string(), 1, [None, offsets, pa.py_buffer(heap)]).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
