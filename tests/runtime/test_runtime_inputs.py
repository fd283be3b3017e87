"""Reading inputs of each format."""

import datetime
import itertools
import json
import random
from decimal import Decimal
from pathlib import Path

import pytest

from runtime.readings import columns, in_sqlite
from runtime.table_writer import write_table
from sluis import bundle
from sluis.base.names import distinct
from sluis.tables.decoding import InputError

CELLS = [
    None,
    0,
    -(2**63),
    2**63 - 1,
    0.1,
    float("inf"),
    "",
    "007",
    "a\0b",
    "żółw",
    "caf\udce9",
    b"",
    b"\0\xff",
]


@pytest.fixture
def pd():
    return pytest.importorskip("pandas")


def random_tables():
    """Columns of one, two or three kinds of cell, so that each fast path meets its exceptions."""
    chance = random.Random(1)
    for _ in range(150):
        pools = [chance.sample(CELLS, chance.randint(1, 3)) for _ in "abc"]
        rows = [[chance.choice(pool) for pool in pools] for _ in range(chance.randint(0, 12))]
        yield rows, write_table("abc", rows, batch_rows=chance.randint(1, 9))


def test_table_rows_are_exact(make_input):
    for rows, table in random_tables():
        expected = [dict(zip("abc", row, strict=True)) for row in rows]
        assert repr(make_input(table, "table").rows()) == repr(expected)


def test_table_frames_are_exact(make_input, pd):
    for rows, table in random_tables():
        frame = make_input(table, "table").df()
        columns = [[None if pd.isna(cell) else cell for cell in frame[name].tolist()] for name in "abc"]
        assert [list(row) for row in zip(*columns, strict=True)] == rows


def test_table_dtypes(make_input, pd):
    rows = [[1, 1, 0.5, 1, 2**60 + 1], [2, None, None, 0.5, 0.5]]
    frame = make_input(write_table("abcde", rows), "table").df()
    assert list(map(str, frame.dtypes)) == ["int64", "float64", "float64", "float64", "object"]
    assert make_input(write_table("abcde", rows), "table").df(exact=True).b.dtype == "Int64"


def test_empty_table_takes_its_declared_types(make_input, pd):
    frame = make_input(write_table("abc", [], ["BIGINT", "NUMERIC(10,2)", "TEXT"]), "table").df()
    assert (len(frame), list(frame.dtypes)) == (0, ["int64", "float64", pd.Series([""]).dtype])


def test_frame_can_be_changed_without_changing_the_input(make_input, pd):
    source = make_input(write_table("abc", [[1, 0.5, "x"]]), "table")
    frame = source.df()
    frame.loc[0, "a"], frame.loc[0, "b"], frame.loc[0, "c"] = 2, 1.5, "y"
    assert (frame.values.tolist(), source.df().values.tolist()) == ([[2, 1.5, "y"]], [[1, 0.5, "x"]])


def test_table_options(make_input, pd):
    source = make_input(write_table(["day", "n", "x"], [["2024-02-29", 1, 0], ["2024-03-01", 2, 0]]), "table")
    frame = source.df(usecols=["day", "n"], nrows=1, dtype={"n": float}, parse_dates=["day"], index_col=0)
    assert repr(frame.to_dict()) == repr({"n": {pd.Timestamp("2024-02-29"): 1.0}})
    with pytest.raises(TypeError, match=r"no option 'sep'.*parse_dates"):
        source.df(sep=";")


def test_table_as_csv_and_json(make_input):
    source = make_input(write_table(["a", "a"], [[None, ""], [0.1, 'x,"\r'], [b"\xff", "\udce9"]]), "table")
    assert source.bytes() == b'a,a_2\n,""\n0.1,"x,""\r"\nff,\xe9\n'
    assert source.text().encode("utf-8", "surrogateescape") == source.bytes()
    assert source.json()[0] == {"a": None, "a_2": ""}


def test_table_that_ends_early_is_an_error(make_input):
    table = write_table("a", [["x"]])
    for size in range(1, len(table)):
        with pytest.raises(ValueError, match="ends early"):
            make_input(table[:size], "table").rows()


def test_new_names_avoid_the_given_ones():
    assert distinct(["id", "id", "id_2", "id"]) == ["id", "id_3", "id_2", "id_4"]


