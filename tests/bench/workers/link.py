"""A worker's end of a socket to the benchmark. Each line is JSON: a greeting, then code in and output out."""

import json
import socket
import traceback


def serve(fd, run):
    with socket.socket(fileno=int(fd)) as link, link.makefile("rw") as stream:
        print(json.dumps("ready"), file=stream, flush=True)
        while line := stream.readline():
            try:
                output = run(json.loads(line))
            except Exception:
                output = traceback.format_exc()
            print(json.dumps(output), file=stream, flush=True)
