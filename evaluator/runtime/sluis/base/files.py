"""Reads a small file without a file object, which takes longer to make than a short script takes to run."""

import os

_READ_BYTES = 65536


def read(path: str) -> bytes:
    fd = os.open(path, os.O_RDONLY)
    try:
        parts = []
        while part := os.read(fd, _READ_BYTES):
            parts.append(part)
        return b"".join(parts)
    finally:
        os.close(fd)
