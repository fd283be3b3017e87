"""Calls libsluis-cells.so, which has the loops that touch every byte of delimited text.

evaluator/cells/cells.h describes each function. Cells are passed as one string, joined by NULs.
"""

import ctypes
import functools
import math
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from ctypes import c_bool, c_char, c_char_p, c_double, c_int, c_size_t, c_uint64, c_void_p
from typing import Any, NamedTuple

from sluis.base import layout

_PADDING = 32
_LONGEST_TEXT = 2**31 - 1
_SHAPE_FIELDS = 4
_LINE = re.compile(rb"[^\r\n]*\r?\n?")
# Text may hold lone surrogates, if the caller has asked for encoding_errors="surrogateescape".
_LOSSLESS = "surrogatepass"

# Gives that many writable bytes.
Allocator = Callable[[int], Any]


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
    appending = (c_int, c_void_p, c_char_p, c_size_t)
    for name, (result, *arguments) in {
        "split_rows": (c_size_t, c_void_p, c_char_p, c_void_p, c_void_p, c_size_t, c_void_p, c_void_p),
        "count_shapes": (c_size_t, c_char_p, c_size_t, c_void_p, c_void_p),
        **{"append_integers": appending, "append_reals": appending, "append_text": appending},
        "summarise": (None, c_void_p, c_void_p, c_size_t),
    }.items():
        function = getattr(library, f"cells_{name}")
        function.restype, function.argtypes = result, arguments
    return library


def _address(buffer: Any) -> int:
    return ctypes.addressof((c_char * 0).from_buffer(buffer))


def _terminated(words: Iterable[str]) -> bytes:
    return "".join(f"{word}\0" for word in words).encode(errors=_LOSSLESS)


class Block:
    """Rows that all have the table's width, as the joined cells of each column."""

    def __init__(self, columns: list[str], length: int) -> None:
        self.columns, self._length = columns, length

    def __len__(self) -> int:
        return self._length

    def pop_rows(self, count: int) -> list[list[str]]:
        """Takes off the last `count` rows."""
        parts = [column.rsplit("\0", count) for column in self.columns]
        self.columns, self._length = [part[0] for part in parts], self._length - count
        return list(map(list, zip(*(part[-count:] for part in parts), strict=True)))


class RowSplitter:
    """Holds some lines of a file, and gives them as blocks for as long as their rows are regular."""

    def __init__(self, separator: str, has_quotes: bool, skips_spaces: bool, header: Sequence[str]) -> None:
        self._dialect = _Dialect(
            separator.encode(), has_quotes, skips_spaces, len(header), _terminated(header)
        )
        self._ends = (c_size_t * len(header))()
        self._text, self._at, self._end = b"", c_size_t(), 0
        self._columns, self._spans = bytearray(), (c_uint64 * 0)()

    def is_empty(self) -> bool:
        return self._at.value == self._end

    def fill(self, *texts: str) -> None:
        self._text = "".join([*texts, "\0" * _PADDING]).encode(errors=_LOSSLESS)
        self._at.value, self._end = 0, len(self._text) - _PADDING
        if len(self._columns) < len(self._text):
            self._columns = bytearray(len(self._text) * 9 // 8)

    def take_block(self, most_rows: int) -> Block:
        if len(self._spans) < most_rows * len(self._ends):
            self._spans = (c_uint64 * (most_rows * len(self._ends)))()
        length = self._end < _LONGEST_TEXT and _library().cells_split_rows(
            *(ctypes.byref(self._dialect), self._text, ctypes.byref(self._at)),
            *(self._spans, len(self._spans), _address(self._columns), self._ends),
        )
        view, ends = memoryview(self._columns), self._ends[:] if length else []
        spans = zip([0, *ends], ends, strict=False)
        return Block([str(view[start : end - 1], "utf-8", _LOSSLESS) for start, end in spans], length)

    def take_line(self) -> str:
        start = self._at.value
        self._at.value = _LINE.match(self._text, start, self._end).end()  # type: ignore[union-attr]
        return self._text[start : self._at.value].decode(errors=_LOSSLESS)


def count_shapes(cells: str, count: int) -> dict[str, int]:
    """How many of the `count` cells have each shape, in order of appearance."""
    data = cells.encode(errors=_LOSSLESS)
    shapes, found = bytearray(len(data) + 1 + _PADDING), (c_size_t * (_SHAPE_FIELDS * count))()
    end = _SHAPE_FIELDS * _library().cells_count_shapes(data, len(data) + 1, _address(shapes), found)
    _, last_start, last_size, _ = found[end - _SHAPE_FIELDS : end]
    names = shapes[: last_start + last_size].decode(errors=_LOSSLESS).split("\0")
    return dict(zip(names, found[:end:_SHAPE_FIELDS], strict=True))


class Array(NamedTuple):
    """In Arrow's layout. The buffers are the validity, the values or 64-bit offsets, and any text."""

    length: int
    null_count: int
    buffers: list[Any]


def numbers(
    kind: type, batches: Iterable[str], capacity: int, missing: Collection[str], allocate: Allocator
) -> Array | None:
    """As int64 or float64. None if a cell isn't written plainly enough."""
    append = _library().cells_append_integers if kind is int else _library().cells_append_reals
    encoded = (batch.encode(errors=_LOSSLESS) for batch in batches)
    return _array(append, encoded, capacity, missing, allocate, [8 * capacity])


def texts(batches: Sequence[str], capacity: int, missing: Collection[str], allocate: Allocator) -> Array:
    size = sum(len(batch if batch.isascii() else batch.encode()) + 1 for batch in batches)
    sizes = [8 * (capacity + 1), size + _PADDING]
    array = _array(_library().cells_append_text, map(str.encode, batches), capacity, missing, allocate, sizes)
    assert array
    return array


def _array(
    append: Any,
    batches: Iterable[bytes],
    capacity: int,
    missing: Collection[str],
    allocate: Allocator,
    sizes: list[int],
) -> Array | None:
    buffers = [allocate(size) for size in (capacity // 8 + 1, *sizes)]
    ctypes.memset(_address(buffers[0]), 0xFF, capacity // 8 + 1)
    array = _Array(0, capacity, 0, *map(_address, buffers))
    array.missing = words = _terminated(missing)
    array.missing_len = len(words)
    if any(append(ctypes.byref(array), batch, len(batch) + 1) for batch in batches):
        return None
    return Array(array.length, array.null_count, buffers)


class Summary(NamedTuple):
    """Of the finite numbers. Their sum has the error of adding floats, which `magnitude` bounds."""

    total: float
    magnitude: float
    least: float
    greatest: float


def summarise(batches: Iterable[tuple[str, int]], missing: Collection[str]) -> Summary | None:
    """Each batch comes with its number of cells. None if a cell isn't written plainly enough."""
    summary = (c_double * len(Summary._fields))(0, 0, math.inf, -math.inf)
    for batch, count in batches:
        if not (array := numbers(float, [batch], count, missing, bytearray)):
            return None
        _library().cells_summarise(summary, _address(array.buffers[1]), array.length)
    return Summary(*summary)
