"""The job's description. It is read on first use, since many scripts never need it."""

import functools
import json
from typing import Any

from sluis.base import files, layout


@functools.cache
def load() -> dict[str, Any]:
    manifest: dict[str, Any] = json.loads(files.read(layout.MANIFEST).decode())
    return manifest


def limit(name: str) -> float:
    value: float = load()["limits"][name]
    return value
