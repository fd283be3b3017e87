"""What string functions make of a doubtful column gives the right answer or a refusal."""

import json

import pytest

from sluis.base.failures import RunError

pytestmark = pytest.mark.filterwarnings("ignore")
LANGUAGES = pytest.mark.parametrize("language", ["sqlite", pytest.param("duckdb", marks=pytest.mark.pinned)])
FILE = (
    "csv",
    "what,paid,pupils,day,zip\n"
    'a-9,$999,"1,247",31/12/2025,01067\n'
    'a-10,"€1,247",..,15/01/2026,10115\n'
    "a-11,$20,980,02/02/2026,10117\n",
)
PLAIN = "replace(substr(paid, 2), ',', '')"
PUPILS = "replace(pupils, ',', '')"


@pytest.fixture
def first(query):
    return lambda sql, language="sqlite": next(iter(query(sql, language, t=FILE)[0].values()))


@LANGUAGES
@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT max({PLAIN}) FROM t",
        f"SELECT what FROM t ORDER BY {PLAIN} DESC",
        f"SELECT what FROM t WHERE {PLAIN} > '1000'",
        f"SELECT what, {PLAIN} FROM t ORDER BY 2",
        f"SELECT {PLAIN} AS p FROM t ORDER BY 1",
        f"SELECT {PLAIN} AS p FROM t ORDER BY p",
        f"SELECT {PLAIN} AS paid FROM t ORDER BY paid",
        f"SELECT max(paid) FROM (SELECT {PLAIN} AS paid FROM t)",
        f"SELECT max(q) FROM (SELECT p AS q FROM (SELECT {PLAIN} p FROM t))",
        f"SELECT max(coalesce({PLAIN}, '0')) FROM t",
        f"SELECT rank() OVER (ORDER BY CASE WHEN zip <> '' THEN {PLAIN} END) FROM t",
        f"WITH c AS (SELECT {PLAIN} AS p FROM t) SELECT max(p) FROM c",
        "WITH c AS (SELECT substr(x.paid, 2) AS p FROM t x) SELECT max(replace(p, ',', '')) FROM c",
        "SELECT max(replace(substr(p, 2), ',', '')) FROM (SELECT paid AS p FROM t)",
        f"CREATE TABLE c AS SELECT {PLAIN} AS paid FROM t; SELECT max(paid) FROM c",
        f"CREATE VIEW c AS SELECT * FROM (SELECT {PLAIN} AS p FROM t); SELECT max(p) FROM c",
        f"SELECT p FROM (SELECT {PLAIN} AS p FROM t) ORDER BY p",
        f"SELECT * FROM (SELECT {PLAIN} AS p FROM t) ORDER BY p",
        f"SELECT {PLAIN} AS p FROM t UNION ALL SELECT '1' ORDER BY p",
        f"WITH c (p) AS (SELECT {PLAIN} FROM t) SELECT max(p) FROM c",
        "SELECT max(replace(substr(CAST(paid AS TEXT), 2), ',', '')) FROM t",
        f"CREATE TABLE c (p TEXT); INSERT INTO c SELECT {PLAIN} FROM t; DROP TABLE t; SELECT max(p) FROM c",
        f"ALTER TABLE t ADD COLUMN p TEXT; UPDATE t SET p = {PLAIN}; SELECT max(p) FROM t",
        f"UPDATE t SET what = 'a', zip = 'b' FROM (SELECT 1 AS zip) AS o WHERE {PLAIN} > '1000'",
        f"DELETE FROM t WHERE {PLAIN} > '1000'",
        f"CREATE TABLE c (p TEXT); INSERT INTO c SELECT max({PLAIN}) FROM t WHERE true RETURNING p",
        f"UPDATE t SET what = 'large' WHERE {PLAIN} > '1000'",
        f"CREATE TABLE c AS SELECT what FROM t ORDER BY {PLAIN} LIMIT 1",
        f"SELECT max({PLAIN} || '') FROM t",
        f"SELECT what FROM t ORDER BY '' || CASE WHEN zip <> '' THEN {PLAIN} END || lower('') DESC",
        f"SELECT max(printf('%s', {PLAIN})) FROM t",
        f"CREATE TABLE c (p TEXT); WITH w AS (SELECT {PLAIN} AS p FROM t) INSERT INTO c SELECT max(p) FROM w",
        f"WITH w AS (SELECT 1) DELETE FROM t WHERE {PLAIN} > '1000'",
        f"WITH w AS (SELECT 1) UPDATE t SET what = 'large' WHERE {PLAIN} > '1000'",
        f"BEGIN; SELECT max({PLAIN}) FROM t",
    ],
)
def test_a_repair_that_is_still_text_is_not_sorted(first, language, sql):
    with pytest.raises(RunError, match="'paid' of the input 't' is still text, such as '999'") as failure:
        first(sql, language)
    assert "CAST it AS DOUBLE" in failure.value.hint


