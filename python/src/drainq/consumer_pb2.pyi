from drainq import job_pb2 as _job_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Acknowledgement(_message.Message):
    __slots__ = ["count", "first_number", "refusal", "version"]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    FIRST_NUMBER_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    count: int
    first_number: int
    refusal: _job_pb2.Refusal
    version: int
    def __init__(self, version: _Optional[int] = ..., refusal: _Optional[_Union[_job_pb2.Refusal, _Mapping]] = ..., first_number: _Optional[int] = ..., count: _Optional[int] = ...) -> None: ...

class Credit(_message.Message):
    __slots__ = ["bytes", "closed_queues", "draining", "jobs", "running", "slots", "trouble"]
    BYTES_FIELD_NUMBER: _ClassVar[int]
    CLOSED_QUEUES_FIELD_NUMBER: _ClassVar[int]
    DRAINING_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    RUNNING_FIELD_NUMBER: _ClassVar[int]
    SLOTS_FIELD_NUMBER: _ClassVar[int]
    TROUBLE_FIELD_NUMBER: _ClassVar[int]
    bytes: int
    closed_queues: _containers.RepeatedScalarFieldContainer[str]
    draining: bool
    jobs: int
    running: int
    slots: int
    trouble: bytes
    def __init__(self, jobs: _Optional[int] = ..., bytes: _Optional[int] = ..., slots: _Optional[int] = ..., running: _Optional[int] = ..., draining: bool = ..., closed_queues: _Optional[_Iterable[str]] = ..., trouble: _Optional[bytes] = ...) -> None: ...

class FetchResults(_message.Message):
    __slots__ = ["cursor", "job", "lease", "offset", "prerequisite"]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    PREREQUISITE_FIELD_NUMBER: _ClassVar[int]
    cursor: int
    job: int
    lease: int
    offset: int
    prerequisite: int
    def __init__(self, job: _Optional[int] = ..., lease: _Optional[int] = ..., prerequisite: _Optional[int] = ..., cursor: _Optional[int] = ..., offset: _Optional[int] = ...) -> None: ...

class FetchedResults(_message.Message):
    __slots__ = ["asked", "give_up", "lines", "next"]
    ASKED_FIELD_NUMBER: _ClassVar[int]
    GIVE_UP_FIELD_NUMBER: _ClassVar[int]
    LINES_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    asked: FetchResults
    give_up: _job_pb2.Run
    lines: bytes
    next: FetchResults
    def __init__(self, asked: _Optional[_Union[FetchResults, _Mapping]] = ..., lines: _Optional[bytes] = ..., next: _Optional[_Union[FetchResults, _Mapping]] = ..., give_up: _Optional[_Union[_job_pb2.Run, _Mapping]] = ...) -> None: ...

class FromConsumer(_message.Message):
    __slots__ = ["credit", "fetch_results", "handshake", "hello", "session", "version"]
    CREDIT_FIELD_NUMBER: _ClassVar[int]
    FETCH_RESULTS_FIELD_NUMBER: _ClassVar[int]
    HANDSHAKE_FIELD_NUMBER: _ClassVar[int]
    HELLO_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    credit: Credit
    fetch_results: FetchResults
    handshake: int
    hello: Hello
    session: int
    version: int
    def __init__(self, version: _Optional[int] = ..., session: _Optional[int] = ..., handshake: _Optional[int] = ..., hello: _Optional[_Union[Hello, _Mapping]] = ..., credit: _Optional[_Union[Credit, _Mapping]] = ..., fetch_results: _Optional[_Union[FetchResults, _Mapping]] = ...) -> None: ...

class Heartbeat(_message.Message):
    __slots__ = ["coming_bytes"]
    COMING_BYTES_FIELD_NUMBER: _ClassVar[int]
    coming_bytes: int
    def __init__(self, coming_bytes: _Optional[int] = ...) -> None: ...

