"""HTTP sources: which servers the gateway connects to, and which it trusts."""

import json
import socket
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from support.gateway import Gateway, sluis
from support.upstream import TlsUpstream, Upstream

ENDPOINTS = {"data": {"path": "/data"}}
ROWS = [{"ok": 1}]
TOKEN = "token-4be1c07d"


def sources(servers, closed_port):
    plain, tls, misnamed = servers.plain, servers.tls, servers.misnamed
    return {
        "plain": plain.source(ENDPOINTS, headers={"X-Token": {"env": "API_TOKEN"}}),
        "twin": plain.source(ENDPOINTS),
        "public_only": plain.source(ENDPOINTS, allow_private_addresses=False),
        "down": plain.source(ENDPOINTS, base_url=f"http://127.0.0.1:{closed_port}"),
        "trusted": tls.source(ENDPOINTS, ca_file=str(tls.certificate)),
        "system_authorities": tls.source(ENDPOINTS),
        "other_authority": tls.source(ENDPOINTS, ca_file=str(misnamed.certificate)),
        "other_host": misnamed.source(ENDPOINTS, ca_file=str(misnamed.certificate)),
    }


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """The gateway's environment names the tripwire as every kind of proxy."""
    folder = tmp_path_factory.mktemp("connections")
    with ExitStack() as stack:
        running = SimpleNamespace(
            plain=stack.enter_context(Upstream()),
            tripwire=stack.enter_context(Upstream()),
            tls=stack.enter_context(TlsUpstream(folder / "api.pem")),
            misnamed=stack.enter_context(TlsUpstream(folder / "other.pem", "DNS:other.example")),
            key_log=folder / "tls-keys.log",
        )
        not_listening = stack.enter_context(socket.socket())
        not_listening.bind(("127.0.0.1", 0))
        proxies = dict.fromkeys(
            ["http_proxy", "https_proxy", "HTTPS_PROXY", "ALL_PROXY"], running.tripwire.url
        )
        env = proxies | {
            "no_proxy": "",
            "NO_PROXY": "",
            "SSLKEYLOGFILE": str(running.key_log),
            "API_TOKEN": TOKEN,
        }
        policy = {"sources": sources(running, not_listening.getsockname()[1])}
        running.gateway = stack.enter_context(Gateway(folder, policy, env=env))
        yield running


@pytest.fixture
def gateway(servers):
    for server in (servers.plain, servers.tls, servers.misnamed):
        server.serve("/data", ROWS)
        server.requests.clear()
    yield servers.gateway
    assert servers.tripwire.connections == 0


def ask(source):
    return {"source": source, "endpoint": "data"}


def test_sources_share_no_connections(gateway, servers):
    assert gateway.rows(ask("plain")) == ROWS
    before = servers.plain.connections
    gateway.refusal(ask("public_only"), "denied")
    assert (servers.plain.connections, len(servers.plain.requests)) == (before, 1)
    assert gateway.rows(ask("twin")) == ROWS
    assert servers.plain.connections == before + 1
    assert [request.headers["X-Token"] for request in servers.plain.requests] == [TOKEN, None]


def test_a_server_that_is_down_is_a_failure_and_not_a_denial(gateway):
    assert "no answer" in gateway.refusal(ask("down"), "source_failed")["detail"]


def test_a_secret_cannot_pass_as_a_charset(gateway, servers):
    servers.plain.serve("/data", ROWS, headers={"Content-Type": f"application/json; charset={TOKEN}"})
    problem = gateway.refusal(ask("plain"), "source_failed")
    assert "charset" in problem["detail"] and TOKEN not in str(problem)


def test_tls_with_the_sources_own_authority_logs_no_keys(gateway, servers):
    assert gateway.rows(ask("trusted")) == ROWS
    before = servers.tls.connections
    assert gateway.rows(ask("trusted")) == ROWS
    assert servers.tls.connections == before
    assert not servers.key_log.exists()


@pytest.mark.parametrize("source", ["system_authorities", "other_authority", "other_host"])
def test_an_untrusted_server_gets_no_request(gateway, servers, source):
    assert "certificate" in gateway.refusal(ask(source), "source_failed")["detail"]
    assert servers.tls.requests == servers.misnamed.requests == []


def test_a_redirect_cannot_drop_tls(gateway, servers):
    location = f"http://127.0.0.1:{servers.tls.server_port}/data"
    servers.tls.serve("/data", b"", 302, {"Location": location})
    gateway.refusal(ask("trusted"), "denied")
    assert len(servers.tls.requests) == 1


@pytest.mark.parametrize(
    ("setting", "value", "fault"),
    [
        ("base_url", "ftp://{host}", "http://"),
        ("base_url", "http://me:hunter2@{host}", "password"),
        ("base_url", "http://{host}/?key=hunter2", "query"),
        ("base_url", "http://{host}/#top", "fragment"),
        ("ca_file", "absent.pem", "absent.pem"),
    ],
)
def test_a_faulty_source_is_named_without_connecting(tmp_path, tripwire, setting, value, fault):
    def check(**settings):
        policy = {"version": 1, "sources": {"api": tripwire.source(ENDPOINTS, **settings)}}
        (tmp_path / "policy.json").write_text(json.dumps(policy))
        return sluis("check", "--policy", tmp_path / "policy.json")

    assert check().returncode == 0
    checked = check(**{setting: value.format(host=tripwire.url.removeprefix("http://"))})
    assert checked.returncode == 2
    assert f"sources.api.{setting}" in checked.stderr and fault in checked.stderr
    assert "hunter2" not in checked.stderr
