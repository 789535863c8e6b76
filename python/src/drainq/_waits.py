"""A caller's wait for a job or a batch, and the words for why it goes on."""

import difflib
import logging
import math
import time
from collections.abc import Callable
from contextlib import suppress

from drainq import _wire as wire
from drainq import answers
from drainq._callers import Caller
from drainq._errors import Error
from drainq._jobs import JobRequests, has_ended
from drainq._units import Duration, seconds

_GRACE = 3.0  # For a worker that is just starting.
_BETWEEN_WARNINGS = 60.0  # About one queue, however many callers wait for it.
_FRESH = 1.0  # For so long, what one caller has learned of a queue does for the others.
_SCOUTS = (
    20  # Of the waits for a queue that begin in that time, so many wake to see if it is served.
)

Check = Callable[[str], None]

_REASONS: dict[answers.Blocker | None, str] = {
    None: "it waits for a free slot",
    "paused": "the queue is paused",
    "no_consumer": "no worker serves the queue",
    "rate": "the queue is at its rate limit",
    "concurrency": "the queue is at its concurrency limit",
    "group": "it waits for an earlier job of its group",
    "delay": "it waits for a delay, a sleep, a backoff or a snooze to end",
    "tenant": "its tenant is paused, snoozed or at a limit",
    "dependency": "it waits for other jobs to end",
    "signal": "it waits for a signal",
    "snooze": "a handler has snoozed the queue",
    "breaker": "the queue's breaker is open",
}


def deadline_after(timeout: Duration | None) -> float:
    return math.inf if timeout is None else time.monotonic() + seconds(timeout)


def why_not_ended(pending: answers.Job | answers.Batch, hint: str = "") -> str:
    reason = _REASONS.get(pending.blocked_by, "`drainq status` tells why it waits") + hint
    if isinstance(pending, answers.Job):
        what, error = f"job {pending.id}", pending.last_run.error
        if pending.state == "running":
            reason = "it is running"
        which = "Its last error"
    else:
        what, counts = f"batch {pending.name}", pending.counts
        error = pending.first_retries[-1].error if pending.first_retries else ""
        if counts.waiting:
            reason = f"of its jobs {counts.running} run and {counts.waiting} wait; {reason}"
        else:
            reason = "jobs of it are running" if counts.running else "its input is still open"
        which = "An attempt's error"
    text = f"{what} of {pending.queue} has not ended: {reason}"
    return f"{text}. {which}: {error}" if error else text


class Wait:
    """Raises TimeoutError, with the reason why the job or the batch has not ended."""

    def __init__(self, client: JobRequests, caller: Caller, timeout: Duration | None) -> None:
        self._notes = client._notes
        self._caller = caller
        self._began = time.monotonic()
        self._deadline = math.inf if timeout is None else self._began + seconds(timeout)
        self._warn_at = self._began + _GRACE
        self._has_warned = False

    async def for_job(self, id: int, queue: str | None, check: Check | None) -> wire.Job:
        """`queue` is the job's, if that is known. Otherwise `check` is given it at once."""
        caller, until = self._caller, 0.0 if check and not queue else self._deadline
        if queue and self._warn_at < self._deadline and not self._is_scout(queue):
            self._warn_at = math.inf
        while True:
            deadline = self._deadline if caller.may_wait() else 0
            until = min(until, deadline, self._warn_at)
            job = await caller.watch(id, self._began, until) if until > time.monotonic() else None
            until = deadline
            if job is None:
                request = wire.Request(show=wire.Show(id=id, omit_payload=True))
                job = (await caller.call(request, deadline)).job
            if check:
                check(job.queue)
            if has_ended(job):
                return job
            await self._goes_on(answers.Job(job), deadline)

    async def for_page(self, query: wire.Results, check: Check) -> wire.ResultsPage:
        while True:
            deadline = self._deadline if self._caller.may_wait() else 0
            request, until = wire.Request(results=query), min(deadline, self._warn_at)
            page = (await self._caller.call(request, deadline, until)).results
            check(page.batch.queue)
            if page.jobs or page.complete or page.cursor != query.cursor:
                return page
            await self._goes_on(answers.Batch(page.batch), deadline)

    def _is_scout(self, queue: str) -> bool:
        """The others need no timer. If all scouts leave early, they warn when a hold ends."""
        notes = self._notes[queue]
        if self._began - notes.counted_since > _FRESH:
            notes.counted_since, notes.waits = self._began, 0
        notes.waits += 1
        return notes.waits <= _SCOUTS

    async def _goes_on(self, pending: answers.Job | answers.Batch, deadline: float) -> None:
        now, queue = time.monotonic(), pending.queue
        is_unserved = pending.blocked_by == "no_consumer"
        if now >= deadline:
            hint = await self._hint(queue) if is_unserved else ""
            raise TimeoutError(why_not_ended(pending, hint))
        if now >= self._began + _GRACE:
            self._warn_at = math.inf
            if is_unserved and not self._has_warned:
                self._has_warned = True
                await self._warn(queue, now)

    async def _warn(self, queue: str, now: float) -> None:
        if now - self._notes[queue].warned_at > _BETWEEN_WARNINGS:
            self._notes[queue].warned_at = now
            message = "waiting for the queue %s, which no worker serves%s"
            logging.getLogger("drainq").warning(message, queue, await self._hint(queue))

    async def _hint(self, queue: str) -> str:
        notes = self._notes[queue]
        if time.monotonic() - notes.hinted_at > _FRESH:
            notes.hinted_at = time.monotonic()
            notes.hint = await self._served_alike(queue)
        return notes.hint

    async def _served_alike(self, queue: str) -> str:
        """Most often the task's module was imported under two names."""
        served: set[str] = set()
        with suppress(Error, TimeoutError):  # The key may lack the right.
            request = wire.Request(status=wire.Status())
            report = (await self._caller.call(request, self._deadline)).status
            served = {name for each in report.consumers for name in each.queues} - {queue}
        function = queue.rpartition(".")[2]
        namesakes = [name for name in served if name.rpartition(".")[2] == function]
        alike = difflib.get_close_matches(queue, namesakes or served, 1, 0 if namesakes else 0.8)
        return f" (one does serve {alike[0]})" if alike else ""
