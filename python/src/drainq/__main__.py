"""python -m drainq worker|dev MODULE:APP"""

import argparse
import sys

from drainq._errors import Error, UsageError
from drainq._worker import dev, launch


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m drainq", allow_abbrev=False)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, run, add_arguments, summary, passed_to in (
        ("worker", launch.launch, launch.add_arguments, "Run an application's tasks",
         "drainq-consumer, such as -j, --grace and --release"),
        ("dev", dev.develop, dev.add_arguments,
         "Run a producer, the dashboard, and a worker that reloads", "the worker"),
    ):  # fmt: skip
        epilog = f"Other options, after MODULE:APP, go to {passed_to}."
        command = commands.add_parser(
            name, help=summary, description=summary, epilog=epilog, allow_abbrev=False
        )
        command.add_argument("app", metavar="MODULE:APP", help="as in shop:app")
        command.set_defaults(run=run)
        add_arguments(command)
    given, others = parser.parse_known_args()
    try:
        return int(given.run(given, others))
    except Error as error:
        print(f"drainq: {error}", file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 3


if __name__ == "__main__":
    sys.exit(main())
