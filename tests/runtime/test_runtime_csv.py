"""Delimited text as people save it. docs/files.md has the rules."""

import io
import re
import warnings

import pandas as pd
import pytest

from runtime.readings import columns, in_sqlite
from sluis.tables.decoding import InputError, InputWarning

pytestmark = pytest.mark.filterwarnings("error")

TEXT = "city,amount\nMalmö,1234.5\nGent,2\n"
SAVED = [
    "\ufeff" + TEXT.replace("\n", "\r\n"),
    TEXT.replace("\n", "\r"),
    TEXT.rstrip(),
    TEXT.encode("utf-16-le"),
    TEXT.encode("utf-16-be"),
    TEXT.encode("utf-32"),
    TEXT.replace(",", "\t").encode("utf-16"),
    TEXT.replace(",", "|"),
    TEXT.replace(",", ", "),
    TEXT.replace("\n", ",\n"),
    "sep=;\n" + TEXT.replace(",", ";"),
    "Sales\n" + TEXT,
    "Sales; 2026\n\n" + TEXT,
    "\n\n" + TEXT + "\n \n",
    "Sales report,\n,\ncity,amount\nMalmö,1234.5\n,\nGent,2\n,\n",
    ",,\n,city,amount\n,Malmö,1234.5\n,Gent,2\n",
    " city , amount\u00a0\nMalmö, 1234.5 \nGent,2\n",
    "city;amount\nMalmö;1234,5\nGent;2\n",
    'city,amount\nMalmö,"1234,5"\nGent,2\n',
    'city,amount\nMalmö,"$1,234.50"\nGent,$2\n',
    "city;amount\nMalmö;1.234,50 €\nGent;2,00 €\n",
    "city;amount\nMalmö;CHF 1'234.50\nGent;CHF 2.\n",
    "city;amount\nMalmö;+1234,5\nGent;+2\n",
    "# saved on Monday, at noon\n" + TEXT,
    "# Sales\n# contact: Ann, Bob\n#\n" + TEXT,
    TEXT.replace("\n", "\r\r\n"),
    TEXT.replace("Gent", "city,amount\nGent"),
    "city;amount\nMalmö;1.234,50\nGent;2,00\n",
    "city;amount\nMalmö;1\u202f234,5\nGent;2\n",
    '"city","amount"\n"Malmö","1,234.50"\n"",""\n"Gent","2"\n',
]


def assert_reads(source, expected):
    assert columns(source.df()) == in_sqlite(source) == expected
    for name, dtype in source.df(exact=True).dtypes.items():
        assert (dtype.kind == "i") == (int in map(type, expected[name]))


