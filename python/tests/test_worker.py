import os
import signal
import sys
import threading
import urllib.request
from contextlib import suppress

import pytest
from cluster import PATIENCE, eventually, free_port

import drainq


def test_jobs_that_wait_share_one_process(cluster, tasks):
    cluster.start_worker("-j", "400")
    batches = [tasks.held.map(range(200)), tasks.aheld.map(range(200))]
    cluster.until_marked("started", 400)
    cluster.open_gate()
    assert len({pid for batch in batches for pid in batch.results()}) == 1


@pytest.mark.parametrize("cause", ["cancel", "timeout", "drain"])
def test_a_stop_lets_finally_run_and_spares_the_other_jobs(cluster, tasks, cause):
    worker = cluster.start_worker("--grace", "0s")
    neighbour = tasks.held.submit(0)  # It takes the main thread.
    cluster.until_marked("started")
    timeout = "1s" if cause == "timeout" else None
    jobs = [
        task.options(job_timeout=timeout).submit(how)
        for task, how in (
            (tasks.endless, "computing"),
            (tasks.endless, "sleeping"),
            (tasks.endless, "waiting for a job"),
            (tasks.aendless, ""),
        )
    ]
    cluster.until_marked("started", 5)
    if cause == "drain":
        assert worker.stop() == 4
        cluster.start_worker()
        assert [job.result() for job in jobs] == ["carried on"] * 4
    for job in jobs if cause != "drain" else ():
        if cause == "cancel":
            assert job.cancel()
        with pytest.raises(drainq.JobFailed, match="cancelled" if cause == "cancel" else "time"):
            job.result()
    assert cluster.marks().count("finally") == 4
    assert "swallowed" not in cluster.marks()
    cluster.open_gate()
    neighbour.result()
    assert cluster.marks().count("started") == (6 if cause == "drain" else 5)


def test_with_a_process_for_each_job_a_stop_ends_a_system_call(cluster, tasks):
    cluster.start_worker("-j", "2", "--per-process", "1")
    batch = tasks.endless.options(job_timeout="1s").map(["in recv"] * 4)
    for failure in batch.results(return_exceptions=True):
        assert "near.recv(1)" in failure.log
    assert cluster.marks().count("finally") == 4


def test_a_thread_that_cannot_be_stopped_costs_its_neighbour_no_attempt(cluster, tasks):
    cluster.start_worker()
    neighbour = tasks.held.options(attempts=1).submit(0)
    cluster.until_marked("started")
    stuck = tasks.endless.options(job_timeout="1s").submit("in recv")
    with pytest.raises(drainq.JobFailed, match="time"):
        stuck.result()
    cluster.open_gate()
    assert neighbour.result()


def test_a_stop_that_comes_as_a_job_ends_hits_no_other(cluster, tasks):
    worker = cluster.start_worker("-j", "8")
    doomed = tasks.spin.options(job_timeout="2ms", tenant="a").map(n * 100 for n in range(600))
    others = tasks.spin.options(tenant="b").map([5000] * 600)
    assert list(others.results()) == [5000] * 600
    outcomes = list(doomed.results(return_exceptions=True))
    assert any(isinstance(each, drainq.JobFailed) for each in outcomes)
    assert all(each == n * 100 or "time" in each.error for n, each in enumerate(outcomes))
    assert "starting it again" not in worker.log()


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
        return any(each.name == name.encode() and each.running >= 200 for each in consumers)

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
    assert (consumer.release, consumer.slots) == (b"v2", 3)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["missing:app"], "cannot import missing"),
        (["sample:log"], "no drainq.App called log"),
        (["sample:app", "--tasks", "sample.x*"], "no task's queue matches"),
        (["sample:app", "--per-process", "0"], "from 1 to 4096"),
        (["sample:app", "--pool", "solo"], "--pool"),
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
    http = f"127.0.0.1:{free_port(1)}"
    options = ("--listen", cluster.address, "--http", http)
    dev = cluster.start(sys.executable, "-m", "drainq", "dev", "edited:app", *options)
    cluster.callback(dev.stop)
    assert answer() == b"1"
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://{http}"
    ) as page:
        assert b"<html" in page.read()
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
