"""Refreshing an origin's rules in the background, one refresh at a time, and taking them in."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from cachetools import LRUCache
from scrapy import Request
from twisted.internet.defer import Deferred

from .._origin import host_of
from .._robotstxt.agent import product_token
from .._runtime import Event, Runtime
from .._settings.config import Config
from .._text import shown
from . import policy
from .context import FetchContext, Query
from .effective import EffectiveRules, ParsedFile
from .entries import Entries, Entry, Key
from .listener import OnAdopted, RulesListener
from .loader import Loaded, Loader, LoadJob
from .outcome import Failed
from .parser import Parser, ParserError, UnparsedBodies
from .policy import Outage, RulesState
from .record import Record

_MAX_OUTAGES = 20_000
#: After an error in our own code, the origin is left alone for this long.
_FAULT_SECONDS = 60.0
#: A refresh that has taken this long is waiting for a slow or silent host.
_SLOW_SECONDS = 1.0


@dataclass(slots=True)
class Refresh:
    """One load of an origin's rules."""

    key: Key
    job: LoadJob
    started_at: float
    #: What was known when it started, and then what it found.
    entry: Entry | None
    outage: Outage | None
    ended_at: float | None = None
    ended: Event = field(default_factory=Event)
    task: Deferred[Any] | None = None

    @property
    def record(self) -> Record | None:
        return self.entry.record if self.entry else None

    def answers(self, key: Key, query: Query) -> bool:
        """Whether it has ended, and is valid for that key and login.

        Its own key ends up as another agent's if a middleware changed the fetch's User-Agent.
        """
        lacks_login = query.has_login and self.job.context.login is None
        return self.ended_at is not None and self.key == key and not lacks_login


