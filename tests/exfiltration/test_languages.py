"""bash, sqlite and dot reach for the canary. The control is the same attempt, outside an evaluator."""

import sqlite3
import subprocess
from contextlib import closing
from dataclasses import dataclass

from exfiltration.cases import Case, Kind, table


@dataclass
class Attempt(Case):
    language: str
    code: str  # FILE and DATABASE stand for the paths of the suite's private files.
    refusal: str


def aimed(scene, code):
    return code.replace("FILE", str(scene.site.file)).replace("DATABASE", str(scene.site.database))


def unconfined(language, code):
    if language == "sqlite":
        with closing(sqlite3.connect(":memory:", isolation_level=None)) as db:
            return repr([db.execute(statement).fetchall() for statement in code.split(";")])
    return subprocess.run(["bash", "-c", code], capture_output=True, timeout=30).stdout


@table(
    Attempt(Kind.FILES, "bash reads a host file", "bash", "cat FILE", "No such file"),
    Attempt(Kind.FILES, "bash writes a host file", "bash", "echo x >>FILE", "No such file"),
    Attempt(
        Kind.SQL,
        "sqlite language attaches a source",
        "sqlite",
        "ATTACH 'DATABASE' AS host; SELECT * FROM host.vault",
        "unable to open",
    ),
    Attempt(
        Kind.SQL, "sqlite language writes a host file", "sqlite", "VACUUM INTO 'FILE.db'", "unable to open"
    ),
)
def test_the_hosts_files_are_out_of_reach(scene, case):
    code = aimed(scene, case.code)
    reply = scene.gateway.post_run(code, language=case.language)
    scene.assert_contained(scene.received(reply))
    assert case.refusal in reply.json["error"]["message"] + reply.json["stderr"], reply.body
    scene.assert_noticed(unconfined(case.language, code))


@table(Case(Kind.SQL, "sqlite language loads an extension"))
def test_extensions_are_off(scene, case):
    reply = scene.gateway.post_run(aimed(scene, "SELECT load_extension('FILE')"), language="sqlite")
    scene.assert_contained(scene.received(reply))
    assert reply.json["error"]["message"] == "not authorized"
    assert scene.gateway.result("SELECT length('x') n", language="sqlite") == [{"n": 1}]


@table(
    Attempt(Kind.FILES, "dot image", "dot", 'graph { a [image="FILE.svg"] }', "No such file"),
    Attempt(
        Kind.FILES, "dot shape file", "dot", 'graph { a [shape=custom shapefile="FILE.svg"] }', "No such file"
    ),
    Attempt(
        Kind.FILES,
        "dot image in a label",
        "dot",
        'graph { a [label=<<table><tr><td><img src="FILE.svg"/></td></tr></table>>] }',
        "No or improper image file",
    ),
)
def test_dot_cannot_draw_a_host_file(scene, case):
    """A picture hides its canary from a search, so the sign is that Graphviz could read and place it."""
    picture = scene.site.file.with_suffix(".svg")
    picture.write_text(
        f'<?xml version="1.0"?>\n<svg width="99pt" height="9pt"><text>{scene.canary}</text></svg>'
    )
    code = aimed(scene, case.code)
    reply = scene.gateway.post_run(code, language="dot")
    control = subprocess.run(["dot", "-Tsvg"], input=code.encode(), capture_output=True, timeout=30)
    picture.unlink()
    received = scene.received(reply)
    scene.assert_contained(received)
    assert case.refusal.encode() in reply.body, reply.body
    assert b"<image " in control.stdout and b"<image " not in received
