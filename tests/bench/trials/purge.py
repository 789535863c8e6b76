"""How fast a producer removes jobs that have been kept long enough."""

import json
import time

from bench.process import RESTING_CPU_SECONDS
from bench.producer import Producer


def rate(producer: Producer, jobs: int) -> float:
    """Restarts a producer whose jobs are all final, with a --keep that they have outlasted."""
    producer.process.stop()
    producer.start("--keep", "1ms")
    process = producer.process
    began, used = time.monotonic(), process.cpu_seconds()

    def emptied() -> bool:
        nonlocal began, used
        left = sum(queue["succeeded"] for queue in json.loads(producer.get("/v1/status"))["queues"])
        before, used = used, process.cpu_seconds()
        # A new producer first gives its readers some seconds to come back.
        if left == jobs and used - before < RESTING_CPU_SECONDS:
            began = time.monotonic()
        return left == 0

    process.until("purging its jobs", emptied)
    # Jobs may leave the counts before their rows are gone.
    return jobs / (process.until_quiet() - began)
