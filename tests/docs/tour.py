#!/usr/bin/python3
"""Pastes the commands of docs/tour.md into one shell, and expects the outputs that the page shows.

tour.py local FOLDER        the steps before Compose, with the programs in FOLDER
tour.py compose COMMAND...  the rest, on the project of tests/compose/stack.sh
"""

import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
LOCAL, COMPOSE = (PROJECT / "docs/tour.md").read_text().split("## 6. Deploy with Compose")


def blocks(page: str, language: str) -> list[str]:
    return re.findall(rf"^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)


def without_times(text: str) -> str:
    return re.sub(" +", " ", re.sub(r"\S+ ago", "", text))


def paste(script: str, folder: Path, env: dict[str, str]) -> str:
    with tempfile.TemporaryFile("w+") as stdout:
        shell = subprocess.Popen(
            ["bash", "-exc", script],
            cwd=folder,
            env=env | {"LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            stdout=stdout,
            start_new_session=True,
        )
        try:
            status = shell.wait(240)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        stdout.seek(0)
        printed = stdout.read()
    assert status == 0, f"a command exited with {status}, after:\n{printed}"
    return without_times(printed)


def follow_local(folder: Path, programs: Path) -> None:
    # The programs under test are the build.
    script = "".join(blocks(LOCAL, "sh")).removeprefix("scripts/build\n")
    (folder / "build/release").mkdir(parents=True)
    (folder / "build/release/bin").symlink_to(programs.resolve())
    address = f"unix:{folder}/socket"
    env = {"PATH": os.defpath, "DRAINQ_LISTEN": address, "DRAINQ_CONNECT": address}
    env |= {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
    # Bound without listening, the port is free for the producer and is given to nobody else.
    with socket.socket() as web:
        web.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        web.bind(("127.0.0.1", 0))
        printed = paste(script.replace(":8080", f":{web.getsockname()[1]}"), folder, env)
    assert printed == without_times("".join(blocks(LOCAL, "text"))), printed


def follow_compose(folder: Path, command: list[str]) -> None:
    handler = [block for block in blocks(LOCAL, "sh") if "cat >tour/" in block]
    script = "".join(handler + blocks(COMPOSE, "sh"))
    image = os.environ["DRAINQ_IMAGE"]
    files = ":".join(str(PROJECT / name) for name in os.environ["COMPOSE_FILE"].split(":"))
    for documented, tested in {
        "docker compose": " ".join(command),
        "docker-compose.yml:": f"{files}:{folder}/",
        "drainq:local": image,
        "tour-primes": f"{image}-tour",
    }.items():
        script = script.replace(documented, tested)
    (folder / "scripts").symlink_to(PROJECT / "scripts")
    rest = paste(script, folder, dict(os.environ))
    for output in blocks(COMPOSE, "text"):  # Docker's own lines come between them.
        before, found, rest = rest.partition(output)
        assert found, f"expected:\n{output}in:\n{before}"


with tempfile.TemporaryDirectory() as work:
    match sys.argv[1:]:
        case ["local", where]:
            follow_local(Path(work), Path(where))
        case ["compose", *words]:
            follow_compose(Path(work), words)
        case _:
            sys.exit(__doc__)
