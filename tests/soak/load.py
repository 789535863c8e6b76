"""Single jobs with every option, each followed until it has run."""

import asyncio
import itertools
import random
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any

from bench.process import TrialError, require

from soak.connections import Connection, NotFound, Receipt

QUEUES = ("mail", "images", "hooks")
KEEP_SECONDS = 2
PATIENCE_SECONDS = 60
DAY_MS = 86_400_000

# Cases begin in bunches, so that a turn of the producer has several requests.
TICK_SECONDS = 0.04
# A slow machine gets a lower rate, and not a longer backlog.
MOST_OPEN_CASES = 300


@dataclass
class Job:
    queue: str
    serial: bytes
    payload: bytes
    ran: asyncio.Event
    sent: float
    receipt: Receipt = Receipt(0, "", False)

    def may_be_purged(self) -> bool:
        return time.monotonic() - self.sent > 0.9 * KEEP_SECONDS


class Load:
    def __init__(self, connections: list[Connection]) -> None:
        self.outcomes: Counter[str] = Counter()  # That the producer must come to.
        self.late = 0
        self.slowest_submit = 0.0
        self._idle: asyncio.Queue[Connection] = asyncio.Queue()
        for connection in connections:
            self._idle.put_nowait(connection)
        self._serials = itertools.count()
        self._unrun: dict[bytes, asyncio.Event] = {}
        self._blocker = 0

    async def hear_handlers(self, serials: asyncio.StreamReader) -> None:
        async for line in serials:
            ran = self._unrun.pop(line.strip(), None)
            if ran is None:
                raise TrialError(
                    f"payload {line.strip().decode()} has run twice, "
                    "or though it was a duplicate, superseded, expired or refused"
                )
            ran.set()

    def _must_never_run(self, job: Job, what: str) -> None:
        """From now on `hear_handlers` does not expect it."""
        require(self._unrun.pop(job.serial, None) is not None, f"{what} has run")

    async def block(self) -> int:
        """Makes the job that waits throughout, and returns its id."""
        job = await self._submit(outcome="waiting", delay_ms=30 * DAY_MS)
        self._blocker = job.receipt.id
        return self._blocker

    async def run(self, rate: float, stop: asyncio.Event) -> None:
        """Begins `rate` cases a second, and after `stop` lets those under way end."""
        mix = [
            *[self._plain] * 4,
            *(self._prioritised, self._delayed, self._grouped, self._of_a_tenant),
            *(self._duplicated, self._debounced, self._expiring_late, self._expiring),
            *(self._dependent, self._expiring_while_blocked, self._retried, self._failing),
            *(self._awaited, self._awaited),
        ]
        open_cases: set[asyncio.Task[None]] = set()
        due, before = 0.0, time.monotonic()
        async with asyncio.TaskGroup() as tasks:
            while not stop.is_set():
                await asyncio.sleep(TICK_SECONDS)
                now = time.monotonic()
                # The time of a stall is not made up for.
                count, due = divmod(due + rate * min(now - before, 2 * TICK_SECONDS), 1)
                before = now
                for _ in range(min(int(count), MOST_OPEN_CASES - len(open_cases))):
                    task = tasks.create_task(self._follow(random.choice(mix)))
                    open_cases.add(task)
                    task.add_done_callback(open_cases.discard)

    async def _follow(self, case: Callable[[], Awaitable[None]]) -> None:
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                await case()
        except TimeoutError:
            name = case.__name__.replace("_", " ").strip()
            raise TrialError(f"a job ({name}) has not run in {PATIENCE_SECONDS} s") from None

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[Connection]:
        connection = await self._idle.get()
        try:
            yield connection
        finally:
            self._idle.put_nowait(connection)

    @contextmanager
    def _while_kept(self, job: Job) -> Iterator[None]:
        """A busy machine may come back to a job only when it has rightly been purged."""
        try:
            yield
        except NotFound:
            if not job.may_be_purged():
                raise
            self.late += 1

    async def _submit(
        self, queue: str = "", conduct: str = "succeed", outcome: str = "succeeded", **options: Any
    ) -> Job:
        serial = b"%d" % next(self._serials)
        size = 20_000 if random.random() < 0.01 else random.randrange(300)
        filler = random.randbytes(size // 2).hex().encode()
        payload = b" ".join((conduct.encode(), serial, filler))
        job = Job(queue or random.choice(QUEUES), serial, payload, asyncio.Event(), 0)
        if outcome in ("succeeded", "failed"):
            self._unrun[serial] = job.ran
        async with self._connection() as connection:
            job.sent = time.monotonic()
            try:
                job.receipt = await connection.submit(job.queue, payload, options)
            except NotFound:
                self._must_never_run(job, "a refused job")
                raise
        self.slowest_submit = max(self.slowest_submit, time.monotonic() - job.sent)
        if not job.receipt.duplicate:
            self.outcomes[outcome] += 1
        return job

    async def _run_one(self, **how: Any) -> None:
        job = await self._submit(**how)
        await job.ran.wait()

    def _new_key(self) -> bytes:
        return b"key-%d" % next(self._serials)

    def _passing_key(self) -> bytes:
        """One that a few jobs share, and that is never seen again: whatever stays of it leaks."""
        return b"%d-%d" % (time.monotonic(), random.randrange(4))

    async def _plain(self) -> None:
        await self._run_one()

    async def _prioritised(self) -> None:
        await self._run_one(priority=random.randint(-1_000_000, 1_000_000))

    async def _delayed(self) -> None:
        await self._run_one(delay_ms=random.randint(1, 500))

    async def _grouped(self) -> None:
        await self._run_one(group=self._passing_key())

    async def _of_a_tenant(self) -> None:
        await self._run_one(tenant=self._passing_key(), priority=random.randrange(3))

    async def _duplicated(self) -> None:
        key = self._new_key()
        first = await self._submit(idempotency_key=key)
        again = await self._submit(first.queue, idempotency_key=key)
        if again.receipt.duplicate:
            require(again.receipt.id == first.receipt.id, "a duplicate has another job's id")
            self._must_never_run(again, "a duplicate")
        else:
            require(first.may_be_purged(), "a key that was in use has made a second job")
            await again.ran.wait()
        await first.ran.wait()

    async def _debounced(self) -> None:
        key = self._new_key()
        first = await self._submit(debounce=key, delay_ms=random.randint(1, 100))
        last = await self._submit(first.queue, debounce=key, delay_ms=50)
        if last.receipt.duplicate:
            self._must_never_run(first, "a superseded payload")
        else:
            await first.ran.wait()
        await last.ran.wait()

    async def _expiring_late(self) -> None:
        await self._run_one(expires_ms=random.randint(DAY_MS, 2 * DAY_MS))

    async def _expiring(self) -> None:
        await self._submit(outcome="cancelled", delay_ms=DAY_MS, expires_ms=random.randint(1, 500))

    async def _dependent(self) -> None:
        first = await self._submit(delay_ms=random.randint(0, 100))
        options: dict[str, Any] = random.choice(
            [{"after_jobs": [first.receipt.id]}, {"after_batches": [first.receipt.batch]}]
        )
        with self._while_kept(first):
            await self._run_one(with_results=random.random() < 0.5, **options)
        await first.ran.wait()

    async def _expiring_while_blocked(self) -> None:
        expires_ms = random.randint(1, 500)
        await self._submit(outcome="cancelled", after_jobs=[self._blocker], expires_ms=expires_ms)

    async def _retried(self) -> None:
        await self._run_one(conduct="stumble", backoff_ms=50)

    async def _failing(self) -> None:
        await self._run_one(conduct="fail", outcome="failed", attempts=2, backoff_ms=10)

    async def _awaited(self) -> None:
        job = await self._submit()
        with self._while_kept(job):
            async with self._connection() as connection:
                output = await connection.output(job.receipt.id)
            require(output == job.payload, f"job {job.receipt.id} has the output {output[:99]!r}")
        await job.ran.wait()
