"""Tasks with steps. Marks and the gate are those of sample.py."""

import asyncio
import logging
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date

from sample import mark

import drainq

app = drainq.App(defaults={"backoff": "1ms"})


@dataclass
class Receipt:
    number: int
    day: date


class Declined(Exception):
    def __init__(self, code, text):
        super().__init__(text)
        self.code = code


def noted(text):
    mark(text)
    return text


def charge(number: int) -> Receipt:
    mark(f"charge {number} {drainq.current_job().step_key}")
    return Receipt(number, date(2027, 1, 2))


def at_gate(text):
    mark(f"{text} {drainq.current_job().step_key}")
    while not os.path.exists("gate"):
        time.sleep(0.01)


@app.task
def refund(receipt: Receipt) -> None:
    mark(f"refund {receipt.number} {receipt.day.year}")


@app.task
def ship(receipt: Receipt) -> str:
    return f"shipped {receipt.number}"


@app.task
def order(number: int, cool_off: str = "600ms") -> str:
    job = drainq.current_job()
    receipt = job.step("charge", charge, number, undo=refund)
    job.sleep(cool_off, step="cool-off")
    try:
        answer = job.wait("approval", signals=["approved"], timeout="7d").value
    except Exception:
        mark("swallowed")
        raise
    if answer != "yes":
        raise drainq.PermanentFailure("not approved")
    return ship.options(step="ship").submit(receipt).result()


@app.task
async def aorder(number: int) -> list[str]:
    job = drainq.current_job()

    async def branch() -> str:
        for page in range(3):
            await job.astep(f"page-{page}", asyncio.sleep, 0.02)
        return await job.astep("asked", noted, "asked")

    asked, signal, _ = await asyncio.gather(
        branch(), job.await_signal("reply"), job.asleep("600ms", step="nap")
    )
    child = await ship.options(step="ship").asubmit(Receipt(number, date.min))
    return [asked, signal.value, await child.aresult()]


@app.task
async def race() -> str:
    job = drainq.current_job()
    waits = [asyncio.ensure_future(job.await_signal(name)) for name in "ab"]
    await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    mark("went on")
    return "done"


@app.task
def cut_short() -> None:
    job = drainq.current_job()
    job.step("first", noted, "first")
    job.step("second", at_gate, "second")


@app.task
def square(n: int) -> int:
    if n < 0:
        raise drainq.PermanentFailure("negative")
    return n * n


@app.task
def total(numbers: list[int]) -> int:
    return sum(square.options(step="squares").map(numbers).results())


@app.task
def impatient() -> str:
    child = app.client.submit("nobody", "x", step="child")
    try:
        child.result("100ms")
    except TimeoutError:
        return drainq.current_job().wait("go").name
    return "it ended"


@app.task
def deadlocks() -> int:
    return square.submit(2).result()


@app.task
def falls_back() -> str:
    def primary() -> str:
        mark("primary")
        if not os.path.exists("gate"):
            raise Declined(402, "no funds for secret-token")
        return "primary"

    job = drainq.current_job()
    try:
        way = job.step("primary", primary)
    except Declined as error:
        way = job.step("fallback", noted, f"fallback {error.code}")
    job.wait("go")
    return way


@app.task(attempts=3)
def flaky(steps: int) -> int:
    """Each step fails twice."""

    def work(name: str) -> None:
        with open(name, "a+") as file:
            file.write("x")
            if file.tell() < 3:
                raise OSError(name)

    for number in range(steps):
        drainq.current_job().step(f"work-{number}", work, f"work-{number}")
    return steps


@app.task(attempts=3)
async def one_of_many_fails() -> list[int]:
    job, gate = drainq.current_job(), asyncio.Semaphore(1)

    def work(number: int) -> int:
        if number == 1 and not os.path.exists("failed"):
            open("failed", "w").close()
            raise OSError("once")
        return number

    async def limited(number: int) -> int:
        async with gate:
            return await job.astep(f"n-{number}", work, number)

    return await asyncio.gather(*map(limited, range(4)))


@app.task
def threads() -> list[int]:
    job = drainq.current_job()
    with ThreadPoolExecutor(4) as pool:
        numbers = list(pool.map(lambda n: job.step(f"n-{n}", abs, -n), range(40)))
    job.wait("go")
    return numbers


@app.task(attempts=1)
def misuse(how: str) -> None:
    job = drainq.current_job()
    if how == "twice":
        job.step("page", int)
        job.step("page", int)
    if how == "large":
        job.step("large", lambda: "x" * (1 << 20))
    if how == "unfit":
        job.step("unfit", lambda: {1, 2})
    if how == "name":
        job.step("two\nlines", int)


@app.task(attempts=1)
async def blocks_the_loop() -> None:
    drainq.current_job().step("plain", int)


@app.task
def times_out() -> None:
    drainq.current_job().wait("approval", timeout="50ms")


@app.task
def stubborn() -> str:
    try:
        drainq.current_job().wait("go")
    except BaseException:
        return "swallowed"
    return "signalled"


@app.task
def long(steps: int, waits: int) -> int:
    job, result = drainq.current_job(), 0
    for number in range(steps):
        result += job.step(f"n-{number}", abs, number)
        if (number + 1) % (steps // waits) == 0:
            job.wait(f"w-{number}", "go")
    return result


class HideSecrets(logging.Formatter):
    def format(self, record):
        return super().format(record).replace("secret-token", "…")


@app.on_start
def hide_secrets():
    if "HIDE_SECRETS" in os.environ:
        logging.basicConfig()
        logging.root.handlers[0].setFormatter(HideSecrets())


@app.task(attempts=1)
async def both_try_again(falls_back=False):
    job, tried = drainq.current_job(), set()

    async def once_fails(name):
        await asyncio.sleep(0)
        if name not in tried:
            tried.add(name)
            raise ConnectionError(name)
        return name

    async def branch(name):
        try:
            return await job.astep(name, once_fails, name)
        except ConnectionError:
            if falls_back and name == "b":
                return await job.astep("fallback", tried.add, "fallback")
            while len(tried) < 2 + falls_back:
                await asyncio.sleep(0)
            return await job.astep(name, once_fails, name)

    return await asyncio.gather(branch("a"), branch("b"))


@app.task(attempts=1)
def sees_the_same_twice():
    job = drainq.current_job()
    seen = [job.step("pair", lambda: (1, 2))]
    for name, kind, work in (
        ("run", subprocess.CalledProcessError, lambda: subprocess.run(["false"], check=True)),
        ("decode", UnicodeDecodeError, lambda: b"\xff".decode()),
        ("open", FileNotFoundError, lambda: os.stat("/no/such/file")),
    ):
        try:
            job.step(name, work)
        except kind as error:
            seen += [str(error), getattr(error, "cmd", None), getattr(error, "filename", None)]
    mark(repr(seen))
    job.wait("go")


@app.task(attempts=1)
def waits_in_a_step():
    job = drainq.current_job()
    job.step("outer", lambda: job.sleep("1h", step="inner"))


@app.task(attempts=1)
def gives_up_a_wait():
    job = drainq.current_job()

    async def both():
        waits = [job.await_signal(f"go-{n}") for n in range(40)]
        await asyncio.gather(job.astep("work", int, "x"), *waits)

    asyncio.run(both())


@app.task(attempts=1)
def refuses():
    raise drainq.PermanentFailure("no")


@app.task
def outlives_its_child():
    try:
        return refuses.options(step="child").submit().result()
    except drainq.JobFailed:
        return "handled"