@LANGUAGES
@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("sum({cast}(replace(paid, '$', '') AS DOUBLE)) FROM t", "such as '€1,247'"),
        ("sum({cast}(ltrim(paid, '$€') AS DOUBLE)) FROM t WHERE paid LIKE '€%'", "such as '1,247'"),
        (
            "sum(CASE WHEN zip <> '' THEN {cast}(p AS DOUBLE) END) "
            "FROM (SELECT zip, substr(paid, 2) AS p FROM t)",
            "such as '1,247'",
        ),
        ("max(replace(day, '/', '-')) FROM t", "such as '31-12-2025'"),
        ("substr(day, 4) AS month FROM t GROUP BY 1 ORDER BY 1", "such as '../202.'"),
        ("count(*) FROM t WHERE substr(day, 1, 4) = '2026'", "such as '31/1'. Matching it"),
        ("count(*) FROM t JOIN t u ON substr(t.day, 1, 10) = u.what", "Matching it"),
        (
            "max(substr(day, 1, 2) || '-' || substr(day, 4, 2) || '-' || substr(day, 7)) FROM t",
            "'31-12-2025'",
        ),
        ("max('' || t.pupils) FROM t", "such as '1,247'"),
        ("printf('%s: %d', what, pupils) FROM t", "aren't plain numbers"),
        ("max(main.t.paid) FROM main.t", "mixes the currencies"),
        ("max(upper(paid)) FROM t", "mixes the currencies"),
        ("max(ltrim(paid)) FROM t", "mixes the currencies"),
    ],
)
def test_a_repair_that_leaves_something_fails(first, language, sql, cause):
    with pytest.raises(RunError, match=cause):
        first("SELECT " + sql.format(cast="TRY_CAST" if language == "duckdb" else "CAST"), language)


@pytest.mark.parametrize(
    ("wrong", "cause", "right", "answer"),
    [
        (f"avg({PUPILS}) FROM t", r"such as '\.\.'", f"sum({PUPILS}) FROM t", 2227),
        (
            f"avg(CAST({PUPILS} AS REAL)) FROM t",
            r"such as '\.\.'",
            f"sum(CAST({PUPILS} AS INT)) FROM t",
            2227,
        ),
        (
            f"avg(replace({PUPILS}, '..', '')) FROM t",
            "such as ''",
            f"avg(nullif({PUPILS}, '..')) FROM t",
            1113.5,
        ),
        (
            f"{PLAIN} AS p FROM t WHERE p > 1000",
            "still text",
            f"{PLAIN} AS p FROM t WHERE p + 0 > 1000",
            "1247",
        ),
        (
            "count(*) FROM t WHERE substr(day, 7) = 2026",
            "still text",
            "count(*) FROM t WHERE substr(day, 7) = '2026'",
            2,
        ),
        (
            "count(*) FROM t WHERE substr(zip, 1, 2) IN (10, 11)",
            "still text",
            "count(*) FROM t WHERE CAST(substr(zip, 1, 2) AS INT) IN (10, 11)",
            2,
        ),
    ],
)
def test_only_what_sqlite_would_get_wrong_fails(first, wrong, cause, right, answer):
    with pytest.raises(RunError, match=cause):
        first(f"SELECT {wrong}")
    assert first(f"SELECT {right}") == answer


