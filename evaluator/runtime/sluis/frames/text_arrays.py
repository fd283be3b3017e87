"""Turns a column of delimited text into an Arrow array, without a Python object for each cell."""

import itertools
from decimal import Decimal
from typing import Any

from sluis.tables import cells
from sluis.tables.columns import TextColumn

_TYPE_NAMES: dict[type | None, str] = {int: "int64", float: "float64", bool: "bool"}
# A float keeps any number of this many characters, unless it has an exponent.
_SHORT_NUMBER = 15


def convert(pa: Any, column: TextColumn) -> Any:
    """None for numbers that floats would round."""
    if column.kind.type is str:
        array = texts(pa, column)
        return array.cast(pa.string()) if array.nbytes < 2**31 else array
    kind = pa.type_for_alias(_TYPE_NAMES.get(column.kind.type, "string") if column.batches else "string")
    if column.batches and (numbers := column.numbers()):
        array = _wrapped(pa, kind, numbers)
    else:
        array = pa.chunked_array([list(column.convert(each, False)) for each in column.batches], kind)
    is_rounded = column.kind.type is float and column.kind.is_long and _is_rounded(pa, column, array)
    return None if is_rounded else array


def texts(pa: Any, column: TextColumn) -> Any:
    """As large_string. It raises UnicodeEncodeError for what wasn't UTF-8."""
    kind, chunks = pa.large_string(), []
    counted = zip(column.batches, column.counts, strict=True)
    for is_packed, group in itertools.groupby(counted, lambda pair: isinstance(pair[0], cells.Packed)):
        batches, counts = zip(*group, strict=True)
        if is_packed:
            found = cells.texts(batches, sum(counts), column.kind.missing)
            chunks.append(_wrapped(pa, kind, found))
        else:
            chunks += [pa.array(list(column.convert(batch, False)), kind) for batch in batches]
    return pa.chunked_array(chunks, kind)


def _wrapped(pa: Any, kind: Any, array: cells.Array) -> Any:
    validity, *buffers = map(pa.py_buffer, array.buffers)
    return pa.Array.from_buffers(
        kind, array.length, [validity if array.null_count else None, *buffers], array.null_count
    )


def _is_rounded(pa: Any, column: TextColumn, reals: Any) -> bool:
    """A float stands for a number if it prints as that number, or as a float's 17 or 19 digits."""
    import pyarrow.compute as pc

    start = 0
    for batch, count in zip(column.rewritten(), column.counts, strict=True):
        written = _wrapped(pa, pa.large_string(), cells.texts([batch], count, ()))
        may_round = pc.or_(
            pc.greater(pc.binary_length(written), _SHORT_NUMBER),
            pc.match_substring(pc.ascii_lower(written), "e"),
        )
        # Arrow prints the same shortest digits as Python, and a missing cell as a null, which is left out.
        differs = pc.not_equal(written, reals.slice(start, count).cast(pa.large_string()))
        for value in map(Decimal, pc.filter(written, pc.and_(may_round, differs)).to_pylist()):
            real = float(value)
            if value not in (Decimal(repr(real)), Decimal(f"{real:.16e}"), Decimal(f"{real:.18e}")):
                return True
        start += count
    return False
