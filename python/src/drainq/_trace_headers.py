"""Adds a tracer's context to a job's headers, beside the application's and other tracers'."""

from collections.abc import Mapping

from drainq._options import _HEADER_BYTES
from drainq._wire import JobOptions

# What is large leaves room for the few small headers by which another tracer continues its trace.
_SMALL_BYTES = 128
_RESERVED_BYTES = 512


def add_headers(options: JobOptions, added: Mapping[str, str]) -> None:
    """What is there stays. What the producer would refuse is left out, so the submit succeeds."""
    headers = {header.name: header.value for header in options.headers}

    def put(name: bytes, value: bytes) -> None:
        size = len(name) + len(value)
        others = sum(len(key) + len(text) for key, text in headers.items() if key != name)
        limit = _HEADER_BYTES - (_RESERVED_BYTES if size > _SMALL_BYTES else 0)
        if name and others + size <= limit and b"\0" not in name + value:
            headers[name] = value

    encoded = {_utf8(name): _utf8(value) for name, value in added.items()}
    baggage = encoded.pop(b"baggage", b"")
    for name, value in encoded.items():
        if name not in headers:
            put(name, value)
    # Tracers share this one: a list of KEY=VALUE, of which any part is valid.
    keys = {_key(member) for member in headers.get(b"baggage", b"").split(b",")}
    for member in baggage.split(b","):
        if member and _key(member) not in keys:
            put(b"baggage", b",".join(filter(None, [headers.get(b"baggage"), member])))

    del options.headers[:]
    for name, value in headers.items():
        options.headers.add(name=name, value=value)


def _key(member: bytes) -> bytes:
    return member.partition(b"=")[0].strip()


def _utf8(text: str) -> bytes:
    return text.encode(errors="replace")
