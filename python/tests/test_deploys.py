"""Old code beside new: payloads that one of them cannot read, and the schedules that they declare."""

import datetime
import sys

import pydantic
import zmq
from cluster import PATIENCE, eventually

import drainq
from drainq._wire import Refusal, Reply, Request


def deploy(cluster, version, source, *options):
    (cluster.folder / version).mkdir(exist_ok=True)
    (cluster.folder / version / "shop.py").write_text(
        f"import drainq\napp = drainq.App()\n{source}"
    )
    folder = cluster.folder / version
    return cluster.start_worker("--release", version, *options, app="shop:app", cwd=folder)


def test_a_job_that_old_code_cannot_read_waits_for_new_code(cluster):
    cluster.start_producer()
    old = deploy(cluster, "old", "@app.task\ndef mail(to: str): return 'old'")
    job = cluster.client.submit("shop.mail", '{"to":"a","dry_run":true}', attempts=1)
    old.until_logged("it waits for another worker")
    assert "dry_run" in eventually(lambda: job.show().last_run.error)
    deploy(cluster, "new", "@app.task\ndef mail(to: str, dry_run: bool = False): return dry_run")
    assert job.result(PATIENCE) == b"true"


def test_a_worker_sets_the_declared_schedules(cluster):
    worker = cluster.start_worker(app="scheduled:app")
    cluster.start_producer()
    client = cluster.client
    ticks = eventually(lambda: list(client.jobs(state="succeeded")))
    nominal = pydantic.TypeAdapter(datetime.datetime).validate_json(
        client.job(ticks[0].id).result()
    )
    assert round(nominal.timestamp() * 1000) == ticks[0].options.scheduled_at

    worker.until_logged("cannot set the schedule scheduled.mistyped")
    eventually(lambda: list(client.schedules("scheduled.nightly")))
    spec = client.show_schedule("scheduled.nightly").spec
    assert (spec.cron, spec.tz, spec.options.attempts) == ("30 2 * * *", "Europe/Berlin", 2)
    assert client.run_schedule("scheduled.nightly").result() == b"1"


def test_a_worker_whose_declaration_is_refused_says_so_once_and_keeps_trying(cluster):
    worker = deploy(cluster, "new", scheduled(kept=1))
    refusal = Refusal(reason=Refusal.INVALID, message=b"not today")
    with zmq.Context() as context, context.socket(zmq.ROUTER) as producer:
        producer.rcvtimeo = PATIENCE * 1000
        producer.bind(f"tcp://{cluster.address}")
        for _ in range(2):
            peer, request = producer.recv_multipart()
            assert Request.FromString(request).declare.schedules == ["shop.kept"]
            producer.send_multipart([peer, Reply(refusal=refusal).SerializeToString()])
        producer.recv_multipart()
    assert worker.log().count("cannot set the schedules: not today") == 1
    cluster.start_producer()
    assert eventually(lambda: stored_hours(cluster)) == {"kept": 1}


def scheduled(**hours):
    return "".join(f"@app.task(every='{n}h')\ndef {name}(): ...\n" for name, n in hours.items())


def stored_hours(cluster):
    specs = (each.spec for each in cluster.client.schedules())
    return {spec.name.removeprefix("shop."): spec.every_ms // 3_600_000 for spec in specs}


def test_schedules_follow_the_code_of_the_connected_workers(cluster):
    def until_stored(**hours):
        eventually(lambda: stored_hours(cluster) == {"operators": 9, **hours})

    cluster.start_producer()
    cluster.client.set_schedules([drainq.schedule("operators", "q", every="9h")])
    old = deploy(cluster, "old", scheduled(kept=1, dropped=1))
    until_stored(kept=1, dropped=1)
    new = deploy(cluster, "new", scheduled(kept=2, added=1))
    until_stored(kept=2, dropped=1, added=1)

    eventually(lambda: len(cluster.client.status().consumers) == 2)
    cluster.client.reject_release("new")
    until_stored(kept=1, dropped=1)
    cluster.client.accept_release("new")
    old.stop()
    until_stored(kept=2, added=1)

    new.stop()
    cluster.client.set_schedules([], prune=True)
    assert stored_hours(cluster) == {"kept": 2, "added": 1}
    script = "import shop; shop.app.set_schedules()"
    cluster.run(sys.executable, "-c", script, cwd=cluster.folder / "old")
    assert stored_hours(cluster) == {"kept": 1, "dropped": 1}


def test_a_worker_that_cannot_start_sets_no_schedule(cluster):
    cluster.start_producer()
    assert deploy(cluster, "bad", scheduled(never=1), "--max-memory", "lots").wait(PATIENCE) == 2
    deploy(cluster, "good", scheduled(kept=1))
    assert eventually(lambda: stored_hours(cluster)) == {"kept": 1}
