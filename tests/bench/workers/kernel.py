"""Runs each job in one warm Jupyter kernel, with no sandbox. Its argument is a socket's descriptor."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from jupyter_client import KernelManager

from bench.workers.link import serve


def run(code):
    contents = []
    client.execute_interactive(
        code, store_history=False, output_hook=lambda each: contents.append(each["content"])
    )
    return "".join(content.get("text") or content.get("evalue") or "" for content in contents)


with TemporaryDirectory(prefix="sluis-bench-") as folder:
    manager = KernelManager(
        transport="ipc", ip=str(Path(folder, "kernel")), connection_file=str(Path(folder, "kernel.json"))
    )
    manager.start_kernel(extra_arguments=[f"--ipython-dir={folder}", "--HistoryManager.enabled=False"])
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(60)
        run("import pandas")
        serve(sys.argv[1], run)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
