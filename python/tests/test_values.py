"""Arguments and results arrive equal, type for type, or are refused with the cure."""

import collections
import dataclasses
import enum
import functools
import itertools
import json
import math
import os
import random
import subprocess
import sys
import typing
import uuid
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from datetime import date, datetime, time, timedelta, timezone, tzinfo
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, Optional, TypeVar
from zoneinfo import ZoneInfo

import numpy as np
import numpy.typing as npt
import pydantic
import pytest
from asyncpg.pgproto import pgproto
from django.db.models import TextChoices
from django.utils.functional import lazystr
from django.utils.safestring import mark_safe
from pydantic import (
    AfterValidator,
    AliasPath,
    BaseModel,
    ConfigDict,
    Field,
    SecretStr,
    WrapSerializer,
)
from pydantic.alias_generators import to_camel
from recipes import recipes
from typing_extensions import NotRequired, TypedDict

from drainq._codec import Codec, Unreadable, encode_plain
from drainq._errors import ArgumentError, UsageError

T = TypeVar("T")
BERLIN = ZoneInfo("Europe/Berlin")
PRIVATE = "hunter2"  # No error may show it.


def codec_for(hint):
    def task(x): ...

    task.__annotations__ = {"x": hint, "return": hint}
    return Codec("task", task)


def as_argument(hint, value):
    payload = codec_for(hint).encode_arguments((value,), {})
    assert json.loads(payload, parse_constant=pytest.fail).keys() == {"x"}
    return codec_for(hint).decode_arguments(payload)[1]["x"]


def as_result(hint, value):
    return codec_for(hint).decode_result(codec_for(hint).encode_result(value))


both_ways = pytest.mark.parametrize("send", [as_argument, as_result])


def portrait(value):
    """All that a task could tell a value by. It shares nothing with the codec's comparison."""
    if isinstance(value, BaseModel):
        fields = {name: getattr(value, name) for name in type(value).model_fields}
        parts = portrait([fields, value.model_extra, value.__pydantic_private__])
        return type(value), parts, sorted(value.model_fields_set)
    if dataclasses.is_dataclass(value):
        return type(value), [portrait(getattr(value, f.name)) for f in dataclasses.fields(value)]
    if isinstance(value, dict):
        return type(value), sorted((portrait(item) for item in value.items()), key=repr)
    if isinstance(value, set | frozenset):
        return type(value), sorted(map(portrait, value), key=repr)
    if isinstance(value, list | tuple | collections.deque):
        return type(value), [portrait(each) for each in value]
    if isinstance(value, np.ndarray):
        return type(value), value.dtype, value.shape, repr(value.tolist())
    return type(value), repr(value)


class Colour(str, enum.Enum):
    RED = "red"


class Level(enum.IntEnum):
    LOW = 1


class Size(enum.Enum):
    A4 = (210, 297)


# The property.

SCALARS = {
    type(None): [None],
    bool: [True, False],
    int: [0, 1, -7, 2**70],
    float: [0.5, -0.0, 1e300, 1.0, math.inf, -math.inf, math.nan],
    str: ["", "1", "red", "aGk=", "Infinity", "2030-01-31", 'é"\n', "$unset"],
    bytes: [b"", b"hi", b"\xff\0"],
    Decimal: [Decimal("0.10"), Decimal(1)],
    uuid.UUID: [uuid.UUID(int=5)],
    Path: [Path("/a/b")],
    date: [date(2030, 1, 31)],
    time: [time(1, 2, 3, 4), time(1, tzinfo=timezone.utc)],
    timedelta: [timedelta(0), timedelta(-3, 2, 1)],
    datetime: [
        datetime(2030, 1, 31),
        datetime(2030, 1, 31, 1, 2, 3, 4, timezone.utc),
        datetime(2030, 1, 31, tzinfo=timezone(timedelta(hours=-3.5))),
        datetime(2030, 10, 27, 2, 30, tzinfo=BERLIN),
        datetime(2030, 10, 27, 2, 30, tzinfo=BERLIN, fold=1),
    ],
    Colour: list(Colour),
    Level: list(Level),
    Size: list(Size),
    Literal["a", 2]: ["a", 2],
    Any: [None, 1, 1.5, "a", [True, {"k": []}]],
    np.ndarray: [np.arange(6.0).reshape(2, 3), np.array([], "i2"), np.array(["é"])],
    np.float32: [np.float32(0.1), np.float32("inf")],
}
KEYS = [int, str, uuid.UUID, date, Colour, Decimal]
# Not those that arrive in a plainer form, which have a test of their own.
STRAYS = [None, True, "1", 1.5, math.inf, b"hi", date.min, {1: "a"}, {2}, [None], SecretStr("s")]


