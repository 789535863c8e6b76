"""Handles for a stored job and a stored batch."""

import math
import time
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, cast, overload

from drainq import client_pb2, job_pb2
from drainq._errors import JobFailed
from drainq._units import Duration, seconds
from drainq.client_pb2 import Request, Results, ResultsPage, Show

if TYPE_CHECKING:
    from drainq._client import Client

R = TypeVar("R", covariant=True)
State = Literal["waiting", "running", "succeeded", "failed", "cancelled"]


def state_of(job: client_pb2.Job) -> State:
    return cast(State, job_pb2.State.Name(job.state).removeprefix("STATE_").lower())


def _failure(job: client_pb2.Job) -> JobFailed:
    error, log = job.outcome.error, job.outcome.stderr_tail
    return JobFailed(
        job.id, state_of(job), error.decode(errors="replace"), log.decode(errors="replace")
    )


def deadline_after(timeout: Duration | None) -> float:
    return math.inf if timeout is None else time.monotonic() + seconds(timeout)


class Job(Generic[R]):
    """A job that is on disk. Keep its `id` to find it again, with `task.job(id)`."""

    def __init__(
        self, client: "Client", id: int, decode: Callable[[bytes], R], duplicate: bool = False
    ) -> None:
        self.id = id
        self.duplicate = duplicate
        """It was there already, with this idempotency key or debounce key."""
        self._client = client
        self._decode = decode

    def __repr__(self) -> str:
        return f"<drainq.Job {self.id}>"

    def result(self, timeout: Duration | None = None) -> R:
        """Waits for the job to end. Raises JobFailed, or TimeoutError while the job goes on."""
        deadline = deadline_after(timeout)
        return self._value(self._client._connection.wait(partial(self._look, deadline), deadline))

    async def aresult(self, timeout: Duration | None = None) -> R:
        deadline = deadline_after(timeout)
        look = partial(self._look, deadline)
        return self._value(await self._client._connection.await_(look, deadline))

    def show(self) -> client_pb2.Job:
        """All that `drainq show` tells: its options, progress, runs, and why it waits."""
        return self._client.show(self.id)

    def state(self) -> State:
        brief = Request(show=Show(id=self.id, omit_payload=True, max_bytes=1))
        return state_of(self._client._connection.call(brief).job)

    def cancel(self) -> bool:
        """False if it had ended already."""
        return self._client.cancel(job=self.id) > 0

    def retry(self) -> bool:
        """Gives a failed or cancelled job fresh attempts. False if it is neither."""
        return self._client.retry(job=self.id, state=("failed", "cancelled")) > 0

    def _look(self, deadline: float, hold_ms: int) -> client_pb2.Job | None:
        request = Request(show=Show(id=self.id, omit_payload=True, hold_ms=hold_ms))
        job = self._client._connection.call(request, deadline=deadline).job
        return job if job.state >= job_pb2.STATE_SUCCEEDED else None

    def _value(self, job: client_pb2.Job) -> R:
        if job.state != job_pb2.STATE_SUCCEEDED:
            raise _failure(job)
        return self._decode(job.outcome.output)


class Batch(Generic[R]):
    """Jobs that were submitted together. Keep its `name` to find it again."""

    def __init__(self, client: "Client", name: str, decode: Callable[[bytes], R]) -> None:
        self.name = name
        self._client = client
        self._decode = decode

    def __repr__(self) -> str:
        return f"<drainq.Batch {self.name}>"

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
        deadline, page = deadline_after(timeout), ResultsPage()
        while not page.complete:
            look = partial(self._look, page.cursor, ordered, deadline)
            page = self._client._connection.wait(look, deadline)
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
        deadline, page = deadline_after(timeout), ResultsPage()
        while not page.complete:
            look = partial(self._look, page.cursor, ordered, deadline)
            page = await self._client._connection.await_(look, deadline)
            for value in self._values(page, return_exceptions):
                yield value

    def status(self) -> client_pb2.Batch:
        """Its `counts` by state, its `duplicates`, and whether it is `sealed`."""
        return self._client.batch_status(self.name)

    def cancel(self) -> int:
        return self._client.cancel(batch=self.name)

    def retry(self) -> int:
        """Gives its failed jobs fresh attempts."""
        return self._client.retry(batch=self.name)

    def _look(
        self, cursor: int, ordered: bool, deadline: float, hold_ms: int
    ) -> ResultsPage | None:
        order = Results.SUBMITTED if ordered else Results.FINISHED
        query = Results(batch=self.name, order=order, cursor=cursor, hold_ms=hold_ms, brief=True)
        page = self._client._connection.call(Request(results=query), deadline=deadline).results
        return page if page.jobs or page.complete or page.cursor != cursor else None

    def _values(self, page: ResultsPage, return_exceptions: bool) -> Iterator[Any]:
        decode = self._decode
        for job in page.jobs:
            if job.state == job_pb2.STATE_SUCCEEDED:
                yield decode(job.outcome.output)
            elif return_exceptions:
                yield _failure(job)
            else:
                raise _failure(job)
