"""SQL that computes on a doubtful column fails with the cause. Also the language duckdb."""

from decimal import Decimal

import pytest

from runtime.table_writer import write_table
from sluis.base.failures import DuckDBError, RunError

pytestmark = pytest.mark.filterwarnings("ignore")
LANGUAGES = pytest.mark.parametrize("language", ["sqlite", pytest.param("duckdb", marks=pytest.mark.pinned)])
FILES = {
    "t": ("csv", "what,paid,n,zip\na,$3.25,1,01067\nb,€12.00,2,10115\n"),
    "u": ("csv", "what,paid\na,1.5\n"),
}


@LANGUAGES
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT sum(paid) FROM t",
        'SELECT avg(DISTINCT t."PAID") FROM t',
        "SELECT max(paid) FROM t",
        "SELECT paid * 2 FROM t",
        "SELECT -(paid) FROM t",
        "SELECT what FROM t WHERE paid > 5",
        "SELECT what FROM t WHERE paid BETWEEN '1' AND '5'",
        "SELECT what FROM t WHERE paid = 12",
        "SELECT what FROM t ORDER BY n, paid DESC",
        "SELECT * FROM t ORDER BY 2",
        "SELECT rank() OVER (ORDER BY paid) FROM t",
        "SELECT sum(CASE WHEN n > 1 THEN paid ELSE '0' END) FROM t",
        "SELECT sum(coalesce(paid, '0')) AS paid FROM t",
        "SELECT sum(p) FROM (SELECT paid AS p FROM t)",
        "SELECT sum(q) FROM (SELECT p AS q FROM (SELECT paid p FROM t))",
        "SELECT sum(paid) FROM (SELECT t.paid AS paid FROM t)",
        "SELECT s AS paid FROM (SELECT sum(paid) AS s FROM t)",
        "WITH c (a, b) AS (SELECT what, paid FROM t) SELECT sum(b) FROM c",
        "CREATE TABLE c AS SELECT * FROM t; SELECT sum(paid) FROM c",
        "CREATE VIEW c AS SELECT paid AS p FROM t; SELECT sum(p) FROM c",
        "SELECT sum(a.paid) FROM t a JOIN u b USING (what)",
    ],
)
def test_computing_fails(query, language, sql):
    with pytest.raises(
        RunError, match=r"'paid' of the input 't' is text, since it mixes the currencies \$ and €"
    ):
        query(sql, language, **FILES)


REPAIRED = "CAST(substr(paid, 2) AS DOUBLE)"


@LANGUAGES
@pytest.mark.parametrize(
    ("sql", "first"),
    [
        ("SELECT sum(n) FROM t", 3),
        ("SELECT paid, t.* FROM t ORDER BY n DESC", "€12.00"),
        ("SELECT count(paid) * 2 FROM t WHERE paid IS NOT NULL AND paid <> ''", 4),
        ("SELECT count(*) FROM t GROUP BY paid", 1),
        ("SELECT sum(CASE WHEN paid LIKE '$%' THEN n END) FROM t", 1),
        (f"SELECT sum({REPAIRED}) FROM t", 15.25),
        (f"SELECT {REPAIRED} AS paid FROM t ORDER BY paid DESC", 12),
        (f"SELECT {REPAIRED} AS paid FROM t ORDER BY 1 DESC", 12),
        (f"SELECT sum(paid) FROM (SELECT {REPAIRED} AS paid FROM t)", 15.25),
        (f"CREATE TABLE c AS SELECT {REPAIRED} AS paid FROM t; SELECT sum(paid) FROM c", 15.25),
        ("SELECT sum(b.paid) FROM t a JOIN u b USING (what)", 1.5),
        ("SELECT * FROM t; SELECT sum(paid) FROM u", 1.5),
        ("SELECT max(zip) FROM t WHERE zip > '0' -- sum(paid)", "10115"),
        ("SELECT 'sum(paid)' FROM t ORDER BY what", "sum(paid)"),
    ],
)
def test_other_uses_run(query, language, sql, first):
    assert next(iter(query(sql, language, **FILES)[0].values())) == first


