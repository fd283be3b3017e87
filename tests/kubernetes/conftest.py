"""One installation serves all of these tests. `./dev test kubernetes` gives them a cluster."""

import importlib
import os
import threading
from unittest import mock

import pytest

from kubernetes import scene
from kubernetes.installation import Address, Installation, get, set_secret, soon, two_replicas
from support import postgres


@pytest.fixture(scope="session")
def node_ip():
    # Without this, kubectl would be talking to whichever cluster its user has.
    if "SLUIS_NODE_IP" not in os.environ:
        pytest.skip("this needs the cluster that ./dev test kubernetes starts")
    return os.environ["SLUIS_NODE_IP"]


def demo_module(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(scene.DEMO)
        return importlib.import_module(name)


@pytest.fixture(scope="session")
def server(node_ip):
    """PostgreSQL, on the node."""
    settings = {"listen_addresses": node_ip, "fsync": "on"}
    with mock.patch.dict(postgres.SETTINGS, settings), postgres.Cluster(postgres.find_programs()) as running:
        with (running.folder / "data/pg_hba.conf").open("a") as rules:
            rules.write("hostssl all all samenet scram-sha-256\n")
        assert running.psql("SELECT pg_reload_conf()").stdout == "t\n"
        yield running


@pytest.fixture(scope="session")
def rates(node_ip):
    module = demo_module("rates_api")
    with module.RatesApi(scene.RATES_TOKEN, (node_ip, 0)) as api:
        api.per_euro = module.PER_EURO
        threading.Thread(target=api.serve_forever, daemon=True).start()
        yield api
        api.shutdown()


@pytest.fixture(scope="session")
def data(node_ip, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    folder.chmod(0o755)
    demo_module("shop").generate(folder / "shop.db")
    (folder / "reports").mkdir()
    (folder / "reports/q1.csv").write_text("n\n7\n")
    return folder


@pytest.fixture(scope="session")
def installation(server, rates, data, tmp_path_factory):
    def new_database(sql):
        return postgres.Database(server, sql).url.replace("127.0.0.1", "node.test") + "?sslmode=require"

    policy = scene.policy(data, f"http://node.test:{rates.server_port}/v1")
    it = Installation(tmp_path_factory.mktemp("overlay"), policy, data)
    warehouse = new_database("CREATE TABLE stock AS SELECT 5 AS n; GRANT SELECT ON stock TO ROLE_")
    it.secrets = scene.SECRETS | {"warehouse.url": warehouse}
    it.prepare_nodes()
    it.apply()
    set_secret("sluis-state", {"url": new_database("ALTER DATABASE ROLE_ OWNER TO ROLE_")})
    set_secret("sluis-secrets", it.secrets)
    two_replicas()
    return it


@pytest.fixture
def replicas(installation):
    return two_replicas()


@pytest.fixture
def service(replicas):
    def has_both():
        slices = get("endpointslices", "--selector=kubernetes.io/service-name=sluis")["items"]
        ready = [each for one in slices for each in one["endpoints"] or [] if each["conditions"]["ready"]]
        return {each["addresses"][0] for each in ready} == {replica.host for replica in replicas}

    def answers():
        try:
            return address.call("GET", "/readyz").status == 200
        except OSError:
            return False

    address = Address(get("service", "sluis")["spec"]["clusterIP"])
    soon(lambda: has_both() and answers())
    return address
