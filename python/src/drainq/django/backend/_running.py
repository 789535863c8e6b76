"""Runs a task of `django.tasks` as the current job, between Django's signals."""

import traceback
from typing import Any

from asgiref.sync import sync_to_async
from django.tasks.base import TaskContext, TaskError, TaskResultStatus
from django.tasks.signals import task_finished, task_started
from django.utils import timezone
from django.utils.json import normalize_json

from drainq._current import current_job
from drainq._hooks import FAILURES, outcome_of
from drainq._task_errors import PermanentFailure, Stopped, Suspended
from drainq.django.backend._results import NO_EXCEPTION, AnyTask, as_configured, new_result


def run(task: AnyTask, args: list[Any], kwargs: dict[str, Any]) -> Any:
    attempt = _Attempt(task, args, kwargs)
    try:
        attempt.start()
        value = attempt.keep(task.func(*attempt.context, *args, **kwargs))
    except BaseException as error:
        attempt.end(error)
        raise
    attempt.end(None)
    return value


async def arun(task: AnyTask, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Signals are sent on the thread of the job's queries, since receivers may query too."""
    attempt = _Attempt(task, args, kwargs)
    try:
        await sync_to_async(attempt.start)()
        value = attempt.keep(await task.func(*attempt.context, *args, **kwargs))
    except BaseException as error:
        await sync_to_async(attempt.end)(error)
        raise
    await sync_to_async(attempt.end)(None)
    return value


class _Attempt:
    def __init__(self, task: AnyTask, args: list[Any], kwargs: dict[str, Any]) -> None:
        self._job = job = current_job()
        self._sender = type(task.get_backend())
        now = timezone.now()
        self._result = new_result(
            task,
            job.id,
            args,
            kwargs,
            status=TaskResultStatus.RUNNING,
            enqueued_at=as_configured(job.submitted_at),
            started_at=now,
            last_attempted_at=now,
            worker_ids=[""] * job.attempt,
        )
        self.context: list[object] = (
            [TaskContext(task_result=self._result)] if task.takes_context else []
        )

    def start(self) -> None:
        task_started.send(self._sender, task_result=self._result)

    def keep(self, value: object) -> object:
        """A value that the job cannot store must fail before receivers hear of a success."""
        from drainq._codec import encode_plain

        if self._job.stopping:
            raise Stopped
        if self._job._suspended:
            raise Suspended
        value = normalize_json(value)
        try:
            encode_plain(value)
        except ValueError as error:
            raise PermanentFailure(f"the result is not plain JSON: {error}") from None
        object.__setattr__(self._result, "_return_value", value)
        return value

    def end(self, error: BaseException | None) -> None:
        """Sends nothing if the job will run again."""
        job, outcome = self._job, outcome_of(self._job, error)
        if outcome == "succeeded":
            self._finish(TaskResultStatus.SUCCESSFUL)
        elif error is not None and outcome in FAILURES:
            raised = outcome == "failed"
            if job.attempt == job.max_attempts or (raised and not job._may_retry(error)):
                kind = f"{type(error).__module__}.{type(error).__qualname__}"
                self._result.errors.append(
                    TaskError(
                        exception_class_path=kind if raised else NO_EXCEPTION,
                        traceback="".join(traceback.format_exception(error)),
                    )
                )
                self._finish(TaskResultStatus.FAILED)

    def _finish(self, status: TaskResultStatus) -> None:
        object.__setattr__(self._result, "status", status)
        object.__setattr__(self._result, "finished_at", timezone.now())
        # Django logs a receiver's error, which must not have the work done again.
        task_finished.send_robust(self._sender, task_result=self._result)
