"""Delimited text as a DataFrame, by the quickest route that gives the values of cell_types."""

import csv
import functools
import io
import os
from typing import Any, BinaryIO

import pandas as pd

from sluis import cell_types, csv_survey, delimited
from sluis.cell_types import INTEGER, REAL, Rules, Tally
from sluis.csv_options import ABOUT_DATES, Options, Reading, typed_column, wants_chunks
from sluis.decoding import InputError
from sluis.delimited import Layout

# Below this, the csv module is done before pandas has started.
_SMALL_FILE_BYTES = 1 << 15
_ASCII_SUPERSETS = ("utf-8", "cp1252", "iso8859-1")
# With any of these, the caller says where the cells are, and pandas gets the file as it is.
ABOUT_LAYOUT = {
    *("header", "names", "skiprows", "skipfooter", "skip_blank_lines", "skipinitialspace", "comment"),
    *("quotechar", "quoting", "doublequote", "escapechar", "lineterminator", "dialect", "delim_whitespace"),
    *("sep", "engine", "on_bad_lines", "compression", "encoding_errors", "memory_map"),
}
_LEAVE_NUMBERS_ALONE = {"usecols", "index_col", "parse_dates", "dtype", "low_memory"} | ABOUT_DATES


def read(layout: Layout, options: Options) -> Any:
    """The options hold no separator or encoding that the layout already has."""
    rules = Rules(
        layout.separator,
        options.get("decimal"),
        options.get("thousands"),
        finds_missing="keep_default_na" not in options and options.get("na_filter", True),
    )
    if options.keys() & ABOUT_LAYOUT or options.get("index_col") is False:
        return _as_the_caller_says(layout, rules, options)
    if not layout.names:
        return pd.DataFrame()
    if not options and os.path.getsize(layout.path) < _SMALL_FILE_BYTES:
        return _small_frame(layout, rules)
    return _Table(layout, rules, options).read()


def _small_frame(layout: Layout, rules: Rules) -> Any:
    columns = list(zip(*delimited.lines(layout), strict=True)) or [()] * len(layout.names)
    kinds = cell_types.decide([Tally(rules, cells) for cells in columns])
    return pd.DataFrame(dict(zip(layout.names, map(typed_column, kinds, columns), strict=True)), copy=False)


def _sample_tallies(layout: Layout, rules: Rules) -> list[Tally]:
    columns = list(zip(*layout.sample, strict=True)) or [()] * len(layout.names)
    return [Tally(rules, cells) for cells in columns]


def _usual_decimal(tallies: list[Tally]) -> str:
    return "," if {tally.shown_decimal() for tally in tallies} - {None} == {","} else "."


@functools.cache
def _exact_floats() -> Options:
    """Newer versions of pandas are exact by default, and warn about the option."""
    hard = "0.00012345678901234567"
    is_exact = pd.read_csv(io.StringIO(hard), header=None)[0][0] == float(hard)
    return {} if is_exact else {"float_precision": "round_trip"}


def _as_the_caller_says(layout: Layout, rules: Rules, options: Options) -> Any:
    defaults: Options = {"encoding": layout.encoding}
    if not options.keys() & {"dialect", "delim_whitespace"}:
        defaults |= {"sep": layout.separator, "skipinitialspace": layout.dialect["skipinitialspace"]}
    if not options.keys() & {"skiprows", "header", "names", "comment"}:
        defaults["skiprows"] = layout.lines_above_header
    elif layout.has_sep_line and not options.get("header"):
        defaults["skiprows"] = 1
    if "thousands" not in options:
        defaults["decimal"] = _usual_decimal(_sample_tallies(layout, rules))
    options = defaults | options
    about_header = ABOUT_LAYOUT - {"skipfooter"} | {"encoding"}
    try:
        head = pd.read_csv(
            layout.path, nrows=1, **{key: options[key] for key in options.keys() & about_header}
        )
    except pd.errors.EmptyDataError:
        return pd.DataFrame()
    return Reading(lambda: layout.path, list(head.columns), rules, options).result()


class _Table:
    """A file whose rows are found by the layout. pandas sees its data rows alone."""

    def __init__(self, layout: Layout, rules: Rules, options: Options) -> None:
        self._layout, self._rules, self._options = layout, rules, options
        self._tallies = _sample_tallies(layout, rules)
        self._decimal = _usual_decimal(self._tallies)

    def read(self) -> Any:
        layout = self._layout
        with open(layout.path, "rb") as original:
            above = b"".join(original.readline() for _ in range(layout.lines_above_data))
            is_plain = (
                layout.encoding in _ASCII_SUPERSETS
                and layout.separator.isascii()
                and not (layout.columns.start or layout.dialect["skipinitialspace"])
                and above.count(b"\r") == above.count(b"\r\n")
                # A reader of chunks outlives this file object.
                and not wants_chunks(self._options)
            )
            if is_plain and (found := self._survey(original, layout.separator)) is not None:
                return self._parse(original, len(above), layout.encoding, layout.separator, found)
        copy = self._clean_copy()
        return self._parse(copy, 0, "utf-8", ";", self._survey(copy, ";") or {})

    def _survey(self, file: BinaryIO, separator: str) -> dict[int, csv_survey.Findings] | None:
        kinds = cell_types.decide(self._tallies) if self._options.keys() <= _LEAVE_NUMBERS_ALONE else []
        numeric = [at for at, kind in enumerate(kinds) if kind.type in (INTEGER, REAL)]
        return csv_survey.survey(file, separator, self._decimal, len(self._layout.names), numeric)

    def _clean_copy(self) -> BinaryIO:
        copy = io.BytesIO()
        text = io.TextIOWrapper(copy, "utf-8", newline="")
        # pandas would skip a lone cell of spaces as an empty line.
        quoting: Any = csv.QUOTE_ALL if len(self._layout.names) == 1 else csv.QUOTE_MINIMAL
        csv.writer(text, delimiter=";", quoting=quoting).writerows(delimited.lines(self._layout))
        text.detach()
        if b"\0" in copy.getvalue():
            raise InputError("the input has NUL characters, at which pandas cuts a cell short. Use .rows().")
        copy.seek(0)
        return copy

    def _parse(
        self, file: BinaryIO, start: int, encoding: str, separator: str, found: dict[int, csv_survey.Findings]
    ) -> Any:
        def rewound() -> BinaryIO:
            file.seek(start)
            return file

        names = self._layout.names
        defaults = {"encoding": encoding, "sep": separator, "header": None, "names": names}
        if "thousands" not in self._options:
            defaults["decimal"] = self._decimal
        trusted = {
            names[at]: (self._tallies[at], findings)
            for at, findings in found.items()
            if self._trusts(at, findings)
        }
        if any(findings.has_fractions and findings.has_long_cells for _, findings in trusted.values()):
            defaults |= _exact_floats()
        texts = [name for name, tally in zip(names, self._tallies, strict=True) if tally.is_text]
        known = texts if self._options.keys() <= _LEAVE_NUMBERS_ALONE else []
        return Reading(rewound, names, self._rules, defaults | self._options, trusted, known).result()

    def _trusts(self, column: int, findings: csv_survey.Findings) -> bool:
        """Fractions are left to pandas only if the first rows settle what their mark means."""
        if findings.has_codes or not findings.has_fractions:
            return not findings.has_codes
        tally = self._tallies[column]
        return tally.shown_decimal() == self._decimal
