"""To a Celery worker, a task that returns its payload.

As a program, it submits each line of a file, and prints the seconds until the last result was
stored and then every result.
"""

import json
import os
import sys
import time
from pathlib import Path

from celery import Celery, signals
from redis import Redis

BROKER = os.environ["BENCH_REDIS"] + "/0"
RESULTS = os.environ["BENCH_REDIS"] + "/1"


def echo(payload: str) -> str:
    return payload


def announce(**_: object) -> None:
    print("taking tasks", file=sys.__stderr__, flush=True)


def submit(payloads: list[str]) -> None:
    # With no backend of its own, the sender is spared a subscription to each result.
    sender = Celery(broker=BROKER)
    results = Redis.from_url(RESULTS)
    with sender.producer_or_acquire() as producer:
        producer.connection.connect()
        started = time.monotonic()
        for index, payload in enumerate(payloads):
            sender.send_task("echo", [payload], task_id=str(index), producer=producer)
    while results.dbsize() < len(payloads):
        time.sleep(0.005)
    print(time.monotonic() - started)
    for stored in results.mget(f"celery-task-meta-{index}" for index in range(len(payloads))):
        print(json.loads(stored)["result"])


if __name__ == "__main__":
    submit(Path(sys.argv[1]).read_text().splitlines())
else:
    app = Celery(broker=BROKER, backend=RESULTS)
    app.conf.update(task_acks_late=True, worker_disable_rate_limits=True)
    app.task(name="echo")(echo)
    signals.worker_ready.connect(announce)
