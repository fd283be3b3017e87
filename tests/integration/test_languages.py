"""bash, sqlite and dot through the gateway. tests/runtime has the finer cases."""

import sqlite3
from contextlib import closing

import pytest

from support.gateway import Gateway, eventually
from support.plain import plain_policy
from support.sessions import Session

ITEMS = {"source": "shop", "sql": "SELECT * FROM item"}
ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    folder = tmp_path_factory.mktemp("languages")
    with closing(sqlite3.connect(folder / "shop.db")) as db:
        db.executescript("""
            CREATE TABLE item(id BIGINT, code VARCHAR(3), photo BLOB);
            INSERT INTO item VALUES (9223372036854775807, '007', x'00ff'), (2, NULL, NULL);
        """)
    sources = {"shop": {"type": "sqlite", "path": "shop.db", "tables": "*"}}
    with Gateway(folder, plain_policy(sources=sources)) as running:
        yield running


def names(run):
    return [file["name"] for file in run["files"]]


def test_bash_has_inputs_output_files_and_an_exit_code(gateway):
    code = 'cat "$INPUTS/items.csv" "$INPUT_note"\nid -u >me; sleep 60 &\necho careful >/dev/stderr\nnonesuch'
    run = gateway.run(code, "error", language="bash", inputs={"items": ITEMS, "note": {"text": "hello"}})
    assert run["stdout"] == "id,code,photo\n9223372036854775807,007,00ff\n2,,\nhello"
    assert run["stderr"].startswith("careful\n")
    assert (run["exit_code"], run["error"]["type"], run["error"]["line"]) == (127, "BashError", 4)
    assert "nonesuch: command not found" in run["error"]["message"]
    assert gateway.call("GET", run["files"][0]["url"]).body == b"1000\n"


def test_sqlite_joins_sources_and_keeps_values_exact(gateway):
    inputs = {"items": ITEMS, "agents": {"text": "code,n\n007,1\n7,2\n", "format": "csv"}}
    code = "SELECT *, (SELECT type FROM pragma_table_info('items')) t FROM items i JOIN agents a"
    code += " ON a.code = i.code"
    assert gateway.result(code, language="sqlite", inputs=inputs) == [
        {"id": 2**63 - 1, "code": "007", "photo": {"base64": "AP8="}, "code_2": "007", "n": 1, "t": "BIGINT"}
    ]


def test_dot_gives_a_png_and_then_an_svg(gateway):
    run = gateway.run('digraph { a -> "Zoë" }', language="dot")
    assert (names(run), run["stderr"]) == (["graph.png", "graph.svg"], "")
    png, svg = (gateway.call("GET", file["url"]).body for file in run["files"])
    assert png.startswith(b"\x89PNG") and ">Zoë<" in svg.decode()


def test_a_timeout_keeps_the_output_of_bash(gateway):
    run = gateway.run(
        "echo out; echo err >&2; sleep 60", "timeout", language="bash", limits={"timeout_ms": 1000}
    )
    assert (run["stdout"], run["stderr"]) == ("out\n", "err\n")


def test_languages_share_a_sessions_files_and_inputs_and_leave_its_variables(gateway):
    with Session(gateway) as session:
        session.run("import os; os.chdir('/tmp'); result = kept = 41", inputs={"items": ITEMS})
        run = session.run("wc -l <$INPUT_items >count; echo 1/0 >sqlite3.py", language="bash")
        assert (run["result"], names(run)) == (None, ["count", "sqlite3.py"])
        assert session.result("SELECT count(*) n FROM items", language="sqlite") == [{"n": 2}]
        assert names(session.run("graph { a }", language="dot")) == ["graph.png", "graph.svg"]
        for language, code in {"sqlite": ENDLESS, "bash": "sleep 60"}.items():
            run = session.run(code, "timeout", language=language, limits={"timeout_ms": 1000})
            assert "traceback" not in run["error"]["hint"]
        assert session.result("kept, result, open('/workspace/count').read()") == [41, 41, "3\n"]


def test_languages_in_a_session_that_keeps_only_files(gateway):
    with Session(gateway, "files") as session:
        session.run("CREATE TABLE t AS SELECT 5 n; VACUUM INTO 'kept.db'", language="sqlite")
        assert session.run("head -c 6 kept.db", language="bash")["stdout"] == "SQLite"
        assert names(session.run("graph { a }", language="dot")) == ["graph.png", "graph.svg"]


@pytest.mark.pinned
def test_duckdb_joins_inputs_and_names_its_errors(plain):
    inputs = {
        "a": {"text": 'id,n\n1,"6,718"\n2,776\n', "format": "csv"},
        "b": {"json": [{"id": 1}, {"id": 2}]},
    }
    sql = "SELECT sum(n) AS n FROM a JOIN b USING (id)"
    assert plain.result(sql, language="duckdb", inputs=inputs) == [{"n": 7494}]
    error = plain.run("SELECT 1;\nSELECT nope FROM a", "error", language="duckdb", inputs=inputs)["error"]
    assert (error["type"], error["line"], "a(id, n)" in error["hint"]) == ("DuckDBError", 2, True)


def test_a_timeout_has_the_hint_of_its_language(plain):
    sql = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r) SELECT count(*) FROM r"
    options = {"language": "sqlite", "limits": {"timeout_ms": 1000}}
    # On a busy machine a run may miss its grace, and is then killed before it can give a hint.
    eventually(lambda: "recursion" in plain.run(sql, "timeout", **options)["error"]["hint"])
