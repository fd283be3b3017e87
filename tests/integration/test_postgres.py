"""PostgreSQL sources against a real server: statements, types, limits and the pool."""

import re
import socket

import pytest

from support.gateway import Gateway, eventually, sluis
from support.plain import plain_policy
from support.postgres import PASSWORD, Database, source

SCHEMA = """
    CREATE TABLE person(id int, name text, pay int); INSERT INTO person VALUES (1, 'Ann', 7), (2, 'Bo', 9);
    CREATE TABLE vault(code text); CREATE SCHEMA sales; CREATE TABLE sales."Order"(total numeric(8, 2));
    CREATE SCHEMA closed; CREATE TABLE closed.x(n int);
    CREATE DOMAIN amount AS numeric; CREATE DOMAIN price AS money; CREATE TYPE mood AS ENUM ('ok');
    GRANT USAGE ON TYPE amount, price, mood TO ROLE_;
    CREATE FUNCTION backend() RETURNS int RETURN pg_backend_pid(); GRANT EXECUTE ON FUNCTION backend TO ROLE_;
    GRANT USAGE ON SCHEMA sales TO ROLE_; GRANT SELECT ON sales."Order" TO ROLE_;
    GRANT SELECT (id, name) ON person TO ROLE_;
"""
FIND = "SELECT name FROM person WHERE (:name IS NULL OR name = :name) AND id = ANY(:ids) ORDER BY 1"
FIND_PARAMS = {"name": {"type": "string", "required": False}, "ids": {"type": "array"}}
DB = source(
    tables={"person": ["id", "name"], "sales.Order": "*"},
    queries={"find": {"sql": FIND, "params": FIND_PARAMS}},
)
UTC = "tzinfo=datetime.timezone.utc"
# SQL, the repr of its value, and its form in a result.
VALUES = [
    ("9223372036854775807", "9223372036854775807", 2**63 - 1),
    ("12345678901234567890.10::amount", "Decimal('12345678901234567890.10')", "12345678901234567890.10"),
    ("'NaN'::numeric", "Decimal('NaN')", "NaN"),
    ("0.1::float8 + 0.2", "0.30000000000000004", 0.1 + 0.2),
    ("'-Infinity'::float4", "-inf", "-Infinity"),
    ("false", "False", False),
    ("'007é'", "'007é'", "007é"),
    ("timestamp '2026-03-04 05:06:07.5'", "datetime.datetime(2026, 3, 4, 5, 6, 7, 500000)",
     "2026-03-04T05:06:07.500000"),
    ("timestamptz '2026-03-04 05:00+02'", f"datetime.datetime(2026, 3, 4, 3, 0, {UTC})",
     "2026-03-04T03:00:00+00:00"),
    ("timestamp '9999-12-31'", "datetime.datetime(9999, 12, 31, 0, 0)", "9999-12-31T00:00:00"),
    ("timestamptz 'infinity'", "'infinity'", "infinity"),
    ("date '2026-03-04'", "datetime.date(2026, 3, 4)", "2026-03-04"),
    ("date '0044-03-15 BC'", "'0044-03-15 BC'", "0044-03-15 BC"),
    ("timestamp '0044-03-15 BC'", "'0044-03-15 00:00:00 BC'", "0044-03-15 00:00:00 BC"),
    ("time '05:06:07.25'", "datetime.time(5, 6, 7, 250000)", "05:06:07.250000"),
    ("time '24:00'", "'24:00:00'", "24:00:00"),
    ("interval '1 day -0.5 s'", "datetime.timedelta(seconds=86399, microseconds=500000)", "P0DT23H59M59.5S"),
    ("interval '200000 days'", "datetime.timedelta(days=200000)", "P200000DT0H0M0S"),
    ("interval '1 month 2 days'", "'P1M2D'", "P1M2D"),
    (f"'{'a' * 32}'::uuid", "'aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa'", "aaaaaaaa-aaaa-aaaa-aaaa-aaaaaaaaaaaa"),
    ("'[1.5, 0.10000000000000000001]'::jsonb", "[1.5, Decimal('0.10000000000000000001')]",
     [1.5, "0.10000000000000000001"]),
    ("""'{"a": null}'::json""", "{'a': None}", {"a": None}),
    ("'{{1,NULL},{3,4}}'::int8[]", "[[1, None], [3, 4]]", [[1, None], [3, 4]]),
    (r"""ARRAY['NULL', '', '{', 'a,"\']""", repr(["NULL", "", "{", 'a,"\\']), ["NULL", "", "{", 'a,"\\']),
    ("ARRAY[1.10::amount]", "[Decimal('1.10')]", ["1.10"]),
    ("'{ok}'::mood[]", "['ok']", ["ok"]),
    ("'[0:1]={7,8}'::int[]", "'[0:1]={7,8}'", "[0:1]={7,8}"),
    (r"'\x00ff'::bytea", r"b'\x00\xff'", {"base64": "AP8="}),
    (r"ARRAY['\x00'::bytea]", r"[b'\x00']", [{"base64": "AA=="}]),
]  # fmt: skip


