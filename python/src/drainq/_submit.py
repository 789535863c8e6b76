"""Stores payloads, so that no resend and no resumption stores one twice."""

import hashlib
import os
import re
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from itertools import islice

from drainq._callers import Caller, Started, complete
from drainq._errors import Error, NotFound, Unavailable, UsageError
from drainq._thread_driver import abandonable
from drainq._wire import Batch, JobOptions, Request, Status, Submit, Submitted

Payloads = Iterable[bytes | str]

PAYLOAD_BYTES = 16 << 20
_FILL_BYTES = 256 << 10
_FILL_JOBS = 4096
_FILL_SECONDS = 0.25  # So that the jobs of a slow iterator start while it goes on.
_IN_FLIGHT = 4
_REFRESH_SECONDS = 60  # The producer purges an open batch of which it hears nothing for long.


class ChildBatch(str):
    """The name of a batch whose jobs are the children of a running job."""

    parent: Submit.Parent

    @classmethod
    def of(cls, name: str, job: int, lease: int, step: str) -> "ChildBatch":
        batch = cls(name)
        batch.parent = Submit.Parent(job=job, lease=lease, step=step.encode())
        return batch

    def claim(self, submit: Submit) -> None:
        """To the producer, a later run of the parent is then a resend."""
        submit.batch, submit.submitter = self, self.parent.job
        submit.parent.CopyFrom(self.parent)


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


async def batch_status(caller: Caller, name: str) -> Batch:
    report = (await caller.call(Request(status=Status(batch=check_name("batch", name))))).status
    if not report.batches:
        cause = report.store.decode(errors="replace")
        raise Unavailable(f"the producer cannot read batch {name} now: its store is: {cause}")
    return report.batches[0]


async def submit_one(
    caller: Caller,
    queue: str,
    payload: bytes | str,
    options: JobOptions,
    batch: ChildBatch | None = None,
) -> Submitted:
    request = Request()
    submit = request.submit
    _begin(submit, queue, options).payloads.append(check_payload(payload))
    submit.batch = f"b-{submit.submitter:016x}"  # Under this name a duplicate makes no batch.
    submit.last = True
    if batch:
        batch.claim(submit)
    return (await caller.call(request)).submitted


async def submit_many(
    caller: Caller,
    queue: str,
    payloads: Payloads,
    options: JobOptions,
    name: str | None,
    max_failures: int,
) -> str:
    """Returns the batch's name. A named batch that exists is checked, and then completed."""
    if options.idempotency_key:
        raise UsageError("an idempotency key is for a single job; name the batch instead")
    if not caller.blocks and type(payloads) not in (list, tuple):
        return await caller.aside(
            lambda blocking: submit_many(blocking, queue, payloads, options, name, max_failures)
        )
    request = Request()
    submit = request.submit
    _begin(submit, queue, options)
    submit.batch = f"b-{once():016x}" if name is None else name
    submit.max_failures = max_failures
    inputs: Iterator[bytes] = map(check_payload, payloads)
    digest = None if name is None or isinstance(name, ChildBatch) else _Digest()
    if isinstance(name, ChildBatch):
        name.claim(submit)
    if digest and await _resume(caller, submit, inputs, digest):
        return submit.batch
    sender = _Sender(caller, request, digest)
    try:
        with nullcontext() if isinstance(payloads, Sequence) else sender.in_lulls():
            await sender.take(inputs)
            await sender.send(last=True)
    finally:
        sender.give_up()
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

    def __init__(self, caller: Caller, request: Request, digest: _Digest | None) -> None:
        self._caller = caller
        self._request = request
        self._digest = digest
        self._gathered: list[bytes] = []
        self._in_flight: deque[tuple[Request, Started]] = deque()
        self._stored = request.submit.first_index
        self._has_answer = False
        self._sending = threading.Lock()
        self._sent_at = time.monotonic()
        self._error: BaseException | None = None

    async def take(self, inputs: Iterator[bytes]) -> None:
        gathered, size = self._gathered, 0
        try:
            for payload in inputs:
                gathered.append(payload)
                size += len(payload)
                if size >= _FILL_BYTES or len(gathered) >= _FILL_JOBS or self._error:
                    # One large payload is enough to have under way.
                    await self.send(in_flight=_IN_FLIGHT if size < 4 * _FILL_BYTES else 0)
                    size = 0
        except Exception as error:
            with self._sending:
                if not self._error:
                    self._error = error
                    with suppress(Error):
                        await self._confirm(0)
            if self._stored:
                name = self._request.submit.batch
                note = f"Batch {name} stays open with its first {self._stored} jobs."
                error.__dict__.setdefault("__notes__", []).append(note)
            raise

    def give_up(self) -> None:
        for _, started in self._in_flight:
            started.give_up()

    async def send(self, last: bool = False, in_flight: int = 0) -> None:
        with self._sending:
            if self._error:
                raise self._error
            if not self._request.submit.last:
                try:
                    self._start(last)
                    # The first makes the batch or takes it over, and must not be overtaken.
                    await self._confirm(in_flight if self._has_answer else 0)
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
                    has_work = self._gathered or self._in_flight
                    if lull > (_FILL_SECONDS if has_work else _REFRESH_SECONDS):
                        complete(self.send())

        with ExitStack() as afterwards, abandonable() as context:
            watcher = threading.Thread(target=context.run, args=(watch,), daemon=True)
            try:
                watcher.start()
                afterwards.callback(watcher.join)  # The caller may fork next.
                yield
            finally:
                ended.set()

    def _start(self, last: bool) -> None:
        submit, part = self._request.submit, self._request.submit.parts[0]
        payloads = self._gathered[:]  # The caller may be adding more.
        del self._gathered[: len(payloads)]
        part.payloads[:] = payloads
        submit.last = last
        if self._digest:
            self._digest.add(payloads)
            submit.digest = self._digest.value()
        request = Request(submit=submit)
        self._in_flight.append((request, self._caller.start(request)))
        submit.first_index, submit.resume = submit.first_index + len(payloads), False
        self._sent_at = time.monotonic()

    async def _confirm(self, in_flight: int) -> None:
        """Waits for the oldest, until no more than so many are left."""
        while len(self._in_flight) > in_flight:
            request, started = self._in_flight[0]
            submit = request.submit
            sent = submit.first_index + len(submit.parts[0].payloads)
            consumed = (await started.reply()).submitted.consumed
            if consumed < sent:  # It may have come before an earlier one, which was sent again.
                consumed = (await self._caller.call(request)).submitted.consumed
            if consumed < sent:
                raise Unavailable(
                    f"the producer has only {consumed} of the {sent} jobs of batch "
                    f"{submit.batch}: was the batch deleted, or the store replaced?"
                )
            self._in_flight.popleft()
            self._stored, self._has_answer = sent, True


async def _resume(caller: Caller, submit: Submit, inputs: Iterator[bytes], digest: _Digest) -> bool:
    """Passes over the inputs that the batch holds. True if nothing is left to do."""
    try:
        stored = await batch_status(caller, submit.batch)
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
