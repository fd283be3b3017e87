"""What a gateway has made on the host: processes and cgroups."""

import os
from pathlib import Path

from support import engine


def _read(path):
    """A process can end at any moment, and then has no files."""
    try:
        return Path(path).read_text()
    except OSError:
        return ""


def children(pid):
    """A thread that ends leaves its children to the first thread, so that one is read last."""
    try:
        tasks = [f"/proc/{pid}/task/{task}/children" for task in reversed(os.listdir(f"/proc/{pid}/task"))]
        return list(dict.fromkeys(int(child) for task in tasks for child in _read(task).split()))
    except OSError:
        return []


def descendants(pid):
    return [each for child in children(pid) for each in (child, *descendants(child))]


def name_of(pid):
    return _read(f"/proc/{pid}/comm").strip()


def is_alive(pid):
    state = _read(f"/proc/{pid}/stat").rpartition(") ")[2][:1]
    return state not in ("", "Z", "X")


def status_of(pid):
    lines = (line.partition(":") for line in _read(f"/proc/{pid}/status").splitlines())
    return {name: value.split() for name, _, value in lines}


def named(gateway, name):
    """The living processes with this name beneath the gateway, or in its containers."""
    roots = [gateway.process.pid, *(each["State"]["Pid"] for each in engine.containers_of(gateway))]
    return [
        pid for root in roots if root for pid in descendants(root) if name_of(pid) == name and is_alive(pid)
    ]


def template_of(gateway, option=None):
    """The usual template, or the one that was started with `--light`, `--charts` or `--duckdb`."""
    launchers = (pid for pid in children(gateway.process.pid) if name_of(pid) == "sluis-evaluator")
    (template,) = (
        pid
        for launcher in launchers
        for pid in children(launcher)
        if {"--light", "--charts", "--duckdb"} & set(_read(f"/proc/{pid}/cmdline").split("\0"))
        == {option} - {None}
    )
    return template


def cgroup_trees(gateway):
    """The folders in which the gateway makes its evaluators' cgroups. Its sweeper has them as arguments."""
    arguments = (_read(f"/proc/{pid}/cmdline").split("\0")[1:] for pid in named(gateway, "sluis-sweeper"))
    return [Path(folder) for folders in arguments for folder in folders if folder]


def descriptor_count(pid):
    """The gateway hides its descriptors from its user's other processes, but Linux 6.2 still counts them."""
    try:
        return len(os.listdir(f"/proc/{pid}/fd"))
    except PermissionError:
        return os.stat(f"/proc/{pid}/fd").st_size


def start_of(pid):
    """Its arguments and its environment, as far as this user may read them."""
    return _read(f"/proc/{pid}/cmdline") + _read(f"/proc/{pid}/environ")
