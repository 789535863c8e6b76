import asyncio
import datetime
import decimal
import json
import math
import pickle
import sys
import uuid

import pydantic
import pytest
import sample
from cluster import eventually

import drainq


@pytest.fixture
def worker(cluster, tasks):
    return cluster.start_worker()


def test_arguments_and_results_go_by_the_annotations(cluster, tasks, worker):
    assert tasks.add.submit(1, b=2).result() == 3
    assert tasks.add.submit(1).result() == 2
    assert tasks.double.submit(4).result() == 8
    assert tasks.wrapped.submit(4).result() == 5

    line = tasks.Line(decimal.Decimal("0.10"), datetime.date(2030, 1, 31))
    now = datetime.datetime.now(datetime.timezone.utc)
    order = tasks.Order(orderId=uuid.uuid4(), at=now, lines=[line])
    assert tasks.echo.submit(order).result() == order

    assert tasks.shapes.submit(b"\xff\0").result() == repr((b"\xff\0", 2, (), "k", {}))
    job = tasks.shapes.submit(b"", math.inf, 3, 4, key='"\n\u2028é', self=True)
    assert job.result() == repr((b"", math.inf, (3, 4), '"\n\u2028é', {"self": True}))
    for value in (None, "null", 2**70, {"a": [1.5, None]}, "é" * 2_000_000):
        assert tasks.untyped.submit(value).result() == value


def test_the_payload_and_the_output_are_plain_json(cluster, tasks, worker):
    assert tasks.add.submit(1, b=2).show().payload == b'{"a":1,"b":2}'
    assert cluster.drainq("submit", "sample.add", "--wait", '{"b": 2, "a": 40}').endswith("42")
    for payload in ("[1]", "{", b"\xff"):
        job = cluster.client.submit("sample.add", payload)
        with pytest.raises(drainq.JobFailed, match="the arguments do not fit sample.add"):
            job.result()
        assert job.show().attempts == 1


@pytest.mark.parametrize(
    ("task", "args", "kwargs", "complaint"),
    [
        (sample.add, ("1",), {}, "a: Input should be a valid integer"),
        (sample.add, (), {}, "a: Field required"),
        (sample.add, (1, 2, 3), {}, "too many"),
        (sample.add, (1,), {"a": 1}, "multiple values"),
        (sample.add, (1,), {"c": 1}, "unexpected keyword"),
        (sample.echo, ({"id": 1},), {}, "order"),
        (sample.untyped, (datetime.date.min,), {}, "annotate it"),
        (sample.untyped, (object(),), {}, "not JSON serializable"),
    ],
)
def test_arguments_that_do_not_fit_are_refused(tasks, cluster, task, args, kwargs, complaint):
    with pytest.raises(drainq.ArgumentError, match=complaint):
        task.submit(*args, **kwargs)
    assert not cluster.client.status().queues


def test_what_would_arrive_changed_is_refused(cluster):
    app = drainq.App(cluster.address)

    @app.task
    def log_in(password: pydantic.SecretStr): ...

    @app.task
    def bill(line: sample.Line): ...

    @app.task
    def unknown(thing: "Missing"): ...  # noqa: F821

    with pytest.raises(drainq.ArgumentError, match="secret"):
        log_in.submit(pydantic.SecretStr("x"))
    with pytest.raises(drainq.ArgumentError, match="date"):
        bill.submit(sample.Line(decimal.Decimal(1), 5))
    with pytest.raises(drainq.UsageError, match="Missing"):
        unknown.submit(1)
    with pytest.raises(drainq.UsageError, match="two tasks"):
        app.task(queue="test_tasks.bill")(print)


def test_a_task_can_still_be_called():
    assert sample.add(1, 2) == 3
    assert asyncio.run(sample.double(2)) == 4
    assert sample.add.__name__ == "add"
    with pytest.raises(LookupError, match="no job"):
        sample.describe()


def test_tracebacks_and_logging_reach_the_right_job(tasks, worker):
    jobs = {f"m{n}.": (tasks.fail, tasks.afail)[n % 2].submit(f"m{n}.") for n in range(20)}
    for message, job in jobs.items():
        with pytest.raises(drainq.JobFailed) as caught:
            job.result()
        failure = pickle.loads(pickle.dumps(caught.value))
        assert (failure.id, failure.state) == (job.id, "failed")
        assert failure.error == f"ValueError: {message}"
        assert failure.log.count("sample: about to fail") == 1
        assert failure.log.count("audit: kept apart") == 1
        assert "raise ValueError(message)" in str(failure)
        assert "drainq/_" not in failure.log
    worker.until_logged("a stray print")
    assert tasks.forking.submit().result() == 0
    worker.until_logged("from a child")


