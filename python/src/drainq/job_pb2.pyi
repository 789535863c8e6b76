from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor
STATE_CANCELLED: State
STATE_FAILED: State
STATE_RUNNING: State
STATE_SUCCEEDED: State
STATE_UNSPECIFIED: State
STATE_WAITING: State
VERSION_CURRENT: Version
VERSION_UNSPECIFIED: Version

class Header(_message.Message):
    __slots__ = ["name", "value"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    name: bytes
    value: bytes
    def __init__(self, name: _Optional[bytes] = ..., value: _Optional[bytes] = ...) -> None: ...

class JobOptions(_message.Message):
    __slots__ = ["after_batches", "after_jobs", "at", "attempts", "backoff_ms", "debounce", "delay_ms", "expires_at", "expires_ms", "group", "headers", "idempotency_key", "job_timeout_ms", "max_backoff_ms", "max_delay_ms", "priority", "schedule", "scheduled_at", "tenant", "traceparent", "when", "with_results"]
    class When(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    AFTER_BATCHES_FIELD_NUMBER: _ClassVar[int]
    AFTER_JOBS_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    BACKOFF_MS_FIELD_NUMBER: _ClassVar[int]
    DEBOUNCE_FIELD_NUMBER: _ClassVar[int]
    DELAY_MS_FIELD_NUMBER: _ClassVar[int]
    ENDED: JobOptions.When
    EXPIRES_AT_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_MS_FIELD_NUMBER: _ClassVar[int]
    FAILED: JobOptions.When
    GROUP_FIELD_NUMBER: _ClassVar[int]
    HEADERS_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    JOB_TIMEOUT_MS_FIELD_NUMBER: _ClassVar[int]
    MAX_BACKOFF_MS_FIELD_NUMBER: _ClassVar[int]
    MAX_DELAY_MS_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    SCHEDULED_AT_FIELD_NUMBER: _ClassVar[int]
    SCHEDULE_FIELD_NUMBER: _ClassVar[int]
    SUCCEEDED: JobOptions.When
    TENANT_FIELD_NUMBER: _ClassVar[int]
    TRACEPARENT_FIELD_NUMBER: _ClassVar[int]
    WHEN_FIELD_NUMBER: _ClassVar[int]
    WITH_RESULTS_FIELD_NUMBER: _ClassVar[int]
    after_batches: _containers.RepeatedScalarFieldContainer[str]
    after_jobs: _containers.RepeatedScalarFieldContainer[int]
    at: int
    attempts: int
    backoff_ms: int
    debounce: bytes
    delay_ms: int
    expires_at: int
    expires_ms: int
    group: bytes
    headers: _containers.RepeatedCompositeFieldContainer[Header]
    idempotency_key: bytes
    job_timeout_ms: int
    max_backoff_ms: int
    max_delay_ms: int
    priority: int
    schedule: str
    scheduled_at: int
    tenant: bytes
    traceparent: str
    when: JobOptions.When
    with_results: bool
    def __init__(self, attempts: _Optional[int] = ..., backoff_ms: _Optional[int] = ..., max_backoff_ms: _Optional[int] = ..., job_timeout_ms: _Optional[int] = ..., priority: _Optional[int] = ..., delay_ms: _Optional[int] = ..., at: _Optional[int] = ..., idempotency_key: _Optional[bytes] = ..., group: _Optional[bytes] = ..., tenant: _Optional[bytes] = ..., debounce: _Optional[bytes] = ..., max_delay_ms: _Optional[int] = ..., expires_ms: _Optional[int] = ..., expires_at: _Optional[int] = ..., traceparent: _Optional[str] = ..., after_jobs: _Optional[_Iterable[int]] = ..., after_batches: _Optional[_Iterable[str]] = ..., when: _Optional[_Union[JobOptions.When, str]] = ..., with_results: bool = ..., schedule: _Optional[str] = ..., scheduled_at: _Optional[int] = ..., headers: _Optional[_Iterable[_Union[Header, _Mapping]]] = ...) -> None: ...

class Refusal(_message.Message):
    __slots__ = ["message", "reason"]
    class Reason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    BUSY: Refusal.Reason
    CONFLICT: Refusal.Reason
    FORBIDDEN: Refusal.Reason
    INVALID: Refusal.Reason
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    NOT_FOUND: Refusal.Reason
    REASON_FIELD_NUMBER: _ClassVar[int]
    REASON_UNSPECIFIED: Refusal.Reason
    STANDBY: Refusal.Reason
    STORE_FAILED: Refusal.Reason
    WRONG_VERSION: Refusal.Reason
    message: bytes
    reason: Refusal.Reason
    def __init__(self, reason: _Optional[_Union[Refusal.Reason, str]] = ..., message: _Optional[bytes] = ...) -> None: ...

class Run(_message.Message):
    __slots__ = ["attempt", "consumer", "end", "error", "exit_code", "finished_at", "output", "release", "snooze_ms", "snooze_scope", "started_at", "stderr_cut", "stderr_skipped", "stderr_tail"]
    class End(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    class Scope(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    CANCELLED: Run.End
    CONSUMER_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    END_UNSPECIFIED: Run.End
    ERROR_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    FAILED: Run.End
    FAILED_FOR_GOOD: Run.End
    FINISHED_AT_FIELD_NUMBER: _ClassVar[int]
    HANDED_BACK: Run.End
    INTERRUPTED: Run.End
    JOB: Run.Scope
    LOST: Run.End
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    QUEUE: Run.Scope
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    SNOOZED: Run.End
    SNOOZE_MS_FIELD_NUMBER: _ClassVar[int]
    SNOOZE_SCOPE_FIELD_NUMBER: _ClassVar[int]
    STARTED_AT_FIELD_NUMBER: _ClassVar[int]
    STDERR_CUT_FIELD_NUMBER: _ClassVar[int]
    STDERR_SKIPPED_FIELD_NUMBER: _ClassVar[int]
    STDERR_TAIL_FIELD_NUMBER: _ClassVar[int]
    SUCCEEDED: Run.End
    TENANT: Run.Scope
    attempt: int
    consumer: bytes
    end: Run.End
    error: bytes
    exit_code: int
    finished_at: int
    output: bytes
    release: bytes
    snooze_ms: int
    snooze_scope: Run.Scope
    started_at: int
    stderr_cut: bool
    stderr_skipped: int
    stderr_tail: bytes
    def __init__(self, end: _Optional[_Union[Run.End, str]] = ..., output: _Optional[bytes] = ..., error: _Optional[bytes] = ..., stderr_tail: _Optional[bytes] = ..., stderr_cut: bool = ..., exit_code: _Optional[int] = ..., started_at: _Optional[int] = ..., finished_at: _Optional[int] = ..., attempt: _Optional[int] = ..., consumer: _Optional[bytes] = ..., snooze_ms: _Optional[int] = ..., snooze_scope: _Optional[_Union[Run.Scope, str]] = ..., release: _Optional[bytes] = ..., stderr_skipped: _Optional[int] = ...) -> None: ...

class Version(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
