"""Whether logged requests kept the pace."""

import json
import sqlite3
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from .entries import OWN_PACE, DecisionLine
from .recorded import RecordedFiles

#: Times are cut to the millisecond, and the wall clock is not the one that the pace is kept by.
_CLOCK_SLACK = 0.002
#: Two runs may be on two machines, whose clocks differ a little. They get this share of the
#: pace, up to this many seconds.
_SKEW_SHARE = 0.1
_MAX_SKEW = 0.05


class Terms(NamedTuple):
    """The pace that one request had to keep, in seconds."""

    #: None in a log of version 1 or 2.
    run: str | None
    #: By robots.txt: its own site's, or a longer one in its pace group.
    asked: float
    #: What the crawl went by. It includes the user's own minimum.
    in_force: float

    @property
    def pace(self) -> float:
        return max(self.asked, self.in_force)


def terms_of(decision: DecisionLine, files: RecordedFiles) -> Terms:
    # The recorded file is read again, so that a crawl which ignored it does not pass.
    asked = files.delay_for(decision) or 0.0
    in_force = decision.pace or 0.0
    if decision.pace_asked_by != OWN_PACE:
        asked = max(asked, in_force)
    return Terms(decision.run, asked, in_force)


def broken_pace(first: Terms, second: Terms, gap: float) -> float | None:
    """The pace that two requests broke by being *gap* seconds apart, if they broke one.

    Where the two went by different paces the shorter counts: the rules have changed, and each
    worker learns of that only when its own copy expires.
    """
    if first.run is None or second.run is None:
        return None  # either may have come from the HTTP cache
    slack = _CLOCK_SLACK
    if first.run == second.run:
        pace = min(first.pace, second.pace)
    else:
        # One run's own minimum does not bind another run.
        pace = min(first.asked, second.asked)
        slack += min(pace * _SKEW_SHARE, _MAX_SKEW)
    if gap < pace - slack:
        return pace
    return None


class SentRequest(NamedTuple):
    pace_group: str
    time: int
    log: str
    line: int
    url: str
    terms: Terms


class TooFast(NamedTuple):
    first: SentRequest
    second: SentRequest
    gap: float
    pace: float


class SentRequests:
    """The requests of all logs. They are sorted on disk, since logs overlap in time."""

    def __init__(self) -> None:
        self._db = sqlite3.connect("")  # a temporary file
        self._db.execute("CREATE TABLE sent (pace_group, time, request)")

    def add(self, request: SentRequest) -> None:
        row = (ascii(request.pace_group), request.time, json.dumps(request))
        self._db.execute("INSERT INTO sent VALUES (?, ?, ?)", row)

    def too_fast(self) -> Iterator[TooFast]:
        for first, second in pairwise(self._in_order()):
            if first.pace_group != second.pace_group:
                continue
            gap = (second.time - first.time) / 1000
            pace = broken_pace(first.terms, second.terms, gap)
            if pace is not None:
                yield TooFast(first, second, gap, pace)

    def close(self) -> None:
        self._db.close()

    def _in_order(self) -> Iterator[SentRequest]:
        query = "SELECT request FROM sent ORDER BY pace_group, time, rowid"
        for (text,) in self._db.execute(query):
            pace_group, time, log, line, url, terms = json.loads(text)
            yield SentRequest(pace_group, time, log, line, url, Terms(*terms))
