"""Values under one annotation: written, read back and compared."""

import copy
from collections.abc import Callable, Collection
from functools import cached_property, lru_cache
from typing import Any, cast

from pydantic import PydanticUndefinedAnnotation, TypeAdapter
from pydantic_core import SchemaSerializer, ValidationError
from typing_extensions import TypedDict

from drainq._codec import explain, records, schema
from drainq._codec.compare import Attribute, Comparison, Difference, is_numpy_number, walk
from drainq._codec.explain import Refusal
from drainq._codec.forms import Schema, core

Reader = Callable[[bytes | str], Any]

_CERTAIN = {"int": int, "str": str, "bool": bool, "none": type(None)}
_MOST_DIGITS = 4300  # The parser takes no longer number.
_write_by_type = SchemaSerializer(core.any_schema()).to_json


class Value:
    def __init__(self, hint: Any, is_argument: bool) -> None:
        """An argument with a field that is unknown here is unreadable. A result loses the field."""
        try:
            # As a field, since a bare model or dataclass would refuse the configuration.
            holder = cast(Any, TypedDict)("Holder", {"value": hint})
            holder.__pydantic_config__ = {**schema.CONFIG, "arbitrary_types_allowed": True}
            self._adapter = TypeAdapter(holder)
            self._adapter.rebuild()  # Only this raises for a name that is not defined.
        except PydanticUndefinedAnnotation as error:
            cure = "import it at run time, and not under TYPE_CHECKING"
            raise Refusal(f"{error.message}; {cure}") from None
        except Exception as error:
            raise Refusal(str(error).partition("\n\n")[0].rstrip(".")) from None
        whole: Any = self._adapter.core_schema
        definitions = {each["ref"]: each for each in whole.get("definitions", ())}
        field = whole.get("schema", whole)["fields"]["value"]
        self.aliases = records.alias_paths(field)
        self.lossless = schema.Lossless(field["schema"], [*definitions.values()], is_argument)
        self.names = self.lossless.names
        self.certain = _certain_types(field["schema"])
        """Values of exactly these types always arrive equal, so they need no check."""
        self._formless = schema.without_json_form(field["schema"], definitions)

    def require_json_form(self) -> None:
        if self._formless:
            raise Refusal(
                f"{self._formless} has no JSON form; use a list for an iterator, a dataclass or a"
                " model for data, and for anything else an id or a name to look it up by"
            )

    @cached_property
    def read(self) -> Reader:
        return schema.validator(self.lossless.schema, [self.lossless]).validate_json

    def encode(self, value: object, name: str, can_annotate: bool = True) -> bytes:
        """Raises Refusal, which calls the value `name`."""

        def attempt(is_brief: bool) -> bytes:
            text = self._write(value, name, is_brief, can_annotate)
            self._compare(value, _read_back(self.read, text, [self], name), name, can_annotate)
            return text

        return _briefest(attempt)

    @staticmethod
    def encode_object(values: dict[str, "Value"], named: dict[str, Any], read: Reader) -> bytes:
        """A JSON object of `named`, each under its own annotation. Raises Refusal."""

        def attempt(is_brief: bool) -> bytes:
            text = b"{%b}" % b",".join(
                b'"%b":%b' % (name.encode(), values[name]._write(value, name, is_brief))
                for name, value in named.items()
            )
            arrived = _read_back(read, text, values.values(), names=values)
            for name, value in named.items():
                values[name]._compare(value, arrived[name], name)
            return text

        return _briefest(attempt)

    @cached_property
    def _serializer(self) -> SchemaSerializer:
        return self.lossless.serializer()

    def _write(self, value: object, name: str, is_brief: bool, can_annotate: bool = True) -> bytes:
        if any(hasattr(type(part), "__next__") for part in walk(value)):
            raise Refusal(f"{name}: sending an iterator would use it up; make it a list")
        unknown = None

        def write_unknown(part: Any) -> object:
            nonlocal unknown
            if is_numpy_number(part):
                return part.item()
            unknown = type(part)
            raise TypeError

        try:
            # No warnings: whether a value of another type will do is for the comparison to say.
            return self._serializer.to_json(
                value,
                by_alias=True,
                exclude_unset=is_brief,
                round_trip=True,
                warnings=False,
                fallback=write_unknown,
            )
        except Exception as error:
            raise Refusal(f"{name}: {explain.unwritable(error, unknown, can_annotate)}") from None

    def _compare(self, sent: object, arrived: object, name: str, can_annotate: bool = True) -> None:
        facts = self.lossless
        comparison = Comparison(facts.takes_any_sequence, facts.classes if facts.has_union else ())
        try:
            found = comparison.difference(sent, arrived)
        except Exception as error:
            cause = f"comparing it raised {type(error).__name__}; its `==` must give a bool"
            raise Refusal(f"{name}: {cause}") from None
        if found:
            cause = self._misfit(sent, found) or explain.changed(found, can_annotate)
            raise Refusal(f"{explain.where((Attribute(name), *found.path), self.names)}: {cause}")

    def _misfit(self, sent: object, found: Difference) -> str | None:
        """Pydantic's words, if the part that differs is simply not of its annotation's type."""
        copies: dict[int, object] = {}
        try:
            # A copy, since validators may change what they are given.
            self._adapter.validate_python({"value": copy.deepcopy(sent, copies)}, strict=True)
        except ValidationError as error:
            for each in error.errors():
                is_type = each["type"].endswith(("_type", "is_instance_of"))
                if is_type and each["input"] is copies.get(id(found.sent), found.sent):
                    return f"{each['msg']}, not {type(found.sent).__name__}; convert it"
        except Exception:  # A validator's, which adds nothing to the difference.
            pass
        return None


