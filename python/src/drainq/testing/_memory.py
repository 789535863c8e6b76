"""Stands in for a producer under `inline`: it keeps jobs in memory, and answers for them."""

import asyncio
import math
import re
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from drainq import _wire as wire
from drainq._callers import Caller, Started, complete
from drainq._errors import NotFound, UsageError
from drainq._jobs import has_ended, state_of
from drainq._submit import check_name
from drainq._wire import JobOptions
from drainq.testing._calling import on_another_thread

T = TypeVar("T")

_POLL = 0.005
_MOST_ATTEMPTS = 1_000_000
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")

_enclosing: ContextVar[frozenset[object]] = ContextVar("enclosing", default=frozenset())


def now_ms() -> int:
    return round(time.time() * 1000)


class Memory:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.jobs: list[wire.Job] = []
        self.due: dict[str, list[wire.Job]] = {}
        """By batch, the jobs that were submitted or retried, and that no caller has taken up."""
        self.members: dict[str, list[wire.Job]] = {}
        self.max_failures: dict[str, int] = {}
        self.changed: list[wire.Job] = []
        """The jobs that have ended, until their parents and their steps are seen to."""
        self._batches: dict[str, wire.Batch] = {}
        self._keys: dict[tuple[str, bytes], wire.Job] = {}
        self._working: set[object] = set()

    def answer(self, request: wire.Request) -> wire.Reply:
        with self.lock:
            if request.HasField("submit"):
                return wire.Reply(submitted=self._submit(request.submit))
            if request.HasField("show"):
                return wire.Reply(job=self._show(request.show))
            if request.HasField("results"):
                return wire.Reply(results=self._results(request.results))
            if request.HasField("select"):
                return wire.Reply(selected=self._select(request.select))
            if request.status.batch:
                batch = self._batch(request.status.batch)
                return wire.Reply(status=wire.StatusReport(batches=[batch]))
        raise _needs_a_producer(f"`{request.WhichOneof('body')}`")

    def prerequisites(self, options: JobOptions) -> list[wire.Job]:
        jobs = [self.job(id) for id in options.after_jobs]
        return jobs + [job for name in options.after_batches for job in self._members(name)]

    def may_start(self, job: wire.Job) -> bool:
        return all(self._batches[name].sealed for name in job.options.after_batches) and all(
            map(has_ended, self.prerequisites(job.options))
        )

    def cancel(self, job: wire.Job, why: str) -> None:
        outcome = wire.Run(end=wire.Run.CANCELLED, error=why.encode(), finished_at=now_ms())
        job.outcome.CopyFrom(outcome)
        job.state = wire.STATE_CANCELLED
        self.changed.append(job)

    def take_changed(self) -> list[wire.Job]:
        with self.lock:
            changed, self.changed = self.changed, []
        return changed

    def submit_undo(self, job: wire.Job, step: wire.Step) -> str:
        """Returns its batch."""
        submit = wire.Submit(queue=step.undo, batch=f"undo-{len(self.jobs)}", last=True)
        submit.parent.job = job.id
        part = submit.parts.add(options=step.undo_options, payloads=[step.result])
        part.options.headers.add(name=b"drainq-undo-job", value=b"%d" % job.id)
        part.options.headers.add(name=b"drainq-undo-step", value=step.name.encode())
        step.undo_job = self.answer(wire.Request(submit=submit)).submitted.id
        return submit.batch

    # ---- Waiting. Only another caller's submit can end a job, so with none there is no wait.

    @contextmanager
    def working(self) -> Iterator[None]:
        mark = object()
        self._working.add(mark)
        token = _enclosing.set(_enclosing.get() | {mark})
        try:
            yield
        finally:
            _enclosing.reset(token)
            self._working.remove(mark)

    def others_work(self) -> bool:
        return bool(self._working - _enclosing.get())

    # ---- Requests

    def _submit(self, submit: wire.Submit) -> wire.Submitted:
        queue, name = check_name("queue", submit.queue), check_name("batch", submit.batch)
        (part,) = submit.parts
        _check_options(part.options)
        self.prerequisites(part.options)
        key = (queue, part.options.idempotency_key)
        if holder := self._keys.get(key):
            return wire.Submitted(consumed=1, duplicates=1, id=holder.id, batch=holder.batch)
        batch = self._batches.setdefault(name, wire.Batch(name=name, queue=queue))
        members = self.members.setdefault(name, [])
        self.max_failures[name] = submit.max_failures
        for payload in part.payloads:
            job = wire.Job(id=len(self.jobs) + 1, index=len(members), payload=payload)
            job.queue, job.batch, job.submitted_at = queue, name, now_ms()
            job.state, job.parent = wire.STATE_WAITING, submit.parent.job
            job.options.CopyFrom(part.options)
            for each in (self.jobs, members, self.due.setdefault(name, [])):
                each.append(job)
            if part.options.idempotency_key:
                self._keys[key] = job
        batch.consumed, batch.digest, batch.sealed = len(members), submit.digest, submit.last
        return wire.Submitted(consumed=len(members), id=members[0].id if members else 0, batch=name)

    def _show(self, query: wire.Show) -> wire.Job:
        if not query.key:
            return self.job(query.id)
        if job := self._keys.get((query.queue, query.key)):
            return job
        raise NotFound(f"no job of queue {query.queue} has the key {query.key.decode()!r}")

    def _results(self, query: wire.Results) -> wire.ResultsPage:
        batch, rest = self._batch(query.batch), self._members(query.batch)[query.cursor :]
        count = next((n for n, job in enumerate(rest) if not has_ended(job)), len(rest))
        complete = batch.sealed and count == len(rest)
        cursor = query.cursor + count
        return wire.ResultsPage(batch=batch, jobs=rest[:count], cursor=cursor, complete=complete)

    def _select(self, select: wire.Select) -> wire.Selected:
        if any(select.HasField(name) for name in ("match", "since", "until")):
            raise _needs_a_producer("a filter other than job, key, batch, queue and state")
        jobs = self._members(select.batch) if select.batch else self.jobs
        jobs = [self.job(select.job)] if select.job else jobs
        jobs = [job for job in jobs if select.queue in ("", job.queue)]
        jobs = [job for job in jobs if not select.states or job.state in select.states]
        if select.action == wire.Select.LIST:
            return wire.Selected(jobs=jobs, complete=True)
        if select.action == wire.Select.CANCEL:
            jobs = [job for job in jobs if job.state == wire.STATE_WAITING]
        elif select.states:
            jobs = list(filter(has_ended, jobs))
        else:
            jobs = [job for job in jobs if job.state == wire.STATE_FAILED]
        for job in [] if select.dry_run else jobs:
            if select.action == wire.Select.CANCEL:
                self.cancel(job, "cancelled")
            else:
                job.runs.append(job.outcome)
                job.ClearField("outcome")
                job.state, job.attempts = wire.STATE_WAITING, 0
                self.due.setdefault(job.batch, []).append(job)
        return wire.Selected(matched=len(jobs), complete=True)

    def job(self, id: int) -> wire.Job:
        if not 0 < id <= len(self.jobs):
            raise NotFound(f"there is no job {id}")
        return self.jobs[id - 1]

    def _members(self, name: str) -> list[wire.Job]:
        if name not in self.members:
            raise NotFound(f"there is no batch {name}")
        return self.members[name]

    def _batch(self, name: str) -> wire.Batch:
        members, batch = self._members(name), self._batches[name]
        batch.counts.Clear()
        for state in map(state_of, members):
            setattr(batch.counts, state, getattr(batch.counts, state) + 1)
        batch.blocked_by = max((job.blocked_by for job in members), default=wire.BLOCKER_NONE)
        return batch


