"""A step's result and its exception, as they are stored."""

import inspect
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

from pydantic_core import from_json, to_json

from drainq._task_errors import StepFailed

if TYPE_CHECKING:
    from drainq._codec import ResultCodec

_codecs: dict[object, "ResultCodec"] = {}  # By code, since each run makes its closures anew.


def codec_of(function: Callable[..., Any]) -> "ResultCodec":
    while type(function) is partial:
        function = function.func
    inner = inspect.unwrap(function) if hasattr(function, "__wrapped__") else function
    code = getattr(inner, "__code__", None)
    if not (codec := _codecs.get(code)):
        from drainq._codec import ResultCodec

        codec = ResultCodec(getattr(function, "__qualname__", "the step"), function)
        if code:
            _codecs[code] = codec
    return codec


def dump_exception(error: Exception, summary: str) -> bytes:
    """It keeps no text but what `summary` shows, from which the log's filters may have cut some."""

    def may_keep(value: object) -> bool:
        if type(value) is str:
            return value.isprintable() and " ".join(value.split()) in summary
        if type(value) is list:
            return len(value) <= 100 and all(type(x) is not list and may_keep(x) for x in value)
        return value is None or type(value) in (bool, int, float)

    kind = type(error)
    args = error.args if all(map(may_keep, error.args)) else [summary.partition(": ")[2]]
    members = {name: value for name, value in vars(error).items() if name != "__notes__"}
    if isinstance(error, OSError) and error.filename is not None:
        members["filename"] = error.filename
    members = {name: value if may_keep(value) else None for name, value in members.items()}
    return to_json([kind.__module__, kind.__qualname__, args, members])


def load_exception(stored: str | bytes, summary: str) -> Exception:
    """One that the same `except` catches. Nothing is imported for that."""
    try:
        module, name, args, members = from_json(stored)
        kind: Any = reduce(getattr, name.split("."), sys.modules[module])
        bases = [base for base in kind.__mro__ if issubclass(base, Exception)]
    except (AttributeError, KeyError, TypeError, ValueError):
        return StepFailed(summary)

    def filled(error: Exception) -> Exception:
        error.args = tuple(args)
        for member in members.items():
            object.__setattr__(error, *member)
        str(error)  # It may need what was not kept.
        return error

    if kind in bases:
        with suppress(Exception):
            return filled(kind(*args) if module == "builtins" else kind.__new__(kind, *args))
    # Else a subclass with the same message, of the nearest class that allows one.
    body = {"__module__": module, "__str__": lambda _: summary.partition(": ")[2]}
    for base in bases:
        with suppress(Exception):
            return filled(base.__new__(type(kind.__name__, (base,), body)))
    return StepFailed(summary)
