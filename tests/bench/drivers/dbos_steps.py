"""`NAME COUNT THREADS` does the work of drainq_steps.py with DBOS, and prints the row's figure."""

import os
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from dbos import DBOS

DBOS(config={"name": "bench", "system_database_url": os.environ["BENCH_POSTGRES"]})


@DBOS.step()
def add_one(number: int) -> int:
    return number + 1


@DBOS.workflow()
def count_up(number: int, steps: int) -> tuple[int, float]:
    started = time.monotonic()
    for _ in range(steps):
        number = add_one(number)
    return number, time.monotonic() - started


@DBOS.workflow()
def approve() -> float:
    sent = DBOS.recv("approved")
    return time.monotonic() - float(sent)


def many(count: int) -> float:
    started = time.monotonic()
    with ThreadPoolExecutor(int(sys.argv[3])) as threads:
        results = list(threads.map(count_up, range(count), [10] * count))
    assert [number for number, _ in results] == list(range(10, count + 10))
    return 10 * count / (time.monotonic() - started)


def lone(count: int) -> float:
    number, seconds = count_up(0, count)
    assert number == count
    return float(1000 * seconds / count)


def signal(count: int) -> float:
    times = []
    for _ in range(count):
        job = DBOS.start_workflow(approve)
        time.sleep(0.04)
        DBOS.send(job.workflow_id, time.monotonic(), "approved")
        times.append(job.get_result())
    return float(1000 * statistics.median(times))


if __name__ == "__main__":
    DBOS.launch()
    many(20)
    print({"many": many, "lone": lone, "signal": signal}[sys.argv[1]](int(sys.argv[2])))
    DBOS.destroy()
