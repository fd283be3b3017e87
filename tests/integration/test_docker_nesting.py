"""Containers that nest one new evaluator after another, on a real engine."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import engine as docker
from support import host
from support.engine import EngineRelay
from support.gateway import GUEST_KEY, KEYS, Gateway, eventually, sluis
from support.plain import plain_policy
from support.sessions import Session

pytestmark = pytest.mark.usefixtures("engine")

CONTAINER_ID = "__import__('re').search(r'containers/(\\w{64})/', open('/proc/self/mountinfo').read())[1]"
# Tries to leave a mark in every folder that is a mount, and gives those where that worked.
MARK_EVERYWHERE = """
    import builtins, os, time
    builtins.mark = os.environ["MARK"] = "left"
    def mark(folder):
        try:
            return bool(os.open(os.path.join(folder, "mark"), os.O_CREAT))
        except OSError:
            return False
    if os.fork() == 0:
        os.setsid(), time.sleep(60)
    sorted(filter(mark, {line.split()[1] for line in open("/proc/self/mounts")}))
    """
FIND_MARKS = """
    import builtins, os
    mounts = {line.split()[1] for line in open("/proc/self/mounts")}
    [[each for each in mounts if os.path.exists(each + "/mark")],
     hasattr(builtins, "mark"), "MARK" in os.environ,
     [name for name in os.listdir("/proc") if name.isdigit()],
     [name for each in ("/sys", "/dev/mqueue", "/dev/pts") for name in os.listdir(each)]]
    """
# Sockets that hold each other outlive their process until the kernel collects them, and so does this file.
LEAVE_GARBAGE = """
    import os, socket
    fd = os.open("/tmp/large", os.O_CREAT | os.O_RDWR)
    os.posix_fallocate(fd, 0, 80 << 20)
    left, right = socket.socketpair()
    socket.send_fds(left, [b"."], [left.fileno(), right.fileno(), fd])
    """


def nesting(**evaluator):
    settings = {"backend": "docker", "allow_soft_limits": False, "container_per_run": False} | evaluator
    return plain_policy(settings, limits={"memory_mb": 100})


@pytest.fixture(scope="module")
def nest(tmp_path_factory, engine):
    with Gateway(tmp_path_factory.mktemp("nest"), nesting()) as gateway:
        yield gateway


def container_of_next_run(gateway):
    return gateway.result(CONTAINER_ID)


def test_a_run_leaves_nothing_for_the_next_in_its_container(start_gateway):
    gateway = start_gateway(nesting())
    show = f"\n    print({CONTAINER_ID}, flush=True)"
    first = gateway.run(show + MARK_EVERYWHERE)
    second = eventually(lambda: (run := gateway.run(show + FIND_MARKS))["stdout"] == first["stdout"] and run)
    marked, found = first["result"], second["result"]
    assert marked == ["/dev/shm", "/home/sluis", "/tmp", "/workspace"]
    assert found == [[], False, False, ["1", "2"], []]
    info = gateway.call("GET", "/v1/info").json
    assert info["container_per_run"] is None and "user_namespace" in info["isolation"]["layers"]
    gateway.stop()
    assert docker.containers_of(gateway) == []


def test_the_next_run_has_all_of_its_memory(nest):
    for _ in range(3):
        nest.run(LEAVE_GARBAGE)
        assert nest.result("len(b'x' * (90 << 20))") == 90 << 20
    nest.run("b'x' * (140 << 20)", "out_of_memory")
    assert nest.result("len(b'x' * (90 << 20))") == 90 << 20


@pytest.mark.parametrize(
    ("code", "status", "is_replaced"),
    [
        ("1 / 0", "error", False),
        ("import os\nos.kill(os.getpid(), 9)", "error", False),
        ("while True: pass", "timeout", False),
        ("b'x' * (140 << 20)", "out_of_memory", True),
    ],
)
def test_only_a_lack_of_memory_costs_the_container(nest, code, status, is_replaced):
    limits = {"timeout_ms": 150 if status == "timeout" else 20000}
    code = f"print({CONTAINER_ID}, flush=True)\n{code}"
    used = eventually(lambda: nest.run(code, status, limits=limits)["stdout"].strip())
    if is_replaced:
        eventually(lambda: used not in [each["Id"] for each in docker.containers_of(nest)])
    else:
        eventually(lambda: container_of_next_run(nest) == used)


def test_callers_side_by_side_get_their_own_answers(nest):
    def call(number):
        return nest.result("open(inputs['n'].path).read()", inputs={"n": {"text": str(number) * 3000}})

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(call, range(40))) == [str(number) * 3000 for number in range(40)]


def test_a_session_keeps_its_container_and_then_gives_it_back(nest):
    with Session(nest) as session:
        held = session.result(f"secret = 7\n{CONTAINER_ID}")
        assert held not in {container_of_next_run(nest) for _ in range(5)} and session.result("secret") == 7
    eventually(lambda: nest.result(f"assert 'secret' not in globals()\n{CONTAINER_ID}") == held)


@pytest.mark.parametrize(
    ("per_run", "kind"), [(False, "nested evaluators"), (True, "a container for each run")]
)
def test_doctor_examines_the_kind_that_would_serve(tmp_path, per_run, kind):
    gateway = Gateway(tmp_path, nesting(container_per_run=per_run))
    done = sluis("doctor", "--policy", gateway.policy, "--state", gateway.state, env=gateway.env)
    assert done.returncode == 0 and f"runs code in {kind}" in " ".join(done.stdout.split()), done.stdout


def test_a_key_with_its_own_limits_has_its_own_containers(start_gateway):
    keys = KEYS | {"guest": KEYS["guest"] | {"limits": {"scratch_mb": 7}}}
    gateway = start_gateway(nesting() | {"keys": keys})
    code = f"import shutil\n[{CONTAINER_ID}, shutil.disk_usage('/tmp').total >> 20]"
    own = gateway.result(code, key=GUEST_KEY)
    eventually(lambda: gateway.result(code, key=GUEST_KEY) == own)
    usual = [gateway.result(code) for _ in range(3)]
    assert own[1] == 7 and all(name != own[0] and size > 7 for name, size in usual)
    gateway.stop()
    assert docker.containers_of(gateway) == []


def test_a_template_that_dies_is_replaced(start_gateway):
    gateway = start_gateway(nesting())
    (container,) = docker.containers_of(gateway)
    os.kill(*host.children(container["State"]["Pid"]), signal.SIGKILL)
    eventually(lambda: container["Id"] not in [each["Id"] for each in docker.containers_of(gateway)])
    assert gateway.result("6 * 7") == 42


def test_where_a_container_cannot_nest_each_run_gets_its_own(start_gateway, tmp_path):
    def keep_proc_covered(request):
        return request.replace(b'"ReadonlyPaths"', b'"UnknownToThem"')

    with EngineRelay(tmp_path / "engine.sock", keep_proc_covered):
        gateway = start_gateway(nesting(), env={"DOCKER_HOST": f"unix://{tmp_path}/engine.sock"})
        assert container_of_next_run(gateway) != container_of_next_run(gateway)
        info = gateway.call("GET", "/v1/info").json
        gateway.stop()
    assert (
        "can't mount /proc" in info["container_per_run"]
        and "user_namespace" not in info["isolation"]["layers"]
    )
    assert gateway.log.read_text().count("each run gets a container of its own") == 1
