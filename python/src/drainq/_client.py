"""The untyped layer: bytes to any queue, and all else that the `drainq` command does."""

import codecs
import os
import subprocess
from collections.abc import Container, Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from datetime import datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, overload

from typing_extensions import Unpack

from drainq import _outbox, answers
from drainq import _wire as wire
from drainq._connection import Connection
from drainq._errors import Error, NotFound, UsageError
from drainq._jobs import JobRequests, checked, has_ended, which_job
from drainq._options import Options, TaskOptions, to_wire
from drainq._programs import program
from drainq._results import Batch, Job
from drainq._sending import sending
from drainq._submit import Payloads, check_name, check_payload, once, submit_many, submit_one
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
        super().__init__(Connection(self.connect, self.credentials, self.connect_timeout))

    def __reduce__(self) -> tuple[Any, ...]:
        """So that a process pool can return a job."""
        return _shared_client, (self.connect, self.credentials or "", self.connect_timeout)

    def close(self) -> None:
        """Closes the idle connections, as garbage collection would. A later call opens one."""
        self._connection.close()

    # ---- Submitting

    @overload
    def submit(
        self, queue: str, payload: bytes | str, **options: Unpack[Options]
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
        stored = self._send(queue, payload, to_wire(options))
        return Job(self, stored.id, duplicate=stored.duplicates > 0)

    @overload
    async def asubmit(
        self, queue: str, payload: bytes | str, **options: Unpack[Options]
    ) -> Job[bytes]: ...
    @overload
    async def asubmit(
        self, queue: str, payload: bytes | str, *, connection: object, **options: Unpack[Options]
    ) -> None: ...
    async def asubmit(self, queue: str, payload: bytes | str, **options: Any) -> Job[bytes] | None:
        if "connection" in options:
            await self._astage(options.pop("connection"), queue, [payload], to_wire(options))
            return None
        stored = await self._asend(queue, payload, to_wire(options))
        return Job(self, stored.id, duplicate=stored.duplicates > 0)

    def submit_batch(
        self,
        queue: str,
        payloads: Iterable[bytes | str],
        *,
        batch: str | None = None,
        max_failures: int = 0,
        **options: Unpack[Options],
    ) -> Batch[bytes]:
        """With the name of a `batch` it is safe to repeat: jobs that it has are not added."""
        if isinstance(payloads, str | bytes):
            raise UsageError("submit_batch takes many payloads, and submit one")
        return self.batch(self._send_many(queue, payloads, to_wire(options), batch, max_failures))

    def job(
        self, id: int | None = None, *, queue: str | None = None, key: str | None = None
    ) -> Job[bytes]:
        """The job that has this id, or this idempotency key in this queue."""
        query = which_job(id, queue, key)
        return Job(self, self._brief(query).id if id is None else id)

    def batch(self, name: str) -> Batch[bytes]:
        return Batch(self, name)

    # ---- Looking

    def status(self, queue: str | None = None) -> answers.StatusReport:
        """The queues, consumers and releases; or one queue, with its busiest tenants."""
        name = None if queue is None else check_name("queue", queue)
        query = wire.Status(queue=name, tenants=bool(name))
        return answers.StatusReport(self._connection.call(Request(status=query)).status)

    def failures(
        self, queue: str | None = None, since: datetime | Duration | None = None, limit: int = 100
    ) -> answers.FailureReport:
        """The failed jobs grouped by cause. A group's `cause` is a filter for retry and cancel."""
        since_ms = None if since is None else past_ms(since)
        query = checked(wire.Failures, queue=queue, since=since_ms, limit=limit)
        return answers.FailureReport(self._connection.call(Request(failures=query)).failures)

    def logs(self, id: int, follow: bool = False) -> Iterator[str]:
        """Streams a job's log so far, in pieces; with `follow`, until the job ends."""
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        page = wire.LogPage()

        def look(hold_ms: int) -> wire.LogPage | None:
            query = checked(wire.Logs, id=id, run=page.run, offset=page.offset)
            query.hold_ms = hold_ms * follow
            found = self._connection.call(Request(logs=query)).logs
            return found if not follow or found.pieces or has_ended(found) else None

        while True:
            page = self._connection.wait(look, deadline_after(None))
            yield from (decoder.decode(piece.text) for piece in page.pieces)
            if not follow or has_ended(page):
                return

    # ---- Changing queues

    def pause(self, queue: str, tenant: str | None = None) -> answers.Queue:
        return self._configure(queue, tenant, paused=True)

    def resume(self, queue: str, tenant: str | None = None) -> answers.Queue:
        return self._configure(queue, tenant, paused=False)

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
        if each_tenant and tenant is not None:
            raise UsageError("give either tenant or each_tenant, not both")
        rate = None if rate is None else per_second(rate)
        return self._configure(
            queue, tenant, concurrency=concurrency, rate=rate, each_tenant=each_tenant or None
        )

    def set_breaker(self, queue: str, on: bool) -> answers.Queue:
        return self._configure(queue, None, breaker=on)

    def delete(
        self, *, queue: str | None = None, batch: str | None = None, dry_run: bool = False
    ) -> answers.Counts:
        """Removes a queue or a batch with its jobs, and returns the counts that it had."""
        if (queue is None) == (batch is None):
            raise UsageError("give either queue or batch")

        def ask(action: wire.Delete.Action, hold_ms: int = 0) -> wire.Deletion:
            request = wire.Delete(action=action, queue=queue, batch=batch, hold_ms=hold_ms)
            return self._connection.call(Request(deletion=request)).deletion

        counts = ask(wire.Delete.COUNT).counts
        if not dry_run:
            with suppress(NotFound):  # A resend may find the work done.
                ask(wire.Delete.BEGIN)
            self._connection.wait(
                lambda hold_ms: ask(wire.Delete.AWAIT, hold_ms).complete or None,
                deadline_after(None),
            )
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

        def ask(action: wire.Drain.Action, hold_ms: int = 0) -> answers.DrainReport:
            request = wire.Drain(
                action=action, consumer=_bytes(consumer), release=_bytes(release), hold_ms=hold_ms
            )
            return answers.DrainReport(self._connection.call(Request(drain=request)).drain)

        def idle(hold_ms: int) -> answers.DrainReport | None:
            report = ask(wire.Drain.AWAIT, hold_ms)
            return None if report.held else report

        report = ask(wire.Drain.UNDO if undo else wire.Drain.DRAIN)
        return self._connection.wait(idle, deadline_after(timeout)) if wait else report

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
        verdicts: dict[answers.Verdict | None, bool] = {"proven": True, "rejected": False}
        return self._connection.wait(
            lambda _: verdicts.get(self.releases(name, queue).verdict),
            deadline_after(timeout),
            holds=False,
        )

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
            page = self._connection.call(Request(schedules=query)).schedules
            yield from map(answers.Schedule, page.schedules)
            if not page.cursor:
                return
            query.cursor = page.cursor

    def show_schedule(self, name: str) -> answers.Schedule:
        return self._schedule(wire.Schedules.SHOW, name)

    def run_schedule(self, name: str) -> Job[bytes]:
        return self.job(self._schedule(wire.Schedules.RUN, name).last_job)

    def pause_schedule(self, name: str) -> answers.Schedule:
        return self._schedule(wire.Schedules.PAUSE, name)

    def resume_schedule(self, name: str) -> answers.Schedule:
        return self._schedule(wire.Schedules.RESUME, name)

    def remove_schedule(self, name: str) -> None:
        """It need not exist."""
        self._connection.call(Request(set_schedules=wire.SetSchedules(remove=[name])))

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

    def _send(self, queue: str, payload: bytes | str, options: JobOptions) -> wire.Submitted:
        with sending(queue, options) as send:
            stored = submit_one(self._connection, queue, payload, send.options)
            send.job = stored.id
        return stored

    def _send_many(
        self, queue: str, payloads: Payloads, options: JobOptions, batch: str | None, failures: int
    ) -> str:
        with sending(queue, options) as send:
            name = submit_many(self._connection, queue, payloads, send.options, batch, failures)
            send.batch = name
        return name

    async def _asend(self, queue: str, payload: bytes | str, options: JobOptions) -> wire.Submitted:
        return await self._connection.in_thread(partial(self._send, queue, payload, options))

    async def _asend_many(
        self, queue: str, payloads: Payloads, options: JobOptions, batch: str | None, failures: int
    ) -> str:
        send = partial(self._send_many, queue, payloads, options, batch, failures)
        return await self._connection.in_thread(send)

    def _stage(self, connection: Any, queue: str, payloads: Payloads, options: JobOptions) -> None:
        with sending(queue, options) as send:
            _outbox.stage(connection, queue, payloads, send.options)

    async def _astage(
        self, connection: Any, queue: str, payloads: Payloads, options: JobOptions
    ) -> None:
        with sending(queue, options) as send:
            await _outbox.astage(connection, queue, payloads, send.options)

    # ---- Helpers

    def _configure(self, queue: str, tenant: str | None, **settings: Any) -> answers.Queue:
        change = checked(wire.Configure, queue=queue, tenant=_bytes(tenant), **settings)
        return answers.Queue(self._connection.call(Request(configure=change)).queue)

    def _releases(
        self, name: str | None, queue: str | None, overrule: wire.Verdict
    ) -> answers.ReleaseReport:
        query = wire.Releases(name=_bytes(name), queue=queue, overrule=overrule)
        return answers.ReleaseReport(self._connection.call(Request(releases=query)).releases)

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
        replies = (self._connection.call(Request(set_schedules=each)) for each in requests)
        return [answers.Schedule(each) for reply in replies for each in reply.schedules.schedules]

    def _schedule(self, action: wire.Schedules.Action, name: str) -> answers.Schedule:
        query = wire.Schedules(action=action, name=name, once=once())  # Only RUN looks at that.
        page = self._connection.call(Request(schedules=query)).schedules
        return answers.Schedule(page.schedules[0])


@lru_cache
def _shared_client(connect: str, credentials: Path | str, connect_timeout: float) -> Client:
    return Client(connect, credentials, connect_timeout)


def _bytes(text: str | None) -> bytes | None:
    return None if text is None else text.encode()
