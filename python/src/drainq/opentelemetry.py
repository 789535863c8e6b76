"""Spans by OpenTelemetry's conventions for messaging: `DrainqInstrumentor().instrument()`."""

import logging
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from opentelemetry import context, propagate, trace
from opentelemetry.instrumentation.instrumentor import BaseInstrumentor
from opentelemetry.instrumentation.utils import is_instrumentation_enabled
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from drainq._current import CurrentJob
from drainq._hooks import around_jobs, before_exit, outcome_of
from drainq._options import headers_of
from drainq._sending import Sending, around_sends
from drainq._task_errors import class_name
from drainq._trace_headers import add_headers

log = logging.getLogger(__name__)
# The option `traceparent` has this form, whatever the global propagator is.
_W3C = TraceContextTextMapPropagator()


class DrainqInstrumentor(BaseInstrumentor):
    """`instrument` takes a `tracer_provider` in place of the global one."""

    def instrumentation_dependencies(self) -> Collection[str]:
        return ()

    def _instrument(self, **settings: Any) -> None:
        self._provider = settings.get("tracer_provider")
        self._tracer = trace.get_tracer(__name__, tracer_provider=self._provider)
        around_sends.append(self._send)
        around_jobs.append(self._process)
        before_exit.append(self._flush)

    def _uninstrument(self, **settings: Any) -> None:
        around_sends.remove(self._send)
        around_jobs.remove(self._process)
        before_exit.remove(self._flush)

    def _flush(self) -> None:
        if flush := getattr(self._provider or trace.get_tracer_provider(), "force_flush", None):
            # The SDK may ignore a timeout that it is given.
            thread = threading.Thread(target=flush, daemon=True)
            thread.start()
            thread.join(1)

    @contextmanager
    def _send(self, send: Sending) -> Iterator[None]:
        if not is_instrumentation_enabled():
            yield
            return
        # A context that the caller gives stays the job's, and the conventions then ask for CLIENT.
        given = _w3c_span(send.options.traceparent)
        if not _is_valid(given):
            given = trace.get_current_span(_extracted(headers_of(send.options)))
        kind = trace.SpanKind.CLIENT if _is_valid(given) else trace.SpanKind.PRODUCER
        with self._span("send", send.queue, kind, given) as span:
            _inject(send, trace.set_span_in_context(given if _is_valid(given) else span))
            try:
                yield
            except Exception as error:
                _record_failure(span, error)
                raise
            finally:
                _describe(span, send.job, send.batch)

    @contextmanager
    def _process(self, job: CurrentJob) -> Iterator[None]:
        # The headers go first: a debounced job has those of its latest payload.
        carried = _extracted(job.headers)
        if not _is_valid(trace.get_current_span(carried)):
            carried = trace.set_span_in_context(_w3c_span(job.traceparent), carried)
        token = context.attach(carried)
        try:
            sender = trace.get_current_span(carried)
            with self._span("process", job.queue, trace.SpanKind.CONSUMER, sender) as span:
                _describe(span, job.id, job.batch)
                span.set_attribute("messaging.drainq.attempt", job.attempt)
                try:
                    yield
                except BaseException as error:
                    _record_outcome(span, job, error)
                    raise
                _record_outcome(span, job, None)
        finally:
            context.detach(token)

    def _span(self, operation: str, queue: str, kind: trace.SpanKind, linked: trace.Span) -> Any:
        return self._tracer.start_as_current_span(
            f"{operation} {queue}",
            kind=kind,
            attributes={
                "messaging.system": "drainq",
                "messaging.operation.name": operation,
                "messaging.operation.type": operation,
                "messaging.destination.name": queue,
            },
            links=[trace.Link(linked.get_span_context())] if _is_valid(linked) else [],
            record_exception=False,
            set_status_on_exception=False,
        )


def _is_valid(span: trace.Span) -> bool:
    return span.get_span_context().is_valid


def _w3c_span(traceparent: str | None) -> trace.Span:
    return trace.get_current_span(_W3C.extract({"traceparent": traceparent or ""}))


def _extracted(headers: dict[str, str]) -> context.Context:
    try:
        return propagate.extract(headers, context.Context())
    except Exception:
        log.warning("the propagator cannot read a job's headers", exc_info=True)
        return context.Context()


def _inject(send: Sending, carried: context.Context) -> None:
    w3c: dict[str, str] = {}
    _W3C.inject(w3c, carried)
    send.options.traceparent = send.options.traceparent or w3c.get("traceparent", "")
    headers: dict[str, str] = {}
    try:
        propagate.inject(headers, carried)
    except Exception:
        log.warning("the propagator cannot write a job's headers", exc_info=True)
    add_headers(send.options, headers)


def _describe(span: trace.Span, job: int | None, batch: str | None) -> None:
    if job is not None:
        span.set_attribute("messaging.message.id", str(job))
    if batch is not None:
        span.set_attribute("messaging.drainq.batch", batch)


def _record_outcome(span: trace.Span, job: CurrentJob, error: BaseException | None) -> None:
    outcome = outcome_of(job, error)
    span.set_attribute("messaging.drainq.outcome", outcome)
    if error is not None and outcome == "failed":
        _record_failure(span, error)
    elif error is not None and outcome == "timed_out":
        _record_failure(span, error, "timeout")


def _record_failure(span: trace.Span, error: BaseException, kind: str | None = None) -> None:
    kind = kind or class_name(error)
    span.set_attribute("error.type", kind)
    span.set_status(trace.StatusCode.ERROR, kind)
    span.record_exception(error)
