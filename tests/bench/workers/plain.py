"""Runs each job in this process, with no sandbox. Its argument is a socket's descriptor."""

import io
import sys
from contextlib import redirect_stdout

import pandas  # noqa: F401

from bench.workers.link import serve


def run(code):
    with redirect_stdout(io.StringIO()) as output:
        exec(code, {"__name__": "__main__"})
    return output.getvalue()


serve(sys.argv[1], run)
