"""Stores payloads, so that no resend and no resumption stores one twice."""

import hashlib
import os
import re
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from itertools import islice

from drainq._connection import Connection, abandonable
from drainq._errors import NotFound, Unavailable, UsageError
from drainq._wire import Batch, JobOptions, Request, Status, Submit, Submitted

Payloads = Iterable[bytes | str]

PAYLOAD_BYTES = 16 << 20
_FILL_BYTES = 256 << 10
_FILL_JOBS = 4096
_FILL_SECONDS = 0.25  # So that the jobs of a slow iterator start while it goes on.
_REFRESH_SECONDS = 60  # The producer purges an open batch of which it hears nothing for long.


def once() -> int:
    """A number by which the producer knows a request that is sent again."""
    return int.from_bytes(os.urandom(8), "big") or 1


def check_name(what: str, name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,128}", name):
        raise UsageError(f"{name!r} cannot name a {what}: use 1 to 128 of A-Z a-z 0-9 . _ -")
    return name


def check_payload(payload: bytes | str) -> bytes:
    if isinstance(payload, str):
        payload = payload.encode()
    if len(payload) > PAYLOAD_BYTES:
        raise UsageError(f"a payload of {len(payload)} bytes is over the limit of 16 MiB")
    return payload


def batch_status(connection: Connection, name: str) -> Batch:
    report = connection.call(Request(status=Status(batch=check_name("batch", name)))).status
    if not report.batches:
        cause = report.store.decode(errors="replace")
        raise Unavailable(f"the producer cannot read batch {name} now: its store is: {cause}")
    return report.batches[0]


def submit_one(
    connection: Connection, queue: str, payload: bytes | str, options: JobOptions
) -> Submitted:
    request = Request()
    submit = request.submit
    _begin(submit, queue, options).payloads.append(check_payload(payload))
    submit.batch = f"b-{submit.submitter:016x}"  # Under this name a duplicate makes no batch.
    submit.last = True
    return connection.call(request).submitted


def submit_many(
    connection: Connection,
    queue: str,
    payloads: Payloads,
    options: JobOptions,
    name: str | None,
    max_failures: int,
) -> str:
    """Returns the batch's name. A named batch that exists is checked, and then completed."""
    if options.idempotency_key:
        raise UsageError("an idempotency key is for a single job; name the batch instead")
    request = Request()
    submit = request.submit
    _begin(submit, queue, options)
    submit.batch = f"b-{once():016x}" if name is None else name
    submit.max_failures = max_failures
    inputs: Iterator[bytes] = map(check_payload, payloads)
    digest = None if name is None else _Digest()
    if digest and _resume(connection, submit, inputs, digest):
        return submit.batch
    sender = _Sender(connection, request, digest)
    with nullcontext() if isinstance(payloads, Sequence) else sender.in_lulls():
        sender.take(inputs)
        sender.send(last=True)
    return submit.batch


def _begin(submit: Submit, queue: str, options: JobOptions) -> Submit.Part:
    submit.queue = queue
    submit.submitter = once()
    part = submit.parts.add()
    part.options.CopyFrom(options)
    return part


class _Digest:
    """Stored batches hold it, so the way it is computed must not change."""

    def __init__(self) -> None:
        self._hash = hashlib.blake2b(digest_size=8)

    def add(self, payloads: Iterable[bytes]) -> int:
        count = 0
        for payload in payloads:
            self._hash.update(b"%d:%b" % (len(payload), payload))
            count += 1
        return count

    def value(self) -> int:
        return int.from_bytes(self._hash.digest(), "big")


class _Sender:
    """The caller's thread reads the input, which may be tied to it, as a database's cursor is."""

    def __init__(self, connection: Connection, request: Request, digest: _Digest | None) -> None:
        self._connection = connection
        self._request = request
        self._digest = digest
        self._gathered: list[bytes] = []
        self._sending = threading.Lock()
        self._sent_at = time.monotonic()
        self._error: BaseException | None = None

    def take(self, inputs: Iterator[bytes]) -> None:
        gathered, size = self._gathered, 0
        try:
            for payload in inputs:
                gathered.append(payload)
                size += len(payload)
                if size >= _FILL_BYTES or len(gathered) >= _FILL_JOBS or self._error:
                    self.send()
                    size = 0
        except Exception as error:
            with self._sending:
                self._error = self._error or error
            if (submit := self._request.submit).first_index:
                note = f"Batch {submit.batch} stays open with its first {submit.first_index} jobs."
                error.__dict__.setdefault("__notes__", []).append(note)
            raise

    def send(self, last: bool = False) -> None:
        with self._sending:
            if self._error:
                raise self._error
            if not self._request.submit.last:
                try:
                    self._send(last)
                except BaseException as error:
                    self._error = error
                    raise

    @contextmanager
    def in_lulls(self) -> Iterator[None]:
        """Has another thread send what is gathered, whenever the input keeps the caller waiting."""
        ended = threading.Event()

        def watch() -> None:
            with suppress(BaseException):  # The caller's next send raises it.
                while not ended.wait(_FILL_SECONDS / 2):
                    lull = time.monotonic() - self._sent_at
                    if lull > (_FILL_SECONDS if self._gathered else _REFRESH_SECONDS):
                        self.send()

        with ExitStack() as afterwards, abandonable() as context:
            watcher = threading.Thread(target=context.run, args=(watch,), daemon=True)
            try:
                watcher.start()
                afterwards.callback(watcher.join)  # The caller may fork next.
                yield
            finally:
                ended.set()

    def _send(self, last: bool) -> None:
        submit, part = self._request.submit, self._request.submit.parts[0]
        payloads = self._gathered[:]  # The caller may be adding more.
        del self._gathered[: len(payloads)]
        part.payloads[:] = payloads
        submit.last = last
        if self._digest:
            self._digest.add(payloads)
            submit.digest = self._digest.value()
        stored = self._connection.call(self._request).submitted
        if stored.consumed < (sent := submit.first_index + len(payloads)):
            raise Unavailable(
                f"the producer has only {stored.consumed} of the {sent} jobs of batch "
                f"{submit.batch}: was the batch deleted, or the store replaced?"
            )
        submit.first_index, submit.resume = sent, False
        self._sent_at = time.monotonic()


def _resume(
    connection: Connection, submit: Submit, inputs: Iterator[bytes], digest: _Digest
) -> bool:
    """Passes over the inputs that the batch holds. True if nothing is left to do."""
    try:
        stored = batch_status(connection, submit.batch)
    except NotFound:
        return False
    taken = digest.add(islice(inputs, stored.consumed))
    same = (stored.queue, stored.consumed, stored.digest) == (submit.queue, taken, digest.value())
    if not same or (stored.sealed and next(inputs, None) is not None):
        raise UsageError(
            f"the input differs from what batch {stored.name} was given on queue {stored.queue} "
            f"(jobs so far: {stored.consumed}); nothing was added"
        )
    submit.first_index = taken
    submit.resume = True
    return stored.sealed