@pytest.mark.parametrize(
    ("file", "wrong", "right", "answer"),
    [
        (("csv", "n\n10\n..\n9\n"), "avg(n) FROM t", "avg(CAST(n AS REAL)) FROM t WHERE n <> '..'", 9.5),
        (
            ("csv", 'n\n"1,247"\n"3,000"\n'),
            "sum(CAST(n AS INT)) FROM t",
            "sum(replace(n, ',', '')) FROM t",
            4247,
        ),
        (
            ("csv", "n\n4\n.\n5\n"),
            "avg(CAST(n AS REAL)) FROM t",
            "avg(CAST(nullif(n, '.') AS REAL)) FROM t",
            4.5,
        ),
        (("csv", "n\n12 boxes\nmany\n"), "sum(n) FROM t", "min(n) FROM t", "12 boxes"),
        (("json", '{"n": ["9.50", "10.25"]}'), "max(n) FROM t", "sum(n) FROM t", 19.75),
        (("json", '{"n": [9, "n/a"]}'), "avg(n) FROM t", "count(n) FROM t", 2),
    ],
)
def test_only_what_sqlite_would_get_wrong_fails(query, file, wrong, right, answer):
    with pytest.raises(RunError, match="would give a wrong answer"):
        query(f"SELECT {wrong}", t=file)
    assert list(query(f"SELECT {right}", t=file)[0].values()) == [answer]


@LANGUAGES
@pytest.mark.parametrize(
    ("sql", "message"),
    [
        ("count(*) FROM t WHERE day >= '2026-01-01'", "dates that don't start with their year"),
        ("max(day) FROM t", "dates that don't start"),
        ("strftime('%Y', day) FROM t", "dates that don't start"),
        ("sum(CAST(n AS INTEGER)) FROM t", "two ways"),
        ('sum("m") FROM t', 'no such column: m|"m" not found'),
    ],
)
def test_dates_casts_and_misspelt_names_give_no_wrong_answer(query, language, sql, message):
    file = ("csv", 'day;n;a"b\n31/12/2025;1.234;1\n15/01/2026;776;2\n')
    with pytest.raises(RunError, match=message):
        query(f"SELECT {sql}", language, t=file)
    iso = "substr(day, 7) || '-' || substr(day, 4, 2)"
    right = f"""SELECT max({iso}) AS "day", sum(CAST(replace(n, '.', '') AS INT) * "a""b") AS n FROM t"""
    assert query(right, language, t=file) == [{"day": "2026-01", "n": 2786}]


@pytest.mark.pinned
def test_duckdb_joins_changes_and_keeps_values_exact(query):
    prices = write_table(["id", "price"], [[1, "0.10"], [2, "0.20"]], ["postgres:int4", "postgres:numeric"])
    files = {
        "P": ("table", prices),
        "q": ("csv", "id;n;N\n1;2;x\n2;3;y\n"),
        "price": ("bytes", b"%PDF-"),
        "e": ("json", "[]"),
    }
    sql = """SELECT sum(price) AS total, sum(n) AS n, max(N_2) AS last, (SELECT count(*) FROM e) AS e
             FROM p JOIN q USING (id)"""
    assert repr(query(sql, "duckdb", **files)) == repr(
        [{"total": Decimal("0.30"), "n": 5, "last": "y", "e": 0}]
    )
    assert query("DELETE FROM q WHERE n = 2; FROM q SELECT id;", "duckdb", **files) == [{"id": 2}]


