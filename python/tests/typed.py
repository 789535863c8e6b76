"""For mypy --strict, which also fails on an `ignore` that has no error to hide."""

from collections.abc import AsyncIterator, Iterator

from typing_extensions import assert_type

import drainq
from drainq.testing import inline

app = drainq.App()


@app.task(attempts=5, job_timeout="1m")
def add(a: int, b: int) -> int:
    return a + b


@app.task
async def greet(name: str) -> str:
    return name


async def use(connection: object) -> None:
    assert_type(add(1, 2), int)
    assert_type(await greet("x"), str)
    assert_type(add.submit(1, b=2).result(timeout=10), int)
    assert_type(add.options(delay="5m", tenant="acme").submit(1, 2), drainq.Job[int])
    assert_type(await (await greet.asubmit("x")).aresult(), str)
    assert_type(add.map([(1, 2)]).results(), Iterator[int])
    assert_type(add.map([]).results(return_exceptions=True), Iterator[int | drainq.JobFailed])
    assert_type(app.client.submit("q", b"").result(), bytes)
    greet.options(after=[add.submit(1, 2), add.map([])], when="ended").submit("x")
    add.options(connection=connection, headers={"locale": "de"}).submit(1, 2)
    assert_type(add.job(key="order-17").result(), int)
    assert_type(app.client.job(queue="q", key="order-17"), drainq.Job[bytes])
    assert_type(app.client.status().queues[0].counts.waiting, int)
    assert_type(add.submit(1, 2).show().outcome.error, str)
    assert_type(next(app.client.jobs()), drainq.answers.Job)
    assert_type(await add.ajob(key="order-17"), drainq.Job[int])
    assert_type(await add.job(1).astate(), drainq.State)
    assert_type(await app.client.asubmit_batch("q", [b""], priority=1), drainq.Batch[bytes])
    assert_type(app.client.ajobs(state="failed"), AsyncIterator[drainq.answers.Job])
    with inline(app) as client:
        assert_type(client, drainq.Client)

    add.submit("1", 2)  # type: ignore[arg-type]
    add.submit(1)  # type: ignore[call-arg]
    await greet.asubmit(nom="x")  # type: ignore[call-arg]
    add.options(countdown=5)  # type: ignore[call-overload]
    add.options(connection=connection).submit(1, "2")  # type: ignore[arg-type]
    add.options(headers={"n": 1})  # type: ignore[dict-item]
    app.client.cancel(state="done")  # type: ignore[arg-type]
    assert app.client.status().queue  # type: ignore[attr-defined]
    assert app.client.show(1).state == "done"  # type: ignore[comparison-overlap]
