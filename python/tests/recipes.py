"""The files that a page of the manual shows."""

import re

from cluster import PROJECT


def recipes(page):
    """A page's Python files, by name. Each names itself in its first line."""
    text = (PROJECT / "docs" / page).read_text()
    files = dict(re.findall(r"```python\n# (\S+)\n(.*?)```", text, re.DOTALL))
    assert len(files) == text.count("```python")
    return files


def write_recipes(page, folder):
    for name, code in recipes(page).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(code)
