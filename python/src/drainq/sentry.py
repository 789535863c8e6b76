"""Errors, traces and cron monitors: `sentry_sdk.init(integrations=[DrainqIntegration()])`."""

import asyncio
import json
import logging
import math
import re
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import sentry_sdk
from sentry_sdk.crons import capture_checkin
from sentry_sdk.integrations import Integration

from drainq import _sentry_versions as sdk
from drainq._current import CurrentJob
from drainq._hooks import FAILURES, Outcome, around_jobs, outcome_of, timeout_of
from drainq._sending import Sending, around_sends
from drainq._sentry_monitors import monitor_config, monitor_slug
from drainq._steps import bytes_member
from drainq._trace_headers import add_headers

if TYPE_CHECKING:
    from sentry_sdk.types import Event, Hint

log = logging.getLogger(__name__)


class DrainqIntegration(Integration):
    """`monitor_schedules` gives each declared schedule a cron monitor.

    `exclude_schedules` are regular expressions for the names of those that get none.
    """

    identifier = "drainq"

    def __init__(
        self, *, monitor_schedules: bool = False, exclude_schedules: Sequence[str] = ()
    ) -> None:
        self.monitor_schedules = monitor_schedules
        patterns = [exclude_schedules] if isinstance(exclude_schedules, str) else exclude_schedules
        self.exclude_schedules = [re.compile(pattern) for pattern in patterns]

    @staticmethod
    def setup_once() -> None:
        # The worker logs each failure there, once the job's scope has ended.
        sdk.ignore_logger("drainq.job")
        around_sends.append(_publish)
        around_jobs.append(_process)


def _integration() -> DrainqIntegration | None:
    found: DrainqIntegration | None = sentry_sdk.get_client().get_integration(DrainqIntegration)
    return found


@contextmanager
def _harmless() -> Iterator[None]:
    """Reporting must not fail a job. The SDK's own guard would also swallow the job's stop."""
    try:
        yield
    except Exception:
        log.warning("cannot report to Sentry", exc_info=True)


@contextmanager
def _publish(send: Sending) -> Iterator[None]:
    if not _integration():
        yield
        return
    with ExitStack() as stack:
        span = None
        with _harmless():
            if sdk.current_span():
                span = stack.enter_context(_start_span("queue.publish", send.queue))
            context = {"sentry-trace": sentry_sdk.get_traceparent()}
            context["baggage"] = sentry_sdk.get_baggage()
            add_headers(send.options, {name: text for name, text in context.items() if text})
        yield
        if span and send.job is not None:
            sdk.set_attribute(span, "messaging.message.id", str(send.job))


@contextmanager
def _process(job: CurrentJob) -> Iterator[None]:
    if not (integration := _integration()):
        yield
        return
    error, began = None, time.monotonic()
    scope: Any  # Version 2 has wrong annotations for its processors.
    with sentry_sdk.isolation_scope() as scope, ExitStack() as stack:
        spans = []
        check_in = None
        with _harmless():
            scope.clear_breadcrumbs()
            scope.set_tag("drainq.job_id", str(job.id))
            scope.add_error_processor(_without_djangos_report)
            scope.add_event_processor(partial(_describe, job))
            spans.append(
                stack.enter_context(sdk.start_root("queue.task.drainq", job.queue, job.headers))
            )
            spans.append(stack.enter_context(_start_span("queue.process", job.queue)))
            _describe_delivery(spans[-1], job)
            check_in = _check_in(job, integration)
        # The spans end with no exception, since they would take a snooze for an error.
        try:
            yield
        except BaseException as raised:
            error = raised
        with _harmless():
            outcome = outcome_of(job, error)
            for span in spans:
                sdk.set_status(span, outcome)
            if error is not None and outcome in FAILURES:
                _capture(job, error, outcome)
            if check_in:
                check_in(outcome)
    if error is not None:
        # Or events would pile up faster than they are sent, and be lost when the process ends.
        has_time = time.monotonic() - began + 2 < (timeout_of(job) or math.inf)
        if has_time and outcome_of(job, error) == "failed" and not asyncio._get_running_loop():
            with _harmless():
                sentry_sdk.flush(timeout=1)
        try:
            raise error
        finally:
            del error  # Its traceback has this frame.