class Cases:
    """Draws an annotation, with a function that draws its values."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = itertools.count()
        self.may_be_refused = False
        self.has_deque = False

    def draw(self, depth):
        shapes = [self.scalar, self.collection, self.mapping, self.union, self.record, self.model]
        hint, make = self.random.choice(shapes if depth else shapes[:1])(depth - 1)
        if self.random.random() < 0.03:
            self.may_be_refused = True
            return hint, lambda: self.random.choice(STRAYS)
        return hint, make

    def some(self, make):
        return [make() for _ in range(self.random.randrange(3))]

    def scalar(self, depth, among=tuple(SCALARS)):
        hint = self.random.choice(among)
        return hint, lambda: self.random.choice(SCALARS[hint])

    def collection(self, depth):
        kind = self.random.choice([list, tuple, collections.deque, set, frozenset])
        self.has_deque |= kind is collections.deque
        hint, make = self.scalar(0, KEYS) if kind in (set, frozenset) else self.draw(depth)
        return tuple[hint, ...] if kind is tuple else kind[hint], lambda: kind(self.some(make))

    def mapping(self, depth):
        (key, make_key), (hint, make) = self.scalar(0, KEYS), self.draw(depth)
        return dict[key, hint], lambda: {each: make() for each in self.some(make_key)}

    def union(self, depth):
        choices = [self.draw(depth), (None, lambda: None)]
        if self.random.random() < 0.6:
            self.may_be_refused = True
            choices[1] = self.draw(depth)
        hint = typing.Union[choices[0][0], choices[1][0]]  # noqa: UP007
        return hint, lambda: self.random.choice(choices)[1]()

    def fields(self, depth):
        names = self.random.sample(["type", "name", "dry_run", "items"], self.random.randint(1, 3))
        return f"Class{next(self.numbers)}", {name: self.draw(depth) for name in names}

    def record(self, depth):
        name, fields = self.fields(depth)
        hints = [(field, hint) for field, (hint, _) in fields.items()]
        cls = self.random.choice([dataclasses.make_dataclass, NamedTuple, self.typed_dict])
        cls = cls(name, hints)
        return cls, lambda: cls(**{field: make() for field, (_, make) in fields.items()})

    def typed_dict(self, name, hints):
        return TypedDict(name, dict(hints))

    def model(self, depth):
        name, fields = self.fields(depth)
        declared, optional = {}, set()
        for field, (hint, make) in fields.items():
            alias = self.random.choice([None, "alias", "serialization_alias", "validation_alias"])
            settings = {alias: field.upper()} if alias else {}
            if default := self.random.choice([{}, {"default": make()}, {"default_factory": make}]):
                optional.add(field)
            declared[field] = hint, Field(**settings, **default)
        config = ConfigDict(
            arbitrary_types_allowed=True,
            extra=self.random.choice(["ignore", "allow", "forbid"]),
            strict=self.random.random() < 0.2,
        )
        # Pydantic 2.10 cannot read a strict deque of dates from JSON.
        config["strict"] &= not self.has_deque
        cls = pydantic.create_model(name, __config__=config, **declared)

        def make_model():
            given = [name for name in fields if name not in optional or self.random.random() < 0.5]
            values = {name: fields[name][1]() for name in given}
            if config["extra"] == "allow":
                values["more"] = [1]
            return cls.model_construct(set(values), **values)

        return cls, make_model


def test_generated_values_arrive_equal_or_are_refused_and_most_arrive():
    """VALUE_SEEDS=2000 draws more."""
    outcomes = collections.Counter()
    for seed in range(int(os.environ.get("VALUE_SEEDS", 400))):
        cases = Cases(seed)
        hint, make = cases.draw(3)
        for send in (as_argument, as_result) * 2:
            value = make()
            before = portrait(value)
            try:
                arrived = portrait(send(hint, value))
            except ValueError as error:
                assert cases.may_be_refused, f"seed {seed}: {error}"
                assert isinstance(error, ArgumentError) == (send is as_argument), f"seed {seed}"
                assert not isinstance(error, Unreadable | pydantic.ValidationError), f"seed {seed}"
                outcomes["refused"] += 1
            else:
                expected = plainer(before, arrived) if cases.may_be_refused else before
                assert arrived == expected, f"seed {seed}"
                outcomes["arrived"] += 1
            assert portrait(value) == before, f"seed {seed}"
    assert outcomes["arrived"] > 0.85 * outcomes.total() and outcomes["refused"] > 10, outcomes


def plainer(sent, arrived):
    """The portrait `sent`, but with a list for a tuple and a float for an int as in `arrived`."""
    if isinstance(sent, tuple) and sent[0] is int and arrived == (float, f"{sent[1]}.0"):
        return arrived
    if sent is tuple and arrived is list:
        return list
    if isinstance(sent, list | tuple) and type(sent) is type(arrived) and len(sent) == len(arrived):
        return type(sent)(map(plainer, sent, arrived))
    return sent


# Named cases.


@dataclasses.dataclass
class Charge:
    cents: int


@dataclasses.dataclass
class Refund:
    cents: int


@dataclasses.dataclass
class LateCharge(Charge):
    fee: int = 0


@dataclasses.dataclass
class Upload:
    data: bytes
    id: uuid.UUID = dataclasses.field(init=False, default_factory=uuid.uuid4)
    size: int = dataclasses.field(init=False)

    def __post_init__(self):
        self.size = len(self.data)


@pydantic.dataclasses.dataclass
class Blob:
    data: bytes


class Cat(BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(BaseModel):
    kind: Literal["dog"] = "dog"


class Named(BaseModel):
    name: str


class Aged(BaseModel):
    name: str
    age: int = 0


class Admin(Named):
    rights: list[str] = []


class Purge(BaseModel):
    dry_run: bool = Field(False, serialization_alias="dryRun")


class Camel(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel)
    first_name: str
    city: str = Field(validation_alias=AliasPath("address", "city"))


class Patch(BaseModel):
    name: str | None = None
    limit: float | None = None
    data: bytes = b""
    tags: list[str] = Field(default_factory=list)


class Event(BaseModel):
    id: uuid.UUID = Field(default_factory=uuid.uuid4)


class Open(BaseModel, extra="allow"):
    pass


class Session(BaseModel):
    _token: str = ""


class Login(BaseModel):
    password: str = Field("", exclude=True)


class Box(BaseModel, Generic[T]):
    item: T


class Tree(BaseModel):
    data: bytes = b""
    children: list["Tree"] = []
    _parent: Any = None

    def model_post_init(self, context):
        for child in self.children:
            child._parent = self


class Tidy(BaseModel):
    email: Annotated[str, AfterValidator(str.lower)]
    domain: str = ""

    @pydantic.model_validator(mode="before")
    @classmethod
    def from_text(cls, data):
        return {"email": data} if isinstance(data, str) else data

    @pydantic.model_validator(mode="after")
    def split(self):
        self.domain = self.email.partition("@")[2]
        return self

    @functools.cached_property
    def shouted(self):
        return self.email.upper()


class Doubling(BaseModel):
    n: Annotated[int, AfterValidator(lambda n: 2 * n)]


class OwnInit(BaseModel):
    event: Event
    data: bytes = b""
    _ready: bool = False

    def __init__(self, **data):
        super().__init__(**data)
        self._ready = True


class ExactInit(BaseModel):
    id: uuid.UUID = Field(default_factory=uuid.uuid4)

    def __init__(self, id=None):
        super().__init__(**({"id": id} if id else {}))


class Versioned(BaseModel):
    n: int = 0

    @pydantic.model_serializer(mode="wrap")
    def with_version(self, write):
        return {**write(self), "version": 2}


class Stamped(BaseModel):
    day: datetime

    @pydantic.field_serializer("day")
    def short(self, day):
        return day.date().isoformat()


class Point(NamedTuple):
    at: datetime
    event: Event


class Movie(TypedDict):
    title: str
    year: NotRequired[int]


class Status(TextChoices):
    NEW = "new"


class Tagged(str):
    pass


class Summer(tzinfo):
    def utcoffset(self, moment):
        return moment and timedelta(hours=1 + (3 < moment.month < 11))

    def dst(self, moment):
        return None


class PytzBerlin(Summer):
    zone = "Europe/Berlin"


class FrozenMoment(datetime):
    pass


class FrozenDay(date):
    pass


class Opaque:
    pass


def after(value, change):
    change(value)
    return value


@both_ways
@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (Cat | Dog, Dog()),
        (Annotated[Cat | Dog, Field(discriminator="kind")], Dog()),
        (Named | Aged, Aged(name="a")),
        (Named | Admin, Admin(name="a")),
        (Purge, Purge(dry_run=True)),
        (Camel, Camel(firstName="a", address={"city": "b"})),
        (str | bytes, b"hi"),
        (str | bytes, "aGk="),
        (Patch, Patch(limit=math.inf)),
        (Patch, Patch(limit=math.nan, name=None)),
        (Patch, Patch(data=b"\xff\0")),
        (Patch, after(Patch(), lambda patch: patch.tags.append("not set, yet not empty"))),
        (list[Event], [Event(), Event(id=uuid.uuid4())]),
        (Upload, Upload(b"\xff")),
        (Blob, Blob(b"\xff")),
        (Open, Open(more=[1])),
        (Box[bytes], Box[bytes](item=b"\xff")),
        (pydantic.RootModel[list[bytes]], pydantic.RootModel[list[bytes]]([b"\xff"])),
        (Tidy, after(Tidy.model_validate("A@B"), lambda tidy: tidy.shouted)),
        (OwnInit, OwnInit(event=Event(), data=b"\xff")),
        (ExactInit, ExactInit()),
        (Versioned, Versioned()),
        (Stamped, Stamped(day=datetime(2030, 1, 1))),
        (Point, Point(datetime(2030, 1, 1, tzinfo=BERLIN), Event())),
        (Annotated[datetime, WrapSerializer(lambda v, write: write(v))], datetime.now(BERLIN)),
        (Movie, {"title": "a"}),
        (Iterable[int], [1]),
        (Sequence[Event], [Event()]),
        (collections.Counter[str], collections.Counter("aab")),
        (collections.defaultdict[str, list[int]], collections.defaultdict(list, a=[1])),
        (dict[int, set[float]], {1: {math.nan}}),
        (Annotated[str, AfterValidator(str.lower)], "a"),
        (pydantic.AwareDatetime, datetime(2030, 3, 31, 2, 30, tzinfo=BERLIN)),
        (datetime, datetime(1800, 1, 1, tzinfo=BERLIN)),
        (pydantic.HttpUrl, pydantic.HttpUrl("https://example.com")),
        (npt.NDArray[np.float32], np.arange(6, dtype="f4").reshape(2, 3).T),
        (np.ndarray, np.zeros(2, [("a", ">i2"), ("b", "f8", (2,))])),
        (np.ndarray, np.array(1)),
        (np.int64, np.int64(2**62)),
        (np.floating, np.float16(0.1)),
        (np.datetime64, np.datetime64("2030-01-31")),
    ],
)
def test_everyday_values_arrive_equal(send, hint, value):
    assert portrait(send(hint, value)) == portrait(value)


@both_ways
def test_a_recursive_model_arrives_with_its_links(send):
    tree = send(Tree, Tree(children=[Tree(children=[Tree(data=b"\xff")])]))
    leaf = tree.children[0].children[0]
    assert (leaf.data, leaf.model_fields_set) == (b"\xff", {"data"})
    assert leaf._parent._parent is tree


@both_ways
@pytest.mark.parametrize(
    ("hint", "value", "arrives"),
    [
        (float, 1, 1.0),
        (str, mark_safe("<b>"), "<b>"),
        (str, Status.NEW, "new"),
        (Any, {Status.NEW: [Level.LOW]}, {"new": [1]}),
        (float, np.float64(0.1), 0.1),
        (float, np.float32(0.5), 0.5),
        (int | None, np.int64(3), 3),
        (Charge, Charge(np.int64(3)), Charge(3)),
        (Any, [np.bool_(True), np.uint8(3)], [True, 3]),
        (dict[str, Any], {"a": (1, (2,))}, {"a": [1, [2]]}),
        (Sequence[int], (1,), [1]),
        (uuid.UUID, pgproto.UUID(bytes(16)), uuid.UUID(int=0)),
        (date, FrozenDay(2030, 1, 1), date(2030, 1, 1)),
        (datetime, FrozenMoment(2030, 1, 1, tzinfo=BERLIN), datetime(2030, 1, 1, tzinfo=BERLIN)),
        (Box[int], Box(item=1), Box[int](item=1)),
        (datetime, datetime(2030, 7, 1, tzinfo=PytzBerlin()), datetime(2030, 7, 1, tzinfo=BERLIN)),
    ],
)
def test_some_values_arrive_in_a_plainer_form(send, hint, value, arrives):
    assert portrait(send(hint, value)) == portrait(arrives)


def positive(n):
    raise ValueError(f"{n!r} is not positive")


@both_ways
@pytest.mark.parametrize(
    ("hint", "value", "cure"),
    [
        (Charge | Refund, Refund(500), "Refund would arrive as Charge; .* Literal field as a tag"),
        (Charge, LateCharge(1, 2), "annotate it as LateCharge, the subclass"),
        (list[Named], [Admin(name=PRIVATE)], r"\.0: Admin would arrive as Named"),
        (dict[str, int], collections.Counter([PRIVATE]), "Counter would arrive as dict; convert"),
        (str, after(Tagged(PRIVATE), lambda text: vars(text).update(tag=1)), "as Tagged"),
        (date, datetime(2030, 1, 1), "valid date, not datetime"),
        (datetime, after(FrozenMoment(1, 1, 1), lambda m: vars(m).update(ns=1)), "FrozenMoment"),
        (datetime, FrozenMoment(2030, 7, 1, tzinfo=Summer()), "would arrive as datetime"),
        (str, lazystr(PRIVATE), r"call str\(\) on it"),
        (dict, {"at": datetime.min}, "in a TypedDict or a dataclass"),
        (Aged, after(Aged(name="a"), lambda row: vars(row).pop("age")), "age: it has no value"),
        (Colour | str, Colour.RED, "Colour would arrive as str"),
        (Any, {1: PRIVATE}, r"\[key\]: int would arrive as str; .* annotate"),
        (dict[str, Any], {PRIVATE: date.min}, r"\.\*: date would arrive as str; .* annotate"),
        (list[Any], [math.inf], "not finite would arrive as str"),
        (Any, PRIVATE.encode(), "bytes would arrive as str"),
        (Any, Named(name=PRIVATE), "Named would arrive as dict"),
        (Any, Opaque(), "Opaque is not JSON serializable"),
        (Any, np.zeros(1), "annotate it with its type"),
        (Any, after([], lambda items: items.append(items)), "contains itself"),
        (Open, Open(day=date.min), "date would arrive as str"),
        (SecretStr, SecretStr(PRIVATE), "a secret would be replaced by asterisks; send a name"),
        (pydantic.SecretBytes, pydantic.SecretBytes(b"a"), "a secret would be replaced"),
        (list[float], None, "valid (array|list)"),
        (list[int], (1,), "valid list, not tuple"),
        (int, "1", "valid integer, not str"),
        (int, True, "valid integer, not bool"),
        (int, 1.0, "valid integer, not float"),
        (float, 2**53 + 1, "int would arrive as float"),
        pytest.param(int, 10**5000, "out of range|serializer failed", id="endless"),
        (str, f"{PRIVATE}\udc80", "lone surrogate"),
        (Session, after(Session(), lambda s: setattr(s, "_token", PRIVATE)), "_token: a private"),
        (Charge, after(Charge(1), lambda c: setattr(c, "note", PRIVATE)), "note: it would be lost"),
        (Login, Login(password=PRIVATE), "password: .* `exclude` must drop nothing"),
        (Movie, {"title": "a", "cast": PRIVATE}, "it would be lost"),
        (Doubling, Doubling(n=1), "n: int would arrive changed; a validator"),
        (Stamped, Stamped(day=datetime(2030, 1, 1, 12)), "day: .* serializer"),
        (Annotated[str, AfterValidator(str.upper)], PRIVATE, "so send what it makes of it"),
        (Annotated[str, AfterValidator(positive)], PRIVATE, "'…' is not positive"),
        (Annotated[str, AfterValidator({}.__getitem__)], PRIVATE, "a validator raised KeyError"),
        (dict[str, int], {PRIVATE: PRIVATE}, "valid integer"),
        (datetime, datetime(2030, 7, 1, tzinfo=Summer()), "use a datetime with a ZoneInfo"),
        (pydantic.NaiveDatetime, datetime(2030, 7, 1, tzinfo=BERLIN), "timezone"),
        (np.ndarray, np.array([PRIVATE], object), "no dtype that holds objects"),
        (np.ndarray, np.ma.masked_array([1], [True]), "MaskedArray would arrive as ndarray"),
    ],
)
def test_what_would_arrive_changed_is_refused_with_the_cure_and_no_value(send, hint, value, cure):
    with pytest.raises(ValueError, match=cure) as caught:
        send(hint, value)
    assert isinstance(caught.value, ArgumentError) == (send is as_argument)
    assert not isinstance(caught.value, Unreadable)
    assert PRIVATE not in str(caught.value).lower()


@pytest.mark.parametrize("hint", [Any, list[int], Iterable[int], Box[Any]])
@pytest.mark.parametrize("wrap", [lambda it: it, lambda it: [{"a": Box(item=it)}]])
def test_a_generator_is_refused_unread(hint, wrap):
    numbers = (n for n in range(3))
    with pytest.raises(ArgumentError, match="make it a list"):
        as_argument(hint, wrap(numbers))
    assert list(numbers) == [0, 1, 2]


def test_the_payload_is_readable_and_has_no_more_than_it_needs():
    def task(
        n: int, patch: Patch, pet: Cat | Dog, at: datetime, data: bytes, left_out: int = 1
    ): ...

    args = 1, Patch(data=b"hi"), Dog(), datetime(2030, 7, 1, 9, tzinfo=BERLIN), b"\xff\0"
    assert json.loads(Codec("task", task).encode_arguments(args, {})) == {
        "n": 1,
        "patch": {"data": "hi"},
        "pet": {"kind": "dog", "$unset": ["kind"]},
        "at": "2030-07-01T09:00:00+02:00[Europe/Berlin]",
        "data": "_wA=",
    }


@pytest.mark.parametrize(
    ("hint", "text", "value"),
    [
        (int, '"1"', 1),
        (bytes, '"_wA="', b"\xff\0"),
        (float, '"Infinity"', math.inf),
        (str | bytes, '"aGk="', "aGk="),
        (Patch, '{"name":null,"data":"aGk="}', Patch(name=None, data=b"aGk=")),
        (Upload, '{"data":"aGk=","id":"%s"}' % uuid.UUID(int=1), None),  # noqa: UP031
        (Purge, '{"dry_run":true}', Purge(dry_run=True)),
        (Purge, '{"dryRun":true}', Purge(dry_run=True)),
        (Tidy, '"A@B"', Tidy(email="a@b")),
        (Versioned, '{"n":1,"version":2}', Versioned(n=1)),
        (datetime, '"2030-01-01T00:00:00Z"', datetime(2030, 1, 1, tzinfo=timezone.utc)),
        (datetime, '"2030-07-01T07:00Z[Europe/Berlin]"', datetime(2030, 7, 1, 9, tzinfo=BERLIN)),
        (Annotated[str, AfterValidator(str.lower)], '"A"', "a"),
    ],
)
def test_stored_and_typed_json_is_read(hint, text, value):
    value = value or after(Upload(b"hi"), lambda upload: setattr(upload, "id", uuid.UUID(int=1)))
    codec = codec_for(hint)
    assert portrait(codec.decode_arguments(f'{{"x":{text}}}')[1]["x"]) == portrait(value)
    assert portrait(codec.decode_result(text)) == portrait(value)


@pytest.mark.parametrize(
    ("hint", "known"),
    [
        (Named, {"name": "a"}),
        (Patch, {}),
        (Charge, {"cents": 1}),
        (Blob, {"data": ""}),
        (Movie, {"title": "a"}),
        (Versioned, {"version": 2}),
        (OwnInit, {"event": {}}),
    ],
)
def test_a_field_of_a_newer_version_is_unreadable_in_arguments_and_ignored_in_results(hint, known):
    codec, newer = codec_for(Box[list[hint]]), {"item": [{**known, "dry_run": PRIVATE}]}
    with pytest.raises(Unreadable, match=r"x\.item\.0\.dry_run: this version") as caught:
        codec.decode_arguments(json.dumps({"x": newer}))
    assert PRIVATE not in str(caught.value)
    assert codec.decode_arguments(json.dumps({"x": {"item": [known]}}))
    assert codec.decode_result(json.dumps(newer))


def test_a_models_own_behaviour_is_left_alone():
    as_argument(Purge, Purge())
    assert Purge.__pydantic_complete__
    assert Purge.model_validate({"unknown": 1}).model_dump(by_alias=True) == {"dryRun": False}


@both_ways
def test_no_validator_runs_on_the_senders_own_value(send):
    tidy = after(Tidy(email="a@b"), lambda tidy: setattr(tidy, "domain", "mine"))
    with pytest.raises(ValueError, match="domain: str would arrive changed"):
        send(Tidy, tidy)
    assert tidy.domain == "mine"


@pytest.mark.skipif(pydantic.VERSION.startswith(("2.11.", "2.12.")), reason="They leave no choice.")
def test_nothing_is_set_on_a_models_class():
    changes = []

    class Watching(type(BaseModel)):
        def __setattr__(cls, name, value):
            changes.append(name)
            super().__setattr__(name, value)

    class Watched(BaseModel, metaclass=Watching):
        data: bytes

    changes.clear()
    assert as_argument(Watched, Watched(data=b"\xff")).data == b"\xff"
    assert not changes


def test_a_default_of_none_may_be_sent():
    def task(n: int = None): ...  # noqa: RUF013

    codec = Codec("task", task)
    assert codec.decode_arguments(codec.encode_arguments((None,), {})) == ((), {"n": None})


def test_only_a_json_object_may_be_for_another_version():
    codec = codec_for(int)
    for payload in (b"", b"{}", b'{"x":"a"}', b'{"x":1,"dry_run":true}'):
        with pytest.raises(Unreadable):
            codec.decode_arguments(payload)
    for payload in (b"[1]", b"1", b"{", b"\xff"):
        with pytest.raises(ArgumentError, match="no JSON object") as caught:
            codec.decode_arguments(payload)
        assert not isinstance(caught.value, Unreadable)


@pytest.mark.parametrize(
    "form",
    [
        {"dtype": "|O", "shape": [1], "base64": "AAAAAAAAAAA="},
        {"dtype": "<f8", "shape": [2], "base64": "AAAAAAAAAAA="},
        {"dtype": 5, "shape": [], "base64": "?"},
    ],
)
def test_a_damaged_array_is_unreadable(form):
    with pytest.raises(Unreadable, match="no valid ndarray"):
        codec_for(np.ndarray).decode_arguments(json.dumps({"x": form}))


def test_an_array_arrives_writable():
    assert as_argument(np.ndarray, np.zeros(2)).flags.writeable


@pytest.mark.parametrize("output", [b"null", b"", "[1,", b'["hunter2"]'])
def test_a_stored_result_that_does_not_fit_raises_our_error(output):
    with pytest.raises(UsageError, match="task: the stored result does not fit") as caught:
        codec_for(list[float]).decode_result(output)
    assert PRIVATE not in str(caught.value)


def test_all_kinds_of_parameter_arrive():
    def task(a: int, /, b: Event, *rest, c: Event, d: int = 4, **more: bytes): ...

    codec, b, c = Codec("task", task), Event(), Event()
    payload = codec.encode_arguments((1, b, "r"), {"c": c, "é": b"\xff"})
    assert codec.decode_arguments(payload) == ((1, b, "r"), {"c": c, "d": 4, "é": b"\xff"})


def test_djangos_arguments_are_plain_json():
    def run(args: list[Any], kwargs: dict[str, Any]) -> Any: ...

    codec = Codec("run", run)
    assert codec.encode_arguments(([1.5], {"a": None}), {}) == b'{"args":[1.5],"kwargs":{"a":null}}'
    with pytest.raises(ArgumentError, match="args.0: a float that is not finite"):
        codec.encode_arguments(([math.inf], {}), {})


def test_a_checkpoint_is_plain_json():
    assert encode_plain({"page": (1, 2.5, None)}) == b'{"page":[1,2.5,null]}'
    for value in ({1: 2}, date.min, math.nan, b"a", {1}, Opaque()):
        with pytest.raises(ValueError, match="plain JSON is"):
            encode_plain(value)


@dataclasses.dataclass
class Hooked:
    hook: Callable[[], None]


class Unfinished(BaseModel):
    part: "OnlyForTypeCheckers"  # noqa: F821


@pytest.mark.parametrize(
    ("hint", "cure"),
    [
        ("OnlyForTypeCheckers", "OnlyForTypeCheckers.* not under TYPE_CHECKING"),
        (list["OnlyForTypeCheckers"], "OnlyForTypeCheckers.* TYPE_CHECKING"),  # noqa: F821
        (Unfinished, "OnlyForTypeCheckers.* not under TYPE_CHECKING"),
        (Callable[[], int], "Callable has no JSON form; .* a name"),
        (list[Hooked], "Callable has no JSON form"),
        (typing.Protocol, "Protocol"),
        (type[Charge], "type has no JSON form"),
        (Iterator[int], "Iterator has no JSON form; use a list"),
        (Generator[int, None, None], "use a list"),
        (Optional[Opaque], "Opaque has no JSON form; .* a dataclass or a model"),  # noqa: UP045
    ],
)
def test_an_annotation_that_can_never_work_is_refused_at_once(hint, cure):
    def takes(n: int, thing: hint): ...
    def gives() -> hint: ...

    with pytest.raises(UsageError, match=f"takes: parameter thing: .*{cure}"):
        Codec("takes", takes)
    with pytest.raises(UsageError, match=f"gives: the return annotation: .*{cure}"):
        Codec("gives", gives)


def test_a_task_that_yields_is_refused_at_once():
    def plain():
        yield

    async def asynchronous():
        yield

    for task in (plain, asynchronous):
        with pytest.raises(UsageError, match="the task yields"):
            Codec("task", task)


def test_a_parameter_with_no_json_form_may_keep_its_default():
    def task(n: int, clock: Callable[[], float] = float) -> typing.NoReturn: ...

    codec = Codec("task", task)
    assert codec.decode_arguments(codec.encode_arguments((1,), {})) == ((), {"n": 1})
    with pytest.raises(ArgumentError, match="clock: .* not JSON serializable"):
        codec.encode_arguments((1, print), {})


def test_errors_name_a_decorator_that_supplies_an_argument():
    def supplied(function):
        return functools.wraps(function)(lambda *args, **kwargs: function(None, *args, **kwargs))

    def annotated(session: Opaque, n: int): ...
    def bare(session, n: int): ...

    cure = "take it out of the signature: .*__signature__"
    with pytest.raises(UsageError, match=f"parameter session: .*{cure}"):
        Codec("task", supplied(annotated))
    codec = Codec("task", supplied(bare))
    for args, kwargs in (((1,), {}), ((), {"n": 1})):
        with pytest.raises(ArgumentError, match=cure):
            codec.encode_arguments(args, kwargs)
    with pytest.raises(Unreadable, match=cure):
        codec.decode_arguments(b'{"n":1}')


def test_plain_ints_and_strs_are_not_read_back(monkeypatch):
    def task(a: int, b: str | None, c=None) -> str: ...

    codec = Codec("task", task)
    monkeypatch.setattr("drainq._codec.value._read_back", None)
    assert codec.encode_arguments((1, "é"), {}) == '{"a":1,"b":"é"}'.encode()
    assert codec.encode_arguments((1,), {"b": None, "c": True}) == b'{"a":1,"b":null,"c":true}'
    assert codec.encode_result("a") == b'"a"'


def test_numpy_is_not_imported_for_those_who_do_not_use_it():
    script = (
        "import sys; from drainq._codec import encode_plain; encode_plain([{'a': (1.5,)}]);"
        "assert 'numpy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_manuals_recipes():
    files = recipes("python-values.md")
    assert files.keys() == {"payments.py", "sessions.py"}
    names = {"__name__": __name__}
    for text in files.values():
        exec(text, names)

    codec, refund = Codec("book", names["book"]), names["Refund"](500)
    assert codec.decode_arguments(codec.encode_arguments((refund,), {}))[1] == {"entry": refund}
    codec = Codec("double", names["double"])
    args, kwargs = codec.decode_arguments(codec.encode_arguments((4,), {}))
    assert names["double"](*args, **kwargs) == 8
