"""The columns that every reader gives, and from which rows, DataFrames, Arrow and SQL tables are made."""

import contextlib
import functools
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sluis.tables import cell_types, lookalikes, numerals
from sluis.tables import cells as packed
from sluis.tables.cell_types import GAP, Doubt, Kind, Rules, Tally
from sluis.tables.cells import Packed, pack, unpack
from sluis.tables.decoding import warn

# Some cells of delimited text. They stay a list if one is None, holds a NUL or isn't Unicode.
Batch = Packed | Sequence[str | None]


class Origin(NamedTuple):
    """What settle_values was given, so that a column can be judged again with the cells of other files."""

    cells: list[Any]
    tally: Tally
    rules: Rules | None


class Column:
    """Python values, with None for a missing one."""

    # The type of a column with no values to go by, so that sums and joins work on an empty result too.
    empty_type: type | None = None
    origin: Origin | None = None
    # Set where a glob joins typed cells with delimited ones, whose decimal mark no dtype may settle.
    has_delimited_cells = False

    def __init__(self, name: Any, cells: Iterable[Any] = (), doubt: Doubt | None = None) -> None:
        self.name, self._cells, self._doubt = name, cells, doubt

    def values(self, exact: bool = True) -> Iterable[Any]:
        return self._cells

    def as_written(self) -> Iterable[Any]:
        """What .rows() gives."""
        return self.values()

    def types(self) -> set[type]:
        return set(map(type, self.values(exact=False))) - {type(None)}

    def part(self, cells: list[Any]) -> "Column":
        """A column like this one, with some of its cells as they are written."""
        part = Column(self.name, cells, self._doubt)
        part.has_delimited_cells = self.has_delimited_cells
        return part

    def set_doubt(self, doubt: Doubt) -> None:
        self._doubt = doubt

    def warn_if_doubtful(self, input_name: str) -> None:
        if self._doubt and self._doubt.is_surprising and self.doubt:
            warn(
                f"the column {self.name!r} of the input {input_name!r} stays text, since it "
                f"{self.doubt.cause}. {self._doubt.remedy}"
            )

    @property
    def doubt(self) -> Doubt | None:
        """Why the column is text, with examples from its cells."""
        if not self._doubt or "{" not in self._doubt.cause:
            return self._doubt
        cells = (cell for cell in self.values() if isinstance(cell, str) and cell.strip())
        wants_number = "{number}" in self._doubt.cause
        odd = (cell for cell in cells if bool(numerals.parse(numerals.shapes(cell))) == wants_number)
        telling = (cell for cell in odd if not (cell.isascii() and cell.isdigit()))
        examples = dict.fromkeys(itertools.islice(telling, 100))
        listed = ", ".join(repr(cell[:40]) for cell in list(examples)[:3])
        return self._doubt._replace(cause=self._doubt.cause.format(number=listed, word=listed))


class TextColumn(Column):
    """Cells of delimited text. They are kept packed, which takes a tenth of a list's memory."""

    empty_type = str

    def __init__(self, name: Any, rules: Rules) -> None:
        super().__init__(name)
        self.tally, self.kind = Tally(rules), Kind(None, frozenset())
        self.batches: list[Batch] = []
        self.counts: list[int] = []

    def store(self, cells: Sequence[Any]) -> None:
        """Adds cells without a tally. None is a cell that a short row lacks."""
        batch: Batch = cells
        with contextlib.suppress(TypeError, UnicodeEncodeError):
            joined = "\0".join(cells).encode() + b"\0"
            batch = joined if joined.count(0) == len(cells) else cells
        self.batches.append(batch)
        self.counts.append(len(cells))

    def add(self, cells: Sequence[Any]) -> None:
        self.store(cells)
        self.tally.add(packed_batch(self.batches[-1]), len(cells))

    def add_packed(self, cells: Packed, count: int) -> None:
        self.batches.append(cells)
        self.counts.append(count)
        self.tally.add(cells, count)

    def part(self, cells: list[Any]) -> Column:
        part = TextColumn(self.name, self.tally.rules)
        part.settle(self.kind)
        part.store(cells)
        return part

    def drop_batch(self, at: int) -> None:
        dropped = Tally(self.tally.rules)
        dropped.add(packed_batch(self.batches.pop(at)), self.counts.pop(at))
        self.tally.shapes -= dropped.shapes

    def settle(self, kind: Kind) -> None:
        self.kind, self._doubt = kind, kind.doubt

    @staticmethod
    def cells_in(batches: Iterable[Batch]) -> Iterable[Any]:
        return itertools.chain.from_iterable(map(_split, batches))

    def as_written(self) -> Iterable[Any]:
        return self.cells_in(self.batches)

    def values(self, exact: bool = True) -> Iterable[Any]:
        return itertools.chain.from_iterable(self.convert(batch, exact) for batch in self.batches)

    def convert(self, batch: Batch, exact: bool) -> Iterable[Any]:
        if self.kind.type is not str:
            return cell_types.convert(self.kind, self.tally.rules, unpack(packed_batch(batch)), exact)
        # Equal cells share one string.
        cells, known = _split(batch), dict.fromkeys(self.kind.missing)
        return map(known.setdefault, cells, cells)  # type: ignore[arg-type]

    def types(self) -> set[type]:
        return {self.kind.type} if self.kind.type else set()

    def numbers(self) -> packed.Array | None:
        """The values of a column of numbers, or None if only values() can read them."""
        if self.kind.type not in (int, float):
            return None
        missing = self.kind.rewritten_missing()
        return packed.numbers(self.kind.type, self.rewritten(), sum(self.counts), missing)

    def summary(self) -> packed.Summary | None:
        if self.kind.type not in (int, float):
            return None
        return packed.summarise(
            zip(self.rewritten(), self.counts, strict=True), self.kind.rewritten_missing()
        )

    def rewritten(self) -> Iterator[Packed]:
        """Each batch of a column of numbers, written as Python writes them."""
        batches, rewrite = map(packed_batch, self.batches), self.kind.rewrite
        return batches if rewrite is str else (pack(rewrite(unpack(batch))) for batch in batches)


