"""The real producer and consumer for tests, with the tasks running in the test's own process."""

import json
import logging
import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from typing_extensions import Self

from drainq._app import App
from drainq._client import Client
from drainq._programs import program
from drainq._results import deadline_after
from drainq._units import Duration
from drainq._worker.handler import Handler, JobLog
from drainq._worker.launch import DEFAULT_SLOTS, chosen_queues, consumer_config

# The consumer's handler. It passes its channel to this process, and lives as long as that is served.
_COURIER = """
import os, socket, sys
here = socket.socket(socket.AF_UNIX)
here.connect(sys.argv[1])
socket.send_fds(here, [b"."], [int(os.environ["DRAINQ_FD"])])
here.recv(1)
"""


class Engine:
    """A producer with an empty store. Use it in `with`, or through the fixture `drainq_engine`."""

    def __init__(self) -> None:
        with ExitStack() as self._stack:
            self._folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
            self.address = f"unix:{self._folder}/producer"
            self._start(
                "drainq", "serve", "--listen", self.address, "--data", f"{self._folder}/data"
            )
            self.client = Client(self.address, credentials="", connect_timeout="30s")
            self._stack.callback(self.client.close)
            self.client.status()
            job_log = JobLog()
            logging.root.addHandler(job_log)
            self._stack.callback(logging.root.removeHandler, job_log)
            self._stack = self._stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def connect(self, app: App) -> None:
        """Points the application at this producer. Its jobs wait there, to be looked at."""
        self._stack.callback(setattr, app, "client", app.client)
        app.client = self.client

    def work(self, app: App, slots: int = DEFAULT_SLOTS) -> None:
        """Connects the application, and runs its tasks on threads, where patches apply to them."""
        self.connect(app)
        app.load()
        folder = tempfile.mkdtemp(dir=self._folder)
        door = self._stack.enter_context(socket.socket(socket.AF_UNIX))
        door.bind(f"{folder}/door")
        door.listen()
        server = threading.Thread(target=_serve, args=(door, app, slots), daemon=True)
        server.start()
        self._stack.callback(server.join)
        self._stack.callback(door.shutdown, socket.SHUT_RDWR)

        command = [sys.executable, "-IS", "-c", _COURIER, f"{folder}/door"]
        config = Path(folder, "consumer.toml")
        config.write_text(consumer_config(chosen_queues(app, None), command, slots, slots, "1m"))
        self._start(
            "drainq-consumer", "--config", str(config), "--connect", self.address, "--grace", "0s"
        )

    def join(self, timeout: Duration = "30s") -> None:
        """Waits until no job is waiting or running. Raises TimeoutError, which says what is."""
        deadline = deadline_after(timeout)
        while busy := {
            queue.name: queue.counts.waiting + queue.counts.running
            for queue in self.client.status().queues
            if queue.counts.waiting or queue.counts.running
        }:
            if time.monotonic() > deadline:
                raise TimeoutError(f"jobs have not ended, or wait for a retry: {json.dumps(busy)}")
            time.sleep(0.01)

    def _start(self, name: str, *arguments: str) -> None:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("DRAINQ_")}
        command = [program(name), *arguments, "--log-level", "warn"]
        child = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL)
        self._stack.callback(child.wait)
        self._stack.callback(child.terminate)


def _serve(door: socket.socket, app: App, slots: int) -> None:
    with suppress(OSError):  # The door was shut.
        while True:
            with door.accept()[0] as courier:
                for descriptor in socket.recv_fds(courier, 1, 1)[1]:
                    with socket.socket(fileno=descriptor) as channel:
                        channel.set_inheritable(False)
                        Handler(app, channel, slots).serve()
