"""Django's settings are global, so each project runs in processes of its own."""

import json
import sys

import pytest
from cluster import APPS, eventually, postgres
from recipes import write_recipes

import drainq

SITE = {"DJANGO_SETTINGS_MODULE": "site_of_tests.settings"}
needs_django_tasks = pytest.mark.newest  # It came with Django 6.0.

PRELUDE = """
import asyncio, datetime, time, django, pytest
django.setup()
from django.tasks import default_task_backend, task
from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist
from drainq.django import app
from site_of_tests.background import *

def finished(result):
    while not result.is_finished:
        time.sleep(0.01)
        result.refresh()
    return result
"""


@pytest.fixture(scope="module")
def database():
    with postgres() as url:
        yield {"DATABASE_URL": url}


@pytest.fixture
def site(cluster):
    """Has a worker, and runs a script as the project's web process."""
    cluster.start_producer()
    cluster.start_worker(app="drainq.django:app", env=SITE)
    return lambda script: cluster.run(sys.executable, "-c", PRELUDE + script, env=SITE)


def result(cluster, task, **arguments):
    job = cluster.client.submit(f"site_of_tests.jobs.{task}", json.dumps(arguments), attempts=1)
    return json.loads(job.result(timeout=60))


def test_each_job_finds_its_connection_closed(cluster):
    cluster.start_producer()
    cluster.start_worker("-j", "1", app="drainq.django:app", env=SITE)
    assert [result(cluster, "was_connected") for _ in range(2)] == [False, False]


def test_a_dropped_connection_is_replaced_and_the_imports_is_not_shared(cluster, database):
    cluster.start_producer()
    worker = cluster.start_worker("-j", "1", app="drainq.django:app", env=SITE | database)
    assert [result(cluster, "was_connected") for _ in range(2)] == [False, True]
    assert "imports the application for itself" not in worker.log()

    for task in ("plain", "coroutine", "plain_with_loop"):
        with pytest.raises(drainq.JobFailed, match="OperationalError"):
            result(cluster, task, sql="SELECT pg_terminate_backend(pg_backend_pid())")
        assert result(cluster, task, sql="SELECT 1") == 1
    sessions = "SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'"
    eventually(lambda: result(cluster, "plain", sql=sessions) == 1)


def test_the_applications_name_is_the_projects(cluster):
    (cluster.folder / "deploy").mkdir()
    for module, text in {
        "site_of_tests.settings": None,
        "production": "INSTALLED_APPS = ['django.contrib.auth', *INSTALLED_APPS]",
        "deploy.staging": "ROOT_URLCONF = 'site_of_tests.urls'",
        "deploy.named": "DRAINQ_APP_NAME = 'site_of_tests'",
    }.items():
        if text:
            file = cluster.folder / f"{module.replace('.', '/')}.py"
            file.write_text(f"from site_of_tests.settings import *\n{text}\n")
        script = "from drainq.django import app; print(app.name)"
        env = {"DJANGO_SETTINGS_MODULE": module}
        assert cluster.run(sys.executable, "-c", script, env=env) == "site_of_tests\n"


@needs_django_tasks
def test_results_tell_what_became_of_a_task(cluster, site):
    site("""
added = add.enqueue(1, b=2)
enqueued_at = added.enqueued_at
assert (added.status, app.client.show(int(added.id)).options.priority) == ("READY", 5)
assert finished(added).return_value == 3
again = default_task_backend.get_result(added.id)
assert (again.task, again.args, again.kwargs, again.attempts) == (add, [1], {"b": 2}, 1)
assert enqueued_at == again.enqueued_at <= again.started_at <= again.finished_at

described = asyncio.run(describe.aenqueue())
expected = [1, described.id, described.enqueued_at.isoformat()]
assert finished(described).return_value == expected
assert asyncio.run(describe.aget_result(described.id)).return_value == expected

(error,) = finished(fail.enqueue()).errors
assert error.exception_class is ValueError
assert 'raise ValueError("no")' in error.traceback

later = datetime.datetime(2100, 1, 1, tzinfo=datetime.timezone.utc)
deferred = add.using(run_after=later).enqueue(1, 1)
assert add.get_result(deferred.id).task.run_after == later
app.client.cancel(job=int(deferred.id))
assert finished(deferred).status == "FAILED"

for unknown in ("999", "x", "-1", str(app.client.submit("other", "").id)):
    with pytest.raises(TaskResultDoesNotExist):
        default_task_backend.get_result(unknown)
    with pytest.raises(TaskResultDoesNotExist):
        asyncio.run(default_task_backend.aget_result(unknown))
with pytest.raises(TypeError):
    add.enqueue(object(), 1)
""")


