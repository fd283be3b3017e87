"""The supervisor's side of a job's channel."""

import json
import os
import socket
import struct
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import sluis
from sluis.base import layout

READY, START, RESULT, ERROR, FIGURE, EXIT = range(1, 7)
HAS_OPTIONS = 2
LIMITS = {"memory_mb": 300, "cpus": 1, "processes": 17, "scratch_mb": 9}


@dataclass
class Outcome:
    frames: list
    stdout: str
    stderr: str
    exit_code: int

    def payloads(self, kind):
        return [payload for frame_kind, payload in self.frames if frame_kind == kind]

    @property
    def result(self):
        assert self.exit_code == 0, self.error
        return json.loads(b"".join(self.payloads(RESULT)) or "null")

    @property
    def error(self):
        (payload,) = self.payloads(ERROR)
        return json.loads(payload)

    @property
    def figures(self):
        finished, current = [], b""
        for payload in self.payloads(FIGURE):
            if payload:
                current += payload
            else:
                finished.append(current)
                current = b""
        return finished


class RunningJob:
    def __init__(self, folder, code, inputs=None, options=(), job=None):
        (folder / "workspace").mkdir(exist_ok=True)
        (folder / "main.py").write_text(textwrap.dedent(code).lstrip("\n"))
        (folder / "job.json").write_text(json.dumps({"inputs": inputs or {}, "limits": LIMITS} | (job or {})))
        self._flags = bytes([HAS_OPTIONS]) if job else b""
        self.channel, theirs = socket.socketpair()
        self.channel.settimeout(60)
        self._reader = self.channel.makefile("rb")
        host = Path(__file__).with_name("job_host.py")
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-s", "-B", "-X", "utf8", host, folder, str(theirs.fileno())]
                + [layout.CELLS_LIBRARY, *options],
                env={
                    "PYTHONPATH": str(Path(sluis.__file__).parent.parent),
                    "PATH": os.defpath,
                    "HOME": str(folder),
                    "OPENBLAS_NUM_THREADS": "1",
                },
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )

    def next_frame(self):
        header = self._reader.read(8)
        if not header:
            return None
        kind, length = struct.unpack("<II", header)
        assert length <= 262144
        return kind, self._reader.read(length)

    def start(self):
        assert self.next_frame() == (READY, b""), self.process.stderr.read()
        self.channel.sendall(struct.pack("<II", START, len(self._flags)) + self._flags)
        return self

    def finish(self):
        with self.channel, self._reader:
            frames = list(iter(self.next_frame, None))
        stdout, stderr = self.process.communicate()
        return Outcome(frames, stdout, stderr, self.process.returncode)


def run_job(folder, code, **settings):
    outcome = RunningJob(folder, code, **settings).start().finish()
    assert outcome.frames[-1] == (EXIT, struct.pack("<i", outcome.exit_code)), outcome.stderr
    assert len(outcome.payloads(EXIT)) == 1
    return outcome
