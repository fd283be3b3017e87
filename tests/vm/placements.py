"""A gateway on cgroup v2, in each place where it may be started.

The file's name keeps pytest from collecting it outside the guest.
"""

import os
import signal
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from support import host
from support.gateway import eventually
from support.plain import NAMED_SLEEPER, plain_policy, soft_limits
from vm.launchers import (
    TOP,
    USER,
    LaunchedGateway,
    as_user,
    borrowed_cgroup,
    cgroup_of,
    delegate_cgroup,
    in_cgroup,
    in_login_session,
    in_service,
    in_users_service,
    new_name,
    systemctl,
)

HOARD = "import time\nheld = b'x' * (200 << 20)\ntime.sleep(20)"
SLEEPERS = "import subprocess\nlen([subprocess.Popen(['sleep', '60']) for _ in range({})])"
OWN_SCOPE = "system.slice/sluis-*.scope"
USERS_OWN_SCOPE = "user@*.service/app.slice/sluis-*.scope"
SERVICE = "system.slice/test-*.service"
USERS_SERVICE = "user@*.service/app.slice/test-*.service"

# How to start the gateway, and the cgroup in which it should then make its tree.
PLACES = {
    "root in a shared cgroup": (list, OWN_SCOPE),
    "root in a plain service": (lambda: in_service(new_name()), OWN_SCOPE),
    "root in a plain service with every controller": (
        lambda: in_service(new_name(), "CPUWeight=99"),
        OWN_SCOPE,
    ),
    "root in a delegated service": (lambda: in_service(new_name(), "Delegate=yes"), SERVICE),
    "user in a delegated service": (lambda: in_service(new_name(), "Delegate=yes", f"User={USER}"), SERVICE),
    "user in a login session": (in_login_session, USERS_OWN_SCOPE),
    "user in a plain service of their own": (lambda: in_users_service(new_name()), USERS_OWN_SCOPE),
    "user in a delegated service of their own": (
        lambda: in_users_service(new_name(), "Delegate=yes"),
        USERS_SERVICE,
    ),
}


@pytest.fixture(scope="module", autouse=True)
def _pure_v2_with_swap():
    assert Path("/proc/self/cgroup").read_text() == "0::/system.slice/sluis-tests.service\n"
    assert "/swap" in Path("/proc/swaps").read_text()


@pytest.fixture
def borrowed():
    with borrowed_cgroup() as folder:
        yield folder


@pytest.fixture
def launch():
    """Starts a gateway that, unless told otherwise, refuses to run without all three controllers."""
    launched = []
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o777)

        def start(launcher, allow_soft_limits=False):
            evaluator = {"pool": 1, "allow_soft_limits": allow_soft_limits}
            policy = plain_policy(evaluator, limits={"processes": 4})
            launched.append(LaunchedGateway(Path(name), policy, launcher))
            return launched[-1].start()

        yield start
        for gateway in launched:
            gateway.stop()


@contextmanager
def held_run(gateway, code=NAMED_SLEEPER, **fields):
    """Gives the cgroup of a run that is under way."""
    with closing(gateway.send("POST", "/v1/runs", {"code": code, **fields})):
        yield cgroup_of(eventually(lambda: gateway.named("sleeper"))[0])


def counter(file, name):
    return int(dict(line.split() for line in file.read_text().splitlines())[name])


def assert_memory_and_processes_are_limited(gateway):
    gateway.run(HOARD, "out_of_memory", limits={"memory_mb": 32})
    assert gateway.result(SLEEPERS.format(3)) == 3
    assert gateway.run(SLEEPERS.format(4), "error")["error"]["type"] == "BlockingIOError"


def assert_the_kernel_holds_every_limit(gateway):
    assert soft_limits(gateway) == []
    assert_memory_and_processes_are_limited(gateway)
    tree = cgroup_of(gateway.pid).parent
    assert counter(tree / "memory.events", "oom_kill") > 0
    # Two busy processes want more than the one processor that a run may use.
    spin = NAMED_SLEEPER.replace("time.sleep(60)", "import os\nos.fork()\nwhile True: pass")
    with held_run(gateway, spin, limits={"memory_mb": 100}) as run:
        assert run.parent == tree
        # 10 MB are for the pages that an evaluator copies from its template ahead of need.
        assert int((run / "memory.max").read_text()) >> 20 == 100 + 10
        settings = [(run / name).read_text() for name in ("memory.swap.max", "pids.max", "cpu.max")]
        assert settings == ["0\n", "5\n", "100000 100000\n"]
        eventually(lambda: counter(run / "cpu.stat", "nr_throttled") > 0)
    eventually(lambda: not run.exists())


def end_and_assert_nothing_is_left(gateway, ending):
    tree = cgroup_of(gateway.pid).parent
    with held_run(gateway) as run:
        pids = host.descendants(gateway.pid)
        if ending == signal.SIGKILL:
            gateway.end(ending)
    gateway.stop()
    eventually(lambda: not any(map(host.is_alive, pids)))
    eventually(lambda: not run.exists() and not tree.exists())
    assert "can't remove" not in gateway.log.read_text()


