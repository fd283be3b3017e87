"""A statement's tokens, with as much of its structure as tells what it does with each column."""

import functools
import itertools
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from sluis.languages import sql_script
from sluis.languages.sql_script import Token
from sluis.tables.cell_types import ADD, CAST, COMPARE, DATE, OPERATE, ORDER, SPELL_INFINITY, SUM

_FUNCTIONS = {
    **dict.fromkeys(("sum", "total", "avg", "mean", "round", "abs", "sign", "floor", "ceil", "ceiling"), ADD),
    **dict.fromkeys(("sqrt", "pow", "power", "exp", "ln", "log", "log10", "log2", "mod", "trunc"), ADD),
    **dict.fromkeys(("min", "max", "greatest", "least", "median", "quantile", "quantile_disc"), ORDER),
    **dict.fromkeys(("arg_min", "arg_max", "min_by", "max_by"), ORDER),
    **dict.fromkeys(("date", "datetime", "strftime", "julianday", "unixepoch"), DATE),
    **dict.fromkeys(("cast", "try_cast"), CAST),
}
# These give one of their arguments, so what is done with the result is done with the column.
_PASSING = {
    "",
    "coalesce",
    "ifnull",
    "nullif",
    "iif",
    "if",
    "trim",
    "lag",
    "lead",
    "first_value",
    "last_value",
}
# With one argument, these change no digit or mark.
_TIDYING = {"ltrim", "rtrim", "lower", "upper"}
_CLAUSES = {"select", "from", "where", "group", "having", "order", "partition", "on", "set", "limit", "using"}
_KEYWORDS = _CLAUSES | {
    "by",
    "as",
    "and",
    "or",
    "not",
    "in",
    "is",
    "case",
    "when",
    "then",
    "else",
    "end",
    "over",
}
_KEYWORDS |= {
    "desc",
    "asc",
    "distinct",
    "all",
    "join",
    "union",
    "between",
    "like",
    "null",
    "with",
    "table",
    "to",
}
_INEQUALITIES, _EQUALITIES = {"<", ">", "<=", ">=", "between"}, {"=", "==", "!=", "<>", "in"}
_TESTS = _EQUALITIES | {"not", "like", "glob"}
_INFINITY = re.compile(r"'[-+]?inf(?:inity)?'")
_FROM_TAKERS = {"trim", "substring", "overlay", "extract"}
_CONVERSION = re.compile(r"%[-+ #,!0-9.l]*([a-z%])")
_NOTHING = Token("", "", 0)


class Span(NamedTuple):
    """Some tokens, as for range()."""

    start: int
    stop: int


def is_within(at: int, spans: Collection[Span]) -> bool:
    return any(span.start <= at < span.stop for span in spans)


