"""Chooses the reader for an input by its content, and gives that reader its options."""

import contextlib
import functools
import itertools
import lzma
import re
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from sluis.formats import archives, delimited, file_sets, grid, parquet, records, stacking
from sluis.tables import decoding, table
from sluis.tables.cell_types import Rules
from sluis.tables.columns import Column, Table
from sluis.tables.decoding import InputError

Options = dict[str, Any]

BINARY_FORMATS = ("xlsx", "xls", "ods", "parquet")
_JSON = re.compile(r'\s*(?:\{\s*["}]|\[\s*(?:[\[{\]]|(?:"[^"]*"|-?[0-9.]+|null|true|false)\s*(?:,|\]\s*\Z)))')
_MARKUP = re.compile(
    r"\s*(?:<\?xml|<!--|<!doctype|<html|<([\w:]+)(?:\s[^>]*=[^>]*>|>\s*<|>.*</))", re.I | re.S
)
_ABOUT_VALUES = (
    "decimal",
    "thousands",
    "na_values",
    "keep_default_na",
    "na_filter",
    "true_values",
    "false_values",
)
# These only tune the parser of pandas, or say what the content shows anyway.
_WITHOUT_EFFECT = (
    *("engine", "low_memory", "memory_map", "float_precision", "cache_dates"),
    *("compression", "lines"),
)


class Source(NamedTuple):
    """An input's file, as the manifest describes it."""

    name: str
    path: str
    format: str
    charset: str | None = None
    records: str = ""
    has_no_rows: bool = False  # The gateway found an API's answer with no results, which may have no list.
    files_format: str | None = None  # What the request says that the files of a glob are.
    content: bytes | None = None  # Of one of those files.


def take(options: Options, names: Iterable[str]) -> Options:
    return {name: options.pop(name) for name in names if name in options}


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"the input isn't in the expected encoding: {error}. {decoding.NAME_THE_ENCODING}"
        ) from None
    except RecursionError:
        raise InputError("the input is nested too deeply.") from None
    except (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, NotImplementedError) as error:
        if getattr(error, "errno", None):
            raise
        raise InputError(f"the input can't be unpacked: {error}") from None


class _Content:
    """An input, unpacked. `options` loses what is used."""

    def __init__(self, source: Source, options: Options) -> None:
        self.source, self._options = source, options
        take(options, _WITHOUT_EFFECT)
        self.opener, self.binary_format = archives.unpack(
            source.path if source.content is None else source.content, options.pop("member", None)
        )
        if self.binary_format not in (None, *BINARY_FORMATS):
            raise InputError(
                f"the input is a {self.binary_format} file, which isn't read. Use .bytes() or .path."
            )

    @functools.cached_property
    def open_text(self) -> delimited.TextOpener:
        if self.binary_format:
            raise InputError(f"the input is {self.binary_format}, not text. Use .df(), .rows() or .bytes().")
        errors, nrows = self._options.pop("encoding_errors", None), self._options.get("nrows")
        encoding = self._options.pop("encoding", None) or decoding.find_encoding(
            self.source.name,
            self.opener,
            self.source.charset or (errors and "utf-8"),
            float("inf") if nrows is None else nrows + 1000,
        )
        return functools.partial(decoding.open_text, self.opener, encoding, errors or "strict")

    def is_json(self) -> bool:
        if self.source.has_no_rows:
            return True
        if self.binary_format:
            return False
        with self.open_text() as file:
            file.reconfigure(errors="replace")  # type: ignore[attr-defined]
            head = file.read(4096)
        if _MARKUP.match(head) and re.search(r"<!|<html", head[:200], re.I) and not head.startswith("<?xml"):
            raise InputError("the input is HTML, not a table. It may be an error page: look at .text().")
        if _MARKUP.match(head):
            raise InputError(
                "the input is XML or HTML, not a table. Parse .text(), or try "
                "pandas.read_xml(inputs[name].path, parser='etree')."
            )
        return "json" in self.source.format or bool(_JSON.match(head) and "sep" not in self._options)

    def json_rows(self, nrows: int | None) -> Iterator[records.Row]:
        if self.source.has_no_rows:
            return
        document = None
        if nrows is not None and not self.source.records:
            with self.open_text() as file:
                document = records.first_items(file, nrows) if self.source.format != "jsonl" else None
        with self.open_text() as file:
            document = document or records.parse(file, self.source.format == "jsonl", records.EXACT)
            document = records.follow_pointer(document, self.source.records)
            yield from itertools.islice(records.from_json(self.source.name, document), nrows)


@_explained()
def text(source: Source, options: Options) -> str:
    with _Content(source, options).open_text() as file:
        return file.read().removeprefix("\ufeff")


@_explained()
def document(source: Source, options: Options) -> Any:
    content = _Content(source, options)
    is_json = content.is_json()
    if not is_json and (content.binary_format or source.format in ("csv", "tsv", *BINARY_FORMATS)):
        return _table(content, options).rows()
    with content.open_text() as file:
        parsed = records.parse(file, source.format == "jsonl", records.PLAIN)
        return list(parsed) if isinstance(parsed, Iterator) else parsed


@_explained()
def rows(source: Source, options: Options) -> list[records.Row]:
    if source.format == "table":
        return read(source, options).rows()
    if source.format == "files":
        return _rows_of_files(source, options)
    content = _Content(source, options)
    if not content.is_json():
        return _table(content, options).rows()
    _refuse_others(options, "encoding", "nrows")
    return list(content.json_rows(options.get("nrows")))


