"""Handles for a stored job and a stored batch."""

from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar, overload

from drainq import _wire as wire
from drainq import answers
from drainq._errors import JobFailed, NotFound
from drainq._jobs import JobRequests, has_ended, state_of
from drainq._units import Duration
from drainq._waits import Wait
from drainq._wire import Request, Results, ResultsPage, Show
from drainq.answers import State

if TYPE_CHECKING:
    from drainq._codec import Codec

R = TypeVar("R", covariant=True)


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


class Job(_Handle, Generic[R]):
    """A job that is on disk. Keep its `id` to find it again, with `task.job(id)`."""

    def __init__(
        self, client: JobRequests, id: int, task: _Task | None = None, duplicate: bool = False
    ) -> None:
        super().__init__(client, task, id)
        self.id = id
        self.duplicate = duplicate
        """It was there already, with this idempotency key or debounce key."""

    def result(self, timeout: Duration | None = None) -> R:
        """Waits for the job to end. Raises JobFailed, or TimeoutError while the job goes on."""
        wait, connection = Wait(self._client, timeout), self._client._connection
        look = partial(self._look, wait)
        return self._value(connection.wait(look, wait.deadline, explain=wait.explain))

    async def aresult(self, timeout: Duration | None = None) -> R:
        wait, connection = Wait(self._client, timeout), self._client._connection
        look = partial(self._look, wait)
        return self._value(await connection.await_(look, wait.deadline, explain=wait.explain))

    def show(self) -> answers.Job:
        """All that `drainq show` tells: its options, progress, runs, and why it waits."""
        job = self._client.show(self.id)
        self._check(job.queue)
        return job

    def state(self) -> State:
        job = self._client._brief(Show(id=self.id))
        self._check(job.queue)
        return state_of(job)

    def cancel(self) -> bool:
        """False if it had ended already."""
        return self._client.cancel(job=self._checked_id()) > 0

    def retry(self) -> bool:
        """Gives a failed or cancelled job fresh attempts. False if it is neither."""
        return self._client.retry(job=self._checked_id(), state=("failed", "cancelled")) > 0

    def _checked_id(self) -> int:
        if self._task:
            self.state()
        return self.id

    def _look(self, wait: Wait, hold_ms: int) -> wire.Job | None:
        request = Request(show=Show(id=self.id, omit_payload=True, hold_ms=hold_ms))
        job = self._client._connection.call(request, deadline=wait.deadline).job
        self._check(job.queue)
        if has_ended(job):
            return job
        wait.goes_on(answers.Job(job))
        return None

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
        wait, page = Wait(self._client, timeout), ResultsPage()
        while not page.complete:
            look = partial(self._look, page.cursor, ordered, wait)
            page = self._client._connection.wait(look, wait.deadline, explain=wait.explain)
            yield from self._values(page, return_exceptions)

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
        wait, page = Wait(self._client, timeout), ResultsPage()
        while not page.complete:
            look = partial(self._look, page.cursor, ordered, wait)
            page = await self._client._connection.await_(look, wait.deadline, explain=wait.explain)
            for value in self._values(page, return_exceptions):
                yield value

    def status(self) -> answers.Batch:
        """Its `counts` by state, its `duplicates`, and whether it is `sealed`."""
        batch = self._client.batch_status(self.name)
        self._check(batch.queue)
        return batch

    def cancel(self) -> int:
        return self._client.cancel(batch=self._checked_name())

    def retry(self) -> int:
        """Gives its failed jobs fresh attempts."""
        return self._client.retry(batch=self._checked_name())

    def _checked_name(self) -> str:
        if self._task:
            self.status()
        return self.name

    def _look(self, cursor: int, ordered: bool, wait: Wait, hold_ms: int) -> ResultsPage | None:
        order = Results.SUBMITTED if ordered else Results.FINISHED
        query = Results(batch=self.name, order=order, cursor=cursor, hold_ms=hold_ms, brief=True)
        page = self._client._connection.call(Request(results=query), deadline=wait.deadline).results
        self._check(page.batch.queue)
        if page.jobs or page.complete or page.cursor != cursor:
            return page
        wait.goes_on(answers.Batch(page.batch))
        return None

    def _values(self, page: ResultsPage, return_exceptions: bool) -> Iterator[Any]:
        decode = self._decode
        for job in page.jobs:
            if job.state == wire.STATE_SUCCEEDED:
                yield decode(job.outcome.output)
            elif return_exceptions:
                yield self._client._failure(answers.Job(job))
            else:
                raise self._client._failure(answers.Job(job))
