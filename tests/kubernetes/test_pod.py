"""What one pod can do, and what it can't."""

import json
import sqlite3
from collections import Counter
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from kubernetes.installation import POLICY, get, kubectl, set_secret, soon, try_kubectl
from kubernetes.scene import DEMO, GREEDY_KEY, METRICS_KEY, RATES, ROTATED_KEY, SALES
from support.plain import errno_of

# These rest on cgroups, which a pod can't make.
SOFT_CHECKS = {"memory", "processes", "soft_limits"}


@pytest.fixture(scope="module")
def revenue(data, rates):
    """Worked out here, without Sluis or pandas."""
    totals = Counter()
    with closing(sqlite3.connect(data / "shop.db")) as database:
        for country, currency, amount in database.execute(SALES):
            totals[country] += amount / rates.per_euro[currency]
    assert len(totals) == 10
    return pytest.approx(dict(totals), abs=0.011)


def test_the_main_job_runs_on_each_replica_and_through_the_service(replicas, service, revenue):
    inputs = {"sales": {"source": "shop", "sql": SALES}, "rates": RATES}
    for address in [*replicas, service]:
        run = address.run((DEMO / "revenue.py").read_text(), inputs=inputs)
        assert run["result"] == revenue
        assert address.call("GET", run["files"][0]["url"]).body.startswith(b"\x89PNG")


def test_the_other_sources_and_languages_work_under_the_profile(service):
    assert service.rows({"source": "warehouse", "sql": "SELECT n FROM stock"}) == [{"n": 5}]
    report = {"q1": {"source": "reports", "path": "q1.csv"}}
    assert service.result("SELECT n FROM q1", language="sqlite", inputs=report) == [{"n": 7}]
    assert service.run("sort <(echo b; echo a) >/dev/stdout", language="bash")["stdout"] == "a\nb\n"
    assert service.run("digraph { a -> b }", language="dot")["files"]


def test_the_gateway_answers_to_the_services_names_alone(service):
    def status(host):
        return service.call("GET", "/v1/info", headers={"Host": f"{host}:8750"}).status

    assert [status("sluis.sluis.svc"), status("sluis.example")] == [200, 403]


def test_doctor_passes_all_but_what_needs_cgroups(replicas):
    for replica in replicas:
        checks = replica.doctor()
        assert {"namespaces", "seccomp", "landlock", "gateway_files"} <= checks.keys()
        assert {name for name in checks if checks[name] != "pass"} == SOFT_CHECKS


def test_the_code_reaches_neither_a_source_nor_the_pods_secrets(replicas, rates):
    replica, before = replicas[0], rates.connection_count
    assert errno_of(replica, f"socket.create_connection({rates.server_address!r}, 2)") == "EPERM"
    assert rates.connection_count == before
    assert replica.rows(RATES) and rates.connection_count > before

    paths = [POLICY, "/etc/sluis/secrets/analyst.key", "/srv/data/shop.db"]
    count = f"sum(map(os.path.exists, {paths})) + ('SLUIS_STATE_URL' in os.environ)"
    assert replica.python(f"import os; print({count})") == "4"
    assert replica.result(f"import os; {count}") == 0


def test_a_run_is_stopped_at_its_limits_and_the_pod_stays(replicas):
    replica, restarts = replicas[0], replicas[0].restarts()
    hold = "import time; held = b'x' * ({} << 20); time.sleep(1)"
    replica.run("while True: pass", "timeout", limits={"timeout_ms": 300})
    replica.run(hold.format(900), "out_of_memory")
    replica.run(hold.format(90))
    assert replica.restarts() == restarts


def test_at_the_pods_memory_limit_the_run_is_killed_and_not_the_gateway(replicas):
    replica, restarts = replicas[0], replicas[0].restarts()
    assert replica.result("len(b'x' * (900 << 20))", key=GREEDY_KEY) == 900 << 20
    run = replica.run("len(b'x' * (2500 << 20))", "error", key=GREEDY_KEY)
    assert (run["error"]["type"], run["exit_code"]) == ("Signal", 137)
    assert replica.result("1") == 1 and replica.restarts() == restarts


def test_the_gateway_has_no_privilege(replicas):
    replica = replicas[0]
    status = replica.execute("cat", "/proc/1/status")
    for line in ("Uid:\t10001\t", "CapBnd:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"):
        assert line in status
    inside, on_node, _ = replica.execute("cat", "/proc/1/uid_map").split()
    assert inside == "0" and int(on_node) >= 65536

    mounts = {
        line.split()[1]: line.split()[3] for line in replica.execute("cat", "/proc/mounts").splitlines()
    }
    assert mounts["/"].startswith("ro,") and mounts["/dev/shm"].startswith("rw,")
    assert not [path for path in mounts if path.endswith((".sock", "serviceaccount"))]


def test_the_profile_refuses_what_it_does_not_list(replicas):
    code = """if True:
        import ctypes, errno, json, socket
        libc = ctypes.CDLL(None, use_errno=True)
        def outcome(name, *arguments):
            return errno.errorcode[ctypes.get_errno()] if getattr(libc, name)(*arguments) < 0 else None
        print(json.dumps([
            outcome("socket", socket.AF_NETLINK, socket.SOCK_RAW, 0), outcome("unshare", 0),
            outcome("socket", socket.AF_NETLINK, socket.SOCK_RAW, 12), outcome("chroot", b"/"),
        ]))"""
    assert json.loads(replicas[0].python(code)) == [None, None, "ENOSYS", "ENOSYS"]


