"""A person who has signed in: at each door, and what is theirs from one token to the next."""

import json
import time

import jsonschema
import pytest

from support import mcp
from support.e2b import Sandbox, control
from support.gateway import KEY, KEYS, ROOT, eventually, sluis
from support.links import ask_link, make_link, open_link
from support.provider import Provider, SigningKey
from support.sessions import Session
from support.sign_in import LEADS, PAY, info, signing_in
from support.upstream import Upstream, free_port

VALIDATOR = jsonschema.Draft202012Validator(json.loads((ROOT / "policies/policy.schema.json").read_text()))


@pytest.fixture(scope="module")
def provider(tmp_path_factory):
    with Upstream() as server:
        yield Provider(server, SigningKey(tmp_path_factory.mktemp("keys") / "key.pem"))


@pytest.fixture(scope="module")
def api():
    with Upstream() as server:
        yield server


@pytest.fixture(scope="module")
def running(tmp_path_factory, provider, api):
    with signing_in(tmp_path_factory.mktemp("office"), provider.identity(), api) as gateway:
        yield gateway


@pytest.fixture
def office(running):
    written = running.policy.read_text()
    yield running
    if running.policy.read_text() != written:
        running.policy.write_text(written)
        assert running.reload()["event"] == "reloaded"


def command(gateway, name, *arguments):
    return sluis(name, "--state", gateway.state, *arguments, env=gateway.env)


def test_rest_and_mcp_know_the_person_and_the_token_goes_nowhere(office, provider, api):
    token = provider.token(sub="bo", region="south")
    assert office.rows(LEADS, key=token) == [{"region": ["south"]}]
    used = mcp.use_tool(office, "execute_python", key=token, code="inputs['x'].rows()", inputs={"x": LEADS})
    assert used["structuredContent"]["result"] == [{"region": ["south"]}]
    records = office.audit()
    assert [(each["key"], each["subject"], each["token"]) for each in records[-2:]] == [
        ("staff", "bo", None)
    ] * 2
    office.refusal(LEADS, "denied", key=provider.token(region=None))
    elsewhere = str(
        [records, office.log.read_text(), [vars(each) | dict(each.headers) for each in api.requests]]
    )
    assert token.rpartition(".")[2] not in elsewhere


def test_no_secret_opens_a_shared_key_and_a_person_only_computes(office, provider):
    for secret in ("", " ", "staff", "0" * 64):
        assert office.call("GET", "/v1/info", headers={"Authorization": f"Bearer {secret}"}).status == 401
    for method, path in [("POST", "/v1/tokens"), ("GET", "/metrics")]:
        assert office.call(method, path, key=provider.token()).json["code"] == "denied"


def test_sessions_and_files_follow_the_person(office, provider):
    first, later, other = provider.token(jti="1"), provider.token(jti="2"), provider.token(sub="staff")
    with Session(office, key=first) as session:
        url = session.run("kept = 7; open('a.txt', 'w').write('x')")["files"][0]["url"]
        assert office.result("kept", key=later, session_id=session.id) == 7
        for path in (session.path, url):
            assert [office.call("GET", path, key=key).status for key in (later, other, KEY)] == [
                200,
                404,
                404,
            ]
        with Upstream() as server:
            elsewhere = Provider(server, provider.key)
            office.reload(lambda policy: policy.update(identity=elsewhere.identity()))
            assert office.call("GET", session.path, key=elsewhere.token()).status == 404
        office.reload(lambda policy: policy.update(identity=provider.identity()))


def test_a_session_is_withdrawn_with_the_right_to_its_data(office, provider):
    office.reload(lambda policy: policy["identity"]["keys"].append({"key": "visitors"}))
    with Session(office, key=provider.token(region=["a", "b"])) as session:
        session.run("1", inputs={"x": LEADS})
        later = [{"region": ["b", "a"]}, {"region": ["a"]}, {"region": ["a", "b"], "groups": []}]
        assert [office.call("GET", session.path, key=provider.token(**each)).status for each in later] == [
            200,
            403,
            403,
        ]


def test_only_the_operator_clears_a_mark(office, provider):
    assert office.rows(PAY, key=provider.token(sub="cas")) == [{"n": 40}]
    fresh = provider.token(sub="cas", jti="2")
    refusal = office.refusal(LEADS, "flow_denied", key=fresh)
    assert "This person" in refusal["detail"] and "unmark --subject" in refusal["hint"]
    assert office.rows(LEADS, key=provider.token(sub="dee"))
    for arguments in (["staff"], ["cas"], ["--subject", "dee"]):
        assert "nothing changed" in command(office, "unmark", *arguments).stdout
    for arguments in ([], ["staff", "--subject", "cas"]):
        assert command(office, "unmark", *arguments).returncode == 2
    assert info(office, fresh).json["marked"]
    assert "Cleared the mark of cas" in command(office, "unmark", "--subject", "cas").stdout
    record = office.audit()[-1]
    assert (record["event"], record["subject"], record["source"]) == ("unmark", "cas", "hr")
    assert office.rows(LEADS, key=fresh)


