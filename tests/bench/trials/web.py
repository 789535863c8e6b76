"""What an open dashboard, thousands of queues and thousands of long polls cost the producer."""

import json
import select
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

from bench.process import PATIENCE_SECONDS, require
from bench.producer import QUEUE, Producer
from bench.rig import Figures, Rig

# What producer/http/static/app.js asks for, and how often.
DASHBOARD_REQUEST = "/v1/status?details=true"
DASHBOARD_PAUSE_SECONDS = 1


def _connections(rig: Rig, producer: Producer, count: int) -> list[HTTPConnection]:
    return [
        rig.cleanup.enter_context(
            closing(HTTPConnection("127.0.0.1", producer.http_port, timeout=PATIENCE_SECONDS))
        )
        for _ in range(count)
    ]


def dashboard(rig: Rig) -> Figures:
    """Makes the page's requests without a browser, which would take its CPU from the producer."""
    jobs = rig.input(rig.sizes.jobs)
    producer = Producer(rig, http=True)
    producer.consume()
    closed = threading.Event()

    def watch() -> None:
        while not closed.is_set():
            status = json.loads(producer.get(DASHBOARD_REQUEST))
            require(status["store"] == "ok", "the dashboard saw a failure")
            closed.wait(DASHBOARD_PAUSE_SECONDS)

    with ThreadPoolExecutor() as threads:
        watching = threads.submit(watch)
        try:
            figures = producer.echo(jobs)
        finally:
            closed.set()
        watching.result()
    return figures


def many_queues(rig: Rig) -> Figures:
    """Health while the queues are made, and then while everything that lists them is asked."""
    producer = Producer(rig, http=True)
    connections = _connections(rig, producer, rig.sizes.connections)

    def make_and_list() -> Figures:
        for first in range(0, rig.sizes.queues, len(connections)):
            for number, connection in enumerate(connections, first):
                connection.request("POST", f"/v1/queues/queue-{number}/jobs", b"job")
            for connection in connections:
                response = connection.getresponse()
                require(response.status == 201, f"a submission got {response.read()!r}")
                response.read()
        producer.get("/metrics")
        producer.get(DASHBOARD_REQUEST)
        require(len(producer.status()["queues"]) == rig.sizes.queues, "some queues are missing")
        return {}

    return producer.watched(make_and_list)


def long_polls(rig: Rig) -> Figures:
    """Each waits for a job of its own, and must get its output once a consumer comes."""
    jobs = rig.input(rig.sizes.long_polls)
    producer = Producer(rig, http=True)
    producer.ask("submit", QUEUE, "--lines", jobs.path)
    before = producer.process.resident_mib()

    connections = _connections(rig, producer, jobs.count)
    answered = select.poll()
    for job, connection in enumerate(connections, 1):
        connection.request("GET", f"/v1/jobs/{job}?wait=2m")
        answered.register(connection.sock, select.POLLIN)
    producer.process.until_quiet()
    extra = producer.process.resident_mib() - before
    require(not answered.poll(0), "some long polls were not kept waiting")

    producer.consume()
    outputs = [json.load(each.getresponse()).get("output", "").encode() for each in connections]
    require(outputs == jobs.payloads(), "the outputs differ from the payloads")
    return {"extra_mib": extra}
