"""One job a request from many connections, each job with a random key. No consumer runs yet."""

import json

from bench.process import Command, Process, require
from bench.producer import QUEUE, Producer
from bench.rig import DRIVERS, Figures, Rig
from bench.trials import purge


def start_posting(rig: Rig, producer: Producer, queue: str, duration: str) -> Process:
    (payload,) = rig.input(1).payloads()
    load = ["wrk", "--threads=1", f"--connections={rig.sizes.connections}", "--timeout=30s"]
    load += [f"--duration={duration}", f"--script={DRIVERS / 'post_jobs.lua'}"]
    load += [f"{producer.url}/v1/queues/{queue}/jobs"]
    return rig.start(load, {"BENCH_PAYLOAD": payload.decode()})


def posted(rig: Rig, producer: Producer, queue: str, load: Process) -> Figures:
    """The rate of a load that has ended, and its slowest answer."""
    answered, errors, microseconds, slowest = map(int, load.output().splitlines()[-1].split())
    require(errors == 0, f"{errors} requests failed")
    # Each connection may have had one request unanswered when wrk stopped.
    stored, most = producer.count("waiting", queue), answered + rig.sizes.connections
    require(0 < answered <= stored <= most, f"{stored} of {answered} stored")
    return {"rate": answered / microseconds * 1e6, "slowest": slowest / 1000}


def post_briefly(rig: Rig, producer: Producer, queue: str) -> Figures:
    load = start_posting(rig, producer, queue, f"{rig.sizes.seconds}s").finish()
    return posted(rig, producer, queue, load)


def http(rig: Rig) -> Figures:
    producer = Producer(rig, http=True)
    (payload,) = rig.input(1).payloads()
    figures = producer.watched(lambda: post_briefly(rig, producer, QUEUE))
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
