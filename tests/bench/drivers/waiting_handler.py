"""A persistent handler whose every job waits for a signal."""

import json
import sys

print('{"ready":true}', flush=True)
for line in sys.stdin:
    heard = json.loads(line)
    if "status" not in heard:
        answer = {"step": "approval", "signals": ["approved"], "alone": True}
    else:
        answer = {"output": heard["result"]} if heard["status"] == "done" else {"stopped": True}
    print(json.dumps({"id": heard["id"], **answer}), flush=True)
