"""Starts the usual random generators from the run's seed, so that a replay draws the same numbers."""

import os
import sys
from typing import Any

from sluis.libraries import import_hooks


class _Seed:
    number: int | None = None
    pid = 0
    drawn = 0


def install() -> None:
    import_hooks.on_import("random", _seed_random)
    import_hooks.on_import("numpy.random", _seed_numpy)


def sow(seed: bytes) -> None:
    """Only an evaluator's first run counts: a session goes on from where its generators are."""
    if _Seed.number is None:
        _Seed.number, _Seed.pid = int(seed or os.urandom(16).hex(), 16), os.getpid()
        for name, apply in (("random", _seed_random), ("numpy.random", _seed_numpy)):
            if module := sys.modules.get(name):
                apply(module)


def for_program() -> int:
    """A new seed of 31 bits. It is hashed, since bash draws related numbers from neighbouring seeds."""
    import hashlib

    return int.from_bytes(hashlib.sha256(b"%d" % _entropy(128)).digest()[:4], "big") >> 1


def _is_seeded() -> bool:
    """Forked workers must not all draw the same numbers."""
    return os.getpid() == _Seed.pid


def _seed_random(random: Any) -> None:
    # The script may have written a module of this name.
    if _is_seeded() and hasattr(random, "SystemRandom"):
        random.seed(_Seed.number)


def _seed_numpy(numpy_random: Any) -> None:
    if _is_seeded() and _Seed.number is not None:
        # A list of words would take ten times as long, in every run that has NumPy loaded.
        numpy_random.seed(_Seed.number & 0xFFFFFFFF)
        numpy_random.bit_generator.randbits = _entropy


def _entropy(bits: int) -> int:
    """What default_rng() starts from. NumPy's SeedSequence makes neighbouring numbers independent."""
    if not _is_seeded() or _Seed.number is None:
        return int.from_bytes(os.urandom(bits // 8), "little")
    _Seed.drawn += 1
    return _Seed.number + _Seed.drawn
