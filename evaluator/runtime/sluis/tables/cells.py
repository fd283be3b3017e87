"""Calls libsluis-cells.so, which has the loops that touch every byte of delimited text.

evaluator/cells/cells.h describes each function.
"""

import contextlib
import ctypes
import functools
import itertools
import math
import mmap
import re
from collections.abc import Collection, Iterable, Sequence
from ctypes import c_bool, c_char, c_char_p, c_double, c_int, c_size_t, c_uint64, c_void_p
from typing import Any, NamedTuple

from sluis.base import layout

_PADDING = 32
_LONGEST_TEXT = 2**31 - 1
_SHAPE_FIELDS = 5
_HUGE_PAGE_BYTES, _LARGEST_BUFFER_BYTES = 2**21, 2**23
_LINE = re.compile(rb"[^\r\n]*\r?\n?")
# Text may hold lone surrogates, if the caller has asked for encoding_errors="surrogateescape".
_LOSSLESS = "surrogatepass"

# Cells in UTF-8, each of which ends with a NUL.
Packed = bytes | memoryview


class _Dialect(ctypes.Structure):
    _fields_ = (
        *(("separator", c_char), ("has_quotes", c_bool), ("skips_spaces", c_bool)),
        *(("width", c_size_t), ("header", c_char_p)),
    )


class _Array(ctypes.Structure):
    _fields_ = (
        *(("length", c_size_t), ("capacity", c_size_t), ("null_count", c_size_t)),
        *(("validity", c_void_p), ("values", c_void_p), ("text", c_void_p)),
        *(("missing", c_char_p), ("missing_len", c_size_t)),
    )


@functools.cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(layout.CELLS_LIBRARY)
    appending = (c_int, c_void_p, c_void_p, c_size_t)
    for name, (result, *arguments) in {
        "split_rows": (c_size_t, c_void_p, c_char_p, *(c_size_t, c_void_p, c_void_p) * 2),
        "count_shapes": (c_size_t, c_void_p, c_size_t, c_void_p, c_void_p),
        **{"append_integers": appending, "append_reals": appending, "append_text": appending},
        "append_stored": (c_int, c_void_p, c_size_t, c_char_p, c_void_p, c_void_p, c_size_t),
        "summarise": (None, c_void_p, c_void_p, c_size_t),
    }.items():
        function = getattr(library, f"cells_{name}")
        function.restype, function.argtypes = result, arguments
    return library


def _allocate(size: int) -> bytearray | memoryview:
    """In huge pages, a long column takes a few faults instead of thousands."""
    if size < _HUGE_PAGE_BYTES:
        return bytearray(size)
    try:
        # The kernel aligns only a whole number of them. The last, which isn't filled, stays in small pages.
        memory = mmap.mmap(-1, size + -size % _HUGE_PAGE_BYTES, mmap.MAP_PRIVATE)
    except OSError:
        raise MemoryError from None
    with contextlib.suppress(OSError):
        memory.madvise(mmap.MADV_HUGEPAGE, 0, size - size % _HUGE_PAGE_BYTES)
    return memoryview(memory)[:size]


def _address(buffer: Any) -> int:
    return ctypes.addressof((c_char * 0).from_buffer(buffer))


def _as_arguments(cells: Packed) -> tuple[bytes | int, int]:
    return cells if isinstance(cells, bytes) else _address(cells), len(cells)


def pack(joined: str) -> bytes:
    """Takes cells with a NUL between each two."""
    return joined.encode(errors=_LOSSLESS) + b"\0"


def unpack(cells: Packed) -> str:
    return str(cells[:-1], "utf-8", _LOSSLESS)


def _pack_each(words: Iterable[str]) -> bytes:
    return b"".join(map(pack, words))


class Block:
    """Rows that all have the table's width, as the cells of each column."""

    def __init__(self, columns: list[Packed], length: int) -> None:
        self.columns, self._length = columns, length

    def __len__(self) -> int:
        return self._length

    def pop_rows(self, count: int) -> list[list[str]]:
        """Takes off the last `count` rows."""
        parts = [unpack(column).rsplit("\0", count) for column in self.columns]
        self.columns, self._length = [pack(part[0]) for part in parts], self._length - count
        return list(map(list, zip(*(part[-count:] for part in parts), strict=True)))


