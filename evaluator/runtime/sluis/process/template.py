"""The warm interpreter from which every evaluator is forked. It never sees a job's code or data."""

import argparse
import atexit
import ctypes
import gc
import importlib
import json
import os
import platform
import sys
from collections.abc import Iterator
from typing import NoReturn

from sluis.base import files, layout
from sluis.base.channel import HEADER, START, Channel
from sluis.libraries import fonts
from sluis.process import environment, packages, pages, rehearsal
from sluis.process.job import Job

_MAX_INFO_BYTES = 60000
_THREAD_EXIT_SECONDS = 1
# A connection has threads, so each job opens its own.
_DUCKDB_MODULES = ["duckdb", "pyarrow.compute", "sluis.languages.duckdb"]
_SEED_DIGITS = 32


def main() -> NoReturn:
    options = parse_arguments(sys.argv[1:])
    preloaded = prepare(options)
    is_usual = not (options.light or options.charts or options.duckdb)
    info = describe(preloaded, packages.installed() if is_usual else {})
    if preloaded and not options.one_run and not options.light:
        fonts.start_building_cache()
    serve(options, hello=info)


def serve(options: argparse.Namespace, hello: bytes, greeting: bytes = b"") -> NoReturn:
    """The template says `hello` once, and each job says `greeting` when it is ready."""
    job = Job(Channel(layout.CHANNEL_FD))
    forking = ctypes.PyDLL(layout.FORK_LIBRARY)
    if not options.one_run:
        gc.unfreeze()
        gc.collect()
    # A collection in a job would otherwise write to, and so copy, every page that holds an object.
    gc.freeze()
    if not options.one_run:
        forking.sluis_fill_holes()
        pages.learn(lambda: _as_a_job_would(job))
    if forking.sluis_serve(hello) != 0:
        sys.exit("sluis: the template could not start its fork server")
    job.serve(greeting)


def _as_a_job_would(job: Job) -> Iterator[None]:
    """Only for a throwaway fork, which this cuts off from its descriptors and its exit handlers."""
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 1)
    os.dup2(_answering(HEADER.pack(START, 1 + _SEED_DIGITS) + b"\0" + b"1" * _SEED_DIGITS), layout.CHANNEL_FD)
    atexit._clear()
    read = files.read
    samples = {layout.SCRIPT: rehearsal.SHORT_SCRIPT, layout.MANIFEST: b'{"inputs":{},"limits":{"cpus":1}}'}
    vars(files)["read"] = lambda path: read(os.devnull) + samples.get(path, b"")
    job.rehearse()

    yield from rehearsal.stages()


def _answering(data: bytes) -> int:
    """A descriptor that gives `data`, and takes a little in return."""
    reader, writer = os.pipe()
    os.write(writer, data)
    return os.open(f"/proc/self/fd/{reader}", os.O_RDWR)


def parse_arguments(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="sluis.process.template", description=__doc__)
    parser.add_argument("--one-run", action="store_true", help="skip what pays off only over many jobs")
    parser.add_argument("--nest", action="store_true", help="in a container, fork an evaluator for each job")
    parser.add_argument("--light", action="store_true", help="for jobs that import only the standard library")
    parser.add_argument("--charts", action="store_true", help="for jobs that draw")
    parser.add_argument("--duckdb", action="store_true", help="for the language duckdb")
    parser.add_argument("--preload", action="append", default=[], metavar="MODULE")
    parser.add_argument("--preload-if-installed", action="append", default=[], metavar="MODULE")
    return parser.parse_args(arguments)


def prepare(options: argparse.Namespace) -> list[str]:
    """Loads all that jobs share, and returns the names of the preloaded modules."""
    # `python -m` put the working directory first. Each job puts its own there.
    if sys.path[0] == os.getcwd():
        del sys.path[0]
    environment.prepare_interpreter()
    own = ["matplotlib.pyplot"] * options.charts + _DUCKDB_MODULES * options.duckdb
    preloaded = _preload(options.preload, options.preload_if_installed + own)
    _wait_for_threads()
    if not options.one_run:
        list(rehearsal.stages())
    # Only now, since the limit comes with a job, and libraries count processors while they load.
    environment.follow_cpu_limit()
    sys.stdout.flush()
    return preloaded


def describe(preloaded: list[str], versions: dict[str, str]) -> bytes:
    """What /v1/info reports. A list of packages that is too long says how many it leaves out."""
    listed = dict(versions)
    info: dict[str, object] = {
        "python": platform.python_version(),
        "preloaded": preloaded,
        "packages": listed,
    }
    while len(encoded := json.dumps(info).encode()) > _MAX_INFO_BYTES and listed:
        listed.popitem()
        info["packages_omitted"] = len(versions) - len(listed)
    return encoded


def _preload(required: list[str], optional: list[str]) -> list[str]:
    # pandas loads pyarrow if it can, whose allocator would start a thread; and threads don't survive a fork.
    os.environ["JE_ARROW_MALLOC_CONF"] = "background_thread:false"
    # matplotlib wants a folder that it can write, and the template has no home.
    if not os.access(os.path.expanduser("~"), os.W_OK):
        os.environ["MPLCONFIGDIR"] = os.path.join(layout.CACHE, "matplotlib")
    preloaded = [name for name in dict.fromkeys(required + optional) if _load(name, name in required)]
    os.environ.pop("MPLCONFIGDIR", None)
    return preloaded


def _load(name: str, required: bool) -> bool:
    try:
        importlib.import_module(name)
    except Exception as error:
        is_absent = isinstance(error, ModuleNotFoundError) and f"{name}.".startswith(f"{error.name}.")
        if is_absent and not required:
            return False
        sys.exit(f"sluis: {sys.executable} cannot preload {name}: {type(error).__name__}: {error}")
    return True


def _wait_for_threads() -> None:
    """An import may leave a cancelled timer that hasn't ended yet, and a process with threads can't serve."""
    # The runtime doesn't import it, since its fork handler would add a quarter to a light fork's page faults.
    if not (threading := sys.modules.get("threading")):
        return
    for thread in threading.enumerate():
        if thread is not threading.current_thread():
            thread.join(_THREAD_EXIT_SECONDS)
            if thread.is_alive():
                # Not sys.exit, which would wait for it.
                print(f"a preloaded module started the thread {thread.name}", file=sys.stderr, flush=True)
                os._exit(1)


if __name__ == "__main__":
    main()
