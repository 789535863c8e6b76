"""An application and its tasks."""

import functools
import inspect
import sys
from collections.abc import Callable, Coroutine, Iterable, Iterator, Sized
from contextlib import AbstractContextManager
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, Protocol, TypeVar, overload

from typing_extensions import Unpack

from drainq import _outbox
from drainq._client import Client, Missed, Overlap, schedule
from drainq._errors import UsageError
from drainq._options import Options, TaskOptions, to_wire
from drainq._results import Batch, Job
from drainq._submit import check_name, submit_many, submit_one
from drainq._units import Duration
from drainq.client_pb2 import ScheduleSpec
from drainq.job_pb2 import JobOptions

if TYPE_CHECKING:
    from drainq._codec import Codec

P = ParamSpec("P")
R = TypeVar("R")
Around = Callable[[], AbstractContextManager[object]]
A = TypeVar("A", bound=Around)


class Definition:
    """What a task is, whatever options it is submitted with."""

    def __init__(self, app: "App", queue: str, function: Callable[..., Any]) -> None:
        self.app = app
        self.queue = queue
        self.function = function
        self.is_async = inspect.iscoroutinefunction(function)

    @cached_property
    def codec(self) -> "Codec":
        """Made at first use: annotations may name later classes, and most tasks may go unused."""
        from drainq._codec import Codec

        return Codec(self.queue, self.function)

    def payloads(self, calls: Iterable[Any]) -> Iterable[bytes]:
        if isinstance(calls, str | bytes):
            raise UsageError("map takes many calls, and would make a job of each character")
        encode = self.codec.encode_arguments
        each: Iterator[bytes] = (encode(c if type(c) is tuple else (c,), {}) for c in calls)
        # What is in memory already is checked whole, so that a bad call stores nothing.
        return list(each) if isinstance(calls, Sized) and not isinstance(calls, range) else each


