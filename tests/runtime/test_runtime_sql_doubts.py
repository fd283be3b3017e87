"""Values that an engine has no type for give the right answer or a refusal."""

import math
from decimal import Decimal

import pytest

from runtime.table_writer import write_table
from sluis.base.failures import RunError
from sluis.tables.decoding import InputWarning

LANGUAGES = pytest.mark.parametrize("language", ["sqlite", pytest.param("duckdb", marks=pytest.mark.pinned)])


def stored(declared, *cells):
    return "table", write_table(["v"], [[each] for each in cells], [declared])


@pytest.fixture
def first(query):
    return lambda sql, language, file: next(iter(query(sql, language, t=file)[0].values()))


@pytest.mark.pinned
@pytest.mark.parametrize(
    "file",
    [
        stored("integer", 9, 10, ""),
        stored("postgres:numeric", "9", "10", "NaN"),
        stored("postgres:jsonb", "9", "10", '"a"'),
        ("json", '{"v": [9, 10, "a", "b", "c"]}'),
        ("csv", "v\n9\n10\n1e-400\n"),
    ],
    ids=range(5),
)
def test_duckdb_does_not_sort_a_column_with_no_common_type(first, file):
    with pytest.raises(RunError, match="no one type holds"):
        first("SELECT max(v) FROM t", "duckdb", file)
    assert first("SELECT max(TRY_CAST(v AS INT)) FROM t", "duckdb", file) == 10


@pytest.mark.pinned
def test_duckdb_sorts_a_long_integer_among_reals_and_parts_of_mixed_json(first):
    assert first("SELECT max(v) FROM t", "duckdb", stored("", 9.5, 10**16 + 1)) == Decimal(10**16 + 1)
    mixed = stored("postgres:jsonb", '{"a": "x"}', '{"a": "y"}', "5")
    assert first("SELECT max(v->>'a') FROM t", "duckdb", mixed) == "y"


@pytest.mark.pinned
@pytest.mark.parametrize(
    ("kind", "time"), [("date", ""), ("timestamp", " 10:00:00"), ("timestamptz", " 10:00:00+00")]
)
@pytest.mark.parametrize("change", ["", "DELETE FROM t WHERE false;"])
def test_duckdb_has_infinite_dates(query, kind, time, change):
    file = stored(f"postgres:{kind}", f"2020-01-02{time}", "infinity", "-infinity", None)
    sql = """SELECT count(*) AS n, max(v) AS last, (SELECT count(*) FROM t WHERE v = 'infinity') AS open
             FROM t WHERE v >= '2020-01-02T00:00:00'"""
    assert query(change + sql, "duckdb", t=file) == [{"n": 2, "last": "infinity", "open": 1}]


@pytest.mark.pinned
@pytest.mark.parametrize("test", ["v < '2020-01-01'", "v = '2020-01-02'"])
def test_duckdb_does_not_compare_dates_that_are_text(first, test):
    file = stored("postgres:timestamp", "2020-01-02 00:00:00", "2500-01-01 00:00:00 BC")
    with pytest.raises(RunError, match="outside the years"):
        first(f"SELECT count(*) FROM t WHERE {test}", "duckdb", file)


@LANGUAGES
@pytest.mark.parametrize("odd", ["2500-01-01 BC", "10000-01-01"])
def test_dates_outside_the_usual_years_are_not_sorted_as_text(first, language, odd):
    with pytest.raises(RunError, match="outside the years"):
        first("SELECT max(v) FROM t", language, stored("postgres:date", "2020-01-02", odd))
    times = stored(
        "postgres:timestamptz", "2020-01-02 10:00:00.123456+00", "-infinity", "2021-01-02 10:00:00+00"
    )
    assert first("SELECT count(*) FROM t WHERE v < '2021-01-01'", language, times) == 2


@LANGUAGES
def test_integers_past_64_bits_are_not_sorted_as_text(first, language):
    file = ("csv", f"k,v\na,9\nb,10\nc,{2**64}\n")
    with pytest.raises(RunError, match="integers past 64 bits"):
        first("SELECT max(v) FROM t", language, file)
    assert first("SELECT k FROM t ORDER BY printf('%40s', v) DESC", language, file) == "c"
    assert first("SELECT count(*) FROM t JOIN t u USING (v) WHERE v = '10' GROUP BY v", language, file) == 1
    assert first("SELECT max(v) FROM t", language, ("csv", f"v\n{2**65}\n{2**64}\n")) == str(2**65)


