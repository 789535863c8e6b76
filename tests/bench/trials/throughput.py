"""`submit --wait` with echoing consumers: the plain case, and one change to it at a time."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path

from bench.process import require
from bench.producer import Producer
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


def _records(rig: Rig, name: str, options: Callable[[int], Mapping[str, object]]) -> Path:
    def write() -> Path:
        with (rig.root / name).open("w") as file:
            for index, payload in enumerate(rig.input(rig.sizes.with_options).payloads()):
                print(json.dumps({"payload": payload.decode(), **options(index)}), file=file)
        return rig.root / name

    return rig.once(name, write)


def priorities(rig: Rig) -> Figures:
    records = _records(rig, "priorities", lambda index: {"priority": index % 10})
    producer = Producer(rig)
    producer.consume()
    return producer.echo(rig.input(rig.sizes.with_options), ["--jsonl", records])


def groups(rig: Rig) -> Figures:
    count, jobs = rig.sizes.groups, rig.input(rig.sizes.with_options)
    records = _records(rig, "groups", lambda index: {"group": f"g{index % count}"})
    producer = Producer(rig)
    producer.consume()
    figures = producer.echo(jobs, ["--jsonl", records, "--batch", "groups"])

    finished = producer.ask("results", "groups", "--wait", "--unordered")
    payloads = jobs.payloads()
    size = len(payloads[0])
    place = {finished[start : start + size]: start for start in range(0, len(finished), size)}
    require(len(place) == jobs.count, "some results are missing")
    require(
        all(place[a] < place[b] for a, b in zip(payloads, payloads[count:], strict=False)),
        "a group's jobs finished out of order",
    )
    return figures
