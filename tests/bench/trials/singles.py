"""One job a request from many connections, each job with a random key. No consumer runs yet."""

import json

from bench.process import Command, require
from bench.producer import QUEUE, Producer
from bench.rig import DRIVERS, Figures, Rig
from bench.trials import purge


def http(rig: Rig) -> Figures:
    producer = Producer(rig, http=True)
    (payload,) = rig.input(1).payloads()
    connections = rig.sizes.connections
    load = ["wrk", "--threads=1", f"--connections={connections}", "--timeout=30s"]
    load += [f"--duration={rig.sizes.seconds}s", f"--script={DRIVERS / 'post_jobs.lua'}"]
    load += [f"{producer.url}/v1/queues/{QUEUE}/jobs"]

    def post() -> Figures:
        printed = rig.start(load, {"BENCH_PAYLOAD": payload.decode()}).finish().output()
        answered, errors, microseconds = map(int, printed.splitlines()[-1].split())
        require(errors == 0, f"{errors} requests failed")
        # Each connection may have had one request unanswered when wrk stopped.
        stored = producer.count("waiting")
        require(0 < answered <= stored <= answered + connections, f"{stored} of {answered} stored")
        return {"rate": answered / microseconds * 1e6}

    figures = producer.watched(post)
    producer.consume()
    first = json.loads(producer.get("/v1/jobs/1?wait=30s"))
    require(first["output"] == payload.decode(), "a job's output differs from its payload")
    return figures


def client(rig: Rig) -> Figures:
    jobs = rig.input(rig.sizes.single)
    producer = Producer(rig, http=True)
    driver: Command = [rig.programs / "drainq-bench-client", "submit", producer.address, QUEUE]
    ids: list[int] = []

    def submit() -> Figures:
        run = rig.start([*driver, jobs.path, rig.sizes.connections]).finish()
        seconds, *printed = run.output().split()
        ids.extend(map(int, printed))
        return {"rate": jobs.count / float(seconds)}

    figures = producer.watched(submit)
    require(len(set(ids)) == jobs.count == producer.count("waiting"), "not every job was stored")
    producer.consume()
    producer.process.until("running its jobs", lambda: producer.count("succeeded") == jobs.count)
    for job, payload in list(zip(ids, jobs.payloads(), strict=True))[::100]:
        output = json.loads(producer.get(f"/v1/jobs/{job}"))["output"]
        require(output == payload.decode(), "a job's output differs from its payload")
    return {**figures, "purge": purge.rate(producer, jobs.count)}
