"""Marks and tokens: where a credential may still send requests once it has read confidential data."""

import json
import sqlite3
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from support.flow import MINT_KEY, PEOPLE, flow_keys, mint, people_source
from support.gateway import GUEST_KEY, KEY, eventually, sluis
from support.plain import plain_policy
from support.state import sqlite_only, state_at

HR = {"source": "hr", "sql": PEOPLE}
SEARCH = {"source": "web", "endpoint": "search", "params": {"q": "x"}}
RATES = {"source": "web", "endpoint": "rates"}
NOTES = {"source": "crm", "endpoint": "notes"}


@pytest.fixture
def start(start_gateway, upstream, tmp_path):
    for path in ("/search", "/rates", "/crm/notes", "/crm/share"):
        upstream.serve(path, [])
    web = {
        "search": {"path": "/search", "params": {"q": {"type": "string"}}},
        "rates": {"path": "/rates", "may_receive_confidential": True},
    }
    crm = {"notes": {"path": "/notes"}, "share": {"path": "/share", "may_receive_confidential": False}}
    sources = {
        "hr": people_source(tmp_path / "hr.db", confidential=True),
        "open": people_source(tmp_path / "open.db"),
        "web": upstream.source(web),
        "crm": upstream.source(crm, confidential=True, base_url=upstream.url + "/crm"),
    }
    return lambda env=None, **more: start_gateway(
        plain_policy(**{"sources": sources, "keys": flow_keys()} | more),
        env={"MINT_KEY": MINT_KEY} | (env or {}),
    )


def is_marked(gateway, key=KEY):
    return gateway.call("GET", "/v1/info", key=key).json["marked"]


def test_a_mark_closes_what_may_not_receive_and_nothing_else(start, upstream):
    gateway = start()
    marking = gateway.run("None", inputs={"a": HR, "b": SEARCH})
    problem = gateway.refusal(SEARCH, "flow_denied")
    assert (problem["status"], problem["input"]) == (403, "x") and marking["id"] in problem["detail"]
    gateway.refusal({"source": "crm", "endpoint": "share"}, "flow_denied")
    assert gateway.post_run("None", inputs={"a": RATES, "b": SEARCH}).json["input"] == "b"
    for allowed in (RATES, NOTES, HR, HR | {"source": "open"}):
        gateway.rows(allowed)
    assert [request.target for request in upstream.requests] == ["/search?q=x", "/rates", "/crm/notes"]
    (denied, *_) = (record for record in gateway.audit() if record["status"] == "flow_denied")
    assert denied["inputs"]["1"]["decision"] == "refused"


def test_a_marked_credential_is_not_redirected_out_of_a_cleared_endpoint(start, upstream):
    gateway = start()
    upstream.serve("/rates", b"", 302, {"Location": "/search?q=on"})
    gateway.run("None", inputs={"a": HR, "b": RATES})
    gateway.refusal(RATES, "flow_denied")
    assert [request.target for request in upstream.requests] == ["/rates", "/search?q=on", "/rates"]


def test_the_mark_is_set_before_the_fetch_and_only_on_admission(start, upstream):
    gateway = start()
    gateway.refusal(HR | {"sql": "SELECT nothing"}, "invalid_sql")
    assert gateway.post_run("None", inputs={"a": HR, "b": {"source": "absent", "sql": PEOPLE}}).status == 403
    assert not is_marked(gateway)
    upstream.routes["/crm/notes"] = lambda handler: handler.reply(is_marked(gateway))
    assert gateway.result("inputs['x'].json()", inputs={"x": NOTES}) is True


def test_a_request_that_waited_in_the_queue_is_refused_too(start, upstream):
    gateway = start(limits={"concurrency": 1, "queue": 2})
    let_go = threading.Event()
    upstream.routes["/rates"] = lambda handler: (let_go.wait(30), handler.reply([]))
    with ThreadPoolExecutor(4) as pool:
        pool.submit(gateway.rows, RATES)
        eventually(lambda: upstream.requests)
        waiting = [pool.submit(gateway.post_run, "None", inputs={"a": HR, "b": SEARCH}) for _ in range(3)]
        # Once one finds the queue full, the other two have passed the check that comes before it.
        eventually(lambda: any(each.done() for each in waiting))
        let_go.set()
    assert sorted(each.result().status for each in waiting) == [200, 403, 429]
    assert [request.target for request in upstream.requests] == ["/rates", "/search?q=x"]


