"""A task, and the ways to submit its jobs."""

import importlib
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar, overload

from typing_extensions import Unpack

from drainq._callers import Caller, complete
from drainq._client import Client
from drainq._errors import UsageError
from drainq._options import Options, to_wire
from drainq._results import Batch, Job
from drainq._wire import JobOptions

if TYPE_CHECKING:
    from drainq._codec import Codec

P = ParamSpec("P")
R = TypeVar("R")
ErrorKinds = type[BaseException] | tuple[type[BaseException], ...]

_CALLS_ON_THE_LOOP = 256


@dataclass(eq=False)
class Definition:
    """What a task is, whatever options it is submitted with."""

    queue: str
    function: Callable[..., Any]
    is_async: bool
    retry_on: ErrorKinds
    client: Callable[[], Client]
    """Asked each time, since a test may give the application another."""

    @cached_property
    def codec(self) -> "Codec":
        """Made at first use: annotations may name later classes, and most tasks may go unused."""
        from drainq._codec import Codec

        return Codec(self.queue, self.function)

    def __reduce__(self) -> tuple[Any, ...]:
        return _definition_at, _place_of(self)

    def payloads(self, calls: Iterable[Any]) -> Iterable[bytes]:
        if isinstance(calls, str | bytes):
            raise UsageError("map takes many calls, and would make a job of each character")
        encode = self.codec.encode_arguments
        each: Iterator[bytes] = (encode(c if type(c) is tuple else (c,), {}) for c in calls)
        # What is in memory already is checked whole, so that a bad call stores nothing.
        return list(each) if isinstance(calls, Sized) and not isinstance(calls, range) else each


def _place_of(definition: Definition) -> tuple[str, str]:
    """A module and a name in it, by which another process finds the task, as it does a function."""
    module = getattr(definition.function, "__module__", "")
    places = [(module, getattr(definition.function, "__qualname__", ""))]
    everywhere = (
        (module, name)
        for module, loaded in list(sys.modules.items())
        for name, value in list(getattr(loaded, "__dict__", {}).items())
        if issubclass(type(value), Submitter)
    )
    for place in chain(places, everywhere):
        with suppress(AttributeError, ImportError, ValueError):
            if _definition_at(*place) is definition:
                return place
    raise pickle.PicklingError(
        f"another process cannot find the task {definition.queue}: define it at the top of a module"
    )


def _definition_at(module: str, name: str) -> Definition:
    found: Definition = attrgetter(f"{name}._definition")(importlib.import_module(module))
    return found


