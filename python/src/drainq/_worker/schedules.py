"""Keeps the stored schedules like those in the code, for as long as a worker runs.

It has a process of its own: the one that forks must have no threads, and the others come and go.
"""

import os
import pickle
import secrets
import select
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import BinaryIO

from drainq._app import App
from drainq._client import Client
from drainq._errors import Error, Unavailable
from drainq._worker.fork_server import fork
from drainq.client_pb2 import Declare, Declared, Request, ScheduleSpec, SetSchedules

_SECONDS_BETWEEN_DECLARATIONS = 2
_NAMES_IN_A_REQUEST = 1000


@dataclass
class _Orders:
    connect: str
    credentials: str
    owner: str
    release: str
    queues: list[str]
    schedules: list[bytes]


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
                _keep(pickle.load(pipe), pipe)
        finally:
            os._exit(0)

    def begin(self, app: App, release: str, queues: list[str]) -> None:
        """It goes on until `pipe` closes, which the consumer inherits."""
        schedules = [make().SerializeToString() for make in app._schedules]
        key = str(app.client.credentials or "")
        with open(self.pipe, "wb", closefd=False) as pipe:
            pickle.dump(
                _Orders(app.client.connect, key, app.name, release, queues, schedules), pipe
            )
        os.set_inheritable(self.pipe, True)

    def dismiss(self) -> None:
        with open(self.pipe, "wb") as pipe:
            pickle.dump(None, pipe)
        os.waitpid(self._pid, 0)


def _keep(orders: _Orders | None, pipe: BinaryIO) -> None:
    if not orders:
        return
    client = Client(orders.connect, orders.credentials, connect_timeout="1s")
    schedules = {each.name: each for each in map(ScheduleSpec.FromString, orders.schedules)}
    declaration = Declare(
        owner=orders.owner,
        worker=secrets.randbits(64) or 1,
        release=os.fsencode(orders.release),
        schedules=schedules,
        queues=orders.queues if orders.release else [],
    )
    began, followed, complaint = time.monotonic(), None, ""
    pause = 1  # A consumer that refuses its options ends before that, and so changes nothing.
    ended = select.poll()
    ended.register(pipe, select.POLLIN)
    while not ended.poll(pause * 1000):
        pause = _SECONDS_BETWEEN_DECLARATIONS
        declaration.uptime_ms = round((time.monotonic() - began) * 1000)
        try:
            declared = client._connection.call(Request(declare=declaration)).declared
            if declared != followed:
                _follow(client, orders.owner, schedules, declared)
                followed = declared
        except Unavailable:
            pause = 0  # The consumer says so, and waits for ever too.
        except Error as error:
            if schedules and complaint != str(error):
                _complain(f"cannot set the schedules: {(complaint := str(error))}")
    declaration.leaving = True
    with suppress(Error):
        if followed is not None:
            Client(orders.connect, orders.credentials, "0s")._connection.call(
                Request(declare=declaration)
            )


def _follow(
    client: Client, owner: str, schedules: dict[str, ScheduleSpec], declared: Declared
) -> None:
    _set(client, owner, [schedules[name] for name in declared.to_set])
    if declared.prunes:
        # The producer spares those that another worker declares.
        stored = [each.spec.name for each in client.schedules(owner=owner)]
        others = [name for name in stored if name not in schedules]
        for first in range(0, len(others), _NAMES_IN_A_REQUEST):
            removal = SetSchedules(owner=owner, remove=others[first : first + _NAMES_IN_A_REQUEST])
            client._connection.call(Request(set_schedules=removal))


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
