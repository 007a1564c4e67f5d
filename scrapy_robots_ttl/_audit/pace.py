"""Whether logged requests kept the pace. ``verify`` and ``report`` both ask here."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

from .entries import OWN_PACE, DecisionLine
from .recorded import RecordedFiles

#: Times are cut to the millisecond, and the wall clock is not the one that the pace is kept by.
CLOCK_SLACK = 0.002
#: Two runs may be on two machines, whose clocks differ a little. They get this share of the
#: pace, up to this many seconds.
_SKEW_SHARE = 0.1
_MAX_SKEW = 0.05


class Sent(NamedTuple):
    """A request, and the pace in seconds that it had to keep."""

    time: int
    #: None in a log of version 1 or 2.
    run: str | None
    #: By robots.txt: its own site's, or a longer one in its pace group.
    asked: float
    #: What the crawl went by. It includes the user's own minimum.
    in_force: float
    #: Whatever the caller knows it by.
    about: Any

    @classmethod
    def of(cls, decision: DecisionLine, files: RecordedFiles, about: Any) -> "Sent":
        # The recorded file is read again, so that a crawl which ignored it does not pass.
        asked = files.delay_for(decision) or 0.0
        in_force = decision.pace or 0.0
        if decision.pace_asked_by != OWN_PACE:
            asked = max(asked, in_force)
        return cls(decision.time, decision.run, asked, in_force, about)


def gaps(requests: Iterable[Sent]) -> Iterator[tuple[Sent, Sent, float, float | None]]:
    """Each two requests in a row, the seconds between them, and the pace if they broke it."""
    for first, second in pairwise(requests):
        gap = (second.time - first.time) / 1000
        is_plainly_enough = gap >= second.asked and gap >= second.in_force
        yield first, second, gap, None if is_plainly_enough else _broken_pace(first, second, gap)


def _broken_pace(first: Sent, second: Sent, gap: float) -> float | None:
    """Where the two went by different paces the shorter counts.

    The rules have changed then, and each worker learns of that only when its own copy expires.
    """
    if first.run is None or second.run is None:
        return None  # either may have come from the HTTP cache
    slack = CLOCK_SLACK
    if first.run == second.run:
        pace = min(max(first.asked, first.in_force), max(second.asked, second.in_force))
    else:
        # One run's own minimum does not bind another run.
        pace = min(first.asked, second.asked)
        slack += min(pace * _SKEW_SHARE, _MAX_SKEW)
    return pace if gap < pace - slack else None
