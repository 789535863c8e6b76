"""Real producers, workers and databases on loopback."""

import itertools
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import drainq
from drainq._programs import program

APPS = Path(__file__).parent / "apps"
PROJECT = Path(__file__).resolve().parents[2]
PATIENCE = 60


def eventually(condition):
    start = time.monotonic()
    while not (found := condition()):
        waited = time.monotonic() - start
        assert waited < PATIENCE, "it never happened"
        time.sleep(min(0.02 + waited / 4, 0.2))
    return found


def fetch(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as page:
        return page.read()


# In turn, since a port that was given out may not be bound yet.
_PORT_OFFSETS = itertools.count(random.randrange(990), 3)


def free_port(count=3):
    """Below the ports that the kernel gives to clients, and apart for each process of pytest."""
    share = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 4
    share += 4 * (sys.version_info[:2] == (3, 10))  # The oldest and the newest Python run at once.
    while True:
        first = 12_000 + 1000 * share + next(_PORT_OFFSETS) % 990
        with ExitStack() as sockets, suppress(OSError):
            for port in range(first, first + count):
                sockets.enter_context(socket.socket()).bind(("127.0.0.1", port))
            return first


class Process(subprocess.Popen):
    def __init__(self, command, log, **options):
        self._log = log
        with log.open("wb") as file:
            options = {"stdout": file, "stderr": file, "stdin": subprocess.DEVNULL, **options}
            super().__init__([str(word) for word in command], start_new_session=True, **options)

    def log(self):
        return self._log.read_text(errors="replace")

    def until_logged(self, text, times=1):
        eventually(lambda: self.log().count(text) >= times or self.poll() is not None)
        assert text in self.log()
        return self

    def stop(self, how=signal.SIGTERM):
        self.send_signal(how)
        return self.wait(PATIENCE)

    def end(self):
        if self.poll() is None:
            os.killpg(self.pid, signal.SIGKILL)
            self.wait()
        print(f"--- {self.args}\n{self.log()[-4000:]}")


class Cluster(ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.client = drainq.Client(self.address)
        self._started = 0

    def start(self, *command, env=None, **options):
        self._started += 1
        environment = {
            **os.environ,
            "PYTHONPATH": str(APPS),
            "DRAINQ_CONNECT": self.address,
            **(env or {}),
        }
        log = self.folder / f"{self._started}.log"
        process = Process(command, log, **{"env": environment, "cwd": self.folder, **options})
        self.callback(process.end)
        return process

    def run(self, *command, **options):
        process = self.start(*command, **options)
        assert process.wait(PATIENCE) == 0
        return process.log()

    def drainq(self, *arguments):
        return self.run(program("drainq"), *arguments)

    def start_producer(self, *options, address=None):
        listen = ("--listen", address or self.address)
        self.producer = self.start(program("drainq"), "serve", *listen, "--no-quarantine", *options)
        return self.producer.until_logged("listening on")

    def restart_producer(self, *options):
        self.producer.stop(signal.SIGKILL)
        self.start_producer(*options)

    def start_worker(self, *options, app="sample:app", **more):
        return self.start(sys.executable, "-m", "drainq", "worker", app, *options, **more)

    def start_dev(self, app):
        self.http = f"127.0.0.1:{free_port(1)}"
        options = ("--listen", self.address, "--http", self.http)
        dev = self.start(sys.executable, "-m", "drainq", "dev", app, *options)
        self.callback(dev.stop)
        return dev

    def start_outbox(self):
        """Returns the URL of a new database whose outbox is relayed."""
        url = self.enter_context(postgres())
        self.drainq("outbox", "install", "--database", url)
        self.start(program("drainq"), "outbox", "relay", "--database", url)
        return url

    def start_echo(self, queue, *options):
        return self.start(program("drainq-consumer"), queue, "--echo", *options)

    def marks(self):
        """What tasks have passed to sample.mark."""
        file = self.folder / "marks"
        return file.read_text().splitlines() if file.exists() else []

    def until_marked(self, text, times=1):
        eventually(lambda: self.marks().count(text) >= times)

    def open_gate(self):
        (self.folder / "gate").touch()


class Relay:
    """Leads to a port, and can lose what comes back."""

    def __init__(self, port):
        self.losing = False
        self.lost = threading.Event()
        self._port = port
        self._ends = []
        self._door = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._door.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while near := self._door.accept()[0]:
                far = socket.create_connection(("127.0.0.1", self._port))
                self._ends += [near, far]
                for ends in ((near, far, False), (far, near, True)):
                    threading.Thread(target=self._pump, args=ends, daemon=True).start()

    def _pump(self, source, sink, backwards):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if backwards and self.losing:
                    self.losing = False
                    self.lost.set()
                else:
                    sink.sendall(data)

    def cut(self):
        while self._ends:
            with self._ends.pop() as end, suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._door.shutdown(socket.SHUT_RDWR)
        self._door.close()
        self.cut()


@contextmanager
def postgres():
    """Yields the URL of a server of its own."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"), key=lambda p: float(p.parent.name))
    user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as home:
        if user:
            shutil.chown(home, user)
        data, port = f"{home}/data", free_port(1)
        initdb = [programs / "initdb", data, "-N", "-U", "test", "-A", "trust", "-E", "UTF8"]
        subprocess.run([*initdb, "--locale", "C"], user=user, cwd=home, check=True)
        command = [programs / "postgres", "-D", data, "-F", "-k", "", "-h", "127.0.0.1", "-p", port]
        server = Process(command, Path(home, "log"), user=user, cwd=home)
        try:
            server.until_logged("ready to accept connections")
            yield f"postgresql://test@127.0.0.1:{port}/postgres"
        finally:
            server.stop(signal.SIGQUIT)
