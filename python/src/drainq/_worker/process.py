"""The life of a process that runs jobs, whether it was forked or has imported for itself."""

import enum
import importlib
import io
import os
import socket
import sys

from drainq._app import App
from drainq._errors import UsageError
from drainq._hooks import before_exit
from drainq._worker.shared import SharedHandler
from drainq._worker.single import SingleHandler


class Kind(enum.Enum):
    SINGLE = "single"  # One plain job at a time.
    THREADS = "threads"  # Plain jobs only.
    LOOP = "loop"  # The main thread is for `async def` jobs, and any plain ones get other threads.


def import_app(target: str) -> App:
    name, _, attribute = target.partition(":")
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise UsageError(f"cannot import {name} from {os.getcwd()}: write MODULE:APP") from None
    app = getattr(module, attribute or "app", None)
    if not isinstance(app, App):
        raise UsageError(f"{name} has no drainq.App called {attribute or 'app'}")
    app.load()
    return app


def serve(app: App, descriptor: int, jobs: int, kind: Kind) -> None:
    """Returns when the consumer closes the channel, or has stopped the process's only job."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    if kind is Kind.SINGLE:
        SingleHandler(app, descriptor).serve()
    else:
        channel = socket.socket(fileno=descriptor)
        channel.setblocking(True)  # Whatever default timeout the application has set.
        SharedHandler(app, channel, jobs).serve_in_own_process(kind is Kind.LOOP)
    for hook in before_exit:
        hook()
