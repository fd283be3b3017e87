"""Policies and code for tests that need no pandas."""

from support.gateway import EVALUATOR

# Gives itself a name that a test can find among the gateway's processes, then waits.
NAMED_SLEEPER = "import ctypes, time\nctypes.CDLL(None).prctl(15, b'sleeper')\ntime.sleep(60)"


def plain_policy(evaluator=None, **more):
    return {"evaluator": {"pool": 1} | EVALUATOR | {"preload": []} | (evaluator or {})} | more


def soft_limits(gateway):
    return gateway.call("GET", "/v1/info").json["isolation"]["soft_limits"]


def errno_of(gateway, statement, **fields):
    """Runs one statement in an evaluator. Gives the name of its OSError's errno, or None if it worked."""
    code = (
        "import ctypes, errno, os, resource, signal, socket\n"
        f"try:\n    {statement}\n    result = None\n"
        "except OSError as error:\n    result = errno.errorcode[error.errno]"
    )
    return gateway.result(code, **fields)
