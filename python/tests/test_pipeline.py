"""The link that callers share. Where the order of events matters, the test plays the producer."""

import asyncio
import gc
import itertools
import os
import signal
import socket
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import zmq
from cluster import PATIENCE, eventually, free_port

import drainq
from drainq import _dialer, _pipeline, _submit, _waits, _watches
from drainq import _wire as wire
from drainq.testing import inline


class Producer:
    def __init__(self, router, address):
        self._router = router
        self.address = address
        self._peers = {}

    def take(self, is_mute=False):
        """The next request that is not just a sign of life."""
        while True:
            peer, message = self._router.recv_multipart()
            request = wire.Request.FromString(message)
            self._peers[request.id] = peer
            if request.show.id or not request.HasField("show"):
                return request
            if not is_mute:
                self.refuse(request, "NOT_FOUND")

    def take_if_any(self):
        if not self._router.poll(5):
            return None
        peer, message = self._router.recv_multipart()
        request = wire.Request.FromString(message)
        self._peers[request.id] = peer
        return request

    def peers(self):
        return set(self._peers.values())

    def reply(self, request, **body):
        reply = wire.Reply(id=request.id, **body)
        self._router.send_multipart([self._peers[request.id], reply.SerializeToString()])

    def refuse(self, request, reason):
        self.reply(request, refusal={"reason": reason})

    def store(self, request, consumed=1):
        self.reply(request, submitted={"id": 1, "consumed": consumed})

    def end(self, request, output=b""):
        job = {"id": request.show.id, "state": "STATE_SUCCEEDED", "outcome": {"output": output}}
        self.reply(request, job=job)


@pytest.fixture
def producer():
    with zmq.Context() as context, context.socket(zmq.ROUTER) as router:
        router.rcvtimeo, router.linger = PATIENCE * 1000, 0
        address = f"127.0.0.1:{free_port(1)}"
        router.bind(f"tcp://{address}")
        yield Producer(router, address)


@pytest.fixture
def pool():
    pool = ThreadPoolExecutor(8)
    yield pool
    pool.shutdown(wait=False)


def payload_of(request):
    return request.submit.parts[0].payloads[0]


def submit_blocking(client, payload=""):
    return client.submit("q", payload)


def submit_awaiting(client, payload=""):
    return asyncio.run(client.asubmit("q", payload))


both_ways = pytest.mark.parametrize("submit", [submit_blocking, submit_awaiting])


def test_threads_share_one_link_and_each_gets_its_own_answer(producer, pool):
    client = drainq.Client(producer.address)
    results = [pool.submit(client.job(id).result) for id in range(1, 9)]
    for request in reversed([producer.take() for _ in results]):
        producer.end(request, b"%d" % request.show.id)
    assert [int(each.result()) for each in results] == list(range(1, 9))
    assert len(producer.peers()) == 1


def test_a_cancelled_submit_that_was_not_sent_never_is(producer, monkeypatch):
    monkeypatch.setattr(_pipeline, "_REQUESTS", 1)
    client = drainq.Client(producer.address)

    async def main():
        calls = [asyncio.create_task(client.asubmit("q", name)) for name in "abc"]
        first = await asyncio.to_thread(producer.take)
        calls[0].cancel(), calls[1].cancel()
        producer.store(first)
        producer.store(second := await asyncio.to_thread(producer.take))
        await calls[2]
        assert (payload_of(first), payload_of(second)) == (b"a", b"c")

    asyncio.run(main())


@pytest.mark.parametrize("fate", ["BUSY", "STORE_FAILED", "STANDBY", "lost", "too large"])
def test_a_request_that_is_not_answered_is_sent_again(producer, pool, monkeypatch, fate):
    monkeypatch.setattr(_pipeline, "_QUIET", 0.1)
    monkeypatch.setattr(_pipeline, "_OVERTAKEN", 0.05)
    job = pool.submit(drainq.Client(producer.address).submit, "q", "")
    request = producer.take()
    if fate == "too large":
        producer.reply(request, coming_bytes=1 << 20)
    elif fate != "lost":
        producer.refuse(request, fate)
    assert producer.take() == request
    producer.store(request)
    assert job.result().id == 1


