"""Runs plain tasks on the threads of a shared process."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextvars import copy_context
from functools import partial

from drainq._task_errors import Stopped
from drainq._worker.stops import SharedRun, call_until_stopped


def held_lock() -> threading.Lock:
    lock = threading.Lock()
    lock.acquire()
    return lock


class Threads:
    """Wakes one thread at a time, and that thread wakes the next if it leaves jobs waiting.

    So a burst of short jobs costs no switch for each, while every job that blocks gets a thread.
    """

    def __init__(self, most: int, finish: Callable[[SharedRun], None]) -> None:
        self._spare = most
        self._finish = finish
        self._lock = threading.Lock()
        self._waiting: deque[SharedRun] = deque()
        self._idle: deque[threading.Lock] = deque()
        self._waking = False
        self._closed = False
        self._main: threading.Lock | None = None

    def add(self, runs: list[SharedRun]) -> None:
        with self._lock:
            self._waiting.extend(runs)
            self._wake_one()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            while self._idle:
                self._idle.pop().release()

    def enlist_main_thread(self) -> Callable[[], None]:
        """Returns its work. It is the first to get a job, since only there can a stop end a wait."""
        self._main = bell = held_lock()
        self._spare -= 1
        self._idle.append(bell)
        return lambda: self._work(bell)

    def _wake_one(self) -> None:
        if self._waking or not self._waiting:
            return
        if not self._idle and self._spare:
            bell = held_lock()
            try:
                threading.Thread(target=self._work, args=(bell,), daemon=True).start()
            except RuntimeError:
                return  # The system has no more. The jobs wait for the threads that there are.
            self._spare -= 1
            self._idle.append(bell)
        if self._idle:
            self._waking = True
            self._idle.pop().release()

    def _work(self, bell: threading.Lock) -> None:
        while bell.acquire() and not self._closed:
            self._waking = False
            while run := self._take(bell):
                asyncio.set_event_loop(None)  # Alike on every thread, and after every job.
                try:  # noqa: SIM105 (it is faster)
                    call_until_stopped(
                        run, partial(copy_context().run, run.call), bell is self._main
                    )
                except Stopped:
                    pass
                self._finish(run)

    def _take(self, bell: threading.Lock) -> SharedRun | None:
        # Without the lock if it can be: threads that queue for it would switch at every job.
        if self._waking:
            try:
                return self._waiting.popleft()
            except IndexError:
                pass
        with self._lock:
            if self._closed:
                bell.release()
                return None
            try:
                run = self._waiting.popleft()
            except IndexError:
                (self._idle.append if bell is self._main else self._idle.appendleft)(bell)
                return None
            self._wake_one()
            return run
