"""A drainq producer with its consumers and clients, run as a user would run them."""

import json
import signal
import urllib.request
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from bench.process import PATIENCE_SECONDS, Command, Process, require
from bench.rig import DRIVERS, Figures, Rig, free_port
from bench.workload import Input

QUEUE = "bench"


class Producer:
    """`drainq serve` with default settings, but for its address, its store and HTTP."""

    def __init__(
        self,
        rig: Rig,
        store: Command | None = None,
        http: bool = False,
        environment: Mapping[str, str] | None = None,
        keys: Path | None = None,
    ) -> None:
        self._rig = rig
        self._keys = keys
        self._environment = environment
        port = free_port(4)
        self.address = f"127.0.0.1:{port}"
        self.http_port = port + 3
        self.url = f"http://127.0.0.1:{self.http_port}"
        self._command: Command = [
            rig.programs / "drainq",
            "serve",
            "--listen",
            self.address,
            *(store or ["--data", rig.directory()]),
            *self._credentials("producer"),
            *(["--http", f"127.0.0.1:{self.http_port}"] if http else []),
        ]
        self.consumers: list[Process] = []
        self.start()

    def start(self, *options: str) -> None:
        self.process = self._rig.start([*self._command, *options], self._environment)
        self.process.until_logged("listening on")

    def _credentials(self, role: str) -> Command:
        return ["--credentials", self._keys / f"{role}.key"] if self._keys else []

    def client(self, verb: str, *arguments: str | Path) -> Command:
        connect = ["--connect", self.address]
        program = self._rig.programs / "drainq"
        return [program, verb, *connect, *self._credentials("client"), *arguments]

    def ask(self, verb: str, *arguments: str | Path) -> bytes:
        with self._rig.trial():
            return self._rig.start(self.client(verb, *arguments)).finish().output()

    def get(self, path: str, body: bytes | None = None) -> bytes:
        """With a body it is a POST."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(self.url + path, body, timeout=PATIENCE_SECONDS) as response:
            return bytes(response.read())

    def watched(self, work: Callable[[], Figures]) -> Figures:
        """Adds `health` to the figures of `work`: the slowest answer to /healthz meanwhile."""
        wrk = ["wrk", "--threads=1", "--connections=1", "--duration=1h", "--timeout=60s"]
        script = f"--script={DRIVERS / 'watch_health.lua'}"
        watcher = self._rig.start(["stdbuf", "-oL", *wrk, script, f"{self.url}/healthz"])
        watcher.until("asking", lambda: b"connections" in watcher.output())
        figures = work()
        totals = watcher.stop(signal.SIGINT).output().splitlines()[-1]
        answers, errors, microseconds = map(int, totals.split())
        require(answers > 0 and errors == 0, f"/healthz failed {errors} times in {answers}")
        return {**figures, "health": microseconds / 1000}

    def status(self) -> Any:
        return json.loads(self.ask("status", "--json"))

    def count(self, state: str, queue: str = QUEUE) -> int:
        return sum(each[state] for each in self.status()["queues"] if each["name"] == queue)

    def attach(self, command: Command, count: int) -> list[Process]:
        """Starts consumers, and waits until the producer knows them all."""
        expected = len(self.status()["consumers"]) + count
        added = [self._rig.start(command) for _ in range(count)]
        self.consumers += added
        added[-1].until("connecting", lambda: len(self.status()["consumers"]) == expected)
        return added

    def consume(
        self, count: int = 2, handler: Command = ("--echo",), queue: str = QUEUE
    ) -> list[Process]:
        program = self._rig.programs / "drainq-consumer"
        connect = ["--connect", self.address, *self._credentials("consumer")]
        return self.attach([program, queue, *connect, *handler], count)

    def echo(self, jobs: Input, source: Command | None = None) -> Figures:
        """Times `submit --wait` from its start to its exit, and checks all that it printed."""
        # A child's own peak would include the memory of the Python process that it came from.
        peak = self._rig.directory() / "peak"
        measured: Command = ["/usr/bin/time", "--format", "%M", "--output", peak]
        submit = self.client("submit", QUEUE, "--wait")
        client = self._rig.start([*measured, *submit, *(source or ["--lines", jobs.path])]).finish()
        require(client.output() == jobs.echoed(), "the outputs differ from the payloads")
        return {
            "rate": jobs.count / client.seconds,
            "client_mib": int(peak.read_text()) / 1024,
            "consumer_mib": max(consumer.peak_mib() for consumer in self.consumers),
        }