def test_map_has_several_messages_in_flight_and_mends_their_order(producer, pool, monkeypatch):
    monkeypatch.setattr(_submit, "_FILL_JOBS", 1)
    batch = pool.submit(drainq.Client(producer.address).submit_batch, "q", ["a", "b", "c"])
    producer.store(producer.take())
    second, third, last = (producer.take() for _ in range(3))
    producer.refuse(second, "BUSY")
    producer.store(third), producer.store(last)
    for expected, consumed in ((second, 2), (third, 3), (last, 3)):
        assert (again := producer.take()).submit == expected.submit
        producer.store(again, consumed)
    assert batch.result().name == last.submit.batch


@both_ways
@pytest.mark.parametrize("trouble", ["mute", "stopped", "lookup", "window"])
def test_connect_timeout_bounds_a_submit(cluster, monkeypatch, submit, trouble):
    """Nothing else would end these within the test's patience."""
    monkeypatch.setattr(_pipeline, "_SILENCE", 3600)
    monkeypatch.setattr(_pipeline, "_QUIET", 3600)
    monkeypatch.setattr(_dialer, "_HANDSHAKE", 3600)
    host = "localhost" if trouble == "lookup" else "127.0.0.1"
    client = drainq.Client(f"{host}:{cluster.port}", connect_timeout=0.1)
    if trouble == "mute":
        cluster.enter_context(socket.create_server(("127.0.0.1", cluster.port)))
    elif trouble == "lookup":
        cluster.callback((over := threading.Event()).set)
        monkeypatch.setattr(_dialer, "look_up", lambda _: over.wait() and [])
    elif trouble == "window":
        cluster.start_producer()
        monkeypatch.setattr(_pipeline, "_REQUESTS", 0)
    else:
        cluster.start_producer()
        eventually(lambda: succeeds(client.status))
        cluster.producer.send_signal(signal.SIGSTOP)
        os.waitpid(cluster.producer.pid, os.WUNTRACED)
    with pytest.raises(drainq.Unavailable, match=r"after 0\.1s"):
        submit(client, bytes(1 << 20))


def test_a_large_submit_that_is_given_up_keeps_no_other_call_waiting(cluster, monkeypatch):
    monkeypatch.setattr(_pipeline, "_SLOWEST_BYTES_PER_SECOND", 100)
    cluster.start_producer()
    client = drainq.Client(f"127.0.0.1:{cluster.port}", connect_timeout=0.1)

    async def main():
        while isinstance(*await asyncio.gather(client.astatus(), return_exceptions=True), Exception):
            pass
        cluster.producer.send_signal(signal.SIGSTOP)
        os.waitpid(cluster.producer.pid, os.WUNTRACED)
        calls = client.asubmit("q", bytes(1 << 20)), client.astatus()
        return await asyncio.gather(*calls, return_exceptions=True)

    errors = asyncio.run(asyncio.wait_for(main(), PATIENCE))
    assert [type(each) for each in errors] == [drainq.Unavailable] * 2


@pytest.mark.parametrize("timeout", [0, 0.2])
def test_a_wait_ends_with_its_timeout_only_while_no_producer_is_there(cluster, monkeypatch, timeout):
    monkeypatch.setattr(_pipeline, "_QUIET", 3600)
    client = drainq.Client(f"127.0.0.1:{cluster.port}", connect_timeout=3600)
    with pytest.raises(TimeoutError, match="cannot connect"):
        client.job(1).result(timeout=timeout)
    cluster.start_producer()
    eventually(lambda: succeeds(drainq.Client(f"127.0.0.1:{cluster.port}").status))
    with pytest.raises(drainq.NotFound):
        client.job(1).result(timeout=timeout)


def test_a_wait_of_no_time_gets_its_answer_behind_many_others(producer, pool, monkeypatch):
    """By the client's clock, each answer takes a tenth of a second."""
    monkeypatch.setattr(_pipeline, "_REQUESTS", 1)
    answers = 0

    def read(clock):
        clock.now, clock.real = answers / 10, time.monotonic() + answers / 10
        return clock.now

    monkeypatch.setattr(_pipeline.Clock, "read", read)
    client = drainq.Client(producer.address)

    async def main():
        return await asyncio.gather(*(client.job(id).aresult(timeout=0) for id in range(1, 31)))

    results = pool.submit(asyncio.run, main())
    while not results.done():
        if request := producer.take_if_any():
            answers += 1
            producer.end(request, b"done")
    assert results.result() == [b"done"] * 30


def test_an_id_that_is_text_is_refused_by_name():
    with pytest.raises(drainq.UsageError, match="id is an int, not the text '17'"):
        drainq.Client().job("17")


def succeeds(call):
    try:
        return call()
    except drainq.Unavailable:
        return None


