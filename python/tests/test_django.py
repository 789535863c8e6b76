import asyncio
import datetime

import django
import pytest
from cluster import eventually

from drainq.django import app

pytest.importorskip("django.tasks", reason="it came with Django 6.0")


def test_django_tasks_run_on_drainq(cluster, monkeypatch):
    from django.tasks import TaskResultStatus, default_task_backend
    from django.tasks.exceptions import TaskResultDoesNotExist

    monkeypatch.setenv("DJANGO_SETTINGS_MODULE", "site_of_tests.settings")
    django.setup()
    from site_of_tests import tasks

    def finished(result):
        eventually(lambda: result.refresh() or result.is_finished)
        return result

    cluster.start_producer()
    app.client = cluster.client
    added = tasks.add.enqueue(1, b=2)
    assert tasks.add.get_result(added.id).status == TaskResultStatus.READY
    assert cluster.client.show(int(added.id)).options.priority == 5
    cluster.start_worker("-j", "1", app="drainq.django:app")

    assert finished(added).return_value == 3
    again = default_task_backend.get_result(added.id)
    assert (again.args, again.kwargs, again.attempts) == ([1], {"b": 2}, 1)
    assert again.enqueued_at <= again.started_at <= again.finished_at

    described = asyncio.run(tasks.describe.aenqueue())
    assert finished(described).return_value == [1, described.id]

    (error,) = finished(tasks.fail.enqueue()).errors
    assert error.exception_class is ValueError
    assert 'raise ValueError("no")' in error.traceback
    assert cluster.marks() == ["add SUCCESSFUL", "describe SUCCESSFUL", "fail FAILED"]

    later = datetime.datetime(2100, 1, 1, tzinfo=datetime.timezone.utc)
    deferred = tasks.add.using(run_after=later).enqueue(1, 1)
    assert cluster.client.show(int(deferred.id)).options.at == later.timestamp() * 1000
    cluster.client.cancel(job=int(deferred.id))
    assert finished(deferred).status == TaskResultStatus.FAILED

    assert [tasks.is_connected.submit().result() for _ in range(2)] == [False, False]
    for unknown in ("999", "x", "-1", str(cluster.client.submit("other", "").id)):
        with pytest.raises(TaskResultDoesNotExist):
            default_task_backend.get_result(unknown)
    with pytest.raises(TypeError):
        tasks.add.enqueue(object(), 1)
