"""Steps in Python tasks, with real workers."""

import shutil
import signal
import sys

import flows
import pytest
from cluster import PROJECT, eventually

import drainq
from drainq.testing import inline


@pytest.fixture
def flow(cluster):
    cluster.start_producer()
    flows.app.client = cluster.client
    return flows


def start_worker(cluster, *options, **more):
    return cluster.start_worker(*options, app="flows:app", **more)


def until_waiting(job, blocker, at=None):
    def is_there():
        shown = job.show()
        return shown.blocked_by == blocker and at in (None, *shown.waits_at) and shown

    return eventually(is_there)


def steps_of(job):
    return [(step.name, step.status) for step in job.show().steps]


@pytest.mark.parametrize("options", [("-j", "1"), ("--per-process", "4")])
def test_an_order_holds_no_slot_and_takes_each_step_once(cluster, flow, options):
    worker = start_worker(cluster, *options)
    jobs = [flow.order.options(idempotency_key=f"order-{n}").submit(n) for n in range(10)]
    for job in jobs:
        shown = until_waiting(job, "signal", "approval")
        assert (shown.state, shown.attempts) == ("waiting", 0)

    assert worker.stop() == 0
    cluster.restart_producer()
    for n in range(10):
        flow.order.job(key=f"order-{n}").signal("approved", "yes")
    start_worker(cluster, *options)
    assert [job.result(60) for job in jobs] == [f"shipped {n}" for n in range(10)]
    assert sorted(mark.split()[1] for mark in cluster.marks()) == list("0123456789")
    names = ["charge", "cool-off", "approval", "ship", "ship (wait)"]
    assert steps_of(jobs[0]) == [(name, "done") for name in names]
    assert cluster.client.show(jobs[0].show().steps[3].job).parent == jobs[0].id
    with pytest.raises(drainq.UsageError, match="has ended as succeeded"):
        jobs[0].signal("approved")


def test_a_failure_is_undone_and_a_retry_takes_the_step_again_with_another_key(cluster, flow):
    start_worker(cluster)
    job = flow.order.submit(7, "0s")
    job.signal("approved", "no")
    with pytest.raises(drainq.JobFailed, match="not approved"):
        job.result(60)
    eventually(lambda: steps_of(job)[0] == ("charge", "undone"))
    assert cluster.marks()[1] == "refund 7 2027"

    assert job.retry(from_step="approval")
    until_waiting(job, "signal")
    job.signal("approved", "yes", idempotency_key="mail-1")
    job.signal("approved", "yes", idempotency_key="mail-1")
    assert job.result(60) == "shipped 7"
    assert job.show().unread_signals == 0
    first, _, second = cluster.marks()
    assert first.startswith("charge 7") and second.startswith("charge 7") and first != second


def test_a_step_that_is_cut_short_runs_again_with_its_key(cluster, flow):
    worker = start_worker(cluster)
    job = flow.cut_short.submit()
    eventually(lambda: len(cluster.marks()) == 2)
    worker.end()
    cluster.open_gate()
    start_worker(cluster)
    job.result(60)
    first, second, again = cluster.marks()
    assert (first, again) == ("first", second)


def test_asyncio_branches_go_on_beside_a_wait(cluster, flow):
    start_worker(cluster)
    job = flow.aorder.submit(3)
    until_waiting(job, "signal", "reply")
    assert cluster.marks() == ["asked"]
    job.signal("reply", "é")
    assert job.result(60) == ["asked", "é", "shipped 3"]
    assert cluster.marks() == ["asked"]


def test_a_suspension_is_never_taken_for_the_end_of_a_wait(cluster, flow):
    worker = start_worker(cluster)
    racing, stubborn = flow.race.submit(), flow.stubborn.submit()
    for job in (racing, stubborn):
        until_waiting(job, "signal")
    assert cluster.marks() == []
    racing.signal("b")
    stubborn.signal("go")
    assert (racing.result(60), stubborn.result(60)) == ("done", "signalled")
    assert "Traceback" not in worker.log()


