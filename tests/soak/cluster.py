"""A producer on one of the stores, with its consumers and a schedule."""

import os
import re
from pathlib import Path

from bench.process import Command, Process
from bench.rig import PYTHON, Rig, free_port
from bench.servers import postgres_programs, start_postgres

from soak import pipe
from soak.load import KEEP_SECONDS, QUEUES

SCHEDULE = "ticks"


class Cluster:
    def __init__(self, rig: Rig, store: str) -> None:
        self._rig = rig
        self._data = rig.directory()
        self._url = start_postgres(rig) if store == "postgres" else None
        if self._url:
            # The tables level off at what is written between two visits of autovacuum. At its usual
            # pace that takes many minutes, and is large enough to hide a leak.
            self._sql("ALTER SYSTEM SET autovacuum_naptime = '5s'")
            self._sql("SELECT pg_reload_conf()")
        port = free_port(4)
        self.address, self.http_port = f"127.0.0.1:{port}", port + 3
        self.producer = rig.start(
            [
                *(rig.programs / "drainq", "serve", "--listen", self.address),
                *(("--store", self._url) if self._url else ("--data", self._data)),
                *("--http", f"127.0.0.1:{self.http_port}", "--keep", f"{KEEP_SECONDS}s"),
            ]
        )
        self.producer.until_logged("listening on")

        self.fifo = rig.directory() / "ran"
        os.mkfifo(self.fifo)
        handler: Command = ["--persistent", "--", PYTHON, Path(__file__).with_name("handler.py")]
        self.consumers = [
            self._consume(",".join(QUEUES), *handler, self.fifo),
            self._consume(",".join(QUEUES), *handler, self.fifo),
            self._consume(f"{pipe.QUEUE},{SCHEDULE}", "--echo"),
        ]
        self.ask("schedule", "set", SCHEDULE, "--queue", SCHEDULE, "--every", "200ms")
        # On a busy machine PostgreSQL makes the tables more slowly than a starting producer waits.
        starting = self.producer.log().splitlines()
        self._excused = [line for line in starting if line.endswith("has not answered yet")]

    def _consume(self, queues: str, *handler: str | int | Path) -> Process:
        program = self._rig.programs / "drainq-consumer"
        options: Command = ["--connect", self.address, "-j", 2, "--log-level", "warn"]
        return self._rig.start([program, queues, *options, *handler])

    def _output(self, command: Command) -> bytes:
        process = self._rig.start(command).finish()
        output = process.output()
        process.close()
        return output

    def _sql(self, query: str) -> bytes:
        return self._output([postgres_programs() / "psql", "-XAt", str(self._url), "-c", query])

    def client(self, *words: str) -> list[str]:
        return [str(self._rig.programs / "drainq"), *words, "--connect", self.address]

    def ask(self, *words: str) -> None:
        self._output(self.client(*words))

    def disk_mib(self) -> float:
        if self._url:
            return int(self._sql("SELECT pg_database_size(current_database())")) / 2**20
        return sum(file.stat().st_size for file in self._data.iterdir()) / 2**20

    def logged(self, level: str) -> list[str]:
        """A line that the logger did not write, such as an abort's, counts as an error."""
        logs = [process.log() for process in (self.producer, *self.consumers)]
        lines = [line for log in logs for line in log.split("\n")[:-1]]
        return [line for line in lines if _level(line) == level and line not in self._excused]

    def stop(self) -> None:
        for process in (*self.consumers, self.producer):
            process.stop()


def _level(line: str) -> str:
    found = re.match(r"\S+Z (info|warn) ", line)
    return found[1] if found else "error"
