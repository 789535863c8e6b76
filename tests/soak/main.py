"""Runs the soak on one store, and prints what it measured."""

import argparse
import asyncio
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from pathlib import Path

from bench.process import TrialError, require
from bench.rig import Rig
from bench.workload import Sizes

from soak import pipe
from soak.cluster import SCHEDULE, Cluster
from soak.connections import Connection, HttpConnection, ZmqConnection
from soak.growth import Gauge, rows_by_table
from soak.load import PATIENCE_SECONDS, QUEUES, Load

HTTP_CONNECTIONS = 35
ZMQ_CONNECTIONS = 15
SAMPLE_SECONDS = 7  # Out of step with autovacuum.
PIPE_SHARE = 0.2  # Of the rate.

# What outlasts the load: the blocker, the job that waits for it, the pipe's job that that one waits
# for, and the pipe's latest lines. They, the queues and the open batch have a few rows each.
LASTING_JOBS = 10
LASTING_ROWS = 100


class Soak:
    def __init__(self, cluster: Cluster, seconds: float, rate: float) -> None:
        self._cluster = cluster
        self._seconds = seconds
        self._rate = rate
        self._memories: list[tuple[Gauge, Callable[[], float]]] = []
        self._watch_memory("the producer", cluster.producer.resident_mib)
        for number, consumer in enumerate(cluster.consumers, 1):
            self._watch_memory(f"consumer {number}", consumer.resident_mib)
        self._disk = Gauge("the store on disk, MiB", slack=8, slack_while_warming=64)
        self._rows = Gauge("the store's rows", slack=rate * 2, slack_while_warming=5000 + rate * 10)
        self.measured: list[str] = []
        self.problems: list[str] = []

    def _watch_memory(self, whose: str, resident_mib: Callable[[], float]) -> None:
        gauge = Gauge(f"the memory of {whose}, MiB", slack=2, slack_while_warming=16)
        self._memories.append((gauge, resident_mib))

    async def run(self) -> None:
        cluster = self._cluster
        self._observer = ZmqConnection(cluster.address)
        connections: list[Connection] = [
            *[ZmqConnection(cluster.address) for _ in range(ZMQ_CONNECTIONS)],
            *[
                HttpConnection(*await asyncio.open_connection("127.0.0.1", cluster.http_port))
                for _ in range(HTTP_CONNECTIONS)
            ],
        ]
        load = Load(connections)
        serials = asyncio.StreamReader()
        # Open for writing too, so that it neither waits for the handlers nor ends with one.
        await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(serials), cluster.fifo.open("r+b", buffering=0)
        )
        submit = await asyncio.create_subprocess_exec(
            *cluster.client("submit", pipe.QUEUE, "--wait", "--json"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            env={},
        )
        try:
            async with asyncio.TaskGroup() as tasks:
                hearing = tasks.create_task(load.hear_handlers(serials))
                await self._load_and_settle(load, pipe.Pipe(submit))
                hearing.cancel()
        finally:
            if submit.returncode is None:
                submit.kill()
            await submit.wait()

    async def _load_and_settle(self, load: Load, endless: pipe.Pipe) -> None:
        async with asyncio.timeout(PATIENCE_SECONDS):
            await endless.pin_a_job(self._observer, await load.block())
        self._watch_memory("the pipe's `submit`", endless.resident_mib)
        stop = asyncio.Event()
        began, own_cpu = time.monotonic(), time.process_time()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(load.run(self._rate, stop))
            tasks.create_task(endless.run(self._rate * PIPE_SHARE, stop))
            samples = max(10, int(self._seconds / SAMPLE_SECONDS))
            for number in range(1, samples + 1):
                await asyncio.sleep(began + self._seconds * number / samples - time.monotonic())
                await asyncio.wait_for(self._sample(), PATIENCE_SECONDS)
            stop.set()
        took, singles = time.monotonic() - began, load.outcomes.total()
        self.measured += [
            f"{singles} single jobs in {took:.0f} s, {singles / took:.0f} a second, "
            f"and {endless.lines} through the pipe",
            f"slowest submit: {load.slowest_submit * 1000:.0f} ms; "
            f"jobs asked for only after --keep: {load.late}",
            f"share of a core: the producer {self._cluster.producer.cpu_seconds() / took:.0%}, "
            f"the load {(time.process_time() - own_cpu) / took:.0%}",
        ]
        for gauge in (*(gauge for gauge, _ in self._memories), self._disk, self._rows):
            self.measured.append(gauge.describe(self._seconds))
            if gauge.has_grown(self._seconds):
                self.problems.append(f"this has grown: {gauge.name}")

        self._cluster.ask("schedule", "remove", SCHEDULE)
        await self._eventually(lambda: self._wrong_outcomes(load.outcomes))
        await self._eventually(lambda: self._leftovers(endless))
        await endless.close()

    async def _sample(self) -> None:
        for gauge, resident_mib in self._memories:
            gauge.samples.append(resident_mib())
        self._disk.samples.append(await asyncio.to_thread(self._cluster.disk_mib))
        self._rows.samples.append((await rows_by_table(self._observer)).total())
        require(not self._cluster.logged("error"), "a log has an error")

    async def _eventually(self, find_problem: Callable[[], Awaitable[str | None]]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while problem := await asyncio.wait_for(find_problem(), PATIENCE_SECONDS):
            if time.monotonic() > deadline:
                self.problems.append(f"{PATIENCE_SECONDS} s after the load, {problem}")
                return
            await asyncio.sleep(1)

    async def _wrong_outcomes(self, expected: Counter[str]) -> str | None:
        status = await self._observer.ask(status={"metrics": True})
        totals = {queue.name: queue.metrics for queue in status.queues}
        for outcome in ("succeeded", "failed", "cancelled"):
            count = sum(getattr(totals[queue], outcome) for queue in QUEUES)
            if count != expected[outcome]:
                return f"{count} jobs have {outcome}, and not {expected[outcome]}"
        ticks = totals[SCHEDULE]
        if not 0 < ticks.submitted == ticks.succeeded:
            return f"{ticks.succeeded} of the schedule's {ticks.submitted} jobs have succeeded"
        return None

    async def _leftovers(self, endless: pipe.Pipe) -> str | None:
        """However short the run, a row that outlives its job shows here."""
        # An open batch loses old jobs only while it gets new ones. This one is too large for the
        # store's journal, so its commit brings the tables up to date.
        await endless.echo(1, width=33_000)
        status = await self._observer.ask(status={})
        jobs = Counter(
            {q.name: sum(count for _, count in q.counts.ListFields()) for q in status.queues}
        )
        rows = await rows_by_table(self._observer)
        left = f"the store has the jobs {dict(+jobs)} and the rows {dict(rows.most_common())}"
        if jobs.total() > LASTING_JOBS or rows.total() > LASTING_ROWS:
            return left
        self.measured.append(f"left after the load: {jobs.total()} jobs in {rows.total()} rows")
        return None


def _causes(error: BaseException) -> list[str]:
    if isinstance(error, BaseExceptionGroup):
        return [cause for each in error.exceptions for cause in _causes(each)]
    return [str(error) if isinstance(error, TrialError) else repr(error)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("programs", type=Path)
    parser.add_argument("store", choices=["sqlite", "postgres"])
    parser.add_argument("minutes", type=float, nargs="?", default=30)
    parser.add_argument("--rate", type=float, default=400, help="cases a second, of 1 or 2 jobs")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)

    with tempfile.TemporaryDirectory(prefix="drainq-soak-") as root:
        Path(root).chmod(0o711)  # PostgreSQL may run as another user.
        rig = Rig(options.programs, Path(root), Sizes())
        with rig.trial():
            cluster = Cluster(rig, options.store)
            soak = Soak(cluster, options.minutes * 60, options.rate)
            try:
                asyncio.run(soak.run())
                cluster.stop()
            except Exception as error:  # The logs that follow often have its cause.
                soak.problems += _causes(error)[:3]
            soak.measured += cluster.logged("warn")[:10]
            soak.problems += cluster.logged("error")[:10]

    verdict = [f"FAILED: {problem}" for problem in soak.problems] or ["passed"]
    print("".join(f"{options.store}: {line}\n" for line in soak.measured + verdict), end="")
    return 1 if soak.problems else 0


if __name__ == "__main__":
    sys.exit(main())
