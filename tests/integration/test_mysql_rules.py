"""Rows and masks on MySQL, which the server enforces beneath every statement."""

import hmac

import pytest

from support.flow import MINT_KEY, flow_keys, mint
from support.gateway import Gateway, sluis
from support.mysql import Database, column, source, sql
from support.plain import plain_policy
from support.postgres import grants

SECRET = "pseudonym-secret-51c0e7d2"
# Overflows, and so fails the statement, if it runs on a row where the guess is right.
FAILS_IF = "exp(IF({}, 9999, 0)) > 0"
SCHEMA = """
    CREATE TABLE client(id int(5) zerofill PRIMARY KEY, debt decimal(8, 2), photo blob,
        phone text COMMENT 'Mobile');
    INSERT INTO client VALUES (7, 10.00, x'00ff', '555');
    CREATE TABLE sale(id int PRIMARY KEY, region varchar(9), email varchar(40) CHARSET latin1, total int,
        client int(5) zerofill, KEY (email), KEY (total),
        FOREIGN KEY (client) REFERENCES client(id)) COMMENT 'Orders';
    INSERT INTO sale VALUES (1, 'north', 'zoë@a.example', 1, 7), (2, 'north', NULL, 2, 7),
        (3, 'north', 'ann@a.example', 4, 7), (4, 'south', 'bob@b.example', 40, 7);
    CREATE VIEW all_sales AS SELECT * FROM sale; CREATE VIEW deeper AS SELECT email FROM all_sales;
    CREATE TABLE ticket(id int, team int); INSERT INTO ticket VALUES (1, 0), (2, 2), (3, 3);
    CREATE TABLE member(login text, region varchar(9)); INSERT INTO member VALUES ('ann', 'north');
    CREATE TABLE office(region varchar(9), city text);
    INSERT INTO office VALUES ('north', 'Oslo'), ('south', 'Rome');
    CREATE TABLE memo(id int PRIMARY KEY, n int); INSERT INTO memo VALUES (1, 1), (2, 9999);
    CREATE TABLE note(id int, sale int, is_open bool); INSERT INTO note VALUES (1, 5, 1), (2, 6, 0);
    CREATE VIEW open_note AS SELECT id, sale FROM note WHERE is_open;
    CREATE TABLE card(number text, tail text AS (right(number, 4)));
"""
RULES = {
    "rows": {
        "sale": "region = :region",
        "ticket": ":is_manager OR team IN (:teams)",
        "office": "region IN (SELECT region FROM member WHERE login = :login)",
        "memo": "exp(n) > 0 AND id = id * :one",
    },
    "masks": {
        "sale": {"email": "pseudonym", "client": "pseudonym"},
        "client": {"id": "pseudonym", "debt": "pseudonym", "photo": "pseudonym", "phone": "null"},
    },
    "pseudonym_secret": {"env": "PSEUDONYMS"},
}


def pseudonym(text):
    return hmac.new(SECRET.encode(), text.encode(), "sha256").hexdigest()[:32]


def gateway_for(database, folder, **settings):
    policy = plain_policy(keys=flow_keys(), sources={"db": source(**settings)})
    return Gateway(folder, policy, env={"DB_URL": database.url, "MINT_KEY": MINT_KEY, "PSEUDONYMS": SECRET})


def person(gateway, **attributes):
    return mint(gateway, subject="someone", attributes=attributes)["token"]


@pytest.fixture(scope="module")
def database(mysql):
    return Database(mysql, SCHEMA)


@pytest.fixture(scope="module")
def shop(database, tmp_path_factory):
    queries = {"turnover": {"sql": f"SELECT sum(total) AS n FROM {database.name}.sale"}}
    gateway = gateway_for(database, tmp_path_factory.mktemp("shop"), tables="*", queries=queries, **RULES)
    database.admin(grants(gateway.policy, gateway.env))
    with gateway:
        yield gateway


@pytest.fixture(scope="module")
def north(shop):
    return person(shop, region="north")


def test_each_person_has_their_own_rows(shop, north):
    for region, ids in (("south", [4]), ("north", [1, 2, 3]), ("NÖRTH", []), ("x' OR '1", [])):
        assert column(shop, "SELECT id FROM sale", key=person(shop, region=region)) == ids
    assert shop.rows({"source": "db", "query": "turnover"}, key=north) == [{"n": "7"}]
    assert column(shop, "SELECT city FROM office", key=person(shop, login="ann")) == ["Oslo"]


