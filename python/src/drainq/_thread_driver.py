"""Drives a pipeline for callers that block, from any number of threads.

One of the callers leads: it works the link for all, until it has its own answer. So a lone caller
costs no switch of threads. A stop or a signal's handler may come at any line of the leader, so the
others rely on nothing of it. If it fails or stalls they take their requests to a new `_Team`.
"""

import asyncio
import math
import os
import selectors
import socket
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import Context, ContextVar, copy_context
from functools import partial
from typing import Any

from drainq._errors import Unavailable
from drainq._pipeline import Clock, Pipeline, Settings
from drainq._tickets import Ticket, Waiter

_SLICE = 0.1  # A stop reaches a thread only between its waits. In a crowd these are longer.
_CROWD = 100

# Windows has no poll, and elsewhere select takes no descriptor over 1,023.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)

# Set in a thread that works for a caller, once that caller has been cancelled or stopped.
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


@contextmanager
def abandonable() -> Iterator[Context]:
    """A copy of this context for another thread, whose requests are given up after the block."""
    abandoned, context = threading.Event(), copy_context()
    context.run(_abandoned.set, abandoned)
    try:
        yield context
    finally:
        abandoned.set()


class Answer:
    """A promise for a thread."""

    outcome: Any = None
    is_settled = is_cancelled = False
    team: "_Team | None" = None
    thread = 0
    bell: "threading.Lock | None" = None

    def __init__(self) -> None:
        self._abandoned = _abandoned.get()

    def done(self) -> bool:
        if self._abandoned and self._abandoned.is_set():
            self.is_cancelled = True
        return self.is_settled or self.is_cancelled

    def cancel(self) -> None:
        self.is_cancelled = True

    def set_result(self, outcome: Any) -> None:
        self.outcome, self.is_settled = outcome, True
        if self.bell:
            self.ring()

    def ring(self) -> None:
        with suppress(RuntimeError):  # It was rung already.
            if bell := self.bell:
                bell.release()


class ThreadDriver:
    def __init__(self, settings: Settings, clock: Clock | None = None) -> None:
        self._settings = settings
        self._pid = os.getpid()
        self._clock = clock or Clock(settings)
        self._stall = min(max(settings.connect_timeout / 2, 0.25), 2.0)
        self._teams: dict[int, _Team] = {}  # Each is the successor of the one before.
        self._generation = 0
        self._spares: list[ThreadDriver] = []

    def close(self) -> None:
        for spare in self._spares:
            spare.close()
        team = self._teams.get(self._generation)
        if team and not team.followers and team.lead.setdefault(0, mark := Answer()) is mark:
            team.disband()
            team.pipeline.close()

    def start(self, ticket: Ticket, answer: Answer) -> None:
        """Sends it if that takes no waiting."""
        self._take_part(ticket, answer, 0)

    def wait(self, asked: Ticket | Waiter, answer: Answer, until: float = math.inf) -> Any:
        """The outcome, or None at `until`. Afterwards it is given up, whatever has happened."""
        try:
            if not answer.done():
                self._take_part(asked, answer, until)
            if answer.is_cancelled and not answer.is_settled:
                raise asyncio.CancelledError
        finally:
            answer.is_cancelled = True
        return answer.outcome

    def _take_part(self, asked: Ticket | Waiter, answer: Answer, until: float) -> None:
        answer.thread = threading.get_ident()
        # Twice, since the stop may come in the first `finally`.
        try:
            try:
                while True:
                    team = self._join(asked, answer)
                    if team.lead.setdefault(0, answer) is answer:
                        team.work(answer, until)
                    elif until:
                        team.follow(answer, until, self._stall)
                    if answer.done() or time.monotonic() >= until:
                        return
                    if os.getpid() != self._pid:  # Greenlets outlive a fork.
                        raise Unavailable("this call belongs to the process that forked this one")
            finally:
                if answer.team:
                    answer.team.leave(answer)
        except BaseException:
            answer.is_cancelled = True
            if answer.team:
                answer.team.leave(answer)
            raise

    def _join(self, asked: Ticket | Waiter, answer: Answer) -> "_Team":
        team, spares = self._team(), 0
        # A thread cannot wait for itself: in a signal's handler, a finalizer or another greenlet.
        while (leader := team.lead.get(0, answer)) is not answer and leader.thread == answer.thread:
            if spares == len(self._spares):
                self._spares.append(ThreadDriver(self._settings, self._clock))
            team, spares = self._spares[spares]._team(), spares + 1
        if answer.team is not team:
            if answer.team:
                answer.team.leave(answer)
            answer.team = team
            team.add(asked)
        return team

    def _team(self) -> "_Team":
        """With no lock, which a stop could leave held."""
        while True:
            team = self._teams.get(generation := self._generation)
            if team and not team.is_disbanded:
                return team
            self._teams.setdefault(generation + 1, _Team(self._settings, self._clock))
            if self._generation == generation:
                self._generation = generation + 1
                self._teams.pop(generation, None)


