"""`inputs`: the data that the gateway fetched for this run."""

import builtins
import json
from collections.abc import Iterator, Mapping
from typing import Any

from sluis import manifest, records, table

_JSON_FORMATS = ("json", "jsonl")


class Input:
    """One input. Each call reads it anew, so the caller may change what it gets."""

    def __init__(self, name: str, description: Mapping[str, str]) -> None:
        self.name = name
        self.path = description["path"]
        self.format = description["format"]
        self._records = description.get("records") or ""
        self.charset = description.get("charset") or "utf-8"
        self.delimiter = "\t" if self.format == "tsv" else ","

    def __repr__(self) -> str:
        return f"<input {self.name!r} ({self.format}): use .df(), .rows(), .json(), .text() or .bytes()>"

    def __fspath__(self) -> str:
        return self.path

    def df(self, **options: Any) -> Any:
        """A pandas DataFrame.

        Delimited text takes every option of pandas.read_csv. SQL results and JSON take usecols, nrows,
        dtype, parse_dates and index_col.
        """
        import pandas as pd

        from sluis import dataframes

        if self.format == "table":
            return dataframes.apply_options(dataframes.from_table(table.load(self.path)), options)
        if self.format in _JSON_FORMATS:
            return dataframes.apply_options(dataframes.from_rows(self.rows()), options)
        defaults = {"encoding": self.charset}
        if "delimiter" not in options:
            defaults["sep"] = self.delimiter
        try:
            return pd.read_csv(self.path, **(defaults | options))
        except pd.errors.EmptyDataError:
            return pd.DataFrame()

    def rows(self) -> list[dict[str, Any]]:
        """A dict for each row. Cells of delimited text stay text."""
        if self.format == "table":
            return table.to_rows(table.load(self.path))
        if self.format in _JSON_FORMATS:
            return records.from_json(records.follow_pointer(self.json(), self._records))
        return records.from_delimited(self.text(), self.delimiter)

    def json(self) -> Any:
        """The whole parsed document; for tabular formats, the rows."""
        if self.format in ("table", "csv", "tsv"):
            return self.rows()
        if self.format == "jsonl":
            return records.parse_json_lines(self.text())
        return json.loads(self.text())

    def text(self) -> str:
        """The content, decoded, without a byte order mark. A SQL result gives CSV."""
        if self.format == "table":
            return table.to_csv(table.load(self.path))
        return self.bytes().decode(self.charset).removeprefix("\ufeff")

    def bytes(self) -> builtins.bytes:
        """The content as it was fetched. A SQL result gives CSV."""
        if self.format == "table":
            return self.text().encode("utf-8", table.UNDECODABLE)
        with open(self.path, "rb") as file:
            return file.read()


class Inputs(Mapping[str, Input]):
    """The run's inputs, by the names that the request gave them."""

    def __getitem__(self, name: str) -> Input:
        return Input(name, manifest.load()["inputs"][name])

    def __iter__(self) -> Iterator[str]:
        yield from manifest.load()["inputs"]

    def __len__(self) -> int:
        return len(manifest.load()["inputs"])

    def __repr__(self) -> str:
        return repr(dict(self))


inputs = Inputs()
