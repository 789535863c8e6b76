import asyncio
import json
import multiprocessing
import os
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextvars import ContextVar

import pytest
import zmq
from cluster import PATIENCE, PROJECT, Relay, eventually, fetch, free_port, postgres

import drainq
from drainq import _pipeline, _submit, _waits
from drainq import _wire as wire
from drainq._programs import program


def stored(client):
    return [job.payload for job in client.jobs()]


def test_many_threads_share_a_client(cluster, tasks):
    with ThreadPoolExecutor(100) as pool:
        results = pool.map(lambda n: tasks.add.submit(n, n).result(), range(300))
        # Those that wait must not keep others out.
        eventually(lambda: len(stored(cluster.client)) == 100)
        cluster.start_worker()
        assert list(results) == list(range(0, 600, 2))
    assert len(stored(cluster.client)) == 300


def test_coroutines_share_a_client(cluster, tasks):
    async def main():
        jobs = await asyncio.gather(*(tasks.double.asubmit(n) for n in range(300)))
        with pytest.raises(TimeoutError):
            await jobs[0].aresult(timeout=0.05)
        waits = [asyncio.create_task(job.aresult()) for job in jobs]
        raw = await cluster.client.asubmit("sample.add", '{"a":1}')
        waits.pop().cancel()
        cluster.start_worker()
        assert await asyncio.gather(*waits) == list(range(0, 598, 2))
        assert await raw.aresult() == b"2"

    async def in_another_loop():
        batch = await tasks.add.amap(range(100))
        assert [each async for each in batch.aresults()] == list(range(1, 101))

    asyncio.run(main())
    asyncio.run(in_another_loop())


def test_a_cancelled_coroutine_stops_trying(cluster):
    script = (
        "import asyncio, drainq\n"
        "try: asyncio.run(asyncio.wait_for(drainq.Client().asubmit('q', ''), 0.2))\n"
        "except asyncio.TimeoutError: pass"
    )
    cluster.run(sys.executable, "-c", script, env={"DRAINQ_CONNECT_TIMEOUT": "1h"})


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_in_the_midst_of_calls_has_connections_of_its_own(cluster, tasks):
    cluster.start_worker()
    assert asyncio.run(tasks.add.asubmit(1)).result() == 2
    done = threading.Event()

    def busy():
        while not done.is_set():
            assert tasks.add.submit(1).result() == 2

    def child(n):
        assert tasks.add.submit(n, n).result() == 2 * n
        assert asyncio.run(tasks.add.asubmit(n, 0)).result() == n

    with ThreadPoolExecutor() as pool:
        parents = [pool.submit(busy) for _ in range(2)]
        try:
            fork = multiprocessing.get_context("fork")
            children = [fork.Process(target=child, args=(n,), daemon=True) for n in range(8)]
            for each in children:
                each.start()
            for each in children:
                each.join(PATIENCE)
        finally:
            done.set()
        assert [each.result() for each in parents] == [None, None]
    assert [each.exitcode for each in children] == [0] * 8


def test_under_gunicorn_with_preload(cluster, tasks):
    cluster.start_worker()
    address = f"127.0.0.1:{free_port(1)}"
    options = ("--preload", "--workers", "2", "--threads", "2", "--bind", address)
    env = {"HOME": str(cluster.folder)}
    server = cluster.start(sys.executable, "-m", "gunicorn", "web", *options, env=env)
    server.until_logged("Booting worker", 2)

    def get(n):
        return int(fetch(f"http://{address}/?{n}").split()[1])

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(get, range(40))) == list(range(40))
    assert server.stop() == 0
    assert "Traceback" not in server.log()


@pytest.mark.parametrize("how", ["cut", "silence"])
def test_a_resend_makes_no_second_job(cluster, how):
    cluster.start_producer()
    relay = Relay(cluster.port)
    cluster.callback(relay.close)
    client = drainq.Client(relay.address)
    client.status()
    relay.losing = True
    with ThreadPoolExecutor() as pool:
        job = pool.submit(client.submit, "q", "once")
        assert relay.lost.wait(PATIENCE)
        if how == "cut":
            relay.cut()
        assert not job.result().duplicate
    assert [(each.id, each.payload) for each in client.jobs()] == [(job.result().id, b"once")]


