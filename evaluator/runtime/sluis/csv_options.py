"""Calls pandas.read_csv with the caller's options, and types the columns that they leave open."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sluis import cell_types, csv_survey, dataframes
from sluis.cell_types import BOOLEAN, EMPTY, MARKERS, REAL, TEXT, Kind, Rules, Tally

Options = dict[str, Any]

ABOUT_DATES = {"dayfirst", "date_format", "date_parser"}
_ABOUT_BOOLEANS = {"true_values", "false_values"}
_CHUNK_ROWS = 1 << 15
_TEXT_DTYPE = object if pd.Series([""]).dtype == object else pd.Series([""]).dtype


def typed_column(kind: Kind, cells: Sequence[str]) -> Any:
    values = kind.values(cells)
    if kind.type == TEXT or not cells:
        return _texts(np.array([np.nan if value is None else value for value in values], object))
    if kind.type in (REAL, EMPTY):
        return np.array(values, np.float64)
    if None in values:
        return pd.array(values, "boolean" if kind.type == BOOLEAN else "Int64")
    return np.array(values, bool if kind.type == BOOLEAN else np.int64)


def _texts(cells: Any) -> Any:
    return cells if _TEXT_DTYPE is object else pd.array(cells, _TEXT_DTYPE)


def wants_chunks(options: Options) -> bool:
    return bool(options.get("chunksize") or options.get("iterator"))


class Reading:
    """One call of read_csv. The columns that no option claims arrive as text, and are typed afterwards."""

    def __init__(
        self,
        source: Callable[[], Any],
        names: list[Any],
        rules: Rules,
        options: Options,
        trusted: dict[Any, tuple[Tally, csv_survey.Findings]] | None = None,
        texts: Iterable[Any] = (),
    ) -> None:
        self._texts = set(texts)
        self._source, self._names, self._rules, self._options = source, names, rules, dict(options)
        self._index = self._take_index()
        self._dates = self._take_dates()
        self._dtypes = self._given_dtypes()
        claimed = {*self._dtypes, *self._labels(options.get("converters") or ())}
        claimed.update(self._labels(_flattened(self._options.get("parse_dates"))))
        if options.keys() & _ABOUT_BOOLEANS:
            claimed.update(self._flag_columns())
        self._free = [name for name in names if name not in claimed]
        self._trusted = {
            name: each
            for name, each in (trusted or {}).items()
            if name not in claimed and name not in self._dates
        }

    def _labels(self, wanted: Iterable[Any]) -> list[Any]:
        names = self._names
        return [names[at] if type(at) is int and at not in names and at < len(names) else at for at in wanted]

    def _take_index(self) -> Any:
        """Set at the end, because pandas guesses an index's type whatever it is told."""
        if self._options.get("index_col") is False or isinstance(self._options.get("header"), (list, tuple)):
            return None
        return self._options.pop("index_col", None)

    def _take_dates(self) -> list[Any]:
        wanted = self._options.get("parse_dates")
        if wanted is True and self._index is not None:
            wanted = self._options["parse_dates"] = list(_flattened([self._index]))
        is_simple = isinstance(wanted, list) and wanted == list(_flattened(wanted))
        if not is_simple or self._options.keys() & ABOUT_DATES:
            return []
        wanted = self._options.pop("parse_dates")
        if (used := self._options.get("usecols")) is not None:
            kept = set(filter(used, self._names) if callable(used) else self._labels(used))
            in_order = [name for name in self._names if name in kept]
            return [in_order[at] if type(at) is int and at not in kept else at for at in wanted]
        return self._labels(wanted)

    def _given_dtypes(self) -> dict[Any, Any]:
        given = self._options.pop("dtype", None)
        if given is None:
            return {}
        if not isinstance(given, dict):
            return dict.fromkeys(self._names, given)
        rest = {name: given[name] for name in self._names} if isinstance(given, defaultdict) else {}
        return rest | dict(zip(self._labels(given), given.values(), strict=True))

    def _flag_columns(self) -> list[Any]:
        head = pd.read_csv(self._source(), **(self._options | {"chunksize": None, "iterator": False}))
        return [name for name in head if pd.api.types.infer_dtype(head[name]) == "boolean"]

    def _missing_words(self) -> Options:
        if not self._rules.finds_missing:
            return {}
        given = self._options.get("na_values")
        by_name = given if isinstance(given, dict) else dict.fromkeys(self._names, given)
        by_name = dict(zip(self._labels(by_name), by_name.values(), strict=True))
        words, free = {}, set(self._free)
        for name in self._names:
            own: Any = by_name.get(name)
            words[name] = ["", *(own if pd.api.types.is_list_like(own) else [] if own is None else [own])]
            if name in self._trusted:
                words[name] += self._trusted[name][0].markers
            elif name in self._dates or (name not in free and not _holds_text(self._dtypes.get(name, float))):
                words[name] += MARKERS
        return {"na_values": words, "keep_default_na": False}

    def _read_csv(self, **changes: Any) -> Any:
        untrusted = (name for name in self._free if name not in self._trusted)
        dtypes = {name: _TEXT_DTYPE if name in self._texts else object for name in untrusted} | self._dtypes
        with warnings.catch_warnings():
            # A trusted column that turns out mixed is read again.
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            return pd.read_csv(
                self._source(), dtype=dtypes, **(self._options | self._missing_words() | changes)
            )

    def result(self) -> Any:
        if wants_chunks(self._options):
            return self._chunks()
        frame = self._read_csv()
        if failed := [
            name for name in self._trusted if name in frame and not self._is_exact(name, frame[name])
        ]:
            self._trusted = {name: each for name, each in self._trusted.items() if name not in failed}
            del frame
            frame = self._read_csv()
        return self._finish(frame, self._kinds([frame]))

    def _is_exact(self, name: Any, column: Any) -> bool:
        findings = self._trusted[name][1]
        if column.dtype == np.float64:
            return not findings.has_long_cells or (
                findings.has_fractions and not (column.abs() >= 1e15).any()
            )
        return bool(column.dtype == np.int64)

    def _chunks(self) -> Any:
        """A first pass gives every chunk the same types."""
        kinds = self._kinds(self._read_csv(chunksize=_CHUNK_ROWS))
        reader = self._read_csv()
        read_untyped = reader.read
        reader.read = lambda nrows=None: self._finish(read_untyped(nrows), kinds)
        return reader

    def _kinds(self, frames: Iterable[Any]) -> dict[Any, Kind]:
        tallies = {name: Tally(self._rules) for name in self._free if name not in self._dates}
        tallies |= {name: tally for name, (tally, _) in self._trusted.items()}
        for frame in frames:
            for name, tally in tallies.items():
                if name in frame and name not in self._trusted:
                    _add_column(tally, frame[name].array)
        return dict(zip(tallies, cell_types.decide(list(tallies.values())), strict=True))

    def _finish(self, frame: Any, kinds: dict[Any, Kind]) -> Any:
        columns = {name: self._column(name, column, kinds.get(name)) for name, column in frame.items()}
        for name in self._dates:
            if name not in columns:
                raise ValueError(f"Missing column provided to 'parse_dates': {name!r}")
            columns[name] = dataframes.to_dates(frame[name], keep_unreadable=True).array
        typed = pd.DataFrame(dict(enumerate(columns.values())), index=frame.index, copy=False)
        typed.columns = frame.columns
        if backend := self._options.get("dtype_backend"):
            free = [name for name in kinds if name in typed]
            typed[free] = typed[free].convert_dtypes(dtype_backend=backend)
        if self._index is None:
            return typed
        index = dataframes.labels(typed, self._index)
        unnamed = [None if str(name).startswith("Unnamed: ") else name for name in index]
        return typed.set_index(index).rename_axis(unnamed)

    def _column(self, name: Any, column: Any, kind: Kind | None) -> Any:
        if kind is None:
            return column
        if name in self._texts and kind.type == TEXT:
            return column.mask(column.isin(kind.missing)) if len(kind.missing) > 1 else column
        cells = column.to_numpy()
        if name in self._trusted:
            if cells.dtype == np.int64 or self._trusted[name][1].has_fractions:
                return cells
            missing = np.isnan(cells)
            return pd.arrays.IntegerArray(np.where(missing, 0, cells).astype(np.int64), missing)
        if kind.type != TEXT:
            return typed_column(kind, np.where(pd.isna(cells), "", cells).tolist())
        if len(kind.missing) > 1:
            cells = np.where(column.isin(kind.missing), np.nan, cells)
        return _texts(cells)


def _add_column(tally: Tally, cells: Any) -> None:
    start, size = 0, 64
    while start < len(cells) and not tally.is_text:
        batch = np.asarray(cells[start : start + size], object)
        tally.add(batch[pd.notna(batch)].tolist())
        start, size = start + size, _CHUNK_ROWS


def _holds_text(dtype: Any) -> bool:
    dtype = pd.api.types.pandas_dtype(dtype)
    return bool(dtype.kind in "OSU")


def _flattened(wanted: Any) -> Iterable[Any]:
    groups = (
        wanted.values() if isinstance(wanted, dict) else wanted if isinstance(wanted, (list, tuple)) else ()
    )
    return [each for group in groups for each in (group if isinstance(group, (list, tuple)) else [group])]
