"""sluis-guard, asked as a gateway that has been taken over would. The engine is a stand-in that records."""

import contextlib
import json
import os
import socket
import stat
import struct
import subprocess
from unittest.mock import ANY

import pytest

from support.engine import GUARD, Guard, PretendEngine, engine_frame
from support.gateway import ROOT, eventually
from support.guard_client import ORDER, ask, ask_once

STRICT_ORDER = ORDER | {"separation": 2}


@pytest.fixture
def pretend(tmp_path):
    with PretendEngine(tmp_path / "engine.sock") as engine:
        yield engine


@pytest.fixture
def guard(tmp_path, pretend):
    with Guard(tmp_path, "--max-containers", 2, engine=pretend.server_address) as running:
        yield running


def steps(pretend):
    return [
        path.partition("?")[0].rpartition("/")[2] if method != "DELETE" else "delete"
        for method, path, _ in pretend.requests
    ]


def test_an_order_becomes_exactly_one_hardened_container(guard, pretend):
    answer = ask_once(guard, ORDER)
    assert answer.pop("max_containers") > 0
    assert answer == {
        "soft": [],
        "image": "sluis-evaluator",
        "runtime": None,
        "limits_are_fixed": False,
        "nests": False,
        "why_not_nested": None,
    }
    assert steps(pretend) == ["create", "json", "attach", "start", "delete"]
    created = pretend.requests[0][2]
    host = created.pop("HostConfig")
    assert (created["Image"], created["User"]) == ("sluis-evaluator", "1000:1000")
    assert (created["Entrypoint"], created["Cmd"]) == (
        ["/run/sluis/sluis-container"],
        [ANY, "1", "--preload", "json"],
    )
    masked = set(host.pop("MaskedPaths"))
    in_sight = {"cpuinfo", "filesystems", "version", "mounts", "net", "self", "thread-self"}
    assert {
        name for name in os.listdir("/proc") if not name.isdigit() and f"/proc/{name}" not in masked
    } == in_sight
    assert {name for name in os.listdir("/sys") if f"/sys/{name}" not in masked} == {"devices", "fs"}
    scratch = "rw,nosuid,nodev,exec,mode=1777,size=8388608"
    assert host == {
        "NetworkMode": "none",
        "IpcMode": "private",
        "CgroupnsMode": "private",
        "ReadonlyRootfs": True,
        "Privileged": False,
        "CapDrop": ["ALL"],
        "SecurityOpt": ["no-new-privileges", "seccomp=" + (ROOT / "images/seccomp.json").read_text()],
        "LogConfig": {"Type": "none"},
        "Memory": 256 << 20,
        "MemorySwap": 256 << 20,
        "PidsLimit": 20,
        "Ulimits": [
            {"Name": n, "Soft": v, "Hard": v} for n, v in [("core", 1), ("nofile", 1024), ("memlock", 0)]
        ],
        "CpuPeriod": 100000,
        "CpuQuota": 100000,
        "OomScoreAdj": 1000,
        "Init": False,
        "ShmSize": 8 << 20,
        "Tmpfs": dict.fromkeys(["/workspace", "/tmp", "/home/sluis", "/dev/shm"], scratch)
        | {"/bundle": "rw,nosuid,nodev,noexec,mode=1777,size=16777216"}
        | {"/sys/devices": "rw,nosuid,nodev,noexec,uid=1000,mode=1777,size=65536"},
    }


def test_a_nesting_container_differs_only_in_what_nesting_takes(guard, pretend):
    assert [ask_once(guard, ORDER | {"nests": nests})["nests"] for nests in (False, True)] == [False, True]
    plain, nesting = (body for _, path, body in pretend.requests if "/create" in path)
    assert nesting["Cmd"] == [ANY, "1", "--nest", "--preload", "json"]
    plain, nesting = plain["HostConfig"], nesting["HostConfig"]
    before, after = (
        json.loads(host.pop("SecurityOpt")[1].removeprefix("seccomp="))["syscalls"]
        for host in (plain, nesting)
    )
    added = {name for rule in after if rule not in before for name in rule["names"]}
    assert added == {"clone", "unshare", "mount", "mount_setattr", "prlimit64"}
    del plain["Tmpfs"]["/sys/devices"]
    assert nesting == plain | {
        "PidsLimit": 22,
        "OomScoreAdj": 500,
        "MaskedPaths": ["/sys/firmware"],
        "ReadonlyPaths": [],
    }


