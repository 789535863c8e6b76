"""An operator's visit to the dashboard of a real producer, in headless Chromium."""

import shutil
import signal
import sys
import unittest

from harness import PATIENCE, TOKEN, ProducerTest

try:
    from selenium import webdriver
    from selenium.common.exceptions import StaleElementReferenceException
    from selenium.webdriver.chrome.service import Service
    from selenium.webdriver.common.by import By
    from selenium.webdriver.common.keys import Keys
    from selenium.webdriver.support.wait import WebDriverWait
except ImportError:
    sys.exit("This test needs a browser: run `scripts/packages browser`.")

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script><u>&amp;</u>'


def start_browser():
    options = webdriver.ChromeOptions()
    for argument in [
        "--headless=new",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-dev-shm-usage",
        "--disable-background-networking",
        "--disable-component-update",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--window-size=1280,1200",
    ]:
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)


class DashboardTest(ProducerTest):
    def setUp(self):
        super().setUp()
        self.browser = start_browser()
        self.addCleanup(self.browser.quit)

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def see(self, selector, text):
        wait = WebDriverWait(self.browser, PATIENCE, 0.2, [StaleElementReferenceException])
        wait.until(lambda _: text in self.find(selector).text, f"no {text!r} in {selector}")

    def press(self, *keys):
        webdriver.ActionChains(self.browser).send_keys(*keys).perform()

    def test_an_operator_follows_a_failure_a_drain_and_a_restart(self):
        self.browser.get(f"http://127.0.0.1:{self.port}/")
        self.sign_in()
        job = self.read_markup_as_text()
        self.see_a_paused_tenant()
        self.fit_a_narrow_screen()
        self.retry_and_watch_the_drain(job)
        self.ride_out_an_unreadable_store()
        self.see_why_jobs_do_not_succeed(job)
        self.overrule_a_release()
        self.find_things_in_a_crowd()
        self.ride_out_a_restart()
        # Script errors and what the page's policy blocked; refused requests are expected.
        errors = [
            entry for entry in self.browser.get_log("browser") if entry["source"] != "network"
        ]
        self.assertEqual(errors, [])

    def sign_in(self):
        self.see("#login", "token")
        self.press("wrong", Keys.ENTER)
        self.see("#login", "did not accept")
        self.press(TOKEN, Keys.ENTER)
        self.see("#queues", "No queue yet")

    def read_markup_as_text(self):
        job = self.http("POST", "/v1/queues/pages/jobs?attempts=1", MARKUP)[1]["id"]
        self.see("#queues", "No consumer")
        script = "[ -e fixed ] || { cat >&2; exit 1; }; until [ -e go ]; do sleep 0.1; done; cat"
        self.consumer = self.start_consumer("<u>old</u>", "pages", script)
        self.see("#consumers", "<u>old</u>")
        self.see("#failures", f"exit status 1: {MARKUP}")

        self.press("/", str(job), Keys.ENTER)
        self.see("#job pre", MARKUP)
        self.see("#job ol", "attempt 1 · on <u>old</u>")
        self.assertEqual(
            self.browser.find_elements(By.CSS_SELECTOR, "u, body script, [onerror]"), []
        )
        self.assertEqual(self.browser.title, "drainq")
        self.press(Keys.ESCAPE)
        return job

    def see_a_paused_tenant(self):
        tenant = "tenant=%3Cu%3Eacme"
        job = self.http("POST", f"/v1/queues/shared/jobs?{tenant}")[1]["id"]
        self.see("#tenants", "<u>acme")
        self.http("POST", f"/v1/queues/shared/pause?{tenant}")
        self.see("#tenants", "Paused")
        self.http("POST", f"/v1/jobs/{job}/cancel")

    def fit_a_narrow_screen(self):
        phone = {"width": 360, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
        self.assertLessEqual(int(self.find("html").get_property("scrollWidth")), 360)
        self.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})

    def retry_and_watch_the_drain(self, job):
        (self.dir / "fixed").touch()
        # The button keeps the focus while the page is updated around it.
        self.browser.execute_script("arguments[0].focus()", self.find("#failures button"))
        self.http("POST", "/v1/queues/other/jobs")
        self.see("#queues", "other")
        self.press(Keys.ENTER)
        self.see("#failures", "No failed jobs")
        self.see("#consumers", "1 / 2")

        self.consumer.send_signal(signal.SIGTERM)
        self.see("#consumers", "Draining")
        (self.dir / "go").touch()
        self.see("#consumers", "Gone")
        self.assertEqual(self.consumer.wait(), 0)
        self.see("#succeeded", "1")
        self.assertEqual(self.http("GET", f"/v1/jobs/{job}")[1]["output"], MARKUP)

    def ride_out_an_unreadable_store(self):
        # What a producer answers while its PostgreSQL is down.
        outage = {"store": "cannot use PostgreSQL", "queues": [], "consumers": []}
        self.browser.execute_script(
            "window.realFetch = fetch; window.fetch = async () => Response.json(arguments[0])",
            outage,
        )
        self.see("#banner", "cannot use PostgreSQL. This is how things stood")
        self.see("main.stale #queues", "pages")
        points = "return import('./history.js').then((history) => history.overall)"
        last = self.browser.execute_script(points)[-1]["time"]
        self.browser.execute_script("window.fetch = realFetch")
        self.see("#link", "Live")
        after = [point for point in self.browser.execute_script(points) if point["time"] > last]
        self.assertNotIn("succeeded", after[0])  # A gap, and not the totals as one second's work.

    def see_why_jobs_do_not_succeed(self, job):
        # Each kind of trouble at once, which real consumers would take long to give.
        status = self.http("GET", "/v1/status?details=true")[1]
        failing = {"recent_attempts": 4, "recent_failures": 3, "last_error": MARKUP * 9}
        held = {"blocked_by": "delay", "delayed": 3, "prefetched": 5, "suspects": 2}
        for queue in status["queues"]:
            queue["recent_failures"] = 0
        status["queues"][0].update(failing, last_error_job=job, **held)
        broken = {"name": "broken", "queues": ["other"], "slots": 1, "running": 0, "session": "1"}
        status["consumers"] = [{**broken, "draining": False, "trouble": "ImportError: <u>x</u>"}]
        status["consumers"][0]["quarantined"] = []
        sick = {"name": "sick", "session": "2", "draining": False, "quarantined": ["other"]}
        status["consumers"].append({**broken, **sick})
        self.browser.execute_script("window.fetch = async () => Response.json(arguments[0])", status)
        for text in ["Failing", "3 of 4 attempts failed", "5 prefetched", "2 crash suspects"]:
            self.see("#queues", text)
        self.see("#queues a", f"#{job}")
        self.see("#queues samp", "<img src")
        self.see("#failed-note", "3 failed attempts")
        self.see("#consumers", "Cannot start")
        self.see("#consumers", "Quarantined")
        self.see("#consumers samp", "<u>x</u>")
        self.fit_a_narrow_screen()
        self.browser.execute_script("window.fetch = realFetch")

    def overrule_a_release(self):
        self.start_consumer("new", "pages", "cat", "--release", "<u>v2</u>")
        self.see("#releases", "On trial")
        self.see("#releases", "<u>v2</u>")
        self.browser.execute_script("arguments[0].focus()", self.find("[data-overrule=reject]"))
        self.press(Keys.ENTER)
        self.see("#releases", "Rejected")
        self.fit_a_narrow_screen()

    def find_things_in_a_crowd(self):
        self.assertEqual(self.start("drainq", "submit", "bulk", "a", "b").wait(), 0)
        self.start_consumer("failing", "doomed", "printf %04000d 0 >&2; exit 1")
        for _ in range(26):
            job = self.http("POST", "/v1/queues/doomed/jobs?attempts=1")[1]["id"]
        self.see("#failures .count", "the 25 with the highest ids, of 26")
        self.see("#batches tbody tr", "bulk")
        lines = "return document.querySelector(arguments[0]).getClientRects().length"
        self.assertEqual(self.browser.execute_script(lines, "#batches tr:last-child strong"), 1)

        self.press("/", str(job), Keys.ENTER)
        self.see("#job ol", "on failing")
        self.assertLessEqual(self.find("#job li samp").size["height"], 120)
        self.press(Keys.ESCAPE)

    def ride_out_a_restart(self):
        self.producer.send_signal(signal.SIGTERM)
        self.assertEqual(self.producer.wait(), 0)
        self.see("#link", "Disconnected")
        self.assertTrue(self.start_producer())
        self.see("#link", "Live")


if __name__ == "__main__":
    unittest.main()
