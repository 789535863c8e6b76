"""What one run of the benchmark found, and its JSON file."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

from bench.rows import ROWS, Row


@dataclass(frozen=True)
class Measured:
    """A row with its value in each run, and its baseline's in the same runs."""

    row: Row
    values: list[float]
    baseline: list[float]

    @property
    def score(self) -> float:
        """What the row's targets apply to."""
        return median(self.values) / (median(self.baseline) if self.baseline else 1)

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
