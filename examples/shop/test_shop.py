from datetime import date
from decimal import Decimal
from unittest import mock

import drainq
import pytest
import shop
from drainq.testing import Engine


def test_an_order_that_is_placed_twice_gets_one_receipt(drainq_engine: Engine) -> None:
    drainq_engine.work(shop.app)
    order = shop.Order(7, "customer@example.com", Decimal("5.00"))
    with mock.patch("shop.send_mail", side_effect=[OSError("try again"), None]) as send_mail:
        shop.place(order)
        shop.place(order)
        drainq_engine.join()
    assert send_mail.call_args_list == [mock.call(order.email, "Order 7: 5.00 received")] * 2


def test_a_bad_address_is_not_retried(drainq_engine: Engine) -> None:
    drainq_engine.work(shop.app)
    with pytest.raises(drainq.JobFailed, match="no usable address"):
        shop.place(shop.Order(8, "nobody", Decimal(1))).result(timeout=30)


def test_a_report_that_runs_again_adds_no_jobs(drainq_engine: Engine) -> None:
    drainq_engine.work(shop.app)
    report = shop.report.submit(date(2030, 1, 3), days=3)
    summing = report.result(timeout=30)
    assert shop.total.job(summing).result(timeout=30) == Decimal("63.00")

    drainq_engine.client.retry(job=report.id, state="succeeded")
    assert report.result(timeout=30) == summing
    assert len(list(drainq_engine.client.jobs(queue="shop.takings"))) == 3
