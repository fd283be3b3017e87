"""The Docker backend on a real engine: its modes, its faults, and that no container is left."""

import json
import os
import secrets
import signal

import pytest

from support import engine as docker
from support import host
from support.engine import EngineRelay, Guard
from support.gateway import GUEST_KEY, KEYS, SLUIS, eventually, sluis
from support.plain import NAMED_SLEEPER, plain_policy

pytestmark = pytest.mark.usefixtures("engine")


def on_docker(limits=None, **evaluator):
    return plain_policy(
        {"backend": "docker", "pool": 1, "allow_soft_limits": False} | evaluator, limits=limits or {}
    )


def start_sleeper(gateway):
    connection = gateway.send("POST", "/v1/runs", {"code": NAMED_SLEEPER})
    eventually(lambda: host.named(gateway, "sleeper"))
    return connection


def assert_unavailable(gateway, cause):
    def refused():
        reply = gateway.post_run("1")
        return (
            reply.status == 503
            and reply.json["code"] == "evaluator_unavailable"
            and cause in reply.json["detail"]
        )

    eventually(refused)
    assert sluis("ready", "--listen", f"127.0.0.1:{gateway.port}").returncode == 1


def assert_recovers(gateway):
    eventually(lambda: sluis("ready", "--listen", f"127.0.0.1:{gateway.port}").returncode == 0)
    assert gateway.result("6 * 7") == 42


def test_a_warm_container_has_its_preload_and_its_limits_before_any_code(start_gateway):
    gateway = start_gateway(
        on_docker({"memory_mb": 100, "processes": 9}, preload=["decimal"], container_per_run=True)
    )
    (waiting,) = docker.containers_of(gateway)
    limits = waiting["HostConfig"]
    assert waiting["State"]["Running"] and waiting["Mounts"] == [] and limits["PidsLimit"] == 10
    assert 100 << 20 < limits["Memory"] == limits["MemorySwap"] < 150 << 20
    assert gateway.result("import sys\n'decimal' in sys.modules")
    eventually(lambda: [each["Id"] != waiting["Id"] for each in docker.containers_of(gateway)] == [True])

    info = gateway.call("GET", "/v1/info").json
    assert (info["backend"], info["image"], info["preloaded"]) == ("docker", "sluis-evaluator", ["decimal"])
    assert info["isolation"]["soft_limits"] == [] and "pandas" in info["packages"]
    gateway.stop()
    assert docker.containers_of(gateway) == []


def test_without_a_pool_each_run_starts_its_own_container_and_a_timeout_leaves_none(start_gateway):
    gateway = start_gateway(on_docker(pool=0))
    gateway.run("1")
    stubborn = "import signal\nsignal.signal(signal.SIGXCPU, signal.SIG_IGN)\nwhile True: pass"
    gateway.run(stubborn, "timeout", limits={"timeout_ms": 200})
    eventually(lambda: docker.containers_of(gateway) == [])


def test_one_run_from_the_command_line(tmp_path):
    (tmp_path / "policy.json").write_text('{"version": 1, "evaluator": {"backend": "docker"}}')
    (tmp_path / "t.csv").write_text("n\n2\n3\n")
    arguments = ["--policy", "policy.json", "--state", "state", "--input", "t=t.csv", "-"]
    done = sluis("run", *arguments, stdin="inputs['t'].df().n.sum()", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "5\n")
    assert docker.containers("gateway-" + (tmp_path / "state/guard-0").read_text()) == []


def test_auto_falls_back_where_user_namespaces_are_forbidden(start_gateway):
    # The limit is that of a user namespace of the test's own, in which the gateway is an ordinary user.
    forbid = (
        'echo 1 > /proc/sys/user/max_user_namespaces && exec unshare --map-user=1000 --map-group=1000 "$@"'
    )
    wrapper = ["unshare", "--map-root-user", "sh", "-c", forbid, "sh", SLUIS]
    gateway = start_gateway(on_docker(backend="auto", allow_soft_limits=True), program=wrapper)
    assert gateway.call("GET", "/v1/info").json["backend"] == "docker" and gateway.result("1") == 1
    assert (
        "using the docker backend" in gateway.log.read_text() and "user namespaces" in gateway.log.read_text()
    )
    gateway.stop()
    control = start_gateway(on_docker(backend="auto", allow_soft_limits=True))
    assert control.call("GET", "/v1/info").json["backend"] == "native"


def test_a_killed_gateway_leaves_no_container(start_gateway):
    gateway = start_gateway(on_docker())
    with start_sleeper(gateway).sock:
        gateway.kill()
    eventually(lambda: docker.containers_of(gateway) == [])