@both_ways
def test_a_mute_address_keeps_no_other_waiting(cluster, monkeypatch, submit):
    monkeypatch.setattr(_dialer, "_HANDSHAKE", 3600)
    cluster.start_producer()
    with socket.create_server(("127.0.0.1", 0)) as mute:
        assert submit(drainq.Client(f"127.0.0.1:{mute.getsockname()[1]},{cluster.address}")).id == 1


def test_a_blocked_loop_is_not_taken_for_a_silent_producer(producer, monkeypatch):
    class Time:
        blocked = 0

        def monotonic(self, real=_pipeline.time.monotonic):
            return real() + self.blocked

    monkeypatch.setattr(_pipeline, "time", time := Time())

    async def main():
        client = drainq.Client(producer.address)
        first = asyncio.create_task(client.asubmit("q", "a"))
        request = await asyncio.to_thread(producer.take)
        time.blocked = 3600
        second = asyncio.create_task(client.asubmit("q", "b"))
        producer.store(await asyncio.to_thread(producer.take))
        producer.store(request)
        await asyncio.gather(first, second)

    asyncio.run(main())
    assert len(producer.peers()) == 1


def test_callers_that_wait_for_one_job_share_a_request(producer):
    async def main():
        client = drainq.Client(producer.address)
        waits = asyncio.gather(*(client.job(id).aresult() for id in [1] * 100 + [2]))
        for _ in range(2):
            producer.end(request := await asyncio.to_thread(producer.take))
        assert request.show.id == 2 and request.show.hold_ms
        await waits

    asyncio.run(main())


def test_an_answer_from_before_a_wait_began_does_not_end_it(producer):
    async def main():
        job = drainq.Client(producer.address).job(1)
        early = asyncio.create_task(job.aresult())
        request = await asyncio.to_thread(producer.take)
        late = asyncio.create_task(job.aresult())
        await asyncio.sleep(0)
        producer.end(request, b"first")
        producer.end(await asyncio.to_thread(producer.take), b"retried")
        assert (await early, await late) == (b"first", b"retried")

    asyncio.run(main())


def test_more_jobs_are_waited_for_than_requests_may_be_held(cluster, monkeypatch):
    for name, value in (("_ALONE", 5), ("_SPLIT", 15), ("_SMALLEST_GROUP", 50)):
        monkeypatch.setattr(_watches, name, value)
    monkeypatch.setattr(_watches, "_SPLIT_LARGE", 20)
    monkeypatch.setattr(_watches, "_GROUPS", 12)
    monkeypatch.setattr(_pipeline, "_HOLDS", 100)
    cluster.start_producer()
    client, payloads = cluster.client, [b"%d" % n for n in range(500)]
    client.submit_batch("q", payloads)
    client.submit_batch("stuck", [""] * 200)

    async def main():
        stuck = [asyncio.create_task(client.job(id).aresult()) for id in range(501, 701)]
        waits = asyncio.gather(*(client.job(id).aresult() for id in range(1, 501)))
        with pytest.raises(drainq.NotFound):
            await client.job(9999).aresult()
        cluster.start_echo("q")
        assert await waits == payloads
        assert not any(each.done() for each in stuck)

    asyncio.run(main())


def test_no_job_of_a_group_is_passed_over_for_ever(producer, monkeypatch):
    for name, value in (("_ALONE", 0), ("_SPLIT", 0), ("_SPLIT_LARGE", 0), ("_SMALLEST_GROUP", 4)):
        monkeypatch.setattr(_watches, name, value)

    async def main():
        client = drainq.Client(producer.address)
        waits = [asyncio.create_task(client.job(id).aresult()) for id in (1, 2, 3, 4)]
        request = await asyncio.to_thread(producer.take)
        producer.reply(request, job={"id": 2, "state": "STATE_SUCCEEDED"})
        await waits[1]
        show = (await asyncio.to_thread(producer.take)).show
        assert [show.id, *show.or_ids] == [3, 4, 1]

    asyncio.run(main())


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore:coroutine .* was never awaited")
def test_a_stop_at_any_line_harms_neither_other_callers_nor_later_ones(cluster, pool):
    cluster.start_producer()
    client, package = cluster.client, os.path.dirname(drainq.__file__)
    bystander = client.submit("held", "kept")
    seen, last = set(), None

    def stop_at_a_new_line(frame, event, _):
        nonlocal last
        place = frame.f_code.co_filename, frame.f_lineno
        if not place[0].startswith(package) or frame.f_code.co_name == "_close":
            return None
        if event == "line" and place not in seen:
            seen.add(last := place)
            raise drainq.Stopped
        return stop_at_a_new_line

    # Alone, this thread works the link. Then it mostly follows the one that waits.
    for waits in (False, True):
        result = pool.submit(bystander.result) if waits else None
        seen.clear()
        for n in itertools.count():
            last, before = None, sys.gettrace()
            try:
                sys.settrace(stop_at_a_new_line)
                client.submit("q", "stopped")
            except drainq.Stopped:
                pass
            finally:
                sys.settrace(before)
            assert client.job(bystander.id).state() == "waiting", last
            if not last:
                assert n > 20
                break
    cluster.start_echo("held")
    assert result.result() == b"kept"


