"""The base of the classes in `drainq.answers`, which generate.py writes."""

from typing import Any


class Answer:
    """A view of one of the producer's messages. A field costs nothing until it is read."""

    def __init__(self, message: Any) -> None:
        self._message = message

    def to_dict(self) -> dict[str, Any]:
        """All its fields, as dicts and lists all the way down."""
        fields = self._message.DESCRIPTOR.fields
        return {field.name: _plain(getattr(self, field.name)) for field in fields}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self.to_dict() == other.to_dict()

    def __repr__(self) -> str:
        names = (field.name for field, _ in self._message.ListFields())
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in names)
        return f"{type(self).__name__}({fields})"


def _plain(value: object) -> object:
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.to_dict() if isinstance(value, Answer) else value
