"""Takes a fork's page faults ahead of its script, which would otherwise spend most of its time on them.

A throwaway fork of the template rehearses, and notes which pages that touched. A job that has time to spare
asks the kernel for those pages. That is quicker than rehearsing itself, and changes nothing that it can see.
"""

import array
import ctypes
import mmap
import os
import re
from collections.abc import Callable, Iterable, Iterator

_POPULATE_READ, _POPULATE_WRITE = 22, 23
# The gateway adds so much to the run's memory limit.
MOST_COPIED_BYTES = 10 * 2**20
# A script that arrives waits for at most so many pages.
_PAGES_AT_ONCE = 48
# The last byte of an entry in /proc/PID/pagemap has 0x80 for present, 0x20 for a file's, 0x01 for unshared.
_OWN_PAGE = re.compile(rb"\x81")
_FILE_PAGE = re.compile(rb"[\xa0\xa1]")

_madvise = ctypes.CDLL(None).madvise
_madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
# Each range is three numbers: its address, its length and the advice. The most useful come first.
_ranges = array.array("Q")


def learn(stages: Callable[[], Iterator[None]]) -> None:
    """Learns nothing where the kernel has no page map, as under gVisor. Jobs then take their own faults."""
    reader, writer = os.pipe()
    if (scout := os.fork()) == 0:
        try:
            with open(writer, "wb") as pipe:
                pipe.write(_scout(stages).tobytes())
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        found = pipe.read()
    os.waitpid(scout, 0)
    if len(found) % (3 * _ranges.itemsize) == 0:
        _ranges.frombytes(found)


def take_faults(should_stop: Callable[[], bool]) -> None:
    since_look = 0
    numbers = iter(_ranges)
    for address, length, advice in zip(numbers, numbers, numbers, strict=True):
        # A range that has been unmapped since gives an error, and needs nothing.
        _madvise(address, length, advice)
        since_look += length
        if since_look >= _PAGES_AT_ONCE * mmap.PAGESIZE:
            since_look = 0
            if should_stop():
                return


def _scout(stages: Callable[[], Iterator[None]]) -> "array.array[int]":
    mappings = list(_private_mappings())
    pagemap = os.open("/proc/self/pagemap", os.O_RDONLY)
    # Looked through only at the end, since that touches pages too.
    snapshots = [
        [os.pread(pagemap, 8 * count, 8 * first)[7::8] for first, count, _ in mappings] for _ in stages()
    ]
    ranges = array.array("Q")
    known: set[int] = set()
    room = MOST_COPIED_BYTES // mmap.PAGESIZE
    for snapshot in snapshots:
        for (first, _, is_writable), flags in zip(mappings, snapshot, strict=True):
            touched = (_OWN_PAGE if is_writable else _FILE_PAGE).finditer(flags)
            pages = [page for match in touched if (page := first + match.start()) not in known]
            if is_writable:
                pages = pages[:room]
                room -= len(pages)
            known.update(pages)
            for start, count in _runs(pages):
                advice = _POPULATE_WRITE if is_writable else _POPULATE_READ
                ranges.extend((start * mmap.PAGESIZE, count * mmap.PAGESIZE, advice))
    return ranges


def _private_mappings() -> Iterator[tuple[int, int, bool]]:
    """The first page and the number of pages of each, and whether it can be written."""
    with open("/proc/self/maps", "rb") as maps:
        for line in maps:
            addresses, permissions = line.split()[:2]
            start, end = (int(address, 16) // mmap.PAGESIZE for address in addresses.split(b"-"))
            if permissions.startswith(b"r") and permissions.endswith(b"p"):
                yield start, end - start, b"w" in permissions


def _runs(pages: Iterable[int]) -> Iterator[tuple[int, int]]:
    start = count = 0
    for page in pages:
        if count and (page != start + count or count == _PAGES_AT_ONCE):
            yield start, count
            count = 0
        start, count = (start, count + 1) if count else (page, 1)
    if count:
        yield start, count
