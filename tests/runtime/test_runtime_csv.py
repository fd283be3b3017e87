"""Delimited text as people save it. docs/files.md has the rules."""

import io
import random

import pandas as pd
import pytest

from runtime.readings import columns, in_sqlite
from sluis import csv_frames, csv_survey
from sluis.decoding import InputError, InputWarning

pytestmark = pytest.mark.filterwarnings("error")

TEXT = "city,amount\nMalmö,1234.5\nGent,2\n"
SAVED = [
    "\ufeff" + TEXT.replace("\n", "\r\n"),
    TEXT.replace("\n", "\r"),
    TEXT.rstrip(),
    TEXT.encode("cp1252"),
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
    "city;amount\nMalmö;1.234,50\nGent;2,00\n",
    "city;amount\nMalmö;1\u202f234,5\nGent;2\n",
    '"city","amount"\n"Malmö","1,234.50"\n"",""\n"Gent","2"\n',
]


def through_pandas(source):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(csv_frames, "_SMALL_FILE_BYTES", 0)
        return source.df()


def assert_reads(source, expected):
    for found in (columns(source.df()), columns(through_pandas(source)), in_sqlite(source)):
        assert repr(found) == repr(expected)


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
        ('a,b\n"1,234",0.5\n', {"a": ["1,234"], "b": [0.5]}),
        ('a\n"1,234"\n"1,234,567"\n', {"a": [1234, 1234567]}),
        ("a,b\n1.234,x\n", {"a": [1.234], "b": ["x"]}),
        ("a;b\n1.234;1,234\n", {"a": ["1.234"], "b": ["1,234"]}),
        ("a;b;c\n1.234;1,234;0,5\n", {"a": ["1.234"], "b": [1.234], "c": [0.5]}),
        ("ip;n\n192.168.100.200;0,5\n", {"ip": ["192.168.100.200"], "n": [0.5]}),
        ("day,n\n03/04/2026,1\n", {"day": ["03/04/2026"], "n": [1]}),
        ("name;sum, EUR\nx;2,5\n", {"name": ["x"], "sum, EUR": [2.5]}),
        ("tags\na;b\nc;d\n", {"tags": ["a;b", "c;d"]}),
        (",n\nx,y\nz,1\n", {"Unnamed: 0": ["x", "z"], "n": ["y", "1"]}),
        ("Title\nland,2025,2026\nNL,1,2\n", {"land": ["NL"], "2025": [1], "2026": [2]}),
        ('a\n1\n""\n2\n', {"a": [1, None, 2]}),
        ("a,a\n1\n2,x\n", {"a": [1, 2], "a_2": [None, "x"]}),
        ("a,b,c\n(17.50),2.5-,(1)\n", {"a": [-17.5], "b": [-2.5], "c": ["(1)"]}),
        ("n,tel\n1 500,612 345 678\n3,\n", {"n": [1500, 3], "tel": ["612 345 678", None]}),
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
    assert make_input('["é"]'.encode("utf-16"), "json", charset="utf-8").json() == ["é"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("город\nМосква\n".encode("cp1251"), "neither UTF-8 nor.*encoding="),
        ("city\nMalmö\n".encode() + b"Malm\xf6\n", "mixes UTF-8.*encoding="),
        ("a,b\n1,2,3\n4,5,6\n", "line 2 has 3 cells"),
        ("amount\n1,5\n2,5\n", "line 2 has 2 cells.*sep="),
        ("name\nSmith, John\nDoe, Jane\n", "line 2 has 2 cells"),
        ("a,b\n" + "1,2\n" * 99 + "1,2,3\n", "line 101 has 3 cells"),
        ('a,b\n1,"x\n2,y\n3,"z\n', "line 2 is malformed.*quoting=3"),
        ('a,b\n1,"x\n2,y\n', "line 2 is malformed"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "old .xls"),
    ],
)
def test_what_would_need_a_guess_or_lose_a_row_is_an_error(make_input, content, message):
    source = make_input(content)
    for read in (type(source).df, type(source).rows, through_pandas, in_sqlite):
        with pytest.raises(InputError, match=message):
            read(source)


