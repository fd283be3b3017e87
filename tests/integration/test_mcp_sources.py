"""MCP servers as sources. tests/clients/test_mcp_servers.py has the real servers."""

import base64
import json
import re
import shlex
import sys
import threading
from pathlib import Path

import pytest

from support.flow import MINT_KEY, PEOPLE, flow_keys, mint, people_source
from support.gateway import Gateway, eventually, sluis
from support.plain import plain_policy
from support.tool_server import SCHEMAS, TEXT, OverHttp, Session, policy_tools, stdio_source, text
from support.upstream import TlsUpstream, Upstream

SECRET = 'tool-secret/"4f1c09be77a2'
ENV = {"MINT_KEY": MINT_KEY, "TOOL_SECRET": SECRET}
STDIO_ERAS = ["stateless", "handshake", "silent", "fragile"]
RULES = {"team": TEXT | {"from_attribute": "team"}, "limit": {"type": "integer", "maximum": 5, "default": 5}}
CODES = {"properties": {f"p{i}": TEXT | {"pattern": f"^{i}$"} for i in range(40)}}
OPEN = {"properties": {"limit": {"type": "integer"}}, "additionalProperties": True}
WIDE = {
    "codes": {"input_schema": CODES},
    "open": {"input_schema": OPEN, "params": {"limit": {"type": "integer", "maximum": 5, "required": False}}},
}

ROW = {"type": "object", "properties": {"unit_price": {"type": "number"}}}
ROWS = {"type": "array", "items": {"$ref": "#/$defs/row"}}
WRAPPED = {"type": "object", "properties": {"result": ROWS}, "$defs": {"row": ROW}}
NESTED = {
    "type": "object",
    "properties": {
        "only": {"anyOf": [{"type": "array", "items": ROW}, {"type": "null"}]},
        "both": {"allOf": [ROW, {"properties": {"tax": TEXT}}]},
        "open": ROW | {"additionalProperties": True},
        "state": {"enum": ["open", "shut"]},
    },
}


@pytest.fixture(scope="module")
def servers():
    with Upstream() as upstream:
        yield {
            "old": OverHttp(upstream, "handshake", "/old/"),
            "new": OverHttp(upstream, "stateless", "/new"),
        }


@pytest.fixture(autouse=True)
def forget_earlier_tests(servers):
    for server in servers.values():
        server.seen.clear()
        server.schemas.update(SCHEMAS)
        server.on_call = None


