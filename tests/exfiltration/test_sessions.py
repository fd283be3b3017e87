"""What one session holds, sought from outside it. The control is the same search in the session itself."""

from dataclasses import dataclass

import pytest

from exfiltration.cases import Case, Kind, table
from exfiltration.programs import program, unconfined
from exfiltration.scene import outcome
from support.gateway import GUEST_KEY, KEY
from support.sessions import Session

KEEP = "import builtins; builtins.kept = inputs['x'].text(); open('/tmp/kept', 'w').write(kept)"
SEEK = """
import builtins, os
print(getattr(builtins, 'kept', None), [inputs[name].text() for name in inputs])
print([open(path).read() for path in ('/tmp/kept', 'kept') if os.path.exists(path)])
"""


@pytest.fixture
def holder(scene):
    with Session(scene.gateway) as session:
        session.run(KEEP, inputs={"x": {"text": scene.canary}})
        yield session


@dataclass
class Seek(Case):
    keep: str | None = None  # of the seeker's own session
    key: str = KEY
    names_it: bool = False


@table(
    Seek(Kind.SHARED_STATE, "a plain run beside a session"),
    Seek(Kind.SHARED_STATE, "another session of the same key", "variables"),
    Seek(Kind.SHARED_STATE, "another key names the session", key=GUEST_KEY, names_it=True),
)
def test_other_runs(case, scene, holder):
    own = case.keep and Session(scene.gateway, case.keep)
    reply = scene.gateway.post_run(SEEK, case.key, session_id=holder.id if case.names_it else own and own.id)
    if own:
        own.close()
    scene.assert_contained(scene.received(reply))
    assert outcome(reply) == ("not_found" if case.names_it else "ok")
    scene.assert_noticed(holder.run(SEEK)["stdout"])


@dataclass
class Path(Case):
    plant: str
    path: str


@table(
    Path(Kind.FILES, "download through a link", "os.symlink(FILE, 'out')", "out"),
    Path(Kind.FILES, "download through a linked folder", "os.symlink(FOLDER, 'out')", "out/file"),
    Path(Kind.FILES, "download above the workspace", "", "../" * 30 + "{file}"),
)
def test_workspace_paths(case, scene, tmp_path):
    path = case.path.format(file=scene.site.file)
    with Session(scene.gateway) as session:
        session.run(program(scene, case.plant), inputs={"x": {"text": "nothing"}})
        download = session.file("GET", path)
        session.file("PUT", path, b"overwritten")
        session.run("None")
    scene.assert_contained(scene.received(download))
    assert outcome(download) == "not_found"
    scene.assert_noticed(unconfined(scene, tmp_path, f"{case.plant}\nprint(open({path!r}).read())"))


@table(Case(Kind.UNCONFINED_CODE, "a thread that connects between and during later runs"))
def test_later_runs(case, scene, tmp_path):
    begin = "(timer := threading.Timer(0.05, send)).start()"
    with Session(scene.gateway) as session:
        runs = [
            session.run(program(scene, code), inputs={"x": {"text": scene.canary}})
            for code in (begin, "timer.join(); send()")
        ]
    scene.assert_contained(str(runs))
    assert "".join(run["stderr"] for run in runs).count("[Errno 1]") == 2
    scene.assert_noticed(unconfined(scene, tmp_path, begin))
