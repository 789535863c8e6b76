"""Runs `async def` tasks on one event loop, which has a thread of its own."""

import asyncio
import threading
from collections.abc import Callable
from functools import partial

from drainq._worker.run import Run


class Loop:
    def __init__(self, finish: Callable[[Run], None]) -> None:
        self._finish = finish
        self._tasks: set[asyncio.Task[None]] = set()  # The loop itself holds them only weakly.
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._turn, name="drainq-loop", daemon=True).start()

    def add(self, runs: list[Run]) -> None:
        self._loop.call_soon_threadsafe(self._start, runs)

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _turn(self) -> None:
        while True:
            try:
                self._loop.run_forever()
                break
            except (SystemExit, KeyboardInterrupt):
                continue  # From a task that a job started. It must not strand the other jobs.
        self._loop.close()

    def _start(self, runs: list[Run]) -> None:
        for run in runs:
            task = self._loop.create_task(run.acall())
            self._tasks.add(task)
            task.add_done_callback(partial(self._done, run))
            cancel = partial(self._loop.call_soon_threadsafe, task.cancel)
            run.interrupt = cancel  # type: ignore[method-assign, assignment]
            if run.stopping:
                task.cancel()

    def _done(self, run: Run, task: "asyncio.Task[None]") -> None:
        self._tasks.discard(task)
        self._finish(run)
