from datetime import date
from decimal import Decimal
from unittest import mock

import drainq
import pytest
import shop
from drainq.testing import Engine, inline


def test_an_order_that_is_placed_twice_gets_one_receipt(drainq_engine: Engine) -> None:
    drainq_engine.work(shop.app)
    order = shop.Order(7, "customer@example.com", Decimal("5.00"))
    with mock.patch("shop.send_mail", side_effect=[OSError("try again"), None]) as send_mail:
        shop.place(order)
        shop.place(order)
        drainq_engine.join()
    assert send_mail.call_args_list == [mock.call(order.email, "Order 7: 5.00 received")] * 2


def test_a_bad_address_is_not_retried() -> None:
    with inline(shop.app), pytest.raises(drainq.PermanentFailure, match="no usable address"):
        shop.place(shop.Order(8, "nobody", Decimal(1)))


def test_a_report_that_runs_again_adds_no_jobs() -> None:
    with inline(shop.app) as client:
        report = shop.report.submit(date(2030, 1, 3), days=3)
        summing = report.result()
        assert shop.total.job(summing).result() == Decimal("63.00")

        client.retry(job=report.id, state="succeeded")
        assert report.result() == summing
        assert len(list(client.jobs(queue="shop.takings"))) == 3
