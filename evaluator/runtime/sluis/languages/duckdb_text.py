"""Carries text that isn't Unicode through DuckDB, which takes no such text.

Python has a lone surrogate for each byte that isn't UTF-8. DuckDB gets a private-use character for each
surrogate, so cells are equal there only if they were before, also across columns.
"""

from typing import Any

_SURROGATES, _PRIVATE_USE = range(0xD800, 0xE000), range(0x10F000, 0x10F800)


class Disguise:
    """For one script. Unless it has hidden something, private-use characters are the data's own."""

    def __init__(self) -> None:
        self._hidden: dict[int, int] = {}
        self._shown: dict[int, int] = {}

    def hide(self, text: str) -> str:
        if not self._hidden:
            self._hidden = dict(zip(_SURROGATES, _PRIVATE_USE, strict=True))
            self._shown = dict(zip(_PRIVATE_USE, _SURROGATES, strict=True))
        return text.translate(self._hidden)

    def show(self, value: Any) -> Any:
        if not self._shown:
            return value
        if isinstance(value, dict):
            return {self.show(key): self.show(each) for key, each in value.items()}
        if isinstance(value, (list, tuple)):
            return list(map(self.show, value))
        return value.translate(self._shown) if isinstance(value, str) else value
