"""MySQL sources: types, statements, the account, the catalog and the connection."""

import json
import re
import socket
import struct
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.gateway import Gateway, eventually, sluis
from support.mysql import ORACLE, PASSWORD, Database, column, source, sql
from support.plain import plain_policy
from support.postgres import grants

SCHEMA = """
    CREATE TABLE client(id int PRIMARY KEY, name text COMMENT 'In full') COMMENT 'Who buys';
    CREATE TABLE sale(id int PRIMARY KEY, client int, FOREIGN KEY (client) REFERENCES client(id));
    INSERT INTO client VALUES (1, 'Zoë'), (2, 'Ann'); INSERT INTO sale VALUES (1, 1), (2, 1), (3, 2);
    CREATE TABLE kinds(big bigint unsigned, price decimal(30, 2), weight float, flag bool, bits bit(12),
        day date,
        zero date, at datetime(6), span time(1), raw blob, long_ text, y year, e enum('a', 'b'), none int);
    INSERT INTO kinds VALUES (18446744073709551615, 1234567890123456789012.50, 1234567.875, 5, 2049,
        '2026-03-04',
        '0000-00-00', '2026-03-04 05:06:07.000008', '-838:00:00.5', x'00ff', REPEAT('é', 300), 2026, 'b',
        NULL);
    CREATE TABLE staff(id int PRIMARY KEY, pay int, cv text, KEY (pay));
    INSERT INTO staff(id, pay) VALUES (1, 30), (2, 10), (3, 20);
    CREATE TABLE ranked(pay int PRIMARY KEY, id int); INSERT INTO ranked SELECT pay, id FROM staff;
    CREATE TABLE vault(v int); ANALYZE TABLE sale;
"""
TABLES = {"client": "*", "sale": "*", "kinds": "*", "staff": ["id"], "ranked": ["id"]}
QUERIES = {"named": {"sql": "SELECT name FROM client WHERE id = :id", "params": {"id": {"type": "integer"}}}}
QUERIES["keep"] = {"sql": "SELECT @kept := 7 AS kept, get_lock('kept', 0), connection_id() AS session"}
QUERIES["kept"] = {"sql": "SELECT @kept AS kept, is_used_lock('kept') AS held, connection_id() AS session"}
COUNT = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < {}) "


@pytest.fixture(scope="module")
def database(mysql):
    return Database(mysql, SCHEMA)


@pytest.fixture(scope="module")
def served(database, tmp_path_factory):
    policy = plain_policy(sources={"db": source(tables=TABLES, queries=QUERIES)})
    url = f"{database.url}?sslrootcert={database.server.certificate}"
    gateway = Gateway(tmp_path_factory.mktemp("mysql"), policy, env={"DB_URL": url})
    database.admin(grants(gateway.policy, gateway.env))
    with gateway:
        yield gateway


def check(served, url):
    done = sluis("check", "--policy", served.policy, env=served.env | {"DB_URL": url})
    assert PASSWORD not in done.stdout + done.stderr
    return done


def test_values_are_exact(served):
    code = "{name: repr(value) for name, value in inputs['x'].rows()[0].items()}"
    assert served.result(code, inputs={"x": sql("SELECT * FROM kinds")}) == {
        "big": "18446744073709551615",
        "price": "Decimal('1234567890123456789012.50')",
        "weight": "1234567.875",
        "flag": "5",
        "bits": "2049",
        "day": "datetime.date(2026, 3, 4)",
        "zero": "'0000-00-00'",
        "at": "datetime.datetime(2026, 3, 4, 5, 6, 7, 8)",
        "span": "datetime.timedelta(days=-35, seconds=7199, microseconds=500000)",
        "raw": r"b'\x00\xff'",
        "long_": repr("é" * 300),
        "y": "2026",
        "e": "'b'",
        "none": "None",
    }


