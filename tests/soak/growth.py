"""What is measured during a run, and when that counts as growth."""

from collections import Counter
from dataclasses import dataclass, field

from soak.connections import ZmqConnection

# The producer's caches and logs, and PostgreSQL's free space, take about this long to fill.
WARM_AFTER_SECONDS = 100


@dataclass
class Gauge:
    """It has grown if its lowest in the last fifth is above its highest in the second fifth.

    A stall or a checkpoint makes a peak, which can only make that harder. A leak raises the floor.
    """

    name: str
    slack: float
    slack_while_warming: float
    samples: list[float] = field(default_factory=list)

    def _fifth(self, number: int) -> list[float]:
        count = len(self.samples)
        return self.samples[count * (number - 1) // 5 : count * number // 5]

    def _allowed(self, seconds: float) -> float:
        warm = seconds * 2 / 5 >= WARM_AFTER_SECONDS
        return max(self._fifth(2)) * 1.1 + (self.slack if warm else self.slack_while_warming)

    def has_grown(self, seconds: float) -> bool:
        return min(self._fifth(5)) > self._allowed(seconds)

    def describe(self, seconds: float) -> str:
        early, late = self._fifth(2), self._fifth(5)
        return (
            f"{self.name}: {min(early):.1f} to {max(early):.1f} early, "
            f"{min(late):.1f} to {max(late):.1f} late, "
            f"which must come down to {self._allowed(seconds):.1f}"
        )


async def rows_by_table(connection: ZmqConnection) -> Counter[str]:
    """Read as a backup is, so that it is the same on every store."""
    rows: Counter[str] = Counter()
    snapshot, number = 0, 0
    while True:
        page = await connection.ask(backup={"snapshot": snapshot, "page": number})
        rows[page.table] += len(page.rows)
        if page.complete:
            return +rows
        snapshot, number = page.snapshot, number + 1
