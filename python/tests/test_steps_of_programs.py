"""Steps in scripts and in persistent handlers, from the command line and over HTTP."""

import json
import os
import re
import shutil
import signal
import sys
import urllib.error
import urllib.request
from pathlib import Path

import pytest
from cluster import PATIENCE, PROJECT, eventually, fetch, free_port, postgres

import drainq
from drainq._programs import program

pytestmark = pytest.mark.newest


def start_consumer(cluster, *arguments, **env):
    path = os.pathsep.join([str(Path(program("drainq")).parent), os.environ["PATH"]])
    # Children find their parent's producer by themselves.
    environment = {"PATH": path, "DRAINQ_CONNECT": "", **env}
    command = [program("drainq-consumer"), "--connect", cluster.address, *arguments]
    return cluster.start(*command, env=environment)


def serve(cluster, queue, script, *options):
    return start_consumer(cluster, queue, *options, "--", "sh", "-ec", script)


def until_waiting(job, blocker):
    return eventually(lambda: (shown := job.show()).blocked_by == blocker and shown)


def refusal(cluster, *arguments):
    process = cluster.start(program("drainq"), *arguments)
    assert process.wait(PATIENCE) == 2
    return process.log()


def failure(job):
    with pytest.raises(drainq.JobFailed) as failed:
        job.result(PATIENCE)
    return failed.value.error


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_the_order_example_through_a_deploy_and_a_kill(cluster, store):
    shutil.copytree(PROJECT / "examples/order", cluster.folder, dirs_exist_ok=True)
    script = cluster.folder / "order.sh"
    assert f"```sh\n{script.read_text()}```" in (PROJECT / "README.md").read_text()
    options = ("--store", cluster.enter_context(postgres())) if store == "postgres" else ()
    options += ("--consumer-timeout", "3s")
    cluster.start_producer(*options)
    settings = ("--config", "consumer.toml", "-j", "2")
    consumer = start_consumer(cluster, *settings, COOL_OFF="1s")
    jobs = [cluster.client.submit("orders", str(n), idempotency_key=f"o-{n}") for n in range(20)]
    eventually(lambda: jobs[5].show().steps)
    consumer.stop(signal.SIGKILL)
    cluster.restart_producer(*options)
    consumer = start_consumer(cluster, *settings, COOL_OFF="1s")
    for job in jobs:
        until_waiting(job, "signal")
    assert "the signal approved, until" in cluster.drainq("show", "1")

    assert consumer.stop() == 0
    script.write_text(script.read_text().replace("-e\n", "-e\ndrainq step audit -- true\n", 1))
    start_consumer(cluster, *settings)
    jobs[0].cancel()
    cluster.drainq("signal", "--queue", "orders", "--key", "o-1", "approved", "no")
    for job in jobs[2:]:
        cluster.drainq("signal", "--job", job.id, "approved", "yes")
    assert all(job.result(PATIENCE).startswith(b"shipped ") for job in jobs[2:])
    eventually(lambda: all(job.show().steps[0].status == "undone" for job in jobs[:2]))

    def orders_in(folder):
        return sorted(
            int(file.read_text().split()[1]) for file in (cluster.folder / folder).iterdir()
        )

    assert (orders_in("charges"), orders_in("refunds")) == (list(range(20)), [0, 1])
    assert cluster.client.status("shipping").queues[0].counts.succeeded == 18
    shown = json.loads(cluster.drainq("show", jobs[2].id, "--json"))
    names = ["charge", "cool-off", "approval", "audit", "ship", "ship (wait)"]
    assert [step["name"] for step in shown["steps"]] == names
    assert shown["steps"][2]["result"] == "yes"
    assert re.search(r"charge +done .* #[.#]{19} ", cluster.drainq("show", jobs[2].id))


def test_a_suspended_script_runs_no_trap_and_no_other_branch(cluster):
    cluster.start_producer()
    script = """
        trap 'echo trap >>marks' EXIT TERM
        (for n in 1 2 3; do drainq step "page-$n" -- sleep 0.1; done; echo pages >>marks) &
        drainq step go --signal a,b --json || echo other >>marks
        wait
    """
    serve(cluster, "q", script)
    job = cluster.client.submit("q", "")
    until_waiting(job, "signal")
    assert cluster.marks() == ["pages"]
    job.signal("b", "é")
    assert json.loads(job.result(PATIENCE)) == {"name": "b", "value": "é"}
    assert cluster.marks() == ["pages", "pages", "trap"]


