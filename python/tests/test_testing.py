"""What an application's own tests use: `inline`, and the fixture."""

import asyncio
import contextvars
import datetime
import logging
import sqlite3
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import asyncpg
import psycopg
import pytest
import sqlalchemy
from cluster import PATIENCE, eventually, postgres
from recipes import write_recipes
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

import drainq
from drainq import _hooks, _sending
from drainq.testing import inline


class Shop:
    """An application of its own for each test."""

    def __init__(self):
        self.app = app = drainq.App("127.0.0.1:1", connect_timeout=0)
        self.seen = []

        @app.task(queue="note")
        def note(text: str) -> str:
            self.seen.append(text)
            if text.startswith("bad"):
                raise KeyError(text)
            return text

        @app.task(queue="anote")
        async def anote(text: str) -> str:
            await asyncio.sleep(0)
            return note(text)

        @app.task(queue="gather")
        def gather() -> list[str]:
            results = drainq.current_job().results(return_exceptions=True)
            return [getattr(each, "error", each) for each in results]

        self.note, self.anote, self.gather = note, anote, gather


@pytest.fixture
def shop():
    return Shop()


# ---- inline


def test_inline_runs_a_job_in_the_callers_transaction_with_no_program(shop, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with closing(sqlite3.connect(":memory:")) as database:  # Only its own thread may use it.
        database.execute("CREATE TABLE days (day)")

        @shop.app.task(queue="plain")
        def plain(day: datetime.date) -> int:
            asyncio.run(asyncio.sleep(0))
            return database.execute("INSERT INTO days VALUES (?)", [day.isoformat()]).lastrowid

        @shop.app.task(queue="coroutine")
        async def coroutine(day: datetime.date) -> int:
            return (await plain.asubmit(day)).result()

        async def from_a_loop(task):
            assert await (await task.asubmit(day)).aresult()
            assert [each async for each in (await task.amap([day])).aresults()]
            assert task.submit(day).result()
            await asyncio.sleep(0)

        day, before = datetime.date(2030, 1, 1), shop.app.client
        with inline(shop.app):
            for task in (plain, coroutine):
                assert task.submit(day).state() == "succeeded"
                assert task.map(iter([day])).status().counts.succeeded == 1
                assert task.options(connection=database).submit(day) is None
                shop.app.client.submit(task.queue, '{"day":"2030-01-01"}')
                asyncio.run(from_a_loop(task))
        assert shop.app.client is before
        assert database.execute("SELECT count(*) FROM days").fetchone() == (14,)
        database.rollback()
        assert database.execute("SELECT count(*) FROM days").fetchone() == (0,)


def test_inline_raises_the_tasks_own_error_at_its_first_attempt(shop):
    with inline(shop.app) as client:
        for task in (shop.note, shop.anote):
            for submit in (task.submit, lambda text, task=task: asyncio.run(task.asubmit(text))):
                with pytest.raises(KeyError, match="bad"):
                    submit("bad")
        assert shop.seen == ["bad"] * 4
        with pytest.raises(KeyError, match="bad 1"):
            shop.note.map(["bad 1", "bad 2", "good"], batch="all")
        assert list(shop.note.batch("all").results(return_exceptions=True))[2] == "good"
        with pytest.raises(drainq.JobFailed, match="(?s)KeyError: 'bad'.*Traceback"):
            shop.note.job(1).result()
        with pytest.raises(StopIteration):  # As from a mock that has run out.
            shop.app.task(queue="spent")(lambda: next(iter(()))).submit()
        with pytest.raises(drainq.ArgumentError):
            shop.note.submit(1)
        with pytest.raises(Exception, match="unknown"):
            client.submit("note", '{"text":"a","unknown":1}')


def test_inline_can_retry_and_leave_failures_to_handles(shop):
    @shop.app.task(queue="picky", retry_on=OSError)
    def picky(interrupt: bool) -> None:
        raise KeyboardInterrupt if interrupt else ValueError

    with inline(shop.app, raise_errors=False):
        job = shop.note.options(attempts=3, backoff="1h").submit("bad")
        assert (job.state(), len(shop.seen), len(job.show().runs)) == ("failed", 3, 2)
        assert job.retry() and len(shop.seen) == 6
        assert picky.submit(False).show().attempts == 1
        with pytest.raises(KeyboardInterrupt):
            picky.submit(True)
        counts = shop.note.map(["bad", "never"], max_failures=1).status().counts
        assert (counts.failed, counts.cancelled) == (1, 1)


def test_inline_passes_the_hooks_in_a_workers_order(shop, sends):
    scoped = contextvars.ContextVar("scoped", default=None)

    def hook(name):
        @contextmanager
        def around(*_):
            shop.seen.append(f"<{name}")
            yield
            shop.seen.append(f"{name}>")

        return around

    @shop.app.task(queue="describe")
    def describe() -> None:
        job = drainq.current_job()
        shop.seen.append((job.id, job.attempt, job.max_attempts, job.tenant, job.headers))
        assert job.submitted_at.tzinfo
        scoped.set("leaked")
        job.progress("half")
        logging.getLogger("shop").warning("kept")

    shop.app.on_start(lambda: shop.seen.append("start"))
    shop.app.around(hook("app"))
    with inline(shop.app):
        _sending.around_sends.append(hook("send"))
        _hooks.around_jobs.append(hook("job"))
        try:
            job = describe.options(tenant="t", delay="1h", headers={"a": "b"}).submit().show()
        finally:
            _sending.around_sends.pop()
            _hooks.around_jobs.pop()
    described = (1, 1, 10, "t", {"a": "b", "n": "1"})
    assert shop.seen == ["start", "<send", "send>", "<job", "<app", described, "app>", "job>"]
    assert job.progress == "half" and "kept" in job.outcome.stderr_tail
    assert scoped.get() is None


def test_inline_keeps_keys_and_named_batches(shop):
    with inline(shop.app) as client:
        first, second = (shop.note.options(idempotency_key="k").submit(text) for text in "ab")
        assert (second.id, second.duplicate, second.result()) == (first.id, True, "a")
        assert shop.note.job(key="k").result() == shop.note.job(first.id).result() == "a"
        for _ in range(2):
            assert list(shop.note.map(["c", "d"], batch="once").results()) == ["c", "d"]
        assert shop.seen == ["a", "c", "d"]
        assert list(shop.note.map([]).results()) == []
        for missing in (shop.anote.job(first.id).result, shop.note.job(99).state):
            with pytest.raises(drainq.NotFound):
                missing()
        with pytest.raises(drainq.UsageError, match="drainq_engine"):
            client.pause("note")


def test_inline_refuses_what_a_real_client_does(shop, drainq_engine):
    def check():
        for options in (
            {"after": 99},
            {"with_results": True},
            {"attempts": 0},
            {"attempts": 10**9},
            {"traceparent": "a request's id"},
            {"max_delay": 1},
            {"debounce": "d", "group": "g"},
            {"debounce": "d", "delay": 2, "max_delay": 1},
        ):
            with pytest.raises(drainq.UsageError):
                shop.note.options(**options).submit("refused")
        with closing(sqlite3.connect(":memory:")) as database:
            with pytest.raises(sqlite3.ProgrammingError, match="thread"):
                asyncio.run(shop.note.amap(database.execute("SELECT 'a'")))

    drainq_engine.connect(shop.app)
    check()
    with inline(shop.app):
        check()


def test_inline_follows_dependencies(shop):
    @shop.app.task(queue="parent")
    def parent() -> None:
        shop.note.options(after=drainq.current_job().batch).submit("afterwards")
        shop.seen.append(shop.note.submit("child").result().upper())

    with inline(shop.app, raise_errors=False):
        parent.map([(), ()])
        assert shop.seen == ["child", "CHILD"] * 2 + ["afterwards"] * 2
        good, bad = shop.note.map(["a", "b"]), shop.note.options(attempts=1).submit("bad")

        def after(*prerequisites, **options):
            return shop.gather.options(after=prerequisites, with_results=True, **options).submit()

        assert after(good).result() == ["a", "b"]
        assert after(bad, good, when="failed").result() == ["KeyError: 'bad'", "a", "b"]
        assert after(bad, when="ended").state() == "succeeded"
        assert after(bad).state() == after(good, when="failed").state() == "cancelled"


def test_inline_never_waits_for_what_cannot_come(shop):
    with inline(shop.app) as client:
        foreign = client.submit("thumbs", b"\xff")
        dependent = shop.note.options(after=foreign, when="ended").submit("at last")
        assert [job.payload for job in client.jobs(queue="thumbs")] == [b"\xff"]
        with pytest.raises(TimeoutError, match="no worker serves"):
            foreign.result()
        with pytest.raises(TimeoutError, match="other jobs"):
            asyncio.run(dependent.aresult())
        assert foreign.cancel() and dependent.result() == "at last"


def test_inline_waits_for_a_job_that_another_thread_runs(shop):
    started, go = threading.Event(), threading.Event()

    @shop.app.task(queue="held")
    def held() -> bool:
        started.set()
        return go.wait(PATIENCE)

    with inline(shop.app), ThreadPoolExecutor() as pool:
        pool.submit(held.submit)
        assert started.wait(PATIENCE)
        threading.Timer(0.05, go.set).start()
        assert held.job(1).result()


def test_inline_runs_a_snoozed_job_again_but_not_for_ever(shop):
    @shop.app.task(queue="poll")
    def poll(rounds: int) -> int:
        job = drainq.current_job()
        job.save_checkpoint((job.checkpoint or 0) + 1)
        if job.checkpoint < rounds:
            raise drainq.Snooze("1h")
        return job.attempt

    with inline(shop.app):
        assert poll.submit(101).result() == 1
        with pytest.raises(drainq.Snooze):
            poll.submit(102)


def test_inline_lets_a_caller_be_cancelled(shop):
    @shop.app.task(queue="endless")
    async def endless() -> None:
        await asyncio.Event().wait()

    with inline(shop.app, raise_errors=False), pytest.raises(asyncio.TimeoutError):
        asyncio.run(asyncio.wait_for(endless.asubmit(), 0.01))


# ---- The fixture


def test_a_tasks_error_shows_at_once_and_once(shop, drainq_engine):
    shop.app.on_start(lambda: shop.seen.append("start"))
    drainq_engine.work(shop.app)
    with pytest.raises(drainq.JobFailed, match="(?s)KeyError: 'bad 1'.*Traceback"):
        shop.note.options(backoff="1h").submit("bad 1").result(timeout=PATIENCE)
    assert shop.seen == ["start"] + ["bad 1"] * 10
    shop.anote.submit("bad 2")
    drainq_engine.join(raise_errors=False)
    with pytest.raises(drainq.JobFailed, match="(?s)KeyError: 'bad 2'.*Traceback"):
        drainq_engine.join()
    drainq_engine.join()
    shop.note.options(delay="1h").submit("no reason to keep a failure back")
    assert shop.note.job(1).retry()
    with pytest.raises(drainq.JobFailed, match="bad 1"):
        drainq_engine.join("1h")


def test_backoffs_can_be_real_and_join_says_what_waits(shop, drainq_engine):
    drainq_engine.work(shop.app, real_backoff=True)
    job = shop.note.options(backoff="1h").submit("bad")
    eventually(lambda: job.show().last_run.error)
    with pytest.raises(TimeoutError, match="job 1 of note .* backoff .* KeyError: 'bad'"):
        drainq_engine.join(timeout=0.05)


@pytest.fixture(scope="module")
def database():
    with postgres() as url:
        yield url


def test_jobs_run_if_their_transaction_commits_or_is_the_tests_own(shop, drainq_engine, database):
    def on(connection):
        return shop.note.options(connection=connection)

    async def asynchronous():
        connection = await asyncpg.connect(database)
        async with connection.transaction():
            await on(connection).asubmit("asyncpg")
            with suppress(KeyError):
                async with connection.transaction():
                    await on(connection).asubmit("undone")
                    raise KeyError
        await connection.close()
        async with await psycopg.AsyncConnection.connect(database) as connection:
            await on(connection).amap(["async psycopg"])
        engine = create_async_engine(database.replace("postgresql:", "postgresql+asyncpg:"))
        async with AsyncSession(engine) as session:
            await on(session).asubmit("async session")
            await session.commit()
            await on(session).asubmit("never committed")
        async with engine.begin() as core:
            await on(core).asubmit("async core")
        await engine.dispose()

    drainq_engine.work(shop.app)
    with psycopg.connect(database, row_factory=psycopg.rows.dict_row) as connection:
        on(connection).submit("rolled back")
        connection.rollback()
        on(connection).map(["committed", "and closed"])
    eventually(lambda: len(shop.seen) == 2)
    asyncio.run(asynchronous())

    engine = sqlalchemy.create_engine(database.replace("postgresql:", "postgresql+psycopg:"))
    with engine.connect() as core, core.begin():
        with Session(core, join_transaction_mode="create_savepoint") as session:
            on(session).submit("undone")
            session.rollback()
            on(session).submit("in the test's own")
            session.commit()
        drainq_engine.join()
        expected = ["committed", "and closed", "asyncpg", "async psycopg", "async session"]
        assert sorted(shop.seen) == sorted([*expected, "async core", "in the test's own"])
    engine.dispose()
    drainq_engine.join()
    assert len(shop.seen) == 7


def test_join_waits_for_a_transaction_that_is_not_the_tests(shop, drainq_engine, database):
    @shop.app.task(queue="chain")
    def chain() -> None:
        with psycopg.connect(database) as connection:
            shop.note.options(connection=connection).submit("by a task")

    drainq_engine.work(shop.app)
    with psycopg.connect(database) as connection, ThreadPoolExecutor(1, "server") as server:
        server.submit(chain.options(connection=connection).submit).result()
        with pytest.raises(TimeoutError, match="chain is in a transaction that is open on server"):
            drainq_engine.join(timeout=0.1)
        assert not list(drainq_engine.client.jobs())
        connection.commit()
        drainq_engine.join()
        assert shop.seen == ["by a task"]

        shop.note.options(connection=connection, after=99).submit("refused")
        with pytest.raises(drainq.UsageError, match="99"):
            drainq_engine.join()


# ---- As an application's pytest runs them

DJANGO_SETTINGS = """
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "TEST": {"NAME": "test.db"}}}
INSTALLED_APPS = ["django.contrib.contenttypes", "django.contrib.auth"]
"""
DJANGO_TESTS = """
import pytest
from django.contrib.auth.models import Group
from django.db import connection, transaction
from django.test import TestCase
from drainq.django import app
from drainq.testing import inline

@app.task
def plain(name: str) -> int:
    Group.objects.create(name=name)
    return Group.objects.count()

@app.task
async def coroutine(name: str) -> int:
    await Group.objects.acreate(name=name)
    return await Group.objects.acount()

@app.task
def double(name: str) -> str:
    return 2 * name

class Inline(TestCase):
    def test_plain(self):
        Group.objects.create(name="own")
        with inline(app):
            assert [plain.submit("a").result(), coroutine.submit("b").result()] == [2, 3]
        assert Group.objects.count() == 3

    async def test_async(self):
        await Group.objects.acreate(name="own")
        with inline(app):
            jobs = [await plain.asubmit("a"), await coroutine.asubmit("b")]
            jobs += [plain.submit("c"), coroutine.submit("d")]
            names = Group.objects.values_list("name", flat=True).order_by("name")
            for calls in (names, names.iterator()):
                await double.amap(calls)
            assert [double.job(id).result() for id in (5, 10)] == ["aa", "aa"]
        assert [job.result() for job in jobs] == [2, 3, 4, 5]

def both_ways():
    for name in ("undone", "kept"):
        with transaction.atomic():
            plain.options(connection=connection).submit(name)
            transaction.set_rollback(name == "undone")

@pytest.mark.parametrize("kind", ["db", "transactional_db"])
def test_engine(request, kind):
    request.getfixturevalue(kind)
    engine = request.getfixturevalue("drainq_engine")
    engine.work(app)
    both_ways()
    engine.join()
    assert [group.name for group in Group.objects.all()] == ["kept"]
"""


def test_both_work_in_djangos_test_transaction(cluster):
    (cluster.folder / "settings.py").write_text(DJANGO_SETTINGS)
    (cluster.folder / "test_site.py").write_text(DJANGO_TESTS)
    assert "4 passed" in cluster.run(sys.executable, "-m", "pytest", "--ds", "settings")


def test_the_manuals_recipes(cluster):
    write_recipes("python-testing.md", cluster.folder)
    assert "4 passed" in cluster.run(sys.executable, "-m", "pytest", "-W", "error")
