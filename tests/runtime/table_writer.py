"""Writes the table format from its description, sharing no code with the reader."""

import struct


def _padded(field):
    return field + bytes(-len(field) % 8)


def _sized(field):
    return struct.pack("<Q", len(field)) + _padded(field)


def _cell(value):
    if value is None:
        return 0, bytes(8), b""
    if isinstance(value, int):
        return 1, struct.pack("<q", value), b""
    if isinstance(value, float):
        return 2, struct.pack("<d", value), b""
    tag, content = (3, value.encode("utf-8", "surrogateescape")) if isinstance(value, str) else (4, value)
    return tag, struct.pack("<q", len(content)), content + b"\0"


def write_table(names, rows, types=None, batch_rows=3):
    parts = [b"SLUIST01", struct.pack("<Q", len(names))]
    for name, declared in zip(names, types or [""] * len(names), strict=True):
        parts += [_sized(name.encode()), _sized(declared.encode())]
    for start in range(0, len(rows), batch_rows):
        batch = rows[start : start + batch_rows]
        parts.append(struct.pack("<Q", len(batch)))
        for column in zip(*batch, strict=True):
            tags, values, contents = zip(*map(_cell, column), strict=True)
            heap = b"".join(contents)
            parts += [struct.pack("<Q", len(heap)), _padded(bytes(tags)), *values, _padded(heap)]
    return b"".join([*parts, bytes(8)])