def test_forty_parents_share_one_slot_with_their_children(cluster, flow):
    start_worker(cluster, "-j", "1")
    assert list(flow.total.map([[n, 2] for n in range(40)]).results(60)) == [
        n * n + 4 for n in range(40)
    ]
    assert cluster.client.status("flows.square").queues[0].counts.succeeded == 80


def test_what_another_attempt_would_meet_again_fails_for_good(cluster, flow):
    start_worker(cluster)
    for job, words in [
        (flow.total.submit([1, -1]), "ChildFailed.*negative"),
        (flow.times_out.submit(), "step 'approval' timed out"),
    ]:
        with pytest.raises(drainq.JobFailed, match=words):
            job.result(60)
        assert job.show().attempts == 1


def test_waiting_for_a_job_of_the_same_worker_needs_a_step(cluster, flow):
    cluster.client.pause("flows.square")
    worker = start_worker(cluster)
    job = flow.deadlocks.submit()
    with pytest.raises(drainq.JobFailed, match="step="):
        job.result(60)
    assert job.show().attempts == 1

    worker.stop()
    cluster.client.resume("flows.square")
    start_worker(cluster, "--tasks", "flows.deadlocks")
    start_worker(cluster, "--tasks", "flows.square")
    assert flow.deadlocks.submit().result(60) == 4


def test_a_timeout_is_stored_and_children_are_cancelled_with_their_parent(cluster, flow):
    start_worker(cluster)
    timed_out, cancelled = flow.impatient.submit(), flow.impatient.submit()
    child, other = (
        cluster.client.job(until_waiting(job, "signal").steps[0].job)
        for job in (timed_out, cancelled)
    )
    cancelled.cancel()
    eventually(lambda: other.state() == "cancelled")
    cluster.start_echo("nobody")
    child.result(60)
    timed_out.signal("go")
    assert timed_out.result(60) == "go"

    assert cancelled.retry()
    assert other.result(60) == b"x"


def test_a_handled_failure_takes_the_same_branch_and_keeps_no_secret(cluster, flow):
    start_worker(cluster, env={"HIDE_SECRETS": "1"})
    job = flow.falls_back.submit()
    failed = until_waiting(job, "signal").steps[0]
    assert failed.status == "failed" and "no funds" in failed.error
    assert "token" not in repr(job.show().to_dict())
    cluster.open_gate()
    job.signal("go")
    assert job.result(60) == "fallback 402"
    assert cluster.marks() == ["primary", "fallback 402"]


def test_a_later_run_sees_what_the_first_saw(cluster, flow):
    start_worker(cluster)
    job = flow.sees_the_same_twice.submit()
    until_waiting(job, "signal")
    job.signal("go")
    job.result(60)
    first, second = cluster.marks()
    assert first == second and "['false']" in first


def test_branches_try_again_and_give_up_by_themselves(cluster, flow):
    start_worker(cluster)
    assert flow.both_try_again.submit().result(60) == ["a", "b"]
    assert flow.both_try_again.submit(True).result(60) == ["a", None]
    with pytest.raises(drainq.JobFailed, match="invalid literal"):
        flow.gives_up_a_wait.submit().result(60)
    with pytest.raises(drainq.JobFailed, match="waits inside another step"):
        flow.waits_in_a_step.submit().result(60)
    assert flow.outlives_its_child.submit().result(60) == "handled"
    with inline(flow.app):
        assert flow.outlives_its_child.submit().result() == "handled"


def test_attempts_count_from_the_last_new_step(cluster, flow):
    start_worker(cluster)
    assert flow.flaky.submit(4).result(60) == 4
    assert flow.one_of_many_fails.submit().result(60) == [0, 1, 2, 3]


