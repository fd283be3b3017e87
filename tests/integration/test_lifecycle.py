"""Starting, stopping and dying: what a gateway replaces, and that it leaves nothing behind."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import host
from support.gateway import SLUIS, Gateway, eventually, sluis
from support.plain import NAMED_SLEEPER, plain_policy, soft_limits


def start_sleeper(gateway):
    connection = gateway.send("POST", "/v1/runs", {"code": NAMED_SLEEPER})
    (job,) = eventually(lambda: host.named(gateway, "sleeper"))
    return connection, job


def assert_all_gone(pids, folders):
    eventually(lambda: not any(map(host.is_alive, pids)))
    eventually(lambda: not any(folder.exists() for folder in folders))


@pytest.mark.native
def test_a_stopped_gateway_leaves_nothing(start_gateway):
    gateway = start_gateway(plain_policy())
    gateway.run("1")
    pids, folders = host.descendants(gateway.process.pid), host.cgroup_trees(gateway)
    assert pids and (folders or len(soft_limits(gateway)) == 3)
    gateway.stop()
    assert not any(map(host.is_alive, pids)) and not any(folder.exists() for folder in folders)


@pytest.mark.native
def test_a_killed_gateway_leaves_nothing_and_its_run_is_on_record(start_gateway):
    gateway = start_gateway(plain_policy())
    mounts = Path("/proc/self/mountinfo").read_text()
    connection, _ = start_sleeper(gateway)
    pids, folders = host.descendants(gateway.process.pid), host.cgroup_trees(gateway)
    gateway.kill()
    connection.close()
    assert_all_gone(pids, folders)
    assert "scratch" not in Path("/proc/self/mountinfo").read_text().replace(mounts, "")
    assert [record["status"] for record in gateway.audit()] == ["started"]


@pytest.mark.native
def test_the_next_gateway_clears_up_after_a_killed_sweeper(start_gateway):
    gateway = start_gateway(plain_policy())
    pids, folders = host.descendants(gateway.process.pid), host.cgroup_trees(gateway)
    for sweeper in host.named(gateway, "sluis-sweeper"):
        os.kill(sweeper, signal.SIGKILL)
    gateway.kill()
    eventually(lambda: not any(map(host.is_alive, pids)))
    assert gateway.start().result("1") == 1
    assert_all_gone(pids, folders)


def test_a_stopping_gateway_finishes_the_runs_under_way(start_gateway):
    gateway = start_gateway(plain_policy())
    code = NAMED_SLEEPER.replace("sleep(60)", "sleep(3)") + "\n'finished'"
    connection = gateway.send("POST", "/v1/runs", {"code": code})
    eventually(lambda: host.named(gateway, "sleeper"))
    gateway.stop()
    assert json.load(connection.getresponse())["result"] == "finished"


def test_a_second_signal_cancels_them(start_gateway):
    gateway = start_gateway(plain_policy())
    connection, _ = start_sleeper(gateway)
    gateway.process.send_signal(signal.SIGINT)
    gateway.stop()
    assert json.load(connection.getresponse())["code"] == "cancelled"


def test_a_client_that_hangs_up_cancels_its_run(start_gateway):
    gateway = start_gateway(plain_policy())
    connection, job = start_sleeper(gateway)
    connection.close()
    eventually(lambda: not host.is_alive(job))
    eventually(lambda: gateway.audit()[0]["status"] == "cancelled")


@pytest.mark.native
@pytest.mark.parametrize("pool", [0, 2])
def test_a_dead_template_is_replaced(start_gateway, pool):
    gateway = start_gateway(plain_policy({"pool": pool}))
    connection, _ = start_sleeper(gateway)
    template = host.template_of(gateway)
    os.kill(template, signal.SIGKILL)
    assert json.load(connection.getresponse())["error"]["type"] == "EvaluatorLost"
    eventually(lambda: not host.is_alive(template))
    assert gateway.result("6 * 7") == 42
    assert host.template_of(gateway) != template and "template has died" in gateway.log.read_text()


@pytest.mark.native
def test_readiness_follows_whether_evaluators_can_be_made(start_gateway, tmp_path):
    shown = tmp_path / "shown"
    shown.mkdir()
    gateway = start_gateway(plain_policy({"read_only_paths": ["shown"]}))
    shown.rmdir()
    os.kill(host.template_of(gateway), signal.SIGKILL)
    eventually(lambda: gateway.call("GET", "/readyz").status == 503)
    refused = gateway.post_run("1")
    assert (refused.status, refused.json["code"]) == (503, "evaluator_unavailable")
    assert gateway.call("GET", "/healthz").status == 200
    shown.mkdir()
    eventually(lambda: gateway.call("GET", "/readyz").status == 200)
    assert gateway.result("1") == 1


@pytest.mark.native
def test_runs_leave_no_descriptor_process_or_cgroup(start_gateway):
    gateway = start_gateway(plain_policy({"pool": 2}))

    def held():
        cgroups = [len(list(tree.glob("run-*"))) for tree in host.cgroup_trees(gateway)]
        return len(host.descendants(gateway.process.pid)), cgroups, host.descriptor_count(gateway.process.pid)

    eventually(lambda: len(host.named(gateway, "sluis-superviso")) == 2)
    before = held()
    for code, status in [("1", "ok"), ("1 / 0", "error"), ("import os\nos.abort()", "error")] * 5:
        gateway.run(code, status, inputs={"x": {"text": "held"}})
    gateway.run("while True: pass", "timeout", limits={"timeout_ms": 50})
    gateway.refusal({"source": "absent", "sql": "SELECT 1"}, "denied")
    eventually(lambda: held() <= before)


@pytest.fixture
def as_ordinary_user():
    """Makes gateways that run as nobody, from a copy of the build. For anyone but root, as themselves."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copy(SLUIS, folder)
        shutil.copytree(SLUIS.parent / "libexec", folder / "libexec")
        folder.chmod(0o777)
        switch = {"user": 65534, "group": 65534, "extra_groups": [], "program": [folder / "sluis"]}
        yield lambda policy: Gateway(folder, policy, cwd=folder, **(switch if os.geteuid() == 0 else {}))


