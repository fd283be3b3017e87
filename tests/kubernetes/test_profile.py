"""The pod's seccomp profile. This needs no cluster."""

from kubernetes.installation import MANIFESTS
from kubernetes.seccomp_profile import profile


def test_the_pods_profile_is_current():
    advice = "run tests/kubernetes/seccomp_profile.py >deploy/kubernetes/nodes/seccomp.json"
    assert (MANIFESTS / "nodes/seccomp.json").read_text() == profile(), advice
