"""The consumer.toml that serves an application: which processes run which of its tasks."""

import _thread
import fnmatch
import inspect
import json
from dataclasses import dataclass, field

from drainq._app import App
from drainq._errors import UsageError
from drainq._worker.process import Kind

_ASYNC_SLOTS = 16
_MOST_SLOTS = 4096


@dataclass
class Handler:
    queues: list[str]
    kind: Kind
    jobs: int
    """In each process."""
    settings: dict[str, object] = field(default_factory=dict)


def chosen_queues(app: App, patterns: str | None) -> list[str]:
    """Raises UsageError if one of them has an annotation that can never work."""
    if not app.queues:
        raise UsageError("the application has no tasks: import the modules that define them")
    chosen: dict[str, None] = {}
    for pattern in (patterns or "*").split(","):
        if not (matches := fnmatch.filter(app.queues, pattern.strip())):
            raise UsageError(f"--tasks: no task's queue matches {pattern!r}")
        chosen |= dict.fromkeys(matches)
    for queue in chosen:
        _ = app._definitions[queue].codec
    return list(chosen)


def plan(app: App, queues: list[str], has_slots: bool, per_process: str | None) -> list[Handler]:
    """`has_slots` says that -j is given, which all the handlers then share."""
    if per_process and not (per_process.isdecimal() and 1 <= int(per_process) <= _MOST_SLOTS):
        raise UsageError(
            f"--per-process takes a number from 1 to {_MOST_SLOTS}, not {per_process!r}"
        )
    jobs = int(per_process or 0)
    coroutines = [queue for queue in queues if app._definitions[queue].is_async]
    plain = [queue for queue in queues if not app._definitions[queue].is_async]
    if (coroutines or jobs > 1) and has_green_threads():
        raise UsageError(
            "gevent or eventlet has patched this application's threads, which `async def` tasks "
            "and --per-process need: serve only plain tasks (--tasks), without --per-process"
        )
    for hook in app._around if plain else ():
        if inspect.isasyncgenfunction(inspect.unwrap(hook)):
            raise UsageError(
                f"the hook {hook.__name__} is asynchronous, so the plain task {plain[0]} cannot run "
                "inside it: write it with @contextmanager, or serve only `async def` tasks (--tasks)"
            )
    if jobs > 1:
        kind = Kind.LOOP if coroutines else Kind.THREADS
        return [Handler(queues, kind, jobs, {"per_process": jobs})]
    settings: dict[str, object] = {"per_process": _MOST_SLOTS}
    if jobs == 1:
        settings = {"per_process": 1, "on_demand": True}
    elif not has_slots:
        settings["slots"] = _ASYNC_SLOTS
    handlers = [
        Handler(plain, Kind.SINGLE, 1, {"on_demand": True}),
        Handler(coroutines, Kind.LOOP, jobs or _MOST_SLOTS, settings),
    ]
    return [handler for handler in handlers if handler.queues]


def has_green_threads() -> bool:
    return not inspect.isbuiltin(_thread.get_ident)


def handler_table(queues: list[str], **settings: object) -> str:
    """For a file, since the names of thousands of queues do not fit in one argument."""
    settings |= dict.fromkeys(("persistent", "channel", "literal_braces"), True)
    lines = [
        f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in settings.items()
    ]
    return "".join([f"[queues.{json.dumps(','.join(queues))}]\n", *lines])
