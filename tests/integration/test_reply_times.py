"""A results-only run's true end shows nowhere: all that follows from it waits for the next fixed time.

A slow machine can only make things later, so these tests assert lower bounds and order.
"""

import json
import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import host, mcp
from support.flow import PEOPLE, flow_keys, mint, people_source
from support.gateway import GUEST_KEY, eventually, sluis
from support.operating import Operated
from support.plain import NAMED_SLEEPER
from support.state import state_at

FIRST_STEP_S = 0.25
# Work that lasts just past one step isn't answered before the next.
WORK_S, STEP_S = 1.05, 2
WORK = f"import os, time\ntime.sleep({WORK_S})\n"
RULE = {"max_bytes": 32, "bytes_per_day": 10**6}


def ask(source, sql=PEOPLE):
    return {"x": {"source": source, "sql": sql}}


@pytest.fixture
def start(tmp_path, upstream):
    """`hr` and `api` are results-only. `open` and `open_api` are the same, but ordinary."""
    started = []

    def start_with(*options, concurrency=24, cpus=1, pool=1):
        sources = {
            "hr": people_source(tmp_path / "hr.db", release=RULE),
            "open": people_source(tmp_path / "open.db"),
            "api": upstream.source({"rows": {"path": "/rows"}}, retries=0, release=RULE),
            "open_api": upstream.source({"rows": {"path": "/open"}}, retries=0),
        }
        settings = {"limits": {"concurrency": concurrency, "cpus": cpus}, "evaluator": {"pool": pool}}
        started.append(Operated(tmp_path, options, sources=sources, keys=flow_keys(), **settings))
        return started[-1].start()

    yield start_with
    for gateway in started:
        gateway.stop()


def timed(call, *arguments, **fields):
    began = time.monotonic()
    return call(*arguments, **fields), time.monotonic() - began


def outcome(reply):
    return reply.json.get("code") or reply.json["status"]


def spent(gateway):
    return int(state_at(gateway.state).ask("flow", "SELECT coalesce(sum(bytes), 0) FROM spending")[0][0])


def test_every_ending_of_the_code_waits_for_its_step(start):
    gateway = start()
    endings = [
        ("1", {}, "ok"),
        ("1 / 0", {}, "error"),
        ("os._exit(3)", {}, "error"),
        ("os.abort()", {}, "error"),
        ("os.write(3, b'\\xff' * 64)", {}, "error"),
        ("'a' * 99", {}, "withheld"),
        ("time.sleep(60)", {"timeout_ms": int(WORK_S * 1000)}, "timeout"),
        ("len(b'x' * (200 << 20))", {"memory_mb": 64}, "out_of_memory"),
    ]

    def end(ending):
        code, limits, _ = ending
        return timed(gateway.post_run, WORK + code, mint(gateway)["token"], inputs=ask("hr"), limits=limits)

    with ThreadPoolExecutor(len(endings)) as pool:
        for (code, _, status), (reply, seconds) in zip(endings, pool.map(end, endings), strict=True):
            assert outcome(reply) == status and seconds >= STEP_S, (code, seconds, reply.body)
    assert spent(gateway) == 8 * len(endings) + len("1")


@pytest.mark.parametrize(
    ("status", "limits", "true_code"),
    [(200, {}, "ok"), (500, {}, "source_failed"), (200, {"fetch_timeout_ms": 1020}, "source_timeout")],
)
def test_the_time_of_the_fetch_counts_too(start, upstream, status, limits, true_code):
    gateway = start()
    upstream.routes["/rows"] = lambda handler: (time.sleep(WORK_S), handler.reply([], status))
    inputs = {"x": {"source": "api", "endpoint": "rows"}}
    reply, seconds = timed(gateway.post_run, "1", inputs=inputs, limits=limits)
    assert outcome(reply) == ("ok" if true_code == "ok" else "source_failed") and seconds >= STEP_S
    assert gateway.audit()[-1]["status"] == true_code


@pytest.mark.native
def test_a_lost_evaluator_waits_for_its_step(start):
    gateway = start()
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(timed, gateway.post_run, NAMED_SLEEPER, inputs=ask("hr"))
        (job,) = eventually(lambda: host.named(gateway, "sleeper"))
        time.sleep(WORK_S)
        os.kill(int(host.status_of(job)["PPid"][0]), signal.SIGKILL)
    reply, seconds = asked.result()
    assert outcome(reply) == "error" and seconds >= STEP_S


def test_every_door_waits_and_says_nothing_before(start):
    gateway = start()
    body = {"code": WORK + "print('early'); 7", "inputs": ask("hr")}

    def events():
        accept = {"Accept": "text/event-stream"}
        reply = gateway.call("POST", "/v1/runs", body, mint(gateway)["token"], accept)
        return [each["result"] for each in mcp.events(reply.body.splitlines())]

    def tool(body=body):
        call = mcp.tool_call("execute_python", body, progressToken=1, **mcp.META)
        return mcp.post(gateway, call, mint(gateway)["token"]).body

    def command():
        place = ["--policy", gateway.policy, "--state", gateway.state]
        spec = json.dumps(ask("hr")["x"])
        return sluis("run", *place, "--input", f"x={spec}", "-", stdin=body["code"]).stdout

    with ThreadPoolExecutor() as pool:
        (streamed, called, printed), seconds = zip(*pool.map(timed, (events, tool, command)), strict=True)
    assert (streamed, printed) == ([7], "7\n") and min(seconds) >= STEP_S
    assert b'"results_only":true' in called and b"notifications/progress" not in called
    assert b"notifications/progress" in tool({"code": "7", "inputs": ask("open")})


