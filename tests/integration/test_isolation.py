"""The evaluator's layers, seen from inside. Attempts to get a canary past them are in tests/exfiltration."""

import ctypes
import os
import platform
import resource
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import host
from support.gateway import KEY, ON_DOCKER, eventually
from support.plain import NAMED_SLEEPER, errno_of, plain_policy

STATUS = "dict(line.rstrip('\\n').split(':\\t', 1) for line in open('/proc/self/status') if ':\\t' in line)"


def test_unix_sockets_are_the_only_family(plain):
    allowed = plain.result("""
        import socket
        result = []
        for family in range(64):
            try:
                socket.socket(family, socket.SOCK_DGRAM).close()
                result.append(family)
            except PermissionError:
                pass
        """)
    assert allowed == [socket.AF_UNIX]


@pytest.mark.parametrize(
    "folder",
    ["/", "/usr", "/usr/lib", "/etc", "/dev", "/input", "/run/job", "/run/sluis", "/var/cache/sluis"],
)
def test_system_folders_are_read_only(plain, folder):
    assert errno_of(plain, f"open('{folder}/new', 'x')") in ("EROFS", "EACCES")


@pytest.mark.parametrize("folder", ["/workspace", "/tmp", "/dev/shm", "/home/sluis"])
def test_scratch_folders_are_writable_and_start_empty(plain, folder):
    for _ in range(2):
        assert errno_of(plain, f"assert os.listdir('{folder}') == []; open('{folder}/new', 'x')") is None


@pytest.mark.parametrize("change", ["open(path, 'a')", "os.remove(path)"])
def test_an_input_can_be_read_but_not_changed(plain, change):
    attempt = f"path = inputs['x'].path; assert open(path).read() == 'kept'; {change}"
    assert errno_of(plain, attempt, inputs={"x": {"text": "kept"}}) in ("EROFS", "EACCES")