def packed_batch(batch: Batch) -> Packed:
    if isinstance(batch, Packed):
        return batch
    return pack("\0".join(GAP if cell is None else cell.replace("\0", "?") for cell in batch))


def _split(batch: Batch) -> Sequence[str | None]:
    return unpack(batch).split("\0") if isinstance(batch, Packed) else batch


def settle_text(columns: Sequence[TextColumn]) -> list[Column]:
    for column, kind in zip(columns, cell_types.decide([each.tally for each in columns]), strict=True):
        column.settle(lookalikes.reconsider(kind, column.tally, column.name, column.as_written))
    return list(columns)


def settle_values(names: Sequence[Any], lists: Sequence[list[Any]], rules: Rules | None) -> list[Column]:
    """Columns whose cells have types of their own. With `rules`, text among them is read as in CSV.

    JSON has no rules, since a program chose to write "12.50" as text. People type a sheet's cells.
    """
    tallies = []
    for cells in lists:
        types = list(map(type, cells))
        tallies.append(tally := Tally(rules or Rules(), types.count(int) + types.count(float), sample=8192))
        for texts in batched((cell for cell in cells if type(cell) is str) if str in types else (), 2048):
            tally.add(packed_batch(texts), len(texts))
    kinds = cell_types.decide(tallies)
    columns = list(map(functools.partial(_settled, converts=bool(rules)), names, lists, tallies, kinds))
    for column, cells, tally in zip(columns, lists, tallies, strict=True):
        column.origin = Origin(cells, tally, rules)
    return columns


def _settled(name: Any, cells: list[Any], tally: Tally, kind: Kind, converts: bool) -> Column:
    if converts:
        kind = lookalikes.reconsider(kind, tally, name, cells.__iter__)
    is_numeric = kind.type in (int, float)
    if converts and tally.shapes:
        cells = [None if type(cell) is str and cell in kind.missing else cell for cell in cells]
        types, texts = set(map(type, cells)) - {type(None)}, [cell for cell in cells if type(cell) is str]
        if is_numeric and (float in types or not all(text.strip().isdigit() for text in texts)):
            numbers = iter(cell_types.convert(kind, tally.rules, "\0".join(texts), exact=False))
            return Column(name, [next(numbers) if type(cell) is str else cell for cell in cells])
        if types == {int, str} and any(map(str.isdigit, texts)):
            cells = [None if cell is None else str(cell) for cell in cells]
    if not is_numeric:
        is_mixed = tally.numbers and not kind.doubt and str in map(type, cells)
        return Column(name, cells, tally.doubt(cell_types.HAS_WORDS, True) if is_mixed else kind.doubt)
    doubt = tally.doubt("has numbers that are stored as text", has_words=bool(kind.missing) and not converts)
    return Column(
        name,
        cells,
        doubt._replace(
            remedy="Pass dtype= with float or str for it.",
            is_surprising=kind.type is float or bool(tally.numbers),
        ),
    )


def as_text(value: Any) -> str:
    """For a column that has to be text, in a format that has no mixed or nested ones."""
    if isinstance(value, (dict, list)):
        return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
    return value.hex() if isinstance(value, bytes) else str(value)


def batched(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    remaining = iter(items)
    return iter(lambda: list(itertools.islice(remaining, size)), [])


class Table(NamedTuple):
    columns: Sequence[Column]
    # Given only where no column can tell it: rows of JSON with no keys.
    length: int | None = None
    # The columns that the file itself marks as a DataFrame's index.
    index_col: Sequence[Any] = ()

    def names(self) -> list[str]:
        """As text. A header of several rows has its parts joined."""
        labels = [column.name for column in self.columns]
        return ["_".join(filter(None, label)) if type(label) is tuple else str(label) for label in labels]

    def rows(self) -> list[dict[str, Any]]:
        cells = zip(*(column.as_written() for column in self.columns), strict=True)
        return list(map(dict, map(zip, itertools.repeat(self.names()), cells)))
