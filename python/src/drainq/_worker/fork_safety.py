"""Whether processes that are forked after an import are as good as those that import anew."""

import fcntl
import gc
import os
import socket
import stat
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from drainq._worker.config import has_green_threads

# Their threads start anew in a forked process.
_READY_FOR_FORKS = ("sentry_sdk.", "opentelemetry.")


class ImportWatch:
    def __init__(self) -> None:
        self._read_slot = False
        self._descriptors = _descriptors()

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Code that picks its GPU at import must not pick the same one for every process."""
        watch, usual = self, type(os.environ)

        class Watched(usual):  # type: ignore[valid-type, misc]
            def __getitem__(self, name: str) -> object:
                watch._read_slot |= name == "DRAINQ_SLOT"
                return "0" if name == "DRAINQ_SLOT" else super().__getitem__(name)

        os.environ.pop("DRAINQ_SLOT", None)
        os.environ.__class__ = Watched
        try:
            yield
        finally:
            os.environ.__class__ = usual

    def objection(self) -> str | None:
        if self._read_slot:
            return "reads DRAINQ_SLOT"
        if has_green_threads():
            return "patches in gevent or eventlet"
        gc.collect()
        for descriptor in _descriptors() - self._descriptors:
            if not _can_be_shared(descriptor):
                return f"leaves {os.readlink(f'/proc/self/fd/{descriptor}')} open"
        return None


def objection_to_threads() -> str | None:
    """Ask after a fork: libraries such as NumPy's OpenBLAS end their threads for one."""
    known = {thread.native_id: thread for thread in threading.enumerate()}
    for _ in range(20):  # A thread that has been joined is still listed for a moment.
        others = [known.get(int(each)) for each in os.listdir("/proc/self/task")]
        others = [each for each in others if not (each and _is_harmless(each))]
        if not others:
            return None
        time.sleep(0.001)
    return f"starts the thread {others[0].name}" if others[0] else "starts a native thread"


def _is_harmless(thread: threading.Thread) -> bool:
    code = getattr(thread, "_target", None) or thread
    module = getattr(code, "__module__", None) or ""
    return thread is threading.main_thread() or module.startswith(_READY_FOR_FORKS)


def _descriptors() -> set[int]:
    listed = map(int, os.listdir("/proc/self/fd"))
    return {each for each in listed if os.path.lexists(f"/proc/self/fd/{each}")}


def _can_be_shared(descriptor: int) -> bool:
    """Logs can. A connection, a GPU, or a file whose place each reader moves, cannot."""
    status = os.fstat(descriptor)
    for harmless in (1, 2, os.devnull, "/dev/urandom"):
        with suppress(OSError):
            if os.path.samestat(status, os.stat(harmless)):
                return True
    if stat.S_ISSOCK(status.st_mode):
        with socket.socket(fileno=os.dup(descriptor)) as copy:
            return copy.type == socket.SOCK_DGRAM
    access = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE
    return stat.S_ISREG(status.st_mode) and access == os.O_WRONLY
