"""Controlling queues, batches, consumers and schedules from the dashboard."""

import unittest
from urllib.parse import quote

from browser import MARKUP, NAME, BrowserTest, Keys


class ControlsTest(BrowserTest):
    def queue(self):
        return self.get("status?queue=mail")["queues"][0]

    def test_a_queue_and_its_tenant_are_paused_and_limited(self):
        self.submit("mail", options=f"tenant={quote(NAME)}")
        self.sign_in()
        self.use("#queues a", "mail")
        self.use("#heading button", "Pause")
        self.see("#heading", "Paused")
        self.assertTrue(self.queue()["paused"])
        self.use("#heading button", "Resume")
        self.see("#heading", "No consumer")

        self.use("#heading button", "Limits")
        self.see("dialog", "Limits of mail")
        self.press("3", Keys.TAB, "fast", Keys.ENTER)
        self.see("dialog .bad", "fast")
        self.fill("dialog [name=rate]", "30/min" + Keys.TAB + Keys.DOWN)
        self.agree()
        self.see("#facts", "3 at a time, 30 a minute", "On, and closed")
        self.use("#heading button", "Limits")
        self.fill("dialog [name=concurrency]", "")
        self.agree()
        limits = [self.queue()[name] for name in ["concurrency", "rate", "breaker"]]
        self.assertEqual(limits, [None, 0.5, "closed"])

        self.use("#heading button", "Each tenant")
        self.fill("dialog [name=concurrency]", "2" + Keys.ENTER)
        self.see("#tenants tr", NAME, "2 at a time")
        self.use("#tenants button", "Limits")
        self.fill("dialog [name=concurrency]", "5" + Keys.ENTER)
        self.see("#tenants", "5 at a time")
        self.use("#tenants button", "Pause")
        self.see("#tenants", "Paused")
        self.assertEqual((self.queue()["paused"], self.queue()["tenant_concurrency"]), (False, 2))
        self.check_page()

    def test_a_batch_and_a_queue_are_deleted_only_by_name(self):
        ids = self.submit_batch("mail", "typo", ["a", "b"])
        self.submit("mail")
        self.sign_in("batches")
        self.use("#batches a", "typo")
        self.see_jobs(ids)
        self.check_page()
        self.use("#heading button", "Delete")
        self.see("dialog", "Delete batch typo?", "2 jobs (2 waiting)")
        self.press("mail", Keys.ENTER)
        self.see("dialog .bad", "not the name")
        self.assertEqual(self.queue()["waiting"], 3)
        self.fill("dialog input", "typo" + Keys.ENTER)
        self.see("#heading", "Batches")
        self.see("#toast", "deleted")

        self.use("#batches a", "mail")
        self.see("#waiting b", "1")
        self.use("#heading button", "Delete")
        self.fill("dialog input", "mail" + Keys.ENTER)
        self.see("#queues", "No queue yet")

    def test_consumers_are_drained_and_a_release_is_overruled(self):
        self.start_consumer("old", "mail", "cat")
        self.sign_in("consumers")
        self.see("#consumers", "Active")
        self.start_consumer(NAME, "mail", "cat", "--release", "<u>v2</u>")
        self.see("#releases tr", "<u>v2</u>", "On trial")
        self.use("#releases button[aria-label*=v2]", "Reject")
        self.agree("Reject <u>v2</u> on mail?")
        self.see("#releases tr", "<u>v2</u>", "Rejected")
        self.check_page()

        def drained():
            return [each["name"] for each in self.get("status")["consumers"] if each["drained"]]

        self.use("#consumers button[aria-label='Drain old']")
        self.agree("Drain old?")
        self.see("#consumers tr", "old", "Drained")
        self.assertEqual(drained(), ["old"])
        self.use("#consumers button", "Undo drain")
        self.see("#consumers tr", "old", "Active")

        self.use("#consumers a", NAME)
        self.see("#heading", f"Consumer {NAME}")
        self.see("main", "Up for", self.get("status")["consumers"][0]["version"])
        self.use("#heading button", "whole release")
        self.agree("every consumer of release <u>v2</u>")
        self.see("main", "Drained")
        self.assertEqual(drained(), [NAME])
        self.check_page()

    def test_schedules_tell_their_outcomes_and_skips_and_obey(self):
        self.post("schedules/busy/set?queue=unserved&every=100ms")
        cron = "cron=0+0+1+1+*&tz=Europe/Berlin"
        self.post(f"schedules/annual/set?queue=mail&{cron}&attempts=1", MARKUP)
        for number in range(55):
            self.post(f"schedules/more-{number:02}/set?queue=mail&{cron}")
        self.start_consumer("c", "mail", "cat >&2; exit 1")

        self.sign_in("schedules")
        self.see("#schedules tr", "busy", "Overdue", "Because the last job had not ended")
        self.see("#schedules tr", "annual", "0 0 1 1 *", "Europe/Berlin", "Active", "in ")
        self.check_page()
        self.use(".pager a", "Next")
        self.see_exactly("#schedules td strong", [f"more-{number}" for number in range(48, 55)])
        self.fill("#schedules input", "nnu")
        self.see_exactly("#schedules td strong", ["annual"])

        self.use("#schedules a", "annual")
        self.see("#payload", MARKUP)
        self.use("#heading button", "Run now")
        self.see("#facts", "Failed", "exit status 1: <img")
        self.check_page()
        self.use("#facts a", "#")
        self.see("#heading", "Job")
        self.use("#facts a[href='#schedule/annual']")
        self.use("#heading button", "Pause")
        self.see("#heading", "Paused")
        self.use("#heading button", "Resume")
        self.see("#heading", "Active")
        self.use("#heading button", "Remove")
        self.agree("Remove schedule annual?")
        self.see("#schedules tbody tr:first-child", "busy")

        self.use("#sections a", "Overview")
        self.see("#schedules", "Overdue schedules", "busy")


if __name__ == "__main__":
    unittest.main()
