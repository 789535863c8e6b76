"""A caller for each line of `FILE` waits in `aresult`, for jobs that end at random times.

It prints a line for each: how many seconds after its task's end the result came, and the result.
"""

import asyncio
import random
import sys
import time
from pathlib import Path

import drainq
import uvloop
from drainq_tasks import echo_at

FIRST_END_SECONDS = 1.5
LAST_END_SECONDS = 3.5


async def wait(job: drainq.Job[tuple[str, float]]) -> str:
    payload, ended = await job.aresult()
    return f"{time.monotonic() - ended} {payload}"


async def main(payloads: list[str]) -> None:
    await (await echo_at.asubmit("", 0)).aresult()
    first, last = time.monotonic() + FIRST_END_SECONDS, time.monotonic() + LAST_END_SECONDS
    jobs = await asyncio.gather(
        *(echo_at.asubmit(payload, random.uniform(first, last)) for payload in payloads)
    )
    if time.monotonic() > first:
        sys.exit("jobs ended before their callers began to wait")
    print(*await asyncio.gather(*map(wait, jobs)), sep="\n")


uvloop.run(main(Path(sys.argv[1]).read_text().splitlines()))
