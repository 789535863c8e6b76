"""A steady load of every kind of job, and the check that each of them ran once."""

import itertools
import json
import subprocess
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta
from pathlib import Path

from harness import CURRENT, RELEASED, Site, eventually, jsonl

QUEUES = "mixed,dependents,relayed,ticks,long"
GROUPS = 3
TICK = timedelta(milliseconds=250)
# Jobs that nobody serves, so that the conversion has work to do.
BACKLOG = 100_000


class Load:
    def __init__(self, site: Site, database: str) -> None:
        self.programs: Path = RELEASED
        self._site = site
        self._database = database
        self._submitted: list[str] = []
        self._rounds = 0
        self._stop = threading.Event()

        backlog = ({"payload": "x", "idempotency_key": f"k{n}"} for n in range(BACKLOG))
        self._ask("submit", "backlog", "--jsonl", "-", stdin=jsonl(backlog))
        every = ["--every", f"{TICK.total_seconds()}s", "--missed", "all", "--overlap", "allow"]
        self._ask("schedule", "set", "ticks", "tick", "--queue", "ticks", *every)
        self._submitting = site.enterContext(ThreadPoolExecutor()).submit(self._submit_rounds)
        site.addCleanup(self._stop.set)

    def _ask(self, *words: str, stdin: str = "") -> list[dict]:
        return self._site.ask(self.programs, *words, stdin=stdin)

    def _submit_rounds(self) -> None:
        while not self._stop.wait(0.05):
            self._submit_round(self._rounds)
            self._rounds += 1

    def _submit_round(self, number: int) -> None:
        records = [
            {"payload": f"plain-{number}"},
            {"payload": f"keyed-{number}", "idempotency_key": f"k{number}"},
            {"payload": f"grouped-{number}", "group": f"g{number % GROUPS}"},
            {"payload": f"tenant-{number}", "tenant": f"t{number % 5}"},
            {"payload": f"snoozing-{number}"},
        ]
        batch = f"round-{number}"
        self._ask("submit", "mixed", "--batch", batch, "--jsonl", "-", stdin=jsonl(records))
        after = ["--after-batch", batch, "--with-results"]
        self._ask("submit", "dependents", f"dependent-{number}", *after)
        (again,) = self._ask("submit", "mixed", "duplicate", "--idempotency-key", f"k{number // 2}")
        self._site.assertEqual(again["duplicates"], 1)
        insert = f"SELECT drainq_submit('relayed', 'relayed-{number}')"
        subprocess.run(["psql", "-Xq", self._database, "-o/dev/null", "-c", insert], check=True)
        self._submitted += [record["payload"] for record in records]
        self._submitted += [f"dependent-{number}", f"relayed-{number}"]

    def until_started(self, name: str) -> None:
        def started() -> bool:
            if self._submitting.done():
                self._submitting.result()
            return name in self._site.started()

        eventually(f"{name} starts", started)

    def until_more_have_run(self) -> None:
        """All but the dependents, which wait between the two steps of the upgrade."""
        later = self._rounds + 10
        for kind in ["plain", "keyed", "grouped", "tenant", "snoozing", "relayed"]:
            self.until_started(f"{kind}-{later}")

    def start_long_job(self, name: str) -> None:
        """It runs until there is a file of that name."""
        self._ask("submit", "long", name)
        self._submitted.append(name)
        self.until_started(name)

    def finish(self) -> None:
        self._stop.set()
        self._submitting.result()
        self._ask("schedule", "pause", "ticks")
        self.until_started(f"relayed-{self._rounds - 1}")

        def all_ended() -> bool:
            queues = self._site.ask(CURRENT, "status")[0]["queues"]
            unfinished = {queue["name"]: queue["waiting"] + queue["running"] for queue in queues}
            return +Counter(unfinished) == {"backlog": BACKLOG}

        eventually("only the backlog is left", all_ended)

    def check_each_job_ran_once(self) -> None:
        site = self._site
        started = site.started()
        ticks = [name for name in started if name.startswith("tick-")]
        snoozed = [name for name in self._submitted if name.startswith("snoozing-")]
        site.assertCountEqual(started, self._submitted + snoozed + ticks)

        times = sorted(datetime.fromisoformat(name.removeprefix("tick-")) for name in ticks)
        site.assertEqual({later - earlier for earlier, later in itertools.pairwise(times)}, {TICK})

        grouped = [int(name.split("-")[1]) for name in started if name.startswith("grouped-")]
        for group in range(GROUPS):
            in_order = list(range(group, self._rounds, GROUPS))
            site.assertEqual([number for number in grouped if number % GROUPS == group], in_order)

        jobs = [job for queue in QUEUES.split(",") for job in self._ask("list", "--queue", queue)]
        site.assertEqual(len(jobs), len(self._submitted) + len(ticks))
        site.assertEqual({(job["state"], job["attempts"]) for job in jobs}, {("succeeded", 1)})
        for job in jobs:
            if job["queue"] == "dependents":
                self._check_dependent(job["id"])

    def _check_dependent(self, job_id: int) -> None:
        (job,) = self._ask("show", str(job_id))
        number = job["payload"].removeprefix("dependent-")
        self._site.assertEqual(
            [json.loads(line)["output"] for line in job["output"].splitlines()],
            [f"{kind}-{number}" for kind in ["plain", "keyed", "grouped", "tenant", "snoozing"]],
        )
