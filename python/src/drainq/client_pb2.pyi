from drainq import job_pb2 as _job_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

BLOCKER_BREAKER: Blocker
BLOCKER_CONCURRENCY: Blocker
BLOCKER_DELAY: Blocker
BLOCKER_DEPENDENCY: Blocker
BLOCKER_GROUP: Blocker
BLOCKER_NONE: Blocker
BLOCKER_NO_CONSUMER: Blocker
BLOCKER_PAUSED: Blocker
BLOCKER_RATE: Blocker
BLOCKER_SNOOZE: Blocker
BLOCKER_TENANT: Blocker
DESCRIPTOR: _descriptor.FileDescriptor
VERDICT_PROVEN: Verdict
VERDICT_REJECTED: Verdict
VERDICT_TRIAL: Verdict
VERDICT_UNSPECIFIED: Verdict

class Backup(_message.Message):
    __slots__ = ["page", "snapshot"]
    PAGE_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOT_FIELD_NUMBER: _ClassVar[int]
    page: int
    snapshot: int
    def __init__(self, snapshot: _Optional[int] = ..., page: _Optional[int] = ...) -> None: ...

class BackupPage(_message.Message):
    __slots__ = ["complete", "format", "rows", "snapshot", "table"]
    class Row(_message.Message):
        __slots__ = ["name", "number", "value"]
        NAME_FIELD_NUMBER: _ClassVar[int]
        NUMBER_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        name: bytes
        number: int
        value: bytes
        def __init__(self, name: _Optional[bytes] = ..., number: _Optional[int] = ..., value: _Optional[bytes] = ...) -> None: ...
    COMPLETE_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOT_FIELD_NUMBER: _ClassVar[int]
    TABLE_FIELD_NUMBER: _ClassVar[int]
    complete: bool
    format: int
    rows: _containers.RepeatedCompositeFieldContainer[BackupPage.Row]
    snapshot: int
    table: str
    def __init__(self, snapshot: _Optional[int] = ..., format: _Optional[int] = ..., table: _Optional[str] = ..., rows: _Optional[_Iterable[_Union[BackupPage.Row, _Mapping]]] = ..., complete: bool = ...) -> None: ...

class Batch(_message.Message):
    __slots__ = ["blocked_by", "consumed", "counts", "created_at", "digest", "duplicates", "first_retries", "name", "queue", "retries", "sealed", "stopped", "tag"]
    BLOCKED_BY_FIELD_NUMBER: _ClassVar[int]
    CONSUMED_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    CREATED_AT_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    DUPLICATES_FIELD_NUMBER: _ClassVar[int]
    FIRST_RETRIES_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    RETRIES_FIELD_NUMBER: _ClassVar[int]
    SEALED_FIELD_NUMBER: _ClassVar[int]
    STOPPED_FIELD_NUMBER: _ClassVar[int]
    TAG_FIELD_NUMBER: _ClassVar[int]
    blocked_by: Blocker
    consumed: int
    counts: Counts
    created_at: int
    digest: int
    duplicates: int
    first_retries: _containers.RepeatedCompositeFieldContainer[RetryNotice]
    name: str
    queue: str
    retries: int
    sealed: bool
    stopped: bool
    tag: bytes
    def __init__(self, name: _Optional[str] = ..., queue: _Optional[str] = ..., counts: _Optional[_Union[Counts, _Mapping]] = ..., consumed: _Optional[int] = ..., duplicates: _Optional[int] = ..., digest: _Optional[int] = ..., tag: _Optional[bytes] = ..., sealed: bool = ..., stopped: bool = ..., created_at: _Optional[int] = ..., blocked_by: _Optional[_Union[Blocker, str]] = ..., retries: _Optional[int] = ..., first_retries: _Optional[_Iterable[_Union[RetryNotice, _Mapping]]] = ...) -> None: ...

class Configure(_message.Message):
    __slots__ = ["breaker", "concurrency", "each_tenant", "paused", "queue", "rate", "tenant"]
    BREAKER_FIELD_NUMBER: _ClassVar[int]
    CONCURRENCY_FIELD_NUMBER: _ClassVar[int]
    EACH_TENANT_FIELD_NUMBER: _ClassVar[int]
    PAUSED_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    RATE_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    breaker: bool
    concurrency: int
    each_tenant: bool
    paused: bool
    queue: str
    rate: float
    tenant: bytes
    def __init__(self, queue: _Optional[str] = ..., paused: bool = ..., concurrency: _Optional[int] = ..., rate: _Optional[float] = ..., tenant: _Optional[bytes] = ..., each_tenant: bool = ..., breaker: bool = ...) -> None: ...

class Consumer(_message.Message):
    __slots__ = ["address", "drained", "draining", "name", "pools", "quarantined", "queues", "recent_attempts", "recent_failures", "release", "running", "session", "slots", "trouble", "uptime_ms", "version"]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    DRAINED_FIELD_NUMBER: _ClassVar[int]
    DRAINING_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    POOLS_FIELD_NUMBER: _ClassVar[int]
    QUARANTINED_FIELD_NUMBER: _ClassVar[int]
    QUEUES_FIELD_NUMBER: _ClassVar[int]
    RECENT_ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    RECENT_FAILURES_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    RUNNING_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    SLOTS_FIELD_NUMBER: _ClassVar[int]
    TROUBLE_FIELD_NUMBER: _ClassVar[int]
    UPTIME_MS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    address: str
    drained: bool
    draining: bool
    name: bytes
    pools: _containers.RepeatedCompositeFieldContainer[Consumer]
    quarantined: _containers.RepeatedScalarFieldContainer[str]
    queues: _containers.RepeatedScalarFieldContainer[str]
    recent_attempts: int
    recent_failures: int
    release: bytes
    running: int
    session: int
    slots: int
    trouble: bytes
    uptime_ms: int
    version: bytes
    def __init__(self, name: _Optional[bytes] = ..., queues: _Optional[_Iterable[str]] = ..., slots: _Optional[int] = ..., running: _Optional[int] = ..., draining: bool = ..., session: _Optional[int] = ..., trouble: _Optional[bytes] = ..., release: _Optional[bytes] = ..., quarantined: _Optional[_Iterable[str]] = ..., address: _Optional[str] = ..., version: _Optional[bytes] = ..., uptime_ms: _Optional[int] = ..., recent_attempts: _Optional[int] = ..., recent_failures: _Optional[int] = ..., drained: bool = ..., pools: _Optional[_Iterable[_Union[Consumer, _Mapping]]] = ...) -> None: ...

