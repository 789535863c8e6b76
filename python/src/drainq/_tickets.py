"""What a caller hands to a link's pipeline, and gets its answer through."""

import itertools
import math
from functools import lru_cache
from typing import Any, Protocol

from drainq._errors import NotFound, Rejected, UsageError
from drainq._wire import VERSION_CURRENT, Refusal, Reply, Request, Show

# What the producer may take over these besides their hold: to group, and to ask a consumer.
_WORK = {"failures": 30.0, "logs": 2.0}
_MESSAGE_BYTES = 20 << 20  # For more, the producer would end the link that all callers share.

_ids = itertools.count(1)


class Promise(Protocol):
    """The part of an asyncio future that is needed here. It is `done` once it is given up too."""

    def done(self) -> bool: ...
    def set_result(self, outcome: Any, /) -> None: ...


class Ticket:
    """One request. Its outcome is a Reply, or an exception for its caller to raise."""

    promise: Promise

    # For the pipeline, and by its clock.
    began = sent_at = troubled_since = math.inf
    hold = 0.0
    silences = 0

    def __init__(self, request: Request, deadline: float = math.inf, hold_until: float = 0) -> None:
        """The times are of time.monotonic. Until `hold_until`, the producer may wait for news."""
        request.version = VERSION_CURRENT
        request.id = self.id = next(_ids)
        self.kind = request.WhichOneof("body") or ""
        self.deadline = deadline
        self.hold_until = hold_until
        self.message = request.SerializeToString()
        if (size := len(self.message)) > _MESSAGE_BYTES:
            raise UsageError(f"a request may have at most 20 MiB, and this has {size} bytes")

    @property
    def work(self) -> float:
        return _WORK.get(self.kind, 0)

    def message_with_hold(self) -> bytes:
        return self.message + _hold_suffix(self.kind, math.ceil(self.hold * 1000))

    def is_wanted(self) -> bool:
        return not self.promise.done()

    def settle(self, outcome: Reply | Exception | None) -> None:
        """None is for a request that is dropped, since nobody wants it."""
        if not self.promise.done():
            self.promise.set_result(outcome)


class Ping(Ticket):
    """Any key may ask for a job, and a refusal is an answer too."""

    def __init__(self) -> None:
        super().__init__(Request(show=Show()))

    def is_wanted(self) -> bool:
        return False

    def settle(self, outcome: Reply | Exception | None) -> None:
        pass


class Waiter:
    """One caller's wait for a job's end.

    Its outcome is the job, which may not have ended, or an exception. Only the answer to a request
    that was made after `since` will do: the job may have been retried just before.
    """

    __slots__ = ("id", "promise", "since", "until")
    promise: Promise

    def __init__(self, id: int, since: float, until: float) -> None:
        self.id = id
        self.since = since
        self.until = until


@lru_cache
def _hold_suffix(kind: str, hold_ms: int) -> bytes:
    """Protobuf merges it into the message that it follows."""
    request = Request()
    getattr(request, kind).hold_ms = hold_ms
    return request.SerializeToString()


def error_for(refusal: Refusal) -> Exception:
    message = refusal.message.decode(errors="replace")
    if refusal.reason == Refusal.NOT_FOUND:
        return NotFound(message)
    if refusal.reason in (Refusal.INVALID, Refusal.CONFLICT, Refusal.FORBIDDEN):
        return UsageError(message)
    return Rejected(message)
