"""Where integrations, such as Sentry's and OpenTelemetry's, attach to jobs and learn how they end."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Literal

from drainq._current import CurrentJob
from drainq._task_errors import Snooze, meaning_of

around_jobs: list[Callable[[CurrentJob], AbstractContextManager[object]]] = []
"""They enclose the decoding, the application's own hooks, and the encoding of the result."""
before_exit: list[Callable[[], object]] = []
"""A worker's process has 2 s to end. These come before `atexit`, where one flush may use them up."""

Outcome = Literal["succeeded", "failed", "timed_out", "snoozed", "stopped"]
FAILURES = ("failed", "timed_out")
"""They use an attempt."""


def outcome_of(job: CurrentJob, error: BaseException | None) -> Outcome:
    if job._suspended:
        return "snoozed"
    if error is None or (meant := meaning_of(error)) is None:
        return "succeeded"
    if job.stopping:
        return "timed_out" if job._stop_reason == "timeout" else "stopped"
    return "snoozed" if isinstance(meant, Snooze) else "failed"


def timeout_of(job: CurrentJob) -> float | None:
    """In seconds."""
    return job._line.get("job_timeout_ms", 0) / 1000 or None
