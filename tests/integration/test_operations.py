"""Metrics, logs, readiness, draining and TLS."""

import json
import os
import socket
import ssl
import subprocess

import pytest

from support import host
from support.gateway import SLUIS, eventually, sluis
from support.operating import METRICS_KEY, Operated
from support.plain import NAMED_SLEEPER
from support.state import place_state, sqlite_only
from support.upstream import make_certificate


def test_only_the_metrics_key_reads_metrics_and_it_does_nothing_else(tmp_path):
    with Operated(tmp_path) as gateway:
        assert gateway.call("GET", "/metrics", key=None).status == 401
        assert gateway.call("GET", "/metrics").json["code"] == "denied"
        for method, path in map(str.split, ["POST /v1/runs", "POST /mcp", "POST /v1/tokens", "GET /v1/info"]):
            assert gateway.call(method, path, key=METRICS_KEY).json["code"] == "denied", path
        assert gateway.metric("refusals_total", code="denied") == 5
        assert gateway.metric("refusals_total", code="unauthorized") == 1
    keys = {"both": {"sha256": "0" * 64, "metrics": True, "sources": "*"}}
    refused = sluis("check", "--policy", Operated(tmp_path, keys=keys).policy, env=gateway.env)
    assert refused.returncode == 2 and "does nothing else" in refused.stderr


def test_runs_fetches_and_refusals_are_counted(tmp_path, upstream):
    upstream.serve("/good", b"[1, 2]")
    upstream.serve("/bad", b"", 404)
    api = upstream.source({"good": {"path": "/good"}, "bad": {"path": "/bad"}}, cache_ttl_s=600)
    with Operated(tmp_path, sources={"api": api}) as gateway:
        assert gateway.metric("fetches_total", source="api", outcome="ok") == 0
        for _ in range(3):
            gateway.run("1", inputs={"x": {"source": "api", "endpoint": "good"}})
        gateway.run("import time; time.sleep(0.11); 1 / 0", "error")
        gateway.refusal({"source": "api", "endpoint": "bad"}, "source_failed")
        gateway.refusal({"source": "chosen-by-the-caller", "endpoint": "good"}, "denied")
        assert (
            gateway.call("GET", "/v1/sessions/none").status
            == gateway.call("DELETE", "/v1/sessions/none").status
            == 404
        )
        gateway.reload()

        assert gateway.metric("refusals_total", code="not_found") == 2
        assert [gateway.metric("runs_total", status=each) for each in ("ok", "error", "timeout")] == [3, 1, 0]
        outcomes = ("ok", "cached", "failed")
        assert [gateway.metric("fetches_total", source="api", outcome=each) for each in outcomes] == [1, 2, 1]
        assert gateway.metric("fetched_bytes_total", source="api") == 6
        assert [gateway.metric("refusals_total", code=each) for each in ("source_failed", "denied")] == [1, 1]
        for stage in ("queue", "fetch", "run", "total"):
            assert gateway.metric("stage_seconds_count", stage=stage) == 4
            assert gateway.metric("stage_seconds_bucket", stage=stage, le="+Inf") == 4
        assert gateway.metric("stage_seconds_bucket", stage="run", le="0.1") <= 3
        assert (
            gateway.metric("stage_seconds_sum", stage="total")
            > gateway.metric("stage_seconds_sum", stage="run")
            > 0.1
        )
        assert b"chosen" not in gateway.call("GET", "/metrics", key=METRICS_KEY).body


def test_the_queue_and_the_pool_are_shown(tmp_path):
    with Operated(tmp_path, limits={"concurrency": 1, "queue": 5}) as gateway:
        held = [gateway.send("POST", "/v1/runs", {"code": NAMED_SLEEPER}) for _ in range(3)]
        eventually(lambda: gateway.metric("queued") == 2)
        assert [gateway.metric(name) for name in ("running", "concurrency_limit", "queue_limit")] == [1, 1, 5]
        for connection in held:
            connection.close()
        eventually(lambda: gateway.metric("running") + gateway.metric("queued") == 0)
        eventually(lambda: gateway.metric("pool_ready", template="usual") == gateway.metric("pool_size") == 1)


@sqlite_only
@pytest.mark.parametrize("name", ["audit.db", "flow.db", "sessions.db"])
def test_readiness_follows_the_state(tmp_path, name):
    with Operated(tmp_path) as gateway:
        assert gateway.call("GET", "/readyz").status == 200
        (gateway.state / name).rename(tmp_path / name)
        eventually(lambda: gateway.call("GET", "/readyz").json.get("code") == "audit_unavailable")
        assert (gateway.call("GET", "/healthz").status, gateway.metric("ready")) == (200, 0)
        assert any(name in entry["message"] and entry["level"] == "error" for entry in gateway.entries())
        (tmp_path / name).rename(gateway.state / name)
        eventually(lambda: gateway.call("GET", "/readyz").status == 200)


def test_a_draining_gateway_is_not_ready_and_cancels_what_outlasts_the_drain(tmp_path):
    with Operated(tmp_path, ["--drain", "4"]) as gateway:
        (probe := gateway.connect()).request("GET", "/readyz")
        assert json.load(probe.getresponse()) == {"status": "ok"}
        held = gateway.send("POST", "/v1/runs", {"code": NAMED_SLEEPER})
        eventually(lambda: host.named(gateway, "sleeper"))
        gateway.process.terminate()
        eventually(lambda: any(entry.get("event") == "draining" for entry in gateway.entries()))
        probe.request("GET", "/readyz")
        assert probe.getresponse().status == 503
        assert json.load(held.getresponse())["code"] == "cancelled"
        gateway.process.wait(30)


