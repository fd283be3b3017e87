"""Finds where a statement gives a column another name by its position, as UNION and INSERT do."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from sluis.languages.sql_statement import Span, Statement

_SET_OPERATORS = {"union", "except", "intersect"}
_QUERY_STARTS = {"select", "from", "with", "values", "table"}
_QUERY_ENDS = {"order", "limit", "offset", "returning", ";"}
_AFTER_FROM = {"where", "group", "having", "window", "qualify", "select"}


class Output(NamedTuple):
    name: str
    is_numeric: bool


# The engine's word on the columns of a query. It gives none for a query that can't stand alone.
Describer = Callable[[str], Sequence[Output]]


class Item(NamedTuple):
    """One column of a query's result."""

    name: str
    # The columns whose values it can have: the token that stands for each, and its name.
    origins: Sequence[tuple[int, str]]
    query: Span
    # Its expression, if it has one of its own.
    value: Span | None = None


class Rename(NamedTuple):
    item: Item
    to: Output
    # The queries that the values come from, within which the new name doesn't hold.
    sources: Sequence[Span]
    # Whether the name is that of a column in the table that the statement changes.
    is_stored: bool = False


def find(statement: Statement, describe: Describer) -> list[Rename]:
    finder = _Finder(statement, describe)
    stored = [each._replace(is_stored=True) for each in (*finder.insertions(), *finder.assignments())]
    return [*finder.set_operations(), *finder.column_lists(), *stored]


def selections(statement: Statement, describe: Describer) -> Iterator[tuple[Span, list[Item]]]:
    """Each query, with the ORDER BY that follows it, and the columns of its result."""
    return _Finder(statement, describe).selections()


