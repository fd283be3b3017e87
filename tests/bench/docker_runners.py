"""The ways to run a job in Docker, all on the evaluator's image. Each is a context that gives a Runner."""

import secrets
import subprocess
import time
from contextlib import contextmanager, nullcontext
from functools import partial

from bench.runners import JOB_ENVIRONMENT, Runner, lend, new_gateway, through_http, through_stdin, worker
from bench.timing import CLIENT_COUNT, PAUSE_SECONDS
from support import engine, host
from support.gateway import ROOT
from support.stack import running_stack

# Long enough to remove a container; and also to start the next and import pandas in it.
REMOVAL_SECONDS, REFILL_SECONDS = 0.25, 1.5
PYTHON = ["/opt/python/bin/python", "-I", "-"]
HARDENING = [
    *("--network=none", "--read-only", "--tmpfs=/tmp", "--cap-drop=ALL", "--security-opt=no-new-privileges"),
    *("--memory=512m", "--memory-swap=512m", "--cpus=1", "--pids-limit=64", "--log-driver=none"),
    *(f"--env={name}={value}" for name, value in JOB_ENVIRONMENT.items()),
]
LLM_SANDBOX_PYTHON = ROOT / "build/bench-venv/bin/python"
# Its pool runs the interpreter of this environment, which it would otherwise make with pip and a network.
# Without the signal, stopping each container takes ten seconds.
LLM_SANDBOX_DOCKERFILE = f"""\
FROM {engine.IMAGE}
USER root
RUN mkdir /sandbox && ln -s /opt/python /sandbox/.sandbox-venv
STOPSIGNAL SIGKILL
"""


def docker(*arguments, stdin=""):
    ended = subprocess.run(["docker", *arguments], input=stdin, capture_output=True, text=True, timeout=120)
    if ended.returncode != 0:
        raise RuntimeError(f"docker {arguments[0]} failed: {ended.stderr}")
    return ended.stdout.split()


def need_engine():
    if cause := engine.why_unusable():
        raise RuntimeError(cause)


def labelled(label):
    return docker("ps", "--all", "--quiet", f"--filter=label={label}")


@contextmanager
def new_label():
    """Removes the containers that have it at the end."""
    need_engine()
    label = f"sluis.bench.{secrets.token_hex(6)}"
    try:
        yield label
    finally:
        if ids := labelled(label):
            docker("rm", "--force", *ids)


def shims(container_ids):
    """The engine keeps a process for each container, as the parent of all that is in it."""
    states = (engine.call("GET", f"/containers/{each}/json")[1].get("State", {}) for each in container_ids)
    statuses = (host.status_of(state["Pid"]) for state in states if state.get("Pid"))
    return [int(status["PPid"][0]) for status in statuses if status]


@contextmanager
def sluis_docker(database, pause_seconds, **evaluator):
    def resident_pids():
        return [gateway.process.pid, *shims(each["Id"] for each in engine.containers_of(gateway))]

    need_engine()
    with new_gateway(database, backend="docker", **evaluator) as gateway, gateway:
        # A pool fills one container at a time.
        time.sleep(REFILL_SECONDS * evaluator.get("pool", CLIENT_COUNT))
        yield Runner(through_http(gateway).connect, resident_pids, pause_seconds)


sluis_nested = partial(sluis_docker, pause_seconds=PAUSE_SECONDS)
sluis_warm = partial(sluis_docker, pause_seconds=REFILL_SECONDS, pool=CLIENT_COUNT, container_per_run=True)
sluis_cold = partial(sluis_docker, pause_seconds=REMOVAL_SECONDS, pool=0)


@contextmanager
def sluis_compose(_database):
    """compose.yaml as it is, through its published port. It has the demo's sources."""
    need_engine()
    with running_stack() as stack:
        time.sleep(REFILL_SECONDS * CLIENT_COUNT)
        yield Runner(through_http(stack, stack.key).connect)


@contextmanager
def docker_run(database):
    with new_label() as label:
        command = ["docker", "run", "--rm", "-i", f"--label={label}", *HARDENING, engine.IMAGE, *PYTHON]
        yield Runner(partial(nullcontext, partial(through_stdin, command, database)))


@contextmanager
def docker_exec(database):
    """A container for each client, which all its jobs share. Each job has a new interpreter."""
    with new_label() as label:
        for _ in range(CLIENT_COUNT):
            docker("run", "--detach", f"--label={label}", *HARDENING, engine.IMAGE, "sleep", "600")
        ids = labelled(label)
        runs = [partial(through_stdin, ["docker", "exec", "-i", each, *PYTHON], database) for each in ids]
        yield Runner(lend(runs), partial(shims, ids))


@contextmanager
def llm_sandbox_image():
    need_engine()
    (image,) = docker("build", "--quiet", "--force-rm", "-", stdin=LLM_SANDBOX_DOCKERFILE)
    try:
        yield image
    finally:
        docker("rmi", image)


@contextmanager
def llm_sandbox(database):
    """One pool with a container for each client, and a session for each job. Jobs share the containers."""
    if not (LLM_SANDBOX_PYTHON.parents[1] / "installed").exists():
        raise RuntimeError(f"llm-sandbox isn't in {LLM_SANDBOX_PYTHON.parents[1]}; ./dev bench installs it")
    with llm_sandbox_image() as image, new_label() as label:
        arguments = ["bench.workers.pooled", image, label]
        with worker(LLM_SANDBOX_PYTHON, arguments, database, CLIENT_COUNT) as (pid, runs):
            yield Runner(lend(runs), lambda: [pid, *shims(labelled(label))])