def test_a_scripts_failures(cluster):
    cluster.start_producer()
    script = """
        case $(cat) in
        branch)
            drainq step a -- sh -c 'echo a >>marks; echo partly; test -e gate || exit 7' || echo "a: $?"
            drainq step go --signal go ;;
        again) until drainq step a -- sh -c 'echo >>tries; test $(wc -l <tries) = 3'; do :; done ;;
        timeout) drainq step late --signal never --timeout 10ms ;;
        child) drainq submit bad x --step child --wait --attempts 1 ;;
        twice) drainq step page -- true; drainq step page -- true ;;
        large) drainq step large -- head -c 1048577 /dev/zero ;;
        esac
    """
    serve(cluster, "q", script)
    serve(cluster, "bad", "false")
    jobs = {
        case: cluster.client.submit("q", case, attempts=1 if case == "twice" else 3, backoff=0)
        for case in ("branch", "again", "timeout", "child", "twice", "large")
    }
    until_waiting(jobs["branch"], "signal")
    cluster.open_gate()
    jobs["branch"].signal("go")
    assert jobs["branch"].result(PATIENCE) == b"partly\na: 7\n"
    assert cluster.marks() == ["a"]
    assert jobs["again"].result(PATIENCE) == b""
    assert "exit status 4: drainq: step 'late' timed out" in failure(jobs["timeout"])
    assert "exit status 1" in failure(jobs["child"])
    assert "page-$n" in failure(jobs["twice"])
    assert "over the limit of 1 MiB" in failure(jobs["large"])
    assert {job.show().attempts for job in jobs.values()} == {1}
    assert "steps are for the command of a job" in refusal(cluster, "step", "a", "--", "true")
    assert "one of --sleep" in refusal(cluster, "step", "a")


def test_undo_runs_newest_first_after_the_children_and_gates_a_retry(cluster):
    cluster.start_producer()
    script = """
        for n in 1 2 3; do drainq step "book-$n" --undo undo -- echo "$n"; done >/dev/null
        drainq submit child x --step child --wait
    """
    serve(cluster, "q", script)
    child = "trap 'sleep 0.3; echo child >>marks; exit' TERM; echo started >>marks"
    serve(cluster, "child", f"{child}; until [ -e gate ]; do sleep 0.01; done; echo shipped")
    job = cluster.client.submit("q", "")
    cluster.until_marked("started")
    until_waiting(job, "dependency")
    job.cancel()
    eventually(lambda: job.show().steps[0].undo_job)
    retry = ("retry", "--job", job.id, "--state", "cancelled")
    assert "undo jobs" in refusal(cluster, *retry)
    assert "left 1 job alone" in cluster.drainq("retry", "--queue", "q", "--state", "cancelled")

    serve(cluster, "undo", "cat >>marks", "-j", "3")
    eventually(lambda: job.show().steps[0].status == "undone")
    assert cluster.marks() == ["started", "child", "3", "2", "1"]
    cluster.open_gate()
    cluster.drainq(*retry)
    assert job.result(PATIENCE) == b"shipped\n"
    assert [step.status for step in job.show().steps if step.undo] == ["undone"] * 3 + ["done"] * 3


def test_at_most_once(cluster):
    cluster.start_producer()
    script = """
        case $(cat) in
        quick) ;;
        flaky) test -e tried || { touch tried; exit 1; }; drainq step nap --sleep 600ms ;;
        *) echo started >>marks; sleep 600 ;;
        esac
    """
    consumer = serve(cluster, "q", script, "-j", "2", "--grace", "0s")
    once = {"at_most_once": True, "backoff": 0}
    assert cluster.client.submit("q", "flaky", **once).result(PATIENCE) == b""
    slow = cluster.client.submit("q", "slow", job_timeout="100ms", **once)
    assert "timed out after 100ms; it is at-most-once" in failure(slow)

    # Quick jobs make a consumer fetch ahead.
    for ending, words in ((signal.SIGTERM, "was interrupted"), (signal.SIGKILL, "died")):
        list(cluster.client.submit_batch("q", ["quick"] * 50).results(PATIENCE))
        started = len(cluster.marks())
        batch = cluster.client.submit_batch("q", ["slow"] * 10, **once)
        cluster.until_marked("started", started + 2)
        consumer.stop(ending)
        eventually(lambda batch=batch: batch.status().counts.running == 0)
        failed = list(cluster.client.jobs(batch=batch.name, state="failed"))
        assert [words in job.outcome.error for job in failed] == [True, True]
        assert batch.cancel() == 8
        consumer = serve(cluster, "q", script, "-j", "2")


