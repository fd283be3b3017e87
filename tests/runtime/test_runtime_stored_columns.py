"""A SQL result that is read from its buffers gives what its cells would give one by one."""

import pandas as pd
import pytest

from runtime.table_writer import write_table
from sluis.frames import arrow_tables, dataframes
from sluis.tables import table
from sluis.tables.columns import Column, Table

COLUMNS = [
    ("", [1, -(2**63), 2**53 + 1, 0]),
    ("", [0.5, float("inf"), -0.0, 1e-320]),
    ("", [1, 2.5, 3, 4]),
    ("", ["a", "", "é€😀", "last"]),
    ("", ["", "", "", ""]),
    ("", ["a" * 31, "b" * 32, "c" * 33, "d"]),
    ("", ["\0", "a\0b", "ends\0", "c"]),
    ("", ["fine", "fine", "fine", "half \udcc3"]),
    ("", ["\udcc3", "\udca9", "\udced\udca0\udc80", "x"]),
    ("", [b"", b"\0\xff", b"a", b"\0"]),
    ("", ["a", 1, b"b", 2.5]),
    ("postgres:bool", [1, 0, 0, 1]),
    ("postgres:uint8", [1, 2, 3, 4]),
    ("postgres:uint8", [1, 2, 3, str(2**64 - 1)]),
    ("postgres:json", ['"a"', '"b"', '"c"', '"d"']),
    ("postgres:date", ["2026-03-04", "1970-01-01", "1969-12-31", "2024-02-29"]),
    *(
        ("postgres:date", ["2026-03-04", "2026-03-05", "2026-03-06", odd])
        for odd in ("0001-01-01", "9999-12-31", "infinity", "0044-03-15 BC", "10000-01-01", "0000-01-01",
                    "0000-00-00", "2026-02-30")
    ),
    *(
        (f"postgres:timestamp{tz}", [f"2026-03-04 05:06:07{zone}", f"1969-12-31 23:59:59.999999{zone}",
                                     f"2000-01-01 00:00:00.25{zone}", last.format(zone)])
        for tz, zone in (("", ""), ("tz", "+00"))
        for last in ("2026-01-01 00:00:00{}", "0001-01-01 00:00:00{}", "9999-12-31 23:59:59.999999{}",
                     "-infinity", "0044-03-15 12:00:00{} BC", "0000-01-01 00:00:00{}")
    ),
]  # fmt: skip


def pairs():
    """Each stored column, whole and cut, with and without NULLs, beside a plain column of its values."""
    for declared, cells in COLUMNS:
        for shown in (cells, [None, None, None, *cells[:2], None, *cells[2:], None]):
            data = memoryview(write_table(["v"], [(cell,) for cell in shown], [declared]))
            for nrows in (None, 4):
                [stored] = table.parse(data, nrows)
                yield stored, Column("v", list(stored.values()))


@pytest.mark.parametrize("exact", [False, True])
def test_pandas_gets_the_same_column(exact):
    for stored, plain in pairs():
        series = dataframes.series(stored, exact)
        pd.testing.assert_series_equal(series, dataframes.series(plain, exact), check_exact=True)
        series.iloc[0] = series.iloc[-1]
        assert list(stored.values()) == plain.values()


@pytest.mark.pinned
@pytest.mark.filterwarnings("ignore:the column .* is binary")
def test_arrow_gets_the_same_column():
    for stored, plain in pairs():
        converted = arrow_tables.convert(Table([stored]))
        converted.validate(full=True)
        assert converted.equals(arrow_tables.convert(Table([plain]))), plain.values()


@pytest.mark.pinned
def test_a_size_past_the_heap_is_refused():
    data = write_table(["v"], [("four",)])
    for size in (5, 2**63):
        [stored] = table.parse(
            memoryview(data.replace((4).to_bytes(8, "little"), size.to_bytes(8, "little")))
        )
        with pytest.raises(ValueError, match="past its column's end"):
            arrow_tables.convert(Table([stored]))
