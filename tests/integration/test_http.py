"""HTTP sources: what is sent for a caller's parameters, and what becomes of the reply."""

import gzip
import json
import zlib
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier, Event
from urllib.parse import quote

import pytest

from support.gateway import Gateway, eventually
from support.upstream import Upstream

TOKEN = "tok/en+9f3a=1c7e"
TEXT = {"type": "string"}
OPTIONAL = {"required": False}
METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]
ENDPOINTS = {method.lower(): {"method": method, "path": "/data"} for method in METHODS} | {
    "records": {"path": "/data", "records": "/data/items"},
    "item": {"path": "/items/{id}", "description": "One item", "params": {"id": TEXT}},
    "dotted": {"path": "/items/..{suffix}/{n}.json", "params": {"suffix": TEXT, "n": {"type": "integer"}}},
    "search": {
        "path": "/data?v=2",
        "params": {
            "q": TEXT | OPTIONAL,
            "tag[]": {"type": "array", "items": TEXT} | OPTIONAL,
            "above": {"type": "number"} | OPTIONAL,
            "open": {"type": "boolean"} | OPTIONAL,
            "limit": {"type": "integer", "default": 10},
        },
    },
    "report": {
        "method": "POST",
        "path": "/data",
        "params": {"id": {"type": "integer", "in": "body"}, "note": TEXT | OPTIONAL | {"in": "body"}},
    },
}


@pytest.fixture(scope="module")
def server():
    with Upstream() as running:
        yield running


@pytest.fixture(scope="module")
def gateway(server, tmp_path_factory):
    headers = {"Authorization": {"env": "API_TOKEN", "prefix": "Bearer "}, "X-Client": "reports"}
    source = server.source(ENDPOINTS, base_url=f"{server.url}/api", headers=headers, redirects="base_url")
    policy = {"sources": {"api": source}, "limits": {"input_mb": 2, "concurrency": 5}}
    with Gateway(tmp_path_factory.mktemp("http"), policy, env={"API_TOKEN": TOKEN}) as running:
        yield running


@pytest.fixture
def api(server):
    server.routes.clear()
    server.requests.clear()
    server.serve("/api/data", [{"ok": 1}])
    return server


def ask(endpoint="get", **params):
    return {"source": "api", "endpoint": endpoint, "params": params}


def text_of(gateway, spec):
    return gateway.result("inputs['x'].text()", inputs={"x": spec})


def targets(api):
    return [request.target for request in api.requests]


def test_the_gateway_adds_the_headers_and_keeps_no_cookies(gateway, api):
    api.serve("/api/data", [{"id": 2**53 + 1}], headers={"Set-Cookie": "session=1"})
    for _ in range(2):
        assert gateway.rows(ask()) == [{"id": 2**53 + 1}]
    headers = api.requests[1].headers
    assert set(headers) == {"Host", "User-Agent", "Accept", "Accept-Encoding", "Authorization", "X-Client"}
    assert (headers["Authorization"], headers["X-Client"]) == (f"Bearer {TOKEN}", "reports")


def test_sources_are_described_without_urls_or_headers(gateway, api):
    reply = gateway.call("GET", "/v1/sources")
    endpoints = {endpoint["name"]: endpoint for endpoint in reply.json["sources"][0]["endpoints"]}
    assert set(endpoints) == set(ENDPOINTS)
    params = {"id": {"type": "string", "required": True}}
    assert endpoints["item"] == {"name": "item", "description": "One item", "method": "GET", "params": params}
    for hidden in ("127.0.0.1", "/items", "Authorization", "X-Client", TOKEN):
        assert hidden not in reply.body.decode()


@pytest.mark.parametrize(
    "asked", [{"endpoint": "absent"}, {"endpoint": "GET"}, {"sql": "SELECT 1"}, {"query": "get"}]
)
def test_anything_but_a_listed_endpoint_is_denied(gateway, api, asked):
    assert "item, dotted, search" in gateway.refusal({"source": "api"} | asked, "denied")["hint"]
    assert api.requests == []


@pytest.mark.parametrize("value", ["a b", "a?b=c#d", "%2e%2e", "...", "..;", "@host:1", "{id}", "雨"])
def test_a_path_parameter_stays_one_segment(gateway, api, value):
    target = f"/api/items/x{quote(value, safe='')}"
    api.serve(target, [])
    assert gateway.rows(ask("item", id=f"x{value}")) == []
    assert targets(api) == [target]


