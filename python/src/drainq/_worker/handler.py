"""The persistent handler of docs/handlers.md: it reads job lines, and writes their answers."""

import logging
import queue
import socket
import threading
import time
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from drainq._app import App
from drainq._codec import Codec
from drainq._current import current
from drainq._worker.loop import Loop
from drainq._worker.run import LOG_CHARACTERS, Run
from drainq._worker.threads import Threads

_UNSENT_LINES = 10_000


class Handler:
    def __init__(self, app: App, channel: socket.socket, most_jobs: int) -> None:
        self._app = app
        self._channel = channel
        self._runs: dict[int, Run] = {}
        # No job's own code writes, so no stop can tear a line. A burst of answers is one write.
        self._unsent: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._writing = threading.Lock()
        self._loop: Loop | None = None
        self._open = True
        self.threads = Threads(most_jobs, self._finish)
        # Pydantic imports much at its first use, which no job should pay for or be stopped in.
        Codec("", lambda value: None)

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
        finally:
            self._open = False
            for run in list(self._runs.values()):
                _stop(run)
            self.threads.close()
            if self._loop:
                self._loop.close()
            self._unsent.put(b"")
            writer.join()

    def _take(self, lines: list[dict[str, Any]]) -> None:
        plain: list[Run] = []
        coroutines: list[Run] = []
        for line in lines:
            if "stop" in line:
                if stopped := self._runs.get(line["id"]):
                    _stop(stopped)
                continue
            run = self._runs[line["id"]] = Run(self._app, line, self._send_note)
            if definition := self._app._definitions.get(line["queue"]):
                run.definition = definition
                (coroutines if definition.is_async else plain).append(run)
            else:
                run.fail(LookupError("the code changed under this worker, and lacks the task now"))
                self._finish(run)
        if plain:
            self.threads.add(plain)
        if coroutines:
            self._loop = self._loop or Loop(self._finish)
            self._loop.add(coroutines)

    def _finish(self, run: Run) -> None:
        run._ended = True
        del self._runs[run.id]
        run.__dict__.pop("interrupt", None)  # It may refer back to the run.
        answer = run.answer or b'{"id":%d,"stopped":true}\n' % run.id
        # A lone answer, as in a chain, need not wait for the writer, unless it would pass its notes.
        if self._runs or run._has_told or not self._open or not self._unsent.empty():
            return self._unsent.put(answer)
        with self._writing, suppress(OSError):
            self._channel.sendall(answer)

    def _send_note(self, line: bytes) -> None:
        while self._open and self._unsent.qsize() > _UNSENT_LINES:
            time.sleep(0.005)
        if self._open:
            self._unsent.put(line)

    def _write(self) -> None:
        with suppress(ConnectionError):
            while True:
                lines = [self._unsent.get()]
                lines += [self._unsent.get() for _ in range(self._unsent.qsize())]
                with self._writing:
                    self._channel.sendall(b"".join(lines))
                if b"" in lines:
                    return


def _stop(run: Run) -> None:
    if not run.stopping:
        run.stopping = True
        run.interrupt()


class JobLog(logging.Handler):
    """Keeps with a job what is logged while it runs."""

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(levelname)s %(name)s: %(message)s"))

    def handle(self, record: logging.LogRecord) -> bool:
        # With no lock, which a stop could leave held.
        if job := current.get():
            try:
                job._tell("log", self.format(record)[-LOG_CHARACTERS:])
            except Exception:
                self.handleError(record)
        return job is not None
