import gzip
import http.server
import json
import sys
import threading
import time

import pytest
import sentry_sdk
from cluster import eventually
from recipes import write_recipes
from sentry_sdk.envelope import Envelope

import drainq
from drainq._sentry_monitors import monitor_config, monitor_slug

# Version 3 streams its spans, and by default version 2 gathers them in transactions.
NEWEST = int(sentry_sdk.VERSION.partition(".")[0]) >= 3
FAILED = "error" if NEWEST else "internal_error"


class Sentry(http.server.ThreadingHTTPServer):
    """Takes what the SDK's own transport sends."""

    def __init__(self):
        self.items = []
        self.latency = 0
        super().__init__(("127.0.0.1", 0), Ingest)

    def env(self, **options):
        dsn = f"http://key@127.0.0.1:{self.server_port}/1"
        return {"SENTRY_DSN": dsn, "SENTRY_OPTIONS": json.dumps(options)}

    def got(self, kind):
        return [item.payload.json for item in self.items if item.type == kind]

    def spans(self, op):
        """In one form, whether they were streamed or came in transactions."""
        found = []
        for transaction in self.got("transaction"):
            for span in (transaction["contexts"]["trace"], *transaction["spans"]):
                found.append(
                    {
                        **span,
                        **span.get("tags", {}),
                        **span.get("data", {}),
                        "sentry.op": span["op"],
                    }
                )
        for batch in self.got("span"):
            for span in batch["items"]:
                found.append(span | {k: v["value"] for k, v in span["attributes"].items()})
        return [span for span in found if span.get("sentry.op") == op]


