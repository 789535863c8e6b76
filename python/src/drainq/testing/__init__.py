"""For an application's tests. docs/python-testing.md is the manual."""

from drainq.testing._engine import Engine
from drainq.testing._inline import inline

__all__ = ["Engine", "inline"]
