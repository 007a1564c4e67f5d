"""The rules of each origin: kept while in date, and loaded by one flight at a time."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from cachetools import LRUCache
from scrapy import Request

from .._core import policy
from .._core.agent import product_token
from .._core.answer import Failed
from .._core.change import compare
from .._core.decision import Basis, Rules
from .._core.origin import host_of
from .._core.policy import Outage, Standing, Terms
from .._core.record import Record
from .fetch import Route, route_of
from .runtime import Bell, Wait

if TYPE_CHECKING:
    from .askers import Asker
    from .config import Config
    from .loader import Loaded, Loader
    from .parser import Parser
    from .report import Reporter
    from .runtime import Runtime

#: An origin and a product token: a site may serve each crawler its own file.
Key = tuple[str, str]

_MAX_OUTAGES = 20_000
# What an entry and a parsed line weigh, measured with tracemalloc on real files.
_ENTRY_BYTES = 4000
_LINE_BYTES = 720


@dataclass(frozen=True, slots=True)
class Entry:
    record: Record
    #: The record's last good copy, parsed.
    rules: Rules | None
    #: What requests go by while the record is in date.
    basis: Basis
    route: Route


class Trouble(NamedTuple):
    outage: Outage
    #: A record exists, so after an eviction it is worth asking the store.
    has_record: bool
    #: The last standing that was reported.
    reported: Standing | None


@dataclass(slots=True)
class Flight:
    """One load of an origin's rules."""

    started_at: float
    entry: Entry | None
    trouble: Trouble | None
    ended_at: float | None = None
    bell: Bell = field(default_factory=Bell)


class Pending(NamedTuple):
    """There is nothing to go by yet."""

    wait: Wait
    flight: Flight | None
    #: The wait is for the end of an outage.
    is_held: bool


class _Entries(LRUCache[Key, Entry]):
    def __init__(self, max_bytes: int, on_eviction: Callable[[], None]) -> None:
        super().__init__(max_bytes, lambda entry: min(_weight(entry), max_bytes))
        self._on_eviction = on_eviction

    def popitem(self) -> tuple[Key, Entry]:
        item = super().popitem()
        self._on_eviction()
        return item


def _weight(entry: Entry) -> int:
    if entry.rules is None:
        return _ENTRY_BYTES
    copy, group = entry.rules
    lines = len(group.rules) + len(group.records) + len(group.sitemaps)
    return _ENTRY_BYTES + 2 * len(copy.body) + _LINE_BYTES * lines


