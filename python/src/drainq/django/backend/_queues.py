"""Which queue a task of `django.tasks` has.

A worker's queues are fixed when it has imported the apps' `tasks` modules. A function that those
bring in has a queue of its own. Any other goes to a shared queue, and is imported for its job.
"""

import ast
import inspect
import json
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from functools import cached_property, lru_cache
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from django.apps import apps
from django.tasks.base import Task
from django.tasks.exceptions import InvalidTask
from django.utils.module_loading import module_has_submodule

from drainq import answers
from drainq._current import current_job
from drainq._run import job_log
from drainq._task import Submitter
from drainq._task_errors import PermanentFailure, Snooze
from drainq.django import app
from drainq.django.backend._results import AnyTask
from drainq.django.backend._running import arun, run

_LONGEST_DEPLOY = timedelta(minutes=10)

# Django makes a backend for each thread, so what they share is here.
_adding = threading.Lock()
_known: dict[str, "_Known"] = {}
_shared: Submitter[..., Any] | None = None


@dataclass
class _Known:
    task: AnyTask
    own_queue: Submitter[..., Any]
    importers: list[str]
    """The modules whose import was under way when it was defined."""

    @cached_property
    def is_found_at_start(self) -> bool:
        if not apps.apps_ready:
            return False
        if any(f"{config.name}.tasks" in self.importers for config in apps.get_app_configs()):
            return True
        # Here something else has imported it first, but a `tasks` module may name it too.
        home = self.task.func.__module__
        return home in self.importers and any(
            value is self.task
            # A package gets its modules as attributes, whoever imports them.
            or (value is sys.modules.get(home) and not home.startswith(f"{module.__name__}."))
            for module in _tasks_modules()
            for value in list(vars(module).values())
        )


def add(task: AnyTask) -> None:
    with _adding:
        if task.module_path not in _known:
            own_queue = app.task(queue=task.module_path)(_runner(task))
            _known[task.module_path] = _Known(task, own_queue, list(_importers()))


def add_shared_queue() -> None:
    global _shared
    with _adding:
        _shared = _shared or app.task(queue=f"{app.name}.other_tasks")(_run_other)


def queue_for(task: AnyTask) -> tuple[Submitter[..., Any], list[str]]:
    """Where its jobs go, and what they take there before `args` and `kwargs`."""
    known = _known[task.module_path]
    if known.is_found_at_start:
        return known.own_queue, []
    path, module = task.module_path, sys.modules.get(task.func.__module__)
    if not _declared(module, path) or not _source_has_task(path):
        raise InvalidTask(
            f"no worker could import {task.module_path} as a task: "
            "define it in the module `tasks` of an installed app"
        )
    assert _shared
    return _shared, [task.module_path]


def is_placed(task: AnyTask) -> bool:
    """Whether `queue_for` has done its imports, which might query and so must not be on a loop."""
    return "is_found_at_start" in vars(_known[task.module_path])


def task_of(job: answers.Job) -> AnyTask:
    """Raises LookupError for a job that is none of this project's."""
    if _shared and job.queue == _shared.queue:
        return _imported(json.loads(job.payload)["task"])
    if job.queue not in _known:
        _tasks_modules()
    return _known[job.queue].task


def is_loaded(job: answers.Job) -> bool:
    """Whether `task_of` finds it with no import."""
    return job.queue in _known


def _runner(task: AnyTask) -> Any:
    def plain(args: list[Any], kwargs: dict[str, Any]) -> Any:
        return run(task, args, kwargs)

    async def coroutine(args: list[Any], kwargs: dict[str, Any]) -> Any:
        return await arun(task, args, kwargs)

    return coroutine if inspect.iscoroutinefunction(task.func) else plain


def _run_other(task: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """For an `async def` it returns the coroutine, which the worker gives a loop of its own."""
    try:
        found = _imported(task)
    except _Missing as error:
        job = current_job()
        if datetime.now(timezone.utc) - job.submitted_at > _LONGEST_DEPLOY:
            raise PermanentFailure(f"{error}: deploy its module to the workers") from None
        job_log.warn(job, f"it waits for a worker with newer code: {error}")
        raise Snooze("5s") from None
    return _runner(found)(args, kwargs)


class _Missing(LookupError):
    pass


def _imported(path: str) -> AnyTask:
    """Only a task comes of it, whatever a payload names."""
    home = path.rpartition(".")[0]
    module = import_module(home) if _source_has_task(path) else sys.modules.get(home)
    if not (task := _declared(module, path)):
        raise _Missing(f"this code has no task {path}")
    return task


@lru_cache(maxsize=4096)
def _source_has_task(path: str) -> bool:
    """It reads the module and runs nothing: a payload must not make a worker import a script."""
    *parts, name = path.split(".")
    is_script = "__main__" in parts or "__mp_main__" in parts
    if not parts or is_script or not all(map(str.isidentifier, parts)):
        return False
    try:
        spec = find_spec(parts[0])
    except ValueError:  # It is loaded, and is no file's module.
        return False
    for part in parts[1:]:
        spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
    if not spec or not spec.origin or not spec.origin.endswith(".py"):
        return False
    source = Path(spec.origin).read_bytes()
    return any(
        b"django.tasks" in source or any("task" in ast.unparse(d) for d in each.decorator_list)
        for each in ast.walk(ast.parse(source))
        if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef) and each.name == name
    )


def _declared(module: ModuleType | None, path: str) -> "AnyTask | None":
    values = list(vars(module).values()) if module else []
    # Not isinstance, which would evaluate lazy objects.
    tasks = (value for value in values if issubclass(type(value), Task))
    return next((task for task in tasks if task.module_path == path), None)


def _tasks_modules() -> list[ModuleType]:
    having = [each for each in apps.get_app_configs() if module_has_submodule(each.module, "tasks")]
    return [import_module(f"{config.name}.tasks") for config in having]


def _importers() -> Iterator[str]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name == "<module>":
            yield frame.f_globals.get("__name__", "")
