"""Sessions in the gateway: who owns them, how long they last, and what survives."""

import resource

import pytest

from support.flow import MINT_KEY, PEOPLE, flow_keys, mint, people_source
from support.gateway import GUEST_KEY, Gateway, eventually, sluis
from support.plain import plain_policy
from support.sessions import Session
from support.state import state_at


def stored_files(gateway):
    return len(state_at(gateway.state).ask("sessions", "SELECT 1 FROM files"))


def test_to_another_credential_it_does_not_exist(plain):
    with Session(plain) as session:
        session.file("PUT", "a", b"1")
        for method, path in [
            ("GET", ""),
            ("DELETE", ""),
            ("GET", "/files"),
            ("GET", "/files/a"),
            ("PUT", "/files/a"),
            ("DELETE", "/files/a"),
        ]:
            assert plain.call(method, session.path + path, key=GUEST_KEY).status == 404
        assert plain.post_run("1", GUEST_KEY, session_id=session.id).status == 404
        facts = plain.call("GET", session.path).json
        assert (facts["keep"], facts["ttl_s"], facts["runs"]) == ("variables", 3600, 0)
        download = session.file("GET", "a")
        assert download.body == b"1" and download.headers["Content-Disposition"].startswith("attachment")
    assert plain.call("GET", session.path).status == 404
    events = [
        (r["event"], r["key"])
        for r in plain.audit()
        if r.get("session_id") == session.id and r["status"] == "ok"
    ]
    assert events == [
        (event, "analyst") for event in ("open_session", "put_file", "get_file", "close_session")
    ]


@pytest.mark.parametrize(
    "terms", [{"keep": "all"}, {"keep": 1}, {"ttl_s": 0}, {"ttl_s": 86401}, {"ttl": 1}, []]
)
def test_bad_terms_are_refused(plain, terms):
    assert plain.call("POST", "/v1/sessions", terms).json["code"] == "invalid_request"


def test_a_path_stays_in_the_workspace(plain):
    with Session(plain, "files") as session:
        longest = "/".join(["d" * 254] * 4) + "/ab"
        assert [session.file("PUT", name, b"").status for name in ("a/b", longest, "d/" * 63 + "f")] == [
            204
        ] * 3
        for path in (
            "../x",
            "a/./b",
            "%2Fetc",
            "a//c",
            "x/",
            "a%00b",
            "%ff",
            "a%5Cb",
            "a%0Ab",
            "n" * 256,
            longest + "c",
            "d/" * 64 + "g",
            "a",
            "a/b/c",
        ):
            assert plain.call("PUT", f"{session.path}/files/{path}", b"").status == 400, path
        assert session.run("None")["workspace_saved"] and len(session.names()) == 3
        assert [session.file(method, "absent").status for method in ("GET", "DELETE")] == [404, 404]


def test_files_survive_a_kill_and_the_reply_says_what_did_not(start_gateway):
    gateway = start_gateway(plain_policy())
    session = Session(gateway)
    session.run("n = open('made', 'w').write('kept')", inputs={"x": {"text": "input-canary"}})
    gateway.kill()
    assert b"input-canary" not in state_at(gateway.state).stored()
    gateway.start()
    run = session.run("[open('made').read(), 'n' in globals(), list(inputs)]")
    assert (run["result"], run["variables_lost"], run["inputs_lost"]) == (["kept", False, []], True, True)
    run = session.run("None")
    assert (run["variables_lost"], run["inputs_lost"]) == (False, False)


def test_two_gateways_on_one_state_never_use_stale_variables(start_gateway, tmp_path):
    first = start_gateway(plain_policy())
    session = Session(first)
    session.run("n = 1")
    with Gateway(tmp_path, plain_policy()) as second:
        assert second.run("n = open('f', 'w').write('two')", session_id=session.id)["variables_lost"]
    run = session.run("['n' in globals(), open('f').read()]")
    assert (run["result"], run["variables_lost"]) == ([False, "two"], True)


