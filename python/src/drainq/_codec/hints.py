"""A function's annotations, resolved one by one so that an error can name its parameter."""

import inspect
import sys
from collections.abc import Callable, Generator
from inspect import Parameter, Signature
from types import SimpleNamespace
from typing import Annotated, Any, NoReturn, Optional, get_origin, get_type_hints

from typing_extensions import Never

from drainq._codec.explain import Refusal

_Function = Callable[..., Any]
_NO_GENERATOR = "a generator has no JSON form; use a list"


def signature(function: _Function) -> Signature:
    if sys.version_info >= (3, 14):
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.FORWARDREF)
    return inspect.signature(function)


def is_required(parameter: Parameter) -> bool:
    gathers = parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    return parameter.default is Parameter.empty and not gathers


def of_parameter(function: _Function, parameter: Parameter) -> Any:
    hint = _resolve(function, parameter.annotation)
    if parameter.kind == Parameter.VAR_POSITIONAL:
        return tuple[hint, ...]  # type: ignore[valid-type]
    if parameter.kind == Parameter.VAR_KEYWORD:
        return dict[str, hint]  # type: ignore[valid-type]
    # Inside Optional, a Field loses its alias. Python 3.10 itself puts it there.
    keeps_field = get_origin(hint) is Annotated and sys.version_info >= (3, 11)
    if parameter.default is None and not keeps_field:
        return Optional[hint]  # noqa: UP045 (What `n: int = None` means.)
    return hint


def of_result(function: _Function) -> Any:
    if isinstance(function, type):
        return function
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise Refusal(f"the task yields, and {_NO_GENERATOR}")
    try:
        annotation = signature(function).return_annotation
    except ValueError:  # Some built-in functions have none.
        return Any
    hint = _resolve(function, annotation)
    return type(None) if hint is NoReturn or hint is Never else hint


def _resolve(function: _Function, annotation: Any) -> Any:
    if annotation is Parameter.empty:
        return Any
    if type(annotation) is type:
        hint = annotation
    else:
        inner = inspect.unwrap(function)
        inner = getattr(inner, "func", inner)  # Of a functools.partial.
        outer_names = getattr(inner, "__globals__", None) or vars(sys.modules[inner.__module__])
        own_names = {each.__name__: each for each in getattr(inner, "__type_params__", ())}
        holder = SimpleNamespace(__annotations__={"hint": annotation})
        try:
            hint = get_type_hints(holder, outer_names, own_names, include_extras=True)["hint"]
        except Exception as error:
            raise Refusal(
                f"{error}; the annotation is needed at run time, so import or define what it names"
                " at the top level of the module, and not under TYPE_CHECKING"
            ) from None
    if (get_origin(hint) or hint) is Generator:  # Pydantic would take it for any iterable.
        raise Refusal(_NO_GENERATOR)
    return hint