def test_sqlite_does_not_sort_huge_json_integers_as_text(first):
    with pytest.raises(RunError, match="more digits than SQLite"):
        first("SELECT min(v) FROM t", "sqlite", ("json", f'[{{"v": 9}}, {{"v": {-(2**64)}}}]'))


@pytest.mark.parametrize(
    "file",
    [stored("postgres:float8", 9.0, 11.0, math.nan), stored("postgres:numeric", "9", "11", "NaN")],
    ids=range(2),
)
def test_sqlite_does_not_count_nan_as_zero(first, file):
    for wrong in ("sum(v)", "avg(v)", "v + 1", "avg(CAST(v AS REAL))"):
        with pytest.raises(RunError, match="has NaN"):
            first(f"SELECT {wrong} FROM t", "sqlite", file)
    assert first("SELECT avg(CAST(nullif(v, 'NaN') AS REAL)) FROM t", "sqlite", file) == 10
    assert [first(f"SELECT {end}(v) FROM t", "sqlite", file) for end in ("min", "max")] == [9, "NaN"]


@pytest.mark.parametrize(
    "file",
    [stored("postgres:float8", 9.0, 11.0, math.inf), stored("postgres:numeric", "9", "11", "Infinity")],
    ids=range(2),
)
def test_sqlite_has_infinities(first, file):
    assert first("SELECT sum(v) FROM t", "sqlite", file) == math.inf
    assert first("SELECT avg(v) FROM t WHERE v < 9e999", "sqlite", file) == 10
    for test in ("v <> 'Infinity'", "'inf' > v", "v NOT IN ('NaN', 'Infinity')"):
        with pytest.raises(RunError, match="Comparing it with text"):
            first(f"SELECT count(*) FROM t WHERE {test}", "sqlite", file)


def test_sqlite_does_not_add_an_infinity_that_is_text(first):
    with pytest.raises(RunError, match="NaN or Infinity"):
        first("SELECT sum(v) FROM t", "sqlite", stored("postgres:numeric", "0.12345678901234567", "Infinity"))


@LANGUAGES
def test_cells_that_are_not_utf8_are_equal_only_if_their_bytes_are(query, language):
    names = stored("text", "Zoë", "M\udcfcller", "M\udcf6ller")
    for others, joined in [
        (("M\udce4ller", "M\ufffdller"), []),
        (("M\udcfcller", "Zoë"), ["M\udcfcller", "Zoë"]),
    ]:
        sql = "SELECT v FROM t JOIN u USING (v) WHERE v LIKE 'M_ller' OR v = 'Zoë' ORDER BY v"
        assert [row["v"] for row in query(sql, language, t=names, u=stored("text", *others))] == joined


@pytest.mark.pinned
def test_text_that_is_not_utf8_comes_out_of_duckdb_as_it_went_in(first, make_input):
    file = stored("text", "Zoë", "", "a\udcff")
    assert first("SELECT {'all': list(v)} FROM t", "duckdb", file) == {"all": ["Zoë", "", "a\udcff"]}
    assert first("SELECT v FROM t", "duckdb", stored("text", "\U0010f4ff")) == "\U0010f4ff"
    with pytest.warns(InputWarning, match="is binary"):
        assert make_input(file[1], "table").arrow()["v"].to_pylist() == ["Zoë".encode(), b"", b"a\xff"]


@pytest.mark.pinned
@pytest.mark.parametrize(
    "source",
    [
        "query_table('t')",
        "query('FROM t WHERE k <> '''' -- all')",
        "query_table(['t'])",
        "query('FROM ' || 't')",
    ],
)
def test_duckdb_reads_an_input_that_a_text_names(first, source):
    assert first(f"SELECT max(v) FROM {source}", "duckdb", ("csv", "k,v\na,9\nb,10\n")) == 10
    with pytest.raises(RunError, match="would give a wrong answer"):
        first(f"SELECT max(v) FROM {source}", "duckdb", ("csv", "k,v\na,9\nb,10\nc,..\n"))
