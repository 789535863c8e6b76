import asyncio
import datetime
import json
import sys

import asyncpg
import psycopg
import pytest
import sqlalchemy
from cluster import eventually
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

import drainq


@pytest.fixture
def database(cluster, tasks):
    return cluster.start_outbox()


DJANGO = """
import sys, django, psycopg, sample
from django.conf import settings
from django.db import connection, transaction

port = psycopg.conninfo.conninfo_to_dict(sys.argv[1])["port"]
database = {"NAME": "postgres", "USER": "test", "HOST": "127.0.0.1", "PORT": port}
settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", **database}})
django.setup()
for outcome in ("rolled back", "django"):
    with transaction.atomic():
        sample.untyped.options(connection=connection).submit(outcome)
        transaction.set_rollback(outcome == "rolled back")
"""


def test_a_job_exists_exactly_if_the_transaction_commits(cluster, tasks, database):
    def on(connection):
        return tasks.untyped.options(connection=connection)

    def both_ways(connection, name):
        on(connection).submit("rolled back")
        connection.rollback()
        on(connection).submit(name)
        connection.commit()

    async def both_ways_async(connection, name):
        await on(connection).amap(["rolled back"])
        await connection.rollback()
        await on(connection).asubmit(name)
        await connection.commit()
        with pytest.raises(drainq.UsageError, match="asynchronous"):
            on(connection).submit("never awaited")

    async def asynchronous():
        async with await psycopg.AsyncConnection.connect(database) as connection:
            await both_ways_async(connection, "async psycopg")
        engine = create_async_engine(alchemy_url)
        async with AsyncSession(engine) as session:
            await both_ways_async(session, "async session")
        await engine.dispose()

        async def with_a_codec(connection):
            codec = {"encoder": json.dumps, "decoder": json.loads, "schema": "pg_catalog"}
            await connection.set_type_codec("jsonb", **codec)

        async with asyncpg.create_pool(database, min_size=1, init=with_a_codec) as pool:
            with pytest.raises(drainq.UsageError, match="not Pool"):
                await on(pool).asubmit("in no transaction")
            async with pool.acquire() as connection:
                with pytest.raises(drainq.UsageError, match="await asubmit"):
                    on(connection).submit("never awaited")
                with pytest.raises(KeyError):
                    async with connection.transaction():
                        await on(connection).asubmit("rolled back")
                        raise KeyError
                async with connection.transaction():
                    await on(connection).amap(["asyncpg"])

    alchemy_url = database.replace("postgresql:", "postgresql+psycopg:")
    engine = sqlalchemy.create_engine(alchemy_url)
    hostile = "'); DROP TABLE x; -- %s :name \\ \0 é"
    with psycopg.connect(database) as raw, engine.connect() as core, Session(engine) as session:
        both_ways(raw, hostile)
        both_ways(core, "core")
        both_ways(session, "session")
    with pytest.raises(drainq.UsageError, match="not Engine"):
        on(engine).submit("in no transaction")
    engine.dispose()
    asyncio.run(asynchronous())
    cluster.run(sys.executable, "-c", DJANGO, database)

    eventually(lambda: any(b"django" in job.payload for job in cluster.client.jobs()))
    cluster.start_worker()
    results = [tasks.untyped.job(job.id).result() for job in cluster.client.jobs()]
    asynchronous = ["async psycopg", "async session", "asyncpg"]
    assert results == [hostile, "core", "session", *asynchronous, "django"]


def test_every_option_survives_the_outbox(cluster, tasks, database):
    client = cluster.client
    later = datetime.datetime(2100, 1, 1, 0, 0, 0, 123_000, tzinfo=datetime.timezone.utc)
    common = {"attempts": 2, "backoff": 1, "max_backoff": "1m", "job_timeout": "1h", "priority": -1}
    after = [client.submit("first", ""), client.submit_batch("first", [""])]
    for n, options in enumerate(
        [
            {"at": later, "expires": later, "group": "g", "tenant": "é", **common},
            {"delay": "1h", "expires": "2h", "debounce": "d", "max_delay": "1h"},
            {"idempotency_key": "k", "traceparent": f"00-{'a' * 32}-{'b' * 16}-01"},
            {"after": after, "when": "ended", "with_results": True, "headers": {"é": '"', "b": ""}},
        ]
    ):
        with psycopg.connect(database) as connection:
            client.submit(f"relayed{n}", "p", connection=connection, **options)
        direct = client.submit(f"direct{n}", "p", **options).show().options
        (job,) = eventually(lambda n=n: [j for j in client.jobs() if j.queue == f"relayed{n}"])
        relayed = client.show(job.id).options
        if "delay" in options:  # Those that count from the submission differ by its time.
            assert (relayed.debounce, relayed.max_delay_ms) == ("d", 3_600_000)
            assert job.due_at == pytest.approx(job.submitted_at + 3_600_000, abs=60_000)
        else:
            assert relayed == direct

    with psycopg.connect(database) as connection:
        tasks.add.options(connection=connection).map(range(2500))
        with pytest.raises(drainq.UsageError, match="UTF-8"):
            client.submit("q", b"\xff", connection=connection)
    with pytest.raises(drainq.UsageError, match="not NoneType"):
        tasks.add.options(connection=None).submit(1)
    eventually(lambda: client.cancel(queue="sample.add", dry_run=True) == 2500)


def test_what_a_send_hook_adds_goes_through_the_outbox(cluster, tasks, database, sends):
    async def asynchronous():
        async with await psycopg.AsyncConnection.connect(database) as connection:
            await tasks.add.options(connection=connection).asubmit(3)
            await cluster.client.asubmit("q", "", connection=connection)

    with psycopg.connect(database) as connection:
        tasks.add.options(connection=connection).map([1, 2])
        cluster.client.submit("q", "", connection=connection)
    asyncio.run(asynchronous())
    assert [(send.job, send.batch) for send in sends] == [(None, None)] * 4
    eventually(lambda: len(list(cluster.client.jobs())) == 5)
    numbers = [cluster.client.show(id).options.headers["n"] for id in range(1, 6)]
    assert sorted(numbers) == list("11234")