class Counts(_message.Message):
    __slots__ = ["cancelled", "failed", "running", "succeeded", "waiting"]
    CANCELLED_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    RUNNING_FIELD_NUMBER: _ClassVar[int]
    SUCCEEDED_FIELD_NUMBER: _ClassVar[int]
    WAITING_FIELD_NUMBER: _ClassVar[int]
    cancelled: int
    failed: int
    running: int
    succeeded: int
    waiting: int
    def __init__(self, waiting: _Optional[int] = ..., running: _Optional[int] = ..., succeeded: _Optional[int] = ..., failed: _Optional[int] = ..., cancelled: _Optional[int] = ...) -> None: ...

class Declare(_message.Message):
    __slots__ = ["leaving", "owner", "queues", "release", "schedules", "uptime_ms", "worker"]
    LEAVING_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    QUEUES_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    SCHEDULES_FIELD_NUMBER: _ClassVar[int]
    UPTIME_MS_FIELD_NUMBER: _ClassVar[int]
    WORKER_FIELD_NUMBER: _ClassVar[int]
    leaving: bool
    owner: str
    queues: _containers.RepeatedScalarFieldContainer[str]
    release: bytes
    schedules: _containers.RepeatedScalarFieldContainer[str]
    uptime_ms: int
    worker: int
    def __init__(self, owner: _Optional[str] = ..., worker: _Optional[int] = ..., release: _Optional[bytes] = ..., schedules: _Optional[_Iterable[str]] = ..., uptime_ms: _Optional[int] = ..., leaving: bool = ..., queues: _Optional[_Iterable[str]] = ...) -> None: ...

class Declared(_message.Message):
    __slots__ = ["prunes", "to_set", "view"]
    PRUNES_FIELD_NUMBER: _ClassVar[int]
    TO_SET_FIELD_NUMBER: _ClassVar[int]
    VIEW_FIELD_NUMBER: _ClassVar[int]
    prunes: bool
    to_set: _containers.RepeatedScalarFieldContainer[str]
    view: int
    def __init__(self, view: _Optional[int] = ..., to_set: _Optional[_Iterable[str]] = ..., prunes: bool = ...) -> None: ...

class Delete(_message.Message):
    __slots__ = ["action", "batch", "hold_ms", "queue"]
    class Action(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    ACTION_FIELD_NUMBER: _ClassVar[int]
    AWAIT: Delete.Action
    BATCH_FIELD_NUMBER: _ClassVar[int]
    BEGIN: Delete.Action
    COUNT: Delete.Action
    HOLD_MS_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    action: Delete.Action
    batch: str
    hold_ms: int
    queue: str
    def __init__(self, action: _Optional[_Union[Delete.Action, str]] = ..., queue: _Optional[str] = ..., batch: _Optional[str] = ..., hold_ms: _Optional[int] = ...) -> None: ...

class Deletion(_message.Message):
    __slots__ = ["complete", "counts"]
    COMPLETE_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    complete: bool
    counts: Counts
    def __init__(self, counts: _Optional[_Union[Counts, _Mapping]] = ..., complete: bool = ...) -> None: ...

class Drain(_message.Message):
    __slots__ = ["action", "consumer", "hold_ms", "release"]
    class Action(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    ACTION_FIELD_NUMBER: _ClassVar[int]
    AWAIT: Drain.Action
    CONSUMER_FIELD_NUMBER: _ClassVar[int]
    DRAIN: Drain.Action
    HOLD_MS_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    UNDO: Drain.Action
    action: Drain.Action
    consumer: bytes
    hold_ms: int
    release: bytes
    def __init__(self, action: _Optional[_Union[Drain.Action, str]] = ..., consumer: _Optional[bytes] = ..., release: _Optional[bytes] = ..., hold_ms: _Optional[int] = ...) -> None: ...

class DrainReport(_message.Message):
    __slots__ = ["consumers", "held"]
    CONSUMERS_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    consumers: _containers.RepeatedCompositeFieldContainer[Consumer]
    held: int
    def __init__(self, consumers: _Optional[_Iterable[_Union[Consumer, _Mapping]]] = ..., held: _Optional[int] = ...) -> None: ...

class FailureGroup(_message.Message):
    __slots__ = ["cause", "count", "error", "example", "first_seen", "last_seen", "queues"]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    EXAMPLE_FIELD_NUMBER: _ClassVar[int]
    FIRST_SEEN_FIELD_NUMBER: _ClassVar[int]
    LAST_SEEN_FIELD_NUMBER: _ClassVar[int]
    QUEUES_FIELD_NUMBER: _ClassVar[int]
    cause: int
    count: int
    error: bytes
    example: int
    first_seen: int
    last_seen: int
    queues: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, cause: _Optional[int] = ..., count: _Optional[int] = ..., error: _Optional[bytes] = ..., example: _Optional[int] = ..., first_seen: _Optional[int] = ..., last_seen: _Optional[int] = ..., queues: _Optional[_Iterable[str]] = ...) -> None: ...

class FailureReport(_message.Message):
    __slots__ = ["groups", "indexing", "others"]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    INDEXING_FIELD_NUMBER: _ClassVar[int]
    OTHERS_FIELD_NUMBER: _ClassVar[int]
    groups: _containers.RepeatedCompositeFieldContainer[FailureGroup]
    indexing: bool
    others: int
    def __init__(self, groups: _Optional[_Iterable[_Union[FailureGroup, _Mapping]]] = ..., others: _Optional[int] = ..., indexing: bool = ...) -> None: ...

class Failures(_message.Message):
    __slots__ = ["limit", "queue", "since", "within"]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    WITHIN_FIELD_NUMBER: _ClassVar[int]
    limit: int
    queue: str
    since: int
    within: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, queue: _Optional[str] = ..., since: _Optional[int] = ..., limit: _Optional[int] = ..., within: _Optional[_Iterable[str]] = ...) -> None: ...

class Histogram(_message.Message):
    __slots__ = ["bounds", "counts", "sum"]
    BOUNDS_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    SUM_FIELD_NUMBER: _ClassVar[int]
    bounds: _containers.RepeatedScalarFieldContainer[float]
    counts: _containers.RepeatedScalarFieldContainer[int]
    sum: float
    def __init__(self, bounds: _Optional[_Iterable[float]] = ..., counts: _Optional[_Iterable[int]] = ..., sum: _Optional[float] = ...) -> None: ...