class _Finder:
    def __init__(self, statement: Statement, describe: Describer) -> None:
        self._statement, self._describe, self._text = statement, describe, statement.text

    def selections(self) -> Iterator[tuple[Span, list[Item]]]:
        starts = (at for at in range(len(self._statement.tokens)) if self._text(at) == "select")
        for whole in map(self._statement.inside, dict.fromkeys(map(self._statement.parent, starts))):
            yield from ((whole, self._items(arm)) for arm in self._arms(whole))

    def set_operations(self) -> Iterator[Rename]:
        """The first query names the columns."""
        operators = [at for at in range(len(self._statement.tokens)) if self._text(at) in _SET_OPERATORS]
        for parent in dict.fromkeys(map(self._statement.parent, operators)):
            arms = self._arms(self._statement.inside(parent))
            names = [Output(item.name, False) for item in self._items(arms[0])] if arms else []
            for arm in arms[1:]:
                items = self._items(arm)
                is_by_name = self._text(arm.start - 1) == "name"
                targets = [Output(item.name, False) for item in items] if is_by_name else names
                yield from (Rename(item, to, arms) for item, to in zip(items, targets, strict=False))

    def column_lists(self) -> Iterator[Rename]:
        """`name (a, b) AS (query)`, `VIEW name (a, b) AS query` and `FROM source AS name (a, b)`."""
        statement = self._statement
        for at in range(2, len(statement.tokens)):
            if self._text(at) != "(" or not statement.is_name(at - 1) or not (names := self._names(at)):
                continue
            after, source = statement.end(at) + 1, at - 2 - (self._text(at - 2) == "as")
            if self._text(after) == "as" and self._text(at - 2) in (
                "with",
                "recursive",
                ",",
                "view",
                "table",
                "exists",
            ):
                if statement.clause(at) in ("select", "from"):
                    continue
                body = after + 1 + (self._text(after + 1) == "not")
                body += self._text(body) == "materialized"
                is_bracketed = self._text(body) == "("
                query = statement.inside(body) if is_bracketed else Span(body, len(statement.tokens))
                yield from self._into(query, names)
            elif statement.clause(at) in ("from", "on", "using") and self._text(source) == ")":
                yield from self._into(statement.inside(statement.opening(source)), names)
            elif statement.clause(at) in ("from", "on", "using") and statement.is_name(source):
                table = Span(source, source + 1)
                items = self._expanded("*", source, table, f"FROM {statement.source(table)}")
                yield from (Rename(item, to, [table]) for item, to in zip(items, names, strict=False))

    def insertions(self) -> Iterator[Rename]:
        statement = self._statement
        top = statement.children(Span(0, len(statement.tokens)))
        if (into := next((at for at in top if self._text(at) == "into"), None)) is None:
            return
        end = into + 2
        while self._text(end) == ".":
            end += 2
        columns = self._describe(f"SELECT * FROM {statement.source(Span(into + 1, end))}")
        end += 2 * (self._text(end) == "as")
        by_name = {column.name.lower(): column for column in columns}
        if self._text(end) == "(" and (listed := self._names(end)):
            columns, end = [by_name.get(each.name, each) for each in listed], statement.end(end) + 1
        query = Span(end, len(statement.tokens))
        if (self._text(end), self._text(end + 1)) == ("by", "name"):
            columns = [by_name.get(item.name, Output(item.name, False)) for item in self._items(query)]
        yield from self._into(query, columns)

    def assignments(self) -> Iterator[Rename]:
        """`UPDATE t SET new = old` and `ALTER TABLE t RENAME old TO new`."""
        statement = self._statement
        whole = Span(0, len(statement.tokens))
        for at in statement.children(whole):
            if self._text(0) == "alter" and self._text(at) == "to" and self._text(at - 1) != "rename":
                old, new = (
                    statement.tokens[at - 1].text,
                    statement.tokens[-1 - (self._text(whole.stop - 1) == ";")].text,
                )
                yield Rename(Item(old, [(at - 1, old)], whole), Output(new, False), [whole])
            elif (
                self._text(at) == "=" and statement.clause(at) == "set" and self._text(at - 2) in ("set", ",")
            ):
                rest = statement.children(Span(at + 1, whole.stop))
                stop = next(
                    (each for each in rest if self._text(each) in (",", "from", "where", *_QUERY_ENDS)),
                    whole.stop,
                )
                name, value = statement.tokens[at - 1].text, Span(at + 1, stop)
                yield Rename(Item(name, self._carried(value), whole, value), Output(name, False), [whole])

    def _into(self, query: Span, names: Sequence[Output]) -> Iterator[Rename]:
        arms = self._arms(query)
        for arm in arms:
            yield from (Rename(item, to, arms) for item, to in zip(self._items(arm), names, strict=False))

    def _names(self, bracket: int) -> list[Output]:
        """Empty unless the bracket holds only a list of names."""
        inside = self._statement.inside(bracket)
        places = range(inside.start, inside.stop, 2)
        if all(self._statement.is_name(at) and self._text(at + 1) in (",", ")") for at in places):
            return [Output(self._statement.tokens[at].text, False) for at in places]
        return []

    def _arms(self, query: Span) -> list[Span]:
        """The plain queries that UNION and its like join, without their WITH and their ORDER BY."""
        arms: list[Span] = []
        start = None
        for at in [*self._statement.children(query), query.stop]:
            word = self._text(at) if at < query.stop else ";"
            if start is not None and word in _SET_OPERATORS | _QUERY_ENDS:
                arms += (
                    self._arms(self._statement.inside(start))
                    if self._text(start) == "("
                    else [Span(start, at)]
                )
                start = None
            elif start is None and self._starts_arm(at, word):
                start = at
        return arms

    def _starts_arm(self, at: int, word: str) -> bool:
        if word != "(":
            return word in ("select", "from", "values")
        # The query of a WITH is followed by another, and not by UNION.
        follower = self._text(self._statement.end(at) + 1)
        is_defined = self._text(at - 1) in ("as", "materialized") and follower in (
            ",",
            "(",
            "insert",
            *_QUERY_STARTS,
        )
        return self._text(at + 1) in (*_QUERY_STARTS, "(") and not is_defined

    def _items(self, query: Span) -> list[Item]:
        statement = self._statement
        words = {self._text(at): at for at in reversed(statement.children(query))}
        if self._text(query.start) == "values":
            rows = [
                self._split(statement.inside(at)) for at in statement.children(query) if self._text(at) == "("
            ]
            return [
                Item(f"column{n}", [origin for span in spans for origin in self._carried(span)], query)
                for n, spans in enumerate(zip(*rows, strict=False), 1)
            ]
        rest = [at for at in statement.children(query) if self._text(at) in (*_AFTER_FROM, "from")]

        def clause(word: str) -> Span:
            return Span(words[word], next((at for at in rest if at > words[word]), query.stop))

        source = statement.source(clause("from")) if "from" in words else ""
        if "select" not in words:
            return self._expanded("*", query.start, query, source)
        start, stop = clause("select")
        start += 1 + (self._text(start + 1) in ("distinct", "all"))
        start = statement.end(start + 1) + 1 if self._text(start) == "on" else start
        items = []
        for span in self._split(Span(start, stop)):
            if self._text(span.start + 2 * (self._text(span.start + 1) == ".")) in ("*", "columns"):
                items += self._expanded(statement.source(span), span.start, query, source)
            else:
                items.append(self._item(span, query))
        return items

    def _split(self, span: Span) -> list[Span]:
        commas = [at for at in self._statement.children(span) if self._text(at) == ","]
        starts = [span.start, *(at + 1 for at in commas)]
        return [each for each in map(Span, starts, [*commas, span.stop]) if each.start < each.stop]

    def _item(self, span: Span, query: Span) -> Item:
        statement, last = self._statement, span.stop - 1
        name = (
            statement.tokens[last].text if statement.is_name(last) else statement.source(span).strip().lower()
        )
        has_alias = last > span.start and statement.is_name(last) and self._text(last - 1) != "."
        value = Span(span.start, last - (self._text(last - 1) == "as")) if has_alias else span
        return Item(name, self._carried(value), query, value)

    def _carried(self, value: Span) -> list[tuple[int, str]]:
        """Each column whose value the expression can have."""
        statement = self._statement
        return [
            (at, statement.tokens[at].text)
            for at in range(*value)
            if statement.is_column(at) and (value.start, value.stop - 1) in statement.spans(at)
        ]

    def _expanded(self, star: str, at: int, query: Span, source: str) -> list[Item]:
        """Only the engine knows what a star stands for."""
        sql = f"SELECT {star} {source}"
        for prefix in self._statement.with_clauses(at):
            sql = f"{prefix} SELECT * FROM ({sql})"
        return [Item(each.name.lower(), [(at, each.name.lower())], query) for each in self._describe(sql)]
