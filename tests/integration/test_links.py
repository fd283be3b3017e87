"""Links to a run's output: who may make one, what it opens, and what ends it."""

import json
import re
from contextlib import contextmanager

import pytest

from support.flow import MINT_KEY, PEOPLE, mint
from support.gateway import GUEST_KEY, KEY, eventually, sluis
from support.links import AUDIT_KEY, HR, SEALED, SHOP, ask_link, linking_gateway, make_link, open_link
from support.operating import METRICS_KEY
from support.sessions import Session
from support.state import place_state, state_at

REPORT = "print('printed'); open('a b.xlsx', 'w').write('cells'); inputs['x'].rows()"
WORKBOOK = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with linking_gateway(tmp_path_factory.mktemp("links")) as gateway:
        yield gateway


@contextmanager
def changed(gateway, change):
    before = json.loads(gateway.policy.read_text())
    assert gateway.reload(change)["event"] == "reloaded"
    try:
        yield
    finally:
        gateway.policy.write_text(json.dumps(before))
        gateway.reload()


def statuses(gateway, *links):
    return [open_link(gateway, link).status for link in links]


def test_a_link_opens_the_page_and_the_files_without_a_key(site):
    link = make_link(site, site.run(REPORT, inputs=SHOP), KEY)
    page, file = open_link(site, link), open_link(site, link, "/files/a%20b.xlsx")
    assert link["url"].startswith(f"http://127.0.0.1:{site.port}/links/")
    assert b'<td>name-canary</td><td class="number">10</td>' in page.body and b"printed" in page.body
    assert page.headers["Content-Security-Policy"].startswith("default-src 'none';")
    assert (file.body, file.headers["Content-Type"]) == (b"cells", WORKBOOK)
    assert file.headers["Content-Disposition"].startswith("attachment")
    for reply in (page, file):
        assert (reply.headers["Referrer-Policy"], reply.headers["Cache-Control"]) == (
            "no-referrer",
            "no-store",
        )
    assert open_link(site, link, "/files/other").status == open_link(site, link, "0").status == 404


def test_each_use_is_on_record_and_the_secret_is_nowhere(site):
    run = site.run(REPORT, inputs=SHOP)
    link = make_link(site, run, KEY)
    assert statuses(site, link) == [open_link(site, link, "/files/a%20b.xlsx").status] == [200]
    secret = link["url"].rpartition("/")[2]
    assert (
        site.call("DELETE", f"/v1/links/{secret}").status == ask_link(site, {"id": secret}, KEY).status == 404
    )
    assert open_link(site, link, "/no/route").status == 401
    assert site.call("GET", f"/links/{secret}/no/route").status == 404
    assert site.call("DELETE", f"/v1/links/{link['id']}").status == 204
    records = [each for each in site.audit() if each.get("link_id") == link["id"]]
    assert [(each["event"], each["key"], each["run_id"], each.get("path")) for each in records] == [
        ("link", "analyst", run["id"], None),
        ("open_link", "analyst", run["id"], None),
        ("open_link", "analyst", run["id"], "a b.xlsx"),
        ("end_link", "analyst", run["id"], None),
    ]
    assert secret.encode() not in state_at(site.state).stored() + site.log.read_bytes()


def test_who_may_make_and_end_a_link(site):
    own, other = mint(site)["token"], mint(site)["token"]
    run, keys_run = site.run("1", key=own), site.run("1")
    keys = (own, MINT_KEY, other, KEY, AUDIT_KEY, METRICS_KEY, None)
    assert [ask_link(site, run, key).status for key in keys] == [201, 201, 404, 404, 404, 403, 401]
    assert [ask_link(site, keys_run, key).status for key in (KEY, MINT_KEY, GUEST_KEY)] == [201, 404, 404]
    for key, ends in [(other, False), (KEY, False), (own, True), (MINT_KEY, True), (AUDIT_KEY, True)]:
        link = make_link(site, run, own)
        assert site.call("DELETE", f"/v1/links/{link['id']}", key=key).status == (204 if ends else 404)
        assert statuses(site, link) == [404 if ends else 200]


@pytest.mark.parametrize("body", [{}, [], {"run": 1}, {"run": "a", "ttl_s": 0}, {"run": "a", "for": 1}])
def test_a_bad_request_is_refused(site, body):
    assert site.call("POST", "/v1/links", body).json["code"] == "invalid_request"


