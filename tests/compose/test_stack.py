"""The stack of compose.yaml, through its port. `./dev test compose` runs this."""

import json
import os
import re
import runpy
import socket
import sqlite3
from collections import Counter
from contextlib import closing

import pytest

from support import engine
from support.gateway import ROOT, eventually
from support.plain import errno_of
from support.stack import output_of, running_stack

DEMO = ROOT / "policies/demo"
SERVICES = {"gateway", "guard", "setup", "rates"}
RATES = {"source": "rates", "endpoint": "latest", "params": {"base": "EUR"}}
SALES = """SELECT country, currency, quantity * unit_price AS amount FROM customers, orders, order_lines
    WHERE customers.id = customer_id AND order_id = orders.id AND status = 'paid'"""
PATIENCE_S = 120


@pytest.fixture(scope="module")
def stack(engine):
    if "SLUIS_COMPOSE" not in os.environ:
        pytest.skip("SLUIS_COMPOSE names no Compose; ./dev test compose sets it")
    with running_stack() as running:
        yield running


@pytest.fixture(scope="module")
def revenue(stack, tmp_path_factory):
    """Worked out here, without Sluis or pandas."""
    copy = tmp_path_factory.mktemp("stack") / "shop.db"
    copy.write_bytes(stack.file("/srv/demo/shop.db"))
    per_euro = runpy.run_path(str(DEMO / "rates_api.py"))["PER_EURO"]
    totals = Counter()
    with closing(sqlite3.connect(copy)) as database:
        for country, currency, amount in database.execute(SALES):
            totals[country] += amount / per_euro[currency]
    assert len(totals) == 10
    return pytest.approx(dict(totals), abs=0.011)


def test_the_main_job_joins_both_sources_and_draws_a_chart(stack, revenue):
    inputs = {"sales": {"source": "shop", "sql": SALES}, "rates": RATES}
    run = stack.run((DEMO / "revenue.py").read_text(), inputs=inputs)
    assert run["result"] == revenue
    assert stack.call("GET", run["files"][0]["url"]).body.startswith(b"\x89PNG")