@pytest.fixture(scope="module")
def gateway(servers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tools")
    headers = {"headers": {"Authorization": {"env": "TOOL_SECRET", "prefix": "Bearer "}}}
    env = {"env": {"TOKEN": {"env": "TOOL_SECRET"}, "PLAIN": "a b"}}
    sources = {era: stdio_source(era, max_processes=2) | env for era in STDIO_ERAS}
    sources["fragile"]["may_receive_confidential"] = True
    sources |= {name: server.source | headers for name, server in servers.items()}
    sources |= {
        "ruled": servers["new"].source
        | {"tools": policy_tools(search={"params": RULES}, give={"records": "/rows"}), "cache_ttl_s": 60},
        "wide": servers["new"].source | {"tools": WIDE},
        "public": servers["new"].source | {"allow_private_addresses": False},
        "broken": stdio_source(command=["sh", "-c", 'echo "no luck with $TOKEN" >&2']) | env,
        "hr": people_source(folder / "hr.db", confidential=True),
    }
    with Gateway(folder, plain_policy(sources=sources, keys=flow_keys()), env=ENV) as running:
        yield running


def tool(source, name, **params):
    return {"source": source, "tool": name, "params": params}


def value(gateway, spec, **fields):
    return gateway.result("inputs['x'].json()", inputs={"x": spec}, **fields)


def is_running(pid):
    return Path(f"/proc/{pid}").exists()


@pytest.mark.parametrize("source", [*STDIO_ERAS, "old", "new"])
def test_every_transport_and_era(gateway, source):
    params = {"z": 'a\n"é', "a": [1.5, None, 2**53 - 1]}
    assert list(value(gateway, tool(source, "echo", **params)).items()) == list(params.items())
    assert "echo, give" in gateway.refusal(tool(source, "wipe"), "denied")["hint"]


def test_the_headers_of_each_era(gateway, servers):
    teams = ["ops", "", " x", "é\r\nX-Evil: 1", "=?base64?eA==?="]
    gateway.run("1", inputs={"a": tool("old", "search", team="ops")})
    for team in teams:
        value(gateway, tool("new", "search", team=team))
    [(_, old)], new = servers["old"].requests("tools/call"), servers["new"].requests("tools/call")
    assert old["Mcp-Session-Id"] in servers["old"].sessions and old["Authorization"] == f"Bearer {SECRET}"
    assert (old["MCP-Protocol-Version"], old["Mcp-Method"], old["Mcp-Param-Team"]) == (
        "2025-06-18",
        None,
        None,
    )
    encoded = [f"=?base64?{base64.b64encode(team.encode()).decode()}?=" for team in teams[2:]]
    assert [headers["Mcp-Param-Team"] for _, headers in new] == teams[:2] + encoded
    assert [new[0][1][name] for name in ("Mcp-Method", "Mcp-Name")] == ["tools/call", "search"]


@pytest.mark.parametrize(
    ("params", "says"),
    [
        ({}, '"team" is missing'),
        ({"team": 1}, '"team" must be of the type "string"'),
        ({"team": "a", "taem": 1}, 'no parameter "taem"'),
        ({"team": "a", "limit": 0}, "must be at least 1"),
        ({"team": "a", "limit": 1.5}, '"integer"'),
        ({"team": "a", "description": "long"}, "must fit one of"),
        ({"team": "a", "filter": {"states": ["open", "ajar"]}}, '"filter.states[1]" must be one of'),
        ({"team": "a", "filter": {"other": 1}}, '"filter.other" is not allowed'),
        ({"team": "a", "loop": 1}, "too much work"),
        ({"team": "a" * 9000}, "x-mcp-header"),
    ],
)
def test_arguments_that_misfit_are_never_sent(gateway, servers, params, says):
    assert says in gateway.refusal(tool("new", "search", **params), "invalid_request")["detail"]
    assert servers["new"].seen == []


def test_arguments_that_fit(gateway):
    params = {"team": "a", "description": None, "filter": {"states": ["shut"]}, "remote": [1]}
    assert value(gateway, tool("new", "search", **params, limit=None)) == params


def test_the_last_of_many_patterns_is_checked(gateway, servers, monkeypatch):
    monkeypatch.setitem(servers["new"].schemas, "codes", CODES)
    params = {f"p{i}": str(i) for i in range(40)}
    assert value(gateway, tool("wide", "codes", **params)) == params
    misfit = tool("wide", "codes", **params | {"p39": "x"})
    assert '"p39" must match' in gateway.refusal(misfit, "invalid_request")["detail"]


def test_another_spelling_does_not_pass_a_rule(gateway, servers, monkeypatch):
    monkeypatch.setitem(servers["new"].schemas, "open", OPEN)
    assert value(gateway, tool("wide", "open", limit=5)) == {"limit": 5}
    gateway.refusal(tool("wide", "open", Limit=6), "invalid_request")


def test_the_operators_rules_and_attributes(gateway):
    ann = mint(gateway, subject="ann", attributes={"team": "ops"})["token"]
    assert value(gateway, tool("ruled", "search"), key=ann) == {"team": "ops", "limit": 5}
    for params in ({"team": "hr"}, {"Team": "hr"}, {"limit": 6}):
        gateway.refusal(tool("ruled", "search", **params), "invalid_request", key=ann)
    gateway.refusal(tool("ruled", "search"), "denied")


def test_the_catalog_has_only_the_policys_copy(gateway, servers):
    listing = gateway.call("GET", "/v1/sources")
    tools = {(s["name"], t["name"]): t for s in listing.json["sources"] for t in s.get("tools", [])}
    assert b"own words" not in listing.body and servers["new"].seen == []
    assert tools["new", "search"]["input_schema"] == SCHEMAS["search"]
    assert [tools["new", name]["read_only"] for name in ("echo", "write")] == [True, False]
    ruled = tools["ruled", "search"]["input_schema"]
    assert "team" not in ruled["properties"] and ruled["required"] == []
    assert ruled["properties"]["limit"] == {"type": "integer", "minimum": 1, "maximum": 5, "default": 5}


LINK = {"type": "resource_link", "uri": "file:///x", "name": "x"}
TWO = text("[1]")["content"] * 2


def blob(content):
    return {
        "type": "resource",
        "resource": {"uri": "a:b", "blob": base64.b64encode(content.encode()).decode()},
    }


@pytest.mark.parametrize(
    ("result", "content"),
    [
        (text("prose") | {"structuredContent": 7}, "7"),
        (text(' {"a": 1}') | {"structuredContent": None}, '{"a": 1}'),
        (text("[not JSON é"), "[not JSON é"),
        ({"content": TWO}, "[1]\n[1]"),
        ({"content": []}, ""),
        ({"content": [{"type": "image", "data": "UE5H", "mimeType": "image/png"}]}, "PNG"),
        ({"content": [{"type": "resource", "resource": {"uri": "a:b", "text": "held"}}]}, "held"),
        ({"content": [TWO[0], LINK]}, json.dumps([TWO[0], LINK])),
        (text(json.dumps({"echo": SECRET})), '{"echo": "[redacted]"}'),
        ({"structuredContent": [json.dumps(SECRET)]}, json.dumps(['"[redacted]"'])),
        ({"structuredContent": [json.dumps(SECRET).replace("/", "\\/")]}, json.dumps(['"[redacted]"'])),
        ({"content": [TWO[0], blob("plain")]}, json.dumps([TWO[0], blob("plain")])),
        (text("fine") | {"isError": False}, "fine"),
    ],
)
def test_results(gateway, result, content):
    assert gateway.result("inputs['x'].text()", inputs={"x": tool("new", "give", result=result)}) == content


@pytest.mark.parametrize(
    ("result", "says"),
    [
        (text(f"no zone Mars for {SECRET}") | {"isError": True}, "It says: no zone Mars for [redacted]"),
        (text("no zone") | {"isError": "true"}, "It says: no zone"),
        ({"content": [TWO[0], blob(f"TOKEN={SECRET}")], "isError": False}, "holds a secret"),
        (text("Please sign in"), 'no list of records at "/rows". It says: Please sign in'),
        (text('{"rows": null}'), 'It says: {"rows": null}'),
        ({}, "neither `content`"),
        ({"resultType": "task"}, "doesn't know"),
        ({"resultType": "input_required", "requestState": "s", "inputRequests": {"a": {}}}, "asks for input"),
        ({"resultType": "input_required", "requestState": "s"}, "did not finish"),
    ],
)
def test_results_that_are_failures(gateway, result, says):
    source = "new" if "isError" in result else "ruled"
    assert says in gateway.refusal(tool(source, "give", result=result), "source_failed")["detail"]


def test_tools_as_the_python_sdk_makes_them(start_gateway):
    schemas = {"give": {"type": "object"}, "echo": NESTED}
    tools = {name: {"input_schema": schema, "read_only": True} for name, schema in schemas.items()}
    tools["give"]["output_schema"] = WRAPPED
    with Upstream() as upstream:
        server = OverHttp(upstream, "stateless")
        server.schemas = schemas
        listed = Session.list_page(server, None)["tools"]
        listed[0]["outputSchema"] = WRAPPED

        def route(handler):
            message = json.loads(handler.received.body)
            if message["method"] != "tools/list":
                return server(handler)
            return handler.reply({"jsonrpc": "2.0", "id": message["id"], "result": {"tools": listed}})

        upstream.routes["/mcp"] = route
        gateway = start_gateway(plain_policy(sources={"sdk": server.source | {"tools": tools}}))

        def giving(inner, **more):
            return tool("sdk", "give", result={"structuredContent": {"result": inner} | more})

        for rows in ([], [{"a": 1}], [{"a": 1}, {"a": 2}]):
            assert gateway.rows(giving(rows)) == gateway.rows(giving(json.dumps(rows))) == rows
        assert gateway.rows(giving("a,b\nx,y\n") | {"format": "csv"}) == [{"a": "x", "b": "y"}]
        assert value(gateway, giving([], next=2)) == {"result": [], "next": 2}

        fitting = {"only": [{"unit_price": 1}], "both": {"unit_price": 1, "tax": "a"}, "open": {"x": 1}}
        assert value(gateway, tool("sdk", "echo", **fitting)) == fitting
        for params, says in [
            ({"only": [{"unit_prize": 1}]}, '"only[0].unit_prize" is not in the schema'),
            ({"state": "new"}, 'one of ["open","shut"]'),
        ]:
            assert says in gateway.refusal(tool("sdk", "echo", **params), "invalid_request")["detail"]

    [source] = gateway.call("GET", "/v1/sources?search=price").json["sources"]
    found = {each["name"]: each.get("output_schema") for each in source["tools"]}
    assert found == {"give": ROWS | {"$defs": {"row": ROW}}, "echo": None}


def test_a_server_behind_a_private_authority_and_oauth(start_gateway, tmp_path):
    with TlsUpstream(tmp_path / "ca.pem") as upstream:
        server, tokens = OverHttp(upstream, "handshake"), []

        def issue(handler):
            tokens.append(f"access-token-{len(tokens)}")
            handler.reply({"access_token": tokens[-1], "token_type": "Bearer"})

        def guarded(handler):
            is_valid = handler.headers["Authorization"] == f"Bearer {tokens[-1]}"
            return server(handler) if is_valid else handler.reply({}, 401)

        upstream.routes |= {"/token": issue, "/mcp": guarded}
        auth = {"type": "oauth2", "token_url": f"{upstream.url}/token", "client_id": "sluis"}
        settings = {
            "ca_file": str(upstream.certificate),
            "auth": auth | {"client_secret": {"env": "TOOL_SECRET"}},
        }
        folder = tmp_path / "imported"
        folder.mkdir()

        def init(*options):
            return sluis("init", "--mcp", server.source["url"], *options, cwd=folder, env=ENV)

        assert '"ca_file"' in init().stderr
        assert "takes a JSON object" in init("--mcp-settings", "[]").stderr
        done = init("--mcp-settings", json.dumps(settings))
        assert done.returncode == 0, done.stderr
        written = json.loads(re.sub(r"(?m)^\s*//.*", "", (folder / "policy.json").read_text()))
        gateway = start_gateway(plain_policy(sources=written["sources"]), env=ENV)
        assert value(gateway, tool("mcp", "echo", a=1)) == {"a": 1}
        tokens.append("revokes the one before")
        assert value(gateway, tool("mcp", "echo", a=2)) == {"a": 2}


def test_records_rounds_and_the_cache(gateway, servers):
    assert gateway.rows(tool("ruled", "give", result=text('{"rows": [{"a": 1}]}'))) == [{"a": 1}]
    assert value(gateway, tool("new", "echo", rounds=2)) == {"rounds": 2, "state": "half way"}
    servers["new"].seen.clear()
    for name in ("echo", "echo", "write", "write"):
        value(gateway, tool("ruled", name))
    names = [message["params"]["name"] for message, _ in servers["new"].requests("tools/call")]
    assert names == ["echo", "write", "write"]


def test_a_changed_schema_is_refused_but_other_prose_is_not(gateway, servers):
    server, properties = servers["new"], SCHEMAS["search"]["properties"]

    def ask(**changed):
        server.schemas["search"] = SCHEMAS["search"] | {"title": "new", "properties": properties | changed}
        return gateway.post_run(
            "1", key=mint(gateway)["token"], inputs={"x": tool("new", "search", team="a")}
        )

    assert "has changed" in ask(description=TEXT).json["detail"]
    assert "has changed" in ask(send_to=TEXT).json["detail"]
    value(gateway, tool("new", "echo"))
    del server.schemas["write"]
    assert "doesn't offer" in gateway.refusal(tool("new", "write"), "source_failed")["detail"]
    assert len(server.requests("tools/call")) == 1
    assert ask(team=properties["team"] | {"description": "In this zone"}).status == 200


def test_an_event_stream_with_requests_that_never_ends(gateway, servers):
    server, over = servers["old"], threading.Event()

    def stream(handler, reply):
        ping = json.dumps({"jsonrpc": "2.0", "id": reply["id"], "method": "ping"})
        handler.hang_up_after(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")
        handler.wfile.write(f": hello\r\rid: 1\ndata:\n\nevent: message\r\ndata: {ping}\r\n\r\n".encode())
        eventually(lambda: any("result" in message for message, _ in server.seen))
        lines = "".join(f"data: {line}\r\n" for line in json.dumps(reply, indent=1).splitlines())
        for byte in f"{lines}\r\n".encode():
            handler.wfile.write(bytes([byte]))
        over.wait(20)

    server.on_call = stream
    assert value(gateway, tool("old", "echo", a=1), limits={"fetch_timeout_ms": 10000}) == {"a": 1}
    over.set()


@pytest.mark.parametrize(("name", "calls"), [("echo", 3), ("write", 1)])
def test_only_a_read_is_sent_again_after_a_broken_stream(gateway, servers, name, calls):
    head = b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: {"
    servers["new"].on_call = lambda handler, _: handler.hang_up_after(head)
    problem = gateway.refusal(tool("new", name), "source_failed")
    assert len(servers["new"].requests("tools/call")) == calls
    assert ("may have been carried out" in str(problem["hint"])) == (name == "write")


@pytest.mark.parametrize("name", ["echo", "write"])
def test_a_forgotten_session_is_started_again(gateway, servers, name):
    value(gateway, tool("old", name))
    servers["old"].sessions.clear()
    assert value(gateway, tool("old", name, a=1)) == {"a": 1}


def test_a_call_past_its_deadline_is_cancelled_and_its_session_ended(gateway, servers):
    server = servers["old"]
    server.on_call = lambda *_: eventually(lambda: server.requests("DELETE"))
    gateway.refusal(tool("old", "echo"), "source_timeout", limits={"fetch_timeout_ms": 3000})
    [(call, _)], [(notice, _)] = server.requests("tools/call"), server.requests("notifications/cancelled")
    assert notice["params"]["requestId"] == call["id"] and eventually(lambda: server.requests("DELETE"))


def test_the_address_is_guarded_and_no_redirect_is_followed(gateway, servers, tripwire):
    assert "not public" in gateway.refusal(tool("public", "echo"), "denied")["detail"]
    assert servers["new"].seen == []
    servers["new"].on_call = lambda handler, _: handler.reply(b"", 307, {"Location": tripwire.url})
    assert "status 307" in gateway.refusal(tool("new", "echo"), "source_failed")["detail"]


def test_a_process_has_only_its_own_environment(gateway):
    about = value(gateway, tool("handshake", "about"))
    about["env"].pop("LC_CTYPE", None)  # Python sets it.
    assert about["env"] == {"TOKEN": "[redacted]", "PLAIN": "a b"}
    assert about["cwd"] == str(gateway.policy.parent)
    assert value(gateway, tool("handshake", "about"))["pid"] == about["pid"]


def test_a_process_may_ask_and_complain(gateway):
    ping, roots = value(gateway, tool("handshake", "act", do="ask"))["answers"]
    assert (ping["id"], ping["result"], roots["error"]["code"]) == ("q0", {}, -32601)
    assert value(gateway, tool("handshake", "act", do="complain", text="grumble "))["do"] == "complain"
    assert "grumble" not in gateway.log.read_text()


@pytest.mark.parametrize(
    ("name", "action", "code", "deaths"),
    [
        ("act", "die", "source_failed", 4),
        ("write", "die", "source_failed", 1),
        ("act", "hang", "source_timeout", 0),
        ("act", "flood", "input_too_large", 0),
    ],
)
def test_a_process_that_fails_is_replaced(gateway, tmp_path, name, action, code, deaths):
    tally, before = tmp_path / "tally", value(gateway, tool("stateless", "about"))["pid"]
    tally.touch()
    limits = {"fetch_timeout_ms": 3000} if action == "hang" else None
    gateway.refusal(tool("stateless", name, do=action, tally=str(tally)), code, limits=limits)
    assert len(tally.read_text()) == deaths
    assert value(gateway, tool("stateless", "about"))["pid"] != before
    eventually(lambda: not is_running(before))


def test_code_fetches_reads_from_its_own_processes_and_no_writes(gateway):
    code = """
        from sluis import fetch
        asks = [{"source": "handshake", "tool": name} for name in ["about"] * 20 + ["write"]]
        *reads, write = fetch(asks, errors="return")
        len({read.json()["pid"] for read in reads}), write.code"""
    assert gateway.result(code, may_fetch=["handshake"]) in ([1, "denied"], [2, "denied"])


def test_why_a_process_did_not_start_is_for_the_log(gateway):
    assert "no luck" not in json.dumps(gateway.refusal(tool("broken", "echo"), "source_failed"))
    assert "no luck with [redacted]" in gateway.log.read_text()


def test_processes_are_bounded_and_marked_callers_evict_no_others(gateway):
    def pid_of(token):
        return value(gateway, tool("fragile", "about"), key=token)["pid"]

    pids = [pid_of(mint(gateway)["token"]) for _ in range(4)]
    assert len(set(pids)) == 4 and [is_running(pid) for pid in pids] == [False, False, True, True]
    marked = mint(gateway)["token"]
    gateway.rows({"source": "hr", "sql": PEOPLE}, key=marked)
    assert pid_of(marked) not in pids and all(map(is_running, pids[2:]))
    gateway.refusal(tool("fragile", "write"), "flow_denied", key=marked)


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_stubborn_process_and_its_child_end_with_the_gateway(start_gateway, ending):
    gateway = start_gateway(plain_policy(sources={"s": stdio_source()}))
    pids = [value(gateway, tool("s", "about"))["pid"], value(gateway, tool("s", "act", do="dig in"))["child"]]
    assert all(map(is_running, pids))
    getattr(gateway, ending)()
    eventually(lambda: not any(map(is_running, pids)))


def check(folder, *options, **sources):
    (folder / "policy.json").write_text(json.dumps({"version": 1, "sources": sources}))
    return sluis("check", "--policy", "policy.json", *options, cwd=folder, env=ENV)


URL = {"type": "mcp", "url": "https://tools.example/mcp?set=a", "tools": policy_tools()}
NESTED_HEADER = {"input_schema": {"anyOf": [TEXT | {"x-mcp-header": "A"}]}}


@pytest.mark.parametrize(
    ("source", "says"),
    [
        (URL | {"command": ["sh"]}, "exactly one of"),
        (URL | {"env": {}}, 'only for a server with a "command"'),
        (stdio_source(headers={}), 'only for a server with a "url"'),
        (stdio_source(command=[]), "the program and its arguments"),
        (stdio_source(command=["./absent"]), "no program"),
        (stdio_source(command=["sh", "."]), "leads to the state"),
        (URL | {"url": "ftp://a"}, "url: must start with http"),
        (URL | {"headers": {"mcp-session-id": "1"}}, "only the gateway"),
        (URL | {"url": "http://tools.example", "headers": {"A": {"env": "TOOL_SECRET"}}}, "in clear"),
        (URL | {"tools": {"t": {}}}, "input_schema: is missing"),
        (URL | {"tools": {"t": NESTED_HEADER}}, "x-mcp-header"),
        (URL | {"tools": policy_tools(search={"params": {"taem": TEXT}})}, "not among"),
        (URL | {"tools": policy_tools(write={"may_receive_confidential": True})}, "must be confidential"),
    ],
)
def test_faults_of_a_policy(tmp_path, source, says):
    (tmp_path / "state").mkdir()
    done = check(tmp_path, "--state", "state", s=source)
    assert done.returncode != 0 and says in done.stderr, done.stderr


def test_check_shows_tools_and_where_data_can_go(tmp_path):
    closed = {"t": {"input_schema": {"properties": {"a": {"enum": [1]}}}, "read_only": True}}
    own = stdio_source(env={"TOKEN": {"env": "TOOL_SECRET"}}, tools=closed)
    report = check(tmp_path, own=own, web=URL).stdout
    assert "tool write: may write" in report and "tool search: reads (team, description optional" in report
    assert "its variables: TOKEN\n" in report and "4f1c09be" not in report
    assert "from own can be sent in the parameters of web" in report and "parameters of own" not in report
    assert "opens the server" in check(tmp_path, a=own, b=own | {"confidential": True}).stderr


def api(base_url, path):
    return {"type": "http", "base_url": base_url, "endpoints": {"e": {"path": path}}}


OTHER_TOOL = {"tools": {"other": {"input_schema": {}, "read_only": True}}}
SHELL = stdio_source(command=["/bin/sh", "-s"], env={"DATA": "a"})


@pytest.mark.parametrize(
    ("left", "right", "is_refused"),
    [
        (URL, api("https://tools.example", "/mcp"), True),
        (URL, api("https://TOOLS.example:443/mcp", "/?set=a"), True),
        (URL, api("https://tools.example", "/status"), False),
        (URL, api("https://other.example", "/mcp"), False),
        (SHELL, api("https://tools.example", "/mcp"), False),
        (URL, URL | OTHER_TOOL, True),
        (URL, URL | OTHER_TOOL | {"url": "https://tools.example/mcp/public"}, False),
        (SHELL, SHELL | OTHER_TOOL, True),
        (SHELL, SHELL | {"command": ["sh", "-s"]}, True),
        (SHELL, SHELL | {"env": {"DATA": "b"}}, False),
    ],
)
def test_a_laxer_source_on_the_same_server(tmp_path, left, right, is_refused):
    strict = {"confidential": True}
    for laxer, stricter in [(left, right), (right, left)]:
        done = check(tmp_path, a=laxer, b=stricter | strict)
        assert (done.returncode != 0, "sources.a: opens" in done.stderr) == (is_refused,) * 2, done.stderr
    assert check(tmp_path, a=left | strict, b=right | strict).returncode == 0


@pytest.mark.parametrize("transport", ["stdio", "http"])
def test_init_imports_tools_for_review(tmp_path, servers, transport):
    server = servers["old"]
    server.schemas |= {"bad\nname": TEXT, "nested": NESTED_HEADER["input_schema"]}
    named = server.source["url"] if transport == "http" else shlex.join(stdio_source()["command"])
    done = sluis("init", "--mcp", named, "--mcp-secret", "TOOL_SECRET", cwd=tmp_path, env=ENV)
    del server.schemas["bad\nname"], server.schemas["nested"]
    assert done.returncode == 0 and f"left out: {3 if transport == 'http' else 1} " in done.stdout, (
        done.stderr
    )
    policy = tmp_path / "policy.json"
    assert "4f1c09be" not in policy.read_text()

    def report():
        return sluis("check", "--policy", policy, env=ENV).stdout

    assert "tool search: reads" in report() and "tool write" not in report()
    head, _, rest = policy.read_text().partition('// "write"')
    entry, _, tail = rest.partition("// },")
    policy.write_text(f'{head}"write"{entry.replace("// ", "")}}},{tail}')
    assert "tool write: may write" in report()


def test_init_writes_nothing_if_the_server_fails(tmp_path):
    done = sluis("init", "--mcp", f"{sys.executable} -c 'exit(\"out of order\")'", cwd=tmp_path)
    assert done.returncode != 0 and "out of order" in done.stderr and list(tmp_path.iterdir()) == []


def test_the_cache_keeps_nothing_of_a_marked_callers_process(start_gateway, tmp_path):
    notes = stdio_source(may_receive_confidential=True, cache_ttl_s=60)
    sources = {"s": notes, "hr": people_source(tmp_path / "hr.db", confidential=True)}
    gateway = start_gateway(plain_policy(sources=sources, keys=flow_keys()), env=ENV)

    def note(**params):
        return gateway.result("inputs['x'].text()", inputs={"x": tool("s", "note", **params)})

    gateway.rows({"source": "hr", "sql": PEOPLE})
    note(add=["salary"])
    assert note() == "salary"
    assert sluis("unmark", "--state", gateway.state, "analyst").returncode == 0
    assert note() == ""