def test_a_mark_follows_the_name_through_a_kill_a_new_secret_and_another_door(start):
    gateway = start()
    gateway.rows(HR)
    gateway.kill()
    secret = "a-new-secret-0123456789"
    gateway = start(env={"ANALYST_KEY": secret})
    gateway.refusal(SEARCH, "flow_denied", key=secret)
    command = [
        "run",
        "--policy",
        gateway.policy,
        "--state",
        gateway.state,
        "--json",
        "--input",
        f"x={json.dumps(SEARCH)}",
        "-",
    ]
    assert json.loads(sluis(*command, "--key", "analyst").stdout)["code"] == "flow_denied"
    assert json.loads(sluis(*command, "--key", "orchestrator").stdout)["code"] == "denied"
    assert sluis(*command).returncode == 0


def test_unmark_is_audited_and_what_was_read_marks_again(start, upstream):
    gateway = start()
    run = gateway.run("open('copy', 'w').write(inputs['x'].text())", inputs={"x": HR})
    unmark = ["unmark", "--state", gateway.state]
    assert "Cleared" in sluis(*unmark, "analyst").stdout
    record = gateway.audit()[-1]
    assert (record["event"], record["key"], record["marked_by"]) == ("unmark", "analyst", run["id"])
    gateway.rows(SEARCH)
    assert "nothing changed" in sluis(*unmark, "analyst").stdout
    assert sluis(*unmark, "--policy", gateway.policy, "anylist").returncode == 2

    assert gateway.call("GET", run["files"][0]["url"]).status == 200
    assert is_marked(gateway)
    upstream.routes["/crm/notes"] = lambda handler: handler.reply(sluis(*unmark, "analyst").stdout)
    assert "Cleared" in gateway.result("inputs['x'].json()", inputs={"x": NOTES})
    assert is_marked(gateway)


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda state: state_at(state).change("flow", "DROP TABLE marks"), id="fault"),
        pytest.param(lambda state: (state / "flow.db").unlink(), id="deleted", marks=sqlite_only),
    ],
)
def test_without_its_ledger_the_gateway_fetches_nothing(start, upstream, damage):
    gateway = start()
    gateway.rows(SEARCH)
    damage(gateway.state)
    for ask in (SEARCH, NOTES):
        assert str(gateway.state) not in json.dumps(gateway.refusal(ask, "audit_unavailable"))
    assert len(upstream.requests) == 1 and "record of marks" in gateway.log.read_text()
    runs = [record["status"] for record in gateway.audit() if record["event"] == "run"]
    assert runs == ["ok", "audit_unavailable", "audit_unavailable"]


@sqlite_only
def test_a_probe_from_before_a_failure_proves_no_recovery(start, tmp_path):
    def recoveries():
        return sum(record["event"] == "state_recovered" for record in gateway.audit())

    gateway = start()
    ledger, aside = gateway.state / "flow.db", tmp_path / "flow.db"
    # The lock holds the housekeeping up in its sweeps, after a probe that passed.
    with closing(sqlite3.connect(gateway.state / "sessions.db", isolation_level=None)) as sessions:
        sessions.execute("BEGIN IMMEDIATE")
        time.sleep(1.5)
        ledger.rename(aside)
        gateway.refusal(NOTES, "audit_unavailable")
    # The refusal logs the cause, and then the next probe does.
    eventually(lambda: gateway.log.read_text().count("record of marks") == 2)
    assert (recoveries(), gateway.call("GET", "/readyz").status) == (0, 503)
    aside.rename(ledger)
    eventually(lambda: gateway.call("GET", "/readyz").status == 200)
    assert recoveries() == 1


def test_each_token_has_its_own_mark_and_files(start):
    gateway = start()
    first, second = mint(gateway), mint(gateway)
    run = gateway.run("open('f', 'w').close()", inputs={"x": HR}, key=first["token"])
    gateway.kill()
    gateway.start()
    gateway.refusal(SEARCH, "flow_denied", key=first["token"])
    gateway.rows(SEARCH, key=second["token"])
    url = gateway.run("open('f', 'w').close()", key=first["token"])["files"][0]["url"]
    assert [gateway.call("GET", url, key=each["token"]).status for each in (first, second)] == [200, 404]
    (record,) = (record for record in gateway.audit() if record["id"] == run["id"])
    assert (record["key"], record["token"]) == ("orchestrator", first["id"])
    assert first["token"].encode() not in state_at(gateway.state).stored()


def test_a_token_is_never_wider_than_its_key(start):
    gateway = start(keys=flow_keys(minted=["hr", "web"]))
    assert gateway.call("POST", "/v1/tokens", {"sources": ["crm"]}, MINT_KEY).json["code"] == "denied"
    narrow, wide = mint(gateway, sources=["web"]), mint(gateway)
    assert (narrow["sources"], wide["sources"]) == (["web"], ["hr", "web"])
    gateway.refusal(HR, "denied", key=narrow["token"])
    gateway.stop()
    gateway = start(keys=flow_keys(minted=["web", "crm"]))
    assert [
        source["name"] for source in gateway.call("GET", "/v1/sources", key=wide["token"]).json["sources"]
    ] == ["web"]


