import json
import re
import sys
from pathlib import Path

import pytest
from cluster import eventually
from opentelemetry import baggage, context, propagate, trace
from opentelemetry.instrumentation.utils import suppress_instrumentation
from opentelemetry.propagators.composite import CompositePropagator
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from recipes import write_recipes

import drainq
from drainq._options import headers_of, to_wire
from drainq._trace_headers import add_headers
from drainq.opentelemetry import DrainqInstrumentor

APP = "with_opentelemetry"
GIVEN = f"00-{'a' * 32}-{'b' * 16}-01"


@pytest.fixture
def sent(cluster):
    """Instruments this process, and gives its finished spans."""
    cluster.start_producer()
    exporter, provider = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    DrainqInstrumentor().instrument(tracer_provider=provider)
    token = context.attach(baggage.set_baggage("customer", "acme, inc."))
    yield lambda: [json.loads(span.to_json()) for span in exporter.get_finished_spans()]
    context.detach(token)
    DrainqInstrumentor().uninstrument()


def exported(cluster, worker):
    worker.stop()
    return [json.loads(line) for line in (cluster.folder / "spans").read_text().splitlines()]


def of_kind(kind, spans):
    return [span for span in spans if span["kind"] == f"SpanKind.{kind}"]


def test_each_run_is_a_child_of_its_send_and_links_to_it(cluster, sent):
    import psycopg

    client, queue = cluster.client, f"{APP}.read_baggage"
    worker = cluster.start_worker("-j", "2", app=f"{APP}:app")
    url = cluster.start_outbox()
    client.submit(queue, "{}")
    client.submit(f"{queue}_async", "{}")
    batch = client.submit_batch(queue, ["{}"] * 3)
    with psycopg.connect(url) as connection:
        client.submit(queue, "{}", connection=connection)
    eventually(lambda: len(list(client.jobs())) == 6)
    for id in range(1, 7):
        assert json.loads(client.job(id).result()) == {"customer": "acme, inc."}

    spans, sends = exported(cluster, worker), sent()
    assert of_kind("PRODUCER", sends) == sends
    runs = {int(s["attributes"]["messaging.message.id"]): s for s in of_kind("CONSUMER", spans)}
    for id, send in enumerate((sends[n] for n in (0, 1, 2, 2, 2, 3)), 1):
        run, (trace_id, span_id, _) = runs.pop(id), send["context"].values()
        assert (run["context"]["trace_id"], run["parent_id"]) == (trace_id, span_id)
        assert [link["context"] for link in run["links"]] == [send["context"]]
        assert run["context"]["span_id"] in [s["parent_id"] for s in of_kind("INTERNAL", spans)]
        job = client.show(id)
        assert job.options.traceparent.startswith(f"00-{trace_id[2:]}-{span_id[2:]}-")
        for operation, span in {"send": send, "process": run}.items():
            assert span["name"] == f"{operation} {job.queue}"
            assert span["attributes"].items() >= {
                ("messaging.system", "drainq"),
                ("messaging.operation.name", operation),
                ("messaging.operation.type", operation),
                ("messaging.destination.name", job.queue),
            }
    assert not runs
    assert [s["attributes"].get("messaging.message.id") for s in sends] == ["1", "2", None, None]
    assert sends[2]["attributes"]["messaging.drainq.batch"] == batch.name


def test_a_given_traceparent_stays_the_jobs(cluster, sent):
    worker = cluster.start_worker("-j", "1", app=f"{APP}:app")
    job = cluster.client.submit(f"{APP}.read_baggage", "{}", traceparent=GIVEN)
    cluster.drainq("submit", f"{APP}.read_baggage", "{}", "--traceparent", GIVEN, "--wait")
    assert b"acme" in job.result()
    assert job.show().options.traceparent == GIVEN
    (send,) = of_kind("CLIENT", sent())
    assert send["links"][0]["context"]["span_id"] == "0x" + "b" * 16
    runs = of_kind("CONSUMER", exported(cluster, worker))
    assert [run["parent_id"] for run in runs] == ["0x" + "b" * 16] * 2


def test_only_failures_and_timeouts_are_errors(cluster, sent):
    worker = cluster.start_worker("-j", "4", "--grace", "0s", app=f"{APP}:app")
    jobs = {
        how: cluster.client.submit(
            f"{APP}.end", json.dumps({"how": how}), attempts=1, job_timeout=t
        )
        for how, t in {"failed": 600, "snoozed": 600, "stopped": 600, "timed_out": 0.2}.items()
    }
    worker.until_logged(" begins", 4)
    eventually(lambda: jobs["timed_out"].state() == "failed")
    assert {
        run["attributes"]["messaging.drainq.outcome"]: (
            run["status"]["status_code"],
            run["attributes"].get("error.type"),
            [event["name"] for event in run["events"]],
        )
        for run in exported(cluster, worker)
    } == {
        "failed": ("ERROR", "KeyError", ["exception"]),
        "timed_out": ("ERROR", "timeout", ["exception"]),
        "snoozed": ("UNSET", None, []),
        "stopped": ("UNSET", None, []),
    }

    with pytest.raises(drainq.NotFound):
        cluster.client.submit("q", "", after=999)
    assert sent()[-1]["attributes"]["error.type"] == "drainq.NotFound"


