"""The dashboard of a real producer, in headless Chromium. Whatever is done is done by keyboard."""

import json
import shutil
import sys

from harness import PATIENCE, TOKEN, ProducerTest

try:
    from selenium import webdriver
    from selenium.common.exceptions import TimeoutException
    from selenium.webdriver.chrome.service import Service
    from selenium.webdriver.common.keys import Keys
    from selenium.webdriver.support.wait import WebDriverWait
except ImportError:
    sys.exit("This test needs a browser: run `scripts/packages browser`.")

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script><u>&amp;</u>'
# Markup, and all that has a meaning in an address.
NAME = "<u>a/b?c=d&e#f %41+"
WINDOW_WIDTH = 1280
PHONE = {"width": 360, "height": 800, "deviceScaleFactor": 1, "mobile": False}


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
        f"--window-size={WINDOW_WIDTH},1200",
    ]:
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)


class BrowserTest(ProducerTest):
    @classmethod
    def setUpClass(cls):
        cls.browser = start_browser()
        cls.addClassCleanup(cls.browser.quit)

    def tearDown(self):
        self.browser.execute_script("sessionStorage.clear()")
        self.browser.get("about:blank")
        # Script errors and what the page's policy blocked; refused requests are expected.
        log = self.browser.get_log("browser")
        self.assertEqual([entry for entry in log if entry["source"] != "network"], [])

    def visit(self, address=""):
        self.browser.get(f"http://127.0.0.1:{self.port}/#{address}")

    def sign_in(self, address="", token=TOKEN):
        self.visit(address)
        self.see("#login", "token")
        self.press(token, Keys.ENTER)
        self.see("#link", "Live")

    def script(self, source, *arguments):
        return self.browser.execute_script(source, *arguments)

    def texts(self, selector):
        """Of the elements that are shown."""
        return self.script(
            "return [...document.querySelectorAll(arguments[0])]"
            ".filter((node) => node.checkVisibility()).map((node) => node.innerText)",
            selector,
        )

    def until(self, condition, what):
        try:
            WebDriverWait(self.browser, PATIENCE, 0.05).until(lambda _: condition())
        except TimeoutException:
            self.fail(f"no {what}. The page has:\n{self.texts('body')[0]}")

    def see(self, selector, *texts):
        def found():
            return any(all(text in each for text in texts) for each in self.texts(selector))

        self.until(found, f"{texts} in {selector}")

    def see_exactly(self, selector, texts):
        self.until(lambda: self.texts(selector) == texts, f"{texts} as {selector}")

    def see_jobs(self, ids):
        self.see_exactly("#jobs td.id", [f"#{job}" for job in ids])

    def press(self, *keys):
        webdriver.ActionChains(self.browser).send_keys(*keys).perform()

    def focus(self, selector, text=""):
        source = """
            const node = [...document.querySelectorAll(arguments[0])]
              .find((each) => each.innerText.includes(arguments[1]) && !each.ariaDisabled);
            node?.focus();
            node?.select?.();
            return node === document.activeElement;"""
        self.until(
            lambda: self.script(source, selector, text), f"{selector} with {text!r} to focus"
        )

    def use(self, selector, text=""):
        """Follows a link or presses a button."""
        self.focus(selector, text)
        self.press(Keys.ENTER)

    def fill(self, selector, text):
        self.focus(selector)
        self.press(Keys.BACKSPACE, text)

    def agree(self, *question):
        self.see("dialog", *question)
        self.use("dialog .primary")
        self.see_exactly("dialog", [])

    def until_width(self, width):
        """Chromium may confirm a change of size before the page has it."""
        self.until(lambda: self.script("return innerWidth") == width, f"width of {width}")

    def check_page(self):
        """No user's text became markup, and the page fits a phone."""
        self.assertEqual(
            self.script("return document.querySelector('u, body script, [onerror]')"), None
        )
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", PHONE)
        self.until_width(PHONE["width"])
        needed = self.script("return document.documentElement.scrollWidth")
        self.browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
        self.until_width(WINDOW_WIDTH)
        self.assertLessEqual(needed, PHONE["width"])

    def get(self, path):
        return self.http("GET", f"/v1/{path}")[1]

    def post(self, path, body=None):
        response, content = self.http("POST", f"/v1/{path}", body)
        self.assertLess(response.status, 300, content)
        return content

    def submit(self, queue, payload="", options=""):
        return self.post(f"queues/{queue}/jobs?{options}", payload)["id"]

    def submit_batch(self, queue, batch, payloads, options=""):
        records = "".join(json.dumps({"payload": payload}) + "\n" for payload in payloads)
        self.post(f"queues/{queue}/batches?batch={batch}&{options}", records)
        return [job["id"] for job in self.get(f"jobs?batch={batch}")["jobs"]]
