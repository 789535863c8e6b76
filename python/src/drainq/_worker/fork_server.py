"""The process that holds the imported application, and forks the others when the consumer asks."""

import atexit
import fcntl
import gc
import os
import random
import select
import shutil
import signal
import socket
import sys
import termios
import warnings
import weakref
from collections.abc import Callable
from contextlib import suppress


def fork() -> int:
    """The child leads a group, so that neither a Ctrl-C nor another's stop reaches it."""
    for stream in (sys.stdout, sys.stderr):
        stream.flush()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # About threads, which are checked.
        pid = os.fork()
    with suppress(ProcessLookupError):
        os.setpgid(pid, pid)
    return pid


def serve_forks(doors: list[socket.socket]) -> tuple[int, int] | None:
    """Returns in each new process, with its door's number and its channel; here, None at the end."""
    _leave_terminal()
    reseeds = _find_generators()
    gc.freeze()  # A collection would write to every object, and so copy the pages that are shared.
    poll = select.poll()
    numbers = {door.fileno(): number for number, door in enumerate(doors)}
    for door in doors:
        poll.register(door, select.POLLIN)
    while True:
        ready, events = poll.poll()[0]
        if events & select.POLLHUP:  # A request that is left has been served in another way.
            return None
        door = doors[number := numbers[ready]]
        slot, descriptors, *_ = socket.recv_fds(door, 32, 2)
        if _fork_for_consumer(door):
            for each in doors:
                each.close()
            for reseed in reseeds:
                reseed()
            return number, _settle_in(slot.decode(), *descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


def _fork_for_consumer(door: socket.socket) -> bool:
    """True in the new process. Its parent ends at once, so that the consumer adopts it."""
    try:
        parent = fork()
    except OSError:
        door.send(b"0")
        return False
    if parent:
        os.waitpid(parent, 0)
        return False
    pid = -1
    try:
        pid = fork()
    finally:
        if pid:
            try:
                door.send(b"%d" % max(pid, 0))
            except OSError:
                if pid > 0:
                    os.kill(pid, signal.SIGKILL)
            finally:
                os._exit(0)
    return True


def _leave_terminal() -> None:
    """As for the consumer's other handlers, a read of it then fails, and does not wait for ever."""
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        fcntl.ioctl(terminal, termios.TIOCNOTTY)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)


def _settle_in(slot: str, channel: int, errors: int) -> int:
    os.environ["DRAINQ_SLOT"] = slot
    os.set_inheritable(channel, False)
    os.dup2(errors, 1)
    os.dup2(errors, 2)
    os.close(errors)
    # What the import has made, such as a temporary folder, outlives this process.
    for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
        finalizer.atexit = False
    for remove in (shutil.rmtree, os.remove, os.unlink):
        atexit.unregister(remove)
    return channel


def _find_generators() -> list[Callable[[], object]]:
    """For each generator of random numbers, what gives it a new seed."""
    numpy_kind = getattr(sys.modules.get("numpy.random"), "BitGenerator", ())
    reseeds: list[Callable[[], object]] = []
    if torch := sys.modules.get("torch"):
        reseeds.append(torch.default_generator.seed)

    gc.unfreeze()  # What the application has frozen would not be listed.
    for each in gc.get_objects():
        # Not isinstance, which would wake lazy objects.
        if issubclass(type(each), random.Random.__base__ or ()):
            reseeds.append(each.seed)
        elif issubclass(type(each), numpy_kind):
            reseeds.append(each.__init__)  # Also for the generators that it spawns.
    return reseeds