HOARDS = [
    "held = b'x' * (200 << 20)",
    "with open('/tmp/f', 'wb') as file:\n    [file.write(bytes(1 << 20)) for _ in range(100)]",
    "threading.Thread(target=lambda: [time.sleep(0.2), b'x' * (200 << 20), time.sleep(20)]).start()\n"
    "ctypes.CDLL(None).pthread_exit(0)",
]


@pytest.mark.native
def test_an_ordinary_user_gets_every_limit_or_is_told(as_ordinary_user):
    with as_ordinary_user(plain_policy(limits={"processes": 4})) as gateway:
        soft = soft_limits(gateway)
        assert gateway.log.read_text().count("soft limit:") == len(soft)
        assert gateway.result("import os\n[os.getuid(), os.listdir('/home')]") == [1000, ["sluis"]]
        for hoard in HOARDS:
            gateway.run(
                f"import ctypes, threading, time\n{hoard}\ntime.sleep(20)",
                "out_of_memory",
                limits={"memory_mb": 64},
            )
        sleepers = "import subprocess\nlen([subprocess.Popen(['sleep', '9']) for _ in range({})])"
        assert gateway.result(sleepers.format(3)) == 3
        assert gateway.run(sleepers.format(4), "error")["error"]["type"] == "BlockingIOError"

    strict = as_ordinary_user(plain_policy({"allow_soft_limits": False}))
    if soft:
        with pytest.raises(AssertionError, match=r"(?s)cgroup can be had.*allow_soft_limits"):
            strict.start()
    else:
        strict.start().stop()


@pytest.mark.native
def test_a_virtual_environment_works_even_beneath_tmp(start_gateway, tmp_path):
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (packages,) = tmp_path.glob("venv/lib/python*/site-packages")
    (packages / "house_style.py").write_text("COLOUR = 'teal'")
    gateway = start_gateway(
        plain_policy({"python": str(tmp_path / "venv/bin/python"), "preload": ["house_style"]})
    )
    seen = gateway.run(f"""
        import os, subprocess
        subprocess.run(["python", "-c", "import house_style; print(house_style.COLOUR)"])
        [os.listdir({str(tmp_path)!r}), os.access({str(packages)!r}, os.W_OK)]
        """)
    assert (seen["stdout"], seen["result"]) == ("teal\n", [["venv"], False])


@pytest.mark.native
@pytest.mark.parametrize(
    ("module", "complaint"),
    [
        ("raise ImportError('no licence')", "no licence"),
        ("import threading, time\nthreading.Thread(target=time.sleep, args=[60]).start()", "thread"),
        ("import mmap\nshared = mmap.mmap(-1, 4096)", "shared memory"),
    ],
)
def test_a_preload_that_would_join_or_break_runs_is_refused(start_gateway, tmp_path, module, complaint):
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    next(tmp_path.glob("venv/lib/python*/site-packages")).joinpath("awkward.py").write_text(module)
    with pytest.raises(AssertionError, match=complaint):
        start_gateway(plain_policy({"python": str(tmp_path / "venv/bin/python"), "preload": ["awkward"]}))


@pytest.mark.native
@pytest.mark.parametrize(
    ("evaluator", "state", "complaint"),
    [
        ({"read_only_paths": ["shown"]}, "state", None),
        ({"read_only_paths": ["."]}, "state", "holds the policy"),
        ({"read_only_paths": ["link"]}, "shown/not/yet/made", "holds the state"),
        ({"read_only_paths": ["/proc"]}, "state", "has its own /proc"),
        ({"read_only_paths": ["pipes/fifo"]}, "state", "neither a folder nor a regular file"),
        ({"read_only_paths": ["pipes"]}, "state", "pipes/fifo, a socket or a pipe"),
        ({"python": "/bin/true"}, "state", "CPython 3.10"),
    ],
)
def test_what_the_evaluator_may_see_is_checked(tmp_path, evaluator, state, complaint):
    (tmp_path / "shown").mkdir()
    (tmp_path / "link").symlink_to("shown")
    (tmp_path / "pipes").mkdir()
    os.mkfifo(tmp_path / "pipes/fifo")
    (tmp_path / "policy.json").write_text(json.dumps({"version": 1} | plain_policy(evaluator)))
    done = sluis("run", "--policy", "policy.json", "--state", state, "-", stdin="print('ran')", cwd=tmp_path)
    assert (done.returncode, done.stdout) == ((2, "") if complaint else (0, "ran\n"))
    assert not complaint or complaint in done.stderr
