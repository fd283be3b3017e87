"""The native backend as a service: its tail latency, what it holds while idle, and how soon it answers."""

import time
from contextlib import contextmanager
from functools import partial
from random import sample
from statistics import median

from bench import jobs, pandas_jobs, runners, timing, usage
from bench.report import Reading, as_latency, as_rate, print_readings
from support import host
from support.sessions import Session

TAIL_TARGET, TAIL_SAMPLES, RATE_SECONDS = 3, 600, 2
GATEWAY_TARGET_MB, EVALUATOR_TARGET_MB = 25, 15
SESSION_COUNT, SESSION_IDLE_SECONDS = 200, 3
START_TARGET_MS, START_COUNT = 1000, 3


def tail(make_job, database):
    with runners.sluis_native(database) as runner:
        timing.warm_up(runner, [make_job])
        half_rate = timing.sustained_rate(runner, make_job, RATE_SECONDS) / 2
        samples = timing.open_loop_latencies(runner, make_job, half_rate, TAIL_SAMPLES)
    middle, slow = median(samples), timing.p99(samples)
    detail = f"median {as_latency(middle)}, p99 {as_latency(slow)}, {len(samples)} at {as_rate(half_rate)}"
    return Reading(slow / middle, TAIL_TARGET, "x", detail)


@contextmanager
def idle_gateway(database):
    """Gives the pid of one that has served each kind of job, and so holds all that it keeps ready."""
    with runners.sluis_native(database) as runner:
        timing.warm_up(runner, [jobs.trivial, jobs.frame, pandas_jobs.sql, pandas_jobs.chart])
        yield runner.resident_pids()[0]


def gateway_memory(database):
    with idle_gateway(database) as pid:
        everything = usage.describe_pss(usage.with_descendants([pid]))
        return Reading(usage.rss_mb(pid), GATEWAY_TARGET_MB, " MB", f"PSS with all beneath it: {everything}")


def evaluator_memory(database):
    with idle_gateway(database) as gateway:
        supervisors = [pid for pid in host.descendants(gateway) if host.name_of(pid) == "sluis-superviso"]
        time.sleep(1)
        sizes = [usage.private_mb(usage.with_descendants([pid])) for pid in supervisors if host.is_alive(pid)]
    if not sizes:
        raise RuntimeError("no evaluator was waiting")
    detail = f"the largest of {len(sizes)}; the smallest has {min(sizes):.1f} MB"
    return Reading(max(sizes), EVALUATOR_TARGET_MB, " MB", detail)


def idle_sessions(database):
    with runners.new_gateway(database) as gateway, gateway:
        sessions = {number: Session(gateway) for number in sample(range(10**9), SESSION_COUNT)}
        for number, session in sessions.items():
            session.run(f"import pandas as pd\nmine = pd.Series([{number}])")
        # Refilling the pool isn't the sessions' doing.
        time.sleep(1)
        pids = usage.with_descendants([gateway.process.pid])
        cpu_before = usage.cpu_seconds(pids)
        time.sleep(SESSION_IDLE_SECONDS)
        cpu_ms, memory = (usage.cpu_seconds(pids) - cpu_before) * 1000, usage.describe_pss(pids)
        kept = sum(
            gateway.post_run("int(mine[0])", session_id=session.id).json.get("result") == number
            for number, session in sessions.items()
        )
    detail = f"PSS with the gateway: {memory}; {cpu_ms:.0f} ms of CPU in {SESSION_IDLE_SECONDS} s"
    return Reading(kept, SESSION_COUNT, "", detail, more_is_better=True)


def time_first_answer(database):
    with runners.new_gateway(database) as gateway:
        job, started = jobs.frame(), time.perf_counter()
        with gateway, runners.through_http(gateway).connect() as run:
            timing.time_job(run, job)
            return time.perf_counter() - started


def first_answer(database):
    samples = [time_first_answer(database) for _ in range(START_COUNT)]
    detail = f"the median of {', '.join(map(as_latency, samples))}"
    return Reading(round(median(samples) * 1000), START_TARGET_MS, " ms", detail)


FIGURES = {
    "trivial-p99": partial(tail, jobs.trivial),
    "frame-p99": partial(tail, jobs.frame),
    "idle-gateway": gateway_memory,
    "idle-evaluator": evaluator_memory,
    "idle-sessions": idle_sessions,
    "first-answer": first_answer,
}


def print_table(names, database):
    print_readings({name: partial(FIGURES[name], database) for name in names})
