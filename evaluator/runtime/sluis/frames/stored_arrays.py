"""Makes Arrow arrays from the buffers of a SQL result, with no Python object for a cell."""

import datetime
from typing import Any

from sluis.tables.table import BLOB, INTEGER, NULL, REAL, TEXT, Chunk, StoredColumn

_TYPE_OF_TAG = {INTEGER: "int64", REAL: "float64", TEXT: "string", BLOB: "binary"}


def convert(pa: Any, column: StoredColumn) -> Any:
    """None if the cells are of several kinds, or if some need Python to read them."""
    tags = column.tags()
    if len(tags) != 1:
        return None
    if not column.is_converted:
        return cells(pa, column, _TYPE_OF_TAG[tags.pop()])
    if tags == {INTEGER} and column.empty_type in (bool, int):
        return cells(pa, column, "int64").cast(pa.bool_() if column.empty_type is bool else pa.int64())
    return dates(pa, column) if tags == {TEXT} else None


def cells(pa: Any, column: StoredColumn, type_name: str) -> Any:
    """A column whose cells are all of this type or NULL. None for text that isn't UTF-8."""
    kind = pa.type_for_alias(type_name)
    if type_name.endswith("string") and not all(_is_utf8(pa, chunk.heap) for chunk in column.chunks):
        return None
    wrap = _numbers if pa.types.is_primitive(kind) else _strings
    return pa.chunked_array([wrap(pa, chunk, kind) for chunk in column.chunks], kind)


def dates(pa: Any, column: StoredColumn) -> Any:
    """A column of text as dates or timestamps. None for another type, or if Python's can't hold a cell."""
    kinds = {"date": pa.date32(), "timestamp": pa.timestamp("us"), "timestamptz": pa.timestamp("us", "UTC")}
    kind = kinds.get(column.postgres_type or "")
    if kind is None or (texts := cells(pa, column, "string")) is None:
        return None
    from pyarrow import compute

    # Arrow also reads MySQL's year 0000, which stays text.
    if compute.min(texts).as_py() < datetime.date.min.isoformat():
        return None
    try:
        return texts.cast(kind)
    except pa.ArrowInvalid:
        return None


def _wrap(pa: Any, kind: Any, data: bytes | memoryview, validity: Any = None) -> Any:
    return pa.Array.from_buffers(kind, len(data) * 8 // kind.bit_width, [validity, pa.py_buffer(data)])


def _is_present(pa: Any, chunk: Chunk) -> Any:
    return _wrap(pa, pa.uint8(), chunk.tags).cast(pa.bool_())


def _validity(pa: Any, chunk: Chunk) -> Any:
    return _is_present(pa, chunk).buffers()[1] if NULL in chunk.tags else None


def _numbers(pa: Any, chunk: Chunk, kind: Any) -> Any:
    return _wrap(pa, kind, chunk.values, _validity(pa, chunk))


def _strings(pa: Any, chunk: Chunk, kind: Any) -> Any:
    """The heap is wrapped with each cell's NUL, which the one copy then leaves out."""
    from pyarrow import compute

    is_large = pa.types.is_large_string(kind)
    count, width = len(chunk.tags), pa.int64() if is_large else pa.int32()
    lengths = _wrap(pa, pa.int64(), chunk.values)
    sizes = compute.add(lengths, _is_present(pa, chunk).cast(pa.int64()) if NULL in chunk.tags else 1)
    offsets = pa.concat_arrays([pa.array([0], width), compute.cumulative_sum(sizes).cast(width)])
    buffers = [_validity(pa, chunk), offsets.buffers()[1], pa.py_buffer(chunk.heap)]
    ended = pa.Array.from_buffers(pa.large_binary() if is_large else pa.binary(), count, buffers)
    return compute.binary_slice(ended, 0, -1).view(kind)


def _is_utf8(pa: Any, heap: memoryview) -> bool:
    """No character spans two cells, since a NUL lies between them. So the heap is checked as one text."""
    offsets = pa.array([0, len(heap)], pa.int64()).buffers()[1]
    try:
        pa.Array.from_buffers(pa.large_string(), 1, [None, offsets, pa.py_buffer(heap)]).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True
