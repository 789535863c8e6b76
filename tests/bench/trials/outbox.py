"""Jobs that an application commits in PostgreSQL, and a relay passes on."""

import json
import time

from bench.process import Command, Process, require
from bench.producer import QUEUE, Producer
from bench.rig import DRIVERS, PYTHON, Figures, Rig
from bench.servers import postgres_programs, start_postgres
from bench.trials.latency import percentiles
from bench.workload import Input


def _install(rig: Rig) -> str:
    url = start_postgres(rig)
    rig.start([rig.programs / "drainq", "outbox", "install", "--database", url]).finish()
    return url


def _psql(url: str, *statements: str) -> Command:
    commands = [word for each in statements for word in ("--command", each)]
    return [postgres_programs() / "psql", "-XAtq", "--set=ON_ERROR_STOP=1", url, *commands]


def _start_relay(rig: Rig, producer: Producer, url: str) -> Process:
    return rig.start(producer.client("outbox", "relay", "--database", url))


def backlog(rig: Rig) -> Figures:
    """From the relay's start until the table is empty."""
    url, producer, jobs = _install(rig), Producer(rig), rig.input(rig.sizes.with_options)
    fill = _psql(
        url,
        "CREATE TEMPORARY TABLE input (payload text)",
        f"\\copy input FROM '{jobs.path}'",
        f"SELECT count(drainq_submit('{QUEUE}', payload)) FROM input",
    )
    rig.start(fill).finish()
    # Rows leave in order, so it is enough to watch the last.
    until_empty = (
        f"DO $$ BEGIN WHILE EXISTS (SELECT FROM drainq_outbox WHERE id = {jobs.count}) "
        "LOOP COMMIT; PERFORM pg_sleep(0.005); END LOOP; END $$"
    )
    relay = _start_relay(rig, producer, url)
    rig.start(_psql(url, until_empty)).finish()
    seconds = time.monotonic() - relay.started
    relay.stop()
    require(producer.count("waiting") == jobs.count, "the jobs are not as many as the rows")
    return {"rate": jobs.count / seconds}


def latency(rig: Rig) -> Figures:
    """From drainq_submit, just before its commit, to the handler. 50 a second, at random times."""
    url, producer, count = _install(rig), Producer(rig), rig.sizes.round_trips // 5
    producer.consume(handler=["--persistent", "-j", "1", "--", PYTHON, DRIVERS / "age_handler.py"])
    relay = _start_relay(rig, producer, url)
    relay.until_logged("relaying")
    script = rig.directory() / "submit.sql"
    script.write_text(
        f"SELECT drainq_submit('{QUEUE}', extract(epoch FROM clock_timestamp())::text)"
    )
    pgbench: Command = [postgres_programs() / "pgbench", "--no-vacuum", "--rate=50"]
    rig.start([*pgbench, f"--transactions={count}", "--file", script, url]).finish()
    relay.until("every job ran", lambda: producer.count("succeeded") == count)
    batch = json.loads(producer.ask("show", "1", "--json"))["batch"]
    results = producer.ask("results", batch, "--json").splitlines()
    seconds = "\n".join(json.loads(line)["output"] for line in results)
    return percentiles(seconds.encode(), Input(script, count))
