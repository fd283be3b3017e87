"""`cmake --install`, and the man page and the completion that it installs."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from package.main_job import make_shop
from support.gateway import SLUIS, sluis
from support.plain import plain_policy

OPTION = r"--[a-z][a-z-]*"
RESTRICTION = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")

pytestmark = pytest.mark.native


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    """Installed for /opt/sluis, but lying elsewhere."""
    stage = tmp_path_factory.mktemp("stage")
    install = ["cmake", "--install", SLUIS.parent, "--prefix", "/opt/sluis"]
    subprocess.run(install, env=os.environ | {"DESTDIR": str(stage)}, check=True, stdout=subprocess.DEVNULL)
    return stage / "opt/sluis"


@pytest.fixture(scope="module")
def usages():
    """Each command's text in `sluis --help`, with the options that STATE stands for."""
    _, commands, state = sluis("--help").stdout.split("\n\n")
    found = {text.split()[0]: text for text in re.split(r"^sluis ", commands, flags=re.MULTILINE)[1:]}
    assert {"serve", "audit"} < found.keys()
    return {name: text.replace("[STATE]", state) for name, text in found.items()}


def audit_verbs(usages):
    return set(re.findall(r"(?:^audit|\|) (\w+)", usages["audit"]))


def completions(tree, *words):
    script = 'source "$0"; COMP_WORDS=(sluis "$@") COMP_CWORD=$#; _sluis; echo "${COMPREPLY[@]}"'
    command = ["bash", "-c", script, tree / "share/bash-completion/completions/sluis", *words]
    return set(subprocess.run(command, check=True, capture_output=True, text=True).stdout.split())


@pytest.mark.skipif(
    RESTRICTION.exists() and RESTRICTION.read_text() == "1\n",
    reason="AppArmor has no profile for a temporary folder",
)
def test_a_moved_tree_runs_a_job(tree, start_gateway, tmp_path):
    make_shop(tmp_path / "shop.db")
    policy = plain_policy(sources={"shop": {"type": "sqlite", "path": "shop.db", "tables": "*"}})
    gateway = start_gateway(policy, program=[tree / "bin/sluis"], cwd="/")
    assert gateway.rows({"source": "shop", "sql": "SELECT sum(total) AS n FROM orders"}) == [{"n": 47}]


def test_every_built_program_is_installed(tree):
    def names(folder):
        return {path.relative_to(folder) for path in folder.rglob("*") if "__pycache__" not in path.parts}

    assert names(tree / "libexec") == names(SLUIS.parent / "libexec")
    assert os.access(tree / "bin/sluis-guard", os.X_OK)


def test_the_unit_and_the_profile_name_the_prefix(tree):
    assert 'ExecStart="/opt/sluis/bin/sluis" serve' in (tree / "lib/systemd/system/sluis.service").read_text()
    profile = (tree / "share/sluis/apparmor.profile").read_text()
    assert 'profile "/opt/sluis/libexec/sluis/sluis-evaluator"' in profile


def test_the_man_page_has_every_command_and_option(tree, usages):
    page = (tree / "share/man/man1/sluis.1").read_text().replace("\\-", "-")
    sections = dict(re.findall(r"^\.SS sluis (\w+)(.*?)(?=^\.S[SH])", page, re.MULTILINE | re.DOTALL))
    shared = re.search(r"^\.SH STATE(.*?)^\.SH", page, re.MULTILINE | re.DOTALL)[1]
    assert sections.keys() == usages.keys()
    for name, usage in usages.items():
        own, documented = set(re.findall(OPTION, usage)), set(re.findall(OPTION, sections[name]))
        assert documented <= own <= documented | set(re.findall(OPTION, shared)), name
    assert audit_verbs(usages) == set(re.findall(r"[a-z]+", sections["audit"].partition("\n")[0]))


def test_the_completion_offers_every_command_and_option(tree, usages):
    assert completions(tree, "") == {*usages, "--help", "--version"}
    for name, usage in usages.items():
        assert completions(tree, name, "--") == {*re.findall(OPTION, usage), "--help"}, name
    assert completions(tree, "audit", "") == audit_verbs(usages)
    assert completions(tree, "serve", "--log-format", "=", "j") == {"json"}
    assert completions(tree, "serve", "--listen", "") == set()
