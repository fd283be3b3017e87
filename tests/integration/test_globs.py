"""The files of a glob as one table."""

import gzip
import json
import re

import pytest

from support.gateway import ROOT, Gateway, sluis
from support.plain import plain_policy
from support.sessions import Session

[REQUEST] = map(json.loads, re.findall(r"```json\n(.*?)```", (ROOT / "docs/globs.md").read_text(), re.DOTALL))
SALES = {"source": "reports", "glob": "2026/*.csv*"}


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    top = tmp_path_factory.mktemp("globs")
    (top / "reports/2026").mkdir(parents=True)
    (top / "reports/2026/01.csv").write_text("town,amount\nLund,1\nOslo,2\nTotal,3\n")
    (top / "reports/2026/02.csv.gz").write_bytes(gzip.compress(b"amount;town\n4,5;Gent\n"))
    (top / "reports/2026/.03.csv").write_text("town,amount\nHidden,100\n")
    sources = {"reports": {"type": "folder", "path": "reports"}}
    policy = plain_policy({"preload": ["pandas"]}, sources=sources, audit={"keep": ["inputs"]})
    with Gateway(top, policy) as running:
        yield running


@pytest.fixture
def glob(gateway, tmp_path):
    """Writes the files 0.csv, 1.csv and so on, and gives the input that matches them."""

    def write(*contents, extension="csv"):
        folder = gateway.policy.parent / "reports" / tmp_path.name
        folder.mkdir()
        for at, content in enumerate(contents):
            (folder / f"{at}.{extension}").write_bytes(
                content if isinstance(content, bytes) else content.encode()
            )
        return {"source": "reports", "glob": f"{tmp_path.name}/*"}

    return write


def test_the_example(gateway):
    assert gateway.result(**REQUEST) == {"2026/01.csv": 3, "2026/02.csv.gz": 4.5}


@pytest.mark.parametrize(
    ("files", "whole"),
    [
        (["a,b\n1,x\n", "b,a\ny,2.5\n"], "a,b\n1,x\n2.5,y\n"),
        (["zip,n\n12345,1\n", "zip,n\n01067,2\n"], "zip,n\n12345,1\n01067,2\n"),
        (["c,n\nNA,1\n", "c,n\nSE,NA\n"], "c,n\nNA,1\nSE,NA\n"),
        (["c,n\nx,1\n", "c;n\ny;NA\n"], "c,n\nx,1\ny,NA\n"),
        (["c,n\nx,N/A\n", '[{"c": "y", "n": 2.5}]'], "c,n\nx,N/A\ny,2.5\n"),
        (["c,n\nNA,1\n", "c;n\nSE;2\n"], "c,n\nNA,1\nSE,2\n"),
        (["c,n\nx,\n", "", "c,n\n", "c,n\ny,2\n"], "c,n\nx,\ny,2\n"),
        (["c;n\nx;1,234\n", "c;n\ny;2,5\n"], "c,n\nx,1.234\ny,2.5\n"),
        (["c;n\nx;1.234,5\n", "c;n\ny;1,234.5\n", "c\tn\nz\t7\n"], "c,n\nx,1234.5\ny,1234.5\nz,7\n"),
        (["c,n\nx,1\ny,2\n", "c,n\nz,3\nw,unknown\n"], "c,n\nx,1\ny,2\nz,3\nw,unknown\n"),
        (["c;n\nx;9007199254740993\n", "c,n\ny,\n"], "c,n\nx,9007199254740993\ny,\n"),
        (
            ['[{"c": "x", "n": 1}]', '{"n": null, "c": "y"}\n{"c": "z", "n": 2}\n', "[]"],
            '[{"c":"x","n":1},{"c":"y"},{"c":"z","n":2}]',
        ),
        (["c,n\nx,1\n", '[{"c": "y", "n": 2.5}]'], "c,n\nx,1\ny,2.5\n"),
        (["c,v\nx,1.1\n", "c,v\ny,1.10\n"], "c,v\nx,1.1\ny,1.10\n"),
        pytest.param(
            ["c,n\nx,007\n", "n,c\n" + "2,y\n" * 4000 + "3\n", "c,n\nz,4\n"],
            "c,n\nx,007\n" + "y,2\n" * 4000 + ",3\nz,4\n",
            id="long",
        ),
    ],
)
def test_the_table_equals_that_of_one_file(gateway, glob, files, whole):
    code = "import pandas\npandas.testing.assert_frame_equal(inputs['x'].df(), inputs['y'].df())"
    gateway.run(code, inputs={"x": glob(*files), "y": {"text": whole}})


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (["a,b\n1,2\n", "a,c\n1,2\n"], "lacks ['b'] and adds ['c']"),
        (["a,b\nx,2\n", "a,b\ny,many\n"], "holds text"),
        (['[{"a": 1}]', '[{"a": "1"}]'], "holds text"),
        (["a,b\nx,$2\n", "a;b\ny;3 €\n"], "amounts in €"),
        (["a,b\nx,2\n", "a,b\nx,2\ny,3\nz,4,5\n"], "cells"),
    ],
)
def test_files_that_disagree_are_named(gateway, glob, files, words):
    error = gateway.run("inputs['x'].df()", "error", inputs={"x": glob(*files)})["error"]
    assert error["type"] == "InputError" and "/1.csv" in error["message"] and words in error["message"], error


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (["a;n\nx;1.234\n", '[{"a": "y", "n": 2.5}]'], "two ways"),
        (["a;n\nx;1.234\n"], "two ways"),
        (["a,n\nx,$2\n", "a;n\ny;3 €\n"], "$2"),
    ],
)
def test_a_numeric_dtype_settles_no_more_than_in_one_file(gateway, glob, files, words):
    inputs = {"x": glob(*files)}
    for code in (
        "inputs['x'].df(dtype={'n': float})",
        "list(inputs['x'].df(dtype={'n': float}, chunksize=1))",
    ):
        error = gateway.run(code, "error", inputs=inputs)["error"]
        assert error["type"] == "InputError" and words in error["message"], error
    written = gateway.result("inputs['x'].df(converters={'n': str}).n[0]", inputs=inputs)
    assert written == re.split("[,;]", files[0])[-1].strip()