def test_a_batch_and_its_results_cross_the_producers_crashes(cluster):
    cluster.start_producer()
    cluster.start_echo("q")
    expected = [b"%d" % n for n in range(20_000)]

    def payloads():
        for payload in expected:
            if payload == b"10000":
                cluster.restart_producer()
            yield payload

    results = cluster.client.submit_batch("q", payloads()).results()
    first = next(results)
    cluster.restart_producer()
    assert [first, *results] == expected


def test_a_client_follows_a_failover(cluster):
    with postgres() as url:
        standby_address = f"127.0.0.1:{free_port()}"
        active = cluster.start_producer("--store", url)
        cluster.client.submit("q", "before")
        standby = cluster.start_producer("--store", url, address=standby_address)
        both = f"{standby_address},{cluster.address}"
        client = drainq.Client(both)
        assert client.status().store == "ok"
        job = client.submit("q", "during")
        with ThreadPoolExecutor() as pool:
            result = pool.submit(job.result)
            active.stop(signal.SIGKILL)
            client.submit("q", "after")
            cluster.start_echo("q", "--connect", both)
            assert result.result() == b"during"
        assert stored(client) == [b"before", b"during", b"after"]
        standby.stop()


def test_an_absent_producer_is_named(cluster):
    client = drainq.Client(cluster.address, connect_timeout="200ms")
    with pytest.raises(drainq.Unavailable, match=f"{cluster.address} .cannot connect"):
        client.submit("q", "")
    with pytest.raises(TimeoutError, match=cluster.address):
        cluster.client.job(1).result(timeout=0)
    cluster.start_producer()
    assert not stored(drainq.Client(f"localhost:{cluster.port}"))
    for address in ("tcp://127.0.0.1:1", "127.0.0.1", "::1:5", "127.0.0.1:0", "127.0.0.1:1,"):
        with pytest.raises(drainq.UsageError, match="not a usable address"):
            drainq.Client(address)


def test_curve(cluster, monkeypatch):
    import sample

    monkeypatch.chdir(cluster.folder)
    cluster.drainq("keygen", "keys")
    cluster.drainq("keygen", "other")
    cluster.start_producer("--credentials", "keys/producer.key")
    keys = {"DRAINQ_CREDENTIALS": "keys/consumer.key"}
    cluster.start_worker("--client-credentials", "keys/client.key", env=keys)
    sample.app.client = drainq.Client(cluster.address, "keys/client.key")
    assert sample.nested.submit(2).result() == 4

    def status(text):
        (cluster.folder / "file.key").write_bytes(text)
        return drainq.Client(cluster.address, "file.key", connect_timeout="1s").status()

    ours, theirs, producer, consumer = (
        (cluster.folder / f"{name}.key").read_bytes()
        for name in ("keys/client", "other/client", "keys/producer", "keys/consumer")
    )
    assert status(producer).queues
    assert status(b"\xef\xbb\xbf" + ours.replace(b"\n", b" \r\n")).queues
    for text, error, complaint in (
        (theirs, drainq.Unavailable, "other credentials"),
        (theirs + ours[ours.index(b"producer_key") :], drainq.Rejected, "does not admit"),
        (consumer, drainq.UsageError, "a consumer's key"),
        (ours.decode().encode("utf-16"), drainq.UsageError, "UTF-16"),
        (ours[:-10], drainq.UsageError, "producer_key"),
    ):
        with pytest.raises(error, match=complaint):
            status(text)
    with pytest.raises(drainq.Unavailable, match="needs a key"):
        drainq.Client(cluster.address, connect_timeout="1s").status()


def test_a_client_goes_on_when_the_keys_are_replaced(cluster):
    def reload(*change):
        cluster.drainq("keygen", "keys", *change)
        cluster.producer.send_signal(signal.SIGHUP)

    keys, file = cluster.folder / "keys", cluster.folder / "held.key"
    cluster.drainq("keygen", "keys")
    cluster.drainq("keygen", "keys", "--add", "shop", "--role", "submitter", "--queues", "shop.*")
    cluster.start_producer("--credentials", "keys/producer.key")
    shutil.copy(keys / "shop.key", file)
    client = drainq.Client(cluster.address, file)
    with pytest.raises(drainq.UsageError, match="shop"):
        client.submit("mail", "")

    def is_admitted(key):
        try:
            return drainq.Client(cluster.address, key, connect_timeout="1s").submit("shop.x", "")
        except (drainq.Rejected, drainq.Unavailable):
            return False

    for name in ("shop", "producer"):
        old = shutil.copy(file, cluster.folder / "old.key")
        reload("--replace", name)
        eventually(lambda: is_admitted(keys / "shop.key"))
        shutil.copy(keys / "shop.key", file)
        reload("--revoke", f"{name}.old")
        eventually(lambda old=old: not is_admitted(old))
        assert client.submit("shop.add", name).state() == "waiting"


