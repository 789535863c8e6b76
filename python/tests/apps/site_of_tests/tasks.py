from asgiref.sync import sync_to_async
from django.db import connection
from django.tasks import task
from django.tasks.signals import task_finished
from sample import mark

from drainq.django import app


def query(value):
    with connection.cursor() as cursor:
        cursor.execute("SELECT %s", [value])
        return cursor.fetchone()[0]


@task(priority=5)
def add(a, b):
    return query(a + b)


@task(takes_context=True)
async def describe(context):
    return await sync_to_async(query)(context.attempt), context.task_result.id


@task
def fail():
    raise ValueError("no")


@app.task
def is_connected() -> bool:
    was = connection.connection is not None
    query(1)
    return was


def note(sender, task_result, **_):
    mark(f"{task_result.task.name} {task_result.status}")


task_finished.connect(note)
