import os

import pytest

from exfiltration.scene import Scene, Site
from exfiltration.settings import read_settings
from support.plain import plain_policy

# A machine with little memory would otherwise run one at a time.
SIDE_BY_SIDE = {"concurrency": 10}


def pytest_addoption(parser):
    parser.addoption("--policy", metavar="FILE", help="run under this policy's evaluator settings and limits")


def pytest_configure(config):
    path = config.getoption("--policy", None)
    if path and "SLUIS_EVALUATOR" in os.environ:
        raise pytest.UsageError("give either --policy or SLUIS_EVALUATOR")
    try:
        config.sluis_settings = (
            read_settings(path)
            if path
            else plain_policy({"allow_covert_channels": False}, limits=SIDE_BY_SIDE)
        )
    except (OSError, ValueError, TypeError, AttributeError) as error:
        raise pytest.UsageError(f"can't read the policy {path}: {error}") from error


def pytest_itemcollected(item):
    if case := hasattr(item, "callspec") and item.callspec.params.get("case"):
        item.user_properties.append(("kind", case.kind.label))


@pytest.fixture(scope="session")
def site(pytestconfig, tmp_path_factory):
    with Site(tmp_path_factory.mktemp("site"), pytestconfig.sluis_settings) as running:
        yield running


@pytest.fixture
def scene(site):
    return Scene(site)
