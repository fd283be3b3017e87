"""What a new user does with the `sluis` on PATH, in the working directory. Prints what came of it, as JSON.

It is copied into a container, so it needs only the standard library.
"""

import json
import sqlite3
import subprocess
import urllib.request
from contextlib import closing
from pathlib import Path

REQUEST = {
    "inputs": {"sales": {"source": "shop", "sql": "SELECT country, total FROM orders"}},
    "code": "inputs['sales'].df().groupby('country').total.sum()",
}
RESULT = {"BE": 5, "NL": 42}


def make_shop(path):
    with closing(sqlite3.connect(path)) as shop:
        shop.executescript("""
            CREATE TABLE orders(country TEXT, total INTEGER);
            INSERT INTO orders VALUES ('NL', 40), ('BE', 5), ('NL', 2)""")


def post_run(url):
    key = Path("sluis.key").read_text().strip()
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
    request = urllib.request.Request(f"{url}/v1/runs", json.dumps(REQUEST).encode(), headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as reply:
        return json.load(reply)


def main():
    make_shop("shop.db")
    subprocess.run(["sluis", "init", "shop.db"], check=True, stdout=subprocess.DEVNULL)
    # A container has no cgroups to give. tests/vm/service.py has the hard limits.
    policy = Path("policy.json")
    policy.write_text(policy.read_text().replace('"allow_soft_limits": false', '"allow_soft_limits": true'))

    options = ["--policy", "policy.json", "--state", "state"]
    serve = ["sluis", "serve", *options, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as gateway:
        try:
            run = post_run(gateway.stdout.readline().removeprefix("listening on ").strip())
        finally:
            gateway.terminate()
    doctor = subprocess.run(["sluis", "doctor", "--json", *options], stdout=subprocess.PIPE)
    print(json.dumps({"run": run, "exit_code": gateway.returncode, "doctor": json.loads(doctor.stdout)}))


if __name__ == "__main__":
    main()
