"""A Django project's application: `python -m drainq worker drainq.django:app`."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

import django
from django.apps import apps
from django.db import close_old_connections, reset_queries
from django.utils.module_loading import autodiscover_modules

from drainq._app import App


class DjangoApp(App):
    def load(self) -> None:
        """Imports the module `tasks` of every installed app."""
        if not apps.ready:
            django.setup()
        autodiscover_modules("tasks")


app = DjangoApp()


@app.around
@contextmanager
def _like_a_request() -> Iterator[None]:
    """Honours CONN_MAX_AGE, and drops broken connections."""
    if asyncio._get_running_loop():
        yield  # A coroutine's queries run on another thread, with that thread's connections.
        return
    reset_queries()
    close_old_connections()
    try:
        yield
    finally:
        close_old_connections()
