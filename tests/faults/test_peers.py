"""Upstreams and clients that misbehave: others are served meanwhile, and slots and descriptors come back."""

import json
import select
import socket
import struct
import threading
import time
from contextlib import ExitStack, closing, contextmanager

import pytest

from support.gateway import GUEST_KEY, KEY, Gateway, eventually
from support.holdings import await_holdings, holdings
from support.plain import plain_policy
from support.upstream import Upstream

pytestmark = pytest.mark.native

SLOTS, QUEUE = 3, 4
OK = b"HTTP/1.1 200 OK\r\n"
# What an upstream sends at once, and what it then sends again and again.
ENDLESS = {
    "silent": (b"", b""),
    "stalls_in_the_body": (OK + b"Content-Length: 9\r\n\r\n[1,", b""),
    "drips_a_header": (OK + b"X-Slow: ", b"a"),
    "drips_interim_replies": (b"", b"HTTP/1.1 102 Processing\r\n\r\n"),
    "drips_the_body": (OK + b"Content-Length: 99999\r\n\r\n[", b" "),
    "drips_chunks": (OK + b"Transfer-Encoding: chunked\r\n\r\n", b"1\r\n \r\n"),
    "drips_empty_blocks": (OK + b"Content-Encoding: deflate\r\n\r\n\x78\x9c", b"\0\0\0\xff\xff"),
}
POST = f"POST /v1/runs HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {KEY}\r\n".encode()
POST += b"Content-Type: application/json\r\n"


def fetch(endpoint, **fields):
    return {"code": "inputs['x'].json()", "inputs": {"x": {"source": "api", "endpoint": endpoint}}, **fields}


def answer_of(connection):
    with closing(connection):
        return json.load(connection.getresponse())


def reset(link):
    link.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    link.close()


def reply_and_close(handler, body):
    """The gateway would keep an open connection for the next fetch."""
    handler.reply(body, headers={"Connection": "close"})


@pytest.fixture(scope="module")
def api():
    with Upstream() as server:
        server.routes["/good"] = lambda handler: reply_and_close(handler, 7)
        yield server


@contextmanager
def every_slot_taken(gateway, api):
    """Proves that there are as many slots as at first, since all these fetches are under way at once."""
    arrived, go_on = [], threading.Event()
    api.routes["/held"] = lambda handler: (arrived.append(1), go_on.wait(60), reply_and_close(handler, 1))
    held = [gateway.send("POST", "/v1/runs", fetch("held")) for _ in range(SLOTS)]
    try:
        eventually(lambda: len(arrived) == SLOTS)
        yield
    finally:
        go_on.set()
    assert [answer_of(each)["result"] for each in held] == [1] * SLOTS


@pytest.fixture(scope="module")
def started(tmp_path_factory, api):
    source = api.source({name: {"path": f"/{name}"} for name in ("good", "held", "bad")})
    limits = {"concurrency": SLOTS, "queue": QUEUE}
    policy = plain_policy({"pool": 0}, sources={"api": source}, limits=limits)
    with Gateway(tmp_path_factory.mktemp("peers"), policy) as running:
        idle = holdings(running)
        with every_slot_taken(running, api):
            pass
        # A slot's first fetch may open descriptors that it keeps for the next.
        await_holdings(running, idle | {"descriptors": float("inf")})
        yield running, holdings(running)


@pytest.fixture
def gateway(started, api):
    running, at_rest = started
    api.requests.clear()
    yield running
    with every_slot_taken(running, api):
        pass
    await_holdings(running, at_rest)


def assert_others_are_served(gateway):
    assert gateway.call("POST", "/v1/runs", fetch("good")).json["result"] == 7
    assert gateway.result("6 * 7", key=GUEST_KEY) == 42


@pytest.mark.parametrize("manner", ENDLESS)
def test_an_upstream_that_never_finishes(gateway, api, manner):
    start, drop = ENDLESS[manner]

    def answer(handler):
        handler.hang_up_after(start)
        for _ in range(3000 if drop else 0):
            handler.wfile.write(drop)
            time.sleep(0.02)
        handler.rfile.read()

    api.routes["/bad"] = answer
    with closing(gateway.send("POST", "/v1/runs", fetch("bad"))):
        eventually(lambda: api.requests)
        hasty = gateway.send("POST", "/v1/runs", fetch("bad", limits={"fetch_timeout_ms": 150}))
        assert_others_are_served(gateway)
        assert answer_of(hasty)["code"] == "source_timeout"


