"""Describes a job as a TaskResult."""

import json
from datetime import datetime, timedelta, timezone
from typing import Any, TypeAlias

from django.conf import settings
from django.tasks.base import Task, TaskError, TaskResult, TaskResultStatus
from django.utils.timezone import make_naive

from drainq.answers import Job, Run, State

# In quotes, as only Django's type stubs make these generic.
AnyTask: TypeAlias = "Task[Any, Any]"
Result: TypeAlias = "TaskResult[Any, Any]"

NO_EXCEPTION = "drainq.JobFailed"
"""Stands for the class of a timeout, a cancel or a crash."""

_EPOCH = datetime.fromtimestamp(0, timezone.utc)
_STATUS: dict[State | None, TaskResultStatus] = {
    "waiting": TaskResultStatus.READY,
    "running": TaskResultStatus.RUNNING,
    "succeeded": TaskResultStatus.SUCCESSFUL,
}


def new_result(task: AnyTask, id: int, args: Any, kwargs: Any, **known: Any) -> Result:
    fields: dict[str, Any] = {"status": TaskResultStatus.READY, "errors": [], "worker_ids": []}
    fields |= dict.fromkeys(("enqueued_at", "started_at", "last_attempted_at", "finished_at"))
    return TaskResult(
        task=task, id=str(id), args=args, kwargs=kwargs, backend=task.backend, **fields | known
    )


def stored_result(task: AnyTask, job: Job) -> Result:
    ended = job.state not in ("waiting", "running")
    runs = [*job.runs, *([job.outcome] if ended else [])]
    starts = [start for start in (*(run.started_at for run in runs), job.started_at) if start]
    workers = [run.consumer for run in runs if run.started_at]
    workers += [job.consumer] if job.state == "running" else []
    payload = json.loads(job.payload)
    result = new_result(
        task,
        job.id,
        payload["args"],
        payload["kwargs"],
        status=_STATUS.get(job.state, TaskResultStatus.FAILED),
        enqueued_at=as_time(job.submitted_at),
        started_at=as_time(min(starts, default=0)),
        last_attempted_at=as_time(max(starts, default=0)),
        finished_at=as_time(job.outcome.finished_at),
        errors=[_error(run) for run in runs if run.error and run.end != "snoozed"],
        worker_ids=workers,
    )
    if job.state == "succeeded":
        object.__setattr__(result, "_return_value", json.loads(job.outcome.output))
    return result


def as_time(unix_ms: int | None) -> datetime | None:
    return as_configured(_EPOCH + timedelta(milliseconds=unix_ms)) if unix_ms else None


def as_configured(moment: datetime) -> datetime:
    return moment if settings.USE_TZ else make_naive(moment)


def _error(run: Run) -> TaskError:
    """The worker begins an error with the exception's class."""
    error, log = run.error, run.stderr_tail
    path = error.partition(":")[0]
    if not all(part.isidentifier() for part in path.split(".")) or "Traceback" not in log:
        return TaskError(exception_class_path=NO_EXCEPTION, traceback=f"{log}{error}\n")
    return TaskError(
        exception_class_path=path if "." in path else f"builtins.{path}", traceback=log
    )