def test_a_rule_uses_an_index(mysql, tmp_path):
    database = Database(
        mysql,
        "CREATE TABLE event(id int PRIMARY KEY, team int, login varchar(9), KEY (team), KEY (login));"
        "INSERT INTO event WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 400)"
        "SELECT n, n, concat('u', n) FROM c;"
        "CREATE TABLE visit LIKE event; INSERT INTO visit SELECT * FROM event",
    )
    gateway = gateway_for(
        database, tmp_path, tables="*", rows={"event": "team = :team", "visit": "login IN (:logins)"}
    )
    database.admin(grants(gateway.policy, gateway.env))
    with gateway:
        key = person(gateway, team=7, logins=["u8", "U9", "u10"])
        assert column(gateway, "SELECT id FROM event UNION ALL SELECT id FROM visit", key=key) == [7, 8, 10]
        for name in ("event", "visit"):
            gateway.refusal(sql(f"SELECT id FROM {name}"), "denied", key=person(gateway))
        gateway.refusal(sql("SELECT * FROM `sluis$keys`"), "invalid_sql", key=key)
    home = database.admin(
        f"SELECT DISTINCT db FROM mysql.tables_priv WHERE user = '{database.name}' AND db <> user"
    )
    plan = database.admin(f"SET @sluis_0 = '7'; EXPLAIN FORMAT = TRADITIONAL SELECT * FROM {home}.event")
    assert "\tref\tteam\tteam" in plan, plan


def test_a_missing_attribute_denies_only_what_reads_the_table(shop, north):
    assert column(shop, "SELECT count(*) FROM sale", key=north) == [3]
    nobody = person(shop, login="x")
    shop.refusal(sql("SELECT id FROM sale"), "denied", key=nobody)
    assert column(shop, "SELECT sale FROM open_note", key=nobody) == [5]


def test_an_attribute_takes_the_type_of_its_place(shop):
    for is_manager, teams, ids in (
        (False, [2, "3"], [2, 3]),
        ("no", [], []),
        ("true", [], [1, 2, 3]),
        (False, 0, [1]),
    ):
        assert (
            column(shop, "SELECT id FROM ticket", key=person(shop, is_manager=is_manager, teams=teams)) == ids
        )
    for is_manager, teams in ((False, ["north"]), (False, "2x"), ("1x", [])):
        shop.refusal(
            sql("SELECT id FROM ticket"), "invalid_sql", key=person(shop, is_manager=is_manager, teams=teams)
        )


def test_pseudonyms_equal_the_other_engines(shop, north):
    assert column(shop, "SELECT email FROM sale", key=north) == [
        pseudonym("zoë@a.example"),
        None,
        pseudonym("ann@a.example"),
    ]
    expected = {"id": pseudonym("7"), "debt": pseudonym("10"), "photo": pseudonym("\\x00ff"), "phone": None}
    assert shop.rows(sql("SELECT * FROM client"), key=north) == [expected]
    assert column(shop, "SELECT count(*) FROM sale s JOIN client c ON c.id = s.client", key=north) == [3]
    assert column(shop, "SELECT id FROM sale WHERE email = 'ann@a.example'", key=north) == []


@pytest.mark.parametrize(
    "statement",
    [
        "SELECT count(*) FROM sale WHERE total > 0 AND {}",
        "SELECT count(*) FROM sale a JOIN sale b USING (total) WHERE {}",
        "SELECT total FROM sale GROUP BY total HAVING {}",
    ],
)
def test_a_condition_runs_only_on_ones_own_rows(shop, north, statement):
    assert column(shop, statement.format(FAILS_IF.format("total = 40")), key=north)
    shop.refusal(sql(statement.format(FAILS_IF.format("total = 4"))), "invalid_sql", key=north)


def test_a_condition_never_runs_on_what_a_view_leaves_out(shop, north):
    assert column(shop, "SELECT id FROM open_note WHERE " + FAILS_IF.format("sale = 6"), key=north) == [1]
    shop.refusal(
        sql("SELECT id FROM open_note WHERE " + FAILS_IF.format("sale = 5")), "invalid_sql", key=north
    )


def test_a_failing_rule_answers_no_guess(shop):
    key = person(shop, one=1)
    details = {
        shop.refusal(sql(f"SELECT n FROM memo WHERE id = {guess}"), "invalid_sql", key=key)["detail"]
        for guess in (1, 2, 3)
    }
    assert details == {"The statement failed with error 1690 (SQLSTATE 22003)."}


def test_no_statement_gets_around_a_rule(shop, database, north):
    home = database.admin(
        f"SELECT DISTINCT db FROM mysql.tables_priv WHERE user = '{database.name}' AND db <> user"
    )
    for statement in (
        "SELECT @sluis_0 := 'south', id FROM sale",
        "SELECT 'south' INTO @sluis_0",
        "SELECT * FROM all_sales",
        "SELECT * FROM deeper",
        f"SELECT * FROM {home}.`sluis$secret`",
        f"SELECT {home}.attribute_0()",
    ):
        shop.refusal(sql(statement), "invalid_sql", key=north)
    shadowed = "WITH member AS (SELECT 'ann' login, 'south' region) SELECT city FROM office"
    assert column(shop, shadowed, key=person(shop, login="ann")) == ["Oslo"]


