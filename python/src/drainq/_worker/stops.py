"""Stops one job of a shared process: its threads and its subprocesses, and nobody else's."""

import asyncio
import ctypes
import functools
import logging
import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from drainq._app import App
from drainq._current import current
from drainq._run.run import Run
from drainq._steps import Send
from drainq._task_errors import Stopped

T = TypeVar("T")

_SECONDS_TO_EXIT = 1  # For a subprocess. The consumer gives the whole stop two.


class SharedRun(Run):
    unfit = False
    """Stopped was raised at an arbitrary line, so the process should take no more jobs."""
    interrupted_task: object = None
    """It has had Stopped, and a cancel as well would cut its `finally` short."""
    lost_seconds = 0.0
    """For so long other jobs have blocked its loop, which its timeout must not count."""
    overdue = False
    """It has timed out, and goes on for those seconds."""
    _family: Sequence[int] = ()

    def __init__(self, app: App, line: dict[str, Any], send: Send) -> None:
        super().__init__(app, line, send)
        self.interrupts: list[Callable[[], object]] = []  # One for each thread or task at work.
        self.children: list[subprocess.Popen[Any]] = []

    def stop(self) -> None:
        if self.stopping:
            return
        # First, since the job may kill a shell, whose children could then no longer be found.
        self._family = self._descendants()
        self.stopping = True
        for interrupt in self.interrupts.copy():
            interrupt()
        if self._calls:
            self._calls.abandon(threads_only=True)
        if self._family:
            threading.Thread(target=_end, args=(self._family,), daemon=True).start()

    def has_work_left(self) -> bool:
        return bool(self.interrupts or self._family or self._descendants())

    def end_work_left(self) -> None:
        _end([pid for pid in self._descendants() if pid not in self._family])
        while self.interrupts or any(map(_lives, self._family)):
            time.sleep(0.02)

    def _descendants(self) -> list[int]:
        family = [each.pid for each in self.children if each.returncode is None]
        for pid in family:
            with suppress(OSError):
                for listed in Path(f"/proc/{pid}/task").glob("*/children"):
                    family += map(int, listed.read_text().split())
        return list(filter(_lives, family))


def _end(family: Sequence[int]) -> None:
    deadline = time.monotonic() + _SECONDS_TO_EXIT
    for ending in (signal.SIGTERM, signal.SIGKILL):
        for pid in family:
            with suppress(OSError):
                os.kill(pid, ending)
        while (family := list(filter(_lives, family))) and time.monotonic() < deadline:
            time.sleep(0.02)


def _lives(pid: int) -> bool:
    try:
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1] != b"Z"
    except OSError:
        return False


def track_subprocesses() -> None:
    """Has each job know what it starts through `subprocess`, as asyncio does too."""
    start = subprocess.Popen.__init__

    @functools.wraps(start)
    def start_for_job(self: "subprocess.Popen[Any]", *args: Any, **kwargs: Any) -> None:
        start(self, *args, **kwargs)
        if isinstance(run := current.get(), SharedRun):
            if run.children and run.children[-1].returncode is not None:
                run.children.pop()
            run.children.append(self)

    subprocess.Popen.__init__ = start_for_job  # type: ignore[method-assign]


def listen_on_main_thread() -> None:
    """Only there can a stop end a wait in a system call."""
    signal.signal(signal.SIGRTMIN, _on_signal)


def interrupt_main_thread() -> None:
    """Raises Stopped there, if it is running the code of a job that is stopping."""
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGRTMIN)


def _on_signal(*_: object) -> None:
    run = current.get()
    if isinstance(run, SharedRun) and run.stopping and not run._ended:
        run.unfit = True
        with suppress(RuntimeError):
            run.interrupted_task = asyncio.current_task()
        raise Stopped


def call_until_stopped(run: SharedRun, work: Callable[[], T], on_main_thread: bool = False) -> T:
    """A stop raises Stopped in `work` at most once, and never on this thread after the return."""
    thread = threading.get_ident()
    gate = threading.Lock()

    def interrupt() -> None:
        if not gate.acquire(blocking=False):
            return
        run.unfit = True
        if on_main_thread:
            interrupt_main_thread()
        else:
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread), ctypes.py_object(Stopped)
            )
        gate.release()

    try:
        try:
            run.interrupts.append(interrupt)
            if run.stopping:
                raise Stopped
            return work()
        finally:
            gate.acquire()
            _take_delivery()
    finally:
        run.interrupts.remove(interrupt)
        if run.unfit:
            _release_logging_locks()


def _take_delivery() -> None:
    """An exception that another thread has set is raised at a call or at a loop's jump."""
    for _ in range(2):
        pass


def _release_logging_locks() -> None:
    """Every job uses them. They are reentrant, so only those that this thread holds give way."""
    module: Any = logging
    for lock in [module._lock, *(getattr(each(), "lock", None) for each in module._handlerList)]:
        with suppress(RuntimeError):
            while isinstance(lock, type(module._lock)):
                lock.release()
