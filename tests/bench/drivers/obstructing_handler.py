"""A persistent handler that hangs, fails or snoozes its queue if the payload says so."""

import json
import sys

ANSWERS = {"fail": {"error": "as asked"}, "snooze": {"snooze": "1h", "scope": "queue"}}

print(json.dumps({"ready": True}), flush=True)
for line in sys.stdin:
    job = json.loads(line)
    payload = job.get("payload", "hang")
    if payload != "hang":
        answer = ANSWERS.get(payload, {"output": payload})
        print(json.dumps({"id": job["id"], **answer}), flush=True)
