"""Runs as server-sent events."""

import json
import time

from support import host
from support.flow import PEOPLE, people_source
from support.gateway import eventually
from support.plain import NAMED_SLEEPER, plain_policy

EVENTS = {"Accept": "text/event-stream"}


def read_events(response):
    for line in response:
        if line.startswith(b"event: "):
            (data,) = response.readline().decode().splitlines()
            yield line[7:].decode().strip(), json.loads(data.removeprefix("data: "))


def stream(gateway, code, **fields):
    connection = gateway.send("POST", "/v1/runs", {"code": code, **fields}, headers=EVENTS)
    response = connection.getresponse()
    assert (response.status, response.headers["Content-Type"]) == (200, "text/event-stream")
    events = list(read_events(response))
    connection.close()
    return events


def text_of(events, name):
    return "".join(data["text"] for kind, data in events if kind == name)


def test_output_comes_while_the_code_runs_and_hanging_up_ends_it(plain):
    connection = plain.send("POST", "/v1/runs", {"code": "print('early')\n" + NAMED_SLEEPER}, headers=EVENTS)
    response = connection.getresponse()
    events = read_events(response)
    assert next(events) == ("progress", {"stage": "run", "fetched_bytes": 0})
    assert next(events) == ("stdout", {"text": "early\n"})
    eventually(lambda: host.named(plain, "sleeper"))
    response.close()
    connection.close()
    eventually(lambda: not host.named(plain, "sleeper"))


def test_pieces_end_between_characters_and_done_has_the_run(plain):
    code = """import os, time
for byte in "é€\\u2028\\x85😀".encode():
    os.write(1, bytes([byte])); time.sleep(0.002)
os.write(2, b"\\xff!\\xe2"); open("f", "w").write("x")"""
    *events, (last, run) = stream(plain, code)
    assert text_of(events, "stdout") == run["stdout"] == "é€\u2028\x85😀"
    assert text_of(events, "stderr") == run["stderr"] == "\ufffd!\ufffd"
    assert last == "done" and plain.call("GET", run["files"][0]["url"]).body == b"x"


def test_past_its_limit_a_stream_gets_only_the_end(plain):
    events = stream(plain, "print('a' * 20 + 'b' * 99999 + 'c' * 9)", limits={"stdout_bytes": 20})
    assert text_of(events, "stdout") == "a" * 20 + "\n[... 99999 bytes left out ...]\n" + "c" * 9 + "\n"
    assert text_of(stream(plain, "print('a' * 24)", limits={"stdout_bytes": 20}), "stdout") == "a" * 24 + "\n"


def test_a_refusal_is_a_status_before_the_first_event_and_an_event_after_it(
    start_gateway, upstream, tmp_path
):
    def drip_and_fail(handler):
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n")
        for _ in range(8):
            handler.wfile.write(b"x")
            time.sleep(0.1)
        handler.hang_up_after(b"")

    upstream.routes["/slow"] = drip_and_fail
    sources = {
        "api": upstream.source({"slow": {"path": "/slow"}}, retries=0),
        "pay": people_source(tmp_path / "pay.db", release={"max_bytes": 8, "bytes_per_day": 99}),
    }
    gateway = start_gateway(plain_policy(sources=sources))
    assert gateway.call("POST", "/v1/runs", {"code": 1}, headers=EVENTS).json["code"] == "invalid_request"
    (_, progress), *_, (last, problem) = stream(
        gateway, "1", inputs={"x": {"source": "api", "endpoint": "slow"}}
    )
    assert progress["stage"] == "fetch" and 0 < progress["fetched_bytes"] <= 8
    assert (last, problem["code"]) == ("problem", "source_failed")
    ((only, run),) = stream(
        gateway, "print(inputs['x'].text()); 1", inputs={"x": {"source": "pay", "sql": PEOPLE}}
    )
    assert (only, run["result"], run["stdout"]) == ("done", 1, "")