class Hello(_message.Message):
    __slots__ = ["credit", "goodbye", "held", "name", "part_of", "program_version", "queues", "release", "slots", "uptime_ms"]
    CREDIT_FIELD_NUMBER: _ClassVar[int]
    GOODBYE_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PART_OF_FIELD_NUMBER: _ClassVar[int]
    PROGRAM_VERSION_FIELD_NUMBER: _ClassVar[int]
    QUEUES_FIELD_NUMBER: _ClassVar[int]
    RELEASE_FIELD_NUMBER: _ClassVar[int]
    SLOTS_FIELD_NUMBER: _ClassVar[int]
    UPTIME_MS_FIELD_NUMBER: _ClassVar[int]
    credit: Credit
    goodbye: bool
    held: _containers.RepeatedCompositeFieldContainer[LeasedJobs]
    name: bytes
    part_of: int
    program_version: bytes
    queues: _containers.RepeatedScalarFieldContainer[str]
    release: bytes
    slots: int
    uptime_ms: int
    def __init__(self, name: _Optional[bytes] = ..., queues: _Optional[_Iterable[str]] = ..., slots: _Optional[int] = ..., held: _Optional[_Iterable[_Union[LeasedJobs, _Mapping]]] = ..., credit: _Optional[_Union[Credit, _Mapping]] = ..., goodbye: bool = ..., release: _Optional[bytes] = ..., program_version: _Optional[bytes] = ..., uptime_ms: _Optional[int] = ..., part_of: _Optional[int] = ...) -> None: ...

