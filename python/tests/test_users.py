import os
import subprocess
import sys

import pytest

# It changes its user only once it has imported all that it needs, which that user may not read.
STRANGER = """
import os, sys, drainq
drainq.Client(sys.argv[1]).status()
os.setuid(61002)
try:
    drainq.Client(sys.argv[1]).status()
except drainq.UsageError as error:
    print(error)
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a client as another user")
def test_another_user_is_told_why_and_how_to_get_in(cluster):
    cluster.start_producer()
    command = [sys.executable, "-c", STRANGER, cluster.address]
    said = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "only its own user and root" in said
    assert "--allow-users 61002" in said
