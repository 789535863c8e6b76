"""Tasks of django.tasks, which the module `tasks` imports."""

import asyncio
import sys
import time

from asgiref.sync import sync_to_async
from django.tasks import task
from django.tasks.signals import task_finished, task_started

from site_of_tests.jobs import query


@task(priority=5)
def add(a, b):
    return query("SELECT %s", a + b)


@task(takes_context=True)
async def describe(context):
    attempt = await sync_to_async(query)("SELECT %s", context.attempt)
    return attempt, context.task_result.id, context.task_result.enqueued_at.isoformat()


@task
def fail():
    raise ValueError("no")


@task
async def fail_async():
    raise ValueError("no")


@task
def leave(status):
    sys.exit(status)


@task
def keyed_by_number():
    return {1: "a"}


@task
def hang():
    time.sleep(600)


@task
async def hang_async():
    await asyncio.sleep(600)


def note(signal, task_result, **_):
    query("SELECT 1")
    if signal is task_finished:
        errors = [error.exception_class.__name__ for error in task_result.errors]
        with open("marks", "a") as marks:
            marks.write(" ".join([task_result.id, task_result.status, *errors]) + "\n")
        if task_result.kwargs.get("b") == 13:
            raise OSError("the receiver has failed")


task_started.connect(note)
task_finished.connect(note)
