"""Code that hangs, floods, forks or hoards gets its own status, keeps its output, and harms no other run."""

import json
import os

import pytest

from support import host
from support.gateway import ON_DOCKER, eventually
from support.plain import NAMED_SLEEPER, errno_of, plain_policy, soft_limits

COUNT_FORKS = """
    import os, time
    result = 0
    try:
        while result < 100:
            if os.fork() == 0:
                time.sleep(60)
            result += 1
    except OSError:
        pass
    """


def test_a_timeout_says_where_the_code_was_and_keeps_its_work(plain):
    code = "import time\nprint('begun')\nopen('partial.txt', 'w').close()\ntime.sleep(60)"
    run = plain.interrupted(code, line=4, limits={"timeout_ms": 1500})
    assert (run["stdout"], run["exit_code"]) == ("begun\n", None)
    assert "timeout_ms limit of 1500" in run["error"]["message"]
    assert [file["name"] for file in run["files"]] == ["partial.txt"]


@pytest.mark.parametrize(
    "resistance",
    [
        "signal.pthread_sigmask(signal.SIG_BLOCK, range(1, 32))\nwhile True: pass",
        "os.kill(os.getpid(), signal.SIGSTOP)",
        "os.closerange(0, 64)\ntime.sleep(60)",
        "signal.signal(signal.SIGXCPU, lambda *_: os._exit(0))\ntime.sleep(60)",
        "while True: os.write(1, b'x' * 65536)",
    ],
)
def test_the_deadline_holds_whatever_the_code_does(plain, resistance):
    run = plain.run(f"import os, signal, time\n{resistance}", "timeout", limits={"timeout_ms": 300})
    assert run["result"] is None and len(run["stdout"]) < 10100


def test_memory_past_the_limit_is_named(plain):
    code = "import time\nprint('loading')\nheld = b'x' * ({} << 20)\ntime.sleep({})"
    run = plain.run(code.format(200, 20), "out_of_memory", limits={"memory_mb": 64})
    assert run["stdout"] == "loading\n" and "memory_mb limit of 64" in run["error"]["message"]
    plain.run(code.format(30, 0.1), limits={"memory_mb": 64})


def test_a_worker_that_runs_out_of_memory_ends_the_run(plain):
    code = """
        import multiprocessing, time
        def hoard(_):
            held = b"x" * (200 << 20)
            time.sleep(20)
        multiprocessing.get_context("fork").Pool(1).map(hoard, [0])
        """
    plain.run(code, "out_of_memory", limits={"memory_mb": 64})


@pytest.mark.parametrize("ending", ["os._exit(137)", "os.kill(os.getpid(), 9)"])
def test_code_cannot_claim_to_be_out_of_memory(plain, ending):
    assert plain.run(f"import os\n{ending}", "error")["exit_code"] == 137


def test_the_bundle_does_not_count_as_memory(start_gateway, upstream):
    upstream.serve("/big", bytes(48 << 20), headers={"Content-Type": "application/octet-stream"})
    gateway = start_gateway(plain_policy(sources={"api": upstream.source({"big": {"path": "/big"}})}))
    code = "import os\nheld = b'x' * (8 << 20)\nos.path.getsize(inputs['x'].path)"
    inputs = {"x": {"source": "api", "endpoint": "big"}}
    assert gateway.result(code, inputs=inputs, limits={"memory_mb": 32}) == 48 << 20


def test_the_process_limit_is_exact(plain):
    assert plain.result(COUNT_FORKS) == 63


def test_orphans_are_reaped_so_they_do_not_use_up_the_limit(plain):
    code = "import os\nsum(os.system('true &') for _ in range(80))"
    assert plain.result(code) == 0


def test_a_key_has_its_own_limits(start_gateway):
    small = {"processes": 5, "scratch_mb": 2}
    keys = {"analyst": {"secret": {"env": "ANALYST_KEY"}, "sources": [], "limits": small}}
    gateway = start_gateway(plain_policy(keys=keys))
    assert gateway.result(COUNT_FORKS) == 4
    fill = "[open(folder + '/f', 'wb').write(bytes({})) for folder in ('/tmp', '/dev/shm', '/workspace')]"
    # In a container each folder has the limit to itself.
    assert errno_of(gateway, fill.format(3 << 20 if ON_DOCKER else 1 << 20)) == "ENOSPC"
    assert errno_of(gateway, fill.format(1 << 19)) is None