@pytest.mark.parametrize("options", [(), ("--per-process", "4")])
def test_steps_on_threads_and_over_many_pages(cluster, flow, options):
    start_worker(cluster, *options)
    threads, long = flow.threads.submit(), flow.long.submit(4500, 3)
    until_waiting(threads, "signal")
    threads.signal("go")
    assert threads.result(60) == list(range(40))
    for number in (1499, 2999, 4499):
        eventually(lambda: cluster.client.status("flows.long").queues[0].blocked_by == "signal")
        assert long.show().waits_at == [f"w-{number}"]
        long.signal("go")
    assert long.result(60) == sum(range(4500))
    assert len(long.show().steps) == 4503


def test_misuse_is_named(cluster, flow):
    start_worker(cluster)
    for job, words in [
        (flow.misuse.submit("twice"), r"'page' is used twice.*page-\$n"),
        (flow.misuse.submit("large"), "over the limit of 1 MiB"),
        (flow.misuse.submit("unfit"), "the result does not fit"),
        (flow.misuse.submit("name"), "a step's name is 1 to 256"),
        (flow.blocks_the_loop.submit(), "use astep"),
    ]:
        with pytest.raises(drainq.JobFailed, match=words):
            job.result(60)
    with pytest.raises(drainq.UsageError, match="for a task that a worker runs"):
        flow.square.options(step="x").submit(1)


def test_an_engine_skips_sleeps_and_timeouts(drainq_engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    drainq_engine.work(flows.app, skip_sleeps=True, skip_timeouts=True)
    late = flows.order.submit(1, "3d")
    with pytest.raises(drainq.JobFailed, match="timed out"):
        late.result(60)
    drainq_engine.join()
    assert (tmp_path / "marks").read_text().endswith("refund 1 2027\n")


def test_inline_takes_steps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with inline(flows.app, raise_errors=False):
        approved, cancelled = flows.order.submit(1, "3d"), flows.order.submit(2, "3d")
        assert (approved.state(), approved.show().blocked_by) == ("waiting", "signal")
        approved.signal("approved", "yes")
        assert approved.result() == "shipped 1"
        cancelled.cancel()
        assert steps_of(cancelled)[0] == ("charge", "undone")
        assert flows.total.submit([2, 3]).result() == 13
        assert flows.deadlocks.submit().result() == 4
        assert flows.flaky.submit(3).result() == 3
        waiting = flows.aorder.submit(5)
        waiting.signal("reply", "hi")
        assert waiting.result() == ["asked", "hi", "shipped 5"]
    marks = [mark[:8] for mark in (tmp_path / "marks").read_text().splitlines()]
    assert marks == ["charge 1", "charge 2", "refund 2", "asked"]
    with inline(flows.app, skip_timeouts=True), pytest.raises(TimeoutError):
        flows.order.submit(3)


def test_the_agent_example_through_a_deploy_and_a_kill(cluster):
    shutil.copy(PROJECT / "examples/agent/agent.py", cluster.folder)
    cluster.start_producer()
    workers = [cluster.start_worker(app="agent:app")]
    asking = cluster.start(sys.executable, "agent.py").until_logged("job 1")
    job = cluster.client.job(1)
    until_waiting(job, "signal", "ask-2")

    assert workers[0].stop() == 0
    code = cluster.folder / "agent.py"
    first = "    for turn in"
    code.write_text(code.read_text().replace(first, f'    job.step("audit", int)\n{first}'))
    workers.append(cluster.start_worker(app="agent:app"))
    cluster.drainq("signal", "--job", "1", "rejected", "too rude")
    until_waiting(job, "signal", "ask-3")

    workers[1].stop(signal.SIGKILL)
    cluster.restart_producer()
    cluster.drainq("signal", "--job", "1", "approved")
    workers.append(cluster.start_worker(app="agent:app"))
    assert asking.wait(60) == 0
    assert asking.log().endswith("sent a reply that takes in: rejected: too rude\n")
    logs = "".join(worker.log() for worker in workers)
    assert [logs.count(word) for word in ("thinking", "using search", "using send")] == [4, 1, 1]
    assert ("audit", "done") in steps_of(job)
