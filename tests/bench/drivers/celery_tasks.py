"""What drainq_tasks.py is, for Celery."""

import os
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from celery import Celery, chain, chord
from celery_echo import BROKER, app


@app.task(name="wait")
def wait() -> None:
    os.write(2, b"waiting\n")
    time.sleep(3600)


@app.task(name="number")
def number(n: int) -> int:
    return n


@app.task(name="increase", ignore_result=True)
def increase(n: int) -> int:
    return n + 1


@app.task(name="total")
def total(numbers: list[int]) -> int:
    return sum(numbers)


def work(name: str, payloads: list[str], sender: Celery, producer: Any) -> Iterable[object]:
    count = len(payloads)
    if name == "submit":
        return [sender.send_task("echo", [each], producer=producer).id for each in payloads]
    if name == "chain":
        # Only the last step stores its result.
        steps = [increase.s(0), *(increase.s() for _ in range(count - 1)), number.s()]
        return [chain(steps).delay().get(interval=0.005)]
    if name == "fan-in":
        return [chord([number.s(n) for n in range(count)])(total.s()).get(interval=0.005)]
    for _ in range(count):
        sender.send_task("wait", producer=producer)
    return []


if __name__ == "__main__":
    lines = Path(sys.argv[2]).read_text().splitlines()
    # With no backend of its own, the sender is spared a subscription to each result.
    bare = Celery(broker=BROKER, set_as_current=False)
    with bare.producer_or_acquire() as connected:
        connected.connection.connect()
        started = time.monotonic()
        results = work(sys.argv[1], lines, bare, connected)
    print(time.monotonic() - started, *results, sep="\n")
    sys.stdout.flush()
    os._exit(0)  # Celery would now unsubscribe from every result, one at a time.
