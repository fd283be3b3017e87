"""How many times faster Sluis is than a baseline, and how many it should be."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import NamedTuple

from bench import docker_runners, jobs, runners, timing
from bench.report import as_latency, as_rate, attempt, print_ratio, print_row

RATE_SECONDS = 4


def median_latency(count, runner, make_job):
    """Gives a speed, and the measure as it is shown."""
    seconds = median(timing.latencies(runner, make_job, count, budget_seconds=2))
    return 1 / seconds, as_latency(seconds)


def rate(runner, make_job):
    per_second = timing.sustained_rate(runner, make_job, RATE_SECONDS)
    return per_second, as_rate(per_second)


class Figure(NamedTuple):
    make_job: Callable
    measure: Callable
    baseline: Callable
    least_ratio: float
    ours: Callable = runners.sluis_native


round_trip, one_warm_process = partial(median_latency, 61), partial(runners.no_sandbox, client_count=1)
FIGURES = {
    "trivial": Figure(jobs.trivial, round_trip, runners.bubblewrap, 12),
    "frame": Figure(jobs.frame, round_trip, runners.bubblewrap, 80),
    "frame-bare": Figure(jobs.frame, round_trip, one_warm_process, 0.5),
    "session": Figure(jobs.trivial, round_trip, runners.sluis_native, 0.8, runners.sluis_session),
    "trivial-rate": Figure(jobs.trivial, rate, runners.bubblewrap, 3),
    "frame-rate": Figure(jobs.frame, rate, runners.bubblewrap, 25),
    "frame-rate-docker": Figure(jobs.frame, rate, runners.bubblewrap, 10, docker_runners.sluis_nested),
    "frame-rate-compose": Figure(jobs.frame, rate, runners.bubblewrap, 10, docker_runners.sluis_compose),
    "rows": Figure(jobs.rows, partial(median_latency, 3), one_warm_process, 2.5),
}


def measure_all(figures, database):
    """Each runner starts once, and measures each of its jobs once in each way."""
    work = defaultdict(dict)
    for figure in figures:
        for start_runner in (figure.ours, figure.baseline):
            work[start_runner][figure.make_job, figure.measure] = None
    measured = {}
    for start_runner, tasks in work.items():
        with attempt(getattr(start_runner, "func", start_runner).__name__), start_runner(database) as runner:
            timing.warm_up(runner, dict.fromkeys(make_job for make_job, _ in tasks))
            for make_job, measure in tasks:
                measured[start_runner, make_job, measure] = measure(runner, make_job)
    return measured


def print_table(names, database):
    print_row("Figure", "Sluis", "Baseline", "Ratio", "Target")
    measured = measure_all([FIGURES[name] for name in names], database)
    for name in names:
        figure = FIGURES[name]
        ours, theirs = (
            measured.get((each, figure.make_job, figure.measure)) for each in (figure.ours, figure.baseline)
        )
        if ours and theirs:
            print_ratio(name, ours[1], theirs[1], ours[0] / theirs[0], figure.least_ratio)