@pytest.fixture(scope="module")
def database(cluster):
    return Database(cluster, SCHEMA)


@pytest.fixture(scope="module")
def served(database, tmp_path_factory):
    policy = plain_policy(sources={"db": DB}, limits={"input_mb": 24})
    misleading = {"PGPORT": "1", "PGHOSTADDR": "bad", "PGSERVICE": "absent", "PGOPTIONS": "--absent=1"}
    env = {"DB_URL": f"{database.url}?sslmode=verify-full&sslrootcert={database.cluster.certificate}"}
    with Gateway(tmp_path_factory.mktemp("postgres"), policy, env=env | misleading) as running:
        yield running


def ask(sql, params=None):
    return {"source": "db", "sql": sql} | ({} if params is None else {"params": params})


def test_types_arrive_exact_beside_nulls(served):
    columns = ", ".join(f"{sql} AS c{i}" for i, (sql, _, _) in enumerate(VALUES))
    spec = ask(f"SELECT v.* FROM generate_series(1, 2) n LEFT JOIN (SELECT {columns}) v ON n = 1 ORDER BY n")
    code = """
        rows, frame, empty = inputs['x'].rows(), inputs['x'].df(exact=True), inputs['empty'].df(exact=True)
        kinds = [''.join(dtype.kind for dtype in each.dtypes[:9]) for each in (frame, empty)]
        [[repr(value) for value in rows[0].values()], rows, frame, kinds]
    """
    inputs = {"x": spec, "empty": ask(f"SELECT {columns} WHERE false")}
    reprs, rows, frame, kinds = served.result(code, inputs=inputs)
    assert reprs == [shown for _, shown, _ in VALUES]
    expected = [[plain for _, _, plain in VALUES], [None] * len(VALUES)]
    assert [list(row.values()) for row in rows] == expected
    assert [list(row.values()) for row in frame] == expected
    assert kinds == ["iOOffbOMM"] * 2


BINARY_TYPES = {
    "int2": (["-32768", "32767", "0", "-1"], "int"),
    "int4": (["-2147483648", "2147483647", "-1"], "int"),
    "int8": ([str(-(2**63)), str(2**63 - 1), str(2**53 + 1), "-1"], "int"),
    "oid": (["0", "4294967295"], "int"),
    "bool": (["true", "false"], "'true'.__eq__"),
    "float4": (["0.1", "3.4028235e38", "1e-45", "-0", "NaN"], "float"),
    "float8": (["0.1", "-0", "5e-324", "1.7976931348623157e308", "NaN", "-Infinity"], "float"),
    "bytea": (["", r"\x00", r"\xff005c"], "lambda text: bytes.fromhex(text[2:])"),
}


