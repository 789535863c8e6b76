"""The Python worker on its default settings, beside the newest Celery's prefork pool."""

import time
from collections.abc import Mapping

from bench.process import Command, Process, require
from bench.rig import DRIVERS, Figures, Rig
from bench.trials import peers, tasks

PROCESSES = 16
PREFETCH = {f"prefetch multiplier {n}": n for n in (4, 256)}


def plain(rig: Rig) -> Figures:
    return tasks.mapped(rig, "map")


def celery_plain(rig: Rig) -> Figures:
    def rate(prefetch: int, count: int) -> float:
        pool: Command = ["--pool", "prefork", "--prefetch-multiplier", prefetch]
        return peers.celery_rate(rig, pool, count, tasks.python(rig), workers=1)

    count = 4 * rig.sizes.celery
    best = rig.fastest("the newest Celery", PREFETCH, lambda each: rate(each, count // 4))
    return {"rate": rate(best, count)}


def _once_all_are_busy(rig: Rig, command: Command, environment: Mapping[str, str]) -> Figures:
    """Its jobs are waiting already. The first start leaves the modules compiled and cached."""
    rig.start([tasks.python(rig), "-c", "import django_site"], environment).finish()
    worker: Process = rig.start([tasks.python(rig), "-m", *command], environment)
    worker.until("starting every task", lambda: worker.log().count("waiting\n") >= PROCESSES)
    return {"seconds": time.monotonic() - worker.started, "mib": worker.family_mib()}


def django(rig: Rig) -> Figures:
    ours = tasks.Drainq(rig)
    ours.producer.ask("submit", "wait", *["{}"] * PROCESSES)
    command: Command = ["drainq", "worker", "django_site:app", "-j", PROCESSES]
    figures = _once_all_are_busy(rig, command, ours.environment)
    require(ours.producer.count("running", "wait") == PROCESSES, "not every job is running")
    return figures


def celery_django(rig: Rig) -> Figures:
    environment = peers.celery_broker(rig)
    sender: Command = [tasks.python(rig), DRIVERS / "celery_tasks.py"]
    rig.start([*sender, "wait", rig.input(PROCESSES).path], environment).finish()
    command: Command = ["celery", "--app", "django_site", "worker", "--concurrency", PROCESSES]
    return _once_all_are_busy(rig, [*command, *peers.CELERY_ALONE], environment)
