import os
import platform
import re
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import pytest
from cluster import PROJECT

import drainq
from drainq._programs import program

# What every system with glibc has, by the manylinux policy.
OF_THE_SYSTEM = tuple(f"lib{name}." for name in "c dl gcc_s m pthread resolv rt stdc++ z".split())


def test_the_package_has_the_version_of_the_programs():
    settings = (PROJECT / "python/pyproject.toml").read_text()
    (version,) = re.findall(r'(?m)^version = "(.+)"', settings)
    assert f"project(drainq VERSION {version} " in (PROJECT / "CMakeLists.txt").read_text()


def test_the_package_has_the_projects_licence():
    assert (PROJECT / "python/LICENSE").read_text() == (PROJECT / "LICENSE").read_text()


@pytest.fixture
def built():
    """Finds a file of python/build-wheel's."""
    if "manylinux" not in distribution("drainq").read_text("WHEEL"):
        pytest.skip("this is not the wheel")
    return lambda pattern: next((PROJECT / "build/wheel").glob(pattern))


def test_the_wheel_holds_the_programs_and_their_libraries(cluster, built):
    for name in ("drainq", "drainq-consumer"):
        assert Path(program(name)).is_relative_to(Path(drainq.__file__).parent)
        assert name in cluster.run(Path(sys.executable).with_name(name), "--version")
        for line in cluster.run("ldd", program(name)).splitlines():
            library, _, path = line.strip().partition(" => ")
            assert not path or library.startswith(OF_THE_SYSTEM) or "/drainq.libs/" in path


def test_the_wheel_holds_the_licences_of_all_that_is_in_it(built):
    with zipfile.ZipFile(built("*linux*.whl")) as wheel:
        texts = {
            name.partition(".dist-info/licenses/")[2]: wheel.read(name).decode(errors="replace")
            for name in wheel.namelist()
            if ".dist-info/licenses/" in name and not name.endswith("/")
        }
    assert "MIT" in texts["LICENSE"]
    for linked in ("libzmq", "libsodium", "libssl", "libgnutls", "libpq"):
        assert any(name.startswith(f"bundled/{linked}") for name in texts), linked
    for headers in ("cli11", "cppzmq", "rapidjson", "utfcpp", "boost"):
        assert any(headers in name and name.endswith("-dev") for name in texts), headers
    pointed_to = set(re.findall(r"share/(common-licenses/[\w.-]*\w)", "".join(texts.values())))
    missing = {name for name in pointed_to if f"bundled/{name}" not in texts}
    assert pointed_to and not any(Path("/usr/share", name).exists() for name in missing)


@pytest.mark.parametrize("scheme", ["--user", "--target"])
def test_the_programs_are_found_wherever_pip_puts_them(cluster, built, scheme):
    place, wheel = cluster.folder / "place", built("*linux*.whl")
    pip = [sys.executable, "-m", "pip", "install", "-I", "--no-deps", "--no-index", "--no-compile"]
    if scheme == "--user":
        env = {"PYTHONUSERBASE": str(place)}
        cluster.run(*pip, wheel, "--user", env=env)
    else:
        env = {"PYTHONPATH": str(place)}
        cluster.run(*pip, wheel, "--target", place)
    script = "from drainq._programs import program; print(program('drainq'), end='')"
    found = cluster.run(sys.executable, "-c", script, env=env)
    assert Path(found).is_relative_to(place)
    assert "drainq" in cluster.run(found, "--version")

    Path(found).write_text("#!/bin/sh\necho this one")
    env.pop("PYTHONPATH", None)
    assert cluster.run(place / "bin/drainq", env=env) == "this one\n"


def test_uv_takes_the_pure_wheel_elsewhere_and_the_programs_on_linux(cluster, built):
    uv = [sys.executable, "-m", "uv", "pip", "install", "--no-deps", "--no-index", "--no-cache"]
    uv += ["--find-links", built("*.whl").parent, "--only-binary", ":all:", "drainq"]
    linux = f"{platform.machine()}-manylinux_2_40"
    for system in ("aarch64-apple-darwin", "x86_64-pc-windows-msvc", linux):
        cluster.run(*uv, "--python-platform", system, "--target", system)
        assert (cluster.folder / system / "drainq/testing/_inline.py").exists()
        assert (cluster.folder / system / "drainq/_bin/drainq").exists() == (system == linux)


