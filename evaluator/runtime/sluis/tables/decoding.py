"""Turns an input's bytes into text, and has the errors that every reader raises."""

import codecs
import importlib
import io
import math
import warnings
from collections.abc import Callable
from typing import IO, Any

Opener = Callable[[], IO[bytes]]

NAME_THE_ENCODING = "Pass encoding= to .df(), .rows() or .text(), such as 'cp1252', 'cp1251' or 'shift_jis'."
# Given more code pages to choose from, the library garbles short Western files.
_USUAL = ["utf_8", "utf_16", "utf_32", "cp1252"]
# Without a byte order mark. Almost any bytes pass for these, so they are offered only for text with NULs.
_WIDE = ["utf_16_le", "utf_16_be", "utf_32_le", "utf_32_be"]
_MARKS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
_MOST_MESS = 0.3
_BLOCK_BYTES, _SAMPLE_BYTES = 1 << 16, 1 << 20
# Browsers read these labels so, and servers rely on it.
_MEANT = {"iso8859-1": "cp1252", "utf-8-sig": "utf-8"}


class InputError(ValueError):
    """An input can't be read without a guess or a loss. The message names the cause and the remedy."""

    __module__ = "sluis"  # A traceback then shows the name by which a script imports it.


class InputWarning(UserWarning):
    """Says what a reader assumed, left out or left as text."""

    __module__ = "sluis"


def warn(message: str) -> None:
    warnings.warn_explicit(message, InputWarning, "<input>", 0)


def library(module: str, package: str, task: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(f"{task} needs the package {package}, which this evaluator lacks.") from None


def find_encoding(name: str, opener: Opener, declared: str | None, lines: float = math.inf) -> str:
    """What the source declared, unless a byte order mark overrules it; else what the first `lines` are in."""
    if declared and not _sample(opener, 0).startswith(_MARKS):
        try:
            codec = codecs.lookup(declared.lower().replace("windows-31j", "cp932")).name
            "".encode(codec)
        except LookupError:
            raise InputError(f"the source's charset {declared!r} is unknown. {NAME_THE_ENCODING}") from None
        return _MEANT.get(codec, codec)
    sample = _sample(opener, lines)
    matches = library("charset_normalizer", "charset-normalizer", "reading text").from_bytes(
        sample, cp_isolation=_WIDE if 0 in sample[:2] else _USUAL, threshold=100, preemptive_behaviour=False
    )
    # Only UTF-8 decodes as UTF-8, however odd its symbols look.
    match = next((each for each in matches if each.encoding == "utf_8"), matches.best())
    if match is None or (match.encoding == "cp1252" and match.chaos > _MOST_MESS):
        raise InputError(
            f"the input is neither Unicode nor Western text in Windows-1252. {NAME_THE_ENCODING}"
        )
    if match.encoding == "cp1252":
        if _has_utf8(sample):
            raise InputError(
                "the input mixes UTF-8 with other bytes. Pass encoding='cp1252', or encoding='utf-8' with "
                "encoding_errors='replace', to .df(), .rows() or .text()."
            )
        warn(f"the input {name!r} isn't UTF-8, so Windows-1252 was assumed. {NAME_THE_ENCODING}")
    return str(match.encoding)


def _has_utf8(sample: bytes) -> bool:
    """Windows-1252 such as ß“ is UTF-8 by chance, but seldom, and then for no Western character."""
    text = sample.decode(errors="ignore")
    plain, strays = len(text.encode("ascii", "ignore")), len(sample) - len(text.encode())
    return len(text.encode("cp1252", "ignore")) > plain or len(text) - plain > strays


def _sample(opener: Opener, lines: float) -> bytes:
    """The first block and those that aren't ASCII, since the library would hold three copies of a file."""
    with opener() as file:
        sample = block = file.read(_BLOCK_BYTES)
        while lines == math.inf or (lines := lines - block.count(b"\n")) > 0 or not block[-1:].isascii():
            if len(sample) > _SAMPLE_BYTES and block[-1:].isascii() or not (block := file.read(_BLOCK_BYTES)):
                break
            sample += b"" if block.isascii() else block
    return sample


def open_text(opener: Opener, encoding: str, errors: str = "strict") -> IO[str]:
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    return io.TextIOWrapper(opener(), "utf-8-sig" if is_utf8 else encoding, errors, newline="")
