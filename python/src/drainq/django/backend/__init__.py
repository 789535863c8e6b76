"""The backend for `django.tasks`, which came with Django 6.0."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from asgiref.sync import sync_to_async
from django.tasks.backends.base import BaseTaskBackend
from django.tasks.exceptions import TaskResultDoesNotExist
from django.tasks.signals import task_enqueued
from django.utils import timezone
from django.utils.json import normalize_json

from drainq._callers import complete
from drainq._errors import NotFound, Unavailable
from drainq.answers import Job
from drainq.django import app
from drainq.django.backend import _queues
from drainq.django.backend._results import AnyTask, Result, as_time, new_result, stored_result


class Backend(BaseTaskBackend):
    """OPTIONS are job options. As elsewhere in Django, a task has one attempt unless they say."""

    supports_async_task = True
    supports_defer = True
    supports_get_result = True
    supports_priority = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        super().__init__(alias, params)
        _queues.add_shared_queue()

    def validate_task(self, task: AnyTask) -> None:
        super().validate_task(task)
        _queues.add(task)

    def enqueue(self, task: AnyTask, args: Any, kwargs: Any) -> Result:
        result = complete(self._store(task, args, kwargs, blocks=True))
        task_enqueued.send(type(self), task_result=result)
        return result

    async def aenqueue(self, task: AnyTask, args: Any, kwargs: Any) -> Result:
        result = await self._store(task, args, kwargs, blocks=False)
        await task_enqueued.asend(type(self), task_result=result)
        return result

    def get_result(self, result_id: str) -> Result:
        with _found(result_id):
            job = app.client.show(int(result_id))
            task = _queues.task_of(job)
        return self._result(task, job)

    async def aget_result(self, result_id: str) -> Result:
        with _found(result_id):
            job = await app.client.ashow(int(result_id))
            if _queues.is_loaded(job):
                task = _queues.task_of(job)
            else:
                task = await sync_to_async(_queues.task_of)(job)
        return self._result(task, job)

    async def _store(self, task: AnyTask, args: Any, kwargs: Any, blocks: bool) -> Result:
        self.validate_task(task)
        args, kwargs = normalize_json(args), normalize_json(kwargs)
        options: Any = {"attempts": 1, **self.options, "priority": int(task.priority)}
        if start := task.run_after:
            options |= {"delay": None, "at": start if start.tzinfo else timezone.make_aware(start)}
        if blocks or _queues.is_placed(task):
            queue, first = _queues.queue_for(task)
        else:
            queue, first = await sync_to_async(_queues.queue_for)(task)
        queue, call = queue.options(**options), (*first, args, kwargs)
        job = queue.submit(*call) if blocks else await queue.asubmit(*call)
        enqueued_at = timezone.now()
        with suppress(NotFound, Unavailable):  # The job is stored, so the call must not fail now.
            stored = job.show() if blocks else await job.ashow()
            enqueued_at = as_time(stored.submitted_at) or enqueued_at
        return new_result(task, job.id, args, kwargs, enqueued_at=enqueued_at)

    def _result(self, task: AnyTask, job: Job) -> Result:
        used = {"priority": job.options.priority or 0, "run_after": as_time(job.options.at)}
        return stored_result(replace(task, backend=self.alias, **used), job)  # type: ignore[arg-type]


@contextmanager
def _found(result_id: str) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError):
        raise TaskResultDoesNotExist(result_id) from None
