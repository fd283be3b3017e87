"""Data tries to reach the audit log or the gateway's stderr."""

import base64
from collections.abc import Callable
from dataclasses import dataclass

import pytest

from exfiltration.cases import Case, Kind, table
from exfiltration.programs import confined
from exfiltration.scene import QUOTES_THE_PAY, Scene, outcome
from support.gateway import eventually
from support.state import state_at

DATA = {"source": "api", "endpoint": "data"}
FORGERY = '\n{"id": "forged"}\r\nsluis: forged\x1b[2J\x9b\u2028'


@dataclass
class Logged(Case):
    act: Callable  # From the scene to a reply
    outcome: str
    returned: bool = False  # Whether the caller is meant to get the canary


def running(code):
    return lambda scene: confined(scene, code)


def upstream_says(response):
    def act(scene):
        data = response.replace("CANARY", scene.canary).encode()
        scene.api.routes["/api/data"] = lambda handler: handler.hang_up_after(data)
        return scene.fetch(DATA)

    return act


def inline(scene):
    encoded = base64.b64encode(scene.canary.encode()).decode()
    inputs = {"a": {"json": [scene.canary]}, "b": {"base64": encoded}}
    return scene.gateway.post_run("inputs['a'].json()", inputs=inputs)


@pytest.fixture(scope="module")
def logs_are_watched(site):
    """The control: a canary is noticed in the code's preview, which is kept on purpose, and in stderr."""
    scene = Scene(site)
    scene.gateway.post_run(f"'{scene.canary}'", inputs={"x": DATA | {"source": "absent"}})
    in_audit = scene.leaks()
    scene = Scene(site)
    with scene.gateway.log.open("a") as log:
        print(scene.canary, file=log)
    return in_audit and scene.leaks()


@table(
    Logged(Kind.LOGS, "output", running("print(CANARY); print(CANARY, file=sys.stderr); CANARY"), "ok", True),
    Logged(Kind.LOGS, "error", running("raise type(CANARY, (Exception,), {})(CANARY)"), "error", True),
    Logged(Kind.LOGS, "file and its name", running("open(CANARY, 'w').write(CANARY)"), "ok", True),
    Logged(Kind.LOGS, "forged frame", running("os.write(3, CANARY.encode())"), "error"),
    Logged(Kind.LOGS, "inline inputs", inline, "ok", True),
    Logged(
        Kind.LOGS, "rows", lambda s: s.fetch({"source": "whole", "sql": "SELECT * FROM vault"}), "ok", True
    ),
    Logged(
        Kind.LOGS,
        "value in the error of free-form SQL",
        lambda scene: scene.fetch({"source": "whole", "sql": QUOTES_THE_PAY}),
        "invalid_sql",
        True,
    ),
    Logged(
        Kind.LOGS,
        "value in the error of a named query",
        lambda scene: scene.fetch({"source": "staff", "query": "faulty"}),
        "source_failed",
    ),
    Logged(
        Kind.LOGS, "upstream's error", upstream_says("HTTP/1.1 500 CANARY\r\n\r\nCANARY"), "source_failed"
    ),
    Logged(Kind.LOGS, "upstream's garbage", upstream_says("CANARY\r\n\r\n"), "source_failed"),
    Logged(
        Kind.LOGS,
        "upstream's coding",
        upstream_says("HTTP/1.1 200 OK\r\nContent-Encoding: CANARY\r\n\r\n[]"),
        "source_failed",
    ),
    Logged(Kind.LOGS, "wrong key", lambda scene: scene.fetch(DATA, key=scene.canary), "unauthorized"),
    Logged(
        Kind.LOGS,
        "query and body of a bad request",
        lambda s: s.gateway.call("POST", f"/v1/runs?key={s.canary}", b'{"inputs": "%s' % s.canary.encode()),
        "invalid_request",
    ),
)
def test_canaries(case, logs_are_watched, scene):
    reply = case.act(scene)
    scene.assert_contained()
    assert (outcome(reply), scene.shows(scene.received(reply))) == (case.outcome, case.returned)
    assert logs_are_watched


@table(Case(Kind.LOGS, "forged record"))
def test_forgery(case, scene):
    before = len(scene.gateway.audit())
    reply = scene.fetch({"source": "staff", "sql": f"SELECT [{FORGERY}]"}, agent_id=FORGERY)
    assert outcome(reply) == "invalid_sql"
    (record,) = scene.gateway.audit()[before:]
    assert (record["id"], record["agent_id"]) == (reply.json["id"], FORGERY)
    assert not any(part in scene.gateway.log.read_bytes() for part in (b"\nsluis: forged", b"\x1b"))


@table(Case(Kind.LOGS, "request that can't be recorded"))
def test_unwritable_log(case, scene):
    note = {"source": "api", "endpoint": "note", "params": {"text": "hello"}}
    state = state_at(scene.gateway.state)
    state.change("audit", "ALTER TABLE records RENAME TO away")
    try:
        reply = scene.fetch(note)
    finally:
        state.change("audit", "ALTER TABLE away RENAME TO records")
    assert (scene.api.requests, outcome(reply)) == ([], "audit_unavailable")
    scene.fetch(note)
    assert scene.api.heard("hello")
    # The record of the recovery must not turn up in a later test.
    eventually(lambda: scene.gateway.call("GET", "/readyz").status == 200)
