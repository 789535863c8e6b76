"""Redis and PostgreSQL, each on a loopback port and in a directory of its own."""

import os
import re
import secrets
import shutil
import signal
import statistics
from collections.abc import Mapping
from pathlib import Path

from bench.process import Command
from bench.rig import Rig, free_port


def start_redis(rig: Rig, synced: bool, environment: Mapping[str, str] | None = None) -> int:
    """Returns its port. It takes no snapshots and never rewrites its log."""
    port = free_port()
    command: Command = [
        *("redis-server", "--bind", "127.0.0.1", "--port", str(port)),
        *("--dir", str(rig.directory()), "--logfile", "/dev/stderr", "--save", ""),
        *("--appendonly", "yes" if synced else "no", "--appendfsync", "always"),
        *("--auto-aof-rewrite-percentage", "0"),
    ]
    rig.start(command, environment).until_logged("Ready to accept connections")
    return port


def postgres_programs() -> Path:
    versions = Path("/usr/lib/postgresql").glob("*/bin")
    return max(versions, key=lambda path: float(path.parent.name))


def start_relay(rig: Rig, target: int, round_trip_ms: int) -> int:
    """Returns a port that leads to `target`, that much further away."""
    port = free_port()
    relay: Command = [rig.programs / "drainq-bench-relay", port, target, round_trip_ms * 500]
    rig.start(relay).until_logged("listening")
    return port


def postgres_round_trip_ms(rig: Rig, url: str) -> float:
    """The median for a query that does nothing."""
    queries = ["--command", "SELECT 1"] * 100
    psql: Command = [postgres_programs() / "psql", "--no-psqlrc", url, "--command", r"\timing"]
    printed = rig.start([*psql, *queries], {"LC_ALL": "C"}).finish().output()
    return statistics.median(map(float, re.findall(rb"Time: (\S+) ms", printed)))


def start_postgres(rig: Rig, away_ms: int = 0) -> str:
    """Returns its URL. The settings are initdb's, which syncs every commit."""
    home, port, password = rig.directory(), free_port(), secrets.token_hex()
    (home / "password").write_text(password)
    user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    if user:
        shutil.chown(home, user)
        shutil.chown(home / "password", user)

    initdb: Command = [
        *(str(postgres_programs() / "initdb"), "--pgdata", str(home / "data"), "--no-sync"),
        *("--username", "bench", "--pwfile", str(home / "password"), "--auth", "scram-sha-256"),
        *("--locale", "C", "--encoding", "UTF8"),
    ]
    rig.start(initdb, user=user).finish()
    os.sync()

    postgres: Command = [
        *(str(postgres_programs() / "postgres"), "-D", str(home / "data"), "-k", ""),
        *("-h", "127.0.0.1", "-p", str(port), "-c", "fsync=on", "-c", "synchronous_commit=on"),
    ]
    server = rig.start(postgres, user=user)
    # Its backends leave the process group, so only the server itself can end them.
    rig.cleanup.callback(server.stop, signal.SIGQUIT)
    server.until_logged("ready to accept connections")
    if away_ms:
        port = start_relay(rig, port, away_ms)
    return f"postgresql://bench:{password}@127.0.0.1:{port}/postgres"
