"""A cancel, a timeout or the end of a grace stops one job, and costs the others nothing."""

from pathlib import Path

import pytest
from cluster import eventually

import drainq

THREADS = ("--per-process", "8")
both_ways = pytest.mark.parametrize("options", [("-j", "8"), THREADS], ids=["processes", "threads"])


def failure_of(job):
    with pytest.raises(drainq.JobFailed) as caught:
        job.result()
    return caught.value


@both_ways
@pytest.mark.parametrize("cause", ["cancel", "timeout", "drain"])
def test_a_stop_lets_finally_run_and_spares_the_other_jobs(cluster, tasks, cause, options):
    worker = cluster.start_worker("--grace", "0s", *options)
    neighbour = tasks.held.submit(0)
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
        cluster.start_worker(*options)
        assert [job.result() for job in jobs] == ["carried on"] * 4
    for job in jobs if cause != "drain" else ():
        if cause == "cancel":
            assert job.cancel()
        assert ("cancelled" if cause == "cancel" else "time") in failure_of(job).error
    assert cluster.marks().count("finally") == 4
    assert "swallowed" not in cluster.marks()
    cluster.open_gate()
    neighbour.result()
    assert cluster.marks().count("started") == (6 if cause == "drain" else 5)


def test_a_stop_ends_a_system_call_and_then_the_process(cluster, tasks):
    cluster.start_worker("-j", "1")
    before = tasks.process_id.submit().result()
    job = tasks.endless.submit("in recv")
    cluster.until_marked("started")
    job.cancel()
    failure_of(job)
    assert "finally" in cluster.marks()
    assert "near.recv(1)" in "".join(cluster.client.logs(job.id))
    assert tasks.process_id.submit().result() != before


def test_a_thread_that_cannot_be_stopped_costs_the_other_jobs_nothing(cluster, tasks):
    worker = cluster.start_worker(*THREADS)
    neighbour = tasks.held.options(attempts=1).submit(0)
    cluster.until_marked("started")
    stuck = tasks.endless.options(job_timeout="200ms").submit("in recv")
    worker.until_logged("did not stop")
    later = tasks.process_id.submit().result()
    cluster.open_gate()
    assert neighbour.result() != later
    assert "time" in failure_of(stuck).error
    assert cluster.marks().count("started") == 2


def test_a_thread_that_is_stopped_inside_logging_hangs_no_other(cluster, tasks):
    cluster.start_worker(*THREADS)
    before = tasks.process_id.submit().result()
    doomed = tasks.log_for_ever.options(job_timeout="1s").submit()
    cluster.until_marked("locked")
    neighbour = tasks.held.submit(0)  # It logs, and so waits for that lock.
    failure_of(doomed)
    cluster.open_gate()
    neighbour.result()
    assert tasks.process_id.submit().result() != before


@both_ways
@pytest.mark.parametrize("task", ["endless", "aendless"])
def test_a_subprocess_ends_with_its_job(cluster, tasks, task, options):
    cluster.start_worker(*options)
    neighbour = tasks.aheld.submit(0)
    job = getattr(tasks, task).submit("subprocess")
    (child,) = eventually(lambda: [each[6:] for each in cluster.marks() if "child" in each])
    job.cancel()
    assert failure_of(job).state == "cancelled"
    eventually(lambda: not Path("/proc", child).exists())
    cluster.open_gate()
    neighbour.result()
    assert cluster.marks().count("started") == 2


@pytest.mark.parametrize("how", ["thread", "blocking", "blocking in a part"])
def test_an_async_job_is_stopped_on_a_thread_and_while_it_blocks_the_loop(cluster, tasks, how):
    cluster.start_worker()
    neighbour = tasks.aheld.submit(0)
    cluster.until_marked("started")
    assert "time" in failure_of(tasks.aendless.options(job_timeout="500ms").submit(how)).error
    assert ("thread ended" if how == "thread" else "finally") in cluster.marks()
    cluster.open_gate()
    neighbour.result()
    assert cluster.marks().count("started") == 2


def test_a_job_that_blocks_the_loop_uses_up_no_others_timeout(cluster, tasks):
    cluster.start_worker()
    tasks.double.submit(1).result()
    mails = tasks.slow_mail.map([()] * 3)
    cluster.until_marked("mailing", 3)
    blocker = tasks.aendless.options(job_timeout="5s").submit("blocking in a part")
    cluster.until_marked("blocking")
    late = tasks.double.options(job_timeout="1s", attempts=1).submit(2)
    cancelled = tasks.aheld.options(job_timeout="1s").submit(0)
    assert "time" in failure_of(blocker).error
    cancelled.cancel()
    assert list(mails.results()) == [None] * 3
    assert late.result() == 4
    assert failure_of(cancelled).state == "cancelled"


def test_a_task_that_swallows_its_stop_does_not_succeed(cluster, tasks):
    cluster.start_worker()
    assert "timed out" in failure_of(tasks.careless.submit()).error
    assert cluster.marks() == []


@pytest.mark.parametrize("task", ["endless", "aendless"])
def test_a_hook_that_swallows_the_stop_makes_no_success(cluster, tasks, task):
    cluster.start_worker()
    assert tasks.fail.options(tenant="hook-swallows").submit("swallowed").result() is None
    job = getattr(tasks, task).options(tenant="hook-swallows", job_timeout="200ms").submit("")
    assert "timed out" in failure_of(job).error


@both_ways
def test_a_stop_that_comes_as_a_job_ends_hits_no_other(cluster, tasks, options):
    cluster.start_worker(*options)
    doomed = tasks.spin.options(job_timeout="2ms", tenant="a").map(n * 2000 for n in range(50))
    others = tasks.spin.options(tenant="b").map([5000] * 600)
    assert list(others.results()) == [5000] * 600
    outcomes = list(doomed.results(return_exceptions=True))
    assert any(isinstance(each, drainq.JobFailed) for each in outcomes)
    assert all(each == n * 2000 or "time" in each.error for n, each in enumerate(outcomes))