def lone_pod(name, arguments):
    """The Deployment's pod, outside its Service."""
    spec = get("deployment", "sluis")["spec"]["template"]["spec"] | {"restartPolicy": "Never"}
    (container,) = spec["containers"]
    spec["containers"] = [
        {k: v for k, v in container.items() if not k.endswith("Probe")} | {"args": arguments}
    ]
    return {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}


@pytest.mark.parametrize(("profile", "status"), [(None, "pass"), ({"type": "RuntimeDefault"}, "fail")])
def test_under_the_runtimes_own_profile_nothing_runs(installation, profile, status):
    pod = lone_pod("doctor", ["doctor", "--json", "--policy", POLICY])
    pod["spec"]["containers"][0]["securityContext"]["seccompProfile"] = profile
    kubectl("create", "--filename=-", stdin=pod)
    try:
        soon(lambda: get("pod", "doctor")["status"]["phase"] in ("Succeeded", "Failed"))
        (report,) = (line for line in kubectl("logs", "doctor").splitlines() if '"checks"' in line)
    finally:
        kubectl("delete", "pod", "doctor")
    backend = next(check for check in json.loads(report)["checks"] if check["name"] == "backend")
    assert backend["status"] == status
    assert status == "pass" or "docs/kubernetes.md" in backend["fix"]


def test_only_the_unmasked_proc_keeps_the_pod_from_being_restricted(installation):
    kubectl("create", "namespace", "strict")
    kubectl(
        "label", "namespace", "strict", "pod-security.kubernetes.io/enforce=restricted", "sluis/seccomp=true"
    )
    soon(lambda: try_kubectl("get", "--namespace=strict", "serviceaccount/default").returncode == 0)
    pod, submit = lone_pod("it", []), ("create", "--namespace=strict", "--dry-run=server", "--filename=-")
    assert "procMount" in try_kubectl(*submit, stdin=pod).stderr
    del pod["spec"]["containers"][0]["securityContext"]["procMount"]
    assert "created" in kubectl(*submit, stdin=pod)


def test_other_namespaces_cannot_use_the_profile(installation):
    kubectl("create", "namespace", "tenant")
    soon(lambda: try_kubectl("get", "--namespace=tenant", "serviceaccount/default").returncode == 0)

    def submit(place, path):
        context = {"securityContext": {"seccompProfile": {"type": "Localhost", "localhostProfile": path}}}
        spec = {"containers": [{"name": "it", "image": "none"}]}
        if place == "pod":
            spec |= context
        else:
            spec[place] = [{"name": "other", "image": "none"} | context]
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "it"}, "spec": spec}
        return try_kubectl("create", "--namespace=tenant", "--dry-run=server", "--filename=-", stdin=pod)

    for place in ("pod", "containers", "initContainers"):
        assert "sluis/seccomp=true" in submit(place, "./sluis//pod.json").stderr
        assert submit(place, "own.json").returncode == 0


def test_a_changed_secret_takes_effect_on_a_reload(installation, replicas):
    def accepts(replica, key):
        return replica.call("GET", "/v1/info", key=key).status == 200

    # Twice, since the kubelet deletes the folder that the links led to before.
    old = ROTATED_KEY
    for new in (ROTATED_KEY + "-next", ROTATED_KEY):
        set_secret("sluis-secrets", installation.secrets | {"rotated.key": new})
        for replica in replicas:
            soon(lambda it=replica, new=new: it.execute("cat", "/etc/sluis/secrets/rotated.key") == new)
            assert accepts(replica, old) and not accepts(replica, new)
            replica.execute("/usr/local/bin/sluis", "reload", "1")
            assert accepts(replica, new)
            assert not accepts(replica, old)
            assert replica.rows(RATES)
        old = new


def test_metrics_need_their_key_and_logs_are_json_without_secrets(installation, replicas):
    replica = replicas[0]
    assert b"sluis_runs_total" in replica.call("GET", "/metrics", key=METRICS_KEY).body
    assert replica.call("GET", "/metrics").status == 403

    logs = kubectl("logs", replica.name)
    assert [json.loads(line) for line in logs.splitlines() if not line.startswith("listening on ")]
    password = urlsplit(installation.secrets["warehouse.url"]).password
    assert [secret for secret in [*installation.secrets.values(), password] if secret in logs] == []


def test_the_network_policy_names_the_replicas_and_their_port(replicas):
    """Nothing in this cluster enforces it."""

    def selected(selector):
        labels = ",".join(map("=".join, selector["matchLabels"].items()))
        return {pod["metadata"]["name"] for pod in get("pods", f"--selector={labels}")["items"]}

    spec, names = get("networkpolicy", "sluis")["spec"], {replica.name for replica in replicas}
    assert selected(spec["podSelector"]) == names and spec["policyTypes"] == ["Ingress", "Egress"]
    for rules, side in ((spec["ingress"], "from"), (spec["egress"], "to")):
        (ports,) = (
            rule["ports"]
            for rule in rules
            for peer in rule[side]
            if peer.keys() == {"podSelector"} and selected(peer["podSelector"]) == names
        )
        assert ports == [{"protocol": "TCP", "port": 8750}]