def test_jobs_and_queues_are_controlled(cluster, tasks):
    client = cluster.client
    batch = client.submit_batch("q", ["a", "b" * 1000, "c"], tenant="t")
    assert [len(job.payload) for job in client.jobs(queue="q", whole_payloads=True)] == [1, 1000, 1]
    assert client.cancel(queue="q", since="1h", dry_run=True) == 3
    assert client.cancel(queue="q", until="1h") == 0
    assert batch.cancel() == 3
    assert client.job(1).retry()
    assert [job.id for job in client.jobs(state=["waiting", "running"])] == [1]
    for bad in ({}, {"batch": None}, {"job": 1, "queue": "q"}, {"queue": "q", "state": []}):
        with pytest.raises(drainq.UsageError):
            client.cancel(**bad)
    with pytest.raises(drainq.NotFound):
        client.job(99).result()
    with pytest.raises(drainq.UsageError, match="16 MiB"):
        client.submit("q", bytes((16 << 20) + 1))

    with pytest.raises(drainq.UsageError, match="'done' is none of waiting, running"):
        list(client.jobs(state="done"))
    with pytest.raises(drainq.UsageError, match="not a rate"):
        client.limit("q", rate="often")
    for with_bad_duration in (
        lambda: drainq.Client(connect_timeout="soon"),
        lambda: client.failures(since="soon"),
        lambda: client.job(1).result(timeout="soon"),
    ):
        with pytest.raises(drainq.UsageError, match="'soon' is not a duration"):
            with_bad_duration()
    for with_bad_number in (
        lambda: client.limit("q", concurrency=-1),
        lambda: client.failures(limit=-1),
        lambda: client.show(-1),
        lambda: list(client.logs(-1)),
    ):
        with pytest.raises(drainq.UsageError, match="-1"):
            with_bad_number()

    assert client.pause("q").paused and not client.resume("q").paused
    limited = client.limit("q", concurrency=2, rate="30/min")
    assert (limited.concurrency, limited.rate) == (2, 0.5)
    assert client.limit("q", each_tenant=True, concurrency=3).tenant_concurrency == 3
    assert client.limit("q", rate=0).rate == 0
    client.pause("q", tenant="t")
    assert client.status("q").queues[0].tenants[0].paused
    assert client.set_breaker("q", True).breaker

    cluster.start_echo("r", "--release", "v1")
    assert client.submit("r", bytes(range(256)) * 60_000).result() == bytes(range(256)) * 60_000
    assert client.wait_for_release("v1")
    client.reject_release("v1")
    assert not client.wait_for_release("v1")
    assert client.accept_release("v1").verdict == "proven"
    with pytest.raises(TimeoutError):
        client.wait_for_release("v2", timeout=0.05)

    client.backup(cluster.folder / "copy.db")
    with pytest.raises(drainq.Error, match="exists"):
        client.backup(cluster.folder / "copy.db")


def test_failures_logs_drains_and_deletions(cluster, tasks):
    client = cluster.client
    cluster.start_worker("--name", "w")
    batch = tasks.fail.map(["no user 1", "no user 22", "disk full"])
    list(batch.results(return_exceptions=True))
    common, rare = client.failures("sample.fail", since="1h").groups
    assert (common.count, rare.error) == (2, "ValueError: disk full")
    assert client.retry(cause=common.cause, dry_run=True) == 2
    assert [job.id for job in client.jobs(error="disk", consumer="w")] == [rare.example]
    assert "Traceback" in "".join(client.logs(rare.example))

    held = tasks.held.submit(7)
    log = client.logs(held.id, follow=True)
    assert "held 7" in next(piece for piece in log if piece)
    with pytest.raises(TimeoutError):
        client.drain(consumer="w", wait=True, timeout=0.05)
    cluster.open_gate()
    assert "".join(log) == ""
    assert client.drain(consumer="w", wait=True).consumers[0].drained
    assert not client.drain(consumer="w", undo=True).consumers[0].drained

    assert client.delete(batch=batch.name, dry_run=True).failed == 3
    assert client.delete(queue="sample.fail").failed == 3
    assert [job.id for job in client.jobs()] == [held.id]


