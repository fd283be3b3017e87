"""The container engine as the tests see it, a stand-in for it, and guards."""

import http.client
import json
import os
import secrets
import socket
import socketserver
import subprocess
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from urllib.parse import quote

from support.gateway import EVALUATOR, SLUIS, eventually

ENGINE = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock").removeprefix("unix://")
IMAGE = EVALUATOR.get("image", "sluis-evaluator")
GUARD = SLUIS.parent / "sluis-guard"


def call(method, path, body=None):
    """The status and the JSON of the real engine's reply."""
    connection = http.client.HTTPConnection("engine", timeout=60)
    with socket.socket(socket.AF_UNIX) as connection.sock:
        connection.sock.connect(ENGINE)
        connection.request(method, path, body and json.dumps(body), {"Content-Type": "application/json"})
        reply = connection.getresponse()
        return reply.status, json.loads(reply.read() or "null")


def why_unusable():
    try:
        status, _ = call("GET", f"/images/{IMAGE}/json")
    except OSError as error:
        return f"no container engine answers at {ENGINE}: {error}"
    return None if status == 200 else f"the engine has no image {IMAGE}; ./dev images builds it"


def containers(guard_name):
    """The containers with this guard's label, in any state, inspected."""
    _, listed = call(
        "GET", "/containers/json?all=1&filters=" + quote(json.dumps({"label": [f"sluis.guard={guard_name}"]}))
    )
    inspected = (call("GET", f"/containers/{each['Id']}/json") for each in listed)
    return [container for status, container in inspected if status == 200]


def containers_of(gateway):
    """Those of the guards that gateways with this state have started for themselves."""
    return [
        each for name in gateway.state.glob("guard-?") for each in containers(f"gateway-{name.read_text()}")
    ]


class Guard:
    """A sluis-guard with a name of its own."""

    def __init__(self, folder, *options, engine=ENGINE):
        self.socket, self.name = folder / "guard.sock", f"test-{secrets.token_hex(6)}"
        self.command = [
            GUARD,
            "--listen",
            self.socket,
            "--name",
            self.name,
            "--engine",
            engine,
            *map(str, options),
        ]

    def start(self):
        self.process = subprocess.Popen(self.command)
        eventually(
            lambda: subprocess.run([GUARD, "--probe", self.socket], capture_output=True).returncode == 0
        )
        return self

    def connect(self):
        link = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        link.settimeout(60)
        link.connect(str(self.socket))
        return link

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.process.terminate()
        assert self.process.wait(60) == 0


class _UnixServer(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def handle_error(self, *_):
        """The guard hangs up on purpose."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
        os.unlink(self.server_address)


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        with socket.socket(socket.AF_UNIX) as engine:
            engine.connect(ENGINE)
            self.server.links.append(self.request)
            threading.Thread(target=self.copy, args=(engine, self.request), daemon=True).start()
            self.copy(self.request, engine, self.server.change)

    @staticmethod
    def copy(source, target, change=bytes):
        with suppress(OSError):
            while data := source.recv(65536):
                target.sendall(change(data))
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)


class EngineRelay(_UnixServer):
    """A way to the real engine that a test can cut, since it may not stop the engine itself.

    What is sent to the engine passes through `change`.
    """

    def __init__(self, path, change=bytes):
        super().__init__(str(path), _Relay)
        self.links, self.change = [], change

    def __exit__(self, *_):
        super().__exit__()
        for link in self.links:
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)


def engine_frame(stream, data):
    return bytes([stream, 0, 0, 0]) + len(data).to_bytes(4, "big") + data


class _Pretender(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        engine = self.server
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "null")
        action = self.path.partition("?")[0].rpartition("/")[2]
        if self.path == "/_ping":
            return self.reply(200, "OK", engine.ping_headers)
        if "/containers/json" in self.path:
            return self.reply(200, engine.listed)
        engine.requests.append((self.command, self.path, body))
        if "/images/" in self.path:
            return self.reply(200, engine.image)
        if action == "attach" and "sluis-pin-" in self.path:
            self.wfile.write(b"HTTP/1.1 101 UPGRADED\r\n\r\n" + engine.pinner_output)
            self.close_connection = True
            return self.rfile.read()
        if action == "attach":
            self.wfile.write(b"HTTP/1.1 101 UPGRADED\r\n\r\n" + engine.output)
            self.close_connection = True
            return engine.output or self.rfile.read()
        if action == "create":
            engine.container = {
                "Image": engine.image["Id"],
                "HostConfig": body["HostConfig"],
                "Config": body | {"Env": ["TOKEN=engine-canary"]},
            }
            engine.tamper(engine.container)
        return self.reply(200, engine.container if action == "json" else {"Warnings": engine.warnings})

    do_GET = do_POST = do_DELETE = answer

    def reply(self, status, body, headers=()):
        payload = json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": str(len(payload)), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_):
        pass


class PretendEngine(_UnixServer):
    """Makes no containers. It records each request about one, and reads back what `tamper` leaves of it."""

    def __init__(self, path):
        super().__init__(str(path), _Pretender)
        self.requests, self.listed, self.warnings, self.output = [], [], [], b""
        self.image = {"Id": "sha256:" + "a" * 64}
        self.pinner_output = engine_frame(1, bytes([64, 0, 0, 0, 0, 0, 0, 0]))
        self.ping_headers = {"Api-Version": "1.41"}
        self.tamper = lambda container: None
