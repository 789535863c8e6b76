"""One run of one job, from its line to its answer."""

import asyncio
import traceback
from contextlib import ExitStack
from types import CoroutineType
from typing import Any

from pydantic_core import to_json

from drainq._app import Definition
from drainq._current import CurrentJob, bytes_member, current, quote
from drainq._errors import PermanentFailure, Snooze, UsageError

_OUTPUT_BYTES = 16 << 20
_ERROR_CHARACTERS = 4000
LOG_CHARACTERS = 64_000  # No more is kept with a job.


class Run(CurrentJob):
    definition: Definition
    answer: bytes | None = None

    def interrupt(self) -> None:
        """Replaced by whatever runs the job, for as long as it does."""

    def call(self) -> None:
        current.set(self)
        try:
            args, kwargs = self._arguments()
            if self._app._around:
                value = None  # If a hook swallows an exception.
                with self._hooks():
                    value = _settled(self.definition.function(*args, **kwargs))
            else:
                value = _settled(self.definition.function(*args, **kwargs))
            self._succeed(value)
        except BaseException as error:
            self.fail(error)

    async def acall(self) -> None:
        current.set(self)
        try:
            args, kwargs = self._arguments()
            value = None
            with self._hooks():
                value = await self.definition.function(*args, **kwargs)
            self._succeed(value)
        except BaseException as error:
            self.fail(error)

    def _hooks(self) -> ExitStack:
        with ExitStack() as stack:
            for hook in self._app._around:
                stack.enter_context(hook())
            return stack.pop_all()

    def _arguments(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        codec = self.definition.codec
        try:
            return codec.decode_arguments(bytes_member(self._line, "payload") or "")
        except UsageError as error:
            raise PermanentFailure(f"the arguments do not fit {error}") from None

    def _succeed(self, value: object) -> None:
        # For good: another attempt would do the work again, and end the same way.
        try:
            output = self.definition.codec.encode_result(value)
        except ValueError as error:
            raise PermanentFailure(f"the result does not fit its annotation: {error}") from None
        if len(output) > _OUTPUT_BYTES:
            raise PermanentFailure(f"a result of {len(output)} bytes is over the limit of 16 MiB")
        self.answer = b'{"id":%d,"output":%b}\n' % (self.id, to_json(output.decode()))

    def fail(self, error: BaseException) -> None:
        if isinstance(error, Snooze) and not self.stopping:
            snooze = {"id": self.id, "snooze": f"{error.milliseconds}ms", "scope": error.scope}
            self.answer = to_json(snooze) + b"\n"
            return
        # Also for a stop, to show where a job that timed out was.
        own_frame = error.__traceback__
        lines = traceback.format_exception(type(error), error, own_frame and own_frame.tb_next)
        self._tell("log", "".join(lines)[-LOG_CHARACTERS:])
        if self.stopping:
            return
        retry = b"false" if isinstance(error, PermanentFailure) else b"true"
        self.answer = b'{"id":%d,"error":%b,"retry":%b}\n' % (self.id, _summary(error), retry)


def _settled(value: object) -> object:
    """Only its call tells that a plain decorator has an `async def` behind it."""
    return asyncio.run(value) if isinstance(value, CoroutineType) else value


def _summary(error: BaseException) -> bytes:
    kind = type(error)
    name = kind.__qualname__
    if kind.__module__ != "builtins":
        name = f"{kind.__module__.removesuffix('._errors')}.{name}"
    try:
        message = " ".join(str(error)[:_ERROR_CHARACTERS].split())
    except Exception:
        message = ""
    return quote(f"{name}: {message}" if message else name)