def test_the_slot_the_budget_the_record_and_the_metrics_wait_too(start):
    gateway = start(concurrency=1)
    signs = {
        "next run of its key": lambda: gateway.run("1"),
        "run of another key": lambda: gateway.run("1", key=GUEST_KEY),
        "budget": lambda: spent(gateway) == len("1") + 8,
        "record": lambda: any(each.get("inputs") and each["status"] == "ok" for each in gateway.audit()),
        "running": lambda: gateway.metric("running") == 0,
        "runs": lambda: gateway.metric("runs_total", status="ok"),
        "fetches": lambda: gateway.metric("fetches_total", source="hr", outcome="ok"),
    }
    began = time.monotonic()

    def await_sign(name):
        eventually(lambda: signs[name]() or time.sleep(0.05))
        return time.monotonic() - began

    with ThreadPoolExecutor(len(signs) + 1) as pool:
        asked = pool.submit(gateway.run, WORK + "1", inputs=ask("hr"))
        eventually(lambda: spent(gateway))
        seconds = dict(zip(signs, pool.map(await_sign, signs), strict=True))
    assert asked.result()["result"] == 1 and min(seconds.values()) >= STEP_S, seconds


def test_the_metrics_hold_nothing_that_the_reply_withholds(start):
    # With one core, the endless query could take the turn that the quick one needs.
    gateway = start(cpus=2)
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"

    def shown_of(source):
        gateway.run("1", inputs=ask(source))
        inputs = {"quick": ask(source)["x"]} | ask(source, endless)
        gateway.post_run("1", inputs=inputs, limits={"fetch_timeout_ms": 1500})
        return [
            gateway.metric("stage_seconds_sum", stage="fetch") > 0,
            gateway.metric("stage_seconds_sum", stage="run") > 0,
            gateway.metric("fetched_bytes_total", source=source) > 0,
            gateway.metric("refusals_total", code="source_timeout") > 0,
            gateway.metric("fetches_total", source=source, outcome="ok") > 1,
        ]

    assert not any(shown_of("hr"))
    assert gateway.metric("fetches_total", source="hr", outcome="failed") == 2
    assert gateway.metric("refusals_total", code="source_failed") == 1
    assert gateway.metric("stage_seconds_count", stage="total") == 1
    assert all(shown_of("open"))


def test_the_pool_does_not_show_when_the_fetch_ends(start, upstream):
    # With no pool, the evaluator that proved the backend waits for a run, and none takes its place.
    gateway, ready_during_fetch = start(pool=0), []

    def look_and_fail(handler):
        ready_during_fetch.append(gateway.metric("pool_ready", template="usual"))
        handler.reply([], 500)

    upstream.routes |= dict.fromkeys(["/open", "/rows"], look_and_fail)
    for source in ("open_api", "api"):
        gateway.refusal({"source": source, "endpoint": "rows"}, "source_failed")
    assert ready_during_fetch == [1, 0]


def interrupt_after_the_true_end(gateway, interrupt):
    """Calls `interrupt` with the connection of a run that has ended, but isn't due. Gives the reply, and the
    seconds to it from the request and from the interruption."""
    for step_s in (4, 8, 16):
        code = NAMED_SLEEPER.replace("sleep(60)", f"sleep({step_s / 2}); 1")
        began = time.monotonic()
        connection = gateway.send("POST", "/v1/runs", {"code": code, "inputs": ask("hr")})
        eventually(lambda: host.named(gateway, "sleeper"))
        eventually(lambda: not host.named(gateway, "sleeper"))
        # On a slow machine too little of the step may be left. The next step is longer.
        if (interrupted := time.monotonic()) < began + step_s * 0.75:
            interrupt(connection)
            if time.monotonic() < began + step_s:
                reply = json.load(connection.getresponse())
                return reply, time.monotonic() - began, time.monotonic() - interrupted
        connection.getresponse().read()
    pytest.fail("no run ended well before its step")


def test_an_ordinary_run_that_starts_after_the_true_end_is_answered_first(start):
    gateway, later = start(), []
    reply, *_ = interrupt_after_the_true_end(gateway, lambda _: later.append(gateway.run("2", key=GUEST_KEY)))
    assert [record["id"] for record in gateway.audit()[-2:]] == [later[-1]["id"], reply["id"]]


def test_cancelling_does_not_tell_whether_the_run_has_ended(start):
    gateway = start()

    def stop_sending(connection):
        connection.sock.shutdown(socket.SHUT_WR)

    running = gateway.send("POST", "/v1/runs", {"code": NAMED_SLEEPER, "inputs": ask("hr")})
    eventually(lambda: host.named(gateway, "sleeper"))
    unfinished, seconds = timed(lambda: (stop_sending(running), json.load(running.getresponse()))[1])
    assert unfinished["code"] == "cancelled" and seconds >= FIRST_STEP_S and spent(gateway) == 8

    finished, _, seconds = interrupt_after_the_true_end(gateway, stop_sending)
    assert finished | {"id": None} == unfinished | {"id": None} and seconds >= FIRST_STEP_S
    assert (gateway.audit()[-1]["status"], gateway.audit()[-1]["result_sha256"]) == ("cancelled", None)


def test_a_drain_does_not_bring_the_reply_forward(start):
    gateway = start("--drain", "60")
    reply, seconds, _ = interrupt_after_the_true_end(gateway, lambda _: gateway.process.terminate())
    assert reply["result"] == 1 and seconds >= 4
    assert gateway.process.wait(30) == 0


def test_a_drain_that_runs_out_cancels_a_reply_that_is_not_due(start):
    gateway = start("--drain", "0")
    reply, _, seconds = interrupt_after_the_true_end(gateway, lambda _: gateway.process.terminate())
    assert reply["code"] == "cancelled" and seconds >= FIRST_STEP_S
    assert gateway.process.wait(30) == 0