def test_the_sdist_installs_with_no_compiler(cluster, built):
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--no-cache-dir"]
    cluster.run(*pip, "--target", "target", built("*.tar.gz"), env={"PATH": str(cluster.folder)})
    target = cluster.folder / "target"
    installed = {str(file.relative_to(target)) for file in target.rglob("*")}
    with zipfile.ZipFile(built("*-any.whl")) as wheel:
        assert set(wheel.namelist()) <= installed


# The libraries come first, since they rightly believe the system that they were installed on.
ELSEWHERE = """
import asyncio, concurrent.futures.thread, multiprocessing, os, secrets, select, selectors, signal
import socket, sys, sysconfig, tempfile, uuid, zoneinfo
import google.protobuf.message, pydantic, zmq.utils.monitor

pydantic.TypeAdapter(int), sysconfig.get_config_vars(), zmq.Context(), asyncio.run(asyncio.sleep(0))
sys.platform = sys.argv[1]
hidden = {
    os: "sched_getaffinity pidfd_open eventfd memfd_create pipe2 waitid",
    select: "epoll poll",
    selectors: "EpollSelector PollSelector",
    signal: "SIGRTMIN SIGRTMAX pidfd_send_signal sigtimedwait sigwaitinfo",
    socket: "SO_PEERCRED SOCK_CLOEXEC",
}
if sys.platform == "win32":
    hidden[os] += " fork register_at_fork getuid geteuid killpg setsid setpgid getpgid"
    hidden[signal] += " SIGKILL SIGHUP SIGCHLD SIGALRM SIGUSR1 SIGUSR2 SIGPIPE SIGQUIT SIGURG"
    hidden[signal] += " pthread_kill pthread_sigmask setitimer"
    hidden[socket] += " send_fds recv_fds SCM_RIGHTS"
    sys.modules.update(dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"]))
for module, names in hidden.items():
    for name in names.split():
        vars(module).pop(name, None)

import drainq, drainq.testing, sample

job = sample.add.submit(1, 2)
assert asyncio.run(sample.add.asubmit(1)).state() == "waiting"
try:
    job.result(timeout=0.2)
except TimeoutError as error:
    print(error)
with drainq.testing.inline(sample.app):
    doubled = sample.double.map([1, 2])
    print("total", sample.total.options(after=doubled, with_results=True).submit().result())

from drainq.__main__ import main

for command in ("dev", "worker"):
    sys.argv = ["drainq", command, "sample:app"]
    assert main() == 2
"""


@pytest.mark.parametrize("system", ["darwin", "win32"])
def test_elsewhere_the_client_and_inline_work_and_the_rest_names_the_container(cluster, system):
    cluster.start_producer()
    said = cluster.run(sys.executable, "-c", ELSEWHERE, system)
    assert "no worker serves" in said and "total 6" in said
    assert said.count(f"on {system}, the client") == said.count("docker build") == 2
    assert "### Your own handler" in (PROJECT / "docs/deploying.md").read_text()


def test_an_install_from_git_takes_the_programs_from_path(cluster):
    clone, target = cluster.folder / "clone", cluster.folder / "target"
    ignore = shutil.ignore_patterns(".*_cache", "__pycache__", "tests")
    for folder in ("proto", "python"):
        shutil.copytree(PROJECT / folder, clone / folder, ignore=ignore)
    git = ["git", "-C", clone, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
        subprocess.run([*git, *command], check=True)
    assert "_wire" not in cluster.run(*git, "ls-files")
    url = f"git+{clone.as_uri()}#subdirectory=python"
    tools = cluster.folder / "tools"  # It needs no protoc of the system's.
    tools.mkdir()
    (tools / "git").symlink_to(shutil.which("git"))
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--target", target, url]
    cluster.run(*pip, env={"PATH": str(tools)})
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