class Job(_message.Message):
    __slots__ = ["attempts", "awaiting", "batch", "blocked_by", "checkpoint_bytes", "consumer", "crashes", "dependents", "due_at", "id", "index", "last_run", "options", "outcome", "output_cut", "payload", "payload_cut", "prefetched", "prerequisites", "progress", "queue", "release", "runs", "started_at", "state", "submitted_at"]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    AWAITING_FIELD_NUMBER: _ClassVar[int]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    BLOCKED_BY_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_BYTES_FIELD_NUMBER: _ClassVar[int]
    CONSUMER_FIELD_NUMBER: _ClassVar[int]
    CRASHES_FIELD_NUMBER: _ClassVar[int]
    DEPENDENTS_FIELD_NUMBER: _ClassVar[int]
    DUE_AT_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    LAST_RUN_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_CUT_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_CUT_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    PREFETCHED_FIELD_NUMBER: _ClassVar[int]
    PREREQUISITES_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    RUNS_FIELD_NUMBER: _ClassVar[int]
    STARTED_AT_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    SUBMITTED_AT_FIELD_NUMBER: _ClassVar[int]
    attempts: int
    awaiting: Neighbours
    batch: str
    blocked_by: Blocker
    checkpoint_bytes: int
    consumer: bytes
    crashes: int
    dependents: Neighbours
    due_at: int
    id: int
    index: int
    last_run: _job_pb2.Run
    options: _job_pb2.JobOptions
    outcome: _job_pb2.Run
    output_cut: bool
    payload: bytes
    payload_cut: bool
    prefetched: bool
    prerequisites: Neighbours
    progress: bytes
    queue: str
    release: bytes
    runs: _containers.RepeatedCompositeFieldContainer[_job_pb2.Run]
    started_at: int
    state: _job_pb2.State
    submitted_at: int
    def __init__(self, id: _Optional[int] = ..., index: _Optional[int] = ..., state: _Optional[_Union[_job_pb2.State, str]] = ..., attempts: _Optional[int] = ..., outcome: _Optional[_Union[_job_pb2.Run, _Mapping]] = ..., payload: _Optional[bytes] = ..., payload_cut: bool = ..., batch: _Optional[str] = ..., queue: _Optional[str] = ..., submitted_at: _Optional[int] = ..., consumer: _Optional[bytes] = ..., release: _Optional[bytes] = ..., options: _Optional[_Union[_job_pb2.JobOptions, _Mapping]] = ..., due_at: _Optional[int] = ..., last_run: _Optional[_Union[_job_pb2.Run, _Mapping]] = ..., prefetched: bool = ..., started_at: _Optional[int] = ..., runs: _Optional[_Iterable[_Union[_job_pb2.Run, _Mapping]]] = ..., crashes: _Optional[int] = ..., blocked_by: _Optional[_Union[Blocker, str]] = ..., progress: _Optional[bytes] = ..., checkpoint_bytes: _Optional[int] = ..., output_cut: bool = ..., prerequisites: _Optional[_Union[Neighbours, _Mapping]] = ..., awaiting: _Optional[_Union[Neighbours, _Mapping]] = ..., dependents: _Optional[_Union[Neighbours, _Mapping]] = ...) -> None: ...

