"""The lines about one run's steps, on their way to its consumer and back."""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from drainq._task_errors import Stopped

Line = dict[str, Any]


class Awaited:
    """The answer to one line. A thread waits for it on `lock`, and a coroutine on `future`."""

    __slots__ = ("future", "line", "lock")

    def __init__(self, future: "asyncio.Future[None] | None") -> None:
        self.line: Line | None = None
        self.future = future
        self.lock = threading.Lock()
        self.lock.acquire()


ReadUntil = Callable[[Awaited], None]
"""Reads the consumer's lines until the answer has come, where no other thread does so."""


class StepCalls:
    def __init__(self) -> None:
        self.awaited: dict[str, Awaited] = {}
        self.ahead: dict[str, Line] = {}
        """Steps of earlier runs, which the consumer has sent before they were asked for."""
        self.ended: set[str] = set()
        self.child_waits: dict[str, int] = {}
        """For each batch, how many waits for it have timed out, or -1 once it has ended."""
        self.has_branches = False
        self.unaware: dict[str, set[object]] = {}
        """For each failure that is not stored yet, the other asyncio tasks that were under way."""
        self._reading = threading.Lock()
        self._has_reader = False

    def unseen_failures(self, name: str, task: object) -> list[str]:
        """Those that `task` does not go on from by beginning that step. The rest get stored."""
        if self.unaware.pop(name, None) is None:
            self.unaware = {step: tasks for step, tasks in self.unaware.items() if task in tasks}
        return list(self.unaware)

    def read_on_a_thread(self, read_until: ReadUntil) -> None:
        """For all coroutines that wait. The loop's executor would wait for it at its end."""

        def next_unanswered() -> Awaited | None:
            with self._reading:
                found = next((each for each in list(self.awaited.values()) if each.future), None)
                self._has_reader = bool(found)
                return found

        def read() -> None:
            while awaited := next_unanswered():
                with suppress(Stopped, Exception):
                    read_until(awaited)
                if not awaited.line:
                    self.abandon()

        with self._reading:
            if not self._has_reader:
                threading.Thread(target=read, name="drainq-steps", daemon=True).start()
                self._has_reader = True

    def take(self, line: Line) -> Awaited | None:
        if "ahead" in line:
            self.ahead.update((each["step"], each) for each in line["ahead"])
        if awaited := self.awaited.pop(line["step"], None):
            awaited.line = line
        return awaited

    def abandon(self, threads_only: bool = False) -> None:
        """The run is to stop, or has ended."""
        wake(
            self.take({"step": name, "status": "stop"})
            for name, each in list(self.awaited.items())
            if not (threads_only and each.future)
        )


def wake(answered: Iterable[Awaited | None]) -> None:
    """From any thread. Each loop is woken once for all its answers."""
    by_loop: defaultdict[asyncio.AbstractEventLoop, list[asyncio.Future[None]]] = defaultdict(list)
    for each in filter(None, answered):
        if each.future:
            by_loop[each.future.get_loop()].append(each.future)
        else:
            each.lock.release()
    for loop, futures in by_loop.items():
        with suppress(RuntimeError):  # The task has closed its own loop.
            loop.call_soon_threadsafe(_resolve, futures)


def _resolve(futures: list["asyncio.Future[None]"]) -> None:
    for future in futures:
        if not future.done():
            future.set_result(None)
