"""The calls that differ between versions of Sentry's SDK.

Version 3 streams spans. Version 2 gathers them in transactions, unless it is told to stream.
"""

from typing import Any

import sentry_sdk
import sentry_sdk.integrations.logging

from drainq._hooks import FAILURES, Outcome

_sdk: Any = sentry_sdk
_IS_2 = _sdk.VERSION.startswith("2.")
_ORIGIN = "auto.queue.drainq"
_STATUS_IN_A_TRANSACTION: dict[Outcome, str] = {
    "succeeded": "ok",
    "failed": "internal_error",
    "timed_out": "deadline_exceeded",
    "snoozed": "ok",
    "stopped": "cancelled",
}


def ignore_logger(name: str) -> None:
    """For events and breadcrumbs, and not for Sentry's logs."""
    logging = _sdk.integrations.logging
    getattr(logging, "ignore_logger_for_events", logging.ignore_logger)(name)


def may_send_arguments() -> bool:
    options = _sdk.get_client().options
    return bool(options.get("data_collection", {}).get("queues", options.get("send_default_pii")))


def event_from_exception(error: BaseException, mechanism: dict[str, object]) -> Any:
    more = {"client_options": _sdk.get_client().options} if _IS_2 else {}
    return _sdk.utils.event_from_exception(error, mechanism=mechanism, **more)


def current_span() -> object:
    return (_sdk.traces if _streams() else _sdk).get_current_span()


def start_root(op: str, name: str, headers: dict[str, str]) -> Any:
    if not _streams():
        # Or all jobs that came with no trace would share the process's.
        _sdk.get_isolation_scope().set_new_propagation_context()
        return _sdk.start_transaction(_sdk.continue_trace(headers, op, name, "task", _ORIGIN))
    _sdk.traces.continue_trace(headers)
    attributes = {"sentry.op": op, "sentry.origin": _ORIGIN, "sentry.segment.name.source": "task"}
    return _sdk.traces.start_span(name, attributes, parent_span=None)


def start_span(op: str, name: str) -> Any:
    if not _streams():
        return _sdk.start_span(op=op, name=name, origin=_ORIGIN)
    return _sdk.traces.start_span(name, {"sentry.op": op, "sentry.origin": _ORIGIN})


def set_attribute(span: Any, name: str, value: object) -> None:
    (span.set_attribute if _streams() else span.set_data)(name, value)


def set_status(span: Any, outcome: Outcome) -> None:
    if _streams():
        span.status = "error" if outcome in FAILURES else "ok"
    else:
        span.set_status(_STATUS_IN_A_TRANSACTION[outcome])


def _streams() -> bool:
    if not _IS_2:
        return True
    check = getattr(_sdk.tracing_utils, "has_span_streaming_enabled", None)
    return bool(check and check(_sdk.get_client().options))
