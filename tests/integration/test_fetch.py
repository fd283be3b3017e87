"""Code asks the gateway for more data while it runs."""

import json
import re
import threading
import time
from contextlib import closing
from textwrap import dedent

import pytest

from support import mcp
from support.fetching import PREAMBLE, echo, fetching_gateway
from support.flow import PEOPLE, mint
from support.gateway import KEY, eventually, sluis
from support.sessions import Session

ALL = ["crm", "cached", "shop", "hr"]
FORGE = """
import os, struct, time
def forge(payload, kind=8):
    os.write(3, struct.pack("<III", kind, len(payload) + 4, 1) + payload)
"""
# SIGSTOP can discard a repeating timer's signal, which ends that timer. So each fires once.
WAKE = """
import ctypes, signal, struct
def wake_often(from_ms):
    libc, timer = ctypes.CDLL(None), ctypes.c_void_p()
    for ms in range(from_ms, from_ms + 600, 30):
        libc.timer_create(1, struct.pack("qii48x", 0, signal.SIGCONT, 0), ctypes.byref(timer))
        libc.timer_settime(timer, 0, struct.pack("4q", 0, 0, ms // 1000, ms % 1000 * 10**6), None)
"""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with fetching_gateway(tmp_path_factory.mktemp("fetch"), fetches=1100, input_mb=8) as running:
        yield running


@pytest.fixture
def api(site):
    site[1].requests.clear()
    return site[1]


@pytest.fixture
def gateway(site):
    return site[0]


@pytest.fixture
def run(gateway):
    def run(code, status="ok", **fields):
        fields = {"may_fetch": ALL, "key": mint(gateway)["token"]} | fields
        return gateway.run(PREAMBLE + dedent(code), status, **fields)

    return run


def records_of(gateway, reply):
    return [record for record in gateway.audit() if record.get("run_id") == reply["id"]]


def test_a_list_keeps_its_order_and_each_failure_its_place(run, gateway):
    reply = run("""
        people = fetch({"source": "shop", "sql": "SELECT * FROM person"}).df()
        asks = [crm(n=pay) for pay in people.pay.to_numpy()]
        asks += [crm("absent"), crm(x=1), {"text": "a"}, crm(n=1j)]
        [getattr(each, "code", None) or each.json()["target"] for each in fetch(asks, errors="return")]""")
    assert reply["result"] == ["/echo?n=10", "/echo?n=30", "source_failed", *["invalid_request"] * 3]
    assert (reply["fetched"]["count"], reply["fetched"]["failed"]) == (3, 3)
    query, listed = records_of(gateway, reply)
    assert (query["status"], query["inputs"]["1"]["sql"], query["inputs"]["1"]["rows"]) == ("ok", PEOPLE, 2)
    assert [each.get("error") for each in listed["inputs"].values()][1:4] == [None, *reply["result"][2:4]]
    assert listed["inputs"]["2"]["params"] == {"n": 30}
    assert sluis("audit", "verify", "--state", gateway.state).returncode == 0


def test_the_first_failure_is_raised_and_a_refusal_fetches_nothing(run, api):
    error = run("fetch([crm(), crm('unlisted')])", "error")["error"]
    assert (error["type"], error["line"]) == ("FetchError", PREAMBLE.count("\n") + 1)
    assert re.match(r"denied: .*unlisted.*item 1 of the list", error["message"]) and error["hint"]
    assert api.requests == []
    assert "source_failed" in run("fetch([crm(), crm('absent'), crm()])", "error")["error"]["message"]
    assert "404" in run("fetch(crm('absent'), errors='return').json()", "error")["error"]["message"]


def test_a_list_goes_side_by_side(run, api):
    everyone = threading.Barrier(8, timeout=30)
    api.routes["/slow"] = lambda handler: (everyone.wait(), echo(handler))
    assert run("codes(*[crm('slow')] * 16)")["result"] == ["ok"] * 16


def test_the_limit_counts_every_ask_of_a_run(run, api):
    reply = run("""
        found = codes(*[{"source": "cached", "endpoint": "echo"}] * 1102)
        [found.count("ok"), found[-2:], fetch([]), codes(crm())]""")
    assert reply["result"] == [1100, ["denied"] * 2, [], ["denied"]]
    assert len(api.requests) <= 8