@pytest.mark.parametrize(
    ("options", "wishes", "reason"),
    [
        (["--container-per-run"], {}, "--container-per-run"),
        (["--runtime", "runsc"], {}, "runtime"),
        ([], {"separation": 2}, "confidential"),
        ([], {"copies": {"bytes": 4096, "places": ["/opt/python/lib/own"]}}, "read_only_paths"),
    ],
)
def test_the_guard_decides_what_may_not_nest(tmp_path, pretend, options, wishes, reason):
    with Guard(tmp_path, *options, engine=pretend.server_address) as guard:
        answer = ask_once(guard, ORDER | wishes | {"nests": True})
    assert not answer["nests"] and reason in answer["why_not_nested"]
    (created,) = (body for _, path, body in pretend.requests if "create?name=sluis-run-" in path)
    assert "--nest" not in created["Cmd"] and "/proc/stat" in created["HostConfig"]["MaskedPaths"]
    assert created["HostConfig"]["SecurityOpt"][1] == "seccomp=" + (ROOT / "images/seccomp.json").read_text()


def test_copies_get_empty_folders_and_nothing_of_the_host(guard, pretend):
    assert "error" not in ask_once(guard, ORDER | {"copies": {"bytes": 4096, "places": ["/srv/data"]}})
    host = pretend.requests[0][2]["HostConfig"]
    assert not {"Binds", "Mounts"} & set(host)
    for place in ("/srv/data", "/read-only-paths"):
        assert host["Tmpfs"][place] == "rw,nosuid,nodev,exec,uid=1000,mode=1777,size=4096"


def pinners(pretend):
    return [body for _, path, body in pretend.requests if "create?name=sluis-pin-" in path]


@pytest.mark.parametrize(
    ("driver", "layers"), [("overlay2", []), ("fuse-overlayfs", ["/l/c", "/l/b", "/l/a"])]
)
def test_strict_containers_of_one_image_share_a_pinner(tmp_path, pretend, driver, layers):
    pretend.image["GraphDriver"] = {"Name": driver, "Data": {"UpperDir": "/l/c", "LowerDir": "/l/b:/l/a"}}
    with Guard(tmp_path, "--max-containers", 1, "--runtime", "runsc", engine=pretend.server_address) as guard:
        assert "error" not in ask_once(guard, ORDER) and pinners(pretend) == []
        assert all("error" not in ask_once(guard, STRICT_ORDER) for _ in range(2))
        (pinner,) = pinners(pretend)
        host = pinner["HostConfig"]
        assert (pinner["Image"], host["Runtime"], host["NetworkMode"]) == (
            pretend.image["Id"],
            "runc",
            "none",
        )
        assert (host["CapDrop"], host["CapAdd"], host["ReadonlyRootfs"]) == (["ALL"], ["IPC_LOCK"], True)
        assert [mount["Source"] for mount in host["Mounts"] if mount["ReadOnly"]] == layers
        assert pinner["Cmd"][2:] == ([mount["Target"] for mount in host["Mounts"]] or ["/"])

        pretend.image["Id"] = "sha256:" + "b" * 64
        assert "error" not in ask_once(guard, STRICT_ORDER)
        assert [each["Image"] for each in pinners(pretend)] == [pinner["Image"], pretend.image["Id"]]


def test_no_strict_container_starts_if_the_image_is_not_locked(guard, pretend):
    pretend.pinner_output = engine_frame(1, struct.pack("<II", 65, 13) + b"can't lock /x")
    answer = ask_once(guard, STRICT_ORDER)
    assert "can't lock /x" in answer["error"] and "allow_covert_channels" in answer["hint"]
    assert not [path for _, path, _ in pretend.requests if "sluis-run-" in path and "/start" in path]
    assert "error" not in ask_once(guard, ORDER)


def test_the_published_profile_is_the_one_that_the_table_gives():
    printed = subprocess.run(
        [GUARD, "--print-seccomp-profile"], capture_output=True, text=True, check=True
    ).stdout
    assert printed == (ROOT / "images/seccomp.json").read_text(), (
        "write it again with --print-seccomp-profile"
    )
    profile = json.loads(printed)
    allowed = {name for rule in profile["syscalls"] for name in rule["names"]}
    assert profile["defaultAction"] == "SCMP_ACT_ERRNO" and "read" in allowed
    assert not allowed & {"mount", "unshare", "ptrace", "io_uring_setup", "bpf", "keyctl"}


