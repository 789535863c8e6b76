"""The untyped layer: bytes to any queue, and all else that the `drainq` command does."""

import codecs
import math
import os
import subprocess
import time
from collections.abc import AsyncIterator, Callable, Container, Coroutine, Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, overload

from typing_extensions import Unpack

from drainq import _outbox, answers
from drainq import _wire as wire
from drainq._callers import Caller, Page, apages, complete, pages
from drainq._connection import Awaiting, Blocking
from drainq._errors import Error, NotFound, UsageError
from drainq._jobs import JobRequests, brief, checked, has_ended, which_job
from drainq._link import parse_addresses
from drainq._options import Options, TaskOptions, to_wire
from drainq._pipeline import Settings
from drainq._programs import program
from drainq._results import Batch, Job
from drainq._sending import sending
from drainq._steps import parent_for
from drainq._submit import (
    ChildBatch,
    Payloads,
    check_name,
    check_payload,
    once,
    submit_many,
    submit_one,
)
from drainq._units import Duration, milliseconds, past_ms, per_second, seconds
from drainq._waits import deadline_after
from drainq._wire import JobOptions, Request
from drainq.answers import Missed, Overlap

DEFAULT_ADDRESS = "127.0.0.1:7750"
_SCHEDULES_IN_A_REQUEST = 1000
_SCHEDULE_BYTES_IN_A_REQUEST = 512 << 10


def schedule(
    name: str,
    queue: str,
    payload: bytes | str = b"",
    *,
    cron: str | None = None,
    every: Duration | None = None,
    tz: str = "UTC",
    missed: Missed = "latest",
    overlap: Overlap = "skip",
    **options: Unpack[TaskOptions],
) -> answers.ScheduleSpec:
    """Describes a schedule, for Client.set_schedules."""
    if (cron is None) == (every is None):
        raise UsageError(f"schedule {name}: give either cron or every")
    try:
        spec = wire.ScheduleSpec(
            name=name,
            queue=queue,
            payload=check_payload(payload),
            cron=cron,
            every_ms=None if every is None else milliseconds(every),
            tz="" if tz == "UTC" else tz,
            missed=f"MISSED_{missed.upper()}",
            overlap=f"OVERLAP_{overlap.upper()}",
            options=to_wire(options),
        )
    except ValueError as error:
        raise UsageError(f"schedule {name}: {error}") from None
    return answers.ScheduleSpec(spec)