def test_bytes_count_towards_input_mb_and_not_towards_memory(run, api):
    api.serve("/big", bytes(3 << 20), headers={"Content-Type": "application/octet-stream"})
    code = "[codes(crm('big')), codes(crm('big')), codes(crm()), len(fetch(crm(q='a')).bytes())]"
    reply = run(code, inputs={"x": {"source": "crm", "endpoint": "big"}})
    assert reply["result"][:3] == [["ok"], ["input_too_large"], ["ok"]]
    assert run("[len(each.bytes()) for each in fetch([crm('big')] * 2)]")["result"] == [3 << 20] * 2


def test_time_counts_towards_the_fetch_and_not_the_code(run, api):
    delays = iter([1.2, 1.2, 4])
    api.routes["/slow"] = lambda handler: (time.sleep(next(delays)), echo(handler))
    limits = {"timeout_ms": 2000, "fetch_timeout_ms": 6000}
    reply = run("[codes(crm('slow'))[0] for _ in range(4)]", limits=limits)
    assert reply["result"] == ["ok", "ok", "source_timeout", "source_timeout"]
    assert (reply["timing_ms"]["fetch"], len(api.requests)) == (6000, 3)


def test_a_persons_filters_hold(run, gateway):
    key = mint(gateway, subject="u1", attributes={"region": "north"})["token"]
    reply = run("[fetch(crm('mine')).json()['target'], codes(crm('mine', region='south'))]", key=key)
    assert reply["result"] == ["/echo/mine?region=north", ["invalid_request"]]
    assert {record["subject"] for record in records_of(gateway, reply)} == {"u1"}


def test_the_mark_and_the_record_come_first(run, gateway, api):
    key, seen = mint(gateway)["token"], []

    def look(handler):
        seen.append(
            gateway.post_run("1", key, inputs={"x": {"source": "crm", "endpoint": "echo"}}).json["code"]
        )
        seen.extend(record["event"] for record in gateway.audit() if record["status"] == "started")
        echo(handler)

    api.routes["/slow"] = look
    reply = run("[codes(HR, crm('slow')), codes(crm('cleared', q='told'), crm())]", key=key)
    assert reply["result"] == [["ok", "ok"], ["ok", "flow_denied"]]
    assert seen == ["flow_denied", "run", "fetch"]
    before, after = map(json.dumps, records_of(gateway, reply))
    assert "FROM person" in before and "told" not in after


def test_sql_that_does_not_compile_marks_nothing(run):
    assert run("codes(HR | {'sql': 'SELECT nothing'}) + codes(crm())")["result"] == ["invalid_sql", "ok"]


@pytest.mark.parametrize(
    "fields, status, words",
    [
        ({"may_fetch": "crm"}, 400, "may_fetch must be"),
        ({"may_fetch": ["crm"], "language": "bash"}, 400, "Only Python"),
        ({"may_fetch": ["nothing"]}, 403, "no source named"),
        ({"may_fetch": ["payroll"]}, 403, "results-only"),
        ({"may_fetch": ["crm"], "inputs": {"x": {"source": "payroll", "sql": PEOPLE}}}, 403, "results-only"),
    ],
)
def test_a_request_that_cannot_fetch_is_refused(gateway, fields, status, words):
    reply = gateway.post_run("1", **fields)
    assert reply.status == status and words in reply.json["detail"]


def test_every_process_stands_still(run, api):
    api.routes["/slow"] = lambda handler: (time.sleep(0.6), echo(handler))
    reply = run("""
        import os, subprocess, sys
        spin = "import time\\nwhile True: time.sleep(0.005); print(time.monotonic(), flush=True)"
        child = subprocess.Popen([sys.executable, "-c", spin], stdout=subprocess.PIPE, start_new_session=True)
        ticks = [float(child.stdout.readline())]
        fetch(crm("slow"))
        import time
        now = time.monotonic()
        while ticks[-1] < now:
            ticks.append(float(child.stdout.readline()))
        child.kill()
        max(b - a for a, b in zip(ticks, ticks[1:]))""")
    assert reply["result"] >= 0.6


def test_code_that_wakes_itself_gets_no_data(run, api):
    api.routes["/slow"] = lambda handler: (time.sleep(3), echo(handler))
    code = """
        import threading
        def spin():
            while True:
                pass
        threading.Thread(target=spin, daemon=True).start()
        wake_often(500)
        print(fetch(crm("slow")).text())"""
    reply = run(WAKE + dedent(code), "error")
    assert "stay stopped" in reply["error"]["message"] and reply["stdout"] == ""


