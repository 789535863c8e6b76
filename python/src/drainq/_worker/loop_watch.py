"""Keeps a job that blocks the event loop from costing the others anything but time."""

import threading
import time
from contextlib import suppress

from drainq._steps import Send
from drainq._worker import stops
from drainq._worker.loop import Loop

_TICK = 0.2
_TICKS_TO_TIDY_UP = 5


class LoopWatch:
    """For a loop on the main thread. It has a thread of its own."""

    def __init__(self, loop: Loop, send: Send) -> None:
        self._loop = loop
        self._send = send
        self._thawed = threading.Event()
        self._thawed.set()
        threading.Thread(target=self._watch, name="drainq-watch", daemon=True).start()

    def wait_while_frozen(self) -> None:
        """While a stopping job blocks the loop. The consumer kills a process that reads nothing."""
        self._thawed.wait()

    def _watch(self) -> None:
        with suppress(RuntimeError):  # The loop was closed.
            while True:
                time.sleep(_TICK)
                if self._loop.runs():
                    self._count_overtime(_TICK)
                    self._wait_for_a_turn()

    def _wait_for_a_turn(self) -> None:
        turned, ticks_stopping = self._loop.next_turn(), 0
        unseen = _TICK  # It may have been blocked since the last look.
        while not turned.wait(_TICK):
            holder = self._loop.holder()
            for run in self._loop.runs() if holder else ():
                if run is not holder and not run.stopping:
                    run.lost_seconds += _TICK + unseen
            unseen = 0
            self._count_overtime(_TICK)
            is_any_stopping = any(run.stopping for run in self._loop.runs())
            ticks_stopping = ticks_stopping + 1 if is_any_stopping else 0
            if ticks_stopping and ticks_stopping % _TICKS_TO_TIDY_UP == 0:
                stops.interrupt_main_thread()
            if isinstance(holder, stops.SharedRun) and holder.stopping:
                self._thawed.clear()
            else:
                self._thawed.set()
        self._thawed.set()

    def _count_overtime(self, seconds: float) -> None:
        for run in self._loop.runs():
            if run.overdue and not run.stopping:
                run.lost_seconds -= seconds
                self._send(b'{"id":%d,"more_time":true}\n' % run.id)
                if run.lost_seconds <= 0:
                    run.stop()
