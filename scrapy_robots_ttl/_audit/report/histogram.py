"""One site's requests over time, in a bounded number of bars."""

from dataclasses import dataclass

_SECOND, _MINUTE, _HOUR, _DAY = 1000, 60_000, 3_600_000, 86_400_000
#: In milliseconds. Each divides the next, so that bars can be merged.
_WIDTHS = (
    *(100, 500),
    *(_SECOND * count for count in (1, 5, 10, 30)),
    *(_MINUTE * count for count in (1, 5, 10, 30)),
    *(_HOUR * count for count in (1, 3, 6, 12)),
    *(_DAY * 2**power for power in range(11)),
)
_MAX_BARS = 120


@dataclass(slots=True)
class Bar:
    requests: int
    #: The shortest pace that any of them went by. 0 for none, and where it is unknown.
    pace: float
    too_fast: int


class Histogram:
    """Add requests in order of time. The bars widen as the span grows."""

    def __init__(self) -> None:
        #: In milliseconds.
        self.width = _WIDTHS[0]
        #: By their start divided by the width, earliest first.
        self.bars: dict[int, Bar] = {}

    def add(self, time: int, pace: float, *, is_too_fast: bool) -> None:
        bar = self.bars.get(time // self.width)
        if bar is None:
            bar = self._new_bar(time, pace)
        bar.requests += 1
        bar.too_fast += is_too_fast
        if pace < bar.pace:
            bar.pace = pace

    def _new_bar(self, time: int, pace: float) -> Bar:
        while self.bars and time // self.width - next(iter(self.bars)) >= _MAX_BARS:
            self.widen()
        return self.bars.setdefault(time // self.width, Bar(0, pace, 0))

    def widen(self) -> None:
        narrow_bars, narrow_width = self.bars, self.width
        self.bars, self.width = {}, _WIDTHS[_WIDTHS.index(narrow_width) + 1]
        for index, narrow in narrow_bars.items():
            bar = self.bars.setdefault(index * narrow_width // self.width, Bar(0, narrow.pace, 0))
            bar.requests += narrow.requests
            bar.too_fast += narrow.too_fast
            bar.pace = min(bar.pace, narrow.pace)
