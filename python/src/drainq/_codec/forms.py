"""JSON for the values that Pydantic's own form would spoil.

Each function takes a core schema and gives its replacement. That still reads Pydantic's form, and
writes it wherever it is enough.
"""

import base64
import sys
from collections.abc import Callable
from datetime import datetime, time, timezone
from typing import Any
from zoneinfo import ZoneInfo

import pydantic_core
from pydantic_core import PydanticSerializationUnexpectedValue

from drainq._codec.compare import zone_name

Schema = dict[str, Any]
# Its own types are a union of some fifty TypedDicts, which code that treats all alike cannot use.
core: Any = pydantic_core.core_schema

# Steps in the path of an error, which mean nothing to a user.
USUAL_FORM, SECOND_FORM = "<usual form>", "<second form>"


def binary(schema: Schema, encoding: str, is_beside_str: bool) -> Schema:
    """`{"base64": …}` where a string cannot hold the bytes, or would be taken for a str."""

    def write(value: bytes) -> object:
        if not is_beside_str:
            if encoding != "utf8":
                return value.hex() if encoding == "hex" else _to_base64(value)
            try:
                return value.decode()
            except UnicodeDecodeError:
                pass
        return {"base64": _to_base64(value)}

    second = _after(lambda form: _from_base64(form["base64"]), _object(base64=core.str_schema()))
    return _written(_either(schema, second), schema, bytes, write)


def zoned(schema: Schema) -> Schema:
    """The name of a datetime's zone follows in brackets, as in RFC 9557."""
    second = _after(_read_zoned, core.str_schema(pattern=r"\]$"))
    usual = _after(_with_standard_offset, schema)
    return _written(_either(usual, second), schema, datetime, _write_zoned)


def time_of_day(schema: Schema) -> Schema:
    return _after(_with_standard_offset, schema)


def _write_zoned(moment: datetime) -> object:
    name = zone_name(moment)
    # pytz's UTC has a name too, and is no more than its offset.
    is_named = isinstance(moment.tzinfo, ZoneInfo) or name != "UTC"
    return f"{datetime.isoformat(moment)}[{name}]" if name and is_named else moment


def _read_zoned(text: str) -> datetime:
    stamp, _, name = text[:-1].partition("[")
    try:
        moment, zone = datetime.fromisoformat(stamp.replace("Z", "+00:00")), ZoneInfo(name)
    except (KeyError, OSError):
        raise ValueError("unknown time zone") from None
    for fold in (0, 1):
        local = moment.replace(tzinfo=zone, fold=fold)
        if moment.tzinfo is None or local.utcoffset() == moment.utcoffset():
            return local
    return moment.astimezone(zone)  # The zone's rules have changed since. The instant holds.


def _with_standard_offset(moment: datetime | time) -> datetime | time:
    if isinstance(moment.tzinfo, pydantic_core.TzInfo):
        return moment.replace(tzinfo=timezone(moment.utcoffset()))  # type: ignore[arg-type]
    return moment


def strict_float(schema: Schema) -> Schema:
    """A strict float takes no string, and JSON has no other form for these three."""
    return _either(schema, _after(float, core.literal_schema(["Infinity", "-Infinity", "NaN"])))


def enum_by_name(schema: Schema) -> Schema:
    """For members whose values, such as tuples or dates, would not be known again in JSON."""
    members = schema["cls"].__members__
    second = _after(members.__getitem__, core.literal_schema(list(members)))
    return _written(_either(schema, second), schema, schema["cls"], lambda member: member.name)


def named_tuple(schema: Schema) -> Schema:
    """Pydantic reads the items by their annotations, but would write them by their types."""
    items = [each["schema"] for each in schema["arguments_schema"]["arguments_schema"]]
    return _written(schema, schema, schema["function"], tuple, then=core.tuple_schema(items))


def sorted_set(schema: Schema) -> Schema:
    """A named `map` that is repeated must make the same payloads, and hashes differ by process."""

    def write(members: Any) -> object:
        return sorted(members, key=lambda each: (0, each) if type(each) is int else (1, repr(each)))

    kind = set if schema["type"] == "set" else frozenset
    return _written(schema, schema, kind, write, then=core.list_schema(schema.get("items_schema")))


def numpy_value(schema: Schema) -> Schema:
    """A number of a given class as that number, and all else as its dtype, shape and bytes."""
    numpy, kind = sys.modules["numpy"], schema["cls"]
    numbers = {numpy.dtype(code).type: core.int_schema() for code in "bhilqBHILQ"}
    numbers |= {numpy.dtype(code).type: strict_float(core.float_schema()) for code in "efd"}
    numbers[numpy.bool_] = core.bool_schema()

    def write(value: Any) -> object:
        if kind in numbers:
            return value.item()
        if value.dtype.hasobject:
            raise PydanticSerializationUnexpectedValue("its bytes are addresses")
        dtype = numpy.lib.format.dtype_to_descr(value.dtype)
        return {"dtype": dtype, "shape": value.shape, "base64": _to_base64(value.tobytes())}

    def read(form: Any) -> object:
        try:
            if kind in numbers:
                return kind(form)
            dtype = numpy.lib.format.descr_to_dtype(form["dtype"])
            data = bytearray(_from_base64(form["base64"]))  # So that the array is writable.
            array = numpy.frombuffer(data, dtype).reshape(form["shape"])
        except (LookupError, OverflowError, TypeError, ValueError):
            raise ValueError(f"no valid {kind.__name__}") from None
        return array if issubclass(kind, numpy.ndarray) else array[()]

    form = numbers.get(kind) or _object(
        dtype=core.any_schema(), shape=core.list_schema(core.int_schema()), base64=core.str_schema()
    )
    # A validator of the user's may have made the instance already.
    choices = [(core.chain_schema([_after(read, form), schema]), USUAL_FORM), (schema, SECOND_FORM)]
    return _written(core.union_schema(choices, mode="left_to_right"), schema, kind, write)


def _either(usual: Schema, second: Schema) -> Schema:
    """What is read from the second form must meet the same constraints."""
    choices = [(usual, USUAL_FORM), (core.chain_schema([second, usual]), SECOND_FORM)]
    either: Schema = core.union_schema(choices, mode="left_to_right")
    return either


def _written(
    reader: Schema,
    original: Schema,
    kind: type,
    write: Callable[[Any], object],
    then: Schema | None = None,
) -> Schema:
    """Has `write`, and `then` a schema, write the instances of `kind`."""

    def checked(value: object) -> object:
        if not isinstance(value, kind):  # This tells a union to try its next choice.
            raise PydanticSerializationUnexpectedValue("another type")
        return write(value)

    writer = core.plain_serializer_function_ser_schema(checked, return_schema=then)
    schema = {**reader, "serialization": writer}
    if own := original.get("serialization"):  # The user's comes first, and may wrap this one.
        return {**reader, "serialization": {"schema": schema, **own}}
    return schema


def _after(function: Callable[[Any], object], schema: Schema) -> Schema:
    return {**core.no_info_after_validator_function(function, schema)}


def _object(**members: Schema) -> Schema:
    fields = {name: core.typed_dict_field(schema) for name, schema in members.items()}
    return {**core.typed_dict_schema(fields, extra_behavior="forbid")}


def _to_base64(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode()


def _from_base64(text: str) -> bytes:
    return base64.b64decode(text, altchars=b"-_", validate=True)