class Submitter(Generic[P, R]):
    """A task with the options for its next jobs."""

    def __init__(self, definition: Definition, options: JobOptions) -> None:
        self.queue = definition.queue
        self._definition = definition
        self._options = options

    @overload
    def options(self, **options: Unpack[Options]) -> "Submitter[P, R]": ...
    @overload
    def options(self, *, connection: object, **options: Unpack[Options]) -> "Transactional[P]": ...
    def options(self, **options: Any) -> "Submitter[P, R] | Transactional[P]":
        """A copy with other options. With `connection`, jobs are part of its transaction."""
        if "connection" in options:
            connection = options.pop("connection")
            return Transactional(self._definition, to_wire(options, self._options), connection)
        return Submitter(self._definition, to_wire(options, self._options))

    def submit(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[R]:
        """Returns once the job is on disk."""
        return self._store(self._definition.codec.encode_arguments(args, kwargs))

    async def asubmit(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[R]:
        store = partial(self._store, self._definition.codec.encode_arguments(args, kwargs))
        return await self._definition.app.client._connection.in_thread(store)

    def map(
        self, calls: Iterable[Any], *, batch: str | None = None, max_failures: int = 0
    ) -> Batch[R]:
        """Submits a job for each call: a tuple of positional arguments, or the only argument.

        With the name of a `batch` it is safe to repeat: jobs that the batch has are not added.
        """
        connection = self._definition.app.client._connection
        payloads = self._definition.payloads(calls)
        name = submit_many(connection, self.queue, payloads, self._options, batch, max_failures)
        return self.batch(name)

    async def amap(
        self, calls: Iterable[Any], *, batch: str | None = None, max_failures: int = 0
    ) -> Batch[R]:
        """`calls` is read on another thread."""
        store = partial(self.map, calls, batch=batch, max_failures=max_failures)
        return await self._definition.app.client._connection.in_thread(store)

    def job(self, id: int) -> Job[R]:
        return Job(self._definition.app.client, id, self._definition.codec.decode_result)

    def batch(self, name: str) -> Batch[R]:
        return Batch(self._definition.app.client, name, self._definition.codec.decode_result)

    def _store(self, payload: bytes) -> Job[R]:
        client = self._definition.app.client
        stored = submit_one(client._connection, self.queue, payload, self._options)
        return Job(client, stored.id, self._definition.codec.decode_result, stored.duplicates > 0)


class Transactional(Generic[P]):
    """Its jobs exist exactly if the connection's transaction commits, and have no id until then."""

    def __init__(self, definition: Definition, options: JobOptions, connection: object) -> None:
        self._definition = definition
        self._stage = partial(_outbox.stage, connection, definition.queue, options=options)
        self._astage = partial(_outbox.astage, connection, definition.queue, options=options)
        self._is_keyed = bool(options.idempotency_key)

    def submit(self, /, *args: P.args, **kwargs: P.kwargs) -> None:
        self._stage([self._definition.codec.encode_arguments(args, kwargs)])

    async def asubmit(self, /, *args: P.args, **kwargs: P.kwargs) -> None:
        await self._astage([self._definition.codec.encode_arguments(args, kwargs)])

    def map(self, calls: Iterable[Any]) -> None:
        self._stage(self._payloads(calls))

    async def amap(self, calls: Iterable[Any]) -> None:
        await self._astage(self._payloads(calls))

    def _payloads(self, calls: Iterable[Any]) -> Iterable[bytes]:
        if self._is_keyed:
            raise UsageError("an idempotency key is for a single job")
        return self._definition.payloads(calls)


class Task(Submitter[P, R]):
    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Runs the function here, with no job."""
        result: R = self._definition.function(*args, **kwargs)
        return result


class AsyncTask(Submitter[P, R]):
    async def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Runs the function here, with no job."""
        result: R = await self._definition.function(*args, **kwargs)
        return result


class _Decorator(Protocol):
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, function: Callable[P, Coroutine[Any, Any, R]], /
    ) -> AsyncTask[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Task[P, R]: ...


class App:
    """A set of tasks. The arguments are Client's, and nothing connects until it must."""

    def __init__(
        self,
        connect: str | None = None,
        credentials: str | PathLike[str] | None = None,
        connect_timeout: Duration | None = None,
    ) -> None:
        self._given = (connect, credentials, connect_timeout)
        self._definitions: dict[str, Definition] = {}
        self._schedules: list[Callable[[], ScheduleSpec]] = []
        self._around: list[Around] = []

    @cached_property
    def client(self) -> Client:
        return Client(*self._given)

    @property
    def queues(self) -> list[str]:
        return list(self._definitions)

    @overload
    def task(  # type: ignore[overload-overlap]
        self, function: Callable[P, Coroutine[Any, Any, R]], /
    ) -> AsyncTask[P, R]: ...
    @overload
    def task(self, function: Callable[P, R], /) -> Task[P, R]: ...
    @overload
    def task(
        self,
        /,
        *,
        queue: str | None = None,
        cron: str | None = None,
        every: Duration | None = None,
        tz: str = "UTC",
        missed: Missed = "latest",
        overlap: Overlap = "skip",
        **options: Unpack[TaskOptions],
    ) -> _Decorator: ...
    def task(self, function: Any = None, /, **settings: Any) -> Any:
        """Makes a function a task, whose queue is MODULE.NAME. `cron` or `every` schedules it."""
        if function is None:
            return partial(self.task, **settings)
        queue = check_name("queue", settings.pop("queue", None) or _queue_of(function))
        if queue in self._definitions:
            raise UsageError(f"two tasks have the queue {queue}: give one another with queue=")
        timing = {
            name: value
            for name in ("cron", "every", "tz", "missed", "overlap")
            if (value := settings.pop(name, None)) is not None
        }
        definition = Definition(self, queue, function)
        task: Any = (AsyncTask if definition.is_async else Task)(definition, to_wire(settings))
        if timing:
            self._schedules.append(
                lambda: schedule(
                    queue, queue, definition.codec.encode_arguments((), {}), **timing, **settings
                )
            )
        self._definitions[queue] = definition
        return functools.update_wrapper(task, function, updated=())

    def around(self, hook: A) -> A:
        """Has the worker run each job inside `hook()`, as for tracing or to close connections."""
        self._around.append(hook)
        return hook

    def load(self) -> None:
        """Called before a worker looks at the tasks. A subclass can import them here."""

    def set_schedules(self) -> None:
        """Stores the tasks' schedules. A worker does this when it starts."""
        self.client.set_schedules(make() for make in self._schedules)


def _queue_of(function: Callable[..., Any]) -> str:
    module = function.__module__
    if module in ("__main__", "__mp_main__"):
        # The name under which a worker imports it.
        main = sys.modules[module]
        if main.__spec__:
            module = main.__spec__.name
        elif file := getattr(main, "__file__", None):
            module = Path(file).stem
    return f"{module}.{function.__name__}"
