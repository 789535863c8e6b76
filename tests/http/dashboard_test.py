"""The dashboard's first page, its tokens, and how it rides out trouble."""

import signal
import unittest

from browser import MARKUP, BrowserTest, Keys
from harness import TOKEN


class OverviewTest(BrowserTest):
    def test_an_operator_follows_a_failure_a_drain_and_a_restart(self):
        self.visit()
        self.see("#login", "token")
        self.press("wrong", Keys.ENTER)
        self.see("#login", "did not accept")
        self.press(TOKEN, Keys.ENTER)
        self.see("#queues", "No queue yet")

        job = self.submit("pages", MARKUP, "attempts=1")
        self.see("#queues", "No consumer")
        script = "[ -e fixed ] || { cat >&2; exit 1; }; until [ -e go ]; do sleep 0.1; done; cat"
        consumer = self.start_consumer("<u>old</u>", "pages", script)
        self.see("#consumers", "<u>old</u>")
        self.see("#failures", f"exit status 1: {MARKUP}")
        self.check_page()

        self.press("/", str(job), Keys.ENTER)
        self.see("#payload", MARKUP)
        self.see("#history", "attempt 1 · on <u>old</u>")
        self.assertEqual(self.browser.title, f"Job #{job} · drainq")
        self.check_page()
        self.browser.back()

        # The button keeps the focus while the page changes around it.
        (self.dir / "fixed").touch()
        self.focus("#failures button")
        self.submit("other", options="tenant=t")
        self.see("#queues", "other")
        self.press(Keys.ENTER)
        self.agree("Retry 1 failed job?")
        self.see("#consumers", "1 / 2")

        consumer.send_signal(signal.SIGTERM)
        self.see("#consumers", "Draining")
        (self.dir / "go").touch()
        self.see("#consumers", "Gone")
        self.assertEqual(consumer.wait(), 0)
        self.see("#succeeded b", "1")
        self.assertEqual(self.get(f"jobs/{job}")["output"], MARKUP)

        self.producer.send_signal(signal.SIGTERM)
        self.assertEqual(self.producer.wait(), 0)
        self.see("#link", "Disconnected")
        self.assertTrue(self.start_producer())
        self.see("#link", "Live")

    def answer_status_with(self, status):
        self.script(
            "window.realFetch ??= fetch; window.fetch = async (address, options) =>"
            " address.startsWith('v1/status') ? Response.json(arguments[0]) : realFetch(address, options)",
            status,
        )

    def test_an_unreadable_store_leaves_the_last_view_and_a_gap(self):
        self.submit("pages")
        self.sign_in()
        # What a producer answers while its PostgreSQL is down.
        self.answer_status_with({"store": "cannot use PostgreSQL", "queues": [], "consumers": []})
        self.see("#banner", "cannot use PostgreSQL. This is how things stood")
        self.see("main.stale #queues", "pages")
        points = "return import('./history.js').then((history) => history.overall)"
        last = self.script(points)[-1]["time"]
        self.script("window.fetch = realFetch")
        self.see("#link", "Live")
        after = [point for point in self.script(points) if point["time"] > last]
        self.assertNotIn("succeeded", after[0])  # A gap, and not the totals as one second's work.

    def test_trouble_stands_out_in_a_crowd(self):
        # Each kind of trouble at once, which real consumers would take long to give.
        self.submit_batch("bulk", "large", ["a", "b"])
        for _ in range(10):
            job = self.submit("bulk")
        self.start_consumer("c", "idle", "cat")
        self.sign_in()
        self.see("#consumers", "Active")
        self.see("#batches tbody tr:first-child", "large")
        height = "return document.querySelector('#batches tr:last-child strong').offsetHeight"
        self.assertLess(self.script(height), 30)  # A generated name takes one line.

        status = self.get("status?details=true")
        queue, (consumer,) = {**status["queues"][0], "blocked_by": None}, status["consumers"]
        failing = {"recent_attempts": 4, "recent_failures": 3, "last_error": MARKUP * 9}
        held = {"blocked_by": "delay", "delayed": 3, "prefetched": 5, "suspects": 2}
        status["queues"] = [{**queue, "name": f"q{n}", "waiting": 99} for n in range(120)] + [
            {**queue, **failing, **held, "name": "z" * 128, "last_error_job": job},
            {**queue, "name": "outage", "blocked_by": "breaker", "breaker": "open"},
        ]
        status["consumers"] = [{**consumer, "session": str(n)} for n in range(30)] + [
            {**consumer, "name": "x", "session": "x", "trouble": "ImportError: <u>x</u>"},
            {**consumer, "name": "y", "session": "y", "quarantined": ["bulk"]},
        ]
        self.answer_status_with(status)
        self.see("#queues tr", "Failing", "3 of 4 attempts failed", f"#{job}", "<img src")
        self.see("#queues", "5 prefetched", "2 crash suspects", "Breaker open", "pressing of 122")
        self.see("#failed", "3 failed attempts")
        self.see("#consumers", "Cannot start", "<u>x</u>", "Quarantined", "Only probes of bulk")
        self.check_page()

        self.use("#sections a", "Queues")
        self.use(".pager a", "Next")
        self.see("#queues .count", "51–100 of 122")
        self.fill("#queues input", "Q11")
        self.see_exactly("#queues td:first-child", ["q11", *(f"q11{n}" for n in range(10))])


class TokenTest(BrowserTest):
    ROLES = {
        "reader": ["--role", "reader"],
        "submitter": ["--role", "submitter"],
        "narrow": ["--role", "client", "--queues", "mine"],
    }

    def start_producer(self):
        if not (self.dir / "keys").exists():
            for options in [
                [],
                *(["--add", n, "--token", *role] for n, role in self.ROLES.items()),
            ]:
                self.assertEqual(self.start("drainq", "keygen", "keys", *options).wait(), 0)
        self.env["DRAINQ_ACCESS"] = "keys/access.list"
        return super().start_producer()

    def token(self, name):
        return (self.dir / "keys" / f"{name}.token").read_text().strip()

    def test_each_token_gets_what_its_rights_allow(self):
        self.submit("mine")
        hidden = self.submit("theirs")
        self.start_consumer("c", "mine", "cat")

        self.visit("queue/mine")
        self.see("#login", "token")
        self.press(self.token("submitter"), Keys.ENTER)
        self.see("#login", "cannot show the dashboard", "submitter")

        self.press(self.token("reader"), Keys.ENTER)
        self.see("#read-only", "Read-only")
        self.see("#jobs td", "Succeeded")
        self.assertEqual(self.texts("main button[aria-label]:not([aria-disabled])"), [])
        self.script("document.querySelector('#heading button').focus()")
        self.press(Keys.ENTER)
        self.see("#toast", "may only read")
        self.check_page()

        self.use("#sign-out")
        self.see("#login", "token")
        self.press(self.token("narrow"), Keys.ENTER)
        self.use("#heading button", "Pause")
        self.see("#heading", "Paused")
        self.visit("consumer/c")
        self.use("#heading button", "Drain")
        self.use("dialog .primary")
        self.see("dialog", "Not allowed", "only a key for all queues")
        self.visit(f"job/{hidden}")
        self.see("main .banner", "not for the queue")
        self.see("#link", "Live")


if __name__ == "__main__":
    unittest.main()
