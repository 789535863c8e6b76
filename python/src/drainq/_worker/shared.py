"""A persistent handler with many jobs at a time: it reads their lines, and writes the answers."""

import queue
import socket
import threading
import time
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from drainq._app import App
from drainq._run import job_log
from drainq._run.run import run_start_hooks
from drainq._step_calls import Awaited, wake
from drainq._worker import stops
from drainq._worker.loop import Loop
from drainq._worker.loop_watch import LoopWatch
from drainq._worker.stops import SharedRun
from drainq._worker.threads import Threads, held_lock

_UNSENT_LINES = 10_000


class _AwaitedLine(bytes):
    sent: threading.Lock


class SharedHandler:
    def __init__(self, app: App, channel: socket.socket, most_jobs: int) -> None:
        self._app = app
        self._channel = channel
        self._runs: dict[int, SharedRun] = {}
        # No job's own code writes, so no stop can tear a line. A burst of answers is one write.
        self._unsent: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._writing = threading.Lock()
        self._loop: Loop | None = None
        self._open = True
        self._threads = Threads(most_jobs, self._finish)
        self._watch: LoopWatch | None = None

    def serve_in_own_process(self, loop_on_main_thread: bool) -> None:
        stops.track_subprocesses()
        stops.listen_on_main_thread()
        if loop_on_main_thread:
            self._loop = loop = Loop(self._finish)
            run_start_hooks(self._app, loop.run_until_complete)
            self._watch = LoopWatch(loop, self._send_note)
        else:
            run_start_hooks(self._app)
        work = self._loop.turn if self._loop else self._threads.enlist_main_thread()
        job_log.install()
        threading.Thread(target=self.serve, name="drainq-reader", daemon=True).start()
        work()

    def serve(self) -> None:
        """Returns when the consumer closes the channel."""
        writer = threading.Thread(target=self._write, name="drainq-writer", daemon=True)
        writer.start()
        self._unsent.put(b'{"ready":true}\n')
        unread = bytearray()
        try:
            with suppress(ConnectionError):
                while received := self._channel.recv(1 << 18):
                    unread += received
                    if b"\n" in received:
                        lines, _, unread = unread.rpartition(b"\n")
                        self._take(from_json(b"[" + lines.replace(b"\n", b",") + b"]"))
                    if self._watch:
                        self._watch.wait_while_frozen()
        finally:
            self._open = False
            for run in list(self._runs.values()):
                run.stop()
            self._threads.close()
            if self._loop:
                self._loop.close()
            self._unsent.put(b"")
            writer.join()

    def _take(self, lines: list[dict[str, Any]]) -> None:
        plain: list[SharedRun] = []
        coroutines: list[SharedRun] = []
        answered: list[Awaited | None] = []
        for line in lines:
            if "step" in line:
                if (asking := self._runs.get(line["id"])) and asking._calls:
                    answered.append(asking._calls.take(line))
                continue
            if "stop" in line:
                if stopped := self._runs.get(line["id"]):
                    stopped._stop_reason = line.get("reason")
                    if stopped.lost_seconds and stopped._stop_reason == "timeout":
                        stopped.overdue = True
                    else:
                        stopped.stop()
                continue
            run = self._runs[line["id"]] = SharedRun(self._app, line, self._send_note)
            (coroutines if run.is_async else plain).append(run)
        if answered:
            wake(answered)
        if plain:
            self._threads.add(plain)
        if coroutines:
            if not self._loop:
                self._loop = Loop(self._finish)
                threading.Thread(target=self._loop.turn, name="drainq-loop", daemon=True).start()
            self._loop.add(coroutines)

    def _finish(self, run: SharedRun) -> None:
        if run.stopping and run.has_work_left():
            threading.Thread(target=self._finish_late, args=(run,), daemon=True).start()
        else:
            self._answer(run)

    def _finish_late(self, run: SharedRun) -> None:
        run.end_work_left()
        self._answer(run)

    def _answer(self, run: SharedRun) -> None:
        run._end()
        del self._runs[run.id]
        answer = run.answer or b'{"id":%d,"stopped":true}\n' % run.id
        if run.unfit:
            answer = answer.removesuffix(b"}\n") + b',"retire":true}\n'
        # A lone answer, as in a chain, need not wait for the writer, unless it would pass its notes.
        if self._runs or run._has_told or not self._open or not self._unsent.empty():
            return self._unsent.put(answer)
        with self._writing, suppress(OSError):
            self._channel.sendall(answer)

    def _send_note(self, line: bytes, wait: bool = False) -> None:
        while self._open and self._unsent.qsize() > _UNSENT_LINES:
            time.sleep(0.005)
        if not self._open:
            return
        if not wait:
            return self._unsent.put(line)
        awaited = _AwaitedLine(line)
        awaited.sent = held_lock()
        self._unsent.put(awaited)
        while self._open and not awaited.sent.acquire(timeout=0.1):
            pass

    def _write(self) -> None:
        with suppress(ConnectionError):
            while True:
                lines = [self._unsent.get()]
                lines += [self._unsent.get() for _ in range(self._unsent.qsize())]
                with self._writing:
                    self._channel.sendall(b"".join(lines))
                for line in lines:
                    if type(line) is _AwaitedLine:
                        line.sent.release()
                if b"" in lines:
                    return
