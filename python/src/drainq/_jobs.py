"""The part of the client that finds, retries and cancels stored jobs, on which handles rely."""

import math
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, TypedDict, TypeVar, cast, get_args

from typing_extensions import Unpack

from drainq import _wire as wire
from drainq import answers
from drainq._callers import Caller, Page, apages, complete, pages
from drainq._errors import JobFailed, UsageError
from drainq._submit import batch_status, check_name, once
from drainq._units import Duration, past_ms
from drainq._wire import Request
from drainq.answers import State

_Message = TypeVar("_Message")

_STEP_RESULT_BYTES = 1 << 20


def checked(kind: type[_Message], **fields: Any) -> _Message:
    """A message with fields that the caller gave, and that may not fit."""
    try:
        return kind(**fields)
    except (TypeError, ValueError) as error:
        raise UsageError(f"bad {kind.__name__.lower()} request: {error}") from None


def state_of(job: wire.Job) -> State:
    return cast(State, answers.Job(job).state)


def has_ended(job: wire.Job | wire.LogPage) -> bool:
    return job.state >= wire.STATE_SUCCEEDED


class Filter(TypedDict, total=False):
    """Which jobs. The filters combine; of `job`, `batch` and `queue`, give one at most."""

    job: int
    batch: str
    queue: str
    key: str
    """With `queue`: the job that has this idempotency key."""
    state: State | Iterable[State]
    since: datetime | Duration
    until: datetime | Duration
    cause: int | str
    error: str
    payload: str
    tenant: str
    group: str
    consumer: str
    release: str


@dataclass
class QueueNotes:
    """What the callers that wait for one queue share, so that one of them asks for all."""

    counted_since: float = -math.inf
    waits: int = 0
    warned_at: float = -math.inf
    hinted_at: float = -math.inf
    hint: str = ""


class JobRequests:
    """A method with a leading `a` is the asyncio form of the one without."""

    def __init__(self, blocking: Caller, awaiting: Caller) -> None:
        self._blocking = blocking
        self._awaiting = awaiting
        self._notes: defaultdict[str, QueueNotes] = defaultdict(QueueNotes)

    def batch_status(self, name: str) -> answers.Batch:
        return answers.Batch(complete(batch_status(self._blocking, name)))

    async def abatch_status(self, name: str) -> answers.Batch:
        return answers.Batch(await batch_status(self._awaiting, name))

    def show(
        self, id: int | None = None, *, queue: str | None = None, key: str | None = None
    ) -> answers.Job:
        return complete(_show(self._blocking, which_job(id, queue, key)))

    async def ashow(
        self, id: int | None = None, *, queue: str | None = None, key: str | None = None
    ) -> answers.Job:
        return await _show(self._awaiting, which_job(id, queue, key))

    def jobs(
        self, *, whole_payloads: bool = False, **filter: Unpack[Filter]
    ) -> Iterator[answers.Job]:
        """Streams the jobs that match, in the order of their ids, as `drainq list` does."""
        select = complete(self._select(self._blocking, wire.Select.LIST, filter))
        select.whole_payloads = whole_payloads
        return pages(partial(_list, self._blocking, select))

    async def ajobs(
        self, *, whole_payloads: bool = False, **filter: Unpack[Filter]
    ) -> AsyncIterator[answers.Job]:
        select = await self._select(self._awaiting, wire.Select.LIST, filter)
        select.whole_payloads = whole_payloads
        async for job in apages(partial(_list, self._awaiting, select)):
            yield job

    def retry(
        self, *, dry_run: bool = False, from_step: str | None = None, **filter: Unpack[Filter]
    ) -> int:
        """Gives the failed jobs, or those in `state`, fresh attempts. Returns how many.

        They forget `from_step` and their later steps.
        """
        return complete(self._change(self._blocking, wire.Select.RETRY, filter, dry_run, from_step))

    async def aretry(
        self, *, dry_run: bool = False, from_step: str | None = None, **filter: Unpack[Filter]
    ) -> int:
        return await self._change(self._awaiting, wire.Select.RETRY, filter, dry_run, from_step)

    def cancel(self, *, dry_run: bool = False, **filter: Unpack[Filter]) -> int:
        """Cancels waiting jobs, and stops running ones. Returns how many."""
        return complete(self._change(self._blocking, wire.Select.CANCEL, filter, dry_run))

    async def acancel(self, *, dry_run: bool = False, **filter: Unpack[Filter]) -> int:
        return await self._change(self._awaiting, wire.Select.CANCEL, filter, dry_run)

    def _call(self, request: Request, hold_until: float = 0) -> wire.Reply:
        return complete(self._blocking.call(request, hold_until=hold_until))

    def _failure(self, job: answers.Job) -> JobFailed:
        """What a caller who asks for the result of this job gets."""
        return JobFailed(job.id, str(job.state), job.outcome.error, job.outcome.stderr_tail)

    async def _select(
        self, caller: Caller, action: wire.Select.Action, filter: Mapping[str, Any]
    ) -> wire.Select:
        select = wire.Select(action=action)
        if len(filter.keys() & {"job", "batch", "queue"}) > 1:
            raise UsageError("give only one of job, batch and queue")
        for name, value in filter.items():
            if name not in Filter.__optional_keys__:
                raise UsageError(f"unknown filter {name!r}")
            try:
                _narrow(select, name, value)
            except (AttributeError, TypeError, ValueError) as error:
                raise UsageError(f"{name}: {error}") from None
        if "key" in filter:
            query = which_job(None, filter.get("queue"), filter["key"])
            select.job = (await brief(caller, query)).id
        return select

    async def _change(
        self,
        caller: Caller,
        action: wire.Select.Action,
        filter: Mapping[str, Any],
        dry_run: bool = False,
        from_step: str | None = None,
    ) -> int:
        select = await self._select(caller, action, filter)
        if from_step == "":
            raise UsageError("from_step must not be empty")
        select.from_step = (from_step or "").encode()
        if not select.WhichOneof("scope") and not select.HasField("match"):
            raise UsageError("say which jobs, as with job=, batch= or queue=")
        select.dry_run = dry_run
        select.once = 0 if dry_run else once()
        return await self._apply(caller, select)

    async def _signal(self, caller: Caller, request: Request) -> None:
        await caller.call(request)

    async def _apply(self, caller: Caller, select: wire.Select) -> int:
        matched = 0
        while True:
            step = await next_step(caller, select)
            matched += step.matched
            if step.complete:
                return matched


