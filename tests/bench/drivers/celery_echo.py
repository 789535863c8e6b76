"""To a Celery worker, a task that returns its payload. As a program, its callers."""

import json
import os
import sys
from functools import partial

from celery import Celery, signals
from redis import Redis

BROKER = os.environ["BENCH_REDIS"] + "/0"
RESULTS = os.environ["BENCH_REDIS"] + "/1"


def echo(payload: str) -> str:
    return payload


def announce(**_: object) -> None:
    print("taking tasks", file=sys.__stderr__, flush=True)


def call() -> None:
    import callers  # Not in the workers, whose memory is measured.

    # With no backend of its own, the sender is spared a subscription to each result.
    sender = Celery(broker=BROKER)
    producers = [
        sender.amqp.Producer(sender.connection_for_write()) for _ in range(callers.count())
    ]
    results = Redis.from_url(RESULTS)

    def submit(thread: int, payload: str) -> str:
        return sender.send_task("echo", [payload], producer=producers[thread]).id

    def fetch(ids: list[str]) -> list[str]:
        stored = results.mget(f"celery-task-meta-{each}" for each in ids)
        return [json.loads(each)["result"] for each in stored]

    callers.measure(partial(callers.on_threads, submit), results.dbsize, fetch)


if __name__ == "__main__":
    call()
else:
    app = Celery(broker=BROKER, backend=RESULTS)
    app.conf.update(task_acks_late=True, worker_disable_rate_limits=True)
    app.task(name="echo")(echo)
    signals.worker_ready.connect(announce)
