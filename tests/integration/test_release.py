"""Results-only sources: the rule, the reply's shape and the budget."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.flow import MINT_KEY, PEOPLE, flow_keys, mint, people_source
from support.gateway import Gateway, eventually, sluis
from support.plain import plain_policy
from support.state import state_at

SUMMARY = {
    "type": "object",
    "properties": {
        "mean": {"type": ["number", "null"], "maximum": 50},
        "tags": {"type": "array", "maxItems": 2, "items": {"type": ["string", "null"], "enum": ["a", "b"]}},
    },
    "required": ["mean"],
}
RULES = {
    "any": {"max_bytes": 64},
    "short": {"max_bytes": 4},
    "summary": {"max_bytes": 64, "schema": SUMMARY},
    "counts": {"max_bytes": 64, "schema": {"type": "object", "additionalProperties": {"type": "integer"}}},
}


def ask(*sources):
    return {name: {"source": name, "sql": PEOPLE} for name in sources}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release")
    sources = {
        name: people_source(folder / name, release=rule | {"bytes_per_day": 10**6})
        for name, rule in RULES.items()
    }
    with Gateway(folder, plain_policy(sources=sources)) as running:
        yield running


@pytest.fixture
def budgeted(start_gateway, tmp_path, upstream):
    rule = {"max_bytes": 32, "bytes_per_day": 100}
    sources = {
        "hr": people_source(tmp_path / "hr.db", release=rule),
        "api": upstream.source({"rows": {"path": "/rows"}}, release=rule),
    }
    return start_gateway(plain_policy(sources=sources, keys=flow_keys()), env={"MINT_KEY": MINT_KEY})


def spent(gateway):
    return int(state_at(gateway.state).ask("flow", "SELECT coalesce(sum(bytes), 0) FROM spending")[0][0])


def test_the_reply_has_the_result_and_fixed_fields(guarded):
    code = (
        "rows = inputs['any'].rows(); print(rows); open('f', 'w').write('x'); sum(r['pay'] for r in rows) / 2"
    )
    run = guarded.run(code, inputs=ask("any"))
    assert run == {
        "id": run["id"],
        "status": "ok",
        "exit_code": None,
        "result": 20,
        "stdout": "",
        "stderr": "",
        "error": None,
        "truncated": dict.fromkeys(["stdout", "stderr", "result", "files"], False),
        "files": [],
        "inputs": {},
        "timing_ms": None,
        "results_only": True,
    }
    assert guarded.call("GET", f"/v1/runs/{run['id']}/files/f").status == 404
    (record,) = (each for each in guarded.audit() if each["id"] == run["id"])
    assert (record["output_bytes"], record["inputs"]["any"]["rows"]) == (2, 2)
    assert guarded.call("GET", "/v1/info").json["marked"]


@pytest.mark.parametrize(
    ("sources", "fits", "misfits"),
    [
        (["short"], ["ab", 1234, None], ["abc", 12345, False]),
        (["any", "short"], [1234], [12345]),
        (
            ["summary"],
            [{"mean": None}, {"mean": 50, "tags": ["b", "a"]}],
            [
                None,
                {},
                {"mean": 50.5},
                {"mean": 1, "more": 1},
                {"mean": 1, "tags": ["c"]},
                {"mean": 1, "tags": [None]},
                {"mean": 1, "tags": ["a"] * 3},
            ],
        ),
        (["counts", "summary"], [{"mean": 2}], [{"mean": 2.5}, {"other": 2}]),
    ],
)
def test_a_result_must_fit_the_rule_of_every_input(guarded, sources, fits, misfits):
    for value in fits:
        assert guarded.result(repr(value), inputs=ask(*sources)) == value
    withheld = [guarded.run(repr(value), "withheld", inputs=ask(*sources)) for value in misfits]
    assert {(run["result"], json.dumps(run["error"])) for run in withheld} == {
        (None, json.dumps(withheld[0]["error"]))
    }


@pytest.mark.parametrize(
    ("code", "status", "kind", "line"),
    [
        ("\n{}[inputs['any'].text()]", "error", "KeyError", 2),
        ("class Own(Exception): pass\nraise Own", "error", "Exception", 2),
        ("import os\nos.kill(os.getpid(), 9)", "error", "Exception", None),
        pytest.param("\n" * 1000 + "1 / 0", "error", "ZeroDivisionError", None, id="far line"),
        ("1 +", "error", "SyntaxError", 1),
        ("while True: pass", "timeout", "Timeout", 1),
    ],
)
def test_a_failure_gives_a_listed_name_and_a_line(guarded, code, status, kind, line):
    if status == "timeout":
        run = guarded.interrupted(code, line, inputs=ask("any"), limits={"timeout_ms": 500})
    else:
        run = guarded.run(code, status, inputs=ask("any"))
    assert (run["error"]["type"], run["error"]["line"], run["error"]["traceback"]) == (kind, line, "")
    assert "canary" not in json.dumps(run)


def test_the_command_line_gets_no_more(guarded, tmp_path):
    spec = json.dumps(ask("any")["any"])
    done = sluis(
        "run",
        "--policy",
        guarded.policy,
        "--state",
        guarded.state,
        "--input",
        f"x={spec}",
        "-",
        stdin="print(inputs['x'].text()); open('f', 'w'); 7.0",
        cwd=tmp_path,
    )
    assert (done.stdout, list(tmp_path.iterdir())) == ("7\n", [])


def test_each_outcome_pays_its_result_and_eight(budgeted):
    for code, inputs, cost in [
        ("'abc'", ask("hr") | {"again": ask("hr")["hr"]}, 13),
        ("1 / 0", ask("hr"), 8),
        ("'a' * 99", ask("hr"), 8),
        ("1", {"x": {"source": "hr", "sql": "SELECT json_extract('{}', name) FROM person"}}, 8),
        ("1", {"x": {"source": "hr", "sql": "SELECT absent"}}, 0),
    ]:
        before = spent(budgeted)
        budgeted.post_run(code, inputs=inputs)
        assert spent(budgeted) - before == cost, code


def test_tokens_share_a_budget_that_concurrent_requests_cannot_overspend(budgeted):
    tokens = [mint(budgeted)["token"] for _ in range(8)]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda key: budgeted.post_run("'x' * 30", key, inputs=ask("hr")), tokens))
    assert sorted(reply.status for reply in replies) == [200] * 2 + [429] * 6
    refused = next(reply for reply in replies if reply.status == 429)
    assert refused.json["code"] == "budget_spent" and 0 < int(refused.headers["Retry-After"]) <= 86401
    assert all(budgeted.call("GET", "/v1/info", key=key).json["marked"] for key in tokens)
    assert budgeted.result("1", inputs=ask("hr")) == 1

    state_at(budgeted.state).change("flow", "UPDATE spending SET day = day - 1")
    assert budgeted.result("1", key=tokens[0], inputs=ask("hr")) == 1


def test_a_kill_leaves_the_whole_reservation_spent(budgeted, upstream):
    upstream.routes["/rows"] = lambda handler: handler.rfile.read(1)
    waiting = budgeted.send(
        "POST", "/v1/runs", {"code": "1", "inputs": {"x": {"source": "api", "endpoint": "rows"}}}
    )
    eventually(lambda: upstream.requests)
    budgeted.kill()
    waiting.close()
    assert spent(budgeted) == 40


def test_it_never_overlaps_with_a_run_of_its_credential_but_others_go_on(budgeted, upstream):
    let_go = threading.Event()
    upstream.routes["/rows"] = lambda handler: (let_go.wait(30), handler.reply([]))
    with ThreadPoolExecutor(2) as pool:
        restricted = pool.submit(budgeted.run, "1", inputs={"x": {"source": "api", "endpoint": "rows"}})
        eventually(lambda: upstream.requests)
        same = pool.submit(budgeted.run, "2")
        other = budgeted.run("3", key=mint(budgeted)["token"])
        let_go.set()
    order = [record["id"] for record in budgeted.audit() if record["event"] == "run"]
    assert order[0] == other["id"] and set(order[1:]) == {restricted.result()["id"], same.result()["id"]}
