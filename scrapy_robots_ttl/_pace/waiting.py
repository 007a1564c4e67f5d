"""Who waits, why and for how long, and the one line that says it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .._text import Word, duration, shown

_HOSTS_SHOWN = 3


class WaitReason(Word):
    __module__ = "scrapy_robots_ttl"

    PACE = "pace"
    BACKOFF = "backoff"
    OUTAGE = "outage"
    RULES = "rules"
    KEPT = "kept"


@dataclass(frozen=True)
class Waiting:
    """The requests of one host that wait for one reason."""

    __module__ = "scrapy_robots_ttl"

    #: The host's name, or that of its pace group.
    host: str
    requests: int
    reason: WaitReason
    #: Seconds until the next may go, or until the next try of robots.txt; None if nobody knows.
    due_in: float | None
    #: For a pace or a pause: what asked for it, such as "Retry-After from https://a.example".
    asked_by: str | None = field(default=None, compare=False)


class Queued(NamedTuple):
    """What a queue knows of one host. Only a shared queue knows more than this worker does."""

    requests: int
    reason: WaitReason | None = None
    due_in: float | None = None


_WORDS = {
    WaitReason.PACE: ("its pace", "next"),
    WaitReason.BACKOFF: ("back-off", "next"),
    WaitReason.OUTAGE: ("robots.txt cannot be read", "next try"),
    WaitReason.RULES: ("robots.txt is on its way", "due"),
    WaitReason.KEPT: ("kept", "next check"),
}


def summary(rows: Sequence[Waiting], gaps: dict[str, float]) -> str:
    """*rows* has the most requests first. *gaps* are those between each host's requests."""
    parts = [_words(row) for row in rows[:_HOSTS_SHOWN]]
    if others := sum(row.requests for row in rows[_HOSTS_SHOWN:]):
        parts.append(f"{others} for other hosts")
    line = f"Requests waiting: {sum(row.requests for row in rows)}. {', '.join(parts)}."
    return line + _forecast(rows, gaps)


def _words(row: Waiting) -> str:
    why, what_is_due = _WORDS[row.reason]
    if row.due_in is not None:
        why += f", {what_is_due} in {duration(math.ceil(row.due_in))}"
    if row.asked_by is not None:
        why += f", by {shown(row.asked_by)}"
    return f"{row.requests} for {shown(row.host)} ({why})"


def _forecast(rows: Sequence[Waiting], gaps: dict[str, float]) -> str:
    timed = [row for row in rows if row.reason in (WaitReason.PACE, WaitReason.BACKOFF)]
    if not timed:
        return ""
    seconds = max((row.due_in or 0) + (row.requests - 1) * gaps.get(row.host, 0) for row in timed)
    which = "All" if len(timed) == len(rows) else "Those that are paced or paused"
    return f" {which} will take at least {duration(math.ceil(seconds))}."
