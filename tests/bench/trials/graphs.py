"""Whether very wide and very deep graphs of jobs take linear time and flat memory."""

import json
import time
from contextlib import closing
from http.client import HTTPConnection

from bench.process import require
from bench.producer import QUEUE, Producer
from bench.rig import Figures, Rig


def _fan(rig: Rig, count: int) -> Figures:
    """One job, `count` that wait for it, and one that reads all their results."""
    producer = Producer(rig, http=True)
    producer.ask("submit", "root", "x")
    jobs = rig.input(count).path
    producer.ask("submit", QUEUE, "--batch", "wide", "--after-job", "1", "--lines", jobs)
    producer.ask(
        "submit", "last", "--batch", "last", "--after-batch", "wide", "--with-results", "x"
    )
    producer.consume()
    (reader,) = producer.consume(1, ["--", "sh", "-c", 'wc -l <"$DRAINQ_RESULTS"'], "last")

    def work() -> Figures:
        began = time.monotonic()
        producer.consume(1, queue="root")
        lines = int(producer.ask("results", "last", "--wait"))
        require(lines == count, f"the last job got {lines} results")
        return {"time": 1e6 * (time.monotonic() - began) / count}

    figures = producer.watched(work)
    return {**figures, "producer_mib": producer.process.peak_mib(), "reader_mib": reader.peak_mib()}


def fan(rig: Rig) -> Figures:
    return _fan(rig, rig.sizes.jobs)


def fan_quarter(rig: Rig) -> Figures:
    return _fan(rig, rig.sizes.jobs // 4)


def _chain(rig: Rig, count: int) -> Figures:
    """A chain is stored, cancelled by way of its first job, revived by a retry of that, and run."""
    producer = Producer(rig, http=True)
    producer.ask("submit", QUEUE, "x")
    with closing(HTTPConnection(producer.url.removeprefix("http://"))) as connection:
        for last in range(1, count):
            connection.request("POST", f"/v1/queues/{QUEUE}/jobs?after_jobs={last}", "x")
            receipt = json.load(connection.getresponse())

    def work() -> Figures:
        began = time.monotonic()
        producer.ask("cancel", "--job", "1")
        producer.process.until("cancelling", lambda: producer.count("cancelled") == count)
        producer.ask("retry", "--job", "1", "--state", "cancelled")
        producer.process.until("reviving", lambda: producer.count("waiting") == count)
        producer.consume(1)
        producer.ask("results", receipt["batch"], "--wait")
        return {"time": 1e6 * (time.monotonic() - began) / count}

    figures = producer.watched(work)
    require(producer.count("succeeded") == count, "the chain's last job ran before the others")
    return {**figures, "producer_mib": producer.process.peak_mib()}


def chain(rig: Rig) -> Figures:
    return _chain(rig, rig.sizes.long_chain)


def chain_quarter(rig: Rig) -> Figures:
    return _chain(rig, rig.sizes.long_chain // 4)