def test_it_expires_when_unused_but_not_under_a_run(start_gateway):
    gateway = start_gateway(plain_policy(limits={"sessions": 1}))
    session = Session(gateway, ttl_s=4)
    assert gateway.call("POST", "/v1/sessions").json["code"] == "busy"
    session.run("import time; open('f', 'w').close(); time.sleep(4.2)")
    assert session.names() == ["f"]
    eventually(lambda: stored_files(gateway) == 0)
    assert gateway.post_run("1", session_id=session.id).status == 404
    assert gateway.call("POST", "/v1/sessions").status == 201


def test_idle_sessions_share_a_memory_limit_and_the_key_that_holds_most_loses_its_oldest(start_gateway):
    gateway = start_gateway(plain_policy(limits={"idle_sessions_mb": 120}))
    sessions = [Session(gateway, key=GUEST_KEY), *(Session(gateway) for _ in range(3))]
    sessions[0].run("small = 1")
    sessions[1].run("import mmap; held = mmap.mmap(-1, 40 << 20); held.write(b'x' * (40 << 20))")
    for session in sessions[2:]:
        session.run("held = bytearray(b'x') * (40 << 20)")
    assert [sessions[i].run("None")["variables_lost"] for i in (0, 3, 2, 1)] == [False, False, False, True]


def test_kept_inputs_leave_the_gateway_its_descriptors(start_gateway):
    gateway = start_gateway(
        plain_policy(), preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (400, 400))
    )
    sessions = [Session(gateway, "files") for _ in range(8)]
    for session in sessions:
        session.run("None", inputs={f"n{n}": {"json": n} for n in range(64)})
    assert [sessions[i].run("None")["inputs_lost"] for i in (-1, 0)] == [False, True]


def test_unread_downloads_are_bounded_and_leave_room_for_runs(start_gateway):
    gateway = start_gateway(plain_policy(limits={"concurrency": 1}))
    # The files differ, since one that is downloaded many times is held once.
    sessions = [Session(gateway, "files") for _ in range(6)]
    for n, session in enumerate(sessions):
        session.run(f"open('big', 'wb').truncate((50 << 20) + {n})", limits={"files_mb": 0})
    connections = [gateway.send("GET", f"{session.path}/files/big") for session in sessions]
    responses = [connection.getresponse() for connection in connections]
    assert sorted(response.status for response in responses) == [200] * 4 + [429] * 2
    assert gateway.result("1", key=GUEST_KEY) == 1
    for each in responses + connections:
        each.close()


def test_a_stricter_policy_reaches_what_was_saved_and_closing_erases_it(start_gateway, tmp_path):
    hr = people_source(tmp_path / "hr.db")
    gateway = start_gateway(plain_policy(sources={"hr": hr}))
    session = Session(gateway, "files")
    session.run("open('f', 'w').write(inputs['x'].text())", inputs={"x": {"source": "hr", "sql": PEOPLE}})
    release = {"release": {"max_bytes": 8, "bytes_per_day": 99}}
    for sources, status in [
        ({"hr": hr | release}, 403),
        ({"hr": hr | {"confidential": True}}, 200),
        ({}, 403),
    ]:
        session.gateway.stop()
        session.gateway = start_gateway(plain_policy(sources=sources))
        assert (
            session.file("GET", "f").status
            == session.gateway.post_run("1", session_id=session.id).status
            == status
        )
    assert session.gateway.call("GET", "/v1/info").json["marked"] and session.close().status == 204
    eventually(lambda: b"name-canary" not in state_at(gateway.state).stored("sessions"))


def test_its_inputs_share_one_limit(start_gateway):
    session = Session(start_gateway(plain_policy(limits={"input_mb": 1})), "files")
    large = {"text": "x" * 600_000}
    session.run("None", inputs={"a": large})
    session.gateway.refusal(large, "input_too_large", session_id=session.id)
    session.run("None", inputs={"a": large} | {f"n{n}": {"json": n} for n in range(63)})
    session.gateway.refusal({"json": 1}, "invalid_request", session_id=session.id)