def test_answers_are_plain_values_that_can_be_given_back(cluster, tasks):
    client = cluster.client
    job = client.submit("q", b"\xff", tenant="é", headers={"a": "b"}, attempts=2).show()
    assert (job.state, job.blocked_by, job.payload) == ("waiting", "no_consumer", b"\xff")
    assert (job.options.attempts, job.options.priority, job.outcome.end) == (2, None, None)
    assert [each.id for each in client.jobs(state=job.state, tenant=job.options.tenant)] == [1]
    assert job.to_dict()["options"]["headers"] == {"a": "b"}
    assert pickle.loads(pickle.dumps(job)) == job != client.submit("q", "").show()
    assert repr(client.batch_status(job.batch).counts) == "Counts(waiting=1)"
    with pytest.raises(AttributeError):
        job.state = "failed"

    cluster.start_echo("q", "--release", "v1")
    client.job(1).result()
    (consumer,) = client.status().consumers
    (created,) = client.set_schedules([drainq.schedule("s", "r", every="1h", missed="skip")])
    assert (created.change, created.spec.missed, created.spec.cron) == ("created", "skip", None)
    assert client.set_schedules([created.spec])[0].change == "unchanged"
    for answer in (
        client.status("q"),
        client.pause("q"),
        client.failures(),
        client.releases(consumer.release),
        client.drain(consumer=consumer.name),
        client.delete(queue="q", dry_run=True),
    ):
        assert json.loads(json.dumps(answer.to_dict())) == answer.to_dict()


def test_schedules_are_managed(cluster, tasks):
    client = cluster.client
    specs = [drainq.schedule(f"s{n:04}", "q", "p", cron="0 0 29 2 *") for n in range(1500)]
    assert len(client.set_schedules(specs)) == 1500
    assert [each.spec.name for each in client.schedules()] == [spec.name for spec in specs]
    assert client.pause_schedule("s0000").paused and not client.resume_schedule("s0000").paused
    assert client.run_schedule("s0001").show().payload == b"p"
    client.set_schedules(specs[:2], prune=True)
    client.remove_schedule("s0000")
    assert [each.spec.name for each in client.schedules("q")] == ["s0001"]
    with pytest.raises(drainq.UsageError):
        client.set_schedules([drainq.schedule("never", "q", cron="0 0 30 2 *")])


def test_each_owner_prunes_only_its_own_schedules(cluster, tasks):
    def names(**filter):
        return "".join(each.spec.name for each in cluster.client.schedules(**filter))

    a, b, c, d = (drainq.schedule(name, "q", every="1h", headers={"n": name}) for name in "abcd")
    cluster.client.set_schedules([a, b], owner="shop", prune=True)
    cluster.client.set_schedules([c], owner="mail", prune=True)
    cluster.client.set_schedules([d], prune=True)
    assert (names(), names(owner="shop"), names(owner=""), a.owner) == ("abcd", "ab", "d", "")
    cluster.client.set_schedules([a], owner="shop", prune=True)
    assert names() == "acd"
    cluster.client.set_schedules([], prune=True)
    assert names() == "ac"
    assert cluster.client.run_schedule("a").show().options.headers == {"n": "a"}


def test_headers_merge_by_name(cluster, tasks):
    app = drainq.App(cluster.address, defaults={"headers": {"a": "app", "b": "app", "c": "app"}})
    task = app.task(queue="q", headers={"b": "task", "c": "task"})(lambda: None)

    def sent(task):
        return task.submit().show().options.headers

    assert sent(task.options(headers={"c": "é"})) == {"a": "app", "b": "task", "c": "é"}
    assert sent(task) == {"a": "app", "b": "task", "c": "task"}
    assert sent(task.options(headers=None).options(headers={"n": "x" * 8191})) == {"n": "x" * 8191}
    for bad in ({"n": 1}, {"": "x"}, {"n": "\0"}, {"n": "\udc80"}, ["n=1"], {"n": "x" * 8191}):
        with pytest.raises(drainq.UsageError, match="headers"):
            task.options(headers=bad)