@pytest.mark.pinned
def test_duckdb_compares_an_edit_with_a_number_as_one(first):
    assert first("SELECT count(*) FROM t WHERE substr(day, 7) = 2026", "duckdb") == 2
    iso = r"regexp_replace(day, '(\d+)/(\d+)/(\d+)', '\3-\2-\1')"
    assert (
        first(f"SELECT max({iso}) FROM t WHERE CAST({iso} AS DATE) > '2026-01-01'", "duckdb") == "2026-02-02"
    )
    assert first(f"SELECT avg(TRY_CAST({PUPILS} AS INT)) FROM t", "duckdb") == 1113.5
    assert first(f"SELECT max({PLAIN}::INT) FROM t WHERE 50 < {PLAIN}::INT", "duckdb") == 1247
    assert first("SELECT paid FROM t WHERE TRY_CAST(substr(paid, 2) AS INT) IS NULL", "duckdb") == "€1,247"


@pytest.mark.pinned
@pytest.mark.parametrize(
    "sql",
    [
        "SELECT {}(t.paid.substr(2).replace(',', ''){}) FROM t",
        "SELECT {}(replace(trim(LEADING '€$' FROM paid), ',', ''){}) FROM t",
        f"SELECT {{}}(concat({PLAIN}, ''){{}}) FROM t",
        f"SELECT ({PLAIN}{{1}}).{{0}}() FROM t",
        f"SELECT {{}}({PLAIN}.lower().nullif('..'){{}}) FROM t",
        f"SELECT setseed(0.1); SELECT {{}}({PLAIN}{{}}) FROM t",
        f"CREATE SEQUENCE s; SELECT {{}}({PLAIN}{{}}), nextval('s') FROM t",
        f"DELETE FROM t USING range(1) WHERE {PLAIN}{{1}} < '1000'; SELECT {{0}}({PLAIN}::INT) FROM t",
    ],
)
def test_duckdbs_own_syntax_is_checked(first, sql):
    with pytest.raises(RunError, match="still text, such as '999'"):
        first(sql.format("max", ""), "duckdb")
    assert first(sql.format("max", "::INT"), "duckdb") == 1247


@LANGUAGES
@pytest.mark.parametrize("value", ["d ->> 'n'", "j.d -> 'in' ->> 'n'", "json_extract(d, '$.n')"])
def test_numbers_that_come_out_of_json_as_text_are_not_sorted(query, language, value):
    rows = [{"d": {"n": n, "in": {"n": n}, "word": word}} for n, word in (("9", "a"), ("10", "b"))]
    file = ("json", json.dumps(rows))
    with pytest.raises(RunError, match="comes out of JSON is still text, such as '9'"):
        query(f"CREATE TABLE c AS SELECT {value} AS v FROM j; SELECT max(v) FROM c", language, j=file)
    right = f"SELECT max(CAST({value} AS INT)) AS n, max(d ->> 'word') AS word FROM j"
    assert query(right, language, j=file) == [{"n": 10, "word": "b"}]


def test_sqlite_adds_up_only_the_json_that_it_reads_rightly(query):
    file = ("json", json.dumps([{"d": {"n": 1247, "s": "1,247"}}, {"d": {"n": 980, "s": "980"}}]))
    with pytest.raises(RunError, match="comes out of JSON still has cells such as '1,247'"):
        query("SELECT sum(d ->> 's') FROM j", j=file)
    assert query("SELECT sum(d ->> 'n') AS n FROM j", j=file) == [{"n": 2227}]


NESTED = (
    "json",
    json.dumps([{"d": {"day": "2026-01-05", "n": "9.5"}}, {"d": {"day": "2025-12-01", "n": "10"}}]),
)


@LANGUAGES
def test_a_comparison_of_json_may_be_counted(query, language):
    assert query("SELECT sum((d ->> 'day') >= '2026') AS n FROM j", language, j=NESTED) == [{"n": 1}]
    assert query("SELECT sum(d ->> 'day' >= '2026') AS n FROM j", language, j=NESTED) == [{"n": 1}]