@pytest.mark.native
def test_the_kernel_holds_each_limit_that_is_not_soft(start_gateway):
    gateway = start_gateway(plain_policy({"pool": 0}, limits={"processes": 9}))
    held = gateway.send("POST", "/v1/runs", {"code": NAMED_SLEEPER, "limits": {"memory_mb": 100}})
    (job,) = eventually(lambda: host.named(gateway, "sleeper"))
    settings = {
        file.name: file.read_text().split()
        for tree in host.cgroup_trees(gateway)
        for cgroup in tree.glob("run-*")
        if str(job) in (cgroup / "cgroup.procs").read_text().split()
        for pattern in ("*.max", "memory.limit_in_bytes", "cpu.cfs_quota_us")
        for file in cgroup.glob(pattern)
    }
    held.close()
    assert not (os.environ.get("CI") and soft_limits(gateway))
    wanted = {
        # With room for the pages that were copied ahead.
        "memory_mb": (("memory.max", "memory.limit_in_bytes"), range(110 << 20, 111 << 20)),
        "processes": (("pids.max",), [10]),
        "cpus": (("cpu.max", "cpu.cfs_quota_us"), [100000]),
    }
    for limit, (files, values) in wanted.items():
        found = [int(settings[file][0]) in values for file in files if file in settings]
        assert found == ([] if limit in soft_limits(gateway) else [True]), limit


def test_long_output_keeps_both_ends_and_the_run_goes_on(plain):
    code = """
        import sys
        for out in (sys.stdout, sys.stderr):
            print("<" + "é" * 100000 + ">", file=out)
        "end"
        """
    run = plain.run(code, limits={"stdout_bytes": 101, "stderr_bytes": 0})
    assert run["stdout"] == f"<{'é' * 24}\n[... 199904 bytes left out ...]\n{'é' * 24}>\n"
    assert run["stderr"] == "\n[... 200003 bytes left out ...]\n"
    assert run["result"] == "end" and run["truncated"]["stdout"] and run["truncated"]["stderr"]


def test_a_result_past_its_limit_comes_whole_as_a_file(plain):
    assert plain.result("'x' * 98", limits={"result_bytes": 100}) == "x" * 98
    run = plain.run("open('result.json', 'w').write('mine')\n'x' * 99", limits={"result_bytes": 100})
    files = {file["name"]: plain.call("GET", file["url"]).body for file in run["files"]}
    assert (run["result"], run["truncated"]["result"]) == (None, True)
    assert run["result_preview"].startswith('"xxx') and "101 bytes" in run["result_preview"]
    assert json.loads(files["result.json"]) == "x" * 99 and files["result-2.json"] == b"mine"


def test_a_result_too_large_even_for_a_file_is_flagged(plain):
    run = plain.run("'x' * (2 << 20)", limits={"files_mb": 1})
    assert (run["result"], run["files"]) == (None, [])
    assert run["truncated"]["result"] and run["truncated"]["files"]


def test_files_past_the_limit_are_left_out_whole_and_flagged(plain):
    code = "for name, size in {}.items():\n    open(name, 'wb').truncate(size)"
    run = plain.run(code.format({"a": 1 << 19, "b": 1 << 40, "c": 1 << 19}), limits={"files_mb": 1})
    assert {file["name"]: file["bytes"] for file in run["files"]} == {"a": 1 << 19, "c": 1 << 19}
    assert run["truncated"]["files"]
    assert not plain.run(code.format({"a": 1 << 20}), limits={"files_mb": 1})["truncated"]["files"]


def test_the_number_of_files_is_bounded(plain):
    run = plain.run("for n in range(1200):\n    open(str(n), 'w').close()")
    assert len(run["files"]) == 1000 and run["truncated"]["files"]


def test_a_file_that_cannot_be_read_is_flagged(plain):
    run = plain.run("import os\nopen('shut', 'w').close()\nos.chmod('shut', 0)")
    assert run["files"] == [] and run["truncated"]["files"]
