"""Describes a schedule as one of Sentry's cron monitors."""

import hashlib
import math
import re
import zoneinfo
from functools import cache
from typing import Any

from drainq._units import milliseconds
from drainq.answers import ScheduleSpec

_SLUG_CHARACTERS = 50
_MOST_MINUTES = 10_080  # Of a run, and of a late start.
_MINUTE_MS = 60_000
_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")


def monitor_slug(name: str) -> str:
    """Sentry would drop the dots and cut off the end, which is where names differ."""
    slug = name.lower().replace(".", "-")
    if len(slug) > _SLUG_CHARACTERS:
        digest = hashlib.sha256(name.encode()).hexdigest()[:8]
        slug = f"{slug[len(digest) + 1 - _SLUG_CHARACTERS :]}-{digest}"
    return slug.strip("-_")


def monitor_config(spec: ScheduleSpec) -> Any:
    """None for an interval under a minute, which Sentry cannot monitor."""
    cron, zone, every_ms = (spec.cron or "").strip(), spec.tz or "UTC", spec.every_ms or 0
    if prefix := re.match(r"(?:CRON_)?TZ=(\S+)\s+", cron):
        cron, zone = cron[prefix.end() :], prefix[1]
    if cron.lower().startswith("@every"):
        every_ms = milliseconds(cron[len("@every") :])
    if 0 < every_ms < _MINUTE_MS:
        return None
    config: dict[str, object] = {
        "schedule": _interval(every_ms) if every_ms else _crontab(cron),
        "timezone": _as_listed(zone),
    }
    if timeout := spec.options.job_timeout_ms:
        config["max_runtime"] = min(_minutes(timeout), _MOST_MINUTES)
    if delay := spec.options.delay_ms:
        config["checkin_margin"] = min(_minutes(delay) + 1, _MOST_MINUTES)
    return config


def _interval(every_ms: int) -> dict[str, object]:
    minutes = _minutes(every_ms)  # Rounded down, every run would be late.
    units = {"day": 1440, "hour": 60, "minute": 1}
    unit = next(unit for unit, size in units.items() if minutes % size == 0)
    return {"type": "interval", "value": minutes // units[unit], "unit": unit}


def _crontab(cron: str) -> dict[str, object]:
    """Without the spellings that Sentry does not read."""
    cron = cron.lower().replace("@midnight", "@daily").replace("?", "*")
    for number, day in enumerate(_DAYS):
        cron = cron.replace(f"{day}l", f"{number}l")
    return {"type": "crontab", "value": re.sub(r"(?<![a-z])l\b", "L", cron)}


def _minutes(ms: int) -> int:
    return math.ceil(ms / _MINUTE_MS)


@cache
def _as_listed(zone: str) -> str:
    """The producer takes a zone's name in any case, and Sentry does not."""
    return next(
        (each for each in zoneinfo.available_timezones() if each.lower() == zone.lower()), zone
    )