@pytest.mark.parametrize("value", [".", "a/b", "a\\b", "a\0b", "a\nb", "\x7f", "\x85", 5])
def test_a_value_that_is_no_segment_is_refused(gateway, api, value):
    gateway.refusal(ask("item", id=value), "invalid_request")
    assert api.requests == []


def test_a_finished_segment_is_checked_too(gateway, api):
    api.serve("/api/items/..x/5.json", [])
    gateway.refusal(ask("dotted", suffix=";x", n=5), "invalid_request")
    assert gateway.rows(ask("dotted", suffix="x", n=5.0)) == []
    assert targets(api) == ["/api/items/..x/5.json"]


def test_query_parameters_follow_the_fixed_query(gateway, api):
    gateway.rows(ask("search"))
    gateway.rows(ask("search", q="x&v=3#\r\n", above=1e20, open=False, limit=3, **{"tag[]": ["a b", ""]}))
    assert targets(api) == [
        "/api/data?v=2&limit=10",
        "/api/data?v=2&q=x%26v%3D3%23%0D%0A&tag%5B%5D=a%20b&tag%5B%5D=&above=1e%2B20&open=false&limit=3",
    ]


def test_null_counts_as_left_out(gateway, api):
    gateway.rows(ask("search", q=None, limit=None))
    gateway.rows(ask("report", id=1, note=None))
    assert targets(api)[0] == "/api/data?v=2&limit=10"
    assert json.loads(api.requests[1].body) == {"id": 1}
    gateway.refusal(ask("report", id=None), "invalid_request")


def test_a_url_has_a_limit(gateway, api):
    assert "65536 bytes" in gateway.refusal(ask("search", q=" " * 30_000), "invalid_request")["detail"]
    assert api.requests == []


def test_body_parameters_are_sent_as_json(gateway, api):
    params = {"id": 2**53 + 1, "note": '"},\0雨' * 2000}
    gateway.rows(ask("report", **params))
    (request,) = api.requests
    assert (request.method, request.target, json.loads(request.body)) == ("POST", "/api/data", params)
    assert request.headers["Content-Type"] == "application/json"


@pytest.mark.parametrize("method", METHODS)
def test_each_method_is_sent_without_a_body(gateway, api, method):
    assert text_of(gateway, ask(method.lower())) == ("" if method == "HEAD" else '[{"ok": 1}]')
    (request,) = api.requests
    assert (request.method, request.body, request.headers["Content-Type"]) == (method, b"", None)


@pytest.mark.parametrize(
    ("status", "method", "then"),
    [
        (301, "POST", "GET"),
        (302, "POST", "GET"),
        (303, "PUT", "GET"),
        (302, "PUT", "PUT"),
        (303, "HEAD", "HEAD"),
    ],
)
def test_a_redirect_gets_the_right_method(gateway, api, status, method, then):
    api.serve("/api/data", b"moved", status, {"Location": "new?a=1"})
    api.serve("/api/new", b"")
    assert text_of(gateway, ask(method.lower())) == ""
    assert [(r.method, r.target) for r in api.requests] == [(method, "/api/data"), (then, "/api/new?a=1")]


@pytest.mark.parametrize(("status", "body"), [(303, b""), (307, b'{"id":1}'), (308, b'{"id":1}')])
def test_a_redirect_keeps_the_body_only_with_its_method(gateway, api, status, body):
    api.serve("/api/data", b"moved " * 50_000, status, {"Location": f"{api.url}/api/new"})
    api.serve("/api/new", [{"new": 1}])
    assert gateway.rows(ask("report", id=1)) == [{"new": 1}]
    assert (api.requests[1].body, api.requests[1].headers["Authorization"]) == (body, f"Bearer {TOKEN}")


