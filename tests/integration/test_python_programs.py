"""Ordinary programs run in the evaluator as they would under `python script.py`."""

import pytest

# Each program, and all that it prints.
STANDARD_LIBRARY = {
    "script_identity": (
        """
        import os, sys
        print(__name__, sys.argv == [__file__], __spec__, os.getcwd(), os.getuid(), sys.stdout.encoding)
        """,
        "__main__ True None /workspace 1000 utf-8",
    ),
    "own_source": (
        """
        import inspect
        def twice(n): return 2 * n
        print(inspect.getsource(twice).strip())
        """,
        "def twice(n): return 2 * n",
    ),
    "pickled_dataclass": (
        """
        from __future__ import annotations
        import dataclasses, pickle, typing
        @dataclasses.dataclass
        class Node:
            below: Node | None
        print(pickle.loads(pickle.dumps(Node(Node(None)))), typing.get_type_hints(Node)["below"])
        """,
        "Node(below=Node(below=None)) __main__.Node | None",
    ),
    "docstring_and_doctest": (
        """
        '''
        >>> 1 + 1
        2
        '''
        import doctest
        print(tuple(doctest.testmod()))
        """,
        "(0, 1)",
    ),
    "argparse": ("import argparse\nprint(argparse.ArgumentParser().parse_args())", "Namespace()"),
    "module_that_it_wrote": (
        """
        import pathlib
        pathlib.Path("prices.py").write_text("VAT = 21")
        import prices
        print(prices.VAT)
        """,
        "21",
    ),
    "asyncio": (
        """
        import asyncio
        async def main():
            child = await asyncio.create_subprocess_shell("echo 3", stdout=asyncio.subprocess.PIPE)
            output, _ = await child.communicate()
            return await asyncio.gather(asyncio.sleep(0, 1), asyncio.to_thread(int, output))
        print(asyncio.run(main()))
        """,
        "[1, 3]",
    ),
    "executors": (
        """
        from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
        if __name__ == "__main__":
            for kind in (ProcessPoolExecutor, ThreadPoolExecutor):
                print(sum(kind().map(abs, [-1, -2])))
        """,
        "3\n3",
    ),
    "shared_between_processes": (
        """
        import multiprocessing as mp
        from multiprocessing.shared_memory import SharedMemory
        def work(names, counter, block):
            names["a"], counter.value, block.buf[0] = 1, 2, 3
        if __name__ == "__main__":
            with mp.Manager() as manager:
                names, counter, block = manager.dict(), mp.Value("i"), SharedMemory(create=True, size=1)
                worker = mp.Process(target=work, args=(names, counter, block))
                worker.start(); worker.join()
                print(dict(names), counter.value, block.buf[0])
                block.unlink()
        """,
        "{'a': 1} 2 3",
    ),
    "process_that_is_not_joined": (
        "import multiprocessing as mp\nmp.get_context('fork').Process(target=print, args=['late']).start()",
        "late",
    ),
    "subprocess": (
        """
        import subprocess, sys
        print(subprocess.run([sys.executable, "-c", "raise SystemExit(5)"]).returncode)
        subprocess.run("printf 'b\\\\na\\\\n' | sort | head -1", shell=True)
        """,
        "5\na",
    ),
    "alarm": (
        """
        import signal, time
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.01)
            time.sleep(20)
        except KeyboardInterrupt:
            print("rang")
        """,
        "rang",
    ),
    "sqlite": (
        """
        import sqlite3
        db = sqlite3.connect("/tmp/notes.db")
        db.executescript("PRAGMA journal_mode=WAL; CREATE TABLE t(n); INSERT INTO t VALUES (1), (2)")
        print(db.execute("SELECT sum(n) FROM t").fetchone())
        """,
        "(3,)",
    ),
    "time_zones": (
        """
        import datetime, time, zoneinfo
        india = zoneinfo.ZoneInfo("Asia/Kolkata")
        print(datetime.datetime(2025, 1, 15, tzinfo=india).utcoffset(), time.tzname[0])
        """,
        "5:30:00 UTC",
    ),
    "archives_and_temporary_files": (
        """
        import pathlib, shutil, tempfile
        with tempfile.TemporaryDirectory() as folder:
            pathlib.Path(folder, "a").write_text("kept")
            shutil.unpack_archive(shutil.make_archive("/tmp/all", "xztar", folder), pathlib.Path.home())
        print((pathlib.Path.home() / "a").read_text())
        """,
        "kept",
    ),
    "who_and_where": (
        """
        import getpass, hashlib, mimetypes, platform, uuid
        print(getpass.getuser(), platform.system(), uuid.uuid1().version, hashlib.sha256().hexdigest()[:4])
        print(mimetypes.guess_type("a.csv")[0])
        """,
        "sluis Linux 1 e3b0\ntext/csv",
    ),
    "logging": (
        "import logging, sys\nlogging.basicConfig(stream=sys.stdout, level='INFO')\nlogging.info('ready')",
        "INFO:root:ready",
    ),
    "empty_stdin": ("import sys\nprint(repr(sys.stdin.read()), sys.stdin.isatty())", "'' False"),
    "bare_exit": ("print('done')\nexit()\nprint('not reached')", "done"),
}

