"""Results as a table, for the terminal and for docs/performance.md."""

import re
from pathlib import Path
from statistics import median

from bench.results import Measured, Results, median_interval
from bench.rows import ROWS

HEADINGS = ["Measure", "drainq", "Compared with", "Ratio", "Runs", "Must reach", "Aim"]

# The tables of the page, with the rows that a user would decide by. They include every row in which
# a peer does better.
PUBLISHED = {
    "An application's load": "app app-streams app-p99 app-stored-keys app-stored-keys-p99",
    "A Python application": "asubmit-accepted asubmit-result aresult map",
    "Steps": " ".join(row.name for row in ROWS if row.name.startswith("steps-")),
    "Each Python peer": " ".join(
        row.name for row in ROWS if row.name.startswith(("accepted-", "result-"))
    ),
    "Jobs in bulk": (
        "throughput keyed stored-keys groups backlog-through consumers curve large slow-sync "
        "postgres postgres-keyed postgres-distant"
    ),
    "One job at a time": (
        "round-trip-p50 round-trip-p99 round-trip-slow-sync http client purge-submit-rate "
        "outbox outbox-p50"
    ),
    "More Python, and commands": (
        "tasks-plain persistent tasks-submit tasks-chain tasks-django-memory tasks-memory-threads "
        "run-xargs parallel"
    ),
    "Large stores": (
        "restart memory-producer-10m memory-producer-keyed failures failures-search-payload "
        "graph-fan schedules-idle"
    ),
}


def number(value: float) -> str:
    """Three significant digits."""
    return f"{float(f'{value:.3g}'):,.10g}"


def _with_unit(value: float, unit: str) -> str:
    return number(value) + ("" if unit.startswith(("%", "×")) else " ") + unit


def _spread(values: list[float], unit: str) -> str:
    span = f" ({number(min(values))}–{number(max(values))})" if len(values) > 1 else ""
    return _with_unit(median(values), unit) + span


def _ratio(measured: Measured) -> str:
    interval = median_interval(measured.scores)
    span = f" [{number(interval[0])}–{number(interval[1])}]" if interval else ""
    return _with_unit(measured.score, "×") + span


def _verdict(measured: Measured, target: float | None) -> str:
    if target is None:
        return ""
    bound = "≥" if measured.row.more_is_better else "≤"
    unit = "×" if measured.row.baseline else measured.row.unit
    return f"{bound} {_with_unit(target, unit)}: {'met' if measured.meets(target) else 'MISSED'}"


def _figures(measured: Measured) -> list[str]:
    row = measured.row
    return [
        _spread(measured.values, row.unit),
        f"{row.baseline.label}: {_spread(measured.baseline, row.unit)}" if row.baseline else "",
        _ratio(measured) if row.baseline else "",
        str(len(measured.values)),
    ]


def _verdicts(measured: Measured) -> list[str]:
    return [_verdict(measured, measured.row.must), _verdict(measured, measured.row.aim)]


def for_terminal(results: Results) -> str:
    table = [HEADINGS, *([each.row.name, *_figures(each), *_verdicts(each)] for each in results)]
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


def _page_line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _section(page: str, name: str) -> str:
    return page.partition(f"<!-- {name} -->\n")[2].partition(f"<!-- /{name} -->")[0]


def published_rows(page: str) -> dict[str, list[str]]:
    """The cells of each row that the page has."""
    lines = re.findall(r"^\| (`.*) \|$", _section(page, "figures"), re.MULTILINE)
    return {line.split("`")[1]: line.split(" | ") for line in lines}


def update_page(results: Results, page: Path) -> None:
    """What the results lack stays as the page has it."""
    text = page.read_text()
    rows = published_rows(text)
    for each in results:
        rows[each.row.name] = [f"`{each.row.name}`", each.row.title, *_figures(each)]
    figures = []
    for heading, names in PUBLISHED.items():
        if missing := [name for name in names.split() if name not in rows]:
            raise SystemExit(f"the results and the page lack these rows: {' '.join(missing)}")
        table = [["Row", *HEADINGS[:5]], ["---"] * 6, *(rows[name] for name in names.split())]
        figures += [f"### {heading}", "", *map(_page_line, table), ""]
    setting = dict(re.findall(r"^- (.*?): (.*)", _section(text, "setting"), re.MULTILINE))
    missed = set(re.findall("`(.*?)`", _section(text, "missed"))) - results.rows.keys()
    missed |= {row.name for row in results.missed()}
    sections = {
        "figures": figures,
        "setting": [f"- {name}: {value}" for name, value in (setting | results.setting).items()],
        "missed": [", ".join(f"`{row.name}`" for row in ROWS if row.name in missed) or "None"],
    }
    for name, lines in sections.items():
        text = _replace_section(text, name, lines)
    page.write_text(text)
