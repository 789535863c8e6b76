"""A step's result and its exception, as they are stored."""

import inspect
import sys
from collections.abc import Callable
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
        return value is None or type(value) in (bool, int, float)

    kind = type(error)
    args = error.args if all(map(may_keep, error.args)) else [summary.partition(": ")[2]]
    members = {name: value for name, value in vars(error).items() if may_keep(value)}
    return to_json([kind.__module__, kind.__qualname__, args, members])


def load_exception(stored: str | bytes, summary: str) -> Exception:
    """One of the same class, so that the same `except` catches it. Nothing is imported for that."""
    try:
        module, name, args, members = from_json(stored)
        kind: Any = reduce(getattr, name.split("."), sys.modules[module])
        if not issubclass(kind, Exception):
            return StepFailed(summary)
        error: Exception = kind.__new__(kind, *args)
        if kind.__module__ == "builtins":
            error = kind(*args)
        error.args = tuple(args)
        vars(error).update(members)
        return error
    except (AttributeError, KeyError, TypeError, ValueError):
        return StepFailed(summary)
