"""Keeps the stored schedules like those in the code, for as long as a worker runs.

It has a process of its own: the one that forks must have no threads, and the others come and go.
"""

import os
import pickle
import select
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from drainq._app import App
from drainq._client import Client
from drainq._errors import Error, Unavailable
from drainq._submit import once
from drainq._wire import Declare, Declared, Request, SetSchedules
from drainq._worker.fork_server import fork
from drainq.answers import ScheduleSpec

_SECONDS_BETWEEN_DECLARATIONS = 2


class Keeper:
    """Made before the application is imported, while a fork is sure to be safe."""

    def __init__(self) -> None:
        theirs, self.pipe = os.pipe()
        self._pid = fork()
        if self._pid:
            os.close(theirs)
            return
        try:
            os.close(self.pipe)
            with open(theirs, "rb") as pipe, suppress(EOFError):
                if orders := pickle.load(pipe):
                    _keep(pipe, *orders)
        finally:
            os._exit(0)

    def begin(self, app: App, release: str, queues: list[str]) -> None:
        """It goes on until `pipe` closes, which the consumer inherits."""
        schedules = {each.name: each for each in (make() for make in app._schedules)}
        declaration = Declare(
            owner=app.name,
            worker=once(),
            release=os.fsencode(release),
            schedules=schedules,
            queues=queues if release else [],
        )
        key = app.client.credentials or ""
        with open(self.pipe, "wb", closefd=False) as pipe:
            pickle.dump((app.client.connect, key, declaration, schedules), pipe)
        os.set_inheritable(self.pipe, True)

    def dismiss(self) -> None:
        with open(self.pipe, "wb") as pipe:
            pickle.dump(None, pipe)
        os.waitpid(self._pid, 0)


def _keep(
    pipe: BinaryIO,
    connect: str,
    key: Path | str,
    declaration: Declare,
    schedules: dict[str, ScheduleSpec],
) -> None:
    client = Client(connect, key, connect_timeout="1s")
    began, followed, complaint = time.monotonic(), None, ""
    pause = 1  # A consumer that refuses its options ends before that, and so changes nothing.
    ended = select.poll()
    ended.register(pipe, select.POLLIN)
    while not ended.poll(pause * 1000):
        pause = _SECONDS_BETWEEN_DECLARATIONS
        declaration.uptime_ms = round((time.monotonic() - began) * 1000)
        try:
            declared = client._call(Request(declare=declaration)).declared
            if declared != followed:
                _follow(client, declaration.owner, schedules, declared)
                followed = declared
        except Unavailable:
            pause = 0  # The consumer says so, and waits for ever too.
        except Error as error:
            if schedules and complaint != str(error):
                _complain(f"cannot set the schedules: {(complaint := str(error))}")
    declaration.leaving = True
    with suppress(Error):
        if followed is not None:
            Client(connect, key, "0s")._call(Request(declare=declaration))


def _follow(
    client: Client, owner: str, schedules: dict[str, ScheduleSpec], declared: Declared
) -> None:
    _set(client, owner, [schedules[name] for name in declared.to_set])
    if declared.prunes and (others := client._other_schedules(owner, schedules)):
        # The producer spares those that another worker declares.
        client._change_schedules(SetSchedules(owner=owner), [], others)


def _set(client: Client, owner: str, schedules: list[ScheduleSpec]) -> None:
    """One that is refused keeps no other from running."""
    try:
        if schedules:
            client.set_schedules(schedules, owner=owner)
    except Unavailable:
        raise
    except Error as error:
        if not (half := len(schedules) // 2):
            return _complain(f"cannot set the schedule {schedules[0].name}: {error}")
        _set(client, owner, schedules[:half])
        _set(client, owner, schedules[half:])


def _complain(text: str) -> None:
    print(f"drainq: {text}", file=sys.stderr, flush=True)