def test_the_manuals_persistent_handler(cluster):
    text = (PROJECT / "docs/steps.md").read_text()
    code = re.search(r"```python\n# handler.py\n(.*?)```", text, re.DOTALL)[1]
    (cluster.folder / "handler.py").write_text(code)
    cluster.start_producer()
    start_consumer(cluster, "q", "--persistent", "--", sys.executable, "handler.py")
    job = cluster.client.submit("q", "Ada")
    draft = until_waiting(job, "signal").steps[0].result
    job.signal("approved", "yes")
    assert job.result(PATIENCE) == draft + b": yes"


def test_signals_over_http(cluster):
    address = f"127.0.0.1:{free_port(1)}"
    cluster.start_producer("--http", address)
    job = cluster.client.submit("q", "", idempotency_key="a b")

    def post(path, body=b"", **headers):
        request = urllib.request.Request(f"http://{address}/v1/{path}", body, headers)
        try:
            return json.loads(fetch(request))
        except urllib.error.HTTPError as error:
            return error.code

    key = {"Idempotency-Key": "mail-1"}
    assert post("jobs/1/signal?name=n", b"\xff1", **key) == {"id": 1, "duplicate": False}
    assert post("jobs/1/signal?name=n", b"\xff1", **key) == {"id": 1, "duplicate": True}
    assert post("queues/q/signal?key=a%20b&name=n", b"2") == {"id": 1, "duplicate": False}
    assert post("jobs/1/signal?name=n", bytes(2**20 + 1)) == 413
    assert [post("jobs/1/signal"), post("jobs/2/signal?name=n")] == [400, 404]
    serve(cluster, "q", "drainq step a --signal n; drainq step b --signal n")
    assert job.result(PATIENCE) == b"\xff12"
    assert post("jobs/1/signal?name=n") == 409
    steps = json.loads(fetch(f"http://{address}/v1/jobs/1?details=true&steps_from=2"))["steps"]
    assert [(step["name"], step["signal"], step["result"]) for step in steps] == [("b", "n", "2")]
    assert post("jobs/1/retry?state=succeeded&from_step=b")["matched"] == 1
    assert until_waiting(job, "signal").waits_at == ["b"]


def test_what_would_wait_for_ever_is_refused(cluster):
    cluster.start_producer()
    serve(cluster, "q", 'eval "$(cat)"')
    for script, error in {
        "drainq step outer -- drainq step inner --sleep 1h": "waits inside another step",
        "drainq submit q true --group g --step c --wait": "may not wait for its parent",
        "drainq submit r x --after-batch $DRAINQ_BATCH --step c": "may not wait for its parent",
        "drainq submit r x --after-job $DRAINQ_JOB_ID --step c": "may not wait for its parent",
    }.items():
        job = cluster.client.submit("q", script + " 2>>refusals", group="g", attempts=1)
        failure(job)
        assert error in (cluster.folder / "refusals").read_text().splitlines()[-1]


def test_a_result_over_the_limit_is_a_stored_failure(cluster):
    cluster.start_producer()
    large = "drainq step large -- sh -c 'echo >>ran; head -c 1048577 /dev/zero' || echo $?"
    serve(cluster, "q", large + "; drainq step go --signal go")
    job = cluster.client.submit("q", "")
    until_waiting(job, "signal")
    job.signal("go")
    assert job.result(PATIENCE) == b"65\n"
    assert (cluster.folder / "ran").read_text() == "\n"


def test_a_cancelled_parent_takes_no_other_debounced_payload_along(cluster):
    cluster.start_producer()
    child = "drainq submit kids mine --debounce k --delay 1h --step c"
    serve(cluster, "q", child + "; drainq step go --signal go")
    parent = cluster.client.submit("q", "")
    until_waiting(parent, "signal")
    other = cluster.client.submit("kids", "theirs", debounce="k", delay="1h")
    assert other.id != parent.show().steps[0].job
