"""A task's arguments and result as JSON, by its annotations.

There is one rule: what is written is read back as its receiver will read it, and is refused unless
it then equals what was given.
"""

from collections.abc import Callable
from typing import Any

from pydantic_core import ValidationError

from drainq._codec import hints
from drainq._codec.explain import Refusal, invalid
from drainq._codec.value import Value, object_reader, value_for, write_certain
from drainq._errors import ArgumentError, UsageError

__all__ = ["Codec", "ResultCodec", "Unreadable", "encode_plain"]

_DECORATOR_CURE = (
    ". A decorator that supplies an argument must take it out of the signature: with"
    " `s = inspect.signature(function)`, set `wrapper.__signature__ = s.replace(parameters=[…])`"
    " to the other parameters"
)


class Unreadable(ArgumentError):
    """The payload does not fit this version of the task, though it may fit another."""


class ResultCodec:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        """Raises UsageError for an annotation that can never work."""
        self._name = name
        try:
            self._result = value_for(hints.of_result(function), is_argument=False)
            self._result.require_json_form()
        except Refusal as refusal:
            raise UsageError(f"{name}: the return annotation: {refusal}") from None
        self._read_result = self._result.read

    def encode_result(self, value: object) -> bytes:
        """Raises ValueError, with the cure."""
        if type(value) in self._result.certain and (output := write_certain(value)):
            return output
        return self._result.encode(value, "result")

    def decode_result(self, output: bytes | str) -> Any:
        try:
            return self._read_result(output)
        except ValidationError as error:
            cause = invalid(error, self._result.names)
            raise UsageError(
                f"{self._name}: the stored result does not fit the return annotation: {cause}"
            ) from None


class Codec(ResultCodec):
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self._cure = _DECORATOR_CURE if hasattr(function, "__wrapped__") else ""
        self._signature = hints.signature(function)
        parameters = self._signature.parameters.values()
        self._positional = [p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]
        self._by_name = all(p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) for p in parameters)
        self._required = {p.name for p in parameters if hints.is_required(p)}
        self._values: dict[str, Value] = {}
        for each in parameters:
            try:
                value = value_for(hints.of_parameter(function, each), is_argument=True)
                if each.default is each.empty:
                    value.require_json_form()
            except Refusal as refusal:
                raise UsageError(f"{name}: parameter {each.name}: {refusal}{self._cure}") from None
            self._values[each.name] = value
        super().__init__(name, function)
        self._certain = {name: value.certain for name, value in self._values.items()}
        self._read_arguments = object_reader(self._values, self._required)

    def encode_arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bytes:
        if self._by_name and not kwargs and len(args) <= len(self._positional):
            named = dict(zip(self._positional, args))  # noqa: B905
        else:
            try:
                named = self._signature.bind(*args, **kwargs).arguments
            except TypeError as error:
                raise ArgumentError(f"{self._name}: {error}{self._cure}") from None
        certain = self._certain
        for name in named:
            if type(named[name]) not in certain[name]:
                break
        else:
            is_complete = len(named) == len(certain) or named.keys() >= self._required
            if is_complete and (payload := write_certain(named)):
                return payload
        try:
            return Value.encode_object(self._values, named, self._read_arguments)
        except Refusal as refusal:
            raise ArgumentError(f"{self._name}: {refusal}{self._cure}") from None

    def decode_arguments(self, payload: bytes | str) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Raises Unreadable, or a plain ArgumentError if no version of the task could read it."""
        try:
            named = self._read_arguments(payload or "{}")
        except ValidationError as error:
            if not error.errors()[0]["loc"]:
                raise ArgumentError(f"{self._name}: the payload is no JSON object") from None
            names = set(self._values).union(*(value.names for value in self._values.values()))
            raise Unreadable(f"{self._name}: {invalid(error, names)}{self._cure}") from None
        if self._by_name:
            return (), named
        bound = self._signature.bind_partial()
        bound.arguments.update(named)
        bound.apply_defaults()
        return bound.args, bound.kwargs

    def as_first_argument(self, value: bytes | str) -> bytes:
        """The payload of a call with that JSON, for an undo job."""
        value = value.encode() if isinstance(value, str) else value
        return b"{%b}" % b"".join(b'"%b":%b' % (n.encode(), value) for n in self._positional[:1])

    def takes_one_argument(self) -> bool:
        return self._by_name and self._required <= set(self._positional[:1])


def encode_plain(value: object) -> bytes:
    """Raises ValueError unless the value is plain JSON, and so arrives equal with no annotation."""
    return value_for(Any, is_argument=False).encode(value, "value", can_annotate=False)
