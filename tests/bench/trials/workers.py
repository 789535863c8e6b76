"""The Python worker on its default settings, beside Celery's prefork pool."""

import os
import time
from collections.abc import Mapping

from bench.interpreter import python
from bench.process import Command, Process, require
from bench.rig import DRIVERS, Figures, Rig
from bench.trials import python_peers, tasks

PROCESSES = 16
PREFORK = [
    python_peers.celery_setting(1, "prefork", len(os.sched_getaffinity(0)), prefetch)
    for prefetch in (4, 256)
]


def plain(rig: Rig) -> Figures:
    return tasks.mapped(rig, "map")


def celery_plain(rig: Rig) -> Figures:
    return python_peers.at_best(rig, "Celery's prefork", PREFORK, 2 * rig.sizes.celery)


def _once_all_are_busy(rig: Rig, command: Command, environment: Mapping[str, str]) -> Figures:
    """Its jobs are waiting already. The first start leaves the modules compiled and cached."""
    rig.start([python(rig), "-c", "import django_site"], environment).finish()
    worker: Process = rig.start([python(rig), "-m", *command], environment)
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
    environment = python_peers.broker(rig)
    sender: Command = [python(rig), DRIVERS / "celery_tasks.py"]
    rig.start([*sender, "wait", rig.input(PROCESSES).path], environment).finish()
    command: Command = ["celery", "--app", "django_site", "worker", "--concurrency", PROCESSES]
    return _once_all_are_busy(rig, [*command, *python_peers.CELERY_ALONE], environment)
