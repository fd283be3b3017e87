"""The state's disk fills up. It is a small tmpfs in a mount namespace of the test's own."""

import errno
import json
import os
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.flow_scene import FlowScene, ask_for_token, is_marked, mint, read
from support.gateway import KEY, SLUIS, Gateway, eventually
from support.plain import plain_policy
from support.state import place_state

pytestmark = pytest.mark.native

PAGE = os.sysconf("SC_PAGE_SIZE")
AFFORDABLE = 2


class Disk:
    def __init__(self, holder, folder):
        as_user = [] if os.geteuid() == 0 else ["--user", "--preserve-credentials"]
        self.sluis = ["nsenter", f"--target={holder}", "--mount", *as_user, SLUIS]
        self.folder, self.filler = folder, Path(f"/proc/{holder}/root{folder}/filler")

    @contextmanager
    def full(self, but_for_pages=0):
        with self.filler.open("wb", buffering=0) as filler:
            with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
                for _ in range(64):
                    filler.write(bytes(1 << 20))
            filler.truncate(filler.tell() - but_for_pages * PAGE)
        try:
            yield
        finally:
            self.filler.unlink()

    def audit(self, action):
        command = [*self.sluis, "audit", action, "--state", self.folder]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=60)
        assert ended.returncode == 0, ended.stdout + ended.stderr
        return ended.stdout

    def assert_on_record(self, replies):
        self.audit("verify")
        statuses = {each["id"]: each["status"] for each in map(json.loads, self.audit("export").splitlines())}
        assert {statuses.get(reply.json["id"]) for reply in replies if reply.status == 200} == {"ok"}


@pytest.fixture
def disk(tmp_path):
    folder = tmp_path / "state"
    folder.mkdir()
    place_state(folder)  # Only SQLite writes to this disk.
    as_user = [] if os.geteuid() == 0 else ["--map-current-user", "--keep-caps"]
    script = 'mount -t tmpfs -o size=16m,mode=0700 state "$0" && echo mounted && exec cat'
    command = ["unshare", "--mount", *as_user, "sh", "-c", script, folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        yield Disk(holder.pid, folder)


@pytest.fixture
def scene(upstream):
    return FlowScene(upstream, [f"spender{n}" for n in range(64)], AFFORDABLE)


@pytest.fixture
def gateway(tmp_path, disk, scene):
    with Gateway(tmp_path, scene.policy, scene.env, program=disk.sluis) as running:
        yield running


def is_refused(reply):
    assert reply.status == 200 or (reply.status, reply.json["code"]) == (503, "audit_unavailable"), reply.body
    return reply.status != 200


def test_nothing_is_fetched_until_there_is_room_again(gateway, disk, upstream):
    marked = mint(gateway)["token"]
    replies = [read(gateway, "confidential", marked)]
    asks = [
        ("public", KEY),
        ("confidential", mint(gateway)["token"]),
        ("released", FlowScene.secret_of("spender0")),
    ]
    for _ in range(2):
        upstream.requests.clear()
        with disk.full():
            assert all(is_refused(read(gateway, *ask)) for ask in asks * 3)
            assert is_refused(gateway.post_run("1")) and is_refused(ask_for_token(gateway))
            assert read(gateway, "public", marked).status in (403, 503)
            assert gateway.call("GET", "/healthz").status == 200
        assert upstream.requests == []
        replies += [read(gateway, *ask) for ask in asks]
        assert [reply.status for reply in replies] == [200] * len(replies)
        assert is_marked(gateway, marked)
    disk.assert_on_record(replies)


def test_a_fetch_is_marked_whichever_write_finds_the_disk_full(gateway, disk, scene):
    tokens, replies = [], []
    while not replies or is_refused(replies[-1]):
        assert len(replies) < 64
        tokens.append(token := mint(gateway))
        with disk.full(but_for_pages=len(replies)):
            replies.append(read(gateway, "confidential", token["token"], token["id"]))
    # Only what reached the disk counts.
    gateway.kill()
    gateway.start()
    exposed = [token for token in tokens if token["id"] in scene.fetchers("confidential")]
    assert 1 < len(exposed) < len(tokens), "the disk was to fill up both before and after a fetch"
    assert all(is_marked(gateway, token["token"]) for token in exposed)
    assert not is_marked(gateway, mint(gateway)["token"])
    disk.assert_on_record(replies)


def test_a_result_is_paid_for_whichever_write_finds_the_disk_full(gateway, disk, scene):
    replies = {}
    for pages in range(64):
        with disk.full(but_for_pages=pages):
            replies[f"spender{pages}"] = reply = read(gateway, "released", scene.secret_of(f"spender{pages}"))
        if not is_refused(reply):
            break
    gateway.kill()
    gateway.start()
    for spender, first in replies.items():
        later = [read(gateway, "released", scene.secret_of(spender)) for _ in range(AFFORDABLE + 1)]
        assert 1 <= [reply.status for reply in (first, *later)].count(200) <= AFFORDABLE
        assert later[-1].json["code"] == "budget_spent"
    disk.assert_on_record(replies.values())


def test_a_gateway_that_is_killed_on_a_full_disk_comes_back_with_its_marks(gateway, disk):
    token = mint(gateway)["token"]
    reply = read(gateway, "confidential", token)
    with disk.full():
        assert is_refused(gateway.post_run("1"))
        gateway.kill()
    assert is_marked(gateway.start(), token)
    disk.assert_on_record([reply])


def test_a_gateway_is_not_ready_until_a_write_succeeds(disk, tmp_path):
    with Gateway(tmp_path, plain_policy(), program=disk.sluis) as gateway:
        with disk.full():
            eventually(lambda: gateway.post_run("1").status == 503)
            # Long enough for a probe, which writes nothing.
            for _ in range(15):
                assert gateway.call("GET", "/readyz").status == 503
                time.sleep(0.1)
        eventually(lambda: gateway.call("GET", "/readyz").status == 200)
        assert '"event":"state_recovered"' in disk.audit("export")
