import os
import sys
from contextlib import contextmanager
from contextvars import copy_context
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


@pytest.fixture
def sends():
    """What a send hook has seen. It gives each send's jobs its number, as the header `n`."""
    from drainq._sending import around_sends

    seen = []

    @contextmanager
    def hook(send):
        seen.append(send)
        send.context = copy_context()
        send.options.headers.add(name=b"n", value=b"%d" % len(seen))
        yield

    around_sends.append(hook)
    yield seen
    around_sends.remove(hook)