@pytest.mark.parametrize(
    "change",
    [
        "GRANT SELECT ON sale TO USER_",
        "GRANT SELECT (email) ON deeper TO USER_",
        "CREATE OR REPLACE VIEW HOME.ticket AS SELECT * FROM ticket",
        "GRANT SELECT ON HOME.`sluis$secret` TO USER_",
    ],
)
def test_a_later_change_closes_the_source(shop, database, north, change):
    script = grants(shop.policy, shop.env)
    database.admin(change.replace("HOME", script.split("CREATE DATABASE ")[1].split()[0]))
    try:
        shop.refusal(sql("SELECT id FROM sale"), "source_failed", key=north)
    finally:
        database.admin(script)
    assert column(shop, "SELECT id FROM sale", key=north) == [1, 2, 3]


def test_the_catalog_tells_of_the_rules(shop, north):
    [described] = shop.call("GET", "/v1/sources", key=north).json["sources"]
    tables = {table["name"]: table for table in described["tables"]}
    assert not {"all_sales", "deeper"} & set(tables)
    assert (tables["sale"]["filtered"], tables["sale"]["description"]) == (
        True,
        "Orders",
    ) and "rows" not in tables["sale"]
    assert tables["sale"]["foreign_keys"] == [{"table": "client", "from": ["client"], "to": ["id"]}]
    assert tables["client"]["columns"][3].items() >= {"mask": "null", "description": "Mobile"}.items()


def test_other_rules_than_the_servers_are_refused(shop, database, tmp_path):
    other = gateway_for(database, tmp_path, tables="*", **RULES | {"rows": {"sale": "region <> :region"}})
    assert "aren't in force" in sluis("check", "--policy", other.policy, env=other.env).stderr


@pytest.mark.parametrize(
    ("settings", "fault"),
    [
        ({"tables": "*", "masks": {"card": {"number": "null"}}}, "generated from the masked number"),
        ({"tables": {"sale": "*", "deeper": "*"}, "masks": {"sale": {"email": "null"}}}, "deeper may show"),
        ({"tables": "*", "masks": {"sale": {"mail": "null"}}}, "no column sale.mail"),
    ],
)
def test_the_script_refuses_rules_that_would_leak(mysql, tmp_path, settings, fault):
    database = Database(mysql, SCHEMA)
    gateway = gateway_for(database, tmp_path, **settings)
    assert fault in database.attempt(grants(gateway.policy, gateway.env)).stderr


def test_an_attribute_beside_an_expression_keeps_its_type(mysql, tmp_path):
    numeric = ["level + 1 <= :x", ":x >= 1 + level", "level <= :x - 1", "level + 1 BETWEEN 0 AND :x"]
    numeric += ["(level + 1) IN (:x)", "coalesce(level, 0) < (:x + 0)", "1 + code <= :x", "level <= trim(:x)"]
    numeric += [
        "level < concat(:x)",
        "level BETWEEN -1 AND lower(trim(:x))",
        "NOT :x NOT BETWEEN level AND 0",
    ]
    textual = [
        "lower(name) = :x",
        "concat(coalesce(name, '')) = :x",
        "name = left(concat(:x, 'z'), 1)",
        "find_in_set(name, :x)",
        "name IN (SELECT name FROM t0 WHERE level BETWEEN -5 AND 5 AND name = :x GROUP BY name)",
        "name LIKE :x",
        "name = lower(:x)",
        ":x IN (name, 'z')",
    ]
    rows = {f"t{n}": rule for n, rule in enumerate(numeric + textual)}
    table = "CREATE TABLE {} AS SELECT -1 level, '-1' code, 'a' name UNION SELECT 5, '5', 'b';"
    database = Database(mysql, "".join(map(table.format, rows)))
    gateway = gateway_for(database, tmp_path, tables="*", rows=rows)
    database.admin(grants(gateway.policy, gateway.env))
    with gateway:
        zero, word = person(gateway, x=0), person(gateway, x="a")
        for name, rule in rows.items():
            statement = f"SELECT level FROM {name}"
            if rule in numeric:
                assert column(gateway, statement, key=zero) == [-1], rule
                gateway.refusal(sql(statement), "invalid_sql", key=word)
            else:
                assert column(gateway, statement, key=word) == [-1], rule
                assert column(gateway, statement, key=zero) == [], rule


