"""clients/python, installed as its users install it."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from support.gateway import ROOT, sluis

PACKAGE = ROOT / "clients/python"
# The environment has httpx and the build backend, so pip needs no index.
OFFLINE = ["--quiet", "--no-index", "--no-build-isolation", "--no-deps", "--no-cache-dir"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def install(python, what, folder):
    run(python, "-m", "pip", "install", *OFFLINE, "--no-compile", "--target", folder, what)
    return folder


def contents(site):
    return {file.name: file.read_bytes() for file in (site / "sluis_client").iterdir() if file.is_file()}


@pytest.fixture(scope="module")
def python(client_python):
    return client_python("tools")


@pytest.fixture(scope="module")
def from_wheel(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(python, "-m", "pip", "wheel", *OFFLINE, "--wheel-dir", folder, PACKAGE)
    (wheel,) = folder.glob("*.whl")
    return install(python, wheel, folder / "site")


def test_the_wheel_is_typed_and_has_the_gateways_version(from_wheel):
    version = sluis("--version").stdout.split()[-1]
    assert {entry.name for entry in from_wheel.iterdir()} == {
        "sluis_client",
        f"sluis_client-{version}.dist-info",
    }
    assert "py.typed" in contents(from_wheel)


def test_a_git_url_installs_the_same(python, from_wheel, tmp_path):
    """The repository is made here, so that it has the work tree's changes."""
    repository = tmp_path / "repository"
    shutil.copytree(PACKAGE, repository / "clients/python")
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for arguments in (["init"], ["add", "."], ["commit", "--message=Add the client"]):
        run(*git, *arguments, cwd=repository)
    site = install(python, f"git+{repository.as_uri()}#subdirectory=clients/python", tmp_path / "site")
    assert contents(site) == contents(from_wheel)


def test_the_installed_client_works_sync_and_async(python, from_wheel, tmp_path):
    cases = Path(__file__).with_name("python_client_cases.py")
    env = os.environ | {"PYTHONPATH": str(from_wheel), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    run(python, "-m", "pytest", "-q", "-pno:cacheprovider", f"--basetemp={tmp_path}", cases, env=env)