@pytest.mark.parametrize("content", SAVED)
def test_saved_file_reads_as_the_clean_one(make_input, content):
    source = make_input(content)
    assert_reads(source, {"city": ["Malmö", "Gent"], "amount": [1234.5, 2.0]})
    assert [row["city"] for row in source.rows()] == ["Malmö", "Gent"]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("zip,land\n01067,DE\n10115,NA\n", {"zip": ["01067", "10115"], "land": ["DE", "NA"]}),
        ("n,land\n1,null\nNA,NA\n", {"n": [1, None], "land": ["null", None]}),
        ("id,n\n9007199254740993,1\n,2\n", {"id": [9007199254740993, None], "n": [1, 2]}),
        ("id\n9223372036854775808\n1\n", {"id": ["9223372036854775808", "1"]}),
        ("a,b,c\n+31,12E3,1e-3\n", {"a": ["+31"], "b": ["12E3"], "c": [0.001]}),
        ("x\n0.00012345678901234567\n", {"x": [0.00012345678901234567]}),
        ('a,b\n"1,234",0.5\n', {"a": [1234], "b": [0.5]}),
        ('a\n"6,718"\n776\n', {"a": [6718, 776]}),
        ("a\tb\n6,710\tx\n776\ty\n", {"a": [6710, 776], "b": ["x", "y"]}),
        ("a;b\n6.718;0,5\n776;1\n", {"a": [6718, 776], "b": [0.5, 1.0]}),
        ('a\n"-2,75"\n"3,5"\n', {"a": [-2.75, 3.5]}),
        ("a,b\n3504.,+5\n900.,-3\n", {"a": [3504.0, 900.0], "b": [5, -3]}),
        (
            'a,b,c\n-$5.25,"($1,000)",5-\n$-1,$7,1.5\n',
            {"a": [-5.25, -1.0], "b": [-1000, 7], "c": [-5.0, 1.5]},
        ),
        ('a\n"12,34,567.5"\n', {"a": [1234567.5]}),
        ("a,b\nTrue,1\n,2\n", {"a": [True, None], "b": [1, 2]}),
        ("keywords\nbudget\ntax;audit\nrent\n2026\n", {"keywords": ["budget", "tax;audit", "rent", "2026"]}),
        ("land,2024,2025\nNL,1.5,2.5\n", {"land": ["NL"], "2024": [1.5], "2025": [2.5]}),
        ("land,2024\nNL,1.5\n", {"land": ["NL"], "2024": [1.5]}),
        ("x,2026-01-31\nNL,1\n", {"x": ["NL"], "2026-01-31": [1]}),
        (",0,1\n0,5,6\n", {"Unnamed: 0": [0], "0": [5], "1": [6]}),
        ('id\tpart\n1\t"\n2\tnut\n3\t"\n', {"id": [1, 2, 3], "part": ['"', "nut", '"']}),
        ('id\tpart\n1\t"Big" Joe\n', {"id": [1], "part": ['"Big" Joe']}),
        ('id\tpart\n1\t"a\nb"\n', {"id": [1], "part": ["a\nb"]}),
        ('id,place\n1,"Main St\nLund, SE"\n', {"id": [1], "place": ["Main St\nLund, SE"]}),
        ("firm,n\nShell,10\nTotal,15\nBP,25\n", {"firm": ["Shell", "Total", "BP"], "n": [10, 15, 25]}),
        ("name,n\na,1\nb,2\nc,3\n", {"name": ["a", "b", "c"], "n": [1, 2, 3]}),
        ('a\n"1,234"\n"1,234,567"\n', {"a": [1234, 1234567]}),
        ("a,b\n1.234,x\n", {"a": [1.234], "b": ["x"]}),
        ("b;c\n1,234;0,5\n", {"b": [1.234], "c": [0.5]}),
        ("day,n\n03/04/2026,1\n", {"day": ["03/04/2026"], "n": [1]}),
        ("name;sum, EUR\nx;2,5\n", {"name": ["x"], "sum, EUR": [2.5]}),
        (",n\nx,y\nz,w\n", {"Unnamed: 0": ["x", "z"], "n": ["y", "w"]}),
        ("Title\nland,2025,2026\nNL,1,2\n", {"land": ["NL"], "2025": [1], "2026": [2]}),
        ('a\n1\n""\n2\n', {"a": [1, None, 2]}),
        ("a,a\n1\n2,x\n", {"a": [1, 2], "a_2": [None, "x"]}),
        ("a,b,c\n(17.50),2.5-,(1)\n", {"a": [-17.5], "b": [-2.5], "c": ["(1)"]}),
        ("n\n1 500\n3\n", {"n": [1500, 3]}),
        ("a,b\n", {"a": [], "b": []}),
    ],
)
def test_values(make_input, content, expected):
    assert_reads(make_input(content), expected)


