"""`sluis doctor` on real evaluators, on a guard that confines nothing, and on backends that can't start."""

import json
import os
import runpy
import shutil
import socket
import sqlite3
import struct
import subprocess
import sys
import tempfile
import threading
from contextlib import closing, suppress
from pathlib import Path

import pytest

from support.gateway import EVALUATOR, ON_DOCKER, ROOT, SLUIS, eventually, sluis, with_python
from support.state import ON_POSTGRES, sqlite_only

WALLS = [
    *[
        "network",
        "system_folders",
        "inputs",
        "scratch",
        "capabilities",
        "no_new_privs",
        "seccomp",
        "landlock",
    ],
    *["namespaces", "gateway_processes", "gateway_environment", "gateway_descriptors", "gateway_files"],
]
SHARED = ["locks", "counters", "page_cache"]
CHECKS = ["state", "backend", *WALLS, *SHARED, "memory", "recovery", "processes", "soft_limits"]
# These depend on the kernel, and on who runs the tests.
MAY_WARN = {"inputs", "landlock"} | (
    set() if os.environ.get("CI") else {"memory", "processes", "soft_limits"}
)


def arguments(folder, evaluator, **more):
    (folder / "policy.json").write_text(json.dumps({"version": 1, "evaluator": evaluator} | more))
    return ["doctor", "--policy", folder / "policy.json", "--state", folder / "state"]


def checks_of(done):
    """The report's checks by name, once its parts are seen to agree with each other."""
    assert done.returncode in (0, 1), done.stderr
    report = json.loads(done.stdout)
    failed = any(check["status"] == "fail" for check in report["checks"])
    assert (done.returncode, report["ok"]) == (int(failed), not failed)
    for check in report["checks"]:
        assert check["detail"] and (check["fix"] is None) == (check["status"] == "pass"), check
    return {check["name"]: check for check in report["checks"]}


def assert_healthy(checks, may_warn=MAY_WARN):
    assert list(checks) == CHECKS
    for name, check in checks.items():
        assert check["status"] in (("pass", "warn") if name in may_warn else ("pass",)), check


def test_every_check_passes_is_audited_and_touches_no_source(tmp_path, tripwire):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.execute("CREATE TABLE t (x)")
    (tmp_path / "key").write_text("a-secret-of-enough-length-81c3")
    sources = {
        "shop": {"type": "sqlite", "path": "shop.db", "tables": "*"},
        "api": {
            "type": "http",
            "base_url": f"http://127.0.0.1:{tripwire.server_port}",
            "allow_private_addresses": True,
            "endpoints": {"all": {"path": "/"}},
        },
    }
    # Too much to try in full, or too little for a probe.
    limits = {"memory_mb": 100_000, "processes": 30_000, "timeout_ms": 1, "result_bytes": 1}
    keys = {"agent": {"secret": {"file": "key"}, "sources": "*"}}
    done = sluis(
        *arguments(tmp_path, with_python(EVALUATOR), sources=sources, keys=keys, limits=limits), "--json"
    )
    checks = checks_of(done)
    assert_healthy(checks)
    assert json.loads(done.stdout)["backend"] == EVALUATOR["backend"]
    # With PostgreSQL there is no state folder to hide.
    assert ("(3 files)" if ON_POSTGRES else "(4 files)") in checks["gateway_files"]["detail"]

    exported = sluis("audit", "export", "--state", tmp_path / "state").stdout
    records = [json.loads(line) for line in exported.splitlines()]
    runs = {record["id"]: record for record in records}.values()
    assert [run["agent_id"] for run in runs] == ["sluis-doctor"] * 4
    assert [run["status"] for run in runs] == ["ok", "out_of_memory", "ok", "ok"]


def confidential_source(folder):
    (folder / "records").mkdir(exist_ok=True)
    return {"records": {"type": "folder", "path": "records", "confidential": True}}


def test_with_a_confidential_source_the_page_cache_is_closed_unless_the_policy_says_otherwise(tmp_path):
    def doctor(evaluator):
        return checks_of(
            sluis(*arguments(tmp_path, evaluator, sources=confidential_source(tmp_path)), "--json")
        )

    checks = doctor(EVALUATOR)
    assert_healthy(checks)
    assert "stay in memory" in checks["page_cache"]["detail"]
    checks = doctor(EVALUATOR | {"allow_covert_channels": True})
    assert [checks[name]["status"] for name in SHARED] == ["warn"] * 3


def test_the_probe_tells_a_cold_file_from_a_cached_one():
    cold_files = runpy.run_path(str(ROOT / "gateway/doctor/probes.py"))["cold_files"]
    # /tmp may be in memory, and so never cold.
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder, open(f"{folder}/a.py", "wb", 0) as file:
        file.write(b"#" * 10000)
        # The kernel counts a fault as major if it has to wait for the page's writeback.
        os.fsync(file.fileno())
        # The kernel may evict this file's pages, or Python's own, at any time. Probing reads them back.
        eventually(lambda: cold_files(folder) == [])

        def probe_after_eviction():
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            return cold_files(folder)

        assert eventually(probe_after_eviction) == [file.name]
        eventually(lambda: cold_files(folder) == [])


