"""A producer with its dashboard, and a worker that starts anew whenever the code changes."""

import argparse
import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import watchfiles

from drainq._programs import program

_PR_SET_PDEATHSIG = 1


@contextmanager
def _running(command: list[str], environment: dict[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    end_with_this_process = partial(ctypes.CDLL(None).prctl, _PR_SET_PDEATHSIG, signal.SIGTERM)
    # In a session of its own, so that after Ctrl-C the producer is there for the worker's drain.
    with subprocess.Popen(
        command, env=environment, start_new_session=True, preexec_fn=end_with_this_process
    ) as child:
        try:
            yield child
        finally:
            child.terminate()
            child.wait()


def develop(given: argparse.Namespace, worker_options: list[str]) -> int:
    for ending in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        return _supervise(given, worker_options)
    except KeyboardInterrupt:
        return 0


def _supervise(given: argparse.Namespace, worker_options: list[str]) -> int:
    # A deployment's keys and store are not for this producer.
    environment = {
        name: value
        for name, value in os.environ.items()
        if name not in ("DRAINQ_CREDENTIALS", "DRAINQ_CLIENT_CREDENTIALS", "DRAINQ_STORE")
    }
    # An edit within the same second that keeps a file's size would not outdate its bytecode.
    environment |= {"PYTHONDONTWRITEBYTECODE": "1", "DRAINQ_GRACE": "2s"}
    serve = ["serve", "--data", given.data, "--listen", given.listen, "--http", given.http]
    worker = [sys.executable, "-m", "drainq", "worker", given.app, "--connect", given.listen]
    changes = watchfiles.watch(
        ".", watch_filter=watchfiles.PythonFilter(), rust_timeout=200, yield_on_timeout=True
    )
    with _running([program("drainq"), *serve], environment) as producer:
        next(changes)  # It watches from its first turn on.
        print(f"The dashboard is at http://{given.http}/", file=sys.stderr)
        while producer.poll() is None:
            # A worker that cannot import the code has said why, and the next change may mend it.
            with _running([*worker, *worker_options], environment):
                while producer.poll() is None:
                    if changed := next(changes):
                        print(f"Reloading: {changed.pop()[1]} has changed", file=sys.stderr)
                        break
        return producer.returncode
