"""Runs each job where it is submitted."""

import base64
import json
import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from drainq import _outbox
from drainq import _wire as wire
from drainq._app import App
from drainq._callers import Caller, Carried, complete
from drainq._client import Client
from drainq._codec import Unreadable
from drainq._jobs import has_ended, state_of
from drainq._options import to_record
from drainq._run.run import Run, run_start_hooks
from drainq._step_calls import wake
from drainq._submit import Payloads
from drainq._task_errors import Snooze
from drainq._wire import STATE_FAILED, STATE_SUCCEEDED, STATE_WAITING, JobOptions
from drainq.testing._calling import acall_here, call_here, outside_the_loop
from drainq.testing._inline_steps import InlineSteps
from drainq.testing._memory import Memory, MemoryCaller, now_ms
from drainq.testing._patches import keeping_job_logs, skipping, using_client

_DEFAULT_ATTEMPTS = 10
_MOST_SNOOZES = 100


@contextmanager
def inline(app: App, *, raise_errors: bool = True, skip_timeouts: bool = False) -> Iterator[Client]:
    """Has `submit` run the job there and then, and raise its error. Yields `app.client`.

    Without `raise_errors` a job is retried at once, and its failure is left for `result()`.
    A step's sleep ends at once. A job that waits for a signal goes on in the call that sends it,
    or with `skip_timeouts` times out at once.
    """
    client = _InlineClient(app, raise_errors)
    with using_client(app, client), keeping_job_logs(), skipping(app, timeouts=skip_timeouts):
        app.load()
        with outside_the_loop():
            run_start_hooks(app)
        yield client


