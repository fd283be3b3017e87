"""The keys and sources of the cluster's tests."""

from kubernetes.installation import shipped_policy
from support.flow import MINT_KEY, people_source
from support.gateway import KEY, ROOT

DEMO = ROOT / "policies/demo"
READER_KEY = "reader-secret-90c4e7a1d35f"
METRICS_KEY = "metrics-secret-6a2f81b7c04e"
GREEDY_KEY = "greedy-secret-2e95c1f8a063"
ROTATED_KEY = "rotated-secret-d71b30e95c28"
RATES_TOKEN = "rates-token-48e0b6f2a97c"
SECRETS = {
    "analyst.key": KEY,
    "reader.key": READER_KEY,
    "orchestrator.key": MINT_KEY,
    "greedy.key": GREEDY_KEY,
    "metrics.key": METRICS_KEY,
    "rotated.key": ROTATED_KEY,
    "rates.token": RATES_TOKEN,
}
RATES = {"source": "rates", "endpoint": "latest", "params": {"base": "EUR"}}
SALES = """SELECT country, currency, quantity * unit_price AS amount FROM customers, orders, order_lines
    WHERE customers.id = customer_id AND order_id = orders.id AND status = 'paid'"""
# A result of max_bytes costs 8 more.
RUNS_IN_BUDGET = 12
RELEASE = {"max_bytes": 8, "bytes_per_day": RUNS_IN_BUDGET * 16}


def secret(name, **more):
    return {"file": f"/etc/sluis/secrets/{name}"} | more


def policy(data, rates_url):
    """The shipped one, with more keys and with sources."""

    def people(name, **more):
        return people_source(data / name, **more) | {"path": f"/srv/data/{name}"}

    latest = {"path": "/rates/{base}", "records": "/rates", "params": {"base": {"enum": ["EUR"]}}}
    sources = {
        "shop": {"type": "sqlite", "path": "/srv/data/shop.db", "tables": "*"},
        "staff": people("staff.db", confidential=True),
        "payroll": people("payroll.db", release=RELEASE),
        "reports": {"type": "folder", "path": "/srv/data/reports"},
        "warehouse": {"type": "postgres", "url": secret("warehouse.url"), "tables": "*"},
        "rates": {
            "type": "http",
            "base_url": rates_url,
            "allow_private_addresses": True,
            "headers": {"Authorization": secret("rates.token", prefix="Bearer ")},
            "endpoints": {"latest": latest},
        },
    }
    keys = {
        "analyst": {"sources": "*"},
        "reader": {"sources": "*"},
        "greedy": {"sources": [], "limits": {"memory_mb": 8192}},
        "orchestrator": {"sources": "*", "mint": True},
        "metrics": {"metrics": True},
        "rotated": {"sources": []},
    }
    keys = {name: key | {"secret": secret(f"{name}.key")} for name, key in keys.items()}
    return shipped_policy() | {"keys": keys, "sources": sources}
