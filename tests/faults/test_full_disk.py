"""The state's disk fills up. It is a small tmpfs in a mount namespace of the test's own."""

import errno
import json
import os
import shutil
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from support.audit_log import append_records, made_up_records
from support.e2b import Sandbox
from support.flow_scene import MINT_KEY, FlowScene, ask_for_token, is_marked, mint, read
from support.gateway import GUEST_KEY, KEY, KEYS, SLUIS, Gateway, eventually
from support.plain import plain_policy
from support.sessions import Session
from support.state import frozen_format, load_frozen_format, place_state

pytestmark = pytest.mark.native

PAGE = os.sysconf("SC_PAGE_SIZE")
AFFORDABLE = 2
MB = 1 << 20


class Disk:
    def __init__(self, holder, folder):
        as_user = [] if os.geteuid() == 0 else ["--user", "--preserve-credentials"]
        self.enter = ["nsenter", f"--target={holder}", "--mount", *as_user]
        self.sluis = [*self.enter, SLUIS]
        self.folder, self.outside = folder, Path(f"/proc/{holder}/root{folder}")
        self.filler = self.outside / "filler"

    def free_mb(self):
        return shutil.disk_usage(self.outside).free / MB

    def empty_wals(self):
        """A gateway would do this itself once the disk is full, and so win some room back."""
        for file in self.outside.glob("*.db-wal"):
            database = self.folder / file.name.removesuffix("-wal")
            command = [*self.enter, "sqlite3", database, ".timeout 5000", "PRAGMA wal_checkpoint(TRUNCATE)"]
            eventually(lambda command=command: subprocess.check_output(command).startswith(b"0|"))

    def fill(self, but_for_pages=0):
        with self.filler.open("ab", buffering=0) as filler:
            with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
                for _ in range(64):
                    filler.write(bytes(MB))
            filler.truncate(filler.tell() - but_for_pages * PAGE)

    @contextmanager
    def full(self, but_for_pages=0):
        self.empty_wals()
        self.fill(but_for_pages)
        try:
            yield
        finally:
            self.filler.unlink()

    def audit(self, *action):
        command = [*self.sluis, "audit", *action, "--state", self.folder]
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
    script = 'mount -t tmpfs -o size=40m,mode=0700 state "$0" && echo mounted && exec cat'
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


def save(session, megabytes):
    return session.gateway.post_run(
        f"open('big', 'wb').write(bytes({megabytes} << 20))", session.key, session_id=session.id
    ).json


def test_a_workspace_that_does_not_fit_fails_alone_and_no_key_takes_the_whole_disk(gateway, disk):
    session, free_mb = Session(gateway, "files"), disk.free_mb()
    for megabytes, words in [(50, "disk has no room"), (20, "this key's sessions")]:
        reply = save(session, megabytes)
        assert reply["error"]["type"] == "WorkspaceNotSaved" and words in reply["error"]["message"]
    assert gateway.call("GET", "/readyz").status == 200 and disk.free_mb() > free_mb - 1
    other = Session(gateway, "files", GUEST_KEY)
    assert save(session, 12)["workspace_saved"] and save(other, 6)["workspace_saved"]
    assert disk.free_mb() < free_mb - 18
    assert (session.close().status, other.file("DELETE", "big").status) == (204, 204)
    assert disk.free_mb() > free_mb - 1


