"""One run of one job, from its line to its answer."""

import asyncio
import inspect
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, ExitStack, nullcontext
from datetime import datetime, timezone
from types import CoroutineType
from typing import Any

from pydantic_core import to_json

from drainq._app import App
from drainq._codec import Unreadable
from drainq._current import CurrentJob, bytes_member, current, quote
from drainq._errors import PermanentFailure, Snooze, Stopped, UsageError, leaves
from drainq._hooks import around_jobs
from drainq._run import job_log
from drainq._task import Definition

_OUTPUT_BYTES = 16 << 20
_NO_HOOKS = nullcontext()


class Run(CurrentJob):
    definition: Definition
    """Found as the run begins."""
    answer: bytes | None = None
    """The line for the consumer. A run that was stopped has none."""
    output: bytes | None = None
    error: BaseException | None = None
    _returned = False
    _why_snoozed: str | None = None

    def call(self) -> None:
        """Call it in a context of its own, like `acall`."""
        current.set(self)
        try:
            with _entered(around_jobs, self):
                args, kwargs = self._arguments()
                value: object = None  # If a hook swallows an exception.
                with _entered(self._app._around):
                    try:
                        got = self.definition.function(*args, **kwargs)
                        # Only its call tells that a plain decorator has an `async def` behind it.
                        value = asyncio.run(got) if isinstance(got, CoroutineType) else got
                    except BaseException as error:
                        if not _means_success(error):
                            raise
                    # It may have caught the stop, and done part of its work: no hook may commit.
                    if self.stopping:
                        raise Stopped
                    self._returned = True
                self._succeed(value)
        except BaseException as error:
            self.fail(error)

    async def acall(self) -> None:
        current.set(self)
        try:
            with _entered(around_jobs, self):
                args, kwargs = self._arguments()
                value = None
                if self._app._around:
                    async with AsyncExitStack() as stack:
                        await _enter_for_coroutine(stack, self._app)
                        value = await self._await(args, kwargs)
                else:
                    value = await self._await(args, kwargs)
                self._succeed(value)
        except BaseException as error:
            self.fail(error)

    async def _await(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> object:
        value = None
        try:
            value = await self.definition.function(*args, **kwargs)
        except BaseException as error:
            if not _means_success(error):
                raise
        if self.stopping:
            raise Stopped
        self._returned = True
        return value

    def _arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if not (definition := self._app._definitions.get(self._line["queue"])):
            raise self._left_for_another("the code changed under this one, and lacks the task now")
        self.definition = definition
        try:
            return definition.codec.decode_arguments(bytes_member(self._line, "payload") or "")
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

    def _succeed(self, value: object) -> None:
        if self.stopping and not self._returned:
            raise Stopped  # A hook has swallowed it.
        # For good: another attempt would do the work again, and end the same way.
        try:
            output = self.definition.codec.encode_result(value)
        except ValueError as error:
            raise PermanentFailure(f"the result does not fit its annotation: {error}") from None
        if len(output) > _OUTPUT_BYTES:
            raise PermanentFailure(f"a result of {len(output)} bytes is over the limit of 16 MiB")
        self.output = output
        self.answer = b'{"id":%d,"output":%b}\n' % (self.id, to_json(output.decode()))

    def fail(self, error: BaseException) -> None:
        self.error = error
        if self.stopping:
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
    """True for `sys.exit(0)`. For a group that holds only snoozes, it raises the longest."""
    found = list(leaves(error))
    snoozes = [each for each in found if isinstance(each, Snooze) and each is not error]
    if len(snoozes) == len(found):
        raise max(snoozes, key=lambda snooze: snooze.milliseconds) from None
    return isinstance(error, SystemExit) and error.code in (None, 0)
