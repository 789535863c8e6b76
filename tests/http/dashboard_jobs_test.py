"""Finding jobs in the dashboard, and acting on them."""

import json
import time
import unittest
from urllib.parse import quote

from browser import MARKUP, NAME, BrowserTest, Keys
from harness import eventually


class JobsTest(BrowserTest):
    def test_one_cause_of_failure_is_read_and_retried_alone(self):
        errors = [f"no file /data/{n}.png" for n in range(3)] + [MARKUP]
        *missing, other = self.submit_batch("thumbs", "b", errors, "attempts=1")
        script = "[ -e fixed ] || { echo opening >&2; cat >&2; exit 1; }"
        self.start_consumer("c", "thumbs", script)
        self.get("batches/b?wait=1m")

        self.sign_in("failures")
        self.see_exactly("#failures td.id", ["3", "1"])
        self.check_page()
        self.use("#failures a", "no file")
        self.see("#log", "opening\nno file /data/")
        self.see_jobs(reversed(missing))
        self.check_page()

        # The example stays while more fail.
        (example,) = self.texts("#facts a[href^='#job/']")
        latest = self.submit("thumbs", "no file /data/9.png", "attempts=1")
        self.see("#heading", "Retry 4 jobs")
        self.see_exactly("#facts a[href^='#job/']", [example])

        (self.dir / "fixed").touch()
        self.use("#heading button", "Retry 4 jobs")
        self.agree("Retry 4 failed jobs?")
        self.assertEqual(self.get(f"jobs/{latest}?wait=1m")["state"], "succeeded")
        self.see("#facts", "No failed job has this cause now")
        self.assertEqual(self.get("batches/b?wait=1m")["succeeded"], 3)
        self.assertEqual(self.get(f"jobs/{other}")["state"], "failed")

        self.use("#sections a", "Failures")
        self.use("#heading button", "Retry all")
        self.agree("Retry 1 failed job?", "In every queue")
        self.assertEqual(self.get("batches/b?wait=1m")["succeeded"], 4)

    def test_steps_are_drawn_and_a_signal_is_sent(self):
        script = "drainq step first -- cat; drainq step approval --signal approved"
        self.start_consumer("c", "orders", script + " && drainq submit ship x --step ship")
        job = self.submit("orders", MARKUP)
        self.sign_in(f"job/{job}")
        self.see("#steps", "first", MARKUP, "approval")
        self.see("#facts", "the signal approved")
        self.check_page()

        self.use("#heading button", "Send a signal")
        self.fill("dialog [name=value]", "by Ada" + Keys.ENTER)
        self.see("#steps", "by Ada")
        self.use("#steps a", "job ")
        self.see("#facts", f"job {job}")

    def test_headers_are_shown_as_text(self):
        job = self.submit("mail", "x", "headers=" + quote(json.dumps({"note": MARKUP})))
        self.sign_in(f"job/{job}")
        self.see("#facts", "note=" + MARKUP)
        self.check_page()

    def test_an_option_with_no_wording_of_its_own_is_shown_by_name(self):
        job = self.submit("mail", "x", "backoff=2s&max_backoff=1m&priority=3")
        self.sign_in(f"job/{job}")
        self.see_exactly("#facts [data-key='Other options'] dd", ["backoff=2, max_backoff=60"])

    def test_elapsed_times_go_by_the_clock_of_the_producer(self):
        job = self.submit("mail", "x", "delay=630m")
        self.sign_in(f"job/{job}")
        self.see("#facts", "in 10h")
        left = "return import('./format.js').then(({ fromNow }) => fromNow(arguments[0]))"
        due = (time.time() + 10.5 * 3600) * 1000
        for hours in (5, -8):
            self.script(f"const now = Date.now; Date.now = () => now() + {hours} * 3600e3")
            # The answer to a request from before the step may mislead the page until the next.
            self.until(lambda: self.script(left, due).startswith("in 10h"), "corrected clock")

    def test_jobs_are_paged_searched_and_cancelled_by_filter(self):
        ids = self.submit_batch("mail", "b", [f"to user-{n}@" for n in range(120)])
        odd = [self.submit("mail", NAME, f"tenant={quote(NAME)}") for _ in range(2)]
        self.sign_in("jobs")
        newest = (ids + odd)[::-1]
        self.see_jobs(newest[:50])
        self.use(".pager a", "Next")
        self.see_jobs(newest[50:100])
        self.use(".pager a", "Next")
        self.see_jobs(newest[100:])
        self.see_exactly(".pager a", ["First page"])
        self.use("#jobs .tabs a", "Waiting 122")
        self.see_jobs(ids[:50])

        self.press("/", "user-77@", Keys.ENTER)
        self.see_jobs([ids[77]])
        self.use("#jobs a", "Clear")
        self.use("#jobs summary")
        self.fill("#jobs [name=since]", "soon" + Keys.ENTER)
        self.see("#jobs .banner", "soon")
        self.fill("#jobs [name=since]", "1h")
        self.fill("#jobs [name=tenant]", NAME + Keys.ENTER)
        self.see_jobs(reversed(odd))
        self.use("#jobs .tabs a", "Waiting")
        self.see_jobs(odd)
        self.browser.refresh()
        self.see_jobs(odd)
        self.check_page()

        # Enter alone declines.
        self.use("#jobs button", "Cancel all")
        self.see("dialog", "Cancel 2 waiting jobs?", NAME)
        self.press(Keys.ENTER)
        self.see_exactly("dialog", [])
        self.assertEqual(self.get("status")["queues"][0]["cancelled"], 0)
        self.use("#jobs button", "Cancel all")
        self.agree("Cancel 2 waiting jobs?")
        self.see("#jobs", "No job matches")
        self.assertEqual(self.get("status")["queues"][0]["waiting"], 120)

        self.use("#jobs .tabs a", "Cancelled")
        self.use("#jobs td button", "Retry")
        self.see_jobs(odd[:1])

    def test_a_hung_job_is_found_followed_and_stopped(self):
        later = self.submit("video", options="tenant=held")
        self.post("queues/video/pause?tenant=held")
        hung = self.submit("video")
        # The second half of the é comes only after the first has been shown.
        script = r"printf '<u>start \033[1m\303' >&2; until [ -e go ]; do sleep 0.1; done"
        self.start_consumer(NAME, "video", script + r"; printf '\251 more' >&2; exec sleep 600")
        eventually(lambda: self.get(f"jobs/{hung}").get("started_at"))

        self.sign_in()
        self.use("#running")
        self.see_jobs([hung])
        (elapsed,) = self.texts("#jobs td b")
        self.until(lambda: self.texts("#jobs td b") != [elapsed], "change in the elapsed time")
        self.post("queues/video/resume?tenant=held")
        self.see_jobs([hung, later])
        self.use("#jobs td a", NAME)
        self.see("#heading", f"Consumer {NAME}")
        self.see_jobs([hung, later])

        self.use("#jobs td a", f"#{hung}")
        self.see("#log", "Following", "<u>start")
        (self.dir / "go").touch()
        self.see("#log", "<u>start é more")
        self.check_page()
        self.use("#heading button", "Cancel")
        self.agree(f"Cancel job #{hung}?")
        self.see("#heading", "Cancelled")
        self.see_exactly("#log pre", ["<u>start é more"])

    def test_a_long_log_shows_its_end_within_bounds(self):
        job = self.submit("noisy")
        self.sign_in(f"job/{job}")
        script = "for n in $(seq 20); do seq 4000 >&2; sleep 0.1; done; echo the end >&2"
        self.start_consumer("c", "noisy", script + "; exec sleep 600")
        self.see("#log pre", "[…]", "4000\nthe end")
        self.assertLessEqual(len(self.texts("#log pre")[0]), 200_010)
        bottoms = "return ['.log', '.log pre'].map((s) => document.querySelector(s).getBoundingClientRect().bottom)"
        self.assertAlmostEqual(*self.script(bottoms), delta=20)

    def test_a_search_crosses_many_steps_of_the_producer(self):
        self.submit_batch("bulk", "b", [f"row {n};" for n in range(60_000)])
        self.sign_in("jobs?payload=+7777;")
        self.see_exactly("#jobs samp", ["row 7777;"])
        self.fill("#jobs [name=payload]", "999;" + Keys.ENTER)
        rows = [f"row {n};" for n in range(59_999, 0, -1000)]
        self.see_exactly("#jobs samp", rows[:50])
        self.use(".pager a", "Next")
        self.see_exactly("#jobs samp", rows[50:])

    def test_the_graph_leads_to_a_jobs_neighbours(self):
        done = self.submit("quick")
        self.start_consumer("c", "quick", "cat")
        self.get(f"jobs/{done}?wait=1m")
        self.submit_batch("resize", "photos", ["a", "b"])
        album = self.submit("album", options=f"after_jobs={done}&after_batches=photos")
        mails = [self.submit("mail", options=f"after_jobs={album}&when=ended") for _ in range(25)]

        self.sign_in(f"job/{album}")
        self.see("#facts", "Waiting for other jobs")
        self.see("#graph .count", "if all succeeded", "It awaits batch photos.")
        self.see("#prerequisites .awaited", "batch photos", "2 jobs")
        self.see("#prerequisites a:not(.awaited)", f"#{done}", "Succeeded")
        self.see("#dependents li:last-child", "and more")
        self.check_page()

        # Each edge starts at the middle of its box.
        misses = self.script("""
            const middle = (node) => (({ top, bottom }) => (top + bottom) / 2)(node.getBoundingClientRect());
            const start = (path) => path.getPointAtLength(0).matrixTransform(path.getScreenCTM()).y;
            const paths = document.querySelectorAll("#prerequisites + .edges path");
            return [...document.querySelectorAll("#prerequisites li")].map((box, i) => Math.abs(middle(box) - start(paths[i])));
        """)
        self.assertEqual([miss < 1 for miss in misses], [True, True])

        self.use("#dependents a", f"#{mails[0]}")
        self.see("#graph .count", "however they ended", f"It awaits #{album}.")
        self.use("#prerequisites a")
        self.use("#prerequisites a", "photos")
        self.see("#heading", "Batch photos")

        self.post("cancel?batch=photos")
        self.visit(f"job/{album}")
        self.see("#facts", "photos", "did not succeed")

    def test_a_long_name_does_not_break_a_short_one(self):
        job = self.submit("video")
        self.start_consumer("drainq-consumer-video-7f9c8d6b54-xk2lp" * 2, "video", "cat")
        self.get(f"jobs/{job}?wait=1m")
        self.sign_in("jobs")
        self.see_jobs([job])
        lines = """
            const range = new Range();
            range.selectNodeContents(document.querySelector("#jobs a[href='#queue/video']"));
            return range.getClientRects().length;"""
        self.assertEqual(self.script(lines), 1)
        self.check_page()


if __name__ == "__main__":
    unittest.main()
