"""What thousands of queues cost: those with work, and those that cannot move."""

import json
import statistics
import time
from contextlib import closing
from http.client import HTTPConnection

from bench.process import PATIENCE_SECONDS, Command, require
from bench.producer import QUEUE, Producer
from bench.rig import DRIVERS, PYTHON, Figures, Rig
from bench.servers import start_postgres
from bench.trials.options import DISTANCE_MS

JOBS_EACH = 3
CONSUMERS = 4
JOBS_BEHIND_BREAKER = 48  # Eighteen open it, and the others last as probes for two minutes.


def _names(count: int) -> list[str]:
    return [f"queue-{number}" for number in range(count)]


def _connect(rig: Rig, producer: Producer) -> HTTPConnection:
    connection = HTTPConnection("127.0.0.1", producer.http_port, timeout=PATIENCE_SECONDS)
    return rig.cleanup.enter_context(closing(connection))


def _answer(connection: HTTPConnection) -> bytes:
    response = connection.getresponse()
    answer = response.read()
    require(response.status in (200, 201), f"a request got {answer!r}")
    return answer


def _post(rig: Rig, producer: Producer, queues: list[str], action: str, body: str = "") -> None:
    with rig.trial():
        connections = [_connect(rig, producer) for _ in range(rig.sizes.connections)]
        for first in range(0, len(queues), len(connections)):
            sent = list(zip(connections, queues[first:], strict=False))
            for connection, queue in sent:
                connection.request("POST", f"/v1/queues/{queue}/{action}", body)
            for connection, _ in sent:
                _answer(connection)


def _distant(rig: Rig) -> Command:
    return ["--store", start_postgres(rig, away_ms=DISTANCE_MS)]


def _spread(rig: Rig, count: int, store: Command | None = None) -> Figures:
    """Nothing asks for the status while it is timed, since that lists every queue."""
    producer = Producer(rig, store=store, http=True)
    queues, jobs = _names(count), JOBS_EACH * count
    _post(rig, producer, queues * JOBS_EACH, "jobs", "x")
    producer.process.until_quiet()
    before = producer.process.cpu_seconds()
    began = time.monotonic()
    program = rig.programs / "drainq-consumer"
    for _ in range(CONSUMERS):
        rig.start([program, ",".join(queues), "--connect", producer.address, "--echo"])
    producer.get(f"/v1/jobs/{jobs}?wait=2m")
    seconds = producer.process.until_quiet() - began
    used = producer.process.cpu_seconds() - before
    done = sum(queue["succeeded"] for queue in producer.status()["queues"])
    require(done == jobs, f"{done} of {jobs} jobs succeeded")
    return {"cpu": 1e6 * used / jobs, "time": 1e6 * seconds / jobs}


def many(rig: Rig) -> Figures:
    return _spread(rig, rig.sizes.busy_queues)


def fewer(rig: Rig) -> Figures:
    return _spread(rig, rig.sizes.busy_queues // 10)


def many_distant(rig: Rig) -> Figures:
    return _spread(rig, rig.sizes.busy_queues, _distant(rig))


def fewer_distant(rig: Rig) -> Figures:
    return _spread(rig, rig.sizes.busy_queues // 10, _distant(rig))


def _beside(
    rig: Rig,
    cause: str | None,
    setting: str = "",
    payload: str = "x",
    options: str = "",
    jobs: int = 2,
    store: Command | None = None,
) -> Figures:
    """Single jobs, one after another, once every other queue is `blocked_by` the cause."""
    producer = Producer(rig, store=store, http=True)
    queues = _names(rig.sizes.busy_queues if cause else 0)
    if setting:
        _post(rig, producer, queues, setting)
    _post(rig, producer, queues, f"batches?{options}", f'{{"payload":"{payload}"}}\n' * jobs)
    slots = str(rig.sizes.busy_queues + 1)
    handler: Command = [
        *("-j", slots, "--persistent", "--per-process", slots, "--log-level", "warn"),
        *("--", PYTHON, DRIVERS / "obstructing_handler.py"),
    ]
    producer.consume(1, handler, ",".join([QUEUE, *(queues if cause != "no_consumer" else [])]))

    def blocked() -> bool:
        listed = producer.status()["queues"]
        return sum(queue["blocked_by"] == cause for queue in listed) >= len(queues)

    producer.process.until("blocking the other queues", blocked)
    # An open breaker never rests: it sends probes.
    if cause != "breaker":
        producer.process.until_quiet()
    before = producer.process.cpu_seconds()
    time.sleep(rig.sizes.seconds)
    idle = producer.process.cpu_seconds() - before

    connection, times = _connect(rig, producer), []
    before = producer.process.cpu_seconds()
    for _ in range(rig.sizes.round_trips // 3):
        began = time.monotonic()
        connection.request("POST", f"/v1/queues/{QUEUE}/jobs", "job")
        job = json.loads(_answer(connection))["id"]
        connection.request("GET", f"/v1/jobs/{job}?wait=1m")
        require(json.loads(_answer(connection)).get("output") == "job", "a job's output is wrong")
        times.append(time.monotonic() - began)
    return {
        "cpu": 1e6 * (producer.process.cpu_seconds() - before) / len(times),
        "p50": 1000 * statistics.median(times),
        "idle": 100 * idle / rig.sizes.seconds,
    }


def alone(rig: Rig) -> Figures:
    return _beside(rig, None)


def paused(rig: Rig) -> Figures:
    return _beside(rig, "paused", "pause")


def unserved(rig: Rig) -> Figures:
    return _beside(rig, "no_consumer")


def at_concurrency(rig: Rig) -> Figures:
    return _beside(rig, "concurrency", "limit?concurrency=1", "hang")


def at_rate(rig: Rig) -> Figures:
    return _beside(rig, "rate", "limit?rate=1/h")


def snoozed(rig: Rig) -> Figures:
    return _beside(rig, "snooze", payload="snooze")


def at_tenant_concurrency(rig: Rig) -> Figures:
    return _beside(rig, "tenant", "limit?each_tenant=true&concurrency=1", "hang", "tenant=t")


def at_tenant_rate(rig: Rig) -> Figures:
    return _beside(rig, "tenant", "limit?each_tenant=true&rate=1/h", options="tenant=t")


def behind_breakers(rig: Rig) -> Figures:
    """Only first attempts open a breaker, so no retry may go ahead of them."""
    return _beside(rig, "breaker", "limit?breaker=on", "fail", "attempts=1", JOBS_BEHIND_BREAKER)


def alone_distant(rig: Rig) -> Figures:
    return _beside(rig, None, store=_distant(rig))


def at_tenant_concurrency_distant(rig: Rig) -> Figures:
    setting = "limit?each_tenant=true&concurrency=1"
    return _beside(rig, "tenant", setting, "hang", "tenant=t", store=_distant(rig))
