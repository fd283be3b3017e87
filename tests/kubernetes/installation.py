"""Sluis on the cluster that cluster.sh has started, installed as docs/kubernetes.md says."""

import http.client
import json
import os
import re
import subprocess
import time

from support.gateway import ROOT, Gateway

MANIFESTS = ROOT / "deploy/kubernetes"
POLICY = "/etc/sluis/policy/policy.json"
SELECTOR = "--selector=app.kubernetes.io/name=sluis"
IMAGES = [{"name": "registry.invalid/sluis-native", "newName": "sluis-native"}]
# The node may have only two cores.
RESOURCES = {"requests": {"cpu": "200m", "memory": "1Gi"}, "limits": {"cpu": "1", "memory": "2Gi"}}


def try_kubectl(*arguments, stdin=None):
    text = "" if stdin is None else json.dumps(stdin)
    return subprocess.run(["kubectl", *arguments], input=text, capture_output=True, text=True, timeout=300)


def kubectl(*arguments, stdin=None):
    ended = try_kubectl(*arguments, stdin=stdin)
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def get(*what):
    return json.loads(kubectl("get", *what, "--output=json"))


def soon(condition, seconds=120):
    """Like `eventually`, at a pace that leaves the cluster some of the machine."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "".join(
            try_kubectl(*asked).stdout for asked in (["get", "events,pods"], ["logs", SELECTOR])
        )
        time.sleep(0.5)
    return value


def is_ready(pod):
    return any(
        each["type"] == "Ready" and each["status"] == "True" for each in pod["status"].get("conditions", [])
    )


def shipped_policy():
    return json.loads(re.sub(r"(?m)^ *//.*", "", (MANIFESTS / "policy.json").read_text()))


class Address(Gateway):
    """Each request has a new connection, so a Service chooses a replica for each."""

    def __init__(self, host):
        self.host, self.tls = host, None

    def connect(self):
        connection = http.client.HTTPConnection(self.host, 8750, timeout=90)
        if self.tls:
            connection.connect()
            connection.sock = self.tls.wrap_socket(connection.sock, server_hostname="sluis.sluis.svc")
        return connection


class Replica(Address):
    def __init__(self, pod):
        super().__init__(pod["status"]["podIP"])
        self.pod, self.name = pod, pod["metadata"]["name"]

    def execute(self, *command):
        return kubectl("exec", self.name, "--", *command)

    def python(self, code):
        """Beside the gateway, and not in an evaluator."""
        return self.execute("/opt/python/bin/python", "-c", code).strip()

    def doctor(self):
        report = json.loads(self.execute("sluis", "doctor", "--json", "--policy", POLICY))
        assert report["ok"] and report["backend"] == "native"
        return {check["name"]: check["status"] for check in report["checks"]}

    def audit(self, *filters):
        return list(map(json.loads, self.execute("sluis", "audit", "export", *filters).splitlines()))

    def restarts(self):
        return get("pod", self.name)["status"]["containerStatuses"][0]["restartCount"]


def two_replicas():
    """Waits until there are two pods and no more, and both are ready."""

    def settled():
        pods = get("pods", SELECTOR)["items"]
        staying = [pod for pod in pods if is_ready(pod) and "deletionTimestamp" not in pod["metadata"]]
        return len(pods) == len(staying) == 2 and pods

    return list(map(Replica, soon(settled)))


def set_secret(name, values):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": values}
    kubectl("apply", "--filename=-", stdin=secret)


def data_volume(folder):
    size, claim = {"storage": "1Gi"}, {"accessModes": ["ReadOnlyMany"], "storageClassName": ""}
    specs = {
        "PersistentVolume": claim | {"capacity": size, "hostPath": {"path": str(folder)}},
        "PersistentVolumeClaim": claim | {"resources": {"requests": size}, "volumeName": "data"},
    }
    items = [
        {"apiVersion": "v1", "kind": kind, "metadata": {"name": "data"}, "spec": spec}
        for kind, spec in specs.items()
    ]
    return {"apiVersion": "v1", "kind": "List", "items": items}


class Installation:
    """Its overlays set the image, the policy, the pod's size and a volume of data, and nothing else."""

    def __init__(self, folder, policy, data):
        self.folder = folder
        (folder / "policy.json").write_text(json.dumps(policy))
        (folder / "data.json").write_text(json.dumps(data_volume(data)))

    def kustomize(self, base, components=(), **more):
        overlay = {
            "resources": [os.path.relpath(base, self.folder), *more.pop("resources", [])],
            "components": [os.path.relpath(MANIFESTS / name, self.folder) for name in components],
            "images": IMAGES,
        }
        (self.folder / "kustomization.yaml").write_text(json.dumps(overlay | more))
        kubectl("apply", "--kustomize", self.folder)

    def prepare_nodes(self):
        self.kustomize(MANIFESTS / "nodes")
        kubectl("rollout", "status", "--namespace=sluis-nodes", "daemonset/sluis-seccomp", "--timeout=120s")

    def apply(self, *components):
        mount = {"name": "data", "mountPath": "/srv/data", "readOnly": True}
        volume = {"name": "data", "persistentVolumeClaim": {"claimName": "data", "readOnly": True}}
        patch = [
            {"op": "replace", "path": "/spec/template/spec/containers/0/resources", "value": RESOURCES},
            {"op": "add", "path": "/spec/template/spec/containers/0/volumeMounts/-", "value": mount},
            {"op": "add", "path": "/spec/template/spec/volumes/-", "value": volume},
        ]
        self.kustomize(
            MANIFESTS,
            components,
            namespace="sluis",
            resources=["data.json"],
            configMapGenerator=[{"name": "sluis-policy", "behavior": "replace", "files": ["policy.json"]}],
            patches=[{"target": {"kind": "Deployment"}, "patch": json.dumps(patch)}],
        )