class Client(JobRequests):
    """Safe to share among threads, event loops and forked children.

    What is not given comes from DRAINQ_CONNECT, DRAINQ_CREDENTIALS and DRAINQ_CONNECT_TIMEOUT.
    """

    def __init__(
        self,
        connect: str | None = None,
        credentials: str | os.PathLike[str] | None = None,
        connect_timeout: Duration | None = None,
    ) -> None:
        self.connect = connect or os.environ.get("DRAINQ_CONNECT") or DEFAULT_ADDRESS
        file = os.environ.get("DRAINQ_CREDENTIALS") if credentials is None else credentials
        self.credentials = Path(file).absolute() if file else None
        if connect_timeout is None:
            connect_timeout = os.environ.get("DRAINQ_CONNECT_TIMEOUT") or "30s"
        self.connect_timeout = seconds(connect_timeout)
        settings = Settings(parse_addresses(self.connect), self.credentials, self.connect_timeout)
        super().__init__(blocking := Blocking(settings), Awaiting(settings, blocking))

    def __reduce__(self) -> tuple[Any, ...]:
        """So that a process pool can return a job."""
        return _shared_client, (self.connect, self.credentials or "", self.connect_timeout)

    def close(self) -> None:
        """Closes the idle connections, as garbage collection would. A later call opens one."""
        self._blocking.close()
        self._awaiting.close()

    # ---- Submitting

    @overload
    def submit(
        self,
        queue: str,
        payload: bytes | str,
        *,
        step: str | None = None,
        **options: Unpack[Options],
    ) -> Job[bytes]: ...
    @overload
    def submit(
        self, queue: str, payload: bytes | str, *, connection: object, **options: Unpack[Options]
    ) -> None: ...
    def submit(self, queue: str, payload: bytes | str, **options: Any) -> Job[bytes] | None:
        """Returns once the job is on disk, or has joined the transaction of `connection`."""
        if "connection" in options:
            self._stage(options.pop("connection"), queue, [payload], to_wire(options))
            return None
        if (step := options.pop("step", None)) is not None:
            return complete(self._child(self._blocking, step, queue, payload, to_wire(options)))
        stored = complete(self._send(self._blocking, queue, payload, to_wire(options)))
        return Job(self, stored.id, duplicate=stored.duplicates > 0, queue=queue)

    @overload
    async def asubmit(
        self,
        queue: str,
        payload: bytes | str,
        *,
        step: str | None = None,
        **options: Unpack[Options],
    ) -> Job[bytes]: ...
    @overload
    async def asubmit(
        self, queue: str, payload: bytes | str, *, connection: object, **options: Unpack[Options]
    ) -> None: ...
    async def asubmit(self, queue: str, payload: bytes | str, **options: Any) -> Job[bytes] | None:
        if "connection" in options:
            await self._astage(options.pop("connection"), queue, [payload], to_wire(options))
            return None
        if (step := options.pop("step", None)) is not None:
            return await self._child(self._awaiting, step, queue, payload, to_wire(options))
        stored = await self._send(self._awaiting, queue, payload, to_wire(options))
        return Job(self, stored.id, duplicate=stored.duplicates > 0, queue=queue)

    def submit_batch(
        self,
        queue: str,
        payloads: Iterable[bytes | str],
        *,
        batch: str | None = None,
        max_failures: int = 0,
        step: str | None = None,
        **options: Unpack[Options],
    ) -> Batch[bytes]:
        """With the name of a `batch` it is safe to repeat: jobs that it has are not added."""
        return complete(
            self._submit_batch(self._blocking, queue, payloads, options, batch, max_failures, step)
        )

    async def asubmit_batch(
        self,
        queue: str,
        payloads: Iterable[bytes | str],
        *,
        batch: str | None = None,
        max_failures: int = 0,
        step: str | None = None,
        **options: Unpack[Options],
    ) -> Batch[bytes]:
        """`payloads` is read on another thread, unless it is a list or a tuple."""
        caller = self._awaiting
        return await self._submit_batch(caller, queue, payloads, options, batch, max_failures, step)

    def job(
        self, id: int | None = None, *, queue: str | None = None, key: str | None = None
    ) -> Job[bytes]:
        """The job that has this id, or this idempotency key in this queue."""
        return complete(self._job(self._blocking, id, queue, key))

    async def ajob(
        self, id: int | None = None, *, queue: str | None = None, key: str | None = None
    ) -> Job[bytes]:
        return await self._job(self._awaiting, id, queue, key)

    def batch(self, name: str) -> Batch[bytes]:
        return Batch(self, name)

    # ---- Looking

    def status(self, queue: str | None = None) -> answers.StatusReport:
        """The queues, consumers and releases; or one queue, with its busiest tenants."""
        return answers.StatusReport(self._call(_status(queue)).status)

    async def astatus(self, queue: str | None = None) -> answers.StatusReport:
        return answers.StatusReport((await self._awaiting.call(_status(queue))).status)

    def failures(
        self, queue: str | None = None, since: datetime | Duration | None = None, limit: int = 100
    ) -> answers.FailureReport:
        """The failed jobs grouped by cause. A group's `cause` is a filter for retry and cancel."""
        return answers.FailureReport(self._call(_failures(queue, since, limit)).failures)

    async def afailures(
        self, queue: str | None = None, since: datetime | Duration | None = None, limit: int = 100
    ) -> answers.FailureReport:
        reply = await self._awaiting.call(_failures(queue, since, limit))
        return answers.FailureReport(reply.failures)

    def logs(self, id: int, follow: bool = False) -> Iterator[str]:
        """Streams a job's log so far, in pieces; with `follow`, until the job ends."""
        return pages(_log_reader(self._blocking, id, follow))

    def alogs(self, id: int, follow: bool = False) -> AsyncIterator[str]:
        return apages(_log_reader(self._awaiting, id, follow))

    # ---- Changing queues

    def pause(self, queue: str, tenant: str | None = None) -> answers.Queue:
        return complete(_configure(self._blocking, queue, tenant, paused=True))

    async def apause(self, queue: str, tenant: str | None = None) -> answers.Queue:
        return await _configure(self._awaiting, queue, tenant, paused=True)

    def resume(self, queue: str, tenant: str | None = None) -> answers.Queue:
        return complete(_configure(self._blocking, queue, tenant, paused=False))

    async def aresume(self, queue: str, tenant: str | None = None) -> answers.Queue:
        return await _configure(self._awaiting, queue, tenant, paused=False)

    def limit(
        self,
        queue: str,
        *,
        concurrency: int | None = None,
        rate: str | float | None = None,
        tenant: str | None = None,
        each_tenant: bool = False,
    ) -> answers.Queue:
        """Changes the limits that are given; 0 lifts one. `rate` is as in "30/min"."""
        return complete(_limit(self._blocking, queue, concurrency, rate, tenant, each_tenant))

    async def alimit(
        self,
        queue: str,
        *,
        concurrency: int | None = None,
        rate: str | float | None = None,
        tenant: str | None = None,
        each_tenant: bool = False,
    ) -> answers.Queue:
        return await _limit(self._awaiting, queue, concurrency, rate, tenant, each_tenant)

    def set_breaker(self, queue: str, on: bool) -> answers.Queue:
        return complete(_configure(self._blocking, queue, None, breaker=on))

    def delete(
        self, *, queue: str | None = None, batch: str | None = None, dry_run: bool = False
    ) -> answers.Counts:
        """Removes a queue or a batch with its jobs, and returns the counts that it had."""
        if (queue is None) == (batch is None):
            raise UsageError("give either queue or batch")

        def ask(action: wire.Delete.Action, hold_until: float = 0) -> wire.Deletion:
            request = wire.Delete(action=action, queue=queue, batch=batch)
            return self._call(Request(deletion=request), hold_until).deletion

        counts = ask(wire.Delete.COUNT).counts
        if not dry_run:
            with suppress(NotFound):  # A resend may find the work done.
                ask(wire.Delete.BEGIN)
            while not ask(wire.Delete.AWAIT, math.inf).complete:
                pass
        return answers.Counts(counts)

    # ---- Consumers and releases

    def drain(
        self,
        *,
        consumer: str | None = None,
        release: str | None = None,
        undo: bool = False,
        wait: bool = False,
        timeout: Duration | None = None,
    ) -> answers.DrainReport:
        """Those consumers take no more jobs. With `wait`, returns once they hold none."""
        if (consumer is None) == (release is None):
            raise UsageError("give either consumer or release")

        def ask(action: wire.Drain.Action, hold_until: float = 0) -> answers.DrainReport:
            request = wire.Drain(action=action, consumer=_bytes(consumer), release=_bytes(release))
            return answers.DrainReport(self._call(Request(drain=request), hold_until).drain)

        report = ask(wire.Drain.UNDO if undo else wire.Drain.DRAIN)
        deadline = deadline_after(timeout)
        while wait and (report := ask(wire.Drain.AWAIT, deadline)).held:
            _time_left(deadline)
        return report

    def releases(self, name: str | None = None, queue: str | None = None) -> answers.ReleaseReport:
        """The name of the consumers with no label is ""."""
        return self._releases(name, queue, wire.VERDICT_UNSPECIFIED)

    def accept_release(self, name: str, queue: str | None = None) -> answers.ReleaseReport:
        return self._releases(name, queue, wire.VERDICT_PROVEN)

    def reject_release(self, name: str, queue: str | None = None) -> answers.ReleaseReport:
        return self._releases(name, queue, wire.VERDICT_REJECTED)

    def wait_for_release(
        self, name: str, queue: str | None = None, timeout: Duration | None = None
    ) -> bool:
        """True once it is proven, and False once it is rejected. Raises TimeoutError."""
        began, deadline = time.monotonic(), deadline_after(timeout)
        while (verdict := self.releases(name, queue).verdict) not in ("proven", "rejected"):
            # The producer has no hold for this. Polling adds about a tenth to the time waited.
            time.sleep(min(0.005 + (time.monotonic() - began) / 10, 0.1, _time_left(deadline)))
        return verdict == "proven"

    # ---- Schedules

    def set_schedules(
        self,
        schedules: Iterable[answers.ScheduleSpec],
        *,
        owner: str | None = None,
        prune: bool = False,
        dry_run: bool = False,
    ) -> list[answers.Schedule]:
        """Creates or updates each, as `owner`'s. Each answer has its `change`.

        `prune` removes that owner's others; or, with no owner, the others that have none.
        """
        whose = "" if owner is None else check_name("schedule's owner", owner)
        specs = [deepcopy(each._message) for each in schedules]
        for spec in specs:
            spec.owner = whose or spec.owner
        removed = self._other_schedules(whose, {spec.name for spec in specs}) if prune else []
        # A worker may make a schedule its own after it is listed here. Naming any other owner would
        # have the producer remove nothing in its first seconds, while it waits to hear all workers.
        common = wire.SetSchedules(dry_run=dry_run, owner="" if removed and not whose else None)
        return self._change_schedules(common, specs, removed)

    def schedules(
        self, queue: str | None = None, *, owner: str | None = None
    ) -> Iterator[answers.Schedule]:
        """With `owner`, only that one's. The owner of those that have none is ""."""
        query = wire.Schedules(queue=queue, owner=owner)
        while True:
            page = self._call(Request(schedules=query)).schedules
            yield from map(answers.Schedule, page.schedules)
            if not page.cursor:
                return
            query.cursor = page.cursor

    def show_schedule(self, name: str) -> answers.Schedule:
        return self._schedule(wire.Schedules.SHOW, name)

    def run_schedule(self, name: str) -> Job[bytes]:
        return self.job(self._schedule(wire.Schedules.RUN, name).last_job)

    async def arun_schedule(self, name: str) -> Job[bytes]:
        reply = await self._awaiting.call(_about_schedule(wire.Schedules.RUN, name))
        return self.job(reply.schedules.schedules[0].last_job)

    def pause_schedule(self, name: str) -> answers.Schedule:
        return self._schedule(wire.Schedules.PAUSE, name)

    def resume_schedule(self, name: str) -> answers.Schedule:
        return self._schedule(wire.Schedules.RESUME, name)

    def remove_schedule(self, name: str) -> None:
        """It need not exist."""
        self._call(Request(set_schedules=wire.SetSchedules(remove=[name])))

    # ---- The store

    def backup(self, file: str | os.PathLike[str]) -> None:
        """Runs `drainq backup`, which alone knows how to write a store."""
        command = [program("drainq"), "backup", "--connect", self.connect]
        command += ["--connect-timeout", str(self.connect_timeout)]
        command += ["--credentials", str(self.credentials)] if self.credentials else []
        done = subprocess.run([*command, os.path.abspath(file)], capture_output=True, check=False)
        if done.returncode:
            raise Error(done.stderr.decode(errors="replace").strip())

    # ---- Every job goes through one of these, so drainq.testing overrides them

    async def _send(
        self,
        caller: Caller,
        queue: str,
        payload: bytes | str,
        options: JobOptions,
        batch: ChildBatch | None = None,
    ) -> wire.Submitted:
        with sending(queue, options) as send:
            stored = await submit_one(caller, queue, payload, send.options, batch)
            send.job = stored.id
        return stored

    async def _send_many(
        self,
        caller: Caller,
        queue: str,
        payloads: Payloads,
        options: JobOptions,
        batch: str | None,
        failures: int,
    ) -> str:
        with sending(queue, options) as send:
            name = await submit_many(caller, queue, payloads, send.options, batch, failures)
            send.batch = name
        return name

    def _stage(self, connection: Any, queue: str, payloads: Payloads, options: JobOptions) -> None:
        with sending(queue, options) as send:
            _outbox.stage(connection, queue, payloads, send.options)

    async def _astage(
        self, connection: Any, queue: str, payloads: Payloads, options: JobOptions
    ) -> None:
        with sending(queue, options) as send:
            await _outbox.astage(connection, queue, payloads, send.options)

    # ---- Helpers

    async def _submit_batch(
        self,
        caller: Caller,
        queue: str,
        payloads: Payloads,
        options: Options,
        batch: str | None,
        failures: int,
        step: str | None,
    ) -> Batch[bytes]:
        if isinstance(payloads, str | bytes):
            raise UsageError("submit_batch takes many payloads, and submit one")
        wire_options = to_wire(options)

        async def send(name: str | None) -> str:
            return await self._send_many(caller, queue, payloads, wire_options, name, failures)

        return self.batch(await self._as_step(caller, step, batch, send))

    async def _child(
        self, caller: Caller, step: str, queue: str, payload: bytes | str, options: JobOptions
    ) -> Job[Any]:
        async def send(batch: ChildBatch) -> int:
            return (await self._send(caller, queue, payload, options, batch)).id

        batch, id = await parent_for(step)._children(step, send, caller.blocks)
        child: Job[Any] = Job(self, id, queue=queue)
        child._children = batch
        return child

    async def _as_step(
        self,
        caller: Caller,
        step: str | None,
        batch: str | None,
        send: Callable[[str | None], Coroutine[Any, Any, str]],
    ) -> str:
        """Has `send` store a batch, once for the running job if it is a `step`."""
        if step is None:
            return await send(batch)
        if batch is not None:
            raise UsageError("the batch of a step has a name already: leave out batch=")

        async def send_children(name: ChildBatch) -> int:
            await send(name)
            return 0

        return (await parent_for(step)._children(step, send_children, caller.blocks))[0]

    async def _job(
        self, caller: Caller, id: int | None, queue: str | None, key: str | None
    ) -> Job[bytes]:
        query = which_job(id, queue, key)
        return Job(self, (await brief(caller, query)).id if id is None else id, queue=queue)

    def _releases(
        self, name: str | None, queue: str | None, overrule: wire.Verdict
    ) -> answers.ReleaseReport:
        query = wire.Releases(name=_bytes(name), queue=queue, overrule=overrule)
        return answers.ReleaseReport(self._call(Request(releases=query)).releases)

    def _other_schedules(self, owner: str, kept: Container[str]) -> list[str]:
        return [
            each.spec.name for each in self.schedules(owner=owner) if each.spec.name not in kept
        ]

    def _change_schedules(
        self, common: wire.SetSchedules, specs: list[wire.ScheduleSpec], removed: list[str]
    ) -> list[answers.Schedule]:
        """In as many copies of the request `common` as the producer's limits call for."""
        requests, size = [deepcopy(common)], 0

        def with_room(more: int) -> wire.SetSchedules:
            nonlocal size
            count = len(requests[-1].set) + len(requests[-1].remove)
            if count == _SCHEDULES_IN_A_REQUEST or size > _SCHEDULE_BYTES_IN_A_REQUEST:
                requests.append(deepcopy(common))
                size = 0
            size += more
            return requests[-1]

        for spec in specs:
            with_room(spec.ByteSize()).set.append(spec)
        for name in removed:
            with_room(len(name)).remove.append(name)
        replies = (self._call(Request(set_schedules=each)) for each in requests)
        return [answers.Schedule(each) for reply in replies for each in reply.schedules.schedules]

    def _schedule(self, action: wire.Schedules.Action, name: str) -> answers.Schedule:
        return answers.Schedule(self._call(_about_schedule(action, name)).schedules.schedules[0])


