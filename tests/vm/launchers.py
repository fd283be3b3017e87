"""Ways to start a gateway on a machine with systemd and cgroup v2. They change it, so are for the guest."""

import os
import pwd
import shutil
import signal
import subprocess
import uuid
from contextlib import contextmanager
from pathlib import Path

from support import host
from support.gateway import SLUIS, Gateway, eventually

TOP = Path("/sys/fs/cgroup")
USER = "tester"


def cgroup_of(pid):
    return TOP / Path(f"/proc/{pid}/cgroup").read_text().strip().removeprefix("0::/")


def systemctl(*arguments):
    return subprocess.run(["systemctl", *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


def new_name():
    return f"test-{uuid.uuid4().hex[:8]}"


def as_user(user):
    """With no session, and so no user's manager."""
    return ["setpriv", f"--reuid={user}", f"--regid={pwd.getpwnam(user).pw_gid}", "--clear-groups"]


def in_login_session():
    return ["runuser", "--login", USER, "--", "-c", 'exec "$0" "$@"']


def in_service(name, *properties):
    settings = [f"--property={each}" for each in properties]
    return ["systemd-run", "--quiet", "--pipe", "--collect", f"--unit={name}", *settings]


def in_users_service(name, *properties):
    return [*in_login_session(), *in_service(name, *properties), "--user"]


def in_cgroup(folder):
    return ["sh", "-c", 'echo 0 >"$0/cgroup.procs" && exec "$@"', folder]


@contextmanager
def borrowed_cgroup():
    """A delegated unit's cgroup, with no process of its own. Elsewhere systemd takes controllers back."""
    name = f"{new_name()}.service"
    subprocess.run(
        [
            "systemd-run",
            "--quiet",
            f"--unit={name}",
            "--property=Delegate=yes",
            "--service-type=exec",
            "sleep",
            "inf",
        ],
        check=True,
    )
    folder = TOP / "system.slice" / name
    (folder / "keeper").mkdir()
    (folder / "keeper/cgroup.procs").write_text((folder / "cgroup.procs").read_text())
    try:
        yield folder
    finally:
        systemctl("stop", name)


def delegate_cgroup(parent, user, controllers):
    """A cgroup that, unlike a unit's, is still there to be looked at after its processes have gone."""
    (parent / "cgroup.subtree_control").write_text(controllers)
    folder = parent / new_name()
    folder.mkdir()
    for name in (".", "cgroup.procs", "cgroup.subtree_control", "cgroup.threads"):
        shutil.chown(folder / name, user)
    return folder


class LaunchedGateway(Gateway):
    """A gateway behind a launcher, which may clear the environment and needn't be the gateway's parent."""

    def __init__(self, folder, policy, launcher):
        super().__init__(folder, policy)
        self.pid_file = folder / "pid"
        keys = [f"{name}={value}" for name, value in self.env.items()]
        # systemd would turn a $$ into $.
        self.program = [
            *launcher,
            "env",
            *keys,
            "sh",
            "-c",
            'read -r pid _ </proc/self/stat && echo "$pid" >"$0" && exec "$@"',
            self.pid_file,
            SLUIS,
        ]

    @property
    def pid(self):
        return int(self.pid_file.read_text())

    def named(self, name):
        return [pid for pid in host.descendants(self.pid) if host.name_of(pid) == name]

    def end(self, signal_number):
        os.kill(self.pid, signal_number)
        exit_code = self.process.wait(60)
        eventually(lambda: not host.is_alive(self.pid))
        self.kill()
        assert signal_number == signal.SIGKILL or exit_code == 0, self.log.read_text()

    def stop(self):
        if self.process:
            self.end(signal.SIGTERM)