class Ingest(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = gzip.decompress(self.rfile.read(int(self.headers["Content-Length"])))
        items = Envelope.deserialize(body).items
        for item in items:
            item.payload.json = json.loads(item.get_bytes())
        self.server.items += items
        time.sleep(self.server.latency)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def sentry(cluster):
    cluster.start_producer()
    with Sentry() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def submit(cluster, task, arguments=None, **options):
    options = {"attempts": 1, "backoff": "1ms", **options}
    return cluster.client.submit(f"with_sentry.{task}", json.dumps(arguments or {}), **options)


def until_ended(*jobs):
    eventually(lambda: all(job.state() not in ("waiting", "running") for job in jobs))


def raised(event):
    return event["exception"]["values"][-1]


@pytest.mark.parametrize(
    ("task", "options"),
    [("fail_as", "-j 1"), ("fail_as", "--per-process 2"), ("fail_async_as", "-j 2")],
)
def test_each_failure_is_one_event_with_its_own_jobs_scope(cluster, sentry, task, options):
    worker = cluster.start_worker(*options.split(), app="with_sentry:app", env=sentry.env())
    in_pairs = options != "-j 1"
    jobs = {n: submit(cluster, task, {"name": n, "in_pairs": in_pairs}) for n in ("ada", "bob")}
    until_ended(*jobs.values())
    jobs["nobody"] = submit(cluster, task, {"name": "nobody"})
    until_ended(jobs["nobody"])
    worker.stop()

    assert "imports the application for itself" not in worker.log()
    events = sentry.got("event")
    assert sorted(raised(event)["value"] for event in events) == list(jobs)
    assert len({event["contexts"]["trace"]["trace_id"] for event in events}) == 3
    for event in events:
        name = raised(event)["value"]
        own = [] if name == "nobody" else [name]
        assert list(event.get("user", {}).values()) == own
        tags = dict.fromkeys(["everywhere", *own], "yes")
        assert event["tags"] == {"drainq.job_id": str(jobs[name].id), **tags}
        assert [crumb["message"] for crumb in event["breadcrumbs"]["values"]] == own
        assert raised(event)["mechanism"].items() >= {("type", "drainq"), ("handled", False)}
        assert event["transaction"] == f"with_sentry.{task}"


def test_with_tracing_off_unrelated_jobs_share_no_trace(cluster, sentry):
    env = sentry.env(traces_sample_rate=None)
    worker = cluster.start_worker("-j", "1", app="with_sentry:app", env=env)
    until_ended(*(submit(cluster, "fail_as", {"name": name}) for name in ("ada", "bob")))
    worker.stop()
    assert len({event["contexts"]["trace"]["trace_id"] for event in sentry.got("event")}) == 2


@pytest.mark.parametrize("pii", [False, True])
def test_arguments_are_sent_only_as_the_settings_allow(cluster, sentry, pii):
    env = sentry.env(
        **{"data_collection": {"queues": pii}} if NEWEST else {"send_default_pii": pii}
    )
    worker = cluster.start_worker("-j", "1", app="with_sentry:app", env=env)
    arguments = {"name": "ada", "password": "hunter2"}
    until_ended(submit(cluster, "sign_in", arguments))
    worker.stop()

    (event,) = sentry.got("event")
    assert event["extra"]["drainq-job"].get("arguments", {}).get("name") == ("ada" if pii else None)
    assert pii or "hunter2" not in json.dumps([item.payload.json for item in sentry.items])


def test_waiting_and_stopping_are_no_errors_and_a_logged_one_is_not_doubled(cluster, sentry):
    worker = cluster.start_worker("--grace", "0s", app="with_sentry:app", env=sentry.env())
    until_ended(submit(cluster, "snooze_once"), submit(cluster, "log_and_raise", attempts=2))
    for count, task in enumerate(("hang", "hang_async")):
        cancelled = submit(cluster, task, job_timeout="1h")
        worker.until_logged("hanging", 2 * count + 1)
        cancelled.cancel()
        until_ended(cancelled)
        submit(cluster, task)
        worker.until_logged("hanging", 2 * count + 2)
        cluster.client.cancel(queue="with_sentry.hang") if count == 0 else worker.stop()

    assert sorted(raised(event)["value"] for event in sentry.got("event")) == ["1", "2"]
    statuses = sorted(span["status"] for span in sentry.spans("queue.process"))
    assert statuses == sorted(["ok" if NEWEST else "cancelled"] * 4 + [FAILED] * 2 + ["ok"] * 2)


def test_a_timeout_shows_where_the_task_was_although_its_process_exits(cluster, sentry):
    sentry.latency = 0.2
    cluster.start_worker(app="with_sentry:app", env=sentry.env())
    for task in ("hang", "hang_async"):
        submit(cluster, task, job_timeout="200ms")
    eventually(lambda: len(sentry.spans("queue.process")) == 2)

    events = sorted(sentry.got("event"), key=lambda event: event["transaction"])
    for task, event in zip(("hang", "hang_async"), events, strict=True):
        assert raised(event)["type"] == "TimeoutError"
        assert raised(event)["value"] == f"with_sentry.{task} timed out after 0.2 s"
        assert task in [frame["function"] for frame in raised(event)["stacktrace"]["frames"]]
        assert event["fingerprint"] == ["drainq", "timeout", f"with_sentry.{task}"]
    statuses = {span["status"] for span in sentry.spans("queue.process")}
    assert statuses == {"error" if NEWEST else "deadline_exceeded"}


def test_a_process_sends_what_is_left_as_it_ends(cluster, sentry):
    sentry.latency = 0.2
    env = sentry.env(traces_sample_rate=None)
    worker = cluster.start_worker("-j", "1", app="with_sentry:app", env=env)
    submit(cluster, "tell", {"count": 4}).result()
    assert worker.stop() == 0
    assert [event["message"] for event in sentry.got("event")] == list("0123")


def test_a_failure_is_sent_before_the_next_job_can_crash_the_process(cluster, sentry):
    sentry.latency = 0.2  # The failure's event waits behind the message.
    told = submit(cluster, "tell", {"count": 1})
    failed = submit(cluster, "fail_as", {"name": "ada"}, after=told)
    crash = submit(cluster, "crash", after=failed, when="failed")
    cluster.start_worker("-j", "1", app="with_sentry:app", env=sentry.env(traces_sample_rate=None))
    until_ended(crash)
    assert raised(sentry.got("event")[-1])["value"] == "ada"


SENDER = """
import asyncio, sys, psycopg, sentry_sdk
from with_sentry import fail_as

with getattr(sentry_sdk, "start_transaction", sentry_sdk.start_span)(name="web"):
    fail_as.options(attempts=2, headers={"baggage": "mine=1"}).submit("one")
    asyncio.run(fail_as.amap(["many", "more"]))
    with psycopg.connect(sys.argv[1]) as connection:
        fail_as.options(connection=connection).submit("staged")
"""


def test_a_trace_goes_on_from_the_submit_to_the_job(cluster, sentry):
    env, url = sentry.env(), cluster.start_outbox()
    worker = cluster.start_worker("-j", "1", app="with_sentry:app", env=env)
    cluster.run(sys.executable, "-c", SENDER, url, env=env)
    eventually(lambda: len(sentry.got("event")) == 5)
    worker.stop()

    sent, roots, processed = map(
        sentry.spans, ("queue.publish", "queue.task.drainq", "queue.process")
    )
    assert (len(sent), len(roots), len(processed)) == (3, 5, 5)
    traces = [*sent, *processed, *(event["contexts"]["trace"] for event in sentry.got("event"))]
    assert len({each["trace_id"] for each in traces}) == 1
    assert {span["parent_span_id"] for span in roots} == {span["span_id"] for span in sent}
    for span in sent + processed:
        assert span["messaging.system"] == "drainq"
        assert span["messaging.destination.name"] == "with_sentry.fail_as"
    assert [span["messaging.message.id"] for span in sent if "messaging.message.id" in span] == [
        "1"
    ]
    first = [span for span in processed if span["messaging.message.id"] == "1"]
    assert [span["messaging.message.retry.count"] for span in first] == [0, 1]
    assert first[0]["status"] == FAILED
    assert first[0]["messaging.message.body.size"] == len(cluster.client.show(1).payload)
    assert 0 <= first[0]["messaging.message.receive.latency"] < 60_000
    assert cluster.client.show(1).options.headers["baggage"].startswith("mine=1,sentry-")


def test_each_attempt_of_a_scheduled_job_is_one_check_in(cluster, sentry):
    worker = cluster.start_worker("-j", "1", app="with_sentry:app", env=sentry.env())
    eventually(lambda: len(list(cluster.client.schedules())) == 2)
    for name in ("leap", "unwatched"):
        cluster.client.run_schedule(f"with_sentry.{name}")
    submit(cluster, "leap")
    until_ended(*map(cluster.client.job, (1, 2, 3)))
    worker.stop()

    attempts = {}
    for check_in in sentry.got("check_in"):
        attempts.setdefault(check_in["check_in_id"], []).append(check_in["status"])
        assert check_in["monitor_slug"] == "with_sentry-leap"
        assert check_in["monitor_config"] == {
            "schedule": {"type": "crontab", "value": "0 0 29 2 *"},
            "timezone": "Europe/Berlin",
            "max_runtime": 2,
        }
    assert list(attempts.values()) == [["in_progress", "error"], ["in_progress"] * 2 + ["ok"]]


def test_monitors_are_in_the_terms_that_sentry_reads():
    def config(**timing):
        return monitor_config(drainq.schedule("a", "a", **timing))

    for cron, value in {
        "@midnight": "@daily",
        "0 9 ? jul friL": "0 9 * jul 5L",
        "0 9 L * *": "0 9 L * *",
        "CRON_TZ=Asia/Tokyo 0 9 * * *": "0 9 * * *",
    }.items():
        assert config(cron=cron)["schedule"] == {"type": "crontab", "value": value}
    assert config(cron="TZ=asia/tokyo @daily")["timezone"] == "Asia/Tokyo"
    for every, (value, unit) in {
        "90s": (2, "minute"),
        "90m": (90, "minute"),
        "2d": (2, "day"),
    }.items():
        for timing in ({"every": every}, {"cron": f"@every {every}"}):
            assert config(**timing)["schedule"] == {
                "type": "interval",
                "value": value,
                "unit": unit,
            }
    assert config(every="1h", delay="5m")["checkin_margin"] == 6
    assert config(every="59s") is None
    slugs = {monitor_slug(f"{first}.{'x' * 60}.{last}") for first in "ab" for last in "ab"}
    assert [len(slug) for slug in slugs] == [50] * 4


def test_the_manuals_recipe(cluster, sentry):
    write_recipes("python-tracing.md", cluster.folder)
    cluster.start_worker("-j", "1", app="reports:app", env=sentry.env())
    eventually(lambda: list(cluster.client.schedules()))
    cluster.client.run_schedule("reports.nightly")
    eventually(lambda: len(sentry.got("check_in")) == 2)
    assert sentry.got("check_in")[0]["monitor_slug"] == "reports-nightly"
    assert sentry.got("event")[0]["tags"]["report"] == "sales"


@pytest.mark.newest  # django.tasks came with Django 6.0.
def test_a_failure_in_django_tasks_is_one_event_too(cluster, sentry):
    (cluster.folder / "watched.py").write_text(
        "from site_of_tests.settings import *\nimport with_sentry\n"
    )
    env = {**sentry.env(), "DJANGO_SETTINGS_MODULE": "watched"}
    worker = cluster.start_worker(app="drainq.django:app", env=env)
    jobs = [
        cluster.client.submit(
            f"site_of_tests.background.{task}",
            '{"args":[],"kwargs":{}}',
            attempts=1,
            job_timeout=timeout,
        )
        for task, timeout in {"fail": None, "fail_async": None, "hang": "300ms"}.items()
    ]
    until_ended(*jobs)
    worker.stop()
    errors = [raised(event) for event in sentry.got("event")]
    assert sorted(error["type"] for error in errors) == ["TimeoutError", "ValueError", "ValueError"]
    assert {error["mechanism"]["type"] for error in errors} == {"drainq"}