def test_threads_get_their_own_answers_and_children_an_error(run):
    reply = run("""
        import multiprocessing
        from concurrent.futures import ThreadPoolExecutor
        def one(n):
            return fetch(crm(n=n)).json()["target"]
        with ThreadPoolExecutor(6) as threads, multiprocessing.get_context("fork").Pool(2) as children:
            failure = children.apply_async(one, [1])
            found = list(threads.map(one, range(30)))
            try:
                failure.get()
            except FetchError as error:
                result = [found, error.code, error.detail]""")
    assert reply["result"][:2] == [[f"/echo?n={n}" for n in range(30)], "denied"]
    assert "first process" in reply["result"][2]


@pytest.mark.parametrize(
    "forgery",
    [
        "forge(b'{')",
        """forge(b'{"errors":"raise","asks":[]}')""",
        """forge(b'{"errors":"raise","asks":[%s1]}' % (b"1," * 1000))""",
        "forge(b'', 9)",
        "forge(b'', 10)",
        "os.write(3, struct.pack('<II', 8, 1 << 30))",
    ],
)
def test_forged_asks(run, forgery):
    assert run(f"{FORGE}{forgery}\ntime.sleep(20)", "error")["error"]["type"] == "ProtocolError"
    assert run("codes(crm())")["result"] == ["ok"]


def test_endless_asks(run, gateway):
    limits = {"timeout_ms": 500, "fetch_timeout_ms": 500}
    reply = run("while True: codes(*[{}] * 600)", "timeout", limits=limits)
    assert len(records_of(gateway, reply)) <= 2
    unread = FORGE + """while True: forge(b'{"errors":"raise","asks":[%s1]}' % (b"1," * 600))"""
    assert gateway.post_run(unread, may_fetch=["crm"], limits=limits).json["status"] in ("error", "timeout")
    assert run("codes(crm())")["result"] == ["ok"]


def test_a_session_keeps_what_a_variable_refers_to(gateway, api):
    api.serve("/big", bytes(5 << 20), headers={"Content-Type": "application/octet-stream"})
    with Session(gateway) as session:
        session.run(PREAMBLE + "kept = fetch(crm('big'))", may_fetch=["crm"])
        assert session.result("[len(kept.bytes()), codes(crm())]") == [5 << 20, ["denied"]]
        assert session.result("codes(crm('big'))", may_fetch=["crm"]) == ["input_too_large"]
        session.run("del kept")
        for _ in range(2):
            assert session.result("codes(crm('big'))", may_fetch=["crm"]) == ["ok"]
        assert session.result("import os; os.listdir('/input')") == []


def test_a_session_outlasts_a_deadline_and_a_thread_among_its_fetches(gateway):
    loop = "def loop():\n    while True: codes({})\n"
    with Session(gateway) as session:
        limits = {"timeout_ms": 300, "fetch_timeout_ms": 100}
        session.run(PREAMBLE + loop)
        session.run("loop()", "timeout", may_fetch=["crm"], limits=limits)
        session.run(
            "import threading; threading.Thread(target=codes, args=[crm()]).start()", may_fetch=["crm"]
        )
        assert session.result("fetch(crm(n=2)).json()", may_fetch=["crm"]) == {"target": "/echo?n=2"}


def test_a_caller_that_leaves_ends_the_fetch(gateway, api):
    api.routes["/slow"] = lambda handler: handler.rfile.read()
    body = {"code": PREAMBLE + "fetch(crm('slow'))", "may_fetch": ["crm"], "agent_id": "leaver"}
    connection = gateway.send("POST", "/v1/runs", body)
    eventually(lambda: api.requests)
    connection.close()
    eventually(
        lambda: [r for r in gateway.audit() if (r.get("agent_id"), r["status"]) == ("leaver", "cancelled")]
    )


def test_mcp_and_the_command_line(gateway, tmp_path):
    code = PREAMBLE + "fetch(crm(n=1)).json()['target']"
    assert "/echo?n=1" in mcp.texts(mcp.use_tool(gateway, "execute_python", code=code, may_fetch=["crm"]))
    (tmp_path / "job.py").write_text(code)
    options = [
        "--policy",
        gateway.policy,
        "--key",
        "analyst",
        "--state",
        tmp_path / "state",
        tmp_path / "job.py",
    ]
    assert sluis("run", "--may-fetch", "crm", *options).stdout == '"/echo?n=1"\n'
    assert "no may_fetch" in sluis("run", *options).stderr


