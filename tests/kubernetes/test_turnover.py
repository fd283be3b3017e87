"""Pods and the database come and go."""

import http.client
import json
import os
import secrets
import signal
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from kubernetes.installation import SELECTOR, get, is_ready, kubectl, soon, try_kubectl, two_replicas
from support.sessions import Session
from support.upstream import make_certificate


class Load:
    """Four callers, each with at most 20 runs a second, for at most three minutes."""

    def __init__(self, address):
        self.address, self.agent_id = address, secrets.token_hex(8)
        self.answered, self.failures, self.over = [], [], threading.Event()
        self.callers = [threading.Thread(target=self.call) for _ in range(4)]

    def call(self):
        deadline = time.monotonic() + 180
        while time.monotonic() < deadline and not self.over.is_set():
            try:
                reply = self.address.post_run("import time; time.sleep(0.05)", agent_id=self.agent_id)
            except (OSError, http.client.HTTPException) as error:
                self.failures.append(error)
            else:
                if reply.json["status"] == "ok":
                    self.answered.append(reply.json["id"])
                    continue
                self.failures.append(reply.body)
            time.sleep(0.05)

    def go_on(self):
        enough = len(self.answered) + 50
        soon(lambda: len(self.answered) >= enough)

    def __enter__(self):
        for caller in self.callers:
            caller.start()
        return self

    def __exit__(self, *_):
        self.over.set()
        for caller in self.callers:
            caller.join()
        print(f"{len(self.answered)} runs were answered, and {len(self.failures)} failed")

    def check_records(self, replica):
        recorded = {each["id"]: each["status"] for each in replica.audit("--agent-id", self.agent_id)}
        assert {recorded.get(run) for run in self.answered} == {"ok"}
        replica.execute("sluis", "audit", "verify")


def test_deleting_a_pod_under_load_fails_no_run_and_loses_no_record(replicas, service):
    doomed, other = replicas
    with Load(service) as load, ThreadPoolExecutor() as pool:
        load.go_on()
        # It outlasts the preStop sleep and the gateway's default drain.
        slow = pool.submit(doomed.run, "import time; time.sleep(16)", agent_id=load.agent_id)
        load.go_on()
        kubectl("delete", "pod", doomed.name)
        load.answered.append(slow.result()["id"])
        two_replicas()
        load.go_on()
    assert load.failures == []
    load.check_records(other)


def gateway_pid(replica):
    container = replica.pod["status"]["containerStatuses"][0]["containerID"].removeprefix("containerd://")
    tasks = subprocess.check_output(["ctr", "--namespace=k8s.io", "tasks", "list"], text=True)
    (pid,) = (int(line.split()[1]) for line in tasks.splitlines() if line.startswith(container))
    return pid


def test_killing_a_gateway_under_load_loses_no_answered_runs_record(replicas):
    doomed, other = replicas
    with Load(doomed) as load:
        load.go_on()
        os.kill(gateway_pid(doomed), signal.SIGKILL)
        soon(doomed.restarts)
        load.go_on()
    assert load.failures
    load.check_records(other)


def test_a_session_keeps_its_files_when_its_pod_goes(replicas):
    doomed, other = replicas
    with Session(doomed) as session:
        (file,) = session.run("kept = 1; open('kept.txt', 'w').write('kept')")["files"]
        session.gateway = other
        assert session.result("kept") == 1
        kubectl("delete", "pod", doomed.name)
        run = session.run("['kept' in globals(), open('kept.txt').read()]")
        assert (run["result"], run["variables_lost"]) == ([False, "kept"], True)
        assert other.call("GET", file["url"]).body == b"kept"


def test_the_disruption_budget_lets_one_pod_go_at_a_time(replicas):
    def evict(replica):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": replica.name}}
        path = f"/api/v1/namespaces/sluis/pods/{replica.name}/eviction"
        return try_kubectl("create", "--raw", path, "--filename=-", stdin=eviction)

    soon(lambda: get("poddisruptionbudget", "sluis")["status"]["disruptionsAllowed"] == 1)
    first, second = map(evict, replicas)
    assert json.loads(first.stdout)["status"] == "Success"
    assert "disruption budget" in second.stderr


def test_the_autoscaler_brings_back_its_least_number_of_replicas(replicas):
    kubectl("scale", "deployment/sluis", "--replicas=1")
    soon(lambda: get("deployment", "sluis")["spec"]["replicas"] == 2)
    assert {each.name for each in two_replicas()} != {each.name for each in replicas}


def test_without_the_database_no_pod_is_ready_and_nothing_runs(replicas, server):
    restarts = [replica.restarts() for replica in replicas]
    server.stop()
    try:
        assert [replica.post_run("1").json["code"] for replica in replicas] == ["audit_unavailable"] * 2
        soon(lambda: not any(map(is_ready, get("pods", SELECTOR)["items"])))
    finally:
        server.start()
    two_replicas()
    assert [replica.result("1") for replica in replicas] == [1, 1]
    assert [replica.restarts() for replica in replicas] == restarts


def roll_out(installation, *components):
    installation.apply(*components)
    kubectl("rollout", "status", "deployment/sluis", "--timeout=150s")
    return two_replicas()


@pytest.fixture
def restored(installation):
    yield
    roll_out(installation)


def test_a_rollout_to_a_masked_proc_fails_no_run_and_says_what_is_lost(installation, service, restored):
    with Load(service) as load:
        load.go_on()
        one, other = roll_out(installation, "masked-proc")
        load.go_on()
    assert load.failures == []
    load.check_records(one)

    labels = get("namespace", "sluis")["metadata"]["labels"]
    assert labels["pod-security.kubernetes.io/enforce"] == "restricted"
    warnings = {name for name, status in one.doctor().items() if status != "pass"}
    assert warnings == {"capabilities", "namespaces", "memory", "processes", "soft_limits"}
    one.run("cat <(echo a)", "error", language="bash")
    with Session(one) as session:
        session.run("kept = 1; open('kept.txt', 'w').write('kept')", inputs={"n": {"json": 2}})
        session.gateway = other
        run = session.run("['kept' in globals(), open('kept.txt').read(), inputs['n'].json()]")
        assert (run["result"], run["variables_lost"]) == ([False, "kept", 2], True)


def test_under_tls_replicas_still_reach_each_other(installation, restored, tmp_path):
    certificate = make_certificate(tmp_path / "tls.crt", subject="DNS:sluis.sluis.svc")
    key = certificate.with_suffix(".key")
    kubectl("create", "secret", "tls", "sluis-tls", "--cert", certificate, "--key", key)
    one, other = roll_out(installation, "tls")
    with pytest.raises((OSError, http.client.HTTPException)):
        one.call("GET", "/healthz")

    one.tls = other.tls = ssl.create_default_context(cafile=certificate)
    with Session(one) as session:
        session.run("kept = 1")
        session.gateway = other
        assert session.result("kept") == 1
