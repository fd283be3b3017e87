"""polars, Arrow and DuckDB: their values as results, and their size in a job."""

import datetime
import decimal
import json

import pytest

from runtime.job_driver import run_job
from sluis.output import results

pytestmark = pytest.mark.pinned
SETTINGS = """
import duckdb
def settings(connection):
    names = "threads", "memory_limit", "autoinstall_known_extensions", "enable_progress_bar"
    return connection.execute("SELECT " + ", ".join(f"current_setting('{n}')" for n in names)).fetchall()[0]
"""
SIZED = [1, "120.0 MiB", False, False]


def sent(value):
    return json.loads(results.encode(value))


def test_polars_values_are_whole():
    import polars as pl

    frame = pl.DataFrame({"n": range(100)})
    records = [{"n": n} for n in range(100)]
    assert sent({"a": [frame, frame.lazy()], "b": frame["n"]}) == {"a": [records] * 2, "b": list(range(100))}


def test_polars_keeps_nanoseconds():
    import polars as pl

    kinds = pl.Datetime("ns"), pl.Datetime("ns", "UTC"), pl.Duration("ns"), pl.Time
    assert sent([pl.Series([1, None]).cast(kind) for kind in kinds]) == [
        ["1970-01-01T00:00:00.000000001", None],
        ["1970-01-01T00:00:00.000000001+00:00", None],
        ["P0DT0H0M0.000000001S", None],
        ["00:00:00.000000001", None],
    ]


def test_polars_and_other_streams_need_no_pyarrow(tmp_path):
    code = """
        import sys
        sys.modules["pyarrow"] = None
        import polars as pl
        frame = pl.DataFrame({"n": [2**62 + 1, None]})
        class Stream:
            def __arrow_c_stream__(self, requested_schema=None):
                return frame.__arrow_c_stream__()
        frame, Stream()
        """
    assert run_job(tmp_path, code).result == [[{"n": 2**62 + 1}, {"n": None}]] * 2


def test_arrow_values():
    import pyarrow as pa

    table = pa.table([[2**62 + 1, None], [decimal.Decimal("1.10"), None]], names=["a", "a"])
    records = [{"a": 2**62 + 1, "a_2": "1.10"}, {"a": None, "a_2": None}]
    assert sent([table, table.to_batches()[0], table.to_reader(), table[:0]]) == [records] * 3 + [[]]
    assert sent([table[0], pa.array([{"x": 1}, None]), pa.scalar(3)]) == [
        [2**62 + 1, None],
        [{"x": 1}, None],
        3,
    ]
    assert sent(pa.array([pa.MonthDayNano([1, 2, 0])])) == ["P1M2DT0H0M0S"]


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("sum(170141183460469231731687303715884105727)", 2**127 - 1),
        ("1.50", "1.50"),
        ("(10 ** 2)::INT::BIGNUM", 100),
        ("'00000000-0000-0000-0000-000000000001'::UUID", "00000000-0000-0000-0000-000000000001"),
        ("[DATE '2024-02-29', NULL, DATE 'infinity']", ["2024-02-29", None, "infinity"]),
        ("TIMESTAMPTZ '2024-02-29 01:00:00.5+01'", "2024-02-29T00:00:00.500000+00:00"),
        ("TIMESTAMP_NS '2024-02-29 01:00:00.0000001'", "2024-02-29T01:00:00.000000100"),
        ("{'a \"b': INTERVAL '14 months 2 days', 'c': 1}", {'a "b': "P14M2DT0H0M0S", "c": 1}),
        ("INTERVAL '1 month' - INTERVAL '1 day'", "P1M-1DT-0H-0M-0S"),
        ("MAP {DATE '2024-02-29': -INTERVAL '90.5 seconds'}", {"2024-02-29": "-P0DT0H1M30.5S"}),
        ("NULL::DATE", None),
    ],
)
def test_duckdb_values_are_exact(sql, expected):
    import duckdb

    connection = duckdb.connect().execute("SET TimeZone = 'UTC'")
    relation = connection.sql(f"SELECT {sql} AS v, 1 AS v")
    assert sent(relation) == [{"v": expected, "v_2": 1}]
    executed = connection.execute(f"SELECT {sql} AS v, INTERVAL 1 MONTH AS v, TIMETZ '10:00:00+02' AS t")
    assert sent(executed) == [{"v": expected, "v_2": "P1M0DT0H0M0S", "t": "10:00:00+02:00"}]


def test_relation_rows_are_python_values_in_order():
    import duckdb

    relation = duckdb.connect().sql(
        "SELECT DATE '2024-01-01' + n::INT AS day FROM range(3) t(n) ORDER BY n DESC"
    )
    assert results.relation_rows(relation) == [{"day": datetime.date(2024, 1, day)} for day in (3, 2, 1)]


def test_executed_query_gives_its_rows():
    import duckdb

    assert sent(duckdb.connect().execute("SELECT 1 AS a, 2 AS a")) == [{"a": 1, "a_2": 2}]


def test_row_numbers_of_frames_from_other_engines_are_dropped(tmp_path):
    code = """
        import duckdb, pandas as pd, polars as pl, pyarrow as pa
        data = {"v": [1, 2]}
        pd.DataFrame(data).to_parquet("a", index=False)
        frames = pa.table(data).to_pandas(), pl.DataFrame(data).to_pandas(), pd.read_parquet("a")
        [frame.tail(1) for frame in (*frames, duckdb.read_parquet("a").df())]
        """
    assert run_job(tmp_path, code).result == [[{"v": 2}]] * 4


@pytest.mark.parametrize("options", [(), ("--preload", "duckdb")])
def test_every_duckdb_connection_is_sized(tmp_path, options):
    code = """
seen = [settings(duckdb), settings(duckdb.connect()), settings(duckdb.connect(":default:"))]
seen += map(settings, [duckdb.connect("./a.db"), duckdb.connect(database="a.db")])
duckdb.close()
seen + [settings(duckdb)]
"""
    assert run_job(tmp_path, SETTINGS + code, options=options).result == [SIZED] * 6


def test_callers_own_duckdb_settings_win(tmp_path):
    code = """
duckdb.execute("SET threads = 3")
own = duckdb.connect(config={"worker_threads": 2, "MAX_MEMORY": "64MiB"})
seen = [settings(duckdb)[0], settings(own)[:2]]
duckdb.set_default_connection(own)
seen + [settings(duckdb)[0]]
"""
    assert run_job(tmp_path, SETTINGS + code).result == [3, [2, "64.0 MiB"], 2]


def test_duckdb_finds_a_functions_own_frames(tmp_path):
    code = """
        import pandas as pd
        from duckdb import sql
        def total():
            sales = pd.DataFrame({"n": [1, 2]})
            return sql("SELECT sum(n) AS n, current_setting('threads') AS threads FROM sales")
        total()
        """
    assert run_job(tmp_path, code).result == [{"n": 3, "threads": 1}]


@pytest.mark.parametrize("options", [(), ("--preload", "pyarrow")])
def test_polars_and_pyarrow_are_sized(tmp_path, options):
    code = "import polars as pl, pyarrow as pa\npl.thread_pool_size(), pa.cpu_count(), pa.io_thread_count()"
    assert run_job(tmp_path, code, options=options).result == [1, 1, 2]
