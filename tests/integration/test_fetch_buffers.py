"""What a server's replies can make the gateway hold, apart from the inputs themselves."""

import re
import socket
import struct
import threading
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import pytest

from support.gateway import SLUIS
from support.plain import plain_policy
from support.postgres import Database, source
from support.upstream import Upstream

# AddressSanitizer keeps what is freed.
IS_SANITIZED = b"__asan_init" in SLUIS.read_bytes()
SCHEMA = """
    CREATE FUNCTION shout(bytes int, fails bool DEFAULT false) RETURNS int LANGUAGE plpgsql AS $$ BEGIN
        IF fails THEN RAISE '%', repeat('x', bytes); END IF;
        RAISE INFO '%', repeat('x', bytes); RETURN bytes; END $$;
    GRANT EXECUTE ON FUNCTION shout TO ROLE_;
"""
ROW_COUNTS = "[len(each.rows()) for each in inputs.values()]"


@pytest.fixture(scope="module")
def database(cluster):
    return Database(cluster, SCHEMA)


@pytest.fixture
def serve(start_gateway, database):
    policy = plain_policy(sources={"db": source(tables="*")}, limits={"input_mb": 1})
    return lambda url=database.url: start_gateway(policy, env={"DB_URL": url})


def ask(sql):
    return {"source": "db", "sql": sql}


@contextmanager
def growing_by_at_most(gateway, mb):
    def peak_mb():
        return (
            int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{gateway.process.pid}/status").read_text())[1])
            >> 10
        )

    before = peak_mb()
    yield
    assert IS_SANITIZED or peak_mb() - before <= mb


def test_large_messages_of_one_request_take_turns(serve):
    gateway = serve()
    inputs = {f"x{i}": ask(f"SELECT shout({(15 << 20) + i}), pg_sleep(0.1)::text") for i in range(8)}
    with growing_by_at_most(gateway, 64 + 148):
        assert gateway.result(ROW_COUNTS, inputs=inputs) == [1] * 8


@pytest.mark.parametrize(
    "value", ["repeat('xxxxxxxxxx', 6e6::int)", "shout(60 << 20)", "shout(60 << 20, true)"]
)
def test_a_huge_row_notice_or_error_is_not_read_to_its_end(serve, value):
    gateway = serve()
    with growing_by_at_most(gateway, 40):
        assert "16 MB" in gateway.refusal(ask(f"SELECT {value}"), "input_too_large")["detail"]
    assert gateway.refusal(ask("SELECT shout(9, true)"), "invalid_sql")["detail"] == "x" * 9


def test_notices_beside_rows_are_dropped_however_many(serve):
    gateway = serve()
    with growing_by_at_most(gateway, 20):
        inputs = {"x": ask("SELECT shout(10000) FROM generate_series(1, 4000)")}
        assert gateway.result(ROW_COUNTS, inputs=inputs) == [4000]


@contextmanager
def adding_before_marked_rows(port, kind, body):
    """Gives the port of a relay that sends a message of its own before each row that says 'marked'."""

    def to_server(client, server):
        with suppress(OSError):
            while data := client.recv(65536):
                server.sendall(data)
            server.shutdown(socket.SHUT_RDWR)

    def to_client(client, server):
        with suppress(OSError), closing(client), closing(server), server.makefile("rb") as replies:
            for number, head in enumerate(iter(lambda: replies.read(5), b"")):
                message = head + replies.read(struct.unpack("!I", head[1:])[0] - 4)
                if message.startswith(b"D") and b"marked" in message:
                    client.sendall(kind + struct.pack("!I", len(body(number)) + 4) + body(number))
                client.sendall(message)

    def accept():
        with suppress(OSError):
            while True:
                ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                # Each message is sent by itself, and would wait for the last one's delayed ACK.
                ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for pump in (to_server, to_client):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        (b"S", lambda n: b"name%d\0%s\0" % (n, b"x" * 20000)),
        (b"A", lambda _: b"1234channel\0%s\0" % (b"x" * 20000)),
    ],
    ids=["settings", "notifications"],
)
def test_messages_that_libpq_would_keep_are_bounded(serve, database, kind, body):
    with adding_before_marked_rows(database.cluster.port, kind, body) as port:
        gateway = serve(database.url.replace(f":{database.cluster.port}/", f":{port}/") + "?sslmode=disable")
        with growing_by_at_most(gateway, 24):
            gateway.refusal(ask("SELECT 'marked' FROM generate_series(1, 5000)"), "source_failed")
        assert "no row, error or notice" in gateway.log.read_text()
        assert gateway.rows(ask("SELECT 'marked' AS v")) == [{"v": "marked"}]


