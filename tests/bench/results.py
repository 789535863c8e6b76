"""What one run of the benchmark found, and its JSON file."""

import json
import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

from bench.rows import ROWS, Row

CONFIDENCE = 0.95
PRECISION = 0.07


def median_interval(values: Sequence[float]) -> tuple[float, float] | None:
    """Where the true median lies, whatever the distribution. Fewer than six values cannot say.

    Each value is below the median with a chance of a half, so the count of those is binomial.
    """
    ordered, count = sorted(values), len(values)
    interval, outside = None, 0.0
    for rank in range(count // 2):
        outside += 2 * math.comb(count, rank) / 2**count
        if outside <= 1 - CONFIDENCE:
            interval = ordered[rank], ordered[-1 - rank]
    return interval


@dataclass(frozen=True)
class Measured:
    """A row with its value in each run, and its baseline's in the same runs."""

    row: Row
    values: list[float]
    baseline: list[float]

    @property
    def scores(self) -> list[float]:
        """A ratio is taken within each run, where a slow spell of the machine hits both sides."""
        if not self.baseline:
            return self.values
        return [ours / theirs for ours, theirs in zip(self.values, self.baseline, strict=True)]

    @property
    def score(self) -> float:
        """What the row's targets apply to."""
        return median(self.scores)

    @property
    def is_precise(self) -> bool:
        interval = median_interval(self.scores)
        return bool(interval and all(abs(end / self.score - 1) <= PRECISION for end in interval))

    def meets(self, target: float) -> bool:
        return self.score >= target if self.row.more_is_better else self.score <= target


@dataclass
class Results:
    setting: dict[str, str]
    quick: bool
    rows: dict[str, dict[str, list[float]]] = field(default_factory=dict)

    def __iter__(self) -> Iterator[Measured]:
        return (Measured(row, **self.rows[row.name]) for row in ROWS if row.name in self.rows)

    def missed(self) -> list[Row]:
        """The rows that fall short of what they must reach."""
        return [each.row for each in self if each.row.must and not each.meets(each.row.must)]

    def save(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(asdict(self), indent=1) + "\n")

    @classmethod
    def load(cls, paths: Sequence[Path]) -> "Results":
        """A later file replaces whole rows, so no ratio mixes the figures of two files."""
        merged = cls({}, quick=False)
        for path in paths:
            part = cls(**json.loads(path.read_text()))
            merged.setting |= part.setting
            merged.rows |= part.rows
            merged.quick |= part.quick
        return merged