def test_after_both_are_killed_a_restart_removes_what_they_left(start_gateway):
    gateway = start_gateway(on_docker(pool=0))
    with start_sleeper(gateway).sock:
        (guard,) = host.named(gateway, "sluis-guard")
        os.kill(gateway.process.pid, signal.SIGSTOP)
        os.kill(guard, signal.SIGKILL)
        gateway.kill()
    (left,) = eventually(
        lambda: [each for each in docker.containers_of(gateway) if not each["State"]["Running"]]
    )
    gateway.start()
    eventually(lambda: left["Id"] not in [each["Id"] for each in docker.containers_of(gateway)])


def test_its_own_guard_is_replaced_when_it_dies(start_gateway):
    gateway = start_gateway(on_docker())
    connection = start_sleeper(gateway)
    before = {each["Id"] for each in docker.containers_of(gateway)}
    os.kill(*host.named(gateway, "sluis-guard"), signal.SIGKILL)
    error = json.load(connection.getresponse())["error"]
    assert error["type"] == "EvaluatorLost" and "The guard doesn't answer" in error["message"]
    assert_recovers(gateway)
    eventually(lambda: not before & {each["Id"] for each in docker.containers_of(gateway)})


def test_a_guard_that_restarts_is_waited_for(start_gateway, tmp_path):
    guard = Guard(tmp_path)
    gateway = start_gateway(on_docker(guard=str(guard.socket)), env={"DOCKER_HOST": "unix:///nowhere"})
    assert_unavailable(gateway, "guard.sock doesn't answer")
    with guard:
        assert_recovers(gateway)
        (before,) = eventually(
            lambda: [each for each in docker.containers(guard.name) if each["State"]["Running"]][-1:]
        )
        guard.kill()
        assert_unavailable(gateway, "Connection refused")
        guard.start()
        assert_recovers(gateway)
        eventually(lambda: before["Id"] not in [each["Id"] for each in docker.containers(guard.name)])
    assert docker.containers(guard.name) == []


def test_an_engine_that_is_down_is_waited_for(start_gateway, tmp_path):
    path = tmp_path / "engine.sock"
    gateway = start_gateway(on_docker(), env={"DOCKER_HOST": f"unix://{path}"})
    assert_unavailable(gateway, "engine.sock doesn't answer")
    with EngineRelay(path):
        assert_recovers(gateway)
        before = {each["Id"] for each in docker.containers_of(gateway)}
    assert_unavailable(gateway, "engine.sock doesn't answer")
    with EngineRelay(path):
        assert_recovers(gateway)
        eventually(lambda: not before & {each["Id"] for each in docker.containers_of(gateway)})
        gateway.stop()
    assert docker.containers_of(gateway) == []


def test_an_image_that_is_missing_is_waited_for(start_gateway):
    name = f"sluis-test-{secrets.token_hex(4)}"
    gateway = start_gateway(on_docker(image=name))
    assert_unavailable(gateway, f"has no image {name}")
    assert docker.call("POST", f"/images/{docker.IMAGE}/tag?repo={name}")[0] == 201
    try:
        assert_recovers(gateway)
    finally:
        gateway.stop()
        docker.call("DELETE", f"/images/{name}")


@pytest.mark.parametrize(
    ("evaluator", "cause"),
    [({"preload": ["no_such_module"]}, "cannot preload no_such_module"), ({"runtime": "no-such"}, "no-such")],
)
def test_a_container_that_cannot_start_says_why(start_gateway, evaluator, cause):
    gateway = start_gateway(on_docker(pool=0, **evaluator))
    assert_unavailable(gateway, cause)
    gateway.stop()
    assert docker.containers_of(gateway) == []


def test_a_policy_past_the_guards_ceilings_is_told_so(start_gateway, tmp_path):
    with Guard(tmp_path, "--max-cpus", 1) as guard:
        assert_unavailable(start_gateway(on_docker({"cpus": 2}, guard=str(guard.socket))), "--max-cpus of 1")


def test_one_keys_refused_shape_leaves_the_gateway_ready(start_gateway, tmp_path):
    keys = KEYS | {"guest": KEYS["guest"] | {"limits": {"cpus": 2}}}
    with Guard(tmp_path, "--max-cpus", 1) as guard:
        gateway = start_gateway(on_docker(guard=str(guard.socket)) | {"keys": keys})
        for _ in range(3):
            assert gateway.post_run("1", key=GUEST_KEY).status == 503
            assert gateway.call("GET", "/readyz").status == 200
        assert len(docker.containers(guard.name)) == 1
