"""How many times faster the native backend is than a baseline, and how many it should be."""

from functools import partial
from statistics import median

from bench import jobs, runners, timing
from bench.report import as_latency, as_rate, as_verdict, attempt, print_row

RATE_SECONDS = 4


def median_latency(count, runner, make_job):
    """Gives a speed, and the measure as it is shown."""
    seconds = median(timing.latencies(runner, make_job, count, budget_seconds=4))
    return 1 / seconds, as_latency(seconds)


def rate(runner, make_job):
    per_second = timing.sustained_rate(runner, make_job, RATE_SECONDS)
    return per_second, as_rate(per_second)


# The job, the measure, the baseline, and the least ratio.
FIGURES = {
    "trivial": (jobs.trivial, partial(median_latency, 61), runners.bubblewrap, 12),
    "frame": (jobs.frame, partial(median_latency, 61), runners.bubblewrap, 80),
    "trivial-rate": (jobs.trivial, rate, runners.bubblewrap, 3),
    "frame-rate": (jobs.frame, rate, runners.bubblewrap, 20),
    "rows": (jobs.rows, partial(median_latency, 5), partial(runners.no_sandbox, client_count=1), 2.5),
}


def measure_all(start_runner, names, database):
    with start_runner(database) as runner:
        timing.warm_up(runner, dict.fromkeys(FIGURES[name][0] for name in names))
        return {name: FIGURES[name][1](runner, FIGURES[name][0]) for name in names}


def print_table(names, database):
    print_row("Figure", "Sluis", "Baseline", "Ratio", "Target")
    for baseline in dict.fromkeys(FIGURES[name][2] for name in names):
        sharing = [name for name in names if FIGURES[name][2] is baseline]
        with attempt(", ".join(sharing)):
            ours, theirs = (measure_all(each, sharing, database) for each in (runners.sluis_native, baseline))
            for name in sharing:
                (our_speed, our_text), (their_speed, their_text) = ours[name], theirs[name]
                ratio, target = our_speed / their_speed, FIGURES[name][3]
                verdict = as_verdict(ratio >= target)
                print_row(name, our_text, their_text, f"{ratio:.1f}x", f">= {target}x", verdict)
