"""Sends a request until some producer answers it, from any thread, event loop or forked child."""

import asyncio
import itertools
import math
import os
import queue
import socket
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import Context, ContextVar, copy_context
from pathlib import Path
from typing import TypeVar

from drainq._errors import NotFound, Rejected, Unavailable, UsageError
from drainq._link import Denied, Keys, Link, Lost, endpoints, parse_addresses, read_keys
from drainq._wire import VERSION_CURRENT, Refusal, Reply, Request

T = TypeVar("T")

_LINKS = 48  # Each takes four file descriptors. Further callers wait for their turn.
_HOLDS = 24  # Of those, how many may wait at the producer for a job. Further waiters poll.
_HOLD = 1.0
_SILENCE = 3.0
_SLICE = 0.1  # No wait is longer, so that a stop reaches a task that is waiting here.
_SLOWEST_BYTES_PER_SECOND = 256_000
# What the producer may take over these besides their `hold_ms`: to group, and to ask a consumer.
_WORK = {"failures": 30.0, "logs": 2.0}
_NOT_NOW = (Refusal.STORE_FAILED, Refusal.STANDBY, Refusal.BUSY)
_MAY_HOLD = {
    kind.name
    for kind in Request.DESCRIPTOR.fields
    if kind.message_type and "hold_ms" in kind.message_type.fields_by_name
}

# Set in a thread that works for a caller, once that caller has been cancelled or stopped.
_abandoned: ContextVar[threading.Event | None] = ContextVar("abandoned", default=None)


def _check_abandoned() -> None:
    if (abandoned := _abandoned.get()) and abandoned.is_set():
        raise asyncio.CancelledError


@contextmanager
def abandonable() -> Iterator[Context]:
    """A copy of this context for another thread, whose requests are given up after the block."""
    abandoned, context = threading.Event(), copy_context()
    context.run(_abandoned.set, abandoned)
    try:
        yield context
    finally:
        abandoned.set()


def _close_links(links: deque[Link], pid: int) -> None:
    while links and pid == os.getpid():
        links.pop().close()


def _tokens(count: int) -> "queue.SimpleQueue[None]":
    """A semaphore that a stop, raised at any point in Python code, cannot leave locked."""
    tokens: queue.SimpleQueue[None] = queue.SimpleQueue()
    for _ in range(count):
        tokens.put(None)
    return tokens


class _Pool:
    """All that belongs to one process."""

    def __init__(self) -> None:
        self.idle: deque[Link] = deque()
        self.turns = _tokens(_LINKS)
        self.holds = _tokens(_HOLDS)
        self.threads = ThreadPoolExecutor(_LINKS, "drainq-client")
        weakref.finalize(self, _close_links, self.idle, os.getpid())


class Connection:
    def __init__(self, connect: str, credentials: Path | None, connect_timeout: float) -> None:
        self._addresses = parse_addresses(connect)
        self._credentials = credentials
        self._connect_timeout = connect_timeout
        self._pools: dict[int, _Pool] = {}
        self._ids = itertools.count(1)

    def _pool(self) -> _Pool:
        pid = os.getpid()
        return self._pools.get(pid) or self._pools.setdefault(pid, _Pool())

    def close(self) -> None:
        _close_links(self._pool().idle, os.getpid())

    def call(self, request: Request, deadline: float = math.inf) -> Reply:
        _check_abandoned()
        request.version = VERSION_CURRENT
        request.id = next(self._ids)
        exchange = _Exchange(request, deadline, self._connect_timeout, self._addresses)
        pool = self._pool()
        while True:
            try:
                pool.turns.get(timeout=_SLICE)
                break
            except queue.Empty:
                exchange.check()
        try:
            reply = self._answer(pool, exchange)
        finally:
            pool.turns.put(None)
        if reply.HasField("refusal"):
            raise _error_for(reply.refusal)
        return reply

    def _answer(self, pool: _Pool, exchange: "_Exchange") -> Reply:
        try:
            return exchange.run(pool.idle.pop(), pool.idle)
        except (IndexError, Lost):
            pass
        while True:
            # Read anew, as the file may have been replaced.
            keys = read_keys(self._credentials) if self._credentials else None
            for address in self._addresses:
                if reply := self._try(address, keys, pool, exchange):
                    self._addresses = sorted(self._addresses, key=lambda each: each != address)
                    return reply
            exchange.check()
            time.sleep(_SLICE)

    def _try(
        self, address: str, keys: Keys | None, pool: _Pool, exchange: "_Exchange"
    ) -> Reply | None:
        try:
            found = endpoints(address)
        except socket.gaierror as error:
            exchange.troubles[address] = str(error.strerror)
            return None
        for endpoint in found:
            try:
                return exchange.run(Link(endpoint, keys), pool.idle)
            except Denied as denial:
                raise Rejected(f"{address}: {denial}") from None
            except Lost as loss:
                # Of a name's addresses, one where nothing listens says the least.
                if endpoint == found[0] or str(loss) != "cannot connect":
                    exchange.troubles[address] = str(loss)
        return None

    async def in_thread(self, work: Callable[[], T]) -> T:
        with abandonable() as context:
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._pool().threads, context.run, work)

    def wait(
        self,
        look: Callable[[int], T | None],
        deadline: float,
        holds: bool = True,
        explain: Callable[[], str] = lambda: "the time ended first",
    ) -> T:
        """Calls `look` until it finds something: with a `hold_ms`, or else between pauses."""
        start = time.monotonic()
        while True:
            with self._hold(deadline) if holds else nullcontext(0) as hold_ms:
                if (found := look(hold_ms)) is not None:
                    return found
            time.sleep(min(self._pause(start, hold_ms, deadline, explain), _SLICE))

    async def await_(
        self, look: Callable[[int], T | None], deadline: float, explain: Callable[[], str]
    ) -> T:
        start = time.monotonic()
        while True:
            with self._hold(deadline) as hold_ms:
                if (found := await self.in_thread(lambda: look(hold_ms))) is not None:
                    return found
            await asyncio.sleep(self._pause(start, hold_ms, deadline, explain))

    def _pause(
        self, start: float, hold_ms: int, deadline: float, explain: Callable[[], str]
    ) -> float:
        """Polling adds about a tenth to the time waited."""
        now = time.monotonic()
        if now >= deadline:
            raise TimeoutError(explain())
        return 0 if hold_ms else min(0.005 + (now - start) / 10, _HOLD, deadline - now)

    @contextmanager
    def _hold(self, deadline: float) -> Iterator[int]:
        holds = self._pool().holds
        try:
            holds.get_nowait()
        except queue.Empty:
            pass
        else:
            try:
                yield math.ceil(max(0, min(_HOLD, deadline - time.monotonic())) * 1000)
            finally:
                holds.put(None)
            return
        yield 0


