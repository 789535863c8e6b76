"""How much of their time consumers' slots spend in handlers, by the handlers' own clocks."""

from bench.process import Command, Process, require
from bench.producer import QUEUE, Producer
from bench.rig import Figures, Rig

CONSUMERS = 4
SLOTS = 16


def timed_consumer(rig: Rig, producer: Producer, slots: int) -> Command:
    """A consumer whose handler sleeps for 10 ms and returns the payload."""
    return [rig.programs / "drainq-bench-consumer", producer.address, QUEUE, slots]


def handler_times(consumer: Process) -> list[tuple[float, float]]:
    """Stops a timed consumer. Gives each run's start and end on time.monotonic's clock."""
    lines = consumer.stop().output().splitlines()
    return [(float(start), float(end)) for start, end in map(bytes.split, lines)]


def share(rig: Rig) -> Figures:
    """The handlers' time, out of all slots' time from the first start to the last end."""
    jobs = rig.input(rig.sizes.sleeps)
    producer = Producer(rig)
    consumers = producer.attach(timed_consumer(rig, producer, SLOTS), CONSUMERS)
    producer.echo(jobs)
    runs = [run for consumer in consumers for run in handler_times(consumer)]
    require(len(runs) == jobs.count, f"{jobs.count} jobs ran {len(runs)} times")
    span = max(end for _, end in runs) - min(start for start, _ in runs)
    working = sum(end - start for start, end in runs)
    return {"share": 100 * working / (span * CONSUMERS * SLOTS)}