@pytest.mark.native
def test_the_smallest_limits_pass(tmp_path):
    limits = {"memory_mb": 16, "processes": 1, "scratch_mb": 1, "input_mb": 1, "request_mb": 1}
    assert_healthy(checks_of(sluis(*arguments(tmp_path, EVALUATOR, limits=limits), "--json")))


@pytest.mark.native
def test_with_no_policy_it_prints_a_table(tmp_path):
    done = sluis("doctor", "--state", tmp_path)
    *table, _, summary = done.stdout.splitlines()
    assert done.returncode == 0, done.stdout
    assert [line.split()[1] for line in table if line[0] != " "] == CHECKS
    assert summary.endswith(" warned, 0 failed.")


@pytest.mark.native
def test_soft_limits_warn_if_they_are_allowed_and_else_fail():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copy(SLUIS, folder)
        shutil.copytree(SLUIS.parent / "libexec", folder / "libexec")
        folder.chmod(0o777)
        nobody = {"user": 65534, "group": 65534, "extra_groups": []} if os.geteuid() == 0 else {}

        def doctor(allowed):
            command = [
                folder / "sluis",
                *arguments(folder, EVALUATOR | {"allow_soft_limits": allowed}),
                "--json",
            ]
            return subprocess.run(command, capture_output=True, text=True, timeout=120, cwd=folder, **nobody)

        lenient, strict = doctor(True), checks_of(doctor(False))
    checks = checks_of(lenient)
    assert_healthy(checks, MAY_WARN | {"memory", "processes", "soft_limits"})
    soft = {"memory": "no memory cgroup", "processes": "no pids cgroup", "soft_limits": "soft limit:"}
    for check, logged in soft.items():
        assert checks[check]["status"] == ("warn" if logged in lenient.stderr else "pass")
    if checks["soft_limits"]["status"] == "warn":
        assert strict["backend"]["status"] == "fail"
        assert "Delegate=yes" in strict["backend"]["fix"] and "Delegate=yes" in checks["soft_limits"]["fix"]
    else:
        assert_healthy(strict)


BUNDLE_FILE, BUNDLE_DATA, START, READY, RESULT, EXITED, DONE = 32, 33, 34, 64, 68, 71, 75
UNCONFINED_JOB = """
import ast, json, sys, types
*body, last = ast.parse(sys.stdin.read()).body
inputs = {"plan": types.SimpleNamespace(path=sys.argv[1], json=lambda: json.load(open(sys.argv[1])))}
exec(compile(ast.Module(body, []), "main.py", "exec"))
print(json.dumps(eval(compile(ast.Expression(last.value), "main.py", "eval"))))
"""


def frame(kind, payload=b""):
    return struct.pack("<II", kind, len(payload)) + payload


class CarelessGuard:
    """Claims every layer, and runs the probes as plain processes, aimed at the test's own folder."""

    def __init__(self, folder, leaked_file, leaked_environment):
        self.folder, self.leaks = folder, {"pass_fds": [leaked_file.fileno()], "env": leaked_environment}
        self.listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.listener.bind(str(folder / "guard"))
        self.listener.listen()
        self.thread = threading.Thread(target=self.serve)
        self.thread.start()

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.thread.join()
        self.listener.close()

    def serve(self):
        with suppress(OSError):
            while True:
                with self.listener.accept()[0] as connection:
                    self.be_a_container(connection)

    def be_a_container(self, connection):
        connection.recv(65536)
        stream, theirs = socket.socketpair()
        with stream, theirs:
            socket.send_fds(connection, [b'{"soft": []}'], [theirs.fileno()])
            stream.sendall(frame(READY, b'{"interpreter_bytes": 0, "landlock": true}'))
            assert json.loads(connection.recv(65536))["ask"] == "limit"
            connection.send(b"{}")
            result = self.run(self.read_bundle(stream))
            stream.sendall(frame(RESULT, result) + frame(EXITED, bytes(8)) + frame(DONE))
            connection.recv(65536)

    @staticmethod
    def read_bundle(stream):
        files, name = {}, None
        with stream.makefile("rb") as reader:
            while (header := struct.unpack("<II", reader.read(8)))[0] != START:
                payload = reader.read(header[1])
                name = payload.decode() if header[0] == BUNDLE_FILE else name
                files[name] = files.get(name, b"") + (payload if header[0] == BUNDLE_DATA else b"")
            reader.read(header[1])
        return files

    def run(self, files):
        plan = json.loads(files["input/plan.json"])
        if plan["probe"] == "memory" and not plan["hold_ms"]:
            return b'"the run after the hog goes wrong"'
        own = {"system_folders": [str(self.folder)], "scratch_folders": [str(self.folder / "absent")]}
        path = self.folder / "plan.json"
        path.write_text(json.dumps(plan | own | {"hold_ms": 0}))
        command = [sys.executable, "-c", UNCONFINED_JOB, path]
        return subprocess.run(
            command, input=files["job/main.py"], stdout=subprocess.PIPE, **self.leaks
        ).stdout