@pytest.mark.parametrize(
    ("document", "rows"),
    [
        ([{"a": 1}, {"b": 2}], [{"a": 1}, {"b": 2}]),
        ([1, "x"], [{"value": 1}, {"value": "x"}]),
        ([[1, 2]], [{"0": 1, "1": 2}]),
        ({"a": [1, 2], "b": [3, 4]}, [{"a": 1, "b": 3}, {"a": 2, "b": 4}]),
        ({"a": 1, "b": [2]}, [{"a": 1, "b": [2]}]),
        (None, []),
    ],
)
def test_json_rows(make_input, document, rows):
    assert make_input(json.dumps(document), "json").rows() == rows


def test_records_pointer_applies_to_rows_alone(make_input):
    document = {"a/b": [{"~": [{"n": 1}]}]}
    source = make_input(json.dumps(document), "json", records="/a~1b/0/~0")
    assert (source.rows(), source.json()) == ([{"n": 1}], document)
    with pytest.raises(ValueError, match="nothing at '/data'"):
        make_input("{}", "json", records="/data").rows()


def test_json_frames_are_exact(make_input, pd):
    rows = [
        {"id": 2**62 + 1, "zip": "007", "ok": True, "tags": [1], "huge": 2**70, "x": 1},
        {"tags": [2], "x": 0.5},
    ]
    frame = make_input(json.dumps(rows), "json").df()
    assert {name: frame[name].tolist()[0] for name in frame} == rows[0]
    assert frame.isna().values.tolist()[1] == [True, True, True, False, True, False]
    assert [str(frame[name].dtype) for name in ("id", "ok", "x")] == ["Int64", "object", "float64"]
    assert make_input(json.dumps(rows), "json").df(exact=True).ok.dtype == "boolean"


def test_records_inside_one_object_are_reported(make_input):
    with pytest.warns(UserWarning, match="one row. For the records in its 'data'"):
        assert len(make_input('{"n": 2, "data": [{"a": 1}, {"a": 2}]}', "json").df()) == 1


def test_json_lines(make_input):
    assert make_input('{\n "a": 1\n}\n{\n "a": 2\n}\n', "json").df(lines=True).a.tolist() == [1, 2]
    assert make_input('{"a": "\u2028"}\r\n\n{"a": 2}', "jsonl").rows() == [{"a": "\u2028"}, {"a": 2}]
    with pytest.raises(InputError, match="line 3"):
        make_input("1\n\n{", "jsonl").json()


def test_csv_rows_stay_text(make_input):
    source = make_input('\ufeffzip,zip,note\r\n007,NA,"a\r\nb"\r\n\r\n1\r\n', "csv")
    assert source.rows() == [
        {"zip": "007", "zip_2": "NA", "note": "a\r\nb"},
        {"zip": "1", "zip_2": None, "note": None},
    ]
    assert make_input("a\tb\n" + "x" * 200_000 + "\t,", "tsv").rows() == [{"a": "x" * 200_000, "b": ","}]


def test_csv_row_with_extra_cells_is_an_error(make_input):
    with pytest.raises(ValueError, match="line 3 has 2 cells"):
        make_input("a\n1\n2,3\n", "csv").rows()


def test_csv_frames(make_input, pd):
    assert make_input(b"a\tb\n\xe9\t2\n", "tsv", charset="latin-1").df().values.tolist() == [["é", 2]]
    assert make_input("a;b\n01;2\n", "csv").df(delimiter=";", dtype=str).values.tolist() == [["01", "2"]]
    assert make_input("", "csv").df().empty


def test_text_bytes_and_path(make_input):
    source = make_input(b"caf\xe9\r\n", "text", charset="latin-1")
    assert source.text() == "café\r\n"
    with open(source, "rb") as file:
        assert file.read() == source.bytes() == b"caf\xe9\r\n"


def test_first_rows_of_a_table(make_input):
    for rows, table in itertools.islice(random_tables(), 40):
        for count in (0, 1, 5, 20):
            found = make_input(table, "table").rows(nrows=count)
            assert repr([list(row.values()) for row in found]) == repr(rows[:count])


def test_path_of_a_sql_result_is_csv_and_follows_the_input(make_input, monkeypatch, tmp_path):
    monkeypatch.setattr(bundle, "_CSV_FOLDER", str(tmp_path / "csv"))
    for value in (1, 2):
        source = make_input(write_table("a", [[value]]), "table")
        assert Path(source).read_text() == f"a\n{value}\n"
    assert list((tmp_path / "csv/x").iterdir()) == [Path(source.path)]


