"""The HTTP API under load, and what an open dashboard costs."""

import json
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from bench.process import PATIENCE_SECONDS, require
from bench.producer import QUEUE, Producer
from bench.rig import DRIVERS, Figures, Rig, free_port

CONNECTIONS = 50

# What producer/http/static/app.js asks for, and how often.
DASHBOARD_REQUEST = "/v1/status?details=true"
DASHBOARD_PAUSE_SECONDS = 1


def _serve(rig: Rig) -> tuple[Producer, str]:
    address = f"127.0.0.1:{free_port()}"
    return Producer(rig, options=["--http", address]), f"http://{address}"


def _get(url: str) -> Any:
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(url, timeout=PATIENCE_SECONDS) as response:
        return json.load(response)


def submissions(rig: Rig) -> Figures:
    producer, url = _serve(rig)
    (payload,) = rig.input(1).payloads()
    load = ["wrk", "--threads=1", f"--connections={CONNECTIONS}", "--timeout=30s"]
    load += [f"--duration={rig.sizes.seconds}s", f"--script={DRIVERS / 'post_jobs.lua'}"]
    run = rig.start([*load, f"{url}/v1/queues/{QUEUE}/jobs"], {"BENCH_PAYLOAD": payload.decode()})
    answered, errors, microseconds = map(int, run.finish().output().splitlines()[-1].split())
    require(errors == 0, f"{errors} requests failed")

    # Each connection may have had one request unanswered when wrk stopped.
    stored = producer.count("waiting")
    require(0 < answered <= stored <= answered + CONNECTIONS, f"{stored} of {answered} were stored")
    producer.consume()
    last = _get(f"{url}/v1/jobs/{stored}?wait=30s")
    require(last["output"] == payload.decode(), "the last job's output differs from its payload")
    return {"rate": answered / microseconds * 1e6}


def dashboard(rig: Rig) -> Figures:
    """Makes the page's requests without a browser, which would take its CPU from the producer."""
    jobs = rig.input(rig.sizes.jobs)
    producer, url = _serve(rig)
    producer.consume()
    closed = threading.Event()

    def watch() -> None:
        while not closed.is_set():
            require(_get(url + DASHBOARD_REQUEST)["store"] == "ok", "the dashboard saw a failure")
            closed.wait(DASHBOARD_PAUSE_SECONDS)

    with ThreadPoolExecutor() as threads:
        watching = threads.submit(watch)
        try:
            figures = producer.echo(jobs)
        finally:
            closed.set()
        watching.result()
    return figures
