"""A producer with millions of jobs waiting: its memory, its restart and its speed."""

import itertools
import json
import shlex
import time
from pathlib import Path

from bench.process import require
from bench.producer import QUEUE, Producer
from bench.rig import Figures, Rig
from bench.trials.slots import handler_times, timed_consumer
from bench.workload import SMALL_BYTES

BACKLOG = "backlog"


def restart(rig: Rig) -> Figures:
    """Fills a queue, kills the producer, starts it again and empties the queue."""
    jobs = rig.input(rig.sizes.jobs)
    producer = Producer(rig)
    producer.ask("submit", QUEUE, "--lines", jobs.path, "--batch", BACKLOG)
    require(producer.count("waiting") == jobs.count, "not every job is waiting")
    peak = producer.process.peak_mib()
    producer.process.kill()

    consumer = rig.start(timed_consumer(rig, producer, slots=1))
    # By now it is retrying, like one that has lived through the restart.
    time.sleep(0.3)
    producer.start()
    consumer.until("running a job", lambda: producer.count("succeeded") > 0)
    first_start, _ = min(handler_times(consumer))

    producer.consume()
    outputs = producer.ask("results", BACKLOG, "--wait")
    require(outputs == jobs.echoed(), "the outputs differ from the payloads")
    return {
        "first_dispatch": first_start - producer.process.started,
        "producer_mib": max(peak, producer.process.peak_mib()),
    }


def _fill(rig: Rig, data: Path) -> float:
    """Submits the whole backlog as one batch. Returns the producer's peak memory."""
    jobs = rig.input(rig.sizes.jobs)
    copies = [jobs.path] * (rig.sizes.backlog // jobs.count)
    with rig.trial():
        producer = Producer(rig, store=["--data", data])
        submit = producer.client("submit", BACKLOG, "--batch", BACKLOG)
        rig.start(
            ["sh", "-c", f'cat "$@" | {shlex.join(map(str, submit))}', "sh", *copies]
        ).finish()
        require(producer.count("waiting", BACKLOG) == rig.sizes.backlog, "not every job is waiting")
        peak = producer.process.peak_mib()
        producer.process.stop()
        return peak


def _top_up(rig: Rig, producer: Producer) -> None:
    """Replaces what earlier runs took from the backlog."""
    while producer.count("waiting", BACKLOG) < rig.sizes.backlog:
        producer.ask("submit", BACKLOG, "--lines", rig.input(rig.sizes.jobs // 4).path)


def _check_backlog(rig: Rig, producer: Producer) -> None:
    """The outputs so far are the payloads in order, with gaps where jobs were handed back."""
    jobs = rig.input(rig.sizes.jobs)
    (batch,) = json.loads(producer.ask("status", "--batch", BACKLOG, "--json"))["batches"]
    outputs = producer.ask("results", BACKLOG)
    require(0 < len(outputs) == batch["succeeded"] * SMALL_BYTES, "some outputs are missing")
    unseen = itertools.chain.from_iterable([jobs.payloads()] * (rig.sizes.backlog // jobs.count))
    starts = range(0, len(outputs), SMALL_BYTES)
    require(
        all(outputs[start : start + SMALL_BYTES] in unseen for start in starts),
        "the outputs differ from the payloads",
    )


def _rate_through_backlog(rig: Rig, producer: Producer) -> float:
    """Adds jobs at the backlog's tail while consumers finish at least as many at its head."""
    jobs = rig.input(rig.sizes.jobs)
    producer.ask("pause", BACKLOG)
    consumers = producer.consume(queue=BACKLOG)
    before = producer.count("succeeded", BACKLOG)

    started = time.monotonic()
    producer.ask("resume", BACKLOG)
    producer.ask("submit", BACKLOG, "--lines", jobs.path)
    goal = before + jobs.count
    consumers[0].until("finishing its jobs", lambda: producer.count("succeeded", BACKLOG) >= goal)
    finished = producer.count("succeeded", BACKLOG) - before
    seconds = time.monotonic() - started
    producer.ask("pause", BACKLOG)
    for consumer in consumers:
        consumer.stop()

    _check_backlog(rig, producer)
    return (jobs.count + finished) / 2 / seconds


def deep(rig: Rig) -> Figures:
    """The backlog is filled once, and kept from run to run."""
    data = rig.root / BACKLOG
    filling_peak = rig.once(BACKLOG, lambda: _fill(rig, data))
    producer = Producer(rig, store=["--data", data])
    _top_up(rig, producer)

    consumers = producer.consume()
    beside = producer.echo(rig.input(rig.sizes.jobs))["rate"]
    for consumer in consumers:
        consumer.stop()
    through = _rate_through_backlog(rig, producer)

    peak = max(filling_peak, producer.process.peak_mib())
    producer.process.stop()
    return {"beside": beside, "through": through, "producer_mib": peak}
