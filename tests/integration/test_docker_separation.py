"""What containers on a real engine don't share: the machine's counters, and the image's page cache."""

import ctypes
import json
import mmap
import os
import re
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from support import engine as docker
from support.gateway import ROOT, eventually
from support.plain import plain_policy

pytestmark = pytest.mark.usefixtures("engine")

# The files of /proc and /sys that have content, but for those of its own processes and cgroups.
SURVEY = """
    import os
    def has_content(path):
        try:
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as file:
                return bool(file.read(1))
        except OSError:
            return False
    found = []
    for top in ("/proc", "/sys"):
        for folder, folders, files in os.walk(top):
            folders[:] = [name for name in folders if not name.isdigit() and name != "cgroup"]
            found += [os.path.join(folder, name) for name in files if has_content(os.path.join(folder, name))]
    sorted(found)
    """
# A file of the image that nothing loads.
UNUSED = "usr/share/common-licenses/GPL-3"


def on_docker(**evaluator):
    return plain_policy({"backend": "docker", "container_per_run": True} | evaluator)


@pytest.fixture
def confidential(tmp_path):
    with closing(sqlite3.connect(tmp_path / "pay.db")) as database:
        database.execute("CREATE TABLE pay(amount)")
    source = {"type": "sqlite", "path": "pay.db", "tables": "*", "confidential": True}
    return on_docker(allow_covert_channels=False, container_per_run=False) | {"sources": {"pay": source}}


def running(gateway, kind):
    return [
        each
        for each in docker.containers_of(gateway)
        if each["Name"].startswith(f"/sluis-{kind}-") and each["State"]["Running"]
    ]


def test_proc_and_sys_show_only_the_processors(start_gateway):
    gateway = start_gateway(on_docker())
    assert gateway.result(SURVEY) == [
        *(f"/proc/{name}" for name in ("cpuinfo", "filesystems", "mounts", "version")),
        *(f"/sys/devices/system/cpu/{name}" for name in ("kernel_max", "online", "possible", "present")),
    ]
    counts = "import os\n[os.sysconf('SC_NPROCESSORS_ONLN'), int(os.popen('env -i nproc').read())]"
    online, usable = gateway.result(counts)
    assert online == usable > 0 and running(gateway, "pin") == []
    gateway.stop()
    control = start_gateway(on_docker(allow_covert_channels=True))
    seen = control.result("[len(open(path).read()) for path in ('/proc/stat', '/proc/sys/fs/file-nr')]")
    assert all(seen)


@pytest.mark.pinned
def test_psutil_gets_the_runs_own_figures(start_gateway):
    package = Path(pytest.importorskip("psutil").__file__).parent
    gateway = start_gateway(on_docker(read_only_paths=[str(package)]) | {"limits": {"memory_mb": 200}})
    code = f"""
        import sys, time, warnings
        warnings.simplefilter("error")
        sys.path.append({str(package.parent)!r})
        import psutil
        [open("/proc/meminfo").read(), psutil.virtual_memory().total, psutil.swap_memory().total,
         len(psutil.cpu_percent(0.05, percpu=True)) == psutil.cpu_count(),
         abs(time.time() - psutil.Process().create_time()) < 600]
        """
    assert gateway.result(code) == ["", 200 << 20, 0, True, True]


def by_hand(options, arguments, first=":"):
    """What sluis-container says in a container that no guard has made, after the shell command `first`."""
    header = (ROOT / "common/evaluator_protocol.h").read_text()
    protocol = re.search(r"EVALUATOR_PROTOCOL_VERSION = (\d+)", header)[1]
    script = f"{first}; exec /run/sluis/sluis-container {protocol} {arguments}"
    command = ["docker", "run", "--rm", "--network=none", "--read-only", "--pull=never", "--cap-drop=ALL"]
    return subprocess.run(
        [*command, *options, docker.IMAGE, "sh", "-c", script], capture_output=True, timeout=300
    ).stdout


def test_a_container_checks_the_masks_itself():
    assert b"the engine didn't mask /proc/" in by_hand(["--user=1000"], "1")
    # The step after that check fails, since this container has no tmpfs.
    assert b"can't prepare the bundle" in by_hand(["--user=1000"], "0")


def test_a_pinner_locks_more_files_than_a_process_can_map_or_fails():
    options, ready = ["--user=0", "--tmpfs=/many", "--ulimit=memlock=65536"], bytes([64, *[0] * 7])
    fill = "cd /many; head -c {} /dev/zero | split -b 1 -a 4".format
    assert by_hand([*options, "--cap-add=IPC_LOCK"], "pin /many", fill(66000)) == ready
    assert b"can't lock /many/" in by_hand(options, "pin /many", fill(100))
    hidden = "cd /many; echo a > hidden; chmod {} hidden".format
    assert by_hand(options, "pin /many", hidden("000")) == ready
    assert b"can't lock /many/hidden" in by_hand(options, "pin /many", hidden("004"))


def shared_file(image):
    """The path on this host of UNUSED in the image's layers."""
    layers = docker.call("GET", f"/images/{image}/json")[1].get("GraphDriver", {}).get("Data") or {}
    for layer in f"{layers.get('UpperDir')}:{layers.get('LowerDir')}".split(":"):
        if os.access(Path(layer, UNUSED), os.R_OK):
            return Path(layer, UNUSED)
    pytest.skip("the image's layers are out of this user's reach")


def cold_pages_after_eviction(path):
    with path.open("rb") as file:
        os.fsync(file.fileno())
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY) as pages:
            resident = (ctypes.c_ubyte * -(-len(pages) // mmap.PAGESIZE))()
            start = ctypes.c_void_p(ctypes.addressof(ctypes.c_char.from_buffer(pages)))
            assert ctypes.CDLL(None).mincore(start, ctypes.c_size_t(len(pages)), resident) == 0
    return sum(1 - page % 2 for page in resident)


def test_with_a_confidential_source_no_page_of_the_image_is_cold(start_gateway, confidential):
    path = shared_file(docker.IMAGE)
    # The control. It waits for the pinner of any other test to end.
    eventually(lambda: cold_pages_after_eviction(path) > 0, 300)
    gateway = start_gateway(confidential)
    assert gateway.result("6 * 7") == 42
    assert cold_pages_after_eviction(path) == 0

    (pinner,) = running(gateway, "pin")
    assert "CapPrm:\t0000000000000000" in Path(f"/proc/{pinner['State']['Pid']}/status").read_text()
    gateway.stop()
    assert docker.containers_of(gateway) == []


def test_no_run_outlives_its_pinner_and_the_next_gets_a_new_one(start_gateway, confidential):
    gateway = start_gateway(confidential)
    (pinner,), (waiting,) = running(gateway, "pin"), running(gateway, "run")
    connection = gateway.send("POST", "/v1/runs", {"code": "import time\ntime.sleep(60)"})
    # The pool refills once the run has taken the waiting container.
    eventually(lambda: len(running(gateway, "run")) == 2)
    assert docker.call("POST", f"/containers/{pinner['Id']}/kill")[0] == 204
    assert json.load(connection.getresponse())["error"]["type"] == "EvaluatorLost"
    eventually(
        lambda: not {pinner["Id"], waiting["Id"]} & {each["Id"] for each in docker.containers_of(gateway)}
    )
    assert gateway.result("6 * 7") == 42 and len(running(gateway, "pin")) == 1
