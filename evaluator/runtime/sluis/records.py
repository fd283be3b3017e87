"""Turns JSON documents into rows."""

import json
from typing import Any

Row = dict[str, Any]


def parse_json_lines(text: str) -> list[Any]:
    documents = []
    start = 0
    # Not splitlines(), which also splits at characters that a JSON string may hold.
    for line in text.split("\n"):
        if line.strip():
            try:
                documents.append(json.loads(line))
            except json.JSONDecodeError as error:
                raise json.JSONDecodeError(error.msg, text, start + error.pos) from None
        start += len(line) + 1
    return documents


def follow_pointer(document: Any, pointer: str) -> Any:
    """The value at a JSON Pointer (RFC 6901)."""
    for token in pointer.split("/")[1:]:
        key = token.replace("~1", "/").replace("~0", "~")
        if isinstance(document, dict) and key in document:
            document = document[key]
        elif isinstance(document, list) and key.isdecimal() and int(key) < len(document):
            document = document[int(key)]
        else:
            raise ValueError(f"the input has nothing at {pointer!r}; .json() gives the whole document")
    return document


def from_json(document: Any) -> list[Row]:
    if document is None:
        return []
    if isinstance(document, list):
        return [_as_row(item) for item in document]
    if _is_object_of_columns(document):
        return [dict(zip(document, cells, strict=True)) for cells in zip(*document.values(), strict=True)]
    return [_as_row(document)]


def _as_row(item: Any) -> Row:
    if isinstance(item, dict):
        return item
    if isinstance(item, list):
        return {str(position): cell for position, cell in enumerate(item)}
    return {"value": item}


def _is_object_of_columns(document: Any) -> bool:
    if not isinstance(document, dict) or not all(isinstance(value, list) for value in document.values()):
        return False
    if len({len(column) for column in document.values()}) != 1:
        return False
    return not any(isinstance(cell, (dict, list)) for column in document.values() for cell in column)
