"""Many mixed runs, after which the gateway holds no more than it did. SLUIS_SOAK_RUNS sets how many."""

import os
import random
import select
import socket
import sqlite3
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from support import host
from support.flow_scene import MINT_KEY, RESULT, FlowScene, mint, read
from support.gateway import KEY, eventually, sluis
from support.holdings import await_holdings, holdings
from support.plain import plain_policy

pytestmark = pytest.mark.native

RUNS = int(os.environ.get("SLUIS_SOAK_RUNS", 20000))
STAGES, WARM_STAGES, CALLERS = 10, 5, 4
# SQLite's page caches and malloc's heap settle slowly. Over 10,000 runs, this is 150 bytes for each.
MEMORY_SLACK_KB = 1500
QUERY = {"source": "db", "sql": "SELECT n FROM t"}


def compute(gateway):
    assert gateway.result("sum(range(100))") == 4950


def query(gateway):
    assert len(gateway.rows(QUERY)) == 200


def fetch(gateway):
    assert read(gateway, "public", KEY).json["result"] == int(RESULT)


def converse(gateway):
    token = mint(gateway)
    assert read(gateway, "confidential", token["token"]).json["result"] == int(RESULT)
    assert read(gateway, "public", token["token"]).json["code"] == "flow_denied"
    assert gateway.call("DELETE", f"/v1/tokens/{token['id']}", key=MINT_KEY).status < 300


def release(gateway):
    assert read(gateway, "released", FlowScene.secret_of("spender")).json["result"] == int(RESULT)


def flood_output(gateway):
    assert gateway.run("print(inputs['x'].text() * 9)", inputs={"x": {"text": "x" * 20000}})["truncated"][
        "stdout"
    ]


def raise_error(gateway):
    gateway.run("1 / 0", "error")


def crash(gateway):
    gateway.run("import os\nos.abort()", "error")


def leave_processes(gateway):
    gateway.run("import os, time\nif os.fork() == 0:\n    time.sleep(60)")


def time_out(gateway):
    gateway.run("import time\ntime.sleep(60)", "timeout", limits={"timeout_ms": 20})


def use_up_memory(gateway):
    gateway.run(
        "import time\nx = b'x' * (128 << 20)\ntime.sleep(20)", "out_of_memory", limits={"memory_mb": 32}
    )


def be_refused(gateway):
    gateway.refusal({"source": "absent", "sql": "SELECT 1"}, "denied")
    gateway.refusal(QUERY | {"sql": "SELECT absent FROM t"}, "invalid_sql")
    gateway.refusal({"source": "broken", "endpoint": "cut"}, "source_failed")
    gateway.run("1")


def hang_up(gateway):
    with closing(gateway.send("POST", "/v1/runs", {"code": "import time\ntime.sleep(60)"})):
        time.sleep(0.01)


MIX = {
    compute: 29,
    query: 20,
    fetch: 15,
    converse: 5,
    release: 1,  # Each takes at least 250 ms, and they run one at a time.
    flood_output: 5,
    raise_error: 8,
    crash: 3,
    leave_processes: 3,
    time_out: 2,
    use_up_memory: 1,
    be_refused: 5,
    hang_up: 3,
}


def memory_kb(pid):
    return int(host.status_of(pid)["RssAnon"][0])


def at_rest(gateway):
    """The same figures for half a second on end."""

    def settled():
        first = holdings(gateway)
        time.sleep(0.5)
        return holdings(gateway) == first and first

    held = eventually(settled)
    template = host.template_of(gateway)
    return held | {
        "helpers": len(host.named(gateway, "sluis-sql")),
        "gateway_kb": memory_kb(gateway.process.pid),
        "template_kb": memory_kb(template),
        "template_descriptors": host.descriptor_count(template),
    }


def test_memory_descriptors_threads_and_cgroups_stay_flat(start_gateway, upstream, tmp_path):
    with closing(sqlite3.connect(tmp_path / "data.db")) as database, database:
        database.execute("CREATE TABLE t (n)")
        database.executemany("INSERT INTO t VALUES (?)", [(n,) for n in range(200)])
    scene = FlowScene(upstream, ["spender"], affordable=RUNS)
    upstream.routes["/cut"] = lambda each: each.hang_up_after(
        b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n["
    )
    scene.policy["sources"] |= {
        "db": {"type": "sqlite", "path": "data.db", "tables": "*"},
        "broken": upstream.source({"cut": {"path": "/cut"}}),
    }
    # Each further arena of malloc grows in steps of its own, at random times, which would look like a leak.
    one_arena = {"MALLOC_ARENA_MAX": "1"}
    gateway = start_gateway(scene.policy | {"limits": {"concurrency": 2}}, env=scene.env | one_arena)

    chance, samples = random.Random(1), []
    with ThreadPoolExecutor(CALLERS) as pool:
        for stage in range(1, STAGES + 1):
            list(
                pool.map(
                    lambda act: act(gateway), chance.choices(list(MIX), list(MIX.values()), k=RUNS // STAGES)
                )
            )
            upstream.requests.clear()
            samples.append(at_rest(gateway))
            print(stage * RUNS // STAGES, samples[-1], flush=True)

    for name, last in samples[-1].items():
        slack = {"gateway_kb": MEMORY_SLACK_KB, "template_kb": 64, "descriptors": 2 * CALLERS}.get(name, 0)
        assert last <= max(sample[name] for sample in samples[:WARM_STAGES]) + slack, name
    statuses = Counter(record["status"] for record in gateway.audit())
    print(statuses)
    assert statuses.total() >= RUNS and "started" not in statuses
    assert sluis("audit", "verify", "--state", gateway.state).returncode == 0


def test_a_client_that_drips_its_headers_is_cut_off(start_gateway):
    """Here, since it takes the 20 s that a client has for them."""
    gateway = start_gateway(plain_policy())
    before = holdings(gateway)
    with socket.create_connection(("127.0.0.1", gateway.port)) as link:
        link.sendall(b"POST /v1/runs HTTP/1.1\r\nX-Slow: ")
        for _ in range(120):
            if select.select([link], [], [], 0.5)[0]:
                break
            link.sendall(b"a")
            assert gateway.result("1") == 1
        else:
            pytest.fail("the connection is still open after a minute")
        await_holdings(gateway, before)
