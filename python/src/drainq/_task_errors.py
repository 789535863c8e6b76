"""What a task may raise, and what its exception means."""

from collections.abc import Iterator
from typing import Literal

from drainq._errors import Error, JobFailed
from drainq._units import Duration, milliseconds


class PermanentFailure(Exception):
    """Raise it in a task to fail the job, whatever attempts are left."""


class Snooze(Exception):
    """Raise it in a task to run the job again later, at no cost in attempts."""

    def __init__(
        self, duration: Duration, scope: Literal["job", "tenant", "queue"] = "job"
    ) -> None:
        super().__init__(duration, scope)
        self.milliseconds = milliseconds(duration)
        self.scope = scope


class Stopped(BaseException):
    """Raised in a plain task at a cancel, a timeout or the end of a drain's grace.

    Like KeyboardInterrupt, it passes through `except Exception`.
    """


class Suspended(BaseException):
    """Raised in a task whose job gives up its slot to wait. It will run again from the top."""


class TimedOut(TimeoutError, PermanentFailure):
    """A step's wait. Unless it is caught it fails the job for good, since the timeout is stored."""


class ChildFailed(JobFailed, PermanentFailure):
    """Likewise, for a child that did not succeed."""


class StepFailed(Error):
    """Stands for the stored exception of a step, if its class cannot be found."""


def leaves(error: BaseException) -> Iterator[BaseException]:
    """Itself, or what is inside an exception group: Python's, or its backport to 3.10."""
    if any(kind.__name__ == "BaseExceptionGroup" for kind in type(error).__mro__):
        for each in error.exceptions:  # type: ignore[attr-defined]
            yield from leaves(each)
    else:
        yield error


def meaning_of(error: BaseException) -> BaseException | None:
    """For what a task raises: None for `sys.exit(0)`, and the longest of a group of snoozes."""
    if isinstance(error, SystemExit) and error.code in (None, 0):
        return None
    found = list(leaves(error))
    snoozes = [each for each in found if isinstance(each, Snooze)]
    return max(snoozes, key=lambda each: each.milliseconds) if len(snoozes) == len(found) else error


def class_name(error: BaseException) -> str:
    """As an application would import it."""
    module = type(error).__module__.removesuffix("._errors").removesuffix("._task_errors")
    return f"{module}.{type(error).__qualname__}".removeprefix("builtins.")