class MemoryCaller(Caller):
    def __init__(self, memory: Memory, blocks: bool) -> None:
        self._memory = memory
        self.blocks = blocks

    def close(self) -> None:
        pass

    async def call(
        self, request: wire.Request, deadline: float = math.inf, hold_until: float = 0
    ) -> wire.Reply:
        if hold_until > time.monotonic() and self.may_wait():
            time.sleep(_POLL) if self.blocks else await asyncio.sleep(_POLL)
        return self._memory.answer(request)

    def start(self, request: wire.Request) -> Started:
        return _Answered(self._memory.answer(request))

    async def watch(self, id: int, since: float, until: float) -> wire.Job:
        return (await self.call(wire.Request(show=wire.Show(id=id)), hold_until=until)).job

    def may_wait(self) -> bool:
        return self._memory.others_work()

    async def aside(self, work: Callable[[Caller], Coroutine[Any, Any, T]]) -> T:
        """`amap` reads its input here: a queryset needs that, and a cursor of sqlite3 fails by it."""
        if self.blocks:
            return await work(self)
        return await on_another_thread(lambda: complete(work(MemoryCaller(self._memory, True))))


@dataclass
class _Answered:
    answer: wire.Reply

    async def reply(self) -> wire.Reply:
        return self.answer

    def give_up(self) -> None:
        pass


def _check_options(options: JobOptions) -> None:
    """A test must not pass with options that the producer refuses."""
    has_prerequisites = options.after_jobs or options.after_batches
    if options.HasField("attempts") and not 1 <= options.attempts <= _MOST_ATTEMPTS:
        raise UsageError(f"attempts must be from 1 to {_MOST_ATTEMPTS}")
    if options.traceparent and not _TRACEPARENT.match(options.traceparent):
        raise UsageError("traceparent is not a W3C trace context")
    if not has_prerequisites and (options.when or options.with_results):
        raise UsageError("when and with_results go only with a job or a batch to wait for")
    if options.HasField("max_delay_ms"):
        if not options.debounce:
            raise UsageError("max_delay goes only with debounce")
        if options.HasField("at") or options.max_delay_ms < options.delay_ms:
            raise UsageError("max_delay must be at least the delay, and does not go with at")
    if options.debounce and (has_prerequisites or options.group or options.idempotency_key):
        raise UsageError("debounce goes with none of after, group and idempotency_key")


def _needs_a_producer(what: str) -> UsageError:
    return UsageError(f"{what} needs a producer, and `inline` has none: use drainq_engine")
