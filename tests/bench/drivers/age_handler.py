"""A persistent handler whose payload is a Unix time. It returns how long ago that was."""

import json
import sys
import time

print(json.dumps({"ready": True}), flush=True)
for line in sys.stdin:
    now = time.time()
    job = json.loads(line)
    print(json.dumps({"id": job["id"], "output": str(now - float(job["payload"]))}), flush=True)
