"""What CHANGELOG.md says does not work between the two steps, and in the wrong order."""

import json
import subprocess
from pathlib import Path

from harness import CURRENT, RELEASED, Site, end, eventually

REFUSED_BY_THE_RELEASE = [
    "submit q x --header a=b",
    "show --queue q --key k",
    "limit q --breaker on",
    "schedule list --owner shop",
    "schedule apply schedules.toml --prune",
]
REFUSED_BY_THIS_TREE = [
    "submit q x --tenant t",
    "submit q x --debounce k",
    "submit q x --expires 1h",
    "submit q x --after-job 1",
    "list --queue q --payload x",
    "status --queue q",
]


class Gaps(Site):
    def check_refused(self, programs: Path, commands: list[str]) -> None:
        for command in commands:
            done = self.attempt(programs, *command.split())
            self.assertEqual(done.returncode, 2, command)
            self.assertRegex(done.stderr, "upgrade (it|the producer) first")
        self.assertEqual(self.ask(programs, "status")[0]["queues"], [])

    def test_the_released_producer_refuses_what_is_new(self) -> None:
        self.serve(RELEASED)
        (self.dir / "schedules.toml").write_text('[schedules.s]\nqueue = "q"\nevery = "1h"\n')
        self.check_refused(CURRENT, REFUSED_BY_THE_RELEASE)

    def test_jobs_with_results_wait_for_the_new_producer_and_many_hold_up_a_queue(self) -> None:
        released = self.serve(RELEASED)
        self.consume(CURRENT, "q")
        self.ask(CURRENT, "submit", "q", "first", "--wait")
        after = ["--after-job", "1", "--with-results"]
        self.ask(CURRENT, "submit", "q", "dependent-0", *after)
        self.ask(CURRENT, "submit", "q", "passes", "--wait")
        self.ask(CURRENT, "submit", "q", *(f"dependent-{n}" for n in range(1, 500)), *after)
        self.ask(CURRENT, "submit", "q", "behind", "--batch", "behind")
        self.consume(CURRENT, "other")
        self.ask(CURRENT, "submit", "other", "elsewhere", "--wait")
        self.assertEqual(self.started(), ["first", "passes", "elsewhere"])

        self.assertEqual(end(released), 0)
        self.serve(CURRENT)
        self.ask(CURRENT, "results", "behind", "--wait")
        eventually("all have started", lambda: len(self.started()) == 504)

    def test_a_new_consumer_passes_the_trial_of_the_released_chart(self) -> None:
        self.env |= {"DRAINQ_RELEASE": "v2", "TMPDIR": str(self.dir)}
        self.serve(RELEASED)
        self.consume(CURRENT, "q")
        self.ask(RELEASED, "submit", "q", *map(str, range(100)), "--wait")
        health = self.start(RELEASED / "drainq-consumer", "--health", stdout=subprocess.DEVNULL)
        self.assertEqual(health.wait(), 0)
        for programs in [RELEASED, CURRENT]:
            self.ask(programs, "release", "wait", "v2")

    def test_the_release_neither_copies_nor_opens_a_converted_store(self) -> None:
        released = self.serve(RELEASED)
        self.ask(RELEASED, "submit", "q", "kept", "--batch", "b")
        self.ask(CURRENT, "backup", "drainq.db")
        self.assertEqual(end(released), 0)
        producer = self.serve(CURRENT)
        self.ask(CURRENT, "list", "--batch", "b")

        self.assertEqual(self.attempt(RELEASED, "backup", "copy.db").returncode, 3)
        self.assertEqual(list(self.dir.glob("copy.db*")), [])
        self.assertEqual(end(producer), 0)
        refused = self.attempt(RELEASED, "serve", "--listen", f"unix:{self.dir}/first", *self.store)
        self.assertEqual(refused.returncode, 3)
        self.assertIn("format 3", refused.stderr)

        (self.dir / "restored").mkdir()
        (self.dir / "drainq.db").rename(self.dir / "restored/drainq.db")
        self.store = ["--data", "restored"]
        self.serve(RELEASED)
        self.consume(RELEASED, "q")
        self.assertEqual(self.ask(RELEASED, "results", "b", "--wait")[0]["output"], "kept")

    def test_in_the_wrong_order_released_clients_are_refused(self) -> None:
        self.serve(CURRENT)
        self.check_refused(RELEASED, REFUSED_BY_THIS_TREE)

    def test_in_the_wrong_order_a_snooze_fails_its_attempt(self) -> None:
        self.serve(CURRENT)
        self.consume(RELEASED, "q")
        done = self.attempt(RELEASED, "submit", "q", "snoozing-0", "--attempts", "1", "--wait")
        self.assertEqual(done.returncode, 1)
        self.assertIn("asked to snooze", done.stderr)

    def test_in_the_wrong_order_a_released_relay_sets_rows_aside(self) -> None:
        self.serve(CURRENT)
        database = self.start_postgres()
        self.relay(RELEASED, database)

        def sql(query: str) -> str:
            return subprocess.check_output(["psql", "-XAt", database, "-c", query], text=True)

        self.ask(CURRENT, "submit", "q", "first")
        rows = [{"tenant": "t"}, {"debounce": "k"}, {"expires": "1h"}, {"after_jobs": [1]}]
        for options in rows:
            sql(f"SELECT drainq_submit('q', 'x', '{json.dumps(options)}')")
        refused = "SELECT count(*) FROM drainq_outbox_refused"
        eventually("they are set aside", lambda: int(sql(refused)) == len(rows))
