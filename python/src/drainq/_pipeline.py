"""Keeps many requests in flight on one link, and sends each again until some producer answers.

It has no thread or loop and never blocks. A driver calls `step` whenever the link has news.
"""

import math
import time
from collections import deque
from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from pathlib import Path

import zmq

from drainq._dialer import Dialer
from drainq._errors import Error, Unavailable
from drainq._link import Link, Lost
from drainq._tickets import Ping, Ticket, Waiter, error_for
from drainq._watches import Watches
from drainq._wire import Refusal, Reply

# The window. With the holds it stays under the 4,096 for which the producer keeps replies.
_REQUESTS = 256
_BYTES = 4 << 20
_LARGE_BYTES = 64 << 10
_LARGE_REQUESTS = 16
_HOLDS = 3000  # The producer has room for 20,000, for all its clients.

_HOLD = 10.0
_CROWD = 2800  # Past so many holds, each is brief, so that they take turns.
_BRIEF_HOLD = 1.0
_QUIET = 1.0  # After so long, a request is sent only to learn whether the producer is there.
_SILENCE = 3.0
_SLOWEST_BYTES_PER_SECOND = 256_000
_OVERTAKEN = 0.5  # A reply is lost if a request that was sent so long after it was due has its own.
_BETWEEN_TRIES = 0.1
_RESENT_AT_ONCE, _BETWEEN_RESENDS = 64, 0.01  # A second burst would fare as the first did.
_STAY = 0.5  # With a producer whose store fails, since it may still answer other requests.
_ONE_TRY = 1.0  # What a connect_timeout of 0 allows.
_NOT_NOW = (Refusal.STORE_FAILED, Refusal.STANDBY, Refusal.BUSY)


@dataclass(frozen=True)
class Settings:
    addresses: list[str]
    credentials: Path | None
    connect_timeout: float


class Clock:
    """Counts only the time spent listening, which a suspended process or a blocked loop is not."""

    def __init__(self, settings: Settings) -> None:
        self.tick = min(max((settings.connect_timeout or _ONE_TRY) / 4, 0.01), 0.1)
        """It must be read so often while anything is awaited."""
        self.real = time.monotonic()
        self.now = 0.0

    def read(self) -> float:
        real = time.monotonic()
        self.now += min(real - self.real, 2 * self.tick)
        self.real = real
        return self.now


