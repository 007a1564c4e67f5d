"""A cache of fetched documents: what to go by now, or what to wait for.

A document that is out of date is loaded in the background, one load at a time for each key.
There are two subclasses: one for robots.txt, and one for usage files.
"""

from __future__ import annotations

import logging
import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, NamedTuple

from cachetools import LRUCache

from .. import signals
from .._limit import ConcurrencyLimit
from .._origin import host_of
from .._runtime import Wait
from .._settings.words import FailurePolicy
from .._text import clock_time, shown
from . import policy
from .context import FetchContext, Query
from .fetch import fetch
from .hops import CrawlIsOver
from .loader import Load
from .memory import D, Entry, Key, Memory
from .outcome import Denied, Failed, Outcome, in_place_of_rules
from .parser import ParserError
from .policy import Outage, RulesState
from .record import RobotsFile

if TYPE_CHECKING:
    from .._gate.crawl import Crawl

_MAX_OUTAGES = 20_000
#: The most that an entry weighs apart from its file, measured with tracemalloc.
_ENTRY_BYTES = 4000
#: After an error in our own code, the site is left alone for this long.
_FAULT_SECONDS = 60.0
#: A load that has taken this long is waiting for a slow or silent host.
_SLOW_SECONDS = 1.0
#: When long files push each other out of memory, parsing them gets this share of the time.
_LONG_FILE_BYTES, _LONG_PARSE_SHARE = 50_000, 0.1
_DURING_OUTAGE = {
    RulesState.DENIED: "Its last answer stands in, which meant no rules",
    RulesState.STALE: "The last good copy stands in",
    RulesState.OPEN: "Requests go out unchecked, as the failure policy is 'open'",
    RulesState.UNAVAILABLE: "Requests to the site fail or are kept",
}


class Pending(NamedTuple):
    """There is nothing to go by yet."""

    wait: Wait
    #: The load that is under way. None between two tries of an outage.
    load: Load | None = None
    #: The outage that the request is held through, if that is why it waits.
    outage: Outage | None = None