class Statement:
    def __init__(self, sql: str) -> None:
        self._sql, self.tokens = sql, list(sql_script.tokens(sql))
        # For each token, the bracket or CASE that it stands in, and its clause. For each of those, its end.
        self._parents: list[int] = []
        self._clauses: list[str] = []
        self._ends: dict[int, int] = {}
        self._places: dict[str, list[int]] = {}
        stack = [(-1, "")]
        for at, token in enumerate(self.tokens):
            word = self.text(at)
            if word in (")", "end") and len(stack) > 1 and (word == ")" or self.text(stack[-1][0]) == "case"):
                self._ends[stack.pop()[0]] = at
            if word in _CLAUSES and self.text(stack[-1][0] - 1) not in _FROM_TAKERS:
                stack[-1] = (stack[-1][0], word)
            self._parents.append(stack[-1][0])
            self._clauses.append(stack[-1][1])
            if word in ("(", "case"):
                stack.append((at, ""))
            if token.kind == "quoted" or token.kind == "word" and word not in _KEYWORDS:
                self._places.setdefault(token.text, []).append(at)
        self._openings = {end: bracket for bracket, end in self._ends.items()}

    def text(self, at: int) -> str:
        """A keyword, name or symbol that has no quotes."""
        token = self.tokens[at] if 0 <= at < len(self.tokens) else _NOTHING
        return "0" if token.kind == "number" else token.text if token.kind in ("word", "symbol") else "'"

    def is_name(self, at: int) -> bool:
        return 0 <= at < len(self.tokens) and (
            self.tokens[at].kind == "quoted"
            or self.tokens[at].kind == "word"
            and self.text(at) not in _KEYWORDS
        )

    def parent(self, at: int) -> int:
        """The bracket or CASE that the token stands in, or -1."""
        return self._parents[at]

    def clause(self, at: int) -> str:
        return self._clauses[at]

    def end(self, bracket: int) -> int:
        return self._ends.get(bracket, len(self.tokens))

    def opening(self, end: int) -> int:
        return self._openings.get(end, end)

    def inside(self, bracket: int) -> Span:
        return Span(bracket + 1, self.end(bracket))

    def children(self, span: Span) -> list[int]:
        """The tokens that are in no further bracket."""
        found, at = [], span.start
        while at < span.stop:
            found.append(at)
            at = self._ends.get(at, at) + 1
        return found

    def source(self, span: Span) -> str:
        """As it was written. A line break follows, which ends any comment."""
        start, stop = (self.tokens[at].start if at < len(self.tokens) else len(self._sql) for at in span)
        return self._sql[start:stop] + "\n"

    def with_clauses(self, at: int) -> Iterator[str]:
        """The parts of each WITH that the token can refer to, from the innermost."""
        while at >= 0:
            level = self.children(self.inside(parent := self._parents[at]))
            start = next((each for each in level if self.text(each) == "with"), at)
            bodies = [
                each
                for each in level
                if start < each < at
                and self.text(each) == "("
                and self.text(each - 1) in ("as", "materialized")
            ]
            if bodies:
                yield self.source(Span(start, self.end(bodies[-1]) + 1))
            at = parent

    def written_table(self) -> str | None:
        """The table or view that the statement makes or changes, by the name that it has afterwards."""
        top = self.children(Span(0, len(self.tokens)))
        starts = [at for at in top if self.text(at) in ("table", "view", "into", "update")][:1]
        starts = [at + 1 for at in top if (self.text(at), self.text(at + 1)) == ("rename", "to")] or starts
        if not starts:
            return None
        at = starts[0] + 1
        # Past IF EXISTS, IF NOT EXISTS or OR IGNORE.
        at += 2 + (self.text(at + 1) == "not") if self.text(at) in ("if", "or") else 0
        while self.text(at + 1) == ".":
            at += 2
        return self.tokens[at].text if at < len(self.tokens) else None

    def calls(self, function: str) -> list[int]:
        return [at for at in self._places.get(function, ()) if self.text(at + 1) == "("]

    def _after_call(self, call: int) -> int:
        after = self.end(call + 1) + 1
        return self.end(after + 1) + 1 if self.text(after) == "filter" else after

    def has_filter(self, call: int) -> bool:
        return self.text(self.end(call + 1) + 1) == "filter"

    def has_window(self, call: int) -> bool:
        return self.text(self._after_call(call)) == "over"

    def is_only_shown(self, call: int) -> bool:
        """Whether a call is a column of the result, to which nothing else in the statement refers."""
        top = self.children(Span(0, len(self.tokens)))
        is_plain = {self.text(at) for at in top}.isdisjoint(
            ("into", "create", "union", "except", "intersect")
        )
        if not is_plain or self._parents[call] >= 0 or self._clauses[call] != "select":
            return False
        after = self._after_call(call)
        after += self.text(after) == "as"
        alias = self.tokens[after].text if self.is_name(after) else None
        after += alias is not None
        if (
            self.text(call - 1) not in ("select", ",")
            or after < len(self.tokens)
            and self.text(after) not in (",", "from", ";")
        ):
            return False
        selected = [self.text(at) for at in top if at < call and self._clauses[at] == "select"]
        position = None if "*" in selected else str(selected.count(",") + 1)
        return not any(
            token.text == alias
            or token.kind == "number"
            and self._clauses[at] == "order"
            and position in (None, token.text)
            for at, token in enumerate(self.tokens)
            if at >= after
            and self._clauses[at] not in ("select", "from")
            and self.text(self._parents[at] - 1) != "sum"
        )

    def may_use(self, column: str) -> bool:
        """By its name, by a star, or by having no SELECT to choose columns."""
        return column in self._places or column in _KEYWORDS or self._takes_every_column

    @functools.cached_property
    def _takes_every_column(self) -> bool:
        words = list(map(self.text, range(len(self.tokens))))
        return "select" not in words or any(
            word == "columns" or word == "*" and before in ("select", "distinct", "all", ",", ".")
            for before, word in itertools.pairwise(words)
        )

    def names(self) -> Collection[str]:
        return self._places.keys()

    def is_column(self, at: int) -> bool:
        before, after = self.text(at - 1), self.text(at + 1)
        is_table = before == "from" and self._clauses[at] == "from" or after == "." and not self._method(at)
        return self.is_name(at) and not (is_table or after == "(" or before in ("as", "::", "join"))

    def _method(self, last: int) -> str:
        """DuckDB reads x.f() as f(x)."""
        return self.text(last + 2) if (self.text(last + 1), self.text(last + 3)) == (".", "(") else ""

    def mentions(self, names: Collection[str]) -> Iterator[tuple[int, str]]:
        for at, token in enumerate(self.tokens):
            if token.text in names and self.is_column(at):
                yield at, token.text

    def spans(self, at: int) -> Iterator[tuple[int, int]]:
        """The column, and each expression around it that has its value."""
        first = at
        while self.text(first - 1) == ".":
            first -= 2
        return self.spans_around(first, at)

    def spans_around(self, first: int, last: int) -> Iterator[tuple[int, int]]:
        while True:
            yield first, last
            method = self._method(last)
            if method and method in _PASSING or method in _TIDYING and self.text(last + 4) == ")":
                last = self.end(last + 3)
                continue
            parent, before, after = self._parents[first], self.text(first - 1), self.text(last + 1)
            function = self.text(parent - 1) if self.is_name(parent - 1) else ""
            passes = function in _PASSING or function in _TIDYING and (before, after) == ("(", ")")
            if (
                self.text(parent) == "case"
                and before in ("then", "else")
                and after in ("when", "else", "end")
            ):
                function = ""
            elif (
                not (
                    before in ("(", ",", "select") and after in (")", ",", "from") and passes and parent >= 0
                )
                or self._clauses[first]
                and (self.text(parent + 1) != "select" or self.text(parent - 1) in ("from", "join", "as"))
            ):
                return
            first, last = parent - bool(function), self._ends.get(parent, last)
            if self.text(last + 1) == "over":
                last = self._ends.get(last + 2, last + 2)

    def uses(self, names: Collection[str]) -> Iterator[tuple[int, str, str]]:
        for at, name in self.mentions(names):
            for first, last in self.spans(at):
                yield from ((at, name, use) for use in self.uses_of(first, last))

    def tested(self, names: Collection[str]) -> Iterator[str]:
        for at, name in self.mentions(names):
            is_argument = self.text(self._parents[at] - 1) in ("nullif", "typeof")
            if is_argument or any(self.text(last + 1) in _TESTS for _, last in self.spans(at)):
                yield name

    def uses_of(self, first: int, last: int) -> Iterator[str]:
        before, after, parent = self.text(first - 1), self.text(last + 1), self._parents[first]
        # What is taken out of JSON is another value.
        if after in ("->", "->>"):
            return
        if after == ".":
            yield from (_FUNCTIONS[method],) if (method := self._method(last)) in _FUNCTIONS else ()
            return
        if before == "," and after in (",", ")") and self._is_printed_as_number(first):
            yield ADD
        is_to_text = after in ("as", "::") and self.text(last + 2) in ("text", "varchar")
        # What is sorted or compared after :: or arithmetic is another value too.
        if after == "::":
            yield from () if is_to_text else (CAST,)
            return
        if self._meets_infinity(first, last):
            yield SPELL_INFINITY
        if before in "+-*/%" or after in "+-*/%":
            yield from (ADD, OPERATE)
            # A + in front may be a sign, which in SQLite converts nothing.
            if before != "+" or after in "+-*/%":
                return
        for operator, other in (
            (before, self.text(first - 2)),
            (after, self.text(last + 2 + (self.text(last + 2) in "-("))),
        ):
            if operator in _INEQUALITIES:
                yield ORDER
            if operator in _INEQUALITIES | _EQUALITIES and other == "0":
                yield COMPARE
        is_whole = before in ("(", ",", "by", "distinct") and after not in (
            "||",
            "is",
            "like",
            "collate",
            *_EQUALITIES,
            *_INEQUALITIES,
        )
        if is_whole and self._clauses[first] == "order":
            yield ORDER
        if is_whole and not self._clauses[first] and not is_to_text and self.text(parent - 1) in _FUNCTIONS:
            # The first argument of arg_max is only a label.
            is_label = before == "(" and self.text(parent - 1).startswith(("arg_", "min_", "max_"))
            yield from () if is_label else (_FUNCTIONS[self.text(parent - 1)],)
            yield from (SUM,) if self.text(parent - 1) == "sum" else ()

    def _is_printed_as_number(self, argument: int) -> bool:
        """As in printf('%d', n)."""
        bracket = self._parents[argument]
        function, pattern = self.text(bracket - 1), self.tokens[bracket + 1].text
        # DuckDB's format() has braces, and SQLite's is printf().
        if function != "printf" and (function != "format" or "{" in pattern):
            return False
        letters = [letter for letter in _CONVERSION.findall(pattern) if letter != "%"]
        position = sum(self.text(at) == "," for at in self.children(Span(bracket + 1, argument)))
        return position <= len(letters) and letters[position - 1] in "diufegxo"

    def _meets_infinity(self, first: int, last: int) -> bool:
        """Whether the text 'Infinity' is on the other side of an operator, or in the list after IN."""
        operator = last + 1 + (self.text(last + 1) == "not")
        others = [first - 2, operator + 1 + (self.text(operator + 1) == "not")]
        if self.text(operator) == "in":
            others += self.children(self.inside(operator + 1))
        elif self.text(operator) == "between":
            others.append(operator + 3 + (self.text(operator + 1) == "-"))
        return any(_INFINITY.fullmatch(self.tokens[at].text) for at in others if 0 <= at < len(self.tokens))

    def ordinals(self, result_names: list[str]) -> Iterator[tuple[int, str, str]]:
        for at, token in enumerate(self.tokens):
            if self._clauses[at] == "order" and self._parents[at] < 0 and self.text(at - 1) in ("by", ","):
                chosen = result_names[int(token.text) - 1 :][:1] if token.text.isdecimal() else []
                yield from ((at, name.lower(), ORDER) for name in chosen)

    def aliases(self, names: Collection[str]) -> Iterator[tuple[int, str, str]]:
        for at, name in self.mentions(names):
            *_, (first, last) = self.spans(at)
            if self._clauses[first] != "select" or self.text(first - 1) not in ("select", "distinct", ","):
                continue
            if self.is_name(alias := last + 1 + (self.text(last + 1) == "as")):
                yield at, name, self.tokens[alias].text

    def definitions(self, names: Collection[str]) -> set[int]:
        """Where AS gives one of the names to a new value."""
        passed = {list(self.spans(at))[-1][1] + 2 for at, _ in self.mentions(names)}
        places = (at for name in names for at in self._places.get(name, ()))
        return {at for at in places if self.text(at - 1) == "as" and self._clauses[at] == "select"} - passed

    def is_redefined(
        self, at: int, name: str, names: Collection[str], ignored: Collection[Span] = ()
    ) -> bool:
        """By a query that this place reads from, or by its own query if it is in ORDER BY."""
        if not any(self.text(place - 1) == "as" for place in self._places.get(name, ())):
            return False
        scopes = [
            self._parents[place]
            for place in self.definitions(names)
            if self.tokens[place].text == name and not is_within(place, ignored)
        ]
        is_outside = [not scope < at < self._ends.get(scope, len(self.tokens)) for scope in scopes]
        return any(is_outside) or self._clauses[at] in ("order", "having") and self._parents[at] in scopes

    def tables_for(self, at: int, inputs: set[str], query: Span | None = None) -> set[str]:
        """The inputs that the query names, or else the statement; or the one that qualifies this column."""
        named = inputs & self._places.keys()
        if query:
            named = {
                table for table in named if any(is_within(each, [query]) for each in self._places[table])
            } or named
        return self.qualifying(at, named) or named

    def qualifying(self, at: int, tables: Collection[str]) -> set[str]:
        """Those of the tables whose name or alias stands before the column."""
        qualifier = self.tokens[at - 2].text if self.text(at - 1) == "." else None
        return {
            table
            for table in tables
            for place in self._places.get(table, ())
            if qualifier
            in (table, *(each.text for each in self.tokens[place + 1 + (self.text(place + 1) == "as") :][:1]))
        }
