#!/usr/bin/python3
"""Checks that what the pages refer to exists: files, headings, and the tests of guarantees.md."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]


def prose(page: Path) -> str:
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page: Path) -> set[str]:
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page: Path) -> Iterator[str]:
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"{page.relative_to(PROJECT)}: {link} leads nowhere"


def missing_tests() -> Iterator[str]:
    page = prose(PROJECT / "docs/guarantees.md")
    tests = re.findall(r"^\| (.*) \| `(\S+\.cpp)` \|$", page, re.MULTILINE)
    assert tests
    for name, path in tests:
        source = PROJECT / ("tests" if "/" in path else "tests/system") / path
        places = (source, source.with_name("CMakeLists.txt"))
        if not (source.exists() and any(f'"{name}"' in each.read_text() for each in places)):
            yield f"docs/guarantees.md: {path} has no test '{name}'"


pages = [*PROJECT.glob("*.md"), *PROJECT.glob("docs/*.md")]
faults = [*(fault for page in pages for fault in broken_links(page)), *missing_tests()]
sys.exit("\n".join(faults) or 0)