def test_a_value_in_binary_equals_its_text(served):
    inputs = {
        f"x{at}": ask(f"SELECT v, v::text AS text FROM (SELECT unnest(ARRAY[{listed}, NULL]::{name}[]) v) s")
        for at, (name, (texts, _)) in enumerate(BINARY_TYPES.items())
        for listed in [", ".join(f"'{text}'" for text in texts)]
    }
    code = f"""
        readers = [{", ".join(reader for _, reader in BINARY_TYPES.values())}]
        [[[repr(row['v']), repr(None if row['text'] is None else read(row['text']))]
          for row in inputs[f'x{{at}}'].rows()] for at, read in enumerate(readers)]
    """
    for (name, (texts, _)), pairs in zip(
        BINARY_TYPES.items(), served.result(code, inputs=inputs), strict=True
    ):
        assert len(pairs) == len(texts) + 1 and all(value == text for value, text in pairs), (name, pairs)


def test_every_nan_has_the_same_hash(served):
    inputs = {name: ask(f"SELECT {value} AS v") for name, value in
              {"plain": "'NaN'::float8", "negated": "-('NaN'::float8)"}.items()}  # fmt: skip
    plain, negated = served.run("1", inputs=inputs)["inputs"].values()
    assert plain["sha256"] == negated["sha256"]


def test_values_may_span_many_records_of_tls(served):
    spec = ask("SELECT n, repeat(:word, n % 7) AS text FROM generate_series(1, 70) n", {"word": "é" * 30000})
    code = "[row['n'] for row in inputs['x'].rows() if row['text'] == 'é' * (row['n'] % 7 * 30000)]"
    assert served.result(code, inputs={"x": spec}) == list(range(1, 71))


def test_money_and_numeric_are_numbers_in_every_language(served):
    inputs = {
        "x": ask("""SELECT n::money AS paid, n::money::price AS price, n, ARRAY[n::money] AS list,
            date '2026-03-04' AS day FROM unnest(ARRAY[1036.50, -2.75]) n""")
    }
    code = """
        frame = inputs['x'].df()
        [''.join(dtype.kind for dtype in frame.dtypes), frame.describe().loc['max', 'paid'],
         repr(inputs['x'].rows()[1]['list'])]
    """
    assert served.result(code, inputs=inputs) == ["fffOM", 1036.5, "[Decimal('-2.75')]"]
    total = "SELECT sum(paid) + sum(price) AS n FROM x"
    assert served.result(total, language="sqlite", inputs=inputs) == [{"n": 2067.5}]
    assert (
        served.run('sed -n 2p "$INPUT_x" | cut -d, -f1', language="bash", inputs=inputs)["stdout"]
        == "1036.50\n"
    )


def test_types_in_other_languages(served):
    spec = ask("""SELECT *, true AS yes, timestamptz '2026-03-04 05:00+02' AS at, 'NaN'::float8 AS nan
        FROM (VALUES (9.000000000000000001, 2.50), (10.5, 10.00)) v(long, short)""")
    sql = "SELECT long, short, yes, time(at) AS at, nan FROM x WHERE long > 9 AND short > 2 ORDER BY long"
    rows = served.result(sql, language="sqlite", inputs={"x": spec})
    same = {"yes": 1, "at": "03:00:00", "nan": "NaN"}
    assert rows == [
        {"long": "9.000000000000000001", "short": 2.5} | same,
        {"long": "10.5", "short": 10} | same,
    ]
    printed = served.run('sed -n 2p "$INPUT_x"', language="bash", inputs={"x": spec})["stdout"]
    assert printed == "9.000000000000000001,2.50,true,2026-03-04 03:00:00+00,nan\n"


