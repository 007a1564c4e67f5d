"""Whether logged requests kept the pace and the pauses. ``verify`` and ``report`` both ask here."""

import heapq
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import Any, NamedTuple

from .entries import OWN_PACE, DecisionLine
from .log import BAN
from .recorded import RecordedFiles

#: Times are cut to the millisecond, and the wall clock is not the one that the pace is kept by.
CLOCK_SLACK = 0.002
#: Two runs may be on two machines, whose clocks differ a little. They get this share of the
#: pace, up to this many seconds.
_SKEW_SHARE = 0.1
_MAX_SKEW = 0.05
#: Another run hears of a pause through the store, which takes up to this many seconds.
_NOTICE_SECONDS = 0.5
#: The values of ``asked_by`` where the crawl chose the length of a pause, and not the site.
_OWN_CHOICES = ("HTTP 429", BAN)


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


class LoggedPause(NamedTuple):
    time: int
    run: str
    seconds: float
    asked_by: str
    log: str
    line: int

    def is_over_at(self, time: int) -> bool:
        return (time - self.time) / 1000 >= self.seconds - CLOCK_SLACK - _skew(self.seconds)

    def binds(self, request: Sent) -> bool:
        if request.run == self.run:
            return True
        could_have_heard = (request.time - self.time) / 1000 > _NOTICE_SECONDS
        return could_have_heard and self.asked_by not in _OWN_CHOICES


class Timing(NamedTuple):
    """How a request stands to the one before it, and to the pauses."""

    request: Sent
    #: The first request is its own *previous*, and has no gap.
    previous: Sent
    gap: float | None
    broken_pace: float | None
    broken_pause: LoggedPause | None


def timings(requests: Iterable[Sent], pauses: Iterable[LoggedPause]) -> Iterator[Timing]:
    """Both are given in order of time."""
    under_way: list[LoggedPause] = []
    previous: Sent | None = None
    # In one millisecond the request comes first: it may be the one whose reply asked for the pause.
    events: Iterable[Sent | LoggedPause] = heapq.merge(requests, pauses, key=attrgetter("time"))
    for event in events:
        under_way = [pause for pause in under_way if not pause.is_over_at(event.time)]
        if isinstance(event, LoggedPause):
            under_way.append(event)
            continue
        broken_pause = next((pause for pause in under_way if pause.binds(event)), None)
        if previous is None:
            yield Timing(event, event, None, None, broken_pause)
        else:
            gap = (event.time - previous.time) / 1000
            yield Timing(event, previous, gap, _broken_pace(previous, event, gap), broken_pause)
        previous = event


def _broken_pace(first: Sent, second: Sent, gap: float) -> float | None:
    """The pace that two requests in a row broke, if any.

    If the rules changed between them, the shorter pace counts: each worker learns of a change only
    when its own copy expires.
    """
    if first.run is None or second.run is None:
        return None  # either may have come from the HTTP cache
    slack = CLOCK_SLACK
    if first.run == second.run:
        pace = min(max(first.asked, first.in_force), max(second.asked, second.in_force))
    else:
        # One run's own minimum does not bind another run.
        pace = min(first.asked, second.asked)
        slack += _skew(pace)
    return pace if gap < pace - slack else None


def _skew(seconds: float) -> float:
    return min(seconds * _SKEW_SHARE, _MAX_SKEW)