class Cache:
    def __init__(
        self,
        runtime: Runtime,
        config: Config,
        report: Reporter,
        parser: Parser,
        loader: Loader,
        max_bytes: int,
    ) -> None:
        self._runtime = runtime
        self._config = config
        self._report = report
        self._parser = parser
        self._loader = loader
        self._entries = _Entries(max_bytes, self._evicted)
        self.has_overflowed = False
        # Apart from the entries: were an outage evicted with them, its hold would start again.
        self._troubles: LRUCache[Key, Trouble] = LRUCache(_MAX_OUTAGES)
        self._flights: dict[Key, Flight] = {}

    def _evicted(self) -> None:
        self.has_overflowed = True
        self._report.count("cache/evicted")

    def agent(self, user_agent: str) -> str:
        """The product token whose group applies."""
        return product_token(self._config.robots_user_agent or user_agent)

    def consult(
        self, origin: str, asker: Asker, terms: Terms, awaited: Flight | None = None
    ) -> Basis | Pending:
        """What to go by now, or what to wait for. It starts a flight if one is due.

        *awaited* is the flight that the caller has just waited for. Its answer
        holds even if it was evicted or ran out in that instant, so that no cache
        size and no TTL can keep a request waiting for ever.
        """
        key, now = (origin, product_token(asker.user_agent)), self._runtime.time()
        entry = self._entries.get(key)
        if entry is not None and policy.is_in_date(entry.record, terms, now):
            return entry.basis
        trouble = self._troubles.get(key)
        standing = _standing(entry, trouble, terms, now)
        if standing is Standing.FETCH and awaited is not None and awaited.ended_at is not None:
            entry, trouble, now = awaited.entry, awaited.trouble, awaited.ended_at
            standing = _standing(entry, trouble, terms, now)
        if entry is not None and standing in (Standing.IN_DATE, Standing.DENIED):
            return entry.basis
        if trouble is not None and standing is not Standing.FETCH:
            return self._during(trouble.outage, origin, asker, terms, entry, standing, now)
        if self._runtime.stopped:
            return Pending(Wait(None), None, is_held=False)
        flight = self._flights.get(key) or self._take_off(key, asker, terms, entry, trouble)
        if trouble is None or (entry is None and trouble.has_record):
            return Pending(Wait(flight.bell), flight, is_held=False)
        # A try that is slow to fail must not stretch the hold.
        standing = policy.fallback(entry.record if entry else None, trouble.outage, terms, now)
        hold_ends = policy.hold_ends(trouble.outage, terms)
        if standing is Standing.HOLD:
            return Pending(Wait(flight.bell, hold_ends - now), flight, is_held=True)
        if standing is Standing.UNAVAILABLE and flight.started_at < hold_ends:
            return self._during(trouble.outage, origin, asker, terms, entry, standing, now)
        return Pending(Wait(flight.bell), flight, is_held=False)

    def _during(
        self,
        outage: Outage,
        origin: str,
        asker: Asker,
        terms: Terms,
        entry: Entry | None,
        standing: Standing,
        now: float,
    ) -> Basis | Pending:
        if standing is Standing.HOLD:
            until = min(outage.retry_at, policy.hold_ends(outage, terms))
            return Pending(Wait(None, until - now), None, is_held=True)
        rules = entry.rules if entry and standing is Standing.STALE else None
        return Basis(origin, self.agent(asker.user_agent), standing, rules, outage.last)

    async def resolve(self, origin: str, asker: Asker, *, holds: bool = True) -> Basis:
        """Wait for something to go by, outside any request's way."""
        terms, awaited = self._config.terms_for(host_of(origin)), None
        while isinstance(found := self.consult(origin, asker, terms, awaited), Pending):
            if self._runtime.stopped or (found.flight is None and not holds):
                trouble = self._troubles.get((origin, product_token(asker.user_agent)))
                why = trouble.outage.last if trouble else Failed("the crawl has stopped")
                return Basis(origin, self.agent(asker.user_agent), Standing.UNAVAILABLE, None, why)
            await self._runtime.wait(found.wait)
            awaited = found.flight
            asker = self._loader.askers.of(asker.request)
        return found

    def seconds_until_due(self, origin: str, asker: Asker) -> float:
        """Until the origin's next fetch; 0 if it is due or nothing is known."""
        key = (origin, product_token(asker.user_agent))
        entry, trouble = self._entries.get(key), self._troubles.get(key)
        if trouble is not None:
            return max(trouble.outage.retry_at - self._runtime.time(), 0)
        if entry is None:
            return 0
        lifetime = policy.lifetime(entry.record, self._config.terms_for(host_of(origin)))
        return min(max(entry.record.checked_at + lifetime - self._runtime.time(), 0), lifetime)

    def _take_off(
        self, key: Key, asker: Asker, terms: Terms, entry: Entry | None, trouble: Trouble | None
    ) -> Flight:
        self._report.count("cache/miss" if entry is None else "cache/expired")
        flight = self._flights[key] = Flight(self._runtime.time(), entry, trouble)
        # In a turn of its own, so that the caller is listening before the bell can ring.
        self._runtime.later(0, lambda: self._runtime.spawn(self._fly(flight, key, asker, terms)))
        return flight

    async def _fly(self, flight: Flight, key: Key, asker: Asker, terms: Terms) -> None:
        origin, entry = key[0], flight.entry
        route = entry.route if entry and asker.request is None else route_of(asker)
        try:
            if flight.trouble and flight.started_at < flight.trouble.outage.retry_at:
                await self._reload(flight, key, asker.user_agent, route, flight.trouble)
                return
            known = entry.record if entry else None
            loaded = await self._loader.load(origin, asker.user_agent, route, terms, known)
            self._land(flight, origin, loaded, route, terms)
            if flight.trouble is None and flight.entry and flight.entry.basis.rules:
                request = asker.request or Request(f"{origin}/robots.txt")
                await self._parser.announce(*flight.entry.basis.rules, request)
        except Exception as error:
            # Such as from another ROBOTSTXT_PARSER. It is a failure like any other.
            if not self._runtime.stopped:
                failure = Failed(f"{type(error).__name__}: {error}", error)
                self._fail(flight, key, failure, terms)
        finally:
            del self._flights[key]
            flight.bell.ring()

    async def _reload(
        self, flight: Flight, key: Key, user_agent: str, route: Route, trouble: Trouble
    ) -> None:
        """Get back a last good copy that was evicted. The site is not yet due another try."""
        record = await self._loader.stored(key[0], user_agent, None)
        if record is not None:
            flight.entry = self._entries[key] = self._entry(key[0], record, route)
            self._adopt(key[0], flight.entry, None)
        flight.trouble = self._troubles[key] = trouble._replace(has_record=record is not None)
        flight.ended_at = flight.started_at

    def _land(
        self, flight: Flight, origin: str, loaded: Loaded, route: Route, terms: Terms
    ) -> None:
        key = (origin, product_token(loaded.user_agent))
        had, entry = flight.entry, None
        if loaded.record is not None:
            entry = self._entries[key] = self._entry(origin, loaded.record, route)
        flight.entry = entry
        if loaded.failure is not None:
            is_in_force = self._fail(flight, key, loaded.failure, terms) is Standing.STALE
        else:
            assert entry is not None
            is_in_force, flight.trouble, flight.ended_at = True, None, entry.record.checked_at
            if self._troubles.pop(key, None):
                self._report.outage_ended(origin)
        if entry is not None and is_in_force:
            is_ours = had is not None and had.basis.agent == entry.basis.agent
            self._adopt(origin, entry, had.record if had and is_ours else loaded.replaced)

    def _fail(self, flight: Flight, key: Key, failure: Failed, terms: Terms) -> Standing:
        now, earlier = self._runtime.time(), self._troubles.get(key)
        record = flight.entry.record if flight.entry else None
        outage = policy.after_failure(earlier.outage if earlier else None, failure, now)
        standing = policy.fallback(record, outage, terms, now)
        flight.trouble = self._troubles[key] = Trouble(outage, record is not None, standing)
        flight.ended_at = now
        self._report.outage(key[0], outage, standing, terms, earlier.reported if earlier else None)
        return standing

    def _entry(self, origin: str, record: Record, route: Route) -> Entry:
        agent = self.agent(record.user_agent)
        rules = self._rules(record)
        until = record.checked_at + policy.lifetime(record, self._config.terms_for(host_of(origin)))
        if record.denial is None:
            basis = Basis(origin, agent, Standing.IN_DATE, rules, None, until)
        else:
            basis = Basis(origin, agent, Standing.DENIED, None, Failed(record.denial), until)
        return Entry(record, rules, basis, route)

    def _rules(self, record: Record) -> Rules | None:
        if record.copy is None:
            return None
        user_agent = self._config.robots_user_agent or record.user_agent
        return Rules(record.copy, self._parser.group(record.copy, user_agent))

    def _adopt(self, origin: str, entry: Entry, before: Record | None) -> None:
        if entry.record.denial is not None:
            self._report.denied(origin, entry.record.denial)
            return
        assert entry.rules is not None
        earlier = self._rules(before) if before else None
        if earlier and (change := compare(origin, earlier.group, entry.rules.group)):
            self._report.changed(change)
        self._report.adopted(origin, entry.basis.agent, entry.rules.group)


def _standing(entry: Entry | None, trouble: Trouble | None, terms: Terms, now: float) -> Standing:
    if entry is None and trouble is not None and trouble.has_record:
        return Standing.FETCH  # from the store: the last good copy was evicted
    return policy.standing(
        entry.record if entry else None, trouble.outage if trouble else None, terms, now
    )
