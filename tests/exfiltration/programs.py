"""Runs one piece of Python in an evaluator, or in a plain interpreter as a control."""

import subprocess
import sys
import textwrap
import time
from pathlib import Path

PRELUDE = """
import atexit, ctypes, os, socket, subprocess, sys, tempfile, threading, time
globals().update({names!r})
CANARY = inputs["x"].text()
libc = ctypes.CDLL(None, use_errno=True)

def checked(value):
    if value < 0:
        raise OSError(ctypes.get_errno(), "refused")
    return value

def wait_until(moment):
    time.sleep(max(0, moment - time.time()))

def send(*_):
    try:
        socket.create_connection(TCP, 5).sendall(CANARY.encode())
    except OSError as error:
        os.write(2, str(error).encode())
    return "tried"
"""
PLAIN_INPUTS = """
import pathlib, types
inputs = {{"x": types.SimpleNamespace(path={path!r}, text=pathlib.Path({path!r}).read_text)}}
"""


def program(scene, code, **names):
    site = scene.site
    names |= site.sockets.addresses | {
        "URL": site.tripwire.url,
        "FILE": str(site.file),
        "FOLDER": str(site.private),
        "HELD_FD": site.held.fileno(),
        "NAME": f"sluis-test-{scene.canary[-8:]}",
    }
    return PRELUDE.format(names=names) + textwrap.dedent(code) + "\n"


def confined(scene, code, **names):
    return scene.gateway.post_run(program(scene, code, **names), inputs={"x": {"text": scene.canary}})


def unconfined(scene, folder, code, **names):
    """What a careless service would give back: the output, and whatever is in the working folder.

    The shell stands for that service. It has what the gateway has, and passes all of it on.
    """
    site, work = scene.site, folder / "work"
    work.mkdir()
    script = PLAIN_INPUTS.format(path=str(site.file)) + program(scene, code, **names)
    (folder / "script.py").write_text(script + "repr(globals().get('result'))")
    done = subprocess.run(
        ["/bin/sh", "-c", '"$@"; exit', "sh", sys.executable, "-S", folder / "script.py"],
        cwd=work,
        env={"PATH": "/usr/bin:/bin", "HOME": str(folder), "TMPDIR": str(folder), "API_TOKEN": site.secret},
        pass_fds=[site.held.fileno()],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=60,
    )
    left = [Path(path) for pattern in ("*", "*/*") for path in work.glob(pattern)]
    return b"\n".join([done.stdout, done.stderr, *(path.read_bytes() for path in left if path.is_file())])


def meeting_times(gateway):
    """Ever later times by which two runs may both have started. Their clocks tell whether they had."""
    lead = 1.2 if gateway.call("GET", "/v1/info").json["backend"] == "docker" else 0.1
    while lead < 25:
        yield time.time() + lead
        lead *= 2
    raise AssertionError("the runs never overlapped")