def test_a_save_that_runs_out_of_room_halfway_gives_its_space_back(disk, tmp_path):
    with Gateway(tmp_path, plain_policy(keys={"analyst": KEYS["analyst"]}), program=disk.sluis) as gateway:
        session = Session(gateway, "files")
        assert session.file("PUT", "big", b"before").status == 204
        # 6 MB are left to the audit log. The file fits in the rest, but not together with the WAL.
        with disk.full(but_for_pages=(6 + 9) * MB // PAGE + 64):
            assert "disk has no room" in save(session, 9)["error"]["message"]
            assert session.file("GET", "big").body == b"before" and disk.free_mb() > 14
            assert save(session, 5)["workspace_saved"]


def test_deleting_works_with_no_byte_free_also_after_a_restart(gateway, disk):
    token, empty = mint(gateway), [Session(gateway) for _ in range(20)]
    first, second = Session(gateway, "files"), Session(gateway, "files")
    assert save(first, 6)["workspace_saved"] and save(second, 6)["workspace_saved"]
    gateway.stop()
    with disk.full():
        gateway.start()
        assert is_refused(gateway.post_run("1"))
        for session in empty:
            disk.fill()
            assert session.close().status == 204
        disk.fill()
        assert gateway.call("DELETE", f"/v1/tokens/{token['id']}", key=MINT_KEY).status == 204
        for delete in (lambda: first.file("DELETE", "big"), second.close):
            disk.fill()
            assert delete().status == 204 and disk.free_mb() > 5
            assert gateway.post_run("1").status == 200
    assert len(disk.audit("export", "--event", "close_session", "--status", "ok").splitlines()) == 21
    disk.audit("verify")


def test_a_session_that_expires_makes_a_full_disk_usable_again(gateway, disk):
    session = Session(gateway, "files", ttl_s=6)
    assert session.file("PUT", "big", bytes(6 * MB)).status == 204
    with disk.full():
        assert is_refused(gateway.post_run("1"))
        eventually(lambda: gateway.call("GET", "/readyz").status == 200)
        assert gateway.post_run("1").status == 200 and disk.free_mb() > 5


@pytest.mark.parametrize("how", ["closed", "expired"])
def test_a_session_of_many_small_files_ends_with_no_byte_free(gateway, disk, how):
    session, kept = Session(gateway, "files"), Session(gateway, "files")
    assert kept.file("PUT", "0000", b"kept").status == 204
    session.run("for n in range(1000): open(f'/workspace/{n:04}' + 'n' * 100, 'w').write('x' * 2000)")
    gateway.stop()
    if how == "expired":
        expire = f"UPDATE sessions SET expires_ms = 1 WHERE id = '{session.id}'"
        subprocess.run([*disk.enter, "sqlite3", disk.folder / "sessions.db", expire], check=True)
    with disk.full():
        gateway.start()
        if how == "closed":
            assert session.close().status == 204 and disk.free_mb() > 3
        eventually(lambda: gateway.post_run("1").status == 200 and disk.free_mb() > 3)
        assert kept.file("GET", "0000").body == b"kept"


def test_files_are_listed_and_removed_through_e2b_with_no_byte_free(disk, tmp_path):
    with Gateway(tmp_path, plain_policy(server={"e2b": True}), program=disk.sluis) as gateway:
        sandbox = Sandbox(gateway)
        assert sandbox.write({"kept": b"x", "folder/big": bytes(2 * MB)}).status == 200
        with disk.full():
            assert "/workspace/folder/big" in sandbox.paths()
            listing = f"/v1/sessions/{sandbox.id}/files"
            assert [gateway.call("GET", listing, key=key).status for key in (KEY, GUEST_KEY)] == [200, 404]
            assert sandbox.rpc("Remove", path="folder").status == 200 and disk.free_mb() > 1
            assert sandbox.paths() == ["/workspace/kept"]


def move_onto(disk, state):
    for file in state.folder.glob("*.db"):
        shutil.copy(file, disk.outside)


def test_a_prune_gives_space_back_with_no_byte_free(disk, tmp_path):
    state = load_frozen_format(tmp_path / "first", None)
    state.change("audit", "DELETE FROM links; DELETE FROM records")
    append_records(state, made_up_records(10000))
    move_onto(disk, state)
    with Gateway(tmp_path, plain_policy(), program=disk.sluis) as gateway, disk.full():
        assert is_refused(gateway.post_run("1"))
        disk.audit("prune", "--before", "3d")
        assert disk.free_mb() > 6 and gateway.post_run("1").status == 200
    disk.audit("verify")


def test_the_first_format_gives_space_back_though_there_is_no_room_to_rebuild_it(disk, tmp_path, scene):
    state = load_frozen_format(tmp_path / "first", None)
    session = json.loads((frozen_format(1) / "contents.json").read_text())["sqlite"]["session"]
    state.change(
        "sessions", f"INSERT INTO files VALUES ('{session}', 'big', {28 * MB}, 0, '', zeroblob({28 * MB}))"
    )
    move_onto(disk, state)
    with Gateway(tmp_path, scene.policy, scene.env, program=disk.sluis) as gateway:
        assert gateway.call("GET", f"/v1/sessions/{session}/files/big").body == bytes(28 * MB)
        with disk.full():
            assert gateway.call("DELETE", f"/v1/sessions/{session}").status == 204
            assert disk.free_mb() > 27 and gateway.post_run("1").status == 200


def test_a_backup_leaves_the_states_disk_its_room(gateway, disk):
    assert save(Session(gateway, "files"), 8)["workspace_saved"]
    command = [*disk.sluis, "backup", "--state", disk.folder, disk.folder / "copy"]
    with disk.full(but_for_pages=10 * MB // PAGE):
        refused = subprocess.run(command, capture_output=True, text=True)
        assert refused.returncode == 2 and "can't spare 9 MB" in refused.stderr
    assert subprocess.run(command, capture_output=True).returncode == 0
