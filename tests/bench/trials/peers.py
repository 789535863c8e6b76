"""Redis and Redis Streams, with the settings that suit them best on this machine."""

import csv
import json
from collections.abc import Callable, Mapping
from typing import Any

from bench.process import Command, require
from bench.rig import DRIVERS, Figures, Rig
from bench.servers import start_redis
from bench.trials.application import KEEP_SECONDS, require_kept_up
from bench.trials.latency import percentiles

PIPELINES = {f"pipelines of {size:,}": size for size in (1000, 4000, 16_000, 32_000)}


def _streams(
    rig: Rig, pipeline: int, count: int, environment: Mapping[str, str] | None = None
) -> float:
    port = start_redis(rig, synced=True, environment=environment)
    driver = rig.programs / "drainq-bench-redis"
    run = rig.start([driver, "throughput", port, rig.input(count).path, pipeline])
    return count / float(run.finish().output())


def redis(rig: Rig) -> Figures:
    count = rig.sizes.redis
    best = rig.fastest("Redis Streams", PIPELINES, lambda size: _streams(rig, size, count // 2))
    return {"rate": _streams(rig, best, count)}


def redis_slow_sync(rig: Rig) -> Figures:
    """With the longest pipelines, which need the fewest syncs."""
    return {"rate": _streams(rig, max(PIPELINES.values()), rig.sizes.redis // 2, rig.slow_sync())}


def ask(rig: Rig, port: int, *command: str | int) -> Any:
    return json.loads(rig.start(["redis-cli", "-p", port, "--json", *command]).finish().output())


def _steady_rate(rig: Rig, port: int, add: Callable[[str], Command], requests: int) -> float:
    """Of a command that adds a key's job to `jobs`. Like wrk, it is one thread with no pipeline."""
    load: Command = ["redis-benchmark", "-p", port, "-c", rig.sizes.connections, "-r", 2**31 - 1]
    counts = (requests // 2, requests)  # The first warms it up.
    for count in counts:
        # One random number has too few bits to be new each time, and two loads may share a seed.
        command = add(f"{count}:__rand_int__:__rand_int__")
        table = rig.start([*load, "-n", count, "--csv", *command]).finish().output()
    added = ask(rig, port, "XINFO", "STREAM", "jobs")["entries-added"]
    require(added == sum(counts), f"Redis stored {added} of {sum(counts)}")
    return float(next(csv.DictReader(table.decode().splitlines()))["rps"])


def xadd(rig: Rig) -> Figures:
    """Single submissions. Redis stores the random key, and does not look for it."""
    (payload,) = rig.input(1).payloads()

    def add(_: str) -> Command:
        return ["XADD", "jobs", "*", "key", "__rand_int__", "p", payload.decode()]

    return {"rate": _steady_rate(rig, start_redis(rig, synced=True), add, rig.sizes.xadds)}


def application(rig: Rig) -> Figures:
    """All that drainq does under an application's load."""
    port, keep_ms = start_redis(rig, synced=True), KEEP_SECONDS * 1000
    payload = rig.input(1).payloads()[0].decode()
    consumers = rig.start([rig.programs / "drainq-bench-redis", "consume", port, keep_ms])
    consumers.until_logged("consuming")
    script = ask(rig, port, "SCRIPT", "LOAD", (DRIVERS / "add_job.lua").read_text())

    def add(key: str) -> list[str]:
        return ["EVALSHA", script, "2", "jobs", key, payload, str(keep_ms)]

    rate = _steady_rate(rig, port, add, rig.sizes.redis_application)

    def unfinished() -> int:
        (group,) = ask(rig, port, "XINFO", "GROUPS", "jobs")
        return int(group["lag"] + group["pending"])

    require_kept_up(
        rate, unfinished(), max(ask(rig, port, "XLEN", "jobs"), ask(rig, port, "DBSIZE"))
    )
    job = ask(rig, port, *add("twice"))
    require(ask(rig, port, *add("twice")) is None, "Redis took a key twice")
    consumers.until("running its jobs", lambda: unfinished() == 0)
    result = ask(rig, port, "HGET", f"results:{job.partition('-')[0][:-2]}", job)
    require(result == payload, "a job's result differs from its payload")
    return {"rate": rate}


def redis_round_trip(rig: Rig) -> Figures:
    jobs = rig.input(rig.sizes.round_trips)
    port = start_redis(rig, synced=True)
    run = rig.start([rig.programs / "drainq-bench-redis", "round-trip", port, jobs.path])
    return percentiles(run.finish().output(), jobs)
