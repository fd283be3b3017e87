"""A failed run says where it failed, and what to try."""

import pytest

SALES = {"sales": {"json": [{"Country": "NL", "Total": 2}]}}


def test_exception_keeps_output_and_drops_the_result(gateway):
    run = gateway.run("import json\nresult = 1\nprint('so far', end='')\njson.loads('{')", "error")
    assert (run["stdout"], run["stderr"], run["result"], run["exit_code"]) == ("so far", "", None, 1)
    assert (run["error"]["type"], run["error"]["line"]) == ("JSONDecodeError", 4)
    assert run["error"]["traceback"].count('File "') == 1


def test_exit_code(gateway):
    run = gateway.run("import sys\nsys.exit(3)", "error")
    assert (run["exit_code"], run["error"]["type"], run["error"]["line"]) == (3, "SystemExit", 2)


def test_timeout_names_the_line(gateway):
    code = "import time\nprint('begun', end='')\ntime.sleep(60)"
    assert gateway.interrupted(code, line=3, limits={"timeout_ms": 500})["stdout"] == "begun"


@pytest.mark.parametrize(
    "mistake",
    ["frame['total']", "frame.total", "frame.groupby('Country')['total']", "frame.sort_values('total')"],
)
def test_missing_column_lists_the_columns(gateway, mistake):
    error = gateway.run(f"frame = inputs['sales'].df()\n{mistake}", "error", inputs=SALES)["error"]
    assert "'Country', 'Total'" in error["hint"]
    assert error["traceback"].count("Error: ") == 1


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("inputs['Sales']", "Did you mean 'sales'?"),
        ("import absent", "pandas"),
        ("open('/usr/out.csv', 'w')", "/workspace"),
        ("open(inputs['sales'].path, 'w')", "/workspace"),
        ("with open('/tmp/big', 'wb') as f:\n    while True: f.write(bytes(1 << 20))", "scratch_mb"),
        (
            "from threading import *\nwhile True: Thread(target=Event().wait, daemon=True).start()",
            "fewer workers",
        ),
    ],
)
def test_hint(gateway, code, advice):
    assert advice in gateway.run(code, "error", inputs=SALES)["error"]["hint"]


def test_hint_for_a_download(gateway, tripwire):
    code = f"import pandas as pd\npd.read_csv('{tripwire.url}/sales.csv')"
    assert "no network" in gateway.run(code, "error")["error"]["hint"]
