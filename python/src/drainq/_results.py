"""Handles for a stored job and a stored batch."""

from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeVar, overload

from drainq import _wire as wire
from drainq import answers
from drainq._callers import Caller, Page, apages, complete, pages
from drainq._errors import JobFailed, NotFound
from drainq._jobs import JobRequests, brief, has_ended, signal_request, state_of, which_job
from drainq._steps import running
from drainq._submit import ChildBatch, batch_status
from drainq._task_errors import ChildFailed, PermanentFailure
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

    _children: ChildBatch | None = None  # If a step has submitted it.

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

    def _is_own_child(self) -> bool:
        job = running.get()
        return bool(job and self._children and self._children.parent.job == job.id)

    async def _wait_in_task(self, caller: Caller, timeout: Duration | None) -> bool:
        """A job waits for its own children with no slot. Returns whether it has done so."""
        if not (job := running.get()):
            return False
        if self._children and self._is_own_child():
            await job._wait_for(self._children, timeout, caller.blocks)
            return True
        if (queue := await self._unfinished_in(caller)) and job._serves(self._client, queue):
            raise PermanentFailure(
                f"it waits for {self!r} of {queue}, which this worker serves, and so could hold "
                'the slot which that needs: submit it as a child, with .options(step="NAME")'
            )
        return False

    async def _unfinished_in(self, caller: Caller) -> str | None:
        """Its queue, unless it has ended."""
        raise NotImplementedError

    def _failure(self, job: wire.Job) -> JobFailed:
        failure = self._client._failure(answers.Job(job))
        return ChildFailed(*failure.args) if self._is_own_child() else failure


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

    def retry(self, *, from_step: str | None = None) -> bool:
        """Gives a failed or cancelled job fresh attempts. False if it is neither."""
        caller = self._client._blocking
        return complete(self._change(caller, Select.RETRY, from_step, state=_UNSUCCESSFUL))

    async def aretry(self, *, from_step: str | None = None) -> bool:
        caller = self._client._awaiting
        return await self._change(caller, Select.RETRY, from_step, state=_UNSUCCESSFUL)

    def signal(self, name: str, value: str = "", *, idempotency_key: str | None = None) -> None:
        """For a step that waits for it, now or later. Raises UsageError if the job has ended."""
        complete(self._signal(self._client._blocking, name, value, idempotency_key))

    async def asignal(
        self, name: str, value: str = "", *, idempotency_key: str | None = None
    ) -> None:
        await self._signal(self._client._awaiting, name, value, idempotency_key)

    async def _signal(self, caller: Caller, name: str, value: str, key: str | None) -> None:
        request = signal_request(self.id, name, value, key)
        if self._task and not self._queue:
            await self._state(caller)
        await self._client._signal(caller, request)

    def _end(self, caller: Caller, timeout: Duration | None) -> Coroutine[Any, Any, wire.Job]:
        if not self._queue:  # A bad id must not reach the link that all callers share.
            which_job(self.id, None, None)
        return self._end_in_task(caller, timeout) if running.get() else self._wait(caller, timeout)

    def _wait(self, caller: Caller, timeout: Duration | None) -> Coroutine[Any, Any, wire.Job]:
        check = self._check if self._task else None
        return Wait(self._client, caller, timeout).for_job(self.id, self._queue, check)

    async def _end_in_task(self, caller: Caller, timeout: Duration | None) -> wire.Job:
        has_waited = await self._wait_in_task(caller, timeout)
        return await self._wait(caller, None if has_waited else timeout)

    async def _unfinished_in(self, caller: Caller) -> str | None:
        job = self._checked(await brief(caller, Show(id=self.id)))
        return None if has_ended(job) else job.queue

    async def _state(self, caller: Caller) -> State:
        return state_of(self._checked(await brief(caller, Show(id=self.id))))

    async def _change(
        self, caller: Caller, action: Select.Action, from_step: str | None = None, **filter: object
    ) -> bool:
        if self._task and not self._queue:
            await self._state(caller)
        return (
            await self._client._change(caller, action, {"job": self.id, **filter}, False, from_step)
            > 0
        )

    def _value(self, job: wire.Job) -> R:
        if job.state != wire.STATE_SUCCEEDED:
            raise self._failure(job)
        value: R = self._decode(job.outcome.output)
        return value


class Batch(_Handle, Generic[R]):
    """Jobs that were submitted together. Keep its `name` to find it again."""

    def __init__(self, client: JobRequests, name: str, task: _Task | None = None) -> None:
        super().__init__(client, task, name)
        self.name = str(name)
        self._children = name if isinstance(name, ChildBatch) else None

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

    async def _unfinished_in(self, caller: Caller) -> str | None:
        batch = self._checked(await batch_status(caller, self.name))
        return batch.queue if batch.counts.waiting or batch.counts.running else None

    def _reader(
        self, caller: Caller, timeout: Duration | None, ordered: bool, return_exceptions: bool
    ) -> Callable[[], Coroutine[Any, Any, Page[Any]]]:
        order = Results.SUBMITTED if ordered else Results.FINISHED
        query = Results(batch=self.name, order=order, brief=True)
        wait: Wait | None = None

        async def next_page() -> Page[Any]:
            nonlocal wait
            if not wait:
                has_waited = await self._wait_in_task(caller, timeout)
                wait = Wait(self._client, caller, None if has_waited else timeout)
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
                yield self._failure(job)
            else:
                raise self._failure(job)
