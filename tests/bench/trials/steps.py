"""Steps in Python beside DBOS on PostgreSQL, and what very many suspended jobs cost."""

import time

from bench.interpreter import python
from bench.process import Command, require
from bench.producer import QUEUE, Producer
from bench.rig import DRIVERS, PYTHON, Figures, Rig
from bench.servers import start_postgres
from bench.trials.tasks import Drainq

# Its processes, and the threads of each.
DBOS_SETTINGS = {f"{n} × {threads} threads": (n, threads) for n in (1, 2) for threads in (2, 8)}


def _ours(
    rig: Rig, store: Command | None, counts: dict[str, tuple[str, int]], *options: str
) -> Figures:
    ours = Drainq(rig, store)
    ours.launch_worker("drainq_steps:app", *options)
    driver: Command = [python(rig), DRIVERS / "drainq_steps.py"]
    return {
        key: float(rig.start([*driver, name, count], ours.environment).finish().output())
        for key, (name, count) in counts.items()
    }


def _beside_dbos(rig: Rig, part: int = 1) -> dict[str, tuple[str, int]]:
    return {
        "rate": ("many", rig.sizes.stepped_jobs // part),
        "lone": ("lone", rig.sizes.lone_steps // part),
        "signal": ("signal", rig.sizes.signals),
    }


def sqlite(rig: Rig) -> Figures:
    plain = ("plain", rig.sizes.stepped_jobs // 5)
    return _ours(rig, None, {**_beside_dbos(rig), "plain": plain})


def on_threads(rig: Rig) -> Figures:
    return _ours(rig, None, {"rate": ("plain", rig.sizes.stepped_jobs)}, "--per-process", "32")


def postgres(rig: Rig) -> Figures:
    return _ours(rig, ["--store", start_postgres(rig)], _beside_dbos(rig))


def distant_postgres(rig: Rig) -> Figures:
    return _ours(rig, ["--store", start_postgres(rig, away_ms=2)], _beside_dbos(rig, part=10))


def long(rig: Rig) -> Figures:
    steps = rig.sizes.long_job_steps
    return _ours(rig, None, {"short": ("long", steps // 10), "long": ("long", steps)})


def dbos(rig: Rig) -> Figures:
    environment = {"BENCH_POSTGRES": start_postgres(rig)}

    def do(name: str, count: int, setting: tuple[int, int] = (1, 1)) -> float:
        command: Command = [python(rig), DRIVERS / "dbos_steps.py", name, count, setting[1]]
        runs = [rig.start(command, environment) for _ in range(setting[0])]
        return sum(float(run.finish().output().splitlines()[-1]) for run in runs)

    figures = {"lone": do("lone", rig.sizes.lone_steps), "signal": do("signal", rig.sizes.signals)}
    jobs = rig.sizes.stepped_jobs // 20
    settings = DBOS_SETTINGS if rig.sizes.further_tries else {"1 × 2 threads": (1, 2)}
    best = rig.fastest("DBOS", settings, lambda each: do("many", jobs // 2, each))
    return {**figures, "rate": do("many", jobs, best)}


def suspended(rig: Rig) -> Figures:
    producer, jobs = Producer(rig), rig.input(rig.sizes.jobs)
    producer.ask("submit", QUEUE, "--lines", jobs.path)
    handler: Command = ["--persistent", "--per-process", 500, "-j", 500]
    producer.consume(1, [*handler, "--", PYTHON, DRIVERS / "waiting_handler.py"])

    def all_wait() -> bool:
        (queue,) = producer.status()["queues"]
        return bool(queue["blocked_by"] == "signal" and queue["waiting"] == jobs.count)

    producer.process.until("suspending every job", all_wait)
    producer.process.until_quiet()
    before = producer.process.cpu_seconds()
    time.sleep(rig.sizes.seconds)
    cpu = 100 * (producer.process.cpu_seconds() - before) / rig.sizes.seconds
    producer.ask("signal", "--job", str(jobs.count // 2), "approved", "yes")
    producer.process.until("ending that job", lambda: producer.count("succeeded") == 1)
    require(producer.count("waiting") == jobs.count - 1, "a signal has woken other jobs")
    return {"cpu": cpu, "producer_mib": producer.process.peak_mib()}
