"""Every row of the benchmark: what is measured, what it is compared with, and its targets."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from bench.rig import Figures, Rig
from bench.trials import (
    application,
    backlog,
    busy_purge,
    commands,
    delays,
    failures,
    graphs,
    latency,
    options,
    outbox,
    peers,
    python_peers,
    queues,
    schedules,
    singles,
    slots,
    steps,
    tasks,
    tenants,
    throughput,
    web,
    workers,
)

Trial = Callable[[Rig], Figures]


@dataclass(frozen=True)
class Figure:
    trial: Trial
    key: str = "rate"
    label: str = "drainq"
    others: tuple[Trial, ...] = ()  # A run's value is the greatest that any of the trials gave.

    @property
    def trials(self) -> tuple[Trial, ...]:
        return (self.trial, *self.others)


@dataclass(frozen=True)
class Row:
    """With a baseline, `must` and `aim` are ratios to it; without one they are in `unit`."""

    name: str
    title: str
    figure: Figure
    baseline: Figure | None = None
    must: float | None = None
    aim: float | None = None
    unit: str = "jobs/s"
    headline: bool = False  # It is measured again until its ratio is precise.

    @property
    def more_is_better(self) -> bool:
        return self.unit in ("jobs/s", "steps/s", "% busy")

    @property
    def trials(self) -> list[Trial]:
        return [trial for each in (self.baseline, self.figure) if each for trial in each.trials]


def _peer(name: str, synced: bool, key: str = "rate") -> Figure:
    trial = python_peers.trial(name, synced, key)
    return Figure(trial, key, trial.__name__)


def _best_peer(synced: bool) -> Figure:
    first, *others = (_peer(peer, synced).trial for peer in python_peers.SETTINGS)
    return Figure(first, label=f"best {'synced' if synced else 'unsynced'} peer", others=(*others,))


def _beside_each_peer(name: str, title: str, ours: Figure) -> Iterator[Row]:
    for peer, synced in itertools.product(python_peers.SETTINGS, (True, False)):
        theirs = _peer(peer, synced, ours.key)
        yield Row(f"{name}-{theirs.label.lower().replace(', ', '-')}", title, ours, theirs)


REDIS = Figure(peers.redis, label="Redis Streams")
XADD = Figure(peers.xadd, label="Redis `XADD`")
GNU_PARALLEL = Figure(commands.gnu_parallel, label="GNU parallel")
CELERY = _peer("Celery", synced=False)
CELERY_THREADS = Figure(tasks.celery_waiting, "mib", "Celery's threads")
PREFORK = Figure(workers.celery_plain, label="Celery's prefork")
PLAIN = Figure(throughput.plain, label="first row")
DBOS = {key: Figure(steps.dbos, key, "DBOS") for key in ("rate", "lone", "signal")}
QUARTER = "a quarter of the jobs"
ACCEPTED = Figure(tasks.asubmit, "accepted")

WATCHED = (
    options.priorities,
    options.groups,
    options.tenants,
    options.keyed_beside_millions,
    singles.http,
    singles.client,
    options.postgres,
    options.distant_postgres,
)

HELD = (
    queues.unserved,
    queues.at_concurrency,
    queues.at_rate,
    queues.snoozed,
    queues.at_tenant_concurrency,
    queues.at_tenant_rate,
)

# Memory counts as flat if four times the jobs take no more than this many times as much.
FLAT = 1.5

# fmt: off
ROWS = (
    Row("app", "50 HTTP connections, one keyed job a request, run and purged",
        Figure(application.fresh), XADD, must=0.5, aim=0.65, headline=True),
    Row("app-streams", "The same, beside Redis doing that whole job",
        Figure(application.fresh), Figure(peers.application, label="Redis Streams"),
        headline=True),
    Row("app-p99", "Time for one of those submits, p99",
        Figure(application.fresh, "p99"), must=20, aim=10, unit="ms"),
    Row("app-stored-keys", "The same load, with 10M keys already stored",
        Figure(application.beside_millions), XADD, must=0.35, aim=0.5, headline=True),
    Row("app-stored-keys-p99", "Time for one of those submits, p99",
        Figure(application.beside_millions, "p99"), unit="ms"),
    Row("asubmit-accepted", "`asubmit` from 64 callers, accepted",
        ACCEPTED, _peer("taskiq", synced=True, key="accepted"),
        must=1.5, aim=3, headline=True),
    Row("asubmit-result", "The same, to the last result",
        Figure(tasks.asubmit), _best_peer(synced=True),
        must=3, aim=5, headline=True),
    Row("aresult", "1,000 callers in `aresult`: how late the results come, p99",
        Figure(tasks.aresult, "p99"), must=100, aim=20, unit="ms"),
    Row("map", "Plain Python tasks, from `map` to the last result",
        Figure(workers.plain), _best_peer(synced=False)),
    *_beside_each_peer("accepted", "64 callers, accepted", ACCEPTED),
    *_beside_each_peer("result", "64 callers, to the last result", Figure(tasks.asubmit)),
    Row("throughput", "100-byte jobs, from submit to result",
        Figure(throughput.plain), REDIS, must=3.5, aim=4.5, headline=True),
    Row("consumers", "200 consumers",
        Figure(throughput.many_consumers), PLAIN, must=0.7, aim=0.9),
    Row("keyed", "Each job with its own idempotency key",
        Figure(options.keyed), REDIS, must=1.5, aim=2, headline=True),
    Row("priorities", "10 priorities, interleaved",
        Figure(options.priorities), REDIS, must=1.5, aim=3),
    Row("groups", "1,000 groups, interleaved",
        Figure(options.groups), REDIS, must=1, aim=2),
    Row("tenants", "1,000 tenants, interleaved",
        Figure(options.tenants), REDIS, must=1, aim=2),
    Row("tenants-fair", "Starts of a big tenant while a small one's ten jobs wait",
        Figure(tenants.fairness, "starts"), must=20, aim=10, unit="jobs"),
    Row("tenants-many", "1M tenants with a job each: time for each job",
        Figure(tenants.many, "time"), Figure(tenants.fewer, "time", "100,000 tenants"),
        must=1.5, aim=1, unit="µs"),
    Row("tenants-memory", "Producer's peak memory, 1M tenants",
        Figure(tenants.many, "producer_mib"), must=96, aim=48, unit="MiB"),
    Row("queues-busy", "4,000 queues with three jobs each: producer's CPU for each job",
        Figure(queues.many, "cpu"), Figure(queues.fewer, "cpu", "400 queues"),
        must=1.5, aim=1, unit="µs"),
    Row("queues-busy-distant", "The same on PostgreSQL 2 ms away: time for each job",
        Figure(queues.many_distant, "time"), Figure(queues.fewer_distant, "time", "400 queues"),
        must=1.5, aim=1, unit="µs"),
    Row("queues-held", "Producer's CPU for a job beside 4,000 queues that cannot move",
        Figure(queues.paused, "cpu", others=HELD), Figure(queues.alone, "cpu", "beside none"),
        must=1.5, aim=1, unit="µs"),
    Row("queues-held-idle", "That producer when idle",
        Figure(queues.paused, "idle", others=HELD), must=1, unit="% of a core"),
    Row("queues-held-breakers", "Round trip beside 4,000 open breakers and their probes, p50",
        Figure(queues.behind_breakers, "p50"), Figure(queues.alone, "p50", "beside none"),
        must=1.5, aim=1, unit="ms"),
    Row("queues-held-distant", "Round trip beside 4,000 held queues, PostgreSQL 2 ms away, p50",
        Figure(queues.at_tenant_concurrency_distant, "p50"),
        Figure(queues.alone_distant, "p50", "beside none"), must=1.5, aim=1, unit="ms"),
    Row("delays-overdue", "100,000 random delays that have all ended: producer's CPU for each job",
        Figure(delays.random_overdue, "cpu"), Figure(delays.sorted_overdue, "cpu", "sorted"),
        must=1.5, aim=1, unit="µs"),
    Row("delays-stream", "The same as they end, over 5 s",
        Figure(delays.random_stream, "cpu"), Figure(delays.sorted_stream, "cpu", "sorted"),
        aim=1.5, unit="µs"),
    Row("stored-keys", "The same, with 10M keys already stored",
        Figure(options.keyed_beside_millions), REDIS, must=0.9, aim=1.3, headline=True),
    Row("backlog-beside", "With 10M jobs waiting in another queue",
        Figure(backlog.deep, "beside"), PLAIN, must=0.7, aim=0.9),
    Row("backlog-through", "Through a queue in which 10M jobs are waiting",
        Figure(backlog.deep, "through"), PLAIN, must=0.7, aim=0.9),
    Row("dashboard", "Dashboard open",
        Figure(web.dashboard), PLAIN, must=0.9),
    Row("guards", "Quarantine, a release and the breaker",
        Figure(throughput.guarded), Figure(throughput.unguarded, label="none of them"),
        must=0.95, aim=1),
    Row("curve", "CURVE encryption",
        Figure(throughput.curve), PLAIN),
    Row("large", "1 MiB payloads",
        Figure(throughput.large)),
    Row("postgres", "PostgreSQL as the store",
        Figure(throughput.postgres), REDIS, must=0.5),
    Row("postgres-keyed", "PostgreSQL, each job with its own key",
        Figure(options.postgres), REDIS, must=0.5, aim=1.5),
    Row("postgres-distant", "The same, 2 ms away",
        Figure(options.distant_postgres), Figure(options.postgres, label="on loopback"),
        must=0.25, aim=0.7),
    Row("postgres-distant-query", "An empty query to that PostgreSQL",
        Figure(options.distant_postgres, "query"), unit="ms"),
    Row("outbox", "Outbox rows relayed",
        Figure(outbox.backlog), must=10_000, aim=50_000),
    Row("outbox-p50", "Outbox, from the commit to the job's start, p50",
        Figure(outbox.latency, "p50"), must=20, aim=5, unit="ms"),
    Row("steps-rate", "Many `async def` jobs of 10 steps",
        Figure(steps.sqlite), DBOS["rate"], must=5, aim=15, unit="steps/s"),
    Row("steps-rate-threads", "The same with plain tasks and `--per-process 32`",
        Figure(steps.on_threads), DBOS["rate"], unit="steps/s"),
    Row("steps-rate-plain", "Plain tasks on the default two slots",
        Figure(steps.sqlite, "plain"), DBOS["rate"], unit="steps/s"),
    Row("steps-lone", "One step of a lone Python job",
        Figure(steps.sqlite, "lone"), DBOS["lone"], must=0.8, aim=0.5, unit="ms"),
    Row("steps-signal", "From a signal to the job's next line",
        Figure(steps.sqlite, "signal"), DBOS["signal"], must=0.7, aim=0.4, unit="ms"),
    Row("steps-postgres", "Many `async def` jobs of 10 steps, with PostgreSQL as the store",
        Figure(steps.postgres), DBOS["rate"], unit="steps/s"),
    Row("steps-postgres-lone", "One step of a lone job, on PostgreSQL",
        Figure(steps.postgres, "lone"), DBOS["lone"], unit="ms"),
    Row("steps-postgres-distant", "The same, 2 ms away",
        Figure(steps.distant_postgres, "lone"), unit="ms"),
    Row("steps-long", "Each new step of a job with 10,000 steps and 100 waits",
        Figure(steps.long, "long"), Figure(steps.long, "short", "1,000 and 10"),
        must=2, aim=1.2, unit="ms"),
    Row("steps-waiting-memory", "Producer's peak memory, 1M jobs waiting for a signal",
        Figure(steps.suspended, "producer_mib"), must=80, aim=64, unit="MiB"),
    Row("steps-waiting-idle", "Its CPU meanwhile",
        Figure(steps.suspended, "cpu"), must=1, unit="% of a core"),
    Row("schedules-idle", "An idle producer with 100,000 schedules",
        Figure(schedules.sqlite, "cpu"), must=1, unit="% of a core"),
    Row("schedules-due", "Submitting 100,000 schedules that are due in one second",
        Figure(schedules.sqlite, "seconds"), must=5, unit="s"),
    Row("schedules-postgres", "The same on PostgreSQL",
        Figure(schedules.postgres, "seconds"), must=5, unit="s"),
    Row("schedules-memory", "Producer's peak memory, 100,000 schedules",
        Figure(schedules.sqlite, "producer_mib"), unit="MiB"),
    Row("graph-fan", "Fan-out to 1M jobs and back in, with their results: time for each",
        Figure(graphs.fan, "time"), Figure(graphs.fan_quarter, "time", QUARTER),
        must=FLAT, unit="µs"),
    Row("graph-fan-memory", "Producer's peak memory meanwhile",
        Figure(graphs.fan, "producer_mib"), Figure(graphs.fan_quarter, "producer_mib", QUARTER),
        must=FLAT, unit="MiB"),
    Row("graph-fan-reader", "That of the consumer that fetches the results",
        Figure(graphs.fan, "reader_mib"), Figure(graphs.fan_quarter, "reader_mib", QUARTER),
        must=FLAT, unit="MiB"),
    Row("graph-chain", "A chain of 10,000 cancelled, revived and run: time for each job",
        Figure(graphs.chain, "time"), Figure(graphs.chain_quarter, "time", QUARTER),
        must=FLAT, unit="µs"),
    Row("graph-health", "Slowest `/healthz` in those",
        Figure(graphs.fan, "health", others=(graphs.chain,)), must=250, aim=50, unit="ms"),
    Row("slow-sync", "Syncs that take 5 ms",
        Figure(throughput.slow_sync), Figure(peers.redis_slow_sync, label="Redis Streams")),
    Row("http", "HTTP, 50 connections, one keyed job a request",
        Figure(singles.http), XADD, must=0.6, aim=0.9),
    Row("client", "The same through `drainq::client`",
        Figure(singles.client), XADD),
    Row("purge-keyed", "Purging a batch of keyed jobs",
        Figure(options.keyed, "purge")),
    Row("purge-single", "Purging keyed jobs that came one at a time",
        Figure(singles.client, "purge")),
    Row("purge-submit-slowest", "Slowest submit of 50 connections while 2M keyed jobs are purged",
        Figure(busy_purge.submits, "slowest"), must=100, unit="ms"),
    Row("purge-submit-beside", "The same, beside that store with no purge",
        Figure(busy_purge.submits, "slowest"),
        Figure(busy_purge.submits, "slowest_before", "no purge"), unit="ms"),
    Row("purge-submit-rate", "Submits over HTTP while 2M keyed jobs are purged",
        Figure(busy_purge.submits), Figure(busy_purge.submits, "rate_before", "no purge")),
    Row("purge-submit-time", "How long that purge takes",
        Figure(busy_purge.submits, "seconds"), unit="s"),
    Row("failures", "`drainq failures`, 10M jobs stored and all failed",
        Figure(failures.stored, "grouping"), must=1, aim=0.3, unit="s"),
    Row("failures-search-payload", "Searching 10M jobs with `list --payload`",
        Figure(failures.stored, "by_payload")),
    Row("failures-search-error", "The same with `--error`",
        Figure(failures.stored, "by_error")),
    Row("failures-round-trip", "Round trip while both run without a break, p99",
        Figure(failures.stored, "p99"), must=250, aim=50, unit="ms"),
    Row("failures-memory", "Producer's peak memory meanwhile",
        Figure(failures.stored, "producer_mib"), must=64, aim=32, unit="MiB"),
    Row("health-load", "Slowest `/healthz` in the rows with keys, priorities or groups",
        Figure(options.keyed, "health", others=WATCHED), must=250, aim=50, unit="ms"),
    Row("health-queues", "Slowest `/healthz` with 10,000 queues",
        Figure(web.many_queues, "health"), must=250, aim=50, unit="ms"),
    Row("persistent", "Persistent handlers in Python",
        Figure(throughput.persistent), CELERY, must=10),
    Row("tasks-plain", "`map` of plain tasks, with one worker on its defaults",
        Figure(workers.plain), PREFORK, must=15, aim=30),
    Row("tasks-async", "The same with `async def` tasks",
        Figure(tasks.map_async), PREFORK),
    Row("tasks-map", "Plain tasks on threads (`--per-process`)",
        Figure(tasks.map_), CELERY, must=20, aim=50),
    Row("tasks-django-memory", "Memory of 16 busy processes of a Django project",
        Figure(workers.django, "mib"), Figure(workers.celery_django, "mib", PREFORK.label),
        must=0.5, aim=0.25, unit="MiB"),
    Row("tasks-django-ready", "From the worker's start until all 16 are busy",
        Figure(workers.django, "seconds"), Figure(workers.celery_django, "seconds", PREFORK.label),
        must=1, aim=0.5, unit="s"),
    Row("tasks-submit", "`submit`, one at a time from one thread",
        Figure(tasks.submit), Figure(tasks.celery_submit, label="Celery, unsynced")),
    Row("tasks-memory", "Worker's and consumer's memory, 1,000 plain tasks waiting",
        Figure(tasks.waiting, "mib"), must=143, unit="MiB"),
    Row("tasks-memory-threads", "Memory for 1,000 sleeping tasks on threads",
        Figure(tasks.waiting, "mib"), CELERY_THREADS, aim=1, unit="MiB"),
    Row("tasks-memory-async", "The same with `async def` tasks",
        Figure(tasks.awaiting, "mib"), CELERY_THREADS, aim=1, unit="MiB"),
    Row("tasks-chain", "A chain of 1,000 tasks, each with the last one's result",
        Figure(tasks.chain), Figure(tasks.celery_chain, label="Celery's `chain`")),
    Row("tasks-fan-in", "5,000 tasks, and one that sums their results",
        Figure(tasks.fan_in), Figure(tasks.celery_chord, label="Celery's `chord`"), must=10),
    Row("run-xargs", "`drainq run -j 4 -- true`",
        Figure(commands.run), Figure(commands.xargs, label="xargs -P4"), must=1, aim=1.3),
    Row("run-parallel", "`drainq run -j 4 -- true`",
        Figure(commands.run), GNU_PARALLEL),
    Row("parallel", "`drainq parallel -j4 true`",
        Figure(commands.drainq_parallel), GNU_PARALLEL),
    Row("round-trip-p50", "Idle round trip, p50",
        Figure(latency.round_trip, "p50"), Figure(peers.redis_round_trip, "p50", "Redis Streams"),
        unit="ms", headline=True),
    Row("round-trip-p99", "Idle round trip, p99",
        Figure(latency.round_trip, "p99"), Figure(peers.redis_round_trip, "p99", "Redis Streams"),
        unit="ms"),
    Row("round-trip-slow-sync", "Idle round trip with 5 ms syncs, p50",
        Figure(latency.slow_sync_round_trip, "p50"), unit="ms"),
    Row("slots", "10 ms jobs on 4 consumers × 16 slots",
        Figure(slots.share, "share"), must=95, aim=99, unit="% busy"),
    Row("restart", "First dispatch after a restart, 1M waiting",
        Figure(backlog.restart, "first_dispatch"), must=2, aim=0.2, unit="s"),
    Row("memory-producer-1m", "Producer's peak memory, 1M waiting",
        Figure(backlog.restart, "producer_mib"), must=48, aim=20, unit="MiB"),
    Row("memory-producer-10m", "Producer's peak memory, 10M waiting",
        Figure(backlog.deep, "producer_mib"), must=64, aim=32, unit="MiB"),
    Row("memory-producer-keyed", "Producer's peak memory, 10M waiting with keys",
        Figure(options.keyed_beside_millions, "producer_mib",
               others=(application.beside_millions,)),
        must=80, aim=64, unit="MiB"),
    Row("memory-long-polls", "Producer's extra memory for 5,000 long polls",
        Figure(web.long_polls, "extra_mib"), must=100, aim=30, unit="MiB"),
    Row("memory-client", "Client's peak memory",
        Figure(throughput.plain, "client_mib"),
        Figure(throughput.plain_quarter, "client_mib", QUARTER), must=FLAT, unit="MiB"),
    Row("memory-client-large", "Client's peak memory, 1 MiB payloads",
        Figure(throughput.large, "client_mib"),
        Figure(throughput.large_quarter, "client_mib", QUARTER), must=FLAT, unit="MiB"),
    Row("memory-consumer", "Consumer's peak memory",
        Figure(throughput.plain, "consumer_mib"),
        Figure(throughput.plain_quarter, "consumer_mib", QUARTER), must=FLAT, unit="MiB"),
    Row("memory-consumer-large", "Consumer's peak memory, 1 MiB payloads",
        Figure(throughput.large, "consumer_mib"),
        Figure(throughput.large_quarter, "consumer_mib", QUARTER), must=FLAT, unit="MiB"),
    Row("idle", "An idle producer and two consumers",
        Figure(latency.idle, "cpu"), unit="% of a core"),
)
# fmt: on
