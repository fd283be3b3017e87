"""Sessions in the evaluator: what a run leaves for the next, and what it doesn't."""

import pytest

from support import host
from support.gateway import eventually
from support.plain import plain_policy
from support.sessions import Session

NAME_ITSELF = "import ctypes; ctypes.CDLL(None).prctl(15, b'kept')"


@pytest.fixture
def kept(plain):
    with Session(plain) as session:
        yield session


def names(run):
    return [file["name"] for file in run["files"]]


def test_variables_outlive_errors_and_exits(kept):
    first = kept.run("import sys\ndef divide(n):\n    return total / n\ntotal = 6; print('one')")
    assert (first["session_id"], first["variables_lost"], first["stdout"]) == (kept.id, False, "one\n")
    error = kept.run("total += 2\ndivide(0)", "error")["error"]
    assert (
        error["line"] == 2
        and "return total / n" in error["traceback"]
        and "lost" not in (error["hint"] or "")
    )
    assert kept.run("sys.exit(3)", "error")["exit_code"] == 3
    kept.run("1 +", "error")
    last = kept.run("divide(2)")
    assert (last["result"], last["variables_lost"], last["stdout"]) == (4, False, "")


def test_result_counts_only_in_the_run_that_set_it(kept):
    codes = [
        "result = 1",
        "x = 2",
        "result = 1",
        "if x == 3:\n    result = 1",
        "y = result + 1",
        "y",
        "result += 0",
    ]
    assert [kept.result(code) for code in codes] == [1, None, 1, None, None, 2, 1]


@pytest.mark.parametrize("keep", ["variables", "files"])
def test_inputs_are_kept_replaced_and_read_only(plain, keep):
    with Session(plain, keep) as session:
        session.run("None", inputs={"a": {"json": 1}, "b": {"text": "two"}})
        code = "import os\n[sorted(os.listdir('/input')), inputs['a'].text(), inputs['b'].text()]"
        run = session.run(code, inputs={"a": {"text": "new"}})
        assert run["result"] == [["a.txt", "b.txt"], "new", "two"] and list(run["inputs"]) == ["a"]
        session.run("open(inputs['a'].path, 'a')", "error")
        assert session.result("'os' in globals()") == (keep == "variables")


@pytest.mark.parametrize("keep", ["variables", "files"])
def test_the_workspace_follows_both_sides_and_a_run_returns_what_it_changed(plain, keep):
    with Session(plain, keep) as session:
        for name, content in (
            ("in/a.bin", b"\0\xff"),
            ("empty", b""),
            ("helper.py", b"N = 7"),
            ("gone", b"x"),
        ):
            assert session.file("PUT", name, content).status == 204
        code = "import helper, os\nos.remove('gone')\nlog = open('log é', 'w'); log.write('kept')\nhelper.N"
        run = session.run(code)
        assert (run["result"], names(run), run["workspace_saved"]) == (7, ["log é"], True)
        assert session.file("GET", "log é").body == plain.call("GET", run["files"][0]["url"]).body == b"kept"

        assert session.file("DELETE", "empty").status == 204
        session.file("PUT", "log é", b"replaced")
        code = """
            import mmap, os
            with open('in/a.bin', 'r+b') as file, mmap.mmap(file.fileno(), 0) as view:
                view[0] = view[1]
            [sorted(os.listdir()), open('log é').read()]
            """
        run = session.run(code)
        assert (run["result"], names(run)) == ([["helper.py", "in", "log é"], "replaced"], ["in/a.bin"])
        assert session.names() == ["helper.py", "in/a.bin", "log é"]
        assert session.file("GET", "in/a.bin").body == b"\xff\xff"


def test_after_runs_that_change_nothing_every_change_is_still_saved(kept):
    def saved_by(code):
        """The files that the code changed, and what the store then has."""
        assert names(kept.run("None")) == []
        changed = names(kept.run(code))
        return changed, {name: kept.file("GET", name).body for name in kept.names()}

    kept.run(
        "import mmap, os\nfile = open('a', 'w+b', 0); file.write(b'one'); view = mmap.mmap(file.fileno(), 0)"
    )
    assert saved_by("view[0]") == ([], {"a": b"one"})
    assert saved_by("view[:] = b'two'") == (["a"], {"a": b"two"})
    assert saved_by("os.rename('a', 'b')") == (["b"], {"b": b"two"})
    assert saved_by("open('c', 'w').close()") == (["c"], {"b": b"two", "c": b""})
    assert saved_by("os.remove('c')") == ([], {"b": b"two"})
    # The workspace is then as the evaluator last sent it, but not as the store has it.
    kept.file("PUT", "b", b"uploaded")
    assert names(kept.run("open('b', 'w').write('two')")) == ["b"] and kept.file("GET", "b").body == b"two"
    assert saved_by("os.remove('b')") == ([], {})


