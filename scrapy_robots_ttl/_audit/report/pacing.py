"""How fast one site was asked: the gaps between its requests, against each pace."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple

from ..pace import Terms, broken_pace
from .histogram import Histogram


class Pace(NamedTuple):
    #: 0 for none, and None where the log does not say.
    seconds: float | None
    asked_by: str | None


@dataclass(slots=True)
class PaceKept:
    """The requests that went by one pace."""

    first: int
    last: int
    sent: int = 0
    least_gap: float | None = None


class _Requests(NamedTuple):
    times: Sequence[int]
    terms: Terms
    pace: Pace
    kept: PaceKept


class Pacing:
    """Add all the requests, and then measure the gaps."""

    def __init__(self) -> None:
        self.paces: dict[Pace, PaceKept] = {}
        self.least_gap: float | None = None
        self.too_fast = 0
        self.histogram = Histogram()
        self._batches: list[_Requests] = []

    def add(self, times: Sequence[int], terms: Terms, pace: Pace) -> None:
        kept = self.paces.setdefault(pace, PaceKept(times[0], times[-1]))
        kept.sent += len(times)
        kept.last = max(kept.last, times[-1])
        self._batches.append(_Requests(times, terms, pace, kept))

    def latest_pace(self) -> Pace | None:
        known = [pace for pace in self.paces if pace.seconds is not None]
        return max(known, key=lambda pace: self.paces[pace].last, default=None)

    def measure_gaps(self) -> None:
        numbered = (zip(one.times, repeat(number)) for number, one in enumerate(self._batches))
        last_time, last = 0, None
        for time, number in heapq.merge(*numbered):
            this = self._batches[number]
            is_too_fast = last is not None and self._note_gap(last, this, (time - last_time) / 1000)
            self.histogram.add(time, this.pace.seconds or 0.0, is_too_fast=is_too_fast)
            last_time, last = time, this

    def _note_gap(self, first: _Requests, second: _Requests, gap: float) -> bool:
        """Whether the gap was too short."""
        if self.least_gap is None or gap < self.least_gap:
            self.least_gap = gap
        kept = second.kept
        if first.kept is kept and (kept.least_gap is None or gap < kept.least_gap):
            kept.least_gap = gap
        if gap >= (second.pace.seconds or 0.0):
            return False
        if broken_pace(first.terms, second.terms, gap) is None:
            return False
        self.too_fast += 1
        return True