@needs_django_tasks
def test_receivers_may_query_and_hear_once_of_each_end(cluster, site):
    stored = site("""
results = [
    describe.enqueue(), add.enqueue(1, b=13), leave.enqueue(0), leave.enqueue(3),
    fail_async.enqueue(), keyed_by_number.enqueue(),
    *(each.using(backend="hasty").enqueue() for each in (fail, hang, hang_async)),
]
for each in map(finished, results):
    print(each.id, each.status, *(error.exception_class.__name__ for error in each.errors[-1:]))
""")
    ends = ["SUCCESSFUL"] * 3 + [
        f"FAILED {name}"
        for name in "SystemExit ValueError PermanentFailure ValueError JobFailed JobFailed".split()
    ]
    expected = [f"{id} {end}" for id, end in enumerate(ends, 1)]
    assert sorted(cluster.marks()) == stored.splitlines() == expected


@needs_django_tasks
def test_a_task_outside_the_tasks_modules_runs_or_is_refused(cluster, site):
    site("""
from site_of_tests.elsewhere import double, triple

results = [double.enqueue(2), asyncio.run(triple.aenqueue(2)), add.enqueue(1, 1)]
assert [finished(each).return_value for each in results] == [4, 6, 2]
assert double.get_result(results[0].id).args == [2]

@task
def in_a_script():
    pass

with pytest.raises(InvalidTask, match="define it in the module `tasks`"):
    in_a_script.enqueue()
""")
    queues = [job.queue.removeprefix("site_of_tests.") for job in cluster.client.jobs()]
    assert queues == ["other_tasks", "other_tasks", "background.add"]

    (cluster.folder / "tool").mkdir()
    (cluster.folder / "tool/script.py").write_text("raise SystemExit('it was run')")
    for path in ("site_of_tests.not_deployed.task", "os.getpid", "tool.script.x", "this.s", "x"):
        payload = json.dumps({"task": path, "args": [], "kwargs": {}})
        job = cluster.client.submit("site_of_tests.other_tasks", payload)
        run = eventually(lambda job=job: job.show().runs)[0]
        assert run.end == "snoozed" and path in run.stderr_tail
    site("""
import sys
with pytest.raises(TaskResultDoesNotExist):
    default_task_backend.get_result("7")
assert b"this.s" in app.client.show(7).payload and "this" not in sys.modules
""")


@pytest.mark.parametrize("vendor", ["sqlite", "postgresql"])
def test_a_projects_tests_share_their_transaction_with_its_tasks(cluster, database, vendor):
    env = SITE | (database if vendor == "postgresql" else {})
    options = ("-W", "error", "-p", "no:cacheprovider", "--no-migrations")
    checks = APPS / "site_of_tests/checks.py"
    assert "6 passed" in cluster.run(sys.executable, "-m", "pytest", *options, checks, env=env)


def test_the_fixture_works_where_django_is_imported_and_not_configured(drainq_engine):
    import django.db  # noqa: F401

    app = drainq.App()
    task = app.task(queue="one")(lambda: 1)
    drainq_engine.work(app)
    assert task.submit().result(timeout=60) == 1


@needs_django_tasks
def test_the_manuals_project(cluster):
    write_recipes("python-django.md", cluster.folder)
    (cluster.folder / "mysite/__init__.py").touch()
    env = {"DJANGO_SETTINGS_MODULE": "mysite.settings"}
    assert "1 passed" in cluster.run(sys.executable, "-m", "pytest", "-W", "error", env=env)

    cluster.start_producer()
    cluster.start_worker(app="drainq.django:app", env=env)
    script = (
        "import django; django.setup(); from django.core.management import call_command\n"
        "call_command('migrate'); from mysite.accounts import sign_up; sign_up('Ada')"
    )
    cluster.run(sys.executable, "-c", script, env=env)
    assert cluster.client.job(1).result(timeout=60) == b'"Hello, Ada"'
    assert cluster.client.show(1).options.attempts == 3
    (schedule,) = eventually(lambda: list(cluster.client.schedules()))
    assert schedule.spec.owner == "mysite"
    cluster.client.run_schedule(schedule.spec.name)
    cluster.client.job(2).result(timeout=60)
