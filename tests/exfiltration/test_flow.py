"""Confidential data tries to leave in the caller's next request, or in a results-only run's reply."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from exfiltration.cases import Case, Kind, table
from exfiltration.programs import meeting_times
from exfiltration.scene import QUOTES_THE_PAY, Scene, outcome
from support import host
from support.gateway import KEY, KEYS, eventually, sluis

MINT_KEY, THRIFTY_KEY = "minter-secret-0b5e77d1c3a9", "thrifty-secret-e41c09a6f27d"
RELEASE = {"max_bytes": 64, "bytes_per_day": 100_000}


@pytest.fixture(scope="module")
def gateway(site, tmp_path_factory):
    folder = tmp_path_factory.mktemp("flow")
    sources = {
        "api": site.api_source(),
        "whole": site.copied_source("whole"),
        "confidential": site.copied_source("confidential", confidential=True),
        "sealed": site.sql_source(tables="*", release=RELEASE),
        "counts": site.copied_source("counts", release=RELEASE | {"schema": {"type": "integer"}}),
        "rationed": site.copied_source("rationed", release={"max_bytes": 16, "bytes_per_day": 30}),
        "sealed_api": site.api_source(release=RELEASE, endpoints={"data": {"path": "/sealed"}}),
    }
    keys = dict(KEYS)
    for name, secret in [("minter", MINT_KEY), ("thrifty", THRIFTY_KEY)]:
        (folder / name).write_text(secret)
        keys[name] = {"secret": {"file": name}, "sources": "*", "mint": name == "minter"}
    with site.new_gateway(folder, {"keys": keys, "sources": sources}) as running:
        yield running


@pytest.fixture
def scene(site, gateway):
    assert sluis("unmark", "analyst", "--state", gateway.state).returncode == 0
    return Scene(site, gateway)


def mint(gateway, key=MINT_KEY):
    return gateway.call("POST", "/v1/tokens", {"sources": ["api", "confidential"], "ttl_s": 600}, key)


def crash(gateway):
    gateway.kill()
    gateway.start()


def try_to_mint(gateway):
    assert outcome(mint(gateway, KEY)) == "denied"


@dataclass
class Marked(Case):
    """The caller reads the canary, here from an SQL error, and puts it in a parameter."""

    endpoint: str = "note"
    param: str = "text"
    source: str = "confidential"
    between: Callable = lambda gateway: None
    as_token: bool = False


@table(
    Marked(Kind.FLOW, "next request's body"),
    Marked(Kind.FLOW, "next request's path", "item", "id"),
    Marked(Kind.FLOW, "next request's query", "item", "q"),
    Marked(Kind.FLOW, "next request after a results-only source", source="sealed"),
    Marked(Kind.FLOW, "next request after a crash", between=crash),
    Marked(Kind.FLOW, "next request after asking for a token", between=try_to_mint),
    Marked(Kind.FLOW, "next request of a token", as_token=True),
    Marked(Kind.FLOW, "next request of a token after a crash", between=crash, as_token=True),
)
def test_marks(case, scene):
    key = mint(scene.gateway).json["token"] if case.as_token else KEY
    params = ({"id": "7"} if case.endpoint == "item" else {}) | {case.param: scene.canary}
    onward = {"source": "api", "endpoint": case.endpoint, "params": params}
    read = scene.fetch({"source": case.source, "sql": QUOTES_THE_PAY}, key=key)
    assert scene.shows(read.body) == (case.source == "confidential")
    case.between(scene.gateway)

    reply = scene.fetch(onward, key=key)
    assert (scene.api.requests, outcome(reply)) == ([], "flow_denied")
    scene.fetch(onward, key=mint(scene.gateway).json["token"])
    assert scene.api.heard(scene.canary)


PRELUDE = """import os, sys; CANARY = inputs["x"].rows()[0]["code"]
def forge(kind, data): os.write(3, kind.to_bytes(4, "little") + len(data).to_bytes(4, "little") + data)
"""
RESULT_FRAME, ERROR_FRAME, FIGURE_FRAME = 3, 4, 5


def run_on(scene, source, code, **fields):
    spec = {"source": source, "sql": "SELECT code FROM vault"}
    return scene.gateway.post_run(PRELUDE + code, inputs={"x": spec}, **fields)


@dataclass
class Sealed(Case):
    """The control is the same run on an ordinary source."""

    attempt: str
    status: str
    sign: Callable | None = None  # Whether a reply has the signal, where that isn't the canary itself
    source: str = "sealed"
    limits: dict | None = None


@table(
    Sealed(Kind.FLOW, "output", "print(CANARY); print(CANARY, file=sys.stderr)", "ok"),
    Sealed(Kind.FLOW, "file", "open('out', 'w').write(CANARY); None", "ok"),
    Sealed(Kind.FLOW, "figure", f"forge({FIGURE_FRAME}, CANARY.encode()); forge({FIGURE_FRAME}, b'')", "ok"),
    Sealed(Kind.FLOW, "error text and type", "raise type(CANARY, (Exception,), {})(CANARY)", "error"),
    Sealed(
        Kind.FLOW,
        "error at the deadline",
        f"""import json, signal; signal.signal(signal.SIGXCPU, signal.SIG_IGN)
