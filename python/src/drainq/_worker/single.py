"""A persistent handler with one job at a time, on the main thread. SIGTERM stops that job."""

import asyncio
import fcntl
import os
import signal
import sys
import termios
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context

from pydantic_core import from_json

from drainq._app import App
from drainq._run import job_log
from drainq._run.run import Run, run_start_hooks
from drainq._step_calls import Awaited, Line, wake
from drainq._task_errors import Stopped


class SingleHandler:
    def __init__(self, app: App, channel: int) -> None:
        self._app = app
        self._channel = channel
        self._loop = asyncio.new_event_loop()
        self._run: Run | None = None
        self._stopped = False
        self._forked = False
        self._writing = threading.RLock()
        self._writer: int | None = None
        self._stop_is_due = False
        self._lines = open(channel, "rb", closefd=False)  # noqa: SIM115
        self._jobs: deque[Line] = deque()
        self._turns = threading.Condition()  # Of the threads that wait for a line.
        self._is_read = False

    def serve(self) -> None:
        """A stop can come at any line, and so leave a lock held: no job follows one."""
        asyncio.set_event_loop(self._loop)
        run_start_hooks(self._app, self._loop.run_until_complete)
        job_log.install()
        signal.signal(signal.SIGTERM, self._on_sigterm)
        os.register_at_fork(after_in_child=self._after_fork)
        with suppress(ConnectionError):
            self._send(b'{"ready":true,"stop_lines":true}\n')
            with suppress(Stopped):
                while not self._stopped:
                    if self._is_read:  # By a thread that the last job has left behind.
                        self._read_until(lambda: bool(self._jobs))
                    self._execute(self._jobs.popleft()) if self._jobs else self._read_line()

    def _read_line(self) -> None:
        if not (text := self._lines.readline()).endswith(b"\n"):
            raise Stopped
        line, run = from_json(text), self._run
        if "step" in line:
            awaited = run._calls.take(line) if run and run._calls and run.id == line["id"] else None
            if awaited and awaited.future:
                wake([awaited])
        elif "stop" not in line:
            self._jobs.append(line)
        elif run:
            run._stop_reason = line["reason"]

    def _read_until(self, has_come: Callable[[], bool]) -> None:
        """Whichever thread waits reads for all, so that a lone one needs no other."""
        while True:
            with self._turns:
                self._turns.wait_for(lambda: has_come() or not self._is_read)
                if has_come():
                    return
                self._is_read = True
            try:
                self._read_line()
            finally:
                with self._turns:
                    self._is_read = False
                    self._turns.notify_all()

    def _await_answer(self, awaited: Awaited) -> None:
        """A stop reaches the main thread as a signal, and the others by its line."""
        run, is_main = self._run, threading.current_thread() is threading.main_thread()
        self._read_until(
            lambda: bool(awaited.line or not (is_main or (run and not run._stop_reason)))
        )

    def _execute(self, line: Line) -> None:
        run = Run(self._app, line, self._send)
        run._read_until = self._await_answer
        # Each job finds a loop, as a program does, whatever the last one did with it.
        if self._loop.is_closed():
            self._loop = asyncio.new_event_loop()
        asyncio.set_event_loop(self._loop)
        try:
            self._run = run
            if not self._stopped:
                copy_context().run(run.call)
        except Stopped:
            pass
        if self._forked:
            os._exit(run.output is None)
        run._end()
        if run.answer:
            self._send(run.answer)
        self._run = None

    def _on_sigterm(self, *_: object) -> None:
        run = self._run
        if self._stopped:
            return
        self._stopped = True
        if run and (run._ended or run.answer):
            return
        if run:
            with suppress(KeyError, ValueError):
                run._stop_reason = run._stop_reason or self._read_stop_reason()
            run.stopping = True
        if self._writer == threading.get_ident():
            self._stop_is_due = True  # It must not tear the line.
        else:
            raise Stopped

    def _read_stop_reason(self) -> str | None:
        """Its line is sent before the signal. A signal from elsewhere has none."""
        unread = int.from_bytes(
            fcntl.ioctl(self._channel, termios.FIONREAD, bytes(4)), sys.byteorder
        )
        lines = os.read(self._channel, unread).splitlines() if unread else []
        return str(from_json(lines[-1])["reason"]) if lines else None

    def _after_fork(self) -> None:
        self._forked = True
        if signal.getsignal(signal.SIGTERM) == self._on_sigterm:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def _send(self, line: bytes, wait: bool = False) -> None:
        with self._writing:
            self._writer = threading.get_ident()
            try:
                while line := line[os.write(self._channel, line) :]:
                    pass
            finally:
                self._writer = None
            if self._stop_is_due:
                self._stop_is_due = False
                raise Stopped