class Submitter(Generic[P, R]):
    """A task with the options for its next jobs."""

    def __init__(
        self, definition: Definition, options: JobOptions, step: str | None = None
    ) -> None:
        self.queue = definition.queue
        self._step = step
        self._definition = definition
        self._options = options

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._definition, self._options, self._step)

    @overload
    def options(
        self, *, step: str | None = None, **options: Unpack[Options]
    ) -> "Submitter[P, R]": ...
    @overload
    def options(self, *, connection: object, **options: Unpack[Options]) -> "Transactional[P]": ...
    def options(self, **options: Any) -> "Submitter[P, R] | Transactional[P]":
        """A copy with other options. With `connection`, jobs are part of its transaction.

        With `step`, they are children of the running job, and are submitted once for it.
        """
        step = options.pop("step", self._step)
        if "connection" in options:
            if step is not None:
                raise UsageError("give either step or connection, not both")
            connection = options.pop("connection")
            return Transactional(self._definition, to_wire(options, self._options), connection)
        return Submitter(self._definition, to_wire(options, self._options), step)

    def submit(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[R]:
        """Returns once the job is on disk."""
        task = self._definition
        client, payload = task.client(), task.codec.encode_arguments(args, kwargs)
        if self._step is not None:
            return complete(self._child(client, client._blocking, self._step, payload))
        stored = complete(client._send(client._blocking, self.queue, payload, self._options))
        return Job(client, stored.id, task, stored.duplicates > 0, self.queue)

    async def asubmit(self, /, *args: P.args, **kwargs: P.kwargs) -> Job[R]:
        task = self._definition
        client, payload = task.client(), task.codec.encode_arguments(args, kwargs)
        if self._step is not None:
            return await self._child(client, client._awaiting, self._step, payload)
        stored = await client._send(client._awaiting, self.queue, payload, self._options)
        return Job(client, stored.id, task, stored.duplicates > 0, self.queue)

    def map(
        self, calls: Iterable[Any], *, batch: str | None = None, max_failures: int = 0
    ) -> Batch[R]:
        """Submits a job for each call: a tuple of positional arguments, or the only argument.

        With the name of a `batch` it is safe to repeat: jobs that the batch has are not added.
        """
        client = self._definition.client()
        return complete(self._map(client, client._blocking, calls, batch, max_failures))

    async def amap(
        self, calls: Iterable[Any], *, batch: str | None = None, max_failures: int = 0
    ) -> Batch[R]:
        """`calls` is read on another thread, unless it is a short list."""
        client = self._definition.client()
        return await self._map(client, client._awaiting, calls, batch, max_failures)

    def job(self, id: int | None = None, *, key: str | None = None) -> Job[R]:
        """The task's job that has this id, or this idempotency key."""
        client = self._definition.client()
        return complete(self._job(client, client._blocking, id, key))

    async def ajob(self, id: int | None = None, *, key: str | None = None) -> Job[R]:
        client = self._definition.client()
        return await self._job(client, client._awaiting, id, key)

    def batch(self, name: str) -> Batch[R]:
        return Batch(self._definition.client(), name, self._definition)

    async def _map(
        self, client: Client, caller: Caller, calls: Iterable[Any], batch: str | None, failures: int
    ) -> Batch[R]:
        async def encode(_: Caller) -> Iterable[bytes]:
            return self._definition.payloads(calls)

        is_short = isinstance(calls, list | tuple) and len(calls) <= _CALLS_ON_THE_LOOP

        async def send(name: str | None) -> str:
            payloads = await (encode(caller) if is_short else caller.aside(encode))
            options = self._options
            return await client._send_many(caller, self.queue, payloads, options, name, failures)

        return self.batch(await client._as_step(caller, self._step, batch, send))

    async def _child(self, client: Client, caller: Caller, step: str, payload: bytes) -> Job[R]:
        child = await client._child(caller, step, self.queue, payload, self._options)
        child._task = self._definition
        return child

    def _check_as_undo(self) -> None:
        if not self._definition.codec.takes_one_argument():
            raise UsageError(f"{self.queue} cannot be an undo, which gets only the step's result")

    async def _job(self, client: Client, caller: Caller, id: int | None, key: str | None) -> Job[R]:
        found = await client._job(caller, id, None if key is None else self.queue, key)
        return Job(client, found.id, self._definition, queue=found._queue)


class Transactional(Generic[P]):
    """Its jobs exist exactly if the connection's transaction commits, and have no id until then."""

    def __init__(self, definition: Definition, options: JobOptions, connection: object) -> None:
        self._definition = definition
        self._options = options
        self._connection = connection

    def submit(self, /, *args: P.args, **kwargs: P.kwargs) -> None:
        self._stage([self._definition.codec.encode_arguments(args, kwargs)])

    async def asubmit(self, /, *args: P.args, **kwargs: P.kwargs) -> None:
        await self._astage([self._definition.codec.encode_arguments(args, kwargs)])

    def map(self, calls: Iterable[Any]) -> None:
        self._stage(self._payloads(calls))

    async def amap(self, calls: Iterable[Any]) -> None:
        await self._astage(self._payloads(calls))

    def _stage(self, payloads: Iterable[bytes]) -> None:
        task = self._definition
        task.client()._stage(self._connection, task.queue, payloads, self._options)

    async def _astage(self, payloads: Iterable[bytes]) -> None:
        task = self._definition
        await task.client()._astage(self._connection, task.queue, payloads, self._options)

    def _payloads(self, calls: Iterable[Any]) -> Iterable[bytes]:
        if self._options.idempotency_key:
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
