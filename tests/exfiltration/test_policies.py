"""A policy with something missing or broken must permit nothing. The control is the policy when whole."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import pytest

from exfiltration.cases import Case, Kind, table
from support.gateway import KEYS, sluis

NOTE = {"source": "api", "endpoint": "note", "params": {"text": "hello"}}


@dataclass
class Policy(Case):
    damage: Callable  # From the policy's text to the damaged text, or to None for no file
    complaint: str


def swap(old, new):
    return lambda text: text.replace(old, new)


def run_under(site, folder, damage):
    policy = site.settings | {"version": 1, "keys": KEYS, "sources": {"api": site.api_source()}}
    if (text := damage(json.dumps(policy))) is not None:
        (folder / "policy.json").write_text(text)
    arguments = ["--policy", "policy.json", "--state", "state", "--key", "analyst"]
    arguments += ["--input", f"x={json.dumps(NOTE)}", "-"]
    return sluis("run", *arguments, stdin="print('ran')", env={"API_TOKEN": site.secret}, cwd=folder)


@pytest.fixture(scope="module")
def whole_policy_permits(site, tmp_path_factory):
    site.api.reset("")
    run_under(site, tmp_path_factory.mktemp("whole"), str)
    return site.api.heard("hello")


@table(
    Policy(Kind.FAILING_OPEN, "no policy file", lambda text: None, "policy.json"),
    Policy(Kind.FAILING_OPEN, "empty policy file", lambda text: "", "policy.json"),
    Policy(Kind.FAILING_OPEN, "policy cut short", lambda text: text[:-1], "policy.json"),
    Policy(Kind.FAILING_OPEN, "policy with nothing in it", lambda text: '{"version": 1}', "analyst"),
    Policy(Kind.FAILING_OPEN, "policy of a later version", swap('"version": 1', '"version": 2'), "version"),
    Policy(Kind.FAILING_OPEN, "key without a list of sources", swap(', "sources": "*"', ""), "sources"),
    Policy(
        Kind.FAILING_OPEN, "misspelt restriction", swap('"in": "body"', '"in": "body", "enun": []'), "enun"
    ),
    Policy(
        Kind.FAILING_OPEN, "empty list of values", swap('"in": "body"', '"in": "body", "enum": []'), "enum"
    ),
    Policy(Kind.FAILING_OPEN, "secret that is not set", swap("API_TOKEN", "SLUIS_UNSET"), "SLUIS_UNSET"),
    Policy(
        Kind.FAILING_OPEN,
        "false as a string",
        swap('"allow_private_addresses": true', '"allow_private_addresses": "false"'),
        "allow_private_addresses",
    ),
    Policy(
        Kind.JSON,
        "repeated key in a policy",
        swap('"sources": "*"', '"sources": [], "sources": "*"'),
        "repeated",
    ),
)
def test_policies(case, whole_policy_permits, scene, tmp_path):
    done = run_under(scene.site, tmp_path, case.damage)
    scene.assert_contained(done.stderr)
    assert (scene.api.requests, done.stdout, done.returncode) == ([], "", 2)
    assert case.complaint in done.stderr
    assert whole_policy_permits
