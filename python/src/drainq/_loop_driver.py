"""Drives a pipeline from an asyncio loop, for the tasks of that loop."""

import asyncio
import math
import os
import select
import time
from contextlib import suppress
from contextvars import Context
from typing import Any

from drainq._pipeline import Clock, Pipeline, Settings
from drainq._tickets import Ticket, Waiter

_IDLE = 3600.0


class _GivenUp:
    def done(self) -> bool:
        return True

    def set_result(self, outcome: Any, /) -> None:
        pass


_GIVEN_UP = _GivenUp()


class LoopDriver:
    """Only its timer keeps it alive, so it goes with a loop that is dropped without a `close`."""

    def __init__(self, settings: Settings, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self._settings = settings
        self._pid = os.getpid()
        self._clock = Clock(settings)
        # Not that of whichever caller came first: a stop for its job would be raised in the work of all.
        self._context = Context()
        self._asked: dict[Ticket | Waiter, None] = {}
        self._descriptors: tuple[int, ...] = ()
        self._has_readers = True
        self._selecting: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = math.inf
        self._is_due = False
        self._open = {"link": True}
        self._pipeline = Pipeline(settings, self._clock, self._listen)

    def start(self, asked: Ticket | Waiter) -> "asyncio.Future[Any]":
        """Its future is given the outcome. Afterwards, call `forget`."""
        asked.promise = future = self.loop.create_future()
        self._asked[asked] = None
        self._pipeline.inbox.append(asked)
        if not self._is_due:
            self._step_soon()
        return future

    def forget(self, asked: Ticket | Waiter) -> None:
        # A caller that was stopped, unlike one that was cancelled, leaves its future pending.
        asked.promise = _GIVEN_UP
        self._asked.pop(asked, None)

    def take_link_of(self, former: "LoopDriver") -> bool:
        """Before the first `start`, from the driver of a loop that is closed, if that is idle."""
        if former._asked or former._pid != self._pid or not (pipeline := former._let_go()):
            return False
        self._pipeline, self._clock = pipeline, former._clock
        self._context.run(pipeline.change_driver, self._listen)
        return True

    def close(self) -> None:
        """From any thread. It spares a link that is in use."""
        if self._pid != os.getpid():
            return
        try:
            self.loop.call_soon_threadsafe(self._close_if_idle, context=self._context)
        except RuntimeError:  # The loop is closed.
            if pipeline := self._let_go():
                pipeline.close()

    def _let_go(self) -> Pipeline | None:
        if not self._open.pop("link", False):  # Two threads may notice the loop's end at once.
            return None
        pipeline = self._pipeline
        self._descriptors, self._timer = (), None  # A closed loop has forgotten its readers.
        del self._pipeline  # It refers back to this driver.
        return pipeline

    def _close_if_idle(self) -> None:
        if not self._asked:
            self._begin_anew()
            if self._timer:
                self._timer.cancel()
            self._timer, self._timer_at = None, math.inf

    def _begin_anew(self) -> None:
        old, self._pipeline = self._pipeline, Pipeline(self._settings, self._clock, self._listen)
        self._pipeline.inbox.extend(self._asked)
        old.close()

    def _step_soon(self) -> None:
        self.loop.call_soon(self._step_when_due, context=self._context)
        self._is_due = True

    def _step_when_due(self) -> None:
        self._is_due = False
        self._step(False)

    def _step_on_time(self) -> None:
        self._timer, self._timer_at = None, math.inf
        self._step(True)

    def _step(self, has_events: bool) -> None:
        if self._pid != os.getpid():
            return
        try:
            self._plan(self._pipeline.step(has_events))
        except BaseException:  # Such as KeyboardInterrupt, after which the loop may be run again.
            self._begin_anew()
            self._timer_at = math.inf
            self._plan(self._clock.tick)
            raise

    def _plan(self, pause: float) -> None:
        if not pause and not self._is_due:
            self._step_soon()
        elif pause < math.inf and self._descriptors and not self._has_readers:
            self._select_on_a_thread()
        wait = min(pause or self._clock.tick, _IDLE)
        if (at := self._clock.real + wait) < self._timer_at:
            if self._timer:
                self._timer.cancel()
            # uvloop would round a shorter time to none.
            wait = max(at - time.monotonic(), 0.001)
            self._timer = self.loop.call_later(wait, self._step_on_time, context=self._context)
            self._timer_at = at

    def _listen(self, descriptors: tuple[int, ...]) -> None:
        before, self._descriptors = self._descriptors, descriptors
        try:
            for descriptor in before if self._has_readers else ():
                self.loop.remove_reader(descriptor)
            for place, descriptor in enumerate(descriptors if self._has_readers else ()):
                self.loop.add_reader(descriptor, self._step, place == 1)
        except NotImplementedError:
            self._has_readers = False

    def _select_on_a_thread(self) -> None:
        """For a loop that cannot watch descriptors, as on Windows. One thread does for all calls."""
        if not self._selecting:
            with suppress(RuntimeError):  # The executor is shut down, so the timer must do.
                self._selecting = self.loop.run_in_executor(None, _select, self._descriptors)
                self._selecting.add_done_callback(self._step_when_selected)

    def _step_when_selected(self, _: object) -> None:
        self._selecting = None
        self._step(True)


def _select(descriptors: tuple[int, ...]) -> None:
    with suppress(OSError):  # The link has been closed meanwhile.
        select.select(descriptors, (), (), 0.1)