def test_the_policy_tells_two_issuers_marks_apart(office, provider):
    office.rows(PAY, key=provider.token(sub="eli"))
    with Upstream() as server:
        elsewhere = Provider(server, provider.key)
        office.reload(lambda policy: policy.update(identity=elsewhere.identity()))
        assert not info(office, token := elsewhere.token(sub="eli")).json["marked"]
        office.rows(PAY, key=token)
        assert "--policy" in command(office, "unmark", "--subject", "eli").stderr
        assert command(office, "unmark", "--subject", "eli", "--policy", office.policy).returncode == 0
        assert not info(office, token).json["marked"]
    office.reload(lambda policy: policy.update(identity=provider.identity()))
    assert info(office, provider.token(sub="eli")).json["marked"]


def test_each_person_has_half_of_the_sessions_that_others_leave(office, provider):
    def share(policy):
        policy["keys"]["few"] = {"sources": [], "limits": {"sessions": 8}}
        policy["identity"]["keys"].insert(0, {"claim": "/region", "has": "north", "key": "few"})

    office.reload(share)
    opened = []
    for name in "abcde":
        replies = [
            office.call("POST", "/v1/sessions", {}, provider.token(sub=name, jti=jti)) for jti in "12345"
        ]
        opened.append(sum(reply.status == 201 for reply in replies))
        assert ("your share" in replies[-1].json["detail"]) == (sum(opened) < 8)
    assert opened == [4, 2, 1, 1, 0]


def test_a_sandboxs_token_is_its_persons_and_opens_nothing_else(office, provider):
    token = provider.token()
    with Sandbox(office, token) as sandbox, Sandbox(office, token) as other:
        assert sandbox.printed("print(6 * 7)") == "42\n"
        assert office.audit()[-1]["subject"] == "ann"
        sealed = sandbox.headers["X-Access-Token"]
        assert not any(part in sealed for part in token.split("."))
        assert info(office, sealed).status == 401
        changed = sealed[:40] + ("B" if sealed[40] == "A" else "A") + sealed[41:]
        for wrong in (other.headers["X-Access-Token"], changed, sealed[:30], provider.token(sub="bo")):
            assert sandbox.call("POST", "/execute", {"code": "1"}, {"X-Access-Token": wrong}).status == 502


def test_a_sandboxs_token_ends_with_the_sign_in(office, provider):
    sandbox = Sandbox(office, provider.token(exp=time.time() - 54))
    sandbox.write({"a.txt": b"kept"})
    eventually(lambda: sandbox.read("a.txt").status == 401)
    again = control(office, "POST", f"/sandboxes/{sandbox.id}/connect", {}, provider.token()).json
    assert "Connect to the sandbox again" in sandbox.read("a.txt").json["message"]
    sandbox.headers["X-Access-Token"] = again["envdAccessToken"]
    assert sandbox.read("a.txt").body == b"kept"
    office.reload(lambda policy: policy["identity"]["keys"][0].update(has="managers"))
    assert sandbox.read("a.txt").status == 403


def test_a_link_ends_with_the_sign_in(office, provider):
    expiry = int(time.time()) + 300
    token = provider.token(exp=expiry)
    run = office.run("1", key=token)
    assert ask_link(office, run, provider.token(sub="someone else")).status == 404
    link = make_link(office, run, token)
    assert link["expires_at"] == time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(expiry))
    assert open_link(office, link).status == 200
    office.reload(lambda policy: policy["identity"]["keys"][0].update(has="managers"))
    assert open_link(office, link).status == 404


def test_the_largest_token_fits_a_sandboxs_headers(office, provider):
    token = provider.token(pad="x" * 11950)
    assert 16000 < len(token) <= 16384
    for key in (token, provider.token(pad="x" * 4200)):
        with Sandbox(office, key) as sandbox:
            again = control(office, "POST", f"/sandboxes/{sandbox.id}/connect", {}, key).json
            sandbox.headers["E2B-Traffic-Access-Token"] = again["trafficAccessToken"]
            assert sandbox.printed("print(1)") == "1\n"


def test_a_key_that_loses_its_secret_loses_its_sandboxes(office):
    office.reload(lambda policy: policy["keys"]["staff"].update(policy["keys"].pop("analyst")))
    sandbox = Sandbox(office)
    assert sandbox.printed("print(1)") == "1\n"
    office.reload(lambda policy: policy["keys"]["staff"].pop("secret"))
    assert (sandbox.read("a").status, info(office, KEY).status) == (502, 401)