def data_row(*values, count=2):
    return struct.pack("!H", count) + b"".join(struct.pack("!I", len(each)) + each for each in values)


def test_a_malformed_row_fails_the_fetch(serve, database):
    sound = data_row(struct.pack("!i", -7), b"added")
    faults = [sound[:-1], sound + b"x", sound[:4], b"", data_row(b"7", b"a"), data_row(bytes(4), count=1)]
    faults += [sound[:-9] + struct.pack("!i", -2), sound[:-9]]
    body, spec = sound, ask("SELECT 1 AS n, 'marked' AS v")
    with adding_before_marked_rows(database.cluster.port, b"D", lambda _: body) as port:
        gateway = serve(database.url.replace(f":{database.cluster.port}/", f":{port}/") + "?sslmode=disable")
        assert gateway.rows(spec) == [{"n": -7, "v": "added"}, {"n": 1, "v": "marked"}]
        for body in faults:  # noqa: B007
            gateway.refusal(spec, "source_failed")


@pytest.mark.parametrize(("kind", "body"), [(b"C", b"SELECT 0\0"), (b"Z", b"T"), (b"E", b"C22012\0Mcut")])
def test_a_message_out_of_place_never_passes_for_the_end_of_the_rows(serve, database, kind, body):
    with adding_before_marked_rows(database.cluster.port, kind, lambda _: body) as port:
        gateway = serve(database.url.replace(f":{database.cluster.port}/", f":{port}/") + "?sslmode=disable")
        gateway.refusal(ask("SELECT 'marked' AS v"), "source_failed")
        assert gateway.rows(ask("SELECT 'other' AS v")) == [{"v": "other"}]


def test_large_pages_of_one_request_take_turns(start_gateway):
    page = b'{"padding": "%s", "data": [1]}' % (b"x" * (15 << 20))
    everyone_asked = threading.Barrier(8)

    def serve_page(handler):
        if "next" in handler.path:
            threading.Event().wait(0.2)
            return handler.reply({"data": [2]})
        everyone_asked.wait(20)
        return handler.reply(page, headers={"Link": '</data?next>; rel="next"'})

    endpoint = {"path": "/data", "records": "/data", "paging": {"style": "link"}}
    with Upstream() as upstream:
        upstream.routes["/data"] = serve_page
        policy = plain_policy(sources={"api": upstream.source({"all": endpoint})}, limits={"input_mb": 1})
        gateway = start_gateway(policy)
        inputs = {f"x{i}": {"source": "api", "endpoint": "all"} for i in range(8)}
        with growing_by_at_most(gateway, 64 + 16 + 20):
            assert gateway.result(ROW_COUNTS, inputs=inputs) == [2] * 8


def test_a_huge_error_text_is_not_copied(start_gateway):
    endpoint = {"path": "/data", "errors": "/errors", "error_text": "/errors"}
    with Upstream() as upstream:
        gateway = start_gateway(plain_policy(sources={"api": upstream.source({"all": endpoint})}))
        spec = {"source": "api", "endpoint": "all"}
        upstream.serve("/data", {"errors": "x" * (40 << 20)})
        # The input itself is mapped.
        with growing_by_at_most(gateway, 40 + 20):
            assert "It says" not in gateway.refusal(spec, "source_failed")["detail"]
        upstream.serve("/data", {"errors": "brief"})
        assert "It says: brief" in gateway.refusal(spec, "source_failed")["detail"]
