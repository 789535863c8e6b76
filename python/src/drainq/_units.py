"""Durations, times and rates, spelled as on the command line or as Python's own types."""

import math
import re
import time
from datetime import datetime, timedelta

from drainq._errors import UsageError

Duration = str | float | timedelta
"""Seconds, a timedelta, or text such as "1h30m"."""

_UNITS = {
    spelling: size
    for spellings, size in {
        "ms msec msecs millisecond milliseconds": 1,
        "s S sec secs second seconds": 1000,
        "m min mins minute minutes": 60_000,
        "h H hr hrs hour hours": 3_600_000,
        "d D day days": 86_400_000,
        "w W week weeks": 604_800_000,
    }.items()
    for spelling in spellings.split()
}
_LONGEST = 36_500 * _UNITS["d"]


def _read(text: str) -> float:
    if re.fullmatch(r"[0-9.]+", text):
        return float(text) * 1000
    lead, *parts = re.split(r"([0-9.]+)", text)
    sizes = [_UNITS[unit.strip()] for unit in parts[1::2]]
    if lead or not parts or sizes != sorted(set(sizes), reverse=True):
        raise ValueError(text)
    return sum(float(count) * size for count, size in zip(parts[::2], sizes, strict=True))


def milliseconds(duration: Duration) -> int:
    try:
        if isinstance(duration, str):
            exact = _read(duration.strip())
        elif isinstance(duration, timedelta):
            exact = duration.total_seconds() * 1000
        else:
            exact = float(duration) * 1000
    except (KeyError, TypeError, ValueError):
        exact = math.nan
    if not 0 <= exact <= _LONGEST:
        raise UsageError(f"{duration!r} is not a duration: write it like 500ms, 30s, 1h30m or 7d")
    # Zero often means "none", so nothing else is rounded to it.
    return max(round(exact), int(exact > 0))


def seconds(duration: Duration) -> float:
    return milliseconds(duration) / 1000


def unix_ms(moment: datetime) -> int:
    if not isinstance(moment, datetime) or moment.utcoffset() is None:
        raise UsageError(f"{moment!r} is not a datetime with a time zone")
    return round(moment.timestamp() * 1000)


def past_ms(moment: datetime | Duration) -> int:
    """A time, or so long ago."""
    if isinstance(moment, datetime):
        return unix_ms(moment)
    return round(time.time() * 1000) - milliseconds(moment)


def per_second(rate: str | float) -> float:
    if not isinstance(rate, str):
        return rate
    count, _, period = rate.partition("/")
    period = period.strip() or "s"
    try:
        return float(count) / seconds(period if period[0] in "0123456789." else "1" + period)
    except (ValueError, ZeroDivisionError):
        raise UsageError(f"{rate!r} is not a rate, such as 5/s, 30/min or 100/15m") from None
