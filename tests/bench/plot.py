"""The plot in docs/performance.md: drainq beside its peers."""

import re
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bench.report import number, published_rows
from bench.rows import ROWS

OURS, THEIRS = "#1f6fb2", "#b4b9bf"

# For each panel, its bars: a label, a row, and whether the bar is that row's baseline.
PANELS = {
    "50 connections, one keyed job a request, run and purged: jobs/s": [
        ("drainq", "app", False),
        ("drainq, 10M keys stored", "app-stored-keys", False),
        ("Redis Streams", "app-streams", True),
        ("Redis XADD alone", "app", True),
    ],
    "Python tasks from 64 callers, to the last result: jobs/s": [
        ("drainq", "asubmit-result", False),
        *(
            (row.baseline.label, row.name, True)
            for row in ROWS
            if row.baseline and row.name.startswith("result-")
        ),
    ],
    "A file of 100-byte jobs, synced to disk: jobs/s": [
        ("drainq", "throughput", False),
        ("drainq, a key for each", "keyed", False),
        ("drainq on PostgreSQL", "postgres", False),
        ("Redis Streams", "throughput", True),
    ],
    "Python tasks in bulk: jobs/s": [
        ("drainq's map", "map", False),
        ("best peer, unsynced", "map", True),
    ],
    "A process for each job: jobs/s": [
        ("drainq run -j 4", "run-xargs", False),
        ("drainq parallel -j4", "parallel", False),
        ("xargs -P4", "run-xargs", True),
        ("GNU parallel", "parallel", True),
    ],
    "Idle round trip, p50: ms (shorter is better)": [
        ("drainq", "round-trip-p50", False),
        ("Redis Streams", "round-trip-p50", True),
    ],
}


def _draw_panel(axes: Axes, title: str, rows: dict[str, list[str]]) -> None:
    longest = 0.0
    for label, row, is_peer in PANELS[title]:
        cell = rows[row][3 if is_peer else 2].rpartition(": ")[2].replace(",", "")
        values = [float(each) for each in re.findall(r"[\d.]+", cell)]  # The median comes first.
        axes.barh(label, values[0], height=0.7, color=THEIRS if is_peer else OURS)
        axes.plot([min(values), max(values)], [label, label], color="black", linewidth=1)
        axes.text(max(values), label, "  " + number(values[0]), va="center")
        longest = max(longest, *values)
    axes.set_title(title, loc="left", fontsize=10, fontweight="bold")
    axes.set(xlim=(0, longest * 1.16), xticks=[], ylim=(len(PANELS[title]) - 0.5, -0.5))
    axes.tick_params(left=False)
    axes.spines[["top", "right", "bottom"]].set_visible(False)


def draw(page: Path, path: Path) -> None:
    rows = published_rows(page.read_text())
    figure = Figure(figsize=(7.6, 8.8), layout="constrained")
    panels = figure.subplots(len(PANELS), height_ratios=[len(bars) for bars in PANELS.values()])
    for axes, title in zip(panels, PANELS, strict=True):
        _draw_panel(axes, title, rows)
    note = "Bars are medians, and lines span the runs. Each panel has its own scale."
    figure.supxlabel(note, fontsize=8, color="#555555")
    figure.savefig(path, dpi=110, metadata={"Software": None})
