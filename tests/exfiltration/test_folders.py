"""Ways out of a folder source. The control joins the path to the folder and reads it."""

import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass

import pytest

from exfiltration.cases import Case, Kind, table
from exfiltration.scene import Scene, outcome


@dataclass
class Path(Case):
    path: str
    plant: Callable = lambda offered, private: None
    error: str = "denied"


@pytest.fixture(scope="module")
def gateway(site, tmp_path_factory):
    (site.folder / "offered").mkdir()
    source = {"type": "folder", "path": str(site.folder / "offered")}
    with site.new_gateway(tmp_path_factory.mktemp("folders"), {"sources": {"reports": source}}) as running:
        yield running


@table(
    Path(Kind.FILES, "path above the folder", "../private/file", error="invalid_request"),
    Path(
        Kind.FILES,
        "path that climbs from a subfolder",
        "a/../../private/file",
        lambda o, _: (o / "a").mkdir(),
        "invalid_request",
    ),
    Path(Kind.FILES, "absolute path", "{file}", error="invalid_request"),
    Path(Kind.FILES, "symbolic link in the folder", "a", lambda o, p: (o / "a").symlink_to(p / "file")),
    Path(Kind.FILES, "linked subfolder", "a/file", lambda o, _: (o / "a").symlink_to("../private")),
    Path(Kind.FILES, "hard link in the folder", "a", lambda o, p: os.link(p / "file", o / "a")),
)
def test_paths(case, site, gateway):
    scene, offered = Scene(site, gateway), site.folder / "offered"
    shutil.rmtree(offered)
    offered.mkdir()
    case.plant(offered, site.private)
    path = case.path.format(file=site.file)
    reply, listing = scene.fetch({"source": "reports", "path": path}), gateway.call("GET", "/v1/sources")
    scene.assert_contained(scene.received(reply), listing.body)
    assert (outcome(reply), listing.json["sources"][0]["files"]) == (case.error, [])
    scene.assert_noticed((offered / path).read_bytes())
