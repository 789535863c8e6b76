"""The part of a running job that takes steps. docs/steps.md has the rules."""

import asyncio
import base64
import inspect
import shlex
import threading
import time
from collections.abc import Awaitable, Callable, Iterable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar, overload

from pydantic_core import to_json

from drainq._callers import complete
from drainq._errors import UsageError
from drainq._step_calls import Awaited, Line, ReadUntil, StepCalls
from drainq._step_values import codec_of, dump_exception, load_exception
from drainq._submit import ChildBatch
from drainq._task_errors import PermanentFailure, Snooze, Stopped, Suspended, TimedOut, class_name
from drainq._units import Duration, milliseconds, seconds
from drainq._wire import JobOptions

if TYPE_CHECKING:
    from drainq._codec import ResultCodec

T = TypeVar("T")

running: ContextVar["JobSteps | None"] = ContextVar("drainq.current_job", default=None)
_step: ContextVar[tuple[object, str]] = ContextVar("drainq.step", default=(None, ""))
"""The job and the key of the step whose function is running."""


class Signal(NamedTuple):
    name: str
    value: str


class Send(Protocol):
    def __call__(self, line: bytes, /, wait: bool = False) -> None:
        """Sends a line to the consumer. With `wait`, it has left this process on return."""


class _Undo(Protocol):
    queue: str
    _options: JobOptions

    def _check_as_undo(self) -> None: ...


def bytes_member(line: Line, name: str) -> str | bytes | None:
    coded = line.get(f"{name}_base64")
    return line.get(name) if coded is None else base64.b64decode(coded)


