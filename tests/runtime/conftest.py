"""Inputs that are read in the test's own process."""

import pytest

from sluis import Input


@pytest.fixture
def make_input(tmp_path):
    def make(content, format="csv", **description):
        path = tmp_path / "input"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Input("x", {"path": str(path), "format": format, **description})

    return make
