"""What a gateway holds, to show that it gives everything back."""

from support import host
from support.gateway import eventually


def holdings(gateway):
    pid = gateway.process.pid
    return {
        "descriptors": host.descriptor_count(pid),
        "threads": int(host.status_of(pid)["Threads"][0]),
        "processes": len(host.descendants(pid)),
        "cgroups": sum(len(list(tree.glob("run-*"))) for tree in host.cgroup_trees(gateway)),
    }


def await_holdings(gateway, most):
    def excess():
        return {name: (count, most[name]) for name, count in holdings(gateway).items() if count > most[name]}

    try:
        eventually(lambda: not excess())
    except AssertionError:
        raise AssertionError(f"still held, and allowed: {excess()}") from None
