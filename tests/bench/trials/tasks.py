"""The Python package, and Celery at the same work on the same interpreter."""

import os
import statistics
from collections.abc import Callable, Mapping
from pathlib import Path

from bench.interpreter import python
from bench.process import Command, Process, require
from bench.producer import Producer
from bench.rig import DRIVERS, Figures, Rig
from bench.trials.python_peers import Setting, broker, call, celery_setting, start_workers

ONE_PROCESS: Command = ("--per-process", 1000)

CELERY_FOR_GRAPHS = {
    each.name: each
    for each in (
        celery_setting(2, pool, size, prefetch, app="celery_tasks")
        for pool, size, prefetch in (("solo", 1, 4), ("solo", 1, 256), ("prefork", 2, 256))
    )
}


class Drainq:
    def __init__(self, rig: Rig, store: Command | None = None) -> None:
        self._rig = rig
        self._python = python(rig)
        self.producer = Producer(rig, store)
        self.environment = {
            "DRAINQ_CONNECT": self.producer.address,
            "PATH": f"{rig.programs}{os.pathsep}{os.defpath}",
            "PYTHONPATH": str(DRIVERS),
        }

    def launch_worker(self, app: str, *options: str | int | Path) -> Process:
        command: Command = [self._python, "-m", "drainq", "worker", app]
        worker = self._rig.start([*command, *options, "--grace", "0s"], self.environment)
        worker.until("connecting", lambda: bool(self.producer.status()["consumers"]))
        return worker

    def start_worker(self, *options: str | int | Path) -> Process:
        """The first job has it load what it loads at first use."""
        worker = self.launch_worker("drainq_tasks:app", *options)
        self.producer.ask("submit", "drainq_tasks.number", "--wait", '{"n":0}')
        return worker

    def do(self, name: str, count: int) -> tuple[float, list[bytes]]:
        driver = [self._python, DRIVERS / "drainq_tasks.py"]
        return _do(self._rig, driver, self.environment, name, count)


def _do(
    rig: Rig, driver: Command, environment: Mapping[str, str], name: str, count: int
) -> tuple[float, list[bytes]]:
    run = rig.start([*driver, name, rig.input(count).path], environment)
    seconds, *results = run.finish().output().splitlines()
    return count / float(seconds), results


def _celery_do(
    rig: Rig, environment: Mapping[str, str], name: str, count: int
) -> tuple[float, list[bytes]]:
    return _do(rig, [python(rig), DRIVERS / "celery_tasks.py"], environment, name, count)


def mapped(rig: Rig, name: str, options: Command = ()) -> Figures:
    ours, count = Drainq(rig), rig.sizes.tasks
    ours.start_worker(*options)
    rate, results = ours.do(name, count)
    require(results == rig.input(count).payloads(), "the results differ from the arguments")
    return {"rate": rate}


def map_(rig: Rig) -> Figures:
    return mapped(rig, "map", ONE_PROCESS)


def map_async(rig: Rig) -> Figures:
    return mapped(rig, "map-async")


def submit(rig: Rig) -> Figures:
    ours, count = Drainq(rig), rig.sizes.task_submits
    rate, _ = ours.do("submit", count)
    require(ours.producer.count("waiting", "drainq_tasks.echo") == count, "jobs are missing")
    return {"rate": rate}


def asubmit(rig: Rig) -> Figures:
    ours = Drainq(rig)
    ours.start_worker()
    return call(rig, "drainq_callers", ours.environment, rig.sizes.asubmits)


def aresult(rig: Rig) -> Figures:
    """How long after its task has returned each of many waiting callers has its result."""
    ours, jobs = Drainq(rig), rig.input(rig.sizes.waiting_tasks)
    ours.start_worker(*ONE_PROCESS)
    run = rig.start([python(rig), DRIVERS / "drainq_waiters.py", jobs.path], ours.environment)
    words = run.finish().output().split()
    require(words[1::2] == jobs.payloads(), "the results differ from the arguments")
    late = [float(seconds) * 1000 for seconds in words[::2]]
    return {"p99": statistics.quantiles(late, n=100, method="inclusive")[98]}


def celery_submit(rig: Rig) -> Figures:
    environment, count = broker(rig), rig.sizes.task_submits
    rate, _ = _celery_do(rig, environment, "submit", count)
    length = ["redis-cli", "-u", environment["BENCH_REDIS"], "LLEN", "celery"]
    require(int(rig.start(length).finish().output()) == count, "tasks are missing")
    return {"rate": rate}


def _mib_once_all_wait(worker: Process, count: int) -> Figures:
    worker.until("starting every task", lambda: worker.log().count("waiting") >= count)
    return {"mib": worker.family_mib()}


def _waiting(rig: Rig, name: str) -> Figures:
    ours = Drainq(rig)
    worker = ours.start_worker(*ONE_PROCESS)
    ours.do(name, rig.sizes.waiting_tasks)
    return _mib_once_all_wait(worker, rig.sizes.waiting_tasks)


def waiting(rig: Rig) -> Figures:
    return _waiting(rig, "wait")


def awaiting(rig: Rig) -> Figures:
    return _waiting(rig, "await")


def celery_waiting(rig: Rig) -> Figures:
    environment, count = broker(rig), rig.sizes.waiting_tasks
    threads = celery_setting(1, "threads", count, prefetch=4, app="celery_tasks")
    (worker,) = start_workers(rig, environment, threads)
    _celery_do(rig, environment, "wait", count)
    return _mib_once_all_wait(worker, count)


def _graph(name: str, count: int, do: Callable[[str, int], tuple[float, list[bytes]]]) -> float:
    rate, results = do(name, count)
    expected = count if name == "chain" else sum(range(count))
    require(results == [b"%d" % expected], f"the {name} came to {results}, not {expected}")
    return rate


def _our_graph(rig: Rig, name: str, count: int) -> Figures:
    ours = Drainq(rig)
    ours.start_worker()
    return {"rate": _graph(name, count, ours.do)}


def _celery_graph(rig: Rig, name: str, count: int) -> Figures:
    def rate(setting: Setting, size: int) -> float:
        environment = broker(rig)
        start_workers(rig, environment, setting)
        return _graph(name, size, lambda *work: _celery_do(rig, environment, *work))

    best = rig.fastest(f"Celery's {name}", CELERY_FOR_GRAPHS, lambda each: rate(each, count // 5))
    return {"rate": rate(best, count)}


def chain(rig: Rig) -> Figures:
    return _our_graph(rig, "chain", rig.sizes.chain)


def celery_chain(rig: Rig) -> Figures:
    return _celery_graph(rig, "chain", rig.sizes.chain)


def fan_in(rig: Rig) -> Figures:
    return _our_graph(rig, "fan-in", rig.sizes.fan_in)


def celery_chord(rig: Rig) -> Figures:
    return _celery_graph(rig, "fan-in", rig.sizes.fan_in)
