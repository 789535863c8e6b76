"""The backend for `django.tasks`, which came with Django 6.0."""

import json
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timezone
from inspect import iscoroutinefunction
from typing import Any, TypeAlias

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.conf import settings
from django.db import connections
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.base import Task, TaskContext, TaskError, TaskResult, TaskResultStatus
from django.tasks.exceptions import TaskResultDoesNotExist
from django.tasks.signals import task_enqueued, task_finished, task_started
from django.utils import timezone as django_time
from django.utils.json import normalize_json

from drainq import job_pb2
from drainq._current import current_job
from drainq._errors import NotFound, PermanentFailure, Snooze
from drainq._task import Submitter
from drainq.client_pb2 import Job
from drainq.django import app

# In quotes, as only Django's type stubs make these generic.
AnyTask: TypeAlias = "Task[Any, Any]"
Result: TypeAlias = "TaskResult[Any, Any]"

_STATUS = {
    job_pb2.STATE_WAITING: TaskResultStatus.READY,
    job_pb2.STATE_RUNNING: TaskResultStatus.RUNNING,
    job_pb2.STATE_SUCCEEDED: TaskResultStatus.SUCCESSFUL,
}

# Django makes a backend for each thread, so what they share is here.
_registered: dict[str, tuple[AnyTask, Submitter[..., Any]]] = {}


class Backend(BaseTaskBackend):
    """OPTIONS are job options. As elsewhere in Django, a task has one attempt unless they say."""

    supports_async_task = True
    supports_defer = True
    supports_get_result = True
    supports_priority = True

    def validate_task(self, task: AnyTask) -> None:
        super().validate_task(task)
        if task.module_path not in _registered:
            _registered[task.module_path] = task, app.task(queue=task.module_path)(_runner(task))

    def enqueue(self, task: AnyTask, args: Any, kwargs: Any) -> Result:
        self.validate_task(task)
        args, kwargs = normalize_json(args), normalize_json(kwargs)
        options: Any = {"attempts": 1, **self.options, "priority": int(task.priority)}
        if task.run_after:
            start = task.run_after
            options |= {
                "delay": None,
                "at": start if start.tzinfo else django_time.make_aware(start),
            }
        job = _registered[task.module_path][1].options(**options).submit(args, kwargs)
        result = _result(task, job.id, args, kwargs, enqueued_at=django_time.now())
        task_enqueued.send(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> Result:
        try:
            job = app.client.show(int(result_id))
            if job.queue not in _registered:
                app.load()
            task = _registered[job.queue][0]
        except (KeyError, NotFound, ValueError):
            raise TaskResultDoesNotExist(result_id) from None
        return _stored_result(replace(task, backend=self.alias, priority=job.options.priority), job)


def _result(task: AnyTask, id: int, args: Any, kwargs: Any, **known: Any) -> Result:
    fields: dict[str, Any] = {"status": TaskResultStatus.READY, "errors": [], "worker_ids": []}
    fields |= dict.fromkeys(("enqueued_at", "started_at", "last_attempted_at", "finished_at"))
    return TaskResult(
        task=task, id=str(id), args=args, kwargs=kwargs, backend=task.backend, **fields | known
    )


def _stored_result(task: AnyTask, job: Job) -> Result:
    ended = job.state >= job_pb2.STATE_SUCCEEDED
    runs = [*job.runs, *([job.outcome] if ended else [])]
    starts = [start for start in (*(run.started_at for run in runs), job.started_at) if start]
    workers = [run.consumer for run in runs if run.started_at]
    workers += [job.consumer] if job.state == job_pb2.STATE_RUNNING else []
    payload = json.loads(job.payload)
    result = _result(
        task,
        job.id,
        payload["args"],
        payload["kwargs"],
        status=_STATUS.get(job.state, TaskResultStatus.FAILED),
        enqueued_at=_time(job.submitted_at),
        started_at=_time(min(starts, default=0)),
        last_attempted_at=_time(max(starts, default=0)),
        finished_at=_time(job.outcome.finished_at),
        errors=[_error(run) for run in runs if run.error],
        worker_ids=[name.decode(errors="replace") for name in workers],
    )
    if job.state == job_pb2.STATE_SUCCEEDED:
        object.__setattr__(result, "_return_value", json.loads(job.outcome.output))
    return result


def _time(unix_ms: int) -> datetime | None:
    moment = datetime.fromtimestamp(unix_ms / 1000, timezone.utc)
    return None if not unix_ms else moment if settings.USE_TZ else django_time.make_naive(moment)


def _error(run: job_pb2.Run) -> TaskError:
    """The worker begins an error with the exception's class. A timeout or a crash has none."""
    error, log = run.error.decode(errors="replace"), run.stderr_tail.decode(errors="replace")
    path = error.partition(":")[0]
    if not all(part.isidentifier() for part in path.split(".")) or "Traceback" not in log:
        return TaskError(exception_class_path="drainq.JobFailed", traceback=f"{log}{error}\n")
    return TaskError(
        exception_class_path=path if "." in path else f"builtins.{path}", traceback=log
    )


def _runner(task: AnyTask) -> Any:
    def run(args: list[Any], kwargs: dict[str, Any]) -> Any:
        with _running(task, args, kwargs) as (context, succeed):
            return succeed(task.func(*context, *args, **kwargs))

    async def arun(args: list[Any], kwargs: dict[str, Any]) -> Any:
        # As for an asynchronous request: its queries get a thread, and so connections, of its own.
        async with ThreadSensitiveContext():
            try:
                with _running(task, args, kwargs) as (context, succeed):
                    return succeed(await task.func(*context, *args, **kwargs))
            finally:
                await sync_to_async(connections.close_all)()

    return arun if iscoroutinefunction(task.func) else run


@contextmanager
def _running(task: AnyTask, args: Any, kwargs: Any) -> Iterator[tuple[list[Any], Any]]:
    """Sends Django's signals. Yields the leading arguments, and what takes the return value."""
    job, now = current_job(), django_time.now()
    known = {"started_at": now, "last_attempted_at": now, "worker_ids": [""] * job.attempt}
    result = _result(task, job.id, args, kwargs, status=TaskResultStatus.RUNNING, **known)

    def finish(status: TaskResultStatus) -> None:
        object.__setattr__(result, "status", status)
        object.__setattr__(result, "finished_at", django_time.now())
        task_finished.send(Backend, task_result=result)

    def succeed(value: object) -> object:
        value = normalize_json(value)
        object.__setattr__(result, "_return_value", value)
        return value

    task_started.send(Backend, task_result=result)
    try:
        yield [TaskContext(task_result=result)] if task.takes_context else [], succeed
    except Snooze:
        raise
    except Exception as error:
        if job.attempt == job.max_attempts or isinstance(error, PermanentFailure):
            path = f"{type(error).__module__}.{type(error).__qualname__}"
            trace = "".join(traceback.format_exception(error))
            result.errors.append(TaskError(exception_class_path=path, traceback=trace))
            finish(TaskResultStatus.FAILED)
        raise
    finish(TaskResultStatus.SUCCESSFUL)
