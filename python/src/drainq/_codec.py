"""A task's arguments and result as JSON, by its annotations."""

import inspect
import json
from collections.abc import Callable
from typing import Annotated, Any, cast, get_type_hints

from pydantic import AfterValidator, ConfigDict, PydanticUserError, TypeAdapter, ValidationError
from typing_extensions import NotRequired, TypeAliasType, TypedDict

from drainq._errors import ArgumentError, UsageError

_CONFIG = ConfigDict(ser_json_inf_nan="strings", ser_json_bytes="base64", val_json_bytes="base64")
_DUMP: dict[str, Any] = {"by_alias": True, "round_trip": True, "warnings": "error"}
_MASK = b'"**********"'  # What Pydantic writes in place of a secret.
_Parameter = inspect.Parameter


def _check_plain(value: object) -> object:
    """Without an annotation, a date or a model would silently arrive as a string or a dict."""
    try:
        json.dumps(value, allow_nan=False)
    except TypeError as error:
        raise ValueError(f"{error}; annotate the parameter with its type") from None
    return value


_Plain = Annotated[Any, AfterValidator(_check_plain)]


def _explain(error: ValueError) -> str:
    """Leaves the values out, since errors are logged and stored."""
    if not isinstance(error, ValidationError):
        return str(error)
    return "; ".join(
        ": ".join(filter(None, (".".join(map(str, each["loc"])), each["msg"])))
        for each in error.errors()[:10]
    )


class Codec:
    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self._name = name
        self._signature = inspect.signature(function)
        parameters = self._signature.parameters.values()
        self._positional = [p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]
        self._by_name = all(p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY) for p in parameters)
        try:
            hints = get_type_hints(function, include_extras=True)
            fields = {p.name: _field(p, hints.get(p.name, _Plain)) for p in parameters}
            arguments = cast(Any, TypedDict)("Arguments", fields)
            arguments.__pydantic_config__ = {**_CONFIG, "extra": "forbid"}
            self._arguments = _adapter(arguments)
            self._result = _adapter(hints.get("return", Any))
        except (NameError, PydanticUserError) as error:
            raise UsageError(f"the annotations of {name} do not describe JSON: {error}") from error
        # Not through the adapters' own methods, which take longer than the work itself.
        self._validator, self._serializer = self._arguments.validator, self._arguments.serializer
        self.decode_result: Callable[[bytes | str], Any] = self._result.validator.validate_json

    def encode_arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bytes:
        try:
            if self._by_name and not kwargs and len(args) <= len(self._positional):
                named = dict(zip(self._positional, args))  # noqa: B905
            else:
                named = dict(self._signature.bind(*args, **kwargs).arguments)
            # What a validator made of them is dropped: the worker validates again.
            self._validator.validate_python(named, strict=True)
            payload = self._serializer.to_json(named, **_DUMP)
            if _MASK in payload and self._validator.validate_json(payload) != named:
                raise TypeError("a secret would be replaced by asterisks")
        except (TypeError, ValueError) as error:
            cause = _explain(error) if isinstance(error, ValueError) else error
            raise ArgumentError(f"{self._name}: {cause}") from None
        return payload

    def decode_arguments(self, payload: bytes | str) -> tuple[tuple[Any, ...], dict[str, Any]]:
        try:
            named = self._validator.validate_json(payload or "{}")
        except ValidationError as error:
            raise ArgumentError(f"{self._name}: {_explain(error)}") from None
        if self._by_name:
            return (), named
        bound = self._signature.bind_partial()
        bound.arguments.update(named)
        bound.apply_defaults()
        return bound.args, bound.kwargs

    def encode_result(self, value: object) -> bytes:
        return self._result.serializer.to_json(value, **_DUMP)


def _field(parameter: _Parameter, hint: Any) -> Any:
    if parameter.kind == _Parameter.VAR_POSITIONAL:
        return NotRequired[tuple[hint, ...]]
    if parameter.kind == _Parameter.VAR_KEYWORD:
        return NotRequired[dict[str, hint]]
    return hint if parameter.default is _Parameter.empty else NotRequired[hint]


def _adapter(hint: Any) -> TypeAdapter[Any]:
    # Under an alias, since a bare model or dataclass would refuse the configuration.
    return TypeAdapter(cast(Any, TypeAliasType)("Value", hint), config=_CONFIG)