def test_options(gateway, glob):
    inputs = {"x": glob("a,b\nx,2\n", "a,b,c\ny,many,1\n", 'broken,"\n') | {"format": "csv"}}
    code = "inputs['x'].df(union_by_name=True, dtype={'b': str}, nrows=2)"
    assert gateway.result(code, inputs=inputs) == [
        {"a": "x", "b": "2", "c": None},
        {"a": "y", "b": "many", "c": 1},
    ]


@pytest.mark.pinned
@pytest.mark.parametrize("method", ["to_parquet", "to_excel"])
def test_binary_formats(gateway, glob, method, tmp_path):
    import pandas

    def saved(**columns):
        path = tmp_path / ("one.xlsx" if method == "to_excel" else "one.parquet")
        getattr(pandas.DataFrame(columns), method)(path, index=False)
        return path.read_bytes()

    spec = glob(
        saved(n=[1], c=["x"]), saved(c=["y", "z"], n=[2.5, None]), saved(n=["a"], c=["w"]), extension="bin"
    )
    sound = spec | {"glob": spec["glob"].replace("*", "[01].bin")}
    assert gateway.result("inputs['x'].arrow().to_pydict()", inputs={"x": sound}) == {
        "n": [1, 2.5, None],
        "c": ["x", "y", "z"],
    }
    assert "2.bin" in gateway.run("inputs['x'].df()", "error", inputs={"x": spec})["error"]["message"]


@pytest.mark.pinned
def test_dates_as_text_and_in_two_units(gateway, glob):
    import pandas

    def saved(day, unit):
        return pandas.DataFrame({"d": pandas.to_datetime([day]).as_unit(unit), "n": [1]}).to_parquet()

    spec = glob(saved("2026-01-01", "us"), saved("2026-02-01", "ns"), "d,n\n25/03/2026,1\n", extension="bin")
    message = gateway.run("inputs['x'].df()", "error", inputs={"x": spec})["error"]["message"]
    assert "2.bin" in message and "parse_dates=" in message
    code = "inputs['x'].df(parse_dates=['d']).d.dt.month.tolist()"
    assert gateway.result(code, inputs={"x": spec}) == [1, 2, 3]


@pytest.mark.parametrize("language", ["sqlite", pytest.param("duckdb", marks=pytest.mark.pinned)])
def test_sql(gateway, language):
    inputs = {"x": SALES | {"params": {"file_column": "f"}}}
    sql = "SELECT sum(amount) AS total, count(DISTINCT f) AS files FROM x"
    assert gateway.result(sql, language=language, inputs=inputs) == [{"total": 7.5, "files": 2}]


def test_other_tools_get_one_clean_file(gateway):
    clean = "town,amount\nLund,1\nOslo,2\nGent,4.5\n"
    assert gateway.run('cat "$INPUT_x"', language="bash", inputs={"x": SALES})["stdout"] == clean
    code = "x = inputs['x']\n[open(x.path).read(), x.text(), x.files]"
    assert gateway.result(code, inputs={"x": SALES}) == [clean, clean, ["2026/01.csv", "2026/02.csv.gz"]]


def test_fetch_sessions_and_replay(gateway, glob):
    spec = glob('{"n": 1}', '{"n": 2}') | {"format": "jsonl"}
    with Session(gateway) as session:
        session.run("None", inputs={"x": spec})
        assert session.result("inputs['x'].rows()") == [{"n": 1}, {"n": 2}]
    run = gateway.run(
        f"from sluis import fetch\ninputs['x'].rows() + fetch({spec}).rows()",
        inputs={"x": spec},
        may_fetch=["reports"],
    )
    assert run["result"] == [{"n": 1}, {"n": 2}] * 2
    for file in (gateway.policy.parent / "reports").glob(spec["glob"]):
        file.unlink()
    replayed = sluis("replay", "--policy", gateway.policy, "--state", gateway.state, run["id"])
    assert replayed.returncode == 0, replayed.stdout + replayed.stderr


def test_refusals(gateway, glob):
    for more in ({"glob": "2027/*"}, {"glob": "2026/.*"}):
        gateway.refusal(SALES | more, "denied")
    for more in ({"glob": "../*"}, {"glob": "*/" * 32 + "*"}, {"params": {"other": 1}}):
        gateway.refusal(SALES | more, "invalid_request")
    assert "10000 files" in gateway.refusal(glob(*[""] * 10_001), "input_too_large")["detail"]