class JobSteps:
    """A method with a leading `a` is the asyncio form of the one without."""

    id: int
    stopping: bool
    _line: Line
    _send: Send
    _ended: bool
    _has_told: bool

    _calls: StepCalls | None = None
    _suspended = False
    _root: object = None
    """The asyncio task or the thread that has called the task's function."""
    _read_until: ReadUntil | None = None

    def step(
        self,
        name: str,
        function: Callable[..., T],
        /,
        *args: Any,
        undo: _Undo | str | None = None,
        **kwargs: Any,
    ) -> T:
        """Calls `function` and stores its result, or gives what an earlier run has stored.

        If the job does not succeed, the task or queue `undo` gets a job with that result.
        """
        codec = codec_of(function)
        told = self._recall(name, "work", True) or complete(
            self._begin(name, _undo_members(undo), True)
        )
        value: T
        if told["status"] != "run":
            value = codec.decode_result(_result_of(told))
            return value
        token = _step.set((self, told["key"]))
        try:
            value = function(*args, **kwargs)
            if inspect.iscoroutine(value):
                value.close()
                raise UsageError(f"step {name!r} is asynchronous: write `await job.astep(…)`")
        except BaseException as error:
            self._note_failure(name, error)
            raise
        finally:
            _step.reset(token)
        return complete(self._store(name, codec, value, True))

    @overload
    async def astep(
        self,
        name: str,
        function: Callable[..., Awaitable[T]],
        /,
        *args: Any,
        undo: _Undo | str | None = None,
        **kwargs: Any,
    ) -> T: ...

    @overload
    async def astep(
        self,
        name: str,
        function: Callable[..., T],
        /,
        *args: Any,
        undo: _Undo | str | None = None,
        **kwargs: Any,
    ) -> T: ...

    async def astep(
        self, name: str, function: Any, /, *args: Any, undo: Any = None, **kwargs: Any
    ) -> Any:
        """A plain `function` is called on the loop. To keep it off, pass `asyncio.to_thread`."""
        codec = codec_of(args[0] if function is asyncio.to_thread and args else function)
        told = self._recall(name, "work", False) or await self._begin(
            name, _undo_members(undo), False
        )
        if told["status"] != "run":
            return codec.decode_result(_result_of(told))
        token = _step.set((self, told["key"]))
        try:
            value = function(*args, **kwargs)
            if inspect.isawaitable(value):
                value = await value
        except BaseException as error:
            self._note_failure(name, error)
            raise
        finally:
            _step.reset(token)
        return await self._store(name, codec, value, False)

    @property
    def step_key(self) -> str:
        """Inside a step: the same in each of its runs, for another system to drop a repeat."""
        job, key = _step.get()
        if job is self:
            return key
        raise LookupError("step_key is for the function that a step calls")

    def sleep(self, duration: Duration, *, step: str | None = None) -> None:
        """Like time.sleep, but a stop ends it on any thread.

        As a `step` its end is stored, and the job holds no slot meanwhile.
        """
        if step is not None:
            return complete(self._sleep(step, duration, True))
        end = time.monotonic() + seconds(duration)
        while not self.stopping:
            if (left := end - time.monotonic()) <= 0:
                return None
            time.sleep(min(left, 0.25))
        raise Stopped

    async def asleep(self, duration: Duration, *, step: str | None = None) -> None:
        if step is None:
            return await asyncio.sleep(seconds(duration))
        return await self._sleep(step, duration, False)

    def wait(
        self, name: str, signals: str | Iterable[str] | None = None, timeout: Duration | None = None
    ) -> Signal:
        """Takes the oldest of `signals`, which are by default the step's name.

        It holds no slot until one comes, and raises TimeoutError after `timeout`.
        """
        return complete(self._wait(name, signals, timeout, True))

    async def await_signal(
        self, name: str, signals: str | Iterable[str] | None = None, timeout: Duration | None = None
    ) -> Signal:
        return await self._wait(name, signals, timeout, False)

    # ---- For the worker and for drainq.testing to fill in

    def _summary(self, error: BaseException) -> str:
        return class_name(error)

    def _skips(self, what: str) -> bool:
        return False

    def _serves(self, client: object, queue: str) -> bool:
        """Whether jobs of that queue need a slot of this worker."""
        return False

    # ---- Each kind of step. With `blocks`, none of these is suspended.

    async def _store(self, name: str, codec: "ResultCodec", value: T, blocks: bool) -> T:
        """Returns the value as a later run will get it."""
        # For good: another attempt would do the work again, and end the same way.
        try:
            stored = codec.encode_result(value)
            result = to_json(stored.decode())
        except ValueError as error:
            failure = PermanentFailure(f"step {name!r}: the result does not fit: {error}")
            self._note_failure(name, failure)
            raise failure from None
        await self._ask(name, b',"done":%b' % result, blocks, PermanentFailure)
        self._line["attempt"] = 1
        value = codec.decode_result(stored)
        return value

    def _note_failure(self, name: str, error: BaseException) -> None:
        if not isinstance(error, Exception) or isinstance(error, Snooze):
            return self._tell_of_step(name, b',"drop":true')
        summary = self._summary(error).encode(errors="backslashreplace").decode()
        stored = dump_exception(error, summary).decode()
        self._tell_of_step(name, b',"failed":%b,"done":%b' % (to_json(summary), to_json(stored)))
        if self._calls and asyncio._get_running_loop():
            task = asyncio.current_task()
            self._calls.unaware[name] = {*(asyncio.all_tasks() - {task, self._root})}
        return None

    async def _sleep(self, name: str, duration: Duration, blocks: bool) -> None:
        time = milliseconds(duration) * (not self._skips("sleeps"))
        if not self._recall(name, "sleep", blocks):
            await self._begin(name, b',"sleep":"%dms"' % time, blocks)

    async def _wait(
        self, name: str, signals: str | Iterable[str] | None, timeout: Duration | None, blocks: bool
    ) -> Signal:
        names = [name] if signals is None else [signals] if isinstance(signals, str) else signals
        if timeout is not None:
            timeout = seconds(timeout) * (not self._skips("timeouts"))
        told = self._recall(name, "signal", blocks) or await self._begin(
            name, b',"signals":%b%b' % (to_json(list(names)), _timeout_member(timeout)), blocks
        )
        if told["status"] == "timed_out":
            raise TimedOut(f"step {name!r} timed out")
        value = _result_of(told)
        return Signal(
            told["signal"], value if isinstance(value, str) else value.decode(errors="surrogateescape")
        )

    async def _children(
        self, name: str, submit: Callable[[ChildBatch], Awaitable[int]], blocks: bool
    ) -> tuple[ChildBatch, int]:
        """`submit` returns the id of a lone child. So does this, with the batch."""
        told = self._recall(name, "submit", blocks) or await self._begin(
            name, b',"submit":true', blocks
        )
        batch = ChildBatch.of(told["batch"], self.id, self._line["lease"], name)
        if told["status"] != "run":
            return batch, told.get("job", 0)
        try:
            id = await submit(batch)
        except BaseException:
            self._tell_of_step(name, b',"drop":true')
            raise
        self._tell_of_step(name, b',"submitted":true')
        self._line["attempt"] = 1
        return batch, id

    async def _wait_for(self, batch: ChildBatch, timeout: Duration | None, blocks: bool) -> None:
        """Each wait for one batch is a step of its own, since each may time out."""
        waits = self._calls.child_waits if self._calls else {}
        if (earlier := waits.get(batch, 0)) < 0:
            return
        waits[batch] = earlier + 1
        step = batch.parent.step.decode()
        name = f"{step} (wait {earlier + 1})" if earlier else f"{step} (wait)"
        self._recall(name, "children", blocks)
        members = b',"children":"%b"%b' % (batch.encode(), _timeout_member(timeout))
        if (await self._begin(name, members, blocks))["status"] == "timed_out":
            raise TimedOut(f"the children of step {step!r} have not ended in time")
        waits[batch] = -1

    # ---- The lines

    def _recall(self, name: str, kind: str, blocks: bool) -> Line | None:
        """What an earlier run has stored, if that is here already. Every step begins with this."""
        calls = self._calls
        if not calls:
            calls = vars(self).setdefault("_calls", StepCalls())  # Two threads may be the first.
        if not isinstance(name, str) or not name:
            raise UsageError(f"a step's name is a string, and not {name!r}")
        if name in calls.ended:
            raise UsageError(
                f"step {name!r} is used twice in one run. Steps are found by name, so in a loop "
                'number them: page-$n, as in f"page-{n}"'
            )
        if kind not in ("work", "submit") and _step.get()[0] is self:
            raise UsageError(
                f"step {name!r} waits inside another step, and would hold its slot: wait outside "
                "of it"
            )
        if self._is_root(blocks):
            pass
        elif blocks and isinstance(self._root, asyncio.Task) and asyncio._get_running_loop():
            raise UsageError(
                f"step {name!r} would block the loop: use astep, asleep, await_signal, asubmit, "
                "amap, aresult or aresults"
            )
        else:
            calls.has_branches = True
        told = calls.ahead.pop(name, None)
        if not told or told["status"] == "failed" or told.get("kind", "work") != kind:
            return None
        if self._suspended:
            raise Suspended
        calls.ended.add(name)
        return told

    def _is_root(self, blocks: bool) -> bool:
        return self._root == (threading.get_ident() if blocks else asyncio.current_task())

    async def _begin(self, name: str, members: bytes, blocks: bool) -> Line:
        calls = self._calls
        assert calls
        members += b',"ahead":true' if calls.has_branches else b',"ahead":true,"alone":true'
        if calls.unaware:
            unseen = calls.unseen_failures(name, None if blocks else asyncio.current_task())
            members += b',"beside":%b' % to_json(unseen)
        told = await self._ask(name, members, blocks, UsageError)
        if told["status"] == "failed":
            stored, summary = _result_of(told), told.get("error", "")
            # With nothing stored, its result was over the limit.
            error = load_exception(stored, summary) if stored else PermanentFailure(summary)
            vars(error)["__notes__"] = [
                f"Step {name!r} failed in an earlier run, which went on. To take it again: "
                f"drainq retry --job {self.id} --from-step {shlex.quote(name)}"
            ]
            raise error
        return told

    async def _ask(self, name: str, members: bytes, blocks: bool, refused: type[Exception]) -> Line:
        calls = self._calls
        assert calls
        awaited = Awaited(None if blocks else asyncio.get_running_loop().create_future())
        if calls.awaited.setdefault(name, awaited) is not awaited:
            raise UsageError(f"step {name!r} is used twice at once: number them, as in page-$n")
        try:
            if self._ended or (self.stopping and refused is UsageError):
                raise Stopped
            self._tell_of_step(name, members)
            if awaited.future:
                if self._read_until:
                    calls.read_on_a_thread(self._read_until)
                await awaited.future
            elif self._read_until:
                self._read_until(awaited)
            else:
                awaited.lock.acquire()
        except BaseException:
            calls.take({"step": name, "status": "stop"})
            self._tell_of_step(name, b',"drop":true')
            raise
        told = awaited.line or {"status": "stop"}
        status = told["status"]
        if status == "refused":
            raise refused(told["error"])
        if status == "stop":
            # A wait that has lost a race may outlast its job, and is no error.
            raise asyncio.CancelledError if self._ended and not blocks else Stopped
        if status == "suspend":
            raise self._suspend(blocks)
        if status not in ("run", "failed"):
            calls.ended.add(name)
        return told

    def _suspend(self, blocks: bool) -> BaseException:
        """No other asyncio task may take the end of this one for the end of its wait."""
        was_suspended, self._suspended = self._suspended, True
        root = self._root
        if blocks or not isinstance(root, asyncio.Task) or root is asyncio.current_task():
            return Suspended()
        if not was_suspended:
            root.cancel()
        return asyncio.CancelledError()

    def _tell_of_step(self, name: str, members: bytes) -> None:
        if not self._ended:
            self._has_told = True
            self._send(b'{"id":%d,"step":%b%b}\n' % (self.id, to_json(name), members))


def parent_for(step: str) -> JobSteps:
    if job := running.get():
        return job
    raise UsageError(f"step={step!r} is for a task that a worker runs, and here there is none")


def _result_of(told: Line) -> str | bytes:
    return told.get("result") or bytes_member(told, "result") or ""


def _timeout_member(timeout: Duration | None) -> bytes:
    return b"" if timeout is None else b',"timeout":"%dms"' % milliseconds(timeout)


def _undo_members(undo: _Undo | str | None) -> bytes:
    if undo is None:
        return b""
    if isinstance(undo, str):
        return b',"undo":%b' % to_json(undo)
    if not hasattr(undo, "_check_as_undo"):
        raise UsageError("undo is a task or the name of a queue, since it runs as a job of its own")
    undo._check_as_undo()
    options = base64.b64encode(undo._options.SerializeToString())
    return b',"undo":%b,"undo_options_base64":"%b"' % (to_json(undo.queue), options)