class _InlineClient(Client):
    """A job runs after the hooks of its submit have ended, as it would in a worker."""

    def __init__(self, app: App, raise_errors: bool) -> None:
        super().__init__("unix:inline", credentials="", connect_timeout=0)
        self._memory = Memory()
        self._blocking = MemoryCaller(self._memory, blocks=True)
        self._awaiting = MemoryCaller(self._memory, blocks=False)
        self._app = app
        self._raises = raise_errors
        self._dependents: list[wire.Job] = []
        self._checkpoints: dict[int, str] = {}
        self._steps = InlineSteps(self._memory)

    async def _send(self, caller: Caller, *args: Any) -> wire.Submitted:
        with self._memory.working():
            stored = await super()._send(caller, *args)
            await self._run(caller, stored.batch)
        return stored

    async def _send_many(self, caller: Caller, *args: Any) -> str:
        with self._memory.working():
            batch = await super()._send_many(caller, *args)
            await self._run(caller, batch)
        return batch

    def _stage(self, connection: Any, queue: str, payloads: Payloads, options: JobOptions) -> None:
        _outbox.check_connection(connection, awaited=False)
        complete(self._send_at_once(self._blocking, queue, payloads, options))

    async def _astage(
        self, connection: Any, queue: str, payloads: Payloads, options: JobOptions
    ) -> None:
        _outbox.check_connection(connection, awaited=True)
        await self._send_at_once(self._awaiting, queue, payloads, options)

    async def _send_at_once(
        self, caller: Caller, queue: str, payloads: Payloads, options: JobOptions
    ) -> None:
        if len(texts := list(map(_outbox.as_text, payloads))) == 1:
            await self._send(caller, queue, texts[0], options)
        else:
            await self._send_many(caller, queue, texts, options, None, 0)

    async def _apply(self, caller: Caller, select: wire.Select) -> int:
        with self._memory.working():
            if select.from_step and not select.dry_run:
                self._steps.forget_from(self._memory.job(select.job), select.from_step.decode())
            count = await super()._apply(caller, select)
            due = self._memory.due if select.action == wire.Select.RETRY else ()
            await self._run(caller, *due)
        return count

    async def _signal(self, caller: Caller, request: wire.Request) -> None:
        with self._memory.working():
            job = self._memory.job(request.signal.id)
            self._steps.signal(job, request.signal)
            await self._run(caller, *self._resume(job, wire.BLOCKER_SIGNAL))

    def _resume(self, job: wire.Job, blocker: wire.Blocker) -> list[str]:
        """Returns the batch that is due, if the job is suspended for that."""
        if job.state != STATE_WAITING or job.blocked_by != blocker or not job.steps:
            return []
        job.blocked_by = wire.BLOCKER_NONE
        self._memory.due.setdefault(job.batch, []).append(job)
        return [job.batch]

    def _after_endings(self) -> deque[wire.Job]:
        """Parents whose children have ended go on, and what did not succeed is undone."""
        batches: list[str] = []
        for job in self._memory.take_changed():
            if job.parent:
                batches += self._resume(self._memory.job(job.parent), wire.BLOCKER_DEPENDENCY)
            if job.state == STATE_SUCCEEDED:
                continue
            for step in job.steps:
                for child in self._memory.members.get(step.batch, ()):
                    if child.state == STATE_WAITING:
                        self._memory.cancel(child, "cancelled: its parent did not succeed")
            batches += [self._memory.submit_undo(job, step) for step in self._steps.undo(job)]
        return deque(job for name in batches for job in self._memory.due.pop(name, ()))

    async def _run(self, caller: Caller, *batches: str) -> None:
        errors: list[BaseException] = []
        for run in self._runs(batches, errors):
            call_here(run) if caller.blocks else await acall_here(run)
        if errors:
            is_carried = caller.blocks and isinstance(errors[0], StopIteration)
            raise Carried(errors[0]) if is_carried else errors[0]

    def _runs(self, batches: tuple[str, ...], errors: list[BaseException]) -> Iterator[Run]:
        """Yields runs for the caller to call: of these batches' jobs, and of those they unblock."""
        with self._memory.lock:
            jobs = deque(job for name in batches for job in self._memory.due.pop(name, ()))
        while jobs or (jobs := self._after_endings() or self._unblocked()) or self._memory.changed:
            if not jobs:
                continue
            job = jobs.popleft()
            if self._starts(job):
                yield from self._attempts(job, errors)
                if has_ended(job):
                    self._memory.changed.append(job)
                if job.state == STATE_FAILED:
                    self._count_failure(job.batch)

    def _unblocked(self) -> deque[wire.Job]:
        with self._memory.lock:
            waiting, self._dependents, found = self._dependents, [], deque[wire.Job]()
            for job in waiting:
                (found if self._memory.may_start(job) else self._dependents).append(job)
        return found

    def _starts(self, job: wire.Job) -> bool:
        with self._memory.lock:
            if job.state != STATE_WAITING:
                return False
            job.blocked_by = wire.BLOCKER_NONE
            if not self._memory.may_start(job):
                job.blocked_by = wire.BLOCKER_DEPENDENCY
                self._dependents.append(job)
            elif why := _unmet_condition(job, self._memory.prerequisites(job.options)):
                self._memory.cancel(job, why)
            elif job.queue not in self._app._definitions:
                job.blocked_by = wire.BLOCKER_NO_CONSUMER
            else:
                job.state = wire.STATE_RUNNING
            return job.state == wire.STATE_RUNNING

    def _count_failure(self, batch: str) -> None:
        members, most = self._memory.members[batch], self._memory.max_failures[batch]
        if most and sum(job.state == STATE_FAILED for job in members) >= most:
            for job in members:
                if job.state == STATE_WAITING:
                    self._memory.cancel(job, "its batch has reached max_failures")

    def _attempts(self, job: wire.Job, errors: list[BaseException]) -> Iterator[Run]:
        most, snoozes = job.options.attempts or _DEFAULT_ATTEMPTS, 0
        while True:
            job.attempts += 1
            job.started_at = now_ms()
            record = wire.Run(attempt=job.attempts, started_at=job.started_at, consumer=b"inline")
            with self._results_file(job) as results_file:
                line = _line(job, most, self._checkpoints.get(job.id), results_file)
                runs: list[Run] = []
                runs.append(run := Run(self._app, line, self._listener(job, record, runs)))
                yield run
            run._end()
            self._steps.end_run(job)
            record.finished_at, job.started_at = now_ms(), 0
            error, answer = run.error, json.loads(run.answer or "{}")
            if run._suspended:
                record.end = record.SUSPENDED
                job.runs.append(record)
                job.state, job.attempts = STATE_WAITING, job.attempts - 1
                return None
            if error is None:
                record.end, record.output = record.SUCCEEDED, run.output or b""
                return _end(job, record, STATE_SUCCEEDED)
            if isinstance(error, Snooze) and isinstance(error.__context__, Unreadable):
                error = error.__context__  # No other worker will come.
            if isinstance(error, Snooze) and (snoozes := snoozes + 1) <= _MOST_SNOOZES:
                record.end = record.SNOOZED
                job.attempts -= 1
            else:
                record.end = record.FAILED
                record.error = (answer.get("error") or f"{type(error).__name__}: {error}").encode()
                # Such as Ctrl-C, the caller's cancellation, or pytest's own outcomes.
                is_callers = not isinstance(error, Exception | SystemExit)
                if is_callers or self._raises or job.attempts >= most or not answer.get("retry"):
                    _end(job, record, STATE_FAILED)
                    if is_callers:
                        raise error
                    # A child's failure is for its parent to meet, in result().
                    is_child = job.parent and not job.batch.startswith("undo-")
                    return errors.append(error) if self._raises and not is_child else None
            job.runs.append(record)

    def _listener(self, job: wire.Job, record: wire.Run, runs: list[Run]) -> Callable[..., None]:
        def hear(line: bytes, /, wait: bool = False) -> None:
            told = json.loads(line)
            if "step" in told:
                if (answer := self._steps.answer(job, told)) and (run := runs[0])._calls:
                    wake([run._calls.take(answer)])
            elif "log" in told:
                record.stderr_tail = (record.stderr_tail + f"{told['log']}\n".encode())[-65536:]
            elif "progress" in told:
                job.progress = told["progress"].encode()
            elif "checkpoint" in told:
                self._checkpoints[job.id] = told["checkpoint"]

        return hear

    @contextmanager
    def _results_file(self, job: wire.Job) -> Iterator[str | None]:
        if not job.options.with_results:
            yield None
            return
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, "results")
            file.write_text("".join(map(_result_line, self._memory.prerequisites(job.options))))
            yield str(file)