def test_one_command_runs_the_demo_and_its_advice_works(stack, revenue, tmp_path):
    told = stack.compose("run", "--rm", "demo").decode()
    table = re.findall(r"^ +(\w[\w ]*?) +EUR +([\d,.]+)$", told, re.MULTILINE)
    assert {country: float(total.replace(",", "")) for country, total in table} == revenue
    assert "PermissionError" in told and "-> denied" in told and stack.key not in told

    for source in re.findall(r"docker compose cp (\S+) \.$", told, re.MULTILINE):
        stack.compose("cp", source, tmp_path)
    assert (tmp_path / "revenue.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "analyst.key").stat().st_mode & 0o077 == 0
    curl = re.search(r"^ +curl .*?\n\n", told, re.MULTILINE | re.DOTALL)[0]
    assert json.loads(output_of("sh", "-c", curl, cwd=tmp_path))["result"] == revenue


def test_only_the_generated_key_is_accepted_and_no_log_has_it(stack):
    statuses = [stack.call("GET", "/v1/info", key=key).status for key in (stack.key, stack.key[:-1], None)]
    assert statuses == [200, 401, 401]
    logs = stack.compose("logs").decode()
    assert "listening on" in logs and stack.key not in logs


def test_the_policy_hides_what_it_does_not_list(stack):
    stack.refusal({"source": "payroll", "sql": "SELECT * FROM staff"}, "denied")
    stack.refusal({"source": "shop", "sql": "SELECT email FROM customers"}, "invalid_sql")
    assert len(stack.rows({"source": "shop", "sql": "SELECT country FROM customers LIMIT 3"})) == 3


def test_the_code_cannot_reach_the_api_that_the_gateway_can(stack):
    (network,) = stack.services()["rates"]["NetworkSettings"]["Networks"].values()
    assert errno_of(stack, f"socket.create_connection(({network['IPAddress']!r}, 8751), 2)") == "EPERM"
    assert {"currency": "EUR", "rate": 1.0} in stack.rows(RATES)


def test_the_code_sees_none_of_the_stacks_files_or_secrets(stack):
    mounted = {mount["Destination"] for mount in stack.services()["gateway"]["Mounts"]}
    assert "/srv/demo" in mounted
    paths = [*mounted, "/var/run/docker.sock", "/workspace"]
    code = f"import os; [[path for path in {paths} if os.path.lexists(path)], repr(os.environ)]"
    seen, environment = stack.result(code)
    assert seen == ["/workspace"]
    assert "HOME" in environment and stack.key not in environment


def test_the_code_has_no_privilege_and_writes_only_to_scratch(stack):
    status = stack.result("open('/proc/self/status').read()")
    for line in ("Uid:\t1000\t", "CapEff:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"):
        assert line in status
    assert errno_of(stack, "open('/opt/python/new', 'x')") in ("EROFS", "EACCES")
    for _ in range(2):
        assert errno_of(stack, "open('/workspace/new', 'x')") is None


def test_the_limits_hold(stack):
    info = stack.call("GET", "/v1/info").json
    assert (info["backend"], info["isolation"]["soft_limits"]) == ("docker", [])
    stack.run("while True: pass", "timeout", limits={"timeout_ms": 300})
    stack.run("len(b'x' * (900 << 20))", "out_of_memory")
    assert stack.result("len(b'x' * (90 << 20))") == 90 << 20


def test_the_only_published_port_is_on_loopback(stack):
    published = [
        (name, binding["HostIp"], int(binding["HostPort"]))
        for name, container in stack.services().items()
        for bindings in (container["NetworkSettings"]["Ports"] or {}).values()
        for binding in bindings or []
    ]
    assert published == [("gateway", "127.0.0.1", stack.port)]
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", stack.port), 10)


def test_only_the_gateway_is_on_a_network_that_leads_out(stack):
    networks = json.loads(output_of("docker", "network", "inspect", *stack.own("network", "ls")))
    closed = {"none"} | {network["Name"] for network in networks if network["Internal"]}
    services = stack.services()
    joined = {name: set(each["NetworkSettings"]["Networks"]) for name, each in services.items()}
    assert {name for name in services if joined[name] - closed} == {"gateway"}
    assert joined["guard"] == {"none"}


def test_nothing_is_privileged(stack):
    services = stack.services()
    assert services.keys() == SERVICES
    for container in [*services.values(), *eventually(stack.evaluators, PATIENCE_S).values()]:
        host = container["HostConfig"]
        assert not (host["Privileged"] or host["CapAdd"] or host["Devices"] or host["PidMode"])
        assert host["ReadonlyRootfs"] and host["CapDrop"] == ["ALL"]
        assert "no-new-privileges" in host["SecurityOpt"]
    assert {name for name, each in services.items() if each["Config"]["User"].startswith("0:")} == {"guard"}


def test_only_the_guard_has_the_engines_socket(stack):
    from_host = {
        (name, mount["Source"])
        for name, container in (stack.services() | eventually(stack.evaluators, PATIENCE_S)).items()
        for mount in container["Mounts"]
        if mount["Type"] == "bind" and not mount["Source"].startswith(str(DEMO))
    }
    assert from_host == {("guard", engine.ENGINE)}


def test_the_gateway_recovers_when_a_killed_guard_is_back(stack):
    orphans = eventually(stack.evaluators, PATIENCE_S).keys()
    stack.compose("kill", "guard")
    try:
        problem = eventually(lambda: (reply := stack.post_run("1")).status == 503 and reply.json, PATIENCE_S)
        assert problem["code"] == "evaluator_unavailable" and "guard" in problem["detail"]
        eventually(lambda: stack.call("GET", "/readyz").status == 503, PATIENCE_S)
    finally:
        stack.compose("start", "guard")
    eventually(stack.can_run, PATIENCE_S)
    eventually(lambda: not orphans & stack.evaluators().keys(), PATIENCE_S)


def test_down_leaves_no_container_and_keeps_the_key_and_the_audit_log(stack):
    run = stack.run("1")
    assert eventually(stack.evaluators, PATIENCE_S)
    stack.compose("down")
    assert not stack.own("ps", "--all") and not stack.evaluators()

    stack.up()
    assert stack.read_key() == stack.key
    assert stack.can_run()
    shown = stack.compose(
        "exec", "-T", "gateway", "sluis", "audit", "show", run["id"], "--state", "/var/lib/sluis"
    )
    assert json.loads(shown)["status"] == "ok"


def test_the_gateway_reloads_as_process_1_of_an_image_without_a_shell(stack):
    assert b"is in force" in stack.compose("exec", "-T", "gateway", "sluis", "reload", "1")
    assert b'"event":"reloaded"' in stack.compose("logs", "gateway")
