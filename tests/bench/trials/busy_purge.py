"""What submitters feel while millions of keyed jobs pass --keep at once."""

import json
import os
import shutil
import signal
import time
from pathlib import Path

from bench.process import require
from bench.producer import Producer
from bench.rig import Figures, Rig
from bench.trials.options import STORED, store_keyed
from bench.trials.singles import post_briefly, posted, start_posting

# Jobs leave the counts before their rows are gone. The oldest batch goes first, so the purge has
# ended once the batch of this queue, which finished last, is gone too.
LAST = "last"
COPIES = 2


def fill(rig: Rig, data: Path) -> Path:
    with rig.trial():
        producer = Producer(rig, store=["--data", data])
        producer.consume(queue=f"{STORED},{LAST}")
        jobs = store_keyed(rig, producer, COPIES, rig.sizes.jobs)
        require(jobs == COPIES * rig.sizes.jobs, "a key was not new")
        producer.process.until("working", lambda: producer.count("succeeded", STORED) == jobs)
        producer.ask("submit", LAST, "--wait", "one", "two")
        producer.process.stop()
    return data


def submits(rig: Rig) -> Figures:
    """The rate and the time count from when the first jobs go. "Before" is with no purge."""
    data = rig.directory() / "data"
    shutil.copytree(rig.once("finished", lambda: fill(rig, rig.root / "finished")), data)
    os.sync()
    producer = Producer(rig, store=["--data", data], http=True)
    before = post_briefly(rig, producer, "before")
    producer.process.stop()
    producer.start("--keep", "1ms")

    def counts(state: str) -> dict[str, int]:
        return {q["name"]: q[state] for q in json.loads(producer.get("/v1/status"))["queues"]}

    # A new producer first gives its readers some seconds to come back.
    load = start_posting(rig, producer, "during", "1h")
    load.until("purging", lambda: counts("succeeded").get(STORED, 0) < COPIES * rig.sizes.jobs)
    began, stored = time.monotonic(), counts("waiting")["during"]
    load.until("ending the purge", lambda: not any(counts("succeeded").values()))
    stored = counts("waiting")["during"] - stored
    seconds = time.monotonic() - began
    # wrk times only the requests that were answered.
    waiting = counts("waiting")["during"] + rig.sizes.connections
    load.until("submitting", lambda: counts("waiting")["during"] > waiting)
    during = posted(rig, producer, "during", load.stop(signal.SIGINT))
    return {
        "slowest": during["slowest"],
        "slowest_before": before["slowest"],
        "rate": stored / seconds,
        "rate_before": before["rate"],
        "seconds": seconds,
    }
