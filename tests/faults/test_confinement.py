"""Each system call that confines something fails in turn, and then nothing runs.

A control lists the calls, so a new one is tried without a change here. The steps that the errors name are
compared with the tables in the source, so a step that no failure reaches fails the test too.
SLUIS_EVERY_CALL=1 also tries the calls that only repeat an earlier one on another file.
"""

import os
import re
import signal
import sqlite3
import struct
import subprocess
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import pytest

from support import host
from support.gateway import KEYS, ROOT, SLUIS, Gateway, eventually
from support.plain import plain_policy, soft_limits
from support.saboteur import Call, Process, Saboteur

pytestmark = pytest.mark.native

# The saboteur sees this call itself, so the proof doesn't rest on the gateway's reply.
MARKER = "/tmp/the-code-ran"
CODE = f"import os\nos.mkdir({MARKER!r})"
LAUNCHER = Process("sluis-evaluator", 0, 0)
READY, FAILED = 64, 65
NO_NEW_PRIVS = 38
PRIVATE_ROOT_STEPS = {"pass the evaluator's root on", "join the evaluator's root"}
# These need a real engine's masks, copies or pinner. tests/integration/test_docker_*.py has them.
STEPS_ON_AN_ENGINE = {
    "find the machine's counters masked",
    "list the processors",
    "lock the image",
    "hold the image",
    "open the cgroup's counter",
}
STEPS_OF_A_NEST = {
    "find a memory cgroup of the container's own",
    "make user namespaces",
    "serve an evaluator",
}
# The second is libseccomp's word for any failed call.
CAUSE = re.compile("Input/output error|Operation canceled")


def steps_in(source):
    steps = set(re.findall(r'\{[a-z_]+,\s+"([^"]+)"\}', (ROOT / source).read_text()))
    assert steps
    return steps


def steps_named(errors, steps):
    named = {call: [step for step in steps if f"can't {step}: " in text] for call, text in errors.items()}
    assert {call: errors[call] for call in errors if not named[call]} == {}
    return {step for found in named.values() for step in found}


def between(calls, is_first, is_last):
    start = next(at for at, call in enumerate(calls) if is_first(call))
    return calls[start : next(at for at in range(start, len(calls)) if is_last(calls[at])) + 1]


def distinct(calls):
    """One of each kind: the same call between the same neighbours is one more turn of a loop."""
    if os.environ.get("SLUIS_EVERY_CALL"):
        return calls
    kinds = {}
    for before, call, after in zip([calls[0], *calls], calls, [*calls[1:], calls[-1]], strict=False):
        telling = call.path if call.name == "mount" or call.path.startswith("/proc") else ""
        after_open = before.path if before.path.startswith("/proc") else ""
        kinds.setdefault((call.process, before.name, after_open, call.name, telling, after.name), call)
    return list(kinds.values())


def fail_each(attempt, calls, may_be_survived=lambda call: False, told_otherwise=()):
    """`attempt` gives an error's text, or None if all went on."""
    outcomes = {call: attempt(call) for call in distinct(calls)}
    assert [call for call, error in outcomes.items() if error is None and not may_be_survived(call)] == []
    assert attempt() is None
    errors = {call: error for call, error in outcomes.items() if error}
    # Otherwise the failure was ignored, and a later step happened to trip over it.
    told = [call for call in errors if call.name != "seccomp" and call not in told_otherwise]
    assert {call: errors[call] for call in told if not CAUSE.search(errors[call])} == {}
    print(f"{len(outcomes)} of {len(calls)} calls failed in turn, and {len(errors)} were fatal")
    return errors


class Victim:
    """A gateway under a saboteur. Its key has limits of its own, so every run makes a new evaluator."""

    def __init__(self, gateway, saboteur):
        self.gateway, self.saboteur = gateway, saboteur

    def run(self, *targets, **fields):
        self.saboteur.aim_at(*targets)
        reply = self.gateway.post_run(CODE, **fields)
        self.calls = list(self.saboteur.calls)
        assert set(targets) <= set(self.calls), "the call to fail was never made"
        ran = any(call.path == MARKER for call in self.calls)
        assert ran == (reply.status == 200), (targets, reply.body)
        assert ran or reply.json["code"] == ("source_failed" if fields else "evaluator_unavailable")
        return None if ran else reply.json["detail"]

    def end(self, name):
        for pid in host.named(self.gateway, name):
            doomed = [pid, *host.descendants(pid)]
            os.kill(pid, signal.SIGKILL)
            eventually(lambda doomed=doomed: not any(map(host.is_alive, doomed)))

    def run_on_new_template(self, *targets):
        self.end(LAUNCHER.name)
        return self.run(*targets)

    def run_on_new_helper(self, *targets):
        """Only the operator is told why a helper failed."""
        self.end("sluis-sql")
        logged = len(self.gateway.log.read_text())
        error = self.run(*targets, inputs={"x": {"source": "db", "sql": "SELECT n FROM t"}})
        return error and error + self.gateway.log.read_text()[logged:]


