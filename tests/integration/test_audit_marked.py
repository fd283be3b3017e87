"""What a marked credential wrote is only a hash in the audit log. The control is an unmarked one."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import host, mcp
from support.e2b import E2B_ON, Sandbox
from support.flow import MINT_KEY, PEOPLE, flow_keys, mint, people_source
from support.gateway import Gateway, eventually, sluis
from support.plain import NAMED_SLEEPER, plain_policy
from support.sessions import Session
from support.upstream import Upstream

TEXT = "CANARY"
READ_PEOPLE = {"source": "people", "sql": PEOPLE}


def sha256(text):
    return hashlib.sha256(text.encode()).hexdigest()


@pytest.fixture(scope="module")
def door(tmp_path_factory):
    folder = tmp_path_factory.mktemp("marked")
    (folder / "files").mkdir()
    text = {"q": {"type": "string"}}
    queries = {"pick": {"sql": "SELECT json_extract('{}', :q)", "params": text}}
    with Upstream() as upstream:
        upstream.serve("/search", [])
        sources = {
            "people": people_source(folder / "people.db", confidential=True),
            "open": people_source(folder / "open.db", queries=queries),
            "files": {"type": "folder", "path": "files"},
            "web": upstream.source({"search": {"path": "/search", "params": text}}),
        }
        policy = plain_policy(sources=sources, keys=flow_keys(), limits={"concurrency": 1}, **E2B_ON)
        with Gateway(folder, policy, {"MINT_KEY": MINT_KEY}) as gateway:
            yield gateway
            assert sluis("audit", "verify", "--state", gateway.state).returncode == 0


def marked_token(door):
    token = mint(door)
    door.rows(READ_PEOPLE, key=token["token"])
    return token


def records_of(door, token):
    exported = sluis("audit", "export", "--state", door.state, "--token", token["id"])
    return [json.loads(line) for line in exported.stdout.splitlines()]


def asks(**spec):
    return lambda door, key: door.post_run("1", key, inputs={"x": spec})


def downloads(door, key):
    (file,) = door.run("open('CANA' + 'RY', 'w').close()", key=key)["files"]
    assert door.call("GET", file["url"], key=key).status == 200


def uses_a_workspace(door, key):
    with Session(door, "files", key) as session:
        statuses = [session.file(method, TEXT).status for method in ("PUT", "GET", "DELETE", "GET")]
        assert statuses == [204, 200, 204, 404]


def uses_a_sandbox(door, key):
    with Sandbox(door, key) as sandbox:
        sandbox.write({TEXT: b""})
        sandbox.run(f"'{TEXT}'")


ACTS = {
    "code": lambda door, key: door.post_run(f"'{TEXT}'", key),
    "agent_id": lambda door, key: door.post_run("1", key, agent_id=TEXT),
    "session_id": lambda door, key: door.post_run("1", key, session_id=TEXT),
    "input's name": lambda door, key: door.post_run("1", key, inputs={TEXT: {"json": 1}}),
    "invalid request": lambda door, key: door.post_run(TEXT, key, agent_id=TEXT, language="none"),
    "sql": asks(source="open", sql=f"SELECT '{TEXT}'"),
    "long sql": asks(source="open", sql=f"SELECT '{TEXT * 9000}'"),
    "invalid sql": asks(source="open", sql=f"SELECT {TEXT}"),
    "params": asks(source="open", sql="SELECT :q", params={"q": TEXT}),
    "params that a named query fails on": asks(source="open", query="pick", params={"q": TEXT}),
    "params of an endpoint": asks(source="web", endpoint="search", params={"q": TEXT}),
    "unknown source": asks(source=TEXT, query="pick"),
    "unknown query": asks(source="open", query=TEXT),
    "unknown endpoint": asks(source="web", endpoint=TEXT),
    "another type's verb": asks(source="files", endpoint=TEXT),
    "path": asks(source="files", path=TEXT),
    "download": downloads,
    "download of no run": lambda door, key: door.call("GET", f"/v1/runs/{TEXT}/files/a", key=key),
    "workspace": uses_a_workspace,
    "close of no session": lambda door, key: door.call("DELETE", f"/v1/sessions/{TEXT}", key=key),
    "method": lambda door, key: door.call(TEXT, "/v1/info", key=key),
    "mcp": lambda door, key: mcp.use_tool(door, "execute_python", key=key, code=f"'{TEXT}'"),
    "e2b": uses_a_sandbox,
}


@pytest.mark.parametrize("act", ACTS.values(), ids=ACTS)
def test_no_text_is_on_record(door, act):
    marked, unmarked = marked_token(door), mint(door)
    act(door, marked["token"])
    act(door, unmarked["token"])
    hashed, plain = records_of(door, marked), records_of(door, unmarked)
    assert TEXT in json.dumps(plain) and TEXT not in json.dumps(hashed) + door.log.read_text()
    assert len(hashed) == len(plain) + 1


def test_a_record_still_shows_what_was_read_and_can_confirm_a_text(door):
    token = marked_token(door)
    inputs = {
        "a": {"source": "people", "sql": "SELECT :q", "params": {"q": 1}},
        "b": {"source": "open", "query": "pick", "params": {"q": "$"}},
    }
    with Session(door, "files", token["token"]) as session:
        run = session.run("2", inputs=inputs, agent_id="the agent")
    marking, record = (each for each in records_of(door, token) if each["event"] == "run")
    assert marking["inputs"]["x"]["sql"] == PEOPLE and marking["code_preview"]
    assert (record["session_id"], record["code_preview"], record["code_sha256"]) == (
        session.id,
        None,
        sha256("2"),
    )
    first, second = record["inputs"]["1"], record["inputs"]["2"]
    assert (first["source"], first["sql"], first["params"], first["rows"]) == ("people", None, None, 1)
    hashes = [first[f"{name}_sha256"] for name in ("name", "sql", "params")]
    assert hashes == [sha256("a"), sha256("SELECT :q"), sha256('{"q": 1}')]
    assert (second["source"], second["query"]) == ("open", "pick")
    found = sluis("audit", "list", "--state", door.state, "--agent-id", "the agent", "--source", "people")
    assert [line.split()[0] for line in found.stdout.splitlines()[1:]] == [run["id"]]


def test_a_request_stays_hashed_when_its_mark_goes_meanwhile(door):
    token = marked_token(door)
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(
            door.post_run, f"# {TEXT}\n{NAMED_SLEEPER}", token["token"], limits={"timeout_ms": 4000}
        )
        eventually(lambda: host.named(door, "sleeper"))
        assert door.call("DELETE", f"/v1/tokens/{token['id']}", key=MINT_KEY).status == 204
        assert reply.result().json["status"] == "timeout"
    door.call(TEXT, "/v1/info", key=token["token"])
    assert TEXT not in json.dumps([records_of(door, token), door.audit()[-1]])


def test_the_command_line_hashes_until_the_key_is_unmarked(door, tmp_path):
    (tmp_path / TEXT).write_text("")

    def recorded(spec):
        options = ["--policy", door.policy, "--state", door.state, "--key", "analyst", "--input", f"x={spec}"]
        assert sluis("run", *options, "-", stdin="1").returncode == 0
        return json.dumps(door.audit()[-1])

    recorded(json.dumps(READ_PEOPLE))
    assert TEXT not in recorded(tmp_path / TEXT)
    sluis("unmark", "analyst", "--state", door.state)
    assert TEXT in recorded(tmp_path / TEXT)
