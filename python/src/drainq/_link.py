"""One connection to one producer, and the addresses and key files that describe it."""

import os
import re
import secrets
import selectors
import socket
from dataclasses import dataclass, field
from pathlib import Path

import zmq
from zmq.utils.monitor import recv_monitor_message

from drainq._errors import UsageError

_REPLY_BYTES = 40 << 20
_KEY_FILE_BYTES = 1 << 20
_PROMPT_MS = 2
_EVENTS = (
    zmq.Event.HANDSHAKE_SUCCEEDED
    | zmq.Event.HANDSHAKE_FAILED_AUTH
    | zmq.Event.HANDSHAKE_FAILED_PROTOCOL
    | zmq.Event.HANDSHAKE_FAILED_NO_DETAIL
    | zmq.Event.DISCONNECTED
    | zmq.Event.CLOSED
)

# Windows has no poll, and elsewhere select takes no descriptor over 1,023.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)

# By process id. A forked child has none of its parent's threads, and must leave its context alone.
_contexts: dict[int, "zmq.Context[zmq.Socket[bytes]]"] = {}


def parse_addresses(text: str) -> list[str]:
    addresses = [each.strip() for each in text.split(",")]
    for address in addresses:
        parts = re.fullmatch(r"unix:.{1,107}|(?:\[[\w:.%-]+\]|\w[\w.-]*):(\d{1,5})", address)
        if not parts or not 0 < int(parts[1] or 1) < 65536:
            raise UsageError(
                f"{address!r} is not a usable address: write HOST:PORT, [::1]:PORT or unix:PATH"
            )
    return addresses


def endpoints(address: str) -> list[str]:
    """Looks a name up here, since ZeroMQ would block its I/O thread and try one address only."""
    if address.startswith("unix:"):
        return ["ipc://" + address.removeprefix("unix:")]
    host, _, port = address.rpartition(":")
    if host.startswith("["):
        return [f"tcp://{address}"]
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
    return [
        f"tcp://[{place[0]}]:{port}" if family == socket.AF_INET6 else f"tcp://{place[0]}:{port}"
        for family, *_, place in sorted(found, key=lambda each: each[0])
    ]


@dataclass(frozen=True)
class Keys:
    public: bytes
    producer: bytes
    secret: bytes = field(repr=False)


def read_keys(file: Path) -> Keys:
    """No error quotes the file: any part of it may be a secret."""

    def unusable(why: str) -> UsageError:
        return UsageError(
            f"cannot use the credentials in {file}: {why}. "
            "Give the client.key that `drainq keygen` wrote"
        )

    try:
        with file.open("rb") as stream:
            text = stream.read(_KEY_FILE_BYTES)
    except OSError as error:
        raise unusable(str(error.strerror)) from None
    if b"\0" in text:
        raise unusable("it has NUL bytes; if it was saved as UTF-16, save it as UTF-8")
    fields: dict[bytes, bytes] = {}
    for line in text.removeprefix(b"\xef\xbb\xbf").splitlines():
        name, _, value = line.partition(b"=")
        fields[name.strip()] = value.strip()

    def key(name: str) -> bytes:
        value = fields.get(name.encode(), b"")
        if not re.fullmatch(rb"[0-9a-zA-Z.:+=^!/*?&<>()\[\]{}@%$#-]{40}", value):
            raise unusable(f"it needs a line `{name} = ` with 40 characters of Z85")
        return value

    if fields.get(b"role") == b"consumer":
        raise unusable("it holds a consumer's key, and this needs a client's")
    public, secret = key("public_key"), key("secret_key")
    if zmq.curve_public(secret) != public:
        raise unusable("its public_key and secret_key are not a pair")
    return Keys(
        public, public if fields.get(b"role") == b"producer" else key("producer_key"), secret
    )


class Lost(Exception):
    """The link is of no more use."""


class Denied(Lost):
    """The producer does not admit the key."""


class Link:
    """It never reconnects: what was queued for a lost connection must go with it."""

    def __init__(self, endpoint: str, keys: Keys | None) -> None:
        pid = os.getpid()
        context = _contexts.get(pid) or _contexts.setdefault(pid, zmq.Context())
        self.ready = False
        self._has_keys = keys is not None
        self._socket = context.socket(zmq.DEALER)
        self._socket.linger = 0
        self._socket.reconnect_ivl = -1
        self._socket.rcvtimeo = _PROMPT_MS
        self._socket.maxmsgsize = _REPLY_BYTES
        self._socket.ipv6 = endpoint.startswith("tcp://[")
        if keys:
            self._socket.curve_serverkey = keys.producer
            self._socket.curve_publickey = keys.public
            self._socket.curve_secretkey = keys.secret
        self._monitor = self._socket.get_monitor_socket(_EVENTS, f"inproc://{secrets.token_hex()}")
        self._monitor_fd = self._monitor.fileno()
        self._selector = _Selector()
        self._selector.register(self._socket.fileno(), selectors.EVENT_READ)
        self._selector.register(self._monitor_fd, selectors.EVENT_READ)
        self._has_events = True
        self._socket.connect(endpoint)

    def close(self) -> None:
        # An event sent after the monitor has closed would block the I/O thread.
        self._socket.disable_monitor()
        self._monitor.close(0)
        self._socket.close()
        self._selector.close()

    def ask(self, message: bytes) -> bytes | None:
        """Sends, and returns an answer that comes promptly, for less than `wait` would cost."""
        try:
            self._socket.send(message, zmq.NOBLOCK)
        except zmq.Again:
            raise Lost("the connection was lost") from None
        try:
            return self._socket.recv()
        except zmq.Again:
            return None

    def wait(self, seconds: float) -> bytes | None:
        """The next message, or None if the time passes or the link has just become ready."""
        # The descriptors tell only of changes, so each socket must be found empty before a poll.
        while True:
            try:
                return self._socket.recv(zmq.NOBLOCK)
            except zmq.Again:
                pass
            if self._has_events and self._read_event():
                return None
            fired = self._selector.select(seconds)
            if not fired:
                return None
            self._has_events = any(key.fd == self._monitor_fd for key, _ in fired)

    def _read_event(self) -> bool:
        try:
            event = recv_monitor_message(self._monitor, zmq.NOBLOCK)["event"]
        except zmq.Again:
            self._has_events = False
            return False
        if event == zmq.Event.HANDSHAKE_SUCCEEDED:
            self.ready = True
            return True
        if event == zmq.Event.HANDSHAKE_FAILED_AUTH:
            raise Denied("the producer does not admit this key")
        if self.ready:
            raise Lost("the connection was lost")
        if event == zmq.Event.CLOSED:
            raise Lost("cannot connect")
        hint = "has other credentials than these, or none" if self._has_keys else "needs a key"
        raise Lost(f"the handshake failed: perhaps the producer {hint}")
