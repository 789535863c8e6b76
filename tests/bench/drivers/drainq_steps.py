"""To a worker, the tasks of the rows about steps. As a program, `NAME COUNT` does one row's work.

It prints the row's figure, and fails if a result is wrong.
"""

import statistics
import sys
import time
from collections.abc import Callable

import drainq

app = drainq.App()
STEPS_A_WAIT = 100


def add_one(number: int) -> int:
    return number + 1


@app.task
def count_up(number: int, steps: int) -> tuple[int, float]:
    job, started = drainq.current_job(), time.monotonic()
    for step in range(steps):
        number = job.step(f"step-{step}", add_one, number)
    return number, time.monotonic() - started


@app.task
async def acount_up(number: int, steps: int) -> tuple[int, float]:
    job, started = drainq.current_job(), time.monotonic()
    for step in range(steps):
        number = await job.astep(f"step-{step}", add_one, number)
    return number, time.monotonic() - started


@app.task
def approve() -> float:
    """The seconds since the signal was sent."""
    signal = drainq.current_job().wait("approval", signals=["approved"])
    return time.monotonic() - float(signal.value)


@app.task
def converse(steps: int) -> int:
    job, number = drainq.current_job(), 0
    for step in range(steps):
        number = job.step(f"step-{step}", add_one, number)
        if (step + 1) % STEPS_A_WAIT == 0:
            job.wait(f"wait-{step}", signals=["go"])
    return number


def until_suspended(queue: str) -> None:
    """A `show` would fetch all the job's steps."""
    while app.client.status(queue).queues[0].blocked_by != "signal":
        time.sleep(0.001)


def many(count: int, plain: bool = False) -> float:
    started, task = time.monotonic(), count_up if plain else acount_up
    results = list(task.map((number, 10) for number in range(count)).results())
    assert [number for number, _ in results] == list(range(10, count + 10))
    return 10 * count / (time.monotonic() - started)


def plain(count: int) -> float:
    return many(count, plain=True)


def lone(count: int) -> float:
    number, seconds = count_up.submit(0, count).result()
    assert number == count
    return 1000 * seconds / count


def signal(count: int) -> float:
    times = []
    for _ in range(count):
        job = approve.submit()
        until_suspended(approve.queue)
        time.sleep(0.02)
        job.signal("approved", str(time.monotonic()))
        times.append(job.result())
    return 1000 * statistics.median(times)


def long(count: int) -> float:
    started, job = time.monotonic(), converse.submit(count)
    for _ in range(count // STEPS_A_WAIT):
        until_suspended(converse.queue)
        job.signal("go")
    assert job.result() == count
    return 1000 * (time.monotonic() - started) / count


if __name__ == "__main__":
    many(20)
    plain(20)
    rows: dict[str, Callable[[int], float]] = {"many": many, "plain": plain, "lone": lone, "signal": signal, "long": long}
    print(rows[sys.argv[1]](int(sys.argv[2])))
