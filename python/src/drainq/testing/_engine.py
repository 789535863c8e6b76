"""The real producer and consumer for tests, with the tasks running in the test's own process."""

import os
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from copy import deepcopy
from itertools import islice
from pathlib import Path
from typing import Any

from typing_extensions import Self

from drainq import _outbox, answers
from drainq import _wire as wire
from drainq._app import App
from drainq._callers import Caller
from drainq._client import Client
from drainq._errors import JobFailed
from drainq._jobs import next_step
from drainq._programs import program
from drainq._run.run import run_start_hooks
from drainq._sending import sending
from drainq._submit import Payloads, check_name
from drainq._units import Duration
from drainq._waits import deadline_after, why_not_ended
from drainq._wire import JobOptions
from drainq.testing._calling import outside_the_loop
from drainq.testing._patches import keeping_job_logs, skipping, using_client
from drainq.testing._relay import Parcel, Relay
from drainq.testing._transactions import afollow, follow

_SHORT_BACKOFF_MS = 2
_JOBS_EXPLAINED = 5

# The consumer's handler. It passes its channel to this process, and lives as long as that is served.
_COURIER = """
import os, socket, sys
here = socket.socket(socket.AF_UNIX)
here.connect(sys.argv[1])
socket.send_fds(here, [b"."], [int(os.environ["DRAINQ_FD"])])
here.recv(1)
"""


class _EngineClient(Client):
    def __init__(self, address: str) -> None:
        super().__init__(address, credentials="", connect_timeout="30s")
        self._hastened: frozenset[str] = frozenset()
        self._relay = Relay(self._blocking, self._hasten)
        self._shown: set[int] = set()

    def _hasten(self, queue: str, options: JobOptions) -> JobOptions:
        """Lets a job use up its attempts at once, so that its error is not taken for a timeout."""
        if queue in self._hastened:
            options = deepcopy(options)
            options.max_backoff_ms = _SHORT_BACKOFF_MS
        return options

    async def _send(
        self, caller: Caller, queue: str, payload: bytes | str, options: JobOptions, *args: Any
    ) -> wire.Submitted:
        return await super()._send(caller, queue, payload, self._hasten(queue, options), *args)

    async def _send_many(
        self, caller: Caller, queue: str, payloads: Payloads, options: JobOptions, *args: Any
    ) -> str:
        options = self._hasten(queue, options)
        return await super()._send_many(caller, queue, payloads, options, *args)

    def _failure(self, job: answers.Job) -> JobFailed:
        self._shown.add(job.id)
        return super()._failure(job)

    async def _apply(self, caller: Caller, select: wire.Select) -> int:
        if select.action == wire.Select.RETRY and not select.dry_run:
            listing, step = deepcopy(select), wire.Selected()
            listing.action, listing.once = wire.Select.LIST, 0
            while not step.complete:
                step = await next_step(caller, listing)
                self._shown -= {job.id for job in step.jobs}  # If they fail again, that is news.
        return await super()._apply(caller, select)

    def _stage(self, connection: Any, queue: str, payloads: Payloads, options: JobOptions) -> None:
        _outbox.check_connection(connection, awaited=False)
        with sending(check_name("queue", queue), options) as send:
            texts = list(map(_outbox.as_text, payloads))
            self._relay.parcels.append(Parcel(queue, texts, send.options, follow(connection)))

    async def _astage(
        self, connection: Any, queue: str, payloads: Payloads, options: JobOptions
    ) -> None:
        _outbox.check_connection(connection, awaited=True)
        with sending(check_name("queue", queue), options) as send:
            texts = list(map(_outbox.as_text, payloads))
            transaction = await afollow(connection)
            self._relay.parcels.append(Parcel(queue, texts, send.options, transaction))