def test_a_log_entry_is_one_json_object_whatever_it_quotes(tmp_path):
    with Operated(tmp_path) as gateway:
        assert "plain HTTP" not in gateway.log.read_text()
        entry = gateway.reload(lambda policy: policy.update({'a"\n\x1b[2J\x9b': 1}))
        assert set(entry) >= {"time", "level", "event", "message", "code"}
        assert entry["message"].isprintable() and "[2J" in entry["message"]
    as_text = sluis("serve", "--policy", gateway.policy, "--log-format", "text")
    assert as_text.returncode == 2 and as_text.stderr.startswith("sluis: ")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--drain", "-1"], "--drain takes"),
        (["--log-format", "xml"], "json or text"),
        (["--advertise", "10.0.0.1"], "HOST:PORT"),
        (["--tls-key", "one.key"], "both"),
        (["--tls-cert", "none.pem", "--tls-key", "one.key"], "Can't read none.pem"),
        (["--tls-cert", "one.key", "--tls-key", "one.key"], "Can't use the certificate"),
        (["--tls-cert", "one.pem", "--tls-key", "two.key"], "do not match"),
        (["--tls-cert", "shared/three.pem", "--tls-key", "shared/three.key"], "the TLS key"),
    ],
)
def test_bad_options(tmp_path, options, cause):
    (tmp_path / "shared").mkdir()
    for name in ("one", "two", "shared/three"):
        make_certificate(tmp_path / f"{name}.pem")
    gateway = Operated(tmp_path, sources={"files": {"type": "folder", "path": "shared"}})
    where = ["--policy", gateway.policy, "--state", gateway.state, "--listen", "127.0.0.1:0"]
    refused = sluis("serve", *where, *options, env=gateway.env, cwd=tmp_path)
    assert refused.returncode == 2 and cause in refused.stderr


def handshake(gateway, *options):
    command = ["openssl", "s_client", "-connect", f"127.0.0.1:{gateway.port}", *options]
    return subprocess.run(command, input="", capture_output=True, text=True, timeout=30)


def test_tls(tmp_path):
    with Operated(tmp_path, certificate=make_certificate(tmp_path / "gateway.pem", "rsa:2048")) as gateway:
        assert gateway.run("print('x' * 5000); 6 * 7")["result"] == 42
        assert [handshake(gateway, version).returncode for version in ("-tls1_2", "-tls1_3")] == [0, 0]
        for weak in (["-tls1_1", "-cipher", "ALL@SECLEVEL=0"], ["-tls1_2", "-cipher", "AES128-GCM-SHA256"]):
            refused = handshake(gateway, *weak)
            assert refused.returncode != 0 and "written 0 bytes" not in refused.stdout
        origins = [{"Origin": f"{scheme}://127.0.0.1:{gateway.port}"} for scheme in ("https", "http")]
        assert [gateway.call("GET", "/v1/info", headers=each).status for each in origins] == [200, 403]
        where = ["--listen", f"127.0.0.1:{gateway.port}"]
        assert (sluis("ready", *where, "--tls").returncode, sluis("ready", *where).returncode) == (0, 1)

        held = gateway.send("POST", "/v1/runs", {"code": NAMED_SLEEPER})
        eventually(lambda: host.named(gateway, "sleeper"))
        held.close()
        eventually(lambda: gateway.audit()[-1]["status"] == "cancelled")


def test_a_reload_takes_a_new_certificate_only_with_its_key(tmp_path):
    def served():
        return ssl.get_server_certificate(("127.0.0.1", gateway.port))

    with Operated(tmp_path, certificate=make_certificate(tmp_path / "gateway.pem")) as gateway:
        first, second = served(), make_certificate(tmp_path / "next.pem")
        second.replace(gateway.certificate)
        assert (gateway.reload()["event"], served()) == ("reload_failed", first)
        second.with_suffix(".key").replace(tmp_path / "gateway.key")
        assert (gateway.reload()["event"], served()) == ("reloaded", gateway.certificate.read_text())
        assert gateway.result("1") == 1


def test_a_silent_client_holds_up_neither_others_nor_the_stop(tmp_path):
    gateway = Operated(tmp_path, certificate=make_certificate(tmp_path / "gateway.pem")).start()
    with socket.create_connection(("127.0.0.1", gateway.port)):
        assert gateway.result("1") == 1
        gateway.stop()


@pytest.mark.native
@pytest.mark.parametrize("has_tls", [False, True])
def test_plain_http_beyond_loopback_draws_a_warning(tmp_path, has_tls):
    gateway = Operated(tmp_path, certificate=make_certificate(tmp_path / "gateway.pem") if has_tls else None)
    gateway.address = "0.0.0.0:0"
    # A network of its own, so that nothing else can reach the port. It has no PostgreSQL.
    place_state(gateway.state)
    gateway.program = [
        "unshare",
        "--net",
        *([] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]),
        SLUIS,
    ]
    with gateway:
        assert any("plain HTTP" in entry["message"] for entry in gateway.entries()) != has_tls
