"""Where integrations, such as Sentry's and OpenTelemetry's, attach to the jobs of every App."""

from collections.abc import Callable
from contextlib import AbstractContextManager

from drainq._current import CurrentJob

around_jobs: list[Callable[[CurrentJob], AbstractContextManager[object]]] = []
"""They enclose the decoding, the application's own hooks, and the encoding of the result."""
before_exit: list[Callable[[], object]] = []
"""A worker's process has 2 s to end. These come before `atexit`, where one flush may use them up."""
