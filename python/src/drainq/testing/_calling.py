"""Calls a run of either kind from a caller of either kind, within the caller's transaction.

Django keeps a test's connections on one thread, and only asgiref knows the way back to that one.
"""

import asyncio
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import copy_context
from typing import TypeVar

from drainq._run.run import Run

T = TypeVar("T")


def call_here(run: Run) -> None:
    in_a_loop = asyncio._get_running_loop() is not None
    with outside_the_loop():
        if in_a_loop and _uses_django():
            asyncio.run(acall_here(run))
        elif not run.is_async:
            copy_context().run(run.call)
        elif _uses_django():
            from asgiref.sync import async_to_sync

            copy_context().run(async_to_sync(acall_here), run)
        else:
            asyncio.run(run.acall())


async def acall_here(run: Run) -> None:
    if run.is_async:
        await asyncio.create_task(run.acall())
    elif _uses_django():
        await on_another_thread(lambda: copy_context().run(run.call))
    else:
        call_here(run)


async def on_another_thread(work: Callable[[], T]) -> T:
    if _uses_django():
        from asgiref.sync import sync_to_async

        return await sync_to_async(work)()
    return await asyncio.to_thread(work)


def _uses_django() -> bool:
    return "django.db" in sys.modules and sys.modules["django.conf"].settings.configured


@contextmanager
def outside_the_loop() -> Iterator[None]:
    """As in a worker, the code inside finds no loop running, and may run one of its own."""
    with ExitStack() as stack:
        if loop := asyncio._get_running_loop():
            if task := asyncio.current_task(loop):
                asyncio._leave_task(loop, task)
                stack.callback(asyncio._enter_task, loop, task)
            asyncio._set_running_loop(None)
            stack.callback(asyncio._set_running_loop, loop)
        yield
