"""Lends a test's connections to tasks on other threads, so that they share its transaction."""

import asyncio
import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import cache
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.db import connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper

from drainq.django._connections import close_all, own_thread_for_queries

_PATIENCE_SECONDS = 2

_loans: ContextVar[dict[str, "_Loan"] | None] = ContextVar("drainq.django.loans", default=None)


def borrow_connections() -> Callable[[], AbstractContextManager[object]]:
    """Call it on the test's thread. Returns an `around` hook, for plain and async tasks."""
    if not settings.configured:
        return nullcontext
    _install()
    loans = {}
    # An `async def` test is not where its transaction began, and would be given new connections.
    objects = gc.get_objects() if asyncio._get_running_loop() else []
    wrappers = (each for each in objects if issubclass(type(each), BaseDatabaseWrapper))
    of_test_case = {
        each.alias: each
        for each in wrappers
        if any(block._from_testcase for block in each.atomic_blocks)
    }
    for alias in connections:
        with suppress(ImproperlyConfigured):  # An unused database may lack its driver.
            loans[alias] = _Loan(of_test_case.get(alias) or connections[alias])

    @contextmanager
    def borrowing() -> Iterator[None]:
        with own_thread_for_queries(), ExitStack() as stack:
            # One of its own that stayed open would keep the test's database from being dropped.
            stack.callback(close_all)
            for loan in loans.values():
                if loan.is_due():
                    loan.connection.inc_thread_sharing()
                    stack.callback(loan.connection.dec_thread_sharing)
            stack.callback(_loans.reset, _loans.set(loans))
            yield

    return borrowing


class _Loan:
    def __init__(self, connection: Any) -> None:
        self.connection = connection
        self._enclosing = connection.atomic_blocks[:1]  # As of a fixture of the project's own.
        if not hasattr(connection, "_drainq_turns"):
            connection._drainq_turns = _Turns()
            # At the front, since Django takes its own off the end.
            connection.execute_wrappers.insert(0, connection._drainq_turns.around_statement)

    def is_due(self) -> bool:
        """Under `transaction=True` a test's `atomic` is the real thing, which no task may join."""
        outermost = self.connection.atomic_blocks[:1]
        return any(block._from_testcase or block in self._enclosing for block in outermost)


class _Storage:
    """Stands in for where Django keeps each thread's connections."""

    def __init__(self, own: object) -> None:
        vars(self)["_own"] = own

    def __getattr__(self, alias: str) -> Any:
        loan = (_loans.get() or {}).get(alias)
        return loan.connection if loan and loan.is_due() else getattr(self._own, alias)

    def __setattr__(self, alias: str, connection: object) -> None:
        setattr(self._own, alias, connection)

    def __delattr__(self, alias: str) -> None:
        delattr(self._own, alias)


class _Turns:
    """Threads take turns on a connection, or one's rollback would undo what another has done.

    A turn is a statement, or a whole `atomic` block.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._holder: int | None = None
        self._depth = 0

    def take(self) -> None:
        me = threading.get_ident()
        with self._changed:
            # One that keeps it for so long is waiting inside `atomic`, as for this very job.
            self._changed.wait_for(lambda: self._holder in (None, me), _PATIENCE_SECONDS)
            self._depth = self._depth + 1 if self._holder == me else 1
            self._holder = me

    def give(self) -> None:
        with self._changed:
            if self._holder == threading.get_ident():
                self._depth -= 1
                if not self._depth:
                    self._holder = None
                    self._changed.notify_all()

    def around_statement(self, execute: Callable[..., object], *arguments: object) -> object:
        self.take()
        try:
            return execute(*arguments)
        finally:
            self.give()


@cache
def _install() -> None:
    """For good: none of it changes anything while no connection is lent."""
    connections._connections = _Storage(connections._connections)  # type: ignore[attr-defined]
    enter, leave = transaction.Atomic.__enter__, transaction.Atomic.__exit__

    def turns_for(block: Any) -> _Turns | None:
        connection = transaction.get_connection(block.using)
        is_tests_own = block._from_testcase or not connection.in_atomic_block
        return None if is_tests_own else getattr(connection, "_drainq_turns", None)

    def enter_in_turn(block: transaction.Atomic) -> None:
        with ExitStack() as on_failure:
            if turns := turns_for(block):
                turns.take()
                on_failure.callback(turns.give)
            enter(block)
            on_failure.pop_all()

    def leave_in_turn(block: transaction.Atomic, *error: Any) -> None:
        turns = turns_for(block)
        try:
            leave(block, *error)
        finally:
            if turns:
                turns.give()

    transaction.Atomic.__enter__ = enter_in_turn  # type: ignore[method-assign]
    transaction.Atomic.__exit__ = leave_in_turn  # type: ignore[method-assign]
