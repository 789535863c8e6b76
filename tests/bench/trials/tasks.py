"""The Python package, and Celery at the same work on the same interpreter."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

from bench.process import Command, Process, require
from bench.producer import Producer
from bench.rig import DRIVERS, PYTHON, Figures, Rig
from bench.trials.peers import CELERY_POOLS, celery_broker, start_celery

PROJECT = Path(__file__).resolve().parents[3]
ONE_PROCESS: Command = ("--per-process", 1000)


def python(rig: Rig) -> Path:
    def install() -> Path:
        home = PROJECT / "build" / "bench-python"
        if not (home / "bin" / "pip").exists():
            rig.start([PYTHON, "-m", "venv", home]).finish()
        pip: Command = [home / "bin" / "pip", "install", "--quiet", "--upgrade"]
        rig.start([*pip, PROJECT / "python", "celery[redis]", "django"]).finish()
        versions = (
            "import celery, django; print(celery.__version__, 'with Django', django.__version__)"
        )
        printed = rig.start([home / "bin" / "python", "-c", versions]).finish().output()
        rig.facts["The newest Celery"] = printed.decode().strip()
        return home / "bin" / "python"

    return rig.once("python", install)


class Drainq:
    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._python = python(rig)
        self.producer = Producer(rig)
        self.environment = {
            "DRAINQ_CONNECT": self.producer.address,
            "PATH": f"{rig.programs}{os.pathsep}{os.defpath}",
            "PYTHONPATH": str(DRIVERS),
        }

    def start_worker(self, *options: str | int | Path) -> Process:
        """The first job has it load what it loads at first use."""
        command: Command = [self._python, "-m", "drainq", "worker", "drainq_tasks:app"]
        worker = self._rig.start([*command, *options, "--grace", "0s"], self.environment)
        worker.until("connecting", lambda: bool(self.producer.status()["consumers"]))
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
    return _do(rig, [PYTHON, DRIVERS / "celery_tasks.py"], environment, name, count)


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


def celery_submit(rig: Rig) -> Figures:
    environment, count = celery_broker(rig), rig.sizes.task_submits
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
    environment, count = celery_broker(rig), rig.sizes.waiting_tasks
    pool: Command = ["--pool", "threads", "--concurrency", count]
    (worker,) = start_celery(rig, environment, "celery_tasks", pool, 1)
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
    def rate(pool: Command, size: int) -> float:
        environment = celery_broker(rig)
        start_celery(rig, environment, "celery_tasks", pool, 2)
        return _graph(name, size, lambda *work: _celery_do(rig, environment, *work))

    best = rig.fastest(f"Celery's {name}", CELERY_POOLS, lambda pool: rate(pool, count // 5))
    return {"rate": rate(best, count)}


def chain(rig: Rig) -> Figures:
    return _our_graph(rig, "chain", rig.sizes.chain)


def celery_chain(rig: Rig) -> Figures:
    return _celery_graph(rig, "chain", rig.sizes.chain)


def fan_in(rig: Rig) -> Figures:
    return _our_graph(rig, "fan-in", rig.sizes.fan_in)


def celery_chord(rig: Rig) -> Figures:
    return _celery_graph(rig, "fan-in", rig.sizes.fan_in)