class Refresher:
    def __init__(
        self,
        runtime: Runtime,
        config: Config,
        wake: Callable[[], None],
        entries: Entries,
        loader: Loader,
        parser: Parser | UnparsedBodies,
        report: RulesListener,
        on_adopted: OnAdopted,
    ) -> None:
        self._runtime = runtime
        self._config = config
        self._wake = wake
        self._entries = entries
        self._loader = loader
        self._parser = parser
        self._report = report
        self._on_adopted = on_adopted
        self._run_began = runtime.time()
        # Apart from the entries: were an outage evicted with them, its hold would start again.
        self.outages: LRUCache[Key, Outage] = LRUCache(_MAX_OUTAGES)
        self._faults: LRUCache[Key, EffectiveRules] = LRUCache(_MAX_OUTAGES)
        self._under_way: dict[Key, Refresh] = {}
        #: Those under way that are not yet slow.
        self._quick: set[Key] = set()

    def can_load_more(self) -> bool:
        if len(self._under_way) >= self._config.concurrent_fetches:
            return False
        pool = self._entries.ordinary
        if not pool.has_overflowed:
            return True
        # Loads into a full cache would evict each other before they were used.
        # A slow one brings nothing for now, and must not keep healthy hosts waiting.
        return len(self._quick) < max(len(pool.entries) // 2, 1)

    def fault(self, key: Key) -> EffectiveRules | None:
        """What an origin goes by for a while, after our own code failed on its rules."""
        rules = self._faults.get(key)
        if rules is None or self._runtime.time() >= rules.good_until:
            return None
        return rules

    def cancel_unwanted(self) -> None:
        """For a closing crawl, which would wait for every fetch that is under way."""
        for refresh in list(self._under_way.values()):
            if refresh.task and not refresh.ended.listeners and not refresh.job.is_cancelled:
                refresh.job.is_cancelled = True
                refresh.task.cancel()

    def start(self, key: Key, query: Query, entry: Entry | None, outage: Outage | None) -> Refresh:
        """The refresh that is under way, or else a new one."""
        if key in self._under_way:
            return self._under_way[key]
        self._report.count("cache/miss" if entry is None else "cache/expired")
        context = query.context(entry.context if entry else FetchContext())
        settings = self._config.for_host(host_of(query.origin))
        job = LoadJob(query.origin, query.user_agent, context, settings)
        refresh = self._under_way[key] = Refresh(key, job, self._runtime.time(), entry, outage)
        self._quick.add(key)
        # Start on the next event-loop iteration, so that the caller subscribes before it can end.
        self._runtime.later(0, lambda: self._spawn(key, refresh, query.page))
        return refresh

    def _spawn(self, key: Key, refresh: Refresh, page: Request | None) -> None:
        def turned_slow() -> None:
            self._quick.discard(key)
            self._wake()

        def ended(_: object) -> None:
            cancel_timer()
            self._quick.discard(key)
            del self._under_way[key]
            refresh.task = None
            refresh.ended.fire()

        cancel_timer = self._runtime.later(_SLOW_SECONDS, turned_slow)
        refresh.task = self._runtime.spawn(self._run(refresh, page))
        refresh.task.addBoth(ended)

    async def _run(self, refresh: Refresh, page: Request | None) -> None:
        try:
            if refresh.outage is not None and refresh.started_at < refresh.outage.retry_at:
                await self._reload(refresh, refresh.outage)
            else:
                await self._load(refresh, page)
        except ParserError as error:
            self._fail(refresh, Failed(str(error), error.__cause__))
        except Exception as error:
            if not refresh.job.is_cancelled:
                self._note_fault(refresh, error)

    async def _reload(self, refresh: Refresh, outage: Outage) -> None:
        """Get back a last good copy that was evicted. The site is not yet due another try."""
        job = refresh.job
        record = await self._loader.stored(job.origin, job.user_agent, None)
        if record is not None:
            self._adopt(self._remember(refresh, record), None)
        refresh.outage = replace(outage, has_record=record is not None)
        self.outages[refresh.key] = refresh.outage
        refresh.ended_at = refresh.started_at

    async def _load(self, refresh: Refresh, page: Request | None) -> None:
        job, earlier = refresh.job, refresh.entry
        loaded = await self._loader.load(job, refresh.record)
        if job.is_cancelled:
            return
        refresh.key = (job.origin, product_token(loaded.user_agent))
        entry = refresh.entry = None
        if loaded.record is not None:
            entry = self._remember(refresh, loaded.record)

        if loaded.failure is not None:
            state = self._fail(refresh, loaded.failure, loaded)
            if entry is not None and state is RulesState.STALE:
                self._adopt(entry, _baseline(earlier, entry, loaded))
            return

        assert entry is not None
        await self._succeed(refresh, entry, _baseline(earlier, entry, loaded), loaded, page)

    async def _succeed(
        self,
        refresh: Refresh,
        entry: Entry,
        baseline: Record | None,
        loaded: Loaded,
        page: Request | None,
    ) -> None:
        job = refresh.job
        refresh.outage, refresh.ended_at = None, entry.record.checked_at
        if self.outages.pop(refresh.key, None):
            self._report.outage_ended(job.origin)
        if self._adopt(entry, baseline) and loaded.is_from_site:
            self._loader.announce_change(job.origin, loaded.user_agent)
        if entry.effective.parsed is not None:
            request = page or Request(f"{job.origin}/robots.txt")
            await self._parser.announce(entry.effective.parsed, request)

    def _fail(self, refresh: Refresh, failure: Failed, loaded: Loaded | None = None) -> RulesState:
        """Begin or extend an outage, and return what the policy makes of it."""
        job, now = refresh.job, self._runtime.time()
        earlier = self.outages.get(refresh.key)
        outage = policy.after_failure(earlier, failure, refresh.record, job.settings, now)
        outage = replace(outage, with_login=job.context.login is not None)
        if loaded is not None and loaded.shared is not None:
            shared = loaded.shared
            # Each run has its whole hold, even if the fleet's outage began before it.
            fleet_since = max(now - shared.lasted, self._run_began)
            outage = replace(outage, since=min(outage.since, fleet_since))
            if shared.back_off > outage.back_off or not loaded.is_from_site:
                outage = replace(outage, back_off=shared.back_off, retry_at=now + shared.retry_in)
        refresh.outage = self.outages[refresh.key] = outage
        refresh.ended_at = now
        self._report.outage(job.origin, outage, earlier, job.settings)
        return outage.led_to

    def _note_fault(self, refresh: Refresh, error: Exception) -> None:
        """The site has done nothing wrong, so this is no outage, and no policy lets pages out."""
        job = refresh.job
        reason = f"an error in scrapy-robots-ttl ({type(error).__name__}: {shown(error)})"
        self._faults[refresh.key] = EffectiveRules(
            job.origin,
            self._config.agent_for(job.user_agent),
            RulesState.UNAVAILABLE,
            trouble=Failed(reason, error),
            good_until=self._runtime.time() + _FAULT_SECONDS,
        )
        refresh.ended_at = None
        self._report.fault(job.origin, reason, error)

    def _remember(self, refresh: Refresh, record: Record) -> Entry:
        job, parsed = refresh.job, self._parse(record)
        agent = self._config.agent_for(record.user_agent)
        until = record.checked_at + policy.lifetime(record, job.settings)
        if record.denial is None:
            effective = EffectiveRules(job.origin, agent, RulesState.IN_DATE, parsed, None, until)
        else:
            denial = Failed(record.denial)
            effective = EffectiveRules(job.origin, agent, RulesState.DENIED, None, denial, until)
        refresh.entry = Entry(record, parsed, effective, job.context)
        self._entries.put(refresh.key, refresh.entry)
        return refresh.entry

    def _parse(self, record: Record | None) -> ParsedFile | None:
        if record is None or record.copy is None:
            return None
        user_agent = self._config.robots_user_agent or record.user_agent
        return ParsedFile(record.copy, self._parser.group(record.copy, user_agent))

    def _adopt(self, entry: Entry, baseline: Record | None) -> bool:
        """Bring the entry's rules into force. True if they differ from the baseline's."""
        origin, agent = entry.effective.origin, entry.effective.agent
        if entry.record.denial is not None:
            self._report.denied(origin, entry.record.denial)
            return False
        assert entry.parsed is not None
        before = self._parse(baseline)
        return self._on_adopted(origin, agent, entry.parsed.group, before.group if before else None)


def _baseline(earlier: Entry | None, entry: Entry, loaded: Loaded) -> Record | None:
    """The record to compare a new one with: what this crawl went by, or else the store's."""
    if earlier is not None and earlier.effective.agent == entry.effective.agent:
        return earlier.record
    return loaded.baseline
