"""The two ways to reach a producer, so that each operation is written once for both.

An operation is a coroutine that takes a `Caller`. With one that blocks it is never suspended, and
`complete` runs it with no loop.
"""

import math
from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator
from typing import Any, Protocol, TypeVar

from drainq._wire import Job, Reply, Request

T = TypeVar("T")
Page = tuple[Iterable[T], bool]
"""Some of a stream's items, and whether they are the last."""


class Started(Protocol):
    async def reply(self) -> Reply: ...
    def give_up(self) -> None: ...


class Caller(Protocol):
    """All times are of time.monotonic. A refusal is raised as its error."""

    blocks: bool

    def close(self) -> None:
        """Closes the links that are idle."""

    async def call(
        self, request: Request, deadline: float = math.inf, hold_until: float = 0
    ) -> Reply:
        """Until `hold_until`, the producer may wait for news. It may also answer without any."""

    def start(self, request: Request) -> Started:
        """For several in flight. Each must be awaited or given up."""

    async def watch(self, id: int, since: float, until: float) -> Job | None:
        """The job as it was after `since`: once it has ended, or earlier. None if time ran out."""

    def may_wait(self) -> bool:
        """False if nothing could end a wait."""
        return True

    async def aside(self, work: "Callable[[Caller], Coroutine[Any, Any, T]]") -> T:
        """Runs an operation where it may block, as on the application's iterators."""


class Carried(BaseException):
    """Takes a StopIteration to the caller of `complete`, since no coroutine may raise one."""


def complete(operation: Coroutine[Any, Any, T]) -> T:
    try:
        operation.send(None)
    except StopIteration as end:
        value: T = end.value
        return value
    except Carried as carried:
        raise carried.args[0] from None
    raise AssertionError("an operation was suspended under a caller that blocks")


def pages(next_page: Callable[[], Coroutine[Any, Any, Page[T]]]) -> Iterator[T]:
    is_last = False
    while not is_last:
        items, is_last = complete(next_page())
        yield from items


async def apages(next_page: Callable[[], Coroutine[Any, Any, Page[T]]]) -> AsyncIterator[T]:
    is_last = False
    while not is_last:
        items, is_last = await next_page()
        for item in items:
            yield item