@pytest.fixture(scope="module")
def victim(tmp_path_factory):
    folder = tmp_path_factory.mktemp("victim")
    with closing(sqlite3.connect(folder / "data.db")) as database:
        database.executescript("CREATE TABLE t (n); INSERT INTO t VALUES (1)")
    policy = plain_policy(
        {"pool": 0},
        keys={"analyst": KEYS["analyst"] | {"limits": {"processes": 32}}},
        sources={"db": {"type": "sqlite", "path": "data.db", "tables": "*"}},
    )
    with Saboteur() as saboteur, Gateway(folder, policy, preexec_fn=saboteur.install) as gateway:
        yield Victim(gateway, saboteur)


def test_every_step_of_the_launcher(victim):
    assert victim.run_on_new_template() is None
    own = [call for call in victim.calls if call.process.name == LAUNCHER.name and call.name != "pidfd_open"]
    # The C library's last call before main asks for the stack's limit.
    calls = between(own, lambda call: call.name == "prlimit64", lambda call: call.name == "execve")[1:]

    def has_another_way(call):
        """Root builds the root later if it can't do so early. libseccomp asks what the kernel has."""
        return (call.name, call.nth, os.geteuid()) == ("unshare", 1, 0) or call.name == "seccomp"

    errors = fail_each(victim.run_on_new_template, calls, has_another_way)
    steps = (steps_in("evaluator/launcher/main.c") | {"start the template"}) - PRIVATE_ROOT_STEPS
    if os.geteuid() != 0:
        steps.remove("change from root to an unused user")
    assert steps_named(errors, steps) == steps


def test_the_root_that_is_built_late(victim):
    not_early = [Call(LAUNCHER, "unshare", "", 1)] if os.geteuid() == 0 else []
    assert victim.run_on_new_template(*not_early) is None
    names = [call.name for call in victim.calls]
    assert names.index("sethostname") < names.index("pivot_root")
    error = victim.run_on_new_template(*not_early, Call(LAUNCHER, "pivot_root", "", 1))
    assert "can't build the evaluator's root" in error


def test_every_step_of_an_evaluator(victim):
    assert victim.run() is None and victim.run() is None
    first, job = (
        [c for c in victim.calls if (c.process.depth, c.process.inner_pid) == (2, n)] for n in (1, 2)
    )
    calls = between(first, bool, lambda call: call.name == "execve")
    calls += between(job, bool, lambda call: call.name == "close_range")
    steps = steps_in("evaluator/fork/confine.c")
    # Without large pages, the bundle is mounted again with small ones.
    with_large_pages = next(call for call in calls if (call.name, call.path) == ("mount", "/run/job"))
    assert steps_named(fail_each(victim.run, calls, with_large_pages.__eq__), steps) == steps


def test_the_namespaces_and_cgroups_of_an_evaluator(victim):
    assert victim.run() is None and victim.run() is None
    (clone,) = (call for call in victim.calls if call.process.depth == 1 and call.name == "clone")
    settings = [
        call
        for call in victim.calls
        if re.search(r"(^|/)(memory|pids|cpu)\.", call.path) and call.arguments[2] & os.O_WRONLY
    ]
    assert settings or len(soft_limits(victim.gateway)) == 3
    assert "new namespaces" in victim.run(clone)
    for call in settings:
        assert re.search("cgroup|memory limit", victim.run(call) or ""), call
    assert victim.run() is None


def test_the_supervisor_hiding_from_the_job(victim):
    assert "Input/output error" in victim.run(Call(Process("sluis-superviso", 2, 1), "prctl", "", 1))
    assert victim.run() is None


def test_every_step_of_the_sql_helper(victim):
    assert victim.run_on_new_helper() is None
    own = [call for call in victim.calls if call.process.name == "sluis-sql"]
    load = [call for call in own if call.name == "seccomp"][-1]
    calls = between(own, lambda call: call.path == "/proc/self/oom_score_adj", load.__eq__)
    journal_check = [call for call in calls if "stat" in call.name][-1]

    def grants_nothing(call):
        """Without its owner's ids or its journal, the helper can reach less."""
        asks = call.name == "seccomp" and call != load
        return asks or call.name in ("setfsuid", "setfsgid") or call == journal_check

    steps = steps_in("gateway/sources/sqlite/helper/confine.c")
    assert steps_named(fail_each(victim.run_on_new_helper, calls, grants_nothing), steps) == steps


