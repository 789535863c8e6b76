"""Submits inside the caller's PostgreSQL transaction, through the function `drainq_submit`."""

import inspect
import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any

from drainq._errors import UsageError
from drainq._options import to_record
from drainq._submit import check_name, check_payload
from drainq.job_pb2 import JobOptions

_SQL = (
    "SELECT count(*) FROM (SELECT drainq_submit({queue}, payload, CAST({options} AS jsonb)) "
    "FROM unnest(CAST({payloads} AS text[])) AS payload) AS submitted"
)
_NAMES = ("queue", "options", "payloads")
_JOBS_IN_A_STATEMENT = 1000


def _parameters(
    queue: str, payloads: Iterable[bytes | str], options: JobOptions
) -> Iterator[dict[str, object]]:
    shared = {"queue": check_name("queue", queue), "options": json.dumps(to_record(options))}
    texts = map(_text, payloads)
    while some := list(itertools.islice(texts, _JOBS_IN_A_STATEMENT)):
        yield {**shared, "payloads": some}


def _text(payload: bytes | str) -> str:
    try:
        if "\0" not in (text := check_payload(payload).decode()):
            return text
    except UnicodeDecodeError:
        pass
    raise UsageError("with connection=, a payload must be UTF-8 text with no NUL")


def _statement(connection: Any) -> Any:
    of_sqlalchemy = any(b.__module__.startswith("sqlalchemy.") for b in type(connection).__mro__)
    if of_sqlalchemy and hasattr(connection, "execute"):
        from sqlalchemy import text

        return text(_SQL.format_map({name: f":{name}" for name in _NAMES}))
    if not hasattr(connection, "cursor"):
        raise UsageError(
            "connection= takes a connection of psycopg or Django, or a session or connection of "
            f"SQLAlchemy, not {type(connection).__name__}"
        )
    return _SQL.format_map({name: f"%({name})s" for name in _NAMES})


def _is_async(connection: Any) -> bool:
    return inspect.iscoroutinefunction(getattr(connection, "execute", None))


def stage(
    connection: Any, queue: str, payloads: Iterable[bytes | str], options: JobOptions
) -> None:
    if _is_async(connection):
        raise UsageError("this connection is asynchronous: await asubmit or amap")
    statement = _statement(connection)
    for parameters in _parameters(queue, payloads, options):
        if isinstance(statement, str):
            with connection.cursor() as cursor:
                cursor.execute(statement, parameters)
        else:
            connection.execute(statement, parameters).close()


async def astage(
    connection: Any, queue: str, payloads: Iterable[bytes | str], options: JobOptions
) -> None:
    if not _is_async(connection):
        raise UsageError("this connection is not asynchronous: call submit or map")
    statement = _statement(connection)
    for parameters in _parameters(queue, payloads, options):
        await connection.execute(statement, parameters)
