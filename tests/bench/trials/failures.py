"""A store in which millions of jobs have failed: grouping them, and searching them."""

import json
import shlex
import time
from pathlib import Path

from bench.process import require
from bench.producer import QUEUE, Producer
from bench.rig import Figures, Rig
from bench.trials.latency import percentiles

FAILED = "failed"


def _fill(rig: Rig, data: Path) -> None:
    jobs = rig.input(rig.sizes.jobs)
    with rig.trial():
        producer = Producer(rig, store=["--data", data])
        driver = rig.programs / "drainq-bench-failing-consumer"
        consumers = producer.attach([driver, producer.address, FAILED], 2)
        for _ in range(rig.sizes.backlog // jobs.count):
            producer.ask("submit", FAILED, "--lines", jobs.path)
        consumers[0].until("failing", lambda: producer.count("failed", FAILED) == rig.sizes.backlog)
        producer.process.stop()


def _timed(producer: Producer, verb: str, *arguments: str) -> tuple[float, list[dict[str, int]]]:
    started = time.monotonic()
    output = producer.ask(verb, *arguments, "--json")
    return time.monotonic() - started, [json.loads(line) for line in output.splitlines()]


def stored(rig: Rig) -> Figures:
    """The store is filled once, and each run's producer starts on it with nothing in memory."""
    data = rig.root / FAILED
    rig.once(FAILED, lambda: _fill(rig, data))
    producer = Producer(rig, store=["--data", data])
    total = rig.sizes.backlog

    grouping, groups = _timed(producer, "failures")
    counts = [group["count"] for group in groups]
    require(counts == [total * share // 10 for share in (6, 3, 1)], f"the groups have {counts}")

    jobs = rig.input(rig.sizes.jobs)
    by_payload = ["--queue", FAILED, "--payload=" + jobs.payloads()[-1].decode()]
    payload_seconds, found = _timed(producer, "list", *by_payload)
    ids = [job["id"] for job in found]
    require(ids == list(range(jobs.count, total + 1, jobs.count)), f"the search found {ids}")
    error_seconds, found = _timed(producer, "list", "--error", f"no user {total}")
    require([job["id"] for job in found] == [total], "the search by error went wrong")

    producer.consume()
    commands = [producer.client("failures"), producer.client("list", *by_payload)]
    loops = [
        rig.start(["sh", "-c", f"while {shlex.join(map(str, command))}; do :; done"])
        for command in commands
    ]
    trips = rig.input(rig.sizes.round_trips // 10)
    driver = rig.programs / "drainq-bench-client"
    run = rig.start([driver, "round-trip", producer.address, QUEUE, trips.path])
    meanwhile = percentiles(run.finish().output(), trips)
    for loop in loops:
        loop.close()
    peak = producer.process.peak_mib()
    producer.process.stop()
    return {
        "grouping": grouping,
        "by_payload": total / payload_seconds,
        "by_error": total / error_seconds,
        "p99": meanwhile["p99"],
        "producer_mib": peak,
    }
