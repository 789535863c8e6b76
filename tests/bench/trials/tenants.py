"""Whether a small tenant waits for a big one, and what very many tenants cost."""

import json
import time
from pathlib import Path

from bench.process import require
from bench.producer import QUEUE, Producer
from bench.rig import Figures, Rig

SMALL_JOBS = 10


def fairness(rig: Rig) -> Figures:
    """Counts the big tenant's starts, from when the small one's jobs are stored to its last start."""
    producer = Producer(rig)
    big = rig.directory() / "big"
    big.write_text("0.02\n" * rig.sizes.with_options)
    producer.ask("submit", QUEUE, "--tenant", "big", "--batch", "big", "--lines", big)
    consumer, _ = producer.consume(handler=("-j", "2", "--", "sleep", "{}"))
    consumer.until("working", lambda: producer.count("succeeded") > 100)

    small = ["0.02"] * SMALL_JOBS
    producer.ask("submit", QUEUE, "--tenant", "small", "--batch", "small", "--wait", *small)
    producer.ask("pause", QUEUE)
    consumer.until("pausing", lambda: producer.count("running") == 0)
    jobs = {
        batch: [
            json.loads(line)
            for line in producer.ask("list", "--batch", batch, "--state", "succeeded", "--json")
            .decode()
            .splitlines()
        ]
        for batch in ("big", "small")
    }
    require(len(jobs["small"]) == SMALL_JOBS, "the small tenant's jobs did not all succeed")
    stored = jobs["small"][0]["submitted_at"]
    last = max(job["started_at"] for job in jobs["small"])
    return {"starts": sum(stored <= job["started_at"] <= last for job in jobs["big"])}


def _one_job_each(rig: Rig, count: int) -> Figures:
    """All the jobs are stored before any runs, and both parts are timed."""
    def write() -> Path:
        with (rig.root / f"tenants-{count}").open("w") as file:
            file.writelines(f'{{"payload":"x","tenant":"tenant-{n}"}}\n' for n in range(count))
        return rig.root / f"tenants-{count}"

    records = rig.once(f"tenants-{count}", write)
    producer = Producer(rig)
    producer.ask("pause", QUEUE)
    producer.consume()
    start = time.monotonic()
    producer.ask("submit", QUEUE, "--batch", "all", "--jsonl", records)
    producer.ask("resume", QUEUE)
    outputs = producer.ask("results", "all", "--wait")
    seconds = time.monotonic() - start
    require(outputs.count(b"x") == count, "some results are missing")
    return {"time": 1e6 * seconds / count, "producer_mib": producer.process.peak_mib()}


def many(rig: Rig) -> Figures:
    return _one_job_each(rig, rig.sizes.tenants)


def fewer(rig: Rig) -> Figures:
    return _one_job_each(rig, rig.sizes.tenants // 10)