@_explained()
def read(source: Source, options: Options, untyped: Collection[Any] | None = ()) -> Table:
    """A glob's files may disagree on the types of the `untyped` columns, or with None on those of all."""
    if source.format == "files":
        file_column = _file_column(source, options)
        return _stacked(_pieces(source, options), untyped, file_column)
    if source.format == "table":
        _refuse_others(options, "nrows")
        return Table(table.load(source.path, options.get("nrows")))
    content = _Content(source, options)
    if not content.is_json():
        return _table(content, options)
    _refuse_others(options, "encoding", "nrows")
    return records.to_table(content.json_rows(options.get("nrows")))


def _file_column(source: Source, options: Options) -> str | None:
    return options.pop("file_column", None) or file_sets.load(source.path).file_column


def _member(source: Source, file: file_sets.File) -> Source:
    content = file_sets.content(source.path, file)
    label = source.files_format or file.format
    return Source(f"{source.name}: {file.path}", source.path, label, source.charset, content=content)


def _pieces(source: Source, options: Options) -> dict[file_sets.File, stacking.Piece]:
    """Each file is read by itself, with all of the options. One with neither columns nor rows is left out."""
    is_union, nrows = options.pop("union_by_name", False), options.pop("nrows", None)
    pieces: dict[file_sets.File, stacking.Piece] = {}
    first = None
    for file in file_sets.load(source.path).files:
        try:
            found = read(_member(source, file), options | ({} if nrows is None else {"nrows": nrows}))
        except (InputError, TypeError) as error:
            raise (InputError if isinstance(error, InputError) else TypeError)(
                f"in {file.path!r}, {error}"
            ) from None
        if not found.columns and not found.length:
            continue
        pieces[file] = piece = stacking.piece_of(file.path, found)
        first = first or piece
        if not is_union:
            stacking.check_names(first.path, first.cells, piece.path, piece.cells)
        if nrows is not None and (nrows := nrows - piece.length) <= 0:
            break
    return pieces


def _stacked(
    pieces: dict[file_sets.File, stacking.Piece], untyped: Collection[Any] | None, file_column: str | None
) -> Table:
    found = stacking.stack(list(pieces.values()), untyped)
    if file_column is None:
        return found
    if file_column in found.names():
        raise InputError(f"the files have a column {file_column!r} already. Give file_column another name.")
    paths = Column(file_column, [piece.path for piece in pieces.values() for _ in range(piece.length)])
    paths.empty_type = str
    return found._replace(columns=[*found.columns, paths])


def _rows_of_files(source: Source, options: Options) -> list[records.Row]:
    file_column = _file_column(source, options)
    pieces = _pieces(source, options)
    kinds = {piece.reader for piece in pieces.values()}
    # The cells of delimited text stay text, so they have no types that could disagree.
    found = _stacked(pieces, None if kinds == {"text"} else (), file_column)
    if kinds != {"json"}:
        return found.rows()
    # A record keeps just its own keys, as in one file.
    return [
        row | {file_column: file.path} if file_column else row
        for file, piece in pieces.items()
        for row in rows(_member(source, file), options | {"nrows": piece.length})
    ]


def _refuse_others(options: Options, *known: str) -> None:
    for name in options.keys() - known:
        raise TypeError(
            f"this input has no option {name!r}. It takes {', '.join(known)}; and .df() also takes exact, "
            "usecols, dtype, converters, parse_dates, dayfirst, date_format and index_col"
        )


def _table(content: _Content, options: Options) -> Table:
    source = content.source
    if content.binary_format == "parquet":
        _refuse_others(options, "nrows")
        with archives.seekable(content.opener) as file:
            return parquet.read(file, options.get("nrows"))
    if content.binary_format:
        from sluis.formats import workbooks

        _refuse_others(options, "sheet_name", "formulas", *grid.Placing._fields, *_ABOUT_VALUES)
        placing, rules = grid.Placing(**take(options, grid.Placing._fields)), _rules(options)
        with archives.seekable(content.opener) as file:
            return workbooks.read(source.name, file, content.binary_format, placing, rules, **options)
    found = _delimited(content, options)
    if source.format in BINARY_FORMATS and not any(True for column in found.columns for _ in column.values()):
        raise InputError(f"the input is labelled {source.format}, but is text with no rows. Look at .text().")
    return found


def _delimited(content: _Content, options: Options) -> Table:
    if (delimiter := options.pop("delimiter", None)) is not None:
        options["sep"] = delimiter
    fields = [name for name in grid.Placing._fields if name != "skiprows" or type(options.get(name)) is int]
    placing, rules = grid.Placing(**take(options, fields)), _rules(options)
    usual = "\t" if content.source.format == "tsv" else ","
    text = delimited.Text(content.open_text, usual, placing.skiprows, take(options, delimited.DIALECT))
    if options.get("skiprows", 0) is None:
        del options["skiprows"]
    if not options.keys() & {"dialect", "delim_whitespace"} and (
        placing.names is None or len(placing.names) > 1
    ):
        text.refuse_aligned()
    if not options and len(text.separator) == 1:
        return text.read(content.source.name, placing, rules)
    from sluis.formats import csv_by_pandas

    return csv_by_pandas.read(content.source.name, content.open_text, text, placing, rules, options)


def _rules(options: Options) -> Rules:
    given, rules = take(options, _ABOUT_VALUES), Rules()
    words = [dict.fromkeys(given.get(f"{name}_values") or (), name == "true") for name in ("true", "false")]
    rules = rules._replace(booleans=rules.booleans | words[0] | words[1])
    if given.get("na_filter", True):
        rules = rules._replace(na_values=given.get("na_values"))
    if "keep_default_na" in given or not given.get("na_filter", True):
        keeps = given.get("keep_default_na", True) and given.get("na_filter", True)
        rules = rules._replace(markers=rules.markers if keeps else frozenset(), markers_need_proof=False)
    return rules._replace(decimal=given.get("decimal"), thousands=given.get("thousands"))
