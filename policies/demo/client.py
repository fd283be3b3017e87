"""Starts `sluis serve` and calls its REST API."""

import json
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any


class DemoError(Exception):
    """Something went otherwise than the demo says it does."""


@dataclass
class Gateway:
    address: str
    key: str

    def call(self, method: str, path: str, body: bytes | None = None) -> bytes:
        headers = {"Authorization": f"Bearer {self.key}", "Content-Type": "application/json"}
        with closing(HTTPConnection(self.address, timeout=120)) as connection:
            connection.request(method, path, body, headers)
            return connection.getresponse().read()

    def run(self, request: Mapping[str, object], expected: str) -> Any:
        """The reply, which must be a run with the status `expected` or a refusal with that code."""
        reply = json.loads(self.call("POST", "/v1/runs", json.dumps(request).encode()))
        if reply.get("code", reply.get("status")) != expected:
            raise DemoError(f"expected '{expected}', but the reply was:\n{json.dumps(reply, indent=2)}")
        return reply


@dataclass
class OwnGateway(Gateway):
    process: "subprocess.Popen[str]"


@contextmanager
def serving(program: Path, folder: Path, port: int, key: str) -> Iterator[OwnGateway]:
    """Serves the policy in `folder`. The gateway's own messages go to stderr."""
    files = ["--policy", str(folder / "policy.json"), "--state", str(folder / "state")]
    command = [str(program), "serve", *files, "--listen", f"127.0.0.1:{port}"]
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as process:
        try:
            announcement = process.stdout.readline() if process.stdout else ""
            if not announcement.startswith("listening on http://"):
                raise DemoError("the gateway did not start")
            yield OwnGateway(announcement.strip().rpartition("/")[2], key, process)
        finally:
            process.terminate()
    if process.returncode != 0:
        raise DemoError(f"the gateway ended with exit code {process.returncode}")
