"""Every contact with a source is approved, paced, cached and recorded, and no source holds up another."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.flow import people_source
from support.gateway import GUEST_KEY, Gateway
from support.mcp import use_tool
from support.plain import plain_policy
from support.postgres import Database, source
from support.sessions import Session

ONE_A_MINUTE = {"requests": 1, "per_s": 60}
SCHEMA = """CREATE TABLE t(a int); INSERT INTO t VALUES (1); GRANT SELECT ON t TO ROLE_"""


@pytest.fixture
def database(cluster):
    return Database(cluster, SCHEMA)


def gateway_on(database, folder, **settings):
    return Gateway(
        folder, plain_policy(sources={"db": source(tables="*", **settings)}), {"DB_URL": database.url}
    )


def last_statement(database):
    """When each of the gateway's connections began its latest one."""
    return database.admin(
        f"SELECT pid, query_start FROM pg_stat_activity WHERE usename = '{database.name}' ORDER BY 1"
    )


def ask(gateway, sql="SELECT a FROM t", **fields):
    return gateway.post_run("None", inputs={"x": {"source": "db", "sql": sql}}, **fields).status


def sources_of(gateway):
    return {each["name"]: each for each in gateway.call("GET", "/v1/sources").json["sources"]}


def events(gateway, name):
    return [record for record in gateway.audit() if record["event"] == name]


def test_a_refusal_a_cached_answer_and_a_listing_past_the_rate_cost_the_database_nothing(database, tmp_path):
    with gateway_on(database, tmp_path, cache_ttl_s=600, rate_limit=ONE_A_MINUTE) as gateway:
        at_start = last_statement(database)
        assert ask(gateway) == 200
        after_fetch = last_statement(database)
        assert [ask(gateway), ask(gateway, "SELECT 2"), ask(gateway, "SELECT nope")] == [200, 429, 429]
        assert ask(gateway, key=GUEST_KEY) == 403
        assert "1 requests in 60 s" in sources_of(gateway)["db"]["unavailable"]
        assert at_start != after_fetch == last_statement(database)


def test_listings_share_one_contact_which_is_on_record(database, tmp_path):
    with gateway_on(database, tmp_path, rate_limit=ONE_A_MINUTE) as gateway:
        with ThreadPoolExecutor(8) as pool:
            listings = list(pool.map(lambda _: sources_of(gateway), range(8)))
        assert [[table["name"] for table in each["db"]["tables"]] for each in listings] == [["t"]] * 8
        assert [(each["key"], each["source"]) for each in events(gateway, "describe")] == [("analyst", "db")]


def test_listings_leave_a_sources_turns_to_runs(tmp_path):
    limited = people_source(tmp_path / "people.db", rate_limit={"requests": 3, "per_s": 600})
    with Gateway(tmp_path, plain_policy(sources={"db": limited})) as gateway:
        assert all(sources_of(gateway)["db"]["tables"] for _ in range(5))
        assert [ask(gateway, "SELECT 1") for _ in range(3)] == [200, 200, 429]


def test_inputs_whose_checks_were_paced_are_not_fetched_together(database, tmp_path):
    inputs = {
        f"x{n}": {"source": "db", "sql": "SELECT extract(epoch FROM now())::float8 AS at"} for n in range(3)
    }
    with gateway_on(database, tmp_path, rate_limit={"requests": 1, "per_s": 1}) as gateway:
        times = sorted(gateway.result("[inputs[name].rows()[0]['at'] for name in inputs]", inputs=inputs))
        assert times[-1] - times[0] > 1


def test_one_keys_short_timeout_does_not_spoil_the_listing_of_another(database, tmp_path):
    keys = {
        "analyst": {"secret": {"env": "ANALYST_KEY"}, "sources": "*"},
        "guest": {"secret": {"env": "GUEST_KEY"}, "sources": "*", "limits": {"fetch_timeout_ms": 1}},
    }
    policy = plain_policy(sources={"db": source(tables="*")}, keys=keys)
    with Gateway(tmp_path, policy, {"DB_URL": database.url}) as gateway:
        gateway.call("GET", "/v1/sources", key=GUEST_KEY)
        assert [table["name"] for table in sources_of(gateway)["db"]["tables"]] == ["t"]


