"""A persistent handler that does as a payload's first word says.

It writes the second word, the job's serial number, to the FIFO that is its argument when it has
run the job for the last time.
"""

import json
import sys

with open(sys.argv[1], "wb", buffering=0) as ran:
    print(json.dumps({"ready": True}), flush=True)
    for line in sys.stdin:
        job = json.loads(line)
        conduct, serial, _ = job["payload"].split(" ")
        fails = conduct == "fail" or (conduct == "stumble" and job["attempt"] == 1)
        if not fails or job["attempt"] == job["max_attempts"]:
            ran.write(f"{serial}\n".encode())
        answer = {"error": f"job {serial} failed"} if fails else {"output": job["payload"]}
        print(json.dumps({"id": job["id"], **answer}), flush=True)