def test_a_lone_answer_does_not_pass_its_log(tasks, worker):
    for n in range(50):
        with pytest.raises(drainq.JobFailed) as caught:
            tasks.fail.submit(f"m{n}").result()
        assert caught.value.log.rstrip().endswith(f"ValueError: m{n}")


def test_retries_snoozes_and_failures_for_good(tasks, worker):
    assert tasks.misbehave.submit("twice").result() == 3
    assert tasks.misbehave.submit("snooze").result() == 1
    assert tasks.misbehave.submit("die").result() == 2
    for how, error, attempts in (
        ("for good", "drainq.PermanentFailure: no such customer", 1),
        ("bad result", "does not fit its annotation", 1),
        ("exit", "SystemExit: 3", 3),
        ("surrogate", "udc80 name", 3),
    ):
        job = tasks.misbehave.submit(how)
        with pytest.raises(drainq.JobFailed, match=error):
            job.result()
        assert (job.show().attempts, job.show().outcome.end) == (attempts, "failed")
    for task in (tasks.add, tasks.double):
        with pytest.raises(drainq.JobFailed, match="the commit failed"):
            task.options(tenant="hook-fails", attempts=1).submit(1).result()


def test_a_task_knows_its_job(tasks, worker):
    trace = f"00-{'a' * 32}-{'b' * 16}-01"
    job = tasks.describe.options(tenant="t", group="g", traceparent=trace, attempts=4).submit()
    assert job.result() == {
        **{"id": job.id, "queue": "sample.describe", "attempt": 1, "max_attempts": 4},
        **{"batch": job.show().batch, "group": "g", "tenant": "t", "traceparent": trace},
        **{"scheduled_at": None, "checkpoint": None},
    }
    held = tasks.held.submit(1)
    eventually(lambda: held.show().progress == "at the gate")
    with pytest.raises(TimeoutError):
        held.result(timeout=0.05)
    assert held.state() == "running"


def test_options_combine_and_are_checked(tasks):
    soon = datetime.datetime(2100, 1, 1, tzinfo=datetime.timezone.utc)
    task = tasks.misbehave.options(delay="1h30m", priority=-2).options(at=soon, backoff=None)
    options = task.options(job_timeout=datetime.timedelta(seconds=1.5)).submit("").show().options
    assert (options.attempts, options.priority, options.job_timeout_ms) == (3, -2, 1500)
    assert options.at == soon.timestamp() * 1000
    assert options.backoff_ms != 1

    keyed = tasks.add.options(idempotency_key="k")
    first, second = keyed.submit(1), keyed.submit(2)
    assert (first.duplicate, second.duplicate, second.id) == (False, True, first.id)

    for bad in (
        *({"delay": each} for each in ("soon", "", "5m1h", "1.2.3s", -1, math.nan)),
        {"at": datetime.datetime(2100, 1, 1)},
        {"delay": 1, "at": soon},
        {"tenant": ""},
        {"attempts": -1},
        {"when": "always"},
        {"countdown": 5},
    ):
        with pytest.raises(drainq.UsageError, match=next(iter(bad))):
            tasks.add.options(**bad)


def test_map_streams_in_order(tasks, worker):
    batch = tasks.add.map((n, n) for n in range(10_000))
    assert list(batch.results()) == [2 * n for n in range(10_000)]
    assert batch.status().counts.succeeded == 10_000
    assert sorted(tasks.double.map(range(50)).results(ordered=False)) == list(range(0, 100, 2))
    assert list(tasks.add.map([]).results()) == []

    mixed = tasks.misbehave.map(["", "for good", ""])
    first, failure, last = mixed.results(return_exceptions=True)
    assert (first, failure.state, last) == (1, "failed", 1)
    with pytest.raises(drainq.JobFailed, match="no such customer"):
        list(mixed.results())


def test_a_named_map_is_safe_to_repeat(cluster, tasks):
    with pytest.raises(drainq.ArgumentError):
        tasks.add.map([*range(5000), "x"])
    with pytest.raises(drainq.UsageError, match="each character"):
        tasks.untyped.map("abc")
    assert not cluster.client.status().queues

    with pytest.raises(drainq.ArgumentError) as caught:
        tasks.add.map(iter([*range(5000), "x"]), batch="b")
    assert "stays open" in caught.value.__notes__[0]
    assert not tasks.add.batch("b").status().sealed
    for _ in range(2):
        status = tasks.add.map(range(6000), batch="b").status()
        assert (status.sealed, status.counts.waiting) == (True, 6000)
    for other in (range(5999), range(6001), range(1, 6001)):
        with pytest.raises(drainq.UsageError, match="differs"):
            tasks.add.map(other, batch="b")
    payloads = [json.loads(job.payload)["a"] for job in cluster.client.jobs(batch="b")]
    assert payloads == list(range(6000))


