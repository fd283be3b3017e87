"""Runs each job through llm-sandbox's pool. Its arguments are an image, a label, and sockets' descriptors."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

from llm_sandbox import SandboxSession
from llm_sandbox.pool import PoolConfig, create_pool_manager

from bench.workers.link import serve

image, label, *fds = sys.argv[1:]
pool = create_pool_manager(
    backend="docker",
    config=PoolConfig(min_pool_size=len(fds), max_pool_size=len(fds), enable_prewarming=True),
    lang="python",
    image=image,
    skip_environment_setup=True,
    runtime_configs={
        "labels": [label],
        "network_mode": "none",
        "environment": {"OPENBLAS_NUM_THREADS": os.environ["OPENBLAS_NUM_THREADS"]},
    },
)


def run(code):
    with SandboxSession(lang="python", pool=pool) as session:
        result = session.run(code)
    return result.stdout if result.exit_code == 0 else f"exit status {result.exit_code}: {result.stderr}"


with pool, ThreadPoolExecutor(len(fds)) as threads:
    list(threads.map(serve, fds, [run] * len(fds)))
