"""Does on throwaway data what most scripts do first, so that they find it quick.

In the template, this triggers lazy imports and fills caches for all jobs. In a fork of it, it shows which
pages a job is likely to need.
"""

import contextlib
import gc
import io
import sys
from collections.abc import Iterator
from typing import Any

from sluis.formats import delimited, grid
from sluis.output import results
from sluis.process import shutdown
from sluis.python import errors, script
from sluis.tables import decoding, sample_table
from sluis.tables.cell_types import Rules
from sluis.tables.columns import Table

_ROWS = 600
SHORT_SCRIPT = b"""import sys
values = {'share': [n % 7 * 0.5 for n in range(2)]}
print(end=f"{len(values) + 1}"[:0], flush=True)
{'total': int(sum(values.get('share')))}
"""


def stages() -> Iterator[None]:
    """Pauses after each kind of work. The commonest comes first."""
    _short_script()
    yield
    if "pandas" in sys.modules:
        for work in (_grouping, _reshaping, _texts_and_dates):
            work(sys.modules["pandas"])
            yield
    _failure()
    yield
    if "matplotlib.pyplot" in sys.modules:
        _chart(sys.modules["matplotlib.pyplot"])
        yield


def _short_script() -> None:
    namespace: dict[str, object] = {}
    script.run(SHORT_SCRIPT, namespace)
    results.encode(script.take_value(namespace))
    shutdown.join_threads()
    # As before a real script: only objects made after this would be finalised.
    gc.freeze()
    shutdown.finalise(namespace)
    shutdown.flush_output()


def _failure() -> None:
    try:
        script.run(b"{}[0]", {})
    except KeyError as error:
        errors.describe_exception(error)


def _sample_frame(pd: Any) -> Any:
    return pd.DataFrame(
        {
            "label": [f"item {n % 5}" for n in range(_ROWS)],
            "group": [n % 3 for n in range(_ROWS)],
            "count": range(_ROWS),
            "share": [n / 8 for n in range(_ROWS)],
        }
    )


def _grouping(pd: Any) -> None:
    from sluis.frames import frame_options

    frame_options.from_table("sample", Table(sample_table.columns()), {})
    frame = _sample_frame(pd)
    results.encode(frame.groupby("label")["share"].sum().sort_values())
    results.encode(frame.groupby("group").share.mean().max())
    results.encode(frame[frame["count"] > 0].head(3))
    (frame["share"] * frame["count"]).round(2).mean()


def _reshaping(pd: Any) -> None:
    frame = _sample_frame(pd)
    totals = frame.groupby(["label", "group"], as_index=False).agg(total=("count", "sum"))
    joined = frame.merge(totals, on=["label", "group"]).merge(frame[["count"]], on="count", how="left")
    pivot = joined.pivot_table(index="group", columns="label", values="share", aggfunc="sum", fill_value=0)
    pd.concat([pivot, pivot]).sort_index().loc[0].iloc[0].to_dict()
    repr(frame.sort_values("share").drop_duplicates("label").describe())


def _texts_and_dates(pd: Any) -> None:
    from sluis.frames import frame_options

    text = "day,label,share\n2024-01-31,a b,0.5\n2024-02-29,b c,\n"
    with contextlib.suppress(decoding.InputError):
        decoding.find_encoding("sample", lambda: io.BytesIO(text.encode()), None)
    found = delimited.Text(lambda: io.StringIO(text), ",", None, {}).read("sample", grid.Placing(), Rules())
    frame_options.from_table("sample", found, {})
    frame = pd.read_csv(io.StringIO(text))
    labels = frame["label"].str.strip().str.upper().str.replace(" ", "-")
    repr(labels[labels.str.contains("B")].str.split("-").str[0].value_counts())
    frame["day"] = pd.to_datetime(frame["day"]) + pd.Timedelta(days=1)
    frame["month"] = frame["day"].dt.strftime("%Y-%m")
    frame.groupby(frame["day"].dt.month).share.sum()
    frame.set_index("day").share.resample("W").sum().fillna(0).to_csv()
    results.encode(frame)


def _chart(pyplot: Any) -> None:
    figure, axes = pyplot.subplots()
    if pd := sys.modules.get("pandas"):
        pd.Series([1, 2], index=["a", "b"], name="share").plot.bar(ax=axes)
    axes.plot([0, 1], [0.5, 1.5], label="trend")
    axes.set(title="Title", xlabel="x")
    axes.legend()
    figure.canvas.print_figure(io.BytesIO(), format="png")
    pyplot.close(figure)
    # A job would share the open font files, and their offsets, with every other.
    sys.modules["matplotlib.font_manager"]._get_font.cache_clear()
