"""Where integrations, such as Sentry's and OpenTelemetry's, attach. They hold for every App."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING

from drainq.job_pb2 import JobOptions

if TYPE_CHECKING:
    from drainq._current import CurrentJob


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
around_jobs: list[Callable[["CurrentJob"], AbstractContextManager[object]]] = []
"""They enclose the decoding, the application's own hooks, and the encoding of the result."""
before_exit: list[Callable[[], object]] = []
"""A worker's process has 2 s to end. These come before `atexit`, where one flush may use them up."""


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