@pytest.mark.pinned
@pytest.mark.parametrize(
    ("sql", "answer"),
    [
        ("SELECT year(max(TRY_CAST(d ->> 'day' AS DATE))) AS a FROM j", 2026),
        ("SELECT sum(TRY_CAST(d -> 'n' AS DOUBLE)) AS a FROM j", 19.5),
        ("SELECT format('{}% done', pupils) AS a FROM t WHERE what = 'a-11'", "980% done"),
        (
            "UPDATE t SET what = (SELECT max(substr(day, 7)) FROM t), zip = DEFAULT; "
            "SELECT max(what) AS a FROM t",
            "2026",
        ),
        (
            "CREATE SEQUENCE s; CREATE VIEW v AS SELECT nextval('s') AS a, d ->> 'day' AS day FROM j; "
            "SELECT min(a) AS a FROM (SELECT * FROM v ORDER BY day)",
            1,
        ),
    ],
)
def test_the_check_lets_duckdbs_right_answers_through(query, sql, answer):
    assert query(sql, "duckdb", j=NESTED, t=FILE) == [{"a": answer}]


def test_a_repair_in_place_is_judged_before_it_changes_the_rows(first):
    script = (
        "ALTER TABLE t ADD n REAL; UPDATE t SET n = CAST({} AS REAL) WHERE n IS NULL; SELECT sum(n) FROM t"
    )
    with pytest.raises(RunError, match="such as '1,247'"):
        first(script.format("substr(paid, 2)"))
    assert first(script.format(PLAIN)) == 2266


@pytest.mark.pinned
def test_the_check_leaves_duckdbs_sequences_and_transactions_alone(first):
    recent = "substr(day, 7) > '2025'"
    assert first(f"CREATE SEQUENCE s; SELECT nextval('s') FROM t WHERE {recent}", "duckdb") == 1
    delete = f"BEGIN; DELETE FROM t USING range(1) WHERE {recent}; COMMIT; SELECT count(*) FROM t"
    assert first(delete, "duckdb") == 1
    dollars = "sum(TRY_CAST(substr(paid, 2) AS INT)) FILTER (paid LIKE '$%')"
    assert first(f"SELECT {dollars} FROM t", "duckdb") == 1019
    seeded = "SELECT setseed(0.1); SELECT max(random()), max({}) FROM t"
    assert first(seeded.format("substr(day, 7)"), "duckdb") == first(seeded.format("what"), "duckdb")
    undone = (
        f"DELETE FROM t WHERE zip = ''; BEGIN; DELETE FROM t WHERE {recent}; ROLLBACK; SELECT count(*) FROM t"
    )
    assert first(undone, "duckdb") == 3
    with pytest.raises(RunError, match="Could not convert string 'a-9'"):
        first("BEGIN; SELECT sum(what::INT), max(substr(day, 7)) FROM t", "duckdb")


@LANGUAGES
def test_the_check_does_not_read_an_endless_view(first, language):
    start = "SELECT max(substr(day, 7)), 1 FROM t"
    endless = f"WITH RECURSIVE c (y, n) AS ({start} UNION ALL SELECT y, n + 1 FROM c) SELECT n FROM c"
    assert first(f"CREATE VIEW v AS {endless}; SELECT count(*) FROM t", language) == 3


def test_a_statement_changes_its_table_once(first):
    insert = f"INSERT INTO c SELECT CAST({PLAIN} AS INT) FROM t"
    update = f"UPDATE c SET n = n + CAST({PLAIN} AS INT) FROM t WHERE what = 'a-11'"
    script = (
        f"CREATE TABLE c (n INT); {insert}; WITH w AS (SELECT 1) {insert}; {update}; SELECT sum(n) FROM c"
    )
    assert first(script) == 2 * 2266 + 6 * 20


@LANGUAGES
def test_the_last_of_many_rows_is_seen(query, language):
    file = ("csv", "v\n" + "10%\n" * 45000 + "9%\n")
    with pytest.raises(RunError, match="still text"):
        query("SELECT max(replace(v, '%', '')) FROM t", language, t=file)
    assert query("SELECT max(replace(v, '%', '')) AS v FROM t WHERE v <> '9%'", language, t=file) == [
        {"v": "10"}
    ]


