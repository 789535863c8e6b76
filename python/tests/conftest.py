import os
import sys
from pathlib import Path

import pytest
from cluster import Cluster

for name in [name for name in os.environ if name.startswith(("DRAINQ_", "PG"))]:
    del os.environ[name]
sys.path.insert(0, str(Path(__file__).parent / "apps"))


@pytest.fixture
def cluster(tmp_path):
    with Cluster(tmp_path) as cluster:
        yield cluster


@pytest.fixture
def tasks(cluster):
    """The module apps/sample.py, connected to a running producer."""
    import sample

    cluster.start_producer()
    sample.app.client = cluster.client
    return sample
