"""Jobs sent one at a time through the client library, and a system with nothing to do."""

import statistics
import time

from bench.process import require
from bench.producer import QUEUE, Producer
from bench.rig import Figures, Rig
from bench.workload import Input


def percentiles(seconds: bytes, jobs: Input) -> Figures:
    """Of a driver's time for each job. The first tenth only warms the system up."""
    times = [float(line) * 1000 for line in seconds.splitlines()]
    require(len(times) == jobs.count, "the driver did not time every job")
    cuts = statistics.quantiles(times[jobs.count // 10 :], n=100, method="inclusive")
    return {"p50": cuts[49], "p99": cuts[98]}


def _round_trips(rig: Rig, producer: Producer, jobs: Input) -> Figures:
    producer.consume()
    driver = rig.programs / "drainq-bench-client"
    run = rig.start([driver, "round-trip", producer.address, QUEUE, jobs.path])
    return percentiles(run.finish().output(), jobs)


def round_trip(rig: Rig) -> Figures:
    return _round_trips(rig, Producer(rig), rig.input(rig.sizes.round_trips))


def slow_sync_round_trip(rig: Rig) -> Figures:
    producer = Producer(rig, environment=rig.slow_sync())
    figures = _round_trips(rig, producer, rig.input(rig.sizes.round_trips // 20))
    require(figures["p50"] >= 10, "a job and its result were not each synced, for 5 ms")
    return figures


def idle(rig: Rig) -> Figures:
    """The CPU time of a producer and two consumers together, after a batch has finished."""
    producer = Producer(rig)
    processes = [producer.process, *producer.consume()]
    producer.echo(rig.input(rig.sizes.round_trips))
    before = sum(process.cpu_seconds() for process in processes)
    time.sleep(rig.sizes.seconds)
    used = sum(process.cpu_seconds() for process in processes) - before
    require(len(producer.status()["consumers"]) == 2, "a consumer left while idle")
    return {"cpu": 100 * used / rig.sizes.seconds}
