"""Finds `drainq` and `drainq-consumer`."""

import os
import shutil
import sysconfig

from drainq._errors import UsageError


def program(name: str) -> str:
    """The wheel's own, even where its environment is not activated; or else the one on PATH."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    if found := shutil.which(name, path=path):
        return found
    raise UsageError(
        f"{name} is not on PATH: install the wheel that holds the programs, or the .deb package, "
        "or add build/release/bin to PATH"
    )
