"""The released programs and this tree's, with a folder, an address and a store for each test."""

import json
import os
import shutil
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

RELEASED = Path(os.environ["DRAINQ_RELEASED"])
CURRENT = Path(os.environ["DRAINQ_CURRENT"])
PATIENCE_SECONDS = 120

Process = subprocess.Popen[str]


def eventually(what: str, reached: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not reached():
        assert time.monotonic() < deadline, f"waited in vain until {what}"
        time.sleep(0.05)


def jsonl(records: Iterable[Mapping[str, object]]) -> str:
    return "".join(json.dumps(record) + "\n" for record in records)


def end(process: Process) -> int:
    process.terminate()
    return process.wait(PATIENCE_SECONDS)


class Site(unittest.TestCase):
    """`programs`, wherever it is an argument, is RELEASED or CURRENT."""

    def setUp(self) -> None:
        self.dir = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.dir / "started").touch()
        self.store = ["--data", "data"]
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(("DRAINQ_", "PG"))}
        self.env["DRAINQ_CONNECT"] = f"unix:{self.dir}/first"
        self.env["DRAINQ_CONNECT_TIMEOUT"] = f"{PATIENCE_SECONDS}s"

    def start(self, *command: str | Path, log: str = "others.log", **options: Any) -> Process:
        with (self.dir / log).open("a") as stderr:
            process = subprocess.Popen(
                command, cwd=self.dir, env=self.env, stderr=stderr, text=True, **options
            )
        self.enterContext(process)
        self.addCleanup(process.kill)
        return process

    def serve(self, programs: Path, socket: str = "first") -> Process:
        log = self.dir / f"{socket}.log"
        log.unlink(missing_ok=True)
        serve = ["serve", "--listen", f"unix:{self.dir}/{socket}", *self.store]
        producer = self.start(programs / "drainq", *serve, log=log.name)

        def listens() -> bool:
            self.assertIsNone(producer.poll(), log.read_text())
            return "listening on" in log.read_text()

        eventually("the producer listens", listens)
        return producer

    def consume(self, programs: Path, queues: str) -> Process:
        options = ["-j", "8", "--grace", "inf"]
        handler = Path(__file__).with_name("handler")
        return self.start(programs / "drainq-consumer", queues, *options, "--", handler, "{}")

    def relay(self, programs: Path, database: str) -> Process:
        installed = self.attempt(programs, "outbox", "install", "--database", database)
        self.assertEqual(installed.returncode, 0, installed.stderr)
        return self.start(programs / "drainq", "outbox", "relay", "--database", database)

    def started(self) -> list[str]:
        """The payload of each run so far, in the order of their starts."""
        return (self.dir / "started").read_text().split()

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

    def ask(self, programs: Path, *words: str, stdin: str = "") -> list[Any]:
        """What a command prints with --json."""
        done = self.attempt(programs, *words, "--json", stdin=stdin)
        self.assertEqual(done.returncode, 0, f"{words}: {done.stderr}")
        return [json.loads(line) for line in done.stdout.splitlines()]

    def start_postgres(self) -> str:
        """Returns its URL."""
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
        return f"postgresql://tester@/postgres?host={home}"