def test_forked_processes_export_spans_with_distinct_ids(cluster):
    cluster.start_producer()
    worker = cluster.start_worker("-j", "2", app=f"{APP}:app", env={"SEEDED": "1"})
    list(cluster.client.submit_batch(f"{APP}.meet", ["{}"] * 2).results())
    first, second = (span["context"] for span in exported(cluster, worker))
    assert "imports the application for itself" not in worker.log()
    assert first["trace_id"] != second["trace_id"]
    assert first["span_id"] != second["span_id"]


def test_spans_are_exported_although_an_exit_handler_uses_up_the_time_to_end(cluster):
    cluster.start_producer()
    worker = cluster.start_worker("-j", "1", app=f"{APP}:app")
    cluster.client.submit(f"{APP}.hang_at_exit", "{}").result()
    assert [span["name"] for span in exported(cluster, worker)] == [f"process {APP}.hang_at_exit"]


def test_no_baggage_makes_a_submit_fail(cluster, sent):
    def headers(items, **options):
        carried = context.get_current()
        for key, value in items.items():
            carried = baggage.set_baggage(key, value, carried)
        token = context.attach(carried)
        job = cluster.client.submit("q", "", **options).show()
        context.detach(token)
        assert job.options.traceparent
        return job.options.headers

    much = {f"key{n}": "x" * 1000 for n in range(20)}
    assert headers(much)["baggage"].count("x" * 1000) == 7
    assert "small=1" in headers({"large": "x" * 9000, "small": "1"})["baggage"]
    assert "traceparent" in headers({"lone": "\ud800"})
    own = {"own": "x" * 8189}
    assert headers(much, headers=own) == own


def test_tracers_share_the_baggage_and_leave_each_other_room():
    options = to_wire({"headers": {"baggage": "mine=1"}})
    add_headers(options, {"baggage": ",".join(["mine=2", *(f"k{n}=1" for n in range(2000))])})
    add_headers(options, {"sentry-trace": "x" * 51, "baggage": "sentry-a=1", "nul": "\0"})
    headers = headers_of(options)
    assert list(headers) == ["baggage", "sentry-trace"]
    assert headers["baggage"].startswith("mine=1,k0=1,")


def test_the_global_propagator_decides_the_headers(cluster, sent):
    cluster.callback(propagate.set_global_textmap, propagate.get_global_textmap())
    propagate.set_global_textmap(CompositePropagator([]))
    options = cluster.client.submit("q", "").show().options
    assert options.traceparent and not options.headers


def test_it_can_be_suppressed_and_switched_off(cluster, sent):
    with suppress_instrumentation():
        cluster.client.submit("q", "")
    DrainqInstrumentor().uninstrument()
    assert not cluster.client.submit("q", "").show().options.headers
    assert not sent() and not trace.get_current_span().is_recording()
    DrainqInstrumentor().instrument()


def test_the_manuals_recipe(cluster):
    write_recipes("python-tracing.md", cluster.folder)
    cluster.start_producer()
    worker = cluster.start_worker("-j", "1", app="traced:app")
    script = "from traced import add; add.submit(1, 2).result()"
    assert '"name": "send traced.add"' in cluster.run(sys.executable, "-c", script)
    worker.stop()
    assert '"name": "process traced.add"' in worker.log()


@pytest.mark.parametrize("options", [[], ["--no-fork"]])
def test_the_launcher_instruments_a_worker_whose_code_does_not(cluster, options):
    write_recipes("python-tracing.md", cluster.folder)
    file = cluster.folder / "traced.py"
    file.write_text(re.sub(".*DrainqInstrumentor.*", "", file.read_text()))
    cluster.start_producer()
    launcher = Path(sys.executable).with_name("opentelemetry-instrument")
    command = (sys.executable, "-m", "drainq", "worker", "traced:app", "-j", "1", *options)
    worker = cluster.start(launcher, *command)
    cluster.client.submit("traced.add", '{"a":1,"b":2}', traceparent=GIVEN).result()
    worker.stop()
    assert re.findall(r'"name": "(process .*)"', worker.log()) == ["process traced.add"]
    assert "a" * 32 in worker.log()
