"""A task, and the ways to submit its jobs."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sized
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

from typing_extensions import Unpack

from drainq import _outbox
from drainq._errors import UsageError
from drainq._options import Options, to_wire
from drainq._results import Batch, Job
from drainq._submit import submit_many, submit_one
from drainq.job_pb2 import JobOptions

if TYPE_CHECKING:
    from drainq._app import App
    from drainq._codec import Codec

P = ParamSpec("P")
R = TypeVar("R")
ErrorKinds = type[BaseException] | tuple[type[BaseException], ...]


class Definition:
    """What a task is, whatever options it is submitted with."""

    def __init__(
        self, app: "App", queue: str, function: Callable[..., Any], retry_on: ErrorKinds
    ) -> None:
        self.app = app
        self.queue = queue
        self.function = function
        self.retry_on = retry_on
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
