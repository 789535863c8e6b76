"""The hardware and the software that a run's figures belong to."""

import os
import platform
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from bench.servers import postgres_programs
from bench.workload import MIB


def _output(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False).stdout.strip()


def file_system(directory: Path) -> str:
    return _output("findmnt", "--noheadings", "--output=FSTYPE", "--target", directory)


def _sync_ms(directory: Path) -> float:
    times = []
    with tempfile.TemporaryFile(dir=directory, buffering=0) as file:
        for _ in range(100):
            file.write(os.urandom(4096))
            started = time.monotonic()
            os.fdatasync(file)
            times.append(time.monotonic() - started)
    return statistics.median(times) * 1000


def describe(data: Path) -> dict[str, str]:
    processor = (
        _output("env", "LC_ALL=C", "lscpu").partition("Model name:")[2].split("\n")[0].strip()
    )
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / MIB / 1024
    postgres = f"postgresql-{postgres_programs().parent.name}"
    packages = ("redis-server", postgres, "findutils", "parallel", "wrk")
    peers = _output("dpkg-query", "-Wf", "${Package} ${source:Upstream-Version}\n", *packages)
    return {
        "Machine": f"{len(os.sched_getaffinity(0))} cores of {processor}, {memory:.0f} GiB",
        "Disk": f"{file_system(data)}; syncing a 4 KiB append takes {_sync_ms(data):.2f} ms",
        "System": platform.freedesktop_os_release()["PRETTY_NAME"],
        "Packages": ", ".join(peers.splitlines()),
    }
