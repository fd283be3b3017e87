"""`inputs`: the data that the gateway fetched for this run."""

import builtins
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sluis import decoding, delimited, headers, manifest, parquet, records, table

_JSON_FORMATS = ("json", "jsonl")
_SHEET_OPTIONS = ("sheet_name", "skiprows", "formulas")


class Input:
    """One input. Each call reads it anew, so the caller may change what it gets."""

    def __init__(self, name: str, description: Mapping[str, str]) -> None:
        self.name = name
        self.path = description["path"]
        self.format = description["format"]
        self._records = description.get("records") or ""
        self._charset = description.get("charset")

    def __repr__(self) -> str:
        return f"<input {self.name!r} ({self.format}): use .df(), .rows(), .json(), .text() or .bytes()>"

    def __fspath__(self) -> str:
        return self.path

    def reader(self) -> str:
        """table, json, xlsx, parquet or delimited. A workbook is known by its content, whatever its label."""
        if self.format == "table":
            return "table"
        if self.format in _JSON_FORMATS:
            return "json"
        found = decoding.binary_format(self.path)
        if found == "xls":
            raise decoding.InputError(
                "the input is an old .xls workbook, or has a password. Save it as plain .xlsx or as CSV."
            )
        return found or (self.format if self.format in ("xlsx", "parquet") else "delimited")

    def df(self, **options: Any) -> Any:
        """A pandas DataFrame.

        Delimited text takes every option of pandas.read_csv. Other inputs take usecols, nrows, dtype,
        parse_dates, dayfirst, date_format and index_col, and those of rows().
        """
        from sluis import dataframes

        reader = self.reader()
        if reader == "delimited":
            return self._delimited_frame(options)
        if reader == "table":
            frame = dataframes.from_table(table.load(self.path))
        elif reader == "parquet":
            frame = parquet.frame(self.path)
        elif reader == "xlsx":
            frame = dataframes.from_columns(*self.columns(**_take(options, _SHEET_OPTIONS)))
        else:
            frame = dataframes.from_rows(self.rows(**_take(options, ["encoding"])))
        return dataframes.apply_options(frame, options)

    def rows(self, **options: Any) -> list[dict[str, Any]]:
        """A dict for each row. Cells of delimited text stay text.

        Delimited text takes encoding, sep, skiprows and quoting; JSON takes encoding; and a workbook takes
        sheet_name, skiprows and formulas.
        """
        reader = self.reader()
        if reader == "table":
            return table.to_rows(table.load(self.path), **options)
        if reader == "json":
            return records.from_json(records.follow_pointer(self.json(**options), self._records))
        if reader == "delimited":
            return delimited.rows(self.layout(**options))
        names, columns = self.columns(**options)
        return [dict(zip(names, cells, strict=True)) for cells in zip(*columns, strict=True)]

    def columns(self, **options: Any) -> tuple[list[str], list[list[Any]]]:
        """The names and the values of a sheet's or a Parquet file's columns."""
        if self.reader() == "parquet":
            return parquet.columns(self.path, **options)
        from sluis import workbooks

        return workbooks.read(self.name, self.path, **options)

    def layout(self, encoding: str | None = None, warn: bool = True, **options: Any) -> delimited.Layout:
        """Where delimited text has its header and cells."""
        usual = "\t" if self.format == "tsv" else ","
        layout = delimited.find_layout(self.path, self._encoding(encoding), usual, **options)
        if warn:
            headers.warn_if_doubtful(layout.header, self.name, layout.lines_above_header + 1)
            headers.warn_if_total(delimited.last_line(layout), self.name)
        return layout

    def _delimited_frame(self, options: dict[str, Any]) -> Any:
        from sluis import csv_frames

        if (delimiter := options.pop("delimiter", None)) is not None:
            options["sep"] = delimiter
        known = _take(options, ["encoding"])
        if options.keys() & {"encoding_errors", "compression"}:
            known.setdefault("encoding", self._charset or "utf-8")
        if len(options.get("sep") or "") == 1:
            known["sep"] = options.pop("sep")
        if type(options.get("skiprows")) is int and not options.keys() & csv_frames.ABOUT_LAYOUT - {
            "skiprows"
        }:
            known["skiprows"] = options.pop("skiprows")
        finds_header = not options.keys() & {"skiprows", "header", "names", "comment"}
        return csv_frames.read(self.layout(warn=finds_header, **known), options)

    def _encoding(self, given: str | None) -> str:
        return given or decoding.find_encoding(self.path, self._charset)

    def json(self, encoding: str | None = None) -> Any:
        """The whole parsed document; for tabular formats, the rows."""
        if self.format in ("table", "csv", "tsv", "xlsx", "parquet"):
            return self.rows(encoding=encoding) if encoding else self.rows()
        if self.format == "jsonl":
            return records.parse_json_lines(self.text(encoding))
        return json.loads(self.text(encoding))

    def text(self, encoding: str | None = None) -> str:
        """The content, decoded, without a byte order mark. A SQL result gives CSV."""
        if self.format == "table":
            return table.to_csv(table.load(self.path))
        if self.format in ("xlsx", "parquet"):
            raise decoding.InputError(
                f"the input is {self.format}, not text. Use .df(), .rows() or .bytes()."
            )
        return self.bytes().decode(self._encoding(encoding)).removeprefix("\ufeff")

    def bytes(self) -> builtins.bytes:
        """The content as it was fetched. A SQL result gives CSV."""
        if self.format == "table":
            return self.text().encode("utf-8", table.UNDECODABLE)
        with open(self.path, "rb") as file:
            return file.read()


def _take(options: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: options.pop(name) for name in names if name in options}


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
