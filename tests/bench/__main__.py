"""Measures how many times faster Sluis is than a baseline, and how it scales. See docs/performance.md."""

import argparse
import os
import platform
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import pandas

from bench import jobs, runners, scale
from support.gateway import Gateway

CLIENT_COUNT = 4
RATE_SECONDS = 5
POLICY = {
    "sources": {"bench": {"type": "sqlite", "path": "bench.db", "tables": "*"}},
    "evaluator": {"allow_soft_limits": True},
}


def time_job(run, job):
    started = time.perf_counter()
    output = run(job)
    seconds = time.perf_counter() - started
    if output != job.expected_output:
        sys.exit(f"Expected {job.expected_output!r}, but got: {str(output)[:2000]}")
    return seconds


def median_latency(runner, make_job, count, pause_seconds=0.05):
    samples = []
    with runner() as run:
        for _ in range(count):
            time.sleep(pause_seconds)
            samples.append(time_job(run, make_job()))
    return median(samples)


def sustained_interval(runner, make_job):
    """The seconds from one answer to the next, while several clients call without a pause."""
    started = time.perf_counter()

    def keep_calling():
        answered = 0
        with runner() as run:
            while time.perf_counter() < started + RATE_SECONDS:
                time_job(run, make_job())
                answered += 1
        return answered

    with ThreadPoolExecutor(CLIENT_COUNT) as pool:
        clients = [pool.submit(keep_calling) for _ in range(CLIENT_COUNT)]
    return (time.perf_counter() - started) / sum(client.result() for client in clients)


def as_latency(seconds):
    return f"{seconds * 1000:.2f} ms"


def as_rate(seconds):
    return f"{1 / seconds:.1f} /s"


def make_figures(database_path):
    """Each figure's measure of a runner, its baseline, and how it is shown."""
    plain_pandas = partial(runners.plain_pandas, database_path)
    return {
        "trivial": (partial(median_latency, make_job=jobs.trivial, count=61), runners.bubblewrap, as_latency),
        "frame": (partial(median_latency, make_job=jobs.frame, count=31), runners.bubblewrap, as_latency),
        "trivial-rate": (partial(sustained_interval, make_job=jobs.trivial), runners.bubblewrap, as_rate),
        "frame-rate": (partial(sustained_interval, make_job=jobs.frame), runners.bubblewrap, as_rate),
        "rows": (partial(median_latency, make_job=jobs.rows, count=5), plain_pandas, as_latency),
    }


def choose(figures):
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="FIGURE", help=f"of {', '.join(figures)}; all by default")
    names = parser.parse_args().names
    if unknown := [name for name in names if name not in figures]:
        parser.error(f"no such figure: {unknown[0]}; there are {', '.join(figures)}")
    return names or figures


def print_machine():
    versions = f"Linux {platform.release()}, Python {platform.python_version()}, pandas {pandas.__version__}"
    print(f"{len(os.sched_getaffinity(0))} cores, load {os.getloadavg()[0]:.1f}, {versions}")


def print_table(figures, gateway):
    # The gateway says here if it has no cgroups, which changes the figures.
    print(gateway.log.read_text())
    print(f"{'Figure':<14}{'Sluis':>14}{'Baseline':>14}{'Ratio':>10}")
    for name, (measure, baseline, show) in figures.items():
        ours, theirs = measure(partial(runners.sluis, gateway)), measure(baseline)
        print(f"{name:<14}{show(ours):>14}{show(theirs):>14}{theirs / ours:>9.1f}x", flush=True)


def main():
    with TemporaryDirectory(prefix="sluis-bench-") as name:
        folder = Path(name)
        figures = make_figures(folder / "bench.db")
        names = choose([*figures, *scale.FIGURES])
        print_machine()
        if compared := {name: figures[name] for name in names if name in figures}:
            jobs.create_sales(folder / "bench.db")
            with Gateway(folder, POLICY) as gateway:
                print_table(compared, gateway)
    if scaled := [name for name in names if name in scale.FIGURES]:
        print()
        scale.print_table(scaled)


main()
