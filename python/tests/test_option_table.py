"""Python names the job options for type checkers. The programs' table says which there are."""

import re
import subprocess

import pytest

from drainq._options import Options, TaskOptions
from drainq._programs import program

_KEYWORDS = {"header": "headers", "after_job": "after", "after_batch": "after"}


@pytest.mark.parametrize(("command", "options"), [("submit", Options), ("schedule", TaskOptions)])
def test_the_keywords_are_the_job_options_of_the_command(command, options):
    text = subprocess.check_output([program("drainq"), command, "--help"], text=True)
    section = text.split("Job options:\n")[1].split("\n\n")[0]
    flags = {name.replace("-", "_") for name in re.findall(r"^  --([a-z-]+)", section, re.M)}
    named = {_KEYWORDS.get(name, name) for name in flags - {"max_failures"}}
    assert named == options.__optional_keys__