POSTGRES = {
    "numeric": ["19.50", "5.25", None],
    "money2": ["$1,234.50", "-1.000,25 €", "($3.00)"],
    "money0": ["￥1,235", "￥-7", "￥0"],
    "money3": ["د.ك. 1,234.500-", None, None],
    "date": ["2026-03-04", None, "2026-04-05"],
}


def postgres_table(columns):
    rows = list(zip(*columns.values(), strict=True))
    return write_table(list(columns), rows, [f"postgres:{name}" for name in columns])


def test_decimals_money_and_dates_compute(make_input):
    source = make_input(postgres_table(POSTGRES), "table")
    frame = source.df()
    assert [dtype.kind for dtype in frame.dtypes] == list("ffifM")
    assert frame.drop(columns="date").sum().tolist() == [24.75, 231.25, 1228, -1234.5]
    assert list(frame.describe(include="number")) == list(POSTGRES)[:4]
    assert in_sqlite(source)["money2"] == [1234.5, -1000.25, -3]
    assert source.text().splitlines()[1] == "19.50,1234.50,1235,-1234.500,2026-03-04"
    exact = {"numeric": Decimal("19.50"), "money2": Decimal("1234.50"), "date": datetime.date(2026, 3, 4)}
    for row in (source.rows()[0], source.df(exact=True).iloc[0]):
        assert repr({name: row[name] for name in exact}) == repr(exact)


@pytest.mark.parametrize(
    ("cells", "dtype"),
    [
        (["10.00", "20"], "int64"),
        (["10", None], "float64"),
        (["9007199254740993", None], "Int64"),
        (["3.3333333333333333", "NaN"], "float64"),
        (["12345678901234567.89"], "object"),
        (["9223372036854775808"], "object"),
    ],
)
def test_a_decimal_gets_the_usual_dtype_that_keeps_it(make_input, cells, dtype):
    column = make_input(postgres_table({"numeric": cells}), "table").df().numeric
    assert column.dtype == dtype
    assert column.tolist()[0] == (float if dtype == "float64" else Decimal)(cells[0])


def test_dtype_on_other_formats(make_input):
    source = make_input('[{"zip": 10115, "n": "2", "x": 1.5}, {"zip": null, "n": "10", "x": 2}]', "json")
    assert columns(source.df(dtype={"zip": str, "n": int})) == {
        "zip": ["10115", None],
        "n": [2, 10],
        "x": [1.5, 2],
    }
    with pytest.raises(InputError, match="'x' can't be int64"):
        source.df(dtype={"x": "int64"})


def test_json_keeps_digits_that_no_float_has(make_input):
    source = make_input('[{"a": 0.12345678901234567891, "b": 0.10000000000000001}]', "json")
    assert repr(source.rows()) == repr([{"a": Decimal("0.12345678901234567891"), "b": 0.1}])
    assert [str(dtype) for dtype in source.df().dtypes] == ["float64", "float64"]


@pytest.mark.pinned
@pytest.mark.filterwarnings("ignore:the column .* is binary")
def test_arrow_is_exact(make_input):
    import polars
    import pyarrow

    for rows, table in itertools.islice(random_tables(), 60):
        for cells, array in zip(
            zip(*rows, strict=True), make_input(table, "table").arrow().columns, strict=False
        ):
            if {type(cell) for cell in cells} - {type(None)} in ({int}, {float}, {bytes}):
                assert array.to_pylist() == list(cells)
            assert array.is_null().to_pylist() == [cell is None for cell in cells]
    source = make_input(postgres_table(POSTGRES), "table")
    assert pyarrow.table(source).to_pylist() == polars.DataFrame(source).to_dicts() == source.rows()
    text = make_input("id,x,long,zip\n9007199254740993,0.1,0.12345678901234567891,01067\n,2,1,\n")
    first = {"id": 2**53 + 1, "x": 0.1, "long": Decimal("0.12345678901234567891"), "zip": "01067"}
    assert text.arrow().to_pylist()[0] == first
    mixed = make_input('[{"a": [1], "b": {}, "c": 18446744073709551616, "d": true}, {"d": "x"}]', "json")
    assert mixed.arrow().to_pylist()[0] == {"a": [1], "b": "{}", "c": 2**64, "d": "True"}
