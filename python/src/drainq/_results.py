"""Handles for a stored job and a stored batch."""

from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar, overload

from drainq import _wire as wire
from drainq import answers
from drainq._callers import Caller, Page, apages, complete, pages
from drainq._errors import JobFailed, NotFound
from drainq._jobs import JobRequests, brief, state_of, which_job
from drainq._submit import batch_status
from drainq._units import Duration
from drainq._waits import Wait
from drainq._wire import Results, ResultsPage, Select, Show
from drainq.answers import State

if TYPE_CHECKING:
    from drainq._codec import Codec

R = TypeVar("R", covariant=True)
_Found = TypeVar("_Found", answers.Job, answers.Batch, wire.Job, wire.Batch)

_UNSUCCESSFUL = ("failed", "cancelled")


class _Task(Protocol):
    queue: str

    @property
    def codec(self) -> "Codec": ...


class _Handle:
    """With a `task`, it is one of that task's, and has its results. Otherwise they are bytes."""

    def __init__(self, client: JobRequests, task: _Task | None, key: int | str) -> None:
        self._client = client
        self._task = task
        self._key = key

    def __repr__(self) -> str:
        return f"<drainq.{type(self).__name__} {self._key}>"

    @property
    def _decode(self) -> Callable[[bytes], Any]:
        return self._task.codec.decode_result if self._task else bytes

    def _check(self, queue: str) -> None:
        if self._task and queue != self._task.queue:
            what = f"{type(self).__name__.lower()} {self._key}"
            raise NotFound(f"{self._task.queue} has no {what}: that is one of {queue}")

    def _checked(self, found: _Found) -> _Found:
        self._check(found.queue)
        return found


class Job(_Handle, Generic[R]):
    """A job that is on disk. Keep its `id` to find it again, with `task.job(id)`."""

    def __init__(
        self,
        client: JobRequests,
        id: int,
        task: _Task | None = None,
        duplicate: bool = False,
        queue: str | None = None,
    ) -> None:
        super().__init__(client, task, id)
        self.id = id
        self.duplicate = duplicate
        """It was there already, with this idempotency key or debounce key."""
        self._queue = queue  # If the producer has told it.

    def result(self, timeout: Duration | None = None) -> R:
        """Waits for the job to end. Raises JobFailed, or TimeoutError while the job goes on."""
        return self._value(complete(self._end(self._client._blocking, timeout)))

    async def aresult(self, timeout: Duration | None = None) -> R:
        return self._value(await self._end(self._client._awaiting, timeout))

    def show(self) -> answers.Job:
        """All that `drainq show` tells: its options, progress, runs, and why it waits."""
        return self._checked(self._client.show(self.id))

    async def ashow(self) -> answers.Job:
        return self._checked(await self._client.ashow(self.id))

    def state(self) -> State:
        return complete(self._state(self._client._blocking))

    async def astate(self) -> State:
        return await self._state(self._client._awaiting)

    def cancel(self) -> bool:
        """False if it had ended already."""
        return complete(self._change(self._client._blocking, Select.CANCEL))

    async def acancel(self) -> bool:
        return await self._change(self._client._awaiting, Select.CANCEL)

    def retry(self) -> bool:
        """Gives a failed or cancelled job fresh attempts. False if it is neither."""
        return complete(self._change(self._client._blocking, Select.RETRY, state=_UNSUCCESSFUL))

    async def aretry(self) -> bool:
        return await self._change(self._client._awaiting, Select.RETRY, state=_UNSUCCESSFUL)

    def _end(self, caller: Caller, timeout: Duration | None) -> Coroutine[Any, Any, wire.Job]:
        if not self._queue:  # A bad id must not reach the link that all callers share.
            which_job(self.id, None, None)
        check = self._check if self._task else None
        return Wait(self._client, caller, timeout).for_job(self.id, self._queue, check)

    async def _state(self, caller: Caller) -> State:
        return state_of(self._checked(await brief(caller, Show(id=self.id))))

    async def _change(self, caller: Caller, action: Select.Action, **filter: object) -> bool:
        if self._task and not self._queue:
            await self._state(caller)
        return await self._client._change(caller, action, {"job": self.id, **filter}) > 0

    def _value(self, job: wire.Job) -> R:
        if job.state != wire.STATE_SUCCEEDED:
            raise self._client._failure(answers.Job(job))
        value: R = self._decode(job.outcome.output)
        return value


