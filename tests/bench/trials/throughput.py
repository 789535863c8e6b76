"""`submit --wait` with echoing consumers: the plain case, and one change to it at a time."""

from bench.producer import QUEUE, Producer
from bench.rig import DRIVERS, PYTHON, Figures, Rig
from bench.servers import start_postgres
from bench.workload import LARGE_BYTES, Input


def _echo(producer: Producer, jobs: Input, consumers: int = 2) -> Figures:
    producer.consume(consumers)
    return producer.echo(jobs)


def plain(rig: Rig) -> Figures:
    return _echo(Producer(rig), rig.input(rig.sizes.jobs))


def plain_quarter(rig: Rig) -> Figures:
    return _echo(Producer(rig), rig.input(rig.sizes.jobs // 4))


def large(rig: Rig) -> Figures:
    return _echo(Producer(rig), rig.input(rig.sizes.large, LARGE_BYTES))


def large_quarter(rig: Rig) -> Figures:
    return _echo(Producer(rig), rig.input(rig.sizes.large // 4, LARGE_BYTES))


def many_consumers(rig: Rig) -> Figures:
    return _echo(Producer(rig), rig.input(rig.sizes.jobs), rig.sizes.consumers)


def guarded(rig: Rig) -> Figures:
    """With quarantine, a release and the breaker, of which `unguarded` has none."""
    producer = Producer(rig)
    producer.ask("limit", QUEUE, "--breaker", "on")
    producer.consume(handler=["--echo", "--release", "v1"])
    return producer.echo(rig.input(rig.sizes.jobs))


def unguarded(rig: Rig) -> Figures:
    producer = Producer(rig, store=["--data", rig.directory(), "--no-quarantine"])
    return _echo(producer, rig.input(rig.sizes.jobs))


def curve(rig: Rig) -> Figures:
    keys = rig.directory() / "keys"
    rig.start([rig.programs / "drainq", "keygen", keys]).finish()
    return _echo(Producer(rig, keys=keys), rig.input(rig.sizes.jobs))


def slow_sync(rig: Rig) -> Figures:
    return _echo(Producer(rig, environment=rig.slow_sync()), rig.input(rig.sizes.jobs))


def postgres(rig: Rig) -> Figures:
    producer = Producer(rig, store=["--store", start_postgres(rig)])
    return _echo(producer, rig.input(rig.sizes.jobs))


def persistent(rig: Rig) -> Figures:
    producer = Producer(rig)
    producer.consume(handler=["--persistent", "--", PYTHON, DRIVERS / "echo_handler.py"])
    return producer.echo(rig.input(rig.sizes.persistent))
