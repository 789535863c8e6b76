"""Dependencies beside the released programs and on their stores."""

import json

from harness import CURRENT, RELEASED, Site, end, jsonl


class Dependencies(Site):
    def test_the_released_producer_drops_no_prerequisite(self) -> None:
        self.serve(RELEASED)
        self.ask(CURRENT, "submit", "q", "first", "--batch", "b")
        for words, stdin in [
            (["x", "--after-job", "1"], ""),
            (["x", "--after-batch", "b", "--when", "failed", "--with-results"], ""),
            (["--jsonl", "-"], jsonl([{"payload": "x", "after_jobs": [1]}])),
        ]:
            done = self.attempt(CURRENT, "submit", "q", *words, stdin=stdin)
            self.assertEqual(done.returncode, 2, words)
            self.assertIn("upgrade the producer first", done.stderr)
        self.assertEqual(len(self.ask(CURRENT, "list")), 1)

    def test_a_released_consumer_gets_the_jobs_that_need_no_results(self) -> None:
        self.serve(CURRENT)
        self.ask(RELEASED, "submit", "q", "first", "--batch", "b")
        self.ask(CURRENT, "submit", "q", "x", "--batch", "r", "--after-job", "1", "--with-results")
        self.ask(CURRENT, "submit", "q", "plain", "--batch", "p", "--after-batch", "b")
        self.assertEqual(self.ask(RELEASED, "show", "3")[0]["state"], "waiting")
        self.assertEqual(self.attempt(RELEASED, "status").returncode, 0)

        self.consume(RELEASED, "q", None)
        self.assertEqual(self.ask(RELEASED, "results", "p", "--wait")[0]["output"], "plain")
        (job,) = self.ask(CURRENT, "show", "2")
        self.assertEqual((job["state"], job["blocked_by"]), ("waiting", "no_consumer"))

        self.consume(CURRENT, "q", 'cat "$DRAINQ_RESULTS"')
        (job,) = self.ask(RELEASED, "results", "r", "--wait")
        self.assertEqual((json.loads(job["output"])["output"], job["attempts"]), ("first", 1))

    def test_jobs_from_before_the_upgrade_can_be_waited_for(self) -> None:
        released = self.serve(RELEASED)
        self.consume(RELEASED, "q", 'test "$1" != bad -o -e mended && printf %s "$1"')
        self.ask(RELEASED, "submit", "q", "one", "--batch", "single", "--wait")
        submit = ["submit", "q", "good", "bad", "--batch", "both", "--attempts", "1", "--wait"]
        self.ask(RELEASED, *submit, status=1)
        self.ask(RELEASED, "submit", "later", "last", "--batch", "waiting")
        self.assertEqual(end(released), 0)

        self.serve(CURRENT)
        self.consume(CURRENT, "sum", 'cat "$DRAINQ_RESULTS"')
        self.consume(RELEASED, "later", None)
        after = ["--after-job", "4", "--after-batch", "single", "--after-batch", "both"]
        submit = ["submit", "sum", "x", "--batch", "sum", *after, "--with-results", "--wait"]
        (job,) = self.ask(CURRENT, *submit, status=1)
        self.assertIn("it waited for the batch 'both'", job["error"])

        (self.dir / "mended").touch()
        self.ask(RELEASED, "retry", "--batch", "both")
        self.ask(RELEASED, "results", "both", "--wait")
        (job,) = self.ask(CURRENT, "results", "sum", "--wait")
        outputs = [json.loads(line)["output"] for line in job["output"].splitlines()]
        self.assertEqual(outputs, ["last", "one", "good", "bad"])
