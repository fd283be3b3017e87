"""The interpreter of a container. It is the container's one job or, with --nest, a template."""

import ctypes
import json
import os
import sys
from typing import NoReturn

from sluis.base import layout
from sluis.base.channel import Channel
from sluis.process import packages, pages, template
from sluis.process.job import Job

_LANDLOCK_CREATE_RULESET, _ASK_VERSION = 444, 1


def main() -> NoReturn:
    options = template.parse_arguments(sys.argv[1:])
    info = json.loads(template.describe(template.prepare(options), packages.installed()))
    copied_bytes = pages.MOST_COPIED_BYTES if options.nest else 0
    info |= {"interpreter_bytes": _own_memory_bytes() + copied_bytes, "landlock": _kernel_has_landlock()}
    greeting = json.dumps(info).encode()
    if options.nest:
        template.serve(options, hello=b"{}", greeting=greeting)
    Job(Channel(layout.CHANNEL_FD)).serve(greeting=greeting)


def _kernel_has_landlock() -> bool:
    """Where it has, no job starts without it."""
    return bool(ctypes.CDLL(None).syscall(_LANDLOCK_CREATE_RULESET, None, 0, _ASK_VERSION) > 0)


def _own_memory_bytes() -> int:
    """What the gateway adds to memory_mb, which is for the code. Pages of files can be dropped."""
    with open("/proc/self/statm") as statm:
        resident, of_files = map(int, statm.read().split()[1:3])
    return (resident - of_files) * os.sysconf("SC_PAGE_SIZE")


if __name__ == "__main__":
    main()
