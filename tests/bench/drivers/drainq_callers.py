"""The callers of drainq_tasks.py, with `asubmit`."""

from functools import partial

import callers
import drainq
from drainq_tasks import aecho, app


def stored() -> int:
    queues = app.client.status().queues
    return sum(queue.counts.succeeded for queue in queues if queue.name == aecho.queue)


callers.measure(
    partial(callers.on_loop, aecho.asubmit), stored, partial(callers.on_loop, drainq.Job.aresult)
)
