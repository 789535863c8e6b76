"""Turns Pydantic's core schema for an annotation into one that loses nothing."""

import itertools
import os
import sys
import threading
from collections.abc import Callable, Sequence
from enum import Enum
from typing import Any, TypeVar, get_origin

import pydantic
from pydantic_core import SchemaSerializer, SchemaValidator

from drainq._codec import forms, records
from drainq._codec.compare import is_numpy
from drainq._codec.forms import Schema, core

CONFIG: Any = {
    "ser_json_inf_nan": "strings",
    "ser_json_bytes": "base64",
    "val_json_bytes": "base64",
}

# The members of a schema that hold other schemas, alone or in a list or a dict.
_INNER = {"schema", "choices", "steps", "fields"} | {
    f"{name}_schema"
    for name in "items keys values extras lax strict json python arguments var_args".split()
}
_RECORDS = ("model", "dataclass", "typed-dict")
_FIELD_LISTS = ("model-fields", "dataclass-args", "typed-dict")
_PYDANTIC = tuple(map(int, pydantic.VERSION.split(".")[:2]))
_numbers = itertools.count()
_Built = TypeVar("_Built")


class Lossless:
    """The new schema, and what was learned about the annotation on the way."""

    def __init__(self, schema: Schema, definitions: list[Schema], refuses_unknown: bool) -> None:
        self.names = {"[key]"}
        self.classes: set[type] = set()
        self.has_union = False
        self.takes_any_sequence = False
        self._refuses_unknown = refuses_unknown
        # The schemas of a task's parameters are joined, and two may define the same class.
        self._suffix = f"/{next(_numbers)}"
        self.definitions = [self._rewrite(each, CONFIG) for each in definitions]
        self.schema = self._rewrite(schema, CONFIG)

    def serializer(self) -> SchemaSerializer:
        whole = core.definitions_schema(self.schema, self.definitions)
        return _from_scratch(SchemaSerializer, whole, self.classes)

    def _rewrite(self, old: Schema, config: Schema, is_beside_str: bool = False) -> Schema:
        new, kind = dict(old), old.get("type")
        ref = new.pop("ref", None)
        if kind in _RECORDS:
            config = new["config"] = {**old.get("config", {}), "ser_json_inf_nan": "strings"}
        has_str = kind == "union" and any(each["type"] == "str" for each in _inner(old))
        for member in _INNER.intersection(old):
            new[member] = _each(old[member], lambda inner: self._rewrite(inner, config, has_str))
        if "schema" in (writer := old.get("serialization", ())):
            new["serialization"] = {**writer, "schema": self._rewrite(writer["schema"], config)}
        self._learn(old)
        new = self._replace(new, config, is_beside_str)
        return new if ref is None else {**new, "ref": ref + self._suffix}

    def _learn(self, schema: Schema) -> None:
        kind, cls = schema.get("type"), schema.get("cls")
        if isinstance(cls, type):
            self.classes.add(cls)
            self.names.add(cls.__name__)
        if kind == "literal":
            self.classes.update(type(each) for each in schema["expected"] if isinstance(each, Enum))
        self.names.add(schema.get("name") or kind or "")
        self.has_union |= kind == "union"
        is_sequence = Sequence in (cls, get_origin(cls))
        self.takes_any_sequence |= is_sequence or kind in ("any", "generator")

    def _replace(self, schema: Schema, config: Schema, is_beside_str: bool) -> Schema:
        match schema.get("type"):
            case "definition-ref":
                return {**schema, "schema_ref": schema["schema_ref"] + self._suffix}
            case "model":
                return records.model(schema, self._refuses_unknown, lambda s: validator(s, [self]))
            case kind if kind in _FIELD_LISTS:
                return self._with_fields(schema, config)
            case "generator":  # What Pydantic makes of Iterable.
                return {**schema, "type": "list"}
            case "set" | "frozenset":
                return forms.sorted_set(schema)
            case "bytes":
                return forms.binary(schema, config.get("val_json_bytes", "utf8"), is_beside_str)
            case "datetime":
                return forms.zoned(schema)
            case "time":
                return forms.time_of_day(schema)
            case "float" if schema.get("strict", config.get("strict")):
                return forms.strict_float(schema)
            case "enum" if not all(_is_scalar(each.value) for each in schema["members"]):
                return forms.enum_by_name(schema)
            case "call" if hasattr(schema["function"], "_fields"):
                return forms.named_tuple(schema)
            case "is-instance" if _is_numpy(schema):
                return forms.numpy_value(schema)
        return schema

    def _with_fields(self, schema: Schema, config: Schema) -> Schema:
        fields = schema["fields"]
        if is_list := isinstance(fields, list):
            fields = {each["name"]: records.with_init(each) for each in fields}
        fields = records.with_agreed_keys(fields, config.get("validate_by_alias", True))
        self.names.update(fields, (each["serialization_alias"] for each in fields.values()))
        schema = {**schema, "fields": list(fields.values()) if is_list else fields}
        unknown = schema.get("extra_behavior") or config.get("extra_fields_behavior")
        if self._refuses_unknown and unknown != "allow":
            schema["extra_behavior"] = "forbid"
        return schema