@pytest.mark.parametrize(
    "bits",
    [
        "MAX(bits)",
        "COALESCE(bits)",
        "(SELECT bits FROM kinds)",
        "bits FROM kinds UNION SELECT bits",
        "DISTINCT bits",
        "MAX(bits) FROM kinds GROUP BY y UNION SELECT MIN(bits)",
    ],
)
def test_bits_are_a_number_in_any_expression(served, bits):
    reply = served.post_run(
        "[*inputs['x'].rows()[0].values()]", inputs={"x": sql(f"SELECT {bits} FROM kinds")}
    )
    assert reply.json.get("result") == [2049] or (ORACLE and "Add 0" in reply.json["hint"])


def test_unsigned_integers_are_exact_in_frames_and_in_sqlite(served):
    inputs = {"x": sql("SELECT big FROM kinds UNION ALL SELECT CAST(7 AS UNSIGNED)")}
    assert served.result("[int(n) for n in inputs['x'].df().big]", inputs=inputs) == [2**64 - 1, 7]
    found = served.result("SELECT big FROM x ORDER BY big", inputs=inputs, language="sqlite")
    assert re.findall(r"\d+", json.dumps(found)) == ["7", str(2**64 - 1)]


@pytest.mark.parametrize(
    ("statement", "params", "expected"),
    [
        ("SELECT id FROM client WHERE name = :n AND id = :i AND :i", {"n": "Zoë", "i": 1}, [1]),
        ("SELECT id FROM sale WHERE id IN (:ids) ORDER BY id", {"ids": [1, 3]}, [1, 3]),
        ("SELECT count(*) FROM sale WHERE id NOT IN (:ids)", {"ids": []}, [3]),
        ("SELECT id FROM sale WHERE id > ? LIMIT ?;", [2, 1], [3]),
        ("SELECT count(*) FROM kinds WHERE big = :big", {"big": 2**64 - 2}, [0]),
        ("SELECT ':a \\' @b' -- :c\n # @d\n /* ; */", None, [":a ' @b"]),
        ("SELECT 1--/* */1", None, [2]),
        ("(SELECT * FROM staff) UNION (SELECT 9)", None, [1, 2, 3, 9]),
        (COUNT.format(2000) + "SELECT count(*) FROM c, staff", None, [6000]),
        (COUNT.format(600) + "SELECT n FROM c", None, list(range(1, 601))),
        ("SELECT length(group_concat(long_)) FROM kinds, sale", None, [1802]),
    ],
)
def test_statements(served, statement, params, expected):
    assert column(served, statement, params) == expected


def test_a_named_query(served):
    assert served.rows({"source": "db", "query": "named", "params": {"id": 2}}) == [{"name": "Ann"}]


def test_a_pooled_connection_keeps_nothing(served):
    [first], [second] = (served.rows({"source": "db", "query": name}) for name in ("keep", "kept"))
    assert first["kept"] == 7 and second == {"kept": None, "held": None, "session": first["session"]}


def test_no_index_ranks_a_hidden_column(served, database):
    for table in ("staff", "ranked"):
        assert database.admin(f"SELECT id FROM {table}").split() == ["2", "3", "1"]
        for name in (table, f"`{database.name}` . {table}", *([] if ORACLE else [f".{table}"])):
            assert column(served, f"SELECT id FROM {name}") == [1, 2, 3]


def test_a_hidden_name_reads_like_a_misspelt_one(served):
    for statement, hidden in (("SELECT * FROM {}", "vault"), ("SELECT {} FROM staff", "pay")):
        real, wrong = (
            served.refusal(sql(statement.format(name)), "invalid_sql") for name in (hidden, "nope")
        )
        assert (real["detail"].replace(hidden, "nope"), real["hint"]) == (wrong["detail"], wrong["hint"])


def test_a_deadline_kills_the_statement_and_gives_no_rows(served, database):
    served.refusal(
        sql(COUNT.format(900) + "SELECT repeat('x', 999), sleep(IF(n > 200, 60, 0)) FROM c"),
        "source_timeout",
        limits={"fetch_timeout_ms": 2500},
    )
    running = (
        f"SELECT count(*) FROM information_schema.processlist WHERE user = '{database.name}' AND info > ''"
    )
    eventually(lambda: database.admin(running) == "0")