def value_for(hint: Any, is_argument: bool) -> Value:
    """Tasks share few annotations, and a Value takes far longer to make than the rest of a codec."""
    try:
        hash(hint)
    except TypeError:
        return Value(hint, is_argument)
    # Unions are equal in any order, and yet are not read alike.
    return _cached_value(hint, repr(hint), is_argument)


@lru_cache(maxsize=4096)
def _cached_value(hint: Any, spelling: str, is_argument: bool) -> Value:
    return Value(hint, is_argument)


def object_reader(values: dict[str, Value], required: set[str]) -> Reader:
    fields = {
        name: core.typed_dict_field(
            value.lossless.schema,
            required=name in required and value.lossless.schema["type"] != "default",
            validation_alias=[[name], *value.aliases] if value.aliases else None,
        )
        for name, value in values.items()
    }
    whole = core.typed_dict_schema(fields, extra_behavior="forbid", config=schema.CONFIG)
    return schema.validator(whole, [value.lossless for value in values.values()]).validate_json


def write_certain(value: Any) -> bytes | None:
    """For a value of a certain type, or a dict of them. None if it needs the check after all."""
    try:
        text = _write_by_type(value)
    except ValueError:
        return None
    if len(text) > _MOST_DIGITS:
        parts = value.values() if type(value) is dict else (value,)
        if any(type(part) is int and part.bit_length() > _MOST_DIGITS for part in parts):
            return None
    return text


def _certain_types(of: Schema) -> frozenset[type]:
    if not of.keys() <= {"type", "schema", "metadata"}:  # It has a constraint or a serializer.
        return frozenset()
    if of["type"] == "nullable":
        return _certain_types(of["schema"]) | {type(None)}
    return frozenset(kind for name, kind in _CERTAIN.items() if of["type"] in (name, "any"))


def _briefest(attempt: Callable[[bool], bytes]) -> bytes:
    """Leaves out the defaults of unset fields, unless a union needs them to tell its classes."""
    try:
        return attempt(True)
    except Refusal as refusal:
        try:
            return attempt(False)
        except Refusal:
            raise refusal from None


def _read_back(
    read: Reader, text: bytes, values: Collection[Value], *start: str, names: Collection[str] = ()
) -> Any:
    try:
        return read(text)
    except ValidationError as error:
        known = set(names).union(*(value.names for value in values))
        raise Refusal(explain.unreadable(error, known, start)) from None
    except Exception as error:
        raise Refusal(f"a validator raised {type(error).__name__} when it was read back") from None