SCIENTIFIC = {
    "numpy": (
        """
        import numpy as np
        np.save("/tmp/m.npy", np.eye(200) * 2)
        print(np.linalg.solve(np.load("/tmp/m.npy", mmap_mode="r"), np.ones(200)).sum())
        """,
        "100.0",
    ),
    "pandas": (
        """
        import pandas as pd
        days = pd.date_range("2025-03-29", periods=4, tz="Europe/Amsterdam")
        frame = pd.DataFrame({"n": [1, 2, 3, 4]}, index=days)
        print(frame.query("n > 1").resample("MS").n.sum().tolist())
        """,
        "[5, 4]",
    ),
    "scipy": (
        """
        from scipy import optimize, stats
        print(round(optimize.brentq(lambda x: x * x - 2, 0, 2), 4), stats.norm.cdf(0))
        """,
        "1.4142 0.5",
    ),
    "scikit_learn": (
        """
        from sklearn.datasets import load_iris
        from sklearn.ensemble import RandomForestClassifier
        from sklearn.model_selection import cross_val_score
        forest = RandomForestClassifier(5, n_jobs=-1, random_state=0)
        print(cross_val_score(forest, *load_iris(return_X_y=True), cv=2, n_jobs=2).min() > 0.8)
        """,
        "True",
    ),
}
PROGRAMS = STANDARD_LIBRARY | SCIENTIFIC


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(gateway, name):
    code, output = PROGRAMS[name]
    run = gateway.run(code)
    assert (run["stdout"], run["stderr"]) == (output + "\n", "")


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_workers_have_the_inputs_and_the_scripts_classes(gateway, method):
    code = f"""
        import collections, multiprocessing
        Scaled = collections.namedtuple("Scaled", "value")
        FACTOR = inputs["factor"].json()
        def scale(n):
            return Scaled(n * FACTOR)
        if __name__ == "__main__":
            with multiprocessing.get_context({method!r}).Pool() as pool:
                result = [each.value for each in pool.map(scale, [1, 2])]
        """
    run = gateway.run(code, inputs={"factor": {"json": 3}})
    assert (run["result"], run["stderr"]) == ([3, 6], "")


def test_joblib_workers_have_the_inputs(gateway):
    code = """
        from joblib import Parallel, delayed
        Parallel(2)(delayed(lambda n: n * inputs["factor"].json())(n) for n in (1, 2))
        """
    assert gateway.result(code, inputs={"factor": {"json": 3}}) == [3, 6]


def test_preloaded_libraries_behave_as_if_just_imported(start_gateway):
    gateway = start_gateway({"evaluator": {"preload": ["multiprocessing.pool", "matplotlib.pyplot"]}})
    code = """
        import multiprocessing, matplotlib.pyplot as plt
        class Mark: pass
        def mark(): return Mark()
        if __name__ == "__main__":
            with multiprocessing.get_context("fork").Pool() as pool:
                result = isinstance(pool.apply(mark), Mark)
            plt.plot([1, 2]); plt.show()
        """
    run = gateway.run(code)
    assert (run["result"], run["stderr"], [f["name"] for f in run["files"]]) == (True, "", ["figure-1.png"])


def test_runs_share_no_random_state(gateway):
    code = """
        import os, random, tempfile, numpy as np
        [random.random(), np.random.rand(), np.random.default_rng().random(), tempfile.mkdtemp()]
        """
    draws = [draw for _ in range(5) for draw in gateway.result(code)]
    assert len(set(draws)) == 20
