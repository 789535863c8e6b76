"""One run of one job, from its line to its answer."""

import asyncio
import fnmatch
import inspect
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, ExitStack, nullcontext
from datetime import datetime, timezone
from types import CoroutineType
from typing import Any

from pydantic_core import to_json

from drainq._app import App
from drainq._codec import Unreadable
from drainq._current import CurrentJob, current, quote
from drainq._errors import UsageError
from drainq._hooks import around_jobs
from drainq._run import job_log
from drainq._steps import bytes_member
from drainq._task import Definition
from drainq._task_errors import PermanentFailure, Snooze, Stopped, Suspended, meaning_of

_OUTPUT_BYTES = 16 << 20
_NO_HOOKS = nullcontext()
_SWALLOWED = object()  # In place of a result, if a hook has swallowed the task's exception.


class Run(CurrentJob):
    answer: bytes | None = None
    """The line for the consumer. A run that was stopped has none."""
    output: bytes | None = None
    error: BaseException | None = None
    _why_snoozed: str | None = None

    @property
    def is_async(self) -> bool:
        task = self._app._definitions.get(self._line["queue"])
        return task is not None and task.is_async

    def call(self) -> None:
        """Call it in a context of its own, like `acall`."""
        current.set(self)
        self._root = threading.get_ident()
        try:
            with _entered(around_jobs, self):
                task, value = self._task(), _SWALLOWED
                args, kwargs = self._arguments(task)
                with _entered(self._app._around):
                    try:
                        got = task.function(*args, **kwargs)
                        # Only its call tells that a plain decorator has an `async def` behind it.
                        got = asyncio.run(got) if isinstance(got, CoroutineType) else got
                    except BaseException as error:
                        if not _means_success(error):
                            raise
                        got = None
                    value = self._unless_stopped(got)
                self._succeed(task, value)
        except BaseException as error:
            self.fail(error)

    async def acall(self) -> None:
        current.set(self)
        self._root = asyncio.current_task()
        try:
            with _entered(around_jobs, self):
                task, value = self._task(), _SWALLOWED
                args, kwargs = self._arguments(task)
                async with AsyncExitStack() if self._app._around else _NO_HOOKS as stack:
                    if stack:
                        await _enter_for_coroutine(stack, self._app)
                    try:
                        got = await task.function(*args, **kwargs)
                    except BaseException as error:
                        if not _means_success(error):
                            raise
                        got = None
                    value = self._unless_stopped(got)
                self._succeed(task, value)
        except BaseException as error:
            self.fail(error)
        self._root = None

    def _summary(self, error: BaseException) -> str:
        return job_log.summarize(error)

    def _serves(self, client: object, queue: str) -> bool:
        patterns = os.environ.get("DRAINQ_WORKER_TASKS", "*").split(",")
        return (
            "inline" not in self._line
            and queue in self._app._definitions
            and getattr(client, "connect", None) == self._app.client.connect
            and any(fnmatch.fnmatch(queue, pattern.strip()) for pattern in patterns)
        )

    def _task(self) -> Definition:
        if task := self._app._definitions.get(self._line["queue"]):
            return task
        raise self._left_for_another("the code changed under this one, and lacks the task now")

    def _arguments(self, task: Definition) -> tuple[tuple[Any, ...], dict[str, Any]]:
        payload = bytes_member(self._line, "payload") or ""
        if "drainq-undo-step" in self.headers:
            payload = task.codec.as_first_argument(payload)
        try:
            return task.codec.decode_arguments(payload)
        except Unreadable as error:
            raise self._left_for_another(f"the arguments do not fit {error}") from None
        except UsageError as error:
            raise PermanentFailure(f"the arguments do not fit {error}") from None

    def _left_for_another(self, why: str) -> Snooze:
        """It comes back soon during a deploy, and seldom if no worker that can run it comes."""
        self._why_snoozed = f"it waits for another worker: {why}"
        job_log.warn(self, self._why_snoozed)
        age = (datetime.now(timezone.utc) - self.submitted_at).total_seconds()
        return Snooze(min(max(age / 60, 1), 30))

    def _unless_stopped(self, value: object) -> object:
        """The task may have caught the stop, and done part of its work: no hook may commit."""
        if self.stopping:
            raise Stopped
        if self._suspended:
            raise Suspended
        return value

    def _succeed(self, task: Definition, value: object) -> None:
        """A stop that comes after the task's return is too late: a hook may have committed."""
        if value is _SWALLOWED:
            value = self._unless_stopped(None)
        # For good: another attempt would do the work again, and end the same way.
        try:
            output = task.codec.encode_result(value)
        except ValueError as error:
            raise PermanentFailure(f"the result does not fit its annotation: {error}") from None
        if len(output) > _OUTPUT_BYTES:
            raise PermanentFailure(f"a result of {len(output)} bytes is over the limit of 16 MiB")
        self.output = output
        self.answer = b'{"id":%d,"output":%b}\n' % (self.id, to_json(output.decode()))

    def fail(self, error: BaseException) -> None:
        self.error = error
        if self._suspended:
            self.answer = b'{"id":%d,"stopped":true}\n' % self.id
        elif self.stopping:
            job_log.warn(self, "it was stopped", error)  # Shows where a job that timed out was.
        elif isinstance(error, Snooze):
            snooze = {"id": self.id, "snooze": f"{error.milliseconds}ms", "scope": error.scope}
            self.answer = to_json({**snooze, "error": self._why_snoozed}) + b"\n"
        else:
            summary = quote(job_log.report_failure(self, error))
            retry = b"true" if self._may_retry(error) else b"false"
            self.answer = b'{"id":%d,"error":%b,"retry":%b}\n' % (self.id, summary, retry)


def run_start_hooks(app: App, run_coroutine: Callable[[Any], object] = asyncio.run) -> None:
    for hook in app._on_start:
        if inspect.iscoroutine(result := hook()):
            run_coroutine(result)


def _entered(hooks: Sequence[Callable[..., Any]], *args: object) -> AbstractContextManager[object]:
    if not hooks:
        return _NO_HOOKS
    with ExitStack() as stack:
        for hook in hooks:
            stack.enter_context(hook(*args))
        return stack.pop_all()


async def _enter_for_coroutine(stack: AsyncExitStack, app: App) -> None:
    for hook in app._around:
        manager = hook()
        if isinstance(manager, AbstractContextManager):
            stack.enter_context(manager)
        else:
            await stack.enter_async_context(manager)


def _means_success(error: BaseException) -> bool:
    """If it stands for another exception, that one is raised."""
    if (meant := meaning_of(error)) is None or meant is error:
        return meant is None
    raise meant from None
