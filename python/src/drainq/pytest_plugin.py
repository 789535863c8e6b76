"""The fixture `drainq_engine`, which pytest finds by itself."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from drainq.testing import Engine


@pytest.fixture
def drainq_engine(request: pytest.FixtureRequest) -> Iterator["Engine"]:
    """A real producer with an empty store. `drainq_engine.work(app)` runs an app's tasks."""
    from drainq.testing import Engine

    # pytest-django's databases must outlast the jobs, whatever the order of the test's parameters.
    for name in ("db", "transactional_db"):
        if name in request.fixturenames:
            request.getfixturevalue(name)
    with Engine() as engine:
        yield engine
