"""Finds `drainq` and `drainq-consumer`."""

import os
import shutil
import sys
import sysconfig

from drainq._errors import UsageError

_OF_THE_WHEEL = os.path.join(os.path.dirname(__file__), "_bin")
_IN_A_CONTAINER = """\
{name} runs only on Linux. Here, on {system}, the client and drainq.testing.inline work.
Run the producer and the workers in a container. In a clone of drainq,
    docker build --tag drainq:local .
makes an image that has the programs. Add Python, this package and your application to it, as
under "Your own handler" in docs/deploying.md, and give this command there."""


def program(name: str) -> str:
    """The wheel's own, however it was installed; or else the one on PATH."""
    if sys.platform != "linux":
        raise UsageError(_IN_A_CONTAINER.format(name=name, system=sys.platform))
    path = os.pathsep.join([_OF_THE_WHEEL, sysconfig.get_path("scripts"), *os.get_exec_path()])
    if found := shutil.which(name, path=path):
        return found
    raise UsageError(
        f"{name} is not on PATH: install the wheel that holds the programs, or the .deb package, "
        "or add build/release/bin to PATH"
    )
