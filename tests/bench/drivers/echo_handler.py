"""A persistent handler that returns each payload."""

import json
import sys

print(json.dumps({"ready": True}), flush=True)
for line in sys.stdin:
    job = json.loads(line)
    print(json.dumps({"id": job["id"], "output": job["payload"]}), flush=True)
