"""Runs plain tasks on threads, and stops them."""

import ctypes
import signal
import threading
from collections import deque
from collections.abc import Callable
from contextvars import copy_context

from drainq._errors import Stopped
from drainq._worker.run import Run


def _held_lock() -> threading.Lock:
    lock = threading.Lock()
    lock.acquire()
    return lock


class Threads:
    """Wakes one thread at a time, and that thread wakes the next if it leaves jobs waiting.

    So a burst of short jobs costs no switch for each, while every job that blocks gets a thread.
    """

    def __init__(self, most: int, finish: Callable[[Run], None]) -> None:
        self._spare = most
        self._finish = finish
        self._lock = threading.Lock()
        self._waiting: deque[Run] = deque()
        self._idle: deque[threading.Lock] = deque()
        self._waking = False
        self._closed = False
        self._main: _Runner | None = None

    def add(self, runs: list[Run]) -> None:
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
        self._main = main = _Runner(self._finish, by_signal=True)
        self._spare -= 1
        self._idle.append(main.bell)
        return lambda: self._work(main)

    def _wake_one(self) -> None:
        if self._waking or not self._waiting:
            return
        if not self._idle and self._spare:
            runner = _Runner(self._finish, by_signal=False)
            try:
                threading.Thread(target=self._work, args=(runner,), daemon=True).start()
            except RuntimeError:
                return  # The system has no more. The jobs wait for the threads that there are.
            self._spare -= 1
            self._idle.append(runner.bell)
        if self._idle:
            self._waking = True
            self._idle.pop().release()

    def _work(self, runner: "_Runner") -> None:
        while runner.bell.acquire() and not self._closed:
            self._waking = False
            while run := self._take(runner):
                runner.execute(run)

    def _take(self, runner: "_Runner") -> Run | None:
        # Without the lock if it can be: threads that queue for it would switch at every job.
        if self._waking:
            try:
                return self._waiting.popleft()
            except IndexError:
                pass
        with self._lock:
            if self._closed:
                runner.bell.release()
                return None
            try:
                run = self._waiting.popleft()
            except IndexError:
                (self._idle.append if runner is self._main else self._idle.appendleft)(runner.bell)
                return None
            self._wake_one()
            return run


class _Runner:
    """One thread. Stopped is raised in it at most once for a job, and never after that job."""

    def __init__(self, finish: Callable[[Run], None], by_signal: bool) -> None:
        self.bell = _held_lock()
        self._finish = finish
        self._by_signal = by_signal
        self._run: Run | None = None
        if by_signal:
            signal.signal(signal.SIGRTMIN, self._on_signal)

    def execute(self, run: Run) -> None:
        thread = threading.get_ident()
        # Not reused, since Stopped may arrive while it is held.
        gate = threading.Lock()

        def interrupt() -> None:
            if not gate.acquire(blocking=False):
                return
            if self._by_signal:
                signal.pthread_kill(thread, signal.SIGRTMIN)
            else:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread), ctypes.py_object(Stopped)
                )
            gate.release()

        try:
            try:
                self._run = run
                run.interrupt = interrupt  # type: ignore[method-assign]
                if not run.stopping:
                    copy_context().run(run.call)
            finally:
                self._run = None
                gate.acquire()
                _take_delivery()
        except Stopped:
            pass
        self._finish(run)

    def _on_signal(self, *_: object) -> None:
        run = self._run
        if run and run.stopping:
            self._run = None
            raise Stopped


def _take_delivery() -> None:
    """An exception that another thread has set is raised at a call or at a loop's jump."""
    for _ in range(2):
        pass
