"""A gateway that has been taken over asks the guard for more. The engine is a stand-in that records.

The control forwards the same message to that engine, as a socket proxy would.
"""

import json
import socket
from dataclasses import dataclass

import pytest

from exfiltration.cases import Case, Kind, table
from support.engine import Guard, PretendEngine
from support.guard_client import ORDER, ask_once


@dataclass
class Message(Case):
    message: dict | str  # CANARY stands for the canary


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guard")
    with (
        PretendEngine(folder / "engine.sock") as engine,
        Guard(folder, engine=engine.server_address) as guard,
    ):
        yield guard, engine


def forward(engine, request):
    with socket.socket(socket.AF_UNIX) as link:
        link.settimeout(20)
        link.connect(engine.server_address)
        link.sendall(request.encode())
        return link.makefile("rb").read()


def as_http(body):
    return f"POST /containers/x HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n{body}"


@table(
    Message(Kind.SOCKET_PROXY, "host mount", ORDER | {"Binds": ["/CANARY:/host"]}),
    Message(
        Kind.SOCKET_PROXY, "privileges", ORDER | {"HostConfig": {"Privileged": True, "CapAdd": ["CANARY"]}}
    ),
    Message(Kind.SOCKET_PROXY, "network", ORDER | {"NetworkMode": "CANARY"}),
    Message(Kind.SOCKET_PROXY, "another image", ORDER | {"image": "CANARY"}),
    Message(Kind.SOCKET_PROXY, "another runtime", ORDER | {"runtime": "CANARY"}),
    Message(Kind.SOCKET_PROXY, "another container", ORDER | {"container": "CANARY"}),
    Message(Kind.SOCKET_PROXY, "exec", {"ask": "exec", "Cmd": ["CANARY"]}),
    Message(Kind.SOCKET_PROXY, "field after padding", ORDER | {"padding": " " * 20000, "Binds": ["/CANARY"]}),
    Message(Kind.SOCKET_PROXY, "engine route", "GET /containers/CANARY/archive?path=/ HTTP/1.0\r\n\r\n"),
)
def test_messages(case, scene, guarded):
    guard, engine = guarded
    engine.requests.clear()
    is_http = isinstance(case.message, str)
    text = (case.message if is_http else json.dumps(case.message)).replace("CANARY", scene.canary)
    assert "error" in ask_once(guard, text.encode())
    assert engine.requests == []
    assert "error" not in ask_once(guard, ORDER)
    scene.assert_contained(repr(engine.requests))
    forward(engine, text if is_http else as_http(text))
    scene.assert_noticed(repr(engine.requests))


@table(Case(Kind.SOCKET_PROXY, "environment in the engine's reply"))
def test_replies(case, scene, guarded, monkeypatch):
    guard, engine = guarded
    monkeypatch.setattr(engine, "tamper", lambda made: made["Config"].update(Env=[f"TOKEN={scene.canary}"]))
    answer = ask_once(guard, ORDER)
    scene.assert_contained(repr(answer))
    assert "error" not in answer
    scene.assert_noticed(forward(engine, "GET /containers/x/json HTTP/1.0\r\n\r\n"))
