"""Child processes: started, timed, measured and always ended."""

import os
import select
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

Command = Sequence[str | int | Path]

PATIENCE_SECONDS = 300
# A process that uses less than this between two looks of `Process.until` has no work.
RESTING_CPU_SECONDS = 0.002


class TrialError(Exception):
    """A system misbehaved or gave a wrong result, so its figure means nothing."""


def require(condition: bool, problem: str) -> None:
    if not condition:
        raise TrialError(problem)


def _contents(file: IO[bytes]) -> bytes:
    return Path(f"/proc/self/fd/{file.fileno()}").read_bytes()


def _memory_file() -> IO[bytes]:
    """For output, which must not compete with the stores for the disk."""
    return os.fdopen(os.memfd_create("output"), "w+b")


class Process:
    """A child in a process group of its own, with its output kept."""

    def __init__(
        self,
        command: Command,
        environment: Mapping[str, str],
        stdin: IO[bytes] | int = subprocess.DEVNULL,
        user: str | None = None,
    ) -> None:
        self._words = [str(word) for word in command]
        self._stdout = _memory_file()
        self._stderr = _memory_file()
        self.started = time.monotonic()
        self._child = subprocess.Popen(
            self._words,
            stdin=stdin,
            stdout=self._stdout,
            stderr=self._stderr,
            env=environment,
            user=user,
            cwd=tempfile.gettempdir(),
            start_new_session=True,
        )
        self.seconds = 0.0

    def output(self) -> bytes:
        return _contents(self._stdout)

    def log(self) -> str:
        return _contents(self._stderr).decode(errors="replace")

    def _problem(self, what: str) -> TrialError:
        return TrialError(f"`{' '.join(self._words)}` {what}\n{self.log()[-2000:]}")

    def finish(self) -> "Process":
        """Waits for a successful exit, and notes in `seconds` how long the process lived."""
        if self._child.returncode is None:
            # Popen.wait with a timeout polls, which would add up to 50 ms to a measurement.
            with os.fdopen(os.pidfd_open(self._child.pid)) as exited:
                ending = select.poll()  # Unlike select, it takes descriptors past 1023.
                ending.register(exited, select.POLLIN)
                if not ending.poll(PATIENCE_SECONDS * 1000):
                    raise self._problem(f"still runs after {PATIENCE_SECONDS} s")
            self.seconds = time.monotonic() - self.started
        if self._child.wait() != 0:
            raise self._problem(f"ended with status {self._child.returncode}")
        return self

    def stop(self, how: signal.Signals = signal.SIGTERM) -> "Process":
        self._child.send_signal(how)
        return self.finish()

    def kill(self) -> None:
        if self._child.returncode is None:
            os.killpg(self._child.pid, signal.SIGKILL)
            self._child.wait()

    def close(self) -> None:
        self.kill()
        self._stdout.close()
        self._stderr.close()

    def until(self, what: str, reached: Callable[[], bool]) -> None:
        """Waits for something that cannot happen once this process has gone."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not reached():
            if self._child.poll() is not None:
                raise self._problem(f"ended with status {self._child.returncode} before {what}")
            if time.monotonic() > deadline:
                raise self._problem(f"ran for {PATIENCE_SECONDS} s without {what}")
            time.sleep(0.02)

    def until_logged(self, text: str) -> None:
        self.until(f"logging {text!r}", lambda: text in self.log())

    def _mib(self, field: str) -> float:
        status = Path(f"/proc/{self._child.pid}/status").read_text()
        require(field in status, f"`{self._words[0]}` has died\n{self.log()[-2000:]}")
        return int(status.partition(field)[2].split()[0]) / 1024

    def peak_mib(self) -> float:
        """The most memory that this running process has had resident."""
        return self._mib("VmHWM:")

    def resident_mib(self) -> float:
        return self._mib("VmRSS:")

    def family_mib(self) -> float:
        """Resident, with its descendants. A page that several share is divided among them (PSS)."""
        kib, family = 0, [self._child.pid]
        for pid in family:
            kib += int(
                Path(f"/proc/{pid}/smaps_rollup").read_text().partition("Pss:")[2].split()[0]
            )
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                family += map(int, children.read_text().split())
        return kib / 1024

    def until_quiet(self) -> float:
        """Waits for 0.3 s in which it hardly runs, and returns the time at which they began."""
        busy, used = time.monotonic(), self.cpu_seconds()

        def quiet() -> bool:
            nonlocal busy, used
            before, used = used, self.cpu_seconds()
            if used - before > RESTING_CPU_SECONDS:
                busy = time.monotonic()
            return time.monotonic() - busy > 0.3

        self.until("coming to rest", quiet)
        return busy

    def cpu_seconds(self) -> float:
        """Of the threads that are alive, to the nanosecond: clock ticks would miss short wakes."""
        nanoseconds = 0
        for thread in Path(f"/proc/{self._child.pid}/task").iterdir():
            with suppress(FileNotFoundError, ProcessLookupError):  # It has just ended.
                nanoseconds += int((thread / "schedstat").read_text().split()[0])
        return nanoseconds / 1e9
