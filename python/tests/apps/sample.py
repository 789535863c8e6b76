"""The tests' tasks. A worker runs in the test's folder, which has the files `marks` and `gate`."""

from __future__ import annotations

import asyncio
import dataclasses
import datetime
import decimal
import functools
import gc
import logging
import multiprocessing
import os
import socket
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import pydantic

import drainq

app = drainq.App()
log = logging.getLogger("sample")
audit = logging.getLogger("audit")
audit.propagate = False
silenced = logging.getLogger("silenced")
silenced.propagate = False
silenced.addHandler(logging.NullHandler())


def mark(text):
    with open("marks", "a") as file:
        file.write(f"{text}\n")


def pass_gate():
    while not os.path.exists("gate"):
        time.sleep(0.05)


ENDLESS_SCRIPT = "trap '' TERM; setsid sleep 3600 & echo child $! >> marks; wait"


def compute_for_ever():
    try:
        while True:
            pass
    finally:
        mark("thread ended")


@app.around
@contextmanager
def hook():
    with (
        suppress(BaseException) if drainq.current_job().tenant == "hook-swallows" else nullcontext()
    ):
        yield
    if drainq.current_job().queue == "sample.careless":
        mark("committed")
    if drainq.current_job().tenant == "hook-fails":
        raise OSError("the commit failed")


@app.task
def add(a: int, b: int = 1) -> int:
    return a + b


@app.task
async def double(n: int) -> int:
    await asyncio.sleep(0)
    return 2 * n


def traced(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)

    return wrapper


@app.task
@traced
async def wrapped(n: int) -> int:
    await asyncio.sleep(0)
    return n + drainq.current_job().attempt


@app.task
def echo(order: Order) -> Order:
    assert isinstance(order.lines[0], Line)
    return order


@dataclasses.dataclass
class Line:
    price: decimal.Decimal
    day: datetime.date


class Order(pydantic.BaseModel):
    id: uuid.UUID = pydantic.Field(alias="orderId")
    at: datetime.datetime
    lines: list[Line]


@app.task
def shapes(first: bytes, /, second: float = 2, *rest: int, key: str = "k", **more: bool) -> str:
    return repr((first, second, rest, key, more))


@app.task
def tag(names: set[str], ids: frozenset[int] | None) -> None: ...


@app.task
def untyped(value):
    return value


@app.task(attempts=1)
def fail(message: str) -> None:
    print("a stray print")
    log.info("about to fail")
    audit.warning("kept apart")
    raise ValueError(message)


@app.task(attempts=1)
async def afail(message: str) -> None:
    log.warning("about to fail with %s", message)
    audit.warning("kept apart")
    raise ValueError(message)


@app.task(attempts=3, backoff="1ms")
def misbehave(how: str) -> int:
    job = drainq.current_job()
    if how == "twice" and job.attempt < 3:
        raise OSError
    if how == "for good":
        raise drainq.PermanentFailure("no such customer")
    if how == "snooze" and job.checkpoint is None:
        job.save_checkpoint({"snoozed": True})
        raise drainq.Snooze("10ms")
    if how == "exit":
        sys.exit(3)
    if how == "abort" and job.checkpoint is None:
        job.save_checkpoint("saved")
        os.kill(os.getpid(), 9)
    if how == "abort":
        assert job.checkpoint == "saved"
    if how == "die" and job.attempt == 1:
        os._exit(1)
    if how == "surrogate":
        raise OSError("bad \udc80 name")
    return object() if how == "bad result" else job.attempt


@app.task
def describe() -> dict[str, object]:
    job = drainq.current_job()
    names = "id queue attempt max_attempts batch group tenant traceparent scheduled_at checkpoint"
    return {name: getattr(job, name) for name in names.split()}


@app.task
def envelope() -> tuple[dict[str, str], datetime.datetime]:
    return drainq.current_job().headers, drainq.current_job().submitted_at


@app.task
def exits() -> None:
    mark("worked")
    sys.exit(0)


@app.task(attempts=2, backoff="1ms", retry_on=(OSError,))
def picky(kind: str) -> None:
    raise {"os": ConnectionError, "key": KeyError}[kind]


@app.task(attempts=3, backoff="1ms")
async def grouped(how: str) -> int:
    async def part():
        raise drainq.Snooze("1ms") if how == "snooze" else drainq.PermanentFailure("gone")

    job = drainq.current_job()
    if not job.checkpoint:
        job.save_checkpoint(how == "snooze")
        async with asyncio.TaskGroup() as group:
            group.create_task(part())
    return job.attempt