async def brief(caller: Caller, query: wire.Show) -> wire.Job:
    query.omit_payload, query.max_bytes = True, 1
    return (await caller.call(Request(show=query))).job


async def _show(caller: Caller, query: wire.Show) -> answers.Job:
    job = (await caller.call(Request(show=query))).job
    while job.next_step:
        query = wire.Show(id=job.id, steps_from=job.next_step, max_bytes=_STEP_RESULT_BYTES)
        page = (await caller.call(Request(show=query))).job
        job.steps.extend(page.steps)
        job.next_step = page.next_step
    return answers.Job(job)


async def next_step(caller: Caller, select: wire.Select) -> wire.Selected:
    """Moves `select` on to the step after."""
    step = (await caller.call(Request(select=select))).selected
    select.cursor, select.last_job = step.cursor, step.last_job
    return step


async def _list(caller: Caller, select: wire.Select) -> Page[answers.Job]:
    step = await next_step(caller, select)
    return map(answers.Job, step.jobs), step.complete


def signal_request(id: int, name: str, value: str, key: str | None) -> Request:
    if not isinstance(name, str) or not isinstance(value, str):
        raise UsageError("a signal's name and value are strings: for other data, use json.dumps")
    if len(value.encode()) > _STEP_RESULT_BYTES:
        raise UsageError("a signal's value is over the limit of 1 MiB")
    own = (key or str(once())).encode()
    return Request(
        signal=checked(wire.Signal, id=id, name=name.encode(), value=value.encode(), once=own)
    )


def which_job(id: int | None, queue: str | None, key: str | None) -> wire.Show:
    if id is not None and queue is None and key is None:
        if isinstance(id, str):
            raise UsageError(f"a job's id is an int, not the text {id!r}")
        return checked(wire.Show, id=id)
    if id is None and queue is not None and isinstance(key, str) and key:
        return wire.Show(queue=check_name("queue", queue), key=key.encode())
    raise UsageError("name a job either by its id, or by its queue and its key, which is a string")


def _narrow(select: wire.Select, name: str, value: Any) -> None:
    if name == "state":
        value = [value] if isinstance(value, str) else list(value)
    # It is most often a mistake, and must not select more than was meant.
    if value in (None, "", []):
        raise ValueError("it must not be empty")
    if name == "state":
        states = get_args(State)
        if unknown := {state.lower() for state in value} - set(states):
            raise ValueError(f"{min(unknown)!r} is none of {', '.join(states)}")
        select.MergeFrom(wire.Select(states=[f"STATE_{state.upper()}" for state in value]))
    elif name in ("since", "until"):
        setattr(select, name, past_ms(value))
    elif name in ("job", "batch", "queue"):
        setattr(select, name, value)
    elif name == "cause":
        select.match.cause = int(value, 16) if isinstance(value, str) else value
    elif name != "key":
        setattr(select.match, name, value.encode())