def test_a_named_map_of_sets_is_safe_to_repeat_from_another_process(cluster, tasks):
    script = "from sample import tag; tag.map([(set('abcdef'), frozenset({10, 2}))], batch='b')"
    for seed in "123":
        cluster.run(sys.executable, "-c", script, env={"PYTHONHASHSEED": seed})
    (job,) = cluster.client.jobs()
    assert json.loads(job.payload) == {"names": list("abcdef"), "ids": [2, 10]}


def test_a_job_gets_the_results_of_its_prerequisites(cluster, tasks, worker):
    batch = tasks.add.map((n, n) for n in range(5000))
    assert tasks.total.options(after=batch, with_results=True).submit().result() == 4999 * 5000

    cluster.start_echo("shell")
    failed = tasks.fail.submit("no")
    after = [tasks.double.submit(2), failed, cluster.client.submit("shell", b"\xff").id]
    job = tasks.gather.options(after=after, when="ended", with_results=True).submit()
    assert job.result() == ["4", "'ValueError: no'", "b'\\xff'"]
    with pytest.raises(drainq.JobFailed) as caught:
        tasks.add.options(after=failed).submit(1).result()
    assert caught.value.state == "cancelled"


def test_a_task_gets_its_headers_and_the_time_of_its_submission(tasks, worker):
    job = tasks.envelope.options(headers={"user": 'é "x"\n'}).submit()
    headers, submitted_at = job.result()
    assert headers == {"user": 'é "x"\n'}
    assert round(submitted_at.timestamp() * 1000) == job.show().submitted_at
    assert tasks.envelope.submit().result()[0] == {}


def test_only_the_errors_in_retry_on_are_retried(tasks, worker):
    for kind, attempts in (("os", 2), ("key", 1)):
        job = tasks.picky.submit(kind)
        with pytest.raises(drainq.JobFailed):
            job.result()
        assert job.show().attempts == attempts
    with pytest.raises(drainq.UsageError, match="retry_on"):
        drainq.App().task(retry_on=OSError())(len)


def test_exiting_with_zero_is_a_success(cluster, tasks, worker):
    assert tasks.exits.submit().result() is None
    assert cluster.marks() == ["worked"]


@pytest.mark.newest  # TaskGroup came with Python 3.11.
def test_a_snooze_or_a_failure_for_good_counts_inside_a_task_group(tasks, worker):
    assert tasks.grouped.submit("snooze").result() == 1
    job = tasks.grouped.submit("for good")
    with pytest.raises(drainq.JobFailed, match="drainq.PermanentFailure: gone"):
        job.result()
    assert job.show().attempts == 1


def test_every_plain_job_finds_an_event_loop(cluster, tasks):
    cluster.start_worker("-j", "1")
    assert list(tasks.uses_loop.map(["run", "close", "run", "close"]).results()) == [None] * 4


def test_an_applications_defaults_yield_to_a_tasks_options(cluster):
    cluster.start_producer()
    app = drainq.App(cluster.address, defaults={"attempts": 2, "priority": 7})

    @app.task(priority=1)
    def task() -> None: ...

    options = task.submit().show().options
    assert (options.attempts, options.priority) == (2, 1)
    with pytest.raises(drainq.UsageError, match="retries"):
        drainq.App(defaults={"retries": 2})


def test_a_method_is_refused_as_a_task():
    app = drainq.App()
    with pytest.raises(drainq.UsageError, match="is a method"):

        class Mailer:
            @app.task
            def send(self, to: str) -> None: ...

    assert app.task(drainq.App().load).queue.endswith(".load")


def test_a_module_of_a_package_that_is_run_as_a_script_names_its_tasks_as_a_worker_does(cluster):
    (cluster.folder / "pkg").mkdir()
    (cluster.folder / "pkg/__init__.py").touch()
    (cluster.folder / "pkg/jobs.py").write_text(
        "import drainq\napp = drainq.App()\n@app.task\ndef add(): ...\nprint(add.queue, app.name)"
    )
    assert cluster.run(sys.executable, "pkg/jobs.py") == "pkg.jobs.add pkg.jobs.app\n"
