"""Does on throwaway data what most scripts do first, so that they find it quick.

In the template, this triggers lazy imports and fills caches for all jobs. In a waiting job, it takes the
copy-on-write faults that the script would otherwise wait for.
"""

import gc
import io
import os
import struct
import sys
from collections.abc import Iterator

from sluis import errors, results, script, shutdown, table

_SHORT_SCRIPT = b"values = [n * 0.5 for n in range(2)]\nprint(end='', flush=True)\n{'total': sum(values)}\n"


def short_script() -> None:
    namespace: dict[str, object] = {}
    script.read(os.devnull)
    script.run(_SHORT_SCRIPT, namespace)
    results.encode(script.take_value(namespace))
    shutdown.join_threads()
    # As before a real script: only objects made after this would be finalised.
    gc.freeze()
    shutdown.finalise(namespace)
    shutdown.flush_output()


def failure() -> None:
    try:
        script.run(b"{}[0]", {})
    except KeyError as error:
        errors.describe_exception(error)


def dataframe_steps() -> Iterator[None]:
    """Pauses after each short step, so that a job can stop rehearsing when its script arrives."""
    if "pandas" not in sys.modules:
        return
    from sluis import dataframes

    pd = sys.modules["pandas"]
    frame = dataframes.from_table(table.parse(memoryview(_sample_table())))
    yield
    pd.DataFrame({"label": ["a", "b"], "count": range(2), "share": [0.5, 1.5]})
    yield
    totals = frame.groupby("label")["share"].sum()
    yield
    results.encode(totals.sort_values())
    yield
    results.encode(frame[frame["count"] > 0])
    yield
    (frame["share"] * frame["count"]).mean()


def rarer_dataframe_work() -> None:
    """For the template alone: these import modules on first use, but too few scripts need their pages."""
    if pd := sys.modules.get("pandas"):
        from sluis import cell_types, csv_frames  # noqa: F401

        cell_types.is_number("1")
        frame = pd.read_csv(io.StringIO("day,label,share\n2024-01-31,a,0.5\n2024-02-29,b,\n"))
        frame["day"] = pd.to_datetime(frame["day"])
        frame["month"] = frame["day"].dt.strftime("%Y-%m")
        joined = frame.merge(frame[["label"]], on="label")
        joined.pivot_table(index="month", columns="label", values="share", aggfunc="sum").to_csv()
        repr(frame[["share"]].describe())
        repr(frame["label"].str.upper().value_counts())
        results.encode(frame)


def _sample_table() -> bytes:
    def padded(field: bytes) -> bytes:
        return field + bytes(-len(field) % 8)

    def number(value: int) -> bytes:
        return struct.pack("<Q", value)

    columns = {
        b"label": (table.TEXT, struct.pack("<2q", 1, 1), b"a\0b\0"),
        b"count": (table.INTEGER, struct.pack("<2q", 0, 1), b""),
        b"share": (table.REAL, struct.pack("<2d", 0.5, 1.5), b""),
    }
    parts = [table.MAGIC, number(len(columns))]
    parts += [number(len(name)) + padded(name) + number(0) for name in columns]
    parts.append(number(2))
    for tag, values, heap in columns.values():
        parts += [number(len(heap)), padded(bytes([tag, tag])), values, padded(heap)]
    return b"".join([*parts, number(0)])