class _Team:
    """A pipeline, and the callers that share it."""

    def __init__(self, settings: Settings, clock: Clock) -> None:
        self.lead: dict[int, Answer] = {}
        """It holds the leader. `setdefault` takes the lead and records who has it, in one step."""
        self.followers: dict[Answer, None] = {}
        self.is_disbanded = False
        self._pid = os.getpid()
        self._clock = clock
        self._steps = 0
        self._is_stepping = self._is_polling = False
        self._ear, self._bell = socket.socketpair()
        weakref.finalize(self, _close, self._ear, self._bell).atexit = False
        self._ear.setblocking(False)
        self._bell.setblocking(False)
        self._selector = _Selector()
        self._selector.register(self._ear, selectors.EVENT_READ, "bell")
        self.pipeline = Pipeline(settings, clock, partial(_listen, self._selector))

    def add(self, asked: Ticket | Waiter) -> None:
        self.pipeline.inbox.append(asked)
        if self._is_polling:
            self._is_polling = False
            with suppress(BlockingIOError):
                self._bell.send(b".")

    def disband(self) -> None:
        self.is_disbanded = True
        for each in list(self.followers):
            each.ring()

    def work(self, answer: Answer, until: float) -> None:
        pipeline, has_events = self.pipeline, False
        while not self.is_disbanded and os.getpid() == self._pid:
            self._steps += 1
            self._is_stepping = True
            pause = pipeline.step(has_events)
            self._is_stepping = has_events = False
            if answer.done() or (left := until - self._clock.real) <= 0:
                return
            self._is_polling = True
            if not pipeline.inbox:
                for key, _ in self._selector.select(min(pause, left, _SLICE)):
                    if key.data == "events":
                        has_events = True
                    elif key.data == "bell":
                        with suppress(BlockingIOError):
                            self._ear.recv(4096)
            self._is_polling = False

    def follow(self, answer: Answer, until: float, stall: float) -> None:
        answer.bell = bell = threading.Lock()
        bell.acquire()
        self.followers[answer] = None
        steps, stalled = self._steps, 0.0
        while not answer.done() and not self.is_disbanded and self.lead:
            if stalled >= stall:  # A signal's handler or a finalizer may keep the leader long.
                self.disband()
            pause = _SLICE * min(max(1, len(self.followers) / _CROWD), 10)
            if (left := until - time.monotonic()) <= 0 or os.getpid() != self._pid:
                break
            if not bell.acquire(timeout=min(pause, left)):
                steps, stalled = self._steps, stalled + pause if steps == self._steps else 0

    def leave(self, answer: Answer) -> None:
        """It may be repeated."""
        self.followers.pop(answer, None)
        if self.lead.get(0) is answer:
            if self._is_stepping:
                self.disband()
            if self.is_disbanded:
                self.pipeline.close()
            del self.lead[0]
        if self.followers and not self.lead:
            # The newest will wait the longest, and so hand over the least.
            for each in reversed(list(self.followers)):
                if not each.done():
                    each.ring()
                    break


def _listen(selector: selectors.BaseSelector, descriptors: tuple[int, ...]) -> None:
    for key in list(selector.get_map().values()):
        if key.data != "bell":
            selector.unregister(key.fd)
    for descriptor, name in zip(descriptors, ("messages", "events"), strict=False):
        selector.register(descriptor, selectors.EVENT_READ, name)


def _close(*sockets: socket.socket) -> None:
    for each in sockets:
        each.close()
