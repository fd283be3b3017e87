"""Parameters, values, named queries, limits, and what is checked at start."""

import json
import sqlite3
from contextlib import closing

import pytest

from support.gateway import Gateway, sluis

QUERIES = {
    "by_country": {
        "description": "Customers of one country",
        "sql": "SELECT name, margin FROM customer WHERE country = :country AND margin >= @least ORDER BY id",
        "params": {
            "country": {"type": "string", "enum": ["NL", "BE"]},
            "least": {"type": "integer", "default": 0},
        },
    },
    "by_ids": {
        "sql": "SELECT name, :note AS note FROM customer WHERE id IN (SELECT value FROM json_each(:ids))",
        "params": {
            "ids": {"type": "array", "items": {"type": "integer"}},
            "note": {"type": "string", "required": False},
        },
    },
    "failing": {"sql": "SELECT json_extract('{}', remark) FROM customer"},
}


def counting_to(last):
    return f"WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c LIMIT {last}) "


@pytest.fixture(scope="module")
def database(tmp_path_factory):
    path = tmp_path_factory.mktemp("queries") / "shop.db"
    with closing(sqlite3.connect(path)) as db:
        db.executescript("""
            CREATE TABLE customer(id INTEGER PRIMARY KEY, name, country, margin, remark);
            INSERT INTO customer VALUES (1, 'Ann', 'NL', 5, 'hidden-canary'), (2, 'Bo', 'NL', 9, NULL),
                                        (3, 'Cy', 'BE', 1, NULL);
            CREATE VIEW broken AS SELECT * FROM gone;
        """)
    with closing(sqlite3.connect(path.with_name("wide.db"))) as db:
        db.executescript("PRAGMA encoding = 'UTF-16be'; CREATE TABLE t(s); INSERT INTO t VALUES ('zoë 🦊')")
    return path


@pytest.fixture(scope="module")
def gateway(database):
    shop = {"type": "sqlite", "path": "shop.db", "queries": QUERIES}
    sources = {
        "shop": shop | {"tables": {"customer": ["id", "name"]}},
        "reports": shop,
        "utf16": {"type": "sqlite", "path": "wide.db", "tables": "*"},
    }
    with Gateway(database.parent, {"sources": sources, "limits": {"input_mb": 16}}) as running:
        yield running


def ask(sql, params=None):
    return {"source": "shop", "sql": sql} | ({} if params is None else {"params": params})


@pytest.mark.parametrize(
    ("sql", "params", "expected"),
    [
        ("SELECT :a, @b, $c, :a + 1", {"a": 1, "b": "two", "c": None}, [1, "two", None, 2]),
        ("SELECT ? AS a, ? AS b", [True, 2.5], [1, 2.5]),
        ("SELECT ?2, ?1", [2**63 - 1, -(2**63)], [-(2**63), 2**63 - 1]),
        ("SELECT typeof(?1), typeof(?2), typeof(?3)", [5, 5.0, "5"], ["integer", "real", "text"]),
        ("SELECT :s", {"s": "a\0b'; --"}, ["a\0b'; --"]),
        ("SELECT length(:s)", {"s": "é" * 300_000}, [300_000]),
        ("SELECT 1", [], [1]),
    ],
)
def test_parameters_are_bound(gateway, sql, params, expected):
    (row,) = gateway.rows(ask(sql, params))
    assert list(row.values()) == expected


@pytest.mark.parametrize(
    ("sql", "params", "named"),
    [
        ("SELECT :a", None, ":a"),
        ("SELECT :a, :b", {"a": 1}, ":b"),
        ("SELECT :a", {"a": 1, "extra": 2}, "extra"),
        ("SELECT ?, ?", [1], "?2"),
        ("SELECT ?", [1, 2], "2"),
        ("SELECT :a", [1], ":a"),
        ("SELECT ?", {"1": 1}, "?1"),
        ("SELECT :a", {"a": [1]}, "'a'"),
        ("SELECT :a", {"a": 2**63}, "64 bits"),
        ("SELECT 1", "text", "params"),
    ],
)
def test_parameters_must_match(gateway, sql, params, named):
    assert named in gateway.refusal(ask(sql, params), "invalid_request")["detail"]


def test_a_nul_does_not_end_the_sql(gateway):
    assert gateway.post_run("None", inputs={"x": ask("SELECT 1\0, 2")}).status in (400, 422)


def test_values_arrive_exact(gateway):
    sql = (
        "VALUES (9223372036854775807), (NULL), (''), ('007'), (x''), (x'00ff'), (0.1), (1e999), (zeroblob(2))"
    )
    cells = gateway.result("repr([row['column1'] for row in inputs['x'].rows()])", inputs={"x": ask(sql)})
    assert cells == repr([2**63 - 1, None, "", "007", b"", b"\0\xff", 0.1, float("inf"), b"\0\0"])


def test_text_of_a_utf16_database_arrives_as_text(gateway):
    assert gateway.rows({"source": "utf16", "sql": "SELECT s FROM t"}) == [{"s": "zoë 🦊"}]


@pytest.mark.parametrize("count", [0, 65536, 140_000])
def test_every_row_arrives(gateway, count):
    run = gateway.run(
        f"inputs['x'].rows() == [{{'n': n, 's': f'row {{n}}'}} for n in range(1, {count} + 1)]",
        inputs={"x": ask(counting_to(count) + "SELECT n, 'row ' || n AS s FROM c")},
    )
    assert run["result"] is True and run["inputs"]["x"]["rows"] == count


