"""Runs clang-tidy over a unity build: tidy.py BUILD_DIR [PATTERN] < list of .cpp files.

Most of clang-tidy's time goes into library headers, so a target's sources are checked together.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

# Paths that the static analyzer explores in one function. Its default is ten times as slow here.
ANALYZER_NODES = 20_000
# Version 22 does not search the library headers, and so takes half the time.
CLANG_TIDY = shutil.which("clang-tidy-22") or "clang-tidy-19"


@dataclass
class Unit:
    """Sources that are compiled together."""

    sources: list[Path]
    flags: list[str]


def flags_of(command: str) -> list[str]:
    words = shlex.split(command)
    return words[1 : words.index("-o")]


def find_units(build: Path, wanted: set[Path]) -> list[Unit]:
    units = []
    left = set(wanted)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = Path(entry["file"])
        members = [file]
        if file.parent.name == "Unity":
            members = [Path(name) for name in re.findall(r'#include "(.*)"', file.read_text())]
        if sources := [path.resolve() for path in members if path.resolve() in left]:
            units.append(Unit(sources, flags_of(entry["command"])))
            left.difference_update(sources)

    # What this build leaves out, such as the examples, borrows the widest include path.
    widest = max((unit.flags for unit in units), key=lambda flags: str(flags).count("include"))
    return units + [Unit([path], widest) for path in sorted(left)]


def check(unit: Unit, main_file: Path) -> bool:
    # Backwards, so that a file which leans on another's private names fails here or in the build.
    sources = reversed(unit.sources)
    main_file.write_text("".join(f'#include "{path}"  // NOLINT\n' for path in sources))
    command = [CLANG_TIDY, "--quiet", "--config-file=.clang-tidy", str(main_file)]
    if any("TEST_CASE" in path.read_text() for path in unit.sources):
        # Every assertion multiplies the paths, and the sanitizers run this code anyway.
        command.append("--checks=-clang-analyzer-*")
    command += ["--", *unit.flags]
    command += ["-Xclang", "-analyzer-config", "-Xclang", f"max-nodes={ANALYZER_NODES}"]

    start = time.monotonic()
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    name = os.path.relpath(os.path.commonpath(unit.sources))
    report = f"{time.monotonic() - start:4.0f} s  {name} ({len(unit.sources)})\n"
    if result.returncode != 0:
        report += result.stdout + result.stderr
    print(report, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    build = Path(sys.argv[1]).resolve()
    pattern = sys.argv[2] if len(sys.argv) > 2 else ""
    wanted = {Path(line).resolve() for line in sys.stdin.read().splitlines()}
    units = [
        unit
        for unit in find_units(build, wanted)
        if any(re.search(pattern, os.path.relpath(path)) for path in unit.sources)
    ]
    if not units:
        sys.exit(f"No source file matches {pattern}")
    units.sort(key=lambda unit: -sum(path.stat().st_size for path in unit.sources))

    # The analyzer enters included .cpp files only from a main file with this in its name.
    main_files = [build / f"UnifiedSource{number}.cpp" for number in range(len(units))]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(check, units, main_files))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
