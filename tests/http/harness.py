"""A real producer with HTTP on, for the tests in this folder. The programs must be on PATH."""

import http.client
import json
import os
import random
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

PATIENCE = 90
TOKEN = "correct-horse"


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.1)
    return result


class ProducerTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.dir = Path(folder.name)
        (self.dir / "token").write_text(TOKEN + "\n")
        self.address = f"unix:{self.dir}/socket"
        self.env = {name: value for name, value in os.environ.items() if "DRAINQ_" not in name}
        self.env["DRAINQ_CONNECT"] = self.address
        for self.port in random.sample(range(8000, 10000), 20):
            if self.start_producer():
                return
        self.fail("the producer did not start")

    def start(self, *command, **options):
        process = subprocess.Popen(command, cwd=self.dir, env=self.env, **options)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def start_producer(self):
        """False if the port is taken."""
        log = self.dir / "producer.log"
        with log.open("w") as stderr:
            where = ["--listen", self.address, "--http", f"127.0.0.1:{self.port}"]
            self.producer = self.start(
                "drainq", "serve", *where, "--http-token-file", "token", stderr=stderr
            )
        eventually(lambda: "listening on" in log.read_text() or self.producer.poll() is not None)
        assert self.producer.poll() is None or "in use" in log.read_text(), log.read_text()
        return self.producer.poll() is None

    def start_consumer(self, name, queue, script, *more):
        options = ["--name", name, "-j", "2", "--grace", "inf", *more]
        return self.start("drainq-consumer", queue, *options, "--", "sh", "-c", script)

    def http(self, method, path, body=None, headers=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        connection.request(
            method, path, body, {"Authorization": f"Bearer {TOKEN}", **(headers or {})}
        )
        response = connection.getresponse()
        content = response.read()
        connection.close()
        is_json = response.headers.get_content_type() == "application/json"
        return response, json.loads(content) if is_json else content.decode()
