"""Stores that the release wrote open whole, and the release keeps off those that it cannot read."""

import signal
import subprocess

from harness import CURRENT, RELEASED, end, eventually
from old_store import OldStore


class OnSqlite(OldStore):
    def check_opens_whole(self, before: dict[str, object]) -> None:
        producer = self.serve(CURRENT)
        self.check_picture(before)
        self.check_it_works(producer)

    def test_a_killed_producers_store_opens_whole(self) -> None:
        released = self.fill()
        before = self.picture()
        end(released, signal.SIGKILL)
        self.check_opens_whole(before)

    def kill_while_converting(self) -> bool:
        """False if the conversion ended first."""
        producer = self.start_producer(CURRENT)
        client = self.start(RELEASED / "drainq", "show", "1", stdout=subprocess.DEVNULL)

        def converting() -> bool:
            return "being converted" in self.producer_log()

        def decided() -> bool:
            self.assertIsNone(producer.poll(), self.producer_log())
            return converting() or client.poll() is not None

        eventually("it converts or serves", decided, pause=0.001)
        end(producer, signal.SIGKILL)
        end(client, signal.SIGKILL)
        return converting()

    def test_a_conversion_that_is_killed_again_and_again_loses_nothing(self) -> None:
        released = self.fill()
        before = self.picture()
        self.assertEqual(end(released), 0)
        kills = 0
        while self.kill_while_converting():
            kills += 1
        self.assertGreater(kills, 1)
        self.check_opens_whole(before)

    def test_a_released_backup_opens_whole(self) -> None:
        released = self.fill()
        before = self.picture()
        (self.dir / "restored").mkdir()
        self.ask(RELEASED, "backup", "restored/drainq.db")
        self.assertEqual(end(released), 0)
        self.store = ["--data", "restored"]
        self.serve(CURRENT)
        self.check_picture(before)
        self.check_keys_and_names()

    def test_a_delay_that_ends_after_the_upgrade_releases_its_job(self) -> None:
        released = self.serve(RELEASED)
        self.submit("q", "soon", "a", "b", "--delay", "2s", "--group", "g")
        end(released, signal.SIGKILL)
        self.serve(CURRENT)
        self.consume(CURRENT, "q", None)
        self.assertEqual(self.outputs("soon"), ["a", "b"])

    def test_the_release_refuses_the_new_format_and_harms_nothing(self) -> None:
        released = self.serve(RELEASED)
        self.submit("q", "old", "old")
        self.assertEqual(end(released), 0)
        producer = self.serve(CURRENT)
        self.submit("q", "new", "new")

        backup = self.attempt(RELEASED, "backup", "copy.db")
        self.assertEqual(backup.returncode, 3)
        self.assertIn("format 2", backup.stderr)
        self.assertEqual(list(self.dir.glob("copy.db*")), [])

        end(producer, signal.SIGKILL)
        released = self.start_producer(RELEASED)
        self.until_logged(released, "format 2")
        self.assertEqual(released.wait(), 3)

        self.serve(CURRENT)
        self.consume(CURRENT, "q", None)
        self.assertEqual(self.outputs("old") + self.outputs("new"), ["old", "new"])


class OnPostgres(OnSqlite):
    def setUp(self) -> None:
        super().setUp()
        self.use_postgres()