@pytest.mark.pinned
@pytest.mark.parametrize(
    ("sql", "line", "message"),
    [
        ("SELECT 1;\nSELECT what,\n nope FROM t", 3, '"nope" not found'),
        ("SELECT 1;\nSELECT , FROM", 2, "syntax error"),
        ("SELECT 1;\n\nFROM pdf", 3, "'pdf' can't be read as a table: the input is a PDF"),
        ("-- nothing", None, "no statement"),
    ],
)
def test_a_duckdb_error_has_its_line(query, sql, line, message):
    with pytest.raises(DuckDBError, match=message) as caught:
        query(sql, "duckdb", pdf=("bytes", b"%PDF-"), **FILES)
    assert caught.value.line == line
    assert "pdf" in message or "u(what, paid)" in caught.value.hint


def waits(*intervals):
    return "table", write_table(["wait"], [[each] for each in intervals], ["postgres:interval"])


@LANGUAGES
@pytest.mark.parametrize(
    "sql", ["SELECT max(wait) FROM t", "SELECT * FROM t ORDER BY 1", "SELECT * FROM t WHERE wait > 'P9D'"]
)
def test_intervals_that_are_text_are_not_ordered(query, language, sql):
    with pytest.raises(
        RunError, match="'wait' of the input 't' is text, since it holds PostgreSQL intervals"
    ):
        query(sql, language, t=waits("P9D", "P10D", "P1M"))
    assert query("SELECT * FROM t WHERE wait = 'P1M'", language, t=waits("P9D", "P1M")) == [{"wait": "P1M"}]


def test_sqlite_does_not_add_intervals_up_to_zero(query):
    with pytest.raises(RunError, match="holds PostgreSQL intervals"):
        query("SELECT sum(wait) FROM t", t=waits("P9D", "P10D"))


@pytest.mark.pinned
def test_duckdb_orders_intervals_without_months(query):
    longest = query("SELECT max(wait) = INTERVAL 10 DAY AS is_right FROM t", "duckdb", t=waits("P9D", "P10D"))
    assert longest == [{"is_right": True}]


MOVED = {"t": FILES["t"], "v": ("csv", "label,cost,m,code\nz,1.5,1,7\n")}
KEPT = "CREATE TABLE k (a TEXT, x TEXT); "


@LANGUAGES
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT max(cost) FROM (SELECT cost FROM v UNION ALL SELECT paid FROM t)",
        "SELECT max(x) FROM (SELECT 'a' AS w, '1' AS x UNION SELECT what, coalesce(t.paid, '0') AS p FROM t)",
        "SELECT max(cost) FROM (SELECT * FROM v UNION ALL SELECT * FROM t)",
        "WITH c AS (SELECT what, paid FROM t), d AS (SELECT label, cost FROM v UNION SELECT * FROM c) "
        "SELECT max(cost) FROM d",
        "SELECT max(y) FROM (SELECT cost AS y FROM (SELECT cost FROM v UNION SELECT paid FROM t))",
        "SELECT cost FROM v UNION SELECT paid FROM t ORDER BY cost",
        "SELECT cost FROM v UNION SELECT paid FROM t ORDER BY 1",
        "CREATE TABLE c AS SELECT cost FROM v UNION SELECT paid FROM t; CREATE TABLE d AS SELECT * FROM c; "
        "SELECT max(cost) FROM d",
        KEPT + "INSERT INTO k SELECT what, paid FROM t; SELECT max(x) FROM k",
        KEPT + "INSERT INTO k (x) SELECT paid FROM t; SELECT max(k.x) FROM k",
        KEPT + "INSERT INTO k VALUES ('a', (SELECT paid FROM t LIMIT 1)); SELECT max(x) FROM k",
        "CREATE VIEW c (a, b) AS SELECT what, paid FROM t; SELECT max(b) FROM c",
        "WITH c (a, b, d, e) AS (SELECT * FROM t) SELECT max(b) FROM c",
        "ALTER TABLE t RENAME COLUMN paid TO p; SELECT max(p) FROM t",
        KEPT + "INSERT INTO k SELECT what, paid FROM t; SELECT max(y) FROM (SELECT x AS y FROM k)",
        "CREATE TABLE c AS SELECT * FROM t; SELECT max(paid) FROM c JOIN v ON m = n",
        "CREATE TABLE c AS SELECT '1' AS x UNION SELECT paid FROM t; ALTER TABLE c RENAME TO d; "
        "SELECT max(x) FROM d",
        "UPDATE t SET zip = paid; SELECT max(zip) FROM t",
    ],
)
def test_a_column_is_followed_under_a_name_that_it_gets_by_position(query, language, sql):
    with pytest.raises(RunError, match="'paid' of the input 't' is text"):
        query(sql, language, **MOVED)


