"""Folder sources. tests/exfiltration tries the ways out of one."""

import hashlib
import json
import os
import re
import threading

import pytest

from support.flow import MINT_KEY, flow_keys, mint
from support.gateway import KEY, ROOT, Gateway, eventually, sluis
from support.plain import plain_policy

POLICY, REQUEST = map(
    json.loads, re.findall(r"```json\n(.*?)```", (ROOT / "docs/folder-sources.md").read_text(), re.DOTALL)
)
JOB_INPUTS = "import json\njson.load(open('/run/job/job.json'))['inputs']"


def file(path, source="reports", **more):
    return {"source": source, "path": path} | more


@pytest.fixture(scope="module")
def offered(tmp_path_factory):
    top = tmp_path_factory.mktemp("folders")
    for name, text in {
        "2026/q1.csv": "amount\n3\n4\n",
        "é 10.JSON": "[1]",
        "é 9.txt": "a\n1\n",
        "plain": "",
        ".env": "TOKEN=1",
        "2026/.git/config": "",
    }.items():
        (top / "reports" / name).parent.mkdir(parents=True, exist_ok=True)
        (top / "reports" / name).write_text(text)
    (top / "reports/link").symlink_to("2026/q1.csv")
    os.mkfifo(top / "reports/pipe")
    (top / "other").mkdir()
    more = {
        "other": {"type": "folder", "path": "other"},
        "all": {"type": "folder", "path": "reports", "hidden_files": True},
        "api": {"type": "http", "base_url": "https://a.example", "endpoints": {}},
    }
    with Gateway(top, plain_policy(sources=POLICY["sources"] | more)) as running:
        yield running


def listed(gateway, name):
    return next(each for each in gateway.call("GET", "/v1/sources").json["sources"] if each["name"] == name)


def list_sources(gateway, key=KEY, **arguments):
    params = {"name": "list_sources", "arguments": arguments}
    return gateway.call(
        "POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}, key
    ).body


def test_the_recipe_in_the_docs(offered):
    assert offered.call("POST", "/v1/runs", REQUEST).json["result"] == 7
    assert offered.audit()[-1]["inputs"]["q1"]["path"] == "2026/q1.csv"


def test_the_extension_or_the_request_gives_the_format(offered):
    inputs = {
        "a": file("é 10.JSON"),
        "b": file("é 9.txt"),
        "c": file("é 9.txt", format="csv"),
        "d": file("plain"),
    }
    assert offered.result("[each.format for each in inputs.values()]", inputs=inputs) == [
        "json",
        "text",
        "csv",
        "bytes",
    ]


def test_workbooks_go_by_their_extension_and_archives_are_bytes(tmp_path, start_gateway):
    formats = {"a.XLS": "xls", "a.ods": "ods", "a.xlsb": "xlsx", "a.csv.gz": "bytes", "a.zip": "bytes"}
    (tmp_path / "reports").mkdir()
    for name in formats:
        (tmp_path / "reports" / name).touch()
    inputs = {f"n{n}": file(name) for n, name in enumerate(formats)}
    told = start_gateway(plain_policy(sources=POLICY["sources"])).result(JOB_INPUTS, inputs=inputs)
    assert [told[name]["format"] for name in inputs] == list(formats.values())


def test_a_file_of_any_size_arrives_whole_with_its_hash(tmp_path, start_gateway):
    # On both sides of the sizes at which an input is framed, sent and hashed in another way.
    sizes = [0, 1 << 16, (1 << 16) + 1, 1 << 18, (1 << 20) - 1, 1 << 20, (2 << 20) + 1, (9 << 20) + 7]
    (folder := tmp_path / "files").mkdir()
    digests = {}
    for size in sizes:
        (folder / f"x{size}").write_bytes(content := os.urandom(size))
        digests[f"x{size}"] = hashlib.sha256(content).hexdigest()
    gateway = start_gateway(plain_policy(sources={"reports": {"type": "folder", "path": str(folder)}}))
    code = "import hashlib\n{name: hashlib.sha256(each.bytes()).hexdigest() for name, each in inputs.items()}"
    reply = gateway.run(code, inputs={name: file(name) for name in digests})
    assert reply["result"] == {name: each["sha256"] for name, each in reply["inputs"].items()} == digests