def test_charsets(make_input):
    russian = "город\nМосква\n".encode("cp1251")
    assert_reads(make_input(russian, charset="windows-1251"), {"город": ["Москва"]})
    assert make_input(russian).rows(encoding="cp1251") == [{"город": "Москва"}]
    assert make_input(b"price \x80", "text", charset="iso-8859-1").text() == "price €"
    assert make_input('["é"]'.encode("utf-16"), "json").json() == ["é"]
    assert make_input("a\0b\0", "text", charset="utf-8").text() == "a\0b\0"
    for text in ("café\r\n", "day,what,paid\n4 March,Tea room,£12.50\n", "n\n" + "1\n" * 99_000 + "Malmö\n"):
        with pytest.warns(InputWarning, match="Windows-1252 was assumed"):
            assert make_input(text.encode("cp1252")).text() == text
    for text in ("a,b\n\x01\x02,\x1b[0m\n", "€€€;§§±\n", "MalmÃ¶\nZÃ¼rich\n", "a,b\n1,x\0y\n", "é" * 999_999):
        assert make_input(text).text() == text
    with pytest.raises(InputError, match="charset 'klingon' is unknown"):
        make_input("a", charset="klingon").text()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("город\nМосква\n".encode("cp1251"), "neither Unicode nor.*encoding="),
        ("city\nMalmö\n".encode() + b"Malm\xf6\n", "neither Unicode nor.*encoding="),
        ("a,b\n1,2,3\n4,5,6\n", "line 2 has 3 cells"),
        ("amount\n1,5\n2,5\n", "line 2 has 2 cells.*sep="),
        ("name\nSmith, John\nDoe, Jane\n", "line 2 may be a header.*each line is one cell"),
        ("tags\na;b\nc;d\n", "line 2 may be a header"),
        ('04.03.2026;"Bakery";-4,50;EUR\n05.03.2026;"Rent";-900,00;EUR\n', "line 1 has values.*header=None"),
        ("1,2,3\n4,5,6\n", "header=None"),
        ("Ann,2000\nBob,950\n", "header=None"),
        ("Ann,Lund\nBob,Gent\nCy,Lund\n", "header=None"),
        ("Ann,ann@example.org\nBob,bob@example.org\n", "header=None"),
        ("Plan,,Actual,\nunits,sales,units,sales\n1,2,3,4\n", r"header=\[0, 1\]"),
        ("name,weight\n,kg\nA,1\n", r"header=\[0, 1\]"),
        ("a,b\n1,2\n3,4\n\nc,d\n5,6\n", "line 5 looks like a header.*skiprows=4"),
        ("a,b\n1,2\n3,4\n\nc,d,e\n5,6,7\n", "line 5 looks like a header"),
        ('id,part\n1,"\n2,nut\n3,"\n', "line 2 is malformed.*quoting=0.*quoting=3"),
        ("land,n\nA,1200\nB,345\nC,17\nWorld,1562\n", "may be a total.*nrows=3"),
        ("land,n\nA,1\nB,2\nEast,3\nC,4\nD,5\nWest,9\nTotal,12\n", "subtotals"),
        ("item,n\nA,100\nB,200\nC,60\nTotal,360\nAverage,120\n", "total.*nrows=3"),
        ("item,n\nA,10\nB,25\nSubtotal,35\nTax,7\nDue,42\n", "total.*nrows=2"),
        ('a,b\n1,"say \\"hi\\""\n', "escapechar="),
        ("a,b\n" + "1,2\n" * 99 + "1,2,3\n", "line 101 has 3 cells"),
        ('a,b\n1,"x\n2,y\n3,"z\n', "line 2 is malformed.*quoting=3"),
        ('a,b\n1,"x\n2,y\n', "line 2 is malformed"),
    ],
)
def test_what_would_need_a_guess_or_lose_a_row_is_an_error(make_input, content, message):
    source = make_input(content)
    for read in (type(source).df, type(source).rows, in_sqlite):
        with pytest.raises(InputError, match=message):
            read(source)


@pytest.mark.parametrize(
    ("content", "cells", "said"),
    [
        ('a\n"1,234"\n"5,678"\n', ["1,234", "5,678"], "two ways, such as '1,234'.*decimal="),
        ("a;b\n6,718;x\n776;y\n", ["6,718", "776"], "two ways"),
        ("a;b\n1.234;0,5\n", ["1.234"], "two ways"),
        ('a\n"1,2"\n3\n', ["1,2", "3"], "two ways"),
        ('a\n"1,5"\n2.5\n', ["1,5", "2.5"], "two ways"),
        ("a\n612 345 678\n", ["612 345 678"], "two ways"),
        ("a\n$3.25\n€2.00\n", ["$3.25", "€2.00"], r"mixes the currencies \$ and €"),
        ("a\n1\n..\n..\n", ["1", "..", ".."], r"such as '\.\.'.*na_values"),
        ("a\n5%\n7.5%\n", ["5%", "7.5%"], "such as '5%'"),
        ("a\n9007199254740993\n0.5\n", ["9007199254740993", "0.5"], "more digits"),
    ],
)
def test_a_doubtful_column_stays_text_and_says_so(make_input, content, cells, said):
    source = make_input(content)
    with pytest.warns(InputWarning, match=f"'a' of the input 'x' stays text.*{said}"):
        assert source.df().a.tolist() == cells
    assert source.df(dtype={"a": str}).a.tolist() == cells
    if "two ways" in said:
        with pytest.raises(InputError, match="two ways.*decimal="):
            source.df(dtype={"a": float})