def _end(job: wire.Job, record: wire.Run, state: wire.State) -> None:
    job.outcome.CopyFrom(record)
    job.state = state


def _unmet_condition(job: wire.Job, prerequisites: list[wire.Job]) -> str | None:
    other = next((each for each in prerequisites if each.state != STATE_SUCCEEDED), None)
    if job.options.when == JobOptions.SUCCEEDED and other:
        return f"its prerequisite, job {other.id}, did not succeed"
    if job.options.when == JobOptions.FAILED and not other:
        return "all its prerequisites succeeded"
    return None


def _line(
    job: wire.Job, max_attempts: int, checkpoint: str | None, results_file: str | None
) -> dict[str, Any]:
    """What a consumer tells a persistent handler."""
    return {
        **to_record(job.options),
        "id": job.id,
        "queue": job.queue,
        "payload": job.payload,
        "attempt": job.attempts,
        "max_attempts": max_attempts,
        "lease": len(job.runs) + 1,
        "batch": job.batch,
        "submitted_at": datetime.fromtimestamp(job.submitted_at / 1000, timezone.utc).isoformat(),
        "checkpoint": checkpoint,
        "results_file": results_file,
        "inline": True,  # So that Django's hook leaves the caller's connections open.
    }


def _result_line(job: wire.Job) -> str:
    outcome = job.outcome
    parts = {"output": outcome.output, "error": outcome.error, "stderr": outcome.stderr_tail}
    coded = {f"{name}_base64": base64.b64encode(data).decode() for name, data in parts.items()}
    return json.dumps({"id": job.id, "queue": job.queue, "state": state_of(job), **coded}) + "\n"
