"""Runs `async def` tasks on one event loop."""

import asyncio
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from drainq._current import current
from drainq._worker.stops import SharedRun, call_until_stopped


class Loop:
    def __init__(self, finish: Callable[[SharedRun], None]) -> None:
        self._finish = finish
        self._loop = asyncio.new_event_loop()
        self.run_until_complete = self._loop.run_until_complete
        self._run_in_executor = self._loop.run_in_executor
        self._loop.run_in_executor = self._run_for_job  # type: ignore[method-assign, assignment]
        self._closed = False
        self._runs: set[SharedRun] = set()  # Also those that wait for the loop to start them.
        if sys.version_info < (3, 12):  # From then on, a task tells its context.
            self._loop.set_task_factory(_owned_task)

    def add(self, runs: list[SharedRun]) -> None:
        self._runs.update(runs)
        self._loop.call_soon_threadsafe(self._start, runs)

    def next_turn(self) -> threading.Event:
        """It is set once the loop has turned."""
        turned = threading.Event()
        self._loop.call_soon_threadsafe(turned.set)
        return turned

    def runs(self) -> list[SharedRun]:
        return list(self._runs)

    def holder(self) -> object:
        """The run whose code the loop is in now, if any."""
        task: Any = asyncio.current_task(self._loop)
        if hasattr(task, "get_context"):
            return task.get_context().get(current)
        return getattr(task, "_drainq_run", None)

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._stop)

    def turn(self) -> None:
        """Until it is closed. No job can end it, since that would strand the others."""
        while not self._closed:
            with suppress(SystemExit, KeyboardInterrupt):
                self._loop.run_forever()
        self._loop.close()

    def _stop(self) -> None:
        self._closed = True
        self._loop.stop()

    def _start(self, runs: list[SharedRun]) -> None:
        for run in runs:
            task: Any = self._loop.create_task(run.acall())
            task._drainq_run = run
            cancel = partial(self._loop.call_soon_threadsafe, _cancel, run, task)
            task.add_done_callback(partial(self._done, run, cancel))
            run.interrupts.append(cancel)  # This also keeps the task, which the loop does not.
            if run.stopping:
                task.cancel()

    def _done(self, run: SharedRun, cancel: Callable[[], object], _: object) -> None:
        self._runs.discard(run)
        run.interrupts.remove(cancel)
        self._finish(run)

    def _run_for_job(
        self, executor: Executor | None, func: Callable[..., Any], *args: Any
    ) -> "asyncio.Future[Any]":
        """What a job gives to a thread stops with it, unless it is tidying up after that stop."""
        run = current.get()
        on_thread = executor is None or type(executor) is ThreadPoolExecutor
        if on_thread and isinstance(run, SharedRun) and not run.stopping:
            func, args = call_until_stopped, (run, partial(func, *args))
        return self._run_in_executor(executor, func, *args)


def _owned_task(loop: Any, coroutine: Any, **options: Any) -> Any:
    task: Any = asyncio.Task(coroutine, loop=loop, **options)
    # Not in a weak table, which would keep both for ever once the run's error leads to the task.
    task._drainq_run = current.get()
    return task


def _cancel(run: SharedRun, task: "asyncio.Task[None]") -> None:
    if task is not run.interrupted_task:
        task.cancel()
