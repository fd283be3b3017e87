"""The ways to load a runner. Every answer is checked, and making a job is never timed."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from queue import SimpleQueue

CLIENT_COUNT = 4
PAUSE_SECONDS = 0.05
WARM_UP_CALLS, SETTLE_SECONDS = 2, 2
FEWEST_SAMPLES = 5
OPEN_LOOP_CONNECTIONS = 16


class WrongAnswer(Exception):
    pass


def time_job(run, job):
    started = time.perf_counter()
    output = run(job)
    seconds = time.perf_counter() - started
    if output != job.expected_output:
        raise WrongAnswer(f"expected {job.expected_output!r}, but got: {str(output)[-2000:]}")
    return seconds


def in_parallel(client, count):
    with ThreadPoolExecutor(count) as pool:
        clients = [pool.submit(client) for _ in range(count)]
    return [each.result() for each in clients]


def warm_up(runner, job_makers):
    """Fills caches, and leaves time for whatever the first calls start in the background."""
    with runner.connect() as run:
        for make_job in job_makers:
            for _ in range(WARM_UP_CALLS):
                time_job(run, make_job())
    time.sleep(SETTLE_SECONDS)


def latencies(runner, make_job, count, budget_seconds=math.inf):
    """One call at a time, each after a pause. It ends early once the calls have used up the budget."""
    samples = []
    with runner.connect() as run:
        while len(samples) < count and (len(samples) < FEWEST_SAMPLES or sum(samples) < budget_seconds):
            job = make_job()
            time.sleep(runner.pause_seconds)
            samples.append(time_job(run, job))
    return samples


def sustained_rate(runner, make_job, seconds):
    """Answers a second, while several clients call without a pause."""

    def keep_calling():
        with runner.connect() as run:
            # Uncounted, since a full pool answers it with work that was done before the clock started.
            time_job(run, make_job())
            started, answered = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - started) < seconds:
                time_job(run, make_job())
                answered += 1
        return answered / elapsed

    return sum(in_parallel(keep_calling, CLIENT_COUNT))


def open_loop_latencies(runner, make_job, per_second, count):
    """Calls at even intervals. Each is timed from when it was due, so a stall counts for all it delays."""
    jobs, schedule = [make_job() for _ in range(count)], SimpleQueue()
    first_due = time.perf_counter() + 1
    for index, job in enumerate(jobs):
        schedule.put((first_due + index / per_second, job))
    for _ in range(OPEN_LOOP_CONNECTIONS):
        schedule.put(None)

    def call_when_due():
        samples = []
        with runner.connect() as run:
            for due, job in iter(schedule.get, None):
                time.sleep(max(0, due - time.perf_counter()))
                time_job(run, job)
                samples.append(time.perf_counter() - due)
        return samples

    return [sample for samples in in_parallel(call_when_due, OPEN_LOOP_CONNECTIONS) for sample in samples]


def p99(samples):
    """By nearest rank, so of fewer than 100 samples it is the maximum."""
    return sorted(samples)[math.ceil(len(samples) * 99 / 100) - 1]