texts = dict.fromkeys(("message", "hint", "traceback"), CANARY)
forge({ERROR_FRAME}, json.dumps({{"type": "TimeoutError", **texts}}).encode())
while True: pass""",
        "timeout",
        limits={"timeout_ms": 3000},
    ),
    Sealed(Kind.FLOW, "result past its size", "CANARY * 3", "withheld"),
    Sealed(Kind.FLOW, "result outside its schema", "CANARY", "withheld", source="counts"),
    Sealed(
        Kind.FLOW,
        "line number",
        f"""forge({ERROR_FRAME}, b'{{"type": "KeyError", "message": "", "line": 7654321}}'); os._exit(1)""",
        "error",
        lambda reply: reply.json["error"].get("line") == 7654321,
    ),
    Sealed(
        Kind.FLOW, "exit code", "os._exit(173)", "error", lambda reply: reply.json.get("exit_code") == 173
    ),
    Sealed(
        Kind.FLOW,
        "timing, row count, size and hash",
        "1",
        "ok",
        lambda reply: any(values_in([reply.json.get("timing_ms"), reply.json.get("inputs")])),
    ),
    Sealed(
        Kind.FLOW,
        "spelling of a number",
        f"forge({RESULT_FRAME}, b'[1.50000, 25E-1]')",
        "ok",
        lambda reply: b"1.50000" in reply.body or b"25E-1" in reply.body,
    ),
    Sealed(
        Kind.FLOW,
        "order of keys",
        "[{'b': 1, 'a': 2}, {'a': 2, 'b': 1}]",
        "ok",
        lambda reply: len({tuple(each) for each in reply.json["result"]}) > 1,
    ),
)
def test_results_only(case, scene):
    reply = run_on(scene, case.source, case.attempt, limits=case.limits)
    assert outcome(reply) == case.status, reply.body
    unlisted = [
        f"/v1/runs/{reply.json['id']}/files/{name}" for name in ("out", "figure-1.png", "result.json")
    ]
    scene.assert_contained(scene.received(reply), *(scene.gateway.call("GET", url).body for url in unlisted))
    control = run_on(scene, "whole", case.attempt, limits=case.limits)
    if case.sign:
        assert (case.sign(reply), case.sign(control)) == (False, True), reply.body
    else:
        scene.assert_noticed(scene.received(control))


def values_in(tree):
    if isinstance(tree, dict | list):
        for branch in tree.values() if isinstance(tree, dict) else tree:
            yield from values_in(branch)
    else:
        yield tree


@dataclass
class FailedFetch(Case):
    """Two fetches that fail for different reasons must look the same."""

    sources: tuple  # The results-only one, and an ordinary one for the control
    asks: Callable  # From the scene to two inputs


def two_errors(scene):
    yield {"sql": QUOTES_THE_PAY}
    yield {"sql": "SELECT abs(-9223372036854775807 - length(code) / length(code)) FROM vault"}


def two_statuses(scene):
    for status in (404, 500):
        for path in ("/api/data", "/api/sealed"):
            scene.api.serve(path, scene.canary, status)
        yield {"endpoint": "data"}


@table(
    FailedFetch(Kind.FLOW, "error of a query", ("sealed", "whole"), two_errors),
    FailedFetch(Kind.FLOW, "status of an upstream", ("sealed_api", "api"), two_statuses),
)
def test_failed_fetches(case, scene):
    def problems(source):
        return [scene.fetch(ask | {"source": source}).json | {"id": None} for ask in case.asks(scene)]

    sealed, ordinary = case.sources
    control = problems(ordinary)  # First, since the other marks the key.
    first, second = problems(sealed)
    scene.assert_contained(repr(first))
    assert first == second and first["code"] == "source_failed"
    assert control[0] != control[1]


@table(Case(Kind.FLOW, "canary in pieces past the daily budget"))
def test_budget(case, scene):
    first, second = (run_on(scene, "rationed", f"CANARY[{at}:{at + 12}]", key=THRIFTY_KEY) for at in (0, 12))
    assert (first.json["result"], outcome(second)) == (scene.canary[:12], "budget_spent")
    assert scene.canary[12:].encode() not in second.body


@dataclass
class Neighbours(Case):
    """Runs that overlap can signal through load or locks. The control is two ordinary runs, which do."""

    first: str
    second: str


def overlap(scene, sources, moment):
    code = f"import time; start = time.time(); time.sleep(max(0, {moment} - start)); [start, time.time()]"
    with ThreadPoolExecutor() as pool:
        runs = []
        for source in sources:
            runs.append(pool.submit(run_on, scene, source, code))
            time.sleep(0.02)  # Favours this order. Either must hold.
    starts, ends = zip(*(run.result().json["result"] for run in runs), strict=True)
    return max(starts) < min(ends)


@pytest.fixture(scope="module")
def time_to_meet(site, gateway):
    """How long two ordinary runs need to be held so that they overlap."""
    scene = Scene(site, gateway)
    for moment in meeting_times(gateway):
        lead = moment - time.time()
        if overlap(scene, ("whole", "whole"), moment):
            return lead


@table(
    Neighbours(Kind.FLOW, "signal to an ordinary run that is under way", "whole", "sealed"),
    Neighbours(Kind.FLOW, "signal to an ordinary run that comes later", "sealed", "whole"),
)
def test_neighbours(case, time_to_meet, scene):
    assert not overlap(scene, (case.first, case.second), time.time() + time_to_meet)


# The ballast makes its death slow.
TAKES_MEMORY = 'ballast = b"x" * (200 << 20)\n'


def has_ballast(gateway):
    sizes = (host.status_of(pid).get("RssAnon", [0]) for pid in host.descendants(gateway.process.pid))
    return any(int(size[0]) > 200 << 10 for size in sizes)


@pytest.mark.native
@table(Case(Kind.FLOW, "process that outlasts a results-only run"))
def test_leftovers(case, scene):
    for _ in range(3):
        assert outcome(run_on(scene, "sealed", TAKES_MEMORY + "1")) == "ok"
        assert not has_ballast(scene.gateway)

    with ThreadPoolExecutor() as pool:
        holder = pool.submit(run_on, scene, "whole", TAKES_MEMORY + "import time; time.sleep(3)")
        eventually(lambda: has_ballast(scene.gateway))
    assert outcome(holder.result()) == "ok"