def test_a_link_ends_with_its_time_and_its_copy_goes(site):
    run = site.run("1")
    short, long = make_link(site, run, KEY, ttl_s=1), make_link(site, run, KEY)
    eventually(lambda: statuses(site, short, long) == [404, 200])
    eventually(lambda: (short["id"],) not in state_at(site.state).ask("kept", "SELECT id FROM items"))


def test_a_tokens_expiry_ends_only_the_links_that_it_made(site):
    token = mint(site, ttl_s=6)
    run = site.run("1", key=token["token"])
    own, minted = make_link(site, run, token["token"]), make_link(site, run, MINT_KEY)
    assert own["expires_at"] == token["expires_at"] < minted["expires_at"]
    eventually(lambda: statuses(site, own, minted) == [404, 200])


def test_revoking_a_token_ends_every_link_to_its_runs(site):
    token = mint(site)
    plain, sealed = site.run("1", key=token["token"]), site.run("1", inputs=HR, key=token["token"])
    makers = [(plain, token["token"]), (plain, MINT_KEY), (sealed, MINT_KEY), (sealed, AUDIT_KEY)]
    links = [make_link(site, run, key) for run, key in makers]
    spared = make_link(site, site.run("1", key=mint(site)["token"]), MINT_KEY)
    assert statuses(site, *links) == [200] * 4
    assert site.call("DELETE", f"/v1/tokens/{token['id']}", key=MINT_KEY).status == 204
    assert statuses(site, *links, spared) == [404] * 4 + [200]


def test_a_link_ends_with_the_permission(site):
    token = mint(site)["token"]
    plain, sealed = site.run(REPORT, inputs=SHOP, key=token), site.run(REPORT, inputs=HR, key=token)
    with Session(site) as session:
        session.run("1", inputs=SHOP)
        later = session.run("inputs['x'].rows()")
    makers = {
        "key": (site.run("inputs['x'].rows()", inputs=SHOP), KEY),
        "session": (later, KEY),
        "token": (plain, token),
        "minter": (plain, MINT_KEY),
        "sealed": (sealed, MINT_KEY),
        "audit": (sealed, AUDIT_KEY),
    }
    links = {name: make_link(site, *maker) for name, maker in makers.items()}
    site.policy.with_name("new").write_text("another-secret-5d02c8e7a41b")
    rekeyed, of_shop = {"secret": {"file": "new"}}, "key session token minter"
    for section, name, change, ended in [
        ("keys", "guest", rekeyed, ""),
        ("keys", "analyst", rekeyed, "key session"),
        ("keys", "orchestrator", rekeyed, "token minter sealed"),
        ("keys", "auditor", rekeyed, "audit"),
        ("keys", "orchestrator", None, "token minter sealed audit"),
        ("keys", "orchestrator", {"sources": ["shop"]}, "sealed audit"),
        ("sources", "shop", {"tables": {"person": ["name"]}}, of_shop),
        ("sources", "shop", {"release": SEALED}, of_shop),
        ("sources", "hr", {"release": {"max_bytes": 8, "bytes_per_day": 99}}, "sealed audit"),
    ]:

        def edit(policy, section=section, name=name, change=change):
            return policy[section][name].update(change) if change else policy[section].pop(name)

        with changed(site, edit):
            for rest in ("", "/result"):
                found = [each for each, link in links.items() if open_link(site, link, rest).status != 200]
                assert found == ended.split(), (name, change)
            assert (open_link(site, links["sealed"], "/files/a%20b.xlsx").status == 404) == (
                "sealed" in ended
            )


def test_making_or_opening_a_link_to_confidential_data_marks_its_maker(site):
    def was_marked():
        marked = site.call("GET", "/v1/info").json["marked"]
        assert sluis("unmark", "analyst", "--state", site.state).returncode == 0
        return marked

    public = site.run("1", inputs=SHOP)
    run = site.run("inputs['x'].rows()", inputs={"x": {"source": "private", "sql": PEOPLE}})
    assert was_marked()
    assert statuses(site, make_link(site, public, KEY)) == [200] and not was_marked()
    link = make_link(site, run, KEY)
    assert was_marked()
    assert statuses(site, link) == [200] and was_marked()