@pytest.mark.pinned
@pytest.mark.parametrize(
    "source",
    [
        "t AS x (a, cost)",
        "(SELECT paid FROM t) x (cost)",
        "((SELECT cost FROM v) UNION (FROM t SELECT paid))",
        "(FROM v UNION FROM t)",
    ],
)
def test_duckdb_has_more_ways_to_rename(query, source):
    with pytest.raises(RunError, match="'paid' of the input 't' is text"):
        query(f"SELECT max(cost) FROM {source}", "duckdb", **MOVED)


def test_sqlite_keeps_text_in_a_numeric_column(query):
    with pytest.raises(RunError, match="'paid' of the input 't' is text"):
        query("INSERT INTO v SELECT * FROM t; SELECT sum(cost) FROM v", **MOVED)
    filled = "CREATE TABLE k (x REAL); INSERT INTO k SELECT n FROM t; SELECT max(x) AS x FROM k"
    assert query(filled, t=("json", '{"n": ["9.50", "10.25"]}')) == [{"x": 10.25}]


@LANGUAGES
@pytest.mark.parametrize(
    ("sql", "first"),
    [
        ("SELECT sum(m) FROM (SELECT * FROM v UNION ALL SELECT * FROM t)", 4),
        (f"SELECT sum(cost) FROM (SELECT cost FROM v UNION ALL SELECT {REPAIRED} FROM t)", 16.75),
        (
            f"SELECT sum(paid) FROM (SELECT {REPAIRED} AS paid FROM "
            "(SELECT paid FROM t UNION SELECT paid FROM t))",
            15.25,
        ),
        ("SELECT count(*) FROM (SELECT cost FROM v WHERE cost * 2 > 1 UNION SELECT paid FROM t)", 3),
        ("CREATE TABLE c AS SELECT cost FROM v UNION SELECT paid FROM t; SELECT sum(cost) FROM v", 1.5),
        (
            f"CREATE TABLE c AS SELECT * FROM t; CREATE TABLE d AS SELECT {REPAIRED} AS paid FROM c; "
            "DROP TABLE c; ALTER TABLE d RENAME TO c; SELECT sum(paid) FROM c",
            15.25,
        ),
        (KEPT + "INSERT INTO k SELECT paid, what FROM t; SELECT max(x) FROM k", "b"),
    ],
)
def test_the_neighbours_of_a_renamed_column_stay_free(query, language, sql, first):
    assert next(iter(query(sql, language, **MOVED)[0].values())) == first


DAYS = {
    "t": ("csv", "day,n\n31/12/2025,1\n15/01/2026,2\n"),
    "same": ("csv", "day,m\n15/01/2026,5\n"),
    "iso": ("csv", "day,m\n2026-01-15,5\n"),
}


@LANGUAGES
@pytest.mark.parametrize(
    "rest",
    [
        "WHERE day = '2026-01-15'",
        "WHERE '2026-01-15' <> t.day",
        "WHERE day = '15/1/2026'",
        "WHERE day IN ('31/12/2025', '2026-01-15')",
        "WHERE day NOT LIKE '2026%'",
        "WHERE day LIKE '%-01-%'",
        "WHERE day = current_date",
        "WHERE CAST(day AS DATE) IS NULL",
        "WHERE day IN (SELECT iso.day FROM iso)",
        "JOIN iso ON iso.day = t.day",
        "JOIN iso USING (day)",
    ],
)
def test_dates_are_not_matched_with_another_form(query, language, rest):
    with pytest.raises(RunError, match="dates that don't start with their year"):
        query(f"SELECT sum(n) FROM t {rest}", language, **DAYS)


