"""Many callers that each submit one task at a time, timed alike for drainq and its peers.

A program that uses this takes `FILE CALLERS`, and submits each line of the file.
"""

import asyncio
import sys
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import uvloop


def count() -> int:
    return int(sys.argv[-1])


@cache
def loop() -> asyncio.AbstractEventLoop:
    return uvloop.new_event_loop()


def on_loop(call: Callable[[Any], Awaitable[Any]], items: Sequence[Any]) -> list[Any]:
    """What `call` returns for each item."""
    answers, left = [None] * len(items), enumerate(items)

    async def caller() -> None:
        for index, item in left:
            answers[index] = await call(item)

    async def everyone() -> None:
        await asyncio.gather(*(caller() for _ in range(count())))

    loop().run_until_complete(everyone())
    return answers


def on_threads(call: Callable[[int, Any], Any], items: Sequence[Any]) -> list[Any]:
    """The same for a peer with no asyncio form. `call` also gets its thread's number."""
    answers, threads = [None] * len(items), count()

    def caller(number: int) -> None:
        answers[number::threads] = [call(number, item) for item in items[number::threads]]

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(caller, range(threads)))
    return answers


def measure(
    submit: Callable[[list[str]], list[Any]],
    stored: Callable[[], int],
    fetch: Callable[[list[Any]], Iterable[str]],
) -> None:
    """Prints the rates up to the last submit and up to the last stored result, then the results.

    The first tenth only opens the connections and warms the workers up.
    """
    payloads = Path(sys.argv[-2]).read_text().splitlines()
    jobs: list[Any] = []
    for part in (payloads[: len(payloads) // 10], payloads[len(payloads) // 10 :]):
        started = time.monotonic()
        jobs += submit(part)
        accepted = time.monotonic()
        while stored() < len(jobs):
            time.sleep(0.005)
        finished = time.monotonic()
    print(len(part) / (accepted - started), len(part) / (finished - started))
    print(*fetch(jobs), sep="\n")
