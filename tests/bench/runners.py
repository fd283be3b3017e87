"""The ways to run a job that need no container engine. Each is a context that gives a Runner."""

import json
import os
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import LifoQueue
from tempfile import TemporaryDirectory

from bench.timing import CLIENT_COUNT, PAUSE_SECONDS
from support.gateway import KEY, PYTHON, ROOT, Gateway
from support.sessions import Session

CALL_TIMEOUT_SECONDS = 90
# As in Sluis.
JOB_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "MPLBACKEND": "agg"}
PEERS_PYTHON = ROOT / "build/bench-peers/bin/python"
_gateway_remarks = set()


@dataclass
class Runner:
    # Gives a context for one client, with a function from a job to its output.
    connect: Callable
    # Gives the processes that stay between jobs, without their descendants.
    resident_pids: Callable = list
    pause_seconds: float = PAUSE_SECONDS
    has_pandas: bool = True


def lend(runs):
    """A `connect` that gives each client one of these to itself. A lone client always gets the same."""
    idle = LifoQueue()
    for run in runs:
        idle.put(run)

    @contextmanager
    def connect():
        run = idle.get()
        try:
            yield run
        finally:
            idle.put(run)

    return connect


@contextmanager
def new_gateway(database, **evaluator):
    """Not yet started."""
    source = {"type": "sqlite", "path": str(database), "tables": "*"}
    policy = {"sources": {"bench": source}, "evaluator": {"backend": "native"} | evaluator}
    with TemporaryDirectory(prefix="sluis-bench-") as folder:
        gateway = Gateway(Path(folder), policy)
        yield gateway
        # The gateway says here if it has no cgroups, which changes the figures.
        for line in gateway.log.read_text().splitlines():
            if line not in _gateway_remarks:
                _gateway_remarks.add(line)
                print(line, file=sys.stderr)


def through_http(gateway, key=KEY, **fields):
    """Each client has one connection, which is kept open."""
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}

    def run(connection, job):
        body = json.dumps(
            {"code": job.code, "language": job.language, "inputs": job.inputs, **fields}
        ).encode()
        connection.request("POST", "/v1/runs", body, headers)
        reply = json.loads(connection.getresponse().read())
        if reply["status"] != "ok":
            return reply
        return reply["stdout"] if job.language == "python" else reply["result"]

    @contextmanager
    def connect():
        with closing(gateway.connect()) as connection:
            connection.connect()
            yield partial(run, connection)

    return Runner(connect, lambda: [gateway.process.pid])


@contextmanager
def sluis_native(database):
    with new_gateway(database) as gateway, gateway:
        yield through_http(gateway)


@contextmanager
def sluis_session(database):
    with new_gateway(database) as gateway, gateway, Session(gateway) as session:
        yield through_http(gateway, session_id=session.id)


def through_stdin(command, database, job):
    ended = subprocess.run(
        command, input=job.as_script(database), capture_output=True, text=True, timeout=CALL_TIMEOUT_SECONDS
    )
    return ended.stdout if ended.returncode == 0 else f"exit status {ended.returncode}: {ended.stderr}"


@contextmanager
def bubblewrap(database):
    """A new sandbox and a new interpreter for each job. matplotlib's font cache is kept between them."""
    command = ["bwrap", "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
    for folder in ("/usr", "/etc", "/lib", "/lib64"):
        if Path(folder).exists():
            command += ["--ro-bind", folder, folder]
    command += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--ro-bind", database, database]
    # After /tmp, which would cover a virtual environment that lies there.
    command += ["--ro-bind", *[Path(PYTHON).parents[1]] * 2]
    with TemporaryDirectory(prefix="sluis-bench-") as cache:
        command += ["--bind", cache, cache]
        for name, value in (JOB_ENVIRONMENT | {"MPLCONFIGDIR": cache}).items():
            command += ["--setenv", name, value]
        command += [PYTHON, "-I", "-"]
        yield Runner(partial(nullcontext, partial(through_stdin, command, database)))


@contextmanager
def worker(python, arguments, database, client_count):
    """Starts a module of bench.workers. Once that is ready, gives its pid and a run for each client."""

    def receive(stream):
        if not (line := stream.readline()):
            raise RuntimeError(f"{arguments[0]} ended; its error is above")
        return json.loads(line)

    def run(stream, job):
        print(json.dumps(job.as_script(database)), file=stream, flush=True)
        return receive(stream)

    ours, theirs = zip(*(socket.socketpair() for _ in range(client_count)), strict=True)
    fds = [end.fileno() for end in theirs]
    command = [python, "-m", *arguments, *map(str, fds)]
    environment = os.environ | JOB_ENVIRONMENT | {"PYTHONPATH": str(ROOT / "tests")}
    environment["PATH"] = f"{Path(python).parent}:{environment['PATH']}"
    # It ends when its sockets do.
    with subprocess.Popen(command, env=environment, pass_fds=fds) as process, ExitStack() as stack:
        for end in theirs:
            end.close()
        for end in ours:
            stack.enter_context(end).settimeout(CALL_TIMEOUT_SECONDS)
        streams = [stack.enter_context(end.makefile("rw")) for end in ours]
        for stream in streams:
            receive(stream)
        yield process.pid, [partial(run, stream) for stream in streams]


@contextmanager
def no_sandbox(database, client_count=CLIENT_COUNT, python=PYTHON, module="bench.workers.plain"):
    """A warm process for each client, which runs one job after another."""
    with ExitStack() as stack:
        workers = [stack.enter_context(worker(python, [module], database, 1)) for _ in range(client_count)]
        yield Runner(lend(run for _, (run,) in workers), lambda: [pid for pid, _ in workers])


def peers_python():
    if not (PEERS_PYTHON.parents[1] / "installed").exists():
        raise RuntimeError(f"there is no {PEERS_PYTHON}; ./dev bench makes it beside the pinned environment")
    return PEERS_PYTHON


def jupyter(database):
    return no_sandbox(database, python=peers_python(), module="bench.workers.kernel")


@contextmanager
def monty(database):
    with worker(peers_python(), ["bench.workers.monty"], database, CLIENT_COUNT) as (pid, runs):
        yield Runner(lend(runs), lambda: [pid], has_pandas=False)