@pytest.mark.parametrize(("change", "status"), [({"audience": "other"}, 429), ({"refresh_s": 60}, 200)])
def test_a_request_under_way_is_judged_by_the_new_identity(office, provider, change, status):
    # A reload that edits the policy respells it, and a source that is spelled anew counts as changed.
    office.reload(lambda _: None)
    body = b'{"code": "1"}'
    headers = {"Content-Length": str(len(body)), "Expect": "100-continue"}
    connection = office.send("POST", "/v1/runs", None, provider.token(), headers)
    assert b"100 Continue" in connection.sock.recv(100)
    office.reload(lambda policy: policy["identity"].update(change))
    connection.send(body)
    assert connection.getresponse().status == status
    connection.close()


def test_a_reload_turns_signing_in_off_and_on(office, provider):
    written = json.loads(office.policy.read_text())
    assert office.reload(lambda policy: policy.pop("identity"))["event"] == "reload_failed"
    assert office.reload(lambda policy: policy.update(keys=KEYS))["event"] == "reloaded"
    assert info(office, provider.token()).status == 401
    office.reload(lambda policy: policy.update(written))
    assert info(office, provider.token()).status == 200


def test_replicas_pass_a_persons_runs_on(tmp_path, provider):
    def replica(name):
        address = f"127.0.0.1:{free_port()}"
        gateway = signing_in(tmp_path / name, provider.identity(), options=["--advertise", address])
        gateway.address, gateway.state = address, tmp_path / "state"
        return gateway

    with replica("home") as home, replica("other") as other, Sandbox(home, provider.token()) as sandbox:
        sandbox.run("kept = 5")
        assert other.result("kept", session_id=sandbox.id, key=provider.token(jti="2")) == 5
        sandbox.gateway = other
        assert sandbox.printed("print(kept)") == "5\n"
        assert other.metric("forwarded_total") == 2
        assert other.post_run("kept", session_id=sandbox.id, key=provider.token(sub="bo")).status == 404


def test_check_shows_the_rules_and_one_person(office, provider, tmp_path):
    def check(*arguments):
        return command(office, "check", "--policy", office.policy, *arguments)

    report = check().stdout
    assert '/groups has "analysts" -> key staff\n    anyone else is denied' in report
    assert "key staff (only by signing in)" in report
    (tmp_path / "claims.json").write_text(json.dumps(provider.claims()))
    for claims in (tmp_path / "claims.json", '{"sub": "ann", "groups": ["analysts"], "region": "north"}'):
        report = check("--claims", claims).stdout
        assert 'for this caller, region is "north"' in report and "for ann" in report
    for claims, words in [
        ('{"sub": "ann"}', "no entry"),
        (json.dumps(provider.claims(aud="x")), "another audience"),
        ("{", "not valid JSON"),
        (provider.token(), "a JSON object"),
    ]:
        done = check("--claims", claims)
        assert done.returncode == 2 and words in done.stderr


@pytest.mark.parametrize(
    ("change", "words", "fits_schema"),
    [
        ({"issuer": "http://login.example"}, "must be https", True),
        ({"issuer": "https://login.example?x"}, "query", True),
        ({"jwks_uri": "http://login.example/keys"}, "must be https", True),
        ({"allow_private_addresses": False}, "allow_private_addresses", True),
        ({"resource": 'https://sluis.example/"'}, "identity.resource", True),
        ({"ca_file": "absent.pem"}, "can't be read", True),
        ({"keys": [{"key": "local"}]}, "no key", True),
        ({"keys": [{"key": "watcher"}]}, "metrics", True),
        ({"keys": [{"key": "minter"}]}, "mint", True),
        ({"keys": [{"key": "robot"}]}, "subject", True),
        ({"keys": [{"key": "staff"}, {"key": "staff"}]}, "never used", True),
        ({"keys": []}, "empty", False),
        ({"keys": [{"claim": "/groups", "key": "staff"}]}, "both", False),
        ({"keys": [{"claim": "groups", "has": "a", "key": "staff"}]}, "JSON Pointer", False),
        ({"audience": None}, "audience", False),
        ({"audience": []}, "at least one", False),
        ({"algorithms": ["HS256"]}, "unknown value", False),
        ({"scopes": ["a b"]}, "one scope", False),
        ({"attributes": {"a-b": "/x"}}, "must be named", False),
        ({"unheard-of": 1}, ", ".join(VALIDATOR.schema["$defs"]["identity"]["properties"]), False),
    ],
)
def test_faults_of_the_policy(tmp_path, provider, change, words, fits_schema):
    own = {"staff": {}, "minter": {"mint": True}, "robot": {"subject": "robot"}}
    keys = {name: {"sources": [], "sha256": str(number) * 64} | own[name] for number, name in enumerate(own)}
    gateway = signing_in(tmp_path, provider.identity(**change), keys=keys)
    done = command(gateway, "check", "--policy", gateway.policy)
    assert done.returncode == 2 and words in done.stderr, done.stderr
    assert VALIDATOR.is_valid(json.loads(gateway.policy.read_text())) == fits_schema
