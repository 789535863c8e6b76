"""Job options: as keyword arguments, on the wire, and as the fields of a job record."""

from collections.abc import Iterable, Mapping
from datetime import datetime, timezone
from typing import Any, Literal, TypedDict

from google.protobuf.descriptor import FieldDescriptor

from drainq._errors import UsageError
from drainq._results import Batch, Job
from drainq._units import Duration, milliseconds, unix_ms
from drainq._wire import JobOptions

Prerequisite = Job[Any] | Batch[Any] | int | str
"""A job or its id, or a batch or its name."""


class TaskOptions(TypedDict, total=False):
    """The options that can hold for all jobs of a task or a schedule. None means the default."""

    attempts: int | None
    backoff: Duration | None
    max_backoff: Duration | None
    job_timeout: Duration | None
    at_most_once: bool | None
    priority: int | None
    delay: Duration | None
    group: str | None
    tenant: str | None
    expires: Duration | datetime | None
    headers: Mapping[str, str] | None
    """They add to those that are set already, and replace any of the same name."""


class Options(TaskOptions, total=False):
    """As in docs/jobs.md."""

    at: datetime | None
    idempotency_key: str | None
    debounce: str | None
    max_delay: Duration | None
    traceparent: str | None
    after: Prerequisite | Iterable[Prerequisite] | None
    when: Literal["succeeded", "failed", "ended"] | None
    with_results: bool | None


# What an option is follows from its field: NAME_ms is a duration, and bytes are a key.
_FIELDS = JobOptions.DESCRIPTOR.fields_by_name
_KEY_BYTES = 1024
_HEADER_BYTES = 8 << 10
_PREREQUISITES = 20_000  # Far more would make a request that the producer cannot read.


def to_wire(options: Mapping[str, Any], defaults: JobOptions | None = None) -> JobOptions:
    wire = JobOptions()
    if defaults is not None:
        wire.CopyFrom(defaults)
    if options.get("delay") is not None and options.get("at") is not None:
        raise UsageError("give either delay or at, not both")
    for name, value in options.items():
        if name not in Options.__optional_keys__:
            known = ", ".join(sorted(Options.__optional_keys__))
            raise UsageError(f"unknown option {name!r}; the job options are {known}")
        try:
            _set(wire, name, value)
        except (TypeError, ValueError) as error:
            raise UsageError(f"{name}: {error}") from None
    return wire


def over_defaults(defaults: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**defaults, **options}
    if defaults.get("headers") and isinstance(options.get("headers"), Mapping):
        merged["headers"] = {**defaults["headers"], **options["headers"]}
    return merged


def headers_of(wire: JobOptions) -> dict[str, str]:
    return {header.name.decode(): header.value.decode() for header in wire.headers}


def _add_headers(wire: JobOptions, given: Any) -> None:
    if not isinstance(given, Mapping) or not all(
        isinstance(name, str) and name and isinstance(value, str) for name, value in given.items()
    ):
        raise ValueError("give a mapping of strings, with no empty name")
    merged = {**headers_of(wire), **given}
    del wire.headers[:]
    for name, value in merged.items():
        if "\0" in name + value:
            raise ValueError(f"{name!r} has a NUL")
        wire.headers.add(name=name.encode(), value=value.encode())
    if (size := sum(len(each.name) + len(each.value) for each in wire.headers)) > _HEADER_BYTES:
        raise ValueError(f"names and values of {size} bytes are over the limit of 8 KiB")


def _set(wire: JobOptions, name: str, value: Any) -> None:
    if value is None:
        for field in (name, f"{name}_ms", f"{name}_at", f"{name}_jobs", f"{name}_batches"):
            if field in _FIELDS:
                wire.ClearField(field)
    elif name == "at":
        wire.at = unix_ms(value)
    elif name == "expires" and isinstance(value, datetime):
        wire.expires_at = unix_ms(value)
    elif f"{name}_ms" in _FIELDS:
        setattr(wire, f"{name}_ms", milliseconds(value))
    elif name in _FIELDS and _FIELDS[name].type == FieldDescriptor.TYPE_BYTES:
        # On the wire, an empty key would silently mean "none".
        if not isinstance(value, str) or not 0 < len(value.encode()) <= _KEY_BYTES:
            raise ValueError(f"a key is a string of 1 to {_KEY_BYTES} bytes")
        setattr(wire, name, value.encode())
    elif name == "headers":
        _add_headers(wire, value)
    elif name == "after":
        for each in [value] if isinstance(value, Job | Batch | int | str) else value:
            if isinstance(each, Job | int):
                wire.after_jobs.append(each.id if isinstance(each, Job) else each)
            else:
                wire.after_batches.append(each.name if isinstance(each, Batch) else each)
        if (count := len(wire.after_jobs) + len(wire.after_batches)) > _PREREQUISITES:
            raise ValueError(
                f"a job may name at most {_PREREQUISITES} prerequisites, and this names {count}: "
                "submit those jobs as one batch, and wait for the batch"
            )
    elif name == "when":
        if value not in ("succeeded", "failed", "ended"):
            raise ValueError(f"{value!r} is none of succeeded, failed and ended")
        wire.when = getattr(JobOptions, value.upper())
    else:
        setattr(wire, name, value)


def to_record(wire: JobOptions) -> dict[str, object]:
    record: dict[str, object] = {}
    for field, value in wire.ListFields():
        name = field.name
        if name.endswith("_ms"):
            record[name.removesuffix("_ms")] = f"{value}ms"
        elif name in ("at", "expires_at"):
            moment = datetime.fromtimestamp(value / 1000, timezone.utc)
            record[name.removesuffix("_at")] = moment.isoformat(timespec="milliseconds")
        elif name == "when":
            record[name] = JobOptions.When.Name(value).lower()
        elif name == "headers":
            record[name] = headers_of(wire)
        elif name.startswith("after_"):
            record[name] = list(value)
        else:
            record[name] = value.decode() if isinstance(value, bytes) else value
    return record