@LANGUAGES
@pytest.mark.parametrize(
    ("sql", "answer"),
    [
        (f"SELECT max(CAST({PLAIN} AS INT)) FROM t", 1247),
        ("SELECT max(CAST(replace(trim(paid, '$€'), ',', '') AS INT)) FROM t", 1247),
        (f"SELECT avg(CAST({PUPILS} AS INT)) FROM t WHERE pupils <> '..'", 1113.5),
        (f"SELECT avg(CAST(p AS INT)) FROM (SELECT {PUPILS} AS p FROM t) WHERE p <> '..'", 1113.5),
        ("SELECT sum(CAST(replace(paid, '$', '') AS INT)) FROM t WHERE paid LIKE '$%'", 1019),
        ("SELECT sum(CAST(substr(paid, 2) AS INT)) FROM t WHERE substr(paid, 1, 1) = '$'", 1019),
        ("SELECT sum(CASE WHEN what <> 'a-10' THEN CAST(substr(paid, 2) AS INT) END) FROM t", 1019),
        ("SELECT substr(paid, 1, 1) AS sign, count(*) FROM t GROUP BY 1 ORDER BY 1", "$"),
        ("SELECT substr(day, 7) AS year FROM t GROUP BY year ORDER BY year DESC", "2026"),
        ("SELECT count(*) FROM t WHERE substr(day, 7) || substr(day, 4, 2) > '202601'", 1),
        ("SELECT sum(CAST(replace(paid, '$', '') AS INT)) FROM t WHERE what <> 'a-10'", 1019),
        (f"SELECT what FROM t ORDER BY length({PLAIN}) DESC, {PLAIN} DESC", "a-10"),
        (f"SELECT CAST(p AS INT) p FROM (SELECT {PLAIN} AS p FROM t) ORDER BY p", 20),
        ("SELECT count(*) FROM t WHERE substr(day, 4) = '01/2026'", 1),
        ("SELECT count(*) FROM t WHERE substr(pupils, 1, 1) BETWEEN '0' AND '9'", 2),
        ("UPDATE t SET day = substr(day, 7) WHERE substr(day, 7) > '2025' RETURNING length(day)", 4),
        (
            "SELECT max(substr(day, 7) || '-' || substr(day, 4, 2) || '-' || substr(day, 1, 2)) FROM t",
            "2026-02-02",
        ),
        ("SELECT printf('%s: %d', paid, 3) FROM t", "$999: 3"),
        ("SELECT what || ': ' || paid AS label FROM t ORDER BY label", "a-10: €1,247"),
        ("SELECT max(substr(zip, 1, 2)) FROM t", "10"),
        ("SELECT max(substr(what, 3)) FROM t", "9"),
        (f"SELECT {PLAIN}, what FROM t ORDER BY 2", "1247"),
        (
            f"SELECT max(paid) FROM (SELECT CAST(paid AS INT) AS paid FROM (SELECT {PLAIN} AS paid FROM t))",
            1247,
        ),
        (f"CREATE TABLE c AS SELECT {PLAIN} AS paid FROM t; SELECT sum(CAST(paid AS INT)) FROM c", 2266),
        (
            f"CREATE TABLE c AS SELECT CAST(p AS INT) AS p FROM (SELECT {PLAIN} AS p FROM t); "
            "SELECT max(p) FROM c",
            1247,
        ),
        (
            "WITH a AS (SELECT substr(paid, 2) AS paid FROM t), "
            "b AS (SELECT replace(paid, ',', '') AS paid FROM a) SELECT sum(CAST(paid AS INT)) FROM b",
            2266,
        ),
        (
            "WITH a AS (SELECT substr(paid, 2) AS p FROM t), b AS (SELECT replace(p, ',', '') AS q FROM a) "
            "SELECT sum(CAST(q AS INT)) FROM b",
            2266,
        ),
    ],
)
def test_a_whole_repair_and_other_edits_run(first, language, sql, answer):
    assert first(sql, language) == answer
