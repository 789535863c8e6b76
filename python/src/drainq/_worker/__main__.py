"""What drainq-consumer starts: `python -m drainq._worker MODULE:APP JOBS [--schedules]`."""

import io
import logging
import os
import socket
import sys
import threading
import time

from drainq._app import App
from drainq._current import current
from drainq._errors import Error, Unavailable
from drainq._worker.handler import Handler, JobLog
from drainq._worker.launch import import_app
from drainq.client_pb2 import ScheduleSpec

log = logging.getLogger("drainq")


def configure_logging() -> None:
    """After the application's own configuration, which it must not preempt."""
    root = logging.getLogger()
    if not root.handlers:
        # The consumer prints the jobs' records.
        others = logging.StreamHandler()
        others.addFilter(lambda _: current.get() is None)
        logging.basicConfig(level=logging.INFO, handlers=[others])
    job_log = JobLog()
    for logger in [root, *root.manager.loggerDict.values()]:
        # A record's way up ends at exactly one of these.
        if logger is root or (isinstance(logger, logging.Logger) and not logger.propagate):
            logger.addHandler(job_log)


def set_schedules(app: App) -> None:
    """One at a time, so that one which is refused keeps no other from running."""
    for make in app._schedules:
        _set_schedule(app, make())


def _set_schedule(app: App, schedule: ScheduleSpec) -> None:
    """Like its consumer, a worker waits for ever for a producer."""
    while True:
        try:
            app.client.set_schedules([schedule])
            return
        except Unavailable as error:
            log.warning("the schedules are not set yet: %s", error)
            time.sleep(1)
        except Error as error:
            return log.error("cannot set the schedule %s: %s", schedule.name, error)


def main(target: str, most_jobs: str, *flags: str) -> None:
    channel = socket.socket(fileno=int(os.environ.pop("DRAINQ_FD")))
    channel.set_inheritable(False)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    if key := os.environ.get("DRAINQ_CLIENT_CREDENTIALS"):
        os.environ["DRAINQ_CREDENTIALS"] = key
    app = import_app(target)
    channel.setblocking(True)
    configure_logging()
    if "--schedules" in flags:
        threading.Thread(target=set_schedules, args=(app,), daemon=True).start()
    handler = Handler(app, channel, int(most_jobs))
    work = handler.threads.enlist_main_thread()
    threading.Thread(target=handler.serve, name="drainq-reader", daemon=True).start()
    work()


if __name__ == "__main__":
    main(*sys.argv[1:])
