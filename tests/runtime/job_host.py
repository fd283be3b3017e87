"""Runs one job as the template would, but unconfined and in a folder.

Usage: job_host.py FOLDER FD CELLS_LIBRARY [OPTION]...
"""

import gc
import os
import sys

from sluis.base import layout
from sluis.base.channel import Channel
from sluis.process import template
from sluis.process.job import Job

if __name__ == "__main__":
    folder, fd, layout.CELLS_LIBRARY, *arguments = sys.argv[1:]
    layout.SCRIPT = os.path.join(folder, "main.py")
    layout.MANIFEST = os.path.join(folder, "job.json")
    layout.WORKSPACE = os.path.join(folder, "workspace")
    layout.CACHE = os.path.join(folder, "cache")
    template.prepare(template.parse_arguments(arguments))
    gc.freeze()
    os.chdir(layout.WORKSPACE)
    Job(Channel(int(fd))).serve()
