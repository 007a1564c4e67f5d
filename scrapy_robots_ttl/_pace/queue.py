"""The priority queue that keeps requests in the scheduler until their host is due."""

import secrets
from collections import Counter, OrderedDict
from collections.abc import Collection
from weakref import WeakSet

from scrapy import Request

from .host import Host
from .host_lanes import HostLanes
from .lanes import Lanes, is_start, kept_in, kept_lane, lane_of, origin_in
from .link import QueueLink
from .waiting import Queued


class LocalQueue:
    """One lane for each origin. Of the hosts that are due, the least busy goes next, in turn.

    A host that is found not to be due stops being a candidate until the pacer reports a change
    in it. The cost of a request therefore does not depend on how many hosts wait.
    """

    def __init__(self, link: QueueLink, lanes: Lanes) -> None:
        self._lanes = lanes
        self._pacer = link.pacer
        #: Every host that has requests, kept ones apart.
        self._hosts: dict[str, HostLanes] = {}
        #: How many requests it holds, kept ones apart.
        self.backlog = 0
        #: The hosts that may be due, by rank, and the rank of each. The lowest goes next.
        self._candidates: dict[int, OrderedDict[str, None]] = {}
        self._rank_of: dict[str, int] = {}
        #: New hosts whose turn came while too many rules were being loaded. They go first.
        self._put_off: OrderedDict[str, None] = OrderedDict()
        #: The lanes of kept requests, which belong to no host, by what ``kept_in`` says of them.
        self._kept_lanes: dict[tuple[str, bool], list[str]] = {}
        self._already_stored: WeakSet[Request] = WeakSet()
        link.join(self)
        for lane in lanes.names():
            if kept := kept_in(lane):
                self._kept_lanes.setdefault(kept, []).append(lane)
            else:
                self._note_growth(lane, lanes.length(lane))

    # For Scrapy's scheduler

    def __len__(self) -> int:
        return self.backlog

    def push(self, request: Request) -> None:
        if request in self._already_stored:
            self._already_stored.remove(request)
            return
        lane = lane_of(request)
        before = self._lanes.length(lane)
        self._lanes.push(lane, request)
        self._note_growth(lane, self._lanes.length(lane) - before)

    def pop(self) -> Request | None:
        while self._hosts and (lane := self._next_lane()) is not None:
            before = self._lanes.length(lane)
            try:
                request = self._lanes.pop(lane)
            finally:
                self._note_pop(lane, before)
            if request is not None:
                return request
        return None

    def peek(self) -> Request | None:
        lane = self._next_lane()
        if lane is None:
            return None
        return self._lanes.peek(lane)

    def close(self) -> object:
        return self._lanes.close()

    # For the crawl

    def set_aside(self, origin: str, request: Request) -> None:
        kept = origin, is_start(request)
        lanes = self._kept_lanes.get(kept) or [kept_lane(*kept, batch=secrets.token_hex(4))]
        self._lanes.set_aside(lanes[-1], request)
        self._already_stored.add(request)
        if self._lanes.length(lanes[-1]):  # or an equal request is still queued, and stands for it
            self._kept_lanes[kept] = lanes

    def release(self, origin: str, *, starts: bool) -> bool:
        lanes = self._kept_lanes.pop((origin, starts), [])
        for lane in lanes:
            self._note_growth(lane, self._lanes.length(lane))
        return bool(lanes)

    def kept(self) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for (origin, _), lanes in self._kept_lanes.items():
            counts[origin] += sum(map(self._lanes.length, lanes))
        return counts

    def with_requests(self, origins: Collection[str]) -> set[str]:
        hosts = {self._pacer.name_for(origin) for origin in origins} & self._hosts.keys()
        queued = {origin_in(lane) for name in hosts for lane in self._hosts[name].names()}
        return queued.intersection(origins)

    def queued(self) -> dict[str, Queued]:
        return {
            name: Queued(sum(map(self._lanes.length, lanes.names())))
            for name, lanes in self._hosts.items()
        }

    def has_due(self) -> bool:
        return self._next_lane() is not None

    def host_changed(self, name: str) -> None:
        lanes = self._hosts.get(name)
        if lanes is None:
            return
        host, rank = self._pacer.hosts.get(name), 0
        if host is not None:
            if len(host.awaiting) < lanes.origins_awaiting:
                lanes.wake()
            lanes.origins_awaiting = len(host.awaiting)
            # The least busy goes next, but before it an idle one whose rules were just loaded.
            rank = -1 if host.burst and not host.load else host.load
        if rank != self._rank_of.get(name):
            self._drop_candidate(name)
            self._rank_of[name] = rank
            self._candidates.setdefault(rank, OrderedDict())[name] = None

    # Choosing the next lane

    def _next_lane(self) -> str | None:
        while (name := self._next_candidate()) is not None:
            host = self._pacer.hosts.get(name)
            lane = self._due_lane(host, self._hosts[name])
            if lane is not None and ((host and host.is_known) or self._pacer.can_load_rules()):
                return lane
            self._drop_candidate(name)
            if lane is not None:
                self._put_off[name] = None
        return None

    def _next_candidate(self) -> str | None:
        lowest_rank = min(self._candidates, default=0)
        if self._put_off and lowest_rank >= 0 and self._pacer.can_load_rules():
            return next(iter(self._put_off))
        if self._candidates:
            return next(iter(self._candidates[lowest_rank]))
        return None

    def _due_lane(self, host: Host | None, lanes: HostLanes) -> str | None:
        if host is None:
            return lanes.first()
        if not self._pacer.is_due(host):
            return None
        lanes.origins_awaiting = len(host.awaiting)
        if not host.awaiting:
            return lanes.first()
        return lanes.first(lambda lane: bool(host.why_origin_held(origin_in(lane))))

    def _drop_candidate(self, name: str) -> None:
        self._put_off.pop(name, None)
        rank = self._rank_of.pop(name, None)
        if rank is None:
            return
        del self._candidates[rank][name]
        if not self._candidates[rank]:
            del self._candidates[rank]

    # Keeping each host's lanes in order

    def _note_growth(self, lane: str, added: int) -> None:
        if not added:
            return
        self.backlog += added
        name = self._pacer.name_for(origin_in(lane))
        if name not in self._hosts:
            self._hosts[name] = HostLanes()
        old_rank, rank = self._hosts[name].rank_of(lane), self._lanes.rank(lane)
        if rank != old_rank:
            self._hosts[name].place(lane, rank)
        if old_rank is None:
            self.host_changed(name)

    def _note_pop(self, lane: str, length_before: int) -> None:
        """The lane goes behind its host's other lanes, and the host behind the other hosts."""
        name = self._pacer.name_for(origin_in(lane))
        lanes, length = self._hosts[name], self._lanes.length(lane)
        self.backlog -= length_before - length
        if length:
            lanes.place(lane, self._lanes.rank(lane))
        else:
            lanes.remove(lane)
            if not lanes:
                del self._hosts[name]
        self._drop_candidate(name)
        self.host_changed(name)