def test_lines_that_may_be_more_than_a_title_are_reported(make_input):
    source = make_input("Account,7\n\nday,what,sum\n1,x,2\n")
    with pytest.warns(InputWarning, match="skiprows=2"):
        assert source.rows() == source.rows(skiprows=2) == [{"day": "1", "what": "x", "sum": "2"}]


def test_total_is_kept_and_reported(make_input):
    with pytest.warns(InputWarning, match="looks like a total"):
        assert make_input("city,n\nGent,1\nTotal,1\n,\n").df().n.tolist() == [1, 1]
    assert len(make_input("city,n\nGent,1\nTotalia,1\n").rows()) == 2


def test_order_of_day_and_month(make_input):
    for given in (("d\n03/04/2026\n", "csv"), ('[{"d": "03/04/2026"}]', "json")):
        source = make_input(*given)
        with pytest.raises(InputError, match=r"'03/04/2026'.*dayfirst=True"):
            source.df(parse_dates=["d"])
        assert [source.df(parse_dates=["d"], dayfirst=first).d[0].month for first in (True, False)] == [4, 3]
    assert make_input("d\n03/04/2026\n25/04/2026\n").df(parse_dates=["d"]).d.dt.day.tolist() == [3, 25]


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
    pd.testing.assert_frame_equal(make_input(text).df(**options), pd.read_csv(io.StringIO(text), **options))


def test_rules_hold_beside_options(make_input):
    source = make_input("Title\nzip;n;x\n10115;1.234;0,5\n01067;2;1\n")
    assert columns(source.df(thousands=".")) == {"zip": ["10115", "01067"], "n": [1234, 2], "x": [0.5, 1]}
    assert source.df(index_col="zip", dtype={"x": "float32"}).x.to_dict() == {"10115": 0.5, "01067": 1}
    assert source.df(on_bad_lines="error").zip.tolist() == ["10115", "01067"]
    assert [chunk.zip.tolist() for chunk in source.df(chunksize=1)] == [["10115"], ["01067"]]
    assert make_input('a\tb\n"Big" Joe\t1\n', "tsv").df(quoting=3).a[0] == '"Big" Joe'


USUAL = [["1", "-20", "0"], ["0.5", "12.25"], ["0,5", "7"], ["x", "y z"], ["1", "", "NA"], ["True", "false"]]
RARE = [
    *(
        "007",
        "-01",
        "+1",
        " 2",
        "2 ",
        "1.",
        ".5",
        "1.234",
        "1,234",
        "2.0",
        "1e5",
        "1e-5",
        "1.5E3",
        "1.e+3",
        "inf",
    ),
    *(
        "9007199254740993",
        "9223372036854775808",
        "0.1234567890123456789",
        "1234567890123456.5",
        "",
        " ",
        "NA",
    ),
    *("null", "nan", "x", "True", 'a"b', "a\nb", "é", "1_0", "0x1F", "\u22121", "1 234", "-", "1.234,5"),
]


def test_every_route_gives_the_same_frame(make_input, monkeypatch):
    """The rare cells come after the first rows, from which the quick route takes its bearings."""
    monkeypatch.setattr(csv_survey, "_BLOCK_BYTES", 500)
    chance = random.Random(1)
    for rare in RARE * 2:
        separator, pools = chance.choice(",;\t"), chance.sample(USUAL, chance.randint(1, 3))
        rows = [[chance.choice(pool) for pool in pools] for _ in range(70)]
        for cell in (rare, chance.choice(["", "1", *RARE]))[: chance.randint(1, 2)]:
            chance.choice(rows[-4:])[chance.randrange(len(pools))] = cell
        frame = pd.DataFrame(rows).add_prefix("c")
        text = frame.to_csv(sep=separator, index=False, lineterminator=chance.choice(["\n", "\r\n"]))
        source = make_input(f"sep={separator}\n{text}")
        quick = through_pandas(source)
        pd.testing.assert_frame_equal(quick, source.df(), check_exact=True, obj=repr(text[-90:]))
        assert columns(quick) == in_sqlite(source)
