"""One connection to one producer, and the addresses and key files that describe it."""

import os
import re
import secrets
import socket
import weakref
from dataclasses import dataclass, field
from functools import partial
from ipaddress import IPv4Address
from pathlib import Path

import zmq
from zmq.utils.monitor import recv_monitor_message

from drainq._errors import UsageError

CANNOT_CONNECT = "cannot connect"

_REPLY_BYTES = 40 << 20
_KEY_FILE_BYTES = 1 << 20
_NOBLOCK = int(zmq.NOBLOCK)
_EVENTS = (
    zmq.Event.HANDSHAKE_SUCCEEDED
    | zmq.Event.HANDSHAKE_FAILED_AUTH
    | zmq.Event.HANDSHAKE_FAILED_PROTOCOL
    | zmq.Event.HANDSHAKE_FAILED_NO_DETAIL
    | zmq.Event.DISCONNECTED
    | zmq.Event.CLOSED
)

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


def plain_endpoint(address: str) -> str | None:
    """None if the address has a name to look up."""
    if address.startswith("unix:"):
        return "ipc://" + address.removeprefix("unix:")
    try:
        if not address.startswith("["):
            IPv4Address(address.rpartition(":")[0])
    except ValueError:
        return None
    return f"tcp://{address}"


def look_up(address: str) -> list[str]:
    """It is done here, since ZeroMQ would block its I/O thread and try one address only."""
    host, _, port = address.rpartition(":")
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
    """It never blocks, and never reconnects: what was queued for a lost connection goes with it.

    Its `descriptors` tell only of changes. So before a wait for them, `receive` must have found
    nothing since the last `send`.
    """

    def __init__(self, address: str, endpoint: str, keys: Keys | None) -> None:
        pid = os.getpid()
        context = _contexts.get(pid) or _contexts.setdefault(pid, zmq.Context())
        self.address, self.endpoint, self.keys = address, endpoint, keys
        self.ready = False
        self._socket = context.socket(zmq.DEALER)
        self._socket.linger = 0
        self._socket.reconnect_ivl = -1
        # The window bounds both, and the producer drops replies that are left unread.
        self._socket.sndhwm = self._socket.rcvhwm = 0
        self._socket.maxmsgsize = _REPLY_BYTES
        self._socket.ipv6 = endpoint.startswith("tcp://[")
        if keys:
            self._socket.curve_serverkey = keys.producer
            self._socket.curve_publickey = keys.public
            self._socket.curve_secretkey = keys.secret
        self._monitor = self._socket.get_monitor_socket(_EVENTS, f"inproc://{secrets.token_hex()}")
        self.close = partial(_close, self._socket, self._monitor, pid)
        # Not at exit, when a daemon thread may be using the socket.
        weakref.finalize(self, self.close).atexit = False
        self.descriptors = (self._socket.fileno(), self._monitor.fileno())
        self._socket.connect(endpoint)

    def send(self, message: bytes) -> None:
        try:
            self._socket.send(message, _NOBLOCK)
        except zmq.Again:
            raise Lost("the connection was lost") from None

    def receive(self) -> bytes | None:
        try:
            return self._socket.recv(_NOBLOCK)
        except zmq.Again:
            return None

    def read_events(self) -> None:
        """Sets `ready`, or raises Lost."""
        while True:
            try:
                event = recv_monitor_message(self._monitor, _NOBLOCK)["event"]
            except zmq.Again:
                return
            if event != zmq.Event.HANDSHAKE_SUCCEEDED:
                raise self._loss(event)
            self.ready = True

    def _loss(self, event: int) -> Lost:
        if event == zmq.Event.HANDSHAKE_FAILED_AUTH:
            return Denied("the producer does not admit this key")
        if self.ready:
            return Lost("the connection was lost")
        if event == zmq.Event.CLOSED:
            return Lost(CANNOT_CONNECT)
        hint = "has other credentials than these, or none" if self.keys else "needs a key"
        return Lost(f"the handshake failed: perhaps the producer {hint}")


def _close(dealer: "zmq.Socket[bytes]", monitor: "zmq.Socket[bytes]", pid: int) -> None:
    if pid == os.getpid() and not dealer.closed:
        # An event sent after the monitor has closed would block the I/O thread.
        dealer.disable_monitor()
        monitor.close(0)
        dealer.close()
