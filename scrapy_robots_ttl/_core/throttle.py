"""One host's throttle: when its next page request may start."""

import math


class HostThrottle:
    """The gap runs from the end of one request to the start of the next.

    Only the end is known to lie after the server saw the request. A gap counted
    from a start time shrinks with every stall and every queue on the way out.
    """

    __slots__ = ("_asked", "delay", "in_flight", "last_ended", "not_before", "slowdowns")

    def __init__(self, last_ended: float) -> None:
        self.last_ended = last_ended
        #: Set when another process has the host's turn.
        self.not_before = -math.inf
        self.delay = 0.0
        self.in_flight = 0
        #: How often the delay has grown. A request let through before then must wait again.
        self.slowdowns = 0
        self._asked: dict[str, float] = {}

    def ask(self, origin: str, asked: float | None, floor: float) -> bool:
        """Note what one origin asks for; the host keeps the longest. True if the delay changed.

        *asked* is None for a request that goes without rules: it keeps the pace last asked for.
        """
        if asked is not None and asked != self._asked.get(origin, 0.0):
            self._asked[origin] = asked
        elif self.delay >= floor:
            return False
        before, self.delay = self.delay, max([floor, *self._asked.values()])
        self.slowdowns += self.delay > before
        return self.delay != before

    def opens_at(self) -> float:
        if not self.delay:
            return -math.inf
        if self.in_flight:
            return math.inf
        return max(self.last_ended + self.delay, self.not_before)

    def enter(self) -> None:
        self.in_flight += 1

    def leave(self, now: float, *, sent: bool) -> None:
        self.in_flight -= 1
        if sent:
            self.last_ended = now
