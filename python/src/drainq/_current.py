"""What a task can learn of its job, and tell about it."""

import os
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from datetime import datetime
from typing import Any, Generic, TypeVar, cast

from pydantic_core import from_json, to_json

from drainq._app import App
from drainq._errors import JobFailed, UsageError
from drainq._steps import JobSteps, Send, bytes_member, running
from drainq._task_errors import PermanentFailure, leaves

T = TypeVar("T")

_CHECKPOINT_BYTES = 1 << 20

current = cast(ContextVar["CurrentJob | None"], running)
if sys.platform != "win32":
    # A task's forked child must not write to the consumer.
    os.register_at_fork(after_in_child=lambda: current.set(None))


def current_job() -> "CurrentJob":
    """The job that this task is running. Raises LookupError anywhere else."""
    if job := current.get():
        return job
    raise LookupError("no job is running here: the task was not called by a worker")


class _Member(Generic[T]):
    """The member of the job's line that has the attribute's name, or None."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, job: "CurrentJob | None", owner: type) -> T:
        return job._line.get(self._name) if job else self  # type: ignore[return-value]


class CurrentJob(JobSteps):
    queue = _Member[str]()
    attempt = _Member[int]()
    """From 1, and from 1 again after a new step. A deploy, a crash or a wait does not raise it."""
    max_attempts = _Member[int]()
    lease = _Member[int]()
    """Grows with each run of the job: a fencing token."""
    batch = _Member[str | None]()
    group = _Member[str | None]()
    tenant = _Member[str | None]()
    traceparent = _Member[str | None]()

    def __init__(self, app: App, line: dict[str, Any], send: Send) -> None:
        self.id: int = line["id"]
        self.stopping = False
        """It was cancelled, timed out, or has outlasted a drain's grace."""
        self._app = app
        self._line = line
        self._stop_reason: str | None = None
        self._send = send
        self._ended = False
        self._has_told = False

    def __repr__(self) -> str:
        return f"<drainq.CurrentJob {self.id} of {self.queue}>"

    @property
    def headers(self) -> dict[str, str]:
        return self._line.get("headers") or {}

    @property
    def submitted_at(self) -> datetime:
        return _time(self._line["submitted_at"])

    @property
    def scheduled_at(self) -> datetime | None:
        """The nominal time, if a schedule made the job."""
        text = self._line.get("scheduled_at")
        return _time(text) if text else None

    @property
    def checkpoint(self) -> Any:
        """What this run or an earlier one last saved, or None."""
        saved = bytes_member(self._line, "checkpoint")
        return None if saved is None else from_json(saved)

    def save_checkpoint(self, value: object) -> None:
        """Keeps up to 1 MiB of plain JSON for the job's next run."""
        from drainq._codec import encode_plain

        try:
            saved = encode_plain(value)
        except ValueError as error:
            raise UsageError(f"the checkpoint is not plain JSON: {error}") from None
        if len(saved) > _CHECKPOINT_BYTES:
            raise UsageError(f"a checkpoint of {len(saved)} bytes is over the limit of 1 MiB")
        self._line["checkpoint"] = saved.decode()
        self._tell("checkpoint", saved.decode(), wait=True)

    def progress(self, text: object) -> None:
        """For `drainq show` and the dashboard."""
        self._tell("progress", str(text))

    def results(self, *, return_exceptions: bool = False) -> Iterator[Any]:
        """Streams the prerequisites' results, in order: bytes, unless the task is this app's.

        One that did not succeed raises JobFailed, or yields it with `return_exceptions`.
        """
        if not (path := self._line.get("results_file")):
            raise UsageError("this job has no results: submit it with after= and with_results=True")
        with open(path, "rb", buffering=1 << 16) as file:
            for job in map(from_json, file):
                if job["state"] != "succeeded":
                    error, log = (_as_text(bytes_member(job, name)) for name in ("error", "stderr"))
                    failure = JobFailed(job["id"], job["state"], error, log)
                    if not return_exceptions:
                        raise failure
                    yield failure
                    continue
                output = bytes_member(job, "output") or ""
                if definition := self._app._definitions.get(job["queue"]):
                    yield definition.codec.decode_result(output)
                else:
                    yield output.encode() if isinstance(output, str) else output

    def _may_retry(self, error: BaseException) -> bool:
        """Whether this error leaves the job the attempts that it has."""
        kinds, found = self._app._definitions[self.queue].retry_on, list(leaves(error))
        return not any(isinstance(each, PermanentFailure) for each in found) and any(
            isinstance(each, kinds) for each in (error, *found)
        )

    def _skips(self, what: str) -> bool:
        return what in self._app._skipped

    def _end(self) -> None:
        self._ended = True
        if self._calls:
            self._calls.abandon()

    def _tell(self, member: str, text: str, wait: bool = False) -> None:
        # Something that the task left behind must not speak for the job's next run.
        if not self._ended:
            self._has_told = True
            self._send(b'{"id":%d,"%b":%b}\n' % (self.id, member.encode(), quote(text)), wait)


def quote(text: str) -> bytes:
    """As a JSON string. A file's name can have lone surrogates, which UTF-8 has no place for."""
    return to_json(text.encode(errors="backslashreplace").decode())


def _time(text: str) -> datetime:
    return datetime.fromisoformat(text.replace("Z", "+00:00"))


def _as_text(value: str | bytes | None) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else value or ""
