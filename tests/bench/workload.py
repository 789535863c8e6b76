"""How much work each trial does, and the payloads that it is made of."""

import base64
import random
from dataclasses import dataclass
from pathlib import Path

SMALL_BYTES = 100
LARGE_BYTES = 1024 * 1024
MIB = 1024 * 1024


@dataclass(frozen=True)
class Sizes:
    """Counts of jobs, unless the name says otherwise. Each keeps its system busy for seconds."""

    jobs: int = 1_000_000
    with_options: int = 200_000
    redis: int = 200_000
    groups: int = 1000
    tenants: int = 1_000_000
    schedules: int = 100_000
    large: int = 96
    backlog: int = 10_000_000
    consumers: int = 200
    round_trips: int = 1500
    connections: int = 50
    single: int = 40_000
    xadds: int = 150_000
    redis_application: int = 160_000
    queues: int = 10_000
    busy_queues: int = 4000
    delays: int = 100_000
    long_polls: int = 5000
    commands: int = 2000
    sleeps: int = 12_800
    persistent: int = 40_000
    celery: int = 1200
    dramatiq: int = 3000
    taskiq: int = 6000
    asubmits: int = 30_000
    tasks: int = 100_000
    task_submits: int = 4000
    waiting_tasks: int = 1000
    chain: int = 1000
    fan_in: int = 5000
    long_chain: int = 10_000
    stepped_jobs: int = 3000
    lone_steps: int = 1000
    signals: int = 30
    long_job_steps: int = 10_000
    further_tries: int = 2  # Of a peer's best settings.
    seconds: int = 2
    steady_seconds: int = 3
    warm_up_seconds: int = 4  # A new producer purges nothing for 3 s.
    stored_warm_up_seconds: int = 10  # Until keys are being written to the index.


QUICK = Sizes(
    jobs=4000,
    with_options=1000,
    redis=4000,
    groups=50,
    tenants=2000,
    schedules=200,
    large=8,
    backlog=40_000,
    consumers=10,
    round_trips=100,
    single=500,
    xadds=3000,
    redis_application=3000,
    queues=100,
    busy_queues=100,
    delays=1000,
    long_polls=100,
    commands=120,
    sleeps=1280,
    persistent=1000,
    celery=150,
    dramatiq=150,
    taskiq=150,
    asubmits=500,
    tasks=1000,
    task_submits=100,
    waiting_tasks=50,
    chain=25,
    fan_in=100,
    long_chain=100,
    stepped_jobs=100,
    lone_steps=20,
    signals=2,
    long_job_steps=1000,
    further_tries=0,
    seconds=1,
    steady_seconds=1,
    stored_warm_up_seconds=4,
)


@dataclass(frozen=True)
class Input:
    """A file with one payload on each line."""

    path: Path
    count: int

    @classmethod
    def write(cls, path: Path, count: int, size: int) -> "Input":
        """Random text: no two payloads are alike, and no store gains by compressing them."""
        source = random.Random(count)
        with path.open("wb") as file:
            file.writelines(
                base64.b64encode(source.randbytes(size * 3 // 4 + 1))[:size] + b"\n"
                for _ in range(count)
            )
        return cls(path, count)

    def payloads(self) -> list[bytes]:
        return self.path.read_bytes().splitlines()

    def echoed(self) -> bytes:
        """What a client prints when every job's output is its payload."""
        return self.path.read_bytes().replace(b"\n", b"")
