"""A shop's background work: mail with retries, a report by map and reduce, and a nightly run.

python -m drainq dev shop:app     # in this folder
python shop.py                    # in another terminal
pytest                            # needs neither
"""

import asyncio
import logging
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal

import drainq

app = drainq.App()
log = logging.getLogger("shop")


@dataclass
class Order:
    number: int
    email: str
    amount: Decimal


class MailServerBusy(Exception):
    pass


async def send_mail(to: str, text: str) -> None:
    """Stands in for a mail server."""
    await asyncio.sleep(0.05)
    log.info("mailed %s: %s", to, text)


@app.task(attempts=5, backoff="100ms", job_timeout="1m")
async def send_receipt(order: Order) -> None:
    if "@" not in order.email:
        raise drainq.PermanentFailure(f"order {order.number} has no usable address")
    try:
        await send_mail(order.email, f"Order {order.number}: {order.amount} received")
    except MailServerBusy:
        raise drainq.Snooze("1s", "queue") from None


@app.task
def takings(day: date) -> Decimal:
    """Stands in for a slow query."""
    return Decimal(day.day) * Decimal("10.50")


@app.task
def total() -> Decimal:
    return sum(drainq.current_job().results(), Decimal(0))


@app.task(cron="30 2 * * *", tz="Europe/Berlin")
def report(last_day: date | None = None, days: int = 7) -> int:
    """Submits a job for each day and one that adds them up, and returns that one's id.

    Both are named after this job, so running it again adds nothing.
    """
    job = drainq.current_job()
    last = last_day or (job.scheduled_at.date() if job.scheduled_at else date.today())
    name = f"report-{job.id}"
    each_day = takings.map((last - timedelta(n) for n in range(days)), batch=name)
    return total.options(after=each_day, with_results=True, idempotency_key=name).submit().id


def place(order: Order) -> drainq.Job[None]:
    return send_receipt.options(idempotency_key=f"order-{order.number}").submit(order)


if __name__ == "__main__":
    place(Order(1, "customer@example.com", Decimal("19.90"))).result(timeout=30)
    print("The receipt is sent.")
    summing = report.submit(date(2030, 1, 31), days=31).result(timeout=30)
    print("January's takings:", total.job(summing).result(timeout=30))
