"""What the tables share: units, verdicts, and a row for what couldn't be measured."""

from contextlib import contextmanager
from dataclasses import dataclass

NAME_WIDTH = 19
unmeasured = []


def as_latency(seconds):
    return f"{seconds * 1000:.{2 if seconds < 0.1 else 0}f} ms"


def as_rate(per_second):
    return f"{per_second:.1f} /s"


def as_verdict(is_met):
    return "met" if is_met else "MISSED"


def print_row(name, *cells, note=""):
    print(f"{name:<{NAME_WIDTH}}{''.join(f'{cell:>13}' for cell in cells)}  {note}".rstrip(), flush=True)


@contextmanager
def attempt(name):
    """A failure takes the place of this row, and the other rows go on."""
    try:
        yield
    except Exception as error:
        unmeasured.append(name)
        print_row(name, note=f"not measured: {type(error).__name__}: {str(error).strip()}")


@dataclass
class Reading:
    value: float
    target: float
    unit: str
    detail: str
    more_is_better: bool = False


def print_readings(measures):
    """Takes a function that gives a Reading, for each figure's name."""
    print_row("Figure", "Sluis", "Target")
    for name, measure in measures.items():
        with attempt(name):
            reading = measure()
            value, target, unit = reading.value, reading.target, reading.unit
            sign, is_met = (">=", value >= target) if reading.more_is_better else ("<=", value <= target)
            cells = f"{round(value, 1)}{unit}", f"{sign} {target}{unit}", as_verdict(is_met)
            print_row(name, *cells, note=reading.detail)
