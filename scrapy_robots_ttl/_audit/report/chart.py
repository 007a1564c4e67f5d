"""The measures of a chart: a site's requests over time, against the most that the pace allowed."""

import math
from collections import Counter
from itertools import groupby

from . import words
from .site import Site

#: The edges of the plot, inside the 800 by 160 of the SVG in page.html.
_LEFT, _RIGHT, _TOP, _BASELINE = 52, 792, 18, 138
_MIN_BARS, _MAX_BARS = 12, 120
_MAX_LABELS = 6
_SECOND, _MINUTE, _HOUR, _DAY = 1000, 60_000, 3_600_000, 86_400_000
#: The milliseconds that one bar can stand for, and those in words.
_SPANS = {
    **{count: words.seconds(count / 1000) for count in (100, 500)},
    **{_SECOND * count: words.counted(count, "second") for count in (1, 5, 10, 30)},
    **{_MINUTE * count: words.counted(count, "minute") for count in (1, 5, 10, 30)},
    **{_HOUR * count: words.counted(count, "hour") for count in (1, 3, 6, 12)},
    **{_DAY * 2**power: words.counted(2**power, "day") for power in range(11)},
}
#: How a time is written under bars of at least this span.
_TIME_FORMS = {_DAY: "%Y-%m-%d", 10 * _MINUTE: "%b %d %H:%M", 30 * _SECOND: "%H:%M", 0: "%H:%M:%S"}


class Chart:
    """A bar's index is its start divided by its span."""

    def __init__(self, site: Site) -> None:
        start, end = site.requests.period
        # A bar narrower than the pace could hold one request at most, which shows no rate.
        narrowest = min(max(pace.seconds or 0 for pace in site.paces) * 1000, _DAY)
        span = next(n for n in _SPANS if n >= narrowest and end // n - start // n < _MAX_BARS)
        self.title = f"Requests sent in each {_SPANS[span].removeprefix('1 ')}"
        self._span, self._indexes = span, range(start // span, end // span + 1)
        self._slots = max(len(self._indexes), _MIN_BARS)
        self._bars: Counter[int] = Counter()
        # For each bar, the shortest pace that any of its requests went by.
        paces: dict[int, float] = {}
        for pace, requests in site.paces.items():
            counts = Counter(time // span for _, times in requests.batches for time in times)
            self._bars += counts
            for index in counts:
                paces[index] = min(paces.get(index, math.inf), pace.seconds or 0.0)
        #: For each bar, the most requests that the pace allows, or 0 if there is no pace.
        self._limits: dict[int, int] = {}
        seconds = 0.0
        for index in self._indexes:
            seconds = paces.get(index, seconds)  # where no request was sent, the last pace goes on
            self._limits[index] = (
                math.ceil(round(span / 1000 / seconds, 6)) if seconds >= 0.001 else 0
            )
        highest = max(*self._bars.values(), *self._limits.values())
        self._top = highest + highest % 2  # so that its half is a whole number too
        self._too_soon = {time // span for time in site.too_fast + site.in_pause}
        self._changes = sorted({self._x(change.time / span) for change in site.changes})

    def paths(self) -> dict[str, str]:
        """By CSS class. One path for all of a kind keeps a page of a thousand charts light."""
        paths = dict.fromkeys(("bar", "fast", "limit", "change"), "")
        for index, requests in sorted(self._bars.items()):
            left, right = self._x(index + 0.08), self._x(index + 0.92)
            top = min(self._y(requests), _BASELINE - 1.5)  # even one request shows
            kind = "fast" if index in self._too_soon else "bar"
            paths[kind] += f"M{left} {_BASELINE}V{top}h{right - left:.1f}V{_BASELINE}z"
        for limit, stretch in groupby(self._indexes, self._limits.__getitem__):
            if limit:
                indexes = list(stretch)
                paths["limit"] += (
                    f"M{self._x(indexes[0])} {self._y(limit)}H{self._x(indexes[-1] + 1)}"
                )
        for x in self._changes:
            if _LEFT <= x <= _RIGHT:
                paths["change"] += f"M{x} {_TOP - 10}V{_BASELINE}"
        return {kind: path for kind, path in paths.items() if path}

    def count_labels(self) -> dict[float, str]:
        return {self._y(count): f"{count:,}" for count in (0, self._top // 2, self._top)}

    def time_labels(self) -> dict[float, str]:
        form = next(form for span, form in _TIME_FORMS.items() if self._span >= span)
        steps = (2, 4, 6, 12, 24) if self._span >= 500 else (10, 20)  # on whole seconds
        step = next(step for step in steps if self._slots <= step * _MAX_LABELS)
        indexes = range(self._indexes[0], self._indexes[0] + self._slots)
        labels = {self._x(i): words.moment(i * self._span, form) for i in indexes if i % step == 0}
        return {x: label for x, label in labels.items() if x < _RIGHT - 32}  # room for its text

    def _x(self, index: float) -> float:
        return round(_LEFT + (index - self._indexes[0]) / self._slots * (_RIGHT - _LEFT), 1)

    def _y(self, requests: float) -> float:
        return round(_BASELINE - requests / self._top * (_BASELINE - _TOP), 1)
