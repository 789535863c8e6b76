"""Jobs that each have a delay of their own, and so come due in or out of their order."""

import random

from bench.process import require
from bench.producer import QUEUE, Producer
from bench.rig import Figures, Rig

HOUR_MS = 3_600_000
STREAM_MS = 5000
A_DAY_LATER = {
    "LD_PRELOAD": "/usr/$LIB/faketime/libfaketimeMT.so.1",
    "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    "FAKETIME": "+1d",
}


def _submit(rig: Rig, producer: Producer, delays: list[int], shuffle: bool) -> None:
    if shuffle:
        random.Random(len(delays)).shuffle(delays)
    records = rig.directory() / "records"
    records.write_text("".join(f'{{"payload":"x","delay":"{ms}ms"}}\n' for ms in delays))
    producer.ask("submit", QUEUE, "--batch", "all", "--jsonl", records)


def _finish(rig: Rig, producer: Producer) -> Figures:
    """Counts all the CPU time of the producer that runs the jobs."""
    outputs = producer.ask("results", "all", "--wait")
    require(outputs == b"x" * rig.sizes.delays, "some results are missing")
    return {"cpu": 1e6 * producer.process.cpu_seconds() / rig.sizes.delays}


def _overdue(rig: Rig, shuffle: bool) -> Figures:
    """No two delays are alike, and all have ended when the producer starts again."""
    clock: dict[str, str] = {}
    producer = Producer(rig, environment=clock)
    _submit(rig, producer, [HOUR_MS + 100 * job for job in range(rig.sizes.delays)], shuffle)
    producer.process.stop()
    clock |= A_DAY_LATER
    producer.start()
    producer.consume()
    return _finish(rig, producer)


def _stream(rig: Rig, shuffle: bool) -> Figures:
    """Several delays end in each millisecond, so when sorted those jobs also share their options."""
    producer = Producer(rig)
    producer.consume()
    count = rig.sizes.delays
    _submit(rig, producer, [1000 + STREAM_MS * job // count for job in range(count)], shuffle)
    return _finish(rig, producer)


def sorted_overdue(rig: Rig) -> Figures:
    return _overdue(rig, shuffle=False)


def random_overdue(rig: Rig) -> Figures:
    return _overdue(rig, shuffle=True)


def sorted_stream(rig: Rig) -> Figures:
    return _stream(rig, shuffle=False)


def random_stream(rig: Rig) -> Figures:
    return _stream(rig, shuffle=True)
