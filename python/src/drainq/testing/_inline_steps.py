"""Answers a run's lines about its steps under `inline`, as a consumer and a producer would."""

import base64
import os
from collections import defaultdict
from collections.abc import Iterator

from drainq import _wire as wire
from drainq._errors import UsageError
from drainq._jobs import has_ended
from drainq._step_calls import Line
from drainq.testing._memory import Memory, now_ms

_KINDS = {
    "sleep": wire.Step.SLEEP,
    "signals": wire.Step.SIGNAL,
    "submit": wire.Step.SUBMIT,
    "children": wire.Step.CHILDREN,
}


class InlineSteps:
    """A job keeps its steps where `show` has them. No sleep takes any time."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._signals: defaultdict[int, list[wire.Signal]] = defaultdict(list)
        self._sent: set[tuple[int, bytes]] = set()
        self._keys: defaultdict[tuple[int, str], str] = defaultdict(lambda: os.urandom(16).hex())
        self._begun: dict[tuple[int, str], wire.Step] = {}
        self._failures: defaultdict[int, dict[str, wire.Step]] = defaultdict(dict)

    def signal(self, job: wire.Job, signal: wire.Signal) -> None:
        if (job.id, signal.once) in self._sent:
            return
        if has_ended(job):
            raise UsageError(f"job {job.id} has ended, and takes no signal")
        self._sent.add((job.id, signal.once))
        self._signals[job.id].append(signal)

    def end_run(self, job: wire.Job) -> None:
        self._failures.pop(job.id, None)

    def forget_from(self, job: wire.Job, name: str) -> None:
        names = [step.name for step in job.steps]
        if name not in names:
            raise UsageError(f"job {job.id} is not retried: it has no step {name!r}")
        for later in names[names.index(name) :]:
            self._keys.pop((job.id, later), None)
        del job.steps[names.index(name) :]

    def undo(self, job: wire.Job) -> Iterator[wire.Step]:
        """The steps to undo, the newest first. A retry takes them again."""
        for step in reversed(job.steps):
            if step.undo and step.status == step.DONE:
                step.status = step.UNDONE
                del self._keys[job.id, step.name]
                yield step

    def answer(self, job: wire.Job, line: Line) -> Line | None:
        name, failures = line["step"], self._failures[job.id]
        if line.keys() & {"done", "submitted", "drop"}:
            step = self._begun.pop((job.id, name), None)
            if not step or "drop" in line:
                return None
            step.result, step.finished_at = line.get("done", "").encode(), now_ms()
            if "failed" in line:
                step.status, step.error, step.undo = step.FAILED, line["failed"].encode(), ""
                failures[name] = step
                return None
            step.status = step.DONE
            members = self._memory.members.get(step.batch, [])
            step.job = members[0].id if len(members) == 1 else 0
            self._add(job, step)
            return {"step": name, "status": "done"} if "done" in line else None

        if failures.pop(name, None) is None:
            for seen in [each for each in failures if each not in line.get("beside", ())]:
                self._add(job, failures.pop(seen))
        step = next((s for s in job.steps if s.name == name and s.status != s.UNDONE), None)
        step = step or self._begin(job, line)
        if step.status == step.WAITING:
            self._settle(job, step, line)
        status = {step.RUNNING: "run", step.WAITING: "suspend"}.get(step.status)
        return {
            "step": name,
            "status": status or step.Status.Name(step.status).lower(),
            "result": step.result,
            "error": step.error.decode(),
            "key": self._keys[job.id, name],
            "signal": step.signal,
            "batch": step.batch,
            "job": step.job,
        }

    def _add(self, job: wire.Job, step: wire.Step) -> wire.Step:
        job.steps.append(step)
        job.attempts = 1
        return job.steps[-1]

    def _begin(self, job: wire.Job, line: Line) -> wire.Step:
        kind = next((kind for member, kind in _KINDS.items() if member in line), wire.Step.WORK)
        step = wire.Step(name=line["step"], kind=kind, undo=line.get("undo"), started_at=now_ms())
        step.undo_options.ParseFromString(base64.b64decode(line.get("undo_options_base64", "")))
        if kind == step.SUBMIT:
            step.batch = f"step-{self._keys[job.id, step.name]}"
        if kind in (step.WORK, step.SUBMIT):
            self._begun[job.id, step.name] = step
            return step
        step.status, step.batch = step.WAITING, line.get("children", "")
        step.signals.extend(line.get("signals", ()))
        return self._add(job, step)

    def _settle(self, job: wire.Job, step: wire.Step, line: Line) -> None:
        signals = self._signals[job.id]
        if signal := next((each for each in signals if each.name.decode() in step.signals), None):
            signals.remove(signal)
            step.signal, step.result = signal.name.decode(), signal.value
        children = self._memory.members.get(step.batch, [])
        if signal or (step.kind != step.SIGNAL and all(map(has_ended, children))):
            step.status, step.finished_at = step.DONE, now_ms()
        elif line.get("timeout") == "0ms":
            step.status, step.finished_at = step.TIMED_OUT, now_ms()
        else:
            job.blocked_by = wire.BLOCKER_SIGNAL if step.signals else wire.BLOCKER_DEPENDENCY