@pytest.mark.parametrize(
    ("expression", "params", "expected"),
    [
        (":a::text || ':a' || $$:a;$$ || $q$ $$:b $q$ /* :b /* ' */ ; */ -- :c\n", {"a": 1}, "1:a:a; $$:b "),
        ("E'\\':b'\n'\\':b' || '\\' || :a", {"a": "'; --"}, "':b':b\\'; --"),
        ("(SELECT (ARRAY[:a, 6, 7])[2:n] FROM (SELECT 2 AS n, 1 AS \":b\") t)", {"a": 5}, [6]),
        ("ARRAY[:a / 2, :b / 2, :c]::text[]", {"a": 5, "b": 5.0, "c": 2**70},
         ["2", "2.5000000000000000", str(2**70)]),
        ("date '2026-01-01' + $2 > $1", ["2026-01-02", 2], True),
        (":a::text[]", {"a": ['"\\', None, "NULL"]}, ['"\\', None, "NULL"]),
        (":a::jsonb ? 'k' AND :b", {"a": {"k": 1}, "b": True}, True),
    ],
)  # fmt: skip
def test_parameters(served, expression, params, expected):
    assert served.rows(ask(f"SELECT {expression} AS v; -- done", params)) == [{"v": expected}]


def test_parameters_must_fit(served):
    for params in [{}, {"a": 1, "b": 2}, {"a": "\0"}, 5]:
        served.refusal(ask("SELECT :a", params), "invalid_request")


def test_named_query(served):
    spec = {"source": "db", "query": "find"}
    assert served.rows(spec | {"params": {"ids": [1, 2]}}) == [{"name": "Ann"}, {"name": "Bo"}]
    assert served.rows(spec | {"params": {"ids": [1, 2], "name": "Bo"}}) == [{"name": "Bo"}]
    served.refusal(spec | {"query": "other"}, "denied")


@pytest.mark.parametrize(
    ("sql", "hidden", "absent"),
    [
        ("SELECT * FROM {}", "vault", "vaulx"),
        ("SELECT code FROM person, public.{} v", "Vault", "Vaulx"),
        ("SELECT 'é pay' AS é, {} FROM person", "pay", "pax"),
        ("SELECT count(*) FROM person p WHERE p.{} > 1", '"pay"', '"pax"'),
        ("SELECT 1 FROM person a JOIN person b USING ({})", "pay", "pax"),
        ("SELECT * FROM {}.x", "closed", "closex"),
    ],
)
def test_hidden_and_misspelt_names_get_one_answer(served, sql, hidden, absent):
    first, second = (served.refusal(ask(sql.format(name)), "invalid_sql") for name in (hidden, absent))
    assert hidden in first["detail"]
    assert first | {"id": None, "detail": first["detail"].replace(hidden, absent)} == second | {"id": None}
    assert 'person(id, name), sales."Order"(total).' in first["hint"]
    assert not re.search("vault|pay|code|closed", second["detail"] + second["hint"])


@pytest.mark.parametrize(
    ("sql", "named", "nearest"),
    [
        ("SELECT id, nmae FROM person WHERE id = :id", "nmae", "name, id."),
        ('SELECT o.totl FROM sales."Order" o, person WHERE id = :id', "o.totl", "total, "),
        ("SELECT :id FROM sales.Order", "sales.Order", 'sales."Order", person.'),
        ('SELECT :id FROM "per""son"', '"per""son"', "person, "),
    ],
)
def test_a_misspelt_name_is_repeated_with_the_nearest_visible_ones(served, sql, named, nearest):
    problem = served.refusal(ask(sql, {"id": 1}), "invalid_sql")
    assert problem["detail"].startswith(f"The SQL names {named}, ")
    assert problem["hint"].startswith(f"The nearest visible names are: {nearest}")


def test_a_star_over_hidden_columns_names_none_of_them(served):
    problem = served.refusal(ask("SELECT * FROM person"), "invalid_sql")
    assert "* won't do" in problem["hint"] and "pay" not in problem["detail"] + problem["hint"]


