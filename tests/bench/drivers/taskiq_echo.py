"""To a taskiq worker, a task that returns its payload. As a program, its callers."""

import os
import sys
from functools import partial

import callers
from redis import Redis
from taskiq import AsyncTaskiqTask, TaskiqEvents
from taskiq.serializers import ORJSONSerializer
from taskiq_redis import RedisAsyncResultBackend, RedisStreamBroker

RESULTS = os.environ["BENCH_REDIS"] + "/1"

# Its other brokers for Redis acknowledge nothing, so they lose the tasks of a worker that dies.
broker = (
    RedisStreamBroker(os.environ["BENCH_REDIS"] + "/0", consumer_id="0", xread_count=1000)
    .with_serializer(ORJSONSerializer())
    .with_result_backend(RedisAsyncResultBackend(RESULTS, serializer=ORJSONSerializer()))
)


@broker.on_event(TaskiqEvents.WORKER_STARTUP)
def announce(_: object) -> None:
    print("taking tasks", file=sys.stderr, flush=True)


@broker.task(task_name="echo")
async def echo(payload: str) -> str:
    return payload


def fetch(tasks: list[AsyncTaskiqTask[str]]) -> list[str]:
    stored = results.mget(task.task_id for task in tasks)
    return [broker.serializer.loadb(each)["return_value"] for each in stored]


if __name__ == "__main__":
    results = Redis.from_url(RESULTS)
    callers.loop().run_until_complete(broker.startup())
    callers.measure(partial(callers.on_loop, echo.kiq), results.dbsize, fetch)
