"""A policy with a public, a confidential and a results-only source, on an upstream that notes who fetched."""

from urllib.parse import parse_qs, urlsplit

from support.gateway import KEYS
from support.plain import plain_policy

MINT_KEY = "orchestrator-secret-0b94d7e1c5a3"
RESULT = "123456"
# What a run on the results-only source pays for RESULT, which is as large as one may be.
PRICE = len(RESULT) + 8


class FlowScene:
    """Each name in `spenders` is a key that can afford `affordable` runs on the results-only source."""

    def __init__(self, upstream, spenders=(), affordable=3):
        self.upstream = upstream
        endpoints = {}
        for name in ("public", "confidential", "released"):
            upstream.serve(f"/{name}", int(RESULT))
            endpoints[name] = {"get": {"path": f"/{name}", "params": {"who": {"type": "string"}}}}
        release = {"max_bytes": len(RESULT), "bytes_per_day": affordable * PRICE}
        sources = {
            "public": upstream.source(endpoints["public"]),
            "confidential": upstream.source(endpoints["confidential"], confidential=True),
            "released": upstream.source(endpoints["released"], release=release),
        }
        keys = {name: {"secret": {"env": name.upper()}, "sources": "*"} for name in spenders}
        keys["orchestrator"] = {"secret": {"env": "MINT_KEY"}, "sources": "*", "mint": True}
        self.policy = plain_policy(sources=sources, keys=KEYS | keys)
        self.env = {name.upper(): self.secret_of(name) for name in spenders} | {"MINT_KEY": MINT_KEY}

    @staticmethod
    def secret_of(spender):
        return f"{spender}-secret-6f2a81c09d4e"

    def fetchers(self, source):
        """The `who` of each request that reached this source."""
        targets = (urlsplit(request.target) for request in list(self.upstream.requests))
        return [parse_qs(each.query)["who"][0] for each in targets if each.path == f"/{source}"]


def ask_for_token(gateway):
    wish = {"sources": ["public", "confidential"], "ttl_s": 3600}
    return gateway.call("POST", "/v1/tokens", wish, MINT_KEY)


def mint(gateway):
    reply = ask_for_token(gateway)
    assert reply.status == 201, reply.body
    return reply.json


def read(gateway, source, key, who="anyone"):
    spec = {"source": source, "endpoint": "get", "params": {"who": who}}
    return gateway.post_run("inputs['x'].json()", key=key, inputs={"x": spec})


def is_marked(gateway, key):
    reply = read(gateway, "public", key)
    assert reply.status == 200 or reply.json["code"] == "flow_denied", reply.body
    return reply.status != 200
