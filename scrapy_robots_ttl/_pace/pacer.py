"""Keeps the hosts, and gives each request its turn."""

from __future__ import annotations

import math
from collections import OrderedDict
from collections.abc import Callable
from functools import lru_cache, partial

from .._origin import host_of
from .._runtime import Event, Runtime, Wait
from .._settings.config import Config
from ..stores._client import StoreClient
from .backoff import Pause
from .groups import pace_group_of
from .host import Host, Visit

_MAX_IDLE_HOSTS = 10_000
#: A host whose rules were just loaded goes first this many times. In strict rotation on a broad
#: crawl they would be evicted between its requests, and each would have to load them again.
_BURST = 16
_SHORTEST_LEASE_POLL_SECONDS = 0.02
_NOTICE_ARRIVES_SECONDS = 2.0


class Pacer:
    def __init__(
        self,
        runtime: Runtime,
        config: Config,
        store: StoreClient,
        wake_engine: Callable[[], None],
        can_load_rules: Callable[[], bool],
    ) -> None:
        self._runtime = runtime
        self._config = config
        self._store = store
        self._wake_engine = wake_engine
        #: False while so many rules are being loaded that a new host should stay in the queue.
        self.can_load_rules = can_load_rules
        #: Each hears a host's name whenever the host may have become due, or stopped being so.
        self.listeners: list[Callable[[str], None]] = []
        #: The least recently used first.
        self.hosts: OrderedDict[str, Host] = OrderedDict()
        # When the latest request to any forgotten host ended. A host that we do not know
        # counts from here, so forgetting one can lengthen a gap and never shorten it.
        self._forgotten_until = -math.inf
        #: From an origin, the name that its pace is kept under.
        self.name_for = lru_cache(_MAX_IDLE_HOSTS)(partial(pace_group_of, config=config))

    def assume_every_host_was_just_asked(self) -> None:
        """For a resumed job, whose last run may have ended a moment ago."""
        self._forgotten_until = self._runtime.monotonic()

    # Hosts

    def host_of(self, origin: str) -> Host:
        return self.host(self.name_for(origin))

    def host(self, name: str) -> Host:
        host = self.hosts.get(name)
        if host is None:
            self._forget_idle_hosts()
            host = self.hosts[name] = Host(self._forgotten_until, name=name)
        return host

    def rules_evicted(self, origin: str) -> None:
        """Its next request must load them again, and so keep to the limit on loads."""
        host = self.hosts.get(self.name_for(origin))
        if host is not None:
            host.is_known = False

    def paused_for(self, origin: str) -> float:
        return self.host_of(origin).paused_for(self._runtime.monotonic())

    def set_pause(self, host: Host, pause: Pause | None) -> None:
        host.set_pause(pause)
        self._reconsider(host)

    def is_due(self, host: Host) -> bool:
        """If it is not, the listeners hear of the host when that may have changed."""
        now = self._runtime.monotonic()
        if host.why_held(now) is not None:
            return False
        if seconds := host.rest(now):
            self.reconsider_in(seconds, host)
        return not seconds

    def reconsider_in(self, seconds: float, host: Host) -> None:
        """Tell the listeners of the host again after this long, and wake the engine."""
        if not host.has_timer:
            host.has_timer = True
            self._runtime.later(seconds, lambda: self._reconsider(host))

    # A request, in the order of its way

    def arrive(self, visit: Visit) -> None:
        host = visit.host
        host.load += 1
        host.burst = max(host.burst - 1, 0)
        if visit.origin != host.last_origin:
            visit.is_newcomer, host.last_origin = True, visit.origin
            host.newcomers += 1
        self._changed(host)

    def move(self, visit: Visit, origin: str) -> None:
        """The request is now for another URL, perhaps of another host."""
        self.depart(visit, was_checked=True)
        visit.host, visit.origin = self.host_of(origin), origin
        self.arrive(visit)

    def await_rules(self, visit: Visit, *, is_in_outage: bool) -> None:
        """The origin's other requests stay in the queue, and the host's other origins go on."""
        host = visit.host
        if is_in_outage:
            host.in_outage |= {visit.origin}
        self._give_back_lease(visit, after=0)
        if not visit.awaits_rules:
            visit.awaits_rules = True
            host.load -= 1
            host.awaiting[visit.origin] = host.awaiting.get(visit.origin, 0) + 1
            host.line.pop(visit, None)
        self._settle(visit)
        self._changed(host)

    def rules_came(self, visit: Visit, agent: str, asked: float | None) -> None:
        """*asked* is the gap that the rules ask of that agent."""
        host, floor = visit.host, self._config.for_host(host_of(visit.origin)).min_delay
        now = self._runtime.monotonic()
        has_changed = host.ask(visit.origin, agent, asked, floor, now)
        was_known, host.is_known = host.is_known, True
        self.stop_awaiting(visit)
        if has_changed or not was_known:
            self._reconsider(host)

    def step_aside(self, visit: Visit) -> None:
        """Let the queue hand out the host's other requests, until :meth:`step_back`."""
        if not visit.is_aside:
            visit.is_aside = True
            visit.host.aside += 1
            visit.host.load -= 1
            visit.host.line.pop(visit, None)
            self._settle(visit)
            self._reconsider(visit.host)

    def step_back(self, visit: Visit) -> None:
        if visit.is_aside:
            visit.is_aside = False
            visit.host.load += 1
            visit.host.aside -= 1

    def wait_for_turn(self, visit: Visit, rest: float) -> Wait | None:
        """None when it is this request's turn, as far as this process goes.

        *rest* is a gap that this one request needs before it, if longer than the host's.
        """
        host = visit.host
        host.may_be_replayed = False
        if host.most_in_flight == math.inf:
            return None
        event = host.line.setdefault(visit, Event())
        if next(iter(host.line)) is not visit:
            return Wait(event)
        opens_at = max(host.opens_at(), host.last_ended + rest)
        seconds = opens_at - self._runtime.monotonic()
        if seconds <= 0:
            return None
        return Wait(event, seconds)

    def needs_lease(self, visit: Visit) -> bool:
        return self._store.is_shared and visit.host.delay > 0 and not visit.has_lease

    async def ask_for_lease(self, visit: Visit) -> None:
        """Win the host's turn among all who share the store, or learn when to ask again."""
        host = visit.host
        visit.has_lease = True  # before the answer, so that a cancellation gives it back
        taken_for = await self._store.acquire("pace " + visit.host.name, margin=host.delay)
        if taken_for:
            visit.has_lease = False
            # A lease in use may end early, but then a whole delay follows: asking again
            # within one delay never misses the opening.
            seconds = min(taken_for, max(host.delay, _SHORTEST_LEASE_POLL_SECONDS))
            host.not_before = self._runtime.monotonic() + seconds

    def begin_turn(self, visit: Visit) -> None:
        host = visit.host
        host.in_flight += 1
        visit.slowdowns = host.slowdowns
        if host.line:
            host.line.pop(visit, None)
            self._changed(host)

    def end_turn(self, visit: Visit, *, was_sent: bool) -> None:
        """If the request was sent, the host's next gap starts now."""
        host, now = visit.host, self._runtime.monotonic()
        if was_sent:
            host.last_ended = now
        if visit.slowdowns is None:  # it has given up its turn already
            return
        visit.slowdowns = None
        host.in_flight -= 1
        if visit.has_lease:
            gap = host.gap if was_sent else 0.0
            pause = host.paused_for(now)
            if self._store.has_notices:
                # A notice carries the pause, and can be lifted. A lease could not be.
                pause = min(pause, _NOTICE_ARRIVES_SECONDS)
            self._give_back_lease(visit, after=max(gap, pause))
        if host.line:
            self._changed(host)

    def depart(self, visit: Visit, *, was_checked: bool) -> None:
        host = visit.host
        self.step_back(visit)
        self.stop_awaiting(visit)
        if not was_checked:
            # An earlier middleware answers for this host, so its requests need not go singly.
            host.is_known = True
        host.load -= 1
        host.line.pop(visit, None)
        self._give_back_lease(visit, after=0)
        self.hosts.move_to_end(host.name)
        self._changed(host)

    def stop_awaiting(self, visit: Visit) -> None:
        self._settle(visit)
        if not visit.awaits_rules:
            return
        host = visit.host
        visit.awaits_rules = False
        host.load += 1
        host.burst = _BURST
        host.awaiting[visit.origin] -= 1
        if not host.awaiting[visit.origin]:
            del host.awaiting[visit.origin]
            if host.in_outage:  # or each host would get an empty set of its own
                host.in_outage -= {visit.origin}
            self._reconsider(host)

    def _settle(self, visit: Visit) -> None:
        """It is known by now whether the request needs a fetch of rules."""
        if visit.is_newcomer:
            host, was_held = visit.host, visit.host.is_loading_enough
            visit.is_newcomer = False
            host.newcomers -= 1
            if was_held:
                self._reconsider(host)

    def _give_back_lease(self, visit: Visit, after: float) -> None:
        if visit.has_lease:
            visit.has_lease = False
            self._store.release("pace " + visit.host.name, after)

    def _reconsider(self, host: Host) -> None:
        """For a change that the engine would not notice: it looks only when a request ends."""
        host.has_timer = False
        self._changed(host)
        self._wake_engine()

    def _changed(self, host: Host) -> None:
        if host.line:
            first_in_line = next(iter(host.line.values()))
            first_in_line.fire()
        for listener in self.listeners:
            listener(host.name)

    def _forget_idle_hosts(self) -> None:
        """Two for each new host, so that the count falls even if some are still busy."""
        for _ in range(min(len(self.hosts) - _MAX_IDLE_HOSTS, 2)):
            host = next(iter(self.hosts.values()))
            has_requests = host.load or host.awaiting or host.aside
            if has_requests or host.opens_at() > self._runtime.monotonic():
                self.hosts.move_to_end(host.name)
            else:
                self._forgotten_until = max(self._forgotten_until, host.last_ended)
                del self.hosts[host.name]
