"""`sluis mcp`: its start, its end, and the messages that must not end it."""

import json
import os
import random
import subprocess
from pathlib import Path
from urllib.parse import unquote, urlparse

import pytest

from support.flow import PEOPLE, people_source
from support.gateway import SLUIS, sluis
from support.mcp import ANNOUNCED_SLEEP, META, StdioServer, cancellation, request, texts, tool_call
from support.plain import plain_policy
from support.state import state_at

SLEEP = tool_call("execute_python", {"code": ANNOUNCED_SLEEP.format(60)}, "nap", progressToken=0)


def policy_in(folder, evaluator=None, **more):
    (folder / "policy.json").write_text(json.dumps({"version": 1} | plain_policy(evaluator, **more)))
    return "--policy", folder / "policy.json"


def statuses(state):
    return [
        json.loads(line)["status"] for line in sluis("audit", "export", "--state", state).stdout.splitlines()
    ]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stdio")
    with StdioServer(folder, *policy_in(folder, limits={"request_mb": 1})) as running:
        yield running


@pytest.mark.parametrize(
    ("line", "request_id", "code"),
    [
        (b"hello", None, -32700),
        (b"\xff\0\xfe", None, -32700),
        (b"[" * 100_000, None, -32700),
        (b'{"jsonrpc": "2.0", "id": null, "method": "ping"}', None, -32600),
        (b'{"jsonrpc": "2.0", "id": 1.5, "method": "ping"}', None, -32600),
        (b'{"id": 3, "method": "ping"}', 3, -32600),
        (b'{"jsonrpc": "2.0", "id": 4, "method": "ping", "params": []}', 4, -32602),
        (b'{"params": {"a": "}\\"", "a": 2}, "id": "twice"}', "twice", -32700),
        (b'{"params": {"code": "' + b"x" * 3_000_000 + b'"}, "id": 5}', 5, -32600),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_broken_message_gets_an_error_and_the_next_its_answer(server, line, request_id, code):
    answer = server.ask(line)
    assert (answer["id"], answer["error"]["code"]) == (request_id, code)
    assert server.ask(request("ping", "next")) == {"jsonrpc": "2.0", "id": "next", "result": {}}


def test_mangled_messages_never_end_it(server):
    dice = random.Random(5)
    sound = json.dumps(request("tools/list", 1, _meta=META | {"progressToken": [1]})).encode()
    for _ in range(300):
        at = dice.randrange(len(sound))
        piece = dice.choice([b"", b'"', b"\\", b"{", b"]", b"\0", b"null", b"1e999", b"\xc3"])
        server.send(sound[:at] + piece + sound[at + dice.randrange(4) :])
    server.send(request("ping", "last"))
    while (answer := server.receive())["id"] != "last":
        assert ("result" in answer) != ("error" in answer)


def test_blank_lines_notifications_and_responses_get_no_answer(server):
    for line in (b" \r", {"jsonrpc": "2.0", "method": "new"}, {"jsonrpc": "2.0", "id": 1, "error": {}}):
        server.send(line)
    assert server.ask(request("ping", "only"))["id"] == "only"


def test_files_are_saved_where_their_urls_say(server):
    result = server.use_tool("execute_python", code="open('a b.bin', 'wb').write(bytes(3))")
    url = urlparse(result["structuredContent"]["files"][0]["url"])
    path = Path(unquote(url.path))
    assert (url.scheme, path.read_bytes(), path.parents[1].name) == ("file", bytes(3), ".sluis-output")


def test_it_reads_while_a_tool_runs_and_a_cancelled_call_has_no_answer(tmp_path):
    with StdioServer(tmp_path, *policy_in(tmp_path)) as server:
        server.send(SLEEP)
        while server.receive()["params"]["message"] != "asleep":
            pass
        assert server.ask(request("ping", 1))["id"] == 1
        server.send(cancellation("nap"))
        server.send(tool_call("execute_python", {"code": "6 * 7"}, 2, **META))
        (last,) = server.finish()
    assert last["result"]["structuredContent"]["result"] == 42
    assert sorted(statuses(server.state)) == ["cancelled", "ok"]


@pytest.mark.parametrize("leave", [subprocess.Popen.terminate, lambda process: process.stdout.close()])
def test_a_signal_or_a_lost_reader_cancels_what_runs(tmp_path, leave):
    command = [SLUIS, "mcp", *policy_in(tmp_path), "--state", tmp_path / "state"]
    env = os.environ | state_at(tmp_path / "state").env
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        os.write(process.stdin.fileno(), json.dumps(SLEEP).encode() + b"\n")
        assert b"notifications/progress" in process.stdout.readline()
        leave(process)
        assert process.wait(20) == 0
    assert statuses(tmp_path / "state") == ["cancelled"]


@pytest.mark.native
def test_a_backend_that_cannot_start_fails_only_the_calls(tmp_path):
    with StdioServer(tmp_path, *policy_in(tmp_path, {"preload": ["no_such_module"]})) as server:
        assert server.ask(request("tools/list"))["result"]["tools"]
        result = server.use_tool("execute_python", code="1")
        assert result["isError"] and texts(result).startswith("evaluator_unavailable: Sluis couldn't start")
    assert statuses(server.state) == ["evaluator_unavailable"]


@pytest.mark.native
def test_one_database_needs_no_policy(tmp_path):
    people_source(tmp_path / 'my "staff".db')
    with StdioServer(tmp_path, "--sqlite", 'my "staff".db') as server:
        (source,) = server.use_tool("list_sources")["structuredContent"]["sources"]
        assert source["name"] == "my__staff_"
        rows = server.use_tool("run_sqlite_query", source=source["name"], sql=PEOPLE)
        assert [row["pay"] for row in rows["structuredContent"]["result"]] == [10, 30]


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        (["--sqlite", "absent.db"], "absent.db: the database can't be read"),
        (["--sqlite", "a.db", "--policy", "policy.json"], "not both"),
        (["--policy", "policy.json", "--key", "nobody"], 'no key named "nobody"'),
        (["--policy", "policy.json", "--key", "minter"], "mint"),
    ],
)
def test_a_bad_command_line_is_refused_before_anything_is_served(tmp_path, arguments, told):
    policy_in(tmp_path, keys={"minter": {"secret": {"env": "M"}, "sources": "*", "mint": True}})
    done = sluis("mcp", "--state", tmp_path / "state", *arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "") and told in done.stderr