@pytest.mark.parametrize(
    ("above", "below", "said"),
    [
        ("Account;7\n\n", "", "skiprows=2"),
        ("Account:;XX001;\nFrom:;01.03.2026;\n\n", "", "skiprows=3"),
        ("", "Total;;3,75\n;;\n", "sum of the others"),
        ("", ";Grand total;3,75\n", "sum of the others"),
        ("", ";;3,75\n", "sum of the others"),
        ("", "Transactions Total;;3,75\n", "sum of the others"),
        ("", "Total;;3,75\nMade by the bank;;\n", "notes beneath|sum of the others"),
        ("", "__________\n© The bank, 2026\n", "notes beneath"),
        ("", "\x1a", "notes beneath"),
        ("", "\nMade by the bank\n", "notes beneath"),
        ("```csv\n", "```\n", "skiprows=1|notes beneath"),
        ("", "Total;;3,75\nSource: the bank; 2026\n", "notes beneath|sum of the others"),
    ],
)
def test_notes_and_totals_are_left_out_and_reported(make_input, above, below, said):
    source = make_input(f"{above}id;what;sum\n7;x;1,50\n8;y;2,25\n{below}")
    with pytest.warns(InputWarning, match=said):
        assert_reads(source, {"id": [7, 8], "what": ["x", "y"], "sum": [1.5, 2.25]})
        assert len(source.rows()) == len(source.df(nrows=9)) == 2


@pytest.mark.parametrize("count", [2, 3000])
def test_a_total_in_the_first_row_is_left_out(make_input, count):
    source = make_input(f"state,n\nTotal,{3 * count}\n" + "A,3\n" * count)
    with pytest.warns(InputWarning, match="first row.*sum of the others"):
        assert_reads(source, {"state": ["A"] * count, "n": [3] * count})
    assert len(source.df(skipfooter=0)) == count + 1
    assert len(make_input("firm,n\nTotal,9\nShell,4\nBP,3\n").df()) == 3


def test_subtotals_are_kept_and_reported(make_input):
    with pytest.warns(InputWarning, match="has subtotals, such as 'North total'"):
        assert len(make_input("city,n\nA,10\nB,25\nNorth total,35\nC,7\nD,9\nE,4\nF,1\n").df()) == 7


def test_a_firm_named_total_is_data(make_input):
    with pytest.warns(InputWarning, match="isn't the sum of the others. It was kept"):
        assert make_input("rank,firm,n\n1,Shell,10\n2,BP,20\n3,Total,45\n").df().n.tolist() == [10, 20, 45]


def test_each_remedy_works(make_input):
    def read(content, **options):
        return make_input(content).df(**options).values.tolist()

    assert read("name,n\na,1\nTotal,1\n", skipfooter=0) == [["a", 1], ["Total", 1]]
    assert read("land,n\nA,1200\nB,345\nC,17\nWorld,1562\n", nrows=3)[-1] == ["C", 17]
    assert read("name\nSmith, John\nDoe, Jane\n", sep="\n") == [["Smith, John"], ["Doe, Jane"]]
    assert read("tags\na;b\nc;d\n", skiprows=1) == [["c", "d"]]
    assert (
        read("a;1,5\nb;2,5\n", header=None)
        == read("a;1,5\nb;2,5\n", names=["x", "y"])
        == [["a", 1.5], ["b", 2.5]]
    )
    assert read("a,b\n1,2\n3,4\n\nc,d\n5,6,7\n", nrows=2) == [[1, 2], [3, 4]]
    assert read("a,b\n1,2\n3,4\n\nc,d\n5,6\n", skiprows=4) == [[5, 6]]
    assert read('id,part\n1,"\n2,nut\n3,"\n', quoting=3) == [[1, '"'], [2, "nut"], [3, '"']]
    assert read('a\n"1,234"\n', decimal=",") == [[1.234]] and read('a\n"1,234"\n', decimal=".") == [[1234]]
    assert make_input("a,b\n1,1\n..,-999.0\n").df(na_values=["..", -999]).sum().tolist() == [1, 1]
    assert make_input("a\n $ 5 \n $ -  \n").df(na_values=[" $ -  "]).a.sum() == 5
    stacked = make_input("Title\nPlan,,Actual,\nunits,sales,units,sales\n1,2,3,4\n")
    assert stacked.df(skiprows=1, header=[0, 1])["Actual", "sales"].tolist() == [4]
    assert stacked.rows(skiprows=1, header=[0, 1])[0]["Plan_sales"] == "2"