class Batch(_Handle, Generic[R]):
    """Jobs that were submitted together. Keep its `name` to find it again."""

    def __init__(self, client: JobRequests, name: str, task: _Task | None = None) -> None:
        super().__init__(client, task, name)
        self.name = name

    @overload
    def results(self, timeout: Duration | None = None, *, ordered: bool = True) -> Iterator[R]: ...
    @overload
    def results(
        self, timeout: Duration | None = None, *, ordered: bool = True, return_exceptions: bool
    ) -> Iterator[R | JobFailed]: ...
    def results(
        self,
        timeout: Duration | None = None,
        *,
        ordered: bool = True,
        return_exceptions: bool = False,
    ) -> Iterator[R | JobFailed]:
        """Streams the results as the jobs end, in the order submitted unless `ordered` is false.

        A job that did not succeed raises JobFailed, or yields it with `return_exceptions`.
        `timeout` is for the whole batch.
        """
        yield from pages(self._reader(self._client._blocking, timeout, ordered, return_exceptions))

    @overload
    def aresults(
        self, timeout: Duration | None = None, *, ordered: bool = True
    ) -> AsyncIterator[R]: ...
    @overload
    def aresults(
        self, timeout: Duration | None = None, *, ordered: bool = True, return_exceptions: bool
    ) -> AsyncIterator[R | JobFailed]: ...
    async def aresults(
        self,
        timeout: Duration | None = None,
        *,
        ordered: bool = True,
        return_exceptions: bool = False,
    ) -> AsyncIterator[R | JobFailed]:
        reader = self._reader(self._client._awaiting, timeout, ordered, return_exceptions)
        async for value in apages(reader):
            yield value

    def status(self) -> answers.Batch:
        """Its `counts` by state, its `duplicates`, and whether it is `sealed`."""
        return self._checked(self._client.batch_status(self.name))

    async def astatus(self) -> answers.Batch:
        return self._checked(await self._client.abatch_status(self.name))

    def cancel(self) -> int:
        return complete(self._change(self._client._blocking, Select.CANCEL))

    async def acancel(self) -> int:
        return await self._change(self._client._awaiting, Select.CANCEL)

    def retry(self) -> int:
        """Gives its failed jobs fresh attempts."""
        return complete(self._change(self._client._blocking, Select.RETRY))

    async def aretry(self) -> int:
        return await self._change(self._client._awaiting, Select.RETRY)

    async def _change(self, caller: Caller, action: Select.Action) -> int:
        if self._task:
            self._checked(await batch_status(caller, self.name))
        return await self._client._change(caller, action, {"batch": self.name})

    def _reader(
        self, caller: Caller, timeout: Duration | None, ordered: bool, return_exceptions: bool
    ) -> Callable[[], Coroutine[Any, Any, Page[Any]]]:
        order = Results.SUBMITTED if ordered else Results.FINISHED
        query = Results(batch=self.name, order=order, brief=True)
        wait = Wait(self._client, caller, timeout)

        async def next_page() -> Page[Any]:
            page = await wait.for_page(query, self._check)
            query.cursor = page.cursor
            return self._values(page, return_exceptions), page.complete

        return next_page

    def _values(self, page: ResultsPage, return_exceptions: bool) -> Iterator[Any]:
        decode = self._decode
        for job in page.jobs:
            if job.state == wire.STATE_SUCCEEDED:
                yield decode(job.outcome.output)
            elif return_exceptions:
                yield self._client._failure(answers.Job(job))
            else:
                raise self._client._failure(answers.Job(job))
