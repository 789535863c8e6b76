"""How a worker's processes come to be: forked from one import, or each with its own."""

import json
import os
import signal
from pathlib import Path

import pytest
from cluster import PATIENCE, eventually

import drainq

TASKS = """
import os, drainq
from sample import mark, pass_gate
app = drainq.App()
mark("imported")

@app.on_start
def start():
    mark("slot " + os.environ["DRAINQ_SLOT"])

@app.task(queue="work", attempts=1)
def work():
    mark("started")
    pass_gate()
    return answer()
"""


def start(cluster, source, *options):
    (cluster.folder / "project.py").write_text(TASKS + source)
    cluster.start_producer()
    return cluster.start_worker(*options, app="project:app")


def answers_of_three_processes(cluster):
    batch = cluster.client.submit_batch("work", ["{}"] * 3)
    cluster.until_marked("started", 3)
    cluster.open_gate()
    return [json.loads(each) for each in batch.results()]


def test_plain_processes_have_the_first_numbers(cluster):
    source = "answer = lambda: os.environ['DRAINQ_SLOT']\n@app.task(queue='a')\nasync def a(): ..."
    start(cluster, source, "-j3")
    assert sorted(answers_of_three_processes(cluster)) == ["0", "1", "2"]


def test_forked_processes_share_one_import_and_no_random_numbers(cluster):
    source = """
import gc, logging, random, tempfile, numpy
numpy.ones((200, 200)) @ numpy.ones((200, 200))
logging.basicConfig(filename="log")
folder = tempfile.TemporaryDirectory(prefix="made-", dir=".")
generators = [random, random.Random(), numpy.random, numpy.random.default_rng()]
gc.freeze()
def answer():
    return [each.random() for each in generators + generators[-1].spawn(1)]
"""
    worker = start(cluster, source, "-j", "3", "--max-jobs", "1")
    assert len({number for each in answers_of_three_processes(cluster) for number in each}) == 15
    cluster.until_marked("slot 0", 2)
    assert set(cluster.marks()) == {"imported", "started", "slot 0", "slot 1", "slot 2"}
    assert cluster.marks().count("imported") == 1
    assert list(cluster.folder.glob("made-*"))
    assert worker.stop() == 0
    eventually(lambda: not list(cluster.folder.glob("made-*")))


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import threading; threading.Thread(target=pass_gate, name='t').start()", "the thread t"),
        ("import socket; pair = socket.socketpair()", "leaves socket:"),
        ("import sqlite3; db = sqlite3.connect('db'); db.execute('VACUUM')", "/db open"),
        ("gpu = os.getenv('DRAINQ_SLOT')", "reads DRAINQ_SLOT"),
        ("import gevent.monkey; gevent.monkey.patch_all()", "gevent"),
        ("", None),
    ],
)
def test_each_process_imports_for_itself_where_a_fork_is_unsafe(cluster, source, reason):
    worker = start(
        cluster, f"{source}\nanswer = os.getpid", "-j3", *([] if reason else ["--no-fork"])
    )
    assert len(set(answers_of_three_processes(cluster))) == 3
    assert cluster.marks().count("imported") == 4
    assert reason in worker.log() if reason else "for itself" not in worker.log()


def family(pid):
    listed = [each.read_text().split() for each in Path(f"/proc/{pid}/task").glob("*/children")]
    return [int(child) for children in listed for child in children]


def test_a_worker_outlives_the_process_that_forks(cluster):
    worker = start(cluster, "answer = os.getpid", "-j3", "--no-schedules")
    cluster.until_marked("slot 0")
    os.kill(family(worker.pid)[0], signal.SIGKILL)
    assert len(set(answers_of_three_processes(cluster))) == 3
    assert "the fork server does not answer" in worker.log()


def test_a_worker_that_is_killed_leaves_no_process_behind(cluster):
    def runs(pid):
        stat = Path(f"/proc/{pid}/stat")
        return stat.exists() and ") Z " not in stat.read_text()

    worker = start(cluster, "")
    cluster.client.submit("work", "{}")
    cluster.until_marked("started")
    eventually(lambda: len(family(worker.pid)) == 4)  # A process may work before it is adopted.
    children = family(worker.pid)
    worker.stop(signal.SIGKILL)
    eventually(lambda: not any(map(runs, children)))


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("@app.task\ndef later(order: 'Order'): ...", "Order"),
        (
            "@app.around\n@__import__('contextlib').asynccontextmanager\nasync def h(): yield",
            "hook h",
        ),
        ("@app.task\ndef odd(lock: os.DirEntry): ...", "lock"),
        ("import gevent.monkey as m; m.patch_all()\n@app.task\nasync def a(): ...", "gevent"),
    ],
)
def test_a_worker_whose_jobs_could_never_run_does_not_start(cluster, source, complaint):
    worker = start(cluster, source)
    assert worker.wait(PATIENCE) == 2
    assert complaint in worker.log()


def test_a_start_hook_that_fails_costs_no_job_an_attempt(cluster):
    source = "answer = int\n@app.on_start\nasync def load():\n    open('gate').close()"
    start(cluster, source)
    job = cluster.client.submit("work", "{}", attempts=1)
    eventually(lambda: any("'gate'" in each.trouble for each in cluster.client.status().consumers))
    cluster.open_gate()
    assert job.result() == b"0"


@pytest.mark.parametrize("options", [(), ("--per-process", "2")])
def test_the_applications_logging_words_all_that_is_printed_or_stored(cluster, options):
    source = """
import json, logging.config
SECRET = "hunter2\\n hunter3"
class Hiding(logging.Formatter):
    def format(self, record):
        return json.dumps({"text": super().format(record).replace(SECRET, "[hidden]")})
logging.config.dictConfig({
    "version": 1, "formatters": {"f": {"()": Hiding}}, "root": {"handlers": ["h"], "level": "DEBUG"},
    "handlers": {"h": {"class": "logging.StreamHandler", "formatter": "f", "level": "INFO"}}})
def answer():
    logging.debug("too fine")
    logging.getLogger("silenced").warning("hunter2")
    logging.info("the password is %s%s", SECRET, "." * 5000)
    raise ValueError(f"bad password {SECRET} of\\nZoë")
"""
    worker = start(cluster, source, "--log-format", "json", *options)
    cluster.open_gate()
    with pytest.raises(drainq.JobFailed) as caught:
        cluster.client.submit("work", "{}", attempts=1).result()
    assert caught.value.error == "ValueError: bad password *** *** of Zoë"
    stored = [json.loads(line)["text"] for line in caught.value.log.splitlines()]
    assert stored[0].startswith("the password is [hidden]")
    assert "Traceback" in stored[1]
    assert worker.stop() == 0
    printed = [json.loads(line) for line in worker.log().splitlines()]
    assert [each["text"] for each in printed if "text" in each][-2:] == stored
    assert "hunter2" not in worker.log() + caught.value.log


def test_a_filter_for_other_loggers_takes_no_traceback_from_a_job(cluster):
    source = """
import logging
logging.basicConfig()
logging.root.handlers[0].addFilter(logging.Filter("project"))
def answer():
    raise ValueError("no such order")
"""
    start(cluster, source)
    cluster.open_gate()
    with pytest.raises(drainq.JobFailed, match=r"(?s)ValueError: no such order.*in answer"):
        cluster.client.submit("work", "{}", attempts=1).result()