def test_a_link_to_a_results_only_run_has_only_what_was_released(site):
    code = "print(inputs['x'].rows()); 4711"
    run = site.run(code, inputs={"x": {"source": "counts", "sql": PEOPLE}}, key=mint(site)["token"])
    page = open_link(site, make_link(site, run, MINT_KEY)).body
    assert b">4711<" in page and b"canary" not in page


def test_the_url_behind_a_proxy(site):
    run, headers = site.run("1"), {"Host": "localhost:8443", "X-Forwarded-Proto": "https"}
    reply = site.call("POST", "/v1/links", {"run": run["id"]}, headers=headers)
    assert reply.json["url"].startswith("https://localhost:8443/links/")
    with changed(site, lambda policy: policy.update(server={"public_url": "https://a.example/sluis/"})):
        assert re.fullmatch("https://a.example/sluis/links/[0-9a-f]{48}", make_link(site, run, KEY)["url"])


@pytest.mark.parametrize(
    ("code", "shown"),
    [
        ("[{'a': 1}, {'b': '<'}]", '<tr><td class="number"></td><td>&#60;</td></tr>'),
        ("[[2**64, None]]", '<td class="number">18446744073709551616</td>'),
        ("{'total': 3, 'rows': [{'a': 1}]}", '<dt>rows</dt><dd><div class="table"'),
        ("[{'n': n} for n in range(2001)]", "The first 2000 of 2001 rows"),
        ("[{str(n): n for n in range(101)}]", "<dt>100</dt>"),
        ("'a\\u202eb\\0'", "a\\u202eb\\u0000"),
        ("None", "returned nothing"),
        ("{}['gone']", "<strong>KeyError</strong>"),
    ],
)
def test_each_shape_of_a_result_is_shown(site, code, shown):
    run = site.post_run(code).json
    link = make_link(site, run, KEY)
    assert shown in open_link(site, link).body.decode()
    assert open_link(site, link, "/result").json == run["result"]


def test_a_result_that_came_back_as_a_file_is_shown_whole(site):
    run = site.run("[{'n': n} for n in range(900)]", limits={"result_bytes": 100})
    assert b">899</td>" in open_link(site, make_link(site, run, KEY)).body


def test_an_audit_key_reads_only_outputs_that_the_policy_keeps(site):
    unkept = site.run(REPORT, inputs=SHOP)
    with changed(site, lambda policy: policy.update(audit={"keep": ["outputs"]})):
        run = site.run(REPORT, inputs=SHOP)
    assert site.call("GET", f"/v1/audit/{unkept['id']}/output", key=AUDIT_KEY).status == 404
    earlier = make_link(site, unkept, KEY)
    site.kill()
    site.start()
    path = f"/v1/audit/{run['id']}"
    kept = site.call("GET", f"{path}/output", key=AUDIT_KEY).json
    files = [run["files"][0] | {"url": f"{path}/files/a%20b.xlsx"}]
    assert kept == run | {"files": files, "timing_ms": kept["timing_ms"]}
    assert site.call("GET", files[0]["url"], key=AUDIT_KEY).body == b"cells"
    assert site.call("GET", f"{path}/output").status == site.call("GET", files[0]["url"]).status == 403
    readings = [each for each in site.audit() if each["event"] == "read_output" and each["status"] == "ok"]
    assert [each["run_id"] for each in readings] == [run["id"]] * 2
    for link in (earlier, make_link(site, run, KEY), make_link(site, run, AUDIT_KEY)):
        assert open_link(site, link, "/files/a%20b.xlsx").body == b"cells"


def test_any_replica_makes_opens_and_ends_a_link(tmp_path, cluster):
    first, second = linking_gateway(tmp_path / "first"), linking_gateway(tmp_path / "second")
    second.policy, second.state = first.policy, first.state
    place_state(first.state, cluster)
    with first, second:
        token = mint(first)
        runs = [first.run(REPORT, inputs=inputs, key=token["token"]) for inputs in (SHOP, HR)]
        links = [make_link(second, run, MINT_KEY) for run in runs]
        for link in links:
            assert b"name-canary" in open_link(first, link).body
            assert open_link(first, link, "/files/a%20b.xlsx").body == b"cells"
        links.append(make_link(second, first.run("1", key=token["token"]), token["token"]))
        assert statuses(first, *links) == [200] * 3
        assert second.call("DELETE", f"/v1/tokens/{token['id']}", key=MINT_KEY).status == 204
        assert statuses(first, *links) == [404] * 3