def test_discovery(served):
    (described,) = served.call("GET", "/v1/sources").json["sources"]
    assert described["dialect"] == "PostgreSQL"
    assert described["tables"] == [
        {"name": "person", "columns": [{"name": "id", "type": "integer"}, {"name": "name", "type": "text"}]},
        {"name": 'sales."Order"', "columns": [{"name": "total", "type": "numeric(8,2)"}]},
    ]
    report = sluis("check", "--policy", served.policy, env=served.env).stdout
    assert 'table sales."Order": total' in report and "query find" in report and PASSWORD not in report


def test_rows_come_whole_or_not_at_all(served):
    spec = ask("SELECT n, repeat('x', n % 50) FROM generate_series(1, 70000) n")
    assert served.result("sum(row['n'] for row in inputs['x'].rows())", inputs={"x": spec}) == 35000 * 70001
    late = served.refusal(ask("SELECT 1 / (5000 - n) FROM generate_series(1, 5000) n"), "invalid_sql")
    assert "division by zero" in late["detail"]
    served.refusal(ask("SELECT generate_series(1, 1e12), repeat('x', 9999)"), "input_too_large")
    assert (
        "One row" in served.refusal(ask("SELECT repeat('xxxxxxxxxx', 1800000)"), "input_too_large")["detail"]
    )


def test_a_connection_is_reused_with_nothing_left_on_it(served):
    draw = ask("SELECT backend() AS pid, random()")
    draws = []
    for _ in range(2):
        served.rows(ask("SELECT setseed(0.5)"))
        draws += served.rows(draw)
    assert draws[0]["pid"] == draws[1]["pid"] and draws[0]["random"] != draws[1]["random"]


def test_the_pool_is_bounded_and_a_hang_up_cancels(served, database):
    sleeps = {f"x{i}": ask("SELECT pg_sleep(60)") for i in range(6)}
    callers = [served.send("POST", "/v1/runs", {"code": "1", "inputs": sleeps}) for _ in range(2)]
    eventually(lambda: database.running() >= 6)
    assert database.running() <= 8
    for caller in callers:
        caller.close()
    eventually(lambda: database.running() == 0)
    assert served.rows(ask("SELECT 1 AS v")) == [{"v": 1}]


def test_a_restart_and_a_server_that_is_down_at_start(served, database, start_gateway):
    assert served.rows(ask("SELECT 1 AS v")) == [{"v": 1}]
    database.cluster.stop()
    try:
        narrow = source(tables={"person": ["id"]})
        late = start_gateway(plain_policy(sources={"db": DB, "narrow": narrow}), env={"DB_URL": database.url})
        late.refusal(ask("SELECT 1"), "source_failed")
        assert "unavailable" in late.call("GET", "/v1/sources").json["sources"][0]
    finally:
        database.cluster.start()
    for gateway in (served, late):
        assert gateway.rows(ask("SELECT 1 AS v")) == [{"v": 1}]
    assert "role" in late.refusal({"source": "narrow", "sql": "SELECT 1"}, "source_failed")["detail"]
    assert "REVOKE SELECT (name)" in late.log.read_text() and PASSWORD not in late.log.read_text()


def test_the_deadline_holds_in_a_statement_and_in_connecting(database, start_gateway):
    with socket.socket() as mute:
        mute.bind(("127.0.0.1", 0))
        env = {"DB_URL": database.url, "MUTE": f"postgresql://a@127.0.0.1:{mute.getsockname()[1]}/a"}
        sources = {"db": DB, "mute": source(url={"env": "MUTE"}, tables="*")}
        gateway = start_gateway(plain_policy(sources=sources, limits={"fetch_timeout_ms": 300}), env=env)
        mute.listen()
        gateway.refusal({"source": "mute", "sql": "SELECT 1"}, "source_timeout")
    gateway.refusal(ask("SELECT pg_sleep(60)"), "source_timeout")
    eventually(lambda: database.running() == 0)
