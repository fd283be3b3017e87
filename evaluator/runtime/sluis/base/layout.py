"""Where the evaluator puts things."""

SCRIPT = "/run/job/main.py"
MANIFEST = "/run/job/job.json"
FETCHED = "/run/job/fetched.json"
INPUTS = "/input"
WORKSPACE = "/workspace"
# The template can write here, and jobs can read.
CACHE = "/var/cache/sluis"
FORK_LIBRARY = "/run/sluis/libsluis-fork.so"
CELLS_LIBRARY = "/run/sluis/libsluis-cells.so"
CHANNEL_FD = 3
