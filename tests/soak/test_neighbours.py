"""Beside each noisy neighbour a quiet caller is served, and the gateway then gives all back."""

import pytest

from support.holdings import await_holdings, holdings
from support.neighbours import NEIGHBOURS, Street

pytestmark = pytest.mark.native

QUIET_RUNS = 100
# What the gateway keeps for later: idle connections to its sources, a session, and fuller pools.
KEPT = {"descriptors": 120, "threads": 2, "processes": 16, "cgroups": 16}


@pytest.mark.parametrize("name", NEIGHBOURS)
def test_a_quiet_caller_never_waits_in_the_queue(name, tmp_path, cluster, upstream):
    load, spec = NEIGHBOURS[name]
    street = Street(tmp_path, cluster, upstream)
    with street.gateway as gateway:
        assert gateway.result("1") == 1
        before = holdings(gateway)
        with load(street):
            for number in range(QUIET_RUNS):
                # With these limits, any wait for a slot or for a neighbour's turn is a refusal.
                limits = {"queue_timeout_ms": 0, "fetch_timeout_ms": 10_000}
                assert (
                    gateway.result(str(number), inputs={"x": spec} if spec else {}, limits=limits) == number
                )
                assert gateway.call("GET", "/healthz", key=None).status == 200
        await_holdings(gateway, {what: count + KEPT.get(what, 0) for what, count in before.items()})
