"""`drainq submit --wait` on a pipe that stays open."""

import asyncio
import json
import os
from contextlib import suppress
from pathlib import Path

from bench.process import TrialError, require

from soak.connections import NotFound, ZmqConnection
from soak.load import PATIENCE_SECONDS, QUEUES

QUEUE = "pipe"
PAUSE_SECONDS = 0.1


class Pipe:
    def __init__(self, submit: asyncio.subprocess.Process) -> None:
        assert submit.stdin and submit.stdout
        self._submit, self._input, self._output = submit, submit.stdin, submit.stdout
        self.lines = 0

    def resident_mib(self) -> float:
        pages = int(Path(f"/proc/{self._submit.pid}/statm").read_text().split()[1])
        return pages * os.sysconf("SC_PAGE_SIZE") / 2**20

    async def echo(self, count: int, width: int = 0) -> int:
        """Sends so many lines, checks their results, and returns the id of the last."""
        payloads = [f"line {self.lines + n}".ljust(width, ".") for n in range(count)]
        self.lines += count
        self._input.write("".join(f"{payload}\n" for payload in payloads).encode())
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                for payload in payloads:
                    line = await self._output.readline()
                    require(bool(line), "the pipe's `submit` has ended")
                    job = json.loads(line)
                    require(job.get("output") == payload, f"the result of {payload} is {job}")
        except TimeoutError:
            raise TrialError(f"the pipe has had no result in {PATIENCE_SECONDS} s") from None
        return int(job["id"])

    async def pin_a_job(self, connection: ZmqConnection, blocker: int) -> None:
        """One job of the pipe is awaited throughout, which must not keep the later ones."""
        while True:
            options = {"after_jobs": [await self.echo(1), blocker]}
            with suppress(NotFound):  # It was purged first.
                await connection.submit(QUEUES[0], b"succeed pinned -", options)
                return

    async def run(self, rate: float, stop: asyncio.Event) -> None:
        while not stop.is_set():
            await self.echo(max(1, round(rate * PAUSE_SECONDS)))
            await asyncio.sleep(PAUSE_SECONDS)

    async def close(self) -> None:
        self._input.close()
        status = await asyncio.wait_for(self._submit.wait(), PATIENCE_SECONDS)
        require(status == 0, f"the pipe's `submit` ended with status {status}")
