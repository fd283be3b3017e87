"""The ways to run a job. Each is a context that gives a function from a job to its output."""

import io
import json
import sqlite3
import subprocess
from contextlib import closing, contextmanager, redirect_stdout
from pathlib import Path
from types import SimpleNamespace

import pandas

from support.gateway import KEY


@contextmanager
def sluis(gateway):
    """Over one connection that is kept open."""
    headers = {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"}

    def run(job):
        connection.request(
            "POST", "/v1/runs", json.dumps({"code": job.code, "inputs": job.inputs}).encode(), headers
        )
        reply = json.loads(connection.getresponse().read())
        return reply["stdout"] if reply["status"] == "ok" else reply

    with closing(gateway.connect()) as connection:
        yield run


@contextmanager
def bubblewrap():
    """A new sandbox and a new interpreter for each job, with one BLAS thread as in Sluis."""
    command = ["bwrap", "--unshare-all", "--die-with-parent", "--cap-drop", "ALL"]
    for folder in ("/usr", "/etc", "/lib", "/lib64"):
        if Path(folder).exists():
            command += ["--ro-bind", folder, folder]
    command += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    command += ["--setenv", "OPENBLAS_NUM_THREADS", "1", "/usr/bin/python3", "-I", "-"]

    def run(job):
        ended = subprocess.run(command, input=job.code, capture_output=True, text=True)
        return ended.stdout if ended.returncode == 0 else ended.stderr

    yield run


@contextmanager
def plain_pandas(database_path):
    """`pandas.read_sql_query` in this process: warm, and with no sandbox."""

    def as_input(spec):
        return SimpleNamespace(df=lambda: pandas.read_sql_query(spec["sql"], database))

    def run(job):
        with redirect_stdout(io.StringIO()) as output:
            exec(job.code, {"inputs": {name: as_input(spec) for name, spec in job.inputs.items()}})
        return output.getvalue()

    with closing(sqlite3.connect(database_path)) as database:
        yield run