def test_the_flow_rules_reach_into_it(start_gateway, tmp_path):
    sources = {
        "hr": people_source(tmp_path / "hr.db", confidential=True),
        "pay": people_source(tmp_path / "pay.db", release={"max_bytes": 8, "bytes_per_day": 99}),
    }
    gateway = start_gateway(plain_policy(sources=sources, keys=flow_keys()), env={"MINT_KEY": MINT_KEY})
    session = Session(gateway)
    gateway.refusal({"source": "pay", "sql": PEOPLE}, "denied", session_id=session.id)
    session.run("open('f', 'w').write(inputs['x'].text())", inputs={"x": {"source": "hr", "sql": PEOPLE}})
    for use in (lambda: session.run("None"), session.names, lambda: session.file("GET", "f")):
        assert "Cleared" in sluis("unmark", "analyst", "--state", gateway.state).stdout
        use()
        assert gateway.call("GET", "/v1/info").json["marked"]

    token, other = mint(gateway, ttl_s=60), mint(gateway)
    of_token = Session(gateway, key=token["token"])
    of_token.file("PUT", "a", b"")
    assert gateway.call("GET", of_token.path, key=token["token"]).json["expires_at"] == token["expires_at"]
    assert [gateway.call("GET", of_token.path, key=key).status for key in (other["token"], MINT_KEY)] == [
        404,
        403,
    ]
    gateway.call("DELETE", f"/v1/tokens/{token['id']}", key=MINT_KEY)
    eventually(lambda: stored_files(gateway) == 1)


@pytest.mark.parametrize("keep", ["variables", "files"])
def test_a_dropped_input_is_gone_and_leaves_its_room(start_gateway, keep):
    gateway = start_gateway(plain_policy(limits={"input_mb": 1}))
    large, files = (
        {"text": "x" * 700_000},
        "import os; len(os.listdir(os.path.dirname(inputs['small'].path)))",
    )
    with Session(gateway, keep) as session:
        session.run(
            "1", inputs={"old": large, "small": {"json": 1}, **{f"x{n}": {"json": n} for n in range(62)}}
        )
        assert (
            "drop_inputs"
            in gateway.post_run("1", session_id=session.id, inputs={"y": {"json": 1}}).json["hint"]
        )
        many = [f"x{n}" for n in range(62)]
        assert (
            gateway.post_run("1", session_id=session.id, inputs={"new": large}, drop_inputs=many).status
            == 422
        )
        assert session.result("len(inputs)") == 64, "a request that is refused drops nothing"

        dropped = ["old", "absent", *many]
        assert session.result("sorted(inputs)", inputs={"new": large}, drop_inputs=dropped) == [
            "new",
            "small",
        ]
        assert session.result(files) == 2
        assert session.result("list(inputs)", drop_inputs=["new", "small"]) == []
        assert not session.run("1")["inputs_lost"]
        assert session.result("inputs['old'].json()", inputs={"old": {"json": 5}}) == 5


def test_a_dropped_result_leaves_no_copy_and_its_session_stays_confidential(start_gateway, tmp_path):
    gateway = start_gateway(
        plain_policy(sources={"hr": people_source(tmp_path / "hr.db") | {"confidential": True}})
    )
    with Session(gateway) as session:
        session.run("import os; copy = inputs['p'].path", inputs={"p": {"source": "hr", "sql": PEOPLE}})
        assert session.result("os.path.exists(copy)")
        assert not session.result("os.path.exists(copy)", drop_inputs=["p"])
        assert "Cleared" in sluis("unmark", "analyst", "--state", gateway.state).stdout
        session.run("1")
        assert gateway.call("GET", "/v1/info").json["marked"]


def test_what_cannot_be_dropped(plain):
    with Session(plain) as session:
        for fields, words in [
            ({"drop_inputs": ["a"], "session_id": None}, "needs a session_id"),
            ({"drop_inputs": "a"}, "drop_inputs must be"),
            ({"drop_inputs": [1]}, "drop_inputs must be"),
            ({"drop_inputs": ["../a"]}, "can't be an input's name"),
            ({"drop_inputs": ["a"] * 65}, "at most 64"),
            ({"drop_inputs": ["a"], "inputs": {"a": {"json": 1}}}, "in both"),
        ]:
            reply = plain.post_run("1", **{"session_id": session.id} | fields)
            assert reply.status == 400 and words in reply.json["detail"], reply.body