def test_a_listing_that_fails_says_so_in_the_log(tmp_path):
    people = people_source(tmp_path / "people.db")
    with Gateway(tmp_path, plain_policy(sources={"db": people})) as gateway:
        (tmp_path / "people.db").unlink()
        assert "unavailable" in sources_of(gateway)["db"]
        assert [each["status"] for each in events(gateway, "describe")] == ["ok", "source_failed"]


def test_a_silent_database_holds_up_no_other_source(tmp_path):
    """It would hold a listing for the whole fetch_timeout_ms, which is past the client's patience."""
    with socket.create_server(("127.0.0.1", 0), backlog=50) as silent:
        sources = {"down": source(tables="*"), "up": people_source(tmp_path / "people.db")}
        policy = plain_policy(sources=sources, limits={"fetch_timeout_ms": 600_000})
        with Gateway(
            tmp_path, policy, {"DB_URL": f"postgresql://u:p@127.0.0.1:{silent.getsockname()[1]}/d"}
        ) as gateway:
            use_tool(gateway, "list_sources", source="up")
            assert [each["source"] for each in events(gateway, "describe")] == ["up"]
            listed = sources_of(gateway)
            assert listed["up"]["tables"] and "hasn't answered yet" in listed["down"]["unavailable"]


def test_a_new_file_is_listed_at_once(tmp_path):
    (tmp_path / "drop").mkdir()
    with Gateway(tmp_path, plain_policy(sources={"drop": {"type": "folder", "path": "drop"}})) as gateway:
        assert sources_of(gateway)["drop"]["files"] == []
        (tmp_path / "drop/a.csv").write_text("a\n")
        assert [file["path"] for file in sources_of(gateway)["drop"]["files"]] == ["a.csv"]


def test_each_download_and_each_refusal_has_one_record(tmp_path):
    def recorded(method, path, body=None, key=GUEST_KEY):
        before = len(gateway.audit())
        gateway.call(method, path, body, key)
        return [(each["event"], each["status"], each.get("route")) for each in gateway.audit()[before:]]

    with (
        Gateway(tmp_path, plain_policy(server={"e2b": True})) as gateway,
        Session(gateway, key=GUEST_KEY) as session,
    ):
        url = gateway.run("open('f', 'w').write('abc')", key=GUEST_KEY)["files"][0]["url"]
        assert recorded("GET", url) == [("download", "ok", None)]
        assert {name: gateway.audit()[-1][name] for name in ("path", "bytes")} == {"path": "f", "bytes": 3}
        assert recorded("GET", url + "x") == [("download", "not_found", None)]
        assert recorded("GET", url, key="wrong") == [("request", "unauthorized", "/v1/runs/*/files/**")]
        assert recorded("GET", "/v1/sessions/secret-by-mistake") == [
            ("request", "not_found", "/v1/sessions/*")
        ]
        assert recorded("GET", "/secret-by-mistake") == [("request", "not_found", None)]
        assert recorded("GET", "/metrics") == [("request", "denied", "/metrics")]
        assert recorded("POST", "/v1/tokens", {}) == [("mint", "denied", "/v1/tokens")]
        assert recorded("POST", "/v1/sessions", b"{") == [("request", "invalid_request", "/v1/sessions")]
        assert recorded("POST", "/v1/sessions", {"keep": 1}) == [("open_session", "invalid_request", None)]
        assert recorded("POST", "/v1/runs", {}) == [("run", "invalid_request", None)]
        assert recorded("POST", f"/sandboxes/{session.id}/timeout", {"timeout": 900}) == [
            ("set_ttl", "ok", None)
        ]
        assert [each[0] for each in recorded("POST", f"/sandboxes/{session.id}/pause", {})] == ["request"]
        listing = {"name": "list_sources", "arguments": {"source": "unheard-of"}}
        call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": listing}
        assert recorded("POST", "/mcp", call) == [("request", "denied", "list_sources")]
        assert (
            recorded("GET", "/v1/info") == recorded("GET", "/readyz") == recorded("GET", session.path) == []
        )
        assert "by-mistake" not in str(gateway.audit())