def test_an_idle_session_is_weighed_again_when_its_own_memory_replaces_that_of_files(start_gateway):
    session = Session(start_gateway(plain_policy(limits={"idle_sessions_mb": 40})))
    session.run("""
        import mmap, sys
        with open(sys.executable, "rb") as file:
            views = [mmap.mmap(file.fileno(), 2 << 20, prot=mmap.PROT_READ) for _ in range(40)]
        sum(view[at] for view in views for at in range(0, 2 << 20, 4096))
        """)
    swap = """
        del views
        own = mmap.mmap(-1, 80 << 20, mmap.MAP_PRIVATE)
        own.madvise(mmap.MADV_HUGEPAGE)
        for at in range(0, len(own), 4096):
            own[at] = 1
        """
    assert not session.run(swap)["variables_lost"] and session.run("None")["variables_lost"]


def test_a_timeout_interrupts_and_only_then_kills(kept):
    brief = {"limits": {"timeout_ms": 2000}}
    run = kept.run("n = 1\nopen('so-far', 'w').close()\nwhile True: pass", "timeout", **brief)
    assert (run["error"]["line"], names(run)) == (3, ["so-far"])
    assert kept.result("n", inputs={"x": {"json": 5}}) == 1
    stubborn = "import signal\nsignal.signal(signal.SIGXCPU, signal.SIG_IGN)\nwhile True: pass"
    assert "variables are lost" in kept.run(stubborn, "timeout", **brief)["error"]["hint"]
    run = kept.run("import os\n['n' in globals(), os.listdir(), inputs['x'].json()]")
    assert (run["result"], run["variables_lost"], run["inputs_lost"]) == ([False, ["so-far"], 5], True, False)
    assert not kept.run("None")["variables_lost"]


def test_memory_can_be_raised_and_running_out_loses_only_the_variables(kept):
    kept.run("open('f', 'w').close()", limits={"memory_mb": 40})
    kept.run("held = bytearray(b'x') * (60 << 20)", limits={"memory_mb": 100})
    run = kept.run("more = bytearray(b'x') * (60 << 20)", "out_of_memory", limits={"memory_mb": 40})
    assert "100 MB" in run["error"]["message"]
    assert kept.run("None")["variables_lost"] and kept.names() == ["f"]


def test_a_caller_who_hangs_up_interrupts_the_run(plain, kept):
    code = f"n = 4\n{NAME_ITSELF}\nwhile True: pass"
    connection = plain.send("POST", "/v1/runs", {"code": code, "session_id": kept.id})
    eventually(lambda: host.named(plain, "kept"))
    assert plain.post_run("1", session_id=kept.id).json["code"] == "session_busy"
    assert kept.file("PUT", "a", b"").status == 409 and kept.names() == []
    connection.close()
    reply = eventually(lambda: (reply := plain.post_run("n", session_id=kept.id)).status != 409 and reply)
    assert reply.json["result"] == 4
    kept.close()
    eventually(lambda: not host.named(plain, "kept"))


def test_closing_cancels_a_run(plain, kept):
    connection = plain.send(
        "POST", "/v1/runs", {"code": f"{NAME_ITSELF}\nwhile True: pass", "session_id": kept.id}
    )
    eventually(lambda: host.named(plain, "kept"))
    assert kept.close().status == 204
    assert connection.getresponse().status == 404
    connection.close()
    eventually(lambda: not host.named(plain, "kept"))


def test_between_runs_the_job_is_stopped_and_its_children_are_gone(plain, kept):
    kept.run(f"""
        {NAME_ITSELF}
        import os, threading
        def spin():
            while True: pass
        for _ in range(3):
            if os.fork() == 0:
                os.setsid(); os.fork(); spin()
        thread = threading.Thread(target=spin); thread.start()
        """)
    (job,) = eventually(lambda: len(jobs := host.named(plain, "kept")) == 1 and jobs)
    assert host.status_of(job)["State"][0] == "T"
    assert kept.result(
        "[thread.is_alive(), [p for p in os.listdir('/proc') if p.isdigit()] == ['1', str(os.getpid())]]"
    ) == [True, True]
    kept.close()
    eventually(lambda: not host.is_alive(job))


