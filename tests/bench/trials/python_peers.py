"""Celery, Dramatiq and taskiq on Redis, each with the settings that suit it best here."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache

from bench.interpreter import python
from bench.process import Command, Process, require
from bench.rig import DRIVERS, Figures, Rig
from bench.servers import start_redis

CALLERS = 64
CELERY_ALONE = ("--without-gossip", "--without-mingle", "--without-heartbeat")


@dataclass(frozen=True)
class Setting:
    """How a peer's workers and callers run."""

    name: str
    app: str  # Its module in the drivers.
    worker: Command
    workers: int
    callers: int = CALLERS
    environment: Mapping[str, str] = field(default_factory=dict)


def celery_setting(
    workers: int, pool: str, size: int, prefetch: int, threads: int = 1, app: str = "celery_echo"
) -> Setting:
    worker: Command = [
        *("celery", "--app", app, "worker", *CELERY_ALONE, "--pool", pool),
        *("--concurrency", str(size), "--prefetch-multiplier", str(prefetch)),
    ]
    name = f"{workers} × {pool} pool of {size}, prefetch {prefetch}, senders {threads}"
    return Setting(name, app, worker, workers, threads)


def _dramatiq_setting(workers: int, size: int, threads: int) -> Setting:
    worker: Command = ["dramatiq", "dramatiq_echo", "--processes", 1, "--threads", size]
    # An idle worker polls, and would otherwise let up to a second pass.
    tuning = {"dramatiq_queue_prefetch": "256", "dramatiq_worker_timeout": "20"}
    name = f"{workers} × {size} threads, senders {threads}"
    return Setting(name, "dramatiq_echo", worker, workers, threads, tuning)


def _taskiq_setting(workers: int, size: int) -> Setting:
    worker: Command = [
        *("taskiq", "worker", "taskiq_echo:broker", "--workers", "1", "--no-parse"),
        *("--max-async-tasks", str(size), "--log-level", "WARNING"),
    ]
    return Setting(f"{workers} × {size} tasks", "taskiq_echo", worker, workers)


SETTINGS = {
    "taskiq": [_taskiq_setting(1, 8), _taskiq_setting(2, 20), _taskiq_setting(2, 100)],
    "Dramatiq": [
        _dramatiq_setting(1, 8, threads=16),
        _dramatiq_setting(2, 4, threads=4),
        _dramatiq_setting(2, 16, threads=CALLERS),
    ],
    "Celery": [
        celery_setting(2, "solo", 1, prefetch=4),
        celery_setting(2, "solo", 1, prefetch=256, threads=4),
        celery_setting(4, "solo", 1, prefetch=256, threads=4),
    ],
}


def broker(rig: Rig, synced: bool = False) -> dict[str, str]:
    """Returns the environment in which the peers' drivers find it."""
    url = f"redis://127.0.0.1:{start_redis(rig, synced)}"
    return {"BENCH_REDIS": url, "PYTHONPATH": str(DRIVERS)}


def start_workers(rig: Rig, environment: Mapping[str, str], setting: Setting) -> list[Process]:
    command: Command = [python(rig), "-m", *setting.worker]
    environment = {**environment, **setting.environment}
    workers = [rig.start(command, environment) for _ in range(setting.workers)]
    for each in workers:
        each.until_logged("taking tasks")
    return workers


def call(
    rig: Rig, driver: str, environment: Mapping[str, str], count: int, callers: int = CALLERS
) -> Figures:
    """Runs a program that uses drivers/callers.py, and checks its results."""
    jobs = rig.input(count)
    run = rig.start([python(rig), DRIVERS / f"{driver}.py", jobs.path, callers], environment)
    rates, *results = run.finish().output().splitlines()
    require(results == jobs.payloads(), "the results differ from the arguments")
    return dict(zip(("accepted", "rate"), map(float, rates.split()), strict=True))


def at_best(
    rig: Rig,
    name: str,
    settings: Iterable[Setting],
    count: int,
    synced: bool = False,
    key: str = "rate",
) -> Figures:
    """Workers take CPU from the callers, so each of the two figures has its own best setting."""

    tries: Counter[str] = Counter()

    def echo(setting: Setting) -> Figures:
        environment = broker(rig, synced)
        start_workers(rig, environment, setting)
        return call(rig, setting.app, environment, count, setting.callers)

    def attempt(setting: Setting) -> float:
        """The two figures share their tries."""
        tries[setting.name] += 1
        return rig.once(f"{name} {setting.name} {tries[setting.name]}", lambda: echo(setting))[key]

    title = name if key == "rate" else f"{name}, {key}"
    return {key: echo(rig.fastest(title, {each.name: each for each in settings}, attempt))[key]}


@cache
def trial(peer: str, synced: bool, key: str) -> Callable[[Rig], Figures]:
    """The same arguments give the same function, so that rows can share its runs."""
    name = f"{peer}, {'synced' if synced else 'unsynced'}"

    def measure(rig: Rig) -> Figures:
        return at_best(rig, name, SETTINGS[peer], getattr(rig.sizes, peer.lower()), synced, key)

    measure.__name__ = name
    return measure
