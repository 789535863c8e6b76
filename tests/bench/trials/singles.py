"""One job a request from many connections, each job with a random key. No consumer runs yet."""

import json
import secrets

from bench.process import Command, Process, require
from bench.producer import QUEUE, Producer
from bench.rig import DRIVERS, Figures, Rig
from bench.trials import purge


def start_posting(rig: Rig, producer: Producer, queue: str, duration: str) -> Process:
    (payload,) = rig.input(1).payloads()
    load = ["wrk", "--threads=1", f"--connections={rig.sizes.connections}", "--timeout=30s"]
    load += [f"--duration={duration}", f"--script={DRIVERS / 'post_jobs.lua'}"]
    load += [f"{producer.url}/v1/queues/{queue}/jobs"]
    seed = str(secrets.randbits(48))
    return rig.start(load, {"BENCH_PAYLOAD": payload.decode(), "BENCH_SEED": seed})


def totals(load: Process) -> Figures:
    """Of a load that has ended. The times are those of its answers, in milliseconds."""
    answered, errors, microseconds, p99, slowest = map(int, load.output().splitlines()[-1].split())
    require(errors == 0, f"{errors} requests failed")
    rate = answered / microseconds * 1e6
    return {"answered": answered, "rate": rate, "p99": p99 / 1000, "slowest": slowest / 1000}


def require_stored(rig: Rig, stored: int, *loads: Figures) -> None:
    """Every answer stands for a new job, and none for a duplicate."""
    answered = sum(load["answered"] for load in loads)
    # Each connection may have had one request unanswered when wrk stopped.
    most = answered + rig.sizes.connections * len(loads)
    require(0 < answered <= stored <= most, f"{stored} of {answered} stored")


def posted(rig: Rig, producer: Producer, queue: str, load: Process) -> Figures:
    figures = totals(load)
    require_stored(rig, producer.count("waiting", queue), figures)
    return figures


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