def test_a_declared_encoding_decodes_the_files(tmp_path, start_gateway):
    (tmp_path / "f").mkdir()
    (tmp_path / "f/a.csv").write_text("city\nŁódź\n", "cp1250")
    (tmp_path / "f/a.csv.gz").touch()
    folder = {"type": "folder", "path": "f", "cache_ttl_s": 60}
    sources = {
        "pl": folder | {"encoding": "windows-1250"},
        "utf": folder | {"encoding": "utf-8"},
        "any": folder,
    }
    gateway = start_gateway(plain_policy(sources=sources))
    assert gateway.rows(file("a.csv", "pl")) == [{"city": "Łódź"}]
    inputs = {name: file("a.csv", name) for name in sources} | {"packed": file("a.csv.gz", "pl")}
    told = {name: each.get("charset") for name, each in gateway.result(JOB_INPUTS, inputs=inputs).items()}
    assert told == {"pl": "windows-1250", "utf": "utf-8", "any": None, "packed": "windows-1250"}


@pytest.mark.parametrize(
    ("encoding", "fault"),
    [
        ("ISO_8859-2:1987", None),
        ("x" * 40, None),
        ("x" * 41, "must be the name of a charset"),
        ("", "must be the name of a charset"),
        ("latin 1", "must be the name of a charset"),
        ("utf-8\n", "must be the name of a charset"),
        (1250, "must be a"),
    ],
)
def test_check_shows_an_encoding_that_is_a_plain_name(tmp_path, encoding, fault):
    (tmp_path / "f").mkdir()
    source = {"type": "folder", "path": "f", "encoding": encoding}
    (tmp_path / "p.json").write_text(json.dumps({"version": 1, "sources": {"f": source}}))
    done = sluis("check", "--policy", tmp_path / "p.json")
    if fault:
        assert done.returncode == 2 and f"sources.f.encoding: {fault}" in done.stderr
    else:
        assert done.returncode == 0 and f"\n    encoding {encoding}\n" in done.stdout


def test_only_regular_files_are_listed_and_offered(offered):
    reports = listed(offered, "reports")
    assert {each["path"]: each["bytes"] for each in reports["files"]} == {
        "plain": 0,
        "2026/q1.csv": 11,
        "é 9.txt": 4,
        "é 10.JSON": 3,
    }
    assert not reports["files_truncated"]
    details = {
        offered.refusal(file(path), "denied")["detail"].replace(path, "")
        for path in ("link", "pipe", "2026", "absent", "n" * 300)
    }
    assert len(details) == 1
    for path in ("", "/etc", "a//b", "./a", "2026/", "n" * 5000):
        offered.refusal(file(path), "invalid_request")
    offered.refusal({"source": "reports", "sql": "SELECT 1"}, "denied")
    offered.refusal(file("a", "api"), "denied")
    assert b"2026/q1.csv" in list_sources(offered, search="q1")


@pytest.mark.parametrize("path", [".env", "2026/.git/config"])
def test_hidden_files_are_offered_only_on_request(offered, path):
    assert '"hidden_files": true' in offered.refusal(file(path), "denied")["hint"]
    assert offered.result("1", inputs={"x": file(path, "all")}) == 1
    for source, is_offered in (("reports", False), ("all", True)):
        assert (path in str(listed(offered, source))) == is_offered
        assert (path.encode() in list_sources(offered, source=source, search=path[-3:])) == is_offered


def test_confidential_names_reach_no_unmarked_credential(tmp_path, start_gateway):
    for name in ("patients/ada-canary.csv", "sealed/bob-canary.csv", "open/a.csv"):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).touch()
    sources = {
        "patients": {"type": "folder", "path": "patients", "confidential": True},
        "sealed": {"type": "folder", "path": "sealed", "release": {"max_bytes": 8, "bytes_per_day": 100}},
        "open": {"type": "folder", "path": "open"},
    }
    gateway = start_gateway(plain_policy(sources=sources, keys=flow_keys()), env={"MINT_KEY": MINT_KEY})
    reader, other = mint(gateway)["token"], mint(gateway)["token"]

    def shown(key):
        searches = [list_sources(gateway, key, search=word) for word in ("ada", "bob", "csv")]
        return b"".join(
            [gateway.call("GET", "/v1/sources", key=key).body, list_sources(gateway, key), *searches]
        )

    assert b"canary" not in shown(reader) and b"only for a marked credential" in shown(reader)
    assert list_sources(gateway, reader, search="ada") == list_sources(gateway, reader, search="eve")
    # A second input that is refused first keeps the request from marking.
    probes = [{"a": file(name, "patients"), "b": file("absent", "open")} for name in ("ada-canary.csv", "x")]
    assert [gateway.post_run("1", reader, inputs=probe).json["input"] for probe in probes] == ["b", "b"]
    assert not gateway.call("GET", "/v1/info", key=reader).json["marked"]

    gateway.refusal(file("absent", "patients"), "denied", key=reader)
    assert gateway.call("GET", "/v1/info", key=reader).json["marked"]
    assert b'[{"path":"ada-canary.csv"}]' in shown(reader) and b"bob-canary" not in shown(reader)
    assert b"canary" not in shown(other)
    assert gateway.result("1", inputs={"x": file("bob-canary.csv", "sealed")}) == 1


