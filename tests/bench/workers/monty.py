"""Runs each job in a new session of pydantic-monty's pool. Its arguments are sockets' descriptors."""

import sys
from concurrent.futures import ThreadPoolExecutor

from pydantic_monty import CollectString, Monty

from bench.workers.link import serve

fds = sys.argv[1:]


def run(code):
    printed = CollectString()
    with pool.checkout() as session:
        session.feed_run(code, print_callback=printed)
    return printed.output


with Monty(min_processes=len(fds), max_processes=len(fds)) as pool, ThreadPoolExecutor(len(fds)) as threads:
    list(threads.map(serve, fds, [run] * len(fds)))