@app.task(attempts=1)
def uses_loop(how: str) -> None:
    loop = asyncio.get_event_loop()
    loop.run_until_complete(asyncio.sleep(0))
    loop.close() if how == "close" else asyncio.run(asyncio.sleep(0))


@app.task(attempts=1, job_timeout="3s")
async def slow_mail() -> None:
    mark("mailing")
    while "finally" not in Path("marks").read_text():
        await asyncio.sleep(0.05)
    await asyncio.sleep(0.1)


@app.task(attempts=1, job_timeout="200ms")
def careless() -> str:
    with suppress(BaseException):
        time.sleep(3600)
    return "half"


@app.task
async def block(seconds: float) -> None:
    mark("blocking")
    time.sleep(seconds)


@app.task
def process_id() -> int:
    return os.getpid()


@app.task(attempts=1)
def log_for_ever() -> None:
    logging.root.handlers[0].acquire()  # As when a stop comes inside a handler.
    mark("locked")
    compute_for_ever()


@app.task
def held(n: int) -> int:
    mark("started")
    drainq.current_job().progress("at the gate")
    log.info("held %d", n)
    pass_gate()
    mark(f"done {n}")
    return os.getpid()


@app.task
async def aheld(n: int) -> int:
    mark("started")
    while not os.path.exists("gate"):
        await asyncio.sleep(0.05)
    mark(f"done {n}")
    return os.getpid()


@app.task(attempts=1)
def endless(how: str) -> object:
    job = drainq.current_job()
    if job.checkpoint:
        return job.checkpoint
    try:
        mark("started")
        while how == "computing":
            pass
        if how == "sleeping":
            job.sleep("1h")
        if how == "waiting for a job":
            app.client.submit("nobody", "").result()
        if how == "subprocess":
            return subprocess.run(["sh", "-c", ENDLESS_SCRIPT], check=False).returncode
        near, _far = socket.socketpair()
        return near.recv(1)
    except Exception:
        mark("swallowed")
    finally:
        mark("finally")
        job.save_checkpoint("carried on")


@app.task(attempts=1)
async def aendless(how: str) -> object:
    job = drainq.current_job()
    if job.checkpoint:
        return job.checkpoint
    try:
        mark("started")
        if how == "subprocess":
            shell = await asyncio.create_subprocess_shell(ENDLESS_SCRIPT)
            try:
                return await shell.wait()
            finally:
                shell.kill()
        if how == "thread":
            await asyncio.to_thread(compute_for_ever)
        if how == "blocking":
            time.sleep(3600)
        if how == "blocking in a part":
            await asyncio.gather(block(3600))
        await asyncio.sleep(3600)
    finally:
        await asyncio.sleep(0) if how != "blocking" else time.sleep(0.3)
        mark("finally")
        job.save_checkpoint("carried on")


@app.task
def brief(n: int) -> int:
    mark(n)
    time.sleep(0.1)
    while os.path.exists("hold"):
        time.sleep(0.2)
    return os.getpid()


@app.task
async def abrief(n: int) -> int:
    mark(n)
    await asyncio.sleep(0.1)
    while os.path.exists("hold"):
        await asyncio.sleep(0.2)
    return os.getpid()


@app.task(attempts=1)
def spin(rounds: int) -> int:
    return sum(1 for _ in range(rounds))


@app.task(attempts=1)
def forking() -> int | None:
    child = multiprocessing.get_context("fork").Process(target=log.info, args=("from a child",))
    child.start()
    child.join()
    return child.exitcode


@app.task
def nested(n: int) -> int:
    return add.options(step="add").submit(n, n).result()


@app.task
def gather() -> list[str]:
    results = drainq.current_job().results(return_exceptions=True)
    return [repr(each.error if isinstance(each, drainq.JobFailed) else each) for each in results]


@app.task
def total() -> int:
    return sum(drainq.current_job().results())


@app.task(attempts=1)
async def fail_after_a_part() -> None:
    part = asyncio.create_task(asyncio.sleep(0))
    await part
    raise ValueError


@app.task
async def jobs_in_memory() -> int:
    gc.collect()
    return sum(isinstance(each, drainq.CurrentJob) for each in gc.get_objects())
