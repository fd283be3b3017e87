"""xlsx workbooks, and Parquet without pyarrow."""

import datetime
import io
import sys
import zipfile

import openpyxl
import pytest

from runtime.readings import columns, in_sqlite
from sluis.decoding import InputError, InputWarning


def workbook(edit=lambda book: None, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    edit(book)
    book.save(content := io.BytesIO())
    return content.getvalue()


def replaced(content, *changes):
    with zipfile.ZipFile(io.BytesIO(content)) as before, zipfile.ZipFile(copy := io.BytesIO(), "w") as after:
        for name in before.namelist():
            part = before.read(name)
            for old, new in changes:
                part = part.replace(old, new)
            after.writestr(name, part)
    return copy.getvalue()


def test_cells_keep_their_types(make_input):
    def show_zeros(book):
        book["Data"]["F4"].number_format = "00000"

    day = datetime.datetime(2026, 3, 4)
    rows = [
        ["Sales"],
        [],
        [None, " zip ", "day", "n", "land", "code"],
        [None, "01067", day, 1, "NA", 1067],
        [],
        [None, 10115, None, "#N/A", "DE", 10115],
    ]
    source = make_input(workbook(show_zeros, Empty=[], Data=rows), "xlsx")
    codes = ["01067", "10115"]
    expected = {"zip": codes, "day": [day, None], "n": [1, None], "land": ["NA", "DE"], "code": codes}
    assert columns(source.df()) == expected
    assert [source.df()[name].dtype.kind for name in ("day", "n")] == ["M", "i"]
    assert source.rows()[0] == {name: cells[0] for name, cells in expected.items()}
    assert in_sqlite(source) == expected | {"day": ["2026-03-04", None]}


def test_sheet_must_be_chosen_if_several_hold_data(make_input):
    source = make_input(workbook(A=[["n"], [1]], B=[["n"], [2], [3]]), "bytes")
    for read in (type(source).df, type(source).rows, in_sqlite):
        with pytest.raises(InputError, match="'A', 'B'. Pass sheet_name="):
            read(source)
    assert (source.rows(sheet_name=0), columns(source.df(sheet_name="B", nrows=1))) == (
        [{"n": 1}],
        {"n": [2]},
    )
    with pytest.raises(InputError, match="no sheet 'C'"):
        source.df(sheet_name="C")


def test_formulas(make_input):
    def with_result(result):
        cached = b"<v>%d</v>" % result
        return make_input(replaced(content, *((v, cached) for v in (b"<v></v>", b"<v/>", b"<v />"))), "xlsx")

    content = workbook(A=[["n", "twice"], [2, "=A2*2"]])
    with pytest.raises(InputError, match=r"A!B2 was saved without its result.*formulas=True"):
        make_input(content, "xlsx").df()
    assert make_input(content, "xlsx").rows(formulas=True) == [{"n": 2, "twice": "=A2*2"}]
    assert with_result(4).rows() == [{"n": 2, "twice": 4}]
    with pytest.warns(InputWarning, match="never calculated"):
        with_result(0).rows()


def test_rows_beyond_the_stated_size_are_read(make_input):
    content = replaced(workbook(A=[["n"], [1], [2]]), (b'ref="A1:A3"', b'ref="A1:A2"'))
    assert make_input(content, "xlsx").rows() == [{"n": 1}, {"n": 2}]


def test_file_that_is_no_workbook(make_input):
    with pytest.raises(InputError, match="isn't an xlsx workbook"):
        make_input("<html>", "xlsx").df()


@pytest.mark.parametrize(("format", "package"), [("xlsx", "openpyxl"), ("parquet", "pyarrow")])
def test_missing_package_is_named(make_input, monkeypatch, format, package):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(InputError, match=f"needs {package}"):
        make_input("", format).df()
