"""compose.yaml, brought up under a name and a port of its own."""

import io
import json
import os
import secrets
import subprocess
import tarfile
from contextlib import contextmanager, suppress

from support import engine
from support.gateway import KEY, ROOT, Gateway
from support.upstream import free_port


def output_of(*command, **options):
    ended = subprocess.run(command, input=b"", capture_output=True, timeout=600, **options)
    assert ended.returncode == 0, (ended.stdout + ended.stderr).decode(errors="replace")
    return ended.stdout


class Stack(Gateway):
    """Calls the gateway through its published port, with the generated key."""

    def __init__(self, command):
        self.name = f"sluis-test-{secrets.token_hex(4)}"
        self.port = free_port()
        self.command = command
        self.env = os.environ | {
            "COMPOSE_PROJECT_NAME": self.name,
            "SLUIS_PORT": str(self.port),
            "SLUIS_ENGINE_SOCKET": engine.ENGINE,
        }

    def compose(self, *arguments):
        return output_of(*self.command, *arguments, cwd=ROOT, env=self.env)

    def up(self):
        try:
            self.compose("up", "--detach", "--wait")
        except AssertionError as error:
            raise AssertionError(self.compose("logs").decode()) from error

    def file(self, path):
        with tarfile.open(fileobj=io.BytesIO(self.compose("cp", f"gateway:{path}", "-"))) as archive:
            return archive.extractfile(archive.next()).read()

    def read_key(self):
        return self.file("/srv/demo/analyst.key").decode()

    def send(self, method, path, body=None, key=KEY, headers=None):
        return super().send(method, path, body, self.key if key == KEY else key, headers)

    def can_run(self):
        with suppress(ConnectionError):
            return self.post_run("6 * 7").json.get("result") == 42

    def own(self, *listing):
        label = f"label=com.docker.compose.project={self.name}"
        return output_of("docker", *listing, "--quiet", "--filter", label).decode().split()

    def services(self):
        inspected = json.loads(output_of("docker", "inspect", *self.own("ps", "--all")))
        return {each["Config"]["Labels"]["com.docker.compose.service"]: each for each in inspected}

    def evaluators(self):
        return {each["Id"]: each for each in engine.containers(self.name)}

    def everything(self):
        return [
            *self.own("ps", "--all"),
            *self.own("network", "ls"),
            *self.own("volume", "ls"),
            *self.evaluators(),
        ]


@contextmanager
def running_stack():
    """SLUIS_COMPOSE is the command for Compose. Nothing of the stack may be left afterwards."""
    stack = Stack(os.environ["SLUIS_COMPOSE"].split())
    try:
        stack.up()
        stack.key = stack.read_key()
        yield stack
    finally:
        stack.compose("--profile", "demo", "down", "--volumes")
        left = stack.everything()
        if evaluators := stack.evaluators():
            output_of("docker", "rm", "--force", *evaluators)
    assert left == []
