"""Adds the programs in the folder $DRAINQ_PROGRAMS to the wheel, if that is set: see build-wheel."""

import os
import platform
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class Programs(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if folder := os.environ.get("DRAINQ_PROGRAMS"):
            build_data["pure_python"] = False
            build_data["tag"] = f"py3-none-linux_{platform.machine()}"
            for name in ("drainq", "drainq-consumer"):
                build_data["shared_scripts"][f"{folder}/{name}"] = name
            build_data["extra_metadata"][f"{folder}/licenses"] = "licenses"
