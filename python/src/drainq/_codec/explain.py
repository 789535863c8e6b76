"""Why a value is refused, and the cure. Errors are logged and stored, so they quote no value."""

import re
from collections.abc import Collection, Iterable
from datetime import datetime, time

from pydantic_core import ErrorDetails, ValidationError

from drainq._codec.compare import (
    FIELDS_SET,
    MISSING,
    Attribute,
    Difference,
    class_of,
    is_numpy,
    is_record,
    walk,
)
from drainq._codec.forms import SECOND_FORM, USUAL_FORM

_MOST_ERRORS = 10
_MASK = "**********"  # What Pydantic writes in place of a secret.
_SECRET = (
    "a secret would be replaced by asterisks; send a name by which the receiver can look it up,"
    " or a str if it may be stored with the job"
)
_PLAIN_CURE = (
    "plain JSON is None, bools, finite numbers, strings, and lists and dicts with string keys"
)
# Their messages are made from the input. So may any be that Pydantic has no page for.
_QUOTING_ERRORS = {"value_error", "assertion_error", "union_tag_invalid"}
# They say only that the input is not in a second form at all.
_OTHER_FORM = {
    *("dict_type", "string_type", "string_pattern_mismatch", "literal_error"),
    *("is_instance_of", "needs_python_object"),
}


class Refusal(ValueError):
    """Its text says where, why, and what to do."""


def where(path: Iterable[int | str], names: Collection[str]) -> str:
    """Shows indices and the names that the code has. A dict's keys are values."""
    return ".".join(
        str(step) if isinstance(step, int | Attribute) or step in names else "*"
        for step in path
        if step not in (USUAL_FORM, SECOND_FORM)
    )


def invalid(error: ValidationError, names: Collection[str], start: tuple[str, ...] = ()) -> str:
    causes = []
    errors = error.errors()
    errors = [e for e in errors if SECOND_FORM not in e["loc"] or e["type"] not in _OTHER_FORM]
    # Whatever was in a second form is not blamed for failing to be in the usual one.
    second = {e["loc"][: e["loc"].index(SECOND_FORM)] for e in errors if SECOND_FORM in e["loc"]}
    errors = [e for e in errors if e["loc"][-1:] != (USUAL_FORM,) or e["loc"][:-1] not in second]
    for each in errors[:_MOST_ERRORS]:
        path, message = [*map(Attribute, start), *each["loc"]], _message(each)
        if each["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            path[-1], message = Attribute(path[-1]), "this version of the code has no such field"
        causes.append(": ".join(filter(None, (where(path, names), message))))
    return "; ".join(causes)


def unreadable(error: ValidationError, names: Collection[str], start: tuple[str, ...]) -> str:
    """For what its own sender cannot read back."""
    is_secret = any(type(e["input"]) is str and e["input"] == _MASK for e in error.errors())
    cure = _SECRET if is_secret else "change the value, or its annotation"
    return f"{invalid(error, names, start)}; {cure}"


def _message(error: ErrorDetails) -> str:
    message = error["msg"]
    if error["type"] in ("uuid_parsing", "bytes_invalid_encoding"):  # They go on to a character.
        return re.split("[,:]", message)[0]
    if error["type"] in _QUOTING_ERRORS or "url" not in error:
        parts = walk(error["input"], with_atoms=True)
        texts = {str(part) for part in parts if isinstance(part, str | int | float)}
        texts |= {repr(text)[1:-1] for text in texts}
        for text in sorted((t for t in texts if t and t in message), key=len, reverse=True):
            message = re.sub(rf"(?<!\w){re.escape(text)}(?!\w)", "…", message)
    return message


def changed(found: Difference, can_annotate: bool) -> str:
    sent, arrived = class_of(found.sent), class_of(found.arrived)
    if FIELDS_SET in found.path:
        return "other fields would count as set; do not exclude a field that is set"
    if any(isinstance(step, Attribute) and step.startswith("_") for step in found.path):
        return "a private attribute is not sent, and would differ; make it a field or a property"
    if found.arrived is MISSING:
        return "it would be lost; declare it as a field, and do not exclude that"
    if found.sent is MISSING:
        return "it has no value, as in a database row that has expired; load it, or send an id"
    if sent is not arrived:
        if not can_annotate:
            cure = _PLAIN_CURE
        elif issubclass(sent, arrived):
            cure = f"convert it, or annotate it as {sent.__name__}, the subclass"
            if is_record(found.sent):
                cure += ". In a union, give each class a Literal field as a tag"
        elif is_record(found.sent) and is_record(found.arrived):
            cure = "give each class in the union a Literal field as a tag"
        elif found.arrived is None:
            cure = "see that no serializer or `exclude` leaves it out"
        else:
            cure = (
                "convert it, or annotate it with its type: in a TypedDict or a dataclass if a dict"
                " holds several types, and in no union with another whose JSON looks the same"
            )
        return f"{_kind(found.sent)} would arrive as {arrived.__name__}; {cure}"
    if hasattr(sent, "get_secret_value"):
        return _SECRET
    if isinstance(found.sent, datetime | time) and found.sent.tzinfo != found.arrived.tzinfo:
        return (
            "its time zone would be lost; use a datetime with a ZoneInfo and no serializer of its"
            " own, or a fixed offset"
        )
    return (
        f"{sent.__name__} would arrive changed; a validator must leave the value as it is, so send"
        " what it makes of it, and a serializer or `exclude` must drop nothing"
    )


def unwritable(error: Exception, unknown: type | None, can_annotate: bool) -> str:
    """`unknown` is a class that Pydantic could not write. Its own message may quote the value."""
    if "surrogate" in str(error):
        return "a string has a lone surrogate, which UTF-8 cannot hold; use os.fsencode for a path"
    if "Circular reference" in str(error):
        return "it contains itself, or is nested too deeply; flatten it"
    if unknown is None:
        return (
            "a serializer failed, it is nested too deeply, or a dict has keys that JSON cannot hold"
        )
    if any(base.__name__ == "Promise" for base in unknown.__mro__):  # Django's gettext_lazy.
        return "a lazy string has no text yet; call str() on it"
    if not can_annotate:
        cure = _PLAIN_CURE
    elif is_numpy(unknown):
        cure = "annotate it with its type, and use no dtype that holds objects"
    else:
        cure = "convert it, or send an id by which the receiver can look it up"
    return f"{unknown.__name__} is not JSON serializable here; {cure}"


def _kind(value: object) -> str:
    is_finite = not isinstance(value, float) or value - value == 0
    return class_of(value).__name__ if is_finite else "a float that is not finite"