class Container:
    """Runs a container's entry point. The launcher stands in for the engine, so that a saboteur can reach it.

    The gateway sends code only after READY, so the first frame settles whether any would run.
    """

    def __init__(self, launcher):
        command = Path(f"/proc/{launcher}/cmdline").read_text().split("\0")
        self.view = command[: command.index("--")]
        self.view += ["--link", command[command.index("--") + 1], "/opt/python/bin/python"]
        self.view += ["--link", "/var/cache/sluis", "/bundle"]
        self.view += ["--copy", str(SLUIS.parent / "libexec/sluis/sluis-container"), "/sluis-container"]
        header = (ROOT / "common/evaluator_protocol.h").read_text()
        self.protocol = re.search(r"EVALUATOR_PROTOCOL_VERSION = (\d+)", header)[1]

    def start(self, *targets, protocol=None, more=(), separation="0", nests=False):
        """The launcher masks nothing in /proc, so only a container that may see the counters starts."""
        command = [*self.view, *more, "--", "/sluis-container", protocol or self.protocol, separation]
        if nests:
            # The image has this folder, and the launcher mounts an empty cache.
            first = ["/bin/sh", "-c", 'mkdir /var/cache/sluis/matplotlib; exec "$@" --nest --light', "sh"]
            command[command.index("--") + 1 : command.index("--") + 1] = first
        with ExitStack() as stack:
            saboteur = stack.enter_context(Saboteur())
            saboteur.aim_at(*targets)
            # Descriptor 4 is the launcher's lifeline.
            process = subprocess.Popen(
                ["sh", "-c", 'exec "$@" 3</dev/null 4<&0', "sh", *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                preexec_fn=saboteur.install,
            )
            stack.enter_context(process)
            kind, size = struct.unpack("<II", process.stdout.read(8))
            text = process.stdout.read(size).decode()
            self.calls = [call for call in saboteur.calls if call.process.name == "sluis-container"]
        assert kind in (READY, FAILED) and set(targets) <= set(self.calls)
        return text if kind == FAILED else None


def test_every_step_of_a_containers_entry_point(victim):
    assert victim.run() is None
    container = Container(*host.named(victim.gateway, LAUNCHER.name))
    assert container.start() is None
    first, job = ([call for call in container.calls if call.process.inner_pid == n] for n in (1, 2))
    loads = [[call for call in each if call.name == "seccomp"][-1] for each in (first, job)]
    calls = between(first, lambda call: call.name == "mkdir", lambda call: call.name == "execve")
    calls += between(job, bool, lambda call: call.name == "close_range")

    def only_asks(call):
        """Unless uname says gVisor, the job gets the stricter filter. An unmasked /sys needs no files."""
        is_probe = call.name in ("uname", "access") or call.path.startswith("/sys/fs/cgroup")
        return is_probe or (call.name == "seccomp" and call not in loads)

    errors = fail_each(container.start, calls, only_asks, told_otherwise=calls[:1])
    errors["protocol"] = container.start(protocol="0")
    errors["secret"] = container.start(more=["--link", "anywhere", "/run/secrets/token"])
    assert "the engine didn't mask /proc/" in container.start(separation="1")
    steps = steps_in("evaluator/container/main.c")
    assert steps_named(errors, steps) == steps - STEPS_ON_AN_ENGINE - STEPS_OF_A_NEST


def test_every_step_of_a_nesting_containers_template(victim, tmp_path):
    assert victim.run() is None
    container = Container(*host.named(victim.gateway, LAUNCHER.name))
    assert "can't find a memory cgroup" in container.start(nests=True)
    (tmp_path / "events").write_text("oom 0\noom_kill 0\n")
    start = partial(
        container.start, nests=True, more=["--copy", tmp_path / "events", "/sys/fs/cgroup/memory.events"]
    )
    assert start() is None
    calls = [call for call in container.calls if call.process.depth == 2]
    calls = between(calls, bool, lambda call: call.name == "prctl" and call.arguments[0] == NO_NEW_PRIVS)

    errors = fail_each(start, calls, lambda call: call.name == "seccomp")
    steps = steps_in("evaluator/container/nest_template.c")
    assert steps_named(errors, steps) == steps
