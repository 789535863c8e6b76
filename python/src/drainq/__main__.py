"""python -m drainq worker|dev MODULE:APP"""

import argparse
import os
import sys

from drainq._client import DEFAULT_ADDRESS
from drainq._errors import Error, UsageError
from drainq._programs import program


def _add_worker_options(parser: argparse.ArgumentParser) -> None:
    def add(flags: str, metavar: str, help: str, default: str | None = None) -> None:
        variable = "DRAINQ_" + flags.partition("--")[2].upper().replace("-", "_")
        value = os.environ.get(variable) or default
        parser.add_argument(
            *flags.split(), metavar=metavar, default=value, help=f"{help} (${variable})"
        )

    add("-j --slots", "N", "jobs at a time [a plain one for each CPU, and 16 async ones]")
    add("--tasks", "PATTERN,...", "serve only the tasks whose queues match, as in 'shop.mail.*'")
    add("--per-process", "N", "run N jobs in each process, the plain ones on threads")
    add("--start-timeout", "D", "how long a process may take to be ready [5m]", "5m")
    add("--release", "LABEL", "names the code; a new one gets few jobs until it is proven")
    add("--client-credentials", "FILE", "client.key, for schedules and for tasks that submit")
    parser.add_argument("--credentials", metavar="FILE", help="consumer.key ($DRAINQ_CREDENTIALS)")
    parser.add_argument("--connect", metavar="HOST:PORT", help="the producer ($DRAINQ_CONNECT)")
    parser.add_argument("--no-fork", action="store_true", help="each process imports for itself")
    parser.add_argument("--no-schedules", action="store_true", help="leave the schedules alone")


def _add_dev_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--data", metavar="DIR", default="drainq-data", help="the store [%(default)s]")
    add("--listen", metavar="HOST:PORT", default=DEFAULT_ADDRESS, help="[%(default)s]")
    add("--http", metavar="HOST:PORT", default="127.0.0.1:8080", help="[%(default)s]")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m drainq", allow_abbrev=False)
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")
    for name, add_options, summary, passed_to in (
        ("worker", _add_worker_options, "Run an application's tasks",
         "drainq-consumer, such as --grace, --max-jobs and --max-memory"),
        ("dev", _add_dev_options, "Run a producer, the dashboard, and a worker that reloads",
         "the worker"),
    ):  # fmt: skip
        epilog = f"Other options, after MODULE:APP, go to {passed_to}."
        command = commands.add_parser(
            name, help=summary, description=summary, epilog=epilog, allow_abbrev=False
        )
        command.add_argument("app", metavar="MODULE:APP", help="as in shop:app")
        add_options(command)
    given, others = parser.parse_known_args()
    try:
        program("drainq-consumer")  # On other systems it says what to do, before any import fails.
        if given.command == "dev":
            from drainq._worker.dev import develop

            return develop(given, others)
        from drainq._worker.launch import launch

        launch(given, others)
    except Error as error:
        print(f"drainq: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 3


if __name__ == "__main__":
    sys.exit(main())
