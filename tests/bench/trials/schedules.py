"""What very many schedules cost while none is due, and when all are due in one second."""

import time
from pathlib import Path

from bench.process import Command, require
from bench.producer import QUEUE, Producer
from bench.rig import Figures, Rig
from bench.servers import start_postgres

DAY = 86_400
LEAD_SECONDS = 3


def _midnights(rig: Rig, store: Command | None) -> Figures:
    """The producer's clock is set to just before all are due. The slower of two nights counts."""
    count = rig.sizes.schedules

    def write() -> Path:
        table = f'[schedules.s{{}}]\nqueue = "{QUEUE}"\ncron = "@daily"\npayload = "x"\n'
        (rig.root / "schedules.toml").write_text("".join(map(table.format, range(count))))
        return rig.root / "schedules.toml"

    environment = {
        "LD_PRELOAD": "/usr/$LIB/faketime/libfaketimeMT.so.1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }

    def set_clock(to: int) -> int:
        offset = to - int(time.time())
        environment["FAKETIME"] = f"{offset:+}"
        return offset

    today = int(time.time()) // DAY * DAY
    set_clock(today)
    producer = Producer(rig, store, environment=environment)
    producer.ask("schedule", "apply", rig.once("schedules.toml", write))
    producer.process.until_quiet()
    before = producer.process.cpu_seconds()
    time.sleep(rig.sizes.seconds)
    cpu = 100 * (producer.process.cpu_seconds() - before) / rig.sizes.seconds
    producer.consume()

    def submit_all(night: int) -> float:
        """From midnight until a status has all the jobs, while consumers are running them."""
        midnight = today + night * DAY
        producer.process.stop()
        due = midnight - set_clock(midnight - LEAD_SECONDS)
        producer.start()
        require(time.time() < due, "the producer was not up by midnight")
        time.sleep(due - time.time())

        def stored() -> int:
            states = ("waiting", "running", "succeeded")
            return sum(queue[state] for queue in producer.status()["queues"] for state in states)

        producer.process.until("submitting", lambda: stored() >= night * count)
        seconds = time.time() - due
        producer.process.until("running", lambda: producer.count("succeeded") == night * count)
        producer.process.until_quiet()
        return seconds

    first = submit_all(1)
    # A day passes, in which the producer checks that each job has succeeded.
    producer.process.stop()
    set_clock(today + DAY + DAY // 2)
    producer.start()
    producer.process.until_quiet()
    # On the second night each schedule has a last job to look at.
    seconds = max(first, submit_all(2))
    require(producer.count("waiting") == 0, "some schedule made a job too many")
    return {"cpu": cpu, "seconds": seconds, "producer_mib": producer.process.peak_mib()}


def sqlite(rig: Rig) -> Figures:
    return _midnights(rig, None)


def postgres(rig: Rig) -> Figures:
    return _midnights(rig, ["--store", start_postgres(rig)])
