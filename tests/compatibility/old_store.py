"""A store that the released programs fill with every kind of job, and what must be true of it."""

import signal
from datetime import datetime
from typing import Any

from harness import CURRENT, RELEASED, Process, Site, end, eventually, jsonl

FINISHED = [{"payload": f"f{n}", "idempotency_key": f"finished-{n}"} for n in range(1200)]
KEYED = [
    {"payload": f"k{n}", "idempotency_key": f"key-{n}", "priority": n % 3 - 1} for n in range(6000)
]
GROUPED = [{"payload": f"{n % 40} {n}", "group": f"g{n % 40}"} for n in range(400)]
PLAIN = [f"p{n}" for n in range(2500)]

FAILS_ON_BAD = 'case $1 in bad*) echo broken >&2; exit 7;; esac; printf "did $1"'
SAVES_CHECKPOINT = 'c=$DRAINQ_CHECKPOINT; printf halfway >"$c.new"; mv "$c.new" "$c"; sleep 600'
WAITS_FOR_GATE = 'echo "$1" >>started; until [ -e gate ]; do sleep 0.1; done; printf "held $1"'


class OldStore(Site):
    def setUp(self) -> None:
        super().setUp()
        self.batches: list[str] = []

    def submit(self, queue: str, batch: str, *words: str, stdin: str = "") -> Any:
        (receipt,) = self.ask(RELEASED, "submit", queue, "--batch", batch, *words, stdin=stdin)
        self.batches.append(batch)
        return receipt

    def job(self, job: int) -> Any:
        return self.ask(RELEASED, "show", str(job))[0]

    def outputs(self, batch: str, *options: str) -> list[str]:
        return [job["output"] for job in self.ask(RELEASED, "results", batch, "--wait", *options)]

    def fill(self) -> Process:
        """Returns the producer. The small commits come last, so that they are in its journal."""
        producer = self.serve(RELEASED)
        self._fill_backlogs()
        self._fill_final()
        self._fill_held()
        self._fill_interrupted()
        return producer

    def _fill_backlogs(self) -> None:
        self.submit("keyed", "keyed", "--jsonl", "-", stdin=jsonl(KEYED))
        self.submit("grouped", "grouped", "--jsonl", "-", stdin=jsonl(GROUPED))
        self.submit("plain", "plain", *PLAIN)
        self.ask(RELEASED, "cancel", "--job", str(len(KEYED) + len(GROUPED) + 11))

    def _fill_final(self) -> None:
        consumers = [
            self.consume(RELEASED, "finished", None),
            self.consume(RELEASED, "mixed", FAILS_ON_BAD, "-j", "1"),
        ]
        self.submit("finished", "finished", "--jsonl", "-", stdin=jsonl(FINISHED + FINISHED[:5]))
        self.single = self.submit("mixed", "single", "one", "--idempotency-key", "only")
        self.submit("mixed", "mixed", "good", "bad", "fine", "--attempts", "3", "--backoff", "1ms")
        self.ask(RELEASED, "results", "mixed", "--wait", status=1)
        stopping = ["--attempts", "1", "--max-failures", "1", "--group", "stopping"]
        self.submit("mixed", "stopped", "bad", "never", *stopping)
        self.ask(RELEASED, "results", "stopped", "--wait", status=1)

        self.backing_off = self.submit(
            "mixed", "backoff", "bad", "--backoff", "1h", "--group", "g"
        )["id"]
        self.submit("mixed", "behind-backoff", "next", "--group", "g")
        eventually("a job backs off", lambda: self.job(self.backing_off).get("runs"))
        self.outputs("finished")
        for consumer in consumers:
            self.assertEqual(end(consumer), 0)

    def _fill_held(self) -> None:
        self.submit("later", "cancelled", "never", "ever")
        self.ask(RELEASED, "cancel", "--batch", "cancelled")
        self.submit("later", "delayed", "a", "b", "--at", "2120-01-01T12:00:00Z")
        self.submit("later", "delayed-key", "c", "--delay", "30d", "--idempotency-key", "c")
        self.submit("paused", "in-order", "g1", "g2", "g3", "--group", "group")
        self.submit("paused", "urgent", "urgent", "--priority", "5", "--job-timeout", "1h")
        self.ask(RELEASED, "pause", "paused")
        self.ask(RELEASED, "limit", "paused", "--concurrency", "1", "--rate", "100/s")

        submitter, pipe = self.start_fed(RELEASED / "drainq", "submit", "open", "--batch", "open")
        pipe.write("first\nsecond\n")
        eventually("a batch is open", lambda: len(self._listed("open")) == 2)
        end(submitter, signal.SIGKILL)
        self.batches.append("open")

    def _listed(self, queue: str) -> list[str]:
        return self.attempt(RELEASED, "list", "--queue", queue, "--json").stdout.splitlines()

    def _fill_interrupted(self) -> None:
        consumer = self.consume(RELEASED, "long", SAVES_CHECKPOINT, "--grace", "0")
        job = self.submit("long", "checkpointed", "resumed")["id"]
        eventually("it has a checkpoint", lambda: self.job(job).get("checkpoint_bytes") == 7)
        self.assertEqual(end(consumer), 4)

        suspect = self.submit("deadly", "suspect", "survived")["id"]
        for _ in range(2):
            consumer = self.consume(RELEASED, "deadly", "sleep 600")
            eventually("it runs", lambda: self.job(suspect)["state"] == "running")
            end(consumer, signal.SIGKILL)
            eventually("its crash is noted", lambda: self.job(suspect)["state"] == "waiting")
        self.assertEqual(self.job(suspect)["crashes"], 2)

        self.consume(RELEASED, "leased", WAITS_FOR_GATE, "-j", "2", "--name", "holder")
        self.submit("leased", "leased", "x", "y", "--group", "pair")
        self.submit("leased", "leased-key", "z", "--idempotency-key", "z")
        started = self.dir / "started"
        eventually("two run", lambda: started.exists() and len(started.read_text().split()) == 2)

    def picture(self) -> dict[str, Any]:
        """All that the released client can tell of the store, less what moves with the time."""
        eventually("the holder is there", lambda: self.ask(RELEASED, "status")[0]["consumers"])
        seen: dict[str, Any] = {"status": self.ask(RELEASED, "status")}
        jobs = self.ask(RELEASED, "list")
        for job in jobs:
            seen[f"list {job['id']}"] = job
            if job["index"] < 3 or job["index"] % 1000 == 999:
                seen[f"show {job['id']}"] = self.job(job["id"])
        for batch in self.batches:
            seen[f"status {batch}"] = self.ask(RELEASED, "status", "--batch", batch)
            seen[f"results {batch}"] = self.ask(RELEASED, "results", batch, "--payloads")
            seen[f"as finished {batch}"] = self.ask(RELEASED, "results", batch, "--unordered")
        return {name: _timeless(value) for name, value in seen.items()}

    def check_picture(self, before: dict[str, Any]) -> None:
        after = self.picture()
        self.assertEqual(before.keys(), after.keys())
        self.maxDiff = 4000
        for name, value in before.items():
            self.assertEqual(value, _without_additions(after[name], value), name)

    def check_it_works(self, producer: Process) -> None:
        self.check_keys_and_names()
        self._check_order()
        self._check_interrupted_jobs()
        self._check_retry_and_cancel()
        self._check_purge(producer)

    def check_keys_and_names(self) -> None:
        last = self.ask(CURRENT, "list")[-1]["id"]
        for queue, records in (("keyed", KEYED), ("finished", FINISHED)):
            (again,) = self.ask(CURRENT, "submit", queue, "--jsonl", "-", stdin=jsonl(records))
            self.assertEqual((again["accepted"], again["duplicates"]), (0, len(records)))
        (again,) = self.ask(CURRENT, "submit", "mixed", "two", "--idempotency-key", "only")
        self.assertEqual(again, {**self.single, "accepted": 0, "duplicates": 1})
        (elsewhere,) = self.ask(CURRENT, "submit", "plain", "new", "--idempotency-key", "only")
        self.assertEqual(elsewhere["accepted"], 1)
        self.assertGreater(elsewhere["id"], last)

        for queue, batch in (("mixed", "single"), ("keyed", "keyed"), ("open", "open")):
            self.ask(CURRENT, "submit", queue, "--batch", batch, "x", status=2)
        resume = ["submit", "open", "--batch", "open", "--resume", "first"]
        self.ask(CURRENT, *resume, "changed", "third", status=2)
        self.assertEqual(self.ask(CURRENT, *resume, "second", "third")[0]["resumed_from"], 2)
        self.consume(CURRENT, "open", None)
        self.assertEqual(self.outputs("open"), ["first", "second", "third"])

    def _check_order(self) -> None:
        self.submit("grouped", "newer", "0 999", "--group", "g0")
        self.consume(CURRENT, "grouped", 'echo "$1" >>grouped', "-j", "4")
        self.outputs("newer")
        self.outputs("grouped")
        ran = (self.dir / "grouped").read_text().splitlines()
        submitted = [*(record["payload"] for record in GROUPED), "0 999"]
        self.assertEqual(sorted(ran, key=_group), sorted(submitted, key=_group))

        self.consume(CURRENT, "keyed", None, "-j", "1")
        by_priority = [record["payload"] for first in (2, 1, 0) for record in KEYED[first::3]]
        self.assertTrue(self.outputs("keyed", "--unordered") == by_priority)

        self.consume(CURRENT, "paused", 'echo "$1" >>paused', "-j", "4")
        self.ask(CURRENT, "resume", "paused")
        self.outputs("in-order")
        self.assertEqual((self.dir / "paused").read_text().split(), ["urgent", "g1", "g2", "g3"])

    def _check_interrupted_jobs(self) -> None:
        self.consume(CURRENT, "long", 'cat "$DRAINQ_CHECKPOINT"')
        self.consume(CURRENT, "deadly", None)
        (self.dir / "gate").touch()
        self.assertEqual(self.outputs("checkpointed"), ["halfway"])
        self.assertEqual(self.outputs("suspect"), ["survived"])
        self.assertEqual(self.outputs("leased"), ["held x", "held y"])
        self.assertEqual(self.outputs("leased-key"), ["held z"])
        self.assertEqual(sorted((self.dir / "started").read_text().split()), ["x", "y", "z"])

    def _check_retry_and_cancel(self) -> None:
        def matched(*words: str) -> int:
            return int(self.ask(CURRENT, *words)[0]["matched"])

        for queue in ("mixed", "plain", "later"):
            self.consume(CURRENT, queue, None)
        self.assertEqual(matched("retry", "--batch", "mixed"), 1)
        self.assertEqual(self.outputs("mixed"), ["did good", "bad", "did fine"])
        self.assertEqual(matched("retry", "--batch", "stopped", "--state", "failed,cancelled"), 2)
        self.assertEqual(self.outputs("stopped"), ["bad", "never"])
        self.assertEqual(matched("retry", "--batch", "plain", "--state", "cancelled"), 1)
        self.assertTrue(self.outputs("plain") == PLAIN)

        self.assertEqual(self.ask(CURRENT, "results", "behind-backoff"), [])
        self.assertEqual(matched("cancel", "--job", str(self.backing_off)), 1)
        self.assertEqual(self.outputs("behind-backoff"), ["next"])
        self.assertEqual(matched("cancel", "--queue", "later", "--yes"), 3)

    def _check_purge(self, producer: Process) -> None:
        self.assertEqual(end(producer), 0)
        self.serve(CURRENT, "--keep", "1ms")
        eventually("every job is purged", lambda: not self.ask(CURRENT, "list"), pause=0.3)
        anew = self.submit("keyed", "keyed", "--jsonl", "-", stdin=jsonl(KEYED))
        self.assertEqual(anew["accepted"], len(KEYED))
        anew = self.submit("mixed", "single", "one", "--idempotency-key", "only")
        self.assertEqual(anew["accepted"], 1)


def _group(payload: object) -> str:
    return str(payload).split()[0]


def _without_additions(new: Any, old: Any) -> Any:
    """A later producer may fill in fields that the release left out."""
    if isinstance(new, list) and isinstance(old, list) and len(new) == len(old):
        return list(map(_without_additions, new, old))
    if isinstance(new, dict) and isinstance(old, dict):
        return {key: _without_additions(new[key], old[key]) for key in old if key in new}
    return new


class _About(float):
    """A time that each producer works out from its own reading of the clocks."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, float) and abs(self - other) < 1


def _timeless(value: Any, name: str = "") -> Any:
    if isinstance(value, list):
        return [_timeless(each) for each in value]
    if isinstance(value, dict):
        return {key: _timeless(each, key) for key, each in value.items()}
    if name == "due_at":
        return _About(datetime.fromisoformat(value).timestamp())
    return value is not None if name == "oldest_waiting_seconds" else value