def test_a_job_is_found_by_its_key(cluster, tasks):
    client, named = cluster.client, {"queue": "sample.add", "key": "é"}
    tasks.double.options(idempotency_key="é").submit(1)
    tasks.add.submit(1)
    id = tasks.add.options(idempotency_key="é").submit(2).id
    assert tasks.add.job(key="é").id == client.job(**named).id == client.show(**named).id == id
    assert client.cancel(**named) == 1
    assert [job.id for job in client.jobs(state="cancelled")] == [id]
    assert not list(client.jobs(**named, state="waiting"))
    with pytest.raises(drainq.NotFound):
        tasks.total.job(key="é")
    for bad in ({"key": "é"}, {"queue": "sample.add", "key": None}, {"job": 1, "key": "é"}):
        with pytest.raises(drainq.UsageError):
            client.cancel(**bad)
    for bad in ({}, {"id": id, "key": "é"}, {"key": ""}):
        with pytest.raises(drainq.UsageError, match="either"):
            tasks.add.job(**bad)


def test_every_way_to_submit_passes_the_send_hooks(cluster, tasks, sends):
    caller = ContextVar("caller")

    async def asynchronous():
        caller.set("coroutine")
        await tasks.add.asubmit(1)
        await cluster.client.asubmit("q", "")
        await tasks.add.amap([1], batch="c")

    tasks.add.submit(1)
    cluster.client.submit("q", "")
    tasks.add.map([1], batch="a")
    cluster.client.submit_batch("q", [""], batch="b")
    asyncio.run(asynchronous())
    assert [send.job or send.batch for send in sends] == [1, 2, "a", "b", 5, 6, "c"]
    assert [send.context.get(caller) for send in sends] == [None] * 4 + ["coroutine"] * 3
    for id in range(1, 8):
        assert cluster.client.show(id).options.headers == {"n": str(id)}
    tasks.add.map([1], batch="a")
    assert len(stored(cluster.client)) == 7


def test_a_handle_for_another_tasks_job_finds_nothing(cluster, tasks):
    waiting, batch = tasks.double.submit(1), tasks.double.map([1])
    job, other = tasks.add.job(waiting.id), tasks.add.batch(batch.name)
    uses = [job.result, job.state, job.show, job.cancel, job.retry]
    uses += [other.status, other.cancel, other.retry, lambda: next(other.results())]
    with ThreadPoolExecutor(10) as pool:
        for use in [pool.submit(use) for use in (*uses, lambda: asyncio.run(job.aresult()))]:
            with pytest.raises(drainq.NotFound, match="sample.add has no .* of sample.double"):
                use.result()
    assert len(list(cluster.client.jobs(state="waiting"))) == 2


def test_a_wait_for_a_queue_that_nobody_serves_says_so_once(cluster, tasks, caplog, monkeypatch):
    monkeypatch.setattr(_waits, "_GRACE", 0)
    cluster.start_echo("pkg.sample.add,sample.odd")
    cluster.client.submit("sample.odd", "").result()
    caplog.clear()
    job, batch = tasks.add.submit(1), tasks.add.map([1])
    for wait in (job.result, lambda timeout: next(batch.results(timeout))):
        with pytest.raises(TimeoutError, match="no worker serves .* serve pkg.sample.add"):
            wait(timeout=0.5)
    assert caplog.messages == [
        "waiting for the queue sample.add, which no worker serves (one does serve pkg.sample.add)"
    ]


def test_a_timeout_says_why_the_job_waits_and_gives_its_last_error(cluster, tasks):
    cluster.start(program("drainq-consumer"), "q", "--", "sh", "-c", "echo no disk >&2; exit 1")
    job = cluster.client.submit("q", "", backoff="1h")
    eventually(lambda: job.show().last_run.error)
    for wait in (job.result, lambda timeout: asyncio.run(job.aresult(timeout))):
        with pytest.raises(TimeoutError, match="job 1 of q .* a backoff .* last error: .*no disk"):
            wait(timeout=0)
    cluster.client.pause("q")
    with pytest.raises(TimeoutError, match="paused"):
        next(cluster.client.submit_batch("q", [""]).results(0))


