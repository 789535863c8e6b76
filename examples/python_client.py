#!/usr/bin/env python3
"""Submit each argument as a job, and print the outputs in order. It rides out producer restarts.

It speaks the client protocol itself (docs/protocol.md), and needs pyzmq and protobuf:

    protoc -I proto --python_out=. proto/drainq/*.proto
    touch drainq/__init__.py
    PYTHONPATH=. examples/python_client.py 127.0.0.1:7750 thumbs a.jpg b.jpg
"""

import os
import secrets
import sys
import time
from collections.abc import Iterator

import zmq
from drainq import client_pb2, job_pb2

HOLD_MS = 1000  # How long the producer may wait for something to tell.
SILENCE_MS = HOLD_MS + 2000
GIVE_UP_SECONDS = 30
SLOWEST_BYTES_PER_MS = 256
NOT_NOW = (job_pb2.Refusal.STORE_FAILED, job_pb2.Refusal.STANDBY, job_pb2.Refusal.BUSY)


class Client:
    def __init__(self, address: str) -> None:
        self.address = address
        self.last_id = 0
        self.socket = self.connect()

    def connect(self) -> zmq.Socket:
        socket = zmq.Context.instance().socket(zmq.DEALER)
        socket.linger = 0
        socket.connect(f"tcp://{self.address}")
        return socket

    def call(self, request: client_pb2.Request) -> client_pb2.Reply:
        """Every request may be sent again, so send it until it is answered."""
        self.last_id += 1
        request.id = self.last_id
        request.version = job_pb2.VERSION_CURRENT
        deadline = time.monotonic() + GIVE_UP_SECONDS
        while time.monotonic() < deadline:
            self.socket.send(request.SerializeToString())
            reply = self.receive(request.ByteSize())
            if reply is None:
                self.socket.close()
                self.socket = self.connect()
            elif not reply.HasField("refusal"):
                return reply
            elif reply.refusal.reason in NOT_NOW:
                time.sleep(0.25)
            else:
                raise RuntimeError(reply.refusal.message.decode(errors="replace"))
        raise RuntimeError(f"no producer at {self.address} takes requests")

    def receive(self, bytes_under_way: int) -> client_pb2.Reply | None:
        while self.socket.poll(SILENCE_MS + bytes_under_way // SLOWEST_BYTES_PER_MS):
            reply = client_pb2.Reply.FromString(self.socket.recv())
            if reply.HasField("coming_bytes"):
                bytes_under_way = reply.coming_bytes
            elif reply.id == self.last_id or reply.HasField("refusal"):
                return reply
        return None

    def submit(self, queue: str, payloads: list[bytes]) -> str:
        """Return the batch's name once it is on disk. All payloads go in one message."""
        submit = client_pb2.Submit(
            queue=queue,
            batch=secrets.token_hex(8),
            submitter=secrets.randbits(64) | 1,  # Tells a resend from a second submission.
            parts=[client_pb2.Submit.Part(payloads=payloads)],
            last=True,
        )
        return str(self.call(client_pb2.Request(submit=submit)).submitted.batch)

    def results(self, batch: str) -> Iterator[client_pb2.Job]:
        """Yield the batch's jobs in the order submitted, each as soon as it is final."""
        cursor = 0
        while True:
            results = client_pb2.Results(batch=batch, cursor=cursor, hold_ms=HOLD_MS)
            page = self.call(client_pb2.Request(results=results)).results
            yield from page.jobs
            if page.complete:
                return
            cursor = page.cursor


def main(address: str, queue: str, payloads: list[str]) -> int:
    client = Client(address)
    exit_code = 0
    for job in client.results(client.submit(queue, [os.fsencode(text) for text in payloads])):
        if job.state == job_pb2.STATE_SUCCEEDED:
            sys.stdout.buffer.write(job.outcome.output)
            sys.stdout.buffer.flush()
        else:
            error = job.outcome.error.decode(errors="replace")
            print(f"{payloads[job.index]!r} did not succeed: {error!r}", file=sys.stderr)
            exit_code = 1
    return exit_code


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(f"usage: {sys.argv[0]} HOST:PORT QUEUE PAYLOAD...")
    try:
        sys.exit(main(sys.argv[1], sys.argv[2], sys.argv[3:]))
    except RuntimeError as refusal:
        sys.exit(str(refusal))
