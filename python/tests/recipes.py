"""The files that a page of the manual shows."""

from cluster import PROJECT


def write_recipes(page, folder):
    """Writes out a page's Python files. Each names itself in its first line."""
    text = (PROJECT / "docs" / page).read_text()
    for block in text.split("```python\n# ")[1:]:
        name, _, code = block.partition("```")[0].partition("\n")
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(code)
