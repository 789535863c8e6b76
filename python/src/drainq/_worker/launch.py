"""Turns this process into a drainq-consumer that serves an application's tasks."""

import argparse
import os
import signal
import socket
import sys
import tempfile
from typing import NoReturn

from drainq._app import App
from drainq._errors import UsageError
from drainq._programs import program
from drainq._worker import config, fork_server
from drainq._worker.fork_safety import ImportWatch, objection_to_threads
from drainq._worker.process import import_app, serve
from drainq._worker.schedules import Keeper


def launch(given: argparse.Namespace, consumer_options: list[str]) -> NoReturn:
    consumer = program("drainq-consumer")
    # Taken before the application is imported, which must see the client's key in its place.
    key = given.credentials or os.environ.get("DRAINQ_CREDENTIALS")
    os.environ.pop("DRAINQ_CREDENTIALS", None)
    if given.client_credentials:
        os.environ["DRAINQ_CREDENTIALS"] = given.client_credentials
        os.environ["DRAINQ_CLIENT_CREDENTIALS"] = given.client_credentials
    if given.connect:
        os.environ["DRAINQ_CONNECT"] = given.connect
    os.environ["DRAINQ_WORKER_TASKS"] = given.tasks or "*"
    keeper = None if given.no_schedules else Keeper()
    watch = ImportWatch()
    with watch.watching():
        app = import_app(given.app)
    key = key or os.environ.get("DRAINQ_CREDENTIALS")
    queues = config.chosen_queues(app, given.tasks)
    slots = given.slots or given.per_process
    handlers = config.plan(app, queues, bool(slots), given.per_process)
    if keeper and key and not app.client.credentials:
        if app._schedules:
            raise UsageError(
                "a consumer's key cannot set schedules: add --client-credentials or --no-schedules"
            )
        keeper.dismiss()
        keeper = None
    if keeper:
        keeper.begin(app, given.release or "", queues)

    if not given.no_fork and (
        why := watch.objection() or _start_fork_server(app, handlers, keeper)
    ):
        print(
            f"drainq: each process imports the application for itself, since the import {why}. "
            "Do that in @app.on_start to save memory, or give --no-fork.",
            file=sys.stderr,
        )
    options = ["--connect", given.connect or app.client.connect]
    for flag, value in (("--credentials", key), ("--slots", slots), ("--release", given.release)):
        options += [f"{flag}={value}"] if value else []
    for name in ("PER_PROCESS", "START_TIMEOUT", "CREDENTIALS"):
        os.environ.pop(f"DRAINQ_{name}", None)
    with tempfile.TemporaryFile("w", encoding="utf-8") as file:
        for each in handlers:
            command = [
                sys.executable,
                "-m",
                "drainq._worker",
                given.app,
                str(each.jobs),
                each.kind.value,
            ]
            settings = {"own_log": True, "start_timeout": given.start_timeout, **each.settings}
            file.write(config.handler_table(each.queues, command=command, **settings))
        for stream in (file, sys.stdout, sys.stderr):
            stream.flush()
        os.set_inheritable(file.fileno(), True)
        options += ["--config", f"/proc/self/fd/{file.fileno()}"]
        os.execv(consumer, [consumer, *options, *consumer_options])


def _start_fork_server(
    app: App, handlers: list[config.Handler], keeper: Keeper | None
) -> str | None:
    """Returns why there can be none. In the server and its forks, it ends with SystemExit."""
    pairs = [socket.socketpair(type=socket.SOCK_SEQPACKET) for _ in handlers]
    for pair in pairs:
        for end in pair:
            end.setblocking(True)
    if (server := fork_server.fork()) == 0:
        if keeper:
            os.close(keeper.pipe)
        for near, _ in pairs:
            near.close()
        if forked := fork_server.serve_forks([far for _, far in pairs]):
            number, channel = forked
            serve(app, channel, handlers[number].jobs, handlers[number].kind)
        sys.exit(0)
    if objection := objection_to_threads():
        os.kill(server, signal.SIGKILL)
        os.waitpid(server, 0)
    for handler, (near, far) in zip(handlers, pairs, strict=True):
        with near, far:
            if not objection:
                near.set_inheritable(True)
                handler.settings["fork_server"] = near.detach()
    return objection
