"""Inline SVG: a site's requests over time, against the most that the pace allowed."""

import math
from collections.abc import Iterator

from . import words
from .histogram import Histogram
from .site import Site

_WIDTH, _HEIGHT = 800, 160
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 8, 18, 22
_PLOT_WIDTH, _PLOT_HEIGHT = _WIDTH - _LEFT - _RIGHT, _HEIGHT - _TOP - _BOTTOM
_BASELINE = _TOP + _PLOT_HEIGHT
_MIN_BARS = 12
_MAX_LABELS = 6
_DAY = 86_400_000
_UNITS = (("day", _DAY), ("hour", 3_600_000), ("minute", 60_000), ("second", 1000))


class Chart:
    def __init__(self, site: Site) -> None:
        self._changes = [change.time for change in site.changes]
        histogram = site.pacing.histogram
        _widen_to_the_pace(histogram)
        self._bars, self._width = histogram.bars, histogram.width
        self._first = min(self._bars)
        self._count = max(max(self._bars) - self._first + 1, _MIN_BARS)
        self._limits = dict(self._limit_of_each_bar())
        highest = max([*(bar.requests for bar in self._bars.values()), *self._limits.values()])
        self._top = highest + highest % 2  # so that its half is a whole number too

    def html(self) -> str:
        shapes = [*self._axes(), *self._bar_paths(), self._limit_path(), *self._change_marks()]
        title = f"Requests sent in each {_span(self._width)}"
        return (
            f'<figure><svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="{title}">'
            f"{''.join(shapes)}</svg><figcaption>{self._legend(title)}</figcaption></figure>"
        )

    def _legend(self, title: str) -> str:
        keys = {"bar": title}
        if any(bar.too_fast for bar in self._bars.values()):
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
            if index in self._bars:
                pace = self._bars[index].pace
            if pace >= 0.001:
                yield index, math.ceil(round(self._width / 1000 / pace, 6))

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
                label = self._label(index * self._width)
                yield f'<text x="{x}" y="{_HEIGHT - 4}" text-anchor="middle">{label}</text>'

    def _label(self, time: int) -> str:
        if self._width >= _DAY:
            return words.moment(time, "%Y-%m-%d")
        if self._width * self._count > _DAY / 2:
            return words.moment(time, "%b %d %H:%M")
        if self._width >= 30_000:
            return words.moment(time, "%H:%M")
        if self._width >= 500:
            return words.moment(time, "%H:%M:%S")
        return words.moment(time, "%H:%M:%S.%f")[:-5]

    def _bar_paths(self) -> Iterator[str]:
        # One path for all bars of a colour keeps a page of a thousand charts light.
        slot = _PLOT_WIDTH / self._count
        paths = {"bar": "", "fast": ""}
        for index, bar in self._bars.items():
            top = min(self._y(bar.requests), _BASELINE - 1.5)  # even one request shows
            kind = "fast" if bar.too_fast else "bar"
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
        places = sorted({self._x(time / self._width) for time in self._changes})
        return [
            f'<path class="change" d="M{x} {_TOP - 10}V{_BASELINE}"/>'
            for x in places
            if _LEFT <= x <= _WIDTH - _RIGHT
        ]


def _widen_to_the_pace(histogram: Histogram) -> None:
    """A bar narrower than the pace could hold one request at most, which shows no rate."""
    longest = max(bar.pace for bar in histogram.bars.values())
    while histogram.width < min(longest * 1000, _DAY):
        histogram.widen()


def _span(milliseconds: int) -> str:
    for unit, length in _UNITS:
        if milliseconds == length:
            return unit
        if milliseconds > length:
            return words.counted(milliseconds // length, unit)
    return words.seconds(milliseconds / 1000)
