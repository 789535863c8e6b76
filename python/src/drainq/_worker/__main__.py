"""A worker's process that is not forked: `python -m drainq._worker MODULE:APP JOBS KIND`."""

import os
import sys

from drainq._worker.process import Kind, import_app, serve


def main(target: str, jobs: str, kind: str) -> None:
    channel = int(os.environ.pop("DRAINQ_FD"))
    os.set_inheritable(channel, False)
    if key := os.environ.get("DRAINQ_CLIENT_CREDENTIALS"):
        os.environ["DRAINQ_CREDENTIALS"] = key
    serve(import_app(target), channel, int(jobs), Kind(kind))


if __name__ == "__main__":
    main(*sys.argv[1:])