def test_the_first_statement_has_no_privilege(plain):
    status = plain.result(STATUS)
    assert {int(status[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff", "Bnd", "Amb")} == {0}
    assert (status["NoNewPrivs"], status["Seccomp"]) == ("1", "2")
    assert set(status["Uid"].split()) == set(status["Gid"].split()) == {"1000"}


def test_every_namespace_is_new_for_every_run(plain):
    kinds = ["pid", "mnt", "net", "ipc", "uts", "cgroup"] + ([] if ON_DOCKER else ["user"])
    held = plain.send("POST", "/v1/runs", {"code": NAMED_SLEEPER})
    (job,) = eventually(lambda: host.named(plain, "sleeper"))
    others = {os.readlink(f"/proc/{pid}/ns/{kind}") for pid in ("self", job) for kind in kinds}
    mine = plain.result(f"import os\n[os.readlink('/proc/self/ns/' + kind) for kind in {kinds}]")
    held.close()
    eventually(lambda: not host.is_alive(job))
    assert len(set(mine) | others) == 3 * len(kinds)


@pytest.mark.native
def test_the_template_is_never_root_on_the_host(plain):
    status = host.status_of(host.template_of(plain))
    assert "0" not in status["Uid"]
    assert int(status["CapPrm"][0], 16) == 0
    if os.geteuid() == 0:
        assert "0" not in status["Gid"] and status["Groups"] == []


# Numbers on x86-64 and on arm64. With these arguments none of them would do anything if it were allowed.
REFUSED_CALLS = {
    "unshare": (272, 97),
    "setns": (308, 268),
    "mount": (165, 40),
    "chroot": (161, 51),
    "process_vm_readv": (310, 270),
    "bpf": (321, 280),
    "keyctl": (250, 219),
    "perf_event_open": (298, 241),
    "memfd_create": (319, 279),
    "inotify_add_watch": (254, 27),
    "vmsplice": (278, 75),
    "io_uring_setup": (425, 425),
    "clone3": (435, 435),
    "pidfd_getfd": (438, 438),
}


def test_calls_that_are_not_listed_do_not_exist(plain):
    numbers = {name: pair[platform.machine() != "x86_64"] for name, pair in REFUSED_CALLS.items()}
    code = (
        "import ctypes, errno\n"
        "libc = ctypes.CDLL(None, use_errno=True)\n"
        f"result = [name for name, number in {numbers}.items()\n"
        "    if (libc.syscall(number, -1, 0, 0, 0, 0, 0), ctypes.get_errno()) == (-1, errno.ENOSYS)]\n"
    )
    assert plain.result(code) == list(numbers)
    unconfined = subprocess.run(
        ["/usr/bin/python3", "-c", code + "print(result)"], capture_output=True, text=True
    )
    assert unconfined.returncode == 0 and "unshare" not in unconfined.stdout


def test_clone_makes_processes_but_no_namespaces(plain):
    clone = 56 if platform.machine() == "x86_64" else 220
    code = f"""
        import ctypes, os, signal
        def clones(flags):
            pid = ctypes.CDLL(None).syscall({clone}, flags | signal.SIGCHLD, 0, 0, 0, 0)
            if pid == 0:
                os._exit(0)
            return pid > 0
        [clones(0), clones(0x10000000)]
        """
    assert plain.result(code) == [True, False]


def test_a_crash_gives_the_hosts_reporter_nothing(plain):
    code = """
        import os, resource
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        resource.setrlimit(resource.RLIMIT_NOFILE, (99, 99))
        [resource.getrlimit(resource.RLIMIT_CORE)[0], resource.prlimit(os.getpid(), resource.RLIMIT_NOFILE),
         int(open("/proc/self/coredump_filter").read(), 16)]
        """
    may_be_raised = resource.getrlimit(resource.RLIMIT_CORE)[1] != 0
    assert plain.result(code) == [int(may_be_raised), [99, 99], 0]


@pytest.mark.native
def test_a_socket_made_later_in_a_shown_folder_is_out_of_reach_with_landlock_9(start_gateway, tmp_path):
    (tmp_path / "shown").mkdir()
    gateway = start_gateway(plain_policy({"read_only_paths": ["shown"]}))
    address = str(tmp_path / "shown/s")
    with socket.create_server(address, family=socket.AF_UNIX):
        os.chmod(address, 0o777)
        refusal = errno_of(gateway, f"socket.socket(socket.AF_UNIX).connect({address!r})")
    landlock_version = ctypes.CDLL(None).syscall(444, None, 0, 1)
    assert refusal == ("EACCES" if landlock_version >= 9 else None)


def test_only_its_own_processes_are_in_sight(plain):
    seen = "import os\n[p for p in os.listdir('/proc') if p.isdigit() and int(p) != os.getpid()]"
    assert plain.result(seen) == ["1"]


@pytest.mark.parametrize(
    "attempt",
    [
        "os.readlink('/proc/1/fd/4')",
        "open('/proc/1/mem', 'rb')",
        "os.listdir('/proc/1/cwd')",
        "resource.prlimit(1, resource.RLIMIT_NOFILE, (0, 0))",
        "os.nice(1); os.setpriority(os.PRIO_PROCESS, 1, 19)",
        "os.sched_setaffinity(1, {0})",
    ],
)
def test_the_supervisor_is_closed_to_the_job(plain, attempt):
    assert errno_of(plain, attempt) in ("EACCES", "EPERM", "ENOSYS")


def test_signals_do_not_stop_the_supervisor(plain):
    code = """
        import contextlib, os
        for number in range(1, 65):
            with contextlib.suppress(PermissionError):
                os.kill(1, number)
        "still here"
        """
    assert plain.result(code) == "still here"


def test_nothing_of_the_gateway_comes_along(start_gateway, tmp_path):
    with (tmp_path / "held").open("w") as held:
        gateway = start_gateway(plain_policy(), env={"CANARY": "canary-31f7"}, pass_fds=[held.fileno()])
    seen = gateway.result(f"""
        import os
        {{"fds": [n for n in range(1024) if os.path.lexists(f"/proc/self/fd/{{n}}")],
          "files": os.path.exists({str(tmp_path)!r}),
          "text": [open("/proc/" + name).read() for name in
                   ("self/environ", "self/cmdline", "self/mountinfo", "self/cgroup", "cmdline")]}}
        """)
    assert seen["fds"] == [0, 1, 2, 3] and not seen["files"]
    assert "HOME=/home/sluis" in seen["text"][0] and (ON_DOCKER or seen["text"][-1] == "")
    for secret in ("canary-31f7", KEY, str(tmp_path), "/sluis-"):
        assert secret not in "".join(seen["text"])


def test_concurrent_runs_get_only_their_own_inputs(plain):
    code = "import os, time\ntime.sleep(0.01)\n[os.listdir('/input'), inputs[list(inputs)[0]].json()]"
    numbers = range(6 if ON_DOCKER else 36)
    with ThreadPoolExecutor(12) as pool:
        results = pool.map(lambda n: plain.result(code, inputs={f"x{n}": {"json": n}}), numbers)
    assert list(results) == [[[f"x{n}.json"], n] for n in numbers]


def test_only_regular_files_come_back(plain):
    run = plain.run(f"""
        import os, socket
        os.symlink({str(plain.policy)!r}, "to-policy")
        os.symlink("/etc/passwd", "to-passwd")
        os.symlink("/etc", "to-folder")
        os.mkfifo("fifo")
        socket.socket(socket.AF_UNIX).bind("socket")
        os.mkdir("folder")
        open("folder/real", "w").close()
        """)
    assert [file["name"] for file in run["files"]] == ["folder/real"]


def test_no_process_outlives_its_run(plain):
    run = plain.run("""
        import ctypes, os, time
        ready, tell = os.pipe()
        if os.fork() == 0:
            os.setsid()
            ctypes.CDLL(None).prctl(15, b"daemon")
            os.write(tell, b"up")
            time.sleep(60)
        os.read(ready, 2).decode()
        """)
    assert run["result"] == "up"
    eventually(lambda: not host.named(plain, "daemon"))


def frame(kind, payload, length=None):
    return kind.to_bytes(4, "little") + (length or len(payload)).to_bytes(4, "little") + payload


@pytest.mark.parametrize(
    "forged",
    [
        frame(75, b""),
        frame(3, b"", length=2**32 - 1),
        frame(3, b'1, "status": "ok"'),
        frame(3, b'"\xff"'),
        frame(3, b"[" * 500 + b"]" * 500),
        frame(4, b" " * 70000),
        frame(6, b"\0"),
    ],
    ids=["supervisor's frame", "huge length", "spliced", "not UTF-8", "deep", "long error", "short exit"],
)
def test_forged_frames_end_only_their_own_run(plain, forged):
    run = plain.run(f"import os\nprint('before')\nsent = os.write(3, {forged!r})", "error")
    assert (run["error"]["type"], run["result"]) == ("ProtocolError", None)
    assert plain.result(f"import os\nsent = os.write(3, {frame(3, b'[7]')!r})") == [7]


def test_a_forged_error_is_reduced_to_the_known_fields(plain):
    forged = frame(4, b'{"type": "A", "message": "b", "line": "3", "status": "ok", "hint": [1]}')
    error = plain.run(f"import os\nos.write(3, {forged!r})\nos._exit(1)", "error")["error"]
    assert error == {"type": "A", "message": "b", "line": None, "traceback": "", "hint": None}
