"""Whether a value has arrived equal: deeply, and type for type."""

import dataclasses
import sys
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import date, datetime, time
from enum import Enum
from typing import Any, NamedTuple
from uuid import UUID

from pydantic import BaseModel, RootModel

_ATOMS = frozenset({type(None), bool, int, float, str, bytes})
_SEQUENCES = (list, tuple, deque)
MISSING: Any = object()


class Attribute(str):
    """A step of a path that comes from the code, and so may be shown, unlike a dict's key."""


KEY = Attribute("[key]")
FIELDS_SET = Attribute("model_fields_set")


class Difference(NamedTuple):
    sent: Any
    arrived: Any
    path: tuple[int | str, ...] = ()


class Comparison:
    """The two options are what the annotation says about values that JSON makes plainer.

    `takes_any_sequence`: a tuple may arrive as a list. `distinct`: these subclasses of scalars
    must not arrive as their base.
    """

    def __init__(self, takes_any_sequence: bool = False, distinct: Collection[type] = ()) -> None:
        self._takes_any_sequence = takes_any_sequence
        self._distinct = distinct
        self._open: set[tuple[int, int]] = set()

    def difference(self, sent: Any, arrived: Any) -> Difference | None:
        if sent is arrived:
            return None
        kind: Any = type(sent)
        if kind is not type(arrived) and class_of(sent) is not class_of(arrived):
            if kind is tuple and type(arrived) is list and self._takes_any_sequence:
                return self._in_sequences(sent, arrived)
            same = self._is_plain_form(sent, arrived)
        elif kind in _ATOMS:
            same = _equal(sent, arrived)
        elif isinstance(sent, _SEQUENCES):
            if isinstance(sent, deque) and sent.maxlen != arrived.maxlen:
                return Difference(sent.maxlen, arrived.maxlen, (Attribute("maxlen"),))
            return self._in_sequences(sent, arrived)
        elif isinstance(sent, Mapping):
            if isinstance(sent, defaultdict) and sent.default_factory != arrived.default_factory:
                return Difference(sent, arrived, (Attribute("default_factory"),))
            return self._in_keys(sent, arrived) or self._in_members(sent, arrived)
        elif isinstance(sent, set | frozenset):
            return self._in_keys(sent, arrived)
        elif isinstance(sent, datetime | time):
            same = _clock(sent) == _clock(arrived)
        elif is_numpy(kind):
            same = (sent.dtype, sent.shape) == (arrived.dtype, arrived.shape)
            same = same and sent.tobytes() == arrived.tobytes()
        elif is_record(sent) or kind.__eq__ is object.__eq__:
            return self._in_objects(sent, arrived)
        else:
            same = _equal(sent, arrived)
        return None if same else Difference(sent, arrived)

    def _is_plain_form(self, sent: Any, arrived: Any) -> bool:
        """Whether a scalar has lost only its subclass, or an int has become a float."""
        if type(sent) in self._distinct:
            return False
        has_attributes = not isinstance(sent, Enum) and getattr(sent, "__dict__", None)
        if isinstance(arrived, date | UUID) and issubclass(type(sent), type(arrived)):
            if has_attributes or isinstance(sent, datetime) != isinstance(arrived, datetime):
                return False
            if isinstance(sent, datetime) and isinstance(arrived, datetime):
                return sent == arrived and _clock(sent) == _clock(arrived)
            return bool(sent == arrived)
        if type(arrived) not in _ATOMS:
            return False
        if is_numpy_number(sent):
            return self.difference(sent.item(), arrived) is None
        if isinstance(sent, bool) or isinstance(arrived, bool):
            return False
        return not has_attributes and arrived.__eq__(sent) is True

    def _in_sequences(self, sent: Any, arrived: Any) -> Difference | None:
        if len(sent) != len(arrived):
            return Difference(sent, arrived)
        if _same_atoms(sent, arrived):
            return None
        for index, pair in enumerate(zip(sent, arrived, strict=True)):
            if found := self.difference(*pair):
                return found._replace(path=(index, *found.path))
        return None

    def _in_keys(self, sent: Any, arrived: Any) -> Difference | None:
        if _same_atoms(sent, arrived):
            return None
        unmatched = {key: key for key in arrived}
        pairs = [(key, unmatched.pop(key, MISSING)) for key in sent]
        for key, match in pairs:
            if match is MISSING:
                match = next(iter(unmatched), MISSING)
                if match is not MISSING and not self.difference(key, match):
                    del unmatched[match]  # It holds a NaN, which no lookup finds.
            if found := self.difference(key, match):
                return found._replace(path=(KEY, *found.path))
        return Difference(sent, arrived) if unmatched else None

    def _in_members(self, sent: Mapping[Any, Any], arrived: Mapping[Any, Any]) -> Difference | None:
        for key, value in sent.items():
            if found := self.difference(value, arrived.get(key, MISSING)):
                return found._replace(path=(key if isinstance(key, str) else "", *found.path))
        return None if len(sent) == len(arrived) else Difference(sent, arrived)

    def _in_objects(self, sent: Any, arrived: Any) -> Difference | None:
        # A private attribute may lead back to its owner.
        if (pair := (id(sent), id(arrived))) in self._open:
            return None
        self._open.add(pair)
        try:
            if not is_record(sent):
                return self._in_opaque(sent, arrived)
            if found := self._in_members(_attributes(sent), _attributes(arrived)):
                if not found.path:
                    return Difference(sent, arrived)
                return found._replace(path=(Attribute(found.path[0]), *found.path[1:]))
            if not isinstance(sent, BaseModel) or isinstance(sent, RootModel):
                return None
            if found := self._in_members(sent.model_extra or {}, arrived.model_extra or {}):
                return found
            if sent.model_fields_set != arrived.model_fields_set:
                return Difference(sent, arrived, (FIELDS_SET,))
            return None
        finally:
            self._open.remove(pair)

    def _in_opaque(self, sent: Any, arrived: Any) -> Difference | None:
        """With no `==` of its own, an object is what `copy` would make it from."""
        try:
            same = not self.difference(sent.__reduce_ex__(4), arrived.__reduce_ex__(4))
        except TypeError:
            same = False
        return None if same else Difference(sent, arrived)


