"""Inline SVG: a site's requests over time, against the most that the pace allowed."""

import math
from collections import Counter
from collections.abc import Iterator

from . import words
from .site import Site

_WIDTH, _HEIGHT = 800, 160
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 8, 18, 22
_PLOT_WIDTH, _PLOT_HEIGHT = _WIDTH - _LEFT - _RIGHT, _HEIGHT - _TOP - _BOTTOM
_BASELINE = _TOP + _PLOT_HEIGHT
_MIN_BARS, _MAX_BARS = 12, 120
_MAX_LABELS = 6
_SECOND, _MINUTE, _HOUR, _DAY = 1000, 60_000, 3_600_000, 86_400_000
_UNITS = {"day": _DAY, "hour": _HOUR, "minute": _MINUTE, "second": _SECOND}
#: The milliseconds that one bar can stand for.
_SPANS = (
    *(100, 500),
    *(unit * count for unit in (_SECOND, _MINUTE) for count in (1, 5, 10, 30)),
    *(_HOUR * count for count in (1, 3, 6, 12)),
    *(_DAY * 2**power for power in range(11)),
)


class Chart:
    """A bar's index is its start divided by its span."""

    def __init__(self, site: Site) -> None:
        self._site = site
        start = min(paced.first for paced in site.paces.values())
        end = max(paced.last for paced in site.paces.values())
        spans = [span for span in _SPANS if end // span - start // span < _MAX_BARS]
        self._count_bars(spans[0])
        # A bar narrower than the pace could hold one request at most, which shows no rate.
        narrowest = min(max(self._paces.values()) * 1000, _DAY)
        if self._span < narrowest:
            self._count_bars(next(span for span in spans if span >= narrowest))
        self._first = min(self._bars)
        self._count = max(max(self._bars) - self._first + 1, _MIN_BARS)
        self._limits = dict(self._limit_of_each_bar())
        highest = max([*self._bars.values(), *self._limits.values()])
        self._top = highest + highest % 2  # so that its half is a whole number too

    def _count_bars(self, span: int) -> None:
        self._span = span
        self._bars: Counter[int] = Counter()
        #: The shortest pace that any request of the bar went by.
        self._paces: dict[int, float] = {}
        for pace, paced in self._site.paces.items():
            counts = Counter(time // span for time in paced.times)
            self._bars += counts
            for index in counts:
                self._paces[index] = min(self._paces.get(index, math.inf), pace.seconds or 0.0)
        self._too_fast = {time // span for time in self._site.too_fast + self._site.in_pause}

    def html(self) -> str:
        shapes = [*self._axes(), *self._bar_paths(), self._limit_path(), *self._change_marks()]
        title = f"Requests sent in each {_in_words(self._span)}"
        return (
            f'<figure><svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{title}">'
            f"{''.join(shapes)}</svg><figcaption>{self._legend(title)}</figcaption></figure>"
        )

    def _legend(self, title: str) -> str:
        keys = {"bar": title}
        if self._too_fast:
            keys["fast"] = "Some came too soon"
        if self._limits:
            keys["limit"] = "The most that the pace allows"
        if self._change_marks():
            keys["change"] = "The rules changed"
        return "".join(f'<span><i class="{kind}"></i>{text}</span>' for kind, text in keys.items())

    def _limit_of_each_bar(self) -> Iterator[tuple[int, int]]:
        """Where no request was sent, the pace of the last one goes on."""
        pace = 0.0
        for index in range(self._first, max(self._bars) + 1):
            pace = self._paces.get(index, pace)
            if pace >= 0.001:
                yield index, math.ceil(round(self._span / 1000 / pace, 6))

    def _x(self, index: float) -> float:
        return round(_LEFT + (index - self._first) / self._count * _PLOT_WIDTH, 1)

    def _y(self, requests: float) -> float:
        return round(_BASELINE - requests / self._top * _PLOT_HEIGHT, 1)

    def _axes(self) -> Iterator[str]:
        for requests in (0, self._top // 2, self._top):
            y = self._y(requests)
            yield f'<path class="grid" d="M{_LEFT} {y}h{_PLOT_WIDTH}"/>'
            yield f'<text x="{_LEFT - 6}" y="{y + 4}" text-anchor="end">{requests:,}</text>'
        step = next(s for s in (2, 4, 6, 12, 24) if self._count <= s * _MAX_LABELS)
        for index in range(self._first, self._first + self._count):
            x = self._x(index)
            if index % step == 0 and x < _WIDTH - 40:
                yield f'<path class="grid" d="M{x} {_BASELINE}v5"/>'
                label = self._label(index * self._span)
                yield f'<text x="{x}" y="{_HEIGHT - 4}" text-anchor="middle">{label}</text>'

    def _label(self, time: int) -> str:
        if self._span >= _DAY:
            return words.moment(time, "%Y-%m-%d")
        if self._span * self._count > _DAY / 2:
            return words.moment(time, "%b %d %H:%M")
        if self._span >= 30_000:
            return words.moment(time, "%H:%M")
        if self._span >= 500:
            return words.moment(time, "%H:%M:%S")
        return words.moment(time, "%H:%M:%S.%f")[:-5]

    def _bar_paths(self) -> Iterator[str]:
        # One path for all bars of a colour keeps a page of a thousand charts light.
        slot = _PLOT_WIDTH / self._count
        paths = {"bar": "", "fast": ""}
        for index, requests in sorted(self._bars.items()):
            top = min(self._y(requests), _BASELINE - 1.5)  # even one request shows
            kind = "fast" if index in self._too_fast else "bar"
            paths[kind] += (
                f"M{self._x(index + 0.08)} {_BASELINE}V{top}h{slot * 0.84:.1f}V{_BASELINE}z"
            )
        for kind, path in paths.items():
            if path:
                yield f'<path class="{kind}" d="{path}"/>'

    def _limit_path(self) -> str:
        path = ""
        for index, limit in self._limits.items():
            if index - 1 not in self._limits:
                path += f"M{self._x(index)} {self._y(limit)}"
            elif limit != self._limits[index - 1]:
                path += f"V{self._y(limit)}"
            if self._limits.get(index + 1) != limit:
                path += f"H{self._x(index + 1)}"
        return path and f'<path class="limit" d="{path}"/>'

    def _change_marks(self) -> list[str]:
        places = sorted({self._x(change.time / self._span) for change in self._site.changes})
        return [
            f'<path class="change" d="M{x} {_TOP - 10}V{_BASELINE}"/>'
            for x in places
            if _LEFT <= x <= _WIDTH - _RIGHT
        ]


def _in_words(milliseconds: int) -> str:
    for unit, length in _UNITS.items():
        if milliseconds == length:
            return unit
        if milliseconds > length:
            return words.counted(milliseconds // length, unit)
    return words.seconds(milliseconds / 1000)