class RowSplitter:
    """Holds some lines of a file, and gives them as blocks for as long as their rows are regular."""

    def __init__(self, separator: str, has_quotes: bool, skips_spaces: bool, header: Sequence[str]) -> None:
        self._dialect = _Dialect(
            separator.encode(), has_quotes, skips_spaces, len(header), _pack_each(header)
        )
        self._ends = (c_size_t * len(header))()
        self._text, self._at, self._end = b"", c_size_t(), 0
        self._spans, self._can_split = (c_uint64 * 0)(), False
        # Blocks lie one after another in ever larger buffers, of which this is the last one's unused end.
        self._room, self._allocated = memoryview(b""), 0

    def is_empty(self) -> bool:
        return self._at.value == self._end

    def fill(self, *texts: str) -> None:
        text = "".join([*texts, "\0" * _PADDING])
        try:
            self._text = text.encode()
            self._can_split = len(self._text) <= _LONGEST_TEXT
        except UnicodeEncodeError:
            self._text, self._can_split = text.encode(errors=_LOSSLESS), False
        self._at.value, self._end = 0, len(self._text) - _PADDING

    def take_block(self, most_rows: int) -> Block | None:
        if not self._can_split:
            return None
        if len(self._spans) < most_rows * len(self._ends):
            self._spans = (c_uint64 * (most_rows * len(self._ends)))()
        if len(self._room) < (needed := len(self._text) - self._at.value):
            self._room = memoryview(_allocate(max(needed, min(self._allocated, _LARGEST_BUFFER_BYTES))))
            self._allocated += len(self._room)
        length = _library().cells_split_rows(
            *(ctypes.byref(self._dialect), self._text, len(self._text), ctypes.byref(self._at)),
            *(self._spans, len(self._spans), _address(self._room), self._ends),
        )
        if not length:
            return None
        columns: list[Packed] = [self._room[start:end] for start, end in itertools.pairwise([0, *self._ends])]
        self._room = self._room[self._ends[-1] :]
        return Block(columns, length)

    def take_line(self) -> str:
        start = self._at.value
        self._at.value = _LINE.match(self._text, start, self._end).end()  # type: ignore[union-attr]
        return self._text[start : self._at.value].decode(errors=_LOSSLESS)


def count_shapes(cells: Packed, count: int) -> dict[str, int]:
    """How many of the `count` cells have each shape, in order of appearance."""
    shapes, found = bytearray(len(cells) + _PADDING), (c_uint64 * (_SHAPE_FIELDS * count))()
    end = _SHAPE_FIELDS * _library().cells_count_shapes(*_as_arguments(cells), _address(shapes), found)
    _, last_start, last_size, *_ = found[end - _SHAPE_FIELDS : end]
    names = shapes[: last_start + last_size].decode(errors=_LOSSLESS).split("\0")
    return dict(zip(names, found[:end:_SHAPE_FIELDS], strict=True))


class Array(NamedTuple):
    """In Arrow's layout. The buffers are the validity, the values or 64-bit offsets, and any text."""

    length: int
    null_count: int
    buffers: list[Any]


def numbers(kind: type, batches: Iterable[Packed], capacity: int, missing: Collection[str]) -> Array | None:
    """As int64 or float64. None if a cell isn't written plainly enough."""
    append = _library().cells_append_integers if kind is int else _library().cells_append_reals
    return _array(append, batches, capacity, missing, [8 * capacity])


def texts(batches: Sequence[Packed], capacity: int, missing: Collection[str]) -> Array:
    sizes = [8 * (capacity + 1), sum(map(len, batches)) + _PADDING]
    array = _array(_library().cells_append_text, batches, capacity, missing, sizes)
    assert array
    return array


def stored_texts(chunks: Sequence[tuple[bytes, int, int, int]]) -> Array:
    """Each chunk of a SQL column is its tags, its sizes' address, and its heap's address and size."""
    capacity = sum(len(chunk[0]) for chunk in chunks)
    buffers, array = _new_array(capacity, [8 * (capacity + 1), sum(chunk[3] for chunk in chunks) + _PADDING])
    if any(_library().cells_append_stored(ctypes.byref(array), len(chunk[0]), *chunk) for chunk in chunks):
        raise ValueError("a cell goes past its column's end")
    return Array(array.length, array.null_count, buffers)


def _new_array(capacity: int, sizes: list[int]) -> tuple[list[Any], _Array]:
    buffers = [_allocate(size) for size in (capacity // 8 + 1, *sizes)]
    ctypes.memset(_address(buffers[0]), 0xFF, capacity // 8 + 1)
    return buffers, _Array(0, capacity, 0, *map(_address, buffers))


def _array(
    append: Any, batches: Iterable[Packed], capacity: int, missing: Collection[str], sizes: list[int]
) -> Array | None:
    buffers, array = _new_array(capacity, sizes)
    array.missing = words = _pack_each(missing)
    array.missing_len = len(words)
    if any(append(ctypes.byref(array), *_as_arguments(batch)) for batch in batches):
        return None
    return Array(array.length, array.null_count, buffers)


class Summary(NamedTuple):
    """Of the finite numbers. Their sum has the error of adding floats, which `magnitude` bounds."""

    total: float
    magnitude: float
    least: float
    greatest: float


def summarise(batches: Iterable[tuple[Packed, int]], missing: Collection[str]) -> Summary | None:
    """Each batch comes with its number of cells. None if a cell isn't written plainly enough."""
    summary = (c_double * len(Summary._fields))(0, 0, math.inf, -math.inf)
    for batch, count in batches:
        if not (array := numbers(float, [batch], count, missing)):
            return None
        _library().cells_summarise(summary, _address(array.buffers[1]), array.length)
    return Summary(*summary)