def test_minting_and_running_exclude_each_other(start):
    gateway = start()
    token = mint(gateway)
    for path in ("/v1/sources", "/v1/info", "/v1/runs/a/files/b"):
        assert gateway.call("GET", path, key=MINT_KEY).status == 403
    assert gateway.post_run("1", key=MINT_KEY).status == 403
    for key in (KEY, GUEST_KEY, token["token"]):
        assert gateway.call("POST", "/v1/tokens", {}, key).status == 403
        assert gateway.call("DELETE", f"/v1/tokens/{token['id']}", key=key).status == 403
    assert [r["status"] for r in gateway.audit() if r["event"] == "mint"] == [
        "ok",
        "denied",
        "denied",
        "denied",
    ]
    for body in (
        {"ttl_s": 0},
        {"ttl_s": 1.5},
        {"ttl_s": 10**9},
        {"sources": "hr"},
        {"sources": None},
        {"sources": [1]},
        {"ttl": 5},
        [],
    ):
        assert gateway.call("POST", "/v1/tokens", body, MINT_KEY).status == 400


def test_a_token_ends_by_revocation_by_time_or_with_its_keys_secret(start):
    gateway = start()
    revoked, brief, kept = mint(gateway), mint(gateway, ttl_s=1), mint(gateway)
    assert [gateway.call("DELETE", f"/v1/tokens/{revoked['id']}", key=MINT_KEY).status for _ in range(2)] == [
        204,
        404,
    ]
    assert gateway.post_run("1", key=revoked["token"]).status == 401
    eventually(lambda: gateway.call("GET", "/v1/info", key=brief["token"]).status == 401)
    assert gateway.result("1", key=kept["token"]) == 1
    gateway.stop()
    assert start(env={"MINT_KEY": "another-secret-0123456789"}).post_run("1", key=kept["token"]).status == 401


def test_revoking_a_marked_token_does_not_free_a_request_that_it_had_begun(start, upstream):
    gateway = start()
    token = mint(gateway)
    gateway.rows(HR, key=token["token"])
    body = json.dumps({"code": "None", "inputs": {"x": SEARCH}}).encode()
    headers = {"Content-Length": str(len(body)), "Expect": "100-continue"}
    begun = gateway.send("POST", "/v1/runs", b"", token["token"], headers)
    assert begun.sock.recv(100).startswith(b"HTTP/1.1 100")
    assert gateway.call("DELETE", f"/v1/tokens/{token['id']}", key=MINT_KEY).status == 204
    begun.send(body)
    assert begun.getresponse().status == 401 and upstream.requests == []


def test_callers_and_the_operator_are_told_the_rules(start):
    gateway = start()
    sources = {source["name"]: source for source in gateway.call("GET", "/v1/sources").json["sources"]}
    assert [name for name, source in sources.items() if source.get("confidential")] == ["hr", "crm"]
    assert [each.get("may_receive_confidential") for each in sources["web"]["endpoints"]] == [None, True]
    report = sluis("check", "--policy", gateway.policy, env=gateway.env).stdout
    assert "hr (confidential) -> the caller, and from there web.rates, crm.notes\n" in report
    assert "open -> the caller, and from there web.search, web.rates, crm.notes, crm.share\n" in report
    assert "warning: what it reads from open can be sent in the parameters of web.search." in report
    assert "reads from hr" not in report and "key orchestrator (only mints tokens)" in report


def test_check_warns_of_a_cleared_free_parameter_and_of_a_laxer_twin(tmp_path):
    hr = people_source(tmp_path / "hr.db", confidential=True, tables={"person": ["pay"]})
    endpoints = {"search": {"path": "/", "params": {"q": {"type": "string"}}}}
    web = {
        "type": "http",
        "base_url": "https://a.example",
        "endpoints": endpoints,
        "may_receive_confidential": True,
    }
    sources = {"hr": hr, "copy": hr | {"confidential": False, "tables": {"person": ["name"]}}, "web": web}
    sources["pay"] = web | {"base_url": "https://a.example/pay", "confidential": True, "endpoints": {}}
    (tmp_path / "policy.json").write_text(json.dumps({"version": 1, "sources": sources}))
    checked = sluis("check", "--policy", tmp_path / "policy.json")
    assert "reads from hr can be sent in the parameters of web.search. Keep may_receive" in checked.stdout
    assert "copy shares its database with hr, but isn't confidential" in checked.stdout
    assert "web shares its URLs with pay" in checked.stdout
    assert checked.returncode == 0 and checked.stdout.endswith("Warnings above: 5.\n")