def test_the_servers_own_timeout_is_no_end_of_the_rows(served, database):
    if ORACLE:
        pytest.skip("MySQL has no timeout for an account")
    database.admin("ALTER USER USER_ WITH MAX_STATEMENT_TIME 0.5")
    hang_up(database)
    try:
        problem = served.refusal(
            sql(COUNT.format(900) + "SELECT repeat('x', 999), sleep(0.01) FROM c"), "source_timeout"
        )
        assert "its own time limit" in problem["detail"]
    finally:
        database.admin("ALTER USER USER_ WITH MAX_STATEMENT_TIME 0")
        hang_up(database)


def hang_up(database):
    for session in database.admin(
        f"SELECT id FROM information_schema.processlist WHERE user = '{database.name}'"
    ).split():
        database.attempt(f"KILL {session}")


def test_it_connects_again(served, database):
    assert column(served, "SELECT 1") == [1]
    hang_up(database)
    assert column(served, "SELECT 2") == [2]


def test_large_values_fail_and_are_never_cut(served):
    assert (
        served.result("len(inputs['x'].rows()[0]['v'])", inputs={"x": sql("SELECT repeat('x', 3000000) v")})
        == 3000000
    )
    served.refusal(sql("SELECT repeat('x', 18000000)"), "input_too_large")
    served.refusal(sql("SELECT repeat('x', 99000000)"), "input_too_large")


def test_the_catalog(served):
    [described] = served.call("GET", "/v1/sources").json["sources"]
    tables = {table["name"]: table for table in described["tables"]}
    assert described["dialect"] == "MySQL" and set(tables) == set(TABLES)
    assert tables["client"]["description"] == "Who buys"
    assert tables["client"]["columns"][1] == {"name": "name", "type": "text", "description": "In full"}
    assert tables["sale"]["foreign_keys"] == [{"table": "client", "from": ["client"], "to": ["id"]}]
    assert tables["sale"]["rows"] == 3
    assert [entry["name"] for entry in tables["staff"]["columns"]] == ["id"]


@pytest.mark.parametrize(
    ("excess", "named"),
    [
        ("GRANT INSERT ON sale TO USER_", "INSERT"),
        ("GRANT FILE ON *.* TO USER_", "FILE"),
        ("GRANT SELECT ON vault TO USER_", "vault"),
        ("GRANT SELECT (pay) ON staff TO USER_", "staff.pay"),
        ("GRANT SELECT ON mysql.db TO USER_", "mysql"),
        ("GRANT SELECT ON sale TO USER_ WITH GRANT OPTION", "pass on"),
        (
            f"CREATE ROLE w; GRANT DELETE ON sale TO w; GRANT w TO USER_;"
            f"SET DEFAULT ROLE w {'TO' if ORACLE else 'FOR'} USER_",
            "DELETE",
        ),
    ],
)
def test_an_account_with_too_much_is_refused_until_the_script_runs(served, database, excess, named):
    database.admin(excess)
    hang_up(database)
    try:
        done = check(served, database.url)
        assert done.returncode != 0 and named in done.stderr, done.stderr
        served.refusal(sql("SELECT id FROM staff"), "source_failed")
    finally:
        database.admin(grants(served.policy, served.env))
    assert column(served, "SELECT id FROM staff") == [1, 2, 3]


@pytest.mark.skipif(bool(ORACLE), reason="MySQL has no PUBLIC")
def test_what_public_has_counts(served, database):
    database.admin("GRANT UPDATE ON sale TO PUBLIC")
    try:
        assert "PUBLIC" in check(served, database.url).stderr
    finally:
        database.admin("REVOKE UPDATE ON sale FROM PUBLIC")


def test_tls_is_verified(served, database):
    assert "table client" in check(served, served.env["DB_URL"]).stdout
    for url in (
        f"{database.url}?sslmode=verify-full",
        served.env["DB_URL"].replace("127.0.0.1", "localhost"),
    ):
        done = check(served, url)
        assert "table client" not in done.stdout and re.search("TLS|SSL", done.stderr), done.stderr
    assert "verify-full or disable" in check(served, f"{database.url}?sslmode=prefer").stderr


def packet(number, body):
    return struct.pack("<I", len(body) | number << 24) + body


