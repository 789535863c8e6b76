#!/usr/bin/env python3
"""A persistent handler: Python starts once for each slot, not once for each job.

drainq-consumer words --persistent -j 2 -- examples/word_count.py
drainq submit words 'to be or not to be' --wait
"""

import json
import sys
from collections import Counter


def send(**message: object) -> None:
    print(json.dumps(message), flush=True)


def main() -> None:
    # Slow set-up, such as loading a model, goes here: no job comes before "ready".
    send(ready=True)
    for line in sys.stdin.buffer:
        job = json.loads(line)
        if "payload" in job:
            send(id=job["id"], output=Counter(job["payload"].split()))
        else:
            send(id=job["id"], error="the payload is not UTF-8 text", retry=False)


if __name__ == "__main__":
    main()
