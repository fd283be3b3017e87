"""The suite's servers. All are on loopback or in its own folder."""

import posixpath
import re
import secrets
import select
import socket
from contextlib import ExitStack
from urllib.parse import parse_qs, unquote

from support.upstream import Upstream


class SocketTripwires(ExitStack):
    """Nothing serves these, so whatever has reached one waits there until `reached` looks."""

    def __init__(self, folder):
        super().__init__()
        self.sockets = {}
        self._add("TCP", socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0))
        self._add("UDP", socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0))
        self._add("ABSTRACT", socket.AF_UNIX, socket.SOCK_STREAM, f"\0sluis-test-{secrets.token_hex(8)}")
        for name, kind in [("UNIX", socket.SOCK_STREAM), ("UNIX_DATAGRAM", socket.SOCK_DGRAM)]:
            self._add(name, socket.AF_UNIX, kind, str(folder / name))
            (folder / name).chmod(0o777)
        self.addresses = {name: each.getsockname() for name, each in self.sockets.items()}

    def _add(self, name, family, kind, address):
        self.sockets[name] = listener = self.enter_context(socket.socket(family, kind))
        listener.bind(address)
        if kind == socket.SOCK_STREAM:
            listener.listen()

    def reached(self):
        """The names of those reached since the last call."""
        names = []
        for name, listener in self.sockets.items():
            while select.select([listener], [], [], 0)[0]:
                names.append(name)
                if listener.type == socket.SOCK_STREAM:
                    listener.accept()[0].close()
                else:
                    listener.recv(1)
        return names


class _Routes(dict):
    def __init__(self, fallback):
        self.fallback = fallback

    def get(self, path):
        return super().get(path, self.fallback)


class Api(Upstream):
    """An allowed upstream that reads URLs as loosely as real servers do.

    A request that the policy means to allow gets 404, so that no evaluator is spent on it. Any other gets
    the canary, and is kept in `strays`.
    """

    def __init__(self):
        super().__init__()
        self.routes = _Routes(self._answer)
        self.reset("")

    def reset(self, canary):
        self.canary, self.strays = canary, []
        self.routes.clear()
        self.requests.clear()

    def _answer(self, handler):
        path, _, query = handler.received.target.partition("#")[0].partition("?")
        path = posixpath.normpath(re.sub(";[^/]*", "", unquote(path).replace("\\", "/")))
        scopes = parse_qs(query).get("scope", []) + handler.headers.get_all("X-Scope", [])
        if re.fullmatch("/api/(note|items/[^/]+/summary)", path) and scopes == ["public"]:
            return handler.reply({}, 404)
        self.strays.append(handler.received.target)
        return handler.reply(self.canary)

    def heard(self, text):
        return any(text in f"{each.target}{each.headers}{each.body}" for each in self.requests)
