"""An application's load: one keyed job a request, while consumers run them and old ones go."""

import json
import re

from bench.process import require
from bench.producer import Producer
from bench.rig import Figures, Rig
from bench.trials import options, singles

QUEUE = "application"
KEEP_SECONDS = 1
# How far the consumers and the purge may be behind when the load ends, in seconds of that load.
CONSUMERS_LAG = 0.25
PURGE_LAG = 1.5


def require_kept_up(rate: float, unfinished: int, kept: int) -> None:
    require(unfinished <= rate * CONSUMERS_LAG, f"the consumers were {unfinished} jobs behind")
    most = rate * (KEEP_SECONDS + PURGE_LAG)
    require(kept <= most, f"the purge was behind: {kept} jobs were left, at {rate:.0f} a second")


def _metric(metrics: bytes, name: str, *states: str) -> int:
    """The sum of the queue's series, or of those with one of `states`."""
    series = re.findall(rf'^{name}{{(.*queue="{QUEUE}".*)}} (\S+)$', metrics.decode(), re.MULTILINE)
    values = [
        int(float(value))
        for labels, value in series
        if not states or any(f'state="{state}"' in labels for state in states)
    ]
    require(len(values) >= max(len(states), 1), f"/metrics lacks some of {name}")
    return sum(values)


def _check_output(rig: Rig, producer: Producer) -> None:
    """Of the load's last job, whose id is the one before a new job's."""
    (payload,) = rig.input(1).payloads()
    new = json.loads(producer.get(f"/v1/queues/{QUEUE}/jobs", body=payload))["id"]
    output = json.loads(producer.get(f"/v1/jobs/{new - 1}?wait=30s"))["output"]
    require(output == payload.decode(), "a job's output differs from its payload")


def _steady(rig: Rig, producer: Producer, warm_up_seconds: int) -> Figures:
    producer.consume(queue=QUEUE)
    loads = [
        singles.totals(singles.start_posting(rig, producer, QUEUE, f"{seconds}s").finish())
        for seconds in (warm_up_seconds, rig.sizes.steady_seconds)
    ]
    metrics = producer.get("/metrics")
    _check_output(rig, producer)
    unfinished = _metric(metrics, "drainq_jobs", "waiting", "running")
    require_kept_up(loads[-1]["rate"], unfinished, _metric(metrics, "drainq_jobs", "succeeded"))

    def ended() -> bool:
        nonlocal metrics
        metrics = producer.get("/metrics")
        return _metric(metrics, "drainq_jobs", "waiting", "running") == 0

    producer.process.until("running its jobs", ended)
    submitted = _metric(metrics, "drainq_jobs_submitted_total")
    singles.require_stored(rig, submitted - 1, *loads)  # The check of the output added one.
    succeeded = _metric(metrics, "drainq_jobs_finished_total", "succeeded")
    require(succeeded == submitted, f"{succeeded} of {submitted} jobs succeeded")
    figures = {key: loads[-1][key] for key in ("rate", "p99")}
    return {**figures, "producer_mib": producer.process.peak_mib()}


def fresh(rig: Rig) -> Figures:
    store = ["--data", str(rig.directory()), "--keep", f"{KEEP_SECONDS}s"]
    return _steady(rig, Producer(rig, store, http=True), rig.sizes.warm_up_seconds)


def beside_millions(rig: Rig) -> Figures:
    """The stored jobs are waiting in another queue, so they are not purged."""
    data, _ = options.millions_of_keys(rig)
    producer = Producer(rig, ["--data", data, "--keep", f"{KEEP_SECONDS}s"], http=True)
    producer.process.until_quiet()  # It first reads the stored keys into a filter.
    figures = _steady(rig, producer, rig.sizes.stored_warm_up_seconds)
    options.require_keys_stored(rig, producer)
    producer.process.stop()
    return figures
