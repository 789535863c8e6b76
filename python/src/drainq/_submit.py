"""Stores payloads, so that no resend and no resumption stores one twice."""

import hashlib
import os
import re
import time
from collections.abc import Iterable, Iterator

from drainq._connection import Connection
from drainq._errors import NotFound, Unavailable, UsageError
from drainq._options import needs_strict
from drainq.client_pb2 import Batch, Request, Status, Submit, Submitted
from drainq.job_pb2 import JobOptions

PAYLOAD_BYTES = 16 << 20
_FILL_BYTES = 256 << 10
_FILL_JOBS = 4096
_FILL_SECONDS = 0.25  # So that the jobs of a slow iterator start while it goes on.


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
    _begin(submit, queue, None, options).payloads.append(check_payload(payload))
    submit.batch = f"b-{submit.submitter:016x}"  # Under this name a duplicate makes no batch.
    submit.last = True
    return connection.call(request, needs_strict(options)).submitted


def submit_many(
    connection: Connection,
    queue: str,
    payloads: Iterable[bytes | str],
    options: JobOptions,
    name: str | None,
    max_failures: int,
) -> str:
    """Returns the batch's name. A named batch that exists is checked, and then completed."""
    if options.idempotency_key:
        raise UsageError("an idempotency key is for a single job; name the batch instead")
    request = Request()
    submit = request.submit
    part = _begin(submit, queue, name, options)
    submit.max_failures = max_failures
    inputs: Iterator[bytes] = map(check_payload, payloads)
    digest = _Digest()
    if name is not None:
        inputs = digest.taking(inputs)
        if _resume(connection, submit, inputs, digest):
            return name
    while not submit.last:
        try:
            gathered, submit.last = _gather(inputs)
        except Exception as error:
            if submit.first_index:
                note = f"Batch {submit.batch} stays open with its first {submit.first_index} jobs."
                error.__dict__.setdefault("__notes__", []).append(note)
            raise
        part.payloads[:] = gathered
        submit.digest = digest.value()
        consumed = connection.call(request, needs_strict(options)).submitted.consumed
        submit.first_index += len(gathered)
        submit.resume = False
        if consumed < submit.first_index:
            raise Unavailable(
                f"the producer has only {consumed} of the {submit.first_index} jobs of batch "
                f"{submit.batch}: was the batch deleted, or the store replaced?"
            )
    return submit.batch


def _begin(submit: Submit, queue: str, name: str | None, options: JobOptions) -> Submit.Part:
    submit.queue = queue
    submit.submitter = int.from_bytes(os.urandom(8), "big") or 1
    submit.batch = "b-" + os.urandom(8).hex() if name is None else name
    part = submit.parts.add()
    part.options.CopyFrom(options)
    return part


def _gather(inputs: Iterator[bytes]) -> tuple[list[bytes], bool]:
    """The next message's payloads, and whether they are the last."""
    gathered, size, due = [], 0, time.monotonic() + _FILL_SECONDS
    for payload in inputs:
        gathered.append(payload)
        size += len(payload)
        if size >= _FILL_BYTES or len(gathered) == _FILL_JOBS or time.monotonic() > due:
            return gathered, False
    return gathered, True


class _Digest:
    """Stored batches hold it, so the way it is computed must not change."""

    def __init__(self) -> None:
        self._hash = hashlib.blake2b(digest_size=8)

    def taking(self, inputs: Iterator[bytes]) -> Iterator[bytes]:
        for payload in inputs:
            self._hash.update(b"%d:%b" % (len(payload), payload))
            yield payload

    def value(self) -> int:
        return int.from_bytes(self._hash.digest(), "big")


def _resume(
    connection: Connection, submit: Submit, inputs: Iterator[bytes], digest: _Digest
) -> bool:
    """Passes over the inputs that the batch holds. True if nothing is left to do."""
    try:
        stored = batch_status(connection, submit.batch)
    except NotFound:
        return False
    taken = sum(1 for _ in zip(range(stored.consumed), inputs, strict=False))
    same = (stored.queue, stored.consumed, stored.digest) == (submit.queue, taken, digest.value())
    if not same or (stored.sealed and next(inputs, None) is not None):
        raise UsageError(
            f"the input differs from the {stored.consumed} jobs that batch {stored.name} was given "
            f"on queue {stored.queue}; nothing was added"
        )
    submit.first_index = taken
    submit.resume = True
    return stored.sealed
