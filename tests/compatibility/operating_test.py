"""Failures, logs, drains and deletions beside the released programs and on their stores."""

from harness import CURRENT, RELEASED, Site, end, eventually


class Operating(Site):
    def test_the_released_producer_drops_no_filter(self) -> None:
        self.serve(RELEASED)
        self.ask(CURRENT, "submit", "q", "x")
        for words in [
            ["cancel", "--queue", "q", "--payload", "other", "--yes"],
            ["retry", "--cause", "0123456789ab"],
            ["list", "--newest-first"],
            ["list", "--limit", "1"],
            ["failures"],
            ["logs", "1"],
            ["drain", "--consumer", "c"],
            ["delete", "--queue", "q", "--yes"],
        ]:
            done = self.attempt(CURRENT, *words)
            self.assertEqual(done.returncode, 2, words)
            self.assertIn("upgrade the producer first", done.stderr)
        self.assertEqual(self.ask(CURRENT, "show", "1")[0]["state"], "waiting")

    def test_a_released_consumer_is_drained_and_its_log_comes_at_the_end(self) -> None:
        self.serve(CURRENT)
        script = "echo begun >&2; : >started; until [ -e go ]; do sleep 0.05; done"
        self.consume(RELEASED, "q", script, "--name", "old", "-j", "1")
        self.ask(CURRENT, "submit", "q", "first", "second")
        eventually("it runs", (self.dir / "started").exists)
        self.assertIn("too old for live logs", self.attempt(CURRENT, "logs", "1").stderr)

        (consumer,) = self.ask(CURRENT, "drain", "--consumer", "old")[0]["consumers"]
        self.assertEqual((consumer["version"], consumer["address"]), (None, "local"))
        (self.dir / "go").touch()
        self.assertEqual(self.attempt(CURRENT, "logs", "1", "--follow").stdout, "begun\n")
        self.assertEqual(self.ask(CURRENT, "show", "2")[0]["state"], "waiting")

    def test_the_jobs_that_failed_under_the_release_are_grouped(self) -> None:
        released = self.serve(RELEASED)
        fails = (
            "import json, sys\n"
            "print('{\"ready\":true}', flush=True)\n"
            "for job in map(json.loads, sys.stdin):\n"
            "    kind = 'no user' if job['id'] % 4 else 'timed out after'\n"
            "    answer = {'id': job['id'], 'error': f\"{kind} {job['id']}\"}\n"
            "    print(json.dumps(answer), flush=True)\n"
        )
        handler = ["--persistent", "--", "/usr/bin/python3", "-c", fails]
        consumer = self.start(RELEASED / "drainq-consumer", "q", "-j", "2", *handler)
        submit = ["submit", "q", "--batch", "b", "--attempts", "1", "--wait"]
        self.attempt(RELEASED, *submit, stdin="x\n" * 6000)
        self.assertEqual((end(consumer), end(released)), (0, 0))

        self.serve(CURRENT)
        groups = self.ask(CURRENT, "failures")
        self.assertEqual([group["count"] for group in groups], [4500, 1500])
        self.assertEqual(
            self.ask(CURRENT, "retry", "--cause", groups[1]["cause"])[0]["matched"], 1500
        )
        self.assertEqual([group["count"] for group in self.ask(CURRENT, "failures")], [4500])
        self.ask(CURRENT, "delete", "--queue", "q", "--yes")
        self.assertEqual(self.ask(CURRENT, "failures"), [])
        self.assertEqual(self.ask(CURRENT, "status")[0]["queues"], [])
