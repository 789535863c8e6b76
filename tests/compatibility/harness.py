"""The released programs and this tree's, with a folder, an address and a store for each test."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import IO, Any

RELEASED = Path(os.environ["DRAINQ_RELEASED"])
CURRENT = Path(os.environ["DRAINQ_CURRENT"])
PATIENCE_SECONDS = 120

Process = subprocess.Popen[str]


def eventually(what: str, reached: Callable[[], object], pause: float = 0.05) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not reached():
        assert time.monotonic() < deadline, f"waited in vain until {what}"
        time.sleep(pause)


def jsonl(records: Iterable[Mapping[str, object]]) -> str:
    return "".join(json.dumps(record) + "\n" for record in records)


def end(process: Process, how: signal.Signals = signal.SIGTERM) -> int:
    process.send_signal(how)
    return process.wait(PATIENCE_SECONDS)


class Site(unittest.TestCase):
    """`programs`, wherever it is an argument, is RELEASED or CURRENT."""

    def setUp(self) -> None:
        self.dir = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.address = f"unix:{self.dir}/socket"
        self.store = ["--data", "data"]
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("DRAINQ_", "PG"))}
        self.env["DRAINQ_CONNECT"] = self.address
        self.env["DRAINQ_CONNECT_TIMEOUT"] = f"{PATIENCE_SECONDS}s"

    def start(self, *command: str | Path, log: str = "others.log", **options: Any) -> Process:
        with (self.dir / log).open("a") as stderr:
            process = subprocess.Popen(
                command, cwd=self.dir, env=self.env, stderr=stderr, text=True, **options
            )
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def start_fed(self, *command: str | Path, **options: Any) -> tuple[Process, IO[str]]:
        process = self.start(*command, stdin=subprocess.PIPE, bufsize=1, **options)
        assert process.stdin
        return process, process.stdin

    def start_producer(self, programs: Path, *options: str) -> Process:
        (self.dir / "producer.log").unlink(missing_ok=True)
        # No lease lapses, however slow the machine.
        serve = ["serve", "--listen", self.address, "--consumer-timeout", "10m", *self.store]
        return self.start(programs / "drainq", *serve, *options, log="producer.log")

    def producer_log(self) -> str:
        return (self.dir / "producer.log").read_text()

    def until_logged(self, producer: Process, text: str) -> None:
        def logged() -> bool:
            ended = producer.poll() is not None
            log = self.producer_log()
            assert text in log or not ended, log
            return text in log

        eventually(f"the producer logs {text!r}", logged, pause=0.002)

    def serve(self, programs: Path, *options: str) -> Process:
        producer = self.start_producer(programs, *options)
        self.until_logged(producer, "listening on")
        return producer

    def consume(self, programs: Path, queue: str, script: str | None, *options: str) -> Process:
        """The script has the payload in $1. Without one, the consumer echoes."""
        handler = ["--", "sh", "-c", script, "sh", "{}"] if script else ["--echo"]
        return self.start(programs / "drainq-consumer", queue, *options, *handler)

    def attempt(
        self, programs: Path, *words: str, stdin: str = ""
    ) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [programs / "drainq", *words],
            input=stdin,
            cwd=self.dir,
            env=self.env,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )

    def ask(self, programs: Path, *words: str, stdin: str = "", status: int = 0) -> list[Any]:
        """What a command prints with --json."""
        done = self.attempt(programs, *words, "--json", stdin=stdin)
        self.assertEqual(done.returncode, status, f"{words}: {done.stderr}")
        return [json.loads(line) for line in done.stdout.splitlines()]

    def use_postgres(self) -> None:
        bindir = Path(subprocess.check_output(["pg_config", "--bindir"], text=True).strip())
        home = self.enterContext(tempfile.TemporaryDirectory())
        user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        if user:
            shutil.chown(home, user)
        quietly: dict[str, Any] = {"user": user, "cwd": home, "stdout": subprocess.DEVNULL}
        initdb = ["-D", "data", "-U", "tester", "--no-sync", "--auth=trust", "--locale=C"]
        subprocess.run([bindir / "initdb", *initdb], check=True, **quietly)
        control = [str(bindir / "pg_ctl"), "-D", "data", "-l", "log"]
        settings = f"-h '' -k {home} --fsync=off"
        subprocess.run([*control, "-o", settings, "start"], check=True, **quietly)
        self.addCleanup(lambda: subprocess.run([*control, "-m", "immediate", "stop"], **quietly))
        self.store = ["--store", f"postgresql://tester@/postgres?host={home}"]
