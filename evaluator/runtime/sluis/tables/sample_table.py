"""A small SQL result, on which a template rehearses."""

import struct

from sluis.tables import table


def columns() -> list[table.StoredColumn]:
    return table.parse(memoryview(_encode()))


def _encode() -> bytes:
    def padded(field: bytes) -> bytes:
        return field + bytes(-len(field) % 8)

    def number(value: int) -> bytes:
        return struct.pack("<Q", value)

    cells = {
        b"label": (table.TEXT, struct.pack("<2q", 1, 1), b"a\0b\0"),
        b"count": (table.INTEGER, struct.pack("<2q", 0, 1), b""),
        b"share": (table.REAL, struct.pack("<2d", 0.5, 1.5), b""),
    }
    parts = [table.MAGIC, number(len(cells))]
    parts += [number(len(name)) + padded(name) + number(0) for name in cells]
    parts.append(number(2))
    for tag, values, heap in cells.values():
        parts += [number(len(heap)), padded(bytes([tag, tag])), values, padded(heap)]
    return b"".join([*parts, number(0)])
