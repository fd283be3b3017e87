"""A script's value reaches the caller whole."""

import json


def test_final_expression_then_variable_then_null(gateway):
    assert [gateway.result(code) for code in ("result = 1\n2", "result = 1\nprint()", "x = 1")] == [
        2,
        1,
        None,
    ]


def test_gateway_changes_no_value(gateway):
    values = [2**64 + 1, -(10**40), 0.1 + 0.2, 5e-324, 1.0, -0.0, "a\0b", "😀\u2028", {"": {"\0": []}}, False]
    assert repr(gateway.result(repr(values))) == repr(values)


def test_values_that_json_lacks(gateway):
    code = """
        from datetime import date
        from decimal import Decimal
        [float("nan"), float("-inf"), Decimal("1.10"), date(2025, 1, 2), b"a", "\\ud800", range(2)]
        """
    expected = [None, "-Infinity", "1.10", "2025-01-02", {"base64": "YQ=="}, "\ufffd", "range(0, 2)"]
    assert gateway.result(code) == expected


def test_frames_and_series(gateway):
    code = """
        import pandas as pd
        totals = pd.DataFrame({"land": ["NL", "BE", "NL"], "n": [1, 2, 3]}).groupby("land").sum()
        totals, totals.n, totals.n.max()
        """
    assert gateway.result(code) == [[{"land": "BE", "n": 2}, {"land": "NL", "n": 4}], {"BE": 2, "NL": 4}, 4]


def test_deepest_result_arrives_and_a_deeper_one_fails(gateway):
    code = "result = 0\nfor _ in range({}): result = [result]"
    assert json.dumps(gateway.result(code.format(200))) == "[" * 200 + "0" + "]" * 200
    assert gateway.run(code.format(201), "error")["error"]["type"] == "ResultError"


def test_result_of_several_frames(gateway):
    assert gateway.result("'€' * 200_000") == "€" * 200_000


def test_result_past_the_limit_becomes_a_file(gateway):
    run = gateway.run("list(range(300_000))")
    assert (run["result"], run["truncated"]["result"]) == (None, True)
    assert run["result_preview"].startswith("[0,1,2,")
    (file,) = run["files"]
    assert (file["name"], gateway.call("GET", file["url"]).json) == ("result.json", list(range(300_000)))


def test_file_left_open_comes_back_complete(gateway):
    (file,) = gateway.run("out = open('out.csv', 'w')\nprint('a,b', file=out)")["files"]
    assert gateway.call("GET", file["url"]).body == b"a,b\n"
