"""Stands in for the outbox and its relay, which a test's database need not have."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

from drainq._callers import Caller, complete
from drainq._current import CurrentJob, current
from drainq._submit import submit_many, submit_one
from drainq._wire import JobOptions
from drainq.testing._transactions import Transaction, refresh

_POLL = 0.05


@dataclass(eq=False)
class Parcel:
    queue: str
    payloads: list[str]
    options: JobOptions
    transaction: Transaction
    thread: threading.Thread = field(default_factory=threading.current_thread)
    job: CurrentJob | None = field(default_factory=current.get)


class Relay:
    def __init__(self, caller: Caller, hasten: Callable[[str, JobOptions], JobOptions]) -> None:
        self.parcels: list[Parcel] = []
        self.relayed = 0
        self._caller = caller
        self._hasten = hasten
        self._tests_thread = threading.current_thread()
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._watcher = threading.Thread(target=self._watch, name="drainq-relay", daemon=True)
        self._watcher.start()

    def close(self) -> None:
        self._closed.set()
        self._watcher.join()

    def relay(self, also_the_tests_own: bool) -> None:
        with self._lock:
            parcels = self.parcels[:]
            refresh(parcel.transaction for parcel in parcels)
            for parcel in parcels:
                state = parcel.transaction.state
                if state == "in progress" and not (also_the_tests_own and self._is_own(parcel)):
                    continue
                if state != "aborted":
                    self._submit(parcel)
                self.parcels.remove(parcel)

    def _is_own(self, parcel: Parcel) -> bool:
        """Whether only the test is left to end its transaction."""
        if parcel.job:
            return parcel.job._ended
        tests = (self._tests_thread, threading.current_thread())
        return parcel.thread in tests or not parcel.thread.is_alive()

    def _submit(self, parcel: Parcel) -> None:
        options = self._hasten(parcel.queue, parcel.options)
        if len(parcel.payloads) == 1:
            complete(submit_one(self._caller, parcel.queue, parcel.payloads[0], options))
        elif parcel.payloads:
            complete(submit_many(self._caller, parcel.queue, parcel.payloads, options, None, 0))
        self.relayed += 1

    def _watch(self) -> None:
        while not self._closed.wait(_POLL):
            with suppress(Exception):  # The parcel stays, so `join` meets the same.
                self.relay(also_the_tests_own=False)
