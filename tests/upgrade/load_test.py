"""The order of CHANGELOG.md loses no job and repeats none."""

from collections.abc import Callable

from harness import CURRENT, RELEASED, Site, end, eventually
from load import QUEUES, Load


class UnderLoad(Site):
    def check_upgrade(self, database: str, replace_producers: Callable[[], None]) -> None:
        old_relay = self.relay(RELEASED, database)
        old_consumers = [self.consume(RELEASED, QUEUES) for _ in range(2)]
        load = Load(self, database)
        load.start_long_job("long-draining")
        load.until_more_have_run()

        load.programs = CURRENT
        others = [self.relay(CURRENT, database)]
        load.until_more_have_run()
        self.assertEqual(end(old_relay), 0)
        for consumer in old_consumers:
            others.append(self.consume(CURRENT, QUEUES))
            consumer.terminate()
            load.until_more_have_run()
        (self.dir / "long-draining").touch()
        eventually("they drain", lambda: all(old.poll() == 0 for old in old_consumers))

        across = [f"long-{number}" for number in range(4)]
        for name in across:
            load.start_long_job(name)
        self.ask(CURRENT, "backup", "before.db")
        replace_producers()
        load.until_more_have_run()
        self.assertIn("format 3", "".join(log.read_text() for log in self.dir.glob("*.log")))
        for name in across:
            (self.dir / name).touch()

        load.finish()
        load.check_each_job_ran_once()
        self.assertEqual([end(process) for process in others], [0, 0, 0])

    def test_sqlite(self) -> None:
        old = self.serve(RELEASED)

        def replace() -> None:
            self.assertEqual(end(old), 0)
            self.serve(CURRENT)

        self.check_upgrade(self.start_postgres(), replace)

    def test_postgres_with_a_standby(self) -> None:
        self.store = ["--store", self.start_postgres()]
        active = self.serve(RELEASED)
        eventually("it is active", lambda: self.ask(RELEASED, "status")[0]["store"] == "ok")
        standby = self.serve(RELEASED, "second")
        self.env["DRAINQ_CONNECT"] += f",unix:{self.dir}/second"

        def replace() -> None:
            self.assertEqual(end(standby), 0)
            self.serve(CURRENT, "second")
            self.assertEqual(end(active), 0)
            self.serve(CURRENT)

        self.check_upgrade(self.start_postgres(), replace)