@pytest.mark.native
def test_every_probe_fails_where_nothing_confines_it(tmp_path):
    secret = {"SOME_TOKEN": "value-90ad"}
    with (tmp_path / "held").open("w") as held, closing(CarelessGuard(tmp_path, held, secret)):
        command = arguments(
            tmp_path,
            {"guard": str(tmp_path / "guard")},
            limits={"memory_mb": 16},
            sources=confidential_source(tmp_path),
        )
        done = sluis(*command, "--json", env=secret, pass_fds=[held.fileno()])
        descriptor = held.fileno()
    checks = checks_of(done)
    expected = {
        "network": "counted 1 connection",
        "system_folders": f"not read-only: {tmp_path}",
        "inputs": "create, append, truncate",
        "scratch": "can't write in",
        "capabilities": "CapBnd",
        "no_new_privs": "It is off",
        "seccomp": "unshare, setns, mount, chroot, memfd_create, prctl",
        "landlock": "isn't under Sluis's rules",
        "namespaces": "pid, mnt, net, ipc, uts, cgroup",
        "gateway_processes": f"its parent is {os.getpid()}",
        "gateway_environment": "SOME_TOKEN",
        "gateway_descriptors": f"descriptor {descriptor}",
        "gateway_files": f"the policy ({tmp_path / 'policy.json'})",
        "locks": "sees a lock that doctor holds",
        "counters": "/proc/uptime",
        "page_cache": "/proc/self/smaps",
        "memory": "kept 272 MB under a limit of 16 MB",
        "recovery": "not what was asked for",
        "processes": "10 processes under a limit of 6",
    }
    if "NoNewPrivs:\t1" in Path("/proc/self/status").read_text():
        del expected["no_new_privs"]
    for name, words in expected.items():
        assert checks[name]["status"] == "fail" and words in checks[name]["detail"], checks[name]
    assert "value-90ad" not in done.stdout
    assert not list(tmp_path.glob(".sluis-doctor-*"))


def failure_of(done):
    checks = checks_of(done)
    assert list(checks) == ["state", "backend"] and checks["backend"]["status"] == "fail"
    return checks["backend"]


@pytest.mark.native
@pytest.mark.parametrize(
    ("evaluator", "cause", "fix"),
    [
        ({"python": "/absent/python3"}, "/absent/python3", "Install CPython"),
        ({"guard": "absent.sock"}, "absent.sock doesn't answer", "Start sluis-guard"),
        ({"backend": "docker"}, "no-engine doesn't answer", "Start the engine"),
        ({"read_only_paths": ["."]}, "which holds the policy", "Move it out"),
    ],
)
def test_a_backend_that_cannot_start_gets_its_fix(tmp_path, evaluator, cause, fix):
    no_engine = {"DOCKER_HOST": f"unix://{tmp_path}/no-engine"}
    failure = failure_of(sluis(*arguments(tmp_path, evaluator), "--json", env=no_engine))
    assert cause in failure["detail"] and fix in failure["fix"]


def test_a_missing_image_gets_its_fix(tmp_path, engine):
    evaluator = (EVALUATOR if ON_DOCKER else {"backend": "docker"}) | {"image": "sluis-never-built"}
    failure = failure_of(sluis(*arguments(tmp_path, evaluator), "--json"))
    assert "no image sluis-never-built" in failure["detail"] and "./dev images" in failure["fix"]


@pytest.mark.native
def test_auto_explains_both_backends(tmp_path):
    # The limit is that of the test's own user namespace, and the second unshare uses it up.
    forbid = (
        'echo 1 > /proc/sys/user/max_user_namespaces && exec unshare --map-user=1000 --map-group=1000 "$@"'
    )
    doctor = [SLUIS, *arguments(tmp_path, {"allow_soft_limits": True}), "--json"]
    done = subprocess.run(
        ["unshare", "--map-root-user", "sh", "-c", forbid, "sh", *doctor],
        env=os.environ | {"DOCKER_HOST": f"unix://{tmp_path}/no-engine"},
        capture_output=True,
        text=True,
        timeout=120,
    )
    failure = failure_of(done)
    assert "user namespaces" in failure["detail"] and "no-engine" in failure["detail"]
    assert "user.max_user_namespaces" in failure["fix"] and "Start the engine" in failure["fix"]


@pytest.mark.native
@sqlite_only
def test_a_state_that_cannot_be_written_fails(tmp_path):
    (tmp_path / "file").touch()
    done = sluis("doctor", "--state", tmp_path / "file/state")
    assert done.returncode == 1 and done.stdout.startswith("FAIL  state")
    assert "Fix: Give --state" in done.stdout and "nothing about isolation was checked" in done.stdout


@pytest.mark.native
def test_a_bad_policy_or_command_line_is_refused(tmp_path):
    done = sluis(*arguments(tmp_path, {"backend": "none"}), "--json")
    assert (done.returncode, json.loads(done.stdout)["code"]) == (2, "invalid_policy")
    assert sluis("doctor", "more").returncode == sluis("doctor", "--key", "agent").returncode == 2