class _Exchange:
    """One request, over as many links as it takes."""

    def __init__(
        self, request: Request, deadline: float, timeout: float, addresses: list[str]
    ) -> None:
        kind = request.WhichOneof("body") or ""
        self.troubles: dict[str, str] = {}
        self._id = request.id
        self._message = request.SerializeToString()
        self._hold = getattr(request, kind).hold_ms / 1000 if kind in _MAY_HOLD else 0
        self._work = _WORK.get(kind, 0)
        self._addresses = addresses
        self._timeout = timeout
        self._silences = 0
        now = time.monotonic()
        self._give_up = now + self._hold + timeout
        # A wait of no time at all still gets one answer.
        self._deadline = max(deadline, now) + _HOLD

    def check(self, patient: bool = False) -> None:
        _check_abandoned()
        now = time.monotonic()
        if now < self._deadline and (patient or now < self._give_up):
            return
        where = " or ".join(f"{a} ({self.troubles.get(a, 'no answer')})" for a in self._addresses)
        if now >= self._deadline:
            raise TimeoutError(f"the time ended while waiting for the producer at {where}")
        raise Unavailable(
            f"gave up after {self._timeout:g}s on the producer at {where}; check that "
            "`drainq serve` is running there, or name another in DRAINQ_CONNECT"
        )

    def run(self, link: Link, idle: deque[Link]) -> Reply:
        """Leaves the link in `idle`, or closed: a request that is given up must not arrive late."""
        try:
            reply = self._converse(link)
        except BaseException:
            link.close()
            raise
        idle.append(link)
        return reply

    def _converse(self, link: Link) -> Reply:
        silent = 0.0
        while not link.ready:
            link.wait(_SLICE)
            if (silent := silent + _SLICE) > _SILENCE:
                raise Lost("no answer")
            self.check(patient=silent < _HOLD)
        message = link.ask(self._message)
        silent, under_way = 0.0, len(self._message)
        # It doubles with each try, so a large message passes on a link of any speed.
        per_byte = 2 ** min(self._silences, 8) / _SLOWEST_BYTES_PER_SECOND
        # Slices are counted, not the clock: a process that was suspended was not listening.
        while silent < _SILENCE + self._hold + self._work + under_way * per_byte:
            if message is None and (message := link.wait(_SLICE)) is None:
                silent += _SLICE
                self.check(patient=silent < _HOLD + self._work + under_way * per_byte)
                continue
            reply, message = Reply.FromString(message), None
            kind = reply.WhichOneof("body")
            if kind == "coming_bytes":
                silent, under_way = 0.0, reply.coming_bytes
            elif kind == "refusal" and reply.refusal.reason in _NOT_NOW:
                raise Lost(reply.refusal.message.decode(errors="replace"))
            elif kind == "status" and len(self._addresses) > 1 and reply.status.store == b"standby":
                raise Lost("it is a standby")
            elif reply.id == self._id or kind == "refusal":
                return reply
        self._silences += 1
        raise Lost("no answer")


def _error_for(refusal: Refusal) -> Exception:
    message = refusal.message.decode(errors="replace")
    if refusal.reason == Refusal.NOT_FOUND:
        return NotFound(message)
    if refusal.reason in (Refusal.INVALID, Refusal.CONFLICT, Refusal.FORBIDDEN):
        return UsageError(message)
    return Rejected(message)