def class_of(value: object) -> type:
    """`Box[int]` is a subclass that Pydantic makes of the model `Box`, and counts as that."""
    generic = getattr(type(value), "__pydantic_generic_metadata__", None)
    return generic and generic["origin"] or type(value)


def is_record(value: object) -> bool:
    return isinstance(value, BaseModel) or dataclasses.is_dataclass(type(value))


def is_numpy(kind: type) -> bool:
    numpy = sys.modules.get("numpy")  # Whoever has such a class has imported it.
    return numpy is not None and issubclass(kind, (numpy.ndarray, numpy.generic))


def is_numpy_number(value: Any) -> bool:
    """Whether it is a scalar that a bool, an int or a float holds exactly."""
    if not is_numpy(type(value)) or isinstance(value, sys.modules["numpy"].ndarray):
        return False
    return bool(value.dtype.kind in "biuf" and value.itemsize <= 8)


def zone_name(moment: datetime | time) -> str | None:
    """The first is ZoneInfo's name for it, and the second pytz's."""
    return getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)


def walk(value: object, with_atoms: bool = False) -> Iterator[object]:
    """The value and all that would be written with it."""
    pending, seen = [value], set()
    while pending:
        if id(value := pending.pop()) in seen:
            continue
        seen.add(id(value))
        yield value
        parts: Iterable[object] = ()
        if isinstance(value, dict):
            parts = [*value, *value.values()]
        elif isinstance(value, (*_SEQUENCES, set, frozenset)):
            parts = value
        elif isinstance(value, BaseModel):
            parts = [*vars(value).values(), value.__pydantic_extra__]
        elif dataclasses.is_dataclass(value) and not isinstance(value, type):
            parts = [getattr(value, each.name, None) for each in dataclasses.fields(value)]
        pending += parts if with_atoms else [each for each in parts if type(each) not in _ATOMS]


def _equal(sent: Any, arrived: Any) -> bool:
    return bool(sent == arrived or (sent != sent and arrived != arrived))


def _same_atoms(sent: Collection[object], arrived: Collection[object]) -> bool:
    """Spares a long list of numbers a call for each."""
    kinds = list(map(type, sent))
    if not _ATOMS.issuperset(kinds) or kinds != list(map(type, arrived)):
        return False
    return list(sent) == list(arrived)


def _clock(moment: datetime | time) -> tuple[object, ...]:
    """`==` takes any two times at one instant as equal, whatever their zones."""
    is_fixed = moment.tzinfo is None or moment.tzinfo.utcoffset(None) is not None
    zone = None if is_fixed else zone_name(moment) or moment.tzinfo
    return moment.replace(tzinfo=None), moment.utcoffset(), zone


def _attributes(record: Any) -> dict[str, Any]:
    """The fields and the private attributes, but not what a `cached_property` has kept."""
    kind, held = type(record), getattr(record, "__dict__", {})
    if isinstance(record, BaseModel):
        fields = {name: held.get(name, MISSING) for name in kind.__pydantic_fields__}
        return fields | (record.__pydantic_private__ or {})
    fields = {each.name: getattr(record, each.name, MISSING) for each in dataclasses.fields(record)}
    for name in held.keys() - fields.keys():
        if not name.startswith("__") and not any(
            hasattr(vars(base).get(name), "__get__") for base in kind.__mro__
        ):
            fields[name] = held[name]
    return fields
