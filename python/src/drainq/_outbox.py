"""Submits inside the caller's PostgreSQL transaction, through the function `drainq_submit`."""

import inspect
import itertools
import json
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

from drainq._errors import UsageError
from drainq._options import to_record
from drainq._submit import Payloads, check_name, check_payload
from drainq._wire import JobOptions

# The options go as text, past any encoder that the application has given its driver for jsonb.
_SQL = (
    "SELECT count(*) FROM (SELECT drainq_submit({queue}, payload, "
    "CAST(CAST({options} AS text) AS jsonb)) "
    "FROM unnest(CAST({payloads} AS text[])) AS payload) AS submitted"
)
_JOBS_IN_A_STATEMENT = 1000

Reader = Callable[[Any], object]


def _ignore(result: object) -> None:
    pass


def stage(connection: Any, queue: str, payloads: Payloads, options: JobOptions) -> None:
    check_connection(connection, awaited=False)
    for parameters in _parameters(queue, payloads, options):
        execute(connection, _SQL, parameters)


async def astage(connection: Any, queue: str, payloads: Payloads, options: JobOptions) -> None:
    check_connection(connection, awaited=True)
    for parameters in _parameters(queue, payloads, options):
        await aexecute(connection, _SQL, parameters)


def is_of(library: str, connection: object) -> bool:
    return any(kind.__module__.partition(".")[0] == library for kind in type(connection).__mro__)


def check_connection(connection: Any, awaited: bool) -> None:
    # An engine or a pool has no transaction to join.
    if not hasattr(connection, "execute" if is_of("sqlalchemy", connection) else "cursor"):
        raise UsageError(
            "connection= takes a connection of psycopg, asyncpg or Django, or a session or "
            f"connection of SQLAlchemy, not {type(connection).__name__}"
        )
    is_async = inspect.iscoroutinefunction(getattr(connection, "execute", None))
    if is_async or is_of("asyncpg", connection):
        if not awaited:
            raise UsageError("this connection is asynchronous: await asubmit or amap")
    elif awaited:
        raise UsageError("this connection is not asynchronous: call submit or map")


def execute(
    connection: Any, sql: str, parameters: dict[str, object], read: Reader = _ignore
) -> Any:
    """`sql` has {name} for each parameter. `read` gets the driver's own cursor or result."""
    if is_of("sqlalchemy", connection):
        with closing(connection.execute(_for_sqlalchemy(sql, parameters), parameters)) as result:
            return read(result)
    with connection.cursor() as cursor:
        cursor.execute(_for_psycopg(sql, parameters), parameters)
        return read(cursor)


async def aexecute(
    connection: Any, sql: str, parameters: dict[str, object], read: Reader = _ignore
) -> Any:
    if is_of("sqlalchemy", connection):
        return read(await connection.execute(_for_sqlalchemy(sql, parameters), parameters))
    if is_of("asyncpg", connection):
        numbered = {name: f"${number}" for number, name in enumerate(parameters, 1)}
        return read(await connection.fetch(sql.format_map(numbered), *parameters.values()))
    return read(await connection.execute(_for_psycopg(sql, parameters), parameters))


def _for_psycopg(sql: str, parameters: dict[str, object]) -> str:
    return sql.format_map({name: f"%({name})s" for name in parameters})


def _for_sqlalchemy(sql: str, parameters: dict[str, object]) -> Any:
    from sqlalchemy import text

    return text(sql.format_map({name: f":{name}" for name in parameters}))


def _parameters(queue: str, payloads: Payloads, options: JobOptions) -> Iterator[dict[str, object]]:
    shared = {"queue": check_name("queue", queue), "options": json.dumps(to_record(options))}
    texts = map(as_text, payloads)
    while some := list(itertools.islice(texts, _JOBS_IN_A_STATEMENT)):
        yield {**shared, "payloads": some}


def as_text(payload: bytes | str) -> str:
    try:
        if "\0" not in (text := check_payload(payload).decode()):
            return text
    except UnicodeDecodeError:
        pass
    raise UsageError("with connection=, a payload must be UTF-8 text with no NUL")