def validator(schema: Schema, parts: Sequence[Lossless]) -> SchemaValidator:
    """For a schema that is made of `parts`."""
    if definitions := {each["ref"]: each for part in parts for each in part.definitions}:
        schema = core.definitions_schema(schema, list(definitions.values()))
    return _from_scratch(SchemaValidator, schema, {cls for part in parts for cls in part.classes})


def without_json_form(schema: Schema, definitions: dict[str, Schema]) -> str | None:
    """Names a part that must be there and that no JSON can be read as, if there is one."""
    match schema.get("type"):
        case "callable":
            return "Callable"
        case "is-subclass":
            return "type"
        case "is-instance":
            return None if _is_numpy(schema) else getattr(schema["cls"], "__name__", "its class")
        case "default" | "function-before" | "function-wrap":
            return None  # It can be left out, or a validator makes it.
        case "typed-dict-field" if not schema.get("required", True):
            return None
        case "dataclass-field" if not schema.get("init", True):
            return None
        case "definition-ref":
            # Taken out, so that a recursive type ends.
            inner = [definitions.pop(ref)] if (ref := schema["schema_ref"]) in definitions else []
        case "json-or-python":
            inner = [schema["json_schema"]]
        case "lax-or-strict":
            inner = [schema["lax_schema"]]
        case "chain":
            inner = schema["steps"][:1]
        case "union":
            names = [without_json_form(each, definitions) for each in _inner(schema)]
            return names[0] if all(names) else None
        case _:
            inner = _inner(schema)
    return next(filter(None, (without_json_form(each, definitions) for each in inner)), None)


def _each(held: Any, function: Callable[[Schema], Any]) -> Any:
    """Maps the schemas in a member. A union's choices may have labels among them."""
    if isinstance(held, list | tuple):
        return type(held)(_each(each, function) for each in held)
    if not isinstance(held, dict):
        return held
    # A NamedTuple's fields have no type, and a model may have a field called `type` or `name`.
    if isinstance(held.get("type", held.get("name")), str):
        return function(held)
    return {key: _each(each, function) for key, each in held.items()}


def _inner(schema: Schema) -> list[Schema]:
    found: list[Schema] = []
    _each([held for member, held in schema.items() if member in _INNER], found.append)
    return found


def _is_numpy(schema: Schema) -> bool:
    return isinstance(schema["cls"], type) and is_numpy(schema["cls"])


def _is_scalar(value: object) -> bool:
    return value is None or isinstance(value, str | int | float)


_building = threading.RLock()
if sys.platform != "win32":
    os.register_at_fork(
        before=_building.acquire,
        after_in_parent=_building.release,
        after_in_child=_building.release,
    )


def _from_scratch(build: Callable[..., _Built], schema: Schema, classes: set[type]) -> _Built:
    """From 2.11 on, Pydantic ignores the schema of a class that says it is complete.

    It takes the class's own validator and serializer instead, and only from 2.13 on can it be told
    not to. In between, the classes must say for a moment that they are incomplete. Other threads
    can use them meanwhile, but a `model_rebuild()` there would rebuild where it had nothing to do.
    """
    if _PYDANTIC >= (2, 13):
        return build(schema, CONFIG, _use_prebuilt=False)
    if _PYDANTIC < (2, 11):
        return build(schema, CONFIG)
    with _building:
        complete: list[Any] = [cls for cls in classes if vars(cls).get("__pydantic_complete__")]
        try:
            for cls in complete:
                cls.__pydantic_complete__ = False
            return build(schema, CONFIG)
        finally:
            for cls in complete:
                cls.__pydantic_complete__ = True
