"""Runs the manual's files, and the example application."""

import re
import shutil
import sys
from pathlib import Path

from cluster import PROJECT, eventually
from recipes import write_recipes


def test_the_manuals_tasks(cluster):
    write_recipes("python.md", cluster.folder)
    cluster.start_producer()
    cluster.start_worker("-j", "4", "--max-jobs", "1000", "--max-memory", "2GiB", app="gpus:app")
    cluster.run(sys.executable, "use.py")
    assert "thumbs 1" in cluster.run(sys.executable, "operate.py")
    assert eventually(lambda: list(cluster.client.schedules()))[0].spec.name == "shop.nightly"

    cluster.run(sys.executable, "checkout.py", env={"DATABASE_URL": cluster.start_outbox()})
    eventually(lambda: cluster.client.status("shop.add").queues[0].counts.succeeded == 5002)


def test_the_manuals_steps(cluster):
    write_recipes("steps.md", cluster.folder)
    assert "2 passed" in cluster.run(
        sys.executable, "-m", "pytest", "-W", "error", "test_orders.py"
    )


def test_the_readmes_task(cluster):
    readme = (PROJECT / "README.md").read_text()
    name, text = re.search(r"```python\n# (\S+)\n(.*?)```", readme, re.DOTALL).groups()
    (cluster.folder / name).write_text(text)
    cluster.start_dev(re.search(r"^python -m drainq dev (\S+) &", readme, re.MULTILINE)[1])
    use = re.search(r"^python -c '(.*)'$", readme, re.MULTILINE)[1]
    assert cluster.run(sys.executable, "-c", use).endswith("Hello, Ada\n")


def test_the_example_application(cluster):
    for file in Path(PROJECT, "examples/shop").glob("*.py"):
        shutil.copy(file, cluster.folder)
    assert "3 passed" in cluster.run(sys.executable, "-m", "pytest", "-W", "error")

    dev = cluster.start_dev("shop:app")
    assert cluster.run(sys.executable, "shop.py").endswith("January's takings: 5208.00\n")
    dev.until_logged("mailed customer@example.com")