def listening_ports():
    sockets = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
    return [int(fields[1].partition(":")[2], 16) for fields in sockets if fields[3] == "0A"]


def state_of(cgroup):
    files = ("cgroup.procs", "cgroup.subtree_control", "cgroup.type")
    return [(cgroup / name).read_text() for name in files], [
        each for each in cgroup.iterdir() if each.is_dir()
    ]


@pytest.mark.parametrize("place", PLACES)
def test_limits_hold_and_nothing_is_left(launch, place):
    launcher, home = PLACES[place]
    ours = cgroup_of("self")
    before = state_of(ours)
    for ending in (signal.SIGKILL, signal.SIGTERM):
        gateway = launch(launcher())
        own = cgroup_of(gateway.pid).parents[1]
        assert own.match(home), own
        if ending == signal.SIGKILL:
            assert_the_kernel_holds_every_limit(gateway)
        end_and_assert_nothing_is_left(gateway, ending)
        eventually(lambda own=own: not own.exists())
        assert state_of(ours) == before


@pytest.mark.parametrize("user", ["root", USER])
def test_a_delegated_cgroup_is_put_back_as_it_was(borrowed, launch, user):
    own = delegate_cgroup(borrowed, user, "+memory +pids +cpu")
    before = state_of(own)
    for ending in (signal.SIGKILL, signal.SIGTERM, signal.SIGKILL):
        gateway = launch(in_cgroup(own) + as_user(user))
        assert cgroup_of(gateway.pid).parents[1] == own
        if ending == signal.SIGTERM:
            assert_the_kernel_holds_every_limit(gateway)
        end_and_assert_nothing_is_left(gateway, ending)
        assert state_of(own) == before


@pytest.mark.parametrize("whom", ["main", "all"])
def test_systemd_restarts_a_killed_service(launch, whom):
    name = new_name()
    gateway = launch(in_service(name, "Delegate=yes", f"User={USER}", "Restart=on-failure"))
    tree, pids = cgroup_of(gateway.pid).parent, [gateway.pid, *host.descendants(gateway.pid)]
    systemctl("kill", "--signal=KILL", f"--kill-whom={whom}", name)
    eventually(lambda: not any(map(host.is_alive, pids)))
    # The restarted service no longer has our pipe as its stdout.
    (gateway.port,) = eventually(listening_ports, 60)
    assert gateway.result("1") == 1 and soft_limits(gateway) == []
    assert not tree.exists()


@pytest.mark.parametrize("delegate", ["yes", "no"])
def test_a_service_outlasts_a_reload_and_stops_cleanly(launch, delegate):
    name = new_name()
    gateway = launch(in_service(name, f"Delegate={delegate}"))
    systemctl("daemon-reload")
    assert_the_kernel_holds_every_limit(gateway)
    own, pids = cgroup_of(gateway.pid).parents[1], [gateway.pid, *host.descendants(gateway.pid)]
    systemctl("stop", name)
    assert gateway.process.wait(60) == 0
    gateway.kill()
    assert not any(map(host.is_alive, pids))
    eventually(lambda: not own.exists())


def test_a_gateway_in_the_top_cgroup_stays_there(launch):
    gateway = launch(in_cgroup(TOP))
    assert cgroup_of(gateway.pid) == TOP and soft_limits(gateway) == []
    assert_memory_and_processes_are_limited(gateway)
    (tree,) = TOP.glob("sluis-*")
    gateway.stop()
    assert not tree.exists()


def test_a_user_with_no_cgroup_is_refused_or_told(launch):
    # The user's manager lingers for a while after the last session.
    systemctl("stop", "user@*.service", "user-runtime-dir@*.service")
    with pytest.raises(AssertionError, match=r"(?s)No memory cgroup can be had.*allow_soft_limits"):
        launch(as_user(USER))
    gateway = launch(as_user(USER), allow_soft_limits=True)
    assert soft_limits(gateway) == ["memory_mb", "processes", "cpus"]
    assert gateway.log.read_text().count("soft limit:") == 3
    assert_memory_and_processes_are_limited(gateway)


def test_only_a_controller_that_is_withheld_is_soft(borrowed, launch):
    """Before version 252, systemd gives a user's manager no cpu controller."""
    own = delegate_cgroup(borrowed, "nobody", "+memory +pids")
    before = state_of(own)
    with pytest.raises(AssertionError, match="No cpu cgroup can be had.*isn't delegated"):
        launch(in_cgroup(own) + as_user("nobody"))
    assert state_of(own) == before
    gateway = launch(in_cgroup(own) + as_user("nobody"), allow_soft_limits=True)
    assert soft_limits(gateway) == ["cpus"]
    assert_memory_and_processes_are_limited(gateway)
    gateway.stop()
    assert state_of(own) == before
