"""One host's throttle: when its next page request may start."""

import math
from dataclasses import dataclass

from .._origin import host_of
from .backoff import Pause
from .quota import Quota
from .waiting import WaitReason

#: A host of a group, or an agent, with no request for this long no longer sets the others' pace.
_IN_USE_SECONDS = 60.0


@dataclass(frozen=True, slots=True)
class _Delay:
    """The gap that one origin needs from one of our agents."""

    origin: str
    agent: str
    #: By its robots.txt, and by the user's ROBOTS_TTL_MIN_DELAY.
    asked: float
    floor: float
    last_used: float

    @property
    def seconds(self) -> float:
        return max(self.asked, self.floor)

    def holds_for(self, origin: str, agent: str, now: float) -> bool:
        is_in_use = now - self.last_used < max(_IN_USE_SECONDS, 2 * self.seconds)
        return is_in_use or (host_of(self.origin), self.agent) == (host_of(origin), agent)


@dataclass(frozen=True, slots=True)
class _StatedQuota:
    quota: Quota
    heard_at: float


@dataclass(slots=True, eq=False)
class Throttle:
    """The gap runs from the end of one request to the start of the next.

    Only the end is known to lie after the server saw the request. A gap counted
    from a start time shrinks with every stall and every queue on the way out.
    """

    last_ended: float
    #: Set when another process has the host's turn.
    not_before: float = -math.inf
    #: The longest gap that any of the host's origins needs.
    delay: float = 0.0
    #: The origin whose robots.txt asks for that gap, or the name of the setting.
    delay_asked_by: str | None = None
    pause: Pause | None = None
    #: Noted while a pause is remembered: when it last answered without turning us away, and the
    #: longest that it has needed to be left alone before it did.
    answered_at: float = -math.inf
    recovery: float = 0.0
    #: Its requests that are in the downloader and not waiting for rules.
    load: int = 0
    #: Those of them that have been given their turn.
    in_flight: int = 0
    #: How often the host has slowed down. A turn that was given before the last time is void.
    slowdowns: int = 0
    #: Whether requests go one at a time, for a delay or after a pause, and else how many may.
    goes_singly: bool = False
    most_in_flight: float = math.inf
    _delays: tuple[_Delay, ...] = ()
    _stated: _StatedQuota | None = None

    # What sites and users ask for

    def ask(self, origin: str, agent: str, asked: float | None, floor: float, now: float) -> bool:
        """Note the gap that one origin needs from one agent. True if the host's delay changed.

        *asked* is None for a request that goes without rules: it keeps the pace last asked for.
        """
        if not (asked or floor or self._delays):
            return False
        own = [one for one in self._delays if (one.origin, one.agent) == (origin, agent)]
        if asked is None:
            asked = own[0].asked if own else 0.0
        others = [d for d in self._delays if d not in own and d.holds_for(origin, agent, now)]
        return self._set_delays([_Delay(origin, agent, asked, floor, now), *others])

    def _set_delays(self, delays: list[_Delay]) -> bool:
        before = self.delay
        strictest = max(delays, key=lambda one: one.seconds)
        self._delays = tuple(one for one in delays if one.seconds)
        self.delay = strictest.seconds
        if not self.delay:
            self.delay_asked_by = None
        elif strictest.asked >= strictest.floor:
            self.delay_asked_by = strictest.origin
        else:
            self.delay_asked_by = "ROBOTS_TTL_MIN_DELAY"
        if self.delay > before:
            self.slowdowns += 1
        self._set_limits()
        return self.delay != before

    def set_pause(self, pause: Pause | None) -> None:
        if pause is not None and (self.pause is None or pause.until > self.pause.until):
            self.slowdowns += 1
        self.pause = pause
        self._set_limits()

    def note_quota(self, quota: Quota | None, sent_at: float, now: float) -> None:
        """Note what a reply says remains. Its request still counts as in flight."""
        stated = self._stated
        if quota is None:
            if stated is not None and now > stated.heard_at + stated.quota.reset_in:
                self._stated = None  # the server has stopped stating one
                self._set_limits()
            return
        # Replies overtake each other, so a higher count is news only from a later request.
        if stated is None or quota.remaining < stated.quota.remaining or sent_at > stated.heard_at:
            self._stated = _StatedQuota(quota, now)
            self._set_limits()
        if self.in_flight - 1 > self.most_in_flight:
            self.slowdowns += 1

    def _set_limits(self) -> None:
        self.goes_singly = self.delay > 0 or (self.pause is not None and self.pause.is_limiting)
        if self.goes_singly:
            self.most_in_flight = 1
        elif self._stated is not None:
            # A used-up quota brings a pause, after which one request must learn the new quota.
            self.most_in_flight = max(self._stated.quota.remaining, 1)
        else:
            self.most_in_flight = math.inf

    # What follows from it

    @property
    def quota(self) -> Quota | None:
        return self._stated.quota if self._stated else None

    @property
    def is_slowed_by_replies(self) -> bool:
        """Whether a pause or a quota is remembered, which any further reply may ease."""
        return self.pause is not None or self._stated is not None

    @property
    def is_limited(self) -> bool:
        """Whether a further request may have to wait for those in the downloader."""
        return self.goes_singly or self.load >= self.most_in_flight

    @property
    def gap(self) -> float:
        if self.pause is None:
            return self.delay
        return max(self.delay, self.pause.gap)

    def why_limited(self, now: float) -> WaitReason | None:
        if not self.is_limited:
            return None
        return WaitReason.PACE if self.delay and not self.paused_for(now) else WaitReason.BACKOFF

    def asker_of(self, reason: WaitReason) -> str | None:
        """What asked for that kind of wait, if this worker knows."""
        if reason is WaitReason.PACE:
            asker = self.delay_asked_by
            return f"{asker}/robots.txt" if asker and "://" in asker else asker
        if reason is WaitReason.BACKOFF and self.pause is not None:
            return self.pause.asked_by
        if reason is WaitReason.BACKOFF and self.quota is not None:
            return self.quota.field
        return None

    def paused_for(self, now: float) -> float:
        if self.pause is None:
            return 0.0
        return max(self.pause.until - now, 0.0)

    def refuses(self, now: float) -> bool:
        """Whether a pause is under way that is longer than the user will wait."""
        return self.pause is not None and self.pause.is_too_long and now < self.pause.until

    def opens_at(self) -> float:
        """When the next request may start. Infinite while it depends on one that is in flight."""
        if self.in_flight >= self.most_in_flight:
            return math.inf
        if not self.goes_singly:
            return -math.inf
        pause_ends = self.pause.until if self.pause else -math.inf
        return max(self.last_ended + self.gap, self.not_before, pause_ends)
