"""Runs the manual's files, and the example application."""

import re
import shutil
import sys
from pathlib import Path

import pytest
from cluster import PROJECT, eventually, free_port, postgres

from drainq._programs import program

MANUAL = (PROJECT / "docs/python.md").read_text()
FILES = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", MANUAL, re.DOTALL))


@pytest.fixture
def manual(cluster):
    assert len(FILES) == MANUAL.count("```python")
    for name, text in FILES.items():
        (cluster.folder / name).write_text(text)


def test_the_manuals_tasks(cluster, manual):
    cluster.start_producer()
    cluster.start_worker("-j", "4", "--max-jobs", "1000", "--max-memory", "2GiB", app="gpus:app")
    cluster.run(sys.executable, "use.py")
    assert "thumbs 1" in cluster.run(sys.executable, "operate.py")
    assert eventually(lambda: list(cluster.client.schedules()))[0].spec.name == "shop.nightly"

    with postgres() as url:
        cluster.drainq("outbox", "install", "--database", url)
        cluster.start(program("drainq"), "outbox", "relay", "--database", url)
        cluster.run(sys.executable, "checkout.py", env={"DATABASE_URL": url})
        eventually(lambda: cluster.client.status("shop.add").queues[0].counts.succeeded == 5002)


def test_the_readmes_task(cluster):
    readme = (PROJECT / "README.md").read_text()
    name, text = re.search(r"```python\n# (\S+)\n(.*?)```", readme, re.DOTALL).groups()
    (cluster.folder / name).write_text(text)
    dev = re.search(r"^python (-m drainq dev \S+) &", readme, re.MULTILINE)[1].split()
    options = ("--listen", cluster.address, "--http", f"127.0.0.1:{free_port(1)}")
    cluster.callback(cluster.start(sys.executable, *dev, *options).stop)
    use = re.search(r"^python -c '(.*)'$", readme, re.MULTILINE)[1]
    assert cluster.run(sys.executable, "-c", use).endswith("Hello, Ada\n")


def test_the_example_application(cluster):
    for file in Path(PROJECT, "examples/shop").glob("*.py"):
        shutil.copy(file, cluster.folder)
    assert "3 passed" in cluster.run(sys.executable, "-m", "pytest", "-W", "error")

    options = ("--listen", cluster.address, "--http", f"127.0.0.1:{free_port(1)}")
    dev = cluster.start(sys.executable, "-m", "drainq", "dev", "shop:app", *options)
    cluster.callback(dev.stop)
    assert cluster.run(sys.executable, "shop.py").endswith("January's takings: 5208.00\n")
    dev.until_logged("mailed customer@example.com")
