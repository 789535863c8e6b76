"""Where integrations attach to the submits of every App."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass

from drainq._wire import JobOptions


@dataclass
class Sending:
    """One submit or map, whether to the producer or to the outbox."""

    queue: str
    options: JobOptions
    """A hook may change them on its way in."""
    job: int | None = None
    """Known on the way out, unless it is a map or goes through the outbox."""
    batch: str | None = None
    """Likewise, of a map."""


around_sends: list[Callable[[Sending], AbstractContextManager[object]]] = []


def sending(queue: str, options: JobOptions) -> AbstractContextManager[Sending]:
    return _hooked(queue, options) if around_sends else nullcontext(Sending(queue, options))


@contextmanager
def _hooked(queue: str, options: JobOptions) -> Iterator[Sending]:
    send = Sending(queue, JobOptions())
    send.options.CopyFrom(options)
    with ExitStack() as stack:
        for hook in around_sends:
            stack.enter_context(hook(send))
        yield send