def submit_through_a_signal(producer, pool, client, handler, is_sent_again):
    """`handler` interrupts the submit, and makes one of its own."""

    def serve():
        outer = producer.take()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        producer.store(producer.take())
        if is_sent_again:
            assert producer.take() == outer
        producer.store(outer)

    before = signal.signal(signal.SIGUSR1, lambda *_: handler())
    try:
        served = pool.submit(serve)
        assert client.submit("q", "outer").id == 1
        served.result()
    finally:
        signal.signal(signal.SIGUSR1, before)


def test_a_signals_handler_may_use_the_client_that_it_interrupts(producer, pool):
    client = drainq.Client(producer.address)
    submit_through_a_signal(producer, pool, client, lambda: client.submit("q", "inner"), False)


def test_other_callers_go_on_while_a_signals_handler_keeps_the_leader(producer, pool, monkeypatch):
    client = drainq.Client(producer.address)
    monkeypatch.setattr(client._blocking._driver(), "_stall", 0.1)

    def handler():
        pool.submit(client.submit, "q", "").result()

    submit_through_a_signal(producer, pool, client, handler, True)


def test_loops_and_clients_that_are_gone_leave_no_descriptors(cluster):
    cluster.start_producer()
    script = """
import asyncio, gc, os, drainq
from cluster import eventually

client = drainq.Client()
async def with_clients_of_its_own():
    for _ in range(20):
        await drainq.Client().astatus(), drainq.Client().status()

def few_are_open():
    return len(os.listdir("/proc/self/fd")) < 30

gc.disable()
for _ in range(20):
    asyncio.run(client.astatus())
eventually(few_are_open)
(loop := asyncio.new_event_loop()).run_until_complete(with_clients_of_its_own())
eventually(few_are_open)
for _ in range(20):
    asyncio.new_event_loop().run_until_complete(client.astatus())
gc.collect()
eventually(few_are_open)
"""
    cluster.run(sys.executable, "-c", script, env={"PYTHONPATH": os.path.dirname(__file__)})


def test_asyncio_needs_no_thread_unless_the_loop_cannot_watch_descriptors(cluster):
    class Proactor(asyncio.SelectorEventLoop):
        def add_reader(self, *_):
            raise NotImplementedError

    async def main():
        before = set(threading.enumerate())
        jobs = await asyncio.gather(*(cluster.client.asubmit("q", "x") for _ in range(50)))
        assert await asyncio.gather(*(job.aresult() for job in jobs)) == [b"x"] * 50
        return set(threading.enumerate()) - before

    cluster.start_producer()
    cluster.start_echo("q")
    assert not asyncio.run(main())
    loop = Proactor()
    cluster.callback(loop.close)
    assert loop.run_until_complete(main())


@pytest.mark.parametrize("patches_threads", [True, False])
def test_greenlets_share_a_client(cluster, patches_threads):
    cluster.start_producer()
    cluster.start_echo("q")
    script = f"""
from gevent import monkey; monkey.patch_all(thread={patches_threads})
import drainq, gevent, sys

client = drainq.Client(sys.argv[1])
stuck = gevent.spawn(client.submit("stuck", "").result)
calls = [gevent.spawn(lambda n=n: client.submit("q", str(n)).result()) for n in range(100)]
calls[0].join()
stuck.kill()
assert [int(each.get()) for each in calls] == list(range(100))
"""
    assert not cluster.run(sys.executable, "-c", script, f"localhost:{cluster.port}")


