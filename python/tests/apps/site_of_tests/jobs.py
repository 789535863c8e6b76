"""Tasks under @app.task, for any version of Django."""

import asyncio

from asgiref.sync import sync_to_async
from django.db import connection

from drainq.django import app


def query(sql, *values):
    with connection.cursor() as cursor:
        cursor.execute(sql, values)
        return cursor.fetchone()[0]


@app.task
def was_connected() -> bool:
    was = connection.connection is not None
    query("SELECT 1")
    return was


@app.task(attempts=1)
def plain(sql: str) -> int:
    return query(sql)


@app.task(attempts=1)
async def coroutine(sql: str) -> int:
    return await sync_to_async(query)(sql)


@app.task(attempts=1)
def plain_with_loop(sql: str) -> int:
    return asyncio.run(coroutine(sql))
