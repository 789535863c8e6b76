"""Generates the modules that follow from proto/, and adds the programs to the wheel."""

import os
import platform
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# An sdist has its output in its place, and so needs no protoc.
GENERATOR = Path(__file__).with_name("generate.py")

# The programs are inside the package, from where their libraries are found under every scheme of
# installation. This starts one without the cost of importing the package.
LAUNCHER = """#!python
import os, signal, sys

above = os.path.dirname(os.path.dirname(os.path.realpath(__file__)))  # For pip's --target.
for folder in (above, *sys.path):
    if os.path.isfile(program := os.path.join(folder, "drainq", "_bin", "NAME")):
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execv(program, [program, *sys.argv[1:]])
sys.exit(f"NAME: {sys.executable} does not find the package drainq, which holds this program")
"""


class Hook(BuildHookInterface):
    def dependencies(self) -> list[str]:
        return ["grpcio-tools", "protobuf>=6.33"] if GENERATOR.exists() else []

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if GENERATOR.exists():
            subprocess.run([sys.executable, GENERATOR], check=True)
        if folder := os.environ.get("DRAINQ_PROGRAMS"):  # See build-wheel.
            self._add_programs(folder, build_data)

    def _add_programs(self, folder: str, build_data: dict[str, Any]) -> None:
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-linux_{platform.machine()}"
        for name in ("drainq", "drainq-consumer"):
            build_data["force_include"][f"{folder}/{name}"] = f"drainq/_bin/{name}"
            launcher = Path(folder, f"launch-{name}")
            launcher.write_text(LAUNCHER.replace("NAME", name))
            launcher.chmod(0o755)
            build_data["shared_scripts"][str(launcher)] = name
        licenses = f"drainq-{self.metadata.version}.dist-info/licenses/bundled"
        build_data["force_include"][f"{folder}/licenses"] = licenses