def test_an_upstream_that_drips_but_finishes_is_waited_for(gateway, api):
    def answer(handler):
        for byte in OK + b"Connection: close\r\nContent-Length: 5\r\n\r\n[1,2]":
            handler.hang_up_after(bytes([byte]))
            time.sleep(0.001)

    api.routes["/bad"] = answer
    assert gateway.call("POST", "/v1/runs", fetch("bad")).json["result"] == [1, 2]


@pytest.mark.parametrize("is_reset", [False, True])
@pytest.mark.parametrize(
    "rest",
    [b"Content-Length: 4\r\n\r\n1234", b"Transfer-Encoding: chunked\r\n\r\n2\r\n12\r\n2\r\n34\r\n0\r\n\r\n"],
)
def test_a_reply_that_is_cut_off_at_any_byte_never_reaches_the_code(gateway, api, rest, is_reset):
    whole = OK + b"Connection: close\r\n" + rest

    def answer(handler):
        handler.hang_up_after(whole[:length])
        if is_reset and length < len(whole):
            reset(socket.socket(fileno=handler.connection.detach()))

    api.routes["/bad"] = answer
    outcomes = {}
    # A chunked body is whole with its last chunk, even if the line ends after that are missing.
    cuts = range(len(whole.removesuffix(b"\r\n\r\n")))
    for length in (*cuts, len(whole)):
        reply = gateway.call("POST", "/v1/runs", fetch("bad")).json
        outcomes[length] = reply.get("code") or reply["result"]
    assert outcomes == dict.fromkeys(cuts, "source_failed") | {len(whole): 1234}


@pytest.mark.parametrize(
    "sent",
    [
        b"",
        b"POST /v1/ru",
        POST,
        POST + b'Content-Length: 99\r\n\r\n{"code"',
        POST + b'Transfer-Encoding: chunked\r\n\r\n7\r\n{"code"\r\n',
    ],
    ids=["nothing", "request line", "headers", "body", "chunks"],
)
def test_clients_that_stop_halfway_hold_no_slot(gateway, sent):
    links = [socket.create_connection(("127.0.0.1", gateway.port)) for _ in range(4 * (SLOTS + QUEUE))]
    for link in links:
        link.sendall(sent)
    assert_others_are_served(gateway)
    for at, link in enumerate(links):
        (reset if at % 2 else socket.socket.close)(link)


def test_a_client_that_drips_but_finishes_is_answered(gateway):
    with socket.create_connection(("127.0.0.1", gateway.port), timeout=60) as link:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in POST + b'Connection: close\r\nContent-Length: 14\r\n\r\n{"code":"6*7"}':
            link.sendall(bytes([byte]))
            time.sleep(0.001)
        with link.makefile("rb") as reply:
            assert json.loads(reply.read().partition(b"\r\n\r\n")[2])["result"] == 42


def test_clients_that_read_no_reply_hold_no_slot(gateway, api):
    body = json.dumps({"code": "'x' * 1000000"}).encode()
    with ExitStack() as stack:
        for _ in range(SLOTS + 1):
            link = stack.enter_context(socket.socket())
            link.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            # Small segments keep the gateway's send buffer far smaller than the reply.
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 256)
            link.connect(("127.0.0.1", gateway.port))
            link.sendall(POST + b"Content-Length: %d\r\n\r\n" % len(body) + body)
            assert link.recv(len(OK), socket.MSG_WAITALL) == OK
        with every_slot_taken(gateway, api):
            pass


def test_a_full_queue_refuses_the_rest_and_places_come_back_from_callers_who_leave(gateway, api):
    def overfill():
        """Gives those that wait, once all the others are refused."""
        rivals = [gateway.send("POST", "/v1/runs", fetch("good")) for _ in range(QUEUE + 20)]

        def answered():
            return select.select([rival.sock for rival in rivals], [], [], 0)[0]

        eventually(lambda: len(answered()) >= 20)
        refused = [rival for rival in rivals if rival.sock in answered()]
        assert [answer_of(rival)["code"] for rival in refused] == ["busy"] * 20
        return [rival for rival in rivals if rival not in refused]

    def cancelled():
        return [record["status"] for record in gateway.audit()].count("cancelled")

    before = cancelled()
    with every_slot_taken(gateway, api):
        for leaver in overfill():
            leaver.close()
        eventually(lambda: cancelled() == before + QUEUE)
        waiting = overfill()
        assert [gateway.call("GET", path).status for path in ("/healthz", "/v1/sources")] == [200, 200]
        assert len(api.requests) == SLOTS
    assert [answer_of(each)["result"] for each in waiting] == [7] * QUEUE
    assert len(api.requests) == SLOTS + QUEUE
