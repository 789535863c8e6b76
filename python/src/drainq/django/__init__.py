"""A Django project's application: `python -m drainq worker drainq.django:app`."""

import importlib.util
import os
from contextlib import suppress

import django
from django.apps import apps
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import autodiscover_modules

from drainq._app import App
from drainq._submit import check_name
from drainq.django import _connections


class DjangoApp(App):
    @property
    def name(self) -> str:
        """The setting DRAINQ_APP_NAME, or the project's package, as in `mysite`."""
        given = self._name or getattr(settings, "DRAINQ_APP_NAME", None)
        return check_name("application", given or _project())

    def load(self) -> None:
        """Imports the module `tasks` of every installed app, and leaves no connection open."""
        if not apps.ready:
            django.setup()
        autodiscover_modules("tasks")
        if django.VERSION >= (6,):
            _make_task_backends()
        _connections.close_for_fork()


def _make_task_backends() -> None:
    """Ours adds a queue when it is made, and no task may have asked for it yet."""
    backends = importlib.import_module("django.tasks").task_backends
    for alias in backends:
        with suppress(ImproperlyConfigured):  # Django says so to whoever uses that one.
            backends[alias]


def _project() -> str:
    """By what a project's settings modules have in common."""
    for module in (getattr(settings, "ROOT_URLCONF", None), settings.SETTINGS_MODULE):
        if isinstance(module, str) and "." in module:
            return module.partition(".")[0]
    packages = (entry.partition(".")[0] for entry in settings.INSTALLED_APPS)
    return next((package for package in packages if not _is_library(package)), "django")


def _is_library(package: str) -> bool:
    spec = importlib.util.find_spec(package)
    return f"-packages{os.sep}" in str(spec and spec.origin)


app = DjangoApp()
app.around(_connections.like_a_request)