@lru_cache
def _shared_client(connect: str, credentials: Path | str, connect_timeout: float) -> Client:
    return Client(connect, credentials, connect_timeout)


def _status(queue: str | None) -> Request:
    name = None if queue is None else check_name("queue", queue)
    return Request(status=wire.Status(queue=name, tenants=bool(name)))


def _failures(queue: str | None, since: datetime | Duration | None, limit: int) -> Request:
    since_ms = None if since is None else past_ms(since)
    return Request(failures=checked(wire.Failures, queue=queue, since=since_ms, limit=limit))


def _about_schedule(action: wire.Schedules.Action, name: str) -> Request:
    query = wire.Schedules(action=action, name=name, once=once())  # Only RUN looks at that.
    return Request(schedules=query)


def _log_reader(
    caller: Caller, id: int, follow: bool
) -> Callable[[], Coroutine[Any, Any, Page[str]]]:
    decoder, query = codecs.getincrementaldecoder("utf-8")("replace"), checked(wire.Logs, id=id)

    async def next_page() -> Page[str]:
        page = (await caller.call(Request(logs=query), hold_until=math.inf if follow else 0)).logs
        if page.pieces:
            query.run, query.offset = page.run, page.offset
        return [decoder.decode(piece.text) for piece in page.pieces], not follow or has_ended(page)

    return next_page


async def _limit(
    caller: Caller,
    queue: str,
    concurrency: int | None,
    rate: str | float | None,
    tenant: str | None,
    each_tenant: bool,
) -> answers.Queue:
    if each_tenant and tenant is not None:
        raise UsageError("give either tenant or each_tenant, not both")
    rate = None if rate is None else per_second(rate)
    return await _configure(
        caller, queue, tenant, concurrency=concurrency, rate=rate, each_tenant=each_tenant or None
    )


async def _configure(
    caller: Caller, queue: str, tenant: str | None, **settings: Any
) -> answers.Queue:
    change = checked(wire.Configure, queue=queue, tenant=_bytes(tenant), **settings)
    return answers.Queue((await caller.call(Request(configure=change))).queue)


def _time_left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError("the time ended first")
    return left


def _bytes(text: str | None) -> bytes | None:
    return None if text is None else text.encode()
