"""The fields of models, dataclasses and TypedDicts: their keys, and which of them are set."""

import copy
from collections.abc import Callable
from functools import cache
from typing import Any

from pydantic_core import PydanticSerializationUnexpectedValue, SchemaValidator, ValidationError

from drainq._codec.compare import Comparison
from drainq._codec.forms import Schema, core

# Lists the fields of a model that have a value in its JSON, and yet were not set.
UNSET = "$unset"
_NAMES = core.list_schema(core.str_schema())
_read_names = SchemaValidator(_NAMES).validate_python


def with_agreed_keys(fields: dict[str, Schema], by_alias: bool) -> dict[str, Schema]:
    """Has each field written under a key that it is read from."""
    paths = {name: alias_paths(field) or [[name]] for name, field in fields.items()}
    taken = {path[0] for each in paths.values() for path in each}
    agreed = {}
    for name, field in fields.items():
        key = next((path[0] for path in paths[name] if len(path) == 1 and by_alias), name)
        # Pydantic's own output is read as well, unless its key is another field's.
        others = {key, field.get("serialization_alias", name)} - taken
        agreed[name] = {**field, "serialization_alias": key}
        if others:
            agreed[name]["validation_alias"] = paths[name] + [[each] for each in sorted(others)]
    return agreed


def alias_paths(field: Schema) -> list[list[Any]]:
    alias = field.get("validation_alias")
    if not alias:
        return []
    return [[alias]] if isinstance(alias, str) else alias if isinstance(alias[0], list) else [alias]


def with_init(field: Schema) -> Schema:
    """A dataclass's field is sent even with `init=False`, as its default may differ each time."""
    if field.get("init", True):
        return field
    schema = field["schema"]
    if schema["type"] != "default":  # Then `__post_init__` sets it.
        schema = core.with_default_schema(schema, default=None)
    return {**field, "init": True, "schema": schema}


def model(schema: Schema, refuses_unknown: bool, build: Callable[[Schema], Any]) -> Schema:
    """Keeps unset fields unset. `build` makes a validator of a schema."""
    if schema.get("root_model"):
        return schema
    fields = _fields(schema)
    defaults = {n: f for n, f in fields["fields"].items() if f["schema"]["type"] == "default"}
    # Its own serializer may add keys, so only an instance can tell which are unknown.
    may_add_keys = refuses_unknown and "serialization" in schema
    may_add_keys = may_add_keys and schema["config"].get("extra_fields_behavior") != "allow"
    if may_add_keys:
        fields = {**fields, "extra_behavior": "allow"}
    if defaults:
        names = core.with_default_schema(_NAMES, default=())
        fields = {**fields, "fields": {**fields["fields"], UNSET: core.model_field(names)}}
        fields = core.no_info_after_validator_function(_restore_unset, fields)
    reader = _with_fields(schema, fields)
    if schema.get("custom_init"):
        reader = _through_init(reader, build)
    if may_add_keys:
        reader = core.no_info_after_validator_function(_refuse_unknown, reader)
    if not defaults and not may_add_keys:
        return reader
    writer = core.wrap_serializer_function_ser_schema(
        _writer(schema, defaults), schema=schema, info_arg=True
    )
    return {**reader, "serialization": writer}


def _fields(schema: Schema) -> Schema:
    """They are inside the model's `before` validators."""
    return schema if schema["type"] == "model-fields" else _fields(schema["schema"])


def _with_fields(schema: Schema, fields: Schema) -> Schema:
    if schema["type"] == "model-fields":
        return fields
    return {**schema, "schema": _with_fields(schema["schema"], fields)}


def _writer(schema: Schema, defaults: dict[str, Schema]) -> Callable[[Any, Any, Any], object]:
    kind = schema.get("generic_origin") or schema["cls"]

    def write(model: Any, write_fields: Any, info: Any) -> object:
        if not isinstance(model, kind):
            raise PydanticSerializationUnexpectedValue("another type")
        held, fields_set = vars(model), model.__pydantic_fields_set__
        unset = [name for name in defaults if name not in fields_set and name in held]
        if info.exclude_unset:
            needed = {n for n in unset if not _goes_without_saying(held[n], defaults[n]["schema"])}
            if needed:
                model = copy.copy(model)
                object.__setattr__(model, "__pydantic_fields_set__", fields_set | needed)
        written = write_fields(model)
        if isinstance(written, dict):
            if names := [n for n in unset if defaults[n]["serialization_alias"] in written]:
                return {**written, UNSET: names}
        return written

    return write


def _goes_without_saying(value: object, schema: Schema) -> bool:
    """Whether the reader would come to this value by itself, at any later time."""
    if schema["schema"]["type"] == "literal" and len(schema["schema"]["expected"]) == 1:
        return False  # A tag.
    if "default" in schema:
        return not Comparison().difference(value, schema["default"])
    return (
        schema["default_factory"] is type(value) and type(value) in (list, dict, set) and not value
    )


def _restore_unset(validated: tuple[dict[str, Any], Any, set[str]]) -> object:
    values, _, fields_set = validated
    fields_set.difference_update((UNSET, *values.pop(UNSET)))
    return validated


def _refuse_unknown(model: Any) -> object:
    extra = model.__pydantic_extra__ or {}
    object.__setattr__(model, "__pydantic_extra__", None)
    model.__pydantic_fields_set__.difference_update(extra)
    if extra:
        own = model.model_dump(by_alias=True, round_trip=True, warnings=False)
        if unknown := [key for key in extra if not isinstance(own, dict) or key not in own]:
            errors: Any = [{"type": "extra_forbidden", "loc": (k,), "input": None} for k in unknown]
            raise ValidationError.from_exception_data(type(model).__name__, errors)
    return model


def _through_init(schema: Schema, build: Callable[[Schema], SchemaValidator]) -> Schema:
    """A model's own `__init__` ends in `self.__pydantic_validator__`, which must be ours."""
    kind, validator = schema["cls"], cache(lambda: build(schema))

    def construct(data: object) -> object:
        if not isinstance(data, dict):
            return data
        model = kind.__new__(kind)
        vars(model)["__pydantic_validator__"] = validator()
        model.__init__(**{key: value for key, value in data.items() if key != UNSET})
        vars(model).pop("__pydantic_validator__", None)
        model.__pydantic_fields_set__.difference_update(_read_names(data.get(UNSET, ())))
        return model

    instance = {**schema, "revalidate_instances": "never"}
    return {**core.no_info_before_validator_function(construct, instance)}
