"""Waits for the ends of any number of jobs, with a bounded number of held requests."""

import math
import time
from collections.abc import Callable
from copy import copy

from drainq._errors import UsageError
from drainq._tickets import Ticket, Waiter
from drainq._wire import STATE_SUCCEEDED, Job, Reply, Request

_ALONE = 1500  # Up to so many jobs, each has a request to itself.
_SPLIT = 2500  # While fewer are out, a group in which a job has ended is split.
_SPLIT_LARGE = 2750  # Likewise for one that has more than its share.
_GROUPS = 2000  # Many small ones, since a group is sent again whenever one of its jobs ends.
_SMALLEST_GROUP, _LARGEST_GROUP = 16, 200
_GATHER = 0.005
_BRIEFLY = 1.0  # The hold for jobs that should soon join a full group.


class _Ask(Ticket):
    """A held Show for one job or for a group."""

    def __init__(self, watches: "Watches", ids: list[int], hold_until: float) -> None:
        request = Request()
        show = request.show
        show.id, show.omit_payload = ids[0], True
        if len(ids) > 1:
            show.or_ids.extend(ids[1:])
        super().__init__(request, hold_until=hold_until)
        self.ids = ids
        self.asked_at = time.monotonic()
        self._waiters = watches.waiters
        self._answered = watches.answered

    def is_wanted(self) -> bool:
        for id in self.ids:
            for waiter in self._waiters[id]:
                if not waiter.promise.done():
                    return True
        return False

    def settle(self, outcome: Reply | Exception | None) -> None:
        self._answered.append((self, outcome))


class Watches:
    """Each job in `waiters` is in exactly one request, or is being gathered for one."""

    def __init__(self) -> None:
        self.waiters: dict[int, list[Waiter]] = {}
        self.answered: list[tuple[_Ask, Reply | Exception | None]] = []
        self.due = math.inf
        """When `step` must next be called, by time.monotonic."""
        self._added: list[Waiter] = []
        self._gathered: list[int] = []
        self._new: list[_Ask] = []
        self._out = 0

    def add(self, waiter: Waiter) -> None:
        if others := self.waiters.get(waiter.id):
            others.append(waiter)
        else:
            self.waiters[waiter.id] = [waiter]
            self._added.append(waiter)

    def step(self, send: Callable[[Ticket], None]) -> None:
        for waiter in self._added:  # Only now, so that the first of a crowd are grouped too.
            self._place(waiter.id, waiter.until)
        self._added.clear()
        for ask, outcome in self.answered:
            self._out -= 1
            self._hear(ask, outcome)
        self.answered.clear()
        if self._gathered and time.monotonic() >= self.due:
            self._group()
        for ask in self._new:
            send(ask)
        self._new.clear()

    def _hear(self, ask: _Ask, outcome: Reply | Exception | None) -> None:
        ids = ask.ids
        if outcome is None:
            self._ask_again(ids)
        elif len(ids) == 1:
            self._tell(ids[0], ask, outcome.job if isinstance(outcome, Reply) else outcome)
        elif isinstance(outcome, Reply) and (job := outcome.job).id in ids:
            # The producer tells of the first that has ended, so the last must get to the front.
            place = ids.index(job.id)
            ids = ids[place + 1 :] + ids[:place]
            self._tell(job.id, ask, job)
            if job.state >= STATE_SUCCEEDED:
                self._split(ids, ask.hold_until)
            else:
                self._ask_again(ids)
        elif isinstance(outcome, Reply | UsageError):  # It does not say which of them it is for.
            for id in ids:
                self._ask([id], time.monotonic() + _BRIEFLY)
        else:
            for id in ids:
                self._tell(id, ask, outcome)

    def _ask_again(self, ids: list[int]) -> None:
        for id in ids:
            self._keep(id, [each for each in self.waiters[id] if not each.promise.done()])

    def _tell(self, id: int, ask: _Ask, news: Job | Exception) -> None:
        later = []
        for waiter in self.waiters[id]:
            if waiter.promise.done():
                continue
            if waiter.since > ask.asked_at:
                later.append(waiter)
            else:
                waiter.promise.set_result(copy(news) if isinstance(news, Exception) else news)
        self._keep(id, later)

    def _keep(self, id: int, waiters: list[Waiter]) -> None:
        if waiters:
            self.waiters[id] = waiters
            self._place(id, waiters[-1].until)
        else:
            del self.waiters[id]

    def _place(self, id: int, until: float) -> None:
        if self._out < _ALONE and len(self.waiters) <= _ALONE:
            self._ask([id], until)
        else:
            if not self._gathered:
                self.due = time.monotonic() + _GATHER
            self._gathered.append(id)

    def _split(self, ids: list[int], hold_until: float) -> None:
        """An answer tells of one job, and jobs that were waited for together tend to end together."""
        share = len(self.waiters) / _GROUPS
        if self._out >= _SPLIT and len(ids) < share / 2:  # A larger one needs its place.
            return self._ask_again(ids)
        most_out = _SPLIT_LARGE if len(ids) > 1.5 * share else _SPLIT
        size = math.ceil(len(ids) / (2 if self._out < most_out else 1))
        for start in range(0, len(ids), size):
            self._ask(ids[start : start + size], hold_until)

    def _group(self) -> None:
        room = max(_GROUPS - self._out, _GROUPS // 4)
        fair = max(len(self.waiters) // _GROUPS, len(self._gathered) // room)
        size = min(max(_SMALLEST_GROUP, fair), _LARGEST_GROUP)
        for start in range(0, len(self._gathered), size):
            ids = self._gathered[start : start + size]
            self._ask(ids, math.inf if len(ids) == size else time.monotonic() + _BRIEFLY)
        self._gathered.clear()
        self.due = math.inf

    def _ask(self, ids: list[int], hold_until: float) -> None:
        self._out += 1
        self._new.append(_Ask(self, ids, hold_until))