class Pipeline:
    """An exception from `step` may leave it in any state: then close it, and make another."""

    def __init__(
        self, settings: Settings, clock: Clock, listen: Callable[[tuple[int, ...]], None]
    ) -> None:
        """`listen` is told which descriptors to watch, in place of those before."""
        self.inbox: deque[Ticket | Waiter] = deque()
        """Only this may be used by other threads."""
        self._settings = settings
        self._timeout = settings.connect_timeout or _ONE_TRY
        self._clock = clock
        self._listen = listen
        self._dialer = Dialer(settings.addresses, settings.credentials, clock.tick / 2)
        self._watches = Watches()
        self._prompt: deque[Ticket] = deque()
        self._holding: deque[Ticket] = deque()
        self._resting: list[Ticket] = []
        self._rest_until = self._check_at = math.inf
        self._answered_at = -math.inf
        self._link: Link | None = None
        self._begin_link()

    def _begin_link(self) -> None:
        self._sent: dict[int, Ticket] = {}
        self._holds = self._bytes = self._large = 0
        self._coming_id = self._coming_bytes = 0
        self._linked_at = self._heard_at = self._clock.now
        self._answered_up_to = self._pinged_at = -math.inf

    def close(self) -> None:
        self._listen(())
        if self._link:
            self._link.close()
        self._dialer.stop()

    def change_driver(self, listen: Callable[[tuple[int, ...]], None]) -> None:
        self._listen = listen
        if self._link:
            listen(self._link.descriptors)

    def step(self, has_events: bool) -> float:
        """Returns the seconds until the next step, unless the link or the inbox has news first.

        `has_events` says that the link's second descriptor may be readable.
        """
        now, watches, inbox = self._clock.read(), self._watches, self.inbox
        while inbox:
            each = inbox.popleft()
            watches.add(each) if isinstance(each, Waiter) else self._add(each)
        if watches.waiters:
            watches.step(self._add)
        if now >= self._rest_until:
            self._requeue(self._resting[:_RESENT_AT_ONCE])
            del self._resting[:_RESENT_AT_ONCE]
            self._rest_until = now + _BETWEEN_RESENDS if self._resting else math.inf
        if link := self._link or self._dial(now):
            try:
                self._send(link, now)
                while (message := link.receive()) is not None:
                    self._hear(Reply.FromString(message), now)
                if has_events:
                    link.read_events()
            except Lost as loss:
                self._drop(str(loss), now)
        if now >= self._check_at:
            self._check(now)
        if watches.answered:
            watches.step(self._add)
        return self._pause(now)

    def _pause(self, now: float) -> float:
        if self._prompt or self._holding:
            if not self._link:
                return max(0, min(self._dialer.pause(now), self._check_at - now))
            if (self._prompt and self._has_room()) or (self._holding and self._holds < _HOLDS):
                return 0
        elif not (self._sent or self._resting or self._watches.waiters):
            return math.inf
        soonest = min(self._check_at, self._rest_until) - now
        return max(0, min(self._clock.tick, soonest, self._watches.due - self._clock.real))

    # ---- Sending

    def _add(self, ticket: Ticket) -> None:
        now = self._clock.now
        if ticket.began > now:
            ticket.began = now
        if not self._link and not self._prompt and not self._holding:
            self._dialer.forget_troubles()
        (self._holding if ticket.hold_until else self._prompt).append(ticket)
        self._check_at = min(self._check_at, ticket.began + self._timeout, self._next_check(now))

    def _requeue(self, tickets: list[Ticket]) -> None:
        for ticket in sorted(tickets, key=lambda each: -each.id):
            (self._holding if ticket.hold_until else self._prompt).appendleft(ticket)

    def _dial(self, now: float) -> Link | None:
        for queue in (self._prompt, self._holding):
            while queue and not queue[0].is_wanted():
                queue.popleft().settle(None)
        if not self._prompt and not self._holding:
            return None
        try:
            self._link = self._dialer.dial(now)
        except (Error, zmq.ZMQError) as error:
            self._fail_all(error)
        if self._link:
            self._begin_link()
            self._listen(self._link.descriptors)
        elif not self._settings.connect_timeout and self._dialer.all_have_failed():
            self._fail_all(self._unavailable())
        return self._link

    def _has_room(self) -> bool:
        return (
            len(self._sent) - self._holds < _REQUESTS
            and self._bytes < _BYTES
            and self._large < _LARGE_REQUESTS
        )

    def _send(self, link: Link, now: float) -> None:
        prompt, holding = self._prompt, self._holding
        if not self._sent:
            self._heard_at = now
        elif now - self._heard_at >= _QUIET and now - self._pinged_at >= _QUIET:
            self._pinged_at = now
            self._transmit(link, Ping(), now)
        while prompt and self._has_room():
            if (ticket := prompt.popleft()).is_wanted():
                self._transmit(link, ticket, now)
        while holding and self._holds < _HOLDS:
            if (ticket := holding.popleft()).is_wanted():
                longest = _HOLD if self._holds < _CROWD else _BRIEF_HOLD
                ticket.hold = max(0, min(longest, ticket.hold_until - self._clock.real))
                self._transmit(link, ticket, now)
            else:
                ticket.settle(None)

    def _transmit(self, link: Link, ticket: Ticket, now: float) -> None:
        self._count(ticket, 1)
        self._sent[ticket.id], ticket.sent_at = ticket, now
        link.send(ticket.message_with_hold() if ticket.hold else ticket.message)

    def _count(self, ticket: Ticket, sign: int) -> None:
        if ticket.hold_until:
            self._holds += sign
        else:
            self._bytes += sign * (size := len(ticket.message))
            if size > _LARGE_BYTES:
                self._large += sign

    def _take_back(self, id: int) -> Ticket | None:
        if ticket := self._sent.pop(id, None):
            self._count(ticket, -1)
        return ticket

    # ---- Receiving

    def _hear(self, reply: Reply, now: float) -> None:
        self._heard_at = now
        id, kind = reply.id, reply.WhichOneof("body")
        if self._coming_id:
            if id != self._coming_id and (dropped := self._take_back(self._coming_id)):
                self._rest(dropped, now)  # Too much was waiting to be read.
            self._coming_id = self._coming_bytes = 0
        outcome: Reply | Exception = reply
        if kind == "coming_bytes":
            self._coming_id, self._coming_bytes, self._answered_at = id, reply.coming_bytes, now
            return
        if kind == "refusal":
            if reply.refusal.reason in _NOT_NOW:
                return self._put_off(id, reply.refusal, now)
            outcome = error_for(reply.refusal)
            if not id:  # The producer has not read the request.
                self._fail_all(outcome)
                raise Lost(str(outcome))
        elif kind == "status" and reply.status.store == b"standby" and self._has_choice():
            raise Lost("it is a standby")
        if self._answered_up_to == -math.inf:
            self._dialer.stop()
        if ticket := self._take_back(id):
            self._answered_at = now
            if ticket.sent_at > self._answered_up_to:
                self._answered_up_to = ticket.sent_at
            ticket.settle(outcome)

    def _has_choice(self) -> bool:
        return len(self._settings.addresses) > 1

    def _put_off(self, id: int, refusal: Refusal, now: float) -> None:
        why, reason = refusal.message.decode(errors="replace"), refusal.reason
        ticket = self._sent.get(id)
        # A full store still serves holds. They must get to end, and each link leaves its own behind.
        stay = _STAY + (_HOLD if self._holds and not (ticket and ticket.hold_until) else 0)
        if reason == Refusal.STANDBY or (reason != Refusal.BUSY and now > self._linked_at + stay):
            raise Lost(why)
        assert self._link
        self._dialer.note(self._link, why)
        if ticket:
            self._take_back(id)
            self._rest(ticket, now)

    def _rest(self, ticket: Ticket, now: float) -> None:
        if self._may_try_again(ticket, now):
            self._resting.append(ticket)
            self._rest_until = min(self._rest_until, now + _BETWEEN_TRIES)

    def _may_try_again(self, ticket: Ticket, now: float) -> bool:
        """A request that never gets through must end, however many others are answered."""
        ticket.troubled_since = min(ticket.troubled_since, now)
        if not ticket.is_wanted():
            ticket.settle(None)
        elif now > ticket.troubled_since + self._timeout + ticket.hold + ticket.work:
            ticket.settle(self._unavailable())
        else:
            return True
        return False

    def _drop(self, why: str, now: float) -> None:
        assert self._link
        self._listen(())
        self._dialer.failed(self._link, why, now)
        self._link = None
        self._requeue([each for each in self._sent.values() if self._may_try_again(each, now)])
        self._begin_link()

    # ---- Giving up

    def _tickets(self) -> list[Ticket]:
        return [*self._sent.values(), *self._resting, *self._prompt, *self._holding]

    def _next_check(self, now: float) -> float:
        return now + (_QUIET / 2 if self._link else self._clock.tick)

    def _in_line_until(self, ticket: Ticket) -> float:
        """A request is not late while the producer is answering those before it."""
        is_first_try = not ticket.hold_until and ticket.troubled_since == math.inf
        if is_first_try and self._answered_up_to <= ticket.sent_at:
            return max(ticket.began, self._answered_at)
        return ticket.began

    def _check(self, now: float) -> None:
        # It doubles with each silence, so that a large message passes on a slow link too.
        silences = max((each.silences for each in self._sent.values()), default=0)
        per_byte = 2 ** min(silences, 8) / _SLOWEST_BYTES_PER_SECOND
        work = max((each.work for each in self._sent.values()), default=0)
        # Nobody waits longer for the sake of a request that has been given up.
        going = sum(len(t.message) for t in self._sent.values() if t.is_wanted() and not t.hold)
        allowance = work + (going + self._coming_bytes) * per_byte
        tickets, due, where = self._tickets(), self._next_check(now), self._dialer.describe()
        ended: dict[Ticket, Exception] = {}
        refused_since = -math.inf if self._link else self._dialer.refused_since()
        for ticket in tickets:
            if ticket.kind == "submit":
                limit = ticket.began + self._timeout
            else:
                patience = self._timeout + allowance + (2 * _QUIET if ticket.hold_until else 0)
                limit = max(ticket.began, self._answered_at) + patience
            # A wait of no time at all still gets one answer, unless no producer is there to give it.
            last = max(now + ticket.deadline - self._clock.real, self._in_line_until(ticket))
            if ticket.began > refused_since:
                last += _QUIET
            if now < limit and now < last:
                due = min(due, limit, last)
            elif not ticket.hold_until and ticket.id in self._sent and not ticket.is_wanted():
                pass
            elif now >= last:
                ended[ticket] = TimeoutError(
                    f"the time ended while waiting for the producer at {where}"
                )
            else:
                ended[ticket] = self._unavailable()
        # However many there are, this takes a small share of the time.
        self._check_at = max(due, now + len(tickets) * 1e-5) if tickets else math.inf
        if ended:
            was_sent = any(each.id in self._sent for each in ended)
            self._end(ended)
            # What has not left this process goes with the link, and the next call looks elsewhere.
            if was_sent and not any(each.is_wanted() for each in tickets if each not in ended):
                self._drop("no answer", now)
        if self._sent:
            self._check_link(now, allowance)

    def _end(self, errors: dict[Ticket, Exception]) -> None:
        self._resting = [each for each in self._resting if each not in errors]
        self._prompt = deque(each for each in self._prompt if each not in errors)
        self._holding = deque(each for each in self._holding if each not in errors)
        for ticket, error in errors.items():
            if ticket.hold_until:  # Any other keeps its place in the window until it is answered.
                self._take_back(ticket.id)
            ticket.settle(error)

    def _check_link(self, now: float, allowance: float) -> None:
        if now - self._heard_at > _SILENCE + allowance:
            for ticket in self._sent.values():
                ticket.silences += 1
            self._drop("no answer", now)
        overtaken = self._answered_up_to - _OVERTAKEN
        lost = [t for t in self._sent.values() if t.sent_at + t.hold + t.work < overtaken]
        for ticket in lost:
            self._take_back(ticket.id)
            self._rest(ticket, now)

    def _fail_all(self, error: Exception) -> None:
        self._end({each: copy(error) for each in self._tickets()})

    def _unavailable(self) -> Unavailable:
        return Unavailable(
            f"gave up after {self._settings.connect_timeout:g}s on the producer at "
            f"{self._dialer.describe()}; check that `drainq serve` is running there and is well, "
            "or name another in DRAINQ_CONNECT"
        )