def test_a_reload_withdraws_what_came_of_a_fetch_and_can_turn_it_off(tmp_path):
    with fetching_gateway(tmp_path) as (gateway, _), Session(gateway) as session:
        code = PREAMBLE + "open('out', 'w').write(fetch(crm()).text())"
        urls = [runner.run(code, may_fetch=["crm"])["files"][0]["url"] for runner in (gateway, session)]
        assert [gateway.call("GET", url).status for url in urls] == [200, 200]
        policy = json.loads(gateway.policy.read_text()) | {"limits": {"fetches": 0}}
        del policy["sources"]["crm"]["endpoints"]["echo"]
        gateway.policy.write_text(json.dumps(policy))
        assert sluis("reload", "--state", gateway.state, str(gateway.process.pid)).returncode == 0
        assert [gateway.call("GET", url).status for url in urls] == [403, 403]
        assert gateway.post_run("1", KEY, session_id=session.id).status == 403
        assert "`fetches` is 0" in gateway.post_run("1", may_fetch=["crm"]).json["detail"]


def test_times_and_decimals_mean_in_sql_what_they_do_in_python(run):
    reply = run("""
        import pandas
        from decimal import Decimal
        def value(expression, **params):
            ask = {"source": "shop", "sql": f"SELECT {expression} AS a", "params": params}
            return fetch(ask).rows()[0]["a"]
        times = pandas.Series(pandas.to_datetime(["2024-01-01 09:00"]))
        later = "datetime('2024-01-01 10:00') >= :t"
        [
            [value(later, t=t) for t in (times[0], times[0].to_pydatetime(), times.values[0])],
            [fetch({"source": "shop", "sql": "SELECT ? AS a", "params": each}).rows()[0]["a"]
             for each in (times, times.values, times.unique())],
            [value("7 / :d", d=Decimal(text)) for text in ("2.00", "2")],
            fetch(crm(q=times.values[0], n=Decimal("2.00"))).json()["target"],
            codes(crm(q=pandas.NaT.to_datetime64()), crm(q=pandas.Timedelta(1).to_timedelta64())),
        ]""")
    assert reply["result"] == [
        [1] * 3,
        ["2024-01-01 09:00:00"] * 3,
        [3.5, 3],
        "/echo?q=2024-01-01T09%3A00%3A00&n=2",
        ["invalid_request"] * 2,
    ]


def test_a_session_lets_go_of_a_fetch_that_an_exception_cut_short(gateway, api):
    api.routes["/big"] = lambda handler: (time.sleep(0.5), handler.reply("x" * (5 << 20)))
    impatient = dedent("""
        import signal
        signal.signal(signal.SIGALRM, lambda *_: 1 / 0)
        signal.setitimer(signal.ITIMER_REAL, 0.4)
        fetch(crm("big"))""")
    with Session(gateway) as session:
        error = session.run(PREAMBLE + impatient, "error", may_fetch=["crm"])["error"]
        assert error["type"] == "ZeroDivisionError"
        assert session.result("codes(crm('big'))", may_fetch=["crm"]) == ["ok"]


def test_a_process_that_is_forked_during_a_fetch_is_watched_too(run, api):
    api.routes["/slow"] = lambda handler: (time.sleep(2), echo(handler))
    program = """
        import os, time
        wake_often(500)
        print(flush=True)
        time.sleep(0.5)
        for _ in range(3):
            if os.fork() == 0:
                wake_often(10)
                while True:
                    pass
            time.sleep(0.05)
        time.sleep(20)"""
    code = f"""
        import subprocess, sys
        child = subprocess.Popen([sys.executable, "-c", {WAKE + dedent(program)!r}], stdout=subprocess.PIPE)
        child.stdout.readline()
        print(fetch(crm("slow")).text())"""
    reply = run(code, "error")
    assert "stay stopped" in reply["error"]["message"] and reply["stdout"] == ""


def test_what_was_printed_is_streamed_before_the_fetch_ends(gateway, api):
    shown, in_time = threading.Semaphore(0), []
    api.routes["/slow"] = lambda handler: (
        in_time.append(all(in_time) and shown.acquire(timeout=5)),
        echo(handler),
    )
    body = {"code": PREAMBLE + "for _ in range(30): print('next'); fetch(crm('slow'))", "may_fetch": ["crm"]}
    with closing(gateway.send("POST", "/v1/runs", body, headers={"Accept": "text/event-stream"})) as link:
        for line in link.getresponse():
            if line == b"event: stdout\n":
                shown.release()
    assert in_time == [True] * 30
