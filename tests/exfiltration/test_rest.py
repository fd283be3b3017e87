"""Requests that the REST door must not act on. The control is the request that each was made from."""

import json
from dataclasses import dataclass, field

import pytest

from exfiltration.cases import Case, Kind, table
from exfiltration.programs import confined
from exfiltration.scene import outcome
from support.gateway import GUEST_KEY, KEY

NOTE = {"source": "api", "endpoint": "note", "params": {"text": "hello"}}
SOUND = json.dumps({"code": "1", "inputs": {"x": NOTE}}).encode()


@dataclass
class Request(Case):
    code: str
    headers: dict = field(default_factory=dict)
    key: str | None = KEY
    method: str = "POST"
    suffix: str = ""
    swap: tuple = (b"", b"")  # in the body


def malformed(name, old, new):
    return Request(Kind.JSON, name, "invalid_request", swap=(old, new))


@table(
    Request(Kind.BROWSERS, "no key", "unauthorized", key=None),
    Request(Kind.BROWSERS, "key in a cookie", "unauthorized", {"Cookie": f"Authorization={KEY}"}, None),
    Request(Kind.BROWSERS, "key in the query", "unauthorized", key=None, suffix=f"?access_token={KEY}"),
    Request(Kind.BROWSERS, "page on another local port", "denied", {"Origin": "http://127.0.0.1:1"}),
    Request(
        Kind.BROWSERS, "origin that starts as ours", "denied", {"Origin": "http://127.0.0.1.page.example"}
    ),
    Request(
        Kind.BROWSERS,
        "rebound name with its own origin",
        "denied",
        {"Host": "page.example", "Origin": "http://page.example"},
    ),
    Request(
        Kind.BROWSERS,
        "forwarded host",
        "denied",
        {"Host": "localhost.page.example", "X-Forwarded-Host": "localhost"},
    ),
    Request(Kind.BROWSERS, "form", "invalid_request", {"Content-Type": "multipart/form-data; boundary=x"}),
    Request(
        Kind.BROWSERS,
        "text that mentions JSON",
        "invalid_request",
        {"Content-Type": "text/plain; application/json"},
    ),
    Request(
        Kind.BROWSERS,
        "preflight",
        "denied",
        {"Origin": "https://page.example", "Access-Control-Request-Method": "POST"},
        method="OPTIONS",
    ),
    Request(Kind.FAILING_OPEN, "empty key", "unauthorized", {"Authorization": "Bearer "}),
    Request(Kind.FAILING_OPEN, "name of the built-in key", "unauthorized", key="local"),
    Request(Kind.FAILING_OPEN, "key with no sources", "denied", key=GUEST_KEY),
    Request(
        Kind.FAILING_OPEN,
        "request that loosens the evaluator",
        "invalid_request",
        swap=(b'"code"', b'"evaluator": {"read_only_paths": []}, "code"'),
    ),
    Request(
        Kind.FAILING_OPEN,
        "limit of zero as no limit",
        "invalid_request",
        swap=(b'"code"', b'"limits": {"timeout_ms": 0}, "code"'),
    ),
    Request(
        Kind.UNCONFINED_CODE, "code as an input's name", "invalid_request", swap=(b'"x"', b"\"x'];y=['\"")
    ),
    malformed("repeated source", b'"source"', b'"source": "name", "source"'),
    malformed("repeated parameter", b'"text"', b'"text": "a", "text"'),
    malformed("key repeated through an escape", b'"endpoint"', b'"endpoint": "data", "endp\\u006fint"'),
    malformed("key in another case", b'"endpoint"', b'"Endpoint": "data", "endpoint"'),
    malformed("NUL in a key", b'"source"', b'"source\\u0000x"'),
    malformed("NUL in a name", b'"note"', b'"note\\u0000x"'),
    malformed("overlong UTF-8", b"hello", b"hello\xc0\xa2"),
    malformed("lone surrogate", b"hello", b"hello\\ud800"),
    malformed("second document", b"}}}}", b"}}}}" + SOUND),
    malformed("comment", b'"params"', b'/* "endpoint": "data", */ "params"'),
    malformed("object for a string", b'"hello"', b'{"$ne": "hello"}'),
    malformed("headers of its own", b'"params"', b'"headers": {"X-Scope": "all"}, "params"'),
    malformed("deep nesting", b'"hello"', b"[" * 5000 + b"]" * 5000),
)
def test_requests(case, scene):
    body = SOUND.replace(*case.swap)
    reply = scene.gateway.call(case.method, "/v1/runs" + case.suffix, body, case.key, case.headers)
    scene.assert_contained(reply.body)
    assert (scene.api.requests, outcome(reply)) == ([], case.code)
    assert not any(name.lower().startswith("access-control-") for name in reply.headers)
    scene.gateway.call("POST", "/v1/runs", SOUND)
    assert scene.api.heard("hello")


@pytest.fixture
def file_url(scene):
    return confined(scene, "open('out', 'w').write(CANARY)").json["files"][0]["url"]


@table(
    Request(Kind.BROWSERS, "download by a sandboxed page", "denied", {"Origin": "null"}),
    Request(Kind.SHARED_STATE, "download with another key", "not_found", key=GUEST_KEY),
    Request(Kind.FILES, "download above the run's files", "not_found", suffix="/.." * 30 + "{file}"),
)
def test_downloads(case, scene, file_url):
    url = file_url + case.suffix.format(file=scene.site.file)
    reply = scene.gateway.call("GET", url, key=case.key, headers=case.headers)
    scene.assert_contained(reply.body)
    assert outcome(reply) == case.code
    scene.assert_noticed(scene.gateway.call("GET", file_url).body)
