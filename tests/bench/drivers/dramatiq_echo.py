"""To a Dramatiq worker, an actor that returns its payload. As a program, its callers."""

import os
import sys
from functools import partial

import callers
import dramatiq
from dramatiq.brokers.redis import RedisBroker
from dramatiq.middleware import Middleware, Retries
from dramatiq.results import Results
from dramatiq.results.backends import RedisBackend


class Announce(Middleware):
    def after_worker_boot(self, *_: object) -> None:
        print("taking tasks", file=sys.stderr, flush=True)


backend = RedisBackend(url=os.environ["BENCH_REDIS"] + "/1")
# Of the usual middleware only retries stay, since the rest would cost time and serve nothing here.
middleware = [Retries(), Results(backend=backend), Announce()]
broker = RedisBroker(url=os.environ["BENCH_REDIS"] + "/0", middleware=middleware)
dramatiq.set_broker(broker)


@dramatiq.actor(store_results=True)
def echo(payload: str) -> str:
    return payload


if __name__ == "__main__":
    callers.measure(
        partial(callers.on_threads, lambda _, payload: echo.send(payload)),
        backend.client.dbsize,
        partial(map, backend.get_result),
    )