def test_a_job_that_wakes_itself_is_killed(plain, kept):
    kept.run(f"""
        {NAME_ITSELF}
        import signal, struct
        libc, timer = ctypes.CDLL(None), ctypes.c_void_p()
        assert libc.timer_create(1, struct.pack("qii48x", 0, signal.SIGCONT, 0), ctypes.byref(timer)) == 0
        assert libc.timer_settime(timer, 0, struct.pack("4q", 0, 10**8, 0, 10**8), None) == 0
        """)
    eventually(lambda: not host.named(plain, "kept"))
    run = eventually(
        lambda: (reply := plain.post_run("1", session_id=kept.id)).json.get("status") == "ok" and reply.json
    )
    assert run["variables_lost"]


def test_an_upload_follows_no_link_that_the_job_left(kept):
    kept.run("import os; os.mkdir('/tmp/d'); os.symlink('/tmp/d', 'folder'); os.symlink('/tmp/d/f', 'file')")
    for name in ("folder/a", "file"):
        kept.file("PUT", name, b"up")
    assert kept.result("[os.listdir('/tmp/d'), open('folder/a').read(), open('file').read()]") == [
        [],
        "up",
        "up",
    ]


def test_a_workspace_past_its_quota_is_not_saved_until_it_fits(start_gateway):
    session = Session(start_gateway(plain_policy(limits={"workspace_mb": 1})))
    assert session.file("PUT", "first", b"x" * 600_000).status == 204
    assert session.file("PUT", "second", b"x" * 600_000).status == 413
    run = session.run("import os; open('a', 'w').write('x' * 600_000); open('z', 'w').close()", "error")
    assert (run["error"]["type"], run["workspace_saved"]) == ("WorkspaceNotSaved", False)
    assert session.names() == ["first"] and not session.run("None", "error")["workspace_saved"]
    session.run("open('first', 'r+').write('spoilt')", "error")
    session.file("PUT", "first", b"x" * 600_000)
    assert session.run("print(open('first').read(6))", "error")["stdout"] == "xxxxxx\n"
    assert (
        "backslash"
        in session.run("os.rename('a', 'a\\\\b'); os.remove('first')", "error")["error"]["message"]
    )
    run = session.run("os.rename('a\\\\b', 'a')", limits={"files_mb": 0})
    assert run["truncated"]["files"] and session.names() == ["a", "z"]


def test_what_a_run_leaves_open_is_settled(kept):
    kept.run("""
        import csv, io, multiprocessing, signal, subprocess, time
        writer = csv.writer(open('a.csv', 'w')); writer.writerow([1, 2])
        detached = io.TextIOWrapper(io.BytesIO()); detached.detach()
        child, pool = subprocess.Popen(['sleep', '9']), multiprocessing.Pool(1)
        process = multiprocessing.Process(target=time.sleep, args=[9]); process.start()
        signal.alarm(99); None
        """)
    assert kept.file("GET", "a.csv").body == b"1,2\r\n"
    assert kept.result("[child.wait(), process.exitcode, signal.alarm(0)]") == [-9, -9, 0]
    assert kept.run("pool.map(abs, [1])", "error")["error"]["message"] == "Pool not running"


def test_joblib_works_in_each_run(kept):
    code = "import joblib\njoblib.Parallel(n_jobs=2)(joblib.delayed(abs)(n) for n in (-1, 2))"
    assert [(run["result"], run["stderr"]) for run in map(kept.run, [code] * 2)] == [([1, 2], "")] * 2


def test_an_upload_gets_past_folders_that_the_job_left(kept):
    kept.run("import os; os.makedirs('a/b/c'); os.mkdir('closed', 0o555); os.chmod('a', 0o555)")
    for name in ("a", "closed/f"):
        kept.file("PUT", name, b"up")
    assert kept.result("[open('a').read(), open('closed/f').read(), os.name]") == ["up", "up", "posix"]


def test_a_figure_comes_back_once_and_is_not_saved(kept):
    assert names(kept.run("import matplotlib.pyplot as plt\nplt.plot([1, 2]); None")) == ["figure-1.png"]
    assert names(kept.run("None")) == kept.names() == []
