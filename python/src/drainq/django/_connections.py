"""When Django's connections are closed: around each job, and before the worker forks."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from asgiref.sync import SyncToAsync, ThreadSensitiveContext
from django.core.cache import caches
from django.db import connections
from django.db.backends.base.base import BaseDatabaseWrapper

from drainq._current import current_job


@contextmanager
def like_a_request() -> Iterator[None]:
    """Honours CONN_MAX_AGE, and drops broken connections."""
    if current_job()._line.get("inline"):
        yield  # The connections are the caller's.
        return
    with own_thread_for_queries():
        _close_old()
        try:
            yield
        finally:
            _close_old()


@contextmanager
def own_thread_for_queries() -> Iterator[None]:
    """A coroutine's queries get a thread, and so connections, that end with the job.

    It does what `async with ThreadSensitiveContext()` does, but also for a plain task that runs a
    loop, and with no wait for a query that a stopped job has left.
    """
    context = cast(Any, ThreadSensitiveContext)()
    token = SyncToAsync.thread_sensitive_context.set(context)
    try:
        yield
    finally:
        SyncToAsync.thread_sensitive_context.reset(token)
        if thread := SyncToAsync.context_to_thread_executor.pop(context, None):
            thread.submit(close_all)
            thread.shutdown(wait=False)


def close_all() -> None:
    for connection in _idle():
        connection.close()
        if connection.vendor == "sqlite":  # Which ignores that for a test's database in memory.
            BaseDatabaseWrapper.close(connection)


def close_for_fork() -> None:
    for connection in _idle():
        connection.close()
        if connection.alias in getattr(connection, "_connection_pools", ()):
            connection.close_pool()
    for cache in caches.all(initialized_only=True):
        cache.close()
        # That does nothing in Django's backend for Redis.
        for pool in getattr(vars(cache).get("_cache"), "_pools", {}).values():
            pool.disconnect()


def _close_old() -> None:
    for connection in _idle():
        connection.queries_log.clear()
        connection.close_if_unusable_or_obsolete()


def _idle() -> list[Any]:
    """This thread's. A transaction that encloses a whole job is a test's, and must go on."""
    if asyncio._get_running_loop():
        return []
    return [each for each in connections.all(initialized_only=True) if not each.in_atomic_block]
