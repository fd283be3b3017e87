"""Real clients from PyPI, each in a virtual environment that ./dev makes from requirements/NAME.txt."""

import pytest

from support.gateway import ROOT


@pytest.fixture(scope="session")
def client_python():
    def find(name):
        folder = ROOT / "build/clients" / name
        if not (folder / "installed").exists():
            pytest.skip(f"{folder} isn't installed; ./dev test does that where it can reach PyPI")
        return folder / "bin/python"

    return find