def test_a_long_listing_says_that_it_is_cut(offered):
    for number in range(1001):
        (offered.policy.parent / f"other/{number}").touch()
    other = listed(offered, "other")
    assert (len(other["files"]), other["files_truncated"]) == (1000, True)
    assert offered.result("inputs['x'].text()", inputs={"x": file("1000", "other")}) == ""


def test_a_file_that_grows_meanwhile_is_not_taken_in_part(offered):
    done = threading.Event()

    def grow(log):
        while not done.is_set():
            log.write(b"x")

    with (offered.policy.parent / "other/log").open("ab", buffering=0) as log:
        log.truncate(20 << 20)
        writer = threading.Thread(target=grow, args=[log])
        writer.start()
        try:
            eventually(
                lambda: (
                    b"changed while it was read"
                    in offered.post_run("1", inputs={"x": file("log", "other")}).body
                )
            )
        finally:
            done.set()
            writer.join()
    assert offered.result("1", inputs={"x": file("log", "other")}) == 1


@pytest.mark.parametrize(
    ("path", "more", "fault"),
    [
        ("open", {}, None),
        (".", {}, "holds the policy"),
        ("/", {}, "holds the policy"),
        ("linked", {}, "holds the state"),
        ("absent", {}, "can't open"),
        (
            "open",
            {"keys": {"k": {"secret": {"file": "open/key"}, "sources": []}}},
            "holds the secret of keys.k",
        ),
        ("open", {"evaluator": {"read_only_paths": ["open"]}}, "holds the folder of sources.f"),
    ],
)
def test_it_may_not_hold_what_is_private(tmp_path, path, more, fault):
    for name in ("open", "var"):
        (tmp_path / name).mkdir()
    (tmp_path / "open/key").write_text("0123456789abcdef")
    (tmp_path / "linked").symlink_to("var")
    (tmp_path / "p.json").write_text(
        json.dumps({"version": 1, "sources": {"f": {"type": "folder", "path": path}}} | more)
    )
    for command in (["check"], ["run", "-"]):
        done = sluis(*command, "--policy", tmp_path / "p.json", "--state", tmp_path / "var/state")
        assert done.returncode == (2 if fault else 0) and (fault or "") in done.stderr


@pytest.mark.parametrize(("outer", "inner", "code"), [(False, True, 2), (True, True, 0), (True, False, 2)])
def test_it_shares_no_files_with_a_stricter_folder(tmp_path, outer, inner, code):
    (tmp_path / "a/b").mkdir(parents=True)
    sources = {
        "a": {"type": "folder", "path": "a", "confidential": outer},
        "b": {"type": "folder", "path": "a/b", "confidential": inner},
    }
    (tmp_path / "p.json").write_text(json.dumps({"version": 1, "sources": sources}))
    done = sluis("check", "--policy", tmp_path / "p.json")
    assert (done.returncode, "opens files of sources." in done.stderr) == (code, code == 2)


@pytest.mark.parametrize("replaced", ["a", "a/b"])
def test_a_link_in_place_of_the_folder_is_not_followed(tmp_path, replaced):
    for top in ("open", "closed"):
        (tmp_path / top / "a/b").mkdir(parents=True)
        (tmp_path / top / "a/b/x.txt").write_text(top)
    inputs = {"x": file("x.txt", "f")}
    with Gateway(tmp_path, plain_policy(sources={"f": {"type": "folder", "path": "open/a/b"}})) as gateway:
        assert gateway.result("inputs['x'].text()", inputs=inputs) == "open"
        (tmp_path / "open" / replaced).rename(tmp_path / "old")
        (tmp_path / "open" / replaced).symlink_to(tmp_path / "closed" / replaced)
        assert "can't be read" in gateway.refusal(inputs["x"], "source_failed")["detail"]
        (tmp_path / "open" / replaced).unlink()
        (tmp_path / "old").rename(tmp_path / "open" / replaced)
        assert gateway.result("inputs['x'].text()", inputs=inputs) == "open"
