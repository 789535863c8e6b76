"""Producers, consumers and clients of the release and of this tree, working together."""

import itertools
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness import CURRENT, PATIENCE_SECONDS, RELEASED, Site, end, eventually, jsonl

NOTES_ITS_START = 'echo "$1" >>started; sleep 0.02; printf "$1 "'
STRIDE = 150


class Fleet(Site):
    def check_under_load(self, programs: Path, event: Callable[[], None]) -> None:
        """Consumers and clients of `programs` run each job once, before, through and after."""
        started = self.dir / "started"
        started.touch()
        consumers = [self.consume(programs, "q", NOTES_ITS_START, "-j", "3") for _ in range(2)]
        with (self.dir / "streamed").open("w") as output:
            submit = ["submit", "q", "--jsonl", "-", "--wait"]
            stream, pipe = self.start_fed(programs / "drainq", *submit, stdout=output)
        streamed: list[str] = []
        finished = threading.Event()

        def stream_more() -> None:
            """Returns when a third of them have started."""
            for number in range(len(streamed), len(streamed) + STRIDE):
                options = [{"idempotency_key": f"k{number}"}, {"group": f"g{number % 7}"}, {}]
                streamed.append(f"s{number}")
                pipe.write(jsonl([{"payload": streamed[-1], **options[number % 3]}]))
            third = streamed[-STRIDE * 2 // 3]
            eventually("jobs run", lambda: third in started.read_text().split())

        def call_singly() -> list[str]:
            called = []
            for number in itertools.takewhile(lambda _: not finished.is_set(), itertools.count()):
                called.append(f"c{number}")
                (job,) = self.ask(programs, "submit", "q", called[-1], "--priority", "1", "--wait")
                self.assertEqual((job["output"], job["attempts"]), (f"c{number} ", 1))
            return called

        with ThreadPoolExecutor() as threads:
            singles = threads.submit(call_singly)
            try:
                stream_more()
                event()
                stream_more()
                pipe.close()
                self.assertEqual(stream.wait(PATIENCE_SECONDS), 0)
            finally:
                finished.set()

        self.assertEqual((self.dir / "streamed").read_text().split(), streamed)
        self.assertCountEqual(started.read_text().split(), streamed + singles.result())
        self.assertEqual([end(consumer) for consumer in consumers], [0, 0])

    def check_upgrade(self, how: signal.Signals) -> None:
        released = self.serve(RELEASED)

        def upgrade() -> None:
            end(released, how)
            self.serve(CURRENT)

        self.check_under_load(RELEASED, upgrade)

    def test_a_released_fleet_works_through_the_upgrade_of_its_producer(self) -> None:
        self.check_upgrade(signal.SIGTERM)

    def test_a_released_fleet_works_through_an_upgrade_that_kills_its_producer(self) -> None:
        self.check_upgrade(signal.SIGKILL)

    def test_a_released_fleet_follows_a_new_standby_that_takes_over(self) -> None:
        self.use_postgres()
        released = self.serve(RELEASED)
        eventually("it is active", lambda: self.ask(RELEASED, "status")[0]["store"] == "ok")
        self.address = f"unix:{self.dir}/standby"
        self.env["DRAINQ_CONNECT"] += f",{self.address}"
        self.serve(CURRENT)
        self.check_under_load(RELEASED, lambda: self.assertEqual(end(released), 0))

    def test_a_new_fleet_works_through_a_restart_of_the_released_producer(self) -> None:
        released = self.serve(RELEASED)

        def restart() -> None:
            end(released, signal.SIGKILL)
            self.serve(RELEASED)

        self.check_under_load(CURRENT, restart)

    def check_commands(self, client: Path, producer: Path) -> None:
        self.serve(producer)
        self.ask(client, "pause", "q")
        self.ask(client, "limit", "q", "--concurrency", "1")
        self.ask(client, "submit", "q", "--batch", "b", "--attempts", "1", "good", "bad", "dropped")
        self.assertEqual(self.ask(client, "cancel", "--job", "3")[0]["matched"], 1)
        (queue,) = self.ask(client, "status")[0]["queues"]
        self.assertEqual((queue["waiting"], queue["blocked_by"]), (2, "paused"))

        self.consume(client, "q", '[ "$1" != bad ] || [ -e fixed ] || exit 7; printf "$1"')
        self.ask(client, "resume", "q")
        results = self.ask(client, "results", "b", "--wait", status=1)
        self.assertEqual([job["state"] for job in results], ["succeeded", "failed", "cancelled"])
        self.assertEqual(self.ask(client, "show", "2")[0]["exit_code"], 7)
        self.assertEqual([job["id"] for job in self.ask(client, "list", "--state", "failed")], [2])

        (self.dir / "fixed").touch()
        self.ask(client, "retry", "--batch", "b", "--state", "failed,cancelled")
        resume = ["submit", "q", "--batch", "b", "--resume", "good", "bad", "dropped", "more"]
        outputs = [job["output"] for job in self.ask(client, *resume, "--wait")]
        self.assertEqual(outputs, ["good", "bad", "dropped", "more"])

    def test_new_commands_work_on_the_released_producer(self) -> None:
        self.check_commands(CURRENT, RELEASED)

    def test_the_released_producer_drops_no_new_option(self) -> None:
        self.serve(RELEASED)
        for words in [
            ["submit", "q", "x", "--tenant", "t"],
            ["submit", "q", "x", "--debounce", "k"],
            ["submit", "q", "x", "--expires", "1h"],
            ["pause", "q", "--tenant", "t"],
            ["limit", "q", "--each-tenant", "--rate", "1/s"],
        ]:
            done = self.attempt(CURRENT, *words)
            self.assertEqual(done.returncode, 2, words)
            self.assertIn("upgrade the producer first", done.stderr)
        self.assertEqual(self.ask(CURRENT, "status")[0]["queues"], [])

        self.consume(CURRENT, "q", 'echo 1s > "$DRAINQ_SNOOZE"')
        (job,) = self.ask(CURRENT, "submit", "q", "x", "--attempts", "1", "--wait", status=1)
        self.assertIn("asked to snooze", job["error"])

    def test_released_commands_work_on_the_new_producer(self) -> None:
        self.check_commands(RELEASED, CURRENT)

    def test_released_keys_and_programs_outlast_a_change_of_keys(self) -> None:
        def keygen(programs: Path, *words: str) -> None:
            done = self.attempt(programs, "keygen", "keys", *words)
            self.assertEqual(done.returncode, 0, done.stderr)

        keygen(RELEASED)
        producer = self.serve(CURRENT, "--credentials", "keys/producer.key")
        self.consume(RELEASED, "q", None, "--credentials", "keys/consumer.key")
        self.ask(RELEASED, "submit", "q", "before", "--wait", "--credentials", "keys/client.key")

        keygen(CURRENT, "--add", "shop", "--role", "submitter", "--queues", "q")
        keygen(CURRENT, "--replace", "client")
        keygen(CURRENT, "--add", "spare", "--role", "consumer")
        producer.send_signal(signal.SIGHUP)
        self.until_logged(producer, "added key 'shop'")
        keygen(CURRENT, "--revoke", "spare")  # Which closes the released consumer's connections.
        producer.send_signal(signal.SIGHUP)
        self.until_logged(producer, "revoked key 'spare'")
        for name in ["producer", "client", "shop"]:
            key = ["--credentials", f"keys/{name}.key"]
            (job,) = self.ask(RELEASED, "submit", "q", name, "--wait", *key)
            self.assertEqual(job["output"], name)
        refused = self.attempt(RELEASED, "pause", "q", "--credentials", "keys/shop.key")
        self.assertEqual(refused.returncode, 3)
        self.assertIn("its role, submitter, may not", refused.stderr)