def test_an_error_after_many_rows_fails_the_request(gateway):
    sql = counting_to(140_000) + "SELECT json(iif(n < 140000, n, 'not json')) FROM c"
    assert "JSON" in gateway.refusal(ask(sql), "invalid_sql")["detail"]
    assert gateway.rows(ask("SELECT 1 AS n")) == [{"n": 1}]


@pytest.mark.parametrize(
    ("sql", "code", "named"),
    [
        (counting_to(-1) + "SELECT n FROM c", "input_too_large", "input_mb"),
        ("SELECT length(randomblob(70000000))", "input_too_large", "64 MB"),
        (counting_to(-1) + "SELECT randomblob(9000000) FROM c ORDER BY -n", "input_too_large", "512 MB"),
        ("SELECT 'a' LIKE '" + "%" * 1001 + "'", "invalid_sql", "LIKE"),
        ("SELECT 1" + " " * 2**20, "invalid_sql", "1 MB"),
    ],
    ids=["rows", "value", "heap", "pattern", "text"],
)
def test_limits_fail_the_request_and_no_other(gateway, sql, code, named):
    assert named in gateway.refusal(ask(sql), code)["detail"]
    assert gateway.rows(ask("SELECT 1 AS n")) == [{"n": 1}]


def test_a_named_query_reads_what_free_form_sql_may_not(gateway):
    spec = {"source": "shop", "query": "by_country", "params": {"country": "NL"}}
    assert gateway.rows(spec) == [{"name": "Ann", "margin": 5}, {"name": "Bo", "margin": 9}]
    assert gateway.rows(spec | {"params": {"country": "NL", "least": 6}}) == [{"name": "Bo", "margin": 9}]
    assert gateway.rows(spec | {"params": {"country": "NL", "least": None}}) == gateway.rows(spec)
    gateway.refusal(spec | {"params": {"country": "DE"}}, "invalid_request")
    gateway.refusal(ask("SELECT margin FROM customer"), "invalid_sql")


def test_a_list_is_bound_as_json_and_an_absent_parameter_as_null(gateway):
    rows = gateway.rows({"source": "reports", "query": "by_ids", "params": {"ids": [1, 3]}})
    assert rows == [{"name": "Ann", "note": None}, {"name": "Cy", "note": None}]


def test_why_a_named_query_failed_is_for_the_operator(gateway):
    assert "hidden-canary" not in str(
        gateway.refusal({"source": "shop", "query": "failing"}, "source_failed")
    )
    assert "sources.shop.queries.failing: " in gateway.log.read_text()


@pytest.mark.parametrize("asked", [{"sql": "SELECT 1"}, {"query": "by_county"}, {"endpoint": "by_country"}])
def test_anything_else_is_denied_with_what_there_is(gateway, asked):
    hint = gateway.refusal({"source": "reports"} | asked, "denied")["hint"]
    assert "by_country, by_ids" in hint and "`sql`" not in hint


def test_sources_describes_queries_without_their_sql(gateway):
    sources = gateway.call("GET", "/v1/sources").json["sources"]
    (reports,) = (source for source in sources if source["name"] == "reports")
    assert reports["tables"] == []
    first = reports["queries"][0]
    assert (first["name"], first["description"]) == ("by_country", "Customers of one country")
    assert first["params"]["country"]["enum"] == ["NL", "BE"]
    assert "margin" not in str(sources)


def query(sql, **params):
    return {"queries": {"q": {"sql": sql, "params": params}}}


def check_policy(folder, source):
    policy = {"version": 1, "keys": {"k": {"sha256": "0" * 64, "sources": "*"}}, "sources": {"shop": source}}
    (folder / "policy.json").write_text(json.dumps(policy))
    return sluis("check", "--policy", folder / "policy.json")


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"path": "absent.db"}, "No such file"),
        ({"path": "policy.json"}, "not a database"),
        ({"tables": {"costumer": "*"}}, "no table or view 'costumer'"),
        ({"tables": {"customer": ["id", "nmae"]}}, "no column 'nmae'"),
        ({"tables": {"sqlite_schema": "*"}}, "no table or view"),
        ({"tables": {"broken": "*"}}, "gone"),
        (query("SELECT nmae FROM customer"), "queries.q: no such column: nmae"),
        (query("WITH x AS (SELECT 1) DELETE FROM customer RETURNING id"), "not read-only"),
        (query("ATTACH 'other.db' AS other"), "must start with SELECT"),
        (query("SELECT 1; SELECT 2"), "more than one statement"),
        (query("SELECT :a"), ":a"),
        (query("SELECT ?"), "?1"),
        (query("SELECT 1", a={"type": "string"}), "does not use the parameter 'a'"),
    ],
)
def test_a_source_that_does_not_fit_its_database_is_a_fault(database, tmp_path, change, named):
    checked = check_policy(tmp_path, {"type": "sqlite", "path": str(database), "tables": "*"} | change)
    assert checked.returncode == 2
    assert "sources.shop" in checked.stderr and named in checked.stderr
    assert not (tmp_path / "absent.db").exists()


def test_a_source_that_fits_is_no_fault(database, tmp_path):
    source = {"type": "sqlite", "path": str(database), "tables": {"customer": ["id"]}, "queries": QUERIES}
    checked = check_policy(tmp_path, source)
    assert checked.returncode == 0, checked.stderr