def test_map_stores_what_it_has_while_its_input_blocks(cluster, tasks, monkeypatch):
    monkeypatch.setattr(_submit, "_FILL_SECONDS", 0.01)
    reader = threading.current_thread()

    def calls():
        for n in range(3):
            assert threading.current_thread() is reader
            yield n
            eventually(lambda n=n: len(stored(cluster.client)) == n + 1)
        raise OSError

    with pytest.raises(OSError) as raised:
        tasks.add.map(calls(), batch="slow")
    assert "its first 3 jobs" in raised.value.__notes__[0]
    status = tasks.add.map(range(5), batch="slow").status()
    assert (status.counts.waiting, status.sealed) == (5, True)


def test_map_leaves_no_thread_behind(cluster, tasks):
    def interrupted():
        yield 1
        raise KeyboardInterrupt

    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        tasks.add.map(interrupted())
    assert set(threading.enumerate()) <= before


def test_map_raises_a_refusal_that_came_while_its_input_blocked(cluster, tasks, monkeypatch):
    monkeypatch.setattr(_submit, "_FILL_SECONDS", 0.01)

    def endless():
        while True:
            yield 1
            time.sleep(0.05)

    with pytest.raises(drainq.UsageError, match="99"):
        tasks.add.options(after=99).map(endless())


def test_failures_waits_for_a_producer_that_is_slow_to_group_them(cluster, monkeypatch):
    monkeypatch.setattr(_pipeline, "_SILENCE", 0.2)
    monkeypatch.setattr(_pipeline, "_QUIET", 0.1)
    client = drainq.Client(cluster.address, connect_timeout="300ms")
    with ThreadPoolExecutor() as pool, zmq.Context() as context:
        with context.socket(zmq.ROUTER) as producer:
            producer.rcvtimeo = PATIENCE * 1000
            producer.bind(f"tcp://{cluster.address}")
            report = pool.submit(client.failures)
            peer, request = producer.recv_multipart()
            time.sleep(0.7)
            reply = wire.Reply(id=wire.Request.FromString(request).id)
            reply.failures.others = 7
            producer.send_multipart([peer, reply.SerializeToString()])
            assert report.result().others == 7


def test_a_task_can_be_passed_to_a_process_pool(cluster, tasks, monkeypatch):
    monkeypatch.setenv("DRAINQ_CONNECT", cluster.address)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert list(pool.map(tasks.add, [1, 2])) == [2, 3]
        job = pool.submit(tasks.add.submit, 1, 2).result()
        batch = pool.submit(tasks.add.options(priority=3).map, [1, 2]).result()
    assert job.show().payload == b'{"a":1,"b":2}'
    assert batch.status().counts.waiting == 2 and cluster.client.show(3).options.priority == 3

    local = drainq.App().task(queue="local")(lambda: 5)
    with pytest.raises(pickle.PicklingError, match="local: define it at the top of a module"):
        pickle.dumps(local)
    monkeypatch.setattr(tasks, "another_name", local, raising=False)
    assert pickle.loads(pickle.dumps(local))() == 5


@pytest.mark.parametrize("module", ["client_pb2", "job_pb2"])
def test_a_program_that_would_compare_answers_with_protobufs_constants_does_not_start(module):
    with pytest.raises(ImportError):
        exec(f"from drainq import {module}")


def test_the_protocols_example_runs_where_the_package_is_installed(cluster):
    cluster.start_producer()
    cluster.start_echo("q")
    (cluster.folder / "proto").symlink_to(PROJECT / "proto")
    recipe = (PROJECT / "docs/protocol.md").read_text().split("```sh\n")[1].split("```")[0]
    cluster.run("sh", "-ec", recipe)
    example = [sys.executable, PROJECT / "examples/python_client.py", cluster.address]
    assert cluster.run(*example, "q", "a", "b", env={"PYTHONPATH": "."}) == "ab"


def test_the_package_has_the_programs_version():
    from importlib.metadata import version

    printed = subprocess.run([program("drainq"), "--version"], capture_output=True, check=True)
    assert version("drainq") in os.fsdecode(printed.stdout).split()