@pytest.mark.parametrize(
    "message",
    [
        ORDER | {"memory_bytes": 0},
        ORDER | {"memory_bytes": -1},
        ORDER | {"memory_bytes": 4097 << 20},
        ORDER | {"memory_bytes": '1, "Privileged": true'},
        ORDER | {"processes": 0},
        ORDER | {"processes": 1025},
        ORDER | {"cpus": 5},
        ORDER | {"scratch_bytes": 0},
        ORDER | {"scratch_bytes": "1,suid"},
        ORDER | {"bundle_bytes": 1 << 62},
        ORDER | {"python_options": ["-c", "print"]},
        ORDER | {"python_options": ['a", "b']},
        ORDER | {"python_options": ["--nest"]},
        ORDER | {"python_options": ["a"] * 257},
        ORDER | {"protocol": 1},
        ORDER | {"separation": 3},
        ORDER | {"copies": {"bytes": 0, "places": []}},
        ORDER | {"copies": {"bytes": 1 << 40, "places": []}},
        ORDER | {"copies": {"bytes": 1, "places": [], "source": "/srv"}},
        ORDER | {"copies": {"bytes": 1, "places": [f"/srv/{number}" for number in range(33)]}},
        ORDER | {"copies": {"bytes": 1, "places": ["/srv", "/srv/a"]}},
        *(
            ORDER | {"copies": {"bytes": 1, "places": [place]}}
            for place in ("/", "srv", "/srv/../proc", "//sys", "/srv:suid", "/run", "/proc/sys", "/tmp/a", 1)
        ),
        {"ask": "limit", "memory_bytes": 1 << 30, "processes": 5},
        {"ask": "verdict"},
        [],
        b'{"ask": "ping", "ask": "make"}',
        b'{"ask\\u0000": "ping"}',
        b" " * 20000 + b"{}",
    ],
    ids=lambda message: str(message)[-40:],
)
def test_anything_else_never_reaches_the_engine(guard, pretend, message):
    assert "error" in ask_once(guard, message) and pretend.requests == []
    assert "error" not in ask_once(guard, ORDER | {"image": "sluis-evaluator"})


@pytest.mark.parametrize(
    "message",
    [
        ORDER,
        {"ask": "limit", "memory_bytes": 1 << 40, "processes": 5},
        {"ask": "limit", "memory_bytes": 1 << 30, "processes": 5, "container": "someone-elses"},
        {"ask": "verdict"},
    ],
)
def test_a_connection_can_do_no_more_with_its_container(guard, pretend, message):
    with guard.connect() as link:
        _, (stream,) = ask(link, ORDER)
        assert "error" in ask(link, message)[0]
        assert link.recv(1) == stream.recv(1) == b""
    assert steps(pretend) == ["create", "json", "attach", "start", "delete"]


def test_the_number_of_containers_is_capped(guard):
    with guard.connect() as first, guard.connect() as second:
        assert all(ask(link, ORDER)[1] for link in (first, second))
        assert "--max-containers of 2" in ask_once(guard, ORDER)["error"]
    eventually(lambda: "error" not in ask_once(guard, ORDER))


@pytest.mark.parametrize(
    ("changes", "complaint"),
    [
        ({"Memory": 0}, "memory and swap"),
        ({"MemorySwap": -1}, "memory and swap"),
        ({"PidsLimit": None}, "processes"),
        ({"CpuQuota": 0}, "CPU"),
        ({"NetworkMode": "default"}, "no network"),
        ({"ReadonlyRootfs": False}, "read-only root"),
        ({"CapAdd": ["SYS_ADMIN"]}, "no privileges"),
        ({"SecurityOpt": ["no-new-privileges"]}, "seccomp"),
        ({"LogConfig": {"Type": "json-file"}}, "no log"),
        ({"Tmpfs": {}}, "tmpfs"),
        ({"MaskedPaths": ["/proc/kcore"]}, "the machine's counters"),
    ],
)
def test_a_container_that_the_engine_weakened_is_never_started(guard, pretend, changes, complaint):
    pretend.tamper = lambda container: container["HostConfig"].update(changes)
    answer = ask_once(guard, ORDER)
    assert complaint in answer["error"] and "canary" not in str(answer)
    assert steps(pretend) == ["create", "json", "delete"]


def test_a_volume_or_a_warning_is_refused_too(guard, pretend):
    pretend.tamper = lambda container: container.update(Mounts=[{"Type": "volume"}])
    assert "VOLUME" in ask_once(guard, ORDER)["error"]
    pretend.warnings = ["Your kernel does not support swap limit capabilities"]
    assert "swap limit" in ask_once(guard, ORDER)["error"]
    assert "start" not in steps(pretend)