@pytest.mark.parametrize("count", [70, 447, 448, 511, 512, 960, 3000])
def test_the_end_of_a_long_file_counts_as_its_start_does(make_input, count):
    frame = make_input("id,zip,n,\n" + "1,2,3,\n" * count + "5,007,0.5,checked\n").df()
    assert (len(frame), frame.iloc[-1].tolist(), frame.zip[0]) == (count + 1, [5, "007", 0.5, "checked"], "2")
    with pytest.warns(InputWarning, match="sum of the others"):
        assert make_input("id,n\n" + "1,3\n" * count + f"Total,{3 * count}\n").df().id.sum() == count


def test_types_are_those_of_pandas_unless_exact(make_input):
    text = "n,x,ok\n1,0.1,True\n,0.2,\n"
    pd.testing.assert_frame_equal(make_input(text).df(), pd.read_csv(io.StringIO(text)))
    exact = make_input(text).df(exact=True)
    assert (exact.n.dtype, str(exact.x.sum()), exact.ok.dtype) == ("Int64", "0.3", "boolean")


@pytest.mark.parametrize(
    "options",
    [
        {"usecols": [0, 2]},
        {"usecols": lambda name: name != "n"},
        {"usecols": ["day", "x"], "index_col": 0, "parse_dates": True},
        {"index_col": ["n", "name"]},
        {"index_col": False},
        {"parse_dates": ["day"]},
        {"parse_dates": [1], "dayfirst": False},
        {"nrows": 1},
        {"dtype": str},
        {"dtype": {"n": float, 3: "category"}},
        {"converters": {"n": lambda cell: cell * 2}},
        {"header": None},
        {"header": 1},
        {"header": [0, 1]},
        {"names": list("abcd"), "header": 0},
        {"skiprows": [1]},
        {"skipfooter": 1, "engine": "python"},
        {"sep": r"\s*,\s*", "engine": "python"},
        {"delimiter": ";"},
        {"comment": "b"},
        {"na_values": ["a", 0.5]},
        {"na_values": {"name": "b"}, "keep_default_na": False},
        {"na_filter": False},
        {"true_values": ["a"], "false_values": ["b"]},
        {"decimal": ","},
        {"thousands": ","},
    ],
    ids=lambda options: "+".join(options),
)
def test_options_work_as_in_pandas(make_input, options):
    text = "n,day,x,name\n1,2026-01-31,0.5,a\n2,2026-02-01,1.5,b\n"
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", InputWarning)
        frame = make_input(text).df(**options)
    pd.testing.assert_frame_equal(frame, pd.read_csv(io.StringIO(text), **options))


def test_rules_hold_beside_options(make_input):
    source = make_input("Title\nzip;n;x\n10115;1.234;0,5\n01067;2;1\n")
    assert columns(source.df(thousands=".")) == {"zip": ["10115", "01067"], "n": [1234, 2], "x": [0.5, 1]}
    assert source.df(index_col="zip", dtype={"x": "float32"}).x.to_dict() == {"10115": 0.5, "01067": 1}
    assert source.df(on_bad_lines="error").zip.tolist() == ["10115", "01067"]
    assert [chunk.zip.tolist() for chunk in source.df(chunksize=1)] == [["10115"], ["01067"]]
    assert make_input('a\tb\n"Big" Joe\t1\n', "tsv").df(quoting=3).a[0] == '"Big" Joe'


LANDS = "A,1200\nB,345\nC,17\n"


@pytest.mark.parametrize(
    "rows",
    [
        "World,1562\n" + LANDS,
        "Germany,1562\n" + LANDS,
        ",1562\n" + LANDS,
        "World,9\nA,4\nB,5\n",
        "World,9000\n" + "A,3\n" * 3000,
    ],
    ids=lambda rows: rows[:12],
)
def test_a_first_row_that_is_the_sum_under_another_label_is_a_question(make_input, rows):
    source = make_input(f"land,n\n{rows}")
    for read in (type(source).df, type(source).rows, in_sqlite):
        with pytest.raises(InputError, match="first row may be a total.*skiprows= and names=.*skipfooter=0"):
            read(source)
    total = source.df(skipfooter=0).n[0]
    assert source.df(skiprows=2, names=["land", "n"]).n.sum() == total


@pytest.mark.parametrize("rows", ["World,900,2.5\nA,800,-1.5\nB,60,7.5\nC,40,1\n", "A,4,1\nB,5,3\nAll,9,2\n"])
def test_a_column_that_is_no_sum_does_not_hide_a_total(make_input, rows):
    with pytest.raises(InputError, match="row may be a total"):
        make_input(f"land,n,growth\n{rows}").df()


