"""Turns this process into a drainq-consumer that serves an application's tasks."""

import argparse
import fnmatch
import importlib
import json
import os
import sys
import tempfile
from typing import NoReturn

from drainq._app import App
from drainq._errors import UsageError
from drainq._programs import program

DEFAULT_SLOTS = 16
MOST_SLOTS = 4096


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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    def add(flag: str, metavar: str, help: str, default: str | None = None) -> None:
        variable = "DRAINQ_" + flag.removeprefix("--").upper().replace("-", "_")
        value = os.environ.get(variable) or default
        parser.add_argument(flag, metavar=metavar, default=value, help=f"{help} (${variable})")

    add("--tasks", "PATTERN,...", "serve only the tasks whose queues match, as in 'shop.mail.*'")
    add("--per-process", "N", "jobs in each process [all of -j, which is 16 by default]")
    add("--start-timeout", "D", "how long importing the application may take [5m]", "5m")
    add("--client-credentials", "FILE", "client.key, for schedules and for tasks that submit")
    parser.add_argument("--credentials", metavar="FILE", help="consumer.key ($DRAINQ_CREDENTIALS)")
    parser.add_argument("--connect", metavar="HOST:PORT", help="the producer ($DRAINQ_CONNECT)")
    parser.add_argument("--no-schedules", action="store_true", help="leave the schedules alone")


def chosen_queues(app: App, patterns: str | None) -> list[str]:
    if not app.queues:
        raise UsageError("the application has no tasks: import the modules that define them")
    chosen: dict[str, None] = {}
    for pattern in (patterns or "*").split(","):
        if not (matches := fnmatch.filter(app.queues, pattern.strip())):
            raise UsageError(f"--tasks: no task's queue matches {pattern!r}")
        chosen |= dict.fromkeys(matches)
    return list(chosen)


def consumer_config(
    queues: list[str], command: list[str], slots: int, per_process: int, start_timeout: str
) -> str:
    """A consumer.toml, since the names of thousands of queues do not fit in one argument."""
    return (
        f"slots = {slots}\n"
        f"[queues.{json.dumps(','.join(queues))}]\n"
        f"command = {json.dumps(command, ensure_ascii=False)}\n"
        "persistent = true\nchannel = true\nliteral_braces = true\n"
        f"per_process = {per_process}\nstart_timeout = {json.dumps(start_timeout)}\n"
    )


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
    app = import_app(given.app)
    key = key or os.environ.get("DRAINQ_CREDENTIALS")

    count = given.per_process or str(MOST_SLOTS)
    if not (count.isdecimal() and 1 <= int(count) <= MOST_SLOTS):
        raise UsageError(f"--per-process takes a number from 1 to {MOST_SLOTS}, not {count!r}")
    slots = int(count) if given.per_process else DEFAULT_SLOTS
    command = [sys.executable, "-m", "drainq._worker", given.app, count]
    if app._schedules and not given.no_schedules:
        for make in app._schedules:
            make()
        if key and not app.client.credentials:
            raise UsageError(
                "a consumer's key cannot set schedules: add --client-credentials or --no-schedules"
            )
        command.append("--schedules")
    queues = chosen_queues(app, given.tasks)
    options = ["--connect", given.connect or app.client.connect]
    options += ["--credentials", key] if key else []
    for name in ("PER_PROCESS", "START_TIMEOUT", "CREDENTIALS"):
        os.environ.pop(f"DRAINQ_{name}", None)

    with tempfile.TemporaryFile("w", encoding="utf-8") as config:
        config.write(consumer_config(queues, command, slots, int(count), given.start_timeout))
        for stream in (config, sys.stdout, sys.stderr):
            stream.flush()
        os.set_inheritable(config.fileno(), True)
        options += ["--config", f"/proc/self/fd/{config.fileno()}"]
        os.execv(consumer, [consumer, *options, *consumer_options])