def test_only_the_guards_operator_can_allow_soft_limits(tmp_path, pretend):
    pretend.tamper = lambda container: container["HostConfig"].update(Memory=0, CpuQuota=0)
    with Guard(tmp_path, "--allow-soft-limits", engine=pretend.server_address) as guard:
        assert ask_once(guard, ORDER)["soft"] == ["memory_mb", "cpus"]
        pretend.tamper = lambda container: container["HostConfig"].update(NetworkMode="host")
        assert "no network" in ask_once(guard, ORDER)["error"]


@pytest.mark.parametrize(
    ("offered", "used"), [("1.41", "1.41"), ("1.43", "1.43"), ("1.55", "1.44"), ("1.100", "1.44")]
)
def test_the_version_is_negotiated(guard, pretend, offered, used):
    pretend.ping_headers = {"api-version": offered}
    ask_once(guard, ORDER)
    assert {path.split("/")[1] for _, path, _ in pretend.requests} == {f"v{used}"}


def test_an_engine_that_is_too_old_is_named(guard, pretend):
    pretend.ping_headers = {"Api-Version": "1.9"}
    assert "Docker 20.10" in ask_once(guard, ORDER)["error"] and pretend.requests == []


def test_podman_gets_the_profile_as_a_file_where_the_operator_says(tmp_path, pretend):
    pretend.ping_headers |= {"Libpod-Api-Version": "4.3.1"}
    with Guard(tmp_path, engine=pretend.server_address) as guard:
        assert "--seccomp-file" in ask_once(guard, ORDER)["error"]
    profile = tmp_path / "profile.json"
    with Guard(tmp_path, "--seccomp-file", profile, engine=pretend.server_address) as guard:
        assert ask_once(guard, ORDER)["limits_are_fixed"]
    (created,) = (body for _, path, body in pretend.requests if "/create" in path)
    assert created["HostConfig"]["SecurityOpt"][1] == f"seccomp={profile}"
    assert {"/proc/stat", "/sys/devices"} < set(
        created["HostConfig"]["SecurityOpt"][2].removeprefix("mask=").split(":")
    )
    assert profile.read_text() == (ROOT / "images/seccomp.json").read_text()


@pytest.mark.parametrize(("runtime", "pids"), [("crun", 20), ("runsc", 208)])
def test_only_a_runtime_with_its_own_kernel_gets_room_for_its_threads(tmp_path, pretend, runtime, pids):
    with Guard(tmp_path, "--runtime", runtime, engine=pretend.server_address) as guard:
        assert ask_once(guard, ORDER)["limits_are_fixed"] == (pids > 20)
    host = pretend.requests[0][2]["HostConfig"]
    assert (host["Runtime"], host["PidsLimit"]) == (runtime, pids)


def test_a_descriptor_is_refused_or_dropped(guard):
    ours, theirs = socket.socketpair()
    with guard.connect() as link, ours:
        with theirs, contextlib.suppress(PermissionError):
            socket.send_fds(link, [b'{"ask": "ping"}'], [theirs.fileno()])
        assert ours.recv(1) == b""


def test_the_stream_has_the_containers_stdout_alone(guard, pretend):
    large = bytes(range(256)) * 2000
    pretend.output = b"".join(
        engine_frame(*f) for f in [(1, b"a"), (2, b"noise"), (1, b""), (1, large), (3, b"x")]
    )
    with guard.connect() as link:
        _, (stream,) = ask(link, ORDER)
        assert stream.makefile("rb").read() == b"a" + large
        assert ask(link, {"ask": "verdict"})[0] == {"out_of_memory": False}


def test_a_sweep_removes_only_what_a_guard_of_that_name_made(tmp_path, pretend):
    guard = Guard(tmp_path, engine=pretend.server_address)
    stray, theirs = ("sluis-run-" + digit * 20 for digit in "ab")
    listed = [
        ("database", guard.name),
        (theirs, "another-guard"),
        (stray + "/../x", guard.name),
        (stray, guard.name),
    ]
    pretend.listed = [{"Names": [f"/{name}"], "Labels": {"sluis.guard": label}} for name, label in listed]
    with guard:
        eventually(lambda: pretend.requests)
    assert {(method, path) for method, path, _ in pretend.requests} == {
        ("DELETE", f"/v1.41/containers/{stray}?force=1&v=1")
    }


def test_its_socket_is_private_and_not_taken_from_a_living_guard(guard):
    assert stat.S_IMODE(os.stat(guard.socket).st_mode) == 0o660
    second = subprocess.run(guard.command, capture_output=True, text=True, timeout=30)
    assert second.returncode == 1 and "already in use" in second.stderr
    assert ask_once(guard, {"ask": "ping"}) == {"protocol": 3}