@LANGUAGES
@pytest.mark.parametrize(
    "rest",
    [
        "WHERE day = '15/01/2026' AND day <> '' AND day IS NOT NULL",
        "WHERE day IN ('15/01/2026', '01/01/2020')",
        "WHERE day LIKE '%/2026' AND day LIKE '__/01%'",
        "JOIN same ON same.day = t.day",
        "JOIN same USING (day)",
        "JOIN iso ON iso.day = substr(t.day, 7) || '-' || substr(t.day, 4, 2) || '-' || substr(t.day, 1, 2)",
    ],
)
def test_dates_are_matched_with_their_own_form(query, language, rest):
    assert query(f"SELECT sum(n) AS n FROM t {rest}", language, **DAYS) == [{"n": 2}]


@LANGUAGES
def test_na_among_codes_is_reported(query, language):
    with pytest.warns(UserWarning, match="NA among codes"):
        found = query("SELECT n FROM t WHERE land = 'NA'", language, t=("csv", "land,n\nDE,NA\nNA,2\n"))
    assert found == [{"n": 2}]


def numerics(*cells):
    return "table", write_table(["x"], [[each] for each in cells], ["postgres:numeric"])


@pytest.mark.parametrize(
    ("file", "total"),
    [
        (numerics("12345678901234567.89", "0.02", None), "12345678901234567.91"),
        (numerics("0.1000000000000000001", "-0.0000000000000000001"), 0.1),
        (numerics(*["9999999999999.99"] * 101), "1009999999999998.99"),
        (("csv", "x\n18446744073709551615\n2\n"), "18446744073709551617"),
        (("json", '{"x": [18446744073709551615, -18446744073709551614]}'), 1),
        (("json", '{"x": [1, 0.12345678901234567890123]}'), "1.12345678901234567890123"),
    ],
)
def test_sqlite_adds_long_numbers_exactly(query, file, total):
    assert query("SELECT sum(x) FROM t WHERE 0", t=file) == [{"sum(x)": None}]
    assert query("SELECT sum(y) AS y FROM (SELECT x AS y FROM t) ORDER BY count(*)", t=file) == [{"y": total}]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT sum(x) > 5 FROM t",
        "SELECT sum(x) AS s FROM t GROUP BY x ORDER BY s",
        "SELECT sum(x) FROM t GROUP BY x ORDER BY 1",
        "CREATE TABLE c AS SELECT sum(x) FROM t",
        "CREATE VIEW c AS SELECT sum(x) AS s FROM t; SELECT sum(1) FROM c WHERE s > 5",
        "SELECT sum(x) OVER () FROM t",
        "SELECT sum(x + 1) FROM t",
    ],
)
def test_sqlite_does_not_compute_on_a_sum_that_it_would_round(query, sql):
    with pytest.raises(RunError, match="more digits than SQLite's numbers hold"):
        query(sql, t=numerics("12345678901234567.89", "0.02"))
    assert query("SELECT total(x) AS x FROM t", t=numerics("12345678901234567.89")) == [
        {"x": 12345678901234567.89}
    ]


@pytest.mark.pinned
def test_duckdb_runs_every_statement_once(query):
    seeded = "SELECT setseed(0.5); SELECT random() AS r"
    assert query(seeded, "duckdb") == query(seeded, "duckdb")
    assert query("CREATE SEQUENCE s; SELECT nextval('s'); SELECT nextval('s') AS n", "duckdb") == [{"n": 2}]
    added = "CREATE TABLE c (n INT); INSERT INTO c VALUES (1) RETURNING n; SELECT count(*) AS n FROM c"
    assert query(added, "duckdb") == [{"n": 1}]
    with pytest.raises(DuckDBError, match="too late"):
        query("SELECT error('too late') FROM range(99999) WHERE range = 99998; SELECT 1", "duckdb")
