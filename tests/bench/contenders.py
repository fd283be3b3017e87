"""The same two jobs through each way to run them, one contender at a time."""

import time
from statistics import median

from bench import docker_runners, jobs, runners, timing, usage
from bench.report import as_latency, as_rate, attempt, print_row

JOBS = {"trivial": jobs.trivial, "frame": jobs.frame}
MOST_SAMPLES, CALL_BUDGET_SECONDS, PAUSE_BUDGET_SECONDS, RATE_SECONDS = 100, 1.5, 5, 2
IDLE_SECONDS = 0.5
FIGURES = {
    "sluis-native": runners.sluis_native,
    "sluis-docker": docker_runners.sluis_nested,
    "sluis-docker-warm": docker_runners.sluis_warm,
    "sluis-docker-cold": docker_runners.sluis_cold,
    "docker-run": docker_runners.docker_run,
    "docker-exec": docker_runners.docker_exec,
    "bubblewrap": runners.bubblewrap,
    "llm-sandbox": docker_runners.llm_sandbox,
    "monty": runners.monty,
    "jupyter": runners.jupyter,
    "no-sandbox": runners.no_sandbox,
}


def print_rows(name, runner):
    chosen = list(JOBS) if runner.has_pandas else ["trivial"]
    timing.warm_up(runner, [JOBS[job] for job in chosen])
    count = max(timing.FEWEST_SAMPLES, min(MOST_SAMPLES, round(PAUSE_BUDGET_SECONDS / runner.pause_seconds)))
    # Before the rates, which empty every pool.
    samples = {job: timing.latencies(runner, JOBS[job], count, CALL_BUDGET_SECONDS) for job in chosen}
    time.sleep(max(runner.pause_seconds, IDLE_SECONDS))
    memory = usage.describe_pss(usage.with_descendants(runner.resident_pids()))
    for job, seconds in samples.items():
        rate = timing.sustained_rate(runner, JOBS[job], RATE_SECONDS)
        note = f"{len(seconds)} samples" + (", so p99 is the maximum" if len(seconds) < 100 else "")
        latencies = as_latency(median(seconds)), as_latency(timing.p99(seconds))
        print_row(name, job, *latencies, as_rate(rate), memory, note=note)
    return {job: median(seconds) for job, seconds in samples.items()}


def print_table(names, database):
    """Gives the median seconds by contender and job."""
    medians = {}
    print_row("Contender", "Job", "Median", "p99", "Rate", "Idle PSS")
    for name in names:
        with attempt(name), FIGURES[name](database) as runner:
            medians[name] = print_rows(name, runner)
    return medians


def medians_of(runs):
    """Takes what print_table gave in each run."""
    return {
        name: {job: median(run[name][job] for run in runs if name in run) for job in by_job}
        for name, by_job in max(runs, key=len).items()
    }