def test_a_redirect_loop_ends(gateway, api):
    api.serve("/api/data", b"", 307, {"Location": "/api/data"})
    assert "more than 5 times" in gateway.refusal(ask(), "source_failed")["detail"]
    assert len(api.requests) == 6


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("application/vnd.api+json", b'[{"a": "\\u00e9"}]'),
        ("application/x-ndjson", '{"a": "é"}\n'.encode()),
        ("text/csv; charset=ISO-8859-1", "a\né\n".encode("latin-1")),
        ("text/tab-separated-values; charset=utf-16", "a\né\n".encode("utf-16")),
    ],
)
def test_the_content_type_says_how_to_read_rows(gateway, api, content_type, body):
    api.serve("/api/data", body, headers={"Content-Type": content_type})
    assert gateway.rows(ask()) == [{"a": "é"}]


def test_records_make_it_json_whatever_the_type(gateway, api):
    api.serve("/api/data", {"data": {"items": [{"a": 1}]}}, headers={"Content-Type": "text/plain"})
    assert gateway.rows(ask("records")) == [{"a": 1}]


def test_bytes_arrive_unchanged(gateway, api):
    api.serve("/api/data", bytes(range(256)) * 999, headers={"Content-Type": None})
    assert gateway.result("inputs['x'].bytes() == bytes(range(256)) * 999", inputs={"x": ask()}) is True


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("deflate", zlib.compress)])
def test_a_compressed_reply_counts_as_decoded(gateway, api, encoding, compress):
    api.serve("/api/data", compress(b"7" * 2**21), headers={"Content-Encoding": encoding})
    run = gateway.run("inputs['x'].text().count('7')", inputs={"x": ask()})
    assert run["result"] == run["inputs"]["x"]["bytes"] == 2**21
    api.serve("/api/data", compress(b"7" * (2**21 + 1)), headers={"Content-Encoding": encoding})
    assert "input_mb" in gateway.refusal(ask(), "input_too_large")["detail"]


@pytest.mark.parametrize(
    "codings",
    [
        b"Content-Encoding: gzip,GZIP",
        b"Content-Encoding: gzip\r\ncontent-encoding:gzip",
        b"Content-Encoding: gzip\r\nTransfer-Encoding: gzip",
    ],
)
def test_a_reply_that_is_compressed_twice_fails(gateway, api, codings):
    reply = b"HTTP/1.1 200 OK\r\n" + codings + b"\r\n\r\n" + gzip.compress(gzip.compress(b"[]"))
    api.routes["/api/data"] = lambda handler: handler.hang_up_after(reply)
    assert "more than once" in gateway.refusal(ask(), "source_failed")["detail"]


def test_a_compressed_reply_may_come_in_chunks(gateway, api):
    body = gzip.compress(b"[1]")
    head = b"HTTP/1.1 200 OK\r\nContent-Encoding: identity, gzip\r\nTransfer-Encoding: chunked\r\n\r\n"
    reply = head + b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body)
    api.routes["/api/data"] = lambda handler: handler.hang_up_after(reply)
    assert text_of(gateway, ask()) == "[1]"


@pytest.mark.parametrize("status", [206, 302, 304, 401, 404, 429, 500])
def test_a_status_without_the_whole_answer_fails(gateway, api, status):
    api.serve("/api/data", b"" if status == 304 else {"token": TOKEN, "q": "canary"}, status)
    problem = gateway.refusal(ask("search", q="canary"), "source_failed")
    assert f"status {status}" in problem["detail"] and problem["input"] == "x"
    for text in (str(problem), gateway.log.read_text()):
        assert TOKEN not in text and "canary" not in text


@pytest.mark.parametrize(
    "rest",
    [
        b"Content-Type: text/csv\r\n",
        b"Content-Length: 9\r\n\r\n[1,2]",
        b"Transfer-Encoding: chunked\r\n\r\n5\r\n[1,2]\r\n",
        b"Content-Encoding: gzip\r\nContent-Length: 16\r\n\r\nthis is not gzip",
        b"Content-Encoding: gzip\r\nContent-Length: 18\r\n\r\n" + gzip.compress(b"[1,2]", mtime=0)[:18],
        b"Content-Encoding: deflate\r\n\r\n" + zlib.compress(b"[1,2]")[:-1],
    ],
)
def test_a_cut_off_or_damaged_reply_fails(gateway, api, rest):
    api.routes["/api/data"] = lambda handler: handler.hang_up_after(b"HTTP/1.1 200 OK\r\n" + rest)
    assert "status 200" in gateway.refusal(ask(), "source_failed")["detail"]