class Engine:
    """A producer with an empty store. Use it in `with`, or through the fixture `drainq_engine`."""

    def __init__(self) -> None:
        with ExitStack() as self._stack:
            self._folder = Path(self._stack.enter_context(tempfile.TemporaryDirectory()))
            self.address = f"unix:{self._folder}/producer"
            self._start(
                "drainq", "serve", "--listen", self.address, "--data", f"{self._folder}/data"
            )
            self._client = _EngineClient(self.address)
            self.client: Client = self._client
            self._stack.callback(self.client.close)
            self._stack.callback(self._client._relay.close)
            self.client.status()
            self._stack.enter_context(keeping_job_logs())
            self._stack = self._stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def connect(self, app: App) -> None:
        """Points the application at this producer. Its jobs wait there, to be looked at."""
        self._stack.enter_context(using_client(app, self.client))

    def work(
        self,
        app: App,
        slots: int = 16,
        *,
        real_backoff: bool = False,
        skip_sleeps: bool = False,
        skip_timeouts: bool = False,
    ) -> None:
        """Connects the application, and runs its tasks on threads, where patches apply to them.

        Jobs that are submitted from now on are retried at once, unless `real_backoff` is true.
        With `skip_sleeps` a step's sleep ends at once, and with `skip_timeouts` so does a wait for
        a signal that has a timeout.
        """
        from drainq._worker.config import chosen_queues, handler_table

        self.connect(app)
        self._stack.enter_context(skipping(app, sleeps=skip_sleeps, timeouts=skip_timeouts))
        app.load()
        queues = chosen_queues(app, None)
        if not real_backoff:
            self._client._hastened |= frozenset(queues)
        if "django.db" in sys.modules:
            from drainq.django._testing import borrow_connections

            app._around.insert(0, hook := borrow_connections())
            self._stack.callback(app._around.remove, hook)
        with outside_the_loop():
            run_start_hooks(app)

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
        table = handler_table(queues, command=command, per_process=slots)
        config.write_text(f"slots = {slots}\n{table}")
        self._start(
            "drainq-consumer", "--config", str(config), "--connect", self.address, "--grace", "0s"
        )

    def relay(self) -> None:
        """Submits the `connection=` jobs of committed transactions, and of the test's open ones."""
        self._client._relay.relay(also_the_tests_own=True)

    def join(self, timeout: Duration = "30s", *, raise_errors: bool = True) -> None:
        """Waits until all jobs have ended, or raises TimeoutError, which says why some have not.

        It raises JobFailed for a job that failed, unless the test has had that failure already.
        """
        deadline = deadline_after(timeout)
        while True:
            is_done = self._is_done()
            if raise_errors:
                self._raise_new_failure()
            if is_done:
                return
            if time.monotonic() > deadline:
                raise TimeoutError("\n".join(self._unfinished()))
            time.sleep(0.01)

    def _is_done(self) -> bool:
        relay = self._client._relay
        relayed = relay.relayed
        if any(each.counts.waiting or each.counts.running for each in self.client.status().queues):
            return False
        self.relay()
        return not relay.parcels and relay.relayed == relayed

    def _raise_new_failure(self) -> None:
        for job in self.client.jobs(state="failed"):
            if job.id not in self._client._shown:
                raise self.client._failure(self.client.show(job.id))

    def _unfinished(self) -> Iterator[str]:
        for job in islice(self.client.jobs(state=("waiting", "running")), _JOBS_EXPLAINED):
            yield why_not_ended(self.client.show(job.id))
        for parcel in self._client._relay.parcels[:_JOBS_EXPLAINED]:
            thread = parcel.thread.name
            yield f"a job of {parcel.queue} is in a transaction that is open on {thread}"

    def _start(self, name: str, *arguments: str) -> None:
        environment = {k: v for k, v in os.environ.items() if not k.startswith("DRAINQ_")}
        command = [program(name), *arguments, "--log-level", "warn"]
        child = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL)
        self._stack.callback(child.wait)
        self._stack.callback(child.terminate)


def _serve(door: socket.socket, app: App, slots: int) -> None:
    from drainq._worker.shared import SharedHandler

    with suppress(OSError):  # The door was shut.
        while True:
            with door.accept()[0] as courier:
                for descriptor in socket.recv_fds(courier, 1, 1)[1]:
                    with socket.socket(fileno=descriptor) as channel:
                        channel.set_inheritable(False)
                        SharedHandler(app, channel, slots).serve()
