"""A caller's wait for a job or a batch, and the words for why it goes on."""

import difflib
import logging
import math
import time
from contextlib import suppress

from drainq import _wire as wire
from drainq import answers
from drainq._errors import Error
from drainq._jobs import JobRequests
from drainq._units import Duration, seconds

_GRACE = 3.0  # For a worker that is just starting.
_BETWEEN_WARNINGS = 60.0  # About one queue, however many callers wait for it.

_REASONS: dict[answers.Blocker | None, str] = {
    None: "it waits for a free slot",
    "paused": "the queue is paused",
    "no_consumer": "no worker serves the queue",
    "rate": "the queue is at its rate limit",
    "concurrency": "the queue is at its concurrency limit",
    "group": "it waits for an earlier job of its group",
    "delay": "it waits for a delay, a backoff or a snooze to end",
    "tenant": "its tenant is paused, snoozed or at a limit",
    "dependency": "it waits for other jobs to end",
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
    def __init__(self, client: JobRequests, timeout: Duration | None) -> None:
        self.deadline = deadline_after(timeout)
        self._client = client
        self._warn_at = time.monotonic() + _GRACE
        self._hint = ""

    def goes_on(self, pending: answers.Job | answers.Batch) -> None:
        self._pending = pending
        now = time.monotonic()
        if pending.blocked_by != "no_consumer":
            self._hint = ""
        elif now >= self.deadline:
            self._hint = self._served_alike(pending.queue)
        elif now >= self._warn_at:
            self._warn_at = math.inf
            self._warn(pending.queue, now)

    def explain(self) -> str:
        return why_not_ended(self._pending, self._hint)

    def _warn(self, queue: str, now: float) -> None:
        warned = self._client._warned_at
        if now - warned.get(queue, -math.inf) > _BETWEEN_WARNINGS:
            warned[queue] = now
            self._hint = self._served_alike(queue)
            message = "waiting for the queue %s, which no worker serves%s"
            logging.getLogger("drainq").warning(message, queue, self._hint)

    def _served_alike(self, queue: str) -> str:
        """Most often the task's module was imported under two names."""
        served: set[str] = set()
        with suppress(Error, TimeoutError):  # The key may lack the right.
            request = wire.Request(status=wire.Status())
            report = self._client._connection.call(request, deadline=self.deadline).status
            served = {name for each in report.consumers for name in each.queues} - {queue}
        function = queue.rpartition(".")[2]
        namesakes = [name for name in served if name.rpartition(".")[2] == function]
        alike = difflib.get_close_matches(queue, namesakes or served, 1, 0 if namesakes else 0.8)
        return f" (one does serve {alike[0]})" if alike else ""
