import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest
from cluster import PROJECT

from drainq._programs import program

# What every system with glibc has, by the manylinux policy.
OF_THE_SYSTEM = tuple(f"lib{name}." for name in "c dl gcc_s m pthread resolv rt stdc++ z".split())


def test_the_package_has_the_version_of_the_programs():
    settings = (PROJECT / "python/pyproject.toml").read_text()
    (version,) = re.findall(r'(?m)^version = "(.+)"', settings)
    assert f"project(drainq VERSION {version} " in (PROJECT / "CMakeLists.txt").read_text()


def test_the_wheel_holds_the_programs_and_their_libraries(cluster):
    installed = distribution("drainq")
    if "manylinux" not in installed.read_text("WHEEL"):
        pytest.skip("this is not the wheel")
    home = Path(installed.locate_file(""))
    for name in ("drainq", "drainq-consumer"):
        assert Path(program(name)).parent == Path(sys.executable).parent
        for line in cluster.run("ldd", home / "drainq.scripts" / name).splitlines():
            library, _, path = line.strip().partition(" => ")
            assert not path or library.startswith(OF_THE_SYSTEM) or "/drainq.libs/" in path
    assert any("licenses/libzmq" in str(file) for file in installed.files)


def test_an_install_from_git_takes_the_programs_from_path(cluster):
    clone, target = cluster.folder / "clone", cluster.folder / "target"
    shutil.copytree(
        PROJECT / "python", clone / "python", ignore=shutil.ignore_patterns(".*", "tests")
    )
    git = ["git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
        subprocess.run([*git, *command], check=True)
    url = f"git+{clone.as_uri()}#subdirectory=python"
    cluster.run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", target, url)
    assert not (target / "bin").exists()

    # An environment that has the dependencies, and no programs of its own.
    cluster.run(sys.executable, "-m", "venv", "--without-pip", "--system-site-packages", "env")
    worker = [cluster.folder / "env/bin/python", "-m", "drainq", "worker", "sample:app"]
    modules = os.pathsep.join([str(target), str(PROJECT / "python/tests/apps")])
    lost = cluster.start(*worker, env={"PYTHONPATH": modules, "PATH": str(clone)})
    assert lost.wait() == 2
    assert "drainq-consumer is not on PATH" in lost.log()

    cluster.start_producer()
    cluster.start(*worker, env={"PYTHONPATH": modules, "PATH": os.path.dirname(program("drainq"))})
    assert cluster.client.submit("sample.add", '{"a":1}').result() == b"2"
