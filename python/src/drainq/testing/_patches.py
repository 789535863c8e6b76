"""What a test changes in its process for a while."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from drainq._app import App
from drainq._client import Client
from drainq._run.job_log import JobLog


@contextmanager
def using_client(app: App, client: Client) -> Iterator[None]:
    # Not `app.client`, which would make one from a deployment's settings.
    before = vars(app).get("client")
    app.client = client
    try:
        yield
    finally:
        vars(app).pop("client", None)
        if before:
            app.client = before


@contextmanager
def keeping_job_logs() -> Iterator[None]:
    handler = JobLog()
    if not any(isinstance(each, JobLog) for each in logging.root.handlers):
        logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)


@contextmanager
def skipping(app: App, **kinds: bool) -> Iterator[None]:
    before, app._skipped = app._skipped, {kind for kind, skips in kinds.items() if skips}
    try:
        yield
    finally:
        app._skipped = before
