"""Results as a table, for the terminal and for docs/performance.md."""

import re
from pathlib import Path
from statistics import median

from bench.results import Measured, Results

HEADINGS = ["Measure", "drainq", "Compared with", "Ratio", "Must reach", "Aim"]


def number(value: float) -> str:
    """Three significant digits."""
    return f"{float(f'{value:.3g}'):,.10g}"


def _with_unit(value: float, unit: str) -> str:
    return number(value) + ("" if unit.startswith(("%", "×")) else " ") + unit


def _spread(values: list[float], unit: str) -> str:
    span = f" ({number(min(values))}–{number(max(values))})" if len(values) > 1 else ""
    return _with_unit(median(values), unit) + span


def _verdict(measured: Measured, target: float | None) -> str:
    if target is None:
        return ""
    bound = "≥" if measured.row.more_is_better else "≤"
    unit = "×" if measured.row.baseline else measured.row.unit
    return f"{bound} {_with_unit(target, unit)}: {'met' if measured.meets(target) else 'MISSED'}"


def _cells(measured: Measured) -> list[str]:
    row = measured.row
    return [
        _spread(measured.values, row.unit),
        f"{row.baseline.label}: {_spread(measured.baseline, row.unit)}" if row.baseline else "",
        _with_unit(measured.score, "×") if row.baseline else "",
        _verdict(measured, row.must),
        _verdict(measured, row.aim),
    ]


def for_terminal(results: Results) -> str:
    table = [HEADINGS, *([measured.row.name, *_cells(measured)] for measured in results)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, cells, widths)).rstrip() for cells in table]
    return "\n".join([*lines, "", *(f"{name}: {text}" for name, text in results.setting.items())])


def _replace_section(page: str, name: str, lines: list[str]) -> str:
    start, end = f"<!-- {name} -->\n", f"<!-- /{name} -->"
    section = start + "".join(line + "\n" for line in lines) + end
    page, found = re.subn(f"{start}.*{end}", lambda _: section, page, flags=re.DOTALL)
    if not found:
        raise SystemExit(f"the page has lost its {start.strip()} and {end} markers")
    return page


def update_page(results: Results, page: Path) -> None:
    table = [HEADINGS, ["---"] * len(HEADINGS)]
    table += [[measured.row.title, *_cells(measured)] for measured in results]
    figures = [f"| {' | '.join(cells)} |" for cells in table]
    setting = [f"- {name}: {text}" for name, text in results.setting.items()]
    text = _replace_section(page.read_text(), "figures", figures)
    page.write_text(_replace_section(text, "setting", setting))
