"""Redis Streams and Celery, each with the settings that suit it best on this machine."""

import csv
from collections.abc import Mapping
from pathlib import Path

from bench.process import Command, Process, require
from bench.rig import DRIVERS, PYTHON, Figures, Rig
from bench.servers import start_redis
from bench.trials.latency import percentiles

PIPELINES = {f"pipelines of {size:,}": size for size in (1000, 4000, 16_000)}

CELERY_ALONE = ("--without-gossip", "--without-mingle", "--without-heartbeat")
CELERY_POOLS: dict[str, Command] = {
    f"{pool} pool of {size}, prefetch multiplier {prefetch}": [
        *("--pool", pool, "--concurrency", str(size), "--prefetch-multiplier", str(prefetch))
    ]
    for pool, size, prefetch in (("solo", 1, 4), ("solo", 1, 256), ("prefork", 2, 256))
}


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


def xadd(rig: Rig) -> Figures:
    """Single submissions. Redis stores the random key, and does not look for it."""
    port, count = start_redis(rig, synced=True), rig.sizes.single * 2
    (payload,) = rig.input(1).payloads()
    load: Command = ["redis-benchmark", "-p", port, "-c", rig.sizes.connections, "-n", count]
    add = ["XADD", "jobs", "*", "key", "__rand_int__", "p", payload.decode()]
    table = rig.start([*load, "-r", 2**31 - 1, "--csv", *add]).finish().output()
    stored = int(rig.start(["redis-cli", "-p", port, "XLEN", "jobs"]).finish().output())
    require(stored == count, f"Redis stored {stored} of {count}")
    return {"rate": float(next(csv.DictReader(table.decode().splitlines()))["rps"])}


def redis_round_trip(rig: Rig) -> Figures:
    jobs = rig.input(rig.sizes.round_trips)
    port = start_redis(rig, synced=True)
    run = rig.start([rig.programs / "drainq-bench-redis", "round-trip", port, jobs.path])
    return percentiles(run.finish().output(), jobs)


def celery_broker(rig: Rig) -> dict[str, str]:
    """Returns the environment in which Celery's drivers find it."""
    url = f"redis://127.0.0.1:{start_redis(rig, synced=False)}"
    return {"BENCH_REDIS": url, "PYTHONPATH": str(DRIVERS)}


def start_celery(
    rig: Rig,
    environment: Mapping[str, str],
    app: str,
    pool: Command,
    count: int,
    python: str | Path = PYTHON,
) -> list[Process]:
    worker: Command = [python, "-m", "celery", "--app", app, "worker", *CELERY_ALONE]
    workers = [rig.start([*worker, *pool], environment) for _ in range(count)]
    for each in workers:
        each.until_logged("taking tasks")
    return workers


def celery_rate(
    rig: Rig, pool: Command, count: int, python: str | Path = PYTHON, workers: int = 2
) -> float:
    environment = celery_broker(rig)
    start_celery(rig, environment, "celery_echo", pool, workers, python)
    jobs = rig.input(count)
    run = rig.start([python, DRIVERS / "celery_echo.py", jobs.path], environment).finish()
    seconds, *outputs = run.output().splitlines()
    require(outputs == jobs.payloads(), "Celery's results differ from the payloads")
    return count / float(seconds)


def celery(rig: Rig) -> Figures:
    count = rig.sizes.celery
    best = rig.fastest("Celery", CELERY_POOLS, lambda pool: celery_rate(rig, pool, count // 3))
    return {"rate": celery_rate(rig, best, count)}
