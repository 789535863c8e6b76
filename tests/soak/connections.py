"""The two ways to a producer. Neither sends a request again, so no refusal goes unseen."""

import asyncio
import json
import secrets
from typing import Any, NamedTuple
from urllib.parse import urlencode

import zmq
from bench.process import TrialError, require
from drainq import client_pb2, job_pb2

HOLD_MS = 30_000
POLLIN = int(zmq.POLLIN)  # Arithmetic on the enum is slow.


class NotFound(TrialError):
    """The producer has no such job or batch, as it says."""


class Receipt(NamedTuple):
    id: int
    batch: str
    duplicate: bool


class ZmqConnection:
    def __init__(self, address: str) -> None:
        self._socket = zmq.Context.instance().socket(zmq.DEALER)
        self._socket.linger = 0
        self._socket.connect(f"tcp://{address}")
        self._replies: asyncio.Queue[bytes] = asyncio.Queue()
        asyncio.get_running_loop().add_reader(self._socket.fileno(), self._collect)

    def _collect(self) -> None:
        """The descriptor signals only a change, which a send may have taken: so call it then too."""
        while int(self._socket.getsockopt(zmq.EVENTS)) & POLLIN:
            self._replies.put_nowait(self._socket.recv())

    async def ask(self, **body: Any) -> Any:
        request = client_pb2.Request(version=job_pb2.VERSION_CURRENT, id=1, **body)
        self._socket.send(request.SerializeToString())
        self._collect()
        while True:
            reply = client_pb2.Reply.FromString(await self._replies.get())
            kind = reply.WhichOneof("body")
            if kind == "refusal":
                error = NotFound if reply.refusal.reason == reply.refusal.NOT_FOUND else TrialError
                raise error(f"{', '.join(body)} was refused: {reply.refusal.message.decode()}")
            if kind != "coming_bytes":
                return getattr(reply, kind)

    async def submit(self, queue: str, payload: bytes, options: dict[str, Any]) -> Receipt:
        part = {"options": options, "payloads": [payload]}
        batch = secrets.token_hex(8)
        submit = {"queue": queue, "batch": batch, "submitter": 1, "parts": [part], "last": True}
        submitted = await self.ask(submit=submit)
        return Receipt(submitted.id, submitted.batch, submitted.duplicates > 0)

    async def output(self, job: int) -> bytes:
        while True:
            shown = await self.ask(show={"id": job, "hold_ms": HOLD_MS, "omit_payload": True})
            if shown.HasField("outcome"):
                return bytes(shown.outcome.output)


class HttpConnection:
    """Only what the producer's answers need: a full client would cost more than the producer."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    async def _ask(self, line: str, body: bytes = b"") -> Any:
        head = f"{line} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        self._writer.write(head.encode() + body)
        answer = (await self._reader.readuntil(b"\r\n\r\n")).lower()
        length = int(answer.partition(b"content-length:")[2].partition(b"\r")[0])
        content = json.loads(await self._reader.readexactly(length))
        status = int(answer[9:12])
        if status == 404:
            raise NotFound(f"{line} was refused: {content}")
        require(status < 300, f"{line} was refused with {status}: {content}")
        return content

    async def submit(self, queue: str, payload: bytes, options: dict[str, Any]) -> Receipt:
        query = urlencode([_parameter(name, value) for name, value in options.items()])
        answer = await self._ask(f"POST /v1/queues/{queue}/jobs?{query}".rstrip("?"), payload)
        return Receipt(answer["id"], answer["batch"], answer["duplicate"])

    async def output(self, job: int) -> bytes:
        while True:
            shown = await self._ask(f"GET /v1/jobs/{job}?wait={HOLD_MS}ms")
            if shown["state"] not in ("waiting", "running"):
                return str(shown["output"]).encode()


def _parameter(name: str, value: Any) -> tuple[str, str | bytes]:
    """A field of JobOptions as HTTP takes it."""
    if name.endswith("_ms"):
        return name.removesuffix("_ms"), f"{value}ms"
    if isinstance(value, list):
        return name, ",".join(map(str, value))
    return name, value if isinstance(value, bytes) else json.dumps(value)


Connection = ZmqConnection | HttpConnection