class LogPage(_message.Message):
    __slots__ = ["gap", "offset", "pieces", "run", "state"]
    class Gap(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    class Piece(_message.Message):
        __slots__ = ["attempt", "run", "skipped", "text"]
        ATTEMPT_FIELD_NUMBER: _ClassVar[int]
        RUN_FIELD_NUMBER: _ClassVar[int]
        SKIPPED_FIELD_NUMBER: _ClassVar[int]
        TEXT_FIELD_NUMBER: _ClassVar[int]
        attempt: int
        run: int
        skipped: int
        text: bytes
        def __init__(self, run: _Optional[int] = ..., attempt: _Optional[int] = ..., skipped: _Optional[int] = ..., text: _Optional[bytes] = ...) -> None: ...
    GAP_FIELD_NUMBER: _ClassVar[int]
    NONE: LogPage.Gap
    NO_ANSWER: LogPage.Gap
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    PIECES_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    gap: LogPage.Gap
    offset: int
    pieces: _containers.RepeatedCompositeFieldContainer[LogPage.Piece]
    run: int
    state: _job_pb2.State
    def __init__(self, pieces: _Optional[_Iterable[_Union[LogPage.Piece, _Mapping]]] = ..., run: _Optional[int] = ..., offset: _Optional[int] = ..., state: _Optional[_Union[_job_pb2.State, str]] = ..., gap: _Optional[_Union[LogPage.Gap, str]] = ...) -> None: ...

class Logs(_message.Message):
    __slots__ = ["hold_ms", "id", "offset", "run"]
    HOLD_MS_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    hold_ms: int
    id: int
    offset: int
    run: int
    def __init__(self, id: _Optional[int] = ..., run: _Optional[int] = ..., offset: _Optional[int] = ..., hold_ms: _Optional[int] = ...) -> None: ...

class Match(_message.Message):
    __slots__ = ["cause", "consumer", "error", "group", "payload", "release", "tenant"]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    CONSUMER_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    cause: int
    consumer: bytes
    error: bytes
    group: bytes
    payload: bytes
    release: bytes
    tenant: bytes
    def __init__(self, cause: _Optional[int] = ..., error: _Optional[bytes] = ..., payload: _Optional[bytes] = ..., tenant: _Optional[bytes] = ..., group: _Optional[bytes] = ..., consumer: _Optional[bytes] = ..., release: _Optional[bytes] = ...) -> None: ...

class Neighbours(_message.Message):
    __slots__ = ["first", "more"]
    class Neighbour(_message.Message):
        __slots__ = ["batch", "input_ended", "job", "jobs", "queue", "state"]
        BATCH_FIELD_NUMBER: _ClassVar[int]
        INPUT_ENDED_FIELD_NUMBER: _ClassVar[int]
        JOBS_FIELD_NUMBER: _ClassVar[int]
        JOB_FIELD_NUMBER: _ClassVar[int]
        QUEUE_FIELD_NUMBER: _ClassVar[int]
        STATE_FIELD_NUMBER: _ClassVar[int]
        batch: str
        input_ended: bool
        job: int
        jobs: int
        queue: str
        state: _job_pb2.State
        def __init__(self, job: _Optional[int] = ..., batch: _Optional[str] = ..., queue: _Optional[str] = ..., state: _Optional[_Union[_job_pb2.State, str]] = ..., jobs: _Optional[int] = ..., input_ended: bool = ...) -> None: ...
    FIRST_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    first: _containers.RepeatedCompositeFieldContainer[Neighbours.Neighbour]
    more: bool
    def __init__(self, first: _Optional[_Iterable[_Union[Neighbours.Neighbour, _Mapping]]] = ..., more: bool = ...) -> None: ...

class Queue(_message.Message):
    __slots__ = ["blocked_by", "breaker", "breaker_open", "concurrency", "counts", "delayed", "last_error", "last_error_at", "last_error_job", "metrics", "name", "oldest_waiting_ms", "paused", "prefetched", "rate", "recent_attempts", "recent_failures", "slots_wanted", "snoozed_until", "suspects", "tenant_concurrency", "tenant_rate", "tenants"]
    BLOCKED_BY_FIELD_NUMBER: _ClassVar[int]
    BREAKER_FIELD_NUMBER: _ClassVar[int]
    BREAKER_OPEN_FIELD_NUMBER: _ClassVar[int]
    CONCURRENCY_FIELD_NUMBER: _ClassVar[int]
    COUNTS_FIELD_NUMBER: _ClassVar[int]
    DELAYED_FIELD_NUMBER: _ClassVar[int]
    LAST_ERROR_AT_FIELD_NUMBER: _ClassVar[int]
    LAST_ERROR_FIELD_NUMBER: _ClassVar[int]
    LAST_ERROR_JOB_FIELD_NUMBER: _ClassVar[int]
    METRICS_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    OLDEST_WAITING_MS_FIELD_NUMBER: _ClassVar[int]
    PAUSED_FIELD_NUMBER: _ClassVar[int]
    PREFETCHED_FIELD_NUMBER: _ClassVar[int]
    RATE_FIELD_NUMBER: _ClassVar[int]
    RECENT_ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    RECENT_FAILURES_FIELD_NUMBER: _ClassVar[int]
    SLOTS_WANTED_FIELD_NUMBER: _ClassVar[int]
    SNOOZED_UNTIL_FIELD_NUMBER: _ClassVar[int]
    SUSPECTS_FIELD_NUMBER: _ClassVar[int]
    TENANTS_FIELD_NUMBER: _ClassVar[int]
    TENANT_CONCURRENCY_FIELD_NUMBER: _ClassVar[int]
    TENANT_RATE_FIELD_NUMBER: _ClassVar[int]
    blocked_by: Blocker
    breaker: bool
    breaker_open: bool
    concurrency: int
    counts: Counts
    delayed: int
    last_error: bytes
    last_error_at: int
    last_error_job: int
    metrics: QueueMetrics
    name: str
    oldest_waiting_ms: int
    paused: bool
    prefetched: int
    rate: float
    recent_attempts: int
    recent_failures: int
    slots_wanted: int
    snoozed_until: int
    suspects: int
    tenant_concurrency: int
    tenant_rate: float
    tenants: _containers.RepeatedCompositeFieldContainer[Tenant]
    def __init__(self, name: _Optional[str] = ..., counts: _Optional[_Union[Counts, _Mapping]] = ..., oldest_waiting_ms: _Optional[int] = ..., blocked_by: _Optional[_Union[Blocker, str]] = ..., paused: bool = ..., concurrency: _Optional[int] = ..., rate: _Optional[float] = ..., delayed: _Optional[int] = ..., metrics: _Optional[_Union[QueueMetrics, _Mapping]] = ..., prefetched: _Optional[int] = ..., suspects: _Optional[int] = ..., recent_attempts: _Optional[int] = ..., recent_failures: _Optional[int] = ..., last_error: _Optional[bytes] = ..., last_error_at: _Optional[int] = ..., last_error_job: _Optional[int] = ..., tenant_concurrency: _Optional[int] = ..., tenant_rate: _Optional[float] = ..., tenants: _Optional[_Iterable[_Union[Tenant, _Mapping]]] = ..., snoozed_until: _Optional[int] = ..., breaker: bool = ..., breaker_open: bool = ..., slots_wanted: _Optional[int] = ...) -> None: ...

class QueueMetrics(_message.Message):
    __slots__ = ["cancelled", "crashes", "failed", "hand_backs", "retries", "run", "submitted", "succeeded", "wait"]
    CANCELLED_FIELD_NUMBER: _ClassVar[int]
    CRASHES_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    HAND_BACKS_FIELD_NUMBER: _ClassVar[int]
    RETRIES_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    SUBMITTED_FIELD_NUMBER: _ClassVar[int]
    SUCCEEDED_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    cancelled: int
    crashes: int
    failed: int
    hand_backs: int
    retries: int
    run: Histogram
    submitted: int
    succeeded: int
    wait: Histogram
    def __init__(self, submitted: _Optional[int] = ..., succeeded: _Optional[int] = ..., failed: _Optional[int] = ..., cancelled: _Optional[int] = ..., retries: _Optional[int] = ..., crashes: _Optional[int] = ..., hand_backs: _Optional[int] = ..., wait: _Optional[_Union[Histogram, _Mapping]] = ..., run: _Optional[_Union[Histogram, _Mapping]] = ...) -> None: ...

class Release(_message.Message):
    __slots__ = ["consumers", "control_failed", "control_succeeded", "failed", "had_jobs", "holds", "name", "overruled", "queue", "succeeded", "verdict"]
    CONSUMERS_FIELD_NUMBER: _ClassVar[int]
    CONTROL_FAILED_FIELD_NUMBER: _ClassVar[int]
    CONTROL_SUCCEEDED_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    HAD_JOBS_FIELD_NUMBER: _ClassVar[int]
    HOLDS_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    OVERRULED_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    SUCCEEDED_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    consumers: int
    control_failed: int
    control_succeeded: int
    failed: int
    had_jobs: bool
    holds: int
    name: bytes
    overruled: bool
    queue: str
    succeeded: int
    verdict: Verdict
    def __init__(self, name: _Optional[bytes] = ..., queue: _Optional[str] = ..., verdict: _Optional[_Union[Verdict, str]] = ..., succeeded: _Optional[int] = ..., failed: _Optional[int] = ..., control_succeeded: _Optional[int] = ..., control_failed: _Optional[int] = ..., overruled: bool = ..., consumers: _Optional[int] = ..., had_jobs: bool = ..., holds: _Optional[int] = ...) -> None: ...

class ReleaseReport(_message.Message):
    __slots__ = ["releases", "verdict"]
    RELEASES_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    releases: _containers.RepeatedCompositeFieldContainer[Release]
    verdict: Verdict
    def __init__(self, releases: _Optional[_Iterable[_Union[Release, _Mapping]]] = ..., verdict: _Optional[_Union[Verdict, str]] = ...) -> None: ...

class Releases(_message.Message):
    __slots__ = ["name", "overrule", "queue"]
    NAME_FIELD_NUMBER: _ClassVar[int]
    OVERRULE_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    name: bytes
    overrule: Verdict
    queue: str
    def __init__(self, name: _Optional[bytes] = ..., queue: _Optional[str] = ..., overrule: _Optional[_Union[Verdict, str]] = ...) -> None: ...

class Reply(_message.Message):
    __slots__ = ["backup", "coming_bytes", "declared", "deletion", "drain", "failures", "id", "job", "logs", "queue", "refusal", "releases", "results", "schedules", "selected", "status", "submitted", "version"]
    BACKUP_FIELD_NUMBER: _ClassVar[int]
    COMING_BYTES_FIELD_NUMBER: _ClassVar[int]
    DECLARED_FIELD_NUMBER: _ClassVar[int]
    DELETION_FIELD_NUMBER: _ClassVar[int]
    DRAIN_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    LOGS_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    RELEASES_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    SCHEDULES_FIELD_NUMBER: _ClassVar[int]
    SELECTED_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    SUBMITTED_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    backup: BackupPage
    coming_bytes: int
    declared: Declared
    deletion: Deletion
    drain: DrainReport
    failures: FailureReport
    id: int
    job: Job
    logs: LogPage
    queue: Queue
    refusal: _job_pb2.Refusal
    releases: ReleaseReport
    results: ResultsPage
    schedules: ScheduleReport
    selected: Selected
    status: StatusReport
    submitted: Submitted
    version: int
    def __init__(self, version: _Optional[int] = ..., id: _Optional[int] = ..., refusal: _Optional[_Union[_job_pb2.Refusal, _Mapping]] = ..., submitted: _Optional[_Union[Submitted, _Mapping]] = ..., results: _Optional[_Union[ResultsPage, _Mapping]] = ..., status: _Optional[_Union[StatusReport, _Mapping]] = ..., job: _Optional[_Union[Job, _Mapping]] = ..., selected: _Optional[_Union[Selected, _Mapping]] = ..., queue: _Optional[_Union[Queue, _Mapping]] = ..., backup: _Optional[_Union[BackupPage, _Mapping]] = ..., releases: _Optional[_Union[ReleaseReport, _Mapping]] = ..., schedules: _Optional[_Union[ScheduleReport, _Mapping]] = ..., declared: _Optional[_Union[Declared, _Mapping]] = ..., failures: _Optional[_Union[FailureReport, _Mapping]] = ..., logs: _Optional[_Union[LogPage, _Mapping]] = ..., drain: _Optional[_Union[DrainReport, _Mapping]] = ..., deletion: _Optional[_Union[Deletion, _Mapping]] = ..., coming_bytes: _Optional[int] = ...) -> None: ...

class Request(_message.Message):
    __slots__ = ["backup", "configure", "declare", "deletion", "drain", "failures", "id", "logs", "releases", "results", "schedules", "select", "set_schedules", "show", "status", "submit", "version"]
    BACKUP_FIELD_NUMBER: _ClassVar[int]
    CONFIGURE_FIELD_NUMBER: _ClassVar[int]
    DECLARE_FIELD_NUMBER: _ClassVar[int]
    DELETION_FIELD_NUMBER: _ClassVar[int]
    DRAIN_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    LOGS_FIELD_NUMBER: _ClassVar[int]
    RELEASES_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    SCHEDULES_FIELD_NUMBER: _ClassVar[int]
    SELECT_FIELD_NUMBER: _ClassVar[int]
    SET_SCHEDULES_FIELD_NUMBER: _ClassVar[int]
    SHOW_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    SUBMIT_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    backup: Backup
    configure: Configure
    declare: Declare
    deletion: Delete
    drain: Drain
    failures: Failures
    id: int
    logs: Logs
    releases: Releases
    results: Results
    schedules: Schedules
    select: Select
    set_schedules: SetSchedules
    show: Show
    status: Status
    submit: Submit
    version: int
    def __init__(self, version: _Optional[int] = ..., id: _Optional[int] = ..., submit: _Optional[_Union[Submit, _Mapping]] = ..., results: _Optional[_Union[Results, _Mapping]] = ..., status: _Optional[_Union[Status, _Mapping]] = ..., show: _Optional[_Union[Show, _Mapping]] = ..., select: _Optional[_Union[Select, _Mapping]] = ..., configure: _Optional[_Union[Configure, _Mapping]] = ..., backup: _Optional[_Union[Backup, _Mapping]] = ..., releases: _Optional[_Union[Releases, _Mapping]] = ..., set_schedules: _Optional[_Union[SetSchedules, _Mapping]] = ..., schedules: _Optional[_Union[Schedules, _Mapping]] = ..., declare: _Optional[_Union[Declare, _Mapping]] = ..., failures: _Optional[_Union[Failures, _Mapping]] = ..., logs: _Optional[_Union[Logs, _Mapping]] = ..., drain: _Optional[_Union[Drain, _Mapping]] = ..., deletion: _Optional[_Union[Delete, _Mapping]] = ...) -> None: ...

class Results(_message.Message):
    __slots__ = ["batch", "brief", "cursor", "hold_ms", "only_failed", "order", "payloads"]
    class Order(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    BATCH_FIELD_NUMBER: _ClassVar[int]
    BRIEF_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    FINISHED: Results.Order
    HOLD_MS_FIELD_NUMBER: _ClassVar[int]
    ONLY_FAILED_FIELD_NUMBER: _ClassVar[int]
    ORDER_FIELD_NUMBER: _ClassVar[int]
    PAYLOADS_FIELD_NUMBER: _ClassVar[int]
    SUBMITTED: Results.Order
    SUBMITTED_SKIPPING: Results.Order
    batch: str
    brief: bool
    cursor: int
    hold_ms: int
    only_failed: bool
    order: Results.Order
    payloads: bool
    def __init__(self, batch: _Optional[str] = ..., order: _Optional[_Union[Results.Order, str]] = ..., cursor: _Optional[int] = ..., hold_ms: _Optional[int] = ..., only_failed: bool = ..., payloads: bool = ..., brief: bool = ...) -> None: ...

class ResultsPage(_message.Message):
    __slots__ = ["batch", "complete", "cursor", "jobs", "more"]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    COMPLETE_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    batch: Batch
    complete: bool
    cursor: int
    jobs: _containers.RepeatedCompositeFieldContainer[Job]
    more: bool
    def __init__(self, batch: _Optional[_Union[Batch, _Mapping]] = ..., jobs: _Optional[_Iterable[_Union[Job, _Mapping]]] = ..., cursor: _Optional[int] = ..., more: bool = ..., complete: bool = ...) -> None: ...

class RetryNotice(_message.Message):
    __slots__ = ["attempt", "backoff_ms", "error", "job", "max_attempts", "payload_start"]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    BACKOFF_MS_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    MAX_ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_START_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    backoff_ms: int
    error: bytes
    job: int
    max_attempts: int
    payload_start: bytes
    def __init__(self, job: _Optional[int] = ..., payload_start: _Optional[bytes] = ..., error: _Optional[bytes] = ..., attempt: _Optional[int] = ..., max_attempts: _Optional[int] = ..., backoff_ms: _Optional[int] = ...) -> None: ...

class Schedule(_message.Message):
    __slots__ = ["change", "former_owner", "held_at", "last_job", "last_scheduled_at", "next_at", "outcome", "overdue_ms", "paused", "payload_cut", "skip", "spec", "succeeded_at", "trouble"]
    class Change(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    class Outcome(_message.Message):
        __slots__ = ["error", "finished_at", "job", "state"]
        ERROR_FIELD_NUMBER: _ClassVar[int]
        FINISHED_AT_FIELD_NUMBER: _ClassVar[int]
        JOB_FIELD_NUMBER: _ClassVar[int]
        STATE_FIELD_NUMBER: _ClassVar[int]
        error: bytes
        finished_at: int
        job: int
        state: _job_pb2.State
        def __init__(self, job: _Optional[int] = ..., state: _Optional[_Union[_job_pb2.State, str]] = ..., finished_at: _Optional[int] = ..., error: _Optional[bytes] = ...) -> None: ...
    class Skip(_message.Message):
        __slots__ = ["first_at", "last_at", "reason"]
        class Reason(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
            __slots__ = []
        FIRST_AT_FIELD_NUMBER: _ClassVar[int]
        LAST_AT_FIELD_NUMBER: _ClassVar[int]
        MISSED: Schedule.Skip.Reason
        OVERLAP: Schedule.Skip.Reason
        REASON_FIELD_NUMBER: _ClassVar[int]
        REASON_UNSPECIFIED: Schedule.Skip.Reason
        first_at: int
        last_at: int
        reason: Schedule.Skip.Reason
        def __init__(self, reason: _Optional[_Union[Schedule.Skip.Reason, str]] = ..., first_at: _Optional[int] = ..., last_at: _Optional[int] = ...) -> None: ...
    CHANGE_FIELD_NUMBER: _ClassVar[int]
    CREATED: Schedule.Change
    FORMER_OWNER_FIELD_NUMBER: _ClassVar[int]
    HELD_AT_FIELD_NUMBER: _ClassVar[int]
    LAST_JOB_FIELD_NUMBER: _ClassVar[int]
    LAST_SCHEDULED_AT_FIELD_NUMBER: _ClassVar[int]
    NEXT_AT_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    OVERDUE_MS_FIELD_NUMBER: _ClassVar[int]
    PAUSED_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_CUT_FIELD_NUMBER: _ClassVar[int]
    REMOVED: Schedule.Change
    SKIP_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    SUCCEEDED_AT_FIELD_NUMBER: _ClassVar[int]
    TROUBLE_FIELD_NUMBER: _ClassVar[int]
    UNCHANGED: Schedule.Change
    UPDATED: Schedule.Change
    change: Schedule.Change
    former_owner: str
    held_at: int
    last_job: int
    last_scheduled_at: int
    next_at: int
    outcome: Schedule.Outcome
    overdue_ms: int
    paused: bool
    payload_cut: bool
    skip: Schedule.Skip
    spec: ScheduleSpec
    succeeded_at: int
    trouble: bytes
    def __init__(self, spec: _Optional[_Union[ScheduleSpec, _Mapping]] = ..., payload_cut: bool = ..., paused: bool = ..., next_at: _Optional[int] = ..., last_job: _Optional[int] = ..., last_scheduled_at: _Optional[int] = ..., outcome: _Optional[_Union[Schedule.Outcome, _Mapping]] = ..., succeeded_at: _Optional[int] = ..., skip: _Optional[_Union[Schedule.Skip, _Mapping]] = ..., held_at: _Optional[int] = ..., overdue_ms: _Optional[int] = ..., trouble: _Optional[bytes] = ..., change: _Optional[_Union[Schedule.Change, str]] = ..., former_owner: _Optional[str] = ...) -> None: ...

class ScheduleReport(_message.Message):
    __slots__ = ["cursor", "schedules"]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    SCHEDULES_FIELD_NUMBER: _ClassVar[int]
    cursor: str
    schedules: _containers.RepeatedCompositeFieldContainer[Schedule]
    def __init__(self, schedules: _Optional[_Iterable[_Union[Schedule, _Mapping]]] = ..., cursor: _Optional[str] = ...) -> None: ...

class ScheduleSpec(_message.Message):
    __slots__ = ["cron", "every_ms", "missed", "name", "options", "overlap", "owner", "payload", "queue", "tz"]
    class Missed(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    class Overlap(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    CRON_FIELD_NUMBER: _ClassVar[int]
    EVERY_MS_FIELD_NUMBER: _ClassVar[int]
    MISSED_ALL: ScheduleSpec.Missed
    MISSED_FIELD_NUMBER: _ClassVar[int]
    MISSED_LATEST: ScheduleSpec.Missed
    MISSED_SKIP: ScheduleSpec.Missed
    NAME_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    OVERLAP_ALLOW: ScheduleSpec.Overlap
    OVERLAP_FIELD_NUMBER: _ClassVar[int]
    OVERLAP_SKIP: ScheduleSpec.Overlap
    OVERLAP_WAIT: ScheduleSpec.Overlap
    OWNER_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    TZ_FIELD_NUMBER: _ClassVar[int]
    cron: str
    every_ms: int
    missed: ScheduleSpec.Missed
    name: str
    options: _job_pb2.JobOptions
    overlap: ScheduleSpec.Overlap
    owner: str
    payload: bytes
    queue: str
    tz: str
    def __init__(self, name: _Optional[str] = ..., queue: _Optional[str] = ..., cron: _Optional[str] = ..., every_ms: _Optional[int] = ..., tz: _Optional[str] = ..., missed: _Optional[_Union[ScheduleSpec.Missed, str]] = ..., overlap: _Optional[_Union[ScheduleSpec.Overlap, str]] = ..., payload: _Optional[bytes] = ..., options: _Optional[_Union[_job_pb2.JobOptions, _Mapping]] = ..., owner: _Optional[str] = ...) -> None: ...

class Schedules(_message.Message):
    __slots__ = ["action", "cursor", "name", "once", "owner", "queue"]
    class Action(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    ACTION_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    LIST: Schedules.Action
    NAME_FIELD_NUMBER: _ClassVar[int]
    ONCE_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    PAUSE: Schedules.Action
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    RESUME: Schedules.Action
    RUN: Schedules.Action
    SHOW: Schedules.Action
    action: Schedules.Action
    cursor: str
    name: str
    once: int
    owner: str
    queue: str
    def __init__(self, action: _Optional[_Union[Schedules.Action, str]] = ..., name: _Optional[str] = ..., queue: _Optional[str] = ..., cursor: _Optional[str] = ..., once: _Optional[int] = ..., owner: _Optional[str] = ...) -> None: ...

class Select(_message.Message):
    __slots__ = ["action", "batch", "cursor", "dry_run", "job", "last_job", "limit", "match", "newest_first", "once", "queue", "since", "states", "until", "whole_payloads", "within"]
    class Action(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = []
    ACTION_FIELD_NUMBER: _ClassVar[int]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    CANCEL: Select.Action
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    LAST_JOB_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    LIST: Select.Action
    MATCH_FIELD_NUMBER: _ClassVar[int]
    NEWEST_FIRST_FIELD_NUMBER: _ClassVar[int]
    ONCE_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    RETRY: Select.Action
    SINCE_FIELD_NUMBER: _ClassVar[int]
    STATES_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    WHOLE_PAYLOADS_FIELD_NUMBER: _ClassVar[int]
    WITHIN_FIELD_NUMBER: _ClassVar[int]
    action: Select.Action
    batch: str
    cursor: int
    dry_run: bool
    job: int
    last_job: int
    limit: int
    match: Match
    newest_first: bool
    once: int
    queue: str
    since: int
    states: _containers.RepeatedScalarFieldContainer[_job_pb2.State]
    until: int
    whole_payloads: bool
    within: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, action: _Optional[_Union[Select.Action, str]] = ..., job: _Optional[int] = ..., batch: _Optional[str] = ..., queue: _Optional[str] = ..., states: _Optional[_Iterable[_Union[_job_pb2.State, str]]] = ..., since: _Optional[int] = ..., until: _Optional[int] = ..., dry_run: bool = ..., cursor: _Optional[int] = ..., last_job: _Optional[int] = ..., once: _Optional[int] = ..., whole_payloads: bool = ..., within: _Optional[_Iterable[str]] = ..., match: _Optional[_Union[Match, _Mapping]] = ..., newest_first: bool = ..., limit: _Optional[int] = ...) -> None: ...

class Selected(_message.Message):
    __slots__ = ["complete", "cursor", "in_cycle", "jobs", "last_job", "matched", "outdated"]
    COMPLETE_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    IN_CYCLE_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    LAST_JOB_FIELD_NUMBER: _ClassVar[int]
    MATCHED_FIELD_NUMBER: _ClassVar[int]
    OUTDATED_FIELD_NUMBER: _ClassVar[int]
    complete: bool
    cursor: int
    in_cycle: int
    jobs: _containers.RepeatedCompositeFieldContainer[Job]
    last_job: int
    matched: int
    outdated: int
    def __init__(self, jobs: _Optional[_Iterable[_Union[Job, _Mapping]]] = ..., matched: _Optional[int] = ..., cursor: _Optional[int] = ..., last_job: _Optional[int] = ..., complete: bool = ..., outdated: _Optional[int] = ..., in_cycle: _Optional[int] = ...) -> None: ...

class SetSchedules(_message.Message):
    __slots__ = ["dry_run", "owner", "remove", "set"]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    REMOVE_FIELD_NUMBER: _ClassVar[int]
    SET_FIELD_NUMBER: _ClassVar[int]
    dry_run: bool
    owner: str
    remove: _containers.RepeatedScalarFieldContainer[str]
    set: _containers.RepeatedCompositeFieldContainer[ScheduleSpec]
    def __init__(self, set: _Optional[_Iterable[_Union[ScheduleSpec, _Mapping]]] = ..., remove: _Optional[_Iterable[str]] = ..., dry_run: bool = ..., owner: _Optional[str] = ...) -> None: ...

class Show(_message.Message):
    __slots__ = ["hold_ms", "id", "key", "max_bytes", "omit_payload", "queue"]
    HOLD_MS_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    MAX_BYTES_FIELD_NUMBER: _ClassVar[int]
    OMIT_PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    hold_ms: int
    id: int
    key: bytes
    max_bytes: int
    omit_payload: bool
    queue: str
    def __init__(self, id: _Optional[int] = ..., hold_ms: _Optional[int] = ..., omit_payload: bool = ..., max_bytes: _Optional[int] = ..., queue: _Optional[str] = ..., key: _Optional[bytes] = ...) -> None: ...

class Status(_message.Message):
    __slots__ = ["batch", "metrics", "queue", "recent_batches", "recent_failures", "tenants"]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    METRICS_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    RECENT_BATCHES_FIELD_NUMBER: _ClassVar[int]
    RECENT_FAILURES_FIELD_NUMBER: _ClassVar[int]
    TENANTS_FIELD_NUMBER: _ClassVar[int]
    batch: str
    metrics: bool
    queue: str
    recent_batches: int
    recent_failures: int
    tenants: bool
    def __init__(self, batch: _Optional[str] = ..., metrics: bool = ..., recent_batches: _Optional[int] = ..., recent_failures: _Optional[int] = ..., queue: _Optional[str] = ..., tenants: bool = ...) -> None: ...

class StatusReport(_message.Message):
    __slots__ = ["batches", "commit", "commit_failures", "consumers", "failures", "overdue_schedules", "queues", "releases", "schedules", "store", "store_warning", "verdict_counts"]
    class VerdictCount(_message.Message):
        __slots__ = ["times", "verdict"]
        TIMES_FIELD_NUMBER: _ClassVar[int]
        VERDICT_FIELD_NUMBER: _ClassVar[int]
        times: int
        verdict: str
        def __init__(self, verdict: _Optional[str] = ..., times: _Optional[int] = ...) -> None: ...
    BATCHES_FIELD_NUMBER: _ClassVar[int]
    COMMIT_FAILURES_FIELD_NUMBER: _ClassVar[int]
    COMMIT_FIELD_NUMBER: _ClassVar[int]
    CONSUMERS_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    OVERDUE_SCHEDULES_FIELD_NUMBER: _ClassVar[int]
    QUEUES_FIELD_NUMBER: _ClassVar[int]
    RELEASES_FIELD_NUMBER: _ClassVar[int]
    SCHEDULES_FIELD_NUMBER: _ClassVar[int]
    STORE_FIELD_NUMBER: _ClassVar[int]
    STORE_WARNING_FIELD_NUMBER: _ClassVar[int]
    VERDICT_COUNTS_FIELD_NUMBER: _ClassVar[int]
    batches: _containers.RepeatedCompositeFieldContainer[Batch]
    commit: Histogram
    commit_failures: int
    consumers: _containers.RepeatedCompositeFieldContainer[Consumer]
    failures: _containers.RepeatedCompositeFieldContainer[Job]
    overdue_schedules: _containers.RepeatedCompositeFieldContainer[Schedule]
    queues: _containers.RepeatedCompositeFieldContainer[Queue]
    releases: _containers.RepeatedCompositeFieldContainer[Release]
    schedules: int
    store: bytes
    store_warning: bytes
    verdict_counts: _containers.RepeatedCompositeFieldContainer[StatusReport.VerdictCount]
    def __init__(self, store: _Optional[bytes] = ..., queues: _Optional[_Iterable[_Union[Queue, _Mapping]]] = ..., consumers: _Optional[_Iterable[_Union[Consumer, _Mapping]]] = ..., batches: _Optional[_Iterable[_Union[Batch, _Mapping]]] = ..., failures: _Optional[_Iterable[_Union[Job, _Mapping]]] = ..., commit: _Optional[_Union[Histogram, _Mapping]] = ..., commit_failures: _Optional[int] = ..., releases: _Optional[_Iterable[_Union[Release, _Mapping]]] = ..., verdict_counts: _Optional[_Iterable[_Union[StatusReport.VerdictCount, _Mapping]]] = ..., store_warning: _Optional[bytes] = ..., schedules: _Optional[int] = ..., overdue_schedules: _Optional[_Iterable[_Union[Schedule, _Mapping]]] = ...) -> None: ...

class Submit(_message.Message):
    __slots__ = ["batch", "digest", "first_index", "last", "max_failures", "parts", "queue", "resume", "submitter", "tag"]
    class Part(_message.Message):
        __slots__ = ["options", "payloads"]
        OPTIONS_FIELD_NUMBER: _ClassVar[int]
        PAYLOADS_FIELD_NUMBER: _ClassVar[int]
        options: _job_pb2.JobOptions
        payloads: _containers.RepeatedScalarFieldContainer[bytes]
        def __init__(self, options: _Optional[_Union[_job_pb2.JobOptions, _Mapping]] = ..., payloads: _Optional[_Iterable[bytes]] = ...) -> None: ...
    BATCH_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    FIRST_INDEX_FIELD_NUMBER: _ClassVar[int]
    LAST_FIELD_NUMBER: _ClassVar[int]
    MAX_FAILURES_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    RESUME_FIELD_NUMBER: _ClassVar[int]
    SUBMITTER_FIELD_NUMBER: _ClassVar[int]
    TAG_FIELD_NUMBER: _ClassVar[int]
    batch: str
    digest: int
    first_index: int
    last: bool
    max_failures: int
    parts: _containers.RepeatedCompositeFieldContainer[Submit.Part]
    queue: str
    resume: bool
    submitter: int
    tag: bytes
    def __init__(self, queue: _Optional[str] = ..., batch: _Optional[str] = ..., submitter: _Optional[int] = ..., first_index: _Optional[int] = ..., parts: _Optional[_Iterable[_Union[Submit.Part, _Mapping]]] = ..., last: bool = ..., resume: bool = ..., digest: _Optional[int] = ..., tag: _Optional[bytes] = ..., max_failures: _Optional[int] = ...) -> None: ...

class Submitted(_message.Message):
    __slots__ = ["batch", "consumed", "duplicates", "id", "sealed", "served", "state"]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    CONSUMED_FIELD_NUMBER: _ClassVar[int]
    DUPLICATES_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    SEALED_FIELD_NUMBER: _ClassVar[int]
    SERVED_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    batch: str
    consumed: int
    duplicates: int
    id: int
    sealed: bool
    served: bool
    state: _job_pb2.State
    def __init__(self, consumed: _Optional[int] = ..., duplicates: _Optional[int] = ..., id: _Optional[int] = ..., batch: _Optional[str] = ..., served: bool = ..., sealed: bool = ..., state: _Optional[_Union[_job_pb2.State, str]] = ...) -> None: ...

class Tenant(_message.Message):
    __slots__ = ["concurrency", "name", "paused", "rate", "ready", "running", "snoozed_until"]
    CONCURRENCY_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PAUSED_FIELD_NUMBER: _ClassVar[int]
    RATE_FIELD_NUMBER: _ClassVar[int]
    READY_FIELD_NUMBER: _ClassVar[int]
    RUNNING_FIELD_NUMBER: _ClassVar[int]
    SNOOZED_UNTIL_FIELD_NUMBER: _ClassVar[int]
    concurrency: int
    name: bytes
    paused: bool
    rate: float
    ready: int
    running: int
    snoozed_until: int
    def __init__(self, name: _Optional[bytes] = ..., ready: _Optional[int] = ..., running: _Optional[int] = ..., paused: bool = ..., concurrency: _Optional[int] = ..., rate: _Optional[float] = ..., snoozed_until: _Optional[int] = ...) -> None: ...

class Blocker(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class Verdict(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
