"""To a worker, the tasks of the Python rows. As a program, `NAME FILE` does one row's work.

It prints the seconds that took, and then the results.
"""

import asyncio
import os
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import drainq

app = drainq.App()


@app.task
def echo(payload: str) -> str:
    return payload


@app.task
async def aecho(payload: str) -> str:
    return payload


@app.task
async def echo_at(payload: str, moment: float) -> tuple[str, float]:
    await asyncio.sleep(moment - time.monotonic())
    return payload, time.monotonic()


@app.task
def wait() -> None:
    os.write(2, b"waiting\n")
    time.sleep(3600)


@app.task
async def await_() -> None:
    os.write(2, b"waiting\n")
    await asyncio.sleep(3600)


@app.task
def number(n: int) -> int:
    return n


@app.task
def total(more: int) -> int:
    return sum(drainq.current_job().results(), more)


def work(name: str, count: int, payloads: list[str]) -> Iterable[object]:
    if name in ("map", "map-async"):
        return list((echo if name == "map" else aecho).map(iter(payloads)).results())
    if name == "submit":
        return [echo.submit(payload).id for payload in payloads]
    if name == "chain":
        job = number.submit(1)
        for _ in range(count - 1):
            job = total.options(after=job, with_results=True).submit(1)
        return [job.result()]
    if name == "fan-in":
        return [total.options(after=number.map(range(count)), with_results=True).submit(0).result()]
    {"wait": wait, "await": await_}[name].map([()] * count)
    return []


if __name__ == "__main__":
    lines = Path(sys.argv[2]).read_text().splitlines()
    app.client.status()
    echo.job(1)  # Loads Pydantic, which the clock leaves out like the other imports.
    started = time.monotonic()
    results = work(sys.argv[1], len(lines), lines)
    print(time.monotonic() - started, *results, sep="\n")
