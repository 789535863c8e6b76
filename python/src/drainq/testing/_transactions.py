"""Follows what becomes of the transaction, or the savepoint, in which jobs were submitted."""

import asyncio
import importlib
import weakref
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Literal

from drainq._errors import UsageError
from drainq._outbox import aexecute, execute, is_of

State = Literal["in progress", "committed", "aborted"]

# A row's xmin is the one way to learn a savepoint's own transaction id. It lacks the epoch.
_TABLE = "CREATE TEMPORARY TABLE IF NOT EXISTS drainq_test_marks ()"
_MARK = (
    "INSERT INTO drainq_test_marks DEFAULT VALUES RETURNING CAST(CAST(xmin AS text) AS bigint) "
    "| (CAST(CAST(pg_current_xact_id() AS text) AS bigint) >> 32 << 32)"
)
_STATES = (
    "SELECT string_agg(pg_xact_status(CAST(CAST(id AS text) AS xid8)), ',' ORDER BY place) "
    "FROM unnest(CAST({ids} AS bigint[])) WITH ORDINALITY AS given (id, place)"
)


@dataclass(frozen=True)
class _Server:
    """How to open a second connection, since the first may be busy, asynchronous or closed."""

    driver: str
    parameters: frozenset[tuple[str, Any]]

    def states(self, ids: list[int]) -> list[State]:
        if self.driver == "asyncpg":
            with ThreadPoolExecutor(1) as thread:  # This one may be running a loop.
                found = thread.submit(asyncio.run, self._states_by_asyncpg(ids)).result()
        else:
            with closing(self._connect()) as connection:
                found = execute(connection, _STATES, {"ids": ids}, _only_value)
        return list(found.split(","))

    async def _states_by_asyncpg(self, ids: list[int]) -> Any:
        connection = await self._connect()
        try:
            return await aexecute(connection, _STATES, {"ids": ids}, _only_value)
        finally:
            await connection.close()

    def _connect(self) -> Any:
        return importlib.import_module(self.driver).connect(**dict(self.parameters))


@dataclass
class Transaction:
    state: State = "in progress"
    server: _Server | None = None
    id: int = 0


def follow(connection: Any) -> Transaction:
    if hasattr(connection, "on_commit"):
        return _follow_django(connection)
    execute(connection, _TABLE, {})
    id = int(execute(connection, _MARK, {}, _only_value))
    if is_of("sqlalchemy", connection):
        core = connection.connection() if callable(connection.connection) else connection
        connection = core.connection.driver_connection
    return Transaction(server=_server_of(connection), id=id)


async def afollow(connection: Any) -> Transaction:
    await aexecute(connection, _TABLE, {})
    id = int(await aexecute(connection, _MARK, {}, _only_value))
    if is_of("sqlalchemy", connection):
        is_core = hasattr(connection, "sync_connection")
        core = connection if is_core else await connection.connection()
        connection = core.sync_connection.connection.driver_connection
    return Transaction(server=_server_of(connection), id=id)


def refresh(transactions: Iterable[Transaction]) -> None:
    by_server: dict[_Server, list[Transaction]] = {}
    for each in transactions:
        if each.server and each.state == "in progress":
            by_server.setdefault(each.server, []).append(each)
    for server, some in by_server.items():
        for each, state in zip(some, server.states([each.id for each in some]), strict=True):
            each.state = state


def _follow_django(connection: Any) -> Transaction:
    """On any database. At a rollback Django drops the callback, and tells nobody."""
    transaction = Transaction()

    def committed() -> None:
        dropped.detach()
        transaction.state = "committed"

    dropped: Any = weakref.finalize(committed, setattr, transaction, "state", "aborted")
    connection.on_commit(committed)
    return transaction


def _only_value(result: Any) -> object:
    """Whatever form the application has chosen for its rows."""
    if is_of("sqlalchemy", result):
        return result.scalar()
    if is_of("psycopg", result):
        return result.pgresult.get_value(0, 0).decode()
    (row,) = result
    return next(iter(row.values() if isinstance(row, dict) else row))


def _server_of(connection: Any) -> _Server:
    if is_of("asyncpg", connection):
        address, given = connection._addr, connection._params
        if isinstance(address, str):
            address = address.rpartition("/.s.PGSQL.")[::2]
        found = {name: getattr(given, name) for name in ("user", "password", "database", "ssl")}
        found |= {"host": address[0], "port": int(address[1])}
        if found["ssl"] and given.sslmode.name in ("allow", "prefer"):
            found["ssl"] = given.sslmode.name
        return _Server("asyncpg", frozenset(found.items()))
    for driver in ("psycopg", "psycopg2"):
        if is_of(driver, connection):
            info = connection.info
            found = info.get_parameters() if driver == "psycopg" else info.dsn_parameters
            return _Server(driver, frozenset({**found, "password": info.password}.items()))
    raise UsageError(
        f"drainq_engine follows the transactions of psycopg, asyncpg and Django, and not those of "
        f"{type(connection).__module__}: use drainq.testing.inline"
    )
