"""Speaks to a sluis-guard as a gateway does."""

import json
import socket

ORDER = {
    "ask": "make",
    "protocol": 3,
    "memory_bytes": 256 << 20,
    "processes": 20,
    "cpus": 1,
    "scratch_bytes": 8 << 20,
    "bundle_bytes": 16 << 20,
    "separation": 1,
    "python_options": ["--preload", "json"],
}


def ask(link, message):
    """The answer, and the stream if one came with it."""
    link.send(message if isinstance(message, bytes) else json.dumps(message).encode())
    text, fds, _, _ = socket.recv_fds(link, 65536, 1)
    return json.loads(text), [socket.socket(fileno=fd) for fd in fds]


def ask_once(guard, message):
    """The answer, once the guard has also cleared up."""
    with guard.connect() as link:
        answer, _ = ask(link, message)
        link.shutdown(socket.SHUT_WR)
        assert link.recv(1) == b""
    return answer