def test_several_gzip_streams_and_bare_deflate_are_decoded_and_other_codings_refused(gateway, api):
    for coding, body in [
        ("gzip", gzip.compress(b"[1,", mtime=0) + gzip.compress(b"2]")),
        ("deflate", zlib.compress(b"[1,2]")[2:-4]),
    ]:
        api.serve("/api/data", body, headers={"Content-Encoding": coding})
        assert text_of(gateway, ask()) == "[1,2]"
    api.serve("/api/data", b"[1,2]", headers={"Content-Encoding": "br"})
    assert "not gzip or deflate" in gateway.refusal(ask(), "source_failed")["detail"]


def test_headers_have_a_limit(gateway, api):
    api.serve("/api/data", [], headers={f"X-{n}": "x" * 1000 for n in range(280)})
    assert "bytes of headers" in gateway.refusal(ask(), "source_failed")["detail"]


def test_connections_are_used_again(gateway, api):
    gateway.rows(ask())
    before = api.connections
    for _ in range(3):
        gateway.rows(ask())
    assert api.connections == before


def test_a_post_is_never_sent_twice(gateway, api):
    gateway.rows(ask())
    api.routes["/api/data"] = lambda handler: handler.hang_up_after(b"")
    assert "no answer" in gateway.refusal(ask("post"), "source_failed")["detail"]
    assert [request.method for request in api.requests] == ["GET", "POST"]


def test_transfers_run_side_by_side_and_stay_apart(gateway, api):
    everyone = Barrier(4, timeout=30)

    def answer_together(handler):
        everyone.wait()
        handler.reply(handler.received.target.encode())

    api.routes["/api/data"] = answer_together
    with ThreadPoolExecutor(4) as pool:
        texts = list(pool.map(lambda n: text_of(gateway, ask("search", limit=n)), range(4)))
    assert texts == [f"/api/data?v=2&limit={n}" for n in range(4)]


def stall(api, start):
    """Sends `start` and no more. The event is set once the gateway hangs up."""
    hung_up = Event()

    def answer(handler):
        handler.hang_up_after(start)
        handler.rfile.read()
        hung_up.set()

    api.routes["/api/data"] = answer
    return hung_up


@pytest.mark.parametrize("start", [b"", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n[1,"])
def test_the_deadline_ends_a_transfer(gateway, api, start):
    hung_up = stall(api, start)
    problem = gateway.refusal(ask(), "source_timeout", limits={"fetch_timeout_ms": 2500})
    assert "fetch_timeout_ms" in problem["detail"]
    assert hung_up.wait(20)


def test_a_caller_who_hangs_up_ends_the_transfer(gateway, api):
    hung_up = stall(api, b"")
    connection = gateway.send("POST", "/v1/runs", {"code": "None", "inputs": {"x": ask()}})
    eventually(lambda: api.requests)
    connection.close()
    assert hung_up.wait(20)


@pytest.mark.parametrize("charset", ["utf-8", "utf-16", "utf-16be"])
def test_a_secret_that_comes_back_is_redacted(gateway, api, charset):
    spellings = [TOKEN, TOKEN.replace("/", "\\/").replace("+", "\\u002B"), quote(TOKEN, safe="")]
    body = f"Bearer {' '.join(spellings)} reports {TOKEN[:-1]}".encode(charset)
    fields = f"Content-Type: text/plain; charset={charset}\r\nTransfer-Encoding: chunked"
    head = f"HTTP/1.1 200 OK\r\n{fields}\r\n\r\n"
    chunks = b"".join(b"1\r\n%c\r\n" % byte for byte in body) + b"0\r\n\r\n"
    api.routes["/api/data"] = lambda handler: handler.wfile.write(head.encode() + chunks)
    run = gateway.run("inputs['x'].text()", inputs={"x": ask()})
    assert run["result"] == f"Bearer [redacted] [redacted] [redacted] reports {TOKEN[:-1]}"
    assert run["inputs"]["x"]["redactions"] == 3


def test_a_secret_is_redacted_after_decompression(gateway, api):
    api.serve("/api/data", gzip.compress(f"{TOKEN},".encode() * 9999), headers={"Content-Encoding": "gzip"})
    assert text_of(gateway, ask()) == "[redacted]," * 9999
