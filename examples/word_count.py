#!/usr/bin/env python3
"""A persistent handler: Python starts once for each slot, not once for each job.

drainq-consumer words --persistent --channel -j 2 -- examples/word_count.py
drainq submit words 'to be or not to be' --wait
"""

import json
import os
import socket
import sys
from collections import Counter
from typing import BinaryIO


def serve(jobs: BinaryIO, answers: BinaryIO) -> None:
    def send(**message: object) -> None:
        answers.write(json.dumps(message, allow_nan=False).encode() + b"\n")
        answers.flush()

    # Slow set-up, such as loading a model, goes here: no job comes before "ready".
    send(ready=True)
    for line in jobs:
        job = json.loads(line)
        if "payload" in job:
            send(id=job["id"], output=Counter(job["payload"].split()))
        else:
            send(id=job["id"], error="the payload is not UTF-8 text", retry=False)


def main() -> None:
    if "DRAINQ_FD" in os.environ:
        # Neither print() nor a child process that reads stdin can disturb the channel.
        channel = socket.socket(fileno=int(os.environ["DRAINQ_FD"]))
        channel.set_inheritable(False)
        serve(channel.makefile("rb"), channel.makefile("wb"))
    else:
        serve(sys.stdin.buffer, sys.stdout.buffer)


if __name__ == "__main__":
    main()
