"""clients/python/examples, each with a scripted model that makes mistakes and then gets it right."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from support.gateway import KEY, ROOT
from support.shop import shop_gateway

TOTAL = "sum(row['total'] for row in inputs['sales'].rows())"
ENVIRONMENT = {
    "PYTHONPATH": f"{ROOT}/clients/python:{ROOT}/clients/python/examples",
    "OTEL_SDK_DISABLED": "true",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
}


def total_of(table):
    sales = {"source": "shop", "sql": f"SELECT * FROM {table}"}
    return ["execute_python", {"code": TOTAL, "inputs": {"sales": sales}}]


@pytest.fixture
def drive(client_python, tmp_path):
    def drive(example, *calls):
        script = Path(__file__).with_name("scripted_models.py")
        command = [client_python("tools"), script, example, gateway.url, KEY, json.dumps(calls)]
        done = subprocess.run(
            command, env=os.environ | ENVIRONMENT, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    with shop_gateway(tmp_path) as gateway:
        yield drive


def test_plain_tool_calling(drive):
    no_code, misspelt, right, again = drive(
        "tool_calling",
        ["execute_python", {}],
        total_of("order_"),
        total_of("orders"),
        ["execute_python", {"code": "len(inputs['sales'].rows())"}],
    )
    assert '"code"' in no_code
    assert misspelt.startswith("invalid_sql") and "orders" in misspelt
    assert [json.loads(told)["result"] for told in (right, again)] == [44, 3]


def test_pydantic_ai_over_mcp(drive):
    sources, misspelt, right = drive(
        "pydantic_ai_mcp", ["list_sources", {}], total_of("order_"), total_of("orders")
    )
    assert "orders" in json.dumps(sources) and "orders" in json.dumps(misspelt)
    assert right["result"] == 44
