import os
import signal
import sys
import threading
from collections import Counter
from contextlib import suppress

import pytest
from cluster import PATIENCE, eventually, fetch


def test_plain_jobs_get_a_process_for_each_cpu_and_sixteen_async_ones_share_another(cluster, tasks):
    one_cpu = ("taskset", "--cpu-list", min(os.sched_getaffinity(0)))
    cluster.start(*one_cpu, sys.executable, "-m", "drainq", "worker", "sample:app")
    plain, others = tasks.held.map(range(20)), tasks.aheld.map(range(20))
    cluster.until_marked("started", 17)
    (consumer,) = cluster.client.status().consumers
    assert (consumer.slots, plain.status().counts.running) == (17, 1)
    assert others.status().counts.running == 16
    assert [pool.slots for pool in consumer.pools] in ([1, 16], [16, 1])
    cluster.open_gate()
    assert len({*plain.results(), *others.results()}) == 2


def test_processes_are_started_as_they_are_needed_up_to_the_slots(cluster, tasks):
    cluster.start_worker("-j", "6")
    assert len({tasks.process_id.submit().result() for _ in range(12)}) == 1
    batch = tasks.held.map(range(10))
    cluster.until_marked("started", 6)
    cluster.open_gate()
    assert len(set(batch.results())) == 6


def test_with_per_process_jobs_that_wait_share_one(cluster, tasks):
    cluster.start_worker("--per-process", "400")
    batches = [tasks.held.map(range(200)), tasks.aheld.map(range(200))]
    cluster.until_marked("started", 400)
    cluster.open_gate()
    assert len({pid for batch in batches for pid in batch.results()}) == 1


@pytest.mark.parametrize("options", [(), ("--per-process", "8")])
def test_a_process_is_replaced_after_max_jobs_and_no_job_repeats(cluster, tasks, options):
    cluster.start_worker("-j", "8", "--max-jobs", "3", *options)
    batches = [tasks.brief.map(range(12)), tasks.abrief.map(range(12, 24))]
    jobs = Counter(pid for batch in batches for pid in batch.results())
    assert max(jobs.values()) <= 3
    assert sorted(map(int, cluster.marks())) == list(range(24))


def test_a_long_job_in_a_process_past_max_jobs_holds_up_no_other(cluster, tasks):
    cluster.start_worker("--max-jobs", "2")
    long = tasks.aheld.submit(0)
    assert [tasks.double.submit(n).result(PATIENCE) for n in range(5)] == [0, 2, 4, 6, 8]
    assert long.state() == "running"


@pytest.mark.parametrize("options", [(), ("--per-process", "2")])
def test_a_checkpoint_outlives_a_crash_that_follows_at_once(cluster, tasks, options):
    cluster.start_worker(*options)
    assert [tasks.misbehave.submit("abort").result() for _ in range(5)] == [2] * 5


def test_a_worker_rolled_under_load_loses_and_repeats_nothing(cluster, tasks):
    options = ("-j", "200", "--per-process", "100")
    worker, rolled = cluster.start_worker(*options, "--name", "0"), threading.Event()
    jobs, hold = {}, cluster.folder / "hold"

    def load():
        while not rolled.wait(0.02):
            if sum(queue.counts.waiting for queue in cluster.client.status().queues) < 400:
                for task in (tasks.brief, tasks.abrief):
                    first = 200 * len(jobs)
                    jobs[first] = task.map(range(first, first + 200))

    def is_full(name):
        consumers = cluster.client.status().consumers
        return any(each.name == name and each.running >= 200 for each in consumers)

    loader = threading.Thread(target=load)
    loader.start()
    try:
        for n in (1, 2):
            old, worker = worker, cluster.start_worker(*options, "--name", str(n))
            eventually(lambda n=n: len(cluster.marks()) > 1000 * n)
            # Jobs are held for a moment, so that the signal finds both processes full.
            hold.touch()
            eventually(lambda n=n: is_full(str(n)) and is_full(str(n - 1)))
            old.terminate()
            old.until_logged("draining")
            hold.unlink()
            assert old.wait(PATIENCE) == 0
    finally:
        rolled.set()
        loader.join()
    assert len({pid for batch in jobs.values() for pid in batch.results()}) == 6
    assert sorted(map(int, cluster.marks())) == list(range(200 * len(jobs)))


def test_an_application_may_have_2000_tasks(cluster):
    import many

    cluster.start_producer()
    cluster.start_worker(app="many:app")
    many.app.client = cluster.client
    jobs = [task.submit(1) for task in many.tasks[::10]]
    assert [job.result() for job in jobs] == list(range(1, 2001, 10))
    assert len(cluster.client.status().consumers[0].queues) == 2000


def test_a_worker_serves_the_tasks_named_and_takes_the_consumers_options(cluster, tasks):
    cluster.start_worker("--tasks", "sample.a*d,sample.double", "--release", "v2", "-j3")
    assert tasks.add.submit(1).result() == 2
    (consumer,) = cluster.client.status().consumers
    assert sorted(consumer.queues) == ["sample.add", "sample.aheld", "sample.double"]
    assert (consumer.release, consumer.slots) == ("v2", 3)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["missing:app"], "cannot import missing"),
        (["sample:log"], "no drainq.App called log"),
        (["sample:app", "--tasks", "sample.x*"], "no task's queue matches"),
        (["sample:app", "--per-process", "0"], "from 1 to 4096"),
        (["sample:app", "--pool", "solo"], "--pool"),
        (["sample:app", "--max-memory", "200"], "such as 500MB"),
        (["scheduled:app", "--credentials", "consumer.key"], "--client-credentials"),
    ],
)
def test_a_worker_says_why_it_cannot_start(cluster, arguments, complaint):
    worker = cluster.start_worker(*arguments[1:], app=arguments[0])
    assert worker.wait(PATIENCE) == 2
    assert complaint in worker.log()
    assert "Traceback" not in worker.log()


def test_dev_reloads_and_outlives_broken_code(cluster):
    def write(value):
        source = f"import drainq\napp = drainq.App()\n@app.task\ndef f():\n    return {value}\n"
        (cluster.folder / "edited.py").write_text(source)

    def answer():
        return cluster.client.submit("edited.f", "{}").result(PATIENCE)

    write(1)
    dev = cluster.start_dev("edited:app")
    assert answer() == b"1"
    assert b"<html" in fetch(f"http://{cluster.http}")
    write("(")
    dev.until_logged("SyntaxError")
    write(2)
    assert answer() == b"2"

    with open(f"/proc/{dev.pid}/task/{dev.pid}/children") as file:
        children = [int(pid) for pid in file.read().split()]
    assert len(children) == 2
    assert dev.stop(signal.SIGINT) == 0
    for pid in children:
        with suppress(ProcessLookupError):
            os.kill(pid, 0)
            pytest.fail("a child was left running")


def test_a_failed_job_that_started_an_asyncio_task_does_not_stay_in_memory(cluster, tasks):
    cluster.start_worker("-j", "1")
    outcomes = tasks.fail_after_a_part.map([()] * 20).results(return_exceptions=True)
    assert [each.error for each in outcomes] == ["ValueError"] * 20
    assert tasks.jobs_in_memory.submit().result() < 5
