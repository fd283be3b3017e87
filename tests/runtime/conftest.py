"""Inputs that are read in the test's own process."""

import importlib

import pytest

from sluis import Input
from sluis.base import layout, manifest
from support.gateway import SLUIS

layout.CELLS_LIBRARY = str(SLUIS.parent / "libexec/sluis/libsluis-cells.so")


@pytest.fixture
def make_input(tmp_path, monkeypatch):
    monkeypatch.setattr(manifest, "limit", {"input_mb": 4}.get)

    def make(content, format="csv", **description):
        path = tmp_path / f"input-{len(list(tmp_path.iterdir()))}"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Input("x", {"path": str(path), "format": format, **description})

    return make


@pytest.fixture
def query(tmp_path, monkeypatch):
    """Runs SQL on inputs, each given as its format and its content."""

    def run(sql, language="sqlite", **files):
        described = {}
        for name, (kind, content) in files.items():
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
            described[name] = {"path": str(tmp_path / name), "format": kind}
        limits = {"input_mb": 4, "memory_mb": 512, "cpus": 1}
        monkeypatch.setattr(manifest, "load", lambda: {"inputs": described, "limits": limits})
        return importlib.import_module(f"sluis.languages.{language}").run(sql.encode())

    return run
