"""What the tables share: units, verdicts, and a row for what couldn't be measured."""

import re
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass

NAME_WIDTH = 19
NUMBER = re.compile(r"\d+(\.\d+)?")
unmeasured = []
# Each printed row's cells in every run, by the row's name and its cells that are no numbers.
_rows = defaultdict(list)


def as_latency(seconds):
    return f"{seconds * 1000:.{2 if seconds < 0.1 else 0}f} ms"


def as_rate(per_second):
    return f"{per_second:.1f} /s"


def as_verdict(is_met):
    return "met" if is_met else "MISSED"


def _show(name, cells, note=""):
    print(f"{name:<{NAME_WIDTH}}{''.join(f'{cell:>13}' for cell in cells)}  {note}".rstrip(), flush=True)


def print_row(name, *cells, note=""):
    _show(name, cells, note)
    cells = [str(cell) for cell in cells if cell not in (as_verdict(True), as_verdict(False))]
    labels = (name, *(cell for cell in cells if not NUMBER.match(cell)))
    _rows[labels].append(cells)


def print_ratio(name, ours, theirs, ratio, target, note=""):
    print_row(name, ours, theirs, f"{ratio:.2f}x", f">= {target}x", as_verdict(ratio >= target), note=note)


def print_medians():
    """Each cell's own, over the runs since forget_rows."""

    def size(cell):
        return float(found[0]) if (found := NUMBER.match(cell)) else 0

    for (name, *_), runs in _rows.items():
        columns = [sorted(column, key=size) for column in zip(*runs, strict=False)]
        _show(name, [column[(len(column) - 1) // 2] for column in columns])


def forget_rows():
    _rows.clear()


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
