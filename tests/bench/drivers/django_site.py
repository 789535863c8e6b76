"""A Django project with the usual applications and one task, for drainq or else for Celery."""

import os
import time

import django
from django.conf import settings

CONTRIBUTED = ("admin", "auth", "contenttypes", "messages", "sessions", "staticfiles")


def wait() -> None:
    os.write(2, b"waiting\n")
    time.sleep(3600)


settings.configure(
    INSTALLED_APPS=[f"django.contrib.{name}" for name in CONTRIBUTED],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
)
django.setup()

if broker := os.environ.get("BENCH_REDIS"):
    from celery import Celery

    app = Celery(broker=f"{broker}/0")
    app.task(name="wait")(wait)
else:
    import drainq.django

    app = drainq.django.app
    app.task(queue="wait")(wait)
