"""A host, the requests on their way to it, and when it is due. Both queues go by this.

A *host* is a name that one pace is kept under: a host name, a registrable domain or a group. It
has one or more origins. A queue hands out a request when all of these hold:

- the host is not held (``why_held``), and its rest is over (``rest``);
- the request's origin is not waiting for rules (``why_origin_held``);
- the host is known, or the rules of another host can be loaded now.
"""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING

from .._origin import is_http
from .throttle import Throttle
from .waiting import WaitReason

if TYPE_CHECKING:
    from .._runtime import Event

#: How many origins of one host may wait for their robots.txt at once, outages apart.
MAX_ORIGINS_LOADING = 4


@dataclass(slots=True, eq=False)
class Visit:
    """What the pacer knows of one request, for as long as it is in the downloader."""

    host: Host
    origin: str
    _: KW_ONLY
    #: Whether it counts in the host's ``newcomers``.
    is_newcomer: bool = False
    awaits_rules: bool = False
    #: Whether it waits for something of its own, so that the host's other requests go ahead.
    is_aside: bool = False
    #: Whether it holds the host's lease in a shared store.
    has_lease: bool = False
    #: The host's count of slowdowns when the request got its turn; None while it has none.
    slowdowns: int | None = None

    @property
    def has_turn(self) -> bool:
        return self.slowdowns is not None

    @property
    def has_valid_turn(self) -> bool:
        """Whether the request has its turn, and the host has not slowed down since."""
        return self.slowdowns == self.host.slowdowns


@dataclass(slots=True, eq=False, kw_only=True)
class Host(Throttle):
    name: str
    #: Whether the queue may hand out several of its requests at once. Until its rules are in
    #: memory it may turn out to have a pace, so one request goes first.
    is_known: bool = False
    has_timer: bool = False
    #: With the HTTP cache, another run's pause holds the queue only once a request needs the site.
    may_be_replayed: bool = False
    #: How many more times it goes before other hosts.
    burst: int = 0
    #: How many requests have stepped aside.
    aside: int = 0
    #: The engine pops many requests before the first can ask for its rules. Those for another
    #: origin than the one before are counted here until they do, since each may need a fetch.
    newcomers: int = 0
    last_origin: str = ""
    #: How many requests are waiting for rules, by origin.
    awaiting: dict[str, int] = field(default_factory=dict)
    #: The origins in *awaiting* whose robots.txt has failed.
    in_outage: frozenset[str] = frozenset()
    #: Requests waiting for their turn, oldest first, each with its wake-up event.
    line: dict[Visit, Event] = field(default_factory=dict)

    @property
    def is_loading_enough(self) -> bool:
        return len(self.awaiting) - len(self.in_outage) + self.newcomers >= MAX_ORIGINS_LOADING

    def why_held(self, now: float) -> WaitReason | None:
        """Why the host must wait for requests that it has in the downloader, if it must."""
        if self.is_loading_enough:
            return WaitReason.RULES
        if not (self.load or self.in_flight):
            return None
        if not self.is_known:
            return WaitReason.RULES
        return self.why_limited(now)

    def why_origin_held(self, origin: str) -> WaitReason | None:
        """One request waits in the middleware for an origin's rules, and the others stay queued."""
        if origin in self.in_outage:
            return WaitReason.OUTAGE
        if origin in self.awaiting:
            return WaitReason.RULES
        if self.awaiting and not is_http(origin):  # a lane of Scrapy's own can hold any origin
            return WaitReason.RULES
        return None

    def rest(self, now: float) -> float:
        """Seconds until a host that is not held may be asked again."""
        # In a pause that is too long, requests leave the queue to be refused.
        if not self.is_limited or self.refuses(now) or self.may_be_replayed:
            return 0.0
        return max(self.opens_at() - now, 0.0)
