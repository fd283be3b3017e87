"""Finds a file's encoding, and the binary formats that aren't text at all."""

import codecs
import functools
import os
import re
from collections.abc import Iterator

_BLOCK_BYTES = 1 << 18
# UTF-32 first, because its mark starts as UTF-16's does.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_SIGNATURES = {b"PK\x03\x04": "xlsx", b"PAR1\x15": "parquet", b"\xd0\xcf\x11\xe0\xa1\xb1": "xls"}
_SETTLE = "Pass encoding= to .df(), .rows() or .text(), such as 'cp1252', 'cp1251' or 'shift_jis'."


class InputError(ValueError):
    """An input can't be read without a guess or a loss. The message names the cause and the remedy."""


class InputWarning(UserWarning):
    """An input was read in the likelier of two ways."""


def binary_format(path: str) -> str | None:
    with open(path, "rb", buffering=0) as file:
        head = file.read(8)
    return next((name for signature, name in _SIGNATURES.items() if head.startswith(signature)), None)


def find_encoding(path: str, declared: str | None) -> str:
    """By the byte order mark, else as declared, else by the content."""
    with open(path, "rb", buffering=0) as file:
        head = file.read(512)
    for mark, encoding in _MARKS:
        if head.startswith(mark):
            return encoding
    named = _codec_name(declared) if declared else "utf-8"
    if named == "iso8859-1":
        # As browsers do: what is labelled Latin-1 nearly always has Windows' euro sign and quotes.
        return "cp1252" if _decodes(path, "cp1252") else named
    # Servers claim UTF-8 and ASCII for any file.
    if named not in ("utf-8", "ascii", "utf-16"):
        return named
    even, odd = head[::2].count(0), head[1::2].count(0)
    if named == "utf-16" or (max(even, odd) > max(len(head) // 8, 1) and min(even, odd) * 8 < even + odd):
        return "utf-16-be" if even > odd else "utf-16-le"
    if _decodes(path, "utf-8"):
        return "utf-8"
    _require_western(path)
    return "cp1252"


def _codec_name(declared: str) -> str:
    try:
        return codecs.lookup({"windows-31j": "cp932"}.get(declared.lower(), declared)).name
    except LookupError:
        raise InputError(f"the source declared the unknown charset {declared!r}. {_SETTLE}") from None


def _blocks(path: str) -> Iterator[bytes]:
    with open(path, "rb", buffering=0) as file:
        yield from iter(functools.partial(file.read, _BLOCK_BYTES), b"")


def _decodes(path: str, encoding: str) -> bool:
    decoder = codecs.getincrementaldecoder(encoding)()
    try:
        for block in _blocks(path):
            decoder.decode(block)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError:
        return False
    return True


def _require_western(path: str) -> None:
    """Windows-1252 decodes almost anything, so look at the result: its accents stand among plain letters."""
    accents = in_runs = as_utf8 = 0
    for block in _blocks(path):
        plain = len(block.decode("ascii", "ignore"))
        if plain < len(block):
            accents += len(block) - plain
            in_runs += sum(map(len, re.findall(rb"[\x80-\xff]{3,}", block)))
            as_utf8 += len(block.decode("utf-8", "ignore").encode()) - plain
    if as_utf8 * 3 > accents:
        raise InputError(f"the input mixes UTF-8 with other bytes, or has another encoding. {_SETTLE}")
    if in_runs * 3 > accents or accents * 2 > os.path.getsize(path) or not _decodes(path, "cp1252"):
        raise InputError(f"the input is neither UTF-8 nor Western text in Windows-1252. {_SETTLE}")
