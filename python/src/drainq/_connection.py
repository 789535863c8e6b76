"""A client's links: in each process, one for all its threads and one for each event loop."""

import asyncio
import math
import os
import time
import weakref
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar

from drainq._callers import Caller, Started, complete
from drainq._loop_driver import LoopDriver
from drainq._pipeline import Settings
from drainq._thread_driver import Answer, ThreadDriver, abandonable
from drainq._tickets import Ticket, Waiter
from drainq._wire import Job, Reply, Request

T = TypeVar("T")

# The producer answers a link's questions in order. These may take long, so they get a second link.
_SLOW = ("failures", "drain", "deletion")
_LATE = 0.02  # A hold that ends with the wait may still bring the job's state.


def _checked(outcome: T | Exception) -> T:
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


class Blocking(Caller):
    blocks = True

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._drivers: dict[tuple[int, bool], ThreadDriver] = {}

    def close(self) -> None:
        for (pid, _), driver in list(self._drivers.items()):
            if pid == os.getpid():
                driver.close()

    async def call(
        self, request: Request, deadline: float = math.inf, hold_until: float = 0
    ) -> Reply:
        ticket = Ticket(request, deadline, hold_until)
        ticket.promise = answer = Answer()
        reply: Reply = _checked(self._driver(ticket.kind in _SLOW).wait(ticket, answer))
        return reply

    def start(self, request: Request) -> Started:
        return _StartedOnThread(self._driver(), Ticket(request))

    async def watch(self, id: int, since: float, until: float) -> Job | None:
        waiter = Waiter(id, since, until)
        waiter.promise = answer = Answer()
        job: Job | None = _checked(self._driver().wait(waiter, answer, until + _LATE))
        return job

    async def aside(self, work: Callable[[Caller], Coroutine[Any, Any, T]]) -> T:
        return await work(self)

    def _driver(self, is_slow: bool = False) -> ThreadDriver:
        """A forked child must leave its parent's alone."""
        key = os.getpid(), is_slow
        return self._drivers.get(key) or self._drivers.setdefault(key, ThreadDriver(self._settings))


class _StartedOnThread:
    def __init__(self, driver: ThreadDriver, ticket: Ticket) -> None:
        self._driver, self._ticket = driver, ticket
        ticket.promise = self._answer = Answer()
        driver.start(ticket, self._answer)

    async def reply(self) -> Reply:
        reply: Reply = _checked(self._driver.wait(self._ticket, self._answer))
        return reply

    def give_up(self) -> None:
        self._answer.cancel()


class Awaiting(Caller):
    blocks = False

    def __init__(self, settings: Settings, blocking: Blocking) -> None:
        self._settings = settings
        self._blocking = blocking
        self._drivers: dict[tuple[int, int, bool], weakref.ref[LoopDriver]] = {}
        weakref.finalize(self, _close_drivers, self._drivers).atexit = False

    def close(self) -> None:
        _close_drivers(self._drivers)

    async def call(
        self, request: Request, deadline: float = math.inf, hold_until: float = 0
    ) -> Reply:
        ticket = Ticket(request, deadline, hold_until)
        driver = self._driver(ticket.kind in _SLOW)
        try:
            reply: Reply = _checked(await driver.start(ticket))
        finally:
            driver.forget(ticket)
        return reply

    def start(self, request: Request) -> Started:
        return _StartedOnLoop(self._driver(), Ticket(request))

    async def watch(self, id: int, since: float, until: float) -> Job | None:
        driver, waiter, timer = self._driver(), Waiter(id, since, until), None
        try:
            future = driver.start(waiter)
            if until < math.inf:
                timer = driver.loop.call_later(until + _LATE - time.monotonic(), _run_out, future)
            job: Job | None = _checked(await future)
        finally:
            driver.forget(waiter)
            if timer:
                timer.cancel()
        return job

    async def aside(self, work: Callable[[Caller], Coroutine[Any, Any, T]]) -> T:
        """On a thread of its own, since an iterator may keep it for ever."""
        thread = ThreadPoolExecutor(1, "drainq-input")
        try:
            with abandonable() as context:
                done = thread.submit(context.run, lambda: complete(work(self._blocking)))
                return await asyncio.wrap_future(done)
        finally:
            thread.shutdown(wait=False)

    def _driver(self, is_slow: bool = False) -> LoopDriver:
        loop = asyncio.get_running_loop()
        key = os.getpid(), id(loop), is_slow
        if (known := self._drivers.get(key)) and (driver := known()):
            return driver
        driver = LoopDriver(self._settings, loop)
        self._follow_closed_loops(driver, is_slow)
        self._drivers[key] = weakref.ref(driver, partial(self._drivers.pop, key))
        return driver

    def _follow_closed_loops(self, driver: LoopDriver, is_slow: bool) -> None:
        """A loop tells nobody that it closes, and garbage collection may be long in coming.

        Under WSGI each async view has a new loop, which should not cost a new connection.
        """
        for (_, _, was_slow), known in list(self._drivers.items()):
            if (former := known()) and former.loop.is_closed():
                if was_slow == is_slow and driver.take_link_of(former):
                    return
                former.close()


class _StartedOnLoop:
    def __init__(self, driver: LoopDriver, ticket: Ticket) -> None:
        self._driver, self._ticket = driver, ticket
        self._future = driver.start(ticket)

    async def reply(self) -> Reply:
        try:
            reply: Reply = _checked(await self._future)
        finally:
            self.give_up()
        return reply

    def give_up(self) -> None:
        self._future.cancel()
        self._driver.forget(self._ticket)


def _run_out(future: "asyncio.Future[Any]") -> None:
    if not future.done():
        future.set_result(None)


def _close_drivers(drivers: "dict[Any, weakref.ref[LoopDriver]]") -> None:
    for known in list(drivers.values()):
        if driver := known():
            driver.close()
