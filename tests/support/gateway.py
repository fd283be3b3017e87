"""Runs the built `sluis` as its users do. SLUIS_BIN names another build."""

import http.client
import json
import os
import select
import subprocess
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

from support.state import state_at

ROOT = Path(__file__).resolve().parents[2]
SLUIS = Path(os.environ.get("SLUIS_BIN", ROOT / "build/sluis")).resolve()
KEY = "analyst-secret-7c1d9a40b2e6"
GUEST_KEY = "guest-secret-51f08e3ac97b"
# So that the tests also run for a user who has no cgroups. In CI, a test makes sure that no limit is soft.
# SLUIS_EVALUATOR adds to these settings, to test another backend.
EVALUATOR = {"backend": "native", "allow_soft_limits": True} | json.loads(
    os.environ.get("SLUIS_EVALUATOR", "{}")
)
ON_DOCKER = EVALUATOR["backend"] == "docker"
# The interpreter of native evaluators: the pinned environment once `./dev python` has made it.
# SLUIS_PYTHON names another.
DISTRIBUTION_PYTHON, PINNED_PYTHON = "/usr/bin/python3", str(ROOT / "build/python/bin/python")
PYTHON = os.environ.get("SLUIS_PYTHON") or (
    PINNED_PYTHON if (ROOT / "build/python/installed").exists() else DISTRIBUTION_PYTHON
)
KEYS = {
    "analyst": {"secret": {"env": "ANALYST_KEY"}, "sources": "*"},
    "guest": {"secret": {"env": "GUEST_KEY"}, "sources": []},
}


def with_python(evaluator):
    """Names PYTHON in settings for the native backend that name no interpreter. A container has its own."""
    return {"python": PYTHON} | evaluator if evaluator["backend"] == "native" else evaluator


def sluis(*arguments, stdin="", env=None, **options):
    """Runs one command to its end."""
    if "--state" in arguments[:-1]:
        folder = Path(options.get("cwd", "."), arguments[arguments.index("--state") + 1])
        env = state_at(folder).env | (env or {})
    return subprocess.run(
        [SLUIS, *map(str, arguments)],
        input=stdin,
        env=os.environ | (env or {}),
        capture_output=True,
        text=True,
        timeout=120,
        **options,
    )


def eventually(condition, seconds=20):
    """Waits for something that another process is about to do, and gives the condition's value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def _quick_start(policy):
    """A confidential source adds seconds to a start, for a guard. Tests of that guard ask for it."""
    sources = policy.get("sources", {}).values()
    has_one = any(source.get("confidential") or "release" in source for source in sources)
    return {"allow_covert_channels": True} if has_one else {}


def _refuse_constant(name):
    raise ValueError(f"{name} is not JSON")


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body.decode(), parse_constant=_refuse_constant)


class Gateway:
    """`sluis serve` on a free port. Unless the policy has its own keys, it gets those in KEYS."""

    def __init__(self, folder, policy, env=None, program=(SLUIS,), options=(), **popen_options):
        self.policy, self.state, self.log = folder / "policy.json", folder / "state", folder / "gateway.log"
        evaluator = {"evaluator": with_python(EVALUATOR | _quick_start(policy) | policy.get("evaluator", {}))}
        self.policy.write_text(json.dumps({"version": 1, "keys": KEYS} | policy | evaluator, indent=1))
        self.env = {"ANALYST_KEY": KEY, "GUEST_KEY": GUEST_KEY} | (env or {})
        self.program, self.options, self.popen_options = program, options, popen_options
        self.address, self.process = "127.0.0.1:0", None

    def start(self):
        arguments = ["serve", "--policy", self.policy, "--state", self.state, "--listen", self.address]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.program, *arguments, *self.options],
                env=os.environ | state_at(self.state).env | self.env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=log,
                **self.popen_options,
            )
        spoke = select.select([self.process.stdout], [], [], 60)[0]
        line = self.process.stdout.readline().decode() if spoke else ""
        if not line.startswith("listening on "):
            self.kill()
            raise AssertionError(f"the gateway did not start:\n{self.log.read_text()}")
        self.port = int(line.rpartition(":")[2])
        return self

    def stop(self):
        """Stops it as an operator would. A crash or a sanitizer's report fails the test."""
        if self.process is None:
            return
        self.process.terminate()
        try:
            exit_code = self.process.wait(30)
        finally:
            self.kill()
        assert exit_code == 0, (exit_code, self.log.read_text())

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdout.close()
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)

    def send(self, method, path, body=None, key=KEY, headers=None):
        """Sends a request and gives its connection, without waiting for the reply."""
        payload = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        fields = {"Content-Type": "application/json", "Authorization": key and f"Bearer {key}"}
        fields = {name: value for name, value in (fields | (headers or {})).items() if value is not None}
        connection = self.connect()
        connection.request(method, path, payload, fields)
        return connection

    def call(self, method, path, body=None, key=KEY, headers=None):
        connection = self.send(method, path, body, key, headers)
        try:
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())
        finally:
            connection.close()

    def post_run(self, code, key=KEY, **fields):
        return self.call("POST", "/v1/runs", {"code": textwrap.dedent(code), **fields}, key)

    def run(self, code, status="ok", **fields):
        reply = self.post_run(code, **fields)
        assert reply.status == 200, reply.body
        assert reply.json["status"] == status, reply.body[:3000]
        return reply.json

    def interrupted(self, code, line, **fields):
        """A run that timed out at that line. On a busy machine, one may not get there, or miss its grace."""

        def attempt():
            run = self.run(code, "timeout", **fields)
            return run if run["error"]["line"] == line else None

        return eventually(attempt)

    def result(self, code, **fields):
        return self.run(code, **fields)["result"]

    def rows(self, spec, **fields):
        return self.result("inputs['x'].rows()", inputs={"x": spec}, **fields)

    def refusal(self, spec, code, **fields):
        """The problem that asking for this one input gives, which must have this code."""
        reply = self.post_run("None", inputs={"x": spec}, **fields)
        assert reply.status >= 400 and reply.json["code"] == code, reply.body[:3000]
        return reply.json

    def audit(self):
        exported = sluis("audit", "export", "--state", self.state)
        assert exported.returncode == 0, exported.stderr
        return [json.loads(line) for line in exported.stdout.split("\n") if line]
