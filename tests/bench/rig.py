"""What a trial works with: programs, inputs, directories and ports."""

import os
import random
import shutil
import socket
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, TypeVar, cast

from bench.process import Command, Process, TrialError
from bench.workload import SMALL_BYTES, Input, Sizes

PROJECT = Path(__file__).resolve().parents[2]
DRIVERS = Path(__file__).parent / "drivers"
PYTHON = "/usr/bin/python3"

Figures = dict[str, float]
T = TypeVar("T")


def free_port(count: int = 1) -> int:
    """The first of `count` free loopback ports, below those that the kernel gives to clients."""
    for first in random.sample(range(20_000, 32_000), 100):
        with ExitStack() as sockets:
            try:
                for port in range(first, first + count):
                    sockets.enter_context(socket.socket()).bind(("127.0.0.1", port))
            except OSError:
                continue
            return first
    raise TrialError("no free port on loopback")


class Rig:
    def __init__(self, programs: Path, root: Path, sizes: Sizes) -> None:
        self.programs = programs
        self.root = root
        self.sizes = sizes
        self.peer_settings: dict[str, str] = {}
        self.facts: dict[str, str] = {}  # Published with the machine's.
        self.cleanup = ExitStack()
        self._kept: dict[str, object] = {}
        # The caller's settings must not tune a system, or point it at another server.
        self._environment = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("DRAINQ_", "PG", "CELERY_", "PARALLEL"))
        }

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Ends the processes and removes the directories that are made inside it."""
        outer = self.cleanup
        try:
            with ExitStack() as self.cleanup:
                yield
        finally:
            self.cleanup = outer

    def once(self, name: str, make: Callable[[], T]) -> T:
        """For what is too costly to make again in each run."""
        if name not in self._kept:
            self._kept[name] = make()
            os.sync()
        return cast(T, self._kept[name])

    def input(self, count: int, size: int = SMALL_BYTES) -> Input:
        name = f"input-{count}x{size}"
        return self.once(name, lambda: Input.write(self.root / name, count, size))

    def directory(self) -> Path:
        path = Path(tempfile.mkdtemp(dir=self.root))
        # In reverse order: the next trial's syncs must not pay for this removal.
        self.cleanup.callback(os.sync)
        self.cleanup.callback(shutil.rmtree, path)
        return path

    def start(
        self,
        command: Command,
        environment: Mapping[str, str] | None = None,
        stdin: IO[bytes] | int = subprocess.DEVNULL,
        user: str | None = None,
    ) -> Process:
        process = Process(command, {**self._environment, **(environment or {})}, stdin, user)
        self.cleanup.callback(process.close)
        return process

    def slow_sync(self) -> dict[str, str]:
        """The environment in which each of a process's syncs takes 5 ms."""
        return {"LD_PRELOAD": str(self.programs / "drainq-bench-slow-sync.so")}

    def fastest(self, peer: str, settings: Mapping[str, T], rate: Callable[[T], float]) -> T:
        """The setting with which a peer does best on this machine, found in the first run."""

        def attempt(name: str) -> float:
            with self.trial():
                return rate(settings[name])

        if peer not in self.peer_settings:
            # The machine's speed varies, so the best few are tried again.
            rates = {name: attempt(name) for name in settings}
            for name in sorted(rates, key=rates.__getitem__)[-3:] * self.sizes.further_tries:
                rates[name] = max(rates[name], attempt(name))
            self.peer_settings[peer] = max(rates, key=rates.__getitem__)
        return settings[self.peer_settings[peer]]