@pytest.mark.parametrize(
    "rows", ["World,1700\n" + LANDS, "a,9\nb,3\nc,2\nd,1\ne,1\nf,1\ng,1\n", "a,3\nb,2\nc,1\n"]
)
def test_a_first_row_that_is_no_sum_or_one_by_chance_is_data(make_input, rows):
    assert len(make_input(f"land,n\n{rows}").df()) == rows.count("\n")


@pytest.mark.parametrize("options", [{"on_bad_lines": "skip"}, {"comment": "#"}, {"sep": ", *"}])
def test_the_foot_is_judged_when_pandas_finds_the_cells(make_input, options):
    for rows in (LANDS + "Total,1562\n", "Total,1562\n" + LANDS, LANDS + "Total,1562\n,\nSource: us\n"):
        with pytest.warns(InputWarning, match="sum of the others|notes beneath"):
            assert make_input(f"land,n\n{rows}").df(**options).n.tolist() == [1200, 345, 17]
    source = make_input(f"land,n\n{LANDS}World,1562\n")
    with pytest.raises(InputError, match="may be a total.*nrows=3"):
        source.df(**options)
    assert [len(source.df(**options, **more)) for more in ({"nrows": 3}, {"skipfooter": 0})] == [3, 4]


def test_a_total_of_rows_that_were_skipped_is_a_question(make_input):
    with pytest.raises(InputError, match="may be a total.*nrows=3"):
        make_input(f"land,n\n{LANDS}D,E,100\nTotal,1662\n").df(on_bad_lines="skip")


@pytest.mark.parametrize(
    ("name", "cells"),
    [("a", ["1.1", "1.10", "2"]), ("a", ["3.9", "3.10", "3.11"]), ("appVersion", ["22.04", "22.10"])],
)
def test_versions_stay_text(make_input, name, cells):
    source = make_input(f"what,{name}\n" + "".join(f"x,{cell}\n" for cell in cells))
    with pytest.warns(InputWarning, match="may hold versions"):
        assert source.df()[name].tolist() == in_sqlite(source)[name] == cells
    assert source.df(dtype={name: float})[name].tolist() == list(map(float, cells))


@pytest.mark.parametrize(
    "cells", [["1.10", "2.20"], ["12.5", "3.50", "4"], ["2.5", "2.50", "1.05"], ["1.1", "1.11", "1.0"]]
)
def test_fractions_with_a_last_zero_are_numbers(make_input, cells):
    assert make_input("\n".join(["conversion", *cells])).df().conversion.tolist() == list(map(float, cells))


@pytest.mark.parametrize("others", [("2,5", ".."), ("2,5 %", "3 %"), ("2,5 kg", "1,25 kg"), ("1,5", "2,5")])
def test_decimal_commas_in_a_doubtful_column_put_a_lone_point_in_doubt(make_input, others):
    source = make_input('a,b\n1.234,"{}"\n5.678,"{}"\n'.format(*others))
    with pytest.warns(InputWarning, match="'a' .* two ways"):
        assert source.df(usecols=["a"]).a.tolist() == ["1.234", "5.678"]
    assert source.df(usecols=["a"], decimal=",").a.tolist() == [1234, 5678]


@pytest.mark.parametrize(("name", "other"), [("x", "DE"), ("x", "EMEA"), ("country", "NA")])
def test_na_among_codes_is_kept(make_input, name, other):
    source = make_input(f"{name},n,note\n{other},NA,NA\nNA,2,late\n")
    with pytest.warns(InputWarning, match="NA among codes.*na_values"):
        assert_reads(source, {name: [other, "NA"], "n": [None, 2], "note": [None, "late"]})
    assert columns(source.df(na_values=["NA"]))[name][1] is None


@pytest.mark.parametrize(
    ("content", "sep", "rows"),
    [
        ("name   n\nAnn   12\nBob    7\n", r"\s+", [["Ann", 12], ["Bob", 7]]),
        ("name n\nAnn 12\nBob 7\n", r"\s+", [["Ann", 12], ["Bob", 7]]),
        ("x y z\n191 36 50\n189 37 52\n", r"\s+", [[191, 36, 50], [189, 37, 52]]),
        ("x y\n1 2\n3 4\n", r"\s+", [[1, 2], [3, 4]]),
        (
            "name      city\nAnn Lee   Lund\nBob       Den Haag\n",
            r"\s{2,}",
            [["Ann Lee", "Lund"], ["Bob", "Den Haag"]],
        ),
    ],
)
def test_columns_between_spaces_are_not_one_column(make_input, content, sep, rows):
    source = make_input(content)
    for read in (type(source).df, type(source).rows, in_sqlite):
        with pytest.raises(InputError, match=re.escape(f"sep=r'{sep}'")):
            read(source)
    assert source.df(sep=sep).values.tolist() == rows
    assert source.df(sep="\n", header=0).shape == (2, 1)