class HelloAgain(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class Lease(_message.Message):
    __slots__ = ["attempt", "batch", "checkpoint", "first_job", "group", "headers", "job_timeout_ms", "max_attempts", "payloads", "queue", "scheduled_at", "submitted_at", "tenant", "token", "traceparent", "with_results"]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    FIRST_JOB_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    HEADERS_FIELD_NUMBER: _ClassVar[int]
    JOB_TIMEOUT_MS_FIELD_NUMBER: _ClassVar[int]
    MAX_ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    PAYLOADS_FIELD_NUMBER: _ClassVar[int]
    QUEUE_FIELD_NUMBER: _ClassVar[int]
    SCHEDULED_AT_FIELD_NUMBER: _ClassVar[int]
    SUBMITTED_AT_FIELD_NUMBER: _ClassVar[int]
    TENANT_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    TRACEPARENT_FIELD_NUMBER: _ClassVar[int]
    WITH_RESULTS_FIELD_NUMBER: _ClassVar[int]
    attempt: int
    batch: str
    checkpoint: bytes
    first_job: int
    group: bytes
    headers: _containers.RepeatedCompositeFieldContainer[_job_pb2.Header]
    job_timeout_ms: int
    max_attempts: int
    payloads: _containers.RepeatedScalarFieldContainer[bytes]
    queue: str
    scheduled_at: int
    submitted_at: int
    tenant: bytes
    token: int
    traceparent: str
    with_results: bool
    def __init__(self, token: _Optional[int] = ..., queue: _Optional[str] = ..., first_job: _Optional[int] = ..., payloads: _Optional[_Iterable[bytes]] = ..., attempt: _Optional[int] = ..., job_timeout_ms: _Optional[int] = ..., checkpoint: _Optional[bytes] = ..., batch: _Optional[str] = ..., group: _Optional[bytes] = ..., max_attempts: _Optional[int] = ..., tenant: _Optional[bytes] = ..., traceparent: _Optional[str] = ..., scheduled_at: _Optional[int] = ..., with_results: bool = ..., headers: _Optional[_Iterable[_Union[_job_pb2.Header, _Mapping]]] = ..., submitted_at: _Optional[int] = ...) -> None: ...

class LeasedJobs(_message.Message):
    __slots__ = ["jobs", "lease"]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedScalarFieldContainer[int]
    lease: int
    def __init__(self, lease: _Optional[int] = ..., jobs: _Optional[_Iterable[int]] = ...) -> None: ...

class LogPart(_message.Message):
    __slots__ = ["asked", "job", "lease", "offset", "text"]
    ASKED_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    asked: int
    job: int
    lease: int
    offset: int
    text: bytes
    def __init__(self, job: _Optional[int] = ..., lease: _Optional[int] = ..., asked: _Optional[int] = ..., offset: _Optional[int] = ..., text: _Optional[bytes] = ...) -> None: ...

class Progress(_message.Message):
    __slots__ = ["job", "lease", "text"]
    JOB_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    job: int
    lease: int
    text: bytes
    def __init__(self, job: _Optional[int] = ..., lease: _Optional[int] = ..., text: _Optional[bytes] = ...) -> None: ...

class Push(_message.Message):
    __slots__ = ["leases"]
    LEASES_FIELD_NUMBER: _ClassVar[int]
    leases: _containers.RepeatedCompositeFieldContainer[Lease]
    def __init__(self, leases: _Optional[_Iterable[_Union[Lease, _Mapping]]] = ...) -> None: ...

class Report(_message.Message):
    __slots__ = ["checkpoint", "job", "lease", "run"]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    checkpoint: bytes
    job: int
    lease: int
    run: _job_pb2.Run
    def __init__(self, job: _Optional[int] = ..., lease: _Optional[int] = ..., run: _Optional[_Union[_job_pb2.Run, _Mapping]] = ..., checkpoint: _Optional[bytes] = ...) -> None: ...

class Reports(_message.Message):
    __slots__ = ["first_number", "logs", "progress", "reports", "session", "version"]
    FIRST_NUMBER_FIELD_NUMBER: _ClassVar[int]
    LOGS_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    REPORTS_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    first_number: int
    logs: _containers.RepeatedCompositeFieldContainer[LogPart]
    progress: _containers.RepeatedCompositeFieldContainer[Progress]
    reports: _containers.RepeatedCompositeFieldContainer[Report]
    session: int
    version: int
    def __init__(self, version: _Optional[int] = ..., session: _Optional[int] = ..., first_number: _Optional[int] = ..., reports: _Optional[_Iterable[_Union[Report, _Mapping]]] = ..., progress: _Optional[_Iterable[_Union[Progress, _Mapping]]] = ..., logs: _Optional[_Iterable[_Union[LogPart, _Mapping]]] = ...) -> None: ...

class Stop(_message.Message):
    __slots__ = ["leases"]
    LEASES_FIELD_NUMBER: _ClassVar[int]
    leases: _containers.RepeatedCompositeFieldContainer[LeasedJobs]
    def __init__(self, leases: _Optional[_Iterable[_Union[LeasedJobs, _Mapping]]] = ...) -> None: ...

class Tail(_message.Message):
    __slots__ = ["job", "lease", "offset", "wait"]
    JOB_FIELD_NUMBER: _ClassVar[int]
    LEASE_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    job: int
    lease: int
    offset: int
    wait: bool
    def __init__(self, job: _Optional[int] = ..., lease: _Optional[int] = ..., offset: _Optional[int] = ..., wait: bool = ...) -> None: ...

class ToConsumer(_message.Message):
    __slots__ = ["handshake", "heartbeat", "hello_again", "push", "refusal", "results", "stop", "tail", "version", "welcome"]
    HANDSHAKE_FIELD_NUMBER: _ClassVar[int]
    HEARTBEAT_FIELD_NUMBER: _ClassVar[int]
    HELLO_AGAIN_FIELD_NUMBER: _ClassVar[int]
    PUSH_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    STOP_FIELD_NUMBER: _ClassVar[int]
    TAIL_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    WELCOME_FIELD_NUMBER: _ClassVar[int]
    handshake: int
    heartbeat: Heartbeat
    hello_again: HelloAgain
    push: Push
    refusal: _job_pb2.Refusal
    results: FetchedResults
    stop: Stop
    tail: Tail
    version: int
    welcome: Welcome
    def __init__(self, version: _Optional[int] = ..., handshake: _Optional[int] = ..., refusal: _Optional[_Union[_job_pb2.Refusal, _Mapping]] = ..., welcome: _Optional[_Union[Welcome, _Mapping]] = ..., hello_again: _Optional[_Union[HelloAgain, _Mapping]] = ..., heartbeat: _Optional[_Union[Heartbeat, _Mapping]] = ..., push: _Optional[_Union[Push, _Mapping]] = ..., stop: _Optional[_Union[Stop, _Mapping]] = ..., tail: _Optional[_Union[Tail, _Mapping]] = ..., results: _Optional[_Union[FetchedResults, _Mapping]] = ...) -> None: ...

class Welcome(_message.Message):
    __slots__ = ["consumer_timeout_ms"]
    CONSUMER_TIMEOUT_MS_FIELD_NUMBER: _ClassVar[int]
    consumer_timeout_ms: int
    def __init__(self, consumer_timeout_ms: _Optional[int] = ...) -> None: ...
