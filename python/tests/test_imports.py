"""The package's modules are in layers."""

import ast
import graphlib
from pathlib import Path

import drainq

PACKAGE = Path(drainq.__file__).parent
MODULES = {
    ".".join(("drainq", *file.relative_to(PACKAGE).with_suffix("").parts)).removesuffix(
        ".__init__"
    ): file
    for file in PACKAGE.rglob("*.py")
}


def imported_by(file):
    """Also inside functions, and under TYPE_CHECKING."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{file} has a relative import"
            for each in node.names:
                module = f"{node.module}.{each.name}"
                yield module if module in MODULES else node.module


def test_no_modules_import_each_other_in_a_circle():
    graph = {name: MODULES.keys() & imported_by(file) for name, file in MODULES.items()}
    assert "drainq._codec" in graph["drainq._task"]
    graphlib.TopologicalSorter(graph).prepare()  # Its error names the circle.
