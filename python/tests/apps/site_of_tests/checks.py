"""A project's own tests, which test_django.py runs under pytest-django."""

from contextlib import suppress

import pytest
from asgiref.sync import async_to_sync
from django.db import connection, transaction

import drainq
import drainq.django
from drainq.testing import inline
from site_of_tests.models import Note


def add_note(text: str) -> int:
    Note.objects.create(text=text)
    return Note.objects.count()


async def add_note_async(text: str) -> int:
    await Note.objects.acreate(text=text)
    return await Note.objects.acount()


def keep_one_of_two() -> None:
    with transaction.atomic():
        Note.objects.create(text="kept")
        with suppress(KeyError), transaction.atomic():
            Note.objects.create(text="undone")
            raise KeyError


def nothing() -> None:
    pass


class Tasks:
    def __init__(self, app):
        self.app = app
        for function in (add_note, add_note_async, keep_one_of_two, nothing):
            setattr(self, function.__name__, app.task(attempts=1)(function))


OF_DJANGO, OTHER = Tasks(drainq.django.app), Tasks(drainq.App())


@pytest.fixture(scope="session", autouse=True)
def loaded(django_db_setup, django_db_blocker):
    with django_db_blocker.unblock():
        drainq.django.app.load()


def add_two_notes(tasks):
    assert not Note.objects.exists()
    Note.objects.create(text="the test's")
    assert tasks.add_note.submit("plain").result(timeout=30) == 2
    assert tasks.add_note_async.submit("async").result(timeout=30) == 3
    assert Note.objects.count() == 3


@pytest.mark.django_db
@pytest.mark.parametrize("tasks", [OF_DJANGO, OTHER])
def test_tasks_share_the_tests_transaction(drainq_engine, tasks):
    drainq_engine.work(tasks.app)
    add_two_notes(tasks)

    batch = tasks.keep_one_of_two.map([()] * 50)
    for _ in range(50):
        keep_one_of_two()
    list(batch.results(timeout=30))
    assert [Note.objects.filter(text=text).count() for text in ("kept", "undone")] == [100, 0]


@pytest.mark.django_db
def test_an_async_test_shares_its_transaction_too(drainq_engine):
    async def test():
        drainq_engine.work(OTHER.app)
        return await (await OTHER.add_note.asubmit("plain")).aresult(timeout=30)

    Note.objects.create(text="the test's")
    assert async_to_sync(test)() == 2


@pytest.mark.django_db
def test_inline_leaves_the_connection_alone(django_assert_num_queries):
    with inline(OF_DJANGO.app):
        with django_assert_num_queries(4):
            for _ in range(2):
                OF_DJANGO.add_note.submit("plain")
        OF_DJANGO.keep_one_of_two.submit()
    assert Note.objects.count() == 3


def test_inline_needs_no_database():
    with inline(OF_DJANGO.app):
        OF_DJANGO.nothing.submit()


@pytest.mark.django_db(transaction=True)
def test_without_that_transaction_tasks_have_their_own_connections(drainq_engine):
    drainq_engine.work(OTHER.app)
    add_two_notes(OTHER)
    if connection.vendor == "postgresql":  # SQLite would lock the task out.
        with transaction.atomic():
            Note.objects.create(text="not committed")
            assert OTHER.add_note.submit("plain").result(timeout=30) == 4
