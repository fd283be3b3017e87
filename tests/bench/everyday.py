"""Whether the native backend's gain holds for pandas work in general."""

from functools import partial
from statistics import median

from bench import pandas_jobs, runners, timing
from bench.report import as_latency, attempt, print_row

MOST_SAMPLES, CALL_BUDGET_SECONDS = 15, 1
FIGURES = {
    "merge": pandas_jobs.merge,
    "pivot": pandas_jobs.pivot,
    "strings": pandas_jobs.strings,
    "dates": pandas_jobs.dates,
    "chart": pandas_jobs.chart,
    "sql": pandas_jobs.sql,
}
RUNNERS = (runners.sluis_native, runners.bubblewrap, partial(runners.no_sandbox, client_count=1))


def measure_medians(start_runner, job_makers, database):
    with start_runner(database) as runner:
        timing.warm_up(runner, job_makers)
        return [
            median(timing.latencies(runner, make_job, MOST_SAMPLES, CALL_BUDGET_SECONDS))
            for make_job in job_makers
        ]


def print_table(names, database):
    print_row("Job", "Sluis", "bubblewrap", "No sandbox", "Times faster", "Times slower")
    with attempt(", ".join(names)):
        columns = [measure_medians(each, [FIGURES[name] for name in names], database) for each in RUNNERS]
        for name, ours, wrapped, plain in zip(names, *columns, strict=True):
            latencies = map(as_latency, (ours, wrapped, plain))
            print_row(name, *latencies, f"{wrapped / ours:.1f}x", f"{ours / plain:.1f}x")
