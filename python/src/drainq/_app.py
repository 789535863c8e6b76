"""An application: a set of tasks, with their schedules and hooks."""

import functools
import inspect
import sys
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Any, Protocol, TypeVar, overload

from typing_extensions import Unpack

from drainq._client import Client, schedule
from drainq._errors import UsageError
from drainq._options import TaskOptions, over_defaults, to_wire
from drainq._submit import check_name
from drainq._task import AsyncTask, Definition, ErrorKinds, P, R, Task
from drainq._units import Duration
from drainq.answers import Missed, Overlap, ScheduleSpec

Around = Callable[[], AbstractContextManager[object] | AbstractAsyncContextManager[object]]
A = TypeVar("A", bound=Around)
S = TypeVar("S", bound=Callable[[], object])


class _Decorator(Protocol):
    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, function: Callable[P, Coroutine[Any, Any, R]], /
    ) -> AsyncTask[P, R]: ...
    @overload
    def __call__(self, function: Callable[P, R], /) -> Task[P, R]: ...


class App:
    """A set of tasks. The first arguments are Client's, and nothing connects until it must.

    `defaults` are job options for all its tasks. `name` marks its schedules as its own.
    """

    def __init__(
        self,
        connect: str | None = None,
        credentials: str | PathLike[str] | None = None,
        connect_timeout: Duration | None = None,
        *,
        defaults: TaskOptions | None = None,
        name: str | None = None,
    ) -> None:
        self._given = (connect, credentials, connect_timeout)
        self._defaults: dict[str, Any] = dict(defaults or {})
        to_wire(self._defaults)
        self._name = name and check_name("application", name)
        self._home = sys._getframe(1).f_globals
        self._definitions: dict[str, Definition] = {}
        self._schedules: list[Callable[[], ScheduleSpec]] = []
        self._skipped: set[str] = set()  # By drainq.testing: "sleeps" and "timeouts".
        self._around: list[Around] = []
        self._on_start: list[Callable[[], object]] = []

    @cached_property
    def client(self) -> Client:
        return Client(*self._given)

    @property
    def name(self) -> str:
        """Unless it was given, the module and the variable that hold it: `shop.app`."""
        if self._name:
            return self._name
        variables = [name for name, value in self._home.items() if value is self]
        found = ".".join([_importable_name(self._home["__name__"]), *variables[:1]])
        return found.encode("ascii", "backslashreplace").decode().replace("\\", "-")[-128:]

    @property
    def queues(self) -> list[str]:
        return list(self._definitions)

    @overload
    def task(  # type: ignore[overload-overlap]
        self, function: Callable[P, Coroutine[Any, Any, R]], /
    ) -> AsyncTask[P, R]: ...
    @overload
    def task(self, function: Callable[P, R], /) -> Task[P, R]: ...
    @overload
    def task(
        self,
        /,
        *,
        queue: str | None = None,
        retry_on: ErrorKinds = BaseException,
        cron: str | None = None,
        every: Duration | None = None,
        tz: str = "UTC",
        missed: Missed = "latest",
        overlap: Overlap = "skip",
        **options: Unpack[TaskOptions],
    ) -> _Decorator: ...
    def task(self, function: Any = None, /, **settings: Any) -> Any:
        """Makes a function a task, whose queue is MODULE.NAME. `cron` or `every` schedules it.

        An exception that is not in `retry_on` fails the job for good.
        """
        if function is None:
            return partial(self.task, **settings)
        _refuse_method(function)
        queue = check_name("queue", settings.pop("queue", None) or _queue_of(function))
        if queue in self._definitions:
            raise UsageError(f"two tasks have the queue {queue}: give one another with queue=")
        timing = {
            name: value
            for name in ("cron", "every", "tz", "missed", "overlap")
            if (value := settings.pop(name, None)) is not None
        }
        retry_on = _error_kinds(settings.pop("retry_on", BaseException))
        is_async = inspect.iscoroutinefunction(function)
        definition = Definition(queue, function, is_async, retry_on, lambda: self.client)
        settings = over_defaults(self._defaults, settings)
        task: Any = (AsyncTask if is_async else Task)(definition, to_wire(settings))
        if timing:
            self._schedules.append(
                lambda: schedule(
                    queue, queue, definition.codec.encode_arguments((), {}), **timing, **settings
                )
            )
        self._definitions[queue] = definition
        return functools.update_wrapper(task, function, updated=())

    def around(self, hook: A) -> A:
        """Has the worker run each job inside `hook()`, as for tracing or to close connections."""
        self._around.append(hook)
        return hook

    def on_start(self, hook: S) -> S:
        """Has each of the worker's processes call `hook()` once, before it takes a job."""
        self._on_start.append(hook)
        return hook

    def load(self) -> None:
        """Called before a worker looks at the tasks. A subclass can import them here."""

    def set_schedules(self) -> None:
        """Stores the tasks' schedules, and removes those that it declared before and no more."""
        self.load()
        self.client.set_schedules([make() for make in self._schedules], owner=self.name, prune=True)


def _error_kinds(given: Any) -> ErrorKinds:
    kinds = tuple(given) if isinstance(given, tuple | list | set) else (given,)
    if not all(isinstance(kind, type) and issubclass(kind, BaseException) for kind in kinds):
        raise UsageError("retry_on takes classes of exceptions, as in retry_on=(OSError,)")
    return kinds


def _refuse_method(function: Any) -> None:
    function = function.__func__ if isinstance(function, classmethod) else function
    if not inspect.isfunction(function):
        return
    scope = function.__qualname__.rpartition(".")[0]
    in_class = scope and not scope.endswith("<locals>")
    if in_class and inspect.unwrap(function).__code__.co_varnames[:1] in (("self",), ("cls",)):
        raise UsageError(
            f"{function.__qualname__} is a method, and a job cannot carry its object: make the task "
            "a function that takes the object's id, or pass app.task a method of one object"
        )


def _queue_of(function: Callable[..., Any]) -> str:
    if not hasattr(function, "__name__"):
        raise UsageError(f"a {type(function).__name__} has no name: give its task one with queue=")
    return f"{_importable_name(function.__module__)}.{function.__name__}"


def _importable_name(module: str) -> str:
    """For a program that was run, the name under which a worker imports it."""
    if module not in ("__main__", "__mp_main__"):
        return module
    main = sys.modules[module]
    if main.__spec__:
        return main.__spec__.name
    if not (file := getattr(main, "__file__", None)):
        return module
    path = Path(file).absolute()
    parts = [] if path.stem == "__init__" else [path.stem]
    for folder in path.parents:
        if not (folder / "__init__.py").exists():
            break
        parts.insert(0, folder.name)
    return ".".join(parts)
