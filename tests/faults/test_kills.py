"""`kill -9` at random moments under load. SLUIS_KILLS and SLUIS_SEED set how often and when."""

import ctypes
import http.client
import os
import random
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from support import engine, host
from support.flow_scene import RESULT, FlowScene, is_marked, mint, read
from support.gateway import KEY, ON_DOCKER, SLUIS, eventually, sluis

KILLS = int(os.environ.get("SLUIS_KILLS", 2 if ON_DOCKER else 12))
SEED = int(os.environ.get("SLUIS_SEED", 1))
AFFORDABLE = 1 if ON_DOCKER else 3
PR_SET_CHILD_SUBREAPER = 36


@pytest.fixture
def orphans():
    """Makes this process the parent of all that a killed gateway leaves. Gives those that still live."""
    prctl, others = ctypes.CDLL(None).prctl, set(host.children(os.getpid()))

    def living():
        return [pid for pid in set(host.children(os.getpid())) - others if not os.waitpid(pid, os.WNOHANG)[0]]

    assert prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) == 0
    # Twice, since a process that ends hands over its own children.
    yield lambda: living() + living()
    prctl(PR_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


class Load:
    """Callers of each kind, and all that they were told."""

    def __init__(self, gateway):
        self.gateway = gateway
        self.answered, self.tokens = {}, {}

    def note(self, reply):
        assert reply.status == 200 and reply.json["status"] in ("ok", "error"), reply.body
        self.answered[reply.json["id"]] = reply.json["status"]

    def compute(self, _):
        self.note(self.gateway.post_run("1 / 0"))
        self.note(read(self.gateway, "public", KEY))

    def converse(self, _):
        token = mint(self.gateway)
        self.tokens[token["id"]] = token["token"]
        self.note(read(self.gateway, "confidential", token["token"], token["id"]))

    def spend(self, spender):
        reply = read(self.gateway, "released", FlowScene.secret_of(spender), spender)
        if reply.json.get("code") == "budget_spent":
            time.sleep(0.02)
            return False
        self.note(reply)
        assert reply.json["result"] == int(RESULT)
        return True

    def until_killed(self, act, spender):
        with suppress(OSError, http.client.HTTPException):
            for _ in range(10000):
                act(spender)

    def kill_amid(self, spender, answers, seconds):
        goal = len(self.answered) + answers
        acts = (self.converse, self.spend, self.compute, self.converse, self.spend)
        with ThreadPoolExecutor(len(acts)) as pool:
            callers = [pool.submit(self.until_killed, act, spender) for act in acts]
            try:
                eventually(lambda: len(self.answered) >= goal or any(each.done() for each in callers), 60)
                time.sleep(seconds)
                assert self.gateway.process.poll() is None, self.gateway.log.read_text()
            finally:
                self.gateway.kill()
        for caller in callers:
            caller.result()


def kill_while_starting(gateway, seconds):
    command = [
        SLUIS,
        "serve",
        "--policy",
        gateway.policy,
        "--state",
        gateway.state,
        "--listen",
        "127.0.0.1:0",
    ]
    with subprocess.Popen(command, env=os.environ | gateway.env, stdout=subprocess.DEVNULL) as starting:
        time.sleep(seconds)
        starting.kill()


def test_kills_lose_no_record_or_mark_overspend_no_budget_and_leave_nothing(start_gateway, upstream, orphans):
    chance, first_day = random.Random(SEED), time.time() // 86400
    spenders = [f"spender{n}" for n in range(KILLS // 2 + 1)]
    scene = FlowScene(upstream, spenders, AFFORDABLE)
    gateway = start_gateway(scene.policy, env=scene.env)
    load, unused, checked = Load(gateway), mint(gateway), set()
    load.converse(None)

    for kill in range(KILLS):
        trees = [] if ON_DOCKER else host.cgroup_trees(gateway)
        load.kill_amid(spenders[kill // 2], 2 if ON_DOCKER else chance.randrange(8), chance.uniform(0, 0.03))
        eventually(lambda: not orphans())
        assert [tree for tree in trees if tree.exists()] == []
        assert engine.containers_of(gateway) == []
        if kill % 3 == 2:
            kill_while_starting(gateway, chance.uniform(0, 0.1))
            eventually(lambda: not orphans())

        gateway.start()
        exposed = set(scene.fetchers("confidential")) - checked
        assert [each for each in exposed if not is_marked(gateway, load.tokens[each])] == []
        checked |= exposed

    assert checked and all(is_marked(gateway, load.tokens[each]) for each in checked)
    assert not is_marked(gateway, unused["token"])

    # Whatever is left of each budget is spent now. The last one is still whole, and is the control.
    for spender in spenders:
        assert not all(load.spend(spender) for _ in range(2 * AFFORDABLE + 1))
    most = AFFORDABLE * (1 + time.time() // 86400 - first_day)
    fetched = Counter(scene.fetchers("released"))
    assert AFFORDABLE <= fetched[spenders[-1]] <= max(fetched.values()) <= most

    recorded = {record["id"]: record["status"] for record in gateway.audit()}
    assert {run: recorded.get(run) for run in load.answered} == load.answered
    verified = sluis("audit", "verify", "--state", gateway.state)
    assert verified.returncode == 0, verified.stdout + verified.stderr
    print(f"{KILLS} kills under load and {KILLS // 3} at start: {len(load.answered)} answered runs,", end=" ")
    print(f"{len(checked)} marks, {fetched.total()} paid fetches, records {Counter(recorded.values())}")