def test_an_attribute_beside_a_date_or_a_time_must_be_one(mysql, tmp_path):
    cases = {
        "day >= :x": "2026-02-01",
        "day BETWEEN :x AND '2026-12-31'": "2026-02-28T10:00",
        "date(day) > concat(:x)": "2026-02-01 10:00:00.5",
        "day >= :x - INTERVAL 1 DAY": "2026-03-02",
        "hour >= :x": "9:30",
    }
    rows = {f"t{n}": rule for n, rule in enumerate(cases)}
    table = "CREATE TABLE {0}(id int, day date, hour time);"
    table += "INSERT INTO {0} VALUES (1, '2026-01-01', '08:00'), (2, '2026-03-01', '10:00');"
    database = Database(mysql, "".join(map(table.format, rows)))
    gateway = gateway_for(database, tmp_path, tables="*", rows=rows)
    database.admin(grants(gateway.policy, gateway.env))
    with gateway:
        misfits = [person(gateway, x=x) for x in ("north", "0000-00-00", "2026-02-30")]
        for name, rule in rows.items():
            assert column(gateway, f"SELECT id FROM {name}", key=person(gateway, x=cases[rule])) == [2], rule
            for key in misfits:
                gateway.refusal(sql(f"SELECT id FROM {name}"), "invalid_sql", key=key)


@pytest.mark.parametrize(
    "rule",
    [
        "coalesce(team, 0) = :x",
        "team = coalesce(:x, 1)",
        "(SELECT 0) = :x",
        "team = (:x)",
        "coalesce(team, 0) = concat(:x)",
        "(SELECT 0) = lower(:x)",
        "team = (concat(:x))",
        "team = abs(concat(:x))",
        "team = if(id > 0, concat(:x), 0)",
        "team = left('0', concat(:x))",
        "team + 0 = concat(:x, 'z')",
        "(id, team) = (1, concat(:x))",
        "team IN (SELECT concat(:x))",
        ":x IN ('a', 0)",
        "concat(:x, 'z')",
        "0 = concat(id) = :x",
        ":x = concat(id) IN (1)",
        "concat(id) LIKE 'a' = :x",
        "id BETWEEN 5 AND concat(id) = :x",
        "EXISTS (SELECT 1 FROM (SELECT 0 AS region) d WHERE region = :x)",
    ],
)
def test_an_attribute_of_no_plain_type_is_refused(database, tmp_path, rule):
    gateway = gateway_for(database, tmp_path, tables="*", rows={"ticket": rule})
    done = sluis("grants", "--policy", gateway.policy, "db", env=gateway.env)
    assert "a number or text" in done.stderr and not done.stdout


def test_the_script_refuses_text_beside_a_column_that_may_be_a_number(mysql, tmp_path):
    other = Database(mysql, "CREATE TABLE zone(name int)")
    database = Database(mysql, "CREATE TABLE ticket(id int, name text); CREATE TABLE coded(name int)")
    for rule in (
        "id = concat(:x, 'z')",
        ":x IN (name, id)",
        ":x BETWEEN name AND 5",
        "EXISTS (SELECT 1 FROM coded WHERE name = concat(:x))",
        f"EXISTS (SELECT 1 FROM {other.name} . zone WHERE name = :x)",
    ):
        gateway = gateway_for(database, tmp_path, tables="*", rows={"ticket": rule})
        assert "no one type is known for" in database.attempt(grants(gateway.policy, gateway.env)).stderr, (
            rule
        )


def test_no_order_of_rows_ranks_a_hidden_column(mysql, tmp_path):
    tables = {"seen": "*", "parted": ["id"], "keyed": ["id"], "tied": ["name"], "masked": "*"}
    results = []
    for pays in ((30, 10, 20), (10, 20, 30)):
        database = Database(
            mysql,
            "CREATE TABLE tied(pay int PRIMARY KEY, id int, name varchar(9));"
            "INSERT INTO tied VALUES ({}, 1, 'ab'), ({}, 2, 'AB'), ({}, 3, 'Ab');".format(*pays)
            + "CREATE VIEW seen AS SELECT id FROM tied;"
            "CREATE TABLE masked(pay int PRIMARY KEY, name varchar(9)) SELECT pay, name FROM tied;"
            "CREATE TABLE keyed(pay int, id int, PRIMARY KEY (pay, id)) SELECT pay, id FROM tied;"
            "CREATE TABLE parted(id int, pay int, PRIMARY KEY (id, pay)) PARTITION BY RANGE (pay)"
            "(PARTITION a VALUES LESS THAN (25), PARTITION b VALUES LESS THAN MAXVALUE);"
            "INSERT INTO parted SELECT id, pay FROM tied",
        )
        (folder := tmp_path / database.name).mkdir()
        gateway = gateway_for(database, folder, tables=tables, masks={"masked": {"pay": "null"}})
        database.admin(grants(gateway.policy, gateway.env))
        with gateway:
            results.append({name: gateway.rows(sql(f"SELECT * FROM {name}")) for name in tables})
    assert results[0] == results[1] and all(len(rows) == 3 for rows in results[0].values())