class DocumentCache(Generic[D]):
    def __init__(self, crawl: Crawl, document_class: type[D], kind: str, max_bytes: int) -> None:
        """*kind* marks its keys in the store. robots.txt has none."""
        self.crawl, self.kind, self._document_class = crawl, kind, document_class
        self._runtime, self._config, self._channels = crawl.runtime, crawl.config, crawl.channels
        # A store in memory takes half, for compressed copies. Those of large files are small.
        # The default store needs none, but is so quick to read that the half is better saved.
        ordinary_bytes = max_bytes if crawl.store.is_named else max_bytes // 2
        self._memory: Memory[D] = Memory(ordinary_bytes, max_bytes, self._evicted)
        # Apart from the entries: were an outage evicted with them, its hold would start again.
        self._outages: LRUCache[Key, Outage] = LRUCache(_MAX_OUTAGES)
        self._under_way: dict[Key, Load] = {}
        # One for each cache, since the fetch of a usage file may wait for that of a robots.txt.
        self._fetches = ConcurrencyLimit(crawl.runtime, lambda: crawl.config.concurrent_fetches)
        self.run_began_at, self._run_began = self._runtime.time(), self._runtime.monotonic()
        self._next_long_parse_at = self._wakes_at = 0.0

    # What differs between kinds of document

    def _parse(self, copy: RobotsFile, user_agent: str) -> tuple[Any, int]:
        """What a document holds of the copy, and an estimate of the bytes that this takes."""
        raise NotImplementedError

    def _has_rules(self, copy: RobotsFile, load: Load) -> bool:
        """Whether the copy says anything that would be lost with it."""
        raise NotImplementedError

    def _is_genuine(self, copy: RobotsFile, load: Load) -> bool:
        """False for a login page, or whatever else a site may serve in the file's place."""
        raise NotImplementedError

    async def _loaded(self, load: Load, earlier: Entry[D] | None) -> None:
        """A load has ended, and no waiter has moved yet."""

    def _evicted(self, name: str) -> None:
        """An origin's entry, or a URL's, has left the memory."""

    # Asking

    def consult(self, query: Query, awaited: Load | None = None) -> D | Pending:
        """What to go by now, or what to wait for. It starts a load if one is due.

        *awaited* is the load that the caller has just waited for. Its result holds even if it
        was evicted or ran out in that instant, so that no cache size and no TTL can keep a
        request waiting for ever.
        """
        key = query.key
        entry = self._memory.get(key)
        # The site may show more to a crawler that has logged in.
        needs_login = entry is not None and query.has_login and not entry.record.with_login
        if entry is not None and entry.seconds_left(self._runtime.time()) and not needs_login:
            return entry.document

        outage, now = self._outage_for(query), self._runtime.monotonic()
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

        # Requests wait for a further try, but one that is slow to fail must not keep them for long.
        document = self._fallback(query, entry, outage)
        if document is not None:
            gives_up_at = load.started_at + self._config.timeout
        elif load.started_at < outage.hold_ends:  # for a hold that is shorter than the time-out
            gives_up_at = outage.hold_ends + load.settings.hold / 2
        else:
            gives_up_at = math.inf  # the last try
        if now < gives_up_at:
            return Pending(Wait(load.ended, gives_up_at - now), load, None if document else outage)
        return document or self._without_file(query, RulesState.UNAVAILABLE, outage)

    def _outage_for(self, query: Query) -> Outage | None:
        key, outage = query.key, self._outages.get(query.key)
        if outage is None or (query.has_login and not outage.with_login):
            return None  # where a fetch without a login has failed, one with it may work
        is_forgotten = self._runtime.monotonic() > outage.retry_at + policy.FORGET_OUTAGE_SECONDS
        if is_forgotten and key not in self._under_way:
            del self._outages[key]
            return None
        return outage

    def _fallback(self, query: Query, entry: Entry[D] | None, outage: Outage) -> D | None:
        """What the policy gives in an outage. None while requests are held."""
        if outage.is_our_fault:  # the site has done nothing wrong, so no policy lets pages out
            return self._without_file(query, RulesState.UNAVAILABLE, outage)
        record = entry.record if entry else None
        if record and record.denial and query.has_login and not record.with_login:
            record = None  # only a stranger was denied the file
        settings = self._config.for_host(host_of(query.name))
        state = policy.stand_in(record, settings, self._runtime.time())
        if entry is not None and state is RulesState.DENIED:
            return replace(entry.document, good_until=0.0)
        if entry is not None and state is RulesState.STALE:
            return replace(entry.document, state=state, trouble=outage.last, good_until=0.0)
        if state is None and outage.hold_ends:
            return None
        return self._without_file(query, state or RulesState.UNAVAILABLE, outage)

    def _without_file(self, query: Query, state: RulesState, outage: Outage) -> D:
        agent = self._config.agent_for(query.user_agent)
        return self._document_class(query.origin, agent, state, trouble=outage.last)

    def is_in_memory(self, query: Query) -> bool:
        return self._memory.get(query.key) is not None

    def seconds_until_due(self, query: Query) -> float:
        """Until the next fetch; 0 if it is due or nothing is known."""
        if outage := self._outages.get(query.key):
            return max(outage.retry_at - self._runtime.monotonic(), 0)
        entry = self._memory.get(query.key)
        return entry.seconds_left(self._runtime.time()) if entry else 0

    def can_load_more(self) -> bool:
        if len(self._under_way) >= self._config.concurrent_fetches:
            return False
        # Loads into a full cache would evict each other before they were used.
        room = max(len(self._memory.ordinary) // 2, 1)
        if not self._memory.ordinary.has_overflowed or len(self._under_way) < room:
            return True
        # A slow one brings nothing for now, and must not keep healthy hosts waiting.
        now = self._runtime.monotonic()
        if sum(load.started_at > now - _SLOW_SECONDS for load in self._under_way.values()) < room:
            return True
        if now > self._wakes_at - policy.EARLY_SECONDS:
            self._wakes_at = now + _SLOW_SECONDS
            self._runtime.later(_SLOW_SECONDS, self.crawl.engine.wake)
        return False

    def cancel_unwanted(self) -> None:
        """For a closing crawl, which would wait for every fetch that is under way."""
        for load in list(self._under_way.values()):
            if load.task and not load.ended.listeners and not load.is_cancelled:
                load.is_cancelled = True
                load.task.cancel()

    # Loading

    def _start(self, query: Query, entry: Entry[D] | None, outage: Outage | None) -> Load:
        context = query.context(entry.context if entry else FetchContext())
        load = Load(self, query, context, entry.record if entry else None, outage)
        self._under_way[query.key] = load  # it keeps this key if its User-Agent changes

        def spawn() -> None:
            load.task = self._runtime.spawn(self._run(load, entry))
            load.task.addBoth(ended)

        def ended(_: object) -> None:
            del self._under_way[query.key]
            load.task = None
            load.ended.fire()

        # On the next event-loop iteration, so that the caller listens before it can end.
        self._runtime.later(0, spawn)
        return load

    async def _run(self, load: Load, earlier: Entry[D] | None) -> None:
        try:
            await self._load(load, earlier)
        except ParserError as error:
            self._note_failure(load, Failed(str(error), error.__cause__), earlier)
        except CrawlIsOver:
            self._note_fault(load, Failed("the crawl has stopped"))
        except Exception as error:
            if load.is_cancelled:
                return
            reason = f"an error in scrapy-robots-ttl ({type(error).__name__}: {shown(error)})"
            self._note_fault(load, Failed(reason, error))
            self._channels.log(
                logging.ERROR,
                f"The rules of {shown(load.query.name)} could not be loaded, through no fault of "
                f"the site's: {reason}. Its requests are refused for now. Please report this, "
                "with the traceback.",
                error,
            )

    async def _load(self, load: Load, earlier: Entry[D] | None) -> None:
        if load.outage is not None and load.started_at < load.outage.retry_at:
            # The site is not due another try. Only the last good copy is wanted, which was evicted.
            await load.read_store()
            entry = self._remember(load)
            load.outage.has_record = entry is not None
            load.result = self._fallback(load.query, entry, load.outage)
            await self._loaded(load, None)
            return

        failure = await load.run()
        if load.is_cancelled:
            return
        entry = self._remember(load) if earlier else await self._remember_in_turn(load)
        if failure is not None:
            self._note_failure(load, failure, entry)
        elif entry is not None:
            load.result = entry.document
            if self._outages.pop(load.query.key, None):
                message = f"{shown(load.query.file_url)} answers again."
                self._channels.log_limited(logging.INFO, "ends of outages", message)
        await self._loaded(load, earlier)

    async def fetch(self, load: Load) -> Outcome:
        await self._fetches.acquire()
        try:
            return await fetch(self.crawl, load)
        finally:
            self._fetches.release()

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
        elif outcome.is_file and not self._is_genuine(outcome, load):
            failure = in_place_of_rules(outcome)
        else:
            return outcome
        return failure if self._has_rules(last_good, load) else outcome

    async def _remember_in_turn(self, load: Load) -> Entry[D] | None:
        """Hosts that take turns in too small a cache need a parse for each request. They then
        wait for each other, so that the crawl's other hosts need not wait for them."""
        clock, copy = self._runtime.monotonic, load.last_good
        if not (self._memory.large.has_overflowed and copy and len(copy.body) > _LONG_FILE_BYTES):
            return self._remember(load)
        while (began := clock()) < self._next_long_parse_at:
            if not load.has_asked_site and self._channels.is_first("small cache"):
                self._channels.log(
                    logging.WARNING,
                    "Sites with very long robots.txt files are crawled more slowly, as their rules "
                    "do not all fit in memory. To speed them up, raise ROBOTS_TTL_CACHE_BYTES.",
                )
            await self._runtime.wait(Wait(None, self._next_long_parse_at - began))
        entry = self._remember(load)
        self._next_long_parse_at = began + (clock() - began) / _LONG_PARSE_SHARE
        return entry

    def _remember(self, load: Load) -> Entry[D] | None:
        """Parse the load's record, if it has one, and keep it in memory."""
        record = load.record
        if record is None:
            return None
        if record.denial is None and record.copy is not None:
            state, trouble = RulesState.IN_DATE, None
            parsed, weight = self._parse(record.copy, record.user_agent)
        else:
            state, trouble = RulesState.DENIED, Failed(str(record.denial))
            parsed, weight = None, 0
        agent = self._config.agent_for(record.user_agent)
        until = policy.good_until(record, load.settings)
        document = self._document_class(load.query.origin, agent, state, parsed, trouble, until)
        entry = Entry(record, document, load.context, _ENTRY_BYTES + weight)
        self._memory.put(load.query.key, entry)
        return entry

    # Outages

    def _note_failure(self, load: Load, failure: Failed, entry: Entry[D] | None) -> None:
        """Begin or extend an outage."""
        key, now = load.query.key, self._runtime.monotonic()
        earlier = self._outages.get(key)
        outage = self._outages[key] = policy.extend_outage(earlier, failure, now)
        if (shared := load.shared_outage) is not None:
            # Each run has its whole hold, even if the fleet's outage began before it.
            outage.since = min(outage.since, max(shared.since, self._run_began))
            if shared.back_off > outage.back_off or not load.has_asked_site:
                outage.back_off, outage.retry_at = shared.back_off, shared.retry_at
        policy.plan_hold(outage, load.started_at, load.settings.hold, self._config.max_delay)
        outage.has_record, outage.with_login = entry is not None, load.context.login is not None
        load.result = self._fallback(load.query, entry, outage)

        state = load.result.state if load.result else None
        outage.has_stand_in = state in (RulesState.STALE, RulesState.DENIED)
        is_news = earlier is None or (earlier.has_stand_in and not outage.has_stand_in)
        self._tell_of_outage(load.query, outage, state, is_news)

    def _tell_of_outage(
        self, query: Query, outage: Outage, state: RulesState | None, is_news: bool
    ) -> None:
        reason, hold = shown(outage.last.reason), round(outage.hold_ends - outage.failed_at, 1)
        then = f"Requests wait for it, up to {hold:g} s, and then fail or are kept"
        if state is not None:
            then = _DURING_OUTAGE[state]
        message = f"{shown(query.file_url)} cannot be read: {reason}. {then}."
        if outage.last.retry_after:
            until = clock_time(self._runtime.time() + outage.last.retry_after)
            message += f" As the site asks, it is not tried again until {until}."
        if not is_news:
            self._channels.log(logging.DEBUG, message)
            return
        kind = "outages of usage files" if query.url else "outages of robots.txt"
        self._channels.log_limited(logging.WARNING, kind, message)
        if not outage.has_stand_in and query.url is None:
            self._channels.send(signals.rules_unavailable, origin=query.origin, reason=reason)

    def _note_fault(self, load: Load, trouble: Failed) -> None:
        now, load.result = self._runtime.monotonic(), None
        self._outages[load.query.key] = Outage(
            now, now, 1.0, now + _FAULT_SECONDS, trouble, is_our_fault=True, with_login=True
        )