def _start_span(op: str, queue: str) -> Any:
    span = sdk.start_span(op, queue)
    sdk.set_attribute(span, "messaging.system", "drainq")
    sdk.set_attribute(span, "messaging.destination.name", queue)
    return span


def _describe_delivery(span: Any, job: CurrentJob) -> None:
    payload = bytes_member(job._line, "payload") or b""
    size = len(payload.encode() if isinstance(payload, str) else payload)
    waited = max(time.time() - job.submitted_at.timestamp(), 0)
    sdk.set_attribute(span, "messaging.message.id", str(job.id))
    sdk.set_attribute(span, "messaging.message.body.size", size)
    sdk.set_attribute(span, "messaging.message.retry.count", job.attempt - 1)
    sdk.set_attribute(span, "messaging.message.receive.latency", waited * 1000)


# ---- Errors


def _capture(job: CurrentJob, error: BaseException, outcome: Outcome) -> None:
    if outcome == "timed_out":
        message = f"{job.queue} timed out after {timeout_of(job):g} s"
        error = TimeoutError(message).with_traceback(error.__traceback__)
    event, hint = sdk.event_from_exception(error, {"type": "drainq", "handled": False})
    if outcome == "timed_out":
        event["fingerprint"] = ["drainq", "timeout", job.queue]  # Wherever the stop has struck.
    sentry_sdk.capture_event(event, hint=hint)


def _without_djangos_report(event: "Event", _: object) -> "Event | None":
    """`django.tasks` logs the failure too. Dropped any later, that would make ours the duplicate."""
    return None if event.get("logger") == "django.tasks" else event


def _describe(job: CurrentJob, event: "Event", _: "Hint") -> "Event":
    if event.get("type") == "check_in":
        return event
    known = {"id": job.id, "queue": job.queue, "attempt": job.attempt, "batch": job.batch}
    known["max_attempts"] = job.max_attempts
    if sdk.may_send_arguments():
        with suppress(ValueError):
            known["arguments"] = json.loads(bytes_member(job._line, "payload") or "")
    event.setdefault("extra", {})["drainq-job"] = known
    # Our own frames hold the arguments under names that no scrubber knows.
    details: Any = event
    for part in ("exception", "threads"):
        for value in details.get(part, {}).get("values", ()):
            for frame in value.get("stacktrace", {}).get("frames", ()):
                if (frame.get("module") or "").startswith("drainq."):
                    frame.pop("vars", None)
    return event


# ---- Cron monitors


def _check_in(job: CurrentJob, integration: DrainqIntegration) -> Callable[[Outcome], None] | None:
    """Says that a scheduled job has begun, and returns what tells of its end."""
    if not (integration.monitor_schedules and job.scheduled_at):
        return None
    declared = (make() for make in job._app._schedules)
    spec = next((each for each in declared if each.queue == job.queue), None)
    if not spec or any(pattern.fullmatch(spec.name) for pattern in integration.exclude_schedules):
        return None
    if not (config := monitor_config(spec)):
        return None
    # The run after a snooze or a deploy has the same attempt, and so ends the same check-in.
    attempt = f"{spec.name} {job.scheduled_at} {job.id} {job.attempt}"
    identity = uuid.uuid5(uuid.NAMESPACE_OID, attempt).hex
    tell = partial(capture_checkin, monitor_slug(spec.name), identity, monitor_config=config)
    began = time.monotonic()
    tell(status="in_progress")

    def end(outcome: Outcome) -> None:
        if outcome == "succeeded" or outcome in FAILURES:
            status = "ok" if outcome == "succeeded" else "error"
            tell(status=status, duration=time.monotonic() - began)

    return end
