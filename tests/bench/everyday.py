"""Whether the native backend's gain holds for pandas work in general."""

import time
from dataclasses import replace
from functools import partial
from statistics import median

from bench import pandas_jobs, runners, timing
from bench.report import as_latency, attempt, print_row

MOST_SAMPLES, CALL_BUDGET_SECONDS, WAIT_SECONDS = 15, 1, 0.3
FAULTS_BEFORE = "import resource; faults = resource.getrusage(0).ru_minflt"
FAULTS_SINCE = "print(resource.getrusage(0).ru_minflt - faults)"
FIGURES = {
    "merge": pandas_jobs.merge,
    "pivot": pandas_jobs.pivot,
    "strings": pandas_jobs.strings,
    "dates": pandas_jobs.dates,
    "chart": pandas_jobs.chart,
    "sql": pandas_jobs.sql,
    "windows": pandas_jobs.windows,
    "bins": pandas_jobs.bins,
    "matrices": pandas_jobs.matrices,
}
RUNNERS = (runners.sluis_native, runners.bubblewrap, partial(runners.no_sandbox, client_count=1))


def measure_medians(start_runner, job_makers, database):
    with start_runner(database) as runner:
        timing.warm_up(runner, job_makers)
        return [
            median(timing.latencies(runner, make_job, MOST_SAMPLES, CALL_BUDGET_SECONDS))
            for make_job in job_makers
        ]


def count_faults(job_makers, database):
    """The page faults of each job's own code: in an evaluator that has waited, and in one made just now."""

    def faults(runner, make_job):
        job = make_job()
        job.code = f"{FAULTS_BEFORE}\n{job.code}\n{FAULTS_SINCE}"
        with runner.connect() as run:
            time.sleep(runner.pause_seconds)
            return int(run(job).split()[-1])

    with runners.new_gateway(database, pool=1) as gateway, gateway:
        waited = runners.through_http(gateway)
        timing.warm_up(waited, job_makers)
        waited.pause_seconds, hurried = WAIT_SECONDS, replace(waited, pause_seconds=0)
        return [(faults(waited, make_job), faults(hurried, make_job)) for make_job in job_makers]


def print_table(names, database):
    print_row(
        "Job",
        "Sluis",
        "bubblewrap",
        "No sandbox",
        "Times faster",
        "Times slower",
        "Page faults",
        "With no wait",
    )
    with attempt(", ".join(names)):
        makers = [FIGURES[name] for name in names]
        columns = [
            *(measure_medians(each, makers, database) for each in RUNNERS),
            count_faults(makers, database),
        ]
        for name, ours, wrapped, plain, faults in zip(names, *columns, strict=True):
            latencies = map(as_latency, (ours, wrapped, plain))
            print_row(name, *latencies, f"{wrapped / ours:.1f}x", f"{ours / plain:.1f}x", *faults)