@pytest.mark.parametrize(
    "content",
    [
        "full name\nAnn Lee\nBob Ek\n",
        "room name\nRoom 1\nRoom 2\n",
        "start time\n2026-01-01 10:00\n2026-01-02 11:00\n",
        "note\nGood.  Very good.\nNot so good.  Bad.\n",
        "amount due\n1 500\n2 750\n",
    ],
)
def test_one_column_may_have_spaces(make_input, content):
    assert len(make_input(content).rows()[1]) == 1


@pytest.mark.parametrize(
    "rows",
    [
        ["INV-9,Ann", "INV-10,Bob", "INV-11,Cy"],
        ["DE,Germany", "FR,France", "NL,Netherlands"],
        [f"A{letter}a,{letter.upper()}b" for letter in "bcdefghijklm"],
    ],
)
def test_a_first_row_of_words_that_goes_on_a_pattern_is_no_header(make_input, rows):
    with pytest.raises(InputError, match="header=None"):
        make_input("\n".join(rows)).df()
    for header in ("ID,Name", "Fruit,Colour", "key,label"):
        assert len(make_input("\n".join([header, *rows])).df()) == len(rows)


@pytest.mark.parametrize(("word", "times", "strays"), [("Zoë", 5000, 1), ("Zoë", 1, 500), ("Győr", 500, 1)])
def test_utf8_with_stray_bytes_is_a_question(make_input, word, times, strays):
    source = make_input(b"k,v\n" + f"{word},1\n".encode() * times + b"caf\xe9,2\n" * strays)
    with pytest.raises(InputError, match="encoding="):
        source.rows()
    assert source.rows(encoding="utf-8", encoding_errors="replace")[0]["k"] == word


def test_windows_1252_that_is_utf8_by_chance_is_read(make_input):
    text = "Er sagte „Gruß“ und ging in die Küche, wo das Essen auf dem Tisch stand.\n"
    with pytest.warns(InputWarning, match="Windows-1252 was assumed"):
        assert make_input(text.encode("cp1252")).text() == text


@pytest.mark.parametrize(
    ("content", "name", "values"),
    [
        ("item,price\nTea,1.10\nBun,1.9\nPie,2.5\n", "price", [1.1, 1.9, 2.5]),
        ("p,v\nLaptop,1500\nMon,700\nDesk,500\nChair,300\n", "v", [1500, 700, 500, 300]),
        ("CC,Country\nCA,Canada\nCC,Cocos Islands\nCH,Switzerland\n", "CC", ["CA", "CC", "CH"]),
        ("Name,ID\nHawaii,HI\nIdaho,ID\nIowa,IA\n", "ID", ["HI", "ID", "IA"]),
        ("Name,Type\nid,Integer\ntitle,Text\nkind,Type\nx,Text\n", "Name", ["id", "title", "kind", "x"]),
    ],
)
def test_a_clean_file_is_not_doubted_for_a_coincidence(make_input, content, name, values):
    source = make_input(content)
    assert source.df()[name].tolist() == in_sqlite(source)[name] == values


def test_one_usual_name_that_comes_again_makes_no_header(make_input):
    with pytest.raises(InputError, match="header=None"):
        make_input("Boise,ID\nReno,NV\nNampa,ID\n").df()


def test_digits_of_another_script_are_shown_as_the_cause(make_input):
    with pytest.warns(InputWarning, match="such as '١٢'"):
        make_input("n\n1\n2\n١٢\n").df()


@pytest.mark.pinned
@pytest.mark.parametrize(
    ("cell", "value"),
    [("1e-400", "1E-400"), ("1e+400", "1E+400"), ("1.5e400", "1.5E+400"), ("1e-300", 1e-300)],
)
def test_arrow_keeps_a_number_beyond_the_floats(make_input, cell, value):
    assert make_input(f"n\n1.5\n{cell}\n").arrow()["n"][1].as_py() == value
