"""The memory and CPU time that processes use."""

import os
from contextlib import suppress
from pathlib import Path

from support import host


def with_descendants(roots):
    return {pid for root in roots for pid in (root, *host.descendants(root))}


def _read_each(pids, name):
    for pid in pids:
        # One that has ended uses nothing.
        with suppress(FileNotFoundError, ProcessLookupError):
            yield Path(f"/proc/{pid}/{name}").read_text()


def _memory_mb(pids, *fields):
    """Only root may read this of a gateway, a supervisor or a container."""
    lines = (line.split() for text in _read_each(pids, "smaps_rollup") for line in text.splitlines())
    return sum(int(words[1]) for words in lines if words[0] in fields) / 1024


def private_mb(pids):
    return _memory_mb(pids, "Private_Clean:", "Private_Dirty:")


def describe_pss(pids):
    """PSS divides each shared page among the processes that map it, so it can be added up."""
    try:
        return f"{_memory_mb(pids, 'Pss:'):.0f} MB"
    except PermissionError:
        return "needs root"


def rss_mb(pid):
    return int(host.status_of(pid)["VmRSS"][0]) / 1024


def cpu_seconds(pids):
    user_and_system = (text.rpartition(") ")[2].split()[11:13] for text in _read_each(pids, "stat"))
    return sum(int(ticks) for pair in user_and_system for ticks in pair) / os.sysconf("SC_CLK_TCK")