@contextmanager
def impostor(*replies):
    """A server without TLS that answers each packet with the next reply. Gives its URL and its input."""
    greeting = b"\x0a8.4.0\0\1\0\0\0" + b"12345678\0" + struct.pack("<HBHHB10x", 0xA28F, 45, 2, 0x000A, 21)
    greeting += b"123456789012\0mysql_native_password\0"
    received = bytearray()

    def serve():
        with listener.accept()[0] as peer:
            # A second connection would otherwise wait out the fetch's timeout.
            listener.close()
            peer.settimeout(10)
            for reply in (packet(0, greeting), *replies):
                peer.sendall(reply)
                received.extend(peer.recv(65536))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(10)
        thread = threading.Thread(target=serve)
        thread.start()
        yield f"mysql://reader:{PASSWORD}@127.0.0.1:{listener.getsockname()[1]}/shop", received
        thread.join()


def test_a_server_cannot_ask_for_a_file(served, tmp_path):
    (tmp_path / "file").write_text("file-canary")
    with impostor(packet(2, b"\0\0\0\2\0\0\0"), packet(1, b"\xfb" + bytes(tmp_path / "file"))) as (
        url,
        received,
    ):
        check(served, url)
    assert b"SELECT" in received and b"file-canary" not in received


@pytest.mark.parametrize("plugin", [b"mysql_clear_password", b"dialog", b"../plugin/dialog"])
def test_a_server_cannot_choose_a_plugin(served, plugin):
    with impostor(packet(2, b"\xfe" + plugin + b"\0\4Password: ")) as (url, received):
        done = sluis(
            "check", "--policy", served.policy, env=served.env | {"DB_URL": url, "LD_DEBUG": "files"}
        )
    assert b"reader" in received and PASSWORD.encode() not in received
    loaded = set(re.findall(r"calling init: \S*/plugin/(\w+)\.so", done.stderr))
    assert "client_ed25519" in loaded and loaded <= {"client_ed25519", "caching_sha2_password"}


def test_a_server_without_tls_gets_no_login(served):
    with impostor() as (url, received):
        check(served, f"{url}?sslmode=verify-full")
    assert b"reader" not in received


def test_a_laxer_source_may_not_share_a_table(served, database, tmp_path):
    sources = {
        "db": source(tables=TABLES, confidential=True),
        "open": source(queries={"q": {"sql": "SELECT `ID` FROM `staff`"}}),
    }
    gateway = Gateway(tmp_path, plain_policy(sources=sources), env={"DB_URL": database.url})
    done = check(gateway, database.url)
    assert done.returncode != 0 and '"staff"' in done.stderr


def test_init_lists_what_the_account_reads(served, database, tmp_path):
    done = sluis("init", "--policy", tmp_path / "policy.json", database.url)
    assert done.returncode == 0, done.stderr
    policy = (tmp_path / "policy.json").read_text()
    assert '"staff": ["id"]' in policy and "vault" not in policy and PASSWORD not in policy


def test_the_recipe(mysql, tmp_path):
    page = (Path(__file__).parents[2] / "docs/mysql-sources.md").read_text()
    policy, request = map(json.loads, re.findall(r"```json\n(.*?)```", page, re.DOTALL)[:2])
    done = mysql.client(re.search(r"```sql\n(.*?)```", page, re.DOTALL)[1].replace("'%'", "'127.0.0.1'"))
    assert done.returncode == 0, done.stderr
    env = {"SHOP_URL": f"mysql://sluis_reader:PASSWORD@127.0.0.1:{mysql.port}/shop"}
    with Gateway(tmp_path, plain_policy(sources=policy["sources"]), env=env) as gateway:
        assert gateway.result(request["code"], inputs=request["inputs"]) == "1249.90"


def test_no_cut_value_hides_behind_other_warnings(served):
    statement = COUNT + "SELECT concat(n, 'x') + 0, repeat('x', IF(n = 1100, 1e9, 1)) FROM c"
    assert len(column(served, statement.format(900))) == 900
    assert "more warnings" in served.refusal(sql(statement.format(1100)), "invalid_sql")["detail"]