async def use_handles(tasks):
    client = tasks.app.client
    stuck = await client.asubmit("q", "", idempotency_key="k")
    assert (await client.ajob(queue="q", key="k")).id == (await stuck.ashow()).id == stuck.id
    assert await stuck.acancel() and await stuck.astate() == "cancelled"
    assert await stuck.aretry() and await client.acancel(queue="q", key="k") == 1
    assert await client.aretry(job=stuck.id, state="cancelled") == 1

    for payloads in (["a", "b"], iter("ab")):
        batch = await client.asubmit_batch("r", payloads)
        assert (await batch.astatus()).counts.waiting == await batch.acancel() == 2
        assert await batch.aretry() == 0
        assert [job.payload async for job in client.ajobs(batch=batch.name)] == [b"a", b"b"]

    job = await tasks.add.options(idempotency_key="k").asubmit(1)
    assert await (await tasks.add.ajob(key="k")).aresult() == 2
    with pytest.raises(drainq.NotFound):
        await (await tasks.double.ajob(job.id)).acancel()


def test_the_asyncio_forms(cluster, tasks):
    async def main():
        await use_handles(tasks)
        client = cluster.client
        assert (await client.apause("q")).paused and not (await client.aresume("q")).paused
        assert (await client.alimit("q", concurrency=2)).concurrency == 2
        assert (await client.astatus("q")).queues[0].counts.waiting == 1
        job = await tasks.fail.asubmit("no disk")
        assert "no disk" in "".join([each async for each in client.alogs(job.id, follow=True)])
        assert (await client.afailures()).groups[0].example == job.id
        client.set_schedules([drainq.schedule("s", "q", "p", every="1h")])
        assert (await (await client.arun_schedule("s")).ashow()).payload == b"p"

    cluster.start_worker()
    asyncio.run(main())


def test_the_asyncio_forms_work_inline():
    import sample

    with inline(sample.app):
        asyncio.run(use_handles(sample))


@pytest.mark.parametrize("excess", ["bytes", "items"])
def test_a_request_that_the_producer_could_not_read_is_not_sent(producer, excess):
    """It would end the link, or get a refusal that names no request."""
    client = drainq.Client(producer.address, connect_timeout=0)
    with pytest.raises(drainq.UsageError, match="at most"):
        if excess == "bytes":
            client.cancel(payload="x" * (21 << 20))
        else:
            client.submit("q", "", after=range(1, 20_002))


def test_earlier_silences_do_not_slow_the_next_failover(producer, pool, monkeypatch):
    monkeypatch.setattr(_pipeline, "_QUIET", 0.02)
    monkeypatch.setattr(_pipeline, "_SILENCE", 0.02)
    client = drainq.Client(producer.address, connect_timeout=PATIENCE)
    # After 8 silences, the last payload would be allowed 100 s.
    for size in [*range(8), 100_000]:
        job = pool.submit(client.submit, "q", bytes(size))
        for _ in range(2):
            while len(payload_of(request := producer.take(is_mute=True))) != size:
                pass
        while not job.done():  # On a busy machine, that link may have been given up too.
            producer.store(request)
            request = producer.take_if_any() or request
        assert job.result().id == 1


def test_a_submit_to_a_full_store_leaves_the_waits_of_others_alone(producer, pool, monkeypatch):
    monkeypatch.setattr(_pipeline, "_STAY", 0)
    monkeypatch.setattr(_pipeline, "_HOLD", PATIENCE)
    monkeypatch.setattr(_waits, "_GRACE", PATIENCE)
    client = drainq.Client(producer.address)
    result = pool.submit(client.job(1).result)
    wait = producer.take()
    job = pool.submit(client.submit, "q", "")
    producer.refuse(request := producer.take(), "STORE_FAILED")
    assert producer.take() == request
    producer.store(request), producer.end(wait)
    assert (job.result().id, result.result(), len(producer.peers())) == (1, b"", 1)


def test_a_loop_for_each_call_needs_no_connection_for_each(producer, pool):
    """As with an async view under WSGI."""
    client = drainq.Client(producer.address)
    gc.disable()  # It may close a link between two loops.
    try:
        for _ in range(3):
            job = pool.submit(submit_awaiting, client)
            producer.store(producer.take())
            job.result()
    finally:
        gc.enable()
    assert len(producer.peers()) == 1


def test_a_submit_that_is_stopped_on_a_loop_before_it_is_sent_never_is(producer):
    async def main():
        client = drainq.Client(producer.address)
        (stopped := client.asubmit("q", "stopped")).send(None)
        with pytest.raises(drainq.Stopped):
            stopped.throw(drainq.Stopped())
        later = asyncio.create_task(client.asubmit("q", "later"))
        producer.store(request := await asyncio.to_thread(producer.take))
        assert payload_of(request) == b"later"
        await later

    asyncio.run(main())
