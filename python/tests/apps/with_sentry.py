"""Tasks that report to SENTRY_DSN, with the SDK's options in SENTRY_OPTIONS."""

import asyncio
import json
import logging
import os
import sys
import threading
import time

import sentry_sdk
from sentry_sdk.integrations.logging import LoggingIntegration

import drainq
from drainq.sentry import DrainqIntegration

integration = DrainqIntegration(monitor_schedules=True, exclude_schedules=[r".*\.unwatched"])
sentry_sdk.init(
    integrations=[integration, LoggingIntegration(event_level=logging.ERROR)],
    auto_enabling_integrations=False,
    **{"traces_sample_rate": 1.0} | json.loads(os.environ.get("SENTRY_OPTIONS", "{}")),
)
sentry_sdk.set_tag("everywhere", "yes")
app = drainq.App(defaults={"attempts": 1, "backoff": "1ms"})
log = logging.getLogger("with_sentry")
pair = threading.Barrier(2)
arrived = []


def leave_traces(name):
    if name != "nobody":
        sentry_sdk.set_user({"id": name})
        sentry_sdk.set_tag(name, "yes")
        log.warning(name)


@app.task
def fail_as(name: str, in_pairs: bool = False) -> None:
    leave_traces(name)
    if in_pairs:
        pair.wait()
    raise ValueError(name)


@app.task
async def fail_async_as(name: str, in_pairs: bool = False) -> None:
    leave_traces(name)
    arrived.append(name)
    while in_pairs and len(arrived) < 2:
        await asyncio.sleep(0.01)
    raise ValueError(name)


@app.task(attempts=2)
def log_and_raise() -> None:
    try:
        raise KeyError(drainq.current_job().attempt)
    except KeyError:
        log.exception("it went wrong")
        raise


@app.task
def sign_in(name: str, password: str) -> None:
    del password  # A task's own variables are for another setting of Sentry's.
    raise PermissionError


@app.task
def snooze_once() -> None:
    job = drainq.current_job()
    if not job.checkpoint:
        job.save_checkpoint(True)
        raise drainq.Snooze("1ms")
    sys.exit(0)


@app.task
def tell(count: int) -> None:
    for n in range(count):
        sentry_sdk.capture_message(str(n))


@app.task
def crash() -> None:
    os._exit(1)


@app.task
def hang() -> None:
    print("hanging", flush=True)
    time.sleep(600)


@app.task
async def hang_async() -> None:
    print("hanging", flush=True)
    await asyncio.sleep(600)


@app.task(cron="0 0 29 2 *", tz="europe/berlin", job_timeout="90s", attempts=2)
def leap() -> None:
    snooze_once() if drainq.current_job().attempt == 2 else 1 / 0


@app.task(every="1000d")
def unwatched() -> None:
    pass
