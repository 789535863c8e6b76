"""One virtual environment for drainq's Python package and the newest release of each peer."""

import json
from pathlib import Path

from bench.process import Command
from bench.rig import PROJECT, PYTHON, Rig

# With what makes them faster: a parser for Redis's replies, an event loop and a JSON codec.
PACKAGES = (
    *("celery[redis]", "dramatiq[redis]", "taskiq", "taskiq-redis", "dbos", "django"),
    *("redis", "hiredis", "uvloop", "orjson"),
)


def python(rig: Rig) -> Path:
    def install() -> Path:
        home = PROJECT / "build" / "bench-python"
        pip = home / "bin" / "pip"
        if not pip.exists():
            rig.start([PYTHON, "-m", "venv", home]).finish()
        upgrade: Command = [pip, "install", "--quiet", "--upgrade", PROJECT / "python", *PACKAGES]
        rig.start(upgrade).finish()

        listed = json.loads(rig.start([pip, "list", "--format=json"]).finish().output())
        versions = {each["name"].lower().replace("_", "-"): each["version"] for each in listed}
        names = (package.partition("[")[0] for package in PACKAGES)
        rig.facts["From PyPI"] = ", ".join(f"{name} {versions[name]}" for name in names)
        return home / "bin" / "python"

    return rig.once("python", install)
