"""A cache of fetched documents: what to go by now, or what to wait for.

A document that is out of date is loaded in the background, one load at a time for each key.
Subclasses say how to parse it: one for robots.txt, and one for usage files.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from cachetools import LRUCache

from .._origin import host_of
from .._robotstxt.agent import product_token
from .._runtime import Wait
from .._settings.words import FailurePolicy, HostSettings
from .._text import shown
from . import policy
from .context import FetchContext, Query
from .effective import Document
from .fetch import Fetched
from .hops import CrawlIsOver
from .loader import Load, Loader
from .memory import Entry, Key, Memory
from .outcome import Denied, Failed, Outcome, in_place_of_rules
from .parser import ParserError
from .policy import Outage, RulesState
from .record import RobotsFile

if TYPE_CHECKING:
    from .rules import Rules

P = TypeVar("P")
D = TypeVar("D", bound=Document[Any])

_MAX_OUTAGES = 20_000
#: After an error in our own code, the site is left alone for this long.
_FAULT_SECONDS = 60.0
#: A load that has taken this long is waiting for a slow or silent host.
_SLOW_SECONDS = 1.0
#: When long files push each other out of memory, parsing them gets this share of the time.
_LONG_FILE_BYTES, _LONG_PARSE_SHARE = 50_000, 0.1


@dataclass(frozen=True, slots=True)
class Pending:
    """There is nothing to go by yet."""

    wait: Wait
    #: The load that is under way. None between two tries of an outage.
    load: Load | None = None
    #: The outage that the request is held through, if that is why it waits.
    outage: Outage | None = None


class DocumentCache(ABC, Generic[P, D]):
    """It parses a copy to *P*, and gives that out inside a *D*."""

    document_class: type[Any] = Document

    def __init__(
        self,
        rules: Rules,
        kind: str,
        max_bytes: int,
        evicted: Callable[[str], object] | None = None,
    ) -> None:
        """*kind* marks its keys in the store. robots.txt has none."""
        self._runtime, self._config, self._wake = rules.runtime, rules.config, rules.wake
        self._report = rules.report
        self._loader = Loader(rules, kind, self.fetch, self.interpret)
        # A store in memory takes half, for compressed copies. Those of large files are small.
        ordinary_bytes = max_bytes if rules.store.is_shared else max_bytes // 2
        self._memory: Memory[D] = Memory(ordinary_bytes, max_bytes, evicted)
        self._next_long_parse_at = 0.0
        self._run_began = self._runtime.monotonic()
        # Apart from the entries: were an outage evicted with them, its hold would start again.
        self._outages: LRUCache[Key, Outage] = LRUCache(_MAX_OUTAGES)
        self._under_way: dict[Key, Load] = {}
        self._will_wake = False

    # What differs between kinds of document

    @abstractmethod
    async def fetch(self, load: Load, previous: RobotsFile | None) -> Fetched:
        """*previous* is the last good copy, which the site may confirm with a 304."""

    def interpret(self, load: Load, outcome: Outcome, last_good: RobotsFile | None) -> Outcome:
        """What the site's answer counts as, before anything is stored.

        Known rules give way only to a real file, or to a 404 or 410. Any other answer is believed
        once the last good copy is too old to stand in.
        """
        settings = load.settings
        if isinstance(outcome, Failed):
            return outcome
        if settings.failure_policy is FailurePolicy.CLOSED:
            if isinstance(outcome, Denied):
                return Failed(outcome.reason)
            if outcome.came_with_error:
                return Failed(f"HTTP {outcome.status}")

        too_old = self._runtime.time() - settings.seconds - settings.max_stale
        if last_good is None or last_good.fetched_at <= too_old:
            return outcome
        if isinstance(outcome, Denied):
            failure = Failed(outcome.reason)
        elif outcome.body == last_good.body:  # the usual case, which needs no reading
            return outcome
        elif outcome.is_file and not self.is_genuine(outcome, load):
            failure = in_place_of_rules(outcome)
        else:
            return outcome
        return failure if self.has_rules(last_good, load) else outcome

    @abstractmethod
    def has_rules(self, copy: RobotsFile, load: Load) -> bool:
        """Whether the copy says anything that would be lost with it."""

    @abstractmethod
    def is_genuine(self, copy: RobotsFile, load: Load) -> bool:
        """False for a login page, or whatever else a site may serve in the file's place."""

    @abstractmethod
    def parse(self, copy: RobotsFile, user_agent: str) -> P: ...

    @abstractmethod
    def weigh(self, parsed: P | None) -> int:
        """An estimate of the bytes that an entry takes."""

    async def loaded(self, load: Load, document: D | None, earlier: Entry[D] | None) -> None:
        """A load has ended, and no waiter has moved. *document* comes into force, if any does."""

    def settings_for(self, query: Query) -> HostSettings:
        """The TTL and the failure policy."""
        return self._config.for_host(host_of(query.url or query.origin))

    # Asking

    def consult(self, query: Query, awaited: Load | None = None) -> D | Pending:
        """What to go by now, or what to wait for. It starts a load if one is due.

        *awaited* is the load that the caller has just waited for. Its result holds even if it
        was evicted or ran out in that instant, so that no cache size and no TTL can keep a
        request waiting for ever.
        """
        key, now = query.key, self._runtime.time()
        entry = self._memory.get(key)
        if entry is not None and _is_in_date(entry, query, now):
            return entry.document

        outage, now = self._outages.get(key), self._runtime.monotonic()
        is_forgotten = outage and now > outage.retry_at + policy.FORGET_OUTAGE_SECONDS
        if is_forgotten and key not in self._under_way:
            del self._outages[key]
            outage = None
        if outage is not None and query.has_login and not outage.with_login:
            outage = None  # the fetch that failed had no login, so one with it may work
        is_copy_evicted = outage is not None and outage.has_record and entry is None
        if outage is not None and now < outage.retry_at and not is_copy_evicted:
            wait = Wait(None, outage.retry_at - now)
            return self._fallback(query, entry, outage) or Pending(wait, outage=outage)

        if awaited is not None and awaited.result is not None and awaited.serves(query):
            result: D = awaited.result
            return result
        load = self._under_way.get(key) or self._start(query, entry, outage)
        if outage is None or is_copy_evicted:
            return Pending(Wait(load.ended), load)
        return self._during_further_try(query, entry, outage, load)

    def _during_further_try(
        self, query: Query, entry: Entry[D] | None, outage: Outage, load: Load
    ) -> D | Pending:
        """Requests wait for the try, but one that is slow to fail must not keep them for long."""
        document = self._fallback(query, entry, outage)
        if document is not None:
            gives_up_at = load.started_at + self._config.timeout
        elif load.started_at < outage.hold_ends:  # for a hold that is shorter than the time-out
            gives_up_at = outage.hold_ends + load.settings.hold / 2
        else:
            gives_up_at = math.inf  # the last try
        if (seconds := gives_up_at - self._runtime.monotonic()) > 0:
            return Pending(Wait(load.ended, seconds), load, None if document else outage)
        return document or self._without_file(query, RulesState.UNAVAILABLE, outage)

    def _fallback(self, query: Query, entry: Entry[D] | None, outage: Outage) -> D | None:
        """What the policy gives in an outage. None while requests are held."""
        record = entry.record if entry else None
        if record and record.denial and query.has_login and not record.with_login:
            record = None  # only a stranger was denied the file
        state = policy.stand_in(record, self.settings_for(query), self._runtime.time())
        if outage.is_our_fault:
            state = None
        if entry is not None and state is RulesState.DENIED:
            return replace(entry.document, good_until=0.0)
        if entry is not None and state is RulesState.STALE:
            return replace(entry.document, state=state, trouble=outage.last, good_until=0.0)
        if state is None and outage.holds:
            return None
        return self._without_file(query, state or RulesState.UNAVAILABLE, outage)

    def _without_file(self, query: Query, state: RulesState, outage: Outage) -> D:
        agent = self._config.agent_for(query.user_agent)
        document: D = self.document_class(query.origin, agent, state, None, outage.last)
        return document

    def is_in_memory(self, query: Query) -> bool:
        return self._memory.get(query.key) is not None

    def seconds_until_due(self, query: Query) -> float:
        """Until the next fetch; 0 if it is due or nothing is known."""
        key, now = query.key, self._runtime.time()
        if key in self._outages:
            return max(self._outages[key].retry_at - self._runtime.monotonic(), 0)
        entry = self._memory.get(key)
        if entry is None or not entry.record.checked_at <= now < entry.document.good_until:
            return 0
        return entry.document.good_until - now

    def expire(self, origin: str, user_agent: str) -> None:
        """Another worker has stored a changed file."""
        key = (origin, product_token(user_agent))
        if (entry := self._memory.get(key)) is not None:
            record = replace(entry.record, is_expired=True)
            document = replace(entry.document, good_until=0.0)
            self._memory.put(key, replace(entry, record=record, document=document))

    def can_load_more(self) -> bool:
        if len(self._under_way) >= self._config.concurrent_fetches:
            return False
        # Loads into a full cache would evict each other before they were used.
        room = max(len(self._memory.ordinary) // 2, 1)
        if not self._memory.has_overflowed or len(self._under_way) < room:
            return True
        # A slow one brings nothing for now, and must not keep healthy hosts waiting.
        quick_since = self._runtime.monotonic() - _SLOW_SECONDS
        if sum(load.started_at > quick_since for load in self._under_way.values()) < room:
            return True
        if not self._will_wake:
            self._will_wake = True
            self._runtime.later(_SLOW_SECONDS, self._wake_for_slow_loads)
        return False

    def _wake_for_slow_loads(self) -> None:
        self._will_wake = False
        self._wake()

    def cancel_unwanted(self) -> None:
        """For a closing crawl, which would wait for every fetch that is under way."""
        for load in list(self._under_way.values()):
            if load.task and not load.ended.listeners and not load.is_cancelled:
                load.is_cancelled = True
                load.task.cancel()

    # Loading

    def _start(self, query: Query, entry: Entry[D] | None, outage: Outage | None) -> Load:
        key = query.key
        context = query.context(entry.context if entry else FetchContext())
        settings, now = self.settings_for(query), self._runtime.monotonic()
        load = self._under_way[key] = Load(query, query.user_agent, context, settings, now, outage)
        load.record = entry.record if entry else None

        def spawn() -> None:
            load.task = self._runtime.spawn(self._run(load, entry))
            load.task.addBoth(ended)

        def ended(_: object) -> None:
            del self._under_way[key]
            load.task = None
            load.ended.fire()

        # On the next event-loop iteration, so that the caller listens before it can end.
        self._runtime.later(0, spawn)
        return load

    async def _run(self, load: Load, earlier: Entry[D] | None) -> None:
        try:
            if load.outage is not None and load.started_at < load.outage.retry_at:
                await self._reload(load, load.outage)
            else:
                await self._load(load, earlier)
        except CrawlIsOver as error:
            self._note_fault(load, error.failure)
        except ParserError as error:
            load.failure, load.record = Failed(str(error), error.__cause__), None
            self._note_failure(load, earlier)
        except Exception as error:
            if not load.is_cancelled:
                reason = f"an error in scrapy-robots-ttl ({type(error).__name__}: {shown(error)})"
                self._note_fault(load, Failed(reason, error))
                self._report.fault(load.query, reason, error)

    async def _load(self, load: Load, earlier: Entry[D] | None) -> None:
        await self._loader.run(load)
        if load.is_cancelled:
            return
        entry = self._remember(load) if earlier else await self._remember_in_turn(load)
        if load.failure is not None:
            self._note_failure(load, entry)
        elif entry is not None:
            load.result = entry.document
            if self._outages.pop(load.key, None):
                self._report.outage_ended(load.query.origin, load.query.url)
        await self.loaded(load, load.result, earlier)

    async def _reload(self, load: Load, outage: Outage) -> None:
        """Get back a last good copy that was evicted. The site is not yet due another try."""
        await self._loader.read_record(load)
        entry = self._remember(load)
        self._outages[load.key] = replace(outage, has_record=entry is not None)
        load.result = self._fallback(load.query, entry, outage)
        await self.loaded(load, load.result, None)

    async def _remember_in_turn(self, load: Load) -> Entry[D] | None:
        """Hosts that take turns in too small a cache need a parse for each request. They then
        wait for each other, so that the crawl's other hosts need not wait for them."""
        clock = self._runtime.monotonic
        copy = load.record.copy if load.record else None
        if not (self._memory.large_have_overflowed and copy and len(copy.body) > _LONG_FILE_BYTES):
            return self._remember(load)
        while (began := clock()) < self._next_long_parse_at:
            if not load.has_asked_site:
                self._report.cache_is_too_small()
            await self._runtime.wait(Wait(None, self._next_long_parse_at - began))
        entry = self._remember(load)
        self._next_long_parse_at = began + (clock() - began) / _LONG_PARSE_SHARE
        return entry

    def _remember(self, load: Load) -> Entry[D] | None:
        record, parsed = load.record, None
        if record is None:
            return None
        if record.denial is None and record.copy is not None:
            parsed = self.parse(record.copy, record.user_agent)
        state = RulesState.DENIED if record.denial else RulesState.IN_DATE
        trouble = Failed(record.denial) if record.denial else None
        agent = self._config.agent_for(record.user_agent)
        until = policy.good_until(record, load.settings)
        document = self.document_class(load.query.origin, agent, state, parsed, trouble, until)
        entry = Entry(record, document, load.context, self.weigh(parsed))
        self._memory.put(load.key, entry)
        return entry

    def _note_failure(self, load: Load, entry: Entry[D] | None) -> None:
        """Begin or extend an outage."""
        now = self._runtime.monotonic()
        assert load.failure is not None
        earlier = self._outages.get(load.key)
        outage = self._outages[load.key] = policy.extend_outage(earlier, load.failure, now)
        if (shared := load.shared_outage) is not None:
            # Each run has its whole hold, even if the fleet's outage began before it.
            outage.since = min(outage.since, max(shared.since, self._run_began))
            if shared.back_off > outage.back_off or not load.has_asked_site:
                outage.back_off, outage.retry_at = shared.back_off, shared.retry_at
        policy.plan_hold(outage, load.started_at, load.settings.hold, self._config.max_delay)
        outage.has_record, outage.with_login = entry is not None, load.context.login is not None

        query = replace(load.query, user_agent=load.user_agent)
        load.result = self._fallback(query, entry, outage)
        outage.led_to = load.result.state if load.result else RulesState.HOLD
        self._report.outage(query, outage, earlier)

    def _note_fault(self, load: Load, trouble: Failed) -> None:
        now = self._runtime.monotonic()
        outage = Outage(now, now, 1.0, now + _FAULT_SECONDS, trouble, is_our_fault=True)
        self._outages[load.key], outage.with_login, load.result = outage, True, None


def _is_in_date(entry: Entry[D], query: Query, now: float) -> bool:
    if query.has_login and not entry.record.with_login:
        return False  # the site may show more to a crawler that has logged in
    # If the clock was set back past the fetch, the true age is unknown.
    return entry.record.checked_at <= now < entry.document.good_until
